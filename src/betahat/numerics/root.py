"""A small triangular matrix that stands in for all the rows, as accurate as QR would make it.

A Cholesky factor of the cross-products is fast, but loses twice the digits that QR does. The
factor itself shows which columns lost too many. Each of those is replaced by what the earlier
columns leave of it, and measured again on the rows, where it is no longer nearly dependent.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import lapack, solve_triangular

from betahat.numerics.block import Array, Block
from betahat.numerics.moments import Moments

EPSILON = float(np.finfo(float).eps)
_ROUNDS = 5
_SKIP = 1e-10  # of a column's sum of squares: less is too inexact to divide by

# Reads the rows again, and gives the moments of their blocks as changed by the function.
Measure = Callable[[Callable[[Block], Block]], Moments]


@dataclass(frozen=True)
class Root:
    """`matrix.T @ matrix` is (Z - center)' W (Z - center), for Z = [1, X, y]."""

    center: Array
    matrix: Array
    spread: Array  # each column's length about its mean
    size: Array  # and about zero
    count: int
    weight: float

    @classmethod
    def of(cls, moments: Moments, measure: Measure, tolerance: float, centred: bool) -> "Root":
        """`tolerance` is the relative error allowed. Without `centred`, the center is zero."""
        spread = np.sqrt(np.maximum(moments.cross.diagonal(), 0))
        mean = moments.mean
        center = np.where(moments.shift == 0, 0, mean) if centred else np.zeros(len(mean))
        matrix = _factor(moments, measure, tolerance)
        length = moments.weight**0.5
        matrix[0] = length * ((moments.shift - center) + moments.delta)
        size = np.hypot(spread, length * mean)
        return cls(center, matrix, spread, size, moments.count, moments.weight)


def triangle(matrix: Array) -> Array:
    """The R of a QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def invert(upper: Array) -> Array:
    """The inverse of an upper triangle."""
    return lapack.dtrtri(upper)[0] if len(upper) else upper


def _factor(moments: Moments, measure: Measure, tolerance: float) -> Array:
    factor, residual, left, error = _examine(moments.cross)
    if not (weak := error > tolerance * left).any():
        return factor
    # Each round appends columns to the block; `places` has the latest version of each column.
    width, places = len(left), np.arange(len(left))
    cross, mean, rounding = moments.cross, moments.delta, np.zeros(width)
    transforms: list[Array] = []
    stages: list[Array] = []
    while weak.any() and len(stages) < _ROUNDS:
        transform = np.eye(width)
        transform[:, weak] = residual(weak)
        rounding = np.maximum(rounding, EPSILON * np.sqrt(abs(cross.diagonal())) @ abs(transform))
        stage = np.zeros((len(mean), np.count_nonzero(weak)))
        stage[places] = transform[:, weak]
        stage[0] = -mean @ stage
        places[weak] = len(mean) + np.arange(stage.shape[1])
        transforms.append(transform)
        stages.append(stage)
        again = measure(partial(_extended, moments.shift, tuple(stages)))
        cross, mean = again.cross[np.ix_(places, places)], again.mean
        factor, residual, left, error = _examine(cross)
        weak = (error > tolerance * left) & (left + error > rounding**2)
    for transform in reversed(transforms):
        factor = solve_triangular(transform, factor.T, trans="T", unit_diagonal=True).T
    return factor


def _extended(shift: Array, stages: Sequence[Array], block: Block) -> Block:
    block = block.centred(shift)
    for stage in stages:
        block = block.extended(block.times(stage))
    return block


def _examine(cross: Array) -> tuple[Array, Callable[[Array], Array], Array, Array]:
    """The factor; the combinations that free columns of the earlier ones; the sum of squares
    that each column then has left; and the rounding error in that sum."""
    squares = np.maximum(cross.diagonal(), 0)
    scale = np.sqrt(squares)
    empty = squares == 0
    scale[empty] = 1
    scaled = cross / scale / scale[:, None]
    scaled[empty, empty] = 1
    factor = _cholesky(scaled)
    pivots = factor.diagonal().copy()
    skipped = pivots == 0
    factor[skipped, skipped] = 1
    combinations = invert(factor) * factor.diagonal()
    factor[skipped | empty] = 0
    error = EPSILON * np.einsum("ij,ij->j", combinations, combinations) + _SKIP * skipped

    def residual(columns: Array) -> Array:
        return combinations[:, columns] / scale[:, None] * scale[columns]

    return factor * scale, residual, pivots**2 * squares, error * squares


def _cholesky(gram: Array) -> Array:
    """In column order, with a row of zeros wherever next to nothing is left of a column."""
    factor, failed = lapack.dpotrf(gram)
    if not failed and factor.diagonal().min() ** 2 > _SKIP:
        return factor
    factor = np.zeros_like(gram)
    if half := len(gram) // 2:
        factor[:half, :half] = _cholesky(gram[:half, :half])
        kept = np.flatnonzero(factor.diagonal())
        side = solve_triangular(factor[np.ix_(kept, kept)], gram[kept, half:], trans="T")
        factor[kept, half:] = side
        factor[half:, half:] = _cholesky(gram[half:, half:] - side.T @ side)
    return factor
