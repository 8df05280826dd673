"""A variable's derivative in one column, by the chain rule."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from betahat.data.sources.frames import Column
from betahat.formula.functions.entry import Call, Constants
from betahat.formula.functions.evaluation import applied, evaluate, fold, with_constants
from betahat.formula.syntax import Node


def derivative(
    node: Node,
    name: str,
    columns: Mapping[str, Column],
    constants: Constants,
    kinds: Mapping[str, str],
) -> Any:
    """Zero for whatever moves only in steps, and for the constants learned from the data."""

    def leaf(node: Node) -> tuple[Any, Any]:
        value = evaluate(node, columns, constants, kinds)
        return value, np.ones(np.shape(value)) if (node.kind, node.text) == ("name", name) else None

    def apply(call: Call, operands: Sequence[tuple[Any, Any]]) -> tuple[Any, Any]:
        """A value, and its slope or None."""
        values, slopes = map(list, zip(*operands))
        value, rule = applied(call, values, constants, kinds), call.function.derivative
        if rule is None or all(slope is None for slope in slopes):
            return value, None
        slopes = [0.0 if slope is None else slope for slope in slopes]
        return value, rule(with_constants(call, constants), values, slopes)

    with np.errstate(all="ignore"):
        slope = fold(node, leaf, apply)[1]
    return 0.0 if slope is None else slope
