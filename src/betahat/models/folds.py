"""The `folds` and `seed` options: which rows are held out together."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from betahat.data.sources.alignment import index_of, matching_places
from betahat.data.sources.frames import as_column
from betahat.errors import BetahatError, count, row_name
from betahat.formula.rows import Rows
from betahat.numerics.block import Array
from betahat.numerics.sampling import fold_ids


@dataclass(frozen=True)
class Folds:
    """By default, all the rows are together. `ids` numbers each input row's fold from 0."""

    count: int = 1
    seed: int = 0
    ids: Array | None = None
    index: Any = None  # of ids that came as a pandas Series

    @classmethod
    def chosen(cls, folds: Any, seed: Any) -> "Folds":
        """From a count, or from one id of any kind for each row."""
        if not isinstance(seed, int | np.integer):
            raise BetahatError(f"seed must be a whole number, not {seed!r}.")
        if isinstance(folds, int | np.integer) and folds >= 2:
            return cls(int(folds), int(seed))
        labels = pl.Series(as_column(folds, "folds") if np.iterable(folds) else [])
        if len(labels) < 2 or labels.dtype.is_nested() or labels.dtype == pl.Object:
            raise BetahatError(
                "folds must be a whole number of 2 or more, or one fold id for each row, "
                f"not {folds!r:.60}."
            )
        absent = (labels.fill_nan(None) if labels.dtype.is_float() else labels).is_null()
        if absent.any():
            raise BetahatError(f"folds has no id for {row_name(absent.arg_true()[0])}.")
        names, ids = np.unique(labels.to_numpy(), return_inverse=True)
        require_two(len(names))
        return cls(len(names), ids=ids, index=index_of(folds))

    def matched(self, rows: Rows) -> "Folds":
        """With the ids in the order of these rows, where both have a pandas index."""
        places = matching_places(self.index, rows.source.index, "folds")
        if places is None or self.ids is None:
            return self
        return replace(self, ids=self.ids[places], index=rows.source.index)

    def of(self, rows: Array) -> Array:
        """The fold of each of these places in the input."""
        if self.ids is not None:
            return self.ids.take(rows, mode="clip")  # `check` refuses too few
        return fold_ids(rows, self.count, self.seed) if self.count > 1 else 0 * rows

    def check(self, read: int, used: int) -> None:
        """Refuse folds that do not suit data of so many rows."""
        if self.ids is not None and len(self.ids) != read:
            raise BetahatError(
                f"folds has {count(len(self.ids), 'id')}, but the data has {count(read, 'row')}."
            )
        if self.ids is None and self.count > used:
            raise BetahatError(
                f"{self.count:,} folds are more than the {count(used, 'row')} used. "
                "Give a smaller number as folds."
            )


def require_two(filled: int) -> None:
    """`filled` counts the folds that have rows."""
    if filled < 2:
        raise BetahatError("Cross-validation needs rows in at least two folds, and has only one.")
