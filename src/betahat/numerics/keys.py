"""Finding 64-bit keys among millions of distinct ones, in time that does not grow with them."""

from collections.abc import Sequence

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.sampling import scramble

ABSENT = -1
PIECE = 2**17  # rows at a time, whose temporary arrays stay in the cache


def distinct_keys(pieces: Sequence[Array]) -> Array:
    """In increasing order."""
    low, high = int(min(map(np.min, pieces))), int(max(map(np.max, pieces)))
    if _is_compact(low, high, sum(map(len, pieces))):
        present = np.zeros(high - low + 1, bool)
        for keys in pieces:
            present[keys - low] = True
        return low + np.flatnonzero(present)
    ordered = np.concatenate(pieces)
    ordered.sort()
    return ordered[np.append(True, ordered[1:] != ordered[:-1])]


def _is_compact(low: int, high: int, count: int) -> bool:
    return high - low < 8 * count + 1000


class KeyIndex:
    """Keys that lie close together index a table. Others are scrambled, which spreads them evenly,
    and sorted, so that a key's leading bits say very nearly where it is."""

    def __init__(self, distinct: Array) -> None:
        self.low, high = int(distinct.min()), int(distinct.max())
        self.sorted: Array | None = None
        if _is_compact(self.low, high, len(distinct)):
            self.places = np.full(high - self.low + 2, ABSENT, np.int32)
            self.places[distinct - self.low] = np.arange(len(distinct))
            return
        mixed, bits = scramble(distinct), len(distinct).bit_length() + 1
        order = mixed.argsort()
        self.shift = np.uint64(64 - bits)
        self.sorted = np.append(mixed[order], np.uint64(2**64 - 1))
        self.places = np.append(order, ABSENT).astype(np.int32)
        counts = np.bincount((mixed >> self.shift).view(np.int64), minlength=2**bits)
        self.starts = (counts.cumsum() - counts).astype(np.int32)

    def find(self, keys: Array) -> Array:
        """Each key's place among the distinct ones, or ABSENT."""
        if self.sorted is None:
            steps = (keys - self.low).view(np.uint64)  # a key that is too low wraps round
            np.minimum(steps, len(self.places) - 1, out=steps)
            return self.places.take(steps.view(np.int64))
        mixed = scramble(keys)
        at = self.starts.take((mixed >> self.shift).view(np.int64)).astype(np.intp)
        early = np.flatnonzero(self.sorted.take(at) < mixed)
        while len(early):
            at[early] += 1
            early = early[self.sorted.take(at[early]) < mixed[early]]
        return np.where(self.sorted.take(at) == mixed, self.places.take(at), np.int32(ABSENT))
