"""The mergeable summary of rows: their weighted means and centred cross-products."""

from dataclasses import dataclass

import numpy as np

from betahat.numerics.block import Array, Block


@dataclass(frozen=True)
class Moments:
    """Of Z = [1, X, y]. The mean is `shift + delta`: one double would lose a timestamp's digits."""

    count: int
    weight: float
    shift: Array  # zero for the ones and for sparse columns
    delta: Array
    cross: Array  # about the mean, so row and column 0 are zero

    @property
    def mean(self) -> Array:
        return self.shift + self.delta

    @classmethod
    def of(cls, block: Block, weights: Array | None = None, overwrite: bool = False) -> "Moments":
        """The moments of a block that has at least one row. `overwrite` spoils the block."""
        dense, first = block.dense, block.dense[0]
        if weights is None:
            sample = dense[:: 1 + len(dense) // 64]
            rough = sample.sum(axis=0) / len(sample)
        else:
            rough = np.dot(weights, dense) / weights.sum()
        shift = np.zeros(block.width)
        # A constant column must come out as exact zeros.
        shift[block.at] = np.where(abs(rough - first) <= 1e-12 * abs(first), first, rough)
        shift[0] = 0
        cross = block.centred(shift, overwrite).gram(weights)
        weight = float(cross[0, 0])
        delta = cross[0] / weight
        cross -= cross[0][:, None] * delta
        cross[0] = cross[:, 0] = 0
        return cls(len(dense), weight, shift, delta, cross)

    def merge(self, other: "Moments") -> "Moments":
        """The moments of both sets of rows (Chan, Golub and LeVeque 1979)."""
        large, small = (self, other) if self.weight >= other.weight else (other, self)
        weight = large.weight + small.weight
        gap = (small.shift - large.shift) + (small.delta - large.delta)
        step = gap * (small.weight / weight)
        cross = np.outer(gap * large.weight, step)
        cross += large.cross
        cross += small.cross
        return Moments(large.count + small.count, weight, large.shift, large.delta + step, cross)
