"""Whether errors are related: between neighbouring rows, in date order, or by a season."""

import calendar
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.analysis.diagnostics import remedies
from betahat.analysis.diagnostics.evidence import Evidence
from betahat.analysis.diagnostics.verdict import OK, Check, Remedy, Test, clearest
from betahat.analysis.wording.names import response_name
from betahat.data.sources.kinds import DATE
from betahat.formula.chunk import Chunk
from betahat.formula.functions.entry import CALENDAR
from betahat.models.fit import Fit
from betahat.models.row_values import RowStatistics
from betahat.numerics.block import Array
from betahat.numerics.durbin_watson import durbin_watson_p

MOST_DATED_ROWS = 100_000  # the earliest, which are put in date order
_CORRELATIONS, _SHARES = (0.1, 0.2), (0.01, 0.05)  # for a caution, and for a violation
# A cycle must come round again before it can be told from a curve.
_LEAST_DAYS = {"month": 540, "weekday": 13}


class _Dated(NamedTuple):
    """Mergeable."""

    series: Array  # date, row and residual, in date order
    periods: dict[str, Array]  # for each month, or each day: its rows, and their residuals' sum

    def merge(self, later: "_Dated") -> "_Dated":
        periods = {name: sums + later.periods[name] for name, sums in self.periods.items()}
        return _Dated(_earliest(np.hstack([self.series, later.series])), periods)


def _earliest(series: Array) -> Array:
    return series.take(series[0].argsort(kind="stable")[:MOST_DATED_ROWS], axis=1)


def _dated(evidence: Evidence, date: str) -> _Dated:
    span, unit = np.ptp(evidence.fit.range_of(date)), evidence.unit
    cycles = [name for name, days in _LEAST_DAYS.items() if span >= days]

    length = 84 * min(int(span) // 84 + 2, 1000)  # whole years of months, and whole weeks

    def summarise(found: RowStatistics) -> _Dated:
        days, e = (
            np.asarray(found.chunk.among_kept(found.chunk.columns[date])),
            found.weighted / unit,
        )
        whole = np.floor(np.nan_to_num(days)).astype(np.int64)
        months = whole.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
        places = {
            "month": months % length,
            "weekday": (whole + 3) % length,
        }  # 1970 began on a Thursday
        periods = {
            name: np.array([np.bincount(places[name], x, length) for x in (None, e)])
            for name in cycles
        }
        return _Dated(_earliest(np.array([days, found.row, e])), periods)

    return evidence.fit.fold_rows("check()", summarise, _Dated.merge)


def independence(evidence: Evidence) -> Check:
    fit, sums = evidence.fit, evidence.sums
    usual = evidence.durbin_watson("Durbin-Watson", sums.steps / sums.powers[2], evidence.n, None)
    if fit.absorbed:
        return _within_groups(fit, usual)
    if dates := [name for name in fit.design.predictors if fit.design.kinds[name] == DATE]:
        return _over_time(evidence, dates[0], usual)
    if usual.verdict(*_CORRELATIONS) == OK:
        finding = usual.all_clear("that the errors of neighbouring rows are related")
        return Check("independence", OK, f"{finding} This depends on the order of the rows.", usual)
    if _is_sorted_by_response(fit):
        finding = (
            f"The rows are sorted by {response_name(fit.design)}, which makes neighbours' errors "
            "alike whatever the model. So their independence was not judged."
        )
        return Check("independence", OK, finding, Test("not judged"), usual, remark=True)
    return _by_row(fit, usual, usual)


def _within_groups(fit: Fit, test: Test) -> Check:
    """Absorbing makes a group's errors sum to zero, which raises the statistic. So it has no
    p-value, but the usual one is an upper bound where the correlation is positive."""
    usual, bound = Test(test.name, test.statistic), test._replace(name=f"{test.name} (p at most)")
    if test.size <= 0 or test.verdict(*_CORRELATIONS) == OK:
        finding = "There is no clear sign that neighbouring rows have similar errors."
        return Check("independence", OK, finding, usual)
    remedy = remedies.cluster(fit.design.nodes[fit.design.absorbed[0][0]].names()[0])
    finding = "Neighbouring rows tend to have similar errors"
    return _related(fit, finding, bound, usual, remedy, ("HAC", "CR1", "CR2"))


def _over_time(evidence: Evidence, date: str, usual: Test) -> Check:
    fit, dated = evidence.fit, _dated(evidence, date)
    days, rows, e = dated.series
    gaps, moves = np.diff(days), np.diff(rows)
    is_sorted = bool((moves[gaps > 0] > 0).all() or (moves[gaps > 0] < 0).all())
    statistic, order = np.sum(np.diff(e) ** 2) / (e @ e), rows.argsort().argsort()
    in_time = evidence.durbin_watson("Durbin-Watson in date order", statistic, len(e), order)
    seasons = {
        name: _repeats(name, sums, evidence.n)
        for name, sums in dated.periods.items()
        if name == "month" or gaps[gaps > 0].min(initial=7) < 7  # else weekdays mean nothing
    }
    seasons = {name: test for name, test in seasons.items() if test.exists}
    is_shared = np.mean(gaps == 0) > 0.5 and np.count_nonzero(gaps) >= 10
    tests = len(seasons) + (1 if is_sorted else 2) + int(is_shared)
    seasons = {name: test.among(tests) for name, test in seasons.items()}
    in_time, by_row = in_time.among(tests), usual.among(tests)

    # A season also makes neighbours alike, so it comes first.
    for name in sorted(seasons, key=lambda name: seasons[name].p_value):
        if seasons[name].verdict(*_SHARES) != OK:
            return _season(fit, date, name, dated.periods[name], seasons[name], usual)
    if in_time.verdict(*_CORRELATIONS) != OK:
        if is_shared:
            finding = f"Rows of the same or a nearby {date} have related errors"
            return _related(fit, finding, in_time, usual, remedies.cluster(date), ("CR1", "CR2"))
        finding = "The model's errors come in runs over time"
        if in_time.size < 0:
            finding = "The model's errors swing up and down from one date to the next"
        start = "Use" if is_sorted else f"Sort the rows by {date}, and use"
        words = f"{start} standard errors that are made for a time series."
        remedy = remedies.hac(words, None if is_sorted else date)
        return _related(fit, finding, in_time, usual, remedy, ("HAC",) if is_sorted else ())
    if not is_sorted and by_row.verdict(*_CORRELATIONS) != OK and not _is_sorted_by_response(fit):
        return _by_row(fit, by_row, usual)
    if is_shared and (totals := _of_totals(gaps, e).among(tests)).verdict(*_CORRELATIONS) != OK:
        finding = "Taken together, the errors of one date carry over to the next"
        found = _related(fit, finding, totals, usual, None, ("CR1", "CR2"))
        advice = "If the rows follow several things over time, cluster the errors by those."
        return found if found.allowed_for else replace(found, harm=f"{found.harm} {advice}")
    test = clearest([in_time, *seasons.values()], in_time)
    fault = "of a season, or of runs" if seasons else "of runs"
    return Check(
        "independence", OK, test.all_clear(f"{fault} in the errors over time"), test, usual
    )


def _of_totals(gaps: Array, e: Array) -> Test:
    """Durbin-Watson on each date's sum, for series that run side by side. The model's own terms
    raise the statistic, so only a positive correlation counts."""
    name, dates = "Durbin-Watson of each date's total", np.append(0, np.cumsum(gaps > 0))
    totals = np.bincount(dates, e) / np.sqrt(np.bincount(dates))
    steps, squares = np.sum(np.diff(totals) ** 2), totals @ totals
    if squares < 1e-9 or steps >= 2 * squares:
        return Test(name)
    statistic = float(steps / squares)
    return Test(name, statistic, durbin_watson_p(statistic, len(totals), None), 1 - statistic / 2)


def _by_cycle(cycle: str, periods: Array) -> Array:
    """The rows and the residuals' sum, for each month of the year or day of the week."""
    return periods.reshape(2, -1, len(CALENDAR[cycle])).sum(axis=1)


def _repeats(cycle: str, periods: Array, n: int) -> Test:
    """Whether all Januaries, say, differ from the other months by more than from each other.
    A run of alike errors within one January is then no season. The size is a share of the RSS."""

    def squares(sums: Array) -> tuple[float, int]:
        counts, totals = sums[:, sums[0] > 0]
        return float(totals**2 @ (1 / counts) - totals.sum() ** 2 / n), len(counts) - 1

    (total, every), (between, df) = squares(periods), squares(_by_cycle(cycle, periods))
    name = f"F of a season by {cycle}"
    if not 0 < df < every or total < 1e-9:
        return Test(name)
    statistic = between / df / (max(total - between, 1e-300) / (every - df))
    return Test(name, statistic, special.fdtrc(df, every - df, max(statistic, 0)), between / n)


def _season(fit: Fit, date: str, cycle: str, periods: Array, test: Test, usual: Test) -> Check:
    counts, totals = _by_cycle(cycle, periods)
    present = np.flatnonzero(counts)
    means = totals[present] / counts[present]
    ends = present[[means.argmax(), means.argmin()]]
    if cycle == "weekday":
        under, over = (f"on {calendar.day_name[j]}s" for j in ends)
    elif len(present) == 4 and (np.diff(present) == 3).all():
        cycle, (under, over) = "quarter", (f"in Q{j // 3 + 1}" for j in ends)
    else:
        under, over = (f"in {calendar.month_name[j + 1]}" for j in ends)
    pattern = "a weekly pattern" if cycle == "weekday" else "a yearly season"
    return Check(
        "independence",
        test.verdict(*_SHARES),
        f"The model misses {pattern}: it predicts too little {under} and too much {over}.",
        test,
        usual,
        "Forecasts will repeat those errors.",
        (remedies.season(fit, cycle, date),),
    )


def _by_row(fit: Fit, test: Test, usual: Test) -> Check:
    kind = "similar" if test.size > 0 else "opposite"
    words = (
        "If the rows are in time order, use standard errors that are made for a time series. "
        "If they come in groups, add the group to the model, or cluster the errors by it."
    )
    finding = f"Neighbouring rows tend to have {kind} errors"
    return _related(fit, finding, test, usual, remedies.hac(words), ("HAC", "CR1", "CR2"))


def _related(
    fit: Fit,
    finding: str,
    test: Test,
    usual: Test,
    remedy: Remedy | None,
    allowing: tuple[str, ...],
) -> Check:
    """`allowing` are the kinds of standard error that already deal with it."""
    allowed_for = fit.require_inference("check()").covariance.kind in allowing
    harm = f"The intervals are probably too {'narrow' if test.size > 0 else 'wide'}."
    return Check(
        "independence",
        test.verdict(*_CORRELATIONS),
        f"{finding} (correlation {test.size:.2f}).",
        test,
        usual,
        "The standard errors already allow for related errors." if allowed_for else harm,
        (remedy,) if remedy and not allowed_for else (),
        allowed_for=allowed_for,
    )


class _Trend(NamedTuple):
    """Of some columns, down the rows. Mergeable."""

    first: Array
    last: Array
    rises: Array
    falls: Array

    def merge(self, later: "_Trend") -> "_Trend":
        rises = self.rises + later.rises + (later.first > self.last)
        falls = self.falls + later.falls + (later.first < self.last)
        return _Trend(self.first, later.last, rises, falls)


def _is_sorted_by_response(fit: Fit) -> bool:
    """And by no predictor: a series that grows every year is sorted by its response too."""
    response, names = str(fit.design.response), fit.design.numeric_predictors

    def summarise(chunk: Chunk) -> _Trend:
        columns = [chunk.values[response], *(chunk.columns[name] for name in names)]
        x = np.array([chunk.among_kept(column) for column in columns])
        steps = np.diff(x)
        return _Trend(x[:, 0], x[:, -1], *((way * steps > 0).sum(axis=1) for way in (1, -1)))

    trend = fit.require_rows("check()").in_order().fold(summarise, _Trend.merge)
    is_sorted = (trend.rises > 0) != (trend.falls > 0)
    return bool(is_sorted[0] and not is_sorted[1:].any())
