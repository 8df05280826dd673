"""The exact elastic-net solver: Newton steps on the non-zero coefficients, from a Gram matrix.

It minimises  b'Gb/2 - c'b + lam * sum(l1 |b| + l2 b²/2).  With the signs of the non-zero
coefficients known this is a linear system, so the method (Osborne, Presnell and Turlach 2000)
steps to that system's solution, drops a coefficient that reaches zero on the way, and admits
the columns that break the optimality conditions. One Cholesky factor is updated along the whole
path. It keeps the ridge terms of earlier, larger lambdas for as long as that is cheaper than
factoring again: too much curvature only shortens a step, and the next step makes up for it.
"""

from typing import NamedTuple

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.compiled import compiled

DEPENDENT = 1e-10  # a pivot this small marks a column that the active ones already span
LEAST_PIVOT = 1e-13
BLOCK = 32  # columns admitted, and factored, at a time
WORK = 2e8  # multiplications in one compiled call, which Ctrl-C cannot interrupt
SIZE, FACTORED, FORCED, WASTED, STEPS = range(5)


class State(NamedTuple):
    """What one lambda hands to the next. All but the first three are indexed by column."""

    counts: Array  # indexed by SIZE, FACTORED, FORCED, WASTED and STEPS
    order: Array  # the active columns, in the factor's order
    factor: Array  # lower triangular: of the active block of G + diag(added)
    added: Array
    coef: Array
    sign: Array  # 0 for an inactive column
    gradient: Array  # c - Gb

    @classmethod
    def empty(cls, room: int) -> "State":
        counts, order = np.zeros(5, np.int64), np.zeros(room, np.int64)
        return cls(counts, order, np.empty((room, room)), *np.zeros((4, room)))


@compiled
def solve(
    gram: Array,
    cross: Array,
    l1: Array,
    l2: Array,
    lambdas: Array,
    accuracy: float,
    s: State,
    out: Array,
) -> int:
    """Fill rows of `out` for a moment's work; return how many. Call again for the rest.

    The optimality conditions hold to `accuracy` * (1 + sum |b|).
    """
    counts, width = s.counts, len(cross)
    slack = np.empty(width)
    done, work = 0, 0.0
    while done < len(lambdas) and work < WORK:
        lam, size = lambdas[done], counts[SIZE]
        if counts[FACTORED] < size:
            _extend(gram, l2, lam, s)
            work += BLOCK * size * size / 2
            continue
        tolerance = accuracy
        for j in s.order[:size]:
            tolerance += accuracy * abs(s.coef[j])
        steps = _descend(l1, l2, lam, s, tolerance)
        counts[STEPS] += 1
        work += (steps * size + width) * size + 1000
        if counts[FACTORED] < counts[SIZE]:
            continue
        for j in range(width):
            s.gradient[j] = cross[j]
        for a in range(0, counts[SIZE], 4):
            _subtract(s.gradient, s.coef, gram, s.order[a : min(a + 4, counts[SIZE])], width)
        settled = True
        for j in range(width):
            if s.sign[j] == 0:
                slack[j] = abs(s.gradient[j]) - lam * l1[j]
            else:
                slack[j] = 0.0
                pull = lam * (l1[j] * s.sign[j] + l2[j] * s.coef[j])
                settled &= abs(s.gradient[j] - pull) <= tolerance
        if _admit(slack, tolerance, s) == 0 and settled:
            for j in range(width):
                out[done, j] = s.coef[j]
            done += 1
            counts[STEPS] = 0
    return done


@compiled
def _descend(l1: Array, l2: Array, lam: float, s: State, tolerance: float) -> int:
    """Step towards the optimum of the active columns, dropping those that reach zero."""
    counts, order, coef = s.counts, s.order, s.coef
    step = np.empty(counts[SIZE])
    steps, first, length = 0, 0.0, 0.0
    while True:
        size, worst = counts[SIZE], 0.0
        for a in range(size):
            j = order[a]
            step[a] = s.gradient[j] - lam * (l1[j] * s.sign[j] + l2[j] * coef[j])
            worst = max(worst, abs(step[a]))
        # In a lambda's first round, further digits would be lost again as columns come in.
        first = max(first, worst) * (counts[STEPS] == 0)
        if worst <= tolerance / 2 or (length == 1 and worst < 1e-2 * first):
            return steps
        counts[WASTED] += length == 1
        if counts[WASTED] > 2 + size // 10:
            counts[FACTORED] = counts[WASTED] = 0
            return steps
        pull = step.copy()
        _substitute(s.factor, step, size)
        steps += 1
        length = 1.0
        for a in range(size):
            j = order[a]
            if l1[j] * lam > 0 and step[a] * s.sign[j] < 0:
                length = min(length, -coef[j] / step[a])
        for a in range(size - 1, -1, -1):
            j = order[a]
            crossing = l1[j] * lam > 0 and step[a] * s.sign[j] < 0
            crossing = crossing and -coef[j] / step[a] <= length * (1 + 1e-15)
            coef[j] += length * step[a]
            s.gradient[j] -= length * (pull[a] - s.added[j] * step[a])
            if crossing:
                _drop(a, s)


@compiled
def _admit(slack: Array, tolerance: float, s: State) -> int:
    """Activate the worst violators, in column order so that the first of two copies wins."""
    while True:
        found, worst = 0, 0.0
        for excess in slack:
            found += excess > tolerance
            worst = max(worst, excess)
        if found <= 2 * BLOCK or worst - tolerance < 0.01 * worst:
            break
        tolerance += 0.1 * (worst - tolerance)
    size = s.counts[FORCED] = s.counts[SIZE]
    for j in range(len(slack)):
        if slack[j] > tolerance:
            s.order[s.counts[SIZE]] = j
            s.sign[j] = 1.0 if s.gradient[j] > 0 else -1.0
            s.counts[SIZE] += 1
    return s.counts[SIZE] - size


@compiled
def _extend(gram: Array, l2: Array, lam: float, s: State) -> None:
    """Factor the next block of active columns.

    A newcomer that the others span is turned away, unless it is the first of its round. Then its
    tiny pivot sends the next step along the dependency, until it has replaced another column.
    """
    counts, order, factor = s.counts, s.order, s.factor
    start = kept = counts[FACTORED]
    stop = min(start + BLOCK, counts[SIZE])
    for i in range(start):
        row, inverse = factor[i], 1 / factor[i, i]
        for a in range(start, stop, 4):
            known = _dots(row, factor, a, stop, i)
            for b in range(a, min(a + 4, stop)):
                factor[b, i] = (gram[order[i], order[b]] - known[b - a]) * inverse
    for a in range(start, stop):
        j, row = order[a], factor[kept]
        for i in range(start if kept < a else 0):
            row[i] = factor[a, i]
        for i in range(start, kept):
            row[i] = (gram[j, order[i]] - _dot(row, factor, i, i)) / factor[i, i]
        left = gram[j, j] - _dot(row, factor, kept, kept)
        if left + lam * l2[j] < DEPENDENT and s.coef[j] == 0 and a != counts[FORCED]:
            s.sign[j] = 0
            continue
        s.added[j] = max(lam * l2[j], LEAST_PIVOT - left)
        row[kept] = np.sqrt(left + s.added[j])
        order[kept] = j
        kept += 1
    for a in range(stop, counts[SIZE]):
        order[a - stop + kept] = order[a]
    counts[SIZE] -= stop - kept
    counts[FACTORED] = kept


@compiled
def _drop(place: int, s: State) -> None:
    """Remove one row of the factor, and make it triangular again by Givens rotations."""
    factor, size = s.factor, s.counts[SIZE] - 1
    s.coef[s.order[place]] = s.sign[s.order[place]] = 0
    s.counts[SIZE] = s.counts[FACTORED] = size
    for a in range(place, size):
        s.order[a] = s.order[a + 1]
        row, below = factor[a], factor[a + 1]
        for i in range(a + 2):
            row[i] = below[i]
    for i in range(place, size):
        radius = np.hypot(factor[i, i], factor[i, i + 1])
        cos, sin = factor[i, i] / radius, factor[i, i + 1] / radius
        for a in range(i, size):
            left, right = factor[a, i], factor[a, i + 1]
            factor[a, i], factor[a, i + 1] = cos * left + sin * right, cos * right - sin * left


@compiled
def _substitute(factor: Array, x: Array, size: int) -> None:
    """Solve LL'x = x in place."""
    places = np.arange(size)
    for a in range(0, size, 4):
        known = _dots(x, factor, a, size, a)
        for b in range(a, min(a + 4, size)):
            x[b] -= known[b - a]
            for i in range(a, b):
                x[b] -= factor[b, i] * x[i]
            x[b] /= factor[b, b]
    for a in range((size - 1) // 4 * 4, -1, -4):
        stop = min(a + 4, size)
        for b in range(stop - 1, a - 1, -1):
            x[b] /= factor[b, b]
            for i in range(a, b):
                x[i] -= factor[b, i] * x[b]
        _subtract(x, x, factor, places[a:stop], a)


@compiled
def _dot(x: Array, matrix: Array, row: int, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += x[i] * matrix[row, i]
    return total


@compiled
def _dots(
    x: Array, matrix: Array, first: int, stop: int, size: int
) -> tuple[float, float, float, float]:
    """The start of x times four rows from `first`. Rows from `stop` on give nothing of use."""
    b, c, d = min(first + 1, stop - 1), min(first + 2, stop - 1), min(first + 3, stop - 1)
    p = q = r = t = 0.0
    for i in range(size):
        p += x[i] * matrix[first, i]
        q += x[i] * matrix[b, i]
        r += x[i] * matrix[c, i]
        t += x[i] * matrix[d, i]
    return p, q, r, t


@compiled
def _subtract(x: Array, times: Array, matrix: Array, rows: Array, size: int) -> None:
    """Take from the start of x each of up to four `rows` of the matrix, by its entry in `times`."""
    n = len(rows)
    a, b, c, d = rows[0], rows[min(1, n - 1)], rows[min(2, n - 1)], rows[n - 1]
    p, q, r, t = times[a], times[b] * (n > 1), times[c] * (n > 2), times[d] * (n > 3)
    for i in range(size):
        x[i] -= p * matrix[a, i] + q * matrix[b, i] + r * matrix[c, i] + t * matrix[d, i]
