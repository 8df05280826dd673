"""Numbers as a person would say them, and a response in its own units."""

import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from betahat.data.kinds import DATE, LOGICAL, NUMBER
from betahat.formula.design import Design
from betahat.formula.functions import check, evaluate
from betahat.formula.levels import Levels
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


def rounded(value: float, digits: int = 3, beside: float = 0.0) -> str:
    """'3.17', '12,300', '0.018'; in the notation of a larger number that it stands `beside`."""
    largest = max(abs(value), beside)
    if not (value and math.isfinite(value) and 1e-6 <= largest < 1e15):
        return f"{value:z.{digits}g}"
    decimals = digits - 1 - math.floor(math.log10(max(abs(value), 1e-6 * largest)))
    text = f"{round(value, decimals):z,.{max(decimals, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def with_interval(values: Sequence[float]) -> list[str]:
    """An estimate and its limits in one notation, with the digits that tell them apart."""
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0.0)
    for digits in range(3, 16):
        texts = [rounded(value, digits, largest) for value in values]
        if len(set(texts)) == len(set(values)):
            break
    return texts


def percent(level: float) -> str:
    return f"{level * 100:.6g}%"


def share(value: float) -> str:
    """A percentage that is never rounded to all or nothing."""
    if 0 < value < 0.001 or 0.999 < value < 1 - 1e-15:
        return "less than 0.1%" if value < 0.5 else "more than 99.9%"
    return f"{value:z.1%}".replace(".0%", "%")


def chance(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {rounded(p, 3 if 0.045 < p < 0.055 else 2)}"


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


def day(value: float) -> str:
    return Levels(DATE, ()).name(value)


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
