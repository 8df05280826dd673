"""A path in, a table out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from betahat.errors import BetahatError
from betahat.files import PathLike


@dataclass(frozen=True)
class Origin:
    """Where a table came from, and what reading it skipped or converted."""

    paths: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    column_notes: Mapping[str, str] = field(default_factory=dict)


def read(path: PathLike, **options: Any) -> pl.DataFrame:
    """Read a CSV or Parquet file."""
    name = str(path)
    try:
        if name.endswith(".parquet"):
            table = pl.read_parquet(name)
        else:
            table = pl.read_csv(name, infer_schema_length=None, null_values="NA")
    except (OSError, pl.exceptions.PolarsError) as error:
        raise unreadable(error) from None
    table.betahat_origin = Origin((name,))  # type: ignore[attr-defined]
    return table


def scan(path: PathLike, **options: Any) -> pl.DataFrame | pl.LazyFrame:
    """As `read`, but lazy for a large input."""
    return read(path, **options)


def unreadable(error: Exception) -> BetahatError:
    """A failure met while reading."""
    return BetahatError(f"Cannot read the data: {error}")
