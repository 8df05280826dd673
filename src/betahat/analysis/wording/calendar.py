"""Months and weekdays that are held as text sort from April; a reader expects January first."""

from collections.abc import Sequence

_CYCLES = (
    "january february march april may june july august september october november december",
    "monday tuesday wednesday thursday friday saturday sunday",
)


def reading_order(levels: Sequence[str]) -> list[int]:
    """The levels' places: in calendar order if they are months or weekdays in alphabetical order,
    and otherwise as they are, since any other order was chosen."""
    places, keys = list(range(len(levels))), [level.casefold().rstrip(".") for level in levels]
    if len(keys) > 12 or keys != sorted(keys):
        return places
    for cycle in _CYCLES:
        ranks = {
            name[:end]: rank
            for rank, name in enumerate(cycle.split())
            for end in range(3, len(name) + 1)
        }
        if ranks.keys() >= set(keys):
            return sorted(places, key=lambda j: ranks[keys[j]])
    return places
