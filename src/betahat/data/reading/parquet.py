"""Parquet files and folders."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import polars as pl

STREAM_PARQUET_ABOVE = 400_000_000  # bytes, as doubles
_UNNAMED_INDEX = r"^__(index_level_\d+|null_dask_index)__$"


def read_parquet(
    files: dict[str, Any], partitioned: bool, may_stream: bool
) -> pl.DataFrame | pl.LazyFrame:
    table = parquet_table(list(files.values()), partitioned)
    if may_stream:
        size = table.select(pl.len()).collect().item() * table.collect_schema().len() * 8
        if size > STREAM_PARQUET_ABOVE:
            return table
    return table.collect()


def parquet_table(contents: list[Any], partitioned: bool, each: Any = map) -> pl.LazyFrame:
    """The files as one table. `each` applies a function to every file."""
    table = scan_parquet(contents, partitioned)
    schema = table.collect_schema()
    # Polars would lose the zeros of a key such as store=007.
    if partitioned and (padded := re.findall(r"([^/\\]+)=0\d+[/\\]", "/".join(contents))):
        keys = partition_keys(schema, contents[0]) | dict.fromkeys(padded, pl.String)
        table = scan_parquet(contents, True, keys)
    names = [name for name, dtype in schema.items() if dtype == pl.Categorical]
    if names and find_spec("pyarrow"):
        found = [pair for file in each(partial(_levels, names), contents) for pair in file]
        table = table.cast({n: common_order(o for m, o in found if m == n) for n in dict(found)})
    return table.select(pl.exclude(_UNNAMED_INDEX))


def scan_parquet(contents: list[Any], partitioned: bool, keys: Any = None) -> pl.LazyFrame:
    return pl.scan_parquet(contents, glob=False, hive_partitioning=partitioned, hive_schema=keys)


def partition_keys(schema: pl.Schema, path: str) -> dict[str, Any]:
    return {name: dtype for name, dtype in schema.items() if f"{os.sep}{name}=" in path}


def stored_index(content: str | bytes) -> list[str]:
    """The columns that were a pandas frame's index."""
    about = json.loads(pl.read_parquet_metadata(content).get("pandas", "{}"))
    return [name for name in about.get("index_columns", ()) if isinstance(name, str)]


def _levels(names: list[str], content: str | bytes) -> list[tuple[str, list[str]]]:
    """The order of pandas' categories and R's levels, which Arrow can read and Polars cannot."""
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(content if isinstance(content, str) else pa.BufferReader(content)) as file:
            # Polars marks its own categories, which have no order.
            coded = (f for f in file.schema_arrow if pa.types.is_dictionary(f.type))
            names = [f.name for f in coded if f.name in names and "_PL_" not in str(f.metadata)]
            batches = file.iter_batches(2**22, columns=names)
            return [(n, batch[n].dictionary.to_pylist()) for batch in batches for n in names]
    except pa.ArrowException as error:
        raise OSError(str(error)) from None


def common_order(orders: Iterable[Sequence[str]]) -> pl.Enum:
    """One type for files that each have their own categories: sorted if each file's are."""
    orders = sorted(orders, key=len, reverse=True)
    levels = list(dict.fromkeys(level for order in orders for level in order))
    return pl.Enum(sorted(levels) if all(list(o) == sorted(o) for o in orders) else levels)
