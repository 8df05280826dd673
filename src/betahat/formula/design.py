"""The design: everything needed to turn a table's columns into Z = [1, X, y], as plain data."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

from betahat.data.reading.cells import Notation
from betahat.data.sources.kinds import TEXT
from betahat.errors import BetahatError, listing
from betahat.formula.functions import width
from betahat.formula.levels import Levels
from betahat.formula.syntax import Node, parse

INTERCEPT = "(Intercept)"
MOST_COLUMNS = 200_000


class Term(NamedTuple):
    """Columns `start` to `stop` of Z. Factors in `full` have a column for their first level too."""

    label: str
    variables: tuple[str, ...]
    full: tuple[str, ...]
    start: int
    stop: int


@dataclass(frozen=True)
class Design:
    """A variable is an expression over the columns, known by its label: `log(size)`.

    Z always starts with the ones, also where the model has no intercept.
    """

    formula: str
    response: str | None
    intercept: bool
    offsets: tuple[str, ...]
    weights: str | None
    kinds: dict[str, str]  # of each column used
    from_arrays: bool
    constants: dict[str, Any] = field(default_factory=dict)  # by the label of a call
    levels: dict[str, Levels] = field(default_factory=dict)  # of each variable that is a factor
    terms: tuple[Term, ...] = ()
    names: tuple[str, ...] = (INTERCEPT,)  # of Z's columns before y
    # How each column was written, where it came as text or from a file. New rows are read alike.
    notations: dict[str, Notation] = field(default_factory=dict, metadata={"saved": False})
    nodes: dict[str, Node] = field(default_factory=dict, metadata={"saved": False})  # by label
    absorbed: tuple[tuple[str, ...], ...] = ()  # each absorbed factor's variables
    instrumented: tuple[str, ...] = ()  # the labels of those terms, which follow the others
    instruments: tuple[str, ...] = ()  # the labels of the excluded instruments
    # The instruments are the last terms, until `without_instruments` moves that design here.
    with_instruments: "Design | None" = None

    def __post_init__(self) -> None:
        if not self.nodes:
            for label in [*self.variables, *self.offsets, *filter(None, [self.response])]:
                self.nodes[label] = parse(label, self._known)

    def _known(self, name: str) -> str:
        if name not in self.kinds:
            raise BetahatError(f"The model has no column '{name}'.")
        return name

    @cached_property
    def variables(self) -> list[str]:
        """Those that the terms use."""
        return list({label: None for term in self.terms for label in term.variables})

    @property
    def columns(self) -> range:
        """The places in Z of the model's coefficients."""
        return range(not self.intercept, len(self.names))

    @cached_property
    def predictors(self) -> list[str]:
        """The table's columns that the terms and offsets use."""
        nodes = (self.nodes[label] for label in (*self.variables, *self.offsets))
        return list({name: None for node in nodes for name in node.names()})

    @cached_property
    def needed(self) -> list[str]:
        """The predictors, and the columns of the absorbed factors."""
        nodes = (self.nodes[label] for factor in self.absorbed for label in factor)
        return list(dict.fromkeys([*self.predictors, *(n for node in nodes for n in node.names())]))

    @cached_property
    def only_absorbed(self) -> set[str]:
        """The columns that serve for nothing else."""
        response = self.nodes[self.response].names() if self.response else []
        return {*self.needed} - {*self.predictors, *response, self.weights}

    @property
    def has_constant(self) -> bool:
        """Whether the model can fit a constant: by its intercept, or by absorbed effects."""
        return self.intercept or bool(self.absorbed)

    @property
    def is_plain(self) -> bool:
        """Whether the formula has no '|'."""
        return not (self.absorbed or self.instrumented)

    @cached_property
    def numeric_predictors(self) -> list[str]:
        return [name for name in self.predictors if self.kinds[name] != TEXT]

    @cached_property
    def plain_columns(self) -> dict[int, str]:
        """The places in Z that hold a predictor just as it is, and its name."""
        terms = (t for t in self.terms if t.label in self.nodes and t.label not in self.levels)
        nodes = {term.start: self.nodes[term.label] for term in terms}
        return {place: node.text for place, node in nodes.items() if node.kind == "name"}

    @cached_property
    def stored(self) -> dict[int, str]:
        """The places in Z that hold a column of the table, as it is or scaled, and its name."""
        labels = {term.start: term.label for term in self.terms} | {-1: self.response or ""}
        nodes = {
            j: self.nodes[k] for j, k in labels.items() if k in self.nodes and k not in self.levels
        }
        nodes = {j: n.args[0] if n.args and n.text == "scale" else n for j, n in nodes.items()}
        return {place: node.text for place, node in nodes.items() if node.kind == "name"}

    def with_terms(
        self, terms: Sequence[tuple[str, ...]], levels: Mapping[str, Levels] | None = None
    ) -> "Design":
        """The design of these terms, each given as its variables, coded and named as in R."""
        used = {label for term in terms for label in term}
        levels = {k: v for k, v in (self.levels if levels is None else levels).items() if k in used}
        names, laid_out = [INTERCEPT], []
        for variables, full in zip(terms, self._coding(terms, levels)):
            start = len(names)
            first = variables[0]
            if len(variables) == 1 and first not in levels and not self.nodes[first].args:
                names += variables
            else:
                parts = [self._part_names(v, levels.get(v), v in full) for v in variables]
                if start + (count := prod(map(len, parts))) > MOST_COLUMNS:
                    raise BetahatError(
                        f"With the {count:,} of {':'.join(variables)}, the design has more than "
                        f"{MOST_COLUMNS:,} columns. Cross fewer factors, or merge their levels."
                    )
                # The first variable varies fastest.
                names += (":".join(reversed(each)) for each in product(*reversed(parts)))
            laid_out.append(Term(":".join(variables), variables, full, start, len(names)))
        if len(set(names)) < len(names):
            twice = [name for name, times in Counter(names).items() if times > 1]
            raise BetahatError(
                f"Two coefficients would both be named {listing(twice)}: a factor's name and "
                "level spell another column's name. Write that factor as factor(name)."
            )
        return replace(self, levels=levels, terms=tuple(laid_out), names=tuple(names))

    def _coding(
        self, terms: Sequence[tuple[str, ...]], factors: Collection[str]
    ) -> list[tuple[str, ...]]:
        """Instruments are coded as in the first stage, which lacks the instrumented terms."""
        coding = list(_full_factors(terms, factors, self.has_constant))
        if self.instruments:
            first = [term for term in terms if ":".join(term) not in self.instrumented]
            for term, full in zip(first, _full_factors(first, factors, self.has_constant)):
                coding[terms.index(term)] = full
        return coding

    def places(self, labels: Collection[str]) -> list[int]:
        """In Z, of the columns of the terms that have these labels."""
        return [j for t in self.terms if t.label in labels for j in range(t.start, t.stop)]

    @property
    def own_places(self) -> list[int]:
        """All of Z's but the instruments'."""
        last = len(self.names)
        return [*range(min(self.places(self.instruments), default=last)), last]

    def without_instruments(self) -> "Design":
        """The design of the model's own terms, which remembers this one."""
        own = [term.variables for term in self.terms if term.label not in self.instruments]
        return replace(self.with_terms(own), with_instruments=self) if self.instrumented else self

    def _part_names(self, label: str, levels: Levels | None, full: bool) -> list[str]:
        if levels is not None:
            return [label + name for name in levels.names[not full :]]
        count = width(self.nodes[label])
        return [label] if count == 1 else [f"{label}{j}" for j in range(1, count + 1)]

    def reduced(self, terms: Sequence[Term]) -> "Design":
        """The design of only these terms, with its own formula."""
        if len(terms) == len(self.terms):
            return self
        # As in R, an interaction's variables are in the order that the new formula has them.
        order = {v: j for j, v in enumerate(dict.fromkeys(v for t in terms for v in t.variables))}
        ordinary = [t for t in terms if t.label not in self.instrumented]
        chosen = [tuple(sorted(t.variables, key=order.__getitem__)) for t in ordinary]
        labels = [*map(":".join, chosen), *self.offsets]
        if not self.has_constant:
            labels.insert(0, "0")
        instrumented = tuple(t.label for t in terms if t.label in self.instrumented)
        instruments = self.instruments if instrumented else ()
        whole = self.with_instruments or self
        chosen += [t.variables for t in whole.terms if t.label in (*instrumented, *instruments)]
        design = replace(whole, instrumented=instrumented, instruments=instruments)
        formula = f"{self.response} ~ {' + '.join(labels) or 1}{design.after_terms}"
        return replace(design, formula=formula).with_terms(chosen).without_instruments()

    @property
    def after_terms(self) -> str:
        """The formula from its first '|' on, such as ' | person + year'; empty if it is plain."""
        parts = [" + ".join(map("^".join, self.absorbed))]
        if self.instrumented:
            parts.append(f"{' + '.join(self.instrumented)} ~ {' + '.join(self.instruments)}")
        return "".join(f" | {part}" for part in parts if part)


def _full_factors(
    terms: Sequence[tuple[str, ...]], factors: Collection[str], intercept: bool
) -> Iterable[tuple[str, ...]]:
    """A factor loses its first level only where an earlier term holds the rest of its term."""
    if not factors:
        yield from [()] * len(terms)
        return
    earlier: dict[str, list[frozenset[str]]] = {}
    for term in terms:
        variables, full = frozenset(term), []
        for factor in (label for label in term if label in factors):
            rest = variables - {factor}
            holders = min((earlier.get(label, []) for label in rest), key=len, default=[rest])
            if not intercept or not any(rest <= holder for holder in holders):
                full.append(factor)
            intercept = True  # the first factor stands in for a missing one
        for label in term:
            earlier.setdefault(label, []).append(variables)
        yield tuple(full)
