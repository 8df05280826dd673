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
from betahat.numerics.panel.cells import Cells, Table, cell_weights
from betahat.numerics.panel.links import Factor
from betahat.numerics.panel.solver import System
from betahat.numerics.parallel import in_threads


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
        right = np.concatenate([sums[j].T for j in self.others]) - cells.transposed_times(means)
        found = system.solve(right, lengths)
        cells.take_from(means, found)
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
        first = np.zeros(self.factors[self.first].size)
        cells.take_from(first[None], null)
        found = {j: null[place, 0] for j, place in self.places.items()}
        return [found.get(j, first) for j in range(len(self.factors))]

    @cached_property
    def _reduced(self) -> tuple[Cells, System]:
        """With C the cells, D the first factor's totals and R the others' indicators, the
        system's matrix is R'WR - C'D⁻¹C."""
        factors, others = self.factors, self.others
        pairs = [*((self.first, j) for j in others), *combinations(others, 2)]

        def table(pair: tuple[int, int]) -> Table:
            return cell_weights(factors[pair[0]], factors[pair[1]], self.weights)

        tables = dict(zip(pairs, in_threads(table, pairs)))
        cells = Cells([tables.pop((self.first, j)) for j in others], self.totals[self.first])
        grid = {(j, j): sparse.diags_array(self.totals[j]) for j in others}
        for (i, j), found in tables.items():
            grid[i, j] = sparse.csr_array(found, dtype=float)
            grid[j, i] = grid[i, j].T
        known = sparse.block_array([[grid[i, j] for j in others] for i in others], format="csr")
        scale = np.concatenate([self.totals[j] for j in others])
        return cells, System(known - cells.narrow_products(), cells, scale)
