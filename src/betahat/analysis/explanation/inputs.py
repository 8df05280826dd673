"""What can be varied alone in a formula, and the values that each such input takes."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from betahat.analysis.diagnostics.row_sample import RowSample
from betahat.analysis.wording.names import variable_name
from betahat.analysis.wording.numbers import day, rounded
from betahat.data.sources.frames import Column
from betahat.data.sources.kinds import DATE, LOGICAL, TEXT
from betahat.data.sources.source import Memory
from betahat.formula.chunk import variable_value
from betahat.formula.design import Term
from betahat.formula.functions import width
from betahat.formula.functions.entry import CALENDAR
from betahat.formula.levels import Levels
from betahat.formula.meaning import only_relabels, unwrapped
from betahat.models.fit import Fit
from betahat.numerics.block import Array

Choices = list[tuple[Any, str]]  # values, and their names


class Input(NamedTuple):
    """A column; or with `whole` a variable, such as `I(a/b)` or `month(date)`."""

    key: str
    whole: bool


class Inputs:
    """Without a sample, as for a saved model, a column is taken as even over its range."""

    def __init__(self, fit: Fit, sample: RowSample | None) -> None:
        self.fit, self.design, self.sample = fit, fit.design, sample
        self._marks: dict[Input, Choices] = {}
        nodes = self.design.nodes
        self.users: dict[str, list[str]] = {}
        for label in (*self.design.variables, *self.design.offsets):
            for name in nodes[label].names():
                self.users.setdefault(name, []).append(label)
        self.terms: dict[Input, list[Term]] = {}
        for term in self.design.terms:
            for one in {one: None for label in term.variables for one in self.feeding(label)}:
                self.terms.setdefault(one, []).append(term)

    def feeding(self, label: str) -> list[Input]:
        node = self.design.nodes[label]
        alone = all(len(self.labels(Input(name, False))) == 1 for name in node.names())
        is_year = unwrapped(node).kind == "call" and unwrapped(node).text == "year"
        is_one = label in self.design.levels or is_year or (node.names()[1:] and width(node) == 1)
        if self._is_season(label) or (alone and is_one):
            return [Input(label, True)]
        return [Input(name, False) for name in node.names()]

    def _is_season(self, label: str) -> bool:
        """A season is read apart from the trend in the same date."""
        nodes = self.design.nodes[label].walk() if label in self.design.levels else ()
        return any(node.kind == "call" and node.text in CALENDAR for node in nodes)

    @property
    def every(self) -> list[Input]:
        """Those of the terms and of the offsets."""
        offsets = (one for label in self.design.offsets for one in self.feeding(label))
        return list(dict.fromkeys([*self.terms, *offsets]))

    def labels(self, one: Input) -> list[str]:
        """The variables that move with it."""
        return (
            [one.key] if one.whole else [v for v in self.users[one.key] if not self._is_season(v)]
        )

    def name(self, one: Input) -> str:
        return variable_name(self.design, self.design.nodes[one.key]) if one.whole else one.key

    def partners(self, one: Input) -> list[Input]:
        """The other inputs of its terms."""
        labels = [
            *(v for term in self.terms.get(one, []) for v in term.variables),
            *self.labels(one),
        ]
        return list({other: None for v in labels for other in self.feeding(v) if other != one})

    def levels(self, one: Input) -> Choices:
        """The reference level first. Empty for a number that takes many values."""
        design, key = self.design, one.key
        if one.whole:
            return list(enumerate(design.levels[key].names)) if key in design.levels else []
        inside = {label: list(design.nodes[label].walk()) for label in self.users[key]}
        for label in inside:
            if label in design.levels and only_relabels(design.nodes[label]):
                return list(zip(design.levels[label].values, design.levels[label].names))
        if (kind := design.kinds[key]) == TEXT:
            named = {
                n.text: n.text for nodes in inside.values() for n in nodes if n.kind == "string"
            }
            return [("(other)", "any other value"), *named.items()]
        if self.fit.range_of(key) == (0, 1) and (kind == LOGICAL or {*self.numbers(one)} == {0, 1}):
            return list(zip((0.0, 1.0), Levels(kind, (0.0, 1.0)).names))
        return []

    def column(self, name: str) -> Column:
        if self.design.kinds[name] != TEXT:
            if self.sample:
                return self.sample.columns[name][self.sample["drawn"]]
            low, high = self.fit.range_of(name)
            even = np.linspace(low, high, 101)
            return even if low % 1 or high % 1 else even.round()
        if self.sample:
            return pl.Series(self.sample.columns[name][self.sample["drawn"]].tolist())
        return pl.Series([self.levels(Input(name, False))[0][0]] * 101)

    def numbers(self, one: Input) -> Array:
        if not one.whole:
            values = np.asarray(self.column(one.key))
        else:
            columns = {name: self.column(name) for name in self.design.nodes[one.key].names()}
            with np.errstate(all="ignore"):
                values = variable_value(self.design, one.key, columns, 1)
        return values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)

    def marks(self, one: Input) -> Choices:
        """A number's 10th, 50th and 90th percentiles, made round."""
        if one not in self._marks:
            self._marks[one] = self._find_marks(one)
        return self._marks[one]

    def _find_marks(self, one: Input) -> Choices:
        values = self.numbers(one)
        marks = np.quantile(values, [0.1, 0.5, 0.9], method="nearest")
        if marks[0] == marks[2]:
            marks[::2] = values.min(), values.max()
        is_date = not one.whole and self.design.kinds[one.key] == DATE
        is_grouped = any(label in self.design.levels for label in self.labels(one))
        if np.ptp(marks) and not is_date and not is_grouped:
            decimals = 1 - math.floor(math.log10(np.ptp(marks)))
            near = np.array([round(mark, decimals) for mark in marks.tolist()])
            marks = np.where((values.min() <= near) & (near <= values.max()), near, marks)
        return [(m, day(m) if is_date else _mark(m, np.ptp(marks))) for m in marks.tolist()]

    def choices(self, one: Input) -> Choices:
        """Its levels, or a low and a high value."""
        levels = [(value, spoken(name)) for value, name in self.levels(one)]
        return levels or list(dict.fromkeys(self.marks(one)[::2]))

    def say(self, name: str, value: Any) -> str:
        """A value of a column."""
        if (kind := self.design.kinds[name]) in (TEXT, DATE, LOGICAL):
            return spoken(Levels(kind, ()).name(value))
        levels = dict(self.levels(Input(name, False)))
        return levels.get(value) or _mark(value, np.ptp(self.fit.range_of(name)))

    def typical(self, name: str) -> tuple[Any, str]:
        """A column's reference level, or its median."""
        one = Input(name, False)
        return (self.levels(one) or self.marks(one)[1:])[0]

    def grid(self, varied: Mapping[str, Sequence[Any]], height: int = 1) -> Memory:
        """Rows to predict, whose other columns are typical."""
        others = (name for name in self.design.predictors if name not in varied)
        given = {name: [self.typical(name)[0]] * height for name in others} | dict(varied)
        return Memory({name: as_column(values) for name, values in given.items()}, height)


def spoken(level: str) -> str:
    return level.lower() if level in ("TRUE", "FALSE") else level


def as_column(values: Sequence[Any]) -> Column:
    return pl.Series(values) if isinstance(values[0], str) else np.array(values, float)


def _mark(value: float, spread: float) -> str:
    """With the digits that tell it from values `spread` away. A year has no comma."""
    text = rounded(value, 4 + int(math.log10(max(abs(value) / (spread or math.inf), 1))))
    return text.replace(",", "") if 1800 < value < 2100 and spread < 300 else text
