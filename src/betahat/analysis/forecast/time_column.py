"""Which predictor is time, and its values in the periods to come."""

import re
from collections.abc import Callable, Collection
from numbers import Real

import numpy as np
import polars as pl

from betahat.analysis.forecast.steps import (
    DAY,
    STEPS,
    Following,
    following_numbers,
    following_times,
)
from betahat.data.sources.frames import Names
from betahat.data.sources.kinds import DATE, NUMBER, TEXT, as_kind
from betahat.errors import Ambiguous, BetahatError, NotAvailable, listing, require_choice
from betahat.formula.rows import Rows
from betahat.numerics.block import Array

_TIME_NAMES = re.compile(r"(.*[\W_])?(year|yr|fy)|t|time|period|trend", re.IGNORECASE)
_YEARS = 1800, 2200
_LAST_DAY = 2_932_896  # of the year 9999


def find_time(rows: Rows, time: str | None, given: Collection[str]) -> str:
    """The one that is named; or a date; or a year; or a number that counts the rows. Of several,
    those that are `given` in the new rows are taken to be other predictors."""
    design = rows.design
    if time is not None:
        name = Names(design.predictors, "predictor").find(str(time))
        if design.kinds[name] not in (DATE, NUMBER):
            raise BetahatError(
                f"time must hold dates or numbers, but {name} is {design.kinds[name]}."
            )
        return name
    ranges = dict(zip(design.numeric_predictors, rows.census.ranges.T.tolist()))

    def is_whole(name: str) -> bool:
        return design.kinds[name] == NUMBER and not any(end % 1 for end in ranges[name])

    def is_year(name: str) -> bool:
        low, high = ranges[name]
        is_named = design.kinds[name] == NUMBER and _TIME_NAMES.fullmatch(name)
        return bool(is_named) or (is_whole(name) and _YEARS[0] <= low < high <= _YEARS[1])

    def is_counter(name: str) -> bool:
        low, high = ranges[name]
        if not is_whole(name) or not rows.census.used <= high - low + 1 <= 2 * rows.census.used:
            return False
        values = rows.gather(lambda chunk: np.asarray(chunk.among_kept(chunk.columns[name])))
        return len(np.unique(values)) == rows.census.used

    tests: list[Callable[[str], bool]] = [lambda n: design.kinds[n] == DATE, is_year, is_counter]
    for is_time in tests:
        found = list(filter(is_time, design.numeric_predictors))
        if len(found := [name for name in found if name not in given] or found) == 1:
            return found[0]
        if found:
            message = f"Time could be {listing(found)}. Name it, as in time='{found[0]}'."
            raise Ambiguous(message, "time", found)
    texts = [name for name in design.predictors if design.kinds[name] == TEXT]
    hint = f" Text that is not read as dates, as in {texts[0]}, is a factor." if texts else ""
    raise NotAvailable(
        f"forecast() continues a date, a year or a count of periods, and '{design.formula}' has "
        "none. Put one in the formula, as in 'sales ~ date + month(date)', or name it with time=. "
        f"For other new rows, use fit.predict().{hint}"
    )


def as_times(name: str, values: Array, dtype: pl.DataType) -> pl.Series:
    """From a design's numbers, in which dates are days, to a column like the user's."""
    if dtype.is_temporal():
        moments = pl.Series(name, np.rint(values * DAY).astype(np.int64)).cast(pl.Datetime("ms"))
        return moments.cast(pl.Datetime if (values % 1).any() and dtype == pl.Date else dtype)
    is_whole = not (values % 1).any() and abs(values).max() < 2**53
    return pl.Series(name, values).cast(pl.Int64 if is_whole else pl.Float64)


def as_numbers(times: pl.Series) -> Array:
    return np.asarray(as_kind(times, DATE if times.dtype.is_temporal() else NUMBER, times.name, 0))


def continued(
    times: pl.Series, periods: int, step: str | float | None
) -> tuple[pl.Series, Following]:
    """The periods after these distinct times, which are in order."""
    name, is_date = times.name, times.dtype.is_temporal()
    if isinstance(step, str) and is_date:
        require_choice("step", step, STEPS)
    elif step is not None:
        if not isinstance(step, Real) or not 0 < step < 1e6:
            raise BetahatError(
                f"step must be a positive number, in {name}'s units, not {step!r:.60}."
            )
        step = float(step)
    if is_date:
        return _continued_dates(times, periods, step)
    assert not isinstance(step, str)
    values = as_numbers(times)
    _require_no_date_codes(name, values)
    are_years = _YEARS[0] <= values[0] and values[-1] <= _YEARS[1]
    found = following_numbers(values, periods, step, are_years) or _refuse(name, "1", ())
    return as_times(name, found.times, times.dtype), found


def _continued_dates(
    times: pl.Series, periods: int, step: str | float | None
) -> tuple[pl.Series, Following]:
    name, zone = times.name, getattr(times.dtype, "time_zone", None)
    # Days and months go by the local calendar; hours go on through a change of the clocks.
    by_day = step != "hour" and (step is not None or times.dt.date().is_unique().all())
    is_local = zone is not None and by_day
    moments = (times.dt.replace_time_zone(None) if is_local else times).dt.epoch("ms").to_numpy()
    found = following_times(np.unique(moments), periods, step) or _refuse(name, "'month'", STEPS)
    if not 0 < found.times[-1] - moments[-1] <= (_LAST_DAY + 1) * DAY - 1 - moments[-1]:
        raise BetahatError(f"{periods:,} steps of {found.step} go past the year 9999.")
    if not is_local:
        return as_times(name, found.times / DAY, times.dtype), found
    local = as_times(name, found.times / DAY, pl.Datetime("us"))
    # A midnight that the clocks skip becomes the hour after it.
    zoned, later = (
        each.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        for each in (local, local.dt.offset_by("1h"))
    )
    return zoned.fill_null(later).cast(times.dtype), found


def _refuse(name: str, example: str, choices: tuple[str, ...]) -> Following:
    message = f"{name} has no regular step to continue. Give one, as in step={example}."
    raise Ambiguous(message, "step", choices)


def _require_no_date_codes(name: str, values: Array) -> None:
    """After 202412 comes 202501, and after the quarter 2024.4 comes 2025.1, which no step gives."""
    codes = (values, 100, 53), (values // 100, 100, 12), (values, 10, 4), (values * 10, 10, 4)
    for numbers, base, parts in codes:
        years, part = np.divmod(numbers.round(6), base)
        is_year = _YEARS[0] <= years[0] and years[-1] <= _YEARS[1]
        if is_year and np.isin(part, range(1, parts + 1)).all():
            raise BetahatError(
                f"{name} holds dates written as numbers, such as {values[-1]:.10g}, whose steps "
                "are uneven. Make it a column of dates, and fit again."
            )
