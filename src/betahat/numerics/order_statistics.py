"""Exact quantiles of more values than can be held, from a sample and one more pass."""

from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.numerics.block import Array

# One pass over the values: it takes how to summarise some, and how to merge two summaries.
Fold = Callable[[Callable[[Array], Any], Callable[[Any, Any], Any]], Any]


def exact_quantiles(
    sample: Array, levels: list[float], fold: Fold, spread: float = 3
) -> list[float]:
    """R's type 7. A random sample brackets each quantile, and the pass counts the values below
    each bracket and keeps those inside (Floyd and Rivest 1975).

    A bracket reaches `spread` √n places to each side: six standard errors or more.
    """
    edges = np.concatenate([[-np.inf], np.sort(sample), [np.inf]])
    places, reach = np.array(levels) * len(sample), spread * len(sample) ** 0.5 + 1
    lows, highs = (
        edges.take(np.rint(places + r).astype(int), mode="clip") for r in (-reach, reach)
    )

    def summarise(values: Array) -> tuple[int, Array, list[list[Array]]]:
        values = np.sort(values)
        below, through = values.searchsorted(lows), values.searchsorted(highs, "right")
        # As values and counts, so that ties take no room.
        kept = [
            np.array(np.unique(values[a:b], return_counts=True)) for a, b in zip(below, through)
        ]
        return len(values), below, [kept]

    count, below, kept = fold(summarise, lambda a, b: tuple(x + y for x, y in zip(a, b)))
    found = []
    for level, skipped, pieces in zip(levels, below, zip(*kept)):
        values, counts = np.concatenate(pieces, axis=1)
        place, part = divmod(level * (count - 1), 1)
        ranks = np.array([place, place + (part > 0)]) - skipped
        if ranks[0] < 0 or ranks[1] >= counts.sum():
            return exact_quantiles(sample, levels, fold, 10 * spread)
        order = values.argsort()
        low, high = values[order[counts[order].cumsum().searchsorted(ranks, "right")]]
        found.append(float(low + part * (high - low)))
    return found
