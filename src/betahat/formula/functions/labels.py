"""Text, and changes between text, numbers and logic."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from betahat.data.sources.kinds import NUMBER, TEXT
from betahat.errors import BetahatError
from betahat.formula.functions.arithmetic import SAME_NUMBER
from betahat.formula.functions.entry import (
    CALENDAR,
    NUMERIC,
    TEXTUAL,
    Call,
    Function,
    Operand,
    Written,
    literal,
    logical,
)

_CALENDAR_TYPES = [pl.Enum(names) for names in CALENDAR.values()]


def is_text(value: Any) -> bool:
    return isinstance(value, str | pl.Series)


def as_numbers(call: Call, x: Any) -> Any:
    """The number that text spells, or that a month, a quarter or a weekday has."""
    if not isinstance(x, pl.Series):
        return x
    if x.dtype in _CALENDAR_TYPES:
        return x.to_physical().cast(pl.Float64).to_numpy() + 1
    text = x.cast(pl.String).str.strip_chars()
    numbers = text.cast(pl.Float64, strict=False)
    if len(wrong := text.filter(numbers.is_null() & (text != ""))):
        raise BetahatError(f"{call.node.label} needs numbers, but has '{wrong[0]}'.")
    return numbers.to_numpy()


def excel_number(x: Written) -> str:
    if names := CALENDAR.get(x.operand.kind):
        return f"MATCH({x.text},{{{','.join(map(literal, names))}}},0)"
    return f"VALUE({x.text})" if x.operand.kind == TEXT else x.text


def _number_kind(call: Call, x: Operand) -> str:
    x.require((*NUMERIC, *TEXTUAL) if x.value is None else NUMERIC, "a number")
    return NUMBER


def _text_kind(call: Call, x: Operand) -> str:
    x.require_column(call)
    x.require(TEXTUAL, "text")
    return TEXT


def _respelling(change: Callable[[pl.Series], pl.Series], excel: str) -> Function:
    return Function(
        lambda call, x: change(x.cast(pl.String)), kind=_text_kind, excel=excel, relabels=True
    )


LABELS = {
    "as.numeric": replace(
        SAME_NUMBER, value=as_numbers, kind=_number_kind, excel=lambda call, x: excel_number(x)
    ),
    "as.integer": Function(
        lambda call, x: np.trunc(as_numbers(call, x)),
        kind=_number_kind,
        excel=lambda call, x: f"TRUNC({excel_number(x)})",
    ),
    "as.logical": Function(lambda call, x: abs(np.sign(x)), kind=logical, excel="({0}<>0)*1"),
    "tolower": _respelling(lambda x: x.str.normalize("NFKC").str.to_lowercase(), "LOWER({0})"),
    "toupper": _respelling(lambda x: x.str.normalize("NFKC").str.to_uppercase(), "UPPER({0})"),
    "trimws": _respelling(lambda x: x.str.strip_chars().str.replace_all(r"\s+", " "), "TRIM({0})"),
}
