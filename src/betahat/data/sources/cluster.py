"""Files read by the workers of a cluster, with the values and notes that `read` gives them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from os.path import abspath
from typing import Any

import polars as pl

from betahat.data.reading import parquet
from betahat.data.reading.body import Body, typed
from betahat.data.reading.cells import Notation, Spelling, as_labels
from betahat.data.reading.options import Options
from betahat.data.reading.origin import Origin
from betahat.data.reading.paths import file_format, find_files
from betahat.data.reading.read import (
    read,
    read_cells,
    require_same_columns,
    unreadable,
    without_codes,
)
from betahat.data.sources.frames import Column
from betahat.data.sources.input_table import Data
from betahat.data.sources.kinds import TEXT, kind_of
from betahat.data.sources.partitions import Partitions, computed, require_height
from betahat.data.sources.source import Batch, Source, column_named
from betahat.data.sources.text_columns import cells_of, parse
from betahat.errors import BetahatError, import_extra
from betahat.numerics.block import Array

_PARQUET_ROWS = 2_000_000  # in a partition


def connected(address: str) -> Any:
    """A client of the scheduler, to use in a `with` statement."""
    client = import_extra("distributed", "dask").Client
    try:
        return client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise BetahatError(f"Cannot reach a Dask scheduler at '{address}': {error}") from None


def read_on_cluster(path: str, options: Mapping[str, Any]) -> Data:
    """A large Parquet file is several partitions; any other file is one."""
    if path == "-":
        raise BetahatError("Workers cannot read standard input. Give them files.")
    names, checked = find_files(path), Options(**options)
    files = [abspath(name) for name in names]
    try:
        kind = file_format(names[0], files[0])
        if kind == "Parquet":
            source, origin = _parquet(files, path not in names, checked.missing)
        else:
            source, origin = (_labelled if kind == "statistics" else _text)(files, options)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise unreadable(error) from None
    notations = origin.notations or dict.fromkeys(source.names, checked.spelling.notation)
    vars(source)["betahat_origin"] = replace(
        origin, paths=tuple(files), options=checked.given(), notations=notations
    )
    return source


@dataclass(frozen=True)
class _Files(Partitions):
    schema: pl.Schema
    parts: Sequence[tuple[Callable[[], pl.LazyFrame], int]]  # how to read each, and its height

    @classmethod
    def of(cls, schema: pl.Schema, parts: Iterable[Any]) -> "_Files":
        return cls({name: name for name in schema}, schema, list(parts))

    def empty(self) -> dict[str, Column]:
        return {new: pl.Series(new, [], self.schema[own]) for new, own in self.columns.items()}

    def tasks(self, work: Callable[[Batch], Any]) -> list[Any]:
        from dask import delayed

        columns = self.columns

        def task(load: Callable[[], pl.LazyFrame], height: int, start: int) -> Any:
            chosen = (column_named(own).alias(new) for new, own in columns.items())
            require_height(part := load().select(chosen).collect(), height)
            return work(Batch.of(part, start))

        starts, run = accumulate((height for _, height in self.parts), initial=0), delayed(task)
        return [run(load, height, start) for (load, height), start in zip(self.parts, starts)]


def _on_workers(function: Callable[[Any], Any], files: Iterable[Any]) -> Sequence[Any]:
    return computed(list(map(import_extra("dask", "dask").delayed(function), files)))


def _parquet(files: list[str], partitioned: bool, missing: Any) -> tuple[Source, Origin]:
    schema = parquet.parquet_table(files, partitioned, _on_workers).collect_schema()
    keys = parquet.partition_keys(schema, files[0]) if partitioned else None
    levels: Any = {name: dtype for name, dtype in schema.items() if dtype == pl.Enum}

    def load(file: str, start: int) -> pl.LazyFrame:
        table = parquet.scan_parquet([file], partitioned, keys).slice(start, _PARQUET_ROWS)
        table = table.cast(levels).match_to_schema(schema, extra_columns="ignore")
        return table if missing is None else without_codes(table, missing)

    def height(file: str) -> int:
        return parquet.scan_parquet([file], False).select(pl.len()).collect().item()

    parts = (
        (partial(load, file, start), min(rows - start, _PARQUET_ROWS))
        for file, rows in zip(files, _on_workers(height, files))
        for start in range(0, rows or 1, _PARQUET_ROWS)
    )
    return _Files.of(schema, parts), Origin(index=tuple(parquet.stored_index(files[0])))


def _labelled(files: list[str], options: Mapping[str, Any]) -> tuple[Source, Origin]:
    def outline(file: str) -> tuple[pl.Schema, int, Origin]:
        table = read(file, **options)
        return table.schema, table.height, vars(table)["betahat_origin"]

    def load(file: str) -> pl.LazyFrame:
        return read(file, **options).lazy().match_to_schema(schemas[0])

    schemas, heights, origins = zip(*_on_workers(outline, files))
    return _Files.of(schemas[0], zip((partial(load, f) for f in files), heights)), origins[0]


def _text(files: list[str], options: Mapping[str, Any]) -> tuple[Source, Origin]:
    """Workers read the cells as text. Their types are decided here, from a sample of all files."""

    def outline(file: str) -> tuple[Body, int]:
        body = read_cells(file, **options)
        return replace(body, cells=body.cells.clear()), body.cells.height

    def load(file: str) -> pl.LazyFrame:
        return read_cells(file, **options).cells.lazy()

    bodies, heights = zip(*_on_workers(outline, files))
    first = bodies[0]
    require_same_columns(files, [body.cells.columns for body in bodies])
    source = _Files.of(first.cells.schema, zip((partial(load, f) for f in files), heights))
    conversions, column_notes, notations = {}, dict(first.column_notes), {}
    for name, cells in cells_of(source, source.names).items():
        table, noted, found = typed(replace(first, cells=cells.text.to_frame()))
        column_notes |= {name: noted[name]} if name in noted else {}
        notations[name], kind = found[name], str(kind_of(table[name]))
        conversions[name] = partial(_values, name, kind, found[name], first.spelling)
    notes = tuple(dict.fromkeys(note for body in bodies for note in body.notes))
    runs = tuple(first.runs) if len(bodies) == 1 else ()
    origin = Origin((), notes, column_notes, notations=notations, sheet=first.sheet, runs=runs)
    return source.converted(conversions), origin


def _values(
    name: str, kind: str, notation: Notation, spelling: Spelling, cells: Column, rows: Array
) -> pl.Series:
    if kind == TEXT:
        return as_labels(pl.Series(name, cells), spelling)
    values = parse(name, kind, notation, cells, rows).to_frame()
    return (values if notation.missing is None else without_codes(values, notation.missing))[name]
