"""What a column holds, and its values as a model takes them."""

import numpy as np
import polars as pl

from betahat.data.reading.cells import Spelling, read_column
from betahat.data.sources.frames import Column, spelt_as_levels
from betahat.errors import BetahatError

NUMBER, DATE, LOGICAL, TEXT = "number", "date", "logical", "text"
_KINDS = {
    pl.Boolean: LOGICAL,
    **dict.fromkeys([pl.Date, pl.Datetime], DATE),
    **dict.fromkeys([pl.String, pl.Categorical, pl.Enum], TEXT),
    **dict.fromkeys([pl.Float64, pl.Int64, pl.Duration, pl.Null], NUMBER),
}
_A_DAY = {"ms": 864e5, "us": 864e8, "ns": 864e11}


def kind_of(column: Column) -> str | None:
    """None for what no model can use, such as lists."""
    if isinstance(column, np.ndarray):
        return NUMBER
    dtype = column.dtype
    return _KINDS.get(type(dtype)) or (NUMBER if dtype.is_numeric() else None)


def is_string(column: Column) -> bool:
    return isinstance(column, pl.Series) and isinstance(column.dtype, pl.String)


def is_single_precision(column: Column) -> bool:
    if isinstance(column, np.ndarray):
        return column.itemsize == 4 and column.dtype.kind == "f"
    return isinstance(column.dtype, pl.Float32)


def as_kind(column: Column, kind: str, name: str, first_row: int = 0) -> Column:
    """Text as a Series; all else as doubles, with NaN for missing and dates as days since 1970."""
    if kind == TEXT:
        if isinstance(column, pl.Series) and kind_of(column) == TEXT:
            return column
        return spelt_as_levels(column)
    if isinstance(column, np.ndarray):
        return column.astype(float, copy=False)
    dtype = column.dtype
    if isinstance(dtype, pl.Float64) or (isinstance(dtype, pl.Int64) and kind != DATE):
        return column.to_numpy().astype(float, copy=False)
    if kind_of(column) == TEXT:
        rows = range(first_row, first_row + len(column))
        column = read_column(column.cast(pl.String).alias(name), Spelling(), rows).values
    require_kind(column, kind, name)
    if column.null_count() == len(column):
        return np.full(len(column), np.nan)
    if kind == DATE or isinstance(dtype, pl.Duration):
        a_day = _A_DAY.get(getattr(column.dtype, "time_unit", ""), 1)
        return column.to_physical().cast(pl.Float64).to_numpy() / a_day
    return column.cast(pl.Float64).to_numpy()


def is_like(column: Column, kind: str) -> bool:
    """Whether a column can stand for numbers, dates or Booleans. 2025 is not a date."""
    found = kind_of(column)
    return found == kind or {found, kind} == {NUMBER, LOGICAL}


def require_kind(column: Column, kind: str, name: str) -> Column:
    if is_like(column, kind) or not len(values := pl.Series(column, nan_to_null=True).drop_nulls()):
        return column
    hint = " Give dates, as in '2025-01-31'." if kind == DATE else ""
    raise BetahatError(f"Column '{name}' should hold {kind} values, but has '{values[0]}'.{hint}")
