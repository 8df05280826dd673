"""How rows link the levels of factors: singletons, connected sets and nesting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from betahat.numerics.block import Array

_MOST_ROWS = 2**18  # at a time


@dataclass(frozen=True, eq=False)
class Factor:
    codes: Array
    counts: Array  # of each level's rows

    @classmethod
    def of(cls, codes: Array, size: int) -> "Factor":
        step = max(size, _MOST_ROWS)  # bincount widens the codes first
        pieces = (codes[start : start + step] for start in range(0, len(codes), step))
        return cls(codes, reduce(np.add, (np.bincount(each, minlength=size) for each in pieces)))

    @property
    def size(self) -> int:
        return len(self.counts)

    def without(self, rows: Array) -> tuple["Factor", Array]:
        """The factor less these rows, and which of its levels are left. It reuses the codes'
        memory, so this one may not be used again."""
        counts = self.counts - np.bincount(self.codes[rows], minlength=self.size)
        renumbered, done = np.cumsum(counts > 0, dtype=np.int32) - 1, 0
        kept = np.ones(len(self.codes), bool)
        kept[rows] = False
        for piece in _growing_slices(len(kept)):
            codes = renumbered.take(self.codes[piece][kept[piece]])
            self.codes[done : done + len(codes)] = codes
            done += len(codes)
        return Factor(self.codes[:done], counts[counts > 0]), counts > 0

    def totals(self, weights: Array | None) -> Array:
        """The weight of each level."""
        return self.counts * 1.0 if weights is None else np.bincount(self.codes, weights, self.size)


def singletons(factors: Sequence[Factor]) -> Array:
    """The rows that are alone in a level, or become so when others are dropped, in order."""
    counts = [factor.counts.copy() for factor in factors]
    lonely = [np.flatnonzero(each == 1) for each in counts]
    if not any(map(len, lonely)):
        return np.zeros(0, int)
    # Once a level has one row left, the sum of its rows' places is that row's place. So a round
    # costs only as much as the rows that it drops, and a long chain of rounds is cheap.
    places = [np.zeros(factor.size, np.int64) for factor in factors]
    for sums, factor in zip(places, factors):
        for rows in _growing_slices(len(factor.codes)):
            np.add.at(sums, factor.codes[rows], np.arange(*rows.indices(len(factor.codes))))
    dropped = []
    while any(map(len, lonely)):
        alone = np.unique(np.concatenate([sums[levels] for sums, levels in zip(places, lonely)]))
        dropped.append(alone)
        for j, factor in enumerate(factors):
            levels = factor.codes[alone]
            np.subtract.at(counts[j], levels, 1)
            np.subtract.at(places[j], levels, alone)
            lonely[j] = levels[counts[j][levels] == 1]
    return np.sort(np.concatenate(dropped))


class ConnectedSets(NamedTuple):
    """Of two factors: the sets of levels that rows link, and the set of each level of each."""

    number: int
    first: Array
    second: Array


def connected_sets(first: Factor, second: Factor) -> ConnectedSets:
    """Every level must have a row. Well-linked factors are settled by their first rows."""
    if first.size < second.size:
        number, of_second, of_first = connected_sets(second, first)
        return ConnectedSets(number, of_first, of_second)
    number, sets = second.size, np.arange(second.size, dtype=np.int32)
    partner = np.full(first.size, -1, np.int32)  # a level of the second that each has met
    for rows in _growing_slices(len(first.codes)):
        own, other = first.codes[rows].astype(np.intp), second.codes[rows]
        met = partner.take(own)
        partner[own[met < 0]] = other[met < 0]
        a, b = sets.take(partner.take(own)), sets.take(other)
        if len(new := np.flatnonzero(a != b)):
            graph = sparse.coo_array((np.ones(len(new)), (a[new], b[new])), (number, number))
            number, joined = connected_components(graph, directed=False)
            sets = joined[sets]
        if number == 1:
            break
    return ConnectedSets(number, sets[partner], sets)


def is_nested(inner: Factor, outer: Factor) -> bool:
    """Whether each level of `inner` has all its rows in one level of `outer`."""
    if inner.codes is outer.codes:
        return True
    owner = np.full(inner.size, -1, np.int32)
    for rows in _growing_slices(len(inner.codes)):
        own, other = inner.codes[rows].astype(np.intp), outer.codes[rows]
        new = owner.take(own) < 0
        owner[own[new]] = other[new]
        if (owner.take(own) != other).any():
            return False
    return True


def _growing_slices(count: int) -> Iterator[slice]:
    start, step = 0, 2**14
    while start < count:
        yield slice(start, start + step)
        start, step = start + step, min(2 * step, max(_MOST_ROWS, count // 16))
