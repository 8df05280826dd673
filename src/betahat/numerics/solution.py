"""Least squares from a root: which columns are estimable, and their coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from betahat.errors import BetahatError
from betahat.numerics.block import Array, Block, Projection
from betahat.numerics.predictor import LinearPredictor
from betahat.numerics.rank import ALIASED, FRAGILE, Rounding, triangulate
from betahat.numerics.root import EPSILON, Root, invert, triangle


@dataclass(frozen=True)
class Whitening:
    """The `kept` columns of Z - center are QR. A row or a contrast times R⁻¹ is "whitened": in
    those coordinates the columns are orthonormal, and every test and interval is computed."""

    root: Root
    kept: Array
    inverse: Array  # of R, whose diagonal is positive

    @classmethod
    def of(cls, root: Root, kept: Array) -> "Whitening":
        """Of columns that are known to be independent."""
        upper = root.matrix.take(kept, axis=1)
        upper = upper[upper.any(axis=1)]
        inverse = invert(upper if len(upper) == len(kept) and _is_upper(upper) else triangle(upper))
        return cls(root, kept, inverse * np.sign(inverse.diagonal()))

    def widened(self, values: Array, rest: float = 0.0) -> Array:
        """One row for each kept column, spread out to one for each column of Z."""
        wide = np.full((len(self.root.center), *values.shape[1:]), rest)
        wide[self.kept] = values
        return wide

    def whitened(self, centred: Block) -> Projection:
        return Projection(centred, self.widened(self.inverse), self.error)

    @cached_property
    def error(self) -> float:
        """A bound on the rounding error of a whitened column, whose length is 1."""
        lengths = np.hypot(self.root.spread, self.root.matrix[0])[self.kept]
        return 10 * EPSILON * float((lengths @ abs(self.inverse)).max(initial=0))

    @cached_property
    def whitened_coefficients(self) -> Array:
        """A whitened contrast for each estimate."""
        rows = self.inverse.copy()
        rows[:1] -= self.root.center[self.kept] @ self.inverse
        return rows

    def fragile(self, spreads: Array) -> Array:
        """The kept columns of which earlier ones leave very little of these spreads."""
        return self.kept[self.inverse.diagonal() * spreads[self.kept] > 1 / FRAGILE]


def _is_upper(matrix: Array) -> bool:
    return not np.tril(matrix, -1).any()


@dataclass(frozen=True)
class Solution(Whitening):
    """The least-squares fit of y to the kept columns."""

    predictor: LinearPredictor
    effects: Array  # Q'y: the whitened estimates
    rss: float  # zero when the residuals are only rounding error
    noise: float = 0.0  # the length of residuals that rounding alone could make
    absorbed_df: int = 0  # spent on effects that were taken out of the rows

    @property
    def df_residual(self) -> int:
        return max(self.root.count - len(self.kept) - self.absorbed_df, 0)

    @property
    def has_intercept(self) -> bool:
        return 0 in self.kept[:1]

    @property
    def explained(self) -> float:
        """The regression sum of squares: about the mean, or without an intercept about zero."""
        if self.has_intercept and self.root.is_constant(-1):
            return 0.0
        effects = self.effects[int(self.has_intercept) :]
        return float(effects @ effects)

    @property
    def r_squared(self) -> float:
        return self.explained / (self.explained + self.rss or np.nan)

    def predictor_of(self, effects: Array) -> LinearPredictor:
        """The one that has these whitened estimates."""
        slopes, estimates = _coefficients(self, effects)
        return replace(self.predictor, slopes=slopes, estimates=estimates)


def solve(root: Root, columns: Array, rounding: Rounding) -> Solution:
    """Regress y on these columns of Z. Of two that are collinear, the later is aliased."""
    chosen, inverse, work = triangulate(root, columns, rounding)
    kept, rank = columns[chosen], len(inverse)
    nulls, slack = np.zeros((len(root.size), len(columns) - rank)), np.zeros(0)
    if rank < len(columns):
        aliased = np.flatnonzero(~chosen)
        nulls[kept] = -inverse @ work[:rank, aliased]
        nulls[columns[aliased], np.arange(len(aliased))] = 1
        floor = rounding.floor(root, columns[aliased], columns, abs(nulls[columns]))
        shares = FRAGILE / ALIASED * rounding.share[columns[aliased]]
        slack = (shares * root.spread[columns[aliased]] + 10 * floor) / root.weight**0.5
    signs = np.sign(inverse.diagonal())
    inverse, effects, rest = inverse * signs, work[:rank, -1] * signs, work[rank:, -1]
    slopes, estimates = _coefficients(Whitening(root, kept, inverse), effects)
    rss, noise = float(rest @ rest), _noise(root, slopes, rounding)
    _require_total(root, float(effects @ effects) + rss, noise)
    if rank == root.count or rss <= noise**2:
        rss, noise = 0.0, max(noise, rss**0.5)
    predictor = LinearPredictor(root.center, slopes, estimates, nulls, slack)
    return Solution(root, kept, inverse, predictor, effects, rss, noise)


def _coefficients(whitening: Whitening, effects: Array) -> tuple[Array, Array]:
    """About the center, and about zero."""
    centred, center = whitening.inverse @ effects, whitening.root.center
    estimates = centred.copy()
    estimates[:1] += center[-1] - center[whitening.kept] @ centred
    return whitening.widened(centred), whitening.widened(estimates, np.nan)


def _noise(root: Root, slopes: Array, rounding: Rounding) -> float:
    parts = abs(slopes) * root.size
    noise = EPSILON * (4 * root.size[-1] + parts.sum())
    if rounding.stored[-1] > EPSILON:
        stored = rounding.stored[-1] * root.size[-1] + rounding.stored @ parts
        noise = max(noise, min(stored / 2, 1e-5 * root.spread[-1]))
    return float(noise)


def _require_total(root: Root, found: float, noise: float) -> None:
    """The explained and the residual sum must add up to the total, which was summed directly."""
    total = np.hypot(root.spread[-1], root.matrix[0, -1])
    if not abs(found**0.5 - total) <= 1e-8 * total + noise:
        raise BetahatError(
            "The fit failed its own check: its sums of squares do not add up. If the data did "
            "not change while it was read, this is a fault in betahat."
        )
