"""Least squares from a root: which columns are estimable, and their coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from betahat.numerics.block import Array, Block, Projection
from betahat.numerics.rank import FRAGILE, Rounding, triangulate
from betahat.numerics.root import EPSILON, Root


@dataclass(frozen=True)
class Solution:
    """The fit of y - center to the `kept` columns of Z - center, which are QR.

    A row or a contrast times `inverse` is "whitened": there the estimates are `effects`,
    uncorrelated and of equal variance, which is where every test and interval is computed.
    """

    root: Root
    kept: Array
    inverse: Array  # of R
    effects: Array  # Q'y
    centred: Array  # the coefficients about the center
    estimates: Array  # the same about zero: only the intercept differs
    rss: float  # zero when the residuals are only rounding error
    nulls: Array  # for each aliased column, the combination of Z - center that vanishes
    slack: Array  # and how far from zero it may be in a row that the fit determines

    @property
    def df_residual(self) -> int:
        return self.root.count - len(self.kept)

    def with_effects(self, effects: Array) -> "Solution":
        """The fit that has these whitened coefficients."""
        centred = self.inverse @ effects
        estimates = _about_zero(self.root, self.kept, centred)
        return replace(self, effects=effects, centred=centred, estimates=estimates)

    def widened(self, values: Array) -> Array:
        """One row for each kept column, spread out to one for each column of Z."""
        wide = np.zeros((len(self.root.center), *values.shape[1:]))
        wide[self.kept] = values
        return wide

    def center(self, block: Block) -> Block:
        """The block as the methods below take it."""
        return block.centred(self.root.center)

    def fitted(self, centred: Block) -> Array:
        return centred.times(self.widened(self.centred)) + self.root.center[-1]

    def residuals(self, centred: Block) -> Array:
        combination = self.widened(-self.centred)
        combination[-1] = 1
        return centred.times(combination)

    def whitened(self, centred: Block) -> Projection:
        return Projection(centred, self.widened(self.inverse))

    def undetermined(self, centred: Block) -> Array:
        """The rows whose prediction would depend on which columns were aliased."""
        return (abs(centred.times(self.nulls)) > self.slack).sum(axis=1) > 0

    @cached_property
    def whitened_coefficients(self) -> Array:
        """A whitened contrast for each estimate."""
        rows = self.inverse.copy()
        rows[:1] -= self.root.center[self.kept] @ self.inverse
        return rows

    def fragile(self) -> Array:
        """The kept columns that are very nearly dependent on earlier ones."""
        return self.kept[abs(self.inverse.diagonal()) * self.root.spread[self.kept] > 1 / FRAGILE]


def solve(root: Root, columns: Array, rounding: Rounding) -> Solution:
    """Regress y on these columns of Z. Of two that are collinear, the later is aliased."""
    chosen, inverse, work = triangulate(root, columns, rounding)
    kept, rank = columns[chosen], len(inverse)
    effects, rest = work[:rank, -1].copy(), work[rank:, -1]
    centred = inverse @ effects
    estimates = _about_zero(root, kept, centred)
    rss = float(rest @ rest)
    parts = abs(centred) * root.size[kept]
    noise = EPSILON * (4 * root.size[-1] + parts.sum())
    if rounding.stored[-1] > EPSILON:
        stored = rounding.stored[-1] * root.size[-1] + rounding.stored[kept] @ parts
        noise = max(noise, min(stored / 2, 1e-5 * root.spread[-1]))
    if rank == root.count or rss <= noise**2:
        rss = 0.0
    nulls, slack = np.zeros((len(root.size), len(columns) - rank)), np.zeros(0)
    if rank < len(columns):
        aliased = np.flatnonzero(~chosen)
        nulls[kept] = -inverse @ work[:rank, aliased]
        nulls[columns[aliased], np.arange(len(aliased))] = 1
        floor = rounding.floor(root, columns[aliased], columns, abs(nulls[columns]))
        slack = (FRAGILE * root.spread[columns[aliased]] + 10 * floor) / root.weight**0.5
    return Solution(root, kept, inverse, effects, centred, estimates, rss, nulls, slack)


def _about_zero(root: Root, kept: Array, centred: Array) -> Array:
    estimates = centred.copy()
    estimates[:1] += root.center[-1] - root.center[kept] @ centred
    return estimates
