"""A variable as an Excel formula."""

from collections.abc import Mapping, Sequence

import numpy as np

from betahat.data.sources.kinds import DATE, LOGICAL
from betahat.errors import BetahatError
from betahat.formula.design import Design
from betahat.formula.functions.dates import EXCEL_1970
from betahat.formula.functions.entry import Call, Operand, Written, literal
from betahat.formula.functions.evaluation import (
    described,
    evaluate,
    fold,
    operand_of,
    with_constants,
)
from betahat.formula.syntax import Node

LONGEST_FORMULA, LONGEST_TEXT = 8000, 255  # Excel's limits, less some room for the caller


def excel_formula(node: Node, design: Design, cells: Mapping[str, str]) -> str:
    """Without the '='. It needs no brackets to be multiplied or added.

    `cells` has the address of each column's value, which is a number, a date, a Boolean or text.
    The result is a number (1 or 0 for logic, days since 1970 for a date) or text. If a part has no
    Excel form, the error's message is that part's label.
    """

    def leaf(node: Node) -> Written:
        operand = operand_of(node, design.kinds)
        if node.kind != "name":
            return _checked(literal(evaluate(node, {}, design.constants, design.kinds)), operand)
        forms = {DATE: f"({{}}-{EXCEL_1970})", LOGICAL: "({}*1)"}
        return Written(forms.get(operand.kind, "{}").format(cells[node.text]), operand)

    def apply(call: Call, operands: Sequence[Written]) -> Written:
        result, form = described(call, [x.operand for x in operands]), call.function.excel
        if result.value is not None:  # a list is written by the function that takes it
            return _checked("" if np.ndim(result.value) else literal(result.value), result)
        if form is None:
            raise BetahatError(call.node.label)
        # Excel's precedence is not R's, so only a chain's own result so far goes without brackets.
        operands = [x if x.operand.node is call.node else _bracketed(x) for x in operands]
        if isinstance(form, str):
            return _checked(form.format(*(x.text for x in operands)), result)
        return _checked(form(with_constants(call, design.constants), *operands), result)

    return _bracketed(fold(node, leaf, apply)).text


def _bracketed(x: Written) -> Written:
    return x._replace(text=f"({x.text})") if x.operand.node.args and x.operand.value is None else x


def _checked(text: str, operand: Operand) -> Written:
    texts = (item for item in np.ravel(operand.value).tolist() if isinstance(item, str))
    too_long = len(text) > LONGEST_FORMULA or any(len(item) > LONGEST_TEXT for item in texts)
    if too_long or operand.is_na:  # Excel's logic has no missing value
        raise BetahatError(operand.node.label)
    return Written(text, operand)
