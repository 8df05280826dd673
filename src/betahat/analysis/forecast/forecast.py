"""`forecast`: predictions for the periods after the data."""

from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np
import polars as pl

from betahat.analysis.arguments import require_whole
from betahat.analysis.forecast.time_column import as_numbers, as_times, continued, find_time
from betahat.analysis.inference.contrasts import labelled, unused_name
from betahat.analysis.wording.names import response_name
from betahat.data.sources.frames import Names
from betahat.data.sources.input_table import Data
from betahat.data.sources.kinds import DATE, as_kind
from betahat.display import Result, Section
from betahat.errors import BetahatError, MissingColumn, count, listing, require_choice
from betahat.formula.chunk import variable_value
from betahat.formula.design import Design
from betahat.formula.levels import UNSEEN
from betahat.formula.new_rows import as_fitted, new_table
from betahat.formula.response import response_scale
from betahat.models.fit import Fit, Scale, as_fit
from betahat.models.prediction import on_response_scale
from betahat.models.row_values import ResidualSummary, RowStatistics
from betahat.models.tables import checked_level, frame
from betahat.numerics.block import Array

MOST_PERIODS = 1_000_000


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Forecast(Result):
    """The result of `forecast`. `history` has the time, `actual` and `fit` of each row used, in
    order of time and on the forecast's scale."""

    history: pl.DataFrame
    time: str  # the column of both tables
    by: tuple[str, ...]  # the columns that tell a period's rows apart, where it has several
    response: str
    level: float

    def sections(self) -> list[Section]:
        times, table = self.table[self.time], self.table
        if times.dtype == pl.Datetime and (times.dt.truncate("1d") == times).all():
            table = table.with_columns(times.dt.date())
        return Result(self.title, table, self.notes).sections()


def forecast(
    fit: Fit,
    periods: int,
    new: Data | None = None,
    level: float = 0.95,
    *,
    time: str | None = None,
    step: str | float | None = None,
    scale: Scale = "response",
) -> Forecast:
    """Predict the periods after the last row used, continuing time at its own step.

    - `fit`: of a formula with a date, a year or a count of periods among its predictors.
    - `periods`: how many.
    - `new`: the other predictors, and any weight: a row for each period, or one row for all. If
      it has the time column too, its rows are matched by that, and a period may have several.
    - `level`: of the prediction intervals.
    - `time`: the column to continue, where that is not plain.
    - `step`: where the times have no regular one: `"hour"`, `"day"`, `"business day"`, `"week"`,
      `"month"`, `"quarter"`, `"year"`, or a number in the column's units.
    - `scale`: `"response"` gives a response such as `log(sales)` in its own units, as `predict`
      does; `"model"` leaves it as the formula has it.

    Returns a `Forecast`, with the time column, `fit`, `lower` and `upper`.

    >>> fit = bh.lm("sales ~ date + month(date)", bh.dataset("sales"))
    >>> bh.forecast(fit, 2).tidy()["date"].cast(str).to_list()
    ['2025-01-01', '2025-02-01']
    """
    fit = as_fit(fit, "forecast()")
    rows, design = fit.require_rows("forecast()"), fit.design
    require_choice("scale", scale, ("model", "response"))
    if (periods := require_whole("periods", periods, 1)) > MOST_PERIODS:
        raise BetahatError(f"periods is {periods:,}; the limit is {MOST_PERIODS:,}.")
    level, has_limits = checked_level(level), _has_limits(fit)
    needed = [*design.needed, *([design.weights] if design.weights and has_limits else [])]
    given = _given_columns(design, new, needed)
    time = find_time(rows, time, given)
    scale, response, notes = _scale(fit, scale)
    history, residuals = _history(fit, time, scale)
    times, following = continued(history[:, 0].unique().sort().alias(time), periods, step)
    _require_known_levels(design, times)
    if is_shared := history[:, 0].is_duplicated().any():
        _require_periods_named(design, time, given)
    future = _future_rows(design, times, given, needed)
    interval: Any = "prediction" if has_limits else None
    table = fit.predict(future, interval=interval, level=level, scale=scale).drop("outside_range")
    title = f"Forecast of {response}: {count(periods, 'step')} of {following.step}"
    if has_limits:
        title += f", with {100 * level:g}% prediction intervals"
        notes += _interval_notes(history[:, 0], residuals)
    else:
        table = table.with_columns(lower=pl.lit(None, pl.Float64), upper=pl.lit(None, pl.Float64))
        notes.append(f"A fit by {fit.method} has no prediction interval.")
    several = future.height > periods
    labels = future.to_dict() if several else {time: future[time]}
    table = labelled(labels, table)
    notes += [] if several else map(_assumed, future.drop(time))
    if blank := table["fit"].null_count():
        notes.append(
            f"There is no forecast for {count(blank, 'row')}, where a predictor is missing or the "
            "model does not determine the value."
        )
    if is_shared:
        notes.append(f"Several rows share a {time}. The forecast is for one row, not their total.")
    return Forecast(
        title,
        table,
        [*following.notes, *notes, *fit.notes],
        history=history,
        time=table.columns[0],
        by=tuple(table.columns[1 : len(labels)]),
        response=response,
        level=level,
    )


def _assumed(column: pl.Series) -> str:
    """The table does not show what was given for the other predictors."""
    values = [f"{v:,.10g}" if isinstance(v, float) else str(v) for v in column.head(13)]
    if column.n_unique() == 1:
        return f"The forecast assumes that {column.name} is {values[0]}."
    which = listing(values, 12) if len(column) < 13 else f"{', '.join(values[:12])} and so on"
    return f"The forecast assumes that {column.name} is, in turn, {which}."


def _has_limits(fit: Fit) -> bool:
    return fit.inference is not None and fit.estimator.quantile is None and fit.design.is_plain


def _scale(fit: Fit, asked: Scale) -> tuple[Scale, str, list[str]]:
    """The scale that can be had, what is forecast on it, and a note that says so."""
    response, way_back = response_name(fit.design), response_scale(fit.design)
    is_mean = fit.estimator.quantile is None
    if not way_back.response.args:
        return "model", way_back.response.text, []
    if asked == "model" or not way_back.complete or (is_mean and not way_back.has_mean):
        return "model", response, [f"The forecast is of {response}, as the formula has it."]
    column = way_back.inner.text
    note = f"The model is of {response}, but the forecast is in the units of {column}."
    return "response", column, [note]


def _history(fit: Fit, time: str, scale: Scale) -> tuple[pl.DataFrame, Array]:
    """In order of time, with the weighted residuals."""
    rows, design = fit.require_rows("forecast()"), fit.design
    shown = response_scale(design).inner.text if scale == "response" else None
    response = str(design.response)

    def values(found: RowStatistics) -> list[Array]:
        chunk = found.chunk
        columns = chunk.columns[time], chunk.columns[shown] if shown else chunk.values[response]
        return [np.array([*map(chunk.among_kept, columns), found.fitted, found.weighted])]

    every = np.concatenate(fit.fold_rows("forecast()", values, add), axis=1)
    every = every[:, np.isfinite(every[0])]
    times, actual, fitted, residuals = every[:, every[0].argsort(kind="stable")]
    table = frame({"actual": actual, "fit": fitted})
    if shown:
        is_mean = fit.estimator.quantile is None
        summary = (lambda: ResidualSummary.of(rows, fit.require_row_values())) if is_mean else None
        table = on_response_scale(design, table, None, summary)
    dtype = pl.Series(rows.source.head()[time][:0]).dtype
    dtype = dtype if design.kinds[time] == DATE else pl.Float64()
    name = unused_name(time, ["actual", "fit", "lower", "upper"])
    return table.insert_column(0, as_times(name, times, dtype)), residuals


def _interval_notes(times: pl.Series, residuals: Array) -> list[str]:
    notes = ["The intervals assume that the fitted pattern goes on, with independent errors."]
    periods = times.rle_id().to_numpy()
    means = np.bincount(periods, residuals) / np.bincount(periods)
    correlation = means[1:] @ means[:-1] / (means @ means or 1)
    if correlation > max(0.2, 2.5 / len(means) ** 0.5):
        notes.append(
            f"The errors are not independent: one period's has a correlation of {correlation:.2f} "
            "with the next's. The intervals are probably too narrow."
        )
    return notes


def _require_known_levels(design: Design, times: pl.Series) -> None:
    for label in (label for label in design.levels if design.nodes[label].names() == [times.name]):
        with np.errstate(all="ignore"):
            codes = variable_value(design, label, {times.name: as_numbers(times)}, len(times))
        if len(unseen := times.filter(codes == UNSEEN)):
            raise BetahatError(
                f"The model cannot forecast for {unseen[0]}: no row that was fitted has that level "
                f"of {label}. A trend needs time as a number, and a season needs a whole cycle."
            )


def _given_columns(design: Design, new: Data | None, needed: list[str]) -> dict[str, pl.Series]:
    """Those of the needed columns that `new` has, with dates read as the fit's were."""
    if new is None:
        return {}
    table = new_table(design, new)
    names = Names(table.names)
    own = {name: names.find(name) for name in needed if names.has_all([name])}
    dates = {name: own[name] for name in own if design.kinds[name] == DATE}
    columns = as_fitted(design, table, dates, table.source(own)).collected().columns
    return {name: pl.Series(name, columns[name]) for name in own}


def _require_periods_named(design: Design, time: str, given: dict[str, pl.Series]) -> None:
    """Twelve rows could be twelve periods, or the months of one year, or twelve stores."""
    if design.kinds[time] == DATE:
        factors = (*design.levels, *(variable for factor in design.absorbed for variable in factor))
        groups = {name for label in factors for name in design.nodes[label].names()}
        is_unclear = any(given[name].n_unique() > 1 for name in groups & given.keys())
    else:
        is_unclear = any(len(column) > 1 for column in given.values())
    if is_unclear and time not in given:
        raise BetahatError(
            f"Several rows of the data share a {time}, so new must say which {time} each of its "
            f"rows is for. Give it a column '{time}'."
        )


def _future_rows(
    design: Design, times: pl.Series, given: dict[str, pl.Series], needed: list[str]
) -> pl.DataFrame:
    """The time column, and then the others."""
    time = times.name
    if absent := [name for name in needed if name != time and name not in given]:
        example = ", ".join(f"{name!r}: [...]" for name in absent[:3])
        weight = f" {design.weights} is each row's weight." if design.weights in absent else ""
        raise MissingColumn(
            f"The forecast needs future values of {listing(absent)}, which cannot be told from "
            f"{time}.{weight} Give them as new={{{example}}} (--predict or --set), with a row for "
            "each period or one for all.",
            absent[0],
        )
    table = pl.DataFrame(given)
    if time in given:
        own = as_kind(given[time], design.kinds[time], time, 0)
        periods, picked = _matched(times, np.asarray(own))
        return table[picked].select(times.gather(periods), pl.exclude(time))
    if given and table.height not in (1, len(times)):
        raise BetahatError(
            f"new has {count(table.height, 'row')} for {count(len(times), 'period')}. Give a row "
            f"for each period, or one for all, or say which is which in a column '{time}'."
        )
    columns = (column.gather(np.arange(len(times)) % table.height) for column in table)
    return pl.DataFrame([times, *columns])


def _matched(times: pl.Series, own: Array) -> tuple[Array, Array]:
    """For each given row that is in a period of the forecast: that period, and its place."""
    wanted = as_numbers(times)
    periods = np.searchsorted((wanted[1:] + wanted[:-1]) / 2, own)
    close = 0.07 * np.diff(wanted).min(initial=1) if times.dtype.is_float() else 1e-8
    picked = np.flatnonzero(abs(wanted[periods] - own) <= close)
    if len(lacking := np.setdiff1d(np.arange(len(times)), periods[picked])):
        raise BetahatError(
            f"new has no row for {times.name} {listing(times.gather(lacking[:9]), 3)}. Add what is "
            "missing, or leave that column out to take the rows in order."
        )
    picked = picked[periods[picked].argsort(kind="stable")]
    return periods[picked], picked
