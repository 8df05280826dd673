"""The screens of the data: opening it, the table as it was read, and each column's summary."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import polars as pl

import betahat as bh
from betahat.app import edits, tables
from betahat.app.columns import Column, doubts
from betahat.app.screens.page import Page
from betahat.app.state import MOST_GIGABYTES, Data, DataFile
from betahat.data.datasets import CREDITS
from betahat.data.reading.read import sheet_names
from betahat.data.sources.input_table import InputTable
from betahat.data.sources.kinds import NUMBER
from betahat.errors import Ambiguous, BetahatError, count
from betahat.formula.where import chosen_rows
from betahat.reporting.document import Block
from betahat.reporting.result_parts import result_blocks

_ROWS, _COLUMNS, _SUMMARISED = 50, 30, 12  # shown at a time
_EXAMPLES = {
    "houses": ("House prices", "240 houses in four districts, with one wrong price to find."),
    "sales": ("Monthly sales", "Seven years with a trend and a season, to forecast."),
    "mtcars": ("Fuel use of cars", "32 cars, with their weight, power and miles per gallon."),
}


def start(page: Page) -> Iterator[str]:
    yield page.render("start", examples=_EXAMPLES, credits=CREDITS, limit=MOST_GIGABYTES)


def table(page: Page) -> Iterator[str]:
    data, view = page.data, page.view
    try:
        names = list(page.columns)
    except BetahatError as error:
        yield page.render("unread", reading=reading(page, data.file, "reading", error))
        return
    every = numbers = tables.numbers_meeting(data.file, data.sort_by, ())
    problem = ""
    try:
        numbers = tables.numbers_meeting(data.file, data.sort_by, data.filters)
    except BetahatError as error:
        problem = page.message(error)
    origin, shown = tables.origin(data.file), names[view.first_column :][:_COLUMNS]
    rows = tables.rows(data, numbers[view.first_row :][:_ROWS].tolist(), shown)
    yield page.render(
        "table",
        reading=reading(page, data.file, "reading", next(iter(doubts(data.file)), None)),
        origin=origin,
        notes=[*origin.notes, *origin.column_notes.values()],
        problem=problem,
        comparisons=edits.COMPARISONS,
        size=f"{count(len(every), 'row')}, {count(len(names), 'column')}",
        meeting=len(numbers),
        shown=[page.columns[name] for name in shown],
        rows=[(number, list(map(cell, values))) for number, *values in rows],
        steps=(_ROWS, _COLUMNS),
    )


def cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    return "" if value is None else str(value)[:200]


def reading(page: Page, file: DataFile, action: str, error: BetahatError | None = None) -> str:
    """The controls for reading a file, after any question that it raises."""
    sheets = []
    with suppress(BetahatError, OSError):  # reading has said why
        sheets = _sheets(file.path) if file.path else []
    return page.render(
        "reading",
        file=file,
        given=dict(file.reading),
        action=action,
        sheets=sheets,
        message=error and page.message(error),
        question=error if isinstance(error, Ambiguous) else None,
    )


_sheets = lru_cache(4)(sheet_names)


def summary(page: Page) -> Iterator[str]:
    shown = tuple(page.columns.values())[page.view.first_column :][:_SUMMARISED]
    title, blocks = _described(page.data, shown)
    yield page.render("columns", step=_SUMMARISED, body=page.section("columns", title, blocks))


@lru_cache(2)
def _described(data: Data, shown: tuple[Column, ...]) -> tuple[str, list[Block]]:
    """Of the rows in use, with each column as its chosen kind."""
    table, own = tables.numbered(data.file, data.sort_by), {c.name: c.name for c in shown}
    for column in (column for column in shown if column.is_switched or column.is_code):
        text = pl.selectors.by_name(column.name).as_expr().cast(pl.String)
        values = text.cast(pl.Float64 if column.kind == NUMBER else pl.Categorical, strict=False)
        own[column.name] = column.plain  # a copy, as a filter needs the column as it was read
        table = table.with_columns(values.alias(column.plain))
    description = bh.describe(chosen_rows(InputTable(table), tables.where(data), own).source)
    return description.title, list(result_blocks(description, {}, None))
