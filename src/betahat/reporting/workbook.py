"""The Excel report. A least-squares fit has the layout of Excel's Regression tool."""

import textwrap
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xlsxwriter

from betahat.analysis.compare import compare
from betahat.analysis.explain import Explanation, explain
from betahat.analysis.sample import SHOWN_ROWS, RowSample
from betahat.analysis.wording import plain, term_name
from betahat.data.kinds import DATE, TEXT
from betahat.data.write import EXCEL_ROWS
from betahat.display import Heading
from betahat.errors import BetahatError
from betahat.formula.design import INTERCEPT
from betahat.models.linear import LinearFit
from betahat.models.penalised_fit import PenalisedFit
from betahat.reporting.calculator import EXCEL_1970, write_calculator
from betahat.reporting.contents import Request, coefficients, has_estimates, name_of, remarks
from betahat.reporting.sheets import Sheet, room

_CHARTED = 6  # predictors
_CHARTED_ROWS = 2000
_SIDE = 10  # the first column beside the tool's own


def write_workbook(request: Request, path: Path) -> None:
    book, fits = xlsxwriter.Workbook(path, {"in_memory": True}), request.fits
    if described := request.description:
        sheet = Sheet(book, "Data", room(described.table["column"]))
        row = sheet.table(0, described.title, described.table)
        dated = ["Dates are days since 1970."] * (DATE in described.table["type"])
        sheet.table(
            sheet.lines(row, 0, [*dated, *described.notes]), "Correlations", described.correlations
        )
    elif len(fits) > 1:
        sheet = Sheet(book, "Comparison", room(map(name_of, fits)))
        try:
            compared = compare(fits)
            sheet.lines(sheet.table(0, compared.title, compared.tidy()), 0, compared.notes)
        except BetahatError as error:
            sheet.lines(0, 0, [f"These models are not ranked. {error}"])
    for j, fit in enumerate(fits, 1):
        said, number = explain(fit, request.level), f" {j}" * (len(fits) > 1)
        if isinstance(fit, LinearFit):
            names = [term_name(fit, name) for name in fit.terms]
            sheet = Sheet(book, f"Regression{number}", room(names))
            _summary_output(sheet, fit, request.level)
            notes = [name_of(fit), *remarks(fit), *_row_output(sheet, fit, said, request.all_rows)]
            lines = [line for note in notes for line in textwrap.wrap(note, 110)]
            row = sheet.lines(0, _SIDE, lines)
        else:
            _tables(
                Sheet(book, f"Regression{number}", room(fit.coef if has_estimates(fit) else ())),
                fit,
                request.level,
            )
        _explanation(Sheet(book, f"Explanation{number}", 90), said)
        if said.inputs:
            write_calculator(book, number, said.inputs, request.level)
        if isinstance(fit, LinearFit) and fit.rows:
            _charts(book, sheet, row, Sheet(book, f"Chart data{number}"), fit)
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def _summary_output(sheet: Sheet, fit: LinearFit, level: float) -> None:
    found, rss = fit.statistics(), fit.solution.rss
    sheet.put(0, 0, ["SUMMARY OUTPUT"])
    sheet.put(2, 0, ["Regression Statistics", None], "head")
    sheet.put(3, 0, ["Multiple R", found["r_squared"] ** 0.5])
    sheet.put(4, 0, ["R Square", found["r_squared"]])
    sheet.put(5, 0, ["Adjusted R Square", found["adj_r_squared"]])
    sheet.put(6, 0, ["Standard Error", found["sigma"]])
    sheet.put(7, 0, ["Observations", fit.nobs], "last")
    df, left = found["df"], found["df_residual"]
    squares = [fit.explained, fit.explained / df if df else None]
    sheet.put(9, 0, ["ANOVA"])
    sheet.put(10, 0, [None, "df", "SS", "MS", "F", "Significance F"], "head")
    sheet.put(11, 0, ["Regression", df, *squares, found["statistic"], found["p_value"]])
    sheet.put(12, 0, ["Residual", left, rss, fit.covariance.variance])
    sheet.put(13, 0, ["Total", df + left, fit.explained + rss, None, None, None], "last")
    percent = f"{round(level * 100, 6)}%"
    heads = ["Coefficients", "Standard Error", "t Stat", "P-value", "Lower 95%", "Upper 95%"]
    sheet.put(15, 0, [None, *heads, f"Lower {percent}", f"Upper {percent}"], "head")
    rows = [[*a, *b[-2:]] for a, b in zip(fit.tidy().rows(), fit.tidy(level).rows())]
    rows = [[INTERCEPT, 0, *[None] * 7]] * (not fit.design.intercept) + rows
    for i, (name, *values) in enumerate(rows):
        name = term_name(fit, name) if i else "Intercept"
        sheet.put(16 + i, 0, [name, *values], "last" * (i == len(rows) - 1))


def _row_output(sheet: Sheet, fit: LinearFit, said: Explanation, all_rows: bool) -> list[str]:
    """Gives notes on how it differs from the tool's."""
    top, n = len(fit.design.names) + 19, fit.nobs
    notes = ["F is Wald's, from those standard errors."] * (fit.covariance.meat is not None)
    if fit.rows is None or (n > SHOWN_ROWS and not all_rows):
        cause = (
            "a saved model has no rows"
            if fit.rows is None
            else f"there are over {SHOWN_ROWS:,} rows. For it, use report(..., all_rows=True)"
        )
        sheet.put(top, 0, [f"The residual and probability output is left out: {cause}."])
        return notes
    if top + 3 + n > EXCEL_ROWS:
        raise BetahatError(f"An Excel sheet cannot hold {n:,} rows. Leave out all_rows=True.")
    sample, y = RowSample.of(fit, "report()", n), plain(fit.design.nodes[str(fit.design.response)])
    sheet.put(top, 0, ["RESIDUAL OUTPUT", *[None] * 4, "PROBABILITY OUTPUT"])
    sheet.put(
        top + 2, 0, ["Observation", f"Predicted {y}", "Residuals", "Standard Residuals"], "head"
    )
    sheet.put(top + 2, 5, ["Percentile", y], "head")
    # Excel's standard residual, which is not R's.
    unit = (fit.solution.rss / (n - 1)) ** 0.5 if fit.solution.rss and n > 1 else np.nan
    columns = sample["row"] + 1, sample["fitted"], sample["resid"], sample["weighted"] / unit
    ordered = _percentiles(n), np.sort(sample["observed"])
    for i, values in enumerate(np.column_stack([*columns, np.full(n, np.nan), *ordered]).tolist()):
        sheet.put(top + 3 + i, 0, values)
    return notes + ["Observation is the row's place in the data."] * (n < fit.rows.census.read)


def _percentiles(n: int) -> np.ndarray:
    return 100 * (np.arange(n) + 0.5) / n


def _charts(book: Any, sheet: Sheet, row: int, data: Sheet, fit: LinearFit) -> None:
    """The tool's residual, line fit and normal probability plots."""
    sample = RowSample.of(fit, "report()", _CHARTED_ROWS)
    design, y = fit.design, plain(fit.design.nodes[str(fit.design.response)])
    names = [name for name in design.predictors if design.kinds[name] != TEXT][:_CHARTED]
    heads = [y, f"Predicted {y}", "Residuals", "Sample Percentile", y, *names]
    ordered = np.sort(sample["observed"][sample["drawn"]])
    columns = [
        *(sample[k] for k in ("observed", "fitted", "resid")),
        _percentiles(len(ordered)),
        ordered,
    ]
    columns += [sample.columns[name] + EXCEL_1970 * (design.kinds[name] == DATE) for name in names]
    data.put(0, 0, heads, "head")
    for j, values in enumerate(columns):
        for i, value in enumerate(values.tolist(), 1):
            data.put(i, j, [value])
    plots = [
        (f"{heads[j]} {title}", j, ys)
        for j in range(5, len(heads))
        for title, ys in (("Residual Plot", [2]), ("Line Fit Plot", [0, 1]))
    ]
    plots += [("Residual Plot", 1, [2]), ("Normal Probability Plot", 3, [4])]
    for k, (title, x, ys) in enumerate(plots):
        chart = book.add_chart({"type": "scatter"})
        for j, colour, mark in zip(ys, ("#0072B2", "#D55E00"), ("circle", "diamond")):
            across, up = ([data.name, 1, c, len(columns[c]), c] for c in (x, j))
            marker: Any = {"type": mark, "size": 5 if len(ordered) < 500 else 2}
            marker |= {"fill": {"color": colour}, "border": {"none": True}}
            chart.add_series(
                {"name": [data.name, 0, j], "categories": across, "values": up, "marker": marker}
            )
        # Users' text goes by reference to a cell: a title such as =1+1 would be a formula.
        data.put(
            k, len(heads) + 1, [title + " (a sample, and the extreme rows)" * (not sample.complete)]
        )
        chart.set_title({"name": [data.name, k, len(heads) + 1], "name_font": {"size": 11}})
        dates = {"num_format": "yyyy-mm-dd"} if x > 4 and design.kinds[heads[x]] == DATE else {}
        low = {"label_position": "low"}
        chart.set_x_axis({"name": [data.name, 0, x], **low, **dates})
        chart.set_y_axis(
            {"name": [data.name, 0, ys[0]], **low, "major_gridlines": {"visible": False}}
        )
        chart.set_legend({"none": len(ys) == 1, "position": "bottom"})
        sheet.cells.insert_chart(row + 15 * (k // 2), _SIDE, chart, {"x_offset": 490 * (k % 2)})


def _tables(sheet: Sheet, fit: Any, level: float) -> None:
    row = sheet.lines(0, 0, [name_of(fit), *remarks(fit)])
    if has_estimates(fit):
        limits = f", with {level * 100:.6g}% intervals" * (not isinstance(fit, PenalisedFit))
        row = sheet.table(row, f"Coefficients{limits}", coefficients(fit, level))
        row = sheet.table(row, "The whole fit", fit.glance())
    if isinstance(fit, PenalisedFit):
        table: pl.DataFrame = fit.path.head(EXCEL_ROWS - row - 2) if fit.cv is None else fit.cv
        sheet.table(row, "Along the path", table)


def _explanation(sheet: Sheet, said: Explanation) -> None:
    row = 0
    for section in said.sections():
        assert isinstance(section, str)
        row += bool(row) and isinstance(section, Heading)
        sheet.put(row, 0, [section], "title" if isinstance(section, Heading) else "prose")
        sheet.cells.set_row(row, 3 + 15 * len(textwrap.wrap(section, 88)))
        row += 1
