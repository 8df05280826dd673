"""A sheet that predicts, with live formulas, from the rows that its reader types or pastes."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from xlsxwriter.utility import xl_range, xl_range_abs, xl_rowcol_to_cell

from betahat.analysis.explanation.inputs import Inputs
from betahat.analysis.wording.names import absorbed_names, response_name, unquoted
from betahat.analysis.wording.numbers import figures, percent
from betahat.data.sources.kinds import DATE, LOGICAL, NUMBER, TEXT
from betahat.errors import BetahatError, listing
from betahat.formula.functions.dates import EXCEL_1970
from betahat.formula.functions.entry import literal
from betahat.formula.meaning import only_relabels
from betahat.formula.response import response_scale
from betahat.models.fit import Fit, Scale
from betahat.models.prediction import Interval
from betahat.numerics.covariance import critical
from betahat.reporting.excel.cells import DAY, MOMENT, Book, Sheet, number_format
from betahat.reporting.excel.dates import date_columns, excel_dates
from betahat.reporting.excel.workings import Constants, Steps

_MOST_TERMS, _LONGEST_FORMULA = 2000, 8192
_MOST_ROWS, _MOST_CELLS = 200, 20_000  # that are prepared
_LEAST, _GREATEST, _HEAD, _FIRST = range(4, 8)  # rows
_RANGES: dict[Interval, str] = {"prediction": "one new row", "confidence": "the fitted value"}


def write_calculator(book: Book, number: str, inputs: Inputs, level: float) -> None:
    sheet, design = book.sheet(f"Predict{number}"), inputs.design
    sheet.text(0, 0, "Predict from your own values", "title")
    sheet.cells.hide_gridlines(2)
    try:
        _require_simple(inputs.fit)
        calculator = _Calculator(inputs, Constants(inputs.fit, f"Workings{number}"), level)
        count = min(_MOST_ROWS, max(10, _MOST_CELLS // (len(design.names) + len(design.variables))))
        rows = [calculator.formulas(row) for row in range(_FIRST, _FIRST + count)]
        if max(map(len, rows[-1])) >= _LONGEST_FORMULA:
            raise BetahatError("a formula that is too long for Excel")
    except BetahatError as error:
        cause = unquoted(str(error))
        sheet.text(1, 0, f"This sheet has no formulas for a model with {cause}.")
        return
    calculator.write(sheet, rows)
    calculator.constants.write(book.hidden_sheet(calculator.constants.name))


def _require_simple(fit: Fit) -> None:
    design = fit.design
    if not design.predictors:
        raise BetahatError("no predictor")
    if len(design.names) > _MOST_TERMS:
        raise BetahatError(f"more than {_MOST_TERMS:,} coefficients")
    if excel_dates(fit) != date_columns(design):
        raise BetahatError("dates before March 1900, which Excel cannot hold")


class _Calculator:
    """Its columns are the row's number, the inputs, the prediction and its limits, a remark, and
    then the hidden steps."""

    def __init__(self, inputs: Inputs, constants: Constants, level: float) -> None:
        self.inputs, self.constants, self.level = inputs, constants, level
        self.fit, self.design = fit, design = inputs.fit, inputs.design
        self.count, self.way_back = len(design.predictors), response_scale(design)
        self.example = inputs.grid({})
        self.scale: Scale = "model"
        modelled = self.central = fit.predict(self.example)["fit"][0]
        self.inside = self.outside = 0.0
        with suppress(BetahatError):  # such as 1/y, whose mean does not give that of y
            central = fit.predict(self.example, scale="response")["fit"][0]
            if central is not None:
                self.scale, self.central = "response", central
                self.inside, self.outside = self._corrections(modelled, central)
        self.intervals: list[Interval] = []
        if constants.spread is not None:
            self.intervals = [*_RANGES] if fit.has_prediction_interval else ["confidence"]

    def _corrections(self, modelled: float, mean: float) -> tuple[float, float]:
        """What makes an undone prediction the mean that `predict` gives: a shift before a log is
        undone, or one after a square root is."""
        if self.fit.estimator.quantile or self.way_back.gain is not None:
            return 0.0, 0.0
        if (log := self.way_back.log) is None:
            return 0.0, mean - float(self.way_back.undo(np.array(modelled)))
        plain, floor = self.way_back.undo(np.array([modelled, -np.inf * log.rate]))
        return math.log((mean - floor) / (plain - floor)) / log.rate, 0.0

    def undone(self, value: str, is_mean: bool) -> str:
        if self.scale == "model":
            return value
        if is_mean and self.inside:
            value = f"{value}+{literal(self.inside)}"
        text = self.way_back.excel(value)
        return f"{text}+{literal(self.outside)}" if is_mean and self.outside else text

    def formulas(self, row: int) -> list[str]:
        """Of all the cells after the inputs."""
        typed = xl_range(row, 1, row, self.count)
        least, greatest = (xl_range_abs(i, 1, i, self.count) for i in (_LEAST, _GREATEST))
        cells = {n: xl_rowcol_to_cell(row, j) for j, n in enumerate(self.design.predictors, 1)}
        are_numbers = f"SUMPRODUCT(ISNUMBER({least})*(1-ISNUMBER({typed})))=0"
        is_ready = f"AND(COUNTA({typed})={self.count},{are_numbers})"
        steps = Steps(
            self.constants, row, self.count + 3 + 2 * len(self.intervals), cells, is_ready
        )
        results = [self.undone(steps.fitted, True), *self.limits(steps)]
        shown = f'IF({steps.is_valid},IF({steps.is_open},"",IFERROR({{}},"")),"")'
        beyond = f"SUMPRODUCT(ISNUMBER({least})*(({typed}<{least})+({typed}>{greatest})))"
        remark = (
            f'IF(COUNTA({typed})=0,"",IF(NOT({steps.is_valid}),"check the inputs",'
            f'IF({steps.is_open},"not determined",IF({beyond}>0,"outside the data",""))))'
        )
        return [*map(shown.format, results), remark, *steps.formulas]

    def limits(self, steps: Steps) -> Iterator[str]:
        for kind in self.intervals:
            covariance = self.fit.require_inference("An interval").covariance
            noise = f"+{literal(covariance.variance)}" if kind == "prediction" else ""
            t = literal(float(critical(self.level, covariance.df)))
            half = f"{t}*SQRT({steps.variance}{noise})"
            ends = [self.undone(f"{steps.fitted}{s}{half}", kind == "confidence") for s in "-+"]
            if self.scale == "response" and not self.way_back.increasing:
                ends.reverse()
            yield from ends

    def write(self, sheet: Sheet, rows: list[list[str]]) -> None:
        name = self.way_back.inner.text if self.scale == "response" else response_name(self.design)
        heads, values = [f"Predicted {name}"], [self.central]
        for kind in self.intervals:
            heads += [
                f"{end} {percent(self.level)}, for {_RANGES[kind]}" for end in ("Lower", "Upper")
            ]
            found = self.fit.predict(
                self.example, interval=kind, level=self.level, scale=self.scale
            )
            values += found.row(0)[1:3]
        sheet.put(
            _HEAD, 0, ["Row", *self.design.predictors, *heads, "Remark"], "head", align="right"
        )
        sheet.cells.set_row(_HEAD, 48)
        sheet.put(_LEAST, 0, ["Least fitted"], "note")
        sheet.put(_GREATEST, 0, ["Greatest fitted"], "note")
        for j, predictor in enumerate(self.design.predictors, 1):
            self.write_input(sheet, j, predictor, len(rows))
        text = figures([self.central or 1.0, *values[1:]])[0]
        for row, formulas in enumerate(rows, _FIRST):
            sheet.formula(row, 0, f"ROW()-{_FIRST}", row + 1 - _FIRST, "note")
            for k, formula in enumerate(formulas):
                value = values[k] if row == _FIRST and k < len(values) else None
                style, value = "" if k else "bold", "" if value is None else value
                sheet.formula(
                    row,
                    self.count + 1 + k,
                    formula,
                    value,
                    style,
                    num_format=number_format(text),
                    align="right",
                )
        remark = self.count + 1 + len(heads)
        for j in range(self.count + 1, remark + 1):
            sheet.widen(j, max(f"{text}000", "outside the data", key=len))
        sheet.cells.set_column(remark + 1, self.count + len(rows[0]), None, None, {"hidden": True})
        sheet.paragraph(1, range(remark + 1), " ".join(self.notes(len(rows))))
        sheet.cells.freeze_panes(_FIRST, 1)
        sheet.cells.repeat_rows(_HEAD)

    def notes(self, rows: int) -> Iterator[str]:
        yield "Type or paste your values in the yellow cells; the first row is an example."
        yield f"For more than {rows} rows, copy a whole row down."
        if absorbed := absorbed_names(self.design):
            yield f"Predictions are at the average effect of {listing(absorbed)}."
        if self.inside or self.outside:
            yield f"The model is of {response_name(self.design)}."
            yield "A prediction is the average, in the original units."

    def write_input(self, sheet: Sheet, column: int, name: str, rows: int) -> None:
        kind, value = self.design.kinds[name], self.inputs.typical(name)[0]
        sheet.widen(column, name[:24])
        ends = self.fit.range_of(name) if kind in (NUMBER, DATE) else ()
        form, choices = "@" if kind == TEXT else "General", None
        if kind == DATE:
            form = MOMENT if any(end % 1 for end in ends) else DAY
        elif kind == LOGICAL:
            choices = ["TRUE", "FALSE"]
        labels = (label for label in self.inputs.users[name] if label in self.design.levels)
        if kind in (TEXT, NUMBER) and (
            label := next((v for v in labels if only_relabels(self.design.nodes[v])), None)
        ):
            choices = f"={self.constants.levels(label)}"  # type: ignore[assignment]
            sheet.widen(column, max(self.design.levels[label].names, key=len))
        style = sheet.book.format("input", num_format=form, align="right")
        for row in range(_FIRST, _FIRST + rows):
            sheet.cells.write_blank(row, column, None, style)
        shift = EXCEL_1970 if kind == DATE else 0
        for row, end in zip((_LEAST, _GREATEST), ends):
            sheet.cells.write_number(
                row, column, end + shift, sheet.book.format("note", num_format=form)
            )
            sheet.widen(column, form if kind == DATE else f"{end:.10g}")
        if kind == TEXT:
            sheet.text(_FIRST, column, value, "input", num_format=form, align="right")
        else:
            sheet.cells.write(
                _FIRST, column, bool(value) if kind == LOGICAL else value + shift, style
            )
        if choices:
            rule = {"validate": "list", "source": choices}
            sheet.cells.data_validation(_FIRST, column, _FIRST + rows - 1, column, rule)
