"""Solving the sparse, singular system that is left once the largest factor is eliminated.

Conjugate gradients suit levels that are well linked, where a factorisation would fill in. Where
they crawl, the levels form chains or bands, whose factorisation is cheap. So they run until they
have cost what the factorisation would, and then it takes over.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from betahat.errors import BetahatError
from betahat.numerics.block import Array

TOLERANCE = 1e-9  # of a column's length: the error allowed in what the effects leave of it
_RESIDUAL = 1e-12  # of the same: weak links make the error up to 1,000 times the residual
_RIDGE = 1e-13  # of each level's weight, on the diagonal, which makes the matrix regular
_TRIAL_STEPS, MOST_STEPS, _MOST_ROUNDS = 25, 20_000, 30
MOST_ENTRIES = 10**8  # of a matrix that is formed, or of its factor


class System:
    """The matrix is `known` - C'D⁻¹C, for sparse `cells` C, which span the first unknowns, and
    their rows' `totals` D. `scale` has the weight of each unknown's level."""

    def __init__(
        self, known: sparse.csr_array, cells: sparse.csr_array, totals: Array, scale: Array
    ) -> None:
        self.matrix, self.scale, self.totals = known, scale, totals
        self.cells: sparse.csr_array | None = cells  # None once they are in the matrix
        self.factored: Callable[[Array], Array] | None = None
        lengths = np.diff(cells.indptr)
        self.pairs = float(np.square(lengths, dtype=float).sum())
        squares = sparse.csr_array((cells.data**2, cells.indices, cells.indptr), cells.shape)
        diagonal = known.diagonal()
        diagonal[: cells.shape[1]] -= squares.T @ (1 / totals)
        self.diagonal = np.maximum(diagonal, 0) + _RIDGE * scale
        if self.pairs <= 4 * cells.nnz:
            self._form()

    def _form(self) -> None:
        if (cells := self.cells) is not None:
            product = cells.T.tocsr() @ (sparse.diags_array(1 / self.totals) @ cells)
            product.resize(self.matrix.shape)
            self.matrix, self.cells = self.matrix - product, None

    def times(self, vectors: Array) -> Array:
        product = self.matrix @ vectors
        if (cells := self.cells) is not None:
            means = cells @ vectors[: cells.shape[1]]
            means /= self.totals[:, None]
            product[: cells.shape[1]] -= cells.T @ means
        return product

    def solve(self, right: Array, lengths: Array) -> Array:
        """One solution for each column of `right`, or else an error. Each round corrects the last
        for its true residual, which undoes the ridge and rounding error."""
        lengths = np.where(lengths > 0, lengths, 1)
        right = right / lengths
        found, residual = np.zeros_like(right), right
        for _ in range(_MOST_ROUNDS):
            step = self._nearly_solve(residual)
            found += step
            before, residual = residual, right - self.times(found)
            sizes = self._sizes(residual)
            # How far the step moved the fitted values, less what a null direction seems to.
            moved = _dots(step, before - residual) - _RIDGE * (self.scale @ step**2)
            solved = (moved <= TOLERANCE**2) & (sizes <= TOLERANCE / 10)
            if self.factored is None:
                solved |= sizes <= 2 * _RESIDUAL
            if solved.all():
                return found * lengths
        raise _not_converged()

    def _sizes(self, residual: Array) -> Array:
        return np.sqrt((1 / self.scale) @ residual**2)

    def _nearly_solve(self, right: Array) -> Array:
        if self.factored:
            return self.factored(right)
        found = np.zeros_like(right)
        steps = self._gradient_steps(right, found)
        if any(islice(steps, _TRIAL_STEPS)):
            return found
        cells, band = self.cells, None
        if cells is None or min(self.pairs, cells.shape[1] ** 2) <= MOST_ENTRIES:
            self._form()
            band = _Band(self.matrix + sparse.diags_array(_RIDGE * self.scale))
        if band is None or band.entries > MOST_ENTRIES:
            if any(islice(steps, MOST_STEPS)):
                return found
            raise _not_converged()
        if any(islice(steps, min(int(band.work / self.matrix.nnz / right.shape[1]), MOST_STEPS))):
            return found
        self.factored = band.factored()
        return self.factored(right)

    def _gradient_steps(self, right: Array, found: Array) -> Iterator[bool]:
        """Conjugate gradients (Hestenes and Stiefel 1952) for all columns at once, scaled by the
        diagonal. Each step improves `found`, and says whether it is done."""
        residual, direction = right.copy(), np.zeros_like(right)
        inverse, ridge = 1 / self.diagonal[:, None], _RIDGE * self.scale[:, None]
        last = np.ones(right.shape[1])
        while (active := ~(self._sizes(residual) <= _RESIDUAL)).any():
            yield False
            scaled = residual * inverse
            size = np.where(active, _dots(residual, scaled), 1)
            direction *= np.where(active, size / last, 0)
            direction += scaled
            image = self.times(direction)
            image += ridge * direction
            rate = np.divide(size, _dots(direction, image), out=np.zeros_like(size), where=active)
            found += rate * direction
            residual -= rate * image
            last = size
        yield True


class _Band:
    """A symmetric matrix in an order that keeps its entries near the diagonal (Cuthill and McKee
    1969), which bounds the `entries` of its factor and the `work` of finding them."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        size = matrix.shape[0]
        # A level that meets very many others, as a year does, would spoil the band: it goes last.
        is_hub = np.diff(matrix.indptr) > 50 + 3 * size**0.5
        hubs, rest = np.flatnonzero(is_hub), np.flatnonzero(~is_hub)
        if len(rest):
            rest = rest[reverse_cuthill_mckee(matrix[rest][:, rest], symmetric_mode=True)]
        self.order = np.concatenate([rest, hubs])
        self.matrix = matrix[self.order][:, self.order]
        starts = np.minimum.reduceat(self.matrix.indices, self.matrix.indptr[:-1])
        heights = np.cumsum(np.bincount(starts, minlength=size)) - np.arange(size, dtype=float)
        self.entries, self.work = 2 * heights.sum(), heights @ heights

    def factored(self) -> Callable[[Array], Array]:
        options = {"permc_spec": "NATURAL", "diag_pivot_thresh": 0}
        factor = splu(self.matrix.tocsc(), **options, options={"SymmetricMode": True})
        order, back = self.order, np.argsort(self.order)
        return lambda right: factor.solve(right[order])[back]


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->j", a, b)


def _not_converged() -> BetahatError:
    return BetahatError(
        f"The absorbed effects did not converge to {TOLERANCE:g}: too few rows link their levels, "
        "or the weights are too unequal. Absorb fewer factors, or merge levels."
    )
