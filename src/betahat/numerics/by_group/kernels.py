"""The loops over the rows. Unsigned places spare Numba its test for a negative index."""

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.compiled import compiled


@compiled
def scatter(codes: Array, first: Array, columns: Array, next_row: Array, rows: Array) -> None:
    """A counting sort into `rows`, with `first` in place of the first column."""
    for row in range(len(codes)):
        place = next_row[codes[row]]
        next_row[codes[row]] += np.uint64(1)
        rows[place, 0] = first[row]
        for j in range(1, len(columns)):
            rows[place, j] = columns[j, row]


@compiled
def reflect(
    uppers: Array, groups: Array, ends: Array, rows: Array, shifts: Array, x: Array
) -> None:
    """Add each group's run of rows to its triangle, by Householder reflections of as many at a
    time as `x` holds. With `shifts`, a row is less its shift and times its first entry."""
    width, start = len(x), 0
    for run in range(len(groups)):
        group = groups[run]
        while start < ends[run]:
            count = min(ends[run] - start, x.shape[1])
            padded = (count + 15) // 16 * 16  # whole registers
            for j in range(width):
                for r in range(padded):
                    x[j, r] = 0
                shifted = j > 0 and len(shifts) > 0
                for r in range(count):
                    row = np.uint64(start + r)
                    value = rows[row, j]
                    x[j, r] = (value - shifts[group, j]) * rows[row, 0] if shifted else value
            start += count
            for i in range(width):
                squares = 0.0
                for r in range(padded):
                    squares += x[i, r] * x[i, r]
                if squares == 0:
                    continue
                length = np.sqrt(uppers[group, i, i] ** 2 + squares)
                head, uppers[group, i, i] = uppers[group, i, i] + length, length
                scale = 1 / (length * head)
                for later in range(i + 1, width):
                    k = np.uint64(later)
                    along = head * uppers[group, i, k]
                    for r in range(padded):
                        along += x[i, r] * x[k, r]
                    along *= scale
                    uppers[group, i, k] = along * head - uppers[group, i, k]
                    for r in range(padded):
                        x[k, r] -= along * x[i, r]
