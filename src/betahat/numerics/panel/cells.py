"""The weight that each level of one factor shares with each level of others."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from betahat.numerics.block import Array
from betahat.numerics.keys import PIECE
from betahat.numerics.panel.links import Factor
from betahat.numerics.parallel import in_threads

_NARROW = 100  # a factor with no more levels may have its cells in a dense table
_MOST_RUNS = 16

Table: TypeAlias = Array | sparse.csr_array


def cell_weights(rows: Factor, columns: Factor, weights: Array | None) -> Table:
    """Dense where most cells are filled, as a person's years are. Counts stay 32-bit."""
    count, shape = len(rows.codes), (rows.size, columns.size)
    if columns.size > _NARROW or rows.size * columns.size > 2 * count:
        values = np.ones(count, np.int32) if weights is None else weights
        return sparse.coo_array((values, (rows.codes, columns.codes)), shape).tocsr()
    table = np.zeros(rows.size * columns.size, np.int32 if weights is None else float)
    for piece in (slice(start, start + PIECE) for start in range(0, count, PIECE)):
        cells = np.multiply(rows.codes[piece], columns.size, dtype=np.intp) + columns.codes[piece]
        np.add.at(table, cells, np.int32(1) if weights is None else weights[piece])
    return table.reshape(shape)


class _Run(NamedTuple):
    levels: slice
    wide: sparse.csr_array
    narrow: Array
    totals: Array  # as a column


class Cells:
    """C, whose rows are the first factor's levels, with `totals` D. Its sparse columns are "wide"
    and its dense ones, which come last, "narrow". Products go by runs of rows, which threads
    share and which keep temporary arrays small."""

    def __init__(self, tables: Sequence[Table], totals: Array) -> None:
        narrow = [table for table in tables if isinstance(table, np.ndarray)]
        wide = tables[: len(tables) - len(narrow)] or [sparse.csr_array((len(totals), 0))]
        narrow = narrow or [np.zeros((len(totals), 0))]
        self.wide = sparse.csr_array(wide[0] if len(wide) == 1 else sparse.hstack(wide))
        self.totals, self.width = totals, self.wide.shape[1]
        self.runs = list(self._runs(narrow[0] if len(narrow) == 1 else np.hstack(narrow)))

    def _runs(self, narrow: Array) -> Iterator[_Run]:
        wide = self.wide
        number = min(1 + (wide.nnz + narrow.size) // max(2 * PIECE, 8 * self.width), _MOST_RUNS)
        for a, b in pairwise(np.arange(number + 1) * len(narrow) // number):
            entries, own = (
                slice(wide.indptr[a], wide.indptr[b]),
                sparse.csr_array((b - a, self.width)),
            )
            own.data, own.indices = wide.data[entries], wide.indices[entries]  # slicing would copy
            own.indptr = wide.indptr[a : b + 1] - entries.start
            yield _Run(slice(a, b), own, narrow[a:b], self.totals[a:b, None])

    def _each(self, work: Callable[[_Run], Array]) -> Iterator[Array]:
        return (in_threads if len(self.runs) > 1 else map)(work, self.runs)

    def _summed(self, work: Callable[[_Run], Array]) -> Array:
        return np.asarray(sum(self._each(work)))

    def transposed_times(self, means: Array) -> Array:
        """C' times the transpose of `means`."""
        return self._summed(lambda run: _transposed_times(run, means[:, run.levels].T))

    def take_from(self, means: Array, effects: Array) -> None:
        """Subtracts the transpose of D⁻¹C `effects`."""

        def explained(run: _Run) -> Array:
            product = run.wide @ effects[: self.width] + run.narrow @ effects[self.width :]
            return product / run.totals

        for run, part in zip(self.runs, self._each(explained)):
            means[:, run.levels] -= part.T

    def narrow_products(self) -> sparse.csr_array:
        """C'D⁻¹C, but for the block of the wide columns, which may be far too large to form."""
        columns = self._summed(lambda run: _transposed_times(run, run.narrow / run.totals))
        side, corner = map(sparse.csr_array, np.split(columns, [self.width]))
        return sparse.block_array([[None, side], [side.T, corner]], format="csr")

    def wide_products(self) -> sparse.csr_array:
        """That block."""
        return self.wide.T.tocsr() @ (sparse.diags_array(1 / self.totals) @ self.wide)

    def wide_products_times(self, vectors: Array) -> Array:
        def through(run: _Run) -> Array:
            means = run.wide @ vectors
            means /= run.totals
            return run.wide.T @ means

        return self._summed(through)

    def wide_diagonal(self) -> Array:
        def squares(run: _Run) -> Array:
            shares = run.wide.data / np.repeat(run.totals, np.diff(run.wide.indptr))
            return np.bincount(run.wide.indices, shares * run.wide.data, self.width)

        return self._summed(squares)

    def wide_pairs(self) -> float:
        """The multiplications that forming the block takes."""
        return float(np.square(np.diff(self.wide.indptr), dtype=float).sum())


def _transposed_times(run: _Run, matrix: Array) -> Array:
    return np.concatenate([run.wide.T @ matrix, run.narrow.T.astype(float) @ matrix])
