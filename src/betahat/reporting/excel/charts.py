"""The Regression tool's residual, line fit and normal probability plots, as Excel's own charts."""

from typing import Any

import numpy as np

from betahat.analysis.diagnostics.row_sample import RowSample
from betahat.analysis.wording.names import response_name
from betahat.data.kinds import DATE
from betahat.formula.functions.dates import EXCEL_1970
from betahat.models.fit import Fit
from betahat.numerics.block import Array
from betahat.reporting.excel.cells import DAY, FIRST_DAY, Sheet
from betahat.reporting.excel.regression import probability_output

_MOST_PREDICTORS, _MOST_ROWS = 6, 2000
_HEIGHT = 16  # rows, of which a page has twice as many
_PAGE_LETTERS = 108


def write_charts(sheet: Sheet, row: int, column: int, data: Sheet, fit: Fit) -> None:
    """One under another from this cell, of columns that are put in `data`."""
    sample, design, y = (
        RowSample.of(fit, "report()", _MOST_ROWS),
        fit.design,
        response_name(fit.design),
    )
    dates = [name for name in design.predictors if design.kinds[name] == DATE]
    early = [name for name in dates if fit.range_of(name)[0] < FIRST_DAY]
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
        sheet.cells.insert_chart(_HEIGHT * (k + 1 + row // _HEIGHT), column, chart)
    # In print, the charts have pages of their own, and none is cut in two.
    sheet.widths[column] = 78
    scale = min(100, int(100 * _PAGE_LETTERS / sum(sheet.widths.get(j, 10) for j in range(column))))
    sheet.cells.set_print_scale(max(scale, 10))
    sheet.cells.set_v_pagebreaks([column])
    page = _HEIGHT * (200 // scale)
    sheet.cells.set_h_pagebreaks(list(range(page, row + _HEIGHT * (len(plots) + 2), page)))


def _axis(values: Array, is_date: bool = False) -> dict[str, Any]:
    """Left alone, Excel starts at zero, and writes as many digits as a cell has."""
    axis: dict[str, Any] = {"label_position": "low", "major_gridlines": {"visible": False}}
    spread = np.ptp(values)
    if 1e-9 * abs(values).max() < spread:
        unit = 10 ** np.floor(np.log10(spread / 2))
        step = next(unit * n for n in (0.5, 1, 2, 5) if spread <= 5 * unit * n)
        low, high = np.floor(values.min() / step), np.ceil(values.max() / step)
        axis |= {"min": low * step, "max": high * step, "major_unit": step}
    is_large = 10_000 <= abs(values).max() < 1e12 and spread > 50
    return axis | {
        "num_format": DAY if is_date else "#,##0" if is_large else "General",
        "num_format_linked": False,
    }
