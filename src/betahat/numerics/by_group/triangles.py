"""Each group's R of a QR factorisation, as a mergeable summary of its rows."""

from dataclasses import dataclass

import numpy as np

from betahat.numerics.block import Array

_ROWS_AT_ONCE = 256  # they stay in the nearest cache


@dataclass(frozen=True)
class Triangles:
    """Of the weighted rows of Z = [1, X, y], less a shift that keeps a timestamp's digits."""

    uppers: Array  # by group, row and column
    shifts: Array  # by group and column: one of the group's rows, but zero for the ones

    @classmethod
    def of(cls, codes: Array, counts: Array, columns: Array, weights: Array | None) -> "Triangles":
        """`columns` has a row for each column of Z; `counts` are those of the `codes`."""
        rows = _sorted(codes, counts, columns, columns[0] if weights is None else np.sqrt(weights))
        ends, shifts = counts.cumsum(), np.zeros((len(counts), len(columns)))
        shifts[counts > 0, 1:] = rows[ends[counts > 0] - 1, 1:]
        uppers = np.zeros((*shifts.shape, len(columns)))
        add_rows(uppers, np.arange(len(counts)), ends, rows, shifts)
        return cls(uppers, shifts)

    def merge(self, other: "Triangles", own: Array, others: Array, groups: int) -> "Triangles":
        """`own` and `others` say which of the `groups` each has. Neither may be used again."""
        uppers, shifts, width = self.uppers, self.shifts, self.shifts.shape[1]
        if not (np.array_equal(own, np.arange(groups)) and uppers.flags.writeable):
            uppers, shifts = np.zeros((groups, width, width)), np.zeros((groups, width))
            uppers[own], shifts[own] = self.uppers, self.shifts
        new = uppers[others, 0, 0] == 0
        shifts[others[new]] = other.shifts[new]
        rows = np.require(other.uppers, requirements=["W"])
        rows[:, 0] += rows[:, :1, 0] * (other.shifts - shifts[others])
        add_rows(uppers, others, width * np.arange(1, len(others) + 1), rows.reshape(-1, width))
        return Triangles(uppers, shifts)


def cross_products(codes: Array, groups: int, columns: Array) -> Array:
    """X'X in each group. `columns` has a row for each column of X."""
    counts, uppers = np.bincount(codes, minlength=groups), np.zeros((groups, *[len(columns)] * 2))
    add_rows(
        uppers, np.arange(groups), counts.cumsum(), _sorted(codes, counts, columns, columns[0])
    )
    return uppers.mT @ uppers


def add_rows(
    uppers: Array, groups: Array, ends: Array, rows: Array, shifts: Array | None = None
) -> None:
    """To the triangle of each of the `groups`, the run of rows that stops at its end."""
    from betahat.numerics.by_group.kernels import reflect  # it loads Numba

    width = rows.shape[1]
    shifts = np.zeros((0, width)) if shifts is None else shifts
    reflect(uppers, groups.astype(np.intp), ends, rows, shifts, np.empty((width, _ROWS_AT_ONCE)))


def _sorted(codes: Array, counts: Array, columns: Array, first: Array) -> Array:
    """The rows, group by group, with `first` as their first column."""
    from betahat.numerics.by_group.kernels import scatter

    rows, starts = np.empty(columns.shape[::-1]), (counts.cumsum() - counts).astype(np.uint64)
    first, columns = np.ascontiguousarray(first), np.ascontiguousarray(columns)
    scatter(codes.astype(np.int32, copy=False).view(np.uint32), first, columns, starts, rows)
    return rows
