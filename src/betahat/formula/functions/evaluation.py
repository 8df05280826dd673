"""An expression's calls, kind and value, by the table."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from betahat.data.sources.frames import Column
from betahat.data.sources.kinds import LOGICAL, NUMBER, TEXT
from betahat.errors import listing
from betahat.formula.functions.entry import (
    CALENDAR,
    LIST,
    Call,
    Constants,
    Function,
    Operand,
    unchanged,
)
from betahat.formula.functions.table import FUNCTIONS, advice
from betahat.formula.levels import spelt
from betahat.formula.syntax import Mistake, Node

T = TypeVar("T")


@lru_cache(maxsize=1024)
def calls(node: Node) -> tuple[Call, ...]:
    """None for a name or a constant, and one for a function. A chain such as a + b - c has one
    for each sign, and in all but the first the chain itself stands for the result so far."""
    if node.kind == "dot" or (node.args and node.text == "~"):
        raise Mistake(f"'{node.text}' cannot be used here.", node.at)
    if node.kind == "chain":
        lefts = [node.args[0], *[node] * len(node.words)]
        pairs = zip(node.words, lefts, node.args[1:])
        return tuple(Call(FUNCTIONS[sign], node, (a, b), {}, {}, {}) for sign, a, b in pairs)
    if node.kind in ("group", "prefix"):
        name = "(" if node.kind == "group" else f"prefix {node.text}"
        return (Call(FUNCTIONS[name], node, node.args, {}, {}, {}),)
    if node.kind != "call":
        return ()
    if node.text not in FUNCTIONS:
        raise Mistake(f"There is no function '{node.text}'. {advice(node.text)}", node.at)
    function = FUNCTIONS[node.text]
    operands, given = _matched(node, function)
    return (Call(function, node, operands, _options(function, given, None), given, {}),)


def _matched(node: Node, function: Function) -> tuple[tuple[Node, ...], dict[str, Node]]:
    """The operands and the options: those with a keyword first, and then the others in order."""
    needed = [name for name in function.operands if name != "..."]
    given = {word: arg for word, arg in zip(node.words, node.args) if word}
    unnamed = [arg for word, arg in zip(node.words, node.args) if not word]
    places = [*needed, *(name for name, option in function.options.items() if option.positional)]
    free = [name for name in places if name not in given]
    given.update(zip(free, unnamed))
    more = unnamed[len(free) :] if "..." in function.operands else []
    complete = len(given) + len(more) == len(node.args)
    if not (complete and {*needed} <= {*given} <= {*needed, *function.options}):
        takes = listing([*function.operands, *function.options])
        if function.is_summary and f"p{node.text}" in FUNCTIONS:
            takes += f". To compare values within each row, use p{node.text}()"
        raise Mistake(f"{node.text}() takes {takes}.", node.at)
    return (*(given.pop(name) for name in needed), *more), given


def _options(
    function: Function, given: Mapping[str, Node], constants: Constants | None
) -> dict[str, Any]:
    """Without `constants`, a summary of the data is NaN."""

    def leaf(node: Node) -> Operand:
        if node.kind == "name" or (node.args and not function.options[name].from_data):
            raise Mistake('Expected a constant here, such as 2, TRUE, "a" or c(1, 2).', node.at)
        if not node.args:
            return _literal(node)
        if constants is None:
            return Operand(node, NUMBER, np.full(shapes(calls(node)[0])["value"], np.nan))
        return Operand(node, NUMBER, evaluate(node, {}, constants, {}))

    options = {}
    for name, node in given.items():
        found = fold(node, leaf, described)
        truth = found.kind == LOGICAL and not np.isnan(found.value).any()
        options[name] = np.asarray(found.value, bool if truth else None).tolist()
        unknown = not node.names() and np.any(np.not_equal(options[name], options[name]))
        if unknown or not function.options[name].accepts(options[name]):
            raise Mistake(f"{name} must be {function.options[name].wanted}.", node.at)
    return options


def with_constants(call: Call, constants: Constants) -> Call:
    """With what it has learned, and with the values of the summaries in its options."""
    if not call.function.learning:
        return call
    if any(node.names() for node in call.option_nodes.values()):
        call = call._replace(options=_options(call.function, call.option_nodes, constants))
    return call._replace(constants=constants.get(call.node.label, {}))


def fold(node: Node, leaf: Callable[[Node], T], apply: Callable[[Call, Sequence[T]], T]) -> T:
    """Work outwards from the leaves, which are names, constants and summaries."""
    if not (node.args or node.kind in ("call", "dot")):
        return leaf(node)
    first, *later = calls(node)
    if first.function.is_summary:
        return leaf(node)
    result = apply(first, [fold(operand, leaf, apply) for operand in first.operands])
    for call in later:
        result = apply(call, [result, fold(call.operands[1], leaf, apply)])
    return result


def shapes(call: Call) -> dict[str, tuple[int, ...]]:
    """Of the constants that a call takes from the data, by name."""
    return call.function.learning.shapes(call) if call.function.learning else {}


def is_learned(node: Node) -> bool:
    """Whether a node needs constants from the data."""
    return node.kind == "call" and bool(shapes(calls(node)[0]))


def unwrapped(node: Node) -> Node:
    """Without the brackets, I(), factor() and relevel() around it, which leave its values alone."""
    while (
        node.args
        and (call := calls(node)[0]).function.relabels
        and call.function.value is unchanged
    ):
        node = call.operands[0]
    return node


def width(node: Node) -> int:
    """The number of columns of a variable that is not a factor."""
    return next((call.function.width(call) for call in calls(unwrapped(node))), 1)


def check(node: Node, kinds: Mapping[str, str]) -> str:
    """The kind of a variable, given the kinds of the columns. Refuses what has none."""
    if node.kind == "name":
        return kinds[node.text]
    found = operand_of(node, kinds)
    if found.kind == LIST or np.ndim(found.value) or isinstance(found.value, str):
        raise Mistake(f"{node.label} cannot be used here: it has no value for each row.", node.at)
    return TEXT if found.kind in CALENDAR else found.kind


def operand_of(node: Node, kinds: Mapping[str, str]) -> Operand:
    def leaf(node: Node) -> Operand:
        if node.kind == "name":
            return Operand(node, kinds[node.text])
        if not node.args:
            return _literal(node)
        call = calls(node)[0]
        return apply(call, [operand_of(call.operands[0], kinds)])

    def apply(call: Call, operands: Sequence[Operand]) -> Operand:
        for option in call.option_nodes.values():
            for summary in filter(is_learned, option.walk()):
                leaf(summary)
        return described(call, operands)

    return fold(node, leaf, apply)


def described(call: Call, operands: Sequence[Operand]) -> Operand:
    """The kind of a call's result, and its value if the operands are constants."""
    function, node = call.function, call.node
    if function.learning:
        operands[0].require_column(call)
    kind = function.kind(call, *operands)
    if all(operand.value is not None for operand in operands):
        if function is not FUNCTIONS["c"] and len({np.size(x.value) for x in operands} - {1}) > 1:
            raise Mistake("These lists have different lengths.", node.at)
        with np.errstate(all="ignore"):
            return Operand(node, kind, function.value(call, *(x.value for x in operands)))
    for j, operand in enumerate(operands):
        if np.ndim(operand.value) and function.operands[j : j + 1] != ("table",):
            hint = "Use %in% to compare with several values."
            raise Mistake(f"The list {operand.node.label} cannot be used here. {hint}", node.at)
    return Operand(node, kind)


def _literal(node: Node) -> Operand:
    if node.kind == "string":
        return Operand(node, TEXT, node.text)
    truths = {"TRUE": 1.0, "FALSE": 0.0, "NA": np.nan}
    return Operand(node, node.kind, np.float64(truths.get(node.text, node.text)))


def evaluate(
    node: Node, columns: Mapping[str, Column], constants: Constants, kinds: Mapping[str, str]
) -> Any:
    """Doubles with NaN for missing (1 and 0 for logic), or text. A factor is its operand."""
    if node.kind == "name":
        return columns[node.text]

    def leaf(node: Node) -> Any:
        if node.kind == "name":
            return columns[node.text]
        if not node.args:
            return _literal(node).value
        value = np.float64(applied(calls(node)[0], [], constants, kinds))
        column = columns.get(node.names()[0])
        return value if column is None else np.full(len(column), value)

    return fold(node, leaf, lambda call, values: applied(call, values, constants, kinds))


def applied(
    call: Call, values: Sequence[Any], constants: Constants, kinds: Mapping[str, str]
) -> Any:
    """A call's value, from those of its operands."""
    if call.function.spells:
        values = [
            spelt(x, check(unwrapped(node), kinds), node.label)
            for x, node in zip(values, call.operands)
        ]
    return call.function.value(with_constants(call, constants), *values)
