"""Dates, which are held as days since 1970, and their places in the calendar."""

import datetime as dt
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from betahat.data.sources.kinds import DATE, NUMBER, TEXT
from betahat.formula.functions.entry import CALENDAR, Call, Function, Operand, literal
from betahat.formula.levels import coded
from betahat.formula.syntax import Mistake, Node
from betahat.numerics.block import Array

EXCEL_1970 = 25569
TYPED_DATE = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[ T](\d\d?):(\d\d)(?::(\d\d))?)?")


def days(text: Any, node: Node) -> Any:
    """A date that is typed in a formula, or a list of them."""
    if isinstance(text, pl.Series):
        return np.array([np.nan if item is None else days(item, node) for item in text])
    if found := TYPED_DATE.fullmatch(text):
        year, month, day, hour, minute, second = map(int, found.groups(0))
        with suppress(ValueError):
            moment = dt.datetime(year, month, day, hour, minute, second)
            return np.float64((moment - dt.datetime(1970, 1, 1)) / dt.timedelta(days=1))
    raise Mistake(f'"{text}" is not a date such as "2024-01-29" or "2024-01-29 13:30".', node.at)


def _as_date_kind(call: Call, x: Operand) -> str:
    if x.kind != TEXT or x.value is None:
        x.require((DATE,), "a date")
    return DATE


def _months(x: Any) -> Array:
    """Since the start of 1970."""
    known = abs(x) < 1e15
    day = np.where(known, np.floor(x), 0).astype(np.int64).astype("datetime64[D]")
    return np.where(known, day.astype("datetime64[M]").astype(np.int64), np.nan)


def _year_kind(call: Call, x: Operand) -> str:
    x.require((DATE,), "a date")
    return NUMBER


def _calendar(name: str, place: Callable[[Array], Array], excel: str) -> Function:
    """`place` counts from 0, and the Excel formula from 1."""

    def kind(call: Call, x: Operand) -> str:
        x.require_column(call)
        x.require((DATE,), "a date")
        return name

    names = CALENDAR[name]
    return Function(
        lambda call, x: coded(place(x), names),
        kind=kind,
        excel=f"CHOOSE({excel},{','.join(map(literal, names))})",
    )


_DAY = f"INT({{0}})+{EXCEL_1970}"

DATES = {
    "as.Date": Function(
        lambda call, x: np.floor(days(x, call.node) if isinstance(x, str | pl.Series) else x),
        kind=_as_date_kind,
        derivative=lambda call, values, slopes: slopes[0],  # a day later is a day later
        excel="INT({0})",
    ),
    "year": Function(
        lambda call, x: _months(x) // 12 + 1970, kind=_year_kind, excel=f"YEAR({_DAY})"
    ),
    "month": _calendar("month", lambda x: _months(x) % 12, f"MONTH({_DAY})"),
    "quarter": _calendar("quarter", lambda x: _months(x) % 12 // 3, f"INT((MONTH({_DAY})+2)/3)"),
    # 1970 began on a Thursday.
    "weekday": _calendar("weekday", lambda x: (np.floor(x) + 3) % 7, f"WEEKDAY({_DAY},2)"),
}
