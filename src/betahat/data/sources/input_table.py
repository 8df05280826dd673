"""Any data that a user may give, as a source."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import polars as pl

from betahat.data.reading.cells import Notation
from betahat.data.reading.origin import Origin
from betahat.data.reading.read import scan
from betahat.data.sources.alignment import index_of
from betahat.data.sources.frames import Column, Wanted, as_column, as_table, columns_of, snapshot
from betahat.data.sources.partitions import DaskFrame
from betahat.data.sources.source import Memory, Source, Stream, common_height


class Table(Protocol):
    """A pandas, Polars, Arrow or Dask table, a dict of columns, or a list of rows."""

    def __getitem__(self, name: Any, /) -> Any: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


# What every function takes as its data.
Data = Table | ArrowStream | pl.LazyFrame | Source | str | os.PathLike[str]


class InputTable:
    """The user's data, before its columns are chosen.

    `wanted` says whether column names are those needed: it chooses among a workbook's sheets, and
    tells a Series that is a row from one that is a column. `options` are for reading a path.
    """

    def __init__(self, data: Any, wanted: Wanted = None, **options: Any) -> None:
        if isinstance(data, str | os.PathLike):
            data = scan(data, wanted=wanted, **options)
        self.origin: Origin | None = getattr(data, "__dict__", {}).get("betahat_origin")
        self.whole = _source_of(as_table(data, wanted))
        self.names = self.whole.names
        self.index_names = self.whole.index_names if isinstance(self.whole, _Frame) else ()

    def formula_names(self, formula: str, apart: Sequence[str] = ()) -> tuple[str, ...]:
        """The columns that a formula sees. A pandas index, or a column in `apart`, is one
        only if it is named, so that it is no part of `.`."""
        index = (*(self.origin.index if self.origin else ()), *self.index_names, *apart)
        hidden = {
            name
            for name in index
            if not re.search(rf"(?i)(?<![\w.]){re.escape(name)}(?![\w.])", formula)
        }
        return (
            tuple(name for name in self.names if name not in hidden)
            if hidden
            else tuple(self.names)
        )

    def notations(self, columns: Mapping[str, str]) -> dict[str, Notation]:
        """How these columns were written, if they came from a file."""
        known = self.origin.notations if self.origin else {}
        return {name: known[own] for name, own in columns.items() if own in known}

    def source(self, columns: Mapping[str, str], extra: Mapping[str, Any] = {}) -> Source:
        """`columns` maps each name wanted to the table's own. `extra` holds columns given apart."""
        # Any column serves to count the rows.
        source = self.whole.renamed(columns or {name: name for name in self.names[:1]})
        return source.beside(extra) if extra else source


def _source_of(data: Any) -> Source:
    if isinstance(data, Source):
        return data
    if isinstance(data, pl.LazyFrame):
        return Stream(data)
    if hasattr(type(data), "map_partitions") and hasattr(type(data), "columns"):
        return DaskFrame.of(data)
    data, guarded = snapshot(data)
    (names, fetch), index = columns_of(data, guarded), index_of(data)
    levels = [] if index is None or isinstance(data, Mapping) else index.names
    own = [n for n in levels if isinstance(n, str) and n not in names and levels.count(n) == 1]
    return _Frame(names, own, fetch, data if guarded else None, index)


@dataclass(frozen=True)
class _Frame(Source):
    """A table in memory. Only the columns that are chosen are converted, or need to be usable."""

    own_names: Sequence[str]
    index_names: Sequence[str]  # the named levels of a pandas index, which serve as columns too
    fetch: Callable[[str], Column]
    guard: Any
    index: Any

    @property
    def names(self) -> Sequence[str]:
        return [*self.own_names, *self.index_names]

    def _column(self, name: str) -> Column:
        if name in self.index_names:
            return as_column(self.index.get_level_values(name).to_series(), name)
        return self.fetch(name)

    def renamed(self, columns: Mapping[str, str]) -> Memory:
        chosen = {new: self._column(own) for new, own in columns.items()}
        return Memory(chosen, common_height(chosen), 0, self.guard, self.index)
