"""The exact elastic-net solver: Newton steps on the non-zero coefficients.

It minimises  b'Gb/2 - c'b + lam * sum(l1 |b| + l2 b²/2).  With the signs of the non-zero
coefficients known this is a linear system, so the method (Osborne, Presnell and Turlach 2000)
steps to that system's solution, drops a coefficient that reaches zero on the way, and admits
the columns that break the optimality conditions. One Cholesky factor is updated along the whole
path. It keeps the ridge terms of earlier, larger lambdas for as long as that is cheaper than
factoring again: too much curvature only shortens a step, and the next step makes up for it.

Only the inner loops are compiled, and none calls another, which keeps the compile time short.
"""

from math import sqrt

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.compiled import compiled_in_place
from betahat.numerics.penalised.gram import Gram
from betahat.numerics.penalised.training import TINY, Checkpoint, Problem

DEPENDENT = 1e-10  # a pivot this small marks a column that the active ones already span
LEAST_PIVOT = 1e-13
LEAST_RIDGE = 1e-11  # in the factor: the elastic net keeps dependent columns, even at lambda = 0
BLOCK = 64  # the most columns that are admitted, or factored, at a time
MOST_ROUNDS = 5000  # at one lambda
LOOSEST = 1e-10  # the tolerance is widened as far as this, where rounding allows no better


class ActiveSet:
    """Solves on the columns of `gram`, with at most `room` non-zero coefficients."""

    def __init__(self, problem: Problem, gram: Gram, room: int, checkpoint: Checkpoint) -> None:
        self.problem, self.gram, self.checkpoint = problem, gram, checkpoint
        self.order = np.empty(room + BLOCK, np.int64)  # the active columns, then candidates
        self.active = self.order[:0]
        self.factor = np.empty((room + 3, room))  # lower triangular, of G + diag(added)
        self.added, self.excesses = np.empty(room), np.empty(BLOCK)
        self.work = tuple(np.empty((3, room)))
        self.coef, self.sign = np.zeros((2, 0))  # a sign of 0 marks an inactive column
        self.last, self.wasted = np.inf, 0
        self.widen()

    def widen(self) -> None:
        """Take in the columns that `gram` has gained."""
        columns = self.gram.columns
        zeros = np.zeros(len(columns) - len(self.coef))
        self.coef, self.sign = np.append(self.coef, zeros), np.append(self.sign, zeros)
        self.l1, self.l2 = self.problem.l1[columns], self.problem.l2[columns]
        self.least = float((self.l1 + self.l2).min(initial=np.inf))
        self.gradient = np.empty(len(columns))
        self.gram.gradient(self.active, self.coef, self.gradient)
        self.earlier = -np.inf, self.gradient  # the lambda before the last, and its gradient
        self.state = self.coef, self.sign, self.l1, self.l2

    def solve(self, lam: float) -> bool:
        """Move `coef` to the optimum at `lam`. False if there is no room for that."""
        if lam > self.last and self.problem.penalty.alpha < 1:
            self._factor(0, len(self.active), lam)  # its ridge terms are too small
        elif len(self.active) > 100 or len(self.coef) > 1000:  # where a round is dear
            self._admit_expected(lam)
        self.last = lam
        tolerance = 1e-11 if self.problem.rough else 1e-14 if lam * self.least < TINY else 1e-12
        for done in range(MOST_ROUNDS):
            self.checkpoint()
            # In the first round, further digits would be lost again as columns come in.
            self._descend(lam, tolerance, 0.0 if done else 1e-2)
            self.gram.gradient(self.active, self.coef, self.gradient)
            size = len(self.active)
            found, worst = _violators(
                self.gradient, *self.state, lam, tolerance, self.order[size:], self.excesses
            )
            if worst <= tolerance:
                return True
            if size + found > len(self.added):
                return False
            if done > 1 and worst < LOOSEST:
                tolerance = min(10 * tolerance, LOOSEST)
            if found:
                self._factor(size, size + found, lam)
        raise self.problem.undetermined(lam)

    def _admit_expected(self, lam: float) -> None:
        """Save a round: the path is piecewise linear, so the gradient's trend foretells entries."""
        (earlier, gradient), self.earlier = self.earlier, (self.last, self.gradient.copy())
        if lam < self.last < earlier:
            ratio, size = (self.last - lam) / (earlier - self.last), len(self.active)
            expected = self.gradient + ratio * (self.gradient - gradient)
            found, _ = _violators(
                expected, *self.state, lam, LOOSEST, self.order[size:], self.excesses
            )
            if size + found <= len(self.added):
                self._factor(size, size + found, lam)

    def _descend(self, lam: float, tolerance: float, share: float) -> None:
        """Step towards the optimum of the active columns, dropping those that reach zero."""
        enough = 0.0
        while True:
            blocked, before, after = _step(
                self.gradient,
                *self.state,
                lam,
                tolerance / 2,
                self.factor,
                self.active,
                self.added,
                *self.work,
            )
            enough = enough or max(tolerance / 2, share * before)
            if blocked:
                self._drop()
            elif after <= enough:
                return
            elif self.wasted < 2 + len(self.active) // 10:
                self.wasted += 1
            else:
                self.wasted = 0
                self._factor(0, len(self.active), lam)
                return
            self.checkpoint()

    def _factor(self, start: int, stop: int, lam: float) -> None:
        """Keep the factor's rows before `start`, and compute those of `order` up to `stop`."""
        refused = False
        for first in range(start, stop, BLOCK):
            self.checkpoint()
            self.active = self.order[: min(first + BLOCK, stop)]
            self.gram.fill(self.active, first, self.factor)
            self.factor[len(self.active) : len(self.active) + 3, : len(self.active)] = 0
            refused |= _extend(
                self.gradient, self.sign, self.l2, lam, self.factor, self.active, self.added, first
            )
        if refused:
            self._drop()

    def _drop(self) -> None:
        self.active = self.order[: _drop(self.sign, self.factor, self.active, self.added)]


@compiled_in_place
def _violators(
    gradient: Array,
    coef: Array,
    sign: Array,
    l1: Array,
    l2: Array,
    lam: float,
    tolerance: float,
    found: Array,
    excesses: Array,
) -> tuple[int, float]:
    """List the inactive columns that most break the optimality conditions, the worst first.

    Return their number, and the worst breach of any column as a share of 1 + sum |b|.
    Columns that tie are probably copies, of which the lasso lists only the first.
    """
    scale = 1.0
    for j in range(len(coef)):
        scale += abs(coef[j])
    count, worst, tolerance = 0, 0.0, tolerance * scale
    for j in range(len(coef)):
        excess = abs(gradient[j]) - lam * l1[j]
        if sign[j] != 0:
            excess = abs(gradient[j] - lam * (l1[j] * sign[j] + l2[j] * coef[j]))
        elif excess > tolerance:
            place = count
            while place > 0 and excesses[place - 1] < excess - tolerance:
                place -= 1
            tied = place > 0 and l2[j] == 0 and excesses[place - 1] < excess + tolerance
            if place < BLOCK and not tied:
                count += count < BLOCK
                for a in range(count - 1, place, -1):
                    found[a], excesses[a] = found[a - 1], excesses[a - 1]
                found[place], excesses[place] = j, excess
        if excess > worst:
            worst = excess
    return count, worst / scale


@compiled_in_place
def _step(
    gradient: Array,
    coef: Array,
    sign: Array,
    l1: Array,
    l2: Array,
    lam: float,
    negligible: float,
    factor: Array,
    active: Array,
    added: Array,
    pull: Array,
    step: Array,
    reach: Array,
) -> tuple[bool, float, float]:
    """Take a Newton step, as far as the first coefficient to reach zero, which loses its sign.

    Return whether one did, and the worst breach among the active columns before and after.
    """
    size, before, after, length, blocked = len(active), 0.0, 0.0, 1.0, False
    for a in range(size):
        j = active[a]
        left = gradient[j] - lam * (l1[j] * sign[j] + l2[j] * coef[j])
        before = abs(left) if abs(left) > before else before
        # This is often true of all but the newcomers, which halves the work.
        left, known = (0.0, 0) if before <= negligible else (left, a)
        pull[a] = left
        for i in range(known):
            left -= factor[a, i] * step[i]
        step[a] = left / factor[a, a]
    for a in range(size - 1, -1, -1):
        j = active[a]
        step[a] = move = step[a] / factor[a, a]
        for i in range(a):
            step[i] -= factor[a, i] * move
        # The share of the step that takes this coefficient to zero, if it has a kink there.
        reach[a] = share = -coef[j] / move if lam * l1[j] * sign[j] * move < 0 else 2.0
        length = share if share < length else length
    for a in range(size):
        j, move = active[a], length * step[a]
        coef[j] += move
        gradient[j] -= length * pull[a] - added[a] * move
        left = abs((added[a] - lam * l2[j]) * move)
        after = left if left > after else after
        if reach[a] <= length * (1 + 1e-15):
            coef[j] = sign[j] = 0.0
            blocked = True
    return blocked, before, after


@compiled_in_place
def _extend(
    gradient: Array,
    sign: Array,
    l2: Array,
    lam: float,
    factor: Array,
    active: Array,
    added: Array,
    start: int,
) -> bool:
    """Turn the rows from `start`, which hold G's, into the factor's, and give newcomers signs.

    A newcomer that the others span gets none, unless it is the first. Then its tiny pivot sends
    the next step along the dependency, until it has replaced another column. Return whether any
    was refused.
    """
    size, refused = len(active), False
    # Two old rows by four new ones, so that each value read is used often. The last rows are spare.
    for i in range(0, start - 1, 2):
        j = i + 1
        for a in range(start, size, 4):
            b, c, d = a + 1, a + 2, a + 3
            ai = bi = ci = di = aj = bj = cj = dj = 0.0
            for k in range(i):
                u, v = factor[i, k], factor[j, k]
                p, q, r, t = factor[a, k], factor[b, k], factor[c, k], factor[d, k]
                ai, bi, ci, di = ai + p * u, bi + q * u, ci + r * u, di + t * u
                aj, bj, cj, dj = aj + p * v, bj + q * v, cj + r * v, dj + t * v
            for row, known_i, known_j in ((a, ai, aj), (b, bi, bj), (c, ci, cj), (d, di, dj)):
                entry = factor[row, i] = (factor[row, i] - known_i) / factor[i, i]
                factor[row, j] = (factor[row, j] - known_j - entry * factor[j, i]) / factor[j, j]
    for a in range(start, size):
        for i in range(start - start % 2, a + 1):
            left = factor[a, i]
            for k in range(i):
                left -= factor[a, k] * factor[i, k]
            factor[a, i] = left / factor[i, i]
        j = active[a]
        ridge = lam * l2[j]
        ridge = LEAST_RIDGE if l2[j] > 0 and ridge < LEAST_RIDGE else ridge
        added[a] = ridge if left + ridge > LEAST_PIVOT else LEAST_PIVOT - left
        factor[a, a] = sqrt(left + added[a])
        if sign[j] == 0 and a > start and left + added[a] < DEPENDENT:
            factor[a, a], refused = 1e100, True  # so large that it affects no later row
        elif sign[j] == 0:
            sign[j] = 1.0 if gradient[j] > 0 else -1.0
    return refused


@compiled_in_place
def _drop(sign: Array, factor: Array, active: Array, added: Array) -> int:
    """Remove the columns without a sign, by Givens rotations. Return how many are left."""
    size = len(active)
    for place in range(size - 1, -1, -1):
        if sign[active[place]] != 0:
            continue
        size -= 1
        for a in range(place, size):
            active[a], added[a] = active[a + 1], added[a + 1]
            for i in range(a + 2):
                factor[a, i] = factor[a + 1, i]
        for i in range(place, size):
            left, right = factor[i, i], factor[i, i + 1]
            radius = sqrt(left * left + right * right)
            cos, sin = left / radius, right / radius
            for a in range(i, size):
                left, right = factor[a, i], factor[a, i + 1]
                factor[a, i], factor[a, i + 1] = cos * left + sin * right, cos * right - sin * left
    return size
