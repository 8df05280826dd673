"""Text cells in, numbers out."""

import polars as pl


def convert(
    column: pl.Series, *, decimal: str | None = None, dates: str | None = None, first_row: int = 0
) -> pl.Series:
    """Numbers if every cell is one, else text."""
    numbers = column.cast(pl.Float64, strict=False)
    return numbers if numbers.null_count() == column.null_count() else column
