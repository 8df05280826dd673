"""Functions from numbers to numbers, row by row."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from betahat.formula.functions.entry import (
    FLAG,
    LOG,
    PERCENT,
    ROOT,
    Call,
    Function,
    Inverse,
    Option,
    Step,
    literal,
    number_or_date,
    times,
    whole,
)

_BASE = Option(
    "a positive number other than 1",
    lambda value: type(value) is float and 0 < value < math.inf and value != 1,
)


def _smooth(
    value: Callable[[Any], Any],
    slope: Callable[[Any], Any],
    excel: str,
    inverse: Inverse | None = None,
) -> Function:
    return Function(
        lambda call, x: value(x),
        derivative=lambda call, values, slopes: times(slopes[0], slope(values[0])),
        inverse=(lambda call, x: inverse) if inverse else None,
        excel=excel,
    )


def _logarithm(usual_base: float, options: dict[str, Option]) -> Function:
    def base(call: Call) -> float:
        return call.options.get("base", usual_base)

    def value(call: Call, x: Any) -> Any:
        exact = {math.e: np.log, 2: np.log2, 10: np.log10}.get(base(call))
        return exact(x) if exact else np.log(x) / math.log(base(call))

    def inverse(call: Call, x: None) -> Inverse:
        rate = math.log(base(call))
        excel = "EXP({0})" if rate == 1 else literal(base(call)) + "^{0}"
        return Inverse(lambda v: np.exp(v * rate), excel, rate > 0, LOG, rate)

    return Function(
        value,
        options=options,
        derivative=lambda call, x, slopes: times(slopes[0], 1 / (x[0] * math.log(base(call)))),
        inverse=inverse,
        excel=lambda call, x: (
            f"LN({x.text})" if base(call) == math.e else f"LOG({x.text},{literal(base(call))})"
        ),
        step=lambda call: Step(call.operands[0], math.log(1.01, base(call)), 1.0, PERCENT),
    )


def _round(call: Call, x: Any) -> Any:
    """As in R: the nearer of the two candidates as doubles, or at a tie the even one."""
    if not (digits := call.options.get("digits", 0)):
        return np.rint(x)
    power = 10.0**digits
    steps = np.floor(x * power)
    down, up = steps / power, np.ceil(x * power) / power
    upward = (up - x < x - down) | ((up - x == x - down) & (steps % 2 == 1))
    return np.where(abs(steps) < 1e15, np.where(upward, up, down), x)


def _extreme(strict: np.ufunc, skipping: np.ufunc, excel: str) -> Function:
    def value(call: Call, *values: Any) -> Any:
        return reduce(skipping if call.options.get("na.rm") else strict, values)

    def derivative(call: Call, values: list[Any], slopes: list[Any]) -> Any:
        """At a tie, the mean of the slopes that meet there."""
        result = value(call, *values)
        chosen = [(x == result) * 1.0 for x in values]
        return sum(map(times, chosen, slopes)) / sum(chosen)

    return Function(
        value,
        ("x", "y", "..."),
        {"na.rm": FLAG._replace(positional=False)},
        number_or_date,
        derivative=derivative,
        excel=lambda call, *given: f"{excel}({','.join(x.text for x in given)})",
    )


def _logit(p: Any) -> Any:
    return np.log(p / (1 - p))


def _logistic(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


# An inverse takes a value that its function cannot reach, such as a negative root, as the nearest
# that it can.
MATHEMATICS = {
    "log": _logarithm(math.e, {"base": _BASE}),
    "log2": _logarithm(2, {}),
    "log10": _logarithm(10, {}),
    "log1p": _smooth(
        np.log1p, lambda x: 1 / (1 + x), "LN(1+{0})", Inverse(np.expm1, "(EXP({0})-1)", shape=LOG)
    ),
    "exp": _smooth(np.exp, np.exp, "EXP({0})", Inverse(lambda v: np.log(v.clip(0)), "LN({0})")),
    "expm1": _smooth(
        np.expm1, np.exp, "(EXP({0})-1)", Inverse(lambda v: np.log1p(v.clip(-1)), "LN(1+{0})")
    ),
    "sqrt": _smooth(
        np.sqrt,
        lambda x: 0.5 / np.sqrt(x),
        "SQRT({0})",
        Inverse(lambda v: v.clip(0) ** 2, "MAX({0},0)^2", shape=ROOT),
    ),
    "abs": _smooth(np.abs, np.sign, "ABS({0})"),
    "sin": _smooth(np.sin, np.cos, "SIN({0})"),
    "cos": _smooth(np.cos, lambda x: -np.sin(x), "COS({0})"),
    "tan": _smooth(np.tan, lambda x: np.cos(x) ** -2, "TAN({0})"),
    "asin": _smooth(
        np.arcsin,
        lambda x: (1 - x * x) ** -0.5,
        "ASIN({0})",
        Inverse(lambda v: np.sin(v.clip(-np.pi / 2, np.pi / 2)), "SIN(MEDIAN({0},-PI()/2,PI()/2))"),
    ),
    "acos": _smooth(np.arccos, lambda x: -((1 - x * x) ** -0.5), "ACOS({0})"),
    "atan": _smooth(np.arctan, lambda x: 1 / (1 + x * x), "ATAN({0})"),
    "sinh": _smooth(np.sinh, np.cosh, "SINH({0})", Inverse(np.arcsinh, "ASINH({0})")),
    "cosh": _smooth(np.cosh, np.sinh, "COSH({0})"),
    "tanh": _smooth(np.tanh, lambda x: np.cosh(x) ** -2, "TANH({0})"),
    "asinh": _smooth(
        np.arcsinh, lambda x: 1 / np.hypot(1, x), "ASINH({0})", Inverse(np.sinh, "SINH({0})")
    ),
    "atanh": _smooth(
        np.arctanh, lambda x: 1 / (1 - x * x), "ATANH({0})", Inverse(np.tanh, "TANH({0})")
    ),
    "qlogis": _smooth(
        _logit,
        lambda p: 1 / (p * (1 - p)),
        "LN({0}/(1-{0}))",
        Inverse(_logistic, "1/(1+EXP(-{0}))"),
    ),
    "plogis": _smooth(_logistic, lambda x: _logistic(x) * _logistic(-x), "1/(1+EXP(-{0}))"),
    "sign": Function(lambda call, x: np.sign(x), excel="SIGN({0})"),
    "floor": Function(lambda call, x: np.floor(x), excel="INT({0})"),
    "ceiling": Function(lambda call, x: np.ceil(x), excel="-INT(-{0})"),
    "trunc": Function(lambda call, x: np.trunc(x), excel="TRUNC({0})"),
    # Excel rounds a half away from zero, so it has no form of this.
    "round": Function(_round, options={"digits": whole(-15, 15)}),
    "pmin": _extreme(np.minimum, np.fmin, "MIN"),
    "pmax": _extreme(np.maximum, np.fmax, "MAX"),
}
