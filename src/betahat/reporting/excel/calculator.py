"""A sheet that predicts, with live formulas, from the values that its reader types."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
from xlsxwriter.utility import xl_range_abs, xl_rowcol_to_cell

from betahat.analysis.explanation.inputs import Input, Inputs
from betahat.analysis.wording.names import coefficient_names, response_name, unquoted
from betahat.analysis.wording.numbers import percent
from betahat.data.kinds import DATE
from betahat.errors import BetahatError
from betahat.formula.excel import EXCEL_1970, excel_formula
from betahat.models.prediction import Interval
from betahat.numerics.block import Array
from betahat.numerics.covariance import critical
from betahat.numerics.inference import Inference
from betahat.reporting.excel.cells import Sheet, room

_MOST_TERMS, _MOST_WITH_INTERVALS = 2000, 200
_FIRST = 10  # the row of the first input


def write_calculator(book: Any, number: str, inputs: Inputs, level: float) -> None:
    fit = inputs.fit
    design = inputs.design
    sheet = Sheet(book, f"Predict{number}", room([*design.predictors, " " * 34]), 20)
    sheet.put(0, 0, ["Predict from your own values"], "title")
    cells = {
        name: f"'{sheet.name}'!$B${_FIRST + 1 + j}" for j, name in enumerate(design.predictors)
    }
    try:
        if len(design.names) > _MOST_TERMS:
            raise BetahatError(f"more than {_MOST_TERMS:,} coefficients")
        parts = {v: _columns(inputs, v, cells) for v in (*design.variables, *design.offsets)}
    except BetahatError as error:
        cause = unquoted(str(error))
        sheet.put(1, 0, [f"This sheet has no formulas for a model with {cause}. Use predict()."])
        return
    work = Sheet(book, f"Workings{number}", room(design.names))
    form, size = fit.predictor, len(design.names)
    spread = _spread(fit.inference) if fit.inference and size <= _MOST_WITH_INTERVALS else None
    matrix = [*form.nulls.T, *(() if spread is None else spread.T)]
    terms = ["1"]
    for term in design.terms:
        columns = [parts[v][v in design.levels and v not in term.full :] for v in term.variables]
        terms += ("*".join(each) for each in product(*reversed(columns)))

    def there(first: int, last: int, left: int, right: int) -> str:
        return f"'{work.name}'!{xl_range_abs(first, left, last, right)}"

    # A row for each term; below them, each column's sum of products with the centred values.
    heads = ["Term", "Value", "Centre", "Centred", "Coefficient"]
    work.put(0, 0, heads + ["For the limits"] * len(matrix), "head")
    shown = coefficient_names(fit, False)
    for i, (name, text) in enumerate(zip(design.names, terms)):
        values = [None, form.center[i], None, form.slopes[i], *(c[i] for c in matrix)]
        work.put(i + 1, 0, [shown.get(name, name), *values])
        work.formula(i + 1, 1, text)
        work.formula(i + 1, 3, f"B{i + 2}-C{i + 2}")
    work.put(size + 1, 0, ["Sum of products with Centred"], "title")
    for j in range(4, 5 + len(matrix)):
        work.formula(size + 1, j, f"SUMPRODUCT({there(1, size, 3, 3)},{there(1, size, j, j)})")
    sums = [there(size + 1, size + 1, j, j) for j in range(4, 5 + len(matrix))]

    _inputs(sheet, work, inputs, size + 3)
    last = _FIRST + max(len(cells), 1)
    fitted = "+".join(
        [sums[0], repr(float(form.center[-1])), *(parts[o][0] for o in design.offsets)]
    )
    loose = "+".join(f"(ABS({cell})>{float(slack)!r})" for cell, slack in zip(sums[1:], form.slack))
    fitted = f'IF({loose},"not determined",{fitted})' if loose else fitted
    text = f'IF(SUMPRODUCT(--(LEFT(E{_FIRST + 1}:E{last},5)="needs")),"see the inputs",{fitted})'
    new = inputs.grid({}) if design.predictors else None
    sheet.put(1, 0, ["Type in the yellow cells."])
    sheet.put(3, 0, [f"Predicted {response_name(design)}"], "title")
    sheet.formula(3, 1, text, (fit.predict(new)["fit"][0] if new else None) or "", "title")
    if spread is None or not spread.size:
        return
    covariance = fit.require_inference("An interval").covariance
    variance = f"SUMSQ({there(size + 1, size + 1, 5 + len(form.slack), 4 + len(matrix))})"
    limits: dict[Interval, tuple[str, str]] = {"confidence": ("the fitted value", variance)}
    if fit.has_prediction_interval:
        limits["prediction"] = "one new row", f"{variance}+{float(covariance.variance)!r}"
    sheet.put(5, 0, [None, "Lower", "Upper"], "head")
    for row, (kind, (what, squares)) in enumerate(limits.items(), 6):
        sheet.put(row, 0, [f"{percent(level)} interval for {what}"])
        ends = fit.predict(new, interval=kind, level=level).row(0)[1:3] if new else ("", "")
        half = f"{float(critical(level, covariance.df))!r}*SQRT({squares})"
        for j, sign, end in zip((1, 2), "-+", ends):
            sheet.formula(row, j, f'IF(ISNUMBER(B4),B4{sign}{half},"")', end or "")


def _spread(inference: Inference) -> Array | None:
    """A centred row's variance is the sum of the squares of its products with these columns."""
    covariance, whitening = inference.covariance, inference.whitening
    meat = covariance.meat
    if meat is None:
        meat = np.eye(len(whitening.kept)) * covariance.variance
    if covariance.blind is not None or not np.isfinite(meat).all():
        return None
    values, vectors = np.linalg.eigh(meat)
    return whitening.widened(whitening.inverse @ vectors * values.clip(0) ** 0.5)


def _inputs(sheet: Sheet, work: Sheet, inputs: Inputs, row: int) -> None:
    """A factor's levels are listed in the workings, from `row` on."""
    design = inputs.design
    sheet.put(
        _FIRST - 1, 0, ["Predictor", "Value", "Least fitted", "Greatest fitted", "Remark"], "head"
    )
    for i, name in enumerate(design.predictors, _FIRST):
        cell, (value, words) = xl_rowcol_to_cell(i, 1), inputs.typical(name)
        sheet.put(i, 0, [name])
        if (label := inputs.users[name][0]) in design.levels:
            levels = design.levels[label].names
            start, row = row, work.lines(row, 0, levels)
            known = f"'{work.name}'!{xl_range_abs(start, 0, row - 2, 0)}"
            sheet.put(i, 1, [words], "text")
            sheet.cells.data_validation(i, 1, i, 1, {"validate": "list", "source": f"={known}"})
            sheet.formula(
                i, 4, f'IF(SUMPRODUCT(--EXACT({known},{cell})),"","needs a level from the list")'
            )
        else:
            shift = EXCEL_1970 * (design.kinds[name] == DATE)
            sheet.put(i, 1, [value + shift], "date" if shift else "number")
            sheet.put(i, 2, [end + shift for end in inputs.fit.range_of(name)], "day" * bool(shift))
            beyond = f'IF(OR({cell}<C{i + 1},{cell}>D{i + 1}),"outside the data","")'
            sheet.formula(i, 4, f'IF(ISNUMBER({cell}),{beyond},"needs a number")')


def _columns(inputs: Inputs, label: str, cells: Mapping[str, str]) -> list[str]:
    """A variable as formulas: one for a number, and one for each level of a factor."""
    design, node = inputs.design, inputs.design.nodes[label]
    if label not in design.levels:
        return [excel_formula(node, design, cells)]
    name, *others = node.names()
    names = design.levels[label].names
    if (
        others
        or inputs.users[name][1:]
        or [n for _, n in inputs.levels(Input(name, False))] != names
        or max(map(len, names)) > 255
    ):
        raise BetahatError(label)
    return ['EXACT({},"{}")*1'.format(cells[name], level.replace('"', '""')) for level in names]
