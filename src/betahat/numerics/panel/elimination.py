"""Gaussian elimination of a sparse symmetric system's unknowns, for as long as it is cheap.

Each round takes, all at once, the unknowns that have fewer neighbours than any of their neighbours
has: a form of multiple minimum degree (Liu 1985). No two are neighbours, so their block is
diagonal.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from betahat.numerics.block import Array

_FEW = 300  # unknowns, which need no more rounds
_LEAST_SHARE = 0.005  # of the unknowns, for a round to be worth it
_MOST_GROWTH = 2  # of the entries


class _Round(NamedTuple):
    gone: Array
    kept: Array
    pivots: Array
    multiples: sparse.csr_array  # of each equation gone, taken from each one kept


class Elimination:
    """Of a positive semi-definite matrix plus a positive `ridge` on its diagonal. `core` is the
    matrix of the unknowns that are `left`."""

    def __init__(self, matrix: sparse.csr_array, ridge: Array) -> None:
        self.rounds: list[_Round] = []
        self.left, random = np.arange(len(ridge)), np.random.default_rng(0)
        matrix = matrix + sparse.diags_array(ridge)
        most = _MOST_GROWTH * matrix.nnz
        while len(self.left) > _FEW and matrix.nnz <= most:
            chosen = _least_linked(matrix, random.random(len(self.left)))
            if chosen.mean() < _LEAST_SHARE:
                break
            gone, kept = np.flatnonzero(chosen), np.flatnonzero(~chosen)
            pivots = np.maximum(matrix.diagonal()[gone], ridge[self.left[gone]])
            side = matrix[gone][:, kept]
            multiples = (side.T @ sparse.diags_array(1 / pivots)).tocsr()
            matrix = matrix[kept][:, kept] - multiples @ side
            self.rounds.append(_Round(gone, kept, pivots[:, None], multiples))
            self.left = self.left[kept]
        self.core = matrix

    def solve(self, right: Array, solve_core: Callable[[Array], Array]) -> Array:
        own = []
        for gone, kept, pivots, multiples in self.rounds:
            own.append(right[gone] / pivots)
            right = right[kept] - multiples @ right[gone]
        found = solve_core(right) if len(right) else right
        for gone, kept, _, multiples in reversed(self.rounds):
            wider = np.empty((len(gone) + len(kept), found.shape[1]))
            wider[gone], wider[kept] = own.pop() - multiples.T @ found, found
            found = wider
        return found


def _least_linked(matrix: sparse.csr_array, ties: Array) -> Array:
    """Those of them that would add few entries. `ties` are random, from 0 to 1."""
    degrees = np.diff(matrix.indptr)
    # Degrees within a factor of two count as equal, or a steady slope would have one least.
    rank = np.floor(np.log2(degrees + 1.0)) + ties
    least = np.minimum.reduceat(np.append(rank[matrix.indices], np.inf), matrix.indptr[:-1])
    found = np.flatnonzero(rank <= least)
    found = found[rank[found].argsort()]
    chosen = np.zeros(len(degrees), bool)
    chosen[found[np.square(degrees[found], dtype=float).cumsum() <= 2 * matrix.nnz]] = True
    return chosen
