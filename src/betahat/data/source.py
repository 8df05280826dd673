"""Rows that can be read again, in batches: from memory, from a stream, or on a cluster."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import polars as pl

from betahat.data.frames import Column, as_column, columns_of, guard
from betahat.data.reading.read import Origin, scan, unreadable
from betahat.errors import BetahatError, count
from betahat.numerics.parallel import in_threads, merged
from betahat.progress import progress

T = TypeVar("T")


@dataclass(frozen=True)
class Batch:
    """Consecutive rows, of which the first is row `start` of the input."""

    columns: Mapping[str, Column]
    start: int
    height: int

    def split(self, size: int) -> Iterator["Batch"]:
        """Into nearly equal pieces of at most `size` rows."""
        pieces = -(-self.height // size)
        if pieces == 1:
            yield self
            return
        for piece in range(pieces):
            a, b = piece * self.height // pieces, (piece + 1) * self.height // pieces
            columns = {
                name: column.slice(a, b - a) if isinstance(column, pl.Series) else column[a:b]
                for name, column in self.columns.items()
            }
            yield Batch(columns, self.start + a, b - a)


class Source:
    """Chosen columns of a table. `height` is None where the rows are not in memory."""

    height: int | None = None

    def select(self, names: Sequence[str]) -> "Source":
        raise NotImplementedError

    def head(self) -> Mapping[str, Column]:
        """Enough of each column to tell what it holds."""
        raise NotImplementedError

    def batches(self, size: int) -> Iterator[Batch]:
        raise NotImplementedError

    def collected(self) -> "Memory":
        """The same rows in memory."""
        frames = [pl.DataFrame(batch.columns) for batch in self.batches(2**20)]
        frame = pl.concat(frames, how="vertical_relaxed") if frames else pl.DataFrame()
        return Memory(frame.to_dict(), frame.height)

    def fold(
        self, summarise: Callable[[Batch], T | None], merge: Callable[[T, T], T], size: int
    ) -> T | None:
        """One pass: summarise each batch, and merge neighbours in order. None is skipped."""
        if self.height is not None and self.height <= size:
            return next(map(summarise, self.batches(size)), None)
        return merged(in_threads(summarise, self.batches(size)), merge)


@dataclass(frozen=True)
class Memory(Source):
    columns: Mapping[str, Column]
    height: int
    start: int = 0
    guard: Any = None  # keeps the columns from changing

    def select(self, names: Sequence[str]) -> "Memory":
        return replace(self, columns={name: self.columns[name] for name in names})

    def head(self) -> Mapping[str, Column]:
        return self.columns

    def collected(self) -> "Memory":
        return self

    def batches(self, size: int) -> Iterator[Batch]:
        return Batch(self.columns, self.start, self.height).split(size)


@dataclass(frozen=True)
class Stream(Source):
    frame: pl.LazyFrame

    def select(self, names: Sequence[str]) -> "Stream":
        return Stream(self.frame.select(_column(name) for name in names))

    def head(self) -> Mapping[str, Column]:
        try:
            schema = self.frame.collect_schema()
            columns = pl.DataFrame(schema=schema).to_dict()
            if texts := [name for name, dtype in schema.items() if dtype == pl.String]:
                columns |= self.select(texts).frame.head(10_000).collect().to_dict()
        except pl.exceptions.PolarsError as error:
            raise unreadable(error) from None
        return columns

    def batches(self, size: int) -> Iterator[Batch]:
        start = 0
        try:
            with progress("Reading", None, "rows") as advance:
                for frame in self.frame.collect_batches():
                    names, fetch = columns_of(frame)
                    yield from Batch({n: fetch(n) for n in names}, start, frame.height).split(size)
                    start += frame.height
                    advance(frame.height)
        except (pl.exceptions.PolarsError, OSError) as error:
            raise unreadable(error) from None


def _column(name: str) -> pl.Expr:
    return pl.selectors.by_name(name).as_expr()


class Table:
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
                from betahat.data.cluster import Cluster

                return Cluster(self.data, wanted)
            return Stream(self.data.select(_column(own).alias(new) for new, own in wanted.items()))
        chosen = {new: self.fetch(own) for new, own in wanted.items()}
        chosen |= {name: as_column(values, name) for name, values in extra.items()}
        heights = {len(column): name for name, column in chosen.items()}
        if len(heights) > 1:
            sizes = ", but ".join(f"'{name}' has {count(n, 'row')}" for n, name in heights.items())
            raise BetahatError(f"The columns must be equally long: {sizes}.")
        start = self.data.start if isinstance(self.data, Memory) else 0
        return Memory(chosen, min(heights, default=0), start, self.guard)
