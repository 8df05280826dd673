"""Paths of the lasso and the elastic net, each lambda started from the one before."""

from collections.abc import Iterator

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.penalised import active_set
from betahat.numerics.penalised.descent import Descent
from betahat.numerics.penalised.training import ALL, MatrixProblem, Problem, Steps

MOST_STEPS = 5000  # of the exact solver, at one lambda
TOLERANCE = 1e-12  # of the optimality conditions, on unit-variance columns and response
ROOM = 5000  # past so many columns, or fewer on sparse or short data, descent is the quicker
BATCH, STRIDE = 12, 0.55  # one check covers this many lambdas, or a fall by this factor


def lasso_path(problem: Problem, lambdas: Array) -> Steps:
    """Solve at each of the falling `lambdas`."""
    if isinstance(problem, MatrixProblem):
        yield from _screened(problem, lambdas)
    else:
        solver = _Exact(problem, problem.gram(ALL, ALL), np.arange(len(problem.l1)))
        yield from ((solver.columns, coef) for coef in solver.solve(lambdas))


def _screened(problem: MatrixProblem, lambdas: Array) -> Steps:
    """Solve a batch of lambdas on the likely columns; one product then checks all the others."""
    data, l1, rows = problem.data, problem.l1, len(problem.y)
    room = min(len(l1), min(max(4 * rows, 1000), ROOM) if data.dense else ROOM // 5)
    solver: _Exact | Descent = _Exact(problem, np.empty((room, room)), np.empty(0, int))
    gradient, trend, broken = problem.null_gradient(), 0.0, np.zeros(len(l1), bool)
    penalised = problem.penalty.factors > 0
    top = np.max(np.abs(gradient[penalised]) / (l1 + 1e-3 * problem.l2)[penalised])
    reached = last = top  # the least lambda that passed the check, and the latest that was tried
    while len(lambdas):
        # Where the next lambda is a long way down, solve one in between, which is not yielded.
        floor = STRIDE * reached if reached > 1e-9 * top else 0
        wanted = lambdas[:BATCH][lambdas[:BATCH] >= floor]
        batch = wanted if len(wanted) else np.array([floor])
        # The path is piecewise linear, so the gradient's trend foretells which columns enter.
        expected = np.abs(gradient + trend * (batch[-1] - last))
        urgency = np.where(broken, np.inf, expected / np.maximum(batch[-1] * l1, 1e-30))
        urgency[solver.columns] = 0
        new = np.flatnonzero(urgency > 0.95)
        if problem.penalty.alpha:
            new = np.sort(new[np.argsort(-urgency[new])[: 300 + len(solver.columns) // 2]])
        if isinstance(solver, _Exact) and len(solver.columns) + len(new) > room:
            solver = Descent(problem, solver.columns, solver.state.coef[: len(solver.columns)])
        solver.add(new)
        parts = []
        for part in solver.solve(batch):
            parts.append(part)
            yield solver.columns, part[:0]
        coef = np.vstack(parts)
        # A lambda is done if no column that was left out breaks the optimality conditions.
        columns, coef = solver.columns[coef.any(axis=0)], coef[:, coef.any(axis=0)]
        gradients, noise = problem.rough_gradients(columns, coef)
        breaches = np.abs(gradients) + (noise - TOLERANCE) > batch[:, None] * l1
        breaches[:, solver.columns] = False
        done = np.append(breaches.any(axis=1), True).argmax()
        earlier, before = (batch[-3], gradients[-3]) if len(batch) > 2 else (last, gradient)
        last, gradient, broken = batch[-1], gradients[-1], breaches.any(axis=0)
        trend = (gradient - before) / (last - earlier) if last < earlier else trend
        reached = min(reached, batch[done - 1]) if done else reached
        if len(wanted):
            yield columns, coef[:done]
            lambdas = lambdas[done:]


class _Exact:
    """The active-set method on `columns`, whose Gram matrix is the top left of `gram`."""

    def __init__(self, problem: Problem, gram: Array, columns: Array) -> None:
        self.problem, self.gram, self.columns = problem, np.ascontiguousarray(gram), columns
        self.state, self.last = active_set.State.empty(len(gram)), np.inf

    def add(self, new: Array) -> None:
        old, self.columns = len(self.columns), np.append(self.columns, new)
        block, size = self.problem.gram(new, self.columns), len(self.columns)
        self.gram[old:size, :size], self.gram[:size, old:size] = block, block.T

    def solve(self, lambdas: Array) -> Iterator[Array]:
        problem, columns, counts = self.problem, self.columns, self.state.counts
        terms = problem.cross[columns], problem.l1[columns], problem.l2[columns]
        accuracy = TOLERANCE if problem.fold is None else 1e-10  # a fold gives only its test error
        if lambdas[0] > self.last and problem.penalty.alpha < 1:
            counts[active_set.FACTORED] = 0  # its ridge terms are now too small
        self.last = lambdas[-1]
        while len(lambdas):
            out = np.empty((min(len(lambdas), BATCH), len(columns)))
            done = active_set.solve(
                self.gram, *terms, lambdas[: len(out)], accuracy, self.state, out
            )
            if counts[active_set.STEPS] > MOST_STEPS:
                raise problem.unconverged(lambdas[done])
            yield out[:done]
            lambdas = lambdas[done:]
