"""Coordinate descent on the data itself, for more non-zero coefficients than can be factored.

Sweeps (Friedman, Hastie and Tibshirani 2010) are extrapolated by Anderson's method (Bertrand and
Massias 2021), wherever that lowers the objective. That needs a fixed order of columns, which is
very slow when they share a strong common factor (Lee and Wright 2019). So where progress is slow,
every other run of sweeps is in random order.
"""

from collections.abc import Iterator

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.compiled import compiled
from betahat.numerics.penalised.training import MatrixProblem

SWEEPS = 8  # between extrapolations
MOST_SWEEPS = 100_000  # at one lambda


class Descent:
    """Solves on `columns`, each lambda starting from the last."""

    def __init__(self, problem: MatrixProblem, columns: Array, coef: Array) -> None:
        self.problem, self.columns, self.coef = problem, columns, coef

    def add(self, new: Array) -> None:
        self.columns = np.append(self.columns, new)
        self.coef = np.append(self.coef, np.zeros(len(new)))

    def solve(self, lambdas: Array) -> Iterator[Array]:
        problem, columns, size = self.problem, self.columns, len(self.columns)
        z, weights = problem.data.z[columns], problem.weights
        if problem.data.dense:
            starts, rows, values = np.arange(size + 1) * len(weights), None, z.ravel()
        else:
            starts, rows, values = z.indptr, z.indices.astype(np.uint32), z.data
        stored = starts.astype(np.uint64), rows, values, weights
        scaling = z @ weights, problem.centre[columns], problem.unit[columns]
        tolerance = 1e-11 if problem.fold is None else 1e-9  # a fold gives only its test error
        trail = np.empty((SWEEPS + 1, size + len(weights)))  # coefficients, then residuals
        last, slope, fixed, random = np.nan, 0.0, np.arange(size), np.random.default_rng(0)
        for lam in lambdas:
            # The path is piecewise linear, so start where its last piece leads.
            start = self.coef + slope * (lam - last) if lam < last else self.coef
            start = np.where(start * self.coef > 0, start, 0)
            l1, l2 = lam * problem.l1[columns], lam * problem.l2[columns]
            trail[0] = np.append(start, problem.y - problem.fitted(start, columns, z))
            for sweep in range(MOST_SWEEPS):
                state = trail[sweep % SWEEPS + 1]
                state[:] = trail[sweep % SWEEPS]
                shuffled = sweep > 3 * SWEEPS and sweep // SWEEPS % 2
                order = random.permutation(size) if shuffled else fixed
                if _sweep(order, *stored, *scaling, l1, l2, state[:size], state[size:]) < tolerance:
                    break
                if sweep % SWEEPS == SWEEPS - 1:
                    trail[0] = _extrapolated(trail, weights, l1, l2)
                    yield np.empty((0, size))
            else:
                raise problem.unconverged(lam)
            slope = (state[:size] - self.coef) / (lam - last) if lam < last else 0.0
            self.coef, last = state[:size].copy(), lam
            yield self.coef[None]


def _extrapolated(trail: Array, weights: Array, l1: Array, l2: Array) -> Array:
    moves = np.diff(trail[:, : len(l1)], axis=0)
    gram = moves @ moves.T
    mix = np.linalg.solve(gram / gram.trace() + 1e-12 * np.eye(SWEEPS), np.ones(SWEEPS))
    both = np.array([mix / mix.sum() @ trail[1:], trail[-1]])
    coef, residuals = np.split(both, [len(l1)], axis=1)
    new, old = residuals**2 @ weights / 2 + np.abs(coef) @ l1 + coef**2 @ l2 / 2
    return both[0] if new <= old * (1 + 1e-14) else both[1]


@compiled
def _sweep(
    order: Array,
    starts: Array,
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
        start, stop = starts[j], starts[j + 1]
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
