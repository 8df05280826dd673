"""The normal equations of a regression on the indicators of several factors.

The factor with most levels is eliminated exactly, by group means. What is left is a sparse system
in the other factors' levels, built from the weights of cells, so solving it never touches a row.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, combinations

import numpy as np
from scipy import sparse

from betahat.numerics.block import Array
from betahat.numerics.panel.links import Factor
from betahat.numerics.panel.solver import System
from betahat.numerics.parallel import in_threads

_NARROW = 100  # a factor with no more levels may have its cells in a dense table


class Equations:
    """Sums and effects have a row for each column of data, and a column for each level."""

    def __init__(self, factors: Sequence[Factor], weights: Array | None, totals: Sequence[Array]):
        """`totals` has the weight of each level of each factor."""
        self.factors, self.weights, self.totals = factors, weights, totals
        self.first, *others = sorted(range(len(factors)), key=lambda j: -factors[j].size)
        self.others = others  # the narrow ones come last
        starts = [0, *accumulate(factors[j].size for j in others)]
        self.places = {j: slice(*starts[k : k + 2]) for k, j in enumerate(others)}

    def solve(self, sums: Sequence[Array], lengths: Array) -> list[Array]:
        """Each factor's effects, from its weighted `sums`. Errors are judged against the columns'
        `lengths`."""
        means = sums[self.first] / self.totals[self.first]
        if not self.others:
            return [means]
        cells, system = self._reduced
        right = np.concatenate([sums[j].T for j in self.others]) - cells.transposed_times(means.T)
        found = system.solve(right, lengths)
        means -= cells.times(found).T / self.totals[self.first]
        effects = {j: np.ascontiguousarray(found[place].T) for j, place in self.places.items()}
        return [effects.get(j, means) for j in range(len(self.factors))]

    def null_vector(self) -> list[Array]:
        """Random effects that add up to zero in every row. They also do so in any other row whose
        total effect these rows determine, and, but for a rare chance, in no other."""
        if not self.others:
            return [np.zeros(self.factors[0].size)]
        cells, system = self._reduced
        drawn = np.random.default_rng(0).normal(size=(len(system.scale), 1))
        null = drawn - system.solve(system.times(drawn), np.array([system.scale.sum() ** 0.5]))
        first = -cells.times(null)[:, 0] / self.totals[self.first]
        found = {j: null[place, 0] for j, place in self.places.items()}
        return [found.get(j, first) for j in range(len(self.factors))]

    @cached_property
    def _reduced(self) -> tuple["_Cells", System]:
        """With C the cells, D the first factor's totals and R the others' indicators, the
        system's matrix is R'WR - C'D⁻¹C."""
        factors, others = self.factors, self.others
        pairs = [*((self.first, j) for j in others), *combinations(others, 2)]

        def table(pair: tuple[int, int]) -> Array | sparse.csr_array:
            return _cell_weights(factors[pair[0]], factors[pair[1]], self.weights)

        tables = dict(zip(pairs, in_threads(table, pairs)))
        cells = _Cells([tables.pop((self.first, j)) for j in others], self.totals[self.first])
        grid = {(j, j): sparse.diags_array(self.totals[j]) for j in others}
        for (i, j), found in tables.items():
            grid[i, j] = sparse.csr_array(found)
            grid[j, i] = grid[i, j].T
        known = sparse.block_array([[grid[i, j] for j in others] for i in others], format="csr")
        scale = np.concatenate([self.totals[j] for j in others])
        return cells, System(known - cells.narrow_products(), cells.wide, cells.totals, scale)


class _Cells:
    """C: the weight that each level of the first factor shares with each level of the others.

    The columns of narrow factors, such as years, are dense: most of those cells are filled.
    """

    def __init__(self, tables: Sequence[Array | sparse.csr_array], totals: Array) -> None:
        self.totals = totals
        narrow = [table for table in tables if isinstance(table, np.ndarray)]
        wide = tables[: len(tables) - len(narrow)] or [sparse.csr_array((len(totals), 0))]
        narrow = narrow or [np.zeros((len(totals), 0))]
        self.wide = sparse.csr_array(wide[0] if len(wide) == 1 else sparse.hstack(wide))
        self.narrow = narrow[0] if len(narrow) == 1 else np.hstack(narrow)

    def times(self, matrix: Array) -> Array:
        product = self.narrow @ matrix[self.wide.shape[1] :]
        if self.wide.nnz:
            product += self.wide @ matrix[: self.wide.shape[1]]
        return product

    def transposed_times(self, matrix: Array) -> Array:
        return np.concatenate([self.wide.T @ matrix, self.narrow.T @ matrix])

    def narrow_products(self) -> sparse.csr_array:
        """C'D⁻¹C, but for the block of the wide columns, which may be far too large to form."""
        columns, wide = (
            self.transposed_times(self.narrow / self.totals[:, None]),
            self.wide.shape[1],
        )
        side, corner = sparse.csr_array(columns[:wide]), sparse.csr_array(columns[wide:])
        return sparse.block_array([[None, side], [side.T, corner]], format="csr")


def _cell_weights(rows: Factor, columns: Factor, weights: Array | None) -> Array | sparse.csr_array:
    count, shape = len(rows.codes), (rows.size, columns.size)
    if columns.size <= _NARROW and rows.size * columns.size <= 2 * count:
        cells = np.multiply(rows.codes, columns.size, dtype=np.intp)
        cells += columns.codes
        table = np.bincount(cells, weights, rows.size * columns.size)
        return table.astype(float, copy=False).reshape(shape)
    values = np.ones(count, np.int32) if weights is None else weights
    table = sparse.coo_array((values, (rows.codes, columns.codes)), shape).tocsr()
    return table.astype(float, copy=False)
