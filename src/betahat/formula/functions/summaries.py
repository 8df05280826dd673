"""Summaries of a whole column, and `scale`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from betahat.errors import BetahatError
from betahat.formula.functions.entry import (
    A_NUMBER,
    DEVIATION,
    LIST,
    Call,
    Function,
    Inverse,
    Learning,
    Operand,
    Option,
    Seen,
    Step,
    are_numbers,
    as_list,
    literal,
    number_or_date,
    numeric,
    straight,
)

_NA_RM = {
    "na.rm": Option(
        "TRUE: missing values are always left out", lambda value: value is True, positional=False
    )
}
_PROBS = Option(
    "numbers from 0 to 1",
    lambda value: are_numbers(value) and all(0 <= p <= 1 for p in as_list(value)),
)
_TRUTH_OR_NUMBER = Option(
    "a number, TRUE or FALSE",
    lambda value: isinstance(value, bool) or A_NUMBER.accepts(value) or value != value,
    from_data=True,
)


def _summary(
    compute: Callable[[Call, Seen], Any],
    kind: Callable[..., str],
    needs_quantiles: bool = False,
    degree: int = 0,
) -> Function:
    return Function(
        lambda call: call.constants["value"],
        options=_NA_RM,
        kind=kind,
        learning=Learning(
            lambda call: {"value": ()},
            lambda call, seen: {"value": compute(call, seen)},
            needs_quantiles,
            lambda call: degree,
        ),
        is_summary=True,
    )


def _variance(call: Call, seen: Seen) -> float:
    if seen.size < 2:
        raise BetahatError(f"{call.node.label} needs at least two values.")
    return seen.moments.variance(seen.moments.mean)


def _probs(call: Call) -> Any:
    return call.options.get("probs", [0.0, 0.25, 0.5, 0.75, 1.0])


def _quantile_kind(call: Call, x: Operand) -> str:
    kind = number_or_date(call, x)
    return LIST if isinstance(_probs(call), list) else kind


def _quantiles(call: Call, seen: Seen) -> dict[str, Any]:
    levels = sorted(as_list(_probs(call)))
    found = dict(zip(levels, seen.quantiles(levels)))
    values = [found[level] for level in as_list(_probs(call))]
    return {"value": values if isinstance(_probs(call), list) else values[0]}


def _centre_and_scale(call: Call, seen: Seen) -> dict[str, Any]:
    center, scale = call.options.get("center", True), call.options.get("scale", True)
    center = seen.moments.mean if center is True else float(center)
    if isinstance(scale, bool):
        scale = seen.moments.variance(center) ** 0.5 if scale else 1.0
    if scale == 0:
        cause = "its values are all the same" if seen.low == seen.high else "its scale is zero"
        raise BetahatError(f"{call.node.label} cannot be computed: {cause}.")
    return {"center": center, "scale": scale}


def _unscale(call: Call, x: None) -> Inverse | None:
    center, scale = call.constants["center"], call.constants["scale"]
    excel = f"({{0}}*{literal(scale)}+{literal(center)})"
    return straight(lambda v: v * scale + center, excel, scale)


def _scale_step(call: Call) -> Step:
    usual = all(call.options.get(name, True) is True for name in ("center", "scale"))
    return Step(call.operands[0], 1.0, call.constants["scale"], DEVIATION if usual else "")


SUMMARIES = {
    "mean": _summary(lambda call, seen: float(seen.total / seen.size), number_or_date),
    "sum": _summary(lambda call, seen: float(seen.total), numeric),
    "var": _summary(_variance, numeric, degree=1),
    "sd": _summary(lambda call, seen: _variance(call, seen) ** 0.5, numeric, degree=1),
    "min": _summary(lambda call, seen: seen.low, number_or_date),
    "max": _summary(lambda call, seen: seen.high, number_or_date),
    "median": _summary(lambda call, seen: seen.quantiles([0.5])[0], number_or_date, True),
    "IQR": _summary(lambda call, seen: float(np.ptp(seen.quantiles([0.25, 0.75]))), numeric, True),
    "quantile": Function(
        lambda call: call.constants["value"],
        options={"probs": _PROBS, **_NA_RM},
        kind=_quantile_kind,
        learning=Learning(lambda call: {"value": np.shape(_probs(call))}, _quantiles, True),
        is_summary=True,
    ),
    "scale": Function(
        lambda call, x: (x - call.constants["center"]) / call.constants["scale"],
        options={"center": _TRUTH_OR_NUMBER, "scale": _TRUTH_OR_NUMBER},
        learning=Learning(
            lambda call: {"center": (), "scale": ()},
            _centre_and_scale,
            degree=lambda call: 1,
            valid=lambda center, scale: scale != 0,
        ),
        derivative=lambda call, values, slopes: slopes[0] / call.constants["scale"],
        inverse=_unscale,
        excel=lambda call, x: (
            f"({x.text}-{literal(call.constants['center'])})/{literal(call.constants['scale'])}"
        ),
        step=_scale_step,
    ),
}
