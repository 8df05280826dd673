"""Whether several fits are of the same rows, response and weights."""

from collections.abc import Sequence

import numpy as np

from betahat.errors import BetahatError, count
from betahat.formula.chunk import Chunk
from betahat.formula.rows import Rows
from betahat.numerics.block import Array
from betahat.numerics.sampling import scramble


def require_same_rows(every: Sequence[Rows]) -> None:
    """Refuse models that differ in their rows, response or weights."""
    first = every[0]
    wanted = _fingerprint(first) if len(every) > 1 else None
    for rows in every[1:]:
        pair = f"'{first.design.formula}' and '{rows.design.formula}'"
        differ = _fingerprint(rows) != wanted
        if differ[0]:
            raise BetahatError(
                f"{pair} were fitted to different rows ({first.census.used:,} and "
                f"{count(rows.census.used, 'row')}). If missing values are the cause, drop those "
                "rows first, or use compare(), which refits on the common rows."
            )
        if differ[1] and rows.design.response == first.design.response:
            raise BetahatError(
                f"{pair} have different responses, though both are {rows.design.response}. Fit "
                "them to one table, with its rows in one order."
            )
        if differ[1]:
            raise BetahatError(
                f"{pair} have different responses, so their statistics cannot be compared. "
                "To choose between y and log(y), see which one passes check()."
            )
        if differ[2]:
            raise BetahatError(f"{pair} have different weights, so they cannot be compared.")


def _fingerprint(rows: Rows) -> Array:
    response = str(rows.design.response)

    def sums(chunk: Chunk) -> Array:
        keys = scramble(chunk.rows)
        weights = chunk.weights_or_ones
        columns = np.asarray(chunk.among_kept(chunk.values[response])), weights
        hashed = [scramble(keys + (column + 0.0).view(np.uint64)) for column in columns]
        return np.array([each.sum() for each in (keys, *hashed)])

    return rows.in_order().fold(sums, np.add)
