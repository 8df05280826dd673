"""An expression of named numbers, such as a ratio of coefficients, with its exact gradient."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from betahat.data.sources.frames import Names
from betahat.data.sources.kinds import NUMBER
from betahat.formula.derivatives import derivative
from betahat.formula.functions import calls, check, evaluate
from betahat.formula.syntax import Mistake, Node, name_node, parse
from betahat.formula.terms import with_backticks
from betahat.numerics.block import Array


def value_and_gradient(
    text: str, numbers: Mapping[str, Any], noun: str = "coefficient"
) -> tuple[Array, dict[str, Array]]:
    """The value of an expression such as "-hp / (2 * `I(hp^2)`)", and its slope in each name that
    it uses. The numbers may be arrays of one length, such as a bootstrap's draws.
    """
    # A name such as (Intercept) needs no backticks, since its brackets only group.
    bare = {name[1:-1]: name for name in numbers if name[:1] + name[-1:] == "()"}
    own = bare | {name: name for name in numbers}
    finder = Names(list(own), noun)
    try:
        tree = parse(text, lambda name: own[finder.find(name)])
        _require_plain(tree, numbers, noun)
    except Mistake as mistake:
        raise with_backticks(mistake, text, {*numbers} - {*bare.values()}, noun).shown(
            text
        ) from None
    used = {name: np.array(numbers[name], float, ndmin=1) for name in tree.names()}
    kinds, shape = dict.fromkeys(used, NUMBER), np.shape(numbers[tree.names()[0]])
    with np.errstate(all="ignore"):
        value = evaluate(tree, used, {}, kinds)
        slopes = {name: derivative(tree, name, used, {}, kinds) + 0 * value for name in used}
    return value.reshape(shape), {name: slope.reshape(shape) for name, slope in slopes.items()}


def _require_plain(tree: Node, numbers: Mapping[str, Any], noun: str) -> None:
    for node in tree.walk():
        # I(hp^2) would be the square of hp's number, and not the number of that name.
        if node.kind == "call" and node.label in numbers:
            raise Mistake(
                f"Put this {noun}'s name in backticks: {name_node(node.label).label}.", node.at
            )
        if any(call.function.learning for call in calls(node)):
            raise Mistake(f"{node.text}() works on a column, not on a {noun}.", node.at)
    if not tree.names() or check(tree, dict.fromkeys(numbers, NUMBER)) != NUMBER:
        raise Mistake(f"The expression must give a number, from at least one {noun}.", tree.at)
