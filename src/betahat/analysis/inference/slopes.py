"""Average slopes, in the data's own units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from operator import add
from typing import Any

import numpy as np
import polars as pl

from betahat.analysis.arguments import covariance_notes
from betahat.analysis.inference.contrasts import estimates, labelled
from betahat.analysis.inference.pairs import Adjust, pairwise_differences
from betahat.analysis.inference.reference_grid import term_sums
from betahat.analysis.inference.settings import (
    Setting,
    given,
    is_unseen,
    named,
    usual,
    variable_values,
)
from betahat.data.sources.kinds import NUMBER
from betahat.display import Result
from betahat.errors import BetahatError, listing
from betahat.formula.chunk import Chunk
from betahat.formula.derivatives import derivative
from betahat.formula.design import Design
from betahat.memory import require_memory
from betahat.models.fit import Fit, as_fit
from betahat.numerics.block import Array


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Slopes(Result):
    """The result of `slopes`."""

    fit: Fit
    level: float
    by: tuple[str, ...]  # the table's columns that name the groups
    groups: list[str]
    gradients: Mapping[str, Array]  # for each numeric column, a row of [1, X, offset] a group

    def differences(self, adjust: Adjust = None) -> pl.DataFrame:
        """For each numeric column, named in `slope`, its slope in each group less that in each
        earlier one. `adjust` and the other columns are as for `Means.differences`."""
        if not self.by or not self.gradients:
            raise BetahatError(
                "There is nothing to compare. Give slopes() groups, with by= or at=."
            )
        inference, tables = self.fit.require_inference("slopes()"), []
        for name, rows in self.gradients.items():
            span = _span(self.fit, name)
            table = pairwise_differences(inference, self.groups, rows, self.level, adjust, span)
            tables.append(table.select(pl.lit(name).alias("slope"), pl.all()))
        return pl.concat(tables)


def slopes(
    fit: Fit,
    level: float = 0.95,
    *,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
) -> Slopes:
    """For each numeric column, the model's slope in it, averaged over the rows used.

    It is taken through logs, polynomials and interactions, on the scale of the response as the
    formula has it.

    - `fit`: any fit that has standard errors.
    - `level`: of the intervals.
    - `by`: a factor of the model, or a list of them: average over the rows of each level apart.
    - `at`: values to give a column in every row, one at a time, such as `{"age": [30, 60]}`.

    Returns `Slopes`, with a column for each name in `by` and `at` and then those of `fit.tidy()`.
    Its `differences()` compares the groups' slopes.

    >>> round(bh.slopes(bh.lm("mpg ~ poly(wt, 2)", cars)).tidy()["estimate"][0], 3)
    -5.845
    >>> fit = bh.lm("mpg ~ wt * factor(am)", cars)
    >>> bh.slopes(fit, by="am").tidy()["estimate"].round(2).to_list()
    [-3.79, -9.08]
    """
    fit = as_fit(fit, "slopes()")
    fit.require_inference("slopes()")
    design, held = fit.design, given(fit.design, at)
    grouped = {}
    if factors := [] if by is None else [n for n in named(design, by, held) if n not in held]:
        natural = usual(fit.require_rows("slopes() by group"), factors, held)
        grouped = {name: natural[name] for name in factors}
    cells, gradients = _gradients(fit, grouped, held)
    settings, names = grouped | held, list(gradients)
    rows = np.reshape(list(gradients.values()), (-1, len(design.names) + 1))
    spans = np.repeat([_span(fit, name) for name in names], len(cells))
    table = estimates(fit, [name for name in names for _ in cells], rows, level, spans)
    labels = {}
    for (name, setting), places in zip(settings.items(), np.tile(cells.T, len(names))):
        is_number = name in held and setting.levels.kind == NUMBER and not setting.variable
        labels[name] = pl.Series(setting.values if is_number else setting.names).gather(places)
    table, notes = labelled(labels, table), covariance_notes(fit)
    if undefined := [name for name in names if not np.isfinite(gradients[name]).all()]:
        notes.insert(0, f"The slope in {listing(undefined)} does not exist at some rows.")
    title = f"Average slopes of {design.response}"
    title += f" by {listing(grouped)}" if grouped else ""
    title += f" at given values of {listing(held)}" if held else ""
    return Slopes(
        title,
        table,
        notes,
        fit=fit,
        level=level,
        by=tuple(table.columns[: len(labels)]),
        groups=[" ".join(s.names[j] for s, j in zip(settings.values(), cell)) for cell in cells],
        gradients=gradients,
    )


def _span(fit: Fit, name: str) -> float:
    return float(np.ptp(fit.range_of(name))) or 1.0


def _gradients(
    fit: Fit, grouped: Mapping[str, Setting], held: Mapping[str, Setting]
) -> tuple[Array, dict[str, Array]]:
    """Each cell's place in every setting, and for each numeric column the cells' mean gradients.
    A group with no rows has no cell."""
    design, width = fit.design, len(fit.design.names) + 1
    uses: dict[str, list[str]] = {}
    for label in (*design.variables, *design.offsets):
        for name in design.nodes[label].names() if label not in design.levels else ():
            uses.setdefault(name, []).append(label)
    names = [name for name in design.numeric_predictors if name in uses]
    crossed = {label for term in design.terms if term.variables[1:] for label in term.variables}
    straight = {
        name: place
        for place, name in design.plain_columns.items()
        if name in uses and not uses[name][1:] and uses[name][0] not in crossed
    }
    curved = {name: uses[name] for name in names if name not in straight}
    sizes = [len(each.levels) for each in (*grouped.values(), *held.values())]
    require_memory(6 * prod(sizes) * width * len(names), "These slopes", "Ask for fewer groups.")
    cells, count = _cells(sizes), prod(sizes[: len(grouped)])

    def summarise(chunk: Chunk) -> list[Array]:
        groups = np.zeros(len(chunk.block), int)
        for name, setting in reversed([*grouped.items()]):
            places = setting.places(chunk, name)
            groups = np.where(places < 0, count, groups * len(setting.levels) + places).clip(
                0, count
            )
        sums = [
            _slope_sums(design, chunk, curved, held, point, groups, count + 1)[:, :-1]
            for point in _cells(sizes[len(grouped) :])
        ]
        return [np.bincount(groups, minlength=count + 1)[:-1], np.concatenate(sums, axis=1)]

    means = {}
    if curved or grouped:
        rows = fit.require_rows("slopes()")
        counts, sums = rows.fold(summarise, lambda a, b: list(map(add, a, b)))
        counts = np.resize(counts, len(cells))
        cells = cells[counts > 0]
        means = dict(zip(curved, sums[:, counts > 0] / counts[counts > 0, None]))
    for name, place in straight.items():
        means[name] = np.tile(np.arange(width) == place, (len(cells), 1)).astype(float)
    return cells, {name: means[name] for name in names}


def _cells(sizes: Sequence[int]) -> Array:
    """Every combination of places, with the first varying fastest."""
    return np.array([cell[::-1] for cell in product(*map(range, reversed(sizes)))], int)


def _slope_sums(
    design: Design,
    chunk: Chunk,
    uses: Mapping[str, Sequence[str]],
    held: Mapping[str, Setting],
    point: Array,
    groups: Array,
    count: int,
) -> Array:
    """For each column in `uses`, the derivative of a row of [1, X, offset] in it, summed in each
    group, where every row has the values that `point` picks from the `held` settings."""
    height = len(chunk.block)
    values: dict[str, Any] = {k: chunk.among_kept(v) for k, v in chunk.values.items()}
    columns = {name: chunk.among_kept(chunk.columns[name]) for name in design.predictors}
    columns |= {k: each.values[np.full(height, j)] for (k, each), j in zip(held.items(), point)}
    changed = [k for k in design.variables if held.keys() & design.nodes[k].names()]
    values |= (moved := variable_values(design, changed, held, columns, height))
    sums = np.zeros((len(uses), count, len(design.names) + 1))
    for total, (name, labels) in zip(sums, uses.items()):
        for label in labels:
            slope = derivative(design.nodes[label], name, columns, design.constants, design.kinds)
            # Where a given value leaves a variable undefined, as -1 does a log, so is its slope.
            slope = slope + 0 * values[label]
            total[:, -1] += np.bincount(groups, slope, count) if label in design.offsets else 0
            for term in (term for term in design.terms if label in term.variables):
                total += term_sums(term, design, values | {label: slope}, groups, count)
    sums[:, groups[np.broadcast_to(is_unseen(design, moved), height)]] = np.nan
    return sums
