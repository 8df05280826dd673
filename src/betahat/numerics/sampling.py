"""Random choices that depend only on a row's number, so that how rows are split never matters."""

from dataclasses import dataclass

import numpy as np

from betahat.numerics.block import Array

SAMPLE_ROWS = 100_000


def scramble(numbers: Array, seed: int = 0) -> Array:
    """Whole numbers as well-mixed 64-bit ones (SplitMix64; Steele, Lea and Flood 2014)."""
    golden = 0x9E3779B97F4A7C15
    start = scramble(np.array([seed % 2**64], np.uint64)) if seed else np.uint64(golden)
    mixed = numbers.astype(np.uint64) * np.uint64(golden) + start
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(multiplier)
    return mixed ^ (mixed >> np.uint64(31))


def fold_ids(rows: Array, folds: int, seed: int) -> Array:
    """A fold for each of these increasing row numbers: each run of `folds` rows is shuffled."""
    first, stop = rows[0] // folds * folds, (rows[-1] // folds + 1) * folds
    keys = scramble(np.arange(first, stop), seed).reshape(-1, folds)
    return keys.argsort(axis=1).ravel()[rows - first]


@dataclass(frozen=True)
class Sample:
    """Values of all the rows, or past `limit` of a random sample of them. Mergeable."""

    pieces: list[tuple[Array, Array]]  # row numbers, and the values of those rows
    limit: int | None
    seen: int

    @classmethod
    def of(cls, rows: Array, values: Array, limit: int | None) -> "Sample":
        return cls([(rows, values)], limit, len(rows))

    @property
    def complete(self) -> bool:
        return self.limit is None or self.seen <= self.limit

    def merge(self, other: "Sample") -> "Sample":
        both = Sample(self.pieces + other.pieces, self.limit, self.seen + other.seen)
        if self.limit and sum(len(rows) for rows, _ in both.pieces) > 4 * self.limit:
            return Sample([both.drawn()], self.limit, both.seen)
        return both

    def drawn(self) -> tuple[Array, Array]:
        """Row numbers and values, in row order."""
        rows = np.concatenate([rows for rows, _ in self.pieces])
        values = np.concatenate([values for _, values in self.pieces])
        if self.limit is None or len(rows) <= self.limit:
            return rows, values
        keys = scramble(rows)
        chosen = np.flatnonzero(keys < np.partition(keys, self.limit)[self.limit])
        return rows[chosen], values[chosen]

    def values(self) -> Array:
        if self.complete:
            return np.concatenate([values for _, values in self.pieces])
        return self.drawn()[1]


def quantiles(values: Array, levels: list[float]) -> list[float]:
    """R's type 7, for increasing levels. Reorders `values`."""
    found, done = [], 0
    for level in levels:
        below, part = divmod(level * (len(values) - 1), 1)
        # One split at a time: NumPy has a vectorised partition only for that.
        values[done:].partition(int(below) - done)
        done = int(below)
        low = values[done]
        found.append(float(low + part * (values[done + 1 :].min() - low) if part else low))
    return found
