"""A Dask DataFrame as a source: workers summarise partitions, and only summaries travel."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from os.path import abspath
from typing import Any, TypeVar

import polars as pl

from betahat.data.kinds import is_string
from betahat.data.reading.paths import find_files
from betahat.data.reading.read import Origin, read
from betahat.data.sources.frames import Column, as_column
from betahat.data.sources.source import Batch, Source
from betahat.errors import BetahatError, import_extra
from betahat.numerics.parallel import merged

T = TypeVar("T")
_MERGED_AT_ONCE = 8


@dataclass(frozen=True)
class Cluster(Source):
    frame: Any
    columns: Mapping[str, str]  # the name wanted, to the frame's own
    starts: list[int] = field(default_factory=list)  # of the partitions, once counted

    def select(self, names: Sequence[str]) -> "Cluster":
        return replace(self, columns={name: self.columns[name] for name in names})

    def _keys(self) -> dict[str, Any]:
        keys = {str(key): key for key in self.frame.columns}
        return {name: keys[own] for name, own in self.columns.items()}

    def _tasks(self, work: Callable[[Batch], Any]) -> list[Any]:
        """`work` on each partition, not yet run."""
        from dask import delayed

        keys = self._keys()
        frame = self.frame[list(dict.fromkeys(keys.values()))]
        if not self.starts:
            lengths = frame[frame.columns[0]].map_partitions(len).compute()
            self.starts.extend(accumulate(map(int, lengths), initial=0))

        def task(part: Any, start: int) -> Any:
            columns = {name: as_column(part[key], name) for name, key in keys.items()}
            return work(Batch(columns, start, len(part)))

        return [delayed(task)(*pair) for pair in zip(frame.to_delayed(), self.starts)]

    def head(self) -> Mapping[str, Column]:
        empty = self.frame._meta
        columns = {name: as_column(empty[key], name) for name, key in self._keys().items()}
        if texts := [name for name, column in columns.items() if is_string(column)]:
            for task in self.select(texts)._tasks(_some_values):
                columns |= task.compute()
                if any(len(columns[name]) for name in texts):
                    break
        return columns

    def batches(self, size: int) -> Iterator[Batch]:
        for task in self._tasks(lambda batch: batch):
            yield from task.compute().split(size)

    def fold(
        self, summarise: Callable[[Batch], T | None], merge: Callable[[T, T], T], size: int
    ) -> T | None:
        from dask import delayed

        tasks = self._tasks(lambda batch: merged(map(summarise, batch.split(size)), merge))
        join, step = delayed(lambda *summaries: merged(summaries, merge)), _MERGED_AT_ONCE
        while len(tasks) > 1:
            tasks = [join(*tasks[i : i + step]) for i in range(0, len(tasks), step)]
        return tasks[0].compute()


def _some_values(batch: Batch) -> dict[str, Column]:
    columns = {name: pl.Series(column).drop_nulls() for name, column in batch.columns.items()}
    return {name: c.unique(maintain_order=True).head(1000) for name, c in columns.items()}


def connected(address: str) -> Any:
    """A client of the scheduler, to use in a `with` statement."""
    client = import_extra("distributed", "dask").Client
    try:
        return client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise BetahatError(f"Cannot reach a Dask scheduler at '{address}': {error}") from None


def read_on_cluster(path: str, options: Mapping[str, Any]) -> Any:
    """Parquet is split by Dask; any other file is one partition, which a worker reads whole."""
    frames = import_extra("dask.dataframe", "dask")
    if path == "-":
        raise BetahatError("Workers cannot read standard input. Give them files.")
    files = [abspath(name) for name in find_files(path)]
    if all(name.endswith(".parquet") for name in files) and not options:
        frame = frames.read_parquet(files)
    else:
        load = partial(_as_pandas, **options)
        meta = import_extra("dask", "dask").delayed(load)(files[0]).head(0).compute()
        frame = frames.from_map(load, files, meta=meta, enforce_metadata=False)
    vars(frame)["betahat_origin"] = Origin(tuple(files))
    return frame


def _as_pandas(path: str, **options: Any) -> Any:
    return read(path, **options).to_pandas(use_pyarrow_extension_array=True)
