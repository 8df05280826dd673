"""Comparisons and logic, with R's rules for missing values."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from betahat.data.sources.kinds import DATE, LOGICAL, NUMBER, TEXT
from betahat.errors import listing
from betahat.formula.functions.dates import days
from betahat.formula.functions.entry import (
    CALENDAR,
    FACTOR,
    NUMERIC,
    TEXTUAL,
    Call,
    Function,
    Operand,
    Written,
    literal,
    logical,
    numeric,
)
from betahat.formula.functions.labels import as_numbers, excel_number, is_text
from betahat.formula.levels import widened
from betahat.formula.syntax import Mistake

_TWO = ("a", "b")


def _comparable(call: Call, a: Operand, b: Operand, ordering: bool) -> str:
    if a.value is not None and (b.value is None or a.kind == TEXT):
        a, b = b, a  # the constant second
    given = _given(b)
    if a.kind == DATE and given and b.kind == TEXT:
        days(b.value, b.node)
    elif a.kind == DATE and b.kind == NUMBER and any(1e3 < v < 3e3 or v > 1e7 for v in given):
        raise Mistake(
            f"{a.node.label} is a date, and {b.node.label} would count days from 1970. Write a "
            f'date in quotes, as in "2024-01-29", or compare year({a.node.label}).',
            b.node.at,
        )
    elif a.kind in CALENDAR and (given or b.kind in NUMERIC):
        names = CALENDAR[a.kind]
        if ordering:
            numeric(call, b)
        if not {*given} <= {*names, *range(1, len(names) + 1)}:
            choices = f"{listing(names, 12)}, or 1 to {len(names)}"
            raise Mistake(f"The levels of {a.node.label} are {choices}.", b.node.at)
    elif ordering or a.kind not in TEXTUAL or b.kind not in TEXTUAL or a.value is not None:
        numeric(call, a, b)
    for node in b.node.walk() if given and not ordering else ():
        if node.kind == "number" and node.text.isdigit() and float(node.text) >= 2**53:
            raise Mistake(
                f"{node.text} is too long to tell from its neighbours. Make {a.node.label} text, "
                "and put this in quotes.",
                node.at,
            )
    return LOGICAL


def _alike(call: Call, a: Any, b: Any) -> tuple[Any, Any]:
    """Both as numbers, or both as text. Where only one is text, it is a date or has a number."""
    if is_text(a) == is_text(b):
        return a, b
    a, b = (days(x, call.node) if _is_spelt_date(x) else as_numbers(call, x) for x in (a, b))
    return a, b


def _is_spelt_date(x: Any) -> bool:
    return isinstance(x, str) or (isinstance(x, pl.Series) and x.dtype == pl.String)


def _as_string(x: Any) -> Any:
    return x.cast(pl.String) if isinstance(x, pl.Series) else x


def _comparison(test: Callable[[Any, Any], Any], sign: str) -> Function:
    def kind(call: Call, a: Operand, b: Operand) -> str:
        if a.node is call.node:
            raise Mistake("Join two comparisons with &, as in a < x & x < b.", call.node.at)
        if a.is_na or b.is_na:
            raise Mistake("A comparison with NA is always missing. Use is.na().", call.node.at)
        return _comparable(call, a, b, ordering=sign not in ("=", "<>"))

    def value(call: Call, a: Any, b: Any) -> Any:
        a, b = _alike(call, a, b)
        if is_text(a):
            return test(_as_string(a), _as_string(b)).cast(pl.Float64).to_numpy()
        if np.ndim(a) != np.ndim(b):
            a, b = (widened(a, [b]), b) if np.ndim(a) else (a, widened(b, [a]))
        return np.where(np.isnan(a) | np.isnan(b), np.nan, test(a, b))

    return Function(value, _TWO, kind=kind, excel=lambda call, a, b: _excel_test(a, sign, b))


def _excel_test(a: Written, sign: str, b: Written) -> str:
    if a.operand.kind in TEXTUAL and b.operand.kind in TEXTUAL:
        return f"EXACT({a.text},{b.text})*1" if sign == "=" else f"(1-EXACT({a.text},{b.text}))"
    left, right = (
        literal(days(x.operand.value, x.operand.node))
        if x.operand.kind == TEXT
        else excel_number(x)
        for x in (a, b)
    )
    return f"({left}{sign}{right})*1"


def _excel_among(call: Call, x: Written, table: Written) -> str:
    items = (Written(literal(v), table.operand._replace(value=v)) for v in _given(table.operand))
    return f"SIGN({'+'.join(_excel_test(x, '=', item) for item in items)})"


def _given(operand: Operand) -> list[Any]:
    """A constant's values, but for NA."""
    values = [] if operand.value is None else np.ravel(operand.value).tolist()
    return [value for value in values if value is not None and value == value]


def _among(call: Call, x: Any, table: Any) -> Any:
    """Never missing: a missing value is found only in a table that has NA."""
    x, table = _alike(call, x, table)
    if is_text(x):
        found = _as_string(x).is_in(np.ravel(table).tolist(), nulls_equal=True)
        return found.cast(pl.Float64).to_numpy()
    table = np.ravel(table)
    return (np.isin(widened(x, table), table) | (np.isnan(x) & np.isnan(table).any())) * 1.0


def _among_kind(call: Call, x: Operand, table: Operand) -> str:
    if table.value is None:
        raise Mistake('%in% needs constants on its right, as in c("a", "b").', table.node.at)
    if x.value is not None:
        numeric(call, x, table)
    return _comparable(call, x, table, ordering=False)


def _and(call: Call, a: Any, b: Any) -> Any:
    """One side can decide the answer although the other is missing."""
    return np.where((a == 0) | (b == 0), 0.0, np.where(np.isnan(a) | np.isnan(b), np.nan, 1.0))


def _or(call: Call, a: Any, b: Any) -> Any:
    either = (abs(a) > 0) | (abs(b) > 0)
    return np.where(either, 1.0, np.where(np.isnan(a) | np.isnan(b), np.nan, 0.0))


def _choice_kind(call: Call, test: Operand, *choices: Operand) -> str:
    numeric(call, test)
    known = [choice for choice in choices if not choice.is_na]
    if any(choice.kind in TEXTUAL for choice in known):
        for choice in known:
            choice.require(TEXTUAL, "text")
        return TEXT
    numeric(call, *known)
    return LOGICAL if all(choice.kind == LOGICAL for choice in known) else NUMBER


def _choice(call: Call, test: Any, yes: Any, no: Any) -> Any:
    if not (is_text(yes) or is_text(no)):
        return np.where(np.isnan(test), np.nan, np.where(test, yes, no))
    test = pl.lit(pl.Series(np.atleast_1d(test), nan_to_null=True))
    yes, no = (pl.lit(_as_string(x) if is_text(x) else None) for x in (yes, no))
    return pl.select(pl.when(test != 0).then(yes).when(test == 0).then(no)).to_series()


def _missing_kind(call: Call, x: Operand) -> str:
    x.require((*NUMERIC, *TEXTUAL, FACTOR), "one column")
    if x.value is not None:
        numeric(call, x)
    return LOGICAL


LOGIC = {
    "<": _comparison(operator.lt, "<"),
    "<=": _comparison(operator.le, "<="),
    ">": _comparison(operator.gt, ">"),
    ">=": _comparison(operator.ge, ">="),
    "==": _comparison(operator.eq, "="),
    "!=": _comparison(operator.ne, "<>"),
    "%in%": Function(_among, ("x", "table"), kind=_among_kind, excel=_excel_among),
    "&": Function(_and, _TWO, kind=logical, excel="AND({0},{1})*1"),
    "|": Function(_or, _TWO, kind=logical, excel="OR({0},{1})*1"),
    "prefix !": Function(lambda call, x: 1 - abs(np.sign(x)), kind=logical, excel="NOT({0})*1"),
    "is.na": Function(
        lambda call, x: (x.is_null().to_numpy() if is_text(x) else np.isnan(x)) * 1.0,
        kind=_missing_kind,
    ),
    "ifelse": Function(
        _choice,
        ("test", "yes", "no"),
        kind=_choice_kind,
        derivative=lambda call, values, slopes: np.where(values[0], slopes[1], slopes[2]),
        excel="IF({0},{1},{2})",
    ),
}
