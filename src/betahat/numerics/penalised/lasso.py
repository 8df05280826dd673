"""Paths of the lasso and the elastic net, each lambda started from the one before."""

from collections.abc import Callable

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.penalised.active_set import BLOCK, ActiveSet
from betahat.numerics.penalised.descent import descent_path
from betahat.numerics.penalised.gram import SparseGram, StoredGram
from betahat.numerics.penalised.training import ALL, TINY, Checkpoint, MatrixProblem, Problem, Steps

ROOM = 5000  # past so many columns, or fewer on tall sparse or short data, descent is the quicker
BATCH = 12  # lambdas for each check of the columns that were screened out
STRIDE = 0.55  # the furthest that lambda falls at once


def lasso_path(problem: Problem, lambdas: Array, checkpoint: Checkpoint) -> Steps:
    """Solve at each of the falling `lambdas`."""
    if not isinstance(problem, MatrixProblem):
        if lambdas[-1] >= TINY:
            return _from_moments(problem, lambdas, checkpoint)
        return _in_strides(_from_moments, problem, lambdas, checkpoint)
    if problem.penalty.alpha == 0:  # a ridge that is too large to decompose
        return descent_path(problem, lambdas, np.zeros(len(problem.l1)), checkpoint)
    return _in_strides(_from_matrix, problem, lambdas, checkpoint)


def _in_strides(
    solve: Callable[..., Steps], problem: Problem, lambdas: Array, checkpoint: Checkpoint
) -> Steps:
    """Where the next lambda is a long way down, solve others in between, which are not yielded.

    That keeps screening effective, and picks the right columns while the penalty still tells.
    """
    top = last = _top(problem)
    stones = []
    for lam in lambdas.tolist():
        while lam < STRIDE * last and last > 1e-9 * top:
            last *= STRIDE
            stones.append((last, False))
        stones.append((lam, True))
        last = min(last, lam)
    grid, wanted = map(np.array, zip(*stones))
    for columns, coef in solve(problem, grid, checkpoint):
        if not (np.abs(coef) < 1e12).all():  # it has diverged
            raise problem.undetermined(lambdas[-1])
        rows, wanted = wanted[: len(coef)], wanted[len(coef) :]
        if rows.any():
            yield columns, coef[rows]


def _from_moments(problem: Problem, lambdas: Array, checkpoint: Checkpoint) -> Steps:
    columns = np.arange(len(problem.l1))
    gram = StoredGram(problem, problem.gram(ALL, ALL), columns)
    solver = ActiveSet(problem, gram, len(columns), checkpoint)
    size = len(lambdas) if problem.fold is not None else BATCH  # the whole path may stop early
    for start in range(0, len(lambdas), size):
        yield columns, _solutions(solver, lambdas[start : start + size])


def _solutions(solver: ActiveSet, lambdas: Array) -> Array:
    """From a solver that has room for all its columns."""
    coef = np.empty((len(lambdas), len(solver.coef)))
    for place, lam in enumerate(lambdas.tolist()):
        solver.solve(lam)
        coef[place] = solver.coef
    return coef


def _top(problem: Problem) -> float:
    """About the lambda at which the first penalised column comes in."""
    penalised = problem.penalty.factors > 0
    sizes = problem.l1 + 1e-3 * problem.l2
    return float(np.max(np.abs(problem.null_gradient[penalised]) / sizes[penalised]))


def _from_matrix(problem: MatrixProblem, lambdas: Array, checkpoint: Checkpoint) -> Steps:
    """Exactly for as long as there is room, and then by descent."""
    exact = _screened if problem.data.dense else _sparse
    columns, coef = np.empty(0, int), np.empty((1, 0))
    for columns, coef in exact(problem, lambdas, checkpoint):
        lambdas = lambdas[len(coef) :]
        yield columns, coef
    if len(lambdas):
        start = np.zeros(len(problem.l1))
        start[columns] = coef[-1]
        yield from descent_path(problem, lambdas, start, checkpoint)


def _sparse(problem: MatrixProblem, lambdas: Array, checkpoint: Checkpoint) -> Steps:
    rows, width = len(problem.y), len(problem.l1)
    if rows <= min(ROOM, 2 * width):  # descent is slow as the non-zeros near the rows in number
        room = ROOM
    else:  # and on much data, each new column of G is dear
        room = ROOM // 5 if problem.data.z.nnz < 5e6 else ROOM // 20
    most = rows + BLOCK if problem.penalty.alpha == 1 else width
    solver = ActiveSet(problem, SparseGram(problem), min(room, width, most), checkpoint)
    for lam in lambdas.tolist():
        if not solver.solve(lam):
            return
        yield solver.active.copy(), solver.coef[None, solver.active]


def _screened(problem: MatrixProblem, lambdas: Array, checkpoint: Checkpoint) -> Steps:
    """Solve a batch of lambdas on the likely columns; one product then checks all the others."""
    l1 = problem.l1
    room = min(len(l1), max(4 * len(problem.y), 1000), ROOM)
    gram = StoredGram(problem, np.empty((room, room)), np.empty(0, int))
    solver = ActiveSet(problem, gram, room, checkpoint)
    gradient, trend, broken = problem.null_gradient, 0.0, np.zeros(len(l1), bool)
    reached = last = _top(problem)  # the least lambda that passed the check, and the latest tried
    while len(lambdas):
        batch = lambdas[: max(1, np.count_nonzero(lambdas[:BATCH] >= STRIDE * reached))]
        # The path is piecewise linear, so the gradient's trend foretells which columns enter.
        expected = np.abs(gradient + trend * (batch[-1] - last))
        urgency = np.where(broken, np.inf, expected / np.maximum(batch[-1] * l1, 1e-30))
        urgency[gram.columns] = 0
        new = np.flatnonzero(urgency > 0.95)
        new = np.sort(new[np.argsort(-urgency[new])[: 300 + len(gram.columns) // 2]])
        if len(gram.columns) + len(new) > room:
            return
        gram.add(new)
        solver.widen()
        coef = _solutions(solver, batch)
        # A lambda is done if no column that was left out breaks the optimality conditions.
        columns, coef = gram.columns[coef.any(axis=0)], coef[:, coef.any(axis=0)]
        gradients, noise = problem.screening_gradients(columns, coef)
        breaches = np.abs(gradients) + (noise - 1e-12) > batch[:, None] * l1
        breaches[:, gram.columns] = False
        done = np.append(breaches.any(axis=1), True).argmax()
        earlier, before = (batch[-3], gradients[-3]) if len(batch) > 2 else (last, gradient)
        last, gradient, broken = batch[-1], gradients[-1], breaches.any(axis=0)
        trend = (gradient - before) / (last - earlier) if last < earlier else trend
        if done:
            reached, lambdas = min(reached, batch[done - 1]), lambdas[done:]
            yield columns, coef[:done]
