"""Polynomials and splines: functions that give several columns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.errors import BetahatError, listing
from betahat.formula.functions.entry import (
    FLAG,
    MATRIX,
    Call,
    Function,
    Learning,
    Operand,
    Option,
    Seen,
    are_numbers,
    as_list,
    numeric,
    whole,
)
from betahat.formula.syntax import Mistake
from betahat.numerics.bases import b_spline, natural_spline, polynomials
from betahat.numerics.block import Array

MOST_DEGREES = 100
_DEGREES = whole(1, MOST_DEGREES)
_KNOTS = Option(
    f"a list of up to {MOST_DEGREES} numbers",
    lambda value: are_numbers(value) and len(as_list(value)) <= MOST_DEGREES,
    from_data=True,
)
_BOUNDARY = Option(
    "two numbers", lambda value: are_numbers(value) and len(as_list(value)) == 2, from_data=True
)


def _basis(
    columns: Callable[[Call, Array, bool], Array],
    options: dict[str, Option],
    width: Callable[[Call], int],
    learning: Learning,
) -> Function:
    """`columns` gives the values, or with True their slopes."""

    def kind(call: Call, x: Operand) -> str:
        x.require_column(call)
        single = numeric(call, x)
        return MATRIX if width(call) > 1 else single

    def narrowed(matrix: Array) -> Array:
        return matrix if matrix.shape[1] > 1 else matrix[:, 0]

    return Function(
        lambda call, x: narrowed(columns(call, x, False)),
        options=options,
        kind=kind,
        width=width,
        learning=learning,
        derivative=lambda call, x, slopes: narrowed((columns(call, x[0], True).T * slopes[0]).T),
    )


def _degree(call: Call) -> int:
    return int(call.options.get("degree", 1))


def _powers(call: Call, x: Array, slopes: bool) -> Array:
    if not call.options.get("raw"):
        return polynomials(x, **call.constants, slopes=slopes)
    degrees = range(1, _degree(call) + 1)
    return np.array([d * x ** (d - 1.0) if slopes else x ** float(d) for d in degrees]).T


def _poly_shapes(call: Call) -> dict[str, tuple[int, ...]]:
    each = (_degree(call),)
    return (
        {} if call.options.get("raw") else {"count": (), "center": (), "alpha": each, "beta": each}
    )


def _recurrence(call: Call, seen: Seen) -> dict[str, Any]:
    found = seen.moments
    if len(found.b) < _degree(call):
        raise BetahatError(
            f"{call.node.label} needs more than {_degree(call)} distinct values, "
            f"and has {len(found.a)}."
        )
    lists = {"alpha": found.a[:-1].tolist(), "beta": found.b.tolist()}
    return {"count": float(round(found.count)), "center": found.origin, **lists}


def _spline(
    columns: Callable[[Call, Array, bool], Array],
    options: dict[str, Option],
    unknotted: Callable[[Call], int],
) -> Function:
    """`unknotted` is its number of columns with no inner knot. Each knot adds one."""

    def inner(call: Call) -> int:
        if "knots" in call.options:
            return len(as_list(call.options["knots"]))
        if (count := int(call.options.get("df", unknotted(call))) - unknotted(call)) < 0:
            raise Mistake(f"df must be at least the degree, {unknotted(call)}.", call.node.at)
        return count

    learning = Learning(
        lambda call: {"knots": (inner(call) + 2,)},
        lambda call, seen: {"knots": _knots(call, seen, inner(call))},
        needs_quantiles=True,
        valid=_are_knots,
    )
    options = {"df": _DEGREES, "knots": _KNOTS, **options, "Boundary.knots": _BOUNDARY}
    return _basis(columns, options, lambda call: inner(call) + unknotted(call), learning)


def _knots(call: Call, seen: Seen, count: int) -> list[float]:
    """The inner knots, between the two boundary knots."""
    low, high = sorted(call.options.get("Boundary.knots", (seen.low, seen.high)))
    if "knots" in call.options or not count:
        inner = sorted(as_list(call.options.get("knots", [])))
    else:
        inner = seen.quantiles([j / (count + 1) for j in range(1, count + 1)], low, high)
        # As in R, a quantile on the boundary moves an eighth of the way to the next knot.
        for end in (low, high):
            if others := [knot for knot in inner if knot != end]:
                moved = end + (others[0 if end == low else -1] - end) / 8
                inner = [moved if knot == end else knot for knot in inner]
    if not _are_knots(knots := [low, *inner, high]):
        raise BetahatError(
            f"The knots of {call.node.label} must lie inside its range, but are {listing(knots)}. "
            "Use a smaller df, or give knots = c(...)."
        )
    return knots


def _are_knots(knots: list[float]) -> bool:
    inside = knots[0] < knots[1] and knots[-2] < knots[-1]
    return bool(np.isfinite(knots).all()) and inside and knots == sorted(knots)


def _spline_degree(call: Call) -> int:
    return int(call.options.get("degree", 3))


CURVES = {
    "poly": _basis(
        _powers,
        {"degree": _DEGREES, "raw": FLAG},
        _degree,
        Learning(
            _poly_shapes,
            _recurrence,
            degree=_degree,
            valid=lambda count, center, alpha, beta: min(count, *beta) > 0,
        ),
    ),
    "ns": _spline(
        lambda call, x, slopes: natural_spline(x, call.constants["knots"], slopes),
        {},
        lambda call: 1,
    ),
    "bs": _spline(
        lambda call, x, slopes: b_spline(x, call.constants["knots"], _spline_degree(call), slopes),
        {"degree": whole(1, 20)},
        _spline_degree,
    ),
}
