"""Parquet files and folders."""

from typing import Any

import polars as pl

STREAM_PARQUET_ABOVE = 400_000_000  # bytes, as doubles


def read_parquet(
    files: dict[str, Any], partitioned: bool, may_stream: bool
) -> pl.DataFrame | pl.LazyFrame:
    table = pl.scan_parquet(list(files.values()), glob=False, hive_partitioning=partitioned)
    if may_stream:
        size = table.select(pl.len()).collect().item() * table.collect_schema().len() * 8
        if size > STREAM_PARQUET_ABOVE:
            return table
    return table.collect()
