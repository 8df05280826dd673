"""A matrix that is only multiplied by, so that a wide factor's columns need not be formed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from betahat.numerics.block import Array, Block, Projection, cross

_PIECE = 20_000  # rows that stay in the cache


@dataclass(frozen=True)
class Dense:
    matrix: Array  # each column is contiguous

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape

    def unmixed(self) -> "Dense":
        return self

    def take(self, rows: Array, factors: Array | None = None) -> "Dense":
        taken = self.matrix.T.take(rows, axis=1)
        return Dense((taken if factors is None else taken * factors).T)

    def rows(self, rows: Array) -> Array:
        return self.matrix[rows]

    def times(self, b: Array) -> Array:
        return np.dot(self.matrix, b)

    def sums(self, weights: Array) -> Array:
        return np.dot(weights, self.matrix)

    def squares(self) -> Array:
        return np.einsum("ij,ij->i", self.matrix, self.matrix)

    def gram(self, weights: Array | None = None) -> Array:
        if weights is None:
            return cross(self.matrix)
        parts = (slice(start, start + _PIECE) for start in range(0, len(weights), _PIECE))
        return np.asarray(sum(cross(self.matrix[s] * np.sqrt(weights[s, None])) for s in parts))


@dataclass(frozen=True)
class Coded:
    """The `kept` columns of a block, times `mixing` if there is one."""

    block: Block
    kept: Array
    mixing: Array | None

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.block), len(self.kept)

    def unmixed(self) -> "Coded":
        """Columns with the same span, whose cross-products are the cheapest."""
        return replace(self, mixing=None)

    def take(self, rows: Array, factors: Array | None = None) -> "Coded":
        taken = self.block.take(rows)
        return replace(self, block=taken if factors is None else taken.scaled(factors))

    def rows(self, rows: Array) -> Array:
        return self.block.take(rows).times(self._whole)

    def times(self, b: Array) -> Array:
        return self.block.times(self._widened(b if self.mixing is None else self.mixing @ b))

    def sums(self, weights: Array) -> Array:
        sums = self.block.transposed_times(weights[:, None])[self.kept, 0]
        return sums if self.mixing is None else sums @ self.mixing

    def squares(self) -> Array:
        return Projection(self.block, self._whole).squares()

    def gram(self, weights: Array | None = None) -> Array:
        if self.mixing is None:
            return self.block.gram(weights).take(self.kept, axis=0).take(self.kept, axis=1)
        return Projection(self.block, self._whole).gram(weights)

    @cached_property
    def _whole(self) -> Array:
        return self._widened(np.eye(len(self.kept)) if self.mixing is None else self.mixing)

    def _widened(self, values: Array) -> Array:
        wide = np.zeros((self.block.width, *values.shape[1:]))
        wide[self.kept] = values
        return wide


Columns = Dense | Coded
