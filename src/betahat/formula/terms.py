"""The algebra of a formula: which terms `+ - : * / ^ %in% .` stand for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from betahat.data.sources.frames import Names
from betahat.errors import BetahatError, MissingColumn
from betahat.formula.syntax import Mistake, Node, name_node, parse

MOST_TERMS = 500_000  # formed along the way, repeats included

Terms = dict[frozenset[int], None]  # an ordered set; a term is a set of variables' numbers


@dataclass(frozen=True, eq=False)
class Outline:
    """A formula's parts, before the values in the data are known."""

    formula: str
    nodes: dict[str, Node]  # the variables, by the labels that the next three hold
    response: str | None
    terms: tuple[tuple[str, ...], ...]  # in R's order: main effects first
    offsets: tuple[str, ...]
    intercept: bool
    columns: dict[str, str]  # the formula's name for each column used, to the table's
    notes: tuple[str, ...]


@lru_cache(maxsize=32)
def outline(formula: str, names: tuple[str, ...]) -> Outline:
    """Expand a formula over a table that has these column names."""
    try:
        tree, own = parse_with_columns(formula, names)
        if tree.text != "~" or tree.kind not in ("chain", "prefix") or len(tree.args) > 2:
            raise Mistake("A formula has one '~', as in 'price ~ size + age'.", tree.at)
        response = tree.args[0] if tree.kind == "chain" else None
        taken = response.names() if response else []
        expander = _Expander([name for name in own if name not in taken])
        expanded = expander.expand(tree.args[-1])
    except Mistake as mistake:
        raise with_backticks(mistake, formula, names).shown(formula) from None
    nodes, labels = expander.nodes, list(expander.numbers)
    terms = [tuple([labels[v] for v in sorted(term)]) for term in sorted(expanded, key=len)]
    notes = []
    if response and (response.label,) in terms:
        terms.remove((response.label,))
        notes.append(f"The response {response.label} was also among the terms, and was left out.")
    used = {label for term in terms for label in term}
    every = [*(n for n in nodes if n.label in used), *expander.offsets.values(), response]
    variables = {node.label: node for node in every if node}
    return Outline(
        formula,
        variables,
        response.label if response else None,
        tuple(terms),
        tuple(expander.offsets),
        expander.intercept,
        {name: own[name] for node in variables.values() for name in node.names()},
        tuple(notes),
    )


def parse_with_columns(text: str, names: Sequence[str]) -> tuple[Node, dict[str, str]]:
    """The tree, and for every column the text's name for it, to the table's."""
    finder = Names(names)
    spellings: dict[str, str] = {}
    tree = parse(text, lambda name: spellings.setdefault(finder.find(name), name))
    own = {spellings.get(name, name): name for name in names}
    # A name finds its column in any letter case, so the T that means TRUE would find a time t.
    if {"t", "f"} & spellings.keys():
        for node in (node for node in tree.walk() if node.text in ("ifelse", "c", "==", "!=")):
            for arg in (arg for arg in node.args if arg.kind == "name"):
                column = own[arg.text]
                if truth := {"Tt": "TRUE", "Ff": "FALSE"}.get(text[arg.at] + column):
                    raise Mistake(f"Write {truth}, or {column} for that column.", arg.at)
    return tree, own


def with_backticks(
    mistake: Mistake, formula: str, names: Iterable[str], noun: str = "column"
) -> Mistake:
    """The likelier cause, where the mistake lies in a column's name that has signs or spaces."""
    for name in names:
        at = formula.find(name, max(0, mistake.at - len(name)), mistake.at + len(name))
        if at >= 0 and f"`{name}`" not in formula and (label := name_node(name).label) != name:
            return Mistake(f"Put this {noun}'s name in backticks: {label}.", at)
    if isinstance(cause := mistake.cause, MissingColumn) and cause.nearest:
        offer = f"Did you mean '{name_node(cause.nearest).label}'?"
        return Mistake(f"There is no {noun} '{cause.name}'. {offer}", mistake.at, cause)
    return mistake


class _Expander:
    def __init__(self, others: list[str]) -> None:
        self.others = others
        self.nodes: list[Node] = []
        self.numbers: dict[str, int] = {}
        self.offsets: dict[str, Node] = {}
        self.intercept = True
        self.work = 0

    def expand(self, node: Node, adding: bool = True) -> Terms:
        if node.kind == "number":
            if node.label not in ("0", "1"):
                raise Mistake("Only 0 and 1 may stand alone. Put arithmetic inside I().", node.at)
            self.intercept = (node.label == "1") == adding
            return {}
        if node.kind == "logical":
            raise Mistake(f"{node.label} is a constant, and no column of the data.", node.at)
        if node.kind == "dot":
            self.spend(len(self.others))
            return {self.variable(name_node(name, node.at)): None for name in self.others}
        if node.kind == "call" and node.text == "offset":
            self.offsets[node.label] = node
            return {}
        if node.kind == "group" or (node.kind == "prefix" and node.text in "+-"):
            terms = self.expand(node.args[0], adding == (node.text != "-"))
            return {} if node.text == "-" else terms
        if node.kind == "string":
            raise Mistake(f"Put a column's name in backticks: `{node.text}`.", node.at)
        if node.kind == "chain" and node.text == "|":
            raise Mistake("'|' is not a term: add the group as a factor, or use I().", node.at)
        if node.kind == "chain" and node.text == "^":
            return self.power(node, adding)
        if node.kind == "chain" and node.text in ("+", "-", "*", "/", ":", "%in%"):
            terms = self.expand(node.args[0], adding)
            for sign, arg in zip(node.words, node.args[1:]):
                right = self.expand(arg, adding == (sign != "-"))
                if sign not in "+-" and not (terms and right):
                    raise Mistake(f"'{sign}' needs columns on both sides. See I().", arg.at)
                terms = self.combine(terms, sign, right)
            return terms
        return {self.variable(node): None}

    def variable(self, node: Node) -> frozenset[int]:
        number = self.numbers.setdefault(node.label, len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(node)
        return frozenset((number,))

    def combine(self, left: Terms, sign: str, right: Terms) -> Terms:
        if sign == "+":
            left.update(right)
        elif sign == "-":
            for term in right:
                left.pop(term, None)
        elif sign == "*":
            return left | right | self.cross(left, right)
        elif sign == "/":
            return left | self.cross([frozenset().union(*left)], right)
        else:
            return self.cross(left, right if sign == ":" else [frozenset().union(*right)])
        return left

    def power(self, node: Node, adding: bool) -> Terms:
        order = node.args[1]
        if order.kind != "number" or float(order.text) % 1 or float(order.text) < 1:
            raise Mistake("'^' takes a whole number here. For a power, use I().", order.at)
        base = terms = self.expand(node.args[0], adding)
        if len(base) == 1 and node.args[0].kind != "dot":
            # R reads x^2 as x, and says nothing.
            raise Mistake(f"'^' crosses terms. For a power, write I({node.label}).", node.at)
        for _ in range(min(int(float(order.text)), len(base)) - 1):
            terms = self.cross(base, terms)
        return terms

    def cross(self, left: Iterable[frozenset[int]], right: Iterable[frozenset[int]]) -> Terms:
        left, right = list(left), list(right)
        longest = max(map(len, left), default=0) + max(map(len, right), default=0)
        self.spend(len(left) * len(right) * (1 + longest // 8))
        return {a | b: None for a in left for b in right}

    def spend(self, terms: int) -> None:
        self.work += terms
        if self.work > MOST_TERMS:
            raise BetahatError(
                f"The formula expands to more than {MOST_TERMS:,} terms. "
                "Cross fewer variables, or limit the order, as in (a + b + c)^2."
            )
