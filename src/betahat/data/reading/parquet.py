"""Parquet files and folders."""

import json
import re
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from typing import Any

import polars as pl

STREAM_PARQUET_ABOVE = 400_000_000  # bytes, as doubles
_UNNAMED_INDEX = r"^__(index_level_\d+|null_dask_index)__$"


def read_parquet(
    files: dict[str, Any], partitioned: bool, may_stream: bool
) -> pl.DataFrame | pl.LazyFrame:
    contents = list(files.values())
    table = scan_parquet(contents, partitioned)
    # Polars would lose the zeros of a key such as store=007.
    if partitioned and (padded := set(re.findall(r"([^/\\]+)=0\d+[/\\]", "/".join(contents)))):
        keys = {n: t for n, t in table.collect_schema().items() if f"{n}=" in contents[0]}
        table = scan_parquet(contents, True, hive_schema=keys | dict.fromkeys(padded, pl.String))
    table = table.select(pl.exclude(_UNNAMED_INDEX))
    schema = table.collect_schema()
    table = table.cast(_levels(contents, [n for n, t in schema.items() if t == pl.Categorical]))
    if (
        may_stream
        and table.select(pl.len()).collect().item() * len(schema) * 8 > STREAM_PARQUET_ABOVE
    ):
        return table
    return table.collect()


def scan_parquet(contents: list[Any], partitioned: bool, **options: Any) -> pl.LazyFrame:
    return pl.scan_parquet(contents, glob=False, hive_partitioning=partitioned, **options)


def stored_index(content: str | bytes) -> list[str]:
    """The columns that were a pandas frame's index."""
    about = json.loads(pl.read_parquet_metadata(content).get("pandas", "{}"))
    return [name for name in about.get("index_columns", ()) if isinstance(name, str)]


def _levels(contents: list[Any], names: list[str]) -> dict[Any, pl.Enum]:
    """The order of pandas' categories and R's levels, which Arrow can read and Polars cannot."""
    if not names or not find_spec("pyarrow"):
        return {}
    from pyarrow import BufferReader, parquet

    found: dict[str, dict[tuple[str, ...], None]] = {}
    for content in contents:
        with parquet.ParquetFile(
            content if isinstance(content, str) else BufferReader(content)
        ) as file:
            # Polars marks its own categories, which have no order.
            ordered = [n for n in names if "_PL_" not in str(file.schema_arrow.field(n).metadata)]
            for batch in file.iter_batches(2**22, columns=ordered):
                for name in ordered:
                    found.setdefault(name, {})[tuple(batch[name].dictionary.to_pylist())] = None
    return {name: common_order(orders) for name, orders in found.items()}


def common_order(orders: Iterable[Sequence[str]]) -> pl.Enum:
    """One type for files that each have their own categories: sorted if each file's are."""
    orders = sorted(orders, key=len, reverse=True)
    levels = list(dict.fromkeys(level for order in orders for level in order))
    return pl.Enum(sorted(levels) if all(list(o) == sorted(o) for o in orders) else levels)
