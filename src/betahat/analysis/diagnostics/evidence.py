"""One mergeable pass over a fit's rows, and the tests that follow from its sums."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.analysis.diagnostics.extreme_rows import ExtremeRows, RowMeasures
from betahat.analysis.diagnostics.partial_residuals import curve_terms
from betahat.analysis.diagnostics.verdict import Test
from betahat.models.fit import Fit
from betahat.models.row_values import RowStatistics
from betahat.numerics.block import Array, Projection
from betahat.numerics.durbin_watson import durbin_watson_p

_ROUNDING = 1e-11  # of a column's sum of squares
FEW_ROWS = 5000  # up to which all the residuals are held, for Shapiro-Wilk and Durbin-Watson


class Added(NamedTuple):
    """Weighted cross-products of pairs of columns that might be added to the model. Mergeable.
    The first axis is the pair."""

    own: Array  # with each other
    design: Array  # with each column of the centred Z
    residual: Array

    @classmethod
    def of(cls, found: RowStatistics, pairs: Array, unit: float) -> "Added":
        weighted = pairs if found.chunk.weights is None else pairs * found.chunk.weights
        flat = weighted.reshape(-1, len(found.resid))
        return cls(
            np.einsum("pik,pjk->pij", weighted, pairs),
            found.centred.transposed_times(flat.T).T.reshape(len(pairs), 2, -1),
            (flat @ found.resid / unit).reshape(-1, 2),
        )

    def merge(self, other: "Added") -> "Added":
        return Added(*(a + b for a, b in zip(self, other)))


class Curves(NamedTuple):
    """The square and the cube of some columns of Z, and last of the fitted values."""

    places: list[int]
    sizes: Array  # that bring those columns near 1
    fitted: Array  # the combination of Z's columns that gives the fitted values, standardised

    def powers(self, found: RowStatistics) -> Array:
        """By curve, power and row."""
        block = found.centred
        powers = np.empty((len(self.places) + 1, 2, len(block)))
        powers[:-1, 1] = block.dense.T[block.at.searchsorted(self.places)] / self.sizes[:, None]
        powers[-1, 1] = block.times(self.fitted)
        np.square(powers[:, 1], out=powers[:, 0])
        powers[:, 1] *= powers[:, 0]
        return powers


@dataclass(frozen=True)
class Sums:
    """Mergeable. Residuals are weighted, and in units of their root mean square."""

    added: Added  # the curves; without an intercept, the ones come before the last
    plain: Array  # unweighted cross-products of [1, whitened X, fitted², residual²]
    powers: Array  # of the residuals, from 0 to 4
    steps: float  # the sum of squared differences between neighbours
    ends: tuple[float, float]
    extreme: ExtremeRows
    is_binary: bool  # the response holds only 0 and 1

    def merge(self, later: "Sums") -> "Sums":
        return Sums(
            self.added.merge(later.added),
            self.plain + later.plain,
            self.powers + later.powers,
            self.steps + later.steps + (later.ends[0] - self.ends[1]) ** 2,
            (self.ends[0], later.ends[1]),
            self.extreme.merge(later.extreme),
            self.is_binary and later.is_binary,
        )


class Evidence:
    """For a fit whose residuals are not all zero."""

    def __init__(self, fit: Fit) -> None:
        inference, values = fit.require_inference("check()"), fit.require_row_values()
        self.fit, self.n, self.rank = fit, fit.nobs, len(inference.whitening.kept)
        self.whitener = inference.whitening.widened(inference.whitening.inverse)
        root, first = inference.whitening.root, int(0 in inference.whitening.kept[:1])
        # Powers of the centred fitted values span the same space, and keep their digits.
        self.direction = np.append(np.zeros(first), inference.effects[first:])
        self.direction /= np.linalg.norm(self.direction) or 1
        terms = curve_terms(fit.design) if fit.design.is_plain else []
        self.terms = [term for term in terms if not np.isnan(fit.predictor.estimates[term.start])]
        length = root.weight**0.5
        places = [term.start for term in self.terms]
        sizes = np.where(root.spread[places] > 0, root.spread[places] / length, 1)
        self.curves = curves = Curves(places, sizes, self.whitener @ self.direction * length)
        self.unit = unit = values.rmse * length / self.n**0.5
        matrix = np.zeros((len(self.whitener) + 2, self.rank + 3))
        matrix[0, 0], matrix[:-2, 1:-2], matrix[-2:, -2:] = 1 / length, self.whitener, np.eye(2)
        measures, response = RowMeasures.of(fit), str(fit.design.response)

        lacks_ones = not fit.design.has_constant

        def summarise(found: RowStatistics) -> Sums:
            e, powers = found.weighted / unit, curves.powers(found)
            squares, steps = e * e, np.diff(e)
            observed = np.asarray(found.chunk.among_kept(found.chunk.values[response]))
            more = np.array([powers[-1, 0], squares]).T
            if lacks_ones:
                powers = np.insert(powers, -1, 1, axis=0)
            return Sums(
                Added.of(found, powers, unit),
                Projection(found.centred.extended(more), matrix).gram(None),
                np.array([len(e), e.sum(), squares.sum(), squares @ e, squares @ squares]),
                float(steps @ steps),
                (e[0], e[-1]),
                measures.extreme(found, observed),
                bool(((observed == 0) | (observed == 1)).all()),
            )

        self.sums = fit.fold_rows("check()", summarise, Sums.merge)
        self.is_binary = self.sums.is_binary

    @cached_property
    def whole(self) -> RowStatistics | None:
        if self.n > FEW_ROWS or not self.fit.design.is_plain:
            return None
        return self.fit.require_row_values().of(self.fit.require_rows("check()").whole())

    @cached_property
    def beyond(self) -> Array:
        """The cross-products of what the model's own columns leave of each added pair."""
        whitened = self.sums.added.design @ self.whitener
        return self.sums.added.own - whitened @ whitened.swapaxes(1, 2)

    @cached_property
    def f_tests(self) -> Array:
        """Of adding the first of each pair, and both: by pair and those two, F, its p-value, and
        the columns' share of the residual sum of squares."""
        added, n = self.sums.added, self.n
        gain, df = explained_in_turn(self.beyond, added.residual, added.own.diagonal(0, 1, 2))
        left = n - self.rank - df
        df = np.where((df > 0) & (left > 0), df, np.nan)
        statistic = gain / df / np.maximum(n - gain, 1e-200) * left
        return np.stack([statistic, special.fdtrc(df, left, statistic), gain / n], axis=2)

    def f_test(self, name: str, pair: int, columns: int) -> Test:
        return Test(name, *self.f_tests[pair, columns - 1].tolist())

    def durbin_watson(self, name: str, statistic: float, n: int, order: Array | None) -> Test:
        """Of `n` residuals, in this order or in the rows' own. The size is the autocorrelation."""
        basis = None
        if self.whole is not None:
            basis = self.whole.whitened.rows * self.whole.chunk.weights_or_ones[:, None] ** 0.5
            basis = basis if order is None else basis[order]
        return Test(name, statistic, durbin_watson_p(statistic, n, basis), 1 - statistic / 2)


def explained_in_turn(gram: Array, cross: Array, sizes: Array) -> tuple[Array, Array]:
    """As `explained`, for many pairs of columns at once: by the first of each, and by both."""
    is_real = gram[:, 0, 0] > _ROUNDING * sizes[:, 0]
    first = np.where(is_real, gram[:, 0, 0], np.inf)
    slope = gram[:, 0, 1] / first
    second = gram[:, 1, 1] - slope * gram[:, 0, 1]
    second[second <= _ROUNDING * (sizes[:, 1] + slope**2 * sizes[:, 0])] = np.inf
    gains = np.array([cross[:, 0] ** 2 / first, (cross[:, 1] - slope * cross[:, 0]) ** 2 / second])
    return gains.cumsum(axis=0).T, np.cumsum([is_real, second < np.inf], axis=0).T


def explained(gram: Array, cross: Array, sizes: Array) -> tuple[float, int]:
    """A regression's sum of squares and rank. `sizes` tell what in `gram` is rounding error."""
    scale = np.sqrt(np.where(sizes > 0, sizes, 1))
    values, vectors = np.linalg.eigh(gram / scale / scale[:, None])
    real = values > _ROUNDING
    return float(np.sum(((cross / scale) @ vectors[:, real]) ** 2 / values[real])), int(real.sum())
