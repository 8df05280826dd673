"""Months and quarters written without a day, such as 2024-01, Jan 2024 or 2024Q1."""

import re

import polars as pl

YEAR_AND_MONTH = "ym"  # a notation's order of dates
_YEAR = "(?P<year>[12][0-9]{3})"
_NUMBER, _QUARTER = "(?P<month>1[0-2]|0?[1-9])", "[Qq](?P<quarter>[1-4])"
_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAME = f"(?i:(?P<name>{'|'.join(_NAMES)})(?:uary|ruary|ch|il|e|y|ust|t?ember|t|ober)?)"
_SHAPES = [
    *(f"{_YEAR}{rest}" for rest in (f"[-/M]{_NUMBER}", f"[- ]?{_QUARTER}", f"[- ]{_NAME}")),
    *(f"{first}{_YEAR}" for first in (f"{_NUMBER}[-/]", f"{_QUARTER}[- ]?", f"{_NAME}[-., ]*")),
]


def first_days(cells: pl.Series) -> pl.Series:
    """The date on which each cell's month or quarter starts; null where it is neither."""
    cells = cells.str.strip_chars()
    found = [_dates(cells.str.extract_groups(f"^{shape}$").struct.unnest()) for shape in _SHAPES]
    return pl.select(pl.coalesce(found)).to_series().alias(cells.name)


def _dates(parts: pl.DataFrame) -> pl.Series:
    if "name" in parts:
        month = pl.col("name").str.to_lowercase().cast(pl.Enum(_NAMES)).to_physical() + 1
    elif "quarter" in parts:
        month = 3 * pl.col("quarter").cast(int) - 2
    else:
        month = pl.col("month").cast(int)
    return parts.select(pl.date(pl.col("year").cast(int), month, 1)).to_series()


def are_months(cells: pl.Series) -> bool:
    """Whether every cell is one. 2010-11 beside 2011-12 is more likely a pair of years."""
    if not len(cells) or not re.search(_YEAR, cells[0]):  # spares labels some milliseconds
        return False
    if first_days(cells.head(1)).has_nulls():
        return False
    days = first_days(cells.unique())
    return not days.has_nulls() and not (days.dt.month() == (days.dt.year() + 1) % 100).all()
