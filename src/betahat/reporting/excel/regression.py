"""The Regression sheet. A least-squares fit has the layout of Excel's Regression tool."""

import textwrap
from typing import Any

import numpy as np
import polars as pl

from betahat.analysis.diagnostics.row_sample import SHOWN_ROWS, RowSample
from betahat.analysis.wording.names import coefficient_names, response_name
from betahat.analysis.wording.numbers import p_text
from betahat.data.writing import EXCEL_ROWS
from betahat.display import Cell, Note, Table
from betahat.errors import BetahatError
from betahat.formula.design import INTERCEPT
from betahat.formula.functions.dates import EXCEL_1970
from betahat.models.fit import Fit, Model
from betahat.numerics.block import Array
from betahat.reporting.coefficients import (
    ARBITRARY,
    footnotes,
    model_name,
    readable_notes,
    shown_estimates,
)
from betahat.reporting.document import Block
from betahat.reporting.excel.cells import Book, Sheet
from betahat.reporting.excel.dates import excel_dates, for_excels_dates
from betahat.reporting.excel.parts import write_parts
from betahat.reporting.readable import STATISTICS, cells, in_same_units, readable

SIDE = 10  # the first column beside the tool's own


def has_tools_layout(fit: Fit) -> bool:
    """With absorbed effects, the sums of squares are of what those leave, and would mislead."""
    return fit.solution is not None and fit.absorbed is None


def _estimates(model: Model, level: float) -> tuple[pl.DataFrame, list[str]]:
    """With readable names in `term`, and the notes on them."""
    table, fit = shown_estimates(model, level, against=True), model.regression
    notes = footnotes(model)
    if table["is_arbitrary"].any():
        notes.append(ARBITRARY)
    if fit:
        table, about_dates = for_excels_dates(fit, table, level)
        notes += about_dates
    names = pl.col("label").fill_null(pl.col("term").replace(coefficient_names(model)))
    names = pl.when("is_arbitrary").then(names + " †").otherwise(names)
    return table.with_columns(term=names).drop("label", "is_arbitrary"), notes


def write_tables(sheet: Sheet, title: str, model: Model, level: float) -> None:
    """For any other model."""
    parts: list[tuple[str, list[Block]]] = []
    if model.has_estimates:
        table, notes = _estimates(model, level)
        blocks = [*readable(table, level=level, most=None), Note(" ".join(notes))]
        parts += [("Coefficients", [*blocks]), ("The whole fit", [_whole_fit(model)])]
    if path := model.penalty_path:
        along = path.path if path.cv is None else path.cv
        parts.append(("Along the path", [*readable(along, most=SHOWN_ROWS)]))
    parts[0][1].extend(map(Note, [f"The model: {model_name(model)}.", *readable_notes(model)]))
    write_parts(sheet, title, parts)


def _whole_fit(model: Model) -> Table:
    rows = [[STATISTICS.get(each.name, each.name), *cells(each)] for each in model.glance()]
    return Table(["", ""], [row for row in rows if row[1]])


def write_tools_layout(sheet: Sheet, fit: Fit, level: float, sample: RowSample | None) -> int:
    """Gives the first free row at the side, under the notes."""
    _summary(sheet, fit)
    notes = [
        f"The model: {model_name(fit)}.",
        *_coefficients(sheet, fit, level),
        *readable_notes(fit),
    ]
    if fit.require_inference("This sheet").covariance.meat is not None:
        notes.append("F is Wald's, from the same standard errors.")
    top = len(fit.design.names) + 19
    if sample:
        _row_output(sheet, top, fit, sample)
    else:
        cause = f"there are over {SHOWN_ROWS:,} rows. For it, use report(..., all_rows=True)"
        cause = cause if fit.rows else "a saved model has no rows"
        sheet.text(top, 0, f"The residual and probability output is left out: {cause}.")
    lines = [line for note in notes for line in textwrap.wrap(note, 70)]
    for row, line in enumerate(lines):
        sheet.text(row, SIDE, line, "note")
    sheet.widths[SIDE - 1] = 3
    return len(lines) + 1


def _p(value: float | None) -> Cell:
    return Cell(p_text(value), value)


def _summary(sheet: Sheet, fit: Fit) -> None:
    found, solution = fit.statistics(), fit.require_solution("This sheet")
    sheet.put(0, 0, ["SUMMARY OUTPUT"], "bold")
    sheet.put(2, 0, ["Regression Statistics", None], "tool")
    sheet.put(3, 0, ["Multiple R", found["r_squared"] ** 0.5])
    sheet.put(4, 0, ["R Square", found["r_squared"]])
    sheet.put(5, 0, ["Adjusted R Square", found["adj_r_squared"]])
    sheet.put(6, 0, ["Standard Error", found["sigma"]])
    sheet.put(7, 0, ["Observations", fit.nobs], "last")
    df, left, explained, rss = (
        int(found["df"]),
        int(found["df_residual"]),
        solution.explained,
        solution.rss,
    )
    test = found["statistic"], _p(found["p_value"])
    sheet.put(9, 0, ["ANOVA"], "bold")
    sheet.put(10, 0, [None, "df", "SS", "MS", "F", "Significance F"], "tool")
    sheet.put(11, 0, ["Regression", df, explained, explained / df if df else None, *test])
    sheet.put(12, 0, ["Residual", left, rss, found["sigma"] ** 2])
    sheet.put(13, 0, ["Total", df + left, explained + rss, None, None, None], "last")


def _coefficients(sheet: Sheet, fit: Fit, level: float) -> list[str]:
    """Gives the notes on them."""
    chosen = f"{round(level * 100, 6)}%"  # Excel writes 90.0%
    heads = ["Coefficients", "Standard Error", "t Stat", "P-value", "Lower 95%", "Upper 95%"]
    sheet.put(15, 0, [None, *heads, f"Lower {chosen}", f"Upper {chosen}"], "tool")
    (usual, notes), (other, _) = _estimates(fit, 0.95), _estimates(fit, level)
    rows: list[list[Any]] = []
    if not fit.design.intercept:  # as with the tool's "Constant is Zero"
        rows.append([INTERCEPT.strip("()"), 0, *[None] * 7])
    for (name, estimate, error, t, p, *limits), ends in zip(usual.rows(), other.rows()):
        sizes = in_same_units([[estimate, error, *limits, *ends[-2:]]], [error])[0]
        rows.append(
            [name, *sizes[:2], None if t is None else Cell(f"{t:.2f}", t), _p(p), *sizes[2:]]
        )
    for i, values in enumerate(rows):
        sheet.put(16 + i, 0, values, "last" if i == len(rows) - 1 else "")
    return notes


def all_of_the_rows(fit: Fit, all_rows: bool) -> RowSample | None:
    """None where they are not to be written."""
    if fit.rows is None or (fit.nobs > SHOWN_ROWS and not all_rows):
        return None
    if len(fit.design.names) + 22 + fit.nobs > EXCEL_ROWS:
        raise BetahatError(
            f"An Excel sheet cannot hold {fit.nobs:,} rows. Leave out all_rows=True."
        )
    return RowSample.of(fit, "report()", fit.nobs)


def _row_output(sheet: Sheet, top: int, fit: Fit, sample: RowSample) -> None:
    """Excel's standard residual is not R's."""
    rss, n, y = fit.require_solution("This sheet").rss, fit.nobs, response_name(fit.design)
    unit = (rss / (n - 1)) ** 0.5 if rss and n > 1 else np.nan
    sheet.put(top, 0, ["RESIDUAL OUTPUT"], "bold")
    sheet.text(top, 5, "PROBABILITY OUTPUT", "bold")
    heads = ["Observation", f"Predicted {y}", "Residuals", "Standard Residuals"]
    columns = sample["row"] + 1, sample["fitted"], sample["resid"], sample["weighted"] / unit
    sheet.columns(top + 2, 0, heads, columns, "tool")
    sheet.columns(top + 2, 5, ["Percentile", y], probability_output(sample), "tool")


def probability_output(sample: RowSample) -> list[Array]:
    """Percentiles, and the sorted response."""
    ordered = np.sort(sample["observed"][sample["drawn"]])
    return [100 * (np.arange(len(ordered)) + 0.5) / len(ordered), ordered]


def write_rows(book: Book, title: str, fit: Fit, sample: RowSample) -> None:
    """Each row under the name that its owner knows, to be sorted and filtered."""
    names, y = fit.require_rows("This sheet").identifiers(sample["row"]), response_name(fit.design)
    sheet = book.sheet(title)
    for j, column in enumerate(names):
        sheet.put(
            0, j, [column.name], "head", align="left" if column.dtype == pl.String else "right"
        )
        sheet.widen(j, column.name)
        for i, value in enumerate(column.to_list(), 1):
            sheet.put(i, j, [value])
    heads = ["Observation", y, f"Predicted {y}", "Residual"]
    columns: tuple[Array, ...] = (
        sample["row"] + 1,
        sample["observed"],
        sample["fitted"],
        sample["resid"],
    )
    dates = [name for name in excel_dates(fit)[:1] if name not in names.columns]
    heads, columns = dates + heads, (*(sample.columns[d] + EXCEL_1970 for d in dates), *columns)
    sheet.columns(0, names.width, heads, columns, dates=[names.width] if dates else [])
    sheet.cells.freeze_panes(1, 0)
    sheet.cells.repeat_rows(0)
    sheet.cells.autofilter(0, 0, fit.nobs, names.width + len(heads) - 1)
