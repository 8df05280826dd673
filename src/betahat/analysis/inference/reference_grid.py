"""The reference grid (Searle, Speed and Milliken 1980): where adjusted means are predicted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import polars as pl

from betahat.analysis.inference.nested_factors import Nest, find_nests
from betahat.analysis.inference.settings import Setting, is_unseen, usual, variable_values
from betahat.errors import listing
from betahat.formula.chunk import term_columns
from betahat.formula.design import Design, Term
from betahat.memory import require_memory
from betahat.models.fit import Fit
from betahat.numerics.block import Array, Indicators


def term_sums(
    term: Term,
    design: Design,
    values: Mapping[str, Array],
    groups: Array,
    count: int,
    weights: Array | None = None,
) -> Array:
    """The sums of a term's columns within each group of rows, at their places in Z."""
    sums = np.zeros((count, len(design.names) + 1))
    for places, cells, numbers in term_columns(term, design, values):
        columns = Indicators(places, 0 * groups if cells is None else cells, numbers)
        sums[:, places] = columns.group_sums(groups, count, weights)
    return sums


@dataclass(frozen=True)
class Points:
    """Some of the grid: each point's place among the values of some settings, and its weight."""

    places: dict[str, Array]
    weights: Array

    @classmethod
    def of(cls, name: str, count: int) -> "Points":
        return cls({name: np.arange(count)}, np.full(count, 1 / count))

    def take(self, points: Array) -> "Points":
        return Points({k: v[points] for k, v in self.places.items()}, self.weights[points])

    def crossed(self, other: "Points") -> "Points":
        """Every pair of points; these vary fastest."""
        sizes = len(other.weights), len(self.weights)
        cells = 4 * sizes[0] * sizes[1] * (len(self.places) + len(other.places))
        require_memory(cells, "The grid of levels", "Cross fewer factors, or choose some with at=.")
        slow, fast = np.indices(sizes).reshape(2, -1)
        a, b = self.take(fast), other.take(slow)
        return Points(a.places | b.places, a.weights * b.weights)

    def with_nested(self, name: str, nest: Nest, keep_empty: bool) -> "Points":
        """Each point shared equally among the levels within it. One with none has no weight."""
        parents = pl.DataFrame({parent: self.places[parent] for parent in nest.parents})
        point, level = (
            parents.with_row_index(f"{name} point")
            .join(nest.cells, nest.parents, "left" if keep_empty else "inner")
            .sort(f"{name} point", name)[[f"{name} point", name]]
        )
        shared = self.take(point.to_numpy())
        weights = shared.weights / np.bincount(point)[point]
        weights[level.is_null().to_numpy()] = np.nan
        return Points(shared.places | {name: level.fill_null(0).to_numpy()}, weights)

    def groups(self, names: Sequence[str]) -> tuple[Array, Array]:
        """Each point's group by these settings, the first varying fastest; and a point of each."""
        keys = np.array([np.zeros_like(self.weights), *(self.places[n] for n in reversed(names))])
        order = np.lexsort(keys[::-1])
        starts = np.diff(keys[:, order], prepend=-1).any(axis=0)
        return (starts.cumsum() - 1)[order.argsort()], order[starts]


_ONE_POINT = Points({}, np.ones(1))


class Grid:
    """The grid is the crossing of its `axes`: one for each predictor, or set of nested factors.
    Each term needs only its own columns' axes, so the whole grid is never formed."""

    def __init__(self, fit: Fit, by: Sequence[str], at: Mapping[str, Setting]) -> None:
        rows = fit.require_rows("means()")
        self.design, natural = fit.design, usual(rows, by, at)
        self.settings = {**natural, **at}
        # A factor at other values than its levels is in no nest.
        factors = {
            name: setting
            for name, setting in natural.items()
            if len(setting.levels) > 1 and {*self.settings[name].names} <= {*setting.names}
        }
        # Without aliased columns no cell is empty that the model would need.
        may_nest = fit.predictor.has_aliased and len(factors) > 1
        self.nests = find_nests(rows, factors) if may_nest else {}
        self.named, self.by = list(by), list(by)
        for name, nest in reversed(self.nests.items()):
            if name in self.by:
                parents = [parent for parent in nest.parents if parent not in self.by]
                self.by += parents
                self.named += parents if name in self.named and not nest.is_implied else []
        crossed = {name: each for name, each in self.settings.items() if name not in self.nests}
        self.axes = [Points.of(name, len(each.levels)) for name, each in crossed.items()]
        for name, nest in self.nests.items():
            nest = nest._replace(cells=self._renumbered(nest.cells, factors))
            joined = self._points(nest.parents).with_nested(name, nest, name not in self.by)
            self.axes = [a for a in self.axes if not a.places.keys() & nest.parents] + [joined]

    def _renumbered(self, cells: pl.DataFrame, factors: Mapping[str, Setting]) -> pl.DataFrame:
        """From places among all the levels to places among those chosen."""
        columns = {}
        for name in cells.columns:
            chosen = {level: j for j, level in enumerate(self.settings[name].names)}
            columns[name] = pl.Series(map(chosen.get, factors[name].names), dtype=pl.Int64)
        return pl.DataFrame({k: v.gather(cells[k]) for k, v in columns.items()}).drop_nulls()

    def _points(self, names: Sequence[str]) -> Points:
        axes = (axis for axis in self.axes if axis.places.keys() & names)
        return reduce(Points.crossed, axes, _ONE_POINT)

    def means(self) -> tuple[dict[str, list[str]], Array]:
        """The level of each factor of `by` in each cell, and its mean row of [1, X, offset]."""
        design, points = self.design, self._points(self.by)
        cells, last = points.take(points.groups(self.by)[1]), len(design.names)
        require_memory(6 * len(cells.weights) * last, "These means", "Choose levels with at=.")
        rows = np.zeros((len(cells.weights), last + 1))
        rows[:, 0] = 1
        for term in (*design.terms, *(Term(o, (o,), (), last, last + 1) for o in design.offsets)):
            rows[:, term.start : term.stop] += self._term_means(term, cells)
        levels = {n: [self.settings[n].names[j] for j in cells.places[n]] for n in self.by}
        return levels, rows

    def _term_means(self, term: Term, cells: Points) -> Array:
        design, settings = self.design, self.settings
        points = self._points([n for v in term.variables for n in (v, *design.nodes[v].names())])
        columns = {name: settings[name].values[places] for name, places in points.places.items()}
        values = variable_values(design, term.variables, settings, columns, len(points.weights))
        weights = np.where(is_unseen(design, values), np.nan, points.weights)
        by = [name for name in self.by if name in points.places]
        groups, examples = points.groups(by)
        sums = term_sums(term, design, values, groups, len(examples), weights)
        means = sums[:, term.start : term.stop] / np.bincount(groups, weights)[:, None]
        return means[cells.groups(by)[0]]

    def notes(self) -> list[str]:
        others = {name: each.names for name, each in self.settings.items() if name not in self.by}
        notes = [f"{name} is nested in {listing(n.parents)}." for name, n in self.nests.items()]
        if averaged := [name for name, levels in others.items() if len(levels) > 1]:
            notes.append(f"Averaged over the levels of {listing(averaged)}.")
        if held := [f"{name} = {levels[0]}" for name, levels in others.items() if not levels[1:]]:
            notes.append(f"At {listing(held)}.")
        return notes
