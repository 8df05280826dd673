"""Which values of an input to compare, and the contrast of the coefficients that does it."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import islice, pairwise, product
from typing import Any, NamedTuple

import numpy as np

from betahat.analysis.explanation.inputs import Input, Inputs, as_column
from betahat.analysis.inference.reference_grid import term_sums
from betahat.analysis.wording.names import expression
from betahat.analysis.wording.numbers import rounded
from betahat.data.sources.kinds import DATE
from betahat.errors import listing
from betahat.formula.chunk import variable_value
from betahat.formula.design import Term
from betahat.formula.meaning import DEVIATION, PERCENT, natural_step
from betahat.numerics.block import Array

MOST_COMPARISONS, _FEW_COMPARISONS = 24, 6  # of one input
# The least range of dates, in days, for each step.
_PERIODS = ((1000, 365.25, "year"), (120, 365.25 / 12, "month"), (1, 1, "day"), (0, 1 / 24, "hour"))
# A name that is a unit, or ends with one in brackets.
_UNIT = re.compile(r"(?i)(?:^|\()(year|month|week|day|hour|minute|mile|sq ft|m²|km|cm|kg|lb)s?\)?$")

Point = Mapping[Input, Any]


class Comparison(NamedTuple):
    words: str  # 'wt is 1 higher'
    start: Point
    end: Point
    held: str = ""  # where its partners are: 'cyl is 6'
    per: str = ""  # for a step: 'for each year'


def step(inputs: Inputs, one: Input) -> Comparison | None:
    """A natural step in a number that the model takes through one straight variable."""
    design, (label, *more) = inputs.design, inputs.labels(one)
    if more or label in design.levels or inputs.levels(one):
        return None
    node, name = design.nodes[label], inputs.name(one)
    natural = natural_step(node, design)
    if natural and natural.unit == PERCENT and (one.whole or natural.inner.kind == "name"):
        size, name, amount = natural.size, expression(natural.inner), f"{natural.change:g}%"
    elif natural and natural.inner.kind == "name":
        size, amount = natural.size, rounded(natural.change)
        amount += " days" if design.kinds[natural.inner.text] == DATE else ""
        if natural.unit == DEVIATION:
            words = f"{name} is {amount} higher (one standard deviation)"
            return _step(label, size, words, f"for each rise of {amount}")
    elif node.kind == "name" and design.kinds[name] == DATE:
        span = np.ptp(inputs.fit.range_of(name))
        size, period = next((days, word) for least, days, word in _PERIODS if span >= least)
        return _step(label, size, f"{name} is one {period} later", f"for each {period}")
    elif node.kind == "name" or one.whole:
        span = float(np.ptp(inputs.numbers(one) if one.whole else inputs.fit.range_of(name))) or 1
        size = 1.0 if 1 <= span < 1e5 else 10.0 ** (math.floor(math.log10(span)) - 2 * (span > 1))
        amount = rounded(size)
    else:
        return None
    unit = found[1].lower() if (found := _UNIT.search(name)) else "unit"
    per = f"for each extra {unit}" if amount == "1" else f"for each rise of {amount}"
    return _step(label, size, f"{name} is {amount} higher", per)


def _step(label: str, size: float, words: str, per: str) -> Comparison:
    return Comparison(words, {Input(label, True): 0.0}, {Input(label, True): size}, per=per)


def comparisons(inputs: Inputs, one: Input) -> tuple[list[Comparison], int]:
    """At its partners' values; and how many more there could be."""
    if natural := step(inputs, one):
        steps = [natural]
    else:
        levels = inputs.choices(one) if inputs.levels(one) else []
        pairs = product(levels[:1], levels[1:]) if levels else pairwise(inputs.marks(one))
        steps = [
            Comparison(f"{inputs.name(one)} is {to} rather than {start}", {one: a}, {one: b})
            for (a, start), (b, to) in pairs
            if a != b
        ]
    places = {other: inputs.choices(other) for other in inputs.partners(one)}
    if len(steps) * math.prod(map(len, places.values())) > _FEW_COMPARISONS:
        places |= {other: inputs.marks(other)[1:2] for other in places if not inputs.levels(other)}
    found = []
    every = ((place, each) for place in product(*places.values()) for each in steps)
    for place, each in islice(every, MOST_COMPARISONS):
        at = {other: value for other, (value, _) in zip(places, place)}
        held = listing(f"{inputs.name(k)} is {words}" for k, (_, words) in zip(places, place))
        found.append(Comparison(each.words, {**at, **each.start}, {**at, **each.end}, held))
    return found, len(steps) * math.prod(map(len, places.values())) - len(found)


def contrasts(inputs: Inputs, one: Input, compared: Sequence[Comparison]) -> Array:
    """For each comparison, the change in a row of [1, X, offset]."""
    rows = rows_at(inputs, one, [point for each in compared for point in (each.start, each.end)])
    return rows[1::2] - rows[::2]


def rows_at(inputs: Inputs, one: Input, points: Sequence[Point]) -> Array:
    """The input's columns of [1, X, offset] at each point. A partner that the points leave out is
    averaged over its levels, or is at its median, so that no reference level matters."""
    design, last = inputs.design, len(inputs.design.names)
    offsets = [Term(o, (o,), (), last, last + 1) for o in design.offsets if o in inputs.labels(one)]
    rows = np.zeros((len(points), last + 1))
    for term in (*inputs.terms[one], *offsets):
        feeding = {other: None for v in term.variables for other in inputs.feeding(v)}
        free = [other for other in feeding if other != one and other not in points[0]]
        values = ([v for v, _ in inputs.levels(k) or inputs.marks(k)[1:2]] for k in free)
        cells = [dict(zip(free, cell)) for cell in product(*values)]
        grid = [{**point, **cell} for point in points for cell in cells]
        given = {other: as_column([point[other] for point in grid]) for other in grid[0]}
        columns = {other.key: column for other, column in given.items()}
        groups = np.arange(len(grid)) // len(cells)
        with np.errstate(all="ignore"):
            variables = {
                v: np.array([point[Input(v, True)] for point in grid])
                if Input(v, True) in given
                else variable_value(design, v, columns, len(grid))
                for v in term.variables
            }
            rows += term_sums(term, design, variables, groups, len(points)) / len(cells)
        for label in variables.keys() & design.levels:
            rows[groups[variables[label] < 0]] = np.nan
    return rows
