"""The step of a column of times, and the times that follow. Each function takes distinct times,
in order, and gives None where they have no regular step."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from betahat.data.sources.kinds import NUMBER
from betahat.errors import count, listing
from betahat.formula.functions.entry import CALENDAR
from betahat.formula.levels import Levels
from betahat.numerics.block import Array

DAY = 86_400_000  # times are whole milliseconds
_CLOCK = {"day": DAY, "hour": 3_600_000, "minute": 60_000, "second": 1000, "millisecond": 1}
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_DAYS = {"week": 7, "day": 1}
STEPS = ("hour", "day", "business day", "week", "month", "quarter", "year")
_BUSINESS_DAYS = np.arange(7) < 5
_MOST_ASTRAY = 6  # days from its place in the month, for a date that a holiday has moved


class Following(NamedTuple):
    times: Array
    step: str  # in words, as in "1 month"
    notes: Sequence[str] = ()


def _lattice(places: Array, natural: Sequence[int] = ()) -> tuple[int, int] | None:
    """The step of these whole numbers, and the last of them on it. A step must be a third of the
    gaps, and fit nine in ten of the numbers; a `natural` one need only fit them all."""
    gaps, counts = np.unique(np.diff(places), return_counts=True)
    for j in (-counts).argsort(kind="stable"):
        if 3 * counts[j] < counts.sum() or gaps[0] <= 0:
            break
        step = int(gaps[j])
        phases, shares = np.unique(places % step, return_counts=True)
        if shares.max() >= 0.9 * len(places):
            phase = int(phases[shares.argmax()])
            return step, phase + (int(places[-1]) - phase + step // 2) // step * step
    fitting = (step for step in natural if len(gaps) and gaps[0] and not (gaps % step).any())
    return next(((step, int(places[-1])) for step in fitting), None)


def _after(step: int, last: int, periods: int) -> Array:
    return last + step * np.arange(1, periods + 1)


def _in_words(step: int, units: dict[str, int]) -> str:
    return next(count(step // size, unit) for unit, size in units.items() if step % size == 0)


def following_numbers(
    values: Array, periods: int, step: float | None = None, are_years: bool = False
) -> Following | None:
    if step:
        times = values[-1] + step * np.arange(1, periods + 1)
    elif not (values % 1).any():
        if not (found := _lattice(values.astype(np.int64), [1] if are_years else [])):
            return None
        step, times = found[0], _after(*found, periods).astype(float)
    elif len(values) > 1:
        # Such as months, as years to two decimals.
        places = np.append(0, np.rint(np.diff(values) / np.diff(values).min()).cumsum())
        step = (values[-1] - values[0]) / places[-1]
        start, nearest = values[0], round(1 / step)
        if nearest and abs(values * nearest - np.rint(values * nearest)).max() < 0.07:
            step, start = 1 / nearest, np.rint(start * nearest) / nearest
        if abs(start + step * places - values).max() > 0.07 * step or places[-1] > 3 * len(values):
            return None
        times = start + step * (places[-1] + np.arange(1, periods + 1))
    else:
        return None
    return Following(times, Levels(NUMBER, ()).spelling(float(f"{step:.4g}") if step % 1 else step))


def following_times(
    times: Array, periods: int, step: str | float | None = None
) -> Following | None:
    """`step` is one of STEPS, or a number of days. Without it, it is the times' own."""
    days, clock = np.divmod(times, DAY)
    if step == "hour" or isinstance(step, int | float):
        size = _CLOCK["hour"] if isinstance(step, str) else max(round(step * DAY), 1)
        return Following(_after(size, times[-1], periods), _in_words(size, _CLOCK))
    if step is None and np.ptp(clock) and (found := _by_the_clock(times, periods)):
        return found
    if step:
        found = _by_given_step(np.unique(days), periods, step)
    elif not np.diff(days).all() or not (found := _by_the_calendar(days, periods)):
        return None
    return found._replace(times=found.times * DAY + np.sort(clock)[len(clock) // 2])


def _by_the_clock(times: Array, periods: int) -> Following | None:
    if not (found := _lattice(times)):
        return None
    step, (days, clock) = found[0], np.divmod(times, DAY)
    plain = Following(_after(*found, periods), _in_words(step, _CLOCK))
    if DAY % step or (clock % step != clock[0] % step).any():
        return plain
    # Only on the days and at the hours that the data has, such as a shop's.
    days, hours = np.unique(days), np.arange(clock[0] % step, DAY, step)
    if len(open_hours := hours[(hours >= clock.min()) & (hours <= clock.max())]) <= 0.8 * len(
        hours
    ):
        hours = open_hours
    if not (later := _by_the_calendar(days, periods // len(hours) + 1)):
        return plain
    every = np.add.outer(np.append(days[-1], later.times) * DAY, hours).ravel()
    return Following(every[every > times[-1]][:periods], plain.step, later.notes)


def _by_the_calendar(days: Array, periods: int) -> Following | None:
    months, (astray, day_of) = _months(days), _place_in_month(days)
    monthly = _lattice(months, list(_MONTHS.values())) if astray <= _MOST_ASTRAY else None
    if not monthly or astray:
        if (weekdays := _weekdays(days)) is not None and (
            found := _by_weekdays(days, periods, weekdays)
        ):
            return found
        if daily := _lattice(days, [7]):
            return Following(_after(*daily, periods), _in_words(daily[0], _DAYS))
    if not monthly:
        return None
    notes = ["The dates move a little within the month; the forecast's do not."] if astray else []
    return Following(day_of(_after(*monthly, periods)), _in_words(monthly[0], _MONTHS), notes)


def _by_given_step(days: Array, periods: int, step: str) -> Following:
    if step in _DAYS:
        return Following(_after(_DAYS[step], days[-1], periods), f"1 {step}")
    if step in _MONTHS:
        astray, day_of = _place_in_month(days)
        day_of = _place_in_month(days[-1:])[1] if astray else day_of
        return Following(day_of(_after(_MONTHS[step], _months(days)[-1], periods)), f"1 {step}")
    return _on_weekdays(days[-1], periods, _BUSINESS_DAYS)


def _months(days: Array) -> Array:
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


def _first_days(months: Array) -> Array:
    return months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)


def _place_in_month(days: Array) -> tuple[float, Callable[[Array], Array]]:
    """The rule that best gives each month's date, after the furthest that one strays from it."""

    def numbered(day: int) -> Callable[[Array], Array]:
        return lambda months: np.minimum(_first_days(months) + day, _first_days(months + 1)) - 1

    def rolled(day: int, roll: str, to: Array = _BUSINESS_DAYS) -> Callable[[Array], Array]:
        def rule(months: Array) -> Array:
            dates = numbered(day)(months).astype("datetime64[D]")
            return np.busday_offset(dates, 0, roll, to.tolist()).astype(np.int64)  # type: ignore[call-overload]

        return rule

    rules = [*map(numbered, (31, *range(1, 31))), rolled(1, "forward"), rolled(31, "backward")]
    if len(set(np.diff(days).tolist())) > 1:  # at equal gaps, four weeks is the plainer reading
        weekday = np.arange(7) == (days[-1] + 3) % 7
        rules += [rolled(day, "forward", weekday) for day in (1, 8, 15, 22)]
        rules.append(rolled(31, "backward", weekday))
    if not np.diff(months := _months(days)).all():
        return np.inf, rules[0]
    best = min(rules, key=lambda rule: abs(rule(months) - days).sum())
    return abs(best(months) - days).max(), best


def _weekdays(days: Array) -> Array | None:
    """The days of the week that the data keeps to, if it has plainly skipped the others."""
    counts = np.bincount((days + 3) % 7, minlength=7)  # 1970 began on a Thursday
    kept = counts > counts.max() / 10
    span = 7 if (kept == _BUSINESS_DAYS).all() else 20
    return kept if 1 < kept.sum() < 7 and np.ptp(days) >= span else None


def _by_weekdays(days: Array, periods: int, weekdays: Array) -> Following | None:
    dates = days[weekdays[(days + 3) % 7]].astype("datetime64[D]")
    gaps = np.busday_count(dates[:-1], dates[1:], weekdays.tolist())
    return _on_weekdays(days[-1], periods, weekdays) if np.mean(gaps == 1) > 0.5 else None


def _on_weekdays(last: int, periods: int, weekdays: Array) -> Following:
    steps = np.arange(1, periods + 1)
    dates = np.busday_offset(np.datetime64(int(last), "D"), steps, "backward", weekdays.tolist())
    names = listing(name for name, kept in zip(CALENDAR["weekday"], weekdays) if kept)
    step = "1 business day" if (weekdays == _BUSINESS_DAYS).all() else "1 day"
    return Following(dates.astype(np.int64), step, [f"The dates are every {names}, holidays too."])
