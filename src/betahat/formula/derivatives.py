"""A variable's derivative in one column, by the chain rule."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from betahat.data.sources.frames import Column
from betahat.formula.functions import arguments, evaluate, operate, width
from betahat.formula.syntax import Node
from betahat.numerics.bases import natural_spline, polynomials
from betahat.numerics.block import Array

_SLOPES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["(", "+", "I", "offset", "as.numeric"], lambda x: 1),
    "-": lambda x: -1,
    "log": lambda x, base=math.e: 1 / (x * np.log(base)),
    "log2": lambda x: 1 / (x * np.log(2)),
    "log10": lambda x: 1 / (x * np.log(10)),
    "log1p": lambda x: 1 / (1 + x),
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "exp": np.exp,
    "abs": np.sign,
    "sin": np.cos,
    "cos": lambda x: -np.sin(x),
}


def derivative(
    node: Node, name: str, columns: Mapping[str, Column], constants: Mapping[str, Array]
) -> Any:
    """Zero for whatever moves only in steps, and for the constants learned from the data."""
    if name not in node.names():
        return 0.0
    if node.kind == "name":
        return np.ones(len(columns[name]))
    args, options = arguments(node) if node.kind == "call" else (list(node.args), {})
    if node.kind == "chain" and not {*node.words} & {*"+-*/^", "%%"}:
        return 0.0
    values = [evaluate(arg, columns, constants) for arg in args]
    slopes = [derivative(arg, name, columns, constants) for arg in args]
    x, slope = values[0], slopes[0]
    if node.kind == "chain":
        for sign, y, other in zip(node.words, values[1:], slopes[1:]):
            x, slope = operate(x, sign, y), _of_operation(x, slope, sign, y, other)
        return slope
    match node.text:
        case "ifelse":
            return np.where(x, *slopes[1:])
        case "pmin" | "pmax":
            share = (1 + np.sign(x - values[1]) * (1 if node.text == "pmax" else -1)) / 2
            return share * slope + (1 - share) * slopes[1]
        case "scale":
            return slope / constants[node.label][1]
        case "poly" | "ns":
            if options.get("raw"):
                basis = np.array([(d + 1) * x**d for d in range(width(node))])
            elif node.text == "ns":
                basis = natural_spline(x, constants[node.label], slopes=True).T
            else:  # a step in the imaginary direction has no rounding error
                step = 1e-20 * constants[node.label][-1]
                basis = polynomials(x + 1j * step, constants[node.label]).imag.T / step
            return (basis * slope).T if len(basis) > 1 else basis[0] * slope
    return _times(slope, _SLOPES[node.text](x, **options)) if node.text in _SLOPES else 0.0


def _of_operation(a: Any, da: Any, sign: str, b: Any, db: Any) -> Any:
    match sign:
        case "+" | "-":
            return operate(da, sign, db)
        case "*":
            return da * b + a * db
        case "/":
            return (da - a / b * db) / b
        case "^":
            return _times(da * b, a ** (b - 1)) + _times(db, a**b * np.log(a))
        case "%%":
            return da - (a // b) * db
    return 0.0


def _times(slope: Any, factor: Any) -> Any:
    """Zero where the slope is, even if the factor is not finite."""
    return np.where(slope == 0, 0, slope * factor)
