"""Arithmetic operators and brackets, and the lists of constants that options take."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from betahat.data.sources.kinds import DATE, LOGICAL, NUMBER
from betahat.formula.functions.entry import (
    A_NUMBER,
    CURVED,
    ROOT,
    Call,
    Function,
    Inverse,
    Operand,
    literal,
    numeric,
    straight,
    times,
    unchanged,
    whole,
)
from betahat.formula.syntax import Mistake

LONGEST_LIST = 100_000
_TWO = ("a", "b")


def _sum_kind(call: Call, a: Operand, b: Operand) -> str:
    numeric(call, a, b)
    return DATE if [a.kind, b.kind].count(DATE) == 1 else NUMBER


def _difference_kind(call: Call, a: Operand, b: Operand) -> str:
    numeric(call, a, b)
    return DATE if a.kind == DATE != b.kind else NUMBER


def _undo_sum(call: Call, a: Any, b: Any) -> Inverse | None:
    other = b if a is None else a
    return straight(lambda v: v - other, f"({{0}}-{literal(other)})")


def _undo_difference(call: Call, a: Any, b: Any) -> Inverse | None:
    if a is None:
        return _undo_sum(call, a, -b)
    return straight(lambda v: a - v, f"({literal(a)}-{{0}})", -1)


def _undo_product(call: Call, a: Any, b: Any) -> Inverse | None:
    other = b if a is None else a
    return straight(lambda v: v / other, f"{{0}}/{literal(other)}", 1 / other)


def _undo_ratio(call: Call, a: Any, b: Any) -> Inverse | None:
    if a is None:
        return straight(lambda v: v * b, f"{{0}}*{literal(b)}", b)
    return Inverse(lambda v: a / v, f"{literal(a)}/{{0}}", a < 0) if a else None


def _undo_power(call: Call, a: Any, b: Any) -> Inverse | None:
    if a is not None or b % 2 == 0:  # an even power has lost the sign
        return None
    root = literal(1 / b)
    if b % 1:
        shape = ROOT if b == 0.5 else CURVED
        return Inverse(lambda v: v.clip(0) ** (1 / b), f"MAX({{0}},0)^{root}", b > 0, shape)
    return Inverse(
        lambda v: np.sign(v) * abs(v) ** (1 / b), f"SIGN({{0}})*ABS({{0}})^{root}", b > 0
    )


def _power_slope(call: Call, values: list[Any], slopes: list[Any]) -> Any:
    (a, b), (da, db) = values, slopes
    return times(da * b, a ** (b - 1)) + times(times(db, a**b), np.log(a))


def _joined_kind(call: Call, *items: Operand) -> str:
    if any(item.value is None for item in items):
        raise Mistake(f"'{call.node.text}' takes only constants here.", call.node.at)
    kinds = {item.kind for item in items if not item.is_na} or {LOGICAL}
    if len(kinds) > 1 and kinds != {NUMBER, LOGICAL}:
        raise Mistake("The values in c() must be of one kind.", call.node.at)
    return NUMBER if NUMBER in kinds else kinds.pop()


def _joined(call: Call, *items: Any) -> Any:
    _require_short(call, sum(map(np.size, items)))
    values = np.concatenate([np.atleast_1d(np.asarray(item, object)) for item in items])
    if any(isinstance(value, str) for value in values):
        return pl.Series([value if isinstance(value, str) else None for value in values])
    return values.astype(float)


def _sequence_kind(call: Call, start: Operand, stop: Operand) -> str:
    numeric(call, start, stop)
    return _joined_kind(call, start, stop)


def _sequence(call: Call, start: Any, stop: Any) -> Any:
    if np.ndim(start) or np.ndim(stop) or len(call.options) > 1:
        raise Mistake("A sequence needs one start, one end, and at most one step.", call.node.at)
    if "length.out" in call.options:
        return np.linspace(start, stop, int(call.options["length.out"]))
    step = call.options.get("by", 1.0 if start <= stop else -1.0)
    count = np.floor((stop - start) / step + 1e-10) + 1
    _require_short(call, count)
    return (start + step * np.arange(count)).clip(min(start, stop), max(start, stop))


def _require_short(call: Call, count: float) -> None:
    if not 1 <= count <= LONGEST_LIST:
        raise Mistake(
            f"{call.node.label:.40} must have 1 to {LONGEST_LIST:,} values.", call.node.at
        )


SAME_NUMBER = Function(
    unchanged,
    derivative=lambda call, values, slopes: slopes[0],
    inverse=lambda call, x: straight(lambda v: v, "{0}"),
    excel="{0}",
)
_BRACKETS = replace(
    SAME_NUMBER, kind=lambda call, x: x.kind, levels=lambda call, present, x: x, relabels=True
)

ARITHMETIC = {
    "(": _BRACKETS,
    "I": _BRACKETS,
    "offset": SAME_NUMBER,
    "prefix +": SAME_NUMBER,
    "prefix -": Function(
        lambda call, x: -x,
        derivative=lambda call, values, slopes: -slopes[0],
        inverse=lambda call, x: straight(np.negative, "-{0}", -1),
        excel="-{0}",
    ),
    "+": Function(
        lambda call, a, b: a + b,
        _TWO,
        kind=_sum_kind,
        derivative=lambda call, x, d: d[0] + d[1],
        inverse=_undo_sum,
        excel="{0}+{1}",
    ),
    "-": Function(
        lambda call, a, b: a - b,
        _TWO,
        kind=_difference_kind,
        derivative=lambda call, x, d: d[0] - d[1],
        inverse=_undo_difference,
        excel="{0}-{1}",
    ),
    "*": Function(
        lambda call, a, b: a * b,
        _TWO,
        derivative=lambda call, x, d: d[0] * x[1] + x[0] * d[1],
        inverse=_undo_product,
        excel="{0}*{1}",
    ),
    "/": Function(
        lambda call, a, b: a / b,
        _TWO,
        derivative=lambda call, x, d: (d[0] - x[0] / x[1] * d[1]) / x[1],
        inverse=_undo_ratio,
        excel="{0}/{1}",
    ),
    "^": Function(
        lambda call, a, b: a ** (b if np.ndim(b) else float(b)),  # a float takes NumPy's shortcuts
        _TWO,
        derivative=_power_slope,
        inverse=_undo_power,
        excel="{0}^{1}",
    ),
    "%%": Function(
        lambda call, a, b: a % b,
        _TWO,
        derivative=lambda call, x, d: d[0] - (x[0] // x[1]) * d[1],
        excel="MOD({0},{1})",
    ),
    "%/%": Function(lambda call, a, b: a // b, _TWO, excel="INT({0}/{1})"),
}

LISTS = {
    "c": Function(_joined, ("x", "..."), kind=_joined_kind),
    ":": Function(_sequence, _TWO, kind=_sequence_kind),
    "seq": Function(
        _sequence,
        ("from", "to"),
        {"by": A_NUMBER, "length.out": whole(1, LONGEST_LIST)},
        _sequence_kind,
    ),
}
