"""How to read a formula: what can be varied alone, between which values, and the contrast."""

import math
from collections.abc import Mapping, Sequence
from itertools import islice, pairwise, product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from betahat.analysis.diagnostics.row_sample import RowSample
from betahat.analysis.explanation.wording import day, plain, rounded
from betahat.analysis.inference.reference_grid import term_sums
from betahat.data.kinds import DATE, LOGICAL, TEXT
from betahat.data.sources.frames import Column
from betahat.data.sources.source import Memory
from betahat.errors import listing
from betahat.formula.chunk import variable_value
from betahat.formula.design import Term
from betahat.formula.functions import width
from betahat.formula.levels import Levels
from betahat.formula.meaning import (
    DEVIATION,
    PERCENT,
    centres,
    natural_step,
    only_relabels,
    unwrapped,
)
from betahat.models.fit import Fit
from betahat.numerics.block import Array

MOST_READINGS, _FEW_READINGS = 24, 6  # of one input

Choices = list[tuple[Any, str]]  # values, and their names


class Input(NamedTuple):
    """A column; or with `whole` a variable, such as `I(a/b)`, that shares no column."""

    key: str
    whole: bool


Point = Mapping[Input, Any]


class Reading(NamedTuple):
    words: str
    start: Point
    end: Point
    partners: tuple[Any, ...] = ()  # the values that they are held at


class Inputs:
    """Without a sample, as for a saved model, a column is taken as even over its range."""

    def __init__(self, fit: Fit, sample: RowSample | None) -> None:
        self.fit, self.design, self.sample = fit, fit.design, sample
        self._typical: dict[str, tuple[Any, str]] = {}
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
        alone = all(len(self.users[name]) == 1 for name in node.names())
        if alone and (label in self.design.levels or (node.names()[1:] and width(node) == 1)):
            return [Input(label, True)]
        return [Input(name, False) for name in node.names()]

    @property
    def every(self) -> list[Input]:
        """Those of the terms and of the offsets."""
        offsets = (one for label in self.design.offsets for one in self.feeding(label))
        return list(dict.fromkeys([*self.terms, *offsets]))

    def labels(self, one: Input) -> list[str]:
        return [one.key] if one.whole else self.users[one.key]

    def name(self, one: Input) -> str:
        if not one.whole:
            return one.key
        return plain(unwrapped(self.design.nodes[one.key]))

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
            return np.linspace(*self.fit.range_of(name), 101)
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
        values = self.numbers(one)
        marks = np.quantile(values, [0.1, 0.5, 0.9], method="nearest")
        if marks[0] == marks[2]:
            marks[::2] = values.min(), values.max()
        dated = not one.whole and self.design.kinds[one.key] == DATE
        if np.ptp(marks) and not any(label in self.design.levels for label in self.labels(one)):
            decimals = 1 - math.floor(math.log10(np.ptp(marks)))
            near = np.array([round(mark, decimals) for mark in marks.tolist()])
            marks = np.where((values.min() <= near) & (near <= values.max()), near, marks)
        return [(m, day(m) if dated else _mark(m, np.ptp(marks))) for m in marks.tolist()]

    def choices(self, one: Input) -> Choices:
        """Its levels, or a low and a high value."""
        return self.levels(one) or list(dict.fromkeys(self.marks(one)[::2]))

    def typical(self, name: str) -> tuple[Any, str]:
        """A column's reference level, or its median."""
        if name not in self._typical:
            one = Input(name, False)
            self._typical[name] = (self.levels(one) or self.marks(one)[1:])[0]
        return self._typical[name]

    def grid(self, varied: Mapping[str, Sequence[Any]], height: int = 1) -> Memory:
        """Rows to predict, whose other columns are typical."""
        others = (name for name in self.design.predictors if name not in varied)
        given = {name: [self.typical(name)[0]] * height for name in others} | dict(varied)
        return Memory({name: _column(values) for name, values in given.items()}, height)

    def zero(self, one: Input) -> tuple[str, bool] | None:
        """Where it adds nothing to the intercept, and whether that is outside the data."""
        design, name, labels = self.design, self.name(one), self.labels(one)
        levels = self.levels(one)
        if one.whole:
            beyond = not levels and not self.numbers(one).min() <= 0 <= self.numbers(one).max()
            return f"{name} is {levels[0][1] if levels else 0}", beyond
        if any(design.nodes[label].names()[1:] for label in labels):
            return None
        middles = [at for label in labels for at in centres(design.nodes[label], design)]
        for at, words in levels[:1] or [(at, "") for at in (0.0, 1.0, *middles)]:
            column = pl.Series([at]) if isinstance(at, str) else np.array([at])
            with np.errstate(all="ignore"):
                if any(variable_value(design, v, {name: column}, 1).any() for v in labels):
                    continue
            if levels:
                return f"{name} is {words}", False
            low, high = self.fit.range_of(name)
            words = day(at // 1) if design.kinds[name] == DATE else _mark(at, high - low)
            return f"{name} is {words}", not low <= at <= high
        return None

    def step(self, one: Input) -> Reading | None:
        """A natural step in a number that the model takes through one straight variable."""
        label, *more = self.labels(one)
        node, kinds = self.design.nodes[label], self.design.kinds
        if more or label in self.design.levels or self.levels(one):
            return None
        name, size, natural = self.name(one), 1.0, natural_step(node, self.design)
        if natural and natural.unit == PERCENT and (one.whole or natural.inner.kind == "name"):
            size, words = natural.size, f"{plain(natural.inner)} is {natural.change:g}% higher"
        elif natural and natural.inner.kind == "name":
            size, days = natural.size, " days" if kinds[natural.inner.text] == DATE else ""
            aside = " (one standard deviation)" if natural.unit == DEVIATION else ""
            words = f"{name} is {rounded(natural.change)}{days} higher{aside}"
        elif node.kind == "name" and kinds[name] == DATE:
            span = np.ptp(self.fit.range_of(name))
            size, unit = (365.25, "a year") if span > 1000 else (1, "a day")
            size, unit = (size, unit) if span >= 1 else (1 / 24, "an hour")
            words = f"{name} is {unit} later"
        elif node.kind == "name" or one.whole:
            span = float(np.ptp(self.numbers(one) if one.whole else self.fit.range_of(name))) or 1
            if not 1 <= span < 1e5:
                size = 10.0 ** (math.floor(math.log10(span)) - 2 * (span > 1))
            words = f"{name} is {rounded(size)} higher"
        else:
            return None
        return Reading(words, {Input(label, True): 0.0}, {Input(label, True): size})

    def readings(self, one: Input) -> tuple[list[Reading], int]:
        """Comparisons at its partners' values, and how many more there could be."""
        if step := self.step(one):
            steps = [step]
        else:
            levels = self.levels(one)
            pairs = product(levels[:1], levels[1:]) if levels else pairwise(self.marks(one))
            steps = [
                Reading(f"{self.name(one)} is {to} rather than {start}", {one: a}, {one: b})
                for (a, start), (b, to) in pairs
                if a != b
            ]
        places = {other: self.choices(other) for other in self.partners(one)}
        if len(steps) * math.prod(map(len, places.values())) > _FEW_READINGS:
            places = {other: self.levels(other) or self.marks(other)[1:2] for other in places}
        readings = []
        for place, step in islice(
            ((place, step) for place in product(*places.values()) for step in steps), MOST_READINGS
        ):
            at = {other: value for other, (value, _) in zip(places, place)}
            where = listing(f"{self.name(k)} at {words}" for k, (_, words) in zip(places, place))
            words = f"With {where}: where {step.words}" if place else f"Where {step.words}"
            readings.append(Reading(words, {**at, **step.start}, {**at, **step.end}, place))
        return readings, len(steps) * math.prod(map(len, places.values())) - len(readings)

    def contrasts(self, one: Input, readings: Sequence[Reading]) -> Array:
        """For each reading, the change in a row of [1, X, offset]."""
        design, last = self.design, len(self.design.names)
        offsets = [
            Term(o, (o,), (), last, last + 1) for o in design.offsets if o in self.labels(one)
        ]
        points = [point for reading in readings for point in (reading.start, reading.end)]
        given = {other: [point[other] for point in points] for other in points[0]}
        columns = {other.key: _column(values) for other, values in given.items()}
        height = len(points)
        rows = np.zeros((height, last + 1))
        for term in (*self.terms[one], *offsets):
            with np.errstate(all="ignore"):
                values = {
                    v: np.array(given[Input(v, True)])
                    if Input(v, True) in given
                    else variable_value(design, v, columns, height)
                    for v in term.variables
                }
                rows += term_sums(term, design, values, np.arange(height), height)
            for label in values.keys() & design.levels:
                rows[values[label] < 0] = np.nan
        return rows[1::2] - rows[::2]


def _column(values: Sequence[Any]) -> Column:
    return pl.Series(values) if isinstance(values[0], str) else np.array(values, float)


def _mark(value: float, spread: float) -> str:
    """With the digits that tell it from values `spread` away. A year has no comma."""
    text = rounded(value, 4 + int(math.log10(max(abs(value) / (spread or math.inf), 1))))
    return text.replace(",", "") if abs(value) < 10_000 else text
