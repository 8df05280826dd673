"""Any data that a user may give, and the source of its chosen columns."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import polars as pl

from betahat.data.reading.read import Origin, scan, unreadable
from betahat.data.sources.cluster import Cluster
from betahat.data.sources.frames import as_column, columns_of, guard
from betahat.data.sources.source import Memory, Source, Stream, column_named
from betahat.errors import BetahatError, count


class Table(Protocol):
    """A pandas, Polars, Arrow or Dask table, or a NumPy record array."""

    def __getitem__(self, name: Any, /) -> Any: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


# What every function takes as its data: a table, a LazyFrame, a dict of columns, rows, or a path.
Data = Table | ArrowStream | pl.LazyFrame | str | os.PathLike[str]


class InputTable:
    """Any data that a user may give, before its columns are chosen."""

    def __init__(self, data: Any) -> None:
        self.data: Any = scan(data) if isinstance(data, str | os.PathLike) else data
        self.origin: Origin | None = getattr(self.data, "__dict__", {}).get("betahat_origin")
        self.on_cluster = hasattr(type(self.data), "map_partitions")
        self.names: Sequence[str]
        self.guard = self.data.guard if isinstance(self.data, Memory) else None
        if isinstance(self.data, pl.LazyFrame):
            try:
                self.names = self.data.collect_schema().names()
            except (pl.exceptions.PolarsError, OSError) as error:
                raise unreadable(error) from None
        elif self.on_cluster:
            self.names = [str(name) for name in self.data.columns]
        elif isinstance(self.data, Memory):
            self.names, self.fetch = list(self.data.columns), self.data.columns.__getitem__
        elif isinstance(self.data, Source):
            self.names = list(self.data.head())
        else:
            self.guard = guard(self.data)
            self.names, self.fetch = columns_of(self.data, self.guard is not None)

    def source(self, columns: Mapping[str, str], extra: Mapping[str, Any] = {}) -> Source:
        """`columns` maps the name wanted to the table's own. `extra` holds columns given apart."""
        wanted = columns or {name: name for name in self.names[:1]}  # any column counts the rows
        if isinstance(self.data, Source) and self.data.height is None:  # a fit's own columns
            return self.data.select(list(wanted))
        if isinstance(self.data, pl.LazyFrame) or self.on_cluster:
            if extra:
                raise BetahatError(f"With data that is not in memory, {min(extra)} must be a name.")
            if self.on_cluster:
                return Cluster(self.data, wanted)
            return Stream(
                self.data.select(column_named(own).alias(new) for new, own in wanted.items())
            )
        chosen = {new: self.fetch(own) for new, own in wanted.items()}
        chosen |= {name: as_column(values, name) for name, values in extra.items()}
        heights = {len(column): name for name, column in chosen.items()}
        if len(heights) > 1:
            sizes = ", but ".join(f"'{name}' has {count(n, 'row')}" for n, name in heights.items())
            raise BetahatError(f"The columns must be equally long: {sizes}.")
        start = self.data.start if isinstance(self.data, Memory) else 0
        return Memory(chosen, min(heights, default=0), start, self.guard)
