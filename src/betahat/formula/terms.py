"""The algebra of a formula: which terms `+ - : * / ^ %in% .` stand for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from betahat.data.sources.frames import Names
from betahat.errors import BetahatError, MissingColumn
from betahat.formula.sides import Sides, split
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
    absorbed: tuple[tuple[Node, ...], ...] = ()  # each factor's variables; bare names are not nodes
    instrumented: tuple[str, ...] = ()  # the labels of terms that follow the ordinary ones
    instruments: tuple[str, ...] = ()  # and of the last terms


@lru_cache(maxsize=32)
def outline(formula: str, names: tuple[str, ...]) -> Outline:
    """Expand a formula over a table that has these column names."""
    try:
        tree, own = parse_with_columns(formula, names)
        sides = split(tree)
        response, taken = sides.response, sides.columns_beside_terms()
        expander = _Expander([name for name in own if name not in taken])
        terms = expander.terms(sides.terms)
        instrumented, instruments = _instrument_terms(sides, expander, terms)
    except Mistake as mistake:
        raise with_backticks(mistake, formula, names).shown(formula) from None
    notes = []
    if response and (response.label,) in terms:
        terms.remove((response.label,))
        notes.append(f"The response {response.label} was also among the terms, and was left out.")
    terms += [*instrumented, *instruments]
    used = {label for term in terms for label in term}
    absorbed = [node for factor in sides.absorbed for node in factor]
    every = [*(n for n in expander.nodes if n.label in used), *expander.offsets.values(), response]
    variables = {node.label: node for node in (*every, *(n for n in absorbed if n.args)) if node}
    return Outline(
        formula,
        variables,
        response.label if response else None,
        tuple(terms),
        tuple(expander.offsets),
        expander.intercept and not absorbed,
        {name: own[name] for node in (*variables.values(), *absorbed) for name in node.names()},
        tuple(notes),
        sides.absorbed,
        tuple(map(":".join, instrumented)),
        tuple(map(":".join, instruments)),
    )


def _instrument_terms(
    sides: Sides, expander: "_Expander", ordinary: Sequence[tuple[str, ...]]
) -> tuple[list[tuple[str, ...]], list[tuple[str, ...]]]:
    """The instrumented terms, and those instruments that are not ordinary terms as well."""
    if sides.instrumented is None or sides.instruments is None:
        return [], []
    settings = expander.intercept, len(expander.offsets)
    instrumented, instruments = map(expander.terms, (sides.instrumented, sides.instruments))
    at, response = sides.instrumented.at, sides.response.label if sides.response else ""
    if not instrumented or settings != (expander.intercept, len(expander.offsets)):
        raise Mistake("Only terms go in 'instrumented ~ instruments': no 0, 1 or offset.", at)
    if (response,) in (*instrumented, *instruments):
        raise Mistake(f"The response {response} cannot be instrumented, or an instrument.", at)
    for term in instrumented:
        if term in ordinary:
            raise Mistake(f"{':'.join(term)} is instrumented: leave it out before the '|'.", at)
        if term in instruments:
            raise Mistake(f"{':'.join(term)} cannot be its own instrument.", sides.instruments.at)
    return instrumented, [term for term in instruments if term not in ordinary]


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

    def terms(self, node: Node) -> list[tuple[str, ...]]:
        """Each as its variables' labels, in R's order."""
        expanded, labels = self.expand(node), list(self.numbers)
        return [tuple([labels[v] for v in sorted(term)]) for term in sorted(expanded, key=len)]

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
            advice = "Absorb a group, as in 'y ~ x | group'; for 'or', use I()."
            raise Mistake(f"'|' is not a term, and there are no random effects. {advice}", node.at)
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
