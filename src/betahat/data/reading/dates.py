"""Dates and times in their usual spellings."""

import re

import polars as pl

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
_SHAPES = [
    "[0-9]{4}(?P<a>[-/.])[0-9]{1,2}(?P<b>[-/.])[0-9]{1,2}",
    "[0-9]{1,2}(?P<a>[-/.])[0-9]{1,2}(?P<b>[-/.])" + _YEAR,
    "[0-9]{1,2}(?P<a>[-/. ]{1,2})" + _MONTH + "(?P<b>[-/., ]{1,2})" + _YEAR,
    _MONTH + "(?P<a>[-/. ]{1,2})[0-9]{1,2}(?P<b>[-/., ]{1,2})" + _YEAR,
]
_FORMATS = [
    {"ymd": "%Y{a}%m{b}%d"},
    {"dmy": "%d{a}%m{b}{y}", "mdy": "%m{a}%d{b}{y}"},
    {"named": "%d{a}%B{b}{y}"},
    {"named": "%B{a}%d{b}{y}"},
]
_TIME = "(?:(?P<gap>T|,? )[0-9]{1,2}:[0-9]{2}.*)?$"
_CLOCKS = ["%H:%M:%S%.f", "%H:%M", "%H:%M:%S%.f%#z", "%H:%M%#z", "%I:%M:%S %p", "%I:%M %p"]

DATE = re.compile("^(?:" + re.sub(r"\?P<\w+>", "?:", "|".join(_SHAPES) + ")" + _TIME))


def parse_dates(cells: pl.Series, example: str) -> dict[str, pl.Series]:
    """The cells as dates spelled like `example` (null where not), for each order that it allows."""
    matches = (re.match(shape + _TIME, example) for shape in _SHAPES)
    found, formats = next(pair for pair in zip(matches, _FORMATS) if pair[0])
    parts = found.groupdict() if found else {}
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


_DAY = 86_400_000_000
_YEAR_1000 = -354_285 * _DAY
