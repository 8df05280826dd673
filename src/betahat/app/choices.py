"""A formula as the controls see it. The formula is the one record of the model's terms: the
controls are read from it and write it again, so they cannot disagree with one that was typed."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from betahat.app.columns import Column
from betahat.data.sources.frames import Names
from betahat.formula.syntax import parse
from betahat.formula.terms import outline

Term = tuple[str, ...]  # the labels of the variables that it crosses


@lru_cache(2**14)
def columns_in(variable: str) -> list[str]:
    return parse(variable, str).names()


@dataclass(frozen=True)
class Choices:
    response: str = ""
    terms: tuple[Term, ...] = ()
    intercept: bool = True
    absorbed: tuple[str, ...] = ()
    instruments: str = ""  # as "d ~ z"

    @classmethod
    def of(cls, formula: str, names: tuple[str, ...]) -> "Choices":
        if not formula:
            return cls()
        outline(formula, names)  # whose errors point into the text as it was typed
        found = outline(parse(formula, Names(names).find).label, names)
        special = found.instrumented, found.instruments
        terms = found.terms[: len(found.terms) - sum(map(len, special))]
        return cls(
            found.response or "",
            (*terms, *((offset,) for offset in found.offsets)),
            found.intercept or bool(found.absorbed),
            tuple("^".join(node.label for node in factor) for factor in found.absorbed),
            " ~ ".join(" + ".join(side) or "1" for side in special) if found.instrumented else "",
        )

    @property
    def formula(self) -> str:
        if self == Choices():
            return ""
        terms = [":".join(term) for term in sorted(self.terms, key=len)]
        right = " + ".join(terms if self.intercept else ["0", *terms]) or "1"
        sides = filter(None, [right, " + ".join(self.absorbed), self.instruments])
        return f"{self.response} ~ {' | '.join(sides)}".strip()

    @property
    def response_column(self) -> str:
        return next(iter(columns_in(self.response)), "") if self.response else ""

    @cached_property
    def variables(self) -> dict[str, list[str]]:
        """For each column in the terms, the variables that are of it alone."""
        found: dict[str, list[str]] = {}
        for variable in dict.fromkeys(variable for term in self.terms for variable in term):
            for name in (names := columns_in(variable)):
                found.setdefault(name, []).extend([] if names[1:] else [variable])
        return found

    def shape_of(self, column: Column) -> list[str]:
        """Its variables, but for any season."""
        return [v for v in self.variables.get(column.name, ()) if v not in column.seasons]

    def season_of(self, column: Column) -> list[str]:
        return [v for v in self.variables.get(column.name, ()) if v in column.seasons]

    @property
    def combined(self) -> list[Term]:
        """The terms that belong to no one column."""
        return [term for term in self.terms if term[1:] or len(columns_in(term[0])) != 1]

    def adding(self, *terms: Term) -> "Choices":
        return self._with([*self.terms, *terms])

    def dropping(self, term: Term) -> "Choices":
        return self._with(other for other in self.terms if other != term)

    def without(self, name: str) -> "Choices":
        return self._with(t for t in self.terms if not any(name in columns_in(v) for v in t))

    def replacing(self, old: Collection[str], new: str) -> "Choices":
        """In every term. With nothing new, those terms go."""
        if not old:
            return self.adding((new,)) if new else self
        return self._swapped(dict.fromkeys(old, new))

    def with_kinds(self, columns: Mapping[str, Column]) -> "Choices":
        """A switched column that is named bare is taken as its new kind."""
        plain = {column.label: column.plain for column in columns.values() if column.is_switched}
        return replace(self._swapped(plain), response=plain.get(self.response, self.response))

    def _swapped(self, new: Mapping[str, str]) -> "Choices":
        terms = (tuple(dict.fromkeys(new.get(v, v) for v in term)) for term in self.terms)
        return self._with(term for term in terms if all(term))

    def _with(self, terms: Iterable[Term]) -> "Choices":
        return replace(self, terms=tuple({frozenset(term): term for term in terms}.values()))
