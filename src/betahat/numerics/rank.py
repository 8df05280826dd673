"""Which columns are independent of those before them."""

from typing import NamedTuple

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.root import EPSILON, Root, invert, triangle

ALIASED = 1e-9  # a column with less than this share of its spread left is dependent
FRAGILE = 1e-6  # and with less than this it is kept, with a note


class Rounding(NamedTuple):
    """How exactly each column of Z is known."""

    stored: Array  # the relative error of a column as the data has it; 0 for a computed one
    share: Array  # of its spread that must be left: ALIASED, or less

    @classmethod
    def computed(cls, width: int) -> "Rounding":
        return cls(np.zeros(width), np.full(width, ALIASED))

    def floor(self, root: Root, targets: Array, columns: Array, mixes: Array) -> Array:
        """What may be left of each target although it is dependent. `mixes` has the absolute
        multiples of `columns`, itself included, that leave the least of each."""
        size, spread = root.size[columns], root.spread[columns]
        sizes, spreads, errors = np.array([size, spread, self.stored[columns] * size]) @ mixes
        # Files often hold ten digits, and an offset uses up some of them.
        digits = np.minimum(ALIASED * sizes / (spreads + 1e-300 + EPSILON * sizes), FRAGILE)
        own = root.spread[targets]
        in_storage = np.maximum(errors, digits * own) * (self.stored[targets] > 0)
        return np.maximum(np.maximum(self.share[targets] * own, EPSILON * sizes), in_storage)


def triangulate(root: Root, columns: Array, rounding: Rounding) -> tuple[Array, Array, Array]:
    """Which of the columns are kept; the inverse of their R; and Q'[columns, y]."""
    work, count = root.matrix.take([*columns.tolist(), -1], axis=1), len(columns)
    if count and columns[-1] != count - 1:
        work = triangle(work)
    # A column that the root knows to be dependent has a row of zeros.
    chosen = np.asarray(work[:count].any(axis=1))
    if chosen.all():
        upper = work[:count, :count]
    else:
        work = np.delete(work, np.flatnonzero(~chosen), axis=0)
        upper = work[: np.count_nonzero(chosen), np.flatnonzero(chosen)]
    left, kept = abs(upper.diagonal()), columns[chosen]
    if len(kept) <= root.count and (left > EPSILON * root.size[kept]).all():
        inverse = invert(upper)
        if not (left <= rounding.floor(root, kept, kept, abs(inverse) * left)).any():
            return chosen, inverse, work

    chosen[:], inverse, rank = False, np.zeros((count, count), order="F"), 0
    for j in range(count):
        mix = np.append(-(inverse[:rank, :rank] @ work[:rank, j]), 1)
        pivot, chosen[j] = np.linalg.norm(work[rank:, j]), True
        if rank == root.count or pivot <= rounding.floor(
            root, columns[j], columns[chosen], abs(mix)
        ):
            chosen[j] = False
            continue
        # A Householder reflection, on the few rows that are not yet zero.
        if len(below := np.flatnonzero(work[rank + 1 :, j])):
            rows = np.append(rank, rank + 1 + below)
            mirror = work[rows, j] / pivot
            mirror[0] += np.copysign(1, mirror[0])
            work[rows, j:] -= np.outer(mirror / abs(mirror[0]), mirror @ work[rows, j:])
        inverse[: rank + 1, rank] = mix / work[rank, j]
        rank += 1
    return chosen, invert(work[:rank, np.flatnonzero(chosen)]), work
