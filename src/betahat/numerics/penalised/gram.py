"""The two ways in which the exact solver reads G: from a stored block, or from sparse rows."""

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.compiled import compiled_in_place
from betahat.numerics.penalised.training import MatrixProblem, Problem


class Gram:
    """G on some `columns` of a problem. `active` and `coef` go by place among those."""

    columns: Array

    def gradient(self, active: Array, coef: Array, out: Array) -> None:
        """Write c - Gb, where b is zero outside `active`."""
        raise NotImplementedError

    def fill(self, active: Array, start: int, out: Array) -> None:
        """Write the lower triangle of G's `active` block, from row `start`."""
        raise NotImplementedError


class StoredGram(Gram):
    """The block is the top left of `matrix`, and can grow to fill it."""

    def __init__(self, problem: Problem, matrix: Array, columns: Array) -> None:
        self.problem, self.matrix, self.columns = problem, np.ascontiguousarray(matrix), columns
        self.cross = problem.cross[columns]

    def add(self, new: Array) -> None:
        old, self.columns = len(self.columns), np.append(self.columns, new)
        block, size = self.problem.gram(new, self.columns), len(self.columns)
        self.matrix[old:size, :size], self.matrix[:size, old:size] = block, block.T
        self.cross = self.problem.cross[self.columns]

    def gradient(self, active: Array, coef: Array, out: Array) -> None:
        _stored_gradient(self.matrix, self.cross, active, coef, out)

    def fill(self, active: Array, start: int, out: Array) -> None:
        size = len(active)
        out[start:size, :size] = self.matrix.take(active[start:], 0).take(active, 1)


class SparseGram(Gram):
    """All the columns. A product through the rows costs less than one with a stored block."""

    def __init__(self, problem: MatrixProblem) -> None:
        self.problem, self.columns = problem, np.arange(len(problem.l1))
        data = problem.data
        self.data = *data.by_column, *data.by_row, problem.weights, problem.centre, problem.unit
        self.rows, self.sums = np.empty(data.count), np.empty(len(problem.unit))

    def gradient(self, active: Array, coef: Array, out: Array) -> None:
        self.rows[:] = self.problem.y
        _sparse_gradient(*self.data, active, coef, self.rows, self.sums, out)

    def fill(self, active: Array, start: int, out: Array) -> None:
        _sparse_fill(*self.data, self.problem.mean, active, start, self.sums, out)


@compiled_in_place
def _stored_gradient(matrix: Array, cross: Array, active: Array, coef: Array, out: Array) -> None:
    size = len(active)
    for j in range(len(out)):
        out[j] = cross[j]
    for a in range(0, size, 2):  # two rows at a time, which reads memory faster
        first, second = active[a], active[a + 1 if a + 1 < size else a]
        p, q = coef[first], coef[second] if a + 1 < size else 0.0
        for j in range(len(out)):
            out[j] -= p * matrix[first, j] + q * matrix[second, j]


@compiled_in_place
def _sparse_gradient(
    column_starts: Array,
    rows: Array,
    column_values: Array,
    row_starts: Array,
    columns: Array,
    row_values: Array,
    weights: Array,
    centre: Array,
    unit: Array,
    active: Array,
    coef: Array,
    residuals: Array,
    sums: Array,
    out: Array,
) -> None:
    """`residuals` comes in as the response. Centring would fill a column, so it is done apart."""
    offset = total = 0.0
    for a in range(len(active)):
        j = active[a]
        slope = coef[j] * unit[j]
        offset += slope * centre[j]
        for k in range(column_starts[j], column_starts[j + 1]):
            residuals[rows[k]] -= slope * column_values[k]
    for j in range(len(sums)):
        sums[j] = 0.0
    for i in range(len(weights)):
        if weights[i] != 0:
            weighted = (residuals[i] + offset) * weights[i]
            total += weighted
            for k in range(row_starts[i], row_starts[i + 1]):
                sums[columns[k]] += weighted * row_values[k]
    for j in range(len(out)):
        out[j] = (sums[j] - total * centre[j]) * unit[j]


@compiled_in_place
def _sparse_fill(
    column_starts: Array,
    rows: Array,
    column_values: Array,
    row_starts: Array,
    columns: Array,
    row_values: Array,
    weights: Array,
    centre: Array,
    unit: Array,
    mean: Array,
    active: Array,
    start: int,
    sums: Array,
    out: Array,
) -> None:
    for a in range(start, len(active)):
        j = active[a]
        for b in range(a + 1):
            sums[active[b]] = 0.0
        for entry in range(column_starts[j], column_starts[j + 1]):
            i = rows[entry]
            weighted = column_values[entry] * weights[i]
            for k in range(row_starts[i], row_starts[i + 1]):
                sums[columns[k]] += weighted * row_values[k]
        for b in range(a + 1):
            i = active[b]
            product = sums[i] - mean[j] * centre[i] - centre[j] * (mean[i] - centre[i])
            out[a, b] = product * unit[i] * unit[j]
