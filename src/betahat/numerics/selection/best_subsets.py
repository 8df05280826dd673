"""The best subset of each size, by branch and bound (after Furnival and Wilson 1974).

A node of the search has some terms chosen and some still free. It keeps two sets of vectors. The
`primal` ones are the columns, less what the chosen terms explain: they say what adding a term
gains. The `dual` ones are the rows of R⁻¹, less the terms ruled out: they say what dropping a term
costs. Choosing a term and ruling it out are the same Gram-Schmidt step, on one set or the other.

A subset that drops q of the free terms loses at least the q-th smallest cost. It also loses the sum
of the q smallest, divided by how far the dual vectors can overlap. The node is left when those
bounds rule out every size; otherwise it branches on the term that costs most to drop.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.compiled import compiled
from betahat.numerics.root import EPSILON, invert, triangle
from betahat.numerics.selection.columns import TermColumns

_HANDICAP = 1e-11  # of the residual sum, for each place down the formula: it settles ties
_WORK = 5e7  # multiplications between reports of progress, when Ctrl-C is heard


class _Stack(NamedTuple):
    """An entry for each depth, which is the number of terms chosen."""

    primal: Array  # a vector for each column, and last y's
    dual: Array
    gains: Array  # for each term: its gain, and the share of its first volume that it still has
    costs: Array
    slot: Array  # which entry of `dual` and `costs` applies: a depth starts with its parent's
    free: Array  # terms, by increasing cost
    counts: Array  # of those
    floor: Array  # the residual sum with all of them
    ceiling: Array  # and with none
    branch: Array  # the term being tried; -1 before the first


class Search:
    """`subsets[size]` has the best terms of that size beside those `kept`, once `run` has ended.

    `needs[t, u]` says that term t may be chosen only with term u. It must be transitive.
    """

    def __init__(self, columns: TermColumns, needs: Array, kept: Array, most: int) -> None:
        self.terms = terms = np.flatnonzero(~kept)
        first, own = columns.of_terms(np.flatnonzero(kept)), columns.of_terms(terms)
        whole = np.column_stack([columns.x[:, first], columns.x[:, own], columns.y])
        upper = triangle(np.pad(whole, ((0, 1), (0, 0))))[len(first) :, len(first) :]
        inverse, width = invert(upper[:-1, :-1]), len(own)

        self.starts = np.append(0, np.diff(columns.starts)[terms].cumsum())
        self.needs = np.ascontiguousarray(needs[np.ix_(terms, terms)])
        self.lacking = self.needs.sum(axis=1)  # the margins of each term that are not yet chosen
        # The bounds give way by what rounding can do to them, so no better subset is missed.
        self.slack = float(EPSILON * np.linalg.norm(inverse) * np.linalg.norm(upper[:, -1]))
        self.best, self.chosen = np.full(most + 1, np.inf), np.zeros((most + 1, most), int)
        vectors = np.zeros((2, most + 1, width + 1, width // 16 * 16 + 16))  # whole registers
        vectors[0, 0, :, : width + 1] = upper.T
        vectors[1, 0, :, :width] = np.vstack([inverse, upper[:-1, -1]])
        self.stack = _Stack(
            primal=vectors[0],
            dual=vectors[1],
            gains=np.ones((most + 1, 2, len(terms))),
            costs=np.ones((most + 1, 2, len(terms))),
            slot=np.zeros(most + 1, int),
            free=np.tile(np.arange(len(terms)), (most + 1, 1)),
            counts=np.full(most + 1, len(terms)),
            floor=np.full(most + 1, upper[-1, -1] ** 2),
            ceiling=np.full(most + 1, upper[:, -1] @ upper[:, -1]),
            branch=np.full(most + 1, -1),
        )
        for each, sums in zip(vectors, (self.stack.gains, self.stack.costs)):
            _eliminate(each, 0, 0, self.starts, -1, self.stack.free[0], sums)
        self.stack.costs[0, 1] = 1
        self.overlap = float(np.linalg.norm(self.stack.dual[0, :-1], 2) ** 2)

    @property
    def subsets(self) -> list[Array]:
        return [self.terms[row[:size]] for size, row in enumerate(self.chosen)]

    def run(self) -> Iterator[float]:
        """Yields a rough share of the search that is done, many times a second."""
        problem = self.starts, self.needs, self.lacking, self.slack, self.overlap
        depth = 0 if len(self.best) > 1 else -1
        while depth >= 0:
            depth = _advance(depth, *problem, self.best, self.chosen, *self.stack)
            yield self._share_done(depth)

    def _share_done(self, depth: int) -> float:
        """As if each branch that the bounds may leave open were half of what remains."""
        stack, done, share, count = self.stack, 0.0, 1.0, len(self.terms)
        for k in range(depth):
            rest = share * 0.5 ** (count - stack.counts[k])
            done, share, count = done + share - rest, rest, stack.counts[k] - 1
            if stack.floor[k] + stack.costs[stack.slot[k], 0, stack.branch[k]] < self.best[k + 2]:
                share /= 2
        return done if depth >= 0 else 1.0


@compiled
def _advance(
    depth: int,
    starts: Array,
    needs: Array,
    lacking: Array,
    slack: float,
    overlap: float,
    best: Array,
    chosen: Array,
    primal: Array,
    dual: Array,
    gains: Array,
    costs: Array,
    slot: Array,
    free: Array,
    counts: Array,
    floor: Array,
    ceiling: Array,
    branch: Array,
) -> int:
    """Search for a while. Gives the depth reached, which is -1 at the end."""
    work, most = 0, len(best) - 1
    while depth >= 0 and work < _WORK:
        k, own, term = depth, free[depth], branch[depth]
        work += (counts[k] + 1) * primal.shape[2] * primal.shape[1] // len(lacking)

        if term < 0:  # just arrived: try each subset of one more term
            places = 0
            for j in range(k):
                places += branch[j]
            for j in range(counts[k]):
                t = own[j]
                left = ceiling[k] - gains[k, 0, t]
                if left < 0.01 * ceiling[k]:  # the subtraction lost digits
                    left = _eliminate(primal, k, k + 1, starts, t, own[:0], gains)
                left *= 1 + _HANDICAP * (places + t)
                if left < best[k + 1] and lacking[t] == 0:
                    best[k + 1], chosen[k + 1, k] = left, t
                    for i in range(k):
                        chosen[k + 1, i] = branch[i]
        else:  # back from the subsets that have the term: rule it out, and whatever needs it
            for t in range(len(lacking)):
                lacking[t] += needs[t, term]
            reach, j = np.sqrt(floor[k] + costs[slot[k], 0, term]) - slack, k + 2
            while j <= most and np.sqrt(best[j]) <= reach:
                j += 1
            if j > most:
                counts[k] = 0
            for j in range(counts[k] - 1, -1, -1):
                t = own[j]
                if t == term or needs[t, term]:
                    counts[k] -= 1
                    for i in range(j, counts[k]):
                        own[i] = own[i + 1]
                    floor[k] += costs[slot[k], 0, t]
                    _eliminate(dual, slot[k], k, starts, t, own[: counts[k]], costs)
                    slot[k] = k

        cost, m = costs[slot[k], 0], counts[k]
        for j in range(1, m):
            t, i = own[j], j
            while i and cost[own[i - 1]] > cost[t]:
                own[i] = own[i - 1]
                i -= 1
            own[i] = t
        hopeful, volume, total, loss = False, 1.0, 0.0, 0.0
        for j in range(m):
            if costs[slot[k], 1, own[j]] < volume:
                volume = costs[slot[k], 1, own[j]]
        for dropped in range(m - 1):
            size = k + m - dropped
            if size <= most and np.sqrt(floor[k] + loss) - slack < np.sqrt(best[size]):
                hopeful = True
                break
            loss = cost[own[dropped]]
            total += loss * volume / overlap
            loss = total if total > loss else loss
        if not hopeful:
            depth -= 1
            continue

        term = own[m - 1]
        for j in range(m):  # an interaction waits for its margins
            if needs[term, own[j]] and lacking[own[j]] == 0:
                term = own[j]
        i = 0
        for j in range(m):
            if own[j] != term:
                free[k + 1, i] = own[j]
                i += 1
        for t in range(len(lacking)):
            lacking[t] -= needs[t, term]
        ceiling[k + 1] = _eliminate(primal, k, k + 1, starts, term, free[k + 1, : m - 1], gains)
        branch[k], depth = term, k + 1
        slot[depth], counts[depth], floor[depth], branch[depth] = slot[k], m - 1, floor[k], -1
    return depth


@compiled
def _eliminate(
    vectors: Array, old: int, new: int, starts: Array, term: int, others: Array, sums: Array
) -> float:
    """Take a term (or with -1, none) out of y and of the `others`, from depth `old` into `new`.
    Each is made orthonormal again, and `sums` gets y's squared length along it. Gives y's own."""
    length, y, rss = vectors.shape[2], vectors.shape[1] - 1, 0.0
    first, stop = (starts[term], starts[term + 1]) if term >= 0 else (0, 0)
    for j in range(-1, len(others)):
        a, b = (y, y + 1) if j < 0 else (starts[others[j]], starts[others[j] + 1])
        total, volume = 0.0, 1.0
        for column in range(a, b):
            own = vectors[new, column]
            for i in range(length):
                own[i] = vectors[old, column, i]
            for k in range(first - stop, column - a):  # the term's columns, then its own earlier
                unit, along = vectors[old, stop + k] if k < 0 else vectors[new, a + k], 0.0
                for i in range(length):
                    along += unit[i] * own[i]
                for i in range(length):
                    own[i] -= along * unit[i]
            squares, along = 0.0, 0.0
            for i in range(length):
                squares += own[i] * own[i]
                along += own[i] * vectors[new, y, i]
            if j < 0:
                rss = squares
                continue
            total, volume = total + along * along / squares, volume * squares
            scale = 1 / np.sqrt(squares)
            for i in range(length):
                own[i] *= scale
        if j >= 0:
            sums[new, 0, others[j]] = total
            sums[new, 1, others[j]] = volume * sums[old, 1, others[j]]
    return rss
