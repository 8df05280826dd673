"""Columns summed by group, as a mergeable summary whose cost does not grow with the groups."""

from dataclasses import dataclass, replace

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.parallel import in_threads

_SHARED = 2**15  # groups
_THREADED = 2**18  # summing by more waits for memory, and holds up the threads that feed it


@dataclass(frozen=True)
class GroupSums:
    """Rows wait until they outnumber the groups: only then is a table of all groups worth making.

    Columns and totals have a row for each column of the data.
    """

    groups: int
    summed: Array | None = None
    waiting: tuple[tuple[Array, Array], ...] = ()  # codes, and the columns of those rows

    @classmethod
    def start(cls, groups: int, width: int, local: bool) -> "GroupSums":
        """For one pass. If it is `local`, one thread makes every merge, so the summaries of many
        groups can share one table."""
        return cls(groups, np.zeros((width, groups)) if local and groups > _SHARED else None)

    def of(self, codes: Array, columns: Array) -> "GroupSums":
        """The summary of some rows, from what `start` gave. It leaves a shared table alone."""
        summary = replace(self, waiting=((codes, columns),))
        return summary._settled() if self.summed is None else summary

    def merge(self, other: "GroupSums") -> "GroupSums":
        """Neither may be used again."""
        summed = other.summed if self.summed is None else self.summed
        if summed is not None and other.summed is not None and other.summed is not summed:
            summed += other.summed
        return GroupSums(self.groups, summed, self.waiting + other.waiting)._settled()

    def _settled(self) -> "GroupSums":
        if sum(len(codes) for codes, _ in self.waiting) < self.groups:
            return self
        return GroupSums(self.groups, self.totals())

    def totals(self) -> Array:
        """It may not be used again."""
        if not self.waiting:
            return np.asarray(self.summed)
        codes = np.concatenate([codes for codes, _ in self.waiting], dtype=np.intp)

        def total(j: int) -> Array:
            pieces = [columns[j] for _, columns in self.waiting]
            column = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
            return np.bincount(codes, column, self.groups)

        width = len(self.waiting[0][1])
        totals = np.zeros((width, self.groups)) if self.summed is None else self.summed
        each = in_threads if self.groups > _THREADED else map
        for own, found in zip(totals, each(total, range(width))):
            own += found
        return totals
