"""For the code that reads calls by name, and constants by position."""

from typing import Any

import numpy as np

from betahat.formula.syntax import Node

FACTOR_CALLS = ("factor", "as.factor", "relevel")


def arguments(node: Node) -> tuple[list[Node], dict[str, Any]]:
    from betahat.formula.functions.evaluation import calls

    return list(calls(node)[0].operands), dict(calls(node)[0].options)


def for_readers(function: str, constants: dict[str, Any]) -> Any:
    return np.array([*constants.values()]) if function in ("scale", "mean") else constants


def named(function: str, v: Any) -> Any:
    if not isinstance(v, np.ndarray):
        return v
    v = v.tolist()
    if function == "poly":
        middle = len(v) // 2 + 1
        return {"count": v[0], "center": v[1], "alpha": v[2:middle], "beta": v[middle:]}
    if function == "scale":
        return {"center": v[0], "scale": v[1]}
    return {"knots": v} if function == "ns" else {"value": v[0]}
