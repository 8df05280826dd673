"""The screens that predict: from typed values, from a file, and for future periods."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from betahat.analysis.predictions import usual_settings
from betahat.analysis.wording.names import response_name
from betahat.analysis.wording.numbers import day, percent
from betahat.app import predictions
from betahat.app.columns import CATEGORY, levels
from betahat.app.screens.data import reading
from betahat.app.screens.page import Page
from betahat.app.screens.results import blocks_of
from betahat.app.state import MOST_GIGABYTES
from betahat.data.sources.kinds import DATE, as_kind
from betahat.display import Note
from betahat.errors import Ambiguous, BetahatError, NotAvailable, count, listing
from betahat.formula.response import response_scale
from betahat.reporting.document import Block, Verdict
from betahat.reporting.readable import in_same_units, own_headers, readable

_SHOWN_ROWS = 100
_RISK = "The model has seen nothing there, and may be far off."


def typed(page: Page) -> Iterator[str]:
    fit, how = page.fit, usual_settings(page.fit, page.analysis.level)
    fields = [field for field in _fields(page) if field["name"] in fit.design.needed]
    values, warning, message = [], "", ""
    try:
        found = fit.predict(predictions.typed_row(page.analysis, fit), **how)
        values = in_same_units(found.drop("outside_range").rows())[0]
        if found["fit"].has_nulls():
            message = "The model cannot predict for this combination of values."
        elif found["outside_range"][0]:
            beyond = listing(field["name"] for field in fields if field["is_outside"]) or "a value"
            warning = page.section("outside", "", [_warning(f"Outside the data: {beyond}.")])
    except BetahatError as error:
        message = page.message(error)
    yield page.render(
        "typed",
        fields=fields,
        values=values,
        response=_response(page),
        about=_about_interval(page),
        warning=warning,
        message=message,
    )


def from_file(page: Page) -> Iterator[str]:
    file, fit, body, controls = page.analysis.new_file, page.fit, "", ""
    if file:
        try:
            table = predictions.predicted(fit, predictions.new_rows(file), page.analysis.level)
            title = f"Predicted {_response(page)}, for {count(len(table), 'row')}"
            body = page.section("predictions", title, _table_blocks(page, table))
            controls = reading(page, file, "new_reading")
        except BetahatError as error:
            controls = reading(page, file, "new_reading", error)
    needed = listing(fit.design.needed)
    yield page.render("from_file", needed=needed, limit=MOST_GIGABYTES, reading=controls, body=body)


def future(page: Page) -> Iterator[str]:
    fit, given = page.fit, dict(page.analysis.forecast)
    fields, body, error = [], "", None
    try:
        time = predictions.time_of(page.analysis, fit)
        fields = [field for field in _fields(page) if field["name"] != time]
        forecast = predictions.forecast_call(page.analysis, fit).on(fit)
        beyond = listing(field["name"] for field in fields if field["is_outside"])
        warnings = [_warning(f"Outside the data: {beyond}.")] if beyond else []
        body = page.section("forecast", forecast.title, [*warnings, *blocks_of(forecast, fit)])
    except BetahatError as caught:
        error = caught
    yield page.render(
        "future",
        given={"periods": predictions.PERIODS} | given,
        fields=fields,
        body=body,
        has_time=not isinstance(error, NotAvailable),
        message=error and page.message(error),
        question=error if isinstance(error, Ambiguous) else None,
    )


def _fields(page: Page) -> list[dict[str, Any]]:
    """A control for each value that a prediction needs."""
    fit, fields = page.fit, []
    for name, text in predictions.typed_texts(page.analysis, fit).items():
        column = page.columns.get(name)
        field = {"name": name, "text": text, "levels": [], "range": "", "is_outside": False}
        if column and column.kind == CATEGORY:
            field["levels"] = levels(column.file, name)
        elif column and name in fit.design.numeric_predictors:
            low, high = fit.range_of(name)
            is_date = column.kind == DATE
            spelt = day if is_date else "{:.8g}".format
            value = as_kind(pl.Series([text]), DATE, name)[0] if is_date else float(text)
            field["range"] = f"The data has {spelt(low)} to {spelt(high)}"
            field["is_outside"] = not low <= value <= high
        fields.append(field)
    return fields


def _response(page: Page) -> str:
    if "scale" in usual_settings(page.fit, page.analysis.level):
        return response_scale(page.fit.design).inner.text
    return response_name(page.fit.design)


def _about_interval(page: Page) -> str:
    level = page.analysis.level
    return {
        "prediction": f"{percent(level)} prediction interval, for one new case",
        "confidence": f"{percent(level)} confidence interval, for the typical case and not for one",
        None: "This kind of model gives no interval.",
    }[usual_settings(page.fit, level).get("interval")]


def _warning(text: str) -> Verdict:
    return Verdict("caution", "", [f"{text} {_RISK}"])


def _table_blocks(page: Page, table: pl.DataFrame) -> Iterable[Block]:
    """The predictions first, so that a wide file does not hide them."""
    if outside := int(table["outside_range"].sum()):
        yield _warning(f"Outside the data: {count(outside, 'row')}.")
    if blank := table["fit"].null_count():
        yield f"There is no prediction for {count(blank, 'row')}, as where a value is missing."
    place = table.columns.index("fit")
    shown = table[:, [*range(place, table.width), *range(min(place, 30))]]
    yield Note(_about_interval(page))
    yield from readable(shown, own_headers(shown), most=_SHOWN_ROWS)
