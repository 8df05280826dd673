"""Rows on a Dask cluster: workers summarise partitions, and only summaries travel."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, TypeVar

import polars as pl

from betahat.data.reading.parquet import common_order
from betahat.data.reading.read import unreadable
from betahat.data.sources.frames import Column, as_column
from betahat.data.sources.kinds import is_string
from betahat.data.sources.source import HEAD_ROWS, Batch, Source
from betahat.errors import BetahatError
from betahat.numerics.parallel import merged

T = TypeVar("T")
_MERGED_AT_ONCE = 8


@dataclass(frozen=True)
class Partitions(Source):
    columns: Mapping[str, Any]  # each name, to the partitions' own

    def tasks(self, work: Callable[[Batch], Any]) -> list[Any]:
        """`work` on each partition, not yet run."""
        raise NotImplementedError

    def empty(self) -> dict[str, Column]:
        """The columns, without rows."""
        raise NotImplementedError

    @property
    def is_local(self) -> bool:
        return False

    @property
    def names(self) -> Sequence[str]:
        return list(self.columns)

    def renamed(self, columns: Mapping[str, str]) -> "Partitions":
        return replace(self, columns={new: self.columns[own] for new, own in columns.items()})

    def head(self) -> Mapping[str, Column]:
        columns = self.empty()
        if texts := {name: name for name, column in columns.items() if is_string(column)}:
            columns |= computed(self.renamed(texts).tasks(_first_values)[:1])[0]
        return columns

    def batches(self, size: int) -> Iterator[Batch]:
        for task in self.tasks(lambda batch: batch):
            yield from computed([task])[0].split(size)

    def fold(
        self, summarise: Callable[[Batch], T | None], merge: Callable[[T, T], T], size: int
    ) -> T | None:
        from dask import delayed

        tasks = self.tasks(lambda batch: merged(map(summarise, batch.split(size)), merge))
        join, step = delayed(lambda *summaries: merged(summaries, merge)), _MERGED_AT_ONCE
        while len(tasks) > 1:
            tasks = [join(*tasks[i : i + step]) for i in range(0, len(tasks), step)]
        return computed(tasks)[0]


def _first_values(batch: Batch) -> dict[str, Column]:
    return {name: column[:HEAD_ROWS] for name, column in batch.columns.items()}


def require_height(partition: Any, counted: int) -> None:
    if len(partition) != counted:
        raise BetahatError(
            "A partition of the data has changed since it was first read for this model. Fit it "
            "again. If the files are the same, persist() the Dask frame first."
        )


def computed(tasks: Sequence[Any]) -> Sequence[Any]:
    from dask import compute

    try:
        return compute(*tasks)
    except (BetahatError, MemoryError):
        raise
    except Exception as error:  # Dask passes on whatever Arrow, pandas or the user's code raised
        raise unreadable(error) from error


@dataclass(frozen=True)
class DaskFrame(Partitions):
    frame: Any
    # What has been found out so far, shared by every choice of the frame's columns.
    heights: dict[int, Sequence[int]] = field(default_factory=dict)  # by the number of partitions
    levels: dict[Any, pl.Enum] = field(default_factory=dict)

    @classmethod
    def of(cls, frame: Any) -> "DaskFrame":
        return cls({str(key): key for key in frame.columns}, frame)

    def _partitions(self, keys: Sequence[Any]) -> list[Any]:
        # Fully optimised, Dask would join small partitions according to the columns chosen.
        return self.frame[list(dict.fromkeys(keys))].simplify().to_delayed(optimize_graph=False)

    def _heights(self, partitions: Sequence[Any]) -> Sequence[int]:
        """Counted in one column, unless that is split in another way."""
        from dask import delayed

        if len(partitions) not in self.heights:
            narrow = self._partitions(list(self.columns.values())[:1])
            counted = narrow if len(narrow) == len(partitions) else partitions
            self.heights[len(partitions)] = computed([delayed(len)(part) for part in counted])
        return self.heights[len(partitions)]

    def _levels(self) -> dict[str, pl.Enum]:
        """Each categorical column's levels in all the partitions, which may each have their own."""
        from dask import delayed

        types = {name: column.dtype for name, column in self._from_meta().items()}
        keys = {name: k for name, k in self.columns.items() if isinstance(types[name], pl.Enum)}
        if new := [key for key in keys.values() if key not in self.levels]:
            found = computed([delayed(_categories)(part, new) for part in self._partitions(new)])
            self.levels.update(zip(new, map(common_order, zip(*found))))
        return {name: self.levels[key] for name, key in keys.items()}

    def _from_meta(self) -> dict[str, Column]:
        return {name: as_column(self.frame._meta[key], name) for name, key in self.columns.items()}

    def empty(self) -> dict[str, Column]:
        levelled = {name: pl.Series(name, [], enum) for name, enum in self._levels().items()}
        return self._from_meta() | levelled

    def tasks(self, work: Callable[[Batch], Any]) -> list[Any]:
        from dask import delayed

        keys, levels = self.columns, self._levels()
        heights = self._heights(partitions := self._partitions(list(keys.values())))

        def task(part: Any, start: int, height: int) -> Any:
            require_height(part, height)
            columns = {name: as_column(part[key], name) for name, key in keys.items()}
            columns |= {name: pl.Series(columns[name]).cast(enum) for name, enum in levels.items()}
            return work(Batch(columns, start, height))

        run = delayed(task)
        return [run(*each) for each in zip(partitions, accumulate(heights, initial=0), heights)]


def _categories(part: Any, keys: Sequence[Any]) -> list[list[str]]:
    columns = (pl.Series(as_column(part[key], str(key))) for key in keys)
    return [c.dtype.categories.to_list() if isinstance(c.dtype, pl.Enum) else [] for c in columns]
