"""Some rows of Z = [1, X, y], with wide sets of indicator columns kept as codes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

Array = np.ndarray
_CANCELLED = 1e4  # a result this much smaller than what was summed keeps 12 digits


@dataclass(frozen=True)
class Indicators:
    """Columns `at`, of which each row fills at most one: the one that its code names."""

    at: Array
    codes: Array  # len(at) stands for none of them
    values: Array | None  # None stands for ones

    def take(self, rows: Array) -> "Indicators":
        values = None if self.values is None else self.values[rows]
        return Indicators(self.at, self.codes[rows], values)

    def pick(self, matrix: Array) -> Array:
        """These columns times their rows of `matrix`."""
        picked = np.concatenate([matrix[self.at], np.zeros_like(matrix[:1])]).take(self.codes, 0)
        return picked if self.values is None else (picked.T * self.values).T

    def group_sums(self, groups: Array, count: int, weights: Array | None) -> Array:
        size = len(self.at) + 1
        sums = np.bincount(groups * size + self.codes, _product(self.values, weights), count * size)
        return sums.reshape(count, size)[:, :-1]


@dataclass(frozen=True)
class Block:
    """`dense` holds the columns `at` of Z, in column order; `sparse` holds the others.

    Methods take a `center` to subtract first, which must be zero for the sparse columns.
    """

    dense: Array
    at: Array
    sparse: tuple[Indicators, ...] = ()

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def width(self) -> int:
        return len(self.at) + sum(len(part.at) for part in self.sparse)

    def take(self, rows: Array) -> "Block":
        """The rows at these places."""
        dense = self.dense.T.take(rows, axis=1).T
        return Block(dense, self.at, tuple(part.take(rows) for part in self.sparse))

    def centred(self, center: Array, overwrite: bool = False) -> "Block":
        """The result may share this block's memory. With `overwrite` it takes that memory, which
        halves what the cache must hold, and this block must not be used again."""
        if not center.any():
            return self
        dense = np.subtract(self.dense, center[self.at], out=self.dense if overwrite else None)
        return Block(dense, self.at, self.sparse)

    def scaled(self, factors: Array) -> "Block":
        """Each row times its factor."""
        sparse = tuple(replace(part, values=_product(part.values, factors)) for part in self.sparse)
        return Block(self.dense * factors[:, None], self.at, sparse)

    def extended(self, columns: Array) -> "Block":
        """With more columns after the last."""
        at = np.append(self.at, self.width + np.arange(columns.shape[1]))
        return replace(self, dense=np.concatenate([self.dense.T, columns.T]).T, at=at)

    def first(self, count: int) -> "Block":
        """Only the first columns, and y."""
        chosen = np.append(np.flatnonzero(self.at < count), -1)
        sparse = tuple(part for part in self.sparse if part.at[0] < count)
        return Block(self.dense.T[chosen].T, np.append(self.at[chosen[:-1]], count), sparse)

    def to_dense(self) -> Array:
        if not self.sparse:
            return self.dense
        full = np.zeros((len(self), self.width), order="F")
        full[:, self.at] = self.dense
        for part in self.sparse:
            rows = np.flatnonzero(part.codes < len(part.at))
            full[rows, part.at[part.codes[rows]]] = 1 if part.values is None else part.values[rows]
        return full

    def times(self, matrix: Array) -> Array:
        """Z @ matrix, for a vector or a matrix."""
        product = (matrix[self.at].T @ self.dense.T).T
        for part in self.sparse:
            product += part.pick(matrix)
        return product

    def transposed_times(self, matrix: Array) -> Array:
        """Z' @ matrix."""
        product = np.empty((self.width, matrix.shape[1]))
        product[self.at] = np.dot(self.dense.T, matrix)
        columns = Block(matrix, np.arange(matrix.shape[1]))
        for part in self.sparse:
            product[part.at] = columns.group_sums(part.codes, len(part.at) + 1, part.values)[:-1]
        return product

    def group_sums(self, groups: Array, count: int, weights: Array | None) -> Array:
        """The weighted sum of Z's rows within each of `count` groups."""
        sums = np.empty((count, self.width), order="F")
        for j, column in zip(self.at, self.dense.T):
            sums[:, j] = np.bincount(groups, _product(column, weights), count)
        for part in self.sparse:
            sums[:, part.at] = part.group_sums(groups, count, weights)
        return sums

    def gram(self, weights: Array | None = None) -> Array:
        """Z'WZ."""
        scaled = self.dense if weights is None else self.dense * np.sqrt(weights)[:, None]
        if not self.sparse:
            return cross(scaled)
        gram = np.zeros((self.width, self.width))
        gram[np.ix_(self.at, self.at)] = cross(scaled)
        dense = Block(self.dense, np.arange(len(self.at)))
        for j, part in enumerate(self.sparse):
            grouping = part.codes, len(part.at) + 1, _product(part.values, weights)
            squares = np.bincount(part.codes, _product(grouping[2], part.values), grouping[1])
            gram[part.at, part.at] = squares[:-1]
            crossed = [(other.at, other.group_sums(*grouping)[:-1]) for other in self.sparse[:j]]
            for at, sums in [(self.at, dense.group_sums(*grouping)[:-1]), *crossed]:
                gram[np.ix_(part.at, at)] = sums
                gram[np.ix_(at, part.at)] = sums.T
        return gram


@dataclass(frozen=True)
class Projection:
    """P = Z @ matrix. With sparse columns it is far cheaper not to form P, but that loses twice
    the digits to cancellation. So P is formed wherever the cancellation proves large."""

    block: Block
    matrix: Array
    error: float = 0.0  # relative, in P

    @cached_property
    def rows(self) -> Array:
        return self.block.times(self.matrix)

    def _pieces(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        """These rows of P, few enough at a time to hold."""
        for piece in np.array_split(rows, 1 + len(rows) * self.matrix.shape[1] // 2**21):
            yield piece, self.block.take(piece).times(self.matrix)

    def squares(self, inner: Array | None = None) -> Array:
        """The diagonal of P @ inner @ P'."""
        block, matrix = self.block, self.matrix
        if not block.sparse:
            return _row_squares(self.rows, inner)
        form = (matrix if inner is None else matrix @ inner) @ matrix.T
        doubled = 2 * form[:, block.at]
        doubled[block.at] /= 2
        squares = np.einsum("ij,ij->i", block.times(doubled), block.dense)
        summed = block.dense**2 @ form.diagonal()[block.at]
        for one in block.sparse:
            for other in block.sparse:
                cells = np.pad(form[np.ix_(one.at, other.at)], (0, 1))[one.codes, other.codes]
                squares += (part := _product(cells, _product(one.values, other.values)))
                summed += part if one is other else 0
        if len(inexact := np.flatnonzero(summed > _CANCELLED * squares)):
            for piece, rows in self._pieces(inexact):
                squares[piece] = _row_squares(rows, inner)
        return squares

    def gram(self, weights: Array | None) -> Array:
        """P'WP."""
        at = np.arange(self.matrix.shape[1])
        if not self.block.sparse:
            return Block(self.rows, at).gram(weights)
        whole = self.block.gram(weights)
        gram = self.matrix.T @ whole @ self.matrix
        summed = whole.diagonal() @ self.matrix**2
        if summed.max(initial=0) <= _CANCELLED * gram.trace():
            return gram
        gram[:] = 0
        for piece, rows in self._pieces(np.arange(len(self.block))):
            gram += Block(rows, at).gram(None if weights is None else weights[piece])
        return gram


def _row_squares(rows: Array, inner: Array | None) -> Array:
    return np.einsum("ij,ij->i", rows if inner is None else (inner @ rows.T).T, rows)


def cross(columns: Array) -> Array:
    """X'X. Unlike `@`, `dot` lets other threads run even when the result is small."""
    return np.dot(columns.T, columns)


def _product(a: Array | None, b: Array | None) -> Array | None:
    return b if a is None else a if b is None else a * b
