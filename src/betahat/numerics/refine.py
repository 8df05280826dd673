"""The last digits of a small fit, by iterative refinement in twice the working precision.

A value is a pair of doubles (Dekker 1971); sums are as in Rump, Ogita and Oishi (2008).
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from betahat.numerics.block import Array, Block
from betahat.numerics.root import EPSILON
from betahat.numerics.solution import Solution

Pair = tuple[Array, Array]


def needs_refining(solution: Solution) -> bool:
    """Whether an estimate may be wrong before its 14th digit."""
    root, kept = solution.root, solution.kept
    # Relative errors in the columns move the fitted values, and tilt the residuals into them.
    squares = root.spread[kept] ** 2
    moved = solution.predictor.slopes[kept] ** 2 @ squares + root.spread[-1] ** 2
    tilted = solution.rss * (squares @ solution.inverse**2)
    error = solution.whitened_coefficients**2 @ (moved + tilted)
    estimates = solution.predictor.estimates[kept]
    return bool(np.count_nonzero(error * (EPSILON / 1e-13) ** 2 > estimates**2))


def refine(solution: Solution, rows: Array, weights: Array | None) -> Solution:
    """`rows` is all of Z."""
    columns = np.append(solution.kept, -1)
    center, inverse = solution.root.center[columns], solution.inverse
    z = _add(rows[:, columns], -center)
    combination = np.append(-solution.predictor.slopes[solution.kept], 1), np.zeros(len(columns))
    for _ in range(4):
        residuals = weighted = _sum(_multiply(z, combination), axis=1)
        if weights is not None:
            weighted = _multiply(residuals, (weights, np.zeros(1)))
        gradient = _sum(_multiply(z, (weighted[0][:, None], weighted[1][:, None])), axis=0)[0]
        whitened = gradient[:-1] @ inverse
        step = np.append(inverse @ whitened, 0)
        combination = _add(combination[0], combination[1] - step)
        if (abs(step) <= 1e-10 * abs(combination[0])).all():
            break
    centred = -combination[0][:-1]
    estimates = centred.copy()
    if center.any():
        center[0] = -1  # moves the intercept back to zero
        estimates[0] = _sum(_multiply((center, np.zeros(1)), combination), axis=0)[0]
    rss = solution.rss and float(residuals[0] @ weighted[0] - whitened @ whitened)
    slopes, estimates = solution.widened(centred), solution.widened(estimates, np.nan)
    predictor = replace(solution.predictor, slopes=slopes, estimates=estimates)
    return replace(solution, predictor=predictor, rss=rss)


def interpolate(rows: Block, kept: Array) -> Array:
    """The coefficients, by Z's columns, with which the `kept` ones give y in as many rows."""
    z, combination = rows.to_dense(), np.append(np.zeros(rows.width - 1), 1)
    factor, pivots, _ = lapack.dgetrf(z[:, kept])
    # Each row's few values that are not zero, and their columns.
    values, places = [*rows.dense.T], [np.full(len(rows), j) for j in rows.at]
    for part in rows.sparse:
        places.append(part.at.take(part.codes, mode="clip"))
        values.append(np.where(part.codes < len(part.at), z[np.arange(len(z)), places[-1]], 0))
    cells, columns, zero, residuals = np.array(values), np.array(places), np.zeros(1), z[:, -1]
    for _ in range(8):
        step = lapack.dgetrs(factor, pivots, residuals)[0]
        combination[kept] -= step
        if (abs(step) <= 1e-10 * abs(combination[kept])).all():
            break
        residuals = _sum(_multiply((cells, zero), (combination[columns], zero)), axis=0)[0]
    return np.append(0 - combination[:-1], 0)


def _add(a: Array, b: Array) -> Pair:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _halves(a: Array) -> Pair:
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


def _multiply(a: Pair, b: Pair) -> Pair:
    product = a[0] * b[0]
    (a1, a2), (b1, b2) = _halves(a[0]), _halves(b[0])
    error = ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
    return product, error + (a[0] * b[1] + a[1] * b[0])


def _sum(terms: Pair, axis: int) -> Pair:
    # Rounded to the spacing of a power of two above their total, the terms add up exactly.
    ceiling = np.ldexp(2.0, np.frexp(abs(terms[0]).sum(axis, keepdims=True))[1])
    high = (terms[0] + ceiling) - ceiling
    return _add(high.sum(axis), ((terms[0] - high) + terms[1]).sum(axis))
