"""Batches of rows in, a file out."""

import sys
from collections.abc import Iterable

import polars as pl

from betahat.files import PathLike, replacing


def write(
    batches: Iterable[pl.DataFrame], path: PathLike | None, inputs: Iterable[PathLike] = ()
) -> None:
    """Write the rows as CSV."""
    table = pl.concat(batches)
    if path is None:
        sys.stdout.write(table.write_csv())
        return
    with replacing(path, inputs) as scratch:
        table.write_csv(scratch)
