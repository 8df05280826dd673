"""The Regression tool's residual, line fit and normal probability plots, as Excel's own charts."""

import math
from typing import Any

import numpy as np

from betahat.analysis.diagnostics.row_sample import RowSample
from betahat.analysis.wording.names import response_name
from betahat.formula.functions.dates import EXCEL_1970
from betahat.models.fit import Fit
from betahat.numerics.block import Array
from betahat.reporting.excel.cells import DAY, Sheet
from betahat.reporting.excel.dates import date_columns, excel_dates
from betahat.reporting.excel.regression import probability_output

_MOST_PREDICTORS, _MOST_ROWS = 6, 2000
_HEIGHT = 16  # rows, of which a page has twice as many
_PAGE_LETTERS = 125


def write_charts(sheet: Sheet, row: int, column: int, data: Sheet, fit: Fit) -> None:
    """One under another from this cell, of columns that are put in `data`."""
    sample, design, y = (
        RowSample.of(fit, "report()", _MOST_ROWS),
        fit.design,
        response_name(fit.design),
    )
    dates = excel_dates(fit)
    early = {*date_columns(design)} - {*dates}
    names = [name for name in design.numeric_predictors if name not in early][:_MOST_PREDICTORS]
    heads = [y, f"Predicted {y}", "Residuals", "Sample Percentile", y, *names]
    observed, fitted, resid, percentile, ordered, *predictors = range(len(heads))
    columns = [sample["observed"], sample["fitted"], sample["resid"], *probability_output(sample)]
    columns += [sample.columns[name] + (EXCEL_1970 if name in dates else 0) for name in names]
    dated = [j for j in predictors if heads[j] in dates]
    data.columns(0, 0, heads, columns, dates=dated)
    plots = [
        (f"{heads[x]} {title}", x, ys)
        for x in predictors
        for title, ys in (("Residual Plot", [resid]), ("Line Fit Plot", [observed, fitted]))
    ]
    plots += [
        ("Residual Plot", fitted, [resid]),
        ("Normal Probability Plot", percentile, [ordered]),
    ]
    data.put(0, len(heads) + 1, ["Titles"], "head")
    for k, (title, x, ys) in enumerate(plots):
        chart = sheet.book.workbook.add_chart({"type": "scatter"})
        for j, colour, mark in zip(ys, ("#0072B2", "#D55E00"), ("circle", "diamond")):
            across, up = ([data.name, 1, c, len(columns[c]), c] for c in (x, j))
            marker: Any = {"type": mark, "size": 4 if fit.nobs < 500 else 2}
            marker |= {"fill": {"color": colour}, "border": {"none": True}}
            chart.add_series(
                {"name": [data.name, 0, j], "categories": across, "values": up, "marker": marker}
            )
        if not sample.complete:
            title += " (a sample)" if x == percentile else " (a sample, and the extreme rows)"
        # Users' text goes by reference to a cell: a title such as =1+1 would be a formula.
        data.put(k + 1, len(heads) + 1, [title])
        chart.set_title({"name": [data.name, k + 1, len(heads) + 1], "name_font": {"size": 11}})
        chart.set_x_axis({"name": [data.name, 0, x]} | _axis(columns[x], x in dated))
        chart.set_y_axis(
            {"name": [data.name, 0, ys[0]]} | _axis(np.hstack([columns[j] for j in ys]))
        )
        chart.set_legend({"none": len(ys) == 1, "position": "bottom"})
        chart.set_size({"width": 540, "height": 20 * _HEIGHT - 10})
        sheet.cells.insert_chart(
            _HEIGHT * (k + math.ceil(row / _HEIGHT)), column, chart, {"y_offset": 5}
        )
    # So that no chart is cut in two in print. The wider the sheet, the more rows fit a page.
    sheet.widths[column] = 78
    page = _HEIGHT * max(2, int(2 * sum(sheet.widths.values()) / _PAGE_LETTERS))
    sheet.cells.set_h_pagebreaks(list(range(page, row + _HEIGHT * (len(plots) + 2), page)))


def _axis(values: Array, is_date: bool = False) -> dict[str, Any]:
    """Left alone, Excel starts at zero, and writes as many digits as a cell has."""
    axis: dict[str, Any] = {"label_position": "low", "major_gridlines": {"visible": False}}
    low, high, form = values.min(), values.max(), "General"
    origin, unit, size = 0, 1.0, max(abs(low), abs(high))
    if is_date:
        form = DAY
        if high - low > 1000:  # at the start of each year, or a day after
            origin, unit, form = EXCEL_1970 + 1, 365.25, "yyyy"
    elif 10_000 <= size < 1e12 and high - low > 50:
        form = "#,##0"
    if high - low > 1e-9 * size:
        power = unit * 10 ** math.floor(math.log10((high - low) / unit / 2))
        step = next(power * n for n in (1, 2, 5) if high - low <= 5 * power * n)
        ends = math.floor((low - origin) / step), math.ceil((high - origin) / step)
        axis |= {"min": origin + ends[0] * step, "max": origin + ends[1] * step, "major_unit": step}
    return axis | {"num_format": form, "num_format_linked": False}
