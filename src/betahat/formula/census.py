"""What the first pass finds out about the rows, beside their moments."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from betahat.errors import count, listing
from betahat.formula.chunk import EXCLUDED, MISSING_IN, UNDEFINED, ZERO_WEIGHT, Chunk
from betahat.formula.design import Design
from betahat.numerics.block import Array


@dataclass(frozen=True)
class Census:
    """Mergeable. All but `considered`, `dropped` and `failing` are of the rows used."""

    considered: int  # the rows that meet any condition
    used: int
    dropped: Counter[tuple[str, str]]
    ranges: Array  # the least and the greatest of each of the design's numeric predictors
    level_counts: dict[str, Array]
    log_weight: float
    least_response: float
    failing: int = 0

    @property
    def read(self) -> int:
        """All the rows of the input."""
        return self.considered + self.failing

    @classmethod
    def of(cls, chunk: Chunk, design: Design) -> "Census":
        counts = {
            label: np.bincount(chunk.among_kept(chunk.values[label]), minlength=len(levels))
            for label, levels in design.levels.items()
        }
        log_weight = 0.0 if chunk.weights is None else float(np.log(chunk.weights).sum())
        assert chunk.ranges is not None
        least = float(chunk.response.min(initial=np.inf))
        sizes = chunk.batch.height, len(chunk.block)
        return cls(*sizes, chunk.dropped, chunk.ranges, counts, log_weight, least)

    def merge(self, other: "Census") -> "Census":
        (low, high), (other_low, other_high) = self.ranges, other.ranges
        return Census(
            self.considered + other.considered,
            self.used + other.used,
            self.dropped + other.dropped,
            np.array([np.fmin(low, other_low), np.fmax(high, other_high)]),
            {label: n + other.level_counts[label] for label, n in self.level_counts.items()},
            self.log_weight + other.log_weight,
            min(self.least_response, other.least_response),
        )

    def notes(self) -> list[str]:
        if self.used == self.considered:
            return []
        found = [(reason, culprit, n) for (reason, culprit), n in self.dropped.items() if n]
        causes = [f"{c} is {r} in {n:,}" for r, c, n in sorted(found) if c]
        notes = []
        if total := self.dropped[MISSING_IN, ""]:
            notes.append(
                f"{total:,} of {count(self.considered, 'row')} dropped for missing values: "
                f"{listing(causes, 12)}."
            )
        if any(reason == UNDEFINED for reason, _, _ in found):
            notes.append("A value is undefined where it is, say, the log of a negative number.")
        if excluded := self.dropped[EXCLUDED, ""]:
            notes.append(f"{count(excluded, 'row')} left out, to compare models on the same rows.")
        if weightless := self.dropped[ZERO_WEIGHT, ""]:
            notes.append(f"{count(weightless, 'row')} of zero weight left out.")
        return notes
