"""The tests of a linear model's assumptions, from one mergeable pass over its rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from betahat.models.fit import Fit
from betahat.models.row_values import RowStatistics
from betahat.numerics.block import Array, Projection
from betahat.numerics.durbin_watson import durbin_watson_p
from betahat.numerics.shapiro import shapiro_wilk

SHAPIRO_ROWS = 5000
_NAMED_ROWS = 5


class Finding(NamedTuple):
    """A test, and the size of the departure that it found. NaN where there is no test."""

    test: str
    statistic: float = np.nan
    p_value: float = np.nan
    size: float = 0.0


@dataclass(frozen=True)
class Sums:
    """Mergeable. Residuals are weighted, and in units of their root mean square."""

    weighted: Array  # cross-products of [1, whitened X, fitted², fitted³, residual, its square]
    plain: Array  # the same, without the weights
    powers: Array  # of the residuals, from 1 to 4
    steps: float  # the sum of squared differences between neighbours
    ends: tuple[float, float]
    outlying: Array  # a few rows' numbers, above their studentised residuals
    influential: Array  # the same, above their Cook's distances

    def merge(self, later: "Sums") -> "Sums":
        return Sums(
            self.weighted + later.weighted,
            self.plain + later.plain,
            self.powers + later.powers,
            self.steps + later.steps + (later.ends[0] - self.ends[1]) ** 2,
            (self.ends[0], later.ends[1]),
            _largest(*np.hstack([self.outlying, later.outlying])),
            _largest(*np.hstack([self.influential, later.influential])),
        )


def _largest(rows: Array, values: Array) -> Array:
    sizes = np.fmax(abs(values), 0)
    few = np.argpartition(-sizes, min(_NAMED_ROWS, len(rows) - 1))[:_NAMED_ROWS]
    few = few[np.argsort(-sizes[few], kind="stable")]
    return np.array([rows[few], values[few]])


class Evidence:
    """For a fit with residuals that are not all zero."""

    def __init__(self, fit: Fit) -> None:
        rows, values = fit.require_rows("check()"), fit.require_row_values()
        solution = fit.require_leverage("check()")
        self.n, self.rank = solution.root.count, len(solution.kept)
        weight, first = solution.root.weight, int(rows.design.intercept)
        # Powers of the centred fitted values span the same space, and keep their digits.
        self.direction = np.append(np.zeros(first), solution.effects[first:])
        self.direction /= np.linalg.norm(self.direction) or 1
        along = solution.widened(solution.inverse @ self.direction) * weight**0.5
        ones = np.eye(len(along), 1) / weight**0.5
        matrix = block_diag(np.hstack([ones, solution.widened(solution.inverse)]), np.eye(4))
        unit = (solution.rss / self.n) ** 0.5

        def summarise(found: RowStatistics) -> Sums:
            chunk = found.chunk
            fitted, e = found.centred.times(along), found.weighted / unit
            curve, squares = fitted * fitted, e * e
            more = np.array([curve, curve * fitted, found.resid / unit, squares]).T
            columns = Projection(found.centred.extended(more), matrix)
            plain, steps = columns.gram(None), np.diff(e)
            return Sums(
                plain if chunk.weights is None else columns.gram(chunk.weights),
                plain,
                np.array([e.sum(), squares.sum(), squares @ e, squares @ squares]),
                float(steps @ steps),
                (e[0], e[-1]),
                _largest(chunk.rows, found.student_resid),
                _largest(chunk.rows, found.cooks_d),
            )

        self.sums = values.fold(rows.in_order(), summarise, Sums.merge)
        self.whole = values.of(rows.whole()) if self.n <= SHAPIRO_ROWS else None

    def _added(self, name: str, columns: list[int]) -> Finding:
        """The F test of adding these columns; the size is their share of the residual sum."""
        gram, x = self.sums.weighted, slice(1, self.rank + 1)
        rest = gram[np.ix_(columns, columns)] - gram[columns, x] @ gram[x, columns]
        gain, df = _explained(rest, gram[columns, -2], gram.diagonal()[columns])
        left = self.n - self.rank - df
        if not df or left < 1:
            return Finding(name)
        statistic = gain / df / (max(self.n - gain, 1e-300) / left)
        return Finding(name, statistic, special.fdtrc(df, left, statistic), gain / self.n)

    def reset(self) -> Finding:
        return self._added("RESET", [-4, -3])

    def zero_mean(self) -> Finding:
        return self._added("F of an added intercept", [0])

    def breusch_pagan(self, on_fitted: bool = False) -> Finding:
        """Koenker's form. The size is the sd of the fitted error variance, over its mean."""
        plain, x = self.sums.plain, slice(1, self.rank + 1)
        centred = plain - np.outer(plain[0], plain[0] / plain[0, 0])
        mix = self.direction[:, None] if on_fitted else np.eye(self.rank)
        gram, sizes = mix.T @ centred[x, x] @ mix, np.diagonal(mix.T @ plain[x, x] @ mix)
        gain, df = _explained(gram, centred[-1, x] @ mix, sizes)
        if not df or centred[-1, -1] <= 1e-12 * self.n:
            return Finding("Breusch-Pagan")
        statistic = self.n * gain / centred[-1, -1]
        size = (gain * max(1 - df / max(statistic, df), 0) / self.n) ** 0.5
        return Finding("Breusch-Pagan", statistic, special.chdtrc(df, statistic), size)

    def durbin_watson(self) -> Finding:
        """The size is the autocorrelation."""
        statistic, basis = self.sums.steps / self.sums.powers[1], None
        if self.whole is not None:
            weights = self.whole.chunk.weights
            basis = self.whole.whitened.rows * (1 if weights is None else weights[:, None] ** 0.5)
        p = durbin_watson_p(statistic, self.n, basis)
        return Finding("Durbin-Watson", statistic, p, 1 - statistic / 2)

    def shape(self) -> tuple[float, float]:
        """The residuals' skewness and excess kurtosis."""
        m1, m2, m3, m4 = self.sums.powers / self.n
        variance = max(m2 - m1**2, 1e-100)
        fourth = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
        return (m3 - 3 * m1 * m2 + 2 * m1**3) / variance**1.5, fourth / variance**2 - 3

    def normality(self) -> Finding:
        skew, kurtosis = self.shape()
        size = max(abs(skew), abs(kurtosis) / 2)
        if self.whole is None:
            statistic = self.n * (skew**2 + kurtosis**2 / 4) / 6
            return Finding("Jarque-Bera", statistic, special.chdtrc(2, statistic), size)
        return Finding("Shapiro-Wilk", *shapiro_wilk(self.whole.weighted), size)

    def outlier_p_values(self) -> Array:
        """Bonferroni's, for the rows in `sums.outlying`."""
        p = 2 * special.stdtr(self.n - self.rank - 1, -abs(self.sums.outlying[1]))
        return np.minimum(self.n * p, 1)


def _explained(gram: Array, cross: Array, sizes: Array) -> tuple[float, int]:
    """A regression's sum of squares and rank. `sizes` tell what in `gram` is rounding error."""
    scale = np.sqrt(np.where(sizes > 0, sizes, 1))
    values, vectors = np.linalg.eigh(gram / scale / scale[:, None])
    real = values > 1e-11
    return float(np.sum(((cross / scale) @ vectors[:, real]) ** 2 / values[real])), int(real.sum())
