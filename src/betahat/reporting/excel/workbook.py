"""The Excel report. A least-squares fit has the layout of Excel's Regression tool."""

import textwrap
from typing import Any, BinaryIO

import numpy as np
import xlsxwriter

from betahat.analysis.diagnostics.row_sample import SHOWN_ROWS, RowSample
from betahat.analysis.explanation.explain import Explanation, explain
from betahat.analysis.selection.compare import compare
from betahat.analysis.wording.names import coefficient_names, response_name
from betahat.analysis.wording.numbers import percent
from betahat.data.kinds import DATE
from betahat.data.writing import EXCEL_ROWS
from betahat.display import Heading
from betahat.errors import BetahatError
from betahat.formula.design import INTERCEPT
from betahat.formula.excel import EXCEL_1970
from betahat.models.fit import Fit, Model, as_fit
from betahat.numerics.block import Array
from betahat.reporting.contents import Request, name_of, remarks
from betahat.reporting.excel.calculator import write_calculator
from betahat.reporting.excel.cells import Sheet, room

_CHARTED = 6  # predictors
_CHARTED_ROWS = 2000
_SIDE = 10  # the first column beside the tool's own


def write_workbook(request: Request, file: BinaryIO) -> None:
    book, fits = xlsxwriter.Workbook(file, {"in_memory": True}), request.fits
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
            compared = compare([as_fit(fit, "compare()") for fit in fits])
            sheet.lines(sheet.table(0, compared.title, compared.tidy()), 0, compared.notes)
        except BetahatError as error:
            sheet.lines(0, 0, [f"These models are not ranked. {error}"])
    for j, fit in enumerate(fits, 1):
        _write_fit(book, f" {j}" if len(fits) > 1 else "", fit, request)
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def _write_fit(book: Any, number: str, model: Model, request: Request) -> None:
    """One model's sheets, whose names end in `number`."""
    level, said, fit = request.level, explain(model, request.level), model.regression
    sheet = Sheet(book, f"Regression{number}", room(model.coef if model.has_estimates else ()))
    notes = [name_of(model), *remarks(model)]
    if fit and fit.solution:
        _summary_output(sheet, fit, level)
        notes += _row_output(sheet, fit, request.all_rows)
        row = sheet.lines(0, _SIDE, (line for note in notes for line in textwrap.wrap(note, 110)))
    else:
        _tables(sheet, sheet.lines(0, 0, notes), model, level)
    _explanation(Sheet(book, f"Explanation{number}", 90), said)
    if said.inputs:
        write_calculator(book, number, said.inputs, level)
    if fit and fit.solution and fit.rows:
        _charts(book, sheet, row, Sheet(book, f"Chart data{number}"), fit)


def _summary_output(sheet: Sheet, fit: Fit, level: float) -> None:
    found, solution = fit.statistics(), fit.require_solution("This sheet")
    rss = solution.rss
    sheet.put(0, 0, ["SUMMARY OUTPUT"])
    sheet.put(2, 0, ["Regression Statistics", None], "head")
    sheet.put(3, 0, ["Multiple R", found["r_squared"] ** 0.5])
    sheet.put(4, 0, ["R Square", found["r_squared"]])
    sheet.put(5, 0, ["Adjusted R Square", found["adj_r_squared"]])
    sheet.put(6, 0, ["Standard Error", found["sigma"]])
    sheet.put(7, 0, ["Observations", fit.nobs], "last")
    df, left = found["df"], found["df_residual"]
    squares = [solution.explained, solution.explained / df if df else None]
    sheet.put(9, 0, ["ANOVA"])
    sheet.put(10, 0, [None, "df", "SS", "MS", "F", "Significance F"], "head")
    sheet.put(11, 0, ["Regression", df, *squares, found["statistic"], found["p_value"]])
    sheet.put(12, 0, ["Residual", left, rss, found["sigma"] ** 2])
    sheet.put(13, 0, ["Total", df + left, solution.explained + rss, None, None, None], "last")
    chosen = f"{round(level * 100, 6)}%"  # Excel writes 90.0%
    heads = ["Coefficients", "Standard Error", "t Stat", "P-value", "Lower 95%", "Upper 95%"]
    sheet.put(15, 0, [None, *heads, f"Lower {chosen}", f"Upper {chosen}"], "head")
    rows = [
        [*a, *b[-2:]]
        for a, b in zip(fit.estimates_table(0.95).rows(), fit.estimates_table(level).rows())
    ]
    if not fit.design.intercept:  # as with the tool's "Constant is Zero"
        rows.insert(0, [INTERCEPT, 0, *[None] * 7])
    shown = coefficient_names(fit, False)
    for i, (name, *values) in enumerate(rows):
        name = shown[name] if i else "Intercept"
        sheet.put(16 + i, 0, [name, *values], "last" * (i == len(rows) - 1))


def _row_output(sheet: Sheet, fit: Fit, all_rows: bool) -> list[str]:
    """Gives notes on how it differs from the tool's."""
    top, n = len(fit.design.names) + 19, fit.nobs
    notes = (
        []
        if fit.require_inference("This sheet").covariance.meat is None
        else ["F is Wald's, from those standard errors."]
    )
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
    sample, y = RowSample.of(fit, "report()", n), response_name(fit.design)
    sheet.put(top, 0, ["RESIDUAL OUTPUT", *[None] * 4, "PROBABILITY OUTPUT"])
    sheet.put(
        top + 2, 0, ["Observation", f"Predicted {y}", "Residuals", "Standard Residuals"], "head"
    )
    sheet.put(top + 2, 5, ["Percentile", y], "head")
    for left, columns in ((0, _residual_output(fit, sample)), (5, _probability_output(sample))):
        for i, values in enumerate(np.column_stack(columns).tolist(), top + 3):
            sheet.put(i, left, values)
    if n < fit.rows.census.read:
        notes.append("Observation is the row's place in the data.")
    return notes


def _residual_output(fit: Fit, sample: RowSample) -> list[Array]:
    """Observation (from 1), prediction, residual, and Excel's standard residual, not R's."""
    rss, n = fit.require_solution("This sheet").rss, fit.nobs
    unit = (rss / (n - 1)) ** 0.5 if rss and n > 1 else np.nan
    return [sample["row"] + 1, sample["fitted"], sample["resid"], sample["weighted"] / unit]


def _probability_output(sample: RowSample) -> list[Array]:
    """Percentiles, and the sorted response."""
    ordered = np.sort(sample["observed"][sample["drawn"]])
    return [100 * (np.arange(len(ordered)) + 0.5) / len(ordered), ordered]


def _charts(book: Any, sheet: Sheet, row: int, data: Sheet, fit: Fit) -> None:
    """The tool's residual, line fit and normal probability plots, of columns put in `data`."""
    sample = RowSample.of(fit, "report()", _CHARTED_ROWS)
    design, y = fit.design, response_name(fit.design)
    names = design.numeric_predictors[:_CHARTED]
    heads = [y, f"Predicted {y}", "Residuals", "Sample Percentile", y, *names]
    observed, fitted, resid, percentile, ordered, *predictors = range(len(heads))
    columns = [sample["observed"], sample["fitted"], sample["resid"], *_probability_output(sample)]
    columns += [sample.columns[name] + EXCEL_1970 * (design.kinds[name] == DATE) for name in names]
    data.put(0, 0, heads, "head")
    for j, values in enumerate(columns):
        for i, value in enumerate(values.tolist(), 1):
            data.put(i, j, [value])
    plots = [
        (f"{heads[x]} {title}", x, ys)
        for x in predictors
        for title, ys in (("Residual Plot", [resid]), ("Line Fit Plot", [observed, fitted]))
    ]
    plots += [
        ("Residual Plot", fitted, [resid]),
        ("Normal Probability Plot", percentile, [ordered]),
    ]
    for k, (title, x, ys) in enumerate(plots):
        chart = book.add_chart({"type": "scatter"})
        for j, colour, mark in zip(ys, ("#0072B2", "#D55E00"), ("circle", "diamond")):
            across, up = ([data.name, 1, c, len(columns[c]), c] for c in (x, j))
            marker: Any = {"type": mark, "size": 5 if fit.nobs < 500 else 2}
            marker |= {"fill": {"color": colour}, "border": {"none": True}}
            chart.add_series(
                {"name": [data.name, 0, j], "categories": across, "values": up, "marker": marker}
            )
        if not sample.complete:
            title += " (a sample)" if x == percentile else " (a sample, and the extreme rows)"
        # Users' text goes by reference to a cell: a title such as =1+1 would be a formula.
        data.put(k, len(heads) + 1, [title])
        chart.set_title({"name": [data.name, k, len(heads) + 1], "name_font": {"size": 11}})
        x_axis, y_axis = ({"name": [data.name, 0, c], "label_position": "low"} for c in (x, ys[0]))
        scale: Any = {"max": 100} if x == percentile else {}
        if x in predictors and design.kinds[heads[x]] == DATE:
            scale = {"num_format": "yyyy-mm-dd"}
        chart.set_x_axis(x_axis | scale)
        chart.set_y_axis({**y_axis, "major_gridlines": {"visible": False}})
        chart.set_legend({"none": len(ys) == 1, "position": "bottom"})
        sheet.cells.insert_chart(row + 15 * (k // 2), _SIDE, chart, {"x_offset": 490 * (k % 2)})


def _tables(sheet: Sheet, row: int, model: Model, level: float) -> None:
    path = model.penalty_path
    if model.has_estimates:
        limits = "" if path else f", with {percent(level)} intervals"
        row = sheet.table(row, f"Coefficients{limits}", model.estimates_table(level))
        row = sheet.table(row, "The whole fit", model.glance())
    if path:
        table = path.path.head(EXCEL_ROWS - row - 2) if path.cv is None else path.cv
        sheet.table(row, "Along the path", table)


def _explanation(sheet: Sheet, said: Explanation) -> None:
    row = 0
    for section in said.sections():
        assert isinstance(section, str)
        row += bool(row) and isinstance(section, Heading)
        sheet.put(row, 0, [section], "title" if isinstance(section, Heading) else "prose")
        sheet.cells.set_row(row, 3 + 15 * len(textwrap.wrap(section, 88)))
        row += 1
