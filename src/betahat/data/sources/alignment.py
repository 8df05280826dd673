"""pandas objects that are given together are matched by their index, never by position."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from betahat.errors import BetahatError


def index_of(data: Any) -> Any:
    """The index of a pandas frame or Series, or of a dict's first Series; otherwise None."""
    if (pandas := sys.modules.get("pandas")) is None:
        return None
    parts = data.values() if isinstance(data, Mapping) else [data]
    return next((p.index for p in parts if isinstance(p, pandas.Series | pandas.DataFrame)), None)


def is_renumbered(index: Any) -> bool:
    """Whether it is 0, 1, 2, ..., as pandas gives to rows without labels."""
    return index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index)))


def aligned(values: Any, index: Any, name: str) -> Any:
    """`values` in the order of `index`, where they have an index of their own."""
    places = None if index is None else matching_places(index_of(values), index, name)
    return values if places is None else values.iloc[places]


def matching_places(own: Any, index: Any, name: str) -> np.ndarray | None:
    """Where each label of `index` is in `own`; None where nothing needs to move."""
    if own is None or index is None or len(own) != len(index) or own.equals(index):
        return None  # unequal lengths have an error of their own
    # After reset_index, 0, 1, 2, ... are places, which only look like the other's labels.
    renumbered = is_renumbered(own) or is_renumbered(index)
    if not renumbered and own.is_unique and index.is_unique and own.nlevels == index.nlevels:
        places = own.get_indexer(index)
        if places.min() >= 0:
            return places
    raise BetahatError(
        f"The pandas index of '{name}' is not that of the other data, so it is not clear which "
        "rows belong together. To match them by label, give it as .loc[data.index]; to pair them "
        "by position, give it as .to_numpy()."
    )
