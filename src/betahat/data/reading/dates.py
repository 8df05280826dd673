"""Dates and times in their usual spellings."""

import re
from itertools import pairwise

import polars as pl

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
_WEEKDAY = "(?:(?i:mon|tue|wed|thu|fri|sat|sun)[A-Za-z]{0,6},? )?"
# Each shape of a date, and its format for each order of the day and the month that it allows.
_SHAPES = {
    "[0-9]{4}(?P<a>[-/.])[0-9]{1,2}(?P<b>[-/.])[0-9]{1,2}": {"ymd": "%Y{a}%m{b}%d"},
    "[0-9]{4}(?P<a>[年년] ?)[0-9]{1,2}(?P<b>[月월] ?)[0-9]{1,2}(?P<c>[日일])": {
        "ymd": "%Y{a}%m{b}%d{c}"
    },
    "[0-9]{1,2}(?P<a>[-/.])[0-9]{1,2}(?P<b>[-/.])" + _YEAR: {
        "dmy": "%d{a}%m{b}{y}",
        "mdy": "%m{a}%d{b}{y}",
    },
    "[0-9]{1,2}(?P<a>[-/. ]{0,2})" + _MONTH + "(?P<b>[-/., ]{0,2})" + _YEAR: {
        "named": "%d{a}%B{b}{y}"
    },
    _MONTH + "(?P<a>[-/. ]{1,2})[0-9]{1,2}(?P<b>[-/., ]{1,2})" + _YEAR: {"named": "%B{a}%d{b}{y}"},
}
_TIME = "(?:(?P<gap>T|,? )[0-9]{1,2}:[0-9]{2}.*)?$"
_CLOCKS = ["%H:%M:%S%.f", "%H:%M", "%H:%M:%S%.f%#z", "%H:%M%#z", "%I:%M:%S %p", "%I:%M %p"]
_DAY = 86_400_000_000  # microseconds
_YEAR_1000 = -354_285 * _DAY

# Any of the shapes, without the groups' names, which a pattern may not repeat.
DATE = re.compile(f"^{_WEEKDAY}(?:" + re.sub(r"\?P<\w+>", "?:", "|".join(_SHAPES) + ")" + _TIME))


def parse_dates(cells: pl.Series, example: str) -> dict[str, pl.Series]:
    """The cells as dates spelled like `example` (null where not), for each order that it allows."""
    if (dayless := re.sub("^" + _WEEKDAY, "", example)) != example:
        cells, example = cells.str.replace("^" + _WEEKDAY, ""), dayless
    for shape, formats in _SHAPES.items():
        if found := re.match(shape + _TIME, example):
            return _readings(cells, formats, found.groupdict())
    raise AssertionError("the example must match DATE")


def wraps_century(dates: pl.Series, example: str) -> bool:
    """Whether two-digit years were torn apart, as 68 and 70 are when read as 2068 and 1970."""
    if re.search("[0-9]{4}", example.split(":")[0]):
        return False
    years = dates.dt.year().drop_nulls().unique().sort().to_list()
    return any(b - a > 100 - (years[-1] - years[0]) for a, b in pairwise(years))


def _readings(
    cells: pl.Series, formats: dict[str, str], parts: dict[str, str]
) -> dict[str, pl.Series]:
    year = "%y" if len(parts.get("year", "")) == 2 else "%Y"
    return {
        order: _parse(cells, day.format(y=year, **parts), parts["gap"])
        for order, day in formats.items()
    }


def _parse(cells: pl.Series, day: str, gap: str | None) -> pl.Series:
    timed = [day + (gap or " ") + clock for clock in _CLOCKS]
    moments = pl.repeat(None, len(cells), dtype=pl.Datetime("us"), eager=True).alias(cells.name)
    for spelling in [*timed, day] if gap else [day, *timed]:
        parsed = cells.str.to_datetime(spelling, time_unit="us", strict=False, cache=not gap)
        moments = moments.fill_null(parsed.dt.replace_time_zone(None))
        if moments.null_count() == cells.null_count():
            break
    # %Y would take the 24 of 1/2/24 as the year 24.
    moments = moments.set(moments.cast(pl.Int64) < _YEAR_1000, None)
    return moments.cast(pl.Date) if (moments.cast(pl.Int64) % _DAY == 0).all() else moments
