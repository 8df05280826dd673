"""Rows that can be read again, in batches: from memory, from a stream, or on a cluster."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

from betahat.data.reading.read import unreadable
from betahat.data.sources.alignment import aligned, index_of
from betahat.data.sources.frames import Column, as_column, columns_of
from betahat.errors import BetahatError, count
from betahat.memory import require_memory
from betahat.numerics.block import Array
from betahat.numerics.parallel import in_threads, merged
from betahat.progress import progress

T = TypeVar("T")
# From a batch's column and its rows' places, to the column that replaces it.
Conversions = Mapping[str, Callable[[Column, Array], Column]]
HEAD_ROWS = 10_000


@dataclass(frozen=True)
class Batch:
    """Rows of the input from row `start` on. They are consecutive unless there are `places`."""

    columns: Mapping[str, Column]
    start: int
    height: int
    places: Array | None = None

    @classmethod
    def of(cls, table: Any, start: int) -> "Batch":
        names, fetch = columns_of(table)
        return cls({name: fetch(name) for name in names}, start, len(table))

    @property
    def rows(self) -> Array:
        """Each row's place in the input."""
        return (
            np.arange(self.start, self.start + self.height) if self.places is None else self.places
        )

    def converted(self, conversions: Conversions) -> "Batch":
        new = {
            name: convert(self.columns[name], self.rows) for name, convert in conversions.items()
        }
        return replace(self, columns={**self.columns, **new})

    def filtered(self, keep: Array) -> "Batch":
        kept = np.flatnonzero(keep)
        columns = {name: column[kept] for name, column in self.columns.items()}
        return Batch(columns, self.start, len(kept), self.rows[kept])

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
            places = None if self.places is None else self.places[a:b]
            yield Batch(columns, self.start + a, b - a, places)


class Source:
    """The columns of a table. `height` is None where the rows are not in memory."""

    height: int | None = None
    index: Any = None  # pandas' labels of the input's rows

    @property
    def is_local(self) -> bool:
        """Whether the thread that calls `fold` makes every merge."""
        return True

    @property
    def names(self) -> Sequence[str]:
        raise NotImplementedError

    def renamed(self, columns: Mapping[str, str]) -> "Source":
        """Only some columns. `columns` maps each new name to the present one."""
        raise NotImplementedError

    def head(self) -> Mapping[str, Column]:
        """Each column's type, with the first values of those that hold text."""
        raise NotImplementedError

    def batches(self, size: int) -> Iterator[Batch]:
        raise NotImplementedError

    def select(self, names: Iterable[str]) -> "Source":
        return self.renamed({name: name for name in names})

    def beside(self, extra: Mapping[str, Any]) -> "Source":
        """With more columns, each given as one value a row."""
        raise BetahatError(f"With data that is not in memory, {min(extra)} must be a name.")

    def converted(self, conversions: Conversions) -> "Source":
        return Converted(self, conversions) if conversions else self

    def in_order(self) -> "Source":
        """For a pass whose results go by the rows' places. See `watched`."""
        return self

    def collected(self) -> "Memory":
        """The same rows in memory."""
        frames, places, size = [], [], 0.0
        for batch in self.batches(2**20):
            frames.append(pl.DataFrame(batch.columns))
            places += [] if batch.places is None else [batch.places]
            size += frames[-1].estimated_size()
            require_memory(2 * size / 8, "Holding all the rows", "Use fewer rows or terms.")
        frame = pl.concat(frames, how="vertical_relaxed") if frames else pl.DataFrame()
        return Memory(
            frame.to_dict(), frame.height, places=np.concatenate(places) if places else None
        )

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
    index: Any = None
    places: Array | None = None

    @property
    def whole(self) -> Batch:
        return Batch(self.columns, self.start, self.height, self.places)

    @property
    def names(self) -> Sequence[str]:
        return list(self.columns)

    def renamed(self, columns: Mapping[str, str]) -> "Memory":
        chosen = {new: self.columns[own] for new, own in columns.items()}
        height = self.height or common_height(chosen)
        return Memory(chosen, height, self.start, self.guard, self.index, self.places)

    def head(self) -> Mapping[str, Column]:
        return self.columns

    def batches(self, size: int) -> Iterator[Batch]:
        return self.whole.split(size)

    def beside(self, extra: Mapping[str, Any]) -> "Memory":
        columns, index = dict(self.columns), self.index
        for name, values in extra.items():
            columns[name] = as_column(aligned(values, index, name), name)
            index = index_of(values) if index is None else index
        return replace(self, columns=columns, height=common_height(columns), index=index)

    def converted(self, conversions: Conversions) -> "Memory":
        return (
            replace(self, columns=self.whole.converted(conversions).columns)
            if conversions
            else self
        )

    def filtered(self, keep: Array) -> "Memory":
        kept = self.whole.filtered(keep)
        return Memory(kept.columns, kept.height, self.start, None, self.index, kept.places)

    def collected(self) -> "Memory":
        return self


def common_height(columns: Mapping[str, Column]) -> int:
    heights = {len(column): name for name, column in columns.items()}
    if len(heights) > 1:
        sizes = ", but ".join(f"'{name}' has {count(n, 'row')}" for n, name in heights.items())
        raise BetahatError(f"The columns must be equally long: {sizes}.")
    return min(heights, default=0)


@dataclass(frozen=True)
class Stream(Source):
    frame: pl.LazyFrame

    @property
    def names(self) -> Sequence[str]:
        return self._schema().names()

    def _schema(self) -> pl.Schema:
        try:
            return self.frame.collect_schema()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise unreadable(error) from None

    def renamed(self, columns: Mapping[str, str]) -> "Stream":
        return Stream(
            self.frame.select(column_named(own).alias(new) for new, own in columns.items())
        )

    def head(self) -> Mapping[str, Column]:
        schema = self._schema()
        columns = pl.DataFrame(schema=schema).to_dict()
        if texts := [column_named(name) for name, dtype in schema.items() if dtype == pl.String]:
            try:
                columns |= self.frame.select(texts).head(HEAD_ROWS).collect().to_dict()
            except (pl.exceptions.PolarsError, OSError) as error:
                raise unreadable(error) from None
        return columns

    def batches(self, size: int) -> Iterator[Batch]:
        start = 0
        try:
            with progress("Reading", None, "rows") as advance:
                for frame in self.frame.collect_batches():
                    yield from Batch.of(frame, start).split(size)
                    start += frame.height
                    advance(frame.height)
        except (pl.exceptions.PolarsError, OSError) as error:
            raise unreadable(error) from None


@dataclass(frozen=True)
class Converted(Source):
    """Rows that are not in memory, some of whose columns are converted as each batch is read."""

    source: Source
    conversions: Conversions

    @property
    def is_local(self) -> bool:
        return self.source.is_local

    @property
    def names(self) -> Sequence[str]:
        return self.source.names

    def renamed(self, columns: Mapping[str, str]) -> Source:
        kept = {
            new: self.conversions[own] for new, own in columns.items() if own in self.conversions
        }
        return self.source.renamed(columns).converted(kept)

    def head(self) -> Mapping[str, Column]:
        head = self.source.head()
        new = {
            n: convert(head[n], np.arange(len(head[n]))) for n, convert in self.conversions.items()
        }
        return {**head, **new}

    def batches(self, size: int) -> Iterator[Batch]:
        return (batch.converted(self.conversions) for batch in self.source.batches(size))

    def fold(
        self, summarise: Callable[[Batch], T | None], merge: Callable[[T, T], T], size: int
    ) -> T | None:
        conversions = self.conversions  # workers are sent these, and not the source
        return self.source.fold(lambda batch: summarise(batch.converted(conversions)), merge, size)


@dataclass(frozen=True)
class Filtered(Source):
    """The rows that `meets` keeps, of a source that is not in memory. Its columns in `tested`
    serve only for that."""

    source: Source
    meets: Callable[[Batch], Array]
    tested: tuple[str, ...]

    @property
    def is_local(self) -> bool:
        return self.source.is_local

    @property
    def names(self) -> Sequence[str]:
        return [name for name in self.source.names if name not in self.tested]

    def renamed(self, columns: Mapping[str, str]) -> Source:
        tested = {name: name for name in self.tested}
        return replace(self, source=self.source.renamed({**columns, **tested}))

    def head(self) -> Mapping[str, Column]:
        """Without values, as the first may be of rows that are not kept."""
        head = self.source.head()
        return {name: head[name][:0] for name in self.names}

    def batches(self, size: int) -> Iterator[Batch]:
        kept = (_kept(batch, self.meets, self.tested) for batch in self.source.batches(size))
        return (batch for batch in kept if batch.height)

    def fold(
        self, summarise: Callable[[Batch], T | None], merge: Callable[[T, T], T], size: int
    ) -> T | None:
        meets, tested = self.meets, self.tested

        def visit(batch: Batch) -> T | None:
            batch = _kept(batch, meets, tested)
            return summarise(batch) if batch.height else None

        return self.source.fold(visit, merge, size)


def _kept(batch: Batch, meets: Callable[[Batch], Array], tested: Sequence[str]) -> Batch:
    columns = {name: column for name, column in batch.columns.items() if name not in tested}
    return replace(batch, columns=columns).filtered(meets(batch))


def column_named(name: str) -> pl.Expr:
    return pl.selectors.by_name(name).as_expr()
