"""A small triangular matrix that stands in for all the rows, as accurate as QR would make it.

A Cholesky factor of the cross-products is fast, but loses twice the digits that QR does. So it
is used only for the *clear* columns: a set so far from dependent that nothing is lost. Each
other column is regressed on the clear ones, and the residuals are formed from the rows and
factored by QR. Only clear columns ever serve as regressors, so rounding error never does.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from betahat.numerics.block import Array, Block, cross
from betahat.numerics.moments import Moments

EPSILON = float(np.finfo(float).eps)
_PROBES = 4


@dataclass(frozen=True)
class Measurement:
    """Of some combinations E of Z's columns, from the rows: Z'WE, and E's triangle. Mergeable."""

    products: Array
    triangle: Array

    @classmethod
    def of(cls, block: Block, weights: Array | None, combinations: Array) -> "Measurement":
        columns = block.times(combinations)
        roots = 1.0 if weights is None else np.sqrt(weights)[:, None]
        columns *= roots
        products = block.transposed_times(columns if weights is None else columns * roots)
        gram = cross(columns)
        factor = _clear_factor(gram, gram.diagonal(), 1e-14)
        return cls(products, factor if factor.diagonal().all() else triangle(columns))

    def merge(self, other: "Measurement") -> "Measurement":
        stacked = np.concatenate([self.triangle, other.triangle])
        return Measurement(self.products + other.products, triangle(stacked))


# One pass over the rows of Z less the moments' shift, for these combinations of its columns.
Measure = Callable[[Array], Measurement]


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
    def of(
        cls, moments: Moments, measure: Measure, tolerance: float, centred: bool, aliased: Array
    ) -> "Root":
        """`tolerance` is the relative error allowed. Without `centred`, the center is zero. A
        column is dependent if less than the share `aliased` of its spread is its own."""
        spread = np.sqrt(np.maximum(moments.cross.diagonal(), 0))
        mean, length = moments.mean, moments.weight**0.5
        center = np.where(moments.shift == 0, 0, mean) if centred else np.zeros(len(mean))
        squares = spread**2 + moments.weight * moments.delta**2  # as they were summed
        squares[0] = 0
        matrix = _clear_factor(moments.cross, squares, tolerance)
        matrix[0] = length * moments.delta
        if (doubtful := (matrix.diagonal() == 0) & (squares > 0)).any():
            matrix = _completed(matrix, moments.cross, doubtful, squares, measure, aliased * spread)
        matrix[0] += length * (moments.shift - center)
        size = np.hypot(spread, length * mean)
        return cls(center, matrix, spread, size, moments.count, moments.weight)

    @property
    def mean(self) -> Array:
        return self.center + self.matrix[0] / self.matrix[0, 0]

    def is_constant(self, column: int) -> bool:
        return bool(self.spread[column] <= 4 * EPSILON * self.size[column])


def triangle(matrix: Array) -> Array:
    """The R of a QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def invert(upper: Array) -> Array:
    """The inverse of an upper triangle. Solving for it keeps `upper @ inverse` closest to the
    identity, which whitening needs; LAPACK's own inverse is exact on the other side."""
    return (
        blas.dtrsm(1.0, upper, np.eye(len(upper), order="F"), overwrite_b=True)
        if len(upper)
        else upper
    )


def _solve(upper: Array, right: Array, transposed: bool = False) -> Array:
    """LAPACK's own wakes its threads at any size, which on a busy machine takes milliseconds."""
    return blas.dtrsm(1.0, upper, right, trans_a=transposed) if right.size else right


def _clear_factor(gram: Array, squares: Array, tolerance: float) -> Array:
    """A Cholesky factor with a row of zeros for each column that is not clear. Such a column
    holds its projection on the clear ones before it."""
    empty = squares == 0
    scale = np.sqrt(squares + empty)
    scaled, least = gram / scale / scale[:, None], EPSILON / tolerance
    scaled[empty, empty] = 1
    while True:
        factor = _cholesky(scaled, least)
        unclear = np.flatnonzero(factor.diagonal() == 0)
        factor[unclear, unclear] = 1
        inverse = lapack.dtrtri(factor)[0]
        factor[unclear, unclear] = inverse[:, unclear] = 0
        # A pivot's relative error is about EPSILON times this sum.
        inexact = ~(np.einsum("ij,ij->j", inverse, inverse) * least <= 1)
        if not inexact.any():
            factor[empty] = 0
            return factor * scale
        inexact[unclear] = True
        scaled[inexact, inexact] = 0


def _cholesky(gram: Array, least: float) -> Array:
    """In column order, passing over each column that has under `least` of its squares left."""
    factor, failed = lapack.dpotrf(gram)
    if not failed and factor.diagonal().min() ** 2 > least:
        return factor
    factor, half = np.zeros_like(gram), len(gram) // 2
    if half and gram.diagonal().max() > least:
        factor[:half, :half] = _cholesky(gram[:half, :half], least)
        kept = np.flatnonzero(factor.diagonal())
        side = _solve(factor[kept][:, kept], gram[kept, half:], transposed=True)
        factor[kept, half:] = side
        factor[half:, half:] = _cholesky(gram[half:, half:] - side.T @ side, least)
    return factor


def _completed(
    factor: Array, gram: Array, doubtful: Array, squares: Array, measure: Measure, negligible: Array
) -> Array:
    """The factor with its doubtful columns settled on the rows. `gram` is about the means."""
    clear = np.flatnonzero(factor.diagonal())
    upper = factor[np.ix_(clear, clear)]

    def residuals(columns: Array, slopes: Array) -> Array:
        combinations = np.zeros((len(factor), len(columns)))
        combinations[clear] = -slopes
        combinations[columns, np.arange(len(columns))] = 1
        return combinations

    # A factor can bring thousands of dependent columns. A few random mixtures vouch for them
    # all: a column that keeps more than it may would show in each.
    left = squares - np.einsum("ij,ij->j", factor, factor)
    dependent = np.flatnonzero((doubtful & (left <= 1e-11 * squares))[:-1])
    multiples = _solve(upper, factor[np.ix_(clear, dependent)])
    if len(dependent):
        allowed = np.maximum(negligible, EPSILON * np.sqrt(squares))[dependent, None]
        mixtures = np.random.default_rng(0).normal(size=(len(dependent), _PROBES)) / allowed
        if np.linalg.norm(measure(residuals(dependent, multiples) @ mixtures).triangle) > 0.03:
            dependent, multiples = dependent[:0], multiples[:, :0]
    if not len(columns := np.setdiff1d(np.flatnonzero(doubtful), dependent)):
        return factor

    # The slopes from the cross-products are corrected by what the rows show. Unless that
    # correction was too small to matter, the residuals are then measured again.
    products = gram[np.ix_(clear, columns)] + np.outer(factor[0, clear], factor[0, columns])
    slopes = _solve(upper, _solve(upper, products, transposed=True))
    for _ in range(2):
        found = measure(residuals(columns, slopes))
        missed = _solve(upper, found.products[clear], transposed=True)
        slopes += _solve(upper, missed)
        if _is_negligible(missed, found.triangle):
            break
    factor[np.ix_(clear, columns)] = upper @ slopes
    factor[np.ix_(columns[: len(found.triangle)], columns)] = found.triangle
    if columns[0] < clear[-1]:
        both = np.ix_(*[np.union1d(clear, columns)] * 2)
        factor[both] = triangle(factor[both])
        factor[:, dependent] = factor[:, clear] @ multiples
    return factor


def _is_negligible(missed: Array, upper: Array) -> bool:
    """Whether every combination of the residuals is at right angles to the clear columns, so
    nearly that its length is right to the last digits."""
    if upper.shape[0] < upper.shape[1] or not upper.diagonal().all():
        return False
    with np.errstate(all="ignore"):
        return bool(np.linalg.norm(missed @ invert(upper)) < 3e-8)
