"""The arguments of each kind of prediction, which the page, the downloads and the script share."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

import polars as pl

import betahat as bh
from betahat.analysis.forecast.time_column import find_time
from betahat.analysis.predictions import usual_settings
from betahat.app import tables
from betahat.app.state import Analysis, DataFile
from betahat.data.sources.frames import spelt_as_levels
from betahat.data.sources.kinds import DATE, NUMBER, kind_of
from betahat.errors import BetahatError
from betahat.request import Call

PERIODS = 12


def typed_texts(analysis: Analysis, fit: bh.Fit) -> dict[str, str]:
    """What was typed for each predictor, or else its usual value."""
    typed = dict(analysis.typed)
    return {name: typed.get(name) or _usual(fit)[name] for name in _usual(fit)}


def typed_row(analysis: Analysis, fit: bh.Fit) -> dict[str, list[Any]]:
    assert analysis.data
    schema = tables.read(analysis.data.file).collect_schema()

    def value(name: str, text: str) -> Any:
        if schema[name] == pl.Boolean:
            return text == "TRUE"
        return float(text) if schema[name].is_numeric() else text

    row = {name: [value(name, text)] for name, text in typed_texts(analysis, fit).items()}
    return row or {"row": [1]}  # a table with no column has no row


@lru_cache(2)
def _usual(fit: bh.Fit) -> dict[str, str]:
    """The middle one of a column's first values; the commonest, where it is not a quantity."""
    design, found = fit.design, {}
    needed = [*design.needed, *filter(None, [design.weights])]
    rows = fit.require_rows("A prediction")
    head = next(iter(rows.source.select(needed).batches(10_000))).columns if needed else {}
    for name, column in head.items():
        values = pl.Series(column, nan_to_null=True).drop_nulls().sort()
        is_quantity = kind_of(values) in (NUMBER, DATE)
        usual = values[len(values) // 2 :] if is_quantity else values.mode().sort()
        found[name] = "".join(spelt_as_levels(usual.head(1)))
    return found


def new_rows(file: DataFile) -> pl.DataFrame:
    table = tables.read(file)
    return table.collect() if isinstance(table, pl.LazyFrame) else table


def predicted(fit: bh.Fit, new: pl.DataFrame, level: float) -> pl.DataFrame:
    """The new rows, with their predictions after them."""
    results = fit.predict(new, **usual_settings(fit, level))
    clashes = {name: f"{name} (given)" for name in new.columns if name in results.columns}
    return pl.DataFrame([*new.rename(clashes), *results])


def time_of(analysis: Analysis, fit: bh.Fit) -> str:
    return find_time(fit.require_rows("A forecast"), dict(analysis.forecast).get("time"), ())


def forecast_call(analysis: Analysis, fit: bh.Fit) -> Call:
    given, time = dict(analysis.forecast), time_of(analysis, fit)
    others = {name: value for name, value in typed_row(analysis, fit).items() if name != time}
    arguments = given.pop("periods", PERIODS), *filter(None, [others])
    return Call("forecast", arguments, given | {"time": time, "level": analysis.level})


def answer(analysis: Analysis, fit: bh.Fit, which: str) -> Any:
    """A `forecast`; or a table of `predictions` for the file, or one typed `prediction`."""
    if which == "forecast":
        return forecast_call(analysis, fit).on(fit)
    if which == "predictions" and analysis.new_file:
        return predicted(fit, new_rows(analysis.new_file), analysis.level)
    return predicted(fit, pl.DataFrame(typed_row(analysis, fit)), analysis.level)


def answers(analysis: Analysis, fit: bh.Fit) -> dict[str, Any]:
    """Those that the user set up, and that the present model can make."""
    found = {}
    asked = {"prediction": True, "predictions": analysis.new_file, "forecast": analysis.forecast}
    for which in filter(asked.get, asked):
        with suppress(BetahatError):
            found[which] = answer(analysis, fit, which)
    return found
