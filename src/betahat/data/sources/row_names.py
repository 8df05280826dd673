"""Rows named as their owner knows them: by a label, and by their place in the sheet or file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from betahat.data.sources.alignment import is_renumbered
from betahat.data.sources.input_table import InputTable
from betahat.data.sources.kinds import DATE, TEXT, kind_of
from betahat.errors import BetahatError, row_name
from betahat.numerics.block import Array

_LONGEST_LABEL = 40


class RowName(NamedTuple):
    label: str  # short, for a plot
    phrase: str  # for a sentence


class RowNames:
    """`kinds` are those of the model's columns. What it reads as a number names nothing."""

    def __init__(self, table: InputTable | None, kinds: Mapping[str, str]) -> None:
        self.origin = table.origin if table else None
        self.index = table.whole.index if table else None
        if self.index is not None and (is_renumbered(self.index) or not self.index.is_unique):
            self.index = None
        self.column = _label_column(table, kinds) if table and self.index is None else None

    def names(self, places: Sequence[int] | Array) -> list[RowName]:
        rows = np.asarray(places, int)
        labels = self._labels(rows)
        labelled = [None] * len(rows) if labels is None else labels.cast(pl.String).to_list()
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
            return None if self.column is None else self.column.gather(rows)
        chosen = self.index[rows]
        parts = (chosen.get_level_values(j).astype(str) for j in range(chosen.nlevels))
        title = ", ".join(str(name) for name in chosen.names if name is not None) or "index"
        return pl.Series(title, [", ".join(map(str, each)) for each in zip(*parts)], pl.String)

    def _name(self, row: int, label: str | None) -> RowName:
        place = self.origin and self.origin.place(row)
        if label is None or not label.strip():
            line = self.origin and self.origin.line(row)
            return RowName(str(line or row), place or row_name(row))
        if len(label := " ".join(label.split())) > _LONGEST_LABEL:
            label = f"{label[: _LONGEST_LABEL - 3]}..."
        if self.index is not None and self.index.inferred_type != "string":
            return RowName(label, f"the row with index {label}")
        is_dated = self.column is not None and self.column.dtype == pl.Date
        phrase = f"the row for {label}" if is_dated else label
        return RowName(label, f"{phrase} ({place})" if place else phrase)


def _label_column(table: InputTable, kinds: Mapping[str, str]) -> pl.Series | None:
    """The first text column whose values all differ, or else the first such column of days. A
    stream is not read again to find one."""
    days = []
    for name in (name for name in table.names if kinds.get(name, TEXT) in (TEXT, DATE)):
        with suppress(BetahatError):  # a column that no model could use
            if (source := table.whole.select([name])).height is None:
                return None
            column = source.head()[name]
            if not isinstance(column, pl.Series):
                continue
            if kind_of(column) == kinds.get(name, TEXT) == TEXT and _all_differ(column):
                return column.alias(name)
            if kind_of(column) == DATE and _are_days(column):
                days.append(column.dt.date().alias(name))
    return next(filter(_all_differ, days), None)


def _are_days(column: pl.Series) -> bool:
    """With no time of day, and no time zone."""
    if isinstance(column.dtype, pl.Datetime):
        return not column.dtype.time_zone and bool((column.dt.truncate("1d") == column).all())
    return True


def _all_differ(column: pl.Series) -> bool:
    return not column.has_nulls() and all(c.n_unique() == len(c) for c in (column[:1000], column))
