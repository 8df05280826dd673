"""The parts of 'response ~ terms | absorbed factors | instrumented terms ~ instruments'."""

from typing import NamedTuple

from betahat.formula.syntax import Mistake, Node

_FORMS = "'y ~ x | person + year', 'y ~ x | d ~ z' or 'y ~ x | person | d ~ z'"


class Sides(NamedTuple):
    response: Node | None
    terms: Node
    absorbed: tuple[tuple[Node, ...], ...] = ()  # each factor, as the variables that it crosses
    instrumented: Node | None = None
    instruments: Node | None = None

    def columns_beside_terms(self) -> set[str]:
        """Those that '.' leaves out."""
        absorbed = (node for factor in self.absorbed for node in factor)
        nodes = self.response, *absorbed, self.instrumented, self.instruments
        return {name for node in nodes if node for name in node.names()}


def split(tree: Node) -> Sides:
    if tree.text != "~" or tree.kind not in ("chain", "prefix"):
        raise Mistake("A formula has one '~', as in 'price ~ size + age'.", tree.at)
    response, right, *more = tree.args if tree.kind == "chain" else (None, *tree.args)
    assert right is not None
    terms, *later = _operands(right, "|")
    if more and not later:
        raise Mistake("A formula has one '~', unless it has instruments: 'y ~ x | d ~ z'.", tree.at)
    instruments = more.pop() if more else None
    instrumented = later.pop() if instruments else None
    if more or len(later) > 1 or (instruments and _operands(instruments, "|")[1:]):
        raise Mistake(f"A formula with '|' has the form {_FORMS}.", right.at)
    for part in filter(None, [*later, instrumented, instruments]):
        for dot in (node for node in part.walk() if node.kind == "dot"):
            raise Mistake("'.' can be used only before the first '|'.", dot.at)
    factors: dict[frozenset[str], tuple[Node, ...]] = {}
    for part in (part for part in later if part.label != "0"):  # as in R's lfe, 0 is for none
        for factor in map(_crossed, _operands(part, "+")):
            variables = {node.label: node for node in factor}
            factors.setdefault(frozenset(variables), tuple(variables.values()))
    return Sides(response, terms, tuple(factors.values()), instrumented, instruments)


def _operands(node: Node, sign: str) -> tuple[Node, ...]:
    return node.args if node.kind == "chain" and {*node.words} == {sign} else (node,)


def _crossed(node: Node) -> list[Node]:
    if node.kind == "group" or (node.kind == "chain" and node.text in ("^", ":")):
        return [variable for arg in node.args for variable in _crossed(arg)]
    if node.kind == "name" or (node.kind == "call" and node.text != "offset"):
        return [node]
    raise Mistake(
        "After '|', list the factors to absorb with '+', and cross them with '^', as in "
        "'y ~ x | person + region^year'.",
        node.at,
    )
