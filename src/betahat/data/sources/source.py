"""Rows that can be read again, in batches: from memory, from a stream, or on a cluster."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import polars as pl

from betahat.data.reading.read import unreadable
from betahat.data.sources.frames import Column, columns_of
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
        return Stream(self.frame.select(column_named(name) for name in names))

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


def column_named(name: str) -> pl.Expr:
    return pl.selectors.by_name(name).as_expr()
