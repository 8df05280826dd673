"""Solving the sparse, singular system that is left once the largest factor is eliminated.

Conjugate gradients suit levels that are well linked, where a factorisation would fill in. Where
they crawl, levels form chains, trees or bands, which are cheap to eliminate exactly. What remains
then is small, or well linked.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from scipy import sparse
from scipy.linalg import lu_factor, lu_solve

from betahat.errors import BetahatError
from betahat.numerics.block import Array
from betahat.numerics.panel.cells import Cells
from betahat.numerics.panel.elimination import Elimination

TOLERANCE = 1e-9  # of a column's length: the error allowed in what the effects leave of it
_RESIDUAL = 1e-12  # of the same: weak links make the error up to 1,000 times the residual
_RIDGE = 1e-13  # of each level's weight, on the diagonal, which makes the matrix regular
_TRIAL_STEPS, MOST_STEPS, _MOST_ROUNDS = 50, 20_000, 30
MOST_ENTRIES = 10**8  # of a matrix that is formed
_MOST_DENSE = 2000  # unknowns


class System:
    """The matrix is `known`, less the wide block of the `cells`' products, which spans the first
    unknowns. `scale` has the weight of each unknown's level."""

    def __init__(self, known: sparse.csr_array, cells: Cells, scale: Array) -> None:
        self.matrix, self.cells, self.scale = known, cells, scale
        self.formed = False  # whether the block is in the matrix
        self.reduced: Callable[[Array], Array] | None = None
        diagonal = known.diagonal()
        diagonal[: cells.width] -= cells.wide_diagonal()
        self.diagonal = np.maximum(diagonal, 0) + _RIDGE * scale
        if cells.wide_pairs() <= 4 * cells.wide.nnz:
            self._form()

    def _form(self) -> None:
        if not self.formed:
            block = self.cells.wide_products()
            block.resize(self.matrix.shape)
            self.matrix, self.formed = self.matrix - block, True

    def times(self, vectors: Array) -> Array:
        product, width = self.matrix @ vectors, self.cells.width
        if not self.formed:
            product[:width] -= self.cells.wide_products_times(vectors[:width])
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
            sizes = _sizes(residual, self.scale)
            # How far the step moved the fitted values, less what a null direction seems to.
            moved = _dots(step, before - residual) - _RIDGE * (self.scale @ step**2)
            solved = (moved <= TOLERANCE**2) & (sizes <= TOLERANCE / 10)
            if self.reduced is None:
                solved |= sizes <= 2 * _RESIDUAL
            if solved.all():
                return found * lengths
        raise _not_converged()

    def _nearly_solve(self, right: Array) -> Array:
        if self.reduced:
            return self.reduced(right)
        found = np.zeros_like(right)
        steps = _gradient_steps(self.times, self.diagonal, self.scale, right, found)
        if any(islice(steps, _TRIAL_STEPS)):
            return found
        if not self.formed and min(self.cells.wide_pairs(), self.cells.width**2) > MOST_ENTRIES:
            return _finished(steps, found)
        self._form()
        self.reduced = _Reduced(self.matrix, self.scale).solve
        return self.reduced(right)


class _Reduced:
    """A matrix with the ridge added, less the unknowns that are cheap to eliminate exactly."""

    def __init__(self, matrix: sparse.csr_array, scale: Array) -> None:
        self.elimination = Elimination(matrix, _RIDGE * scale)
        self.core, self.scale = self.elimination.core, scale[self.elimination.left]
        self.factor = None
        if len(self.scale) <= _MOST_DENSE:
            self.factor = lu_factor(self.core.toarray(), overwrite_a=True, check_finite=False)

    def solve(self, right: Array) -> Array:
        return self.elimination.solve(right, self._solve_core)

    def _solve_core(self, right: Array) -> Array:
        if self.factor:
            return lu_solve(self.factor, right, check_finite=False)
        found, diagonal = np.zeros_like(right), np.fmax(self.core.diagonal(), _RIDGE * self.scale)
        return _finished(_gradient_steps(self.core.dot, diagonal, self.scale, right, found), found)


def _gradient_steps(
    times: Callable[[Array], Array], diagonal: Array, scale: Array, right: Array, found: Array
) -> Iterator[bool]:
    """Conjugate gradients (Hestenes and Stiefel 1952) for all columns at once, scaled by the
    diagonal. Each step improves `found`, and says whether it is done."""
    residual, direction, last = right.copy(), np.zeros_like(right), np.ones(right.shape[1])
    inverse, ridge = 1 / diagonal[:, None], _RIDGE * scale[:, None]
    while (active := ~(_sizes(residual, scale) <= _RESIDUAL)).any():
        yield False
        scaled = residual * inverse
        size = np.where(active, _dots(residual, scaled), 1)
        direction *= np.where(active, size / last, 0)
        direction += scaled
        image = times(direction)
        image += ridge * direction
        rate = np.divide(size, _dots(direction, image), out=np.zeros_like(size), where=active)
        found += rate * direction
        residual -= rate * image
        last = size
    yield True


def _finished(steps: Iterator[bool], found: Array) -> Array:
    if not any(islice(steps, MOST_STEPS)):
        raise _not_converged()
    return found


def _sizes(residual: Array, scale: Array) -> Array:
    return np.sqrt((1 / scale) @ residual**2)


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->j", a, b)


def _not_converged() -> BetahatError:
    return BetahatError(
        f"The absorbed effects did not converge to {TOLERANCE:g}: too few rows link their levels, "
        "or the weights are too unequal. Absorb fewer factors, or merge levels."
    )
