"""Least squares from a root: which columns are estimable, and their coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from betahat.numerics.block import Array, Block, Projection
from betahat.numerics.root import EPSILON, Root, invert, triangle

ALIASED = 1e-9  # a column with less than this share of its spread left is dependent
FRAGILE = 1e-6  # and with less than this it is kept, with a note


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


def solve(root: Root, columns: Array, precision: Array | float = EPSILON) -> Solution:
    """Regress y on these columns of Z. Of two that are collinear, the later is aliased.

    `precision` is the relative rounding error with which each column of Z was stored.
    """
    noise = precision * root.size
    chosen, inverse, work = triangulate(root, columns, noise)
    kept, rank = columns[chosen], len(inverse)
    effects, rest = work[:rank, -1].copy(), work[rank:, -1]
    centred = inverse @ effects
    estimates = _about_zero(root, kept, centred)
    rss = float(rest @ rest)
    rounding = EPSILON * (4 * root.size[-1] + abs(centred) @ root.size[kept])
    if rank == root.count or rss <= rounding**2:
        rss = 0.0
    nulls, slack = np.zeros((len(noise), len(columns) - rank)), np.zeros(0)
    if rank < len(columns):
        aliased = np.flatnonzero(~chosen)
        nulls[kept] = -inverse @ work[:rank, aliased]
        nulls[columns[aliased], np.arange(len(aliased))] = 1
        allowed = FRAGILE * root.spread[columns[aliased]] + 10 * noise @ abs(nulls)
        slack = allowed / root.weight**0.5
    return Solution(root, kept, inverse, effects, centred, estimates, rss, nulls, slack)


def _about_zero(root: Root, kept: Array, centred: Array) -> Array:
    estimates = centred.copy()
    estimates[:1] += root.center[-1] - root.center[kept] @ centred
    return estimates


def triangulate(root: Root, columns: Array, noise: Array) -> tuple[Array, Array, Array]:
    """Which columns are independent of those before; their R's inverse; Q'[columns, y]."""
    work = root.matrix.take([*columns.tolist(), -1], axis=1)
    floor, noise = ALIASED * root.spread[columns], noise[columns]
    count = len(columns)
    if (columns != np.arange(count)).any():
        work = triangle(work)
    chosen = abs(work.diagonal()[:count]) > floor
    if count <= root.count and chosen.all():
        inverse = invert(work[:count, :count])
        if (noise @ abs(inverse) < 1).all():
            return chosen, inverse, work

    chosen[:], inverse, rank = False, np.zeros((count, count), order="F"), 0
    for j in range(count):
        combination = inverse[:rank, :rank] @ work[:rank, j]
        pivot = np.linalg.norm(work[rank:, j])
        if rank == root.count or pivot <= max(
            floor[j], noise[j] + abs(combination) @ noise[chosen]
        ):
            continue
        # A Householder reflection, on the few rows that are not yet zero.
        rows = np.append(rank, rank + 1 + np.flatnonzero(work[rank + 1 :, j]))
        mirror = work[rows, j] / pivot
        mirror[0] += np.copysign(1, mirror[0])
        work[rows, j:] -= np.outer(mirror / abs(mirror[0]), mirror @ work[rows, j:])
        inverse[: rank + 1, rank] = np.append(-combination, 1) / work[rank, j]
        chosen[j], rank = True, rank + 1
    return chosen, inverse[:rank, :rank], work
