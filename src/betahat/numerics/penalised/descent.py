"""Coordinate descent on the data itself, for more non-zero coefficients than can be factored.

Sweeps (Friedman, Hastie and Tibshirani 2010) are extrapolated by Anderson's method (Bertrand and
Massias 2021), wherever that lowers the objective. That needs a fixed order of columns, which is
very slow when they share a strong common factor (Lee and Wright 2019). So where progress is slow,
every other run of sweeps is in random order.
"""

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.compiled import compiled_in_place
from betahat.numerics.penalised.training import (
    Checkpoint,
    MatrixProblem,
    Steps,
    carry_on,
)

SWEEPS = 8  # between extrapolations
MOST_SWEEPS = 100_000  # at one lambda


def descent_path(
    problem: MatrixProblem, lambdas: Array, coef: Array, checkpoint: Checkpoint = carry_on
) -> Steps:
    """Solve at each of the falling `lambdas`, starting from `coef`, which covers all columns."""
    gradient, last, slope, trend = problem.gradient(coef), np.nan, 0.0, 0.0
    for lam in lambdas:
        # The path is piecewise linear, so start where its last piece leads.
        fall = lam - last if lam < last else 0.0
        new, expected = coef + slope * fall, gradient + trend * fall
        new[new * coef <= 0] = 0
        chosen = (coef != 0) | (np.abs(expected) > 0.95 * lam * problem.l1)
        while True:
            columns = np.flatnonzero(chosen)
            new[columns], residuals = _minimum(problem, columns, new, lam, checkpoint)
            expected = problem.gradient_from(residuals)
            missed = ~chosen & (np.abs(expected) > lam * problem.l1 + 1e-12)
            if not missed.any():
                break
            chosen |= missed
        if fall:
            slope, trend = (new - coef) / fall, (expected - gradient) / fall
        coef, gradient, last = new, expected, lam
        yield columns, coef[None, columns]


def _minimum(
    problem: MatrixProblem, columns: Array, start: Array, lam: float, checkpoint: Checkpoint
) -> tuple[Array, Array]:
    """The optimum on these columns alone, and its residuals. `start` covers all the columns."""
    z, weights, size = problem.data.z, problem.weights, len(columns)
    if problem.data.dense:
        edges, rows, values = np.arange(len(z) + 1, dtype=np.uint64) * len(weights), None, z.ravel()
    else:
        edges, rows, values = problem.data.by_column
    stored = edges[columns], edges[columns + 1], rows, values, weights
    scaling = problem.mean[columns], problem.centre[columns], problem.unit[columns]
    # With few columns for the rows, a sweep's moves are about all the error that is left.
    rough = 1e-7 if 4 * size <= len(weights) else 1e-9
    tolerance = rough if problem.rough else 1e-11
    l1, l2 = lam * problem.l1[columns], lam * problem.l2[columns]
    trail = np.empty((SWEEPS + 1, size + len(weights)))  # coefficients, then residuals
    trail[0] = np.append(start[columns], problem.residuals(start))
    fixed, random = np.arange(size), np.random.default_rng(0)
    for sweep in range(MOST_SWEEPS):
        checkpoint()
        state = trail[sweep % SWEEPS + 1]
        state[:] = trail[sweep % SWEEPS]
        shuffled = sweep > 3 * SWEEPS and sweep // SWEEPS % 2
        order = random.permutation(size) if shuffled else fixed
        if _sweep(order, *stored, *scaling, l1, l2, state[:size], state[size:]) < tolerance:
            return state[:size], state[size:]
        if sweep % SWEEPS == SWEEPS - 1:
            trail[0] = _extrapolated(trail, weights, l1, l2)
    raise problem.undetermined(lam)


def _extrapolated(trail: Array, weights: Array, l1: Array, l2: Array) -> Array:
    moves = np.diff(trail[:, : len(l1)], axis=0)
    gram = moves @ moves.T
    mix = np.linalg.solve(gram / gram.trace() + 1e-12 * np.eye(SWEEPS), np.ones(SWEEPS))
    both = np.array([mix / mix.sum() @ trail[1:], trail[-1]])
    coef, residuals = np.split(both, [len(l1)], axis=1)
    new, old = residuals**2 @ weights / 2 + np.abs(coef) @ l1 + coef**2 @ l2 / 2
    return both[0] if new <= old * (1 + 1e-14) else both[1]


@compiled_in_place
def _sweep(
    order: Array,
    starts: Array,
    stops: Array,
    rows: Array | None,
    values: Array,
    weights: Array,
    mean: Array,
    centre: Array,
    unit: Array,
    l1: Array,
    l2: Array,
    coef: Array,
    residuals: Array,
) -> float:
    """Update each coefficient once; return the largest change. No `rows` means dense columns.

    Centring a column would touch every row, so its effect on them is gathered in `offset`.
    """
    total = offset = largest = 0.0
    for i in range(len(weights)):
        total += weights[i] * residuals[i]
    for j in order:
        start, stop = starts[j], stops[j]
        product = offset * mean[j] - centre[j] * total
        for k in range(start, stop):
            row = k - start if rows is None else rows[k]
            product += values[k] * weights[row] * residuals[row]
        pulled = coef[j] + product * unit[j]
        new = (pulled - min(max(pulled, -l1[j]), l1[j])) / (1 + l2[j])
        if abs(pulled) < l1[j] * (1 + 1e-12):  # rounding must not let a column in
            new = 0.0
        if new == coef[j]:
            continue
        largest, change = max(largest, abs(new - coef[j])), (new - coef[j]) * unit[j]
        coef[j] = new
        for k in range(start, stop):
            residuals[k - start if rows is None else rows[k]] -= change * values[k]
        offset += change * centre[j]
        total -= change * (mean[j] - centre[j])
    for i in range(len(weights)):
        residuals[i] += offset
    return largest
