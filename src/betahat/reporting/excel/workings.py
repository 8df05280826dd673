"""The formulas that turn a row of typed values into a prediction, and the constants they use."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np
from xlsxwriter.utility import xl_range, xl_range_abs, xl_rowcol_to_cell

from betahat.analysis.wording.names import coefficient_names
from betahat.data.sources.kinds import TEXT
from betahat.formula.excel import excel_formula
from betahat.formula.functions import calls
from betahat.formula.functions.entry import literal
from betahat.formula.functions.evaluation import with_constants
from betahat.formula.syntax import Node
from betahat.models.fit import Fit
from betahat.numerics.block import Array
from betahat.numerics.inference import Inference
from betahat.reporting.excel.cells import Sheet

_MOST_WITH_INTERVALS = 200  # coefficients


class Constants:
    """A sheet with a row for each coefficient, and under those each factor's levels."""

    def __init__(self, fit: Fit, name: str) -> None:
        self.fit, self.name, self.size = fit, name, len(fit.design.names)
        has_limits = fit.has_confidence_interval and self.size <= _MOST_WITH_INTERVALS
        self.spread = _spread(fit.inference) if fit.inference and has_limits else None
        self.starts, row = {}, self.size + 3
        for label, levels in fit.design.levels.items():
            self.starts[label], row = row + 1, row + len(levels) + 2

    def at(self, top: int, left: int, bottom: int, right: int) -> str:
        return f"'{self.name}'!{xl_range_abs(top, left, bottom, right)}"

    def column(self, left: int, count: int = 1) -> str:
        return self.at(1, left, self.size, left + count - 1)

    def levels(self, label: str, column: int = 0) -> str:
        """Their values; in column 1, their places from 1."""
        start = self.starts[label]
        return self.at(start, column, start + len(self.fit.design.levels[label]) - 1, column)

    def write(self, sheet: Sheet) -> None:
        predictor, design, size = self.fit.predictor, self.fit.design, self.size
        shown = coefficient_names(self.fit, False)
        sheet.put(0, 0, ["Term"], "head")
        for i, name in enumerate(design.names, 1):
            sheet.put(i, 0, [shown.get(name, "Constant")])
        spread = [] if self.spread is None else [*self.spread.T]
        heads = ["Centre", "Coefficient", *["Aliasing"] * len(predictor.slack)]
        columns = [predictor.center, predictor.slopes, *predictor.nulls.T, *spread]
        sheet.columns(0, 1, heads + ["For the limits"] * len(spread), [c[:size] for c in columns])
        if predictor.has_aliased:
            sheet.put(size + 1, 0, ["Tolerance", None, None, *predictor.slack.tolist()])
        for label, start in self.starts.items():
            sheet.put(start - 1, 0, [label.replace("`", ""), "Level"], "head")
            for i, value in enumerate(design.levels[label].values):
                sheet.put(start + i, 0, [value, i + 1], align="left")


def _spread(inference: Inference) -> Array | None:
    """A centred row's variance is the sum of the squares of its products with these columns."""
    covariance, whitening = inference.covariance, inference.whitening
    meat = covariance.meat
    if meat is None:
        meat = np.eye(len(whitening.kept)) * covariance.variance
    is_blind = covariance.blind is not None and len(covariance.blind) > 0
    if is_blind or not meat.size or not np.isfinite(meat).all():
        return None
    values, vectors = np.linalg.eigh(meat)
    return whitening.widened(whitening.inverse @ vectors * values.clip(0) ** 0.5)


class Steps:
    """One row's hidden cells, from column `left`. Each is empty unless all is well before it.

    Raises a `BetahatError` that names any part of the formula that has no form in Excel.
    """

    def __init__(
        self, constants: Constants, row: int, left: int, inputs: Mapping[str, str], is_ready: str
    ) -> None:
        self.constants, self.row, self.left, self.inputs = constants, row, left, inputs
        design, predictor = constants.fit.design, constants.fit.predictor
        self.formulas: list[str] = []
        self.guard = self.cell(is_ready, guarded=False)
        offsets = [self.cell(self.value(design.nodes[label])) for label in design.offsets]
        columns = {label: list(self.columns(label)) for label in design.variables}
        made = xl_range(row, left + 1, row, left + len(self.formulas) - 1)
        self.guard = self.is_valid = self.cell(f"COUNT({made})={len(self.formulas) - 1}", False)
        products = ["1"]
        for term in design.terms:
            parts = [
                columns[v][v in design.levels and v not in term.full :] for v in term.variables
            ]
            products += ("*".join(each) for each in product(*reversed(parts)))
        cells = [
            self.cell(f"{text}-{constants.at(i, 1, i, 1)}") for i, text in enumerate(products, 1)
        ]
        centred, aliased = f"{cells[0]}:{cells[-1]}", len(predictor.slack)
        self.is_open = "FALSE"  # whether aliasing leaves the prediction undetermined
        if aliased:
            slack = constants.at(constants.size + 1, 3, constants.size + 1, 2 + aliased)
            nulls = f"MMULT({centred},{constants.column(3, aliased)})"
            self.is_open = self.cell(f"SUMPRODUCT(--(ABS({nulls})>{slack}))>0")
        fitted = f"SUMPRODUCT(MMULT({centred},{constants.column(2)}))"
        self.fitted = self.cell("+".join([fitted, literal(predictor.center[-1]), *offsets]))
        self.variance = ""
        if (spread := constants.spread) is not None:
            roots = f"MMULT({centred},{constants.column(3 + aliased, spread.shape[1])})"
            self.variance = self.cell(f"SUMPRODUCT({roots},{roots})")

    def cell(self, formula: str, guarded: bool = True) -> str:
        """Adds one, and gives its address."""
        self.formulas.append(f'IF({self.guard},IFERROR({formula},""),"")' if guarded else formula)
        return xl_rowcol_to_cell(self.row, self.left + len(self.formulas) - 1)

    def value(self, node: Node) -> str:
        return excel_formula(node, self.constants.fit.design, self.inputs)

    def columns(self, label: str) -> Iterator[str]:
        """A variable's: one for a number, and one for each level of a factor."""
        design = self.constants.fit.design
        node = design.nodes[label]
        if levels := design.levels.get(label):
            known, value = self.constants.levels(label), self.value(node)
            same = f"EXACT({known},{value})" if levels.kind == TEXT else f"({known}={value})"
            places = self.constants.levels(label, 1)
            place = self.cell(f"MATCH(SUMPRODUCT({same}*{places}),{places},0)")
            yield from (f"({place}={j + 1})" for j in range(len(levels)))
        elif node.kind == "call" and node.text == "poly":
            yield from self.polynomials(node)
        else:
            yield self.cell(self.value(node))

    def polynomials(self, node: Node) -> Sequence[str]:
        """By their recurrence, a cell for each degree."""
        call = with_constants(calls(node)[0], self.constants.fit.design.constants)
        x, known = self.cell(self.value(call.operands[0])), call.constants
        if call.options.get("raw"):
            return [f"{x}^{d + 1}" for d in range(int(call.options.get("degree", 1)))]
        cells, betas = ["0", literal(1 / math.sqrt(known["count"]))], [0.0, *known["beta"]]
        for alpha, before, beta in zip(known["alpha"], betas, betas[1:]):
            step = f"({x}-{literal(known['center'])}-{literal(alpha)})*{cells[-1]}"
            cells.append(self.cell(f"({step}-{literal(before)}*{cells[-2]})/{literal(beta)}"))
        return cells[2:]
