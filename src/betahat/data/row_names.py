"""Rows named as their owner knows them: by a label, and by their place in the sheet or file."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from betahat.data.kinds import TEXT, kind_of
from betahat.data.sources.alignment import is_renumbered
from betahat.data.sources.input_table import InputTable
from betahat.errors import BetahatError, row_name
from betahat.numerics.block import Array

_LONGEST_LABEL = 40


class RowName(NamedTuple):
    label: str  # short, for a plot
    phrase: str  # for a sentence


class RowNames:
    """`values` are columns that the model reads as numbers or dates, which name nothing."""

    def __init__(self, table: InputTable | None, values: Collection[str]) -> None:
        self.origin = table.origin if table else None
        self.index = table.whole.index if table else None
        if self.index is not None and (is_renumbered(self.index) or not self.index.is_unique):
            self.index = None
        self.column = _label_column(table, values) if table and self.index is None else None

    def names(self, places: Sequence[int] | Array) -> list[RowName]:
        rows = np.asarray(places, int)
        labels = self._labels(rows)
        labelled = [None] * len(rows) if labels is None else labels.to_list()
        return [self._name(row, label) for row, label in zip(rows.tolist(), labelled)]

    def identifiers(self, places: Sequence[int] | Array) -> pl.DataFrame:
        """The rows' labels, and their lines in the file or rows in the sheet, if any."""
        rows = np.asarray(places, int)
        columns = [] if (labels := self._labels(rows)) is None else [labels]
        if (origin := self.origin) and origin.runs:
            title = "line in file" if origin.sheet is None else "row in sheet"
            columns.append(pl.Series(title, list(map(origin.line, rows.tolist())), pl.Int64))
        return pl.DataFrame({column.name: column for column in columns})

    def _labels(self, rows: Array) -> pl.Series | None:
        if self.index is None:
            return None if self.column is None else self.column.gather(rows).cast(pl.String)
        chosen = self.index[rows]
        parts = (chosen.get_level_values(j).astype(str) for j in range(chosen.nlevels))
        title = ", ".join(str(name) for name in chosen.names if name is not None) or "index"
        return pl.Series(title, [", ".join(map(str, each)) for each in zip(*parts)], pl.String)

    def _name(self, row: int, label: str | None) -> RowName:
        place = self.origin and self.origin.place(row)
        if label is None:
            line = self.origin and self.origin.line(row)
            return RowName(str(line or row), place or row_name(row))
        if len(label := " ".join(label.split())) > _LONGEST_LABEL:
            label = f"{label[: _LONGEST_LABEL - 3]}..."
        if self.index is not None and self.index.inferred_type != "string":
            return RowName(label, f"the row with index {label}")
        return RowName(label, f"{label} ({place})" if place else label)


def _label_column(table: InputTable, values: Collection[str]) -> pl.Series | None:
    """The first text column whose values all differ. A stream is not read again to find one."""
    for name in (name for name in table.names if name not in values):
        with suppress(BetahatError):  # a column that no model could use
            if (source := table.whole.select([name])).height is None:
                return None
            column = source.head()[name]
            if isinstance(column, pl.Series) and kind_of(column) == TEXT and _all_differ(column):
                return column
    return None


def _all_differ(column: pl.Series) -> bool:
    return not column.has_nulls() and all(c.n_unique() == len(c) for c in (column[:1000], column))
