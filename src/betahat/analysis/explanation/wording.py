"""Numbers as a person would say them, and a response in its own units."""

import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from betahat.analysis.wording.numbers import chance as chance
from betahat.analysis.wording.numbers import day as day
from betahat.analysis.wording.numbers import percent as percent
from betahat.analysis.wording.numbers import rounded as rounded
from betahat.analysis.wording.numbers import share as share
from betahat.analysis.wording.numbers import with_interval as with_interval
from betahat.data.kinds import DATE, LOGICAL, NUMBER
from betahat.formula.design import Design
from betahat.formula.functions import check, evaluate
from betahat.formula.response import response_scale
from betahat.formula.syntax import Node, parse
from betahat.models.fit import Model

FIT, EQUATION, EFFECT = "fit", "equation", "effect"  # the topics of sentences
EXAMPLE, CHECKS, CAUTION = "example", "checks", "caution"
NUMBERS = ("estimate", "conf_low", "conf_high")
_QUOTED = re.compile(r"`((?:[^`\\]|\\.)*)`(?=(\w?))", re.DOTALL)  # a name, and any letter after it


class Sentence(NamedTuple):
    """The numbers are those that the words round."""

    topic: str
    sentence: str
    term: str | None = None
    estimate: float = math.nan
    conf_low: float = math.nan
    conf_high: float = math.nan


def unquoted(text: str, columns: Collection[str]) -> str:
    """Without the backticks around these columns. A level that follows one is set apart."""

    def bare(found: re.Match[str]) -> str:
        name = re.sub(r"\\(.)", r"\1", found[1])
        return name + " " * bool(found[2]) if name in columns else found[0]

    return _QUOTED.sub(bare, text)


def plain(node: Node) -> str:
    """An expression without the backticks or the I() that only a formula needs."""
    if (node.kind, node.text) == ("call", "I"):
        return plain(node.args[0])
    return unquoted(node.label, node.names())


def term_name(model: Model, name: str) -> str:
    """A coefficient's name, or any other piece of the fit's formula, as a reader sees it."""
    return unquoted(name, model.regression.design.kinds) if model.regression else name


def response_name(design: Design) -> str:
    return plain(design.nodes[str(design.response)])


def modelled(design: Design) -> str:
    """What the terms account for: 'y', or 'y less offset(z)'."""
    return " less ".join([response_name(design), *(plain(design.nodes[o]) for o in design.offsets)])


class Response:
    """Puts the model's values and differences in the units of the data."""

    def __init__(self, design: Design, quantile: float | None, level: float) -> None:
        node, scale = design.nodes[str(design.response)], response_scale(design)
        self.log, self.level = scale.log, percent(level)
        self.origin, self.size, self.unit = 0.0, 1.0, "%" if self.log else ""
        self.kind, self.name = check(node, design.kinds), plain(node)
        if self.log:
            inside = parse(self.log.inside, str)
            self.name = f"({plain(inside)})" if inside.kind == "chain" else plain(inside)
            # What is inside the log where the response is zero.
            at_zero = {name: scale.undo(np.zeros(1)) for name in scale.inner.names()}
            whole = inside.label == scale.inner.label
            start = (
                scale.undo(np.zeros(1))
                if whole
                else evaluate(inside, at_zero, design.constants, design.kinds)
            )
            self.origin = float(start[0])
        elif scale.gain is not None and scale.complete and self.kind == NUMBER:
            self.name = plain(scale.inner)
            self.origin, self.size = float(scale.undo(np.zeros(1))[0]), scale.gain
        middle = {None: "typical" if self.log else "average", 0.5: "median"}
        self.subject = f"the {middle.get(quantile) or f'{quantile:g} quantile of'} {self.name}"
        if self.kind == LOGICAL and quantile is None:
            self.subject = f"the percentage of rows with {self.name} TRUE"
            self.size, self.unit = 100.0, " points"
        elif self.kind == DATE:
            self.unit = " days"

    def _exp(self, value: float) -> float:
        assert self.log
        return math.inf if value * self.log.rate > 700 else math.expm1(value * self.log.rate)

    def change(self, values: Sequence[float]) -> list[float]:
        """Differences in the model's response as differences, or for a log as percentages."""
        changed = [100 * self._exp(v) if self.log else v * self.size for v in values]
        return [changed[0], *sorted(changed[1:])]

    def value(self, values: Sequence[float]) -> list[float]:
        if not self.log:
            first, *ends = (self.origin + v * self.size for v in values)
            return [first, *sorted(ends)]
        logs = [v * self.log.rate for v in values]
        undone = [math.inf if v > 700 else self.origin * math.exp(v) for v in logs]
        return [undone[0], *sorted(undone[1:])]

    def say_value(self, values: Sequence[float], interval: str = "interval") -> str:
        """'37.3 (95% interval: 33.5 to 41.1)'."""
        values = [v for v in values if v == v]
        dated = self.kind == DATE and all(abs(v) < 1e6 for v in values)
        first, *ends = [day(v // 1) for v in values] if dated else with_interval(values)
        return f"{first} ({self.level} {interval}: {' to '.join(ends)})" if ends else first

    def say_change(self, values: Sequence[float]) -> str:
        """'3.17 lower (95% interval: 1.65 to 4.68 lower)'."""
        values = [v for v in values if v == v]
        if not any(values):
            return "the same"
        words = ("earlier", "later") if self.kind == DATE else ("lower", "higher")
        sizes = [text.removeprefix("-") + self.unit for text in with_interval(values)]
        first, *ends = (f"{size} {words[bool(v >= 0)]}" for size, v in zip(sizes, values))
        if not ends:
            return first
        if values[1] <= 0 <= values[2]:
            limits = f"{ends[0]} to {ends[1]}, so the direction is uncertain"
        else:
            limits = f"{sizes[1]} to {ends[1]}" if values[0] > 0 else f"{sizes[2]} to {ends[0]}"
        return f"{first} ({self.level} interval: {limits})"
