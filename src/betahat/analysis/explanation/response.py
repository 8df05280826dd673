"""A model's values and differences, put in the units of the data and in words."""

import math
import re
from collections.abc import Sequence

import numpy as np

from betahat.analysis.explanation.inputs import Inputs
from betahat.analysis.wording.names import expression, variable_name
from betahat.analysis.wording.numbers import day, percent, rounded, with_interval
from betahat.data.sources.kinds import DATE, LOGICAL, NUMBER
from betahat.formula.functions import check, evaluate
from betahat.formula.response import response_scale
from betahat.formula.syntax import parse

_MONEY = re.compile(r"(.+) \(([$£€¥₹])\)")


class Response:
    """A value of the model is `origin + size × value`, or for a log `origin × exp(rate × value)`.

    Values and changes come as an estimate and its limits, with NaN for limits that it lacks.
    """

    def __init__(self, inputs: Inputs, level: float) -> None:
        design, quantile = inputs.design, inputs.fit.estimator.quantile
        node, scale = design.nodes[str(design.response)], response_scale(design)
        self.log, self.level, self.kind = scale.log, level, check(node, design.kinds)
        self.origin, self.size, self.name = 0.0, 1.0, variable_name(design, node)
        if self.log:
            inside = parse(self.log.inside, str)
            self.name = expression(inside)
            # What is inside the log where the response is zero.
            start = scale.undo(np.zeros(1))
            if inside.label != scale.inner.label:
                at_zero = dict.fromkeys(scale.inner.names(), start)
                start = evaluate(inside, at_zero, design.constants, design.kinds)
            self.origin = float(start[0])
        elif scale.gain is not None and scale.complete and self.kind == NUMBER:
            self.name = scale.inner.text
            self.origin, self.size = float(scale.undo(np.zeros(1))[0]), scale.gain
        # A response such as a square root, which is undone for values but not for differences.
        self.bent = scale if scale.complete and not self.log and scale.gain is None else None
        self.currency = ""
        if money := _MONEY.fullmatch(self.name):
            self.name, self.currency = money.groups()
        self.subject = _subject(self.name, "typical" if self.log else "average", quantile)
        self.is_share = not quantile and (self.kind == LOGICAL or _is_binary(inputs))
        if self.is_share:
            what = " is 1" if self.kind != LOGICAL else " is true" if node.kind == "name" else ""
            self.subject, self.size = f"the share of rows where {self.name}{what}", 100.0
            self.name = self.name if what else f"whether {self.name}"

    def change(self, values: Sequence[float]) -> list[float]:
        """For a log, as percentages."""
        if not self.log:
            return _ordered([value * self.size for value in values])
        return _ordered([100 * math.expm1(min(value * self.log.rate, 700)) for value in values])

    def value(self, values: Sequence[float]) -> list[float]:
        if not self.log:
            return _ordered([self.origin + value * self.size for value in values])
        return _ordered([self.origin * math.exp(min(v * self.log.rate, 700)) for v in values])

    def say_value(self, values: Sequence[float], interval: str = "interval") -> str:
        """'37.3 (95% interval: 33.5 to 41.1)'."""
        values = [value for value in values if not math.isnan(value)]
        if self.kind == DATE and all(abs(value) < 1e6 for value in values):
            first, *ends = (day(value // 1) for value in values)
        else:
            form = "{}%" if self.is_share else f"{self.currency}{{}}"
            first, *ends = (
                "-" + form.format(text[1:]) if text[0] == "-" else form.format(text)
                for text in with_interval(values)
            )
        return f"{first} ({percent(self.level)} {interval}: {' to '.join(ends)})" if ends else first

    def say_change(self, values: Sequence[float], where: str = "") -> str:
        """'3.17 lower (95% interval: 1.65 to 4.68 lower)', with any `where` before the bracket."""
        values = [float(value) for value in values if not math.isnan(value)]
        if not any(values):
            return f"the same {where}".strip()
        words = ("earlier", "later") if self.kind == DATE else ("lower", "higher")
        sizes = [text.removeprefix("-") for text in with_interval(values)]
        first, *ends = (f"{self._amount(s)} {words[v >= 0]}" for s, v in zip(sizes, values))
        first = f"{'the same' if sizes[0] == '0' else first} {where}".strip()
        if not ends:
            return first
        if values[1] <= 0 <= values[2]:
            limits = f"{ends[0]} to {ends[1]}, so the direction is uncertain"
        else:
            least, most = (sizes[1], ends[1]) if values[0] > 0 else (sizes[2], ends[0])
            limits = f"{self._amount(least).split()[0]} to {most}"  # a word's unit is said once
        return f"{first} ({percent(self.level)} interval: {limits})"

    def say_error(self, size: float) -> str:
        """The size of a residual."""
        gap = abs(self.change([size])[0])
        if self.log and gap >= 50:
            return f"a factor of {rounded(math.exp(min(abs(size * self.log.rate), 700)))}"
        return self._amount(rounded(gap, 2 if self.log else 3))

    def _amount(self, number: str) -> str:
        if self.log:
            return f"{number}%"
        if self.is_share:
            return f"{number} percentage points"
        return f"{number} days" if self.kind == DATE else f"{self.currency}{number}"


def _is_binary(inputs: Inputs) -> bool:
    """Whether the response holds only 0 and 1. Without rows, its mean and variance tell."""
    if inputs.sample:
        return set(np.unique(inputs.sample["observed"])) == {0, 1}
    if inputs.fit.inference is None or inputs.design.offsets:
        return False
    root = inputs.fit.inference.whitening.root
    mean, variance = root.mean[-1], root.spread[-1] ** 2 / root.weight
    return bool(0 < mean < 1 and abs(variance / (mean * (1 - mean)) - 1) < 1e-11)


def _subject(name: str, mean: str, quantile: float | None) -> str:
    """'the average price'; but 'the average value of sales', so that 'is' can follow."""
    if quantile and quantile != 0.5:
        return f"the {percent(quantile)} quantile of {name}"
    reads_as_noun = not re.search(r"[^su]s\b|[+−×/^]", name.partition(" (")[0])
    return f"the {'median' if quantile else mean} {name if reads_as_noun else f'value of {name}'}"


def _ordered(values: list[float]) -> list[float]:
    return [values[0], *sorted(values[1:])]
