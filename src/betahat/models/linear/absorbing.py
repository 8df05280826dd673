"""Taking absorbed effects out of the rows, so that least squares can fit what is left."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from betahat.formula.chunk import Chunk
from betahat.formula.groups import Groups
from betahat.formula.rows import Rows
from betahat.formula.within import Within
from betahat.memory import require_memory
from betahat.models.absorbed import UNLINKED, Absorbed, Effects
from betahat.models.linear.grouped_rows import GroupedRows, Key
from betahat.models.linear.least_squares import require_ordinary_sizes, root_of
from betahat.numerics.block import Array
from betahat.numerics.group_sums import GroupSums
from betahat.numerics.moments import Moments
from betahat.numerics.panel.equations import Equations
from betahat.numerics.panel.links import ConnectedSets, Factor, connected_sets, is_nested
from betahat.numerics.predictor import LinearPredictor
from betahat.numerics.rank import FRAGILE
from betahat.numerics.root import Root

# Shares of a column's length that the effects leave. Above the first, what is left can be found by
# subtraction, to 1e-9 at worst. Below the second, the errors of the effects would show.
_MUCH, _LITTLE = 0.05, 1e-3


class _Reference(NamedTuple):
    """A factor's effects are known only relative to those of an earlier one, within each set."""

    earlier: int
    sets: ConnectedSets


@dataclass(frozen=True)
class Absorption:
    grouped: GroupedRows
    rows: Rows  # with the effects taken out
    root: Root  # of those rows, but with the sizes that their rounding errors depend on
    means: Array  # of Z, less the shift
    references: list[_Reference]  # for each factor after the first

    def parts(self, fitted: LinearPredictor) -> tuple[LinearPredictor, Absorbed]:
        """From a fit to the rows: the predictor for raw rows at the average effect; the effects."""
        within, design, grouping = self.rows.within, self.rows.design, self.rows.grouping
        assert grouping and within and within.spreads is not None
        columns = design.own_places
        # The effects of the residual's combination of the columns are the model's.
        combinations = np.zeros((len(within.shift), 1 + len(fitted.slack)))
        combinations[columns] = np.column_stack([-fitted.slopes, fitted.nulls])
        combinations[-1, 0] = 1
        means = self.means @ combinations
        center, nulls = within.shift[columns], fitted.nulls.copy()
        center[-1] += means[0]
        nulls[0] = -means[1:]
        slack = FRAGILE * (within.spreads @ abs(combinations[:, 1:])) / self.root.weight**0.5
        predictor = replace(fitted, center=center, nulls=nulls, slack=np.fmax(fitted.slack, slack))

        average = float(center[-1] - center @ fitted.slopes)
        constants = np.append(average, np.zeros(len(slack))) - means
        groups = [grouping.groups[key] for key in design.absorbed]
        factors = [self.grouped.factors[key] for key in design.absorbed]
        tables = [within.effects[key] for key in design.absorbed]
        find = partial(_effects, groups, factors, self.references, tables, combinations, constants)
        levels = {each.label: len(each) for each in groups}
        singletons, spreads = self.grouped.singletons, within.spreads[columns]
        return predictor, Absorbed(levels, within.df, singletons, average, spreads, find)


def absorb(grouped: GroupedRows) -> Absorption:
    rows, shift, design = grouped.rows, grouped.shift, grouped.rows.design
    factors = [grouped.factors[key] for key in design.absorbed]
    levels = sum(factor.size for factor in factors)
    what = f"The effects of {levels:,} levels on {len(shift):,} columns"
    require_memory(4 * levels * len(shift), what, "Absorb the factors among the terms too.")
    totals = [factor.totals(grouped.weights) for factor in factors]
    equations = Equations(factors, grouped.weights, totals)

    sums, products, confined = _sums(rows.changed(within=Within(shift, {})), grouped.factors)
    weight, lengths = products[0, 0], np.sqrt(products.diagonal())
    require_ordinary_sizes(design, abs(shift) + lengths / weight**0.5)
    spreads = np.sqrt(np.maximum(lengths**2 - products[0] ** 2 / weight, 0))
    effects = equations.solve(sums, lengths[1:])
    left = products[1:, 1:] - sum(np.dot(own, table.T) for own, table in zip(sums, effects))
    left = (left + left.T) / 2
    del sums

    references = [_reference(factors, j) for j in range(1, len(factors))]
    clusters = [grouped.factors[name,] for name in rows.clusters]
    free = [f for f in factors if not any(is_nested(f, cluster) for cluster in clusters)]
    within = Within(
        shift,
        dict(zip(design.absorbed, effects)),
        df=levels - sum(reference.sets.number for reference in references),
        cluster_df=1 + sum(factor.size - 1 for factor in free),
        spreads=np.append(0, spreads[1:]),
        confined=confined,
    )
    moments = None
    sizes = sum(np.einsum("jl,jl,l->j", a, a, total) for a, total in zip(effects, totals)) ** 0.5
    if not rows.only_chunk and _keeps(left, _MUCH * np.maximum(lengths[1:], sizes)):
        mean = np.eye(len(shift))[0]  # of the ones; the other columns have none left
        moments = Moments(rows.census.used, weight, 0 * mean, mean, np.pad(left, (1, 0)))
    rows, root = _demeaned(rows, within, moments)
    # A second round, on what the first left, brings the error down to that of rounding.
    if (abs(root.matrix.diagonal()) < _LITTLE * lengths)[1:].any():
        corrections = equations.solve(_sums(rows, grouped.factors)[0], _LITTLE * lengths[1:] / 10)
        for table, correction in zip(effects, corrections):
            table += correction
        rows, root = _demeaned(rows, within)

    sizes = np.linalg.norm([root.size, shift * weight**0.5, np.append(0, sizes)], axis=0)
    means = np.append(0, products[0, 1:] / weight)
    return Absorption(grouped, rows, replace(root, size=sizes), means, references)


def _keeps(products: Array, lengths: Array) -> bool:
    """Whether every combination of the columns keeps so much of their lengths."""
    return not lapack.dpotrf(products - np.diag(lengths**2))[1]


def _reference(factors: Sequence[Factor], j: int) -> _Reference:
    found = (_Reference(i, connected_sets(factors[i], factors[j])) for i in range(j))
    return max(found, key=lambda reference: reference.sets.number)


def _sums(rows: Rows, factors: dict[Key, Factor]) -> tuple[list[Array], Array, tuple[int, ...]]:
    """One pass: the weighted sums of X and y by each absorbed factor, Z's cross-products, and
    the columns that are constant outside one cluster or, without clusters, outside one row."""
    design, clusters = rows.design, rows.clusters
    assert rows.within
    # The shift comes from the first rows, which may be that cluster's, so try 0 and 1 as well.
    constants = [(0, -shift, 1 - shift) for shift in rows.within.shift[:-1]]
    starts = {
        key: GroupSums.start(factors[key].size, len(design.names), rows.source.is_local)
        for key in design.absorbed
    }
    Summary = tuple[list[GroupSums], Array, Array]

    def summarise(chunk: Chunk) -> Summary:
        columns = chunk.block.dense.T
        weighted = columns if chunk.weights is None else columns * chunk.weights
        sums = [start.of(chunk.codes[key], weighted[1:]) for key, start in starts.items()]
        ways = [chunk.codes[name,] for name in clusters] or [chunk.rows]
        ends = [
            [_ends(labels, column, own) for column, own in zip(columns, constants)]
            for labels in ways
        ]
        return sums, np.dot(weighted, columns.T), np.array(ends)

    def merge(a: Summary, b: Summary) -> Summary:
        return [x.merge(y) for x, y in zip(a[0], b[0])], a[1] + b[1], np.maximum(a[2], b[2])

    sums, products, ends = rows.fold(summarise, merge)
    confined = np.flatnonzero((ends.sum(axis=3) == 0).any(axis=(0, 2)))
    return [each.totals() for each in sums], products, tuple(confined.tolist())


def _ends(labels: Array, column: Array, constants: Sequence[float]) -> list[tuple[float, float]]:
    """For each constant, the greatest of the labels, and of their negatives, where the column
    has another value. Two that differ are enough."""
    ends, step = [], 1 + len(labels) // 256
    for constant in constants:
        found = labels[::step][column[::step] != constant]
        if not len(found) or found.min() == found.max():
            found = labels[column != constant]
        ends.append((found.max(), -found.min()) if len(found) else (-np.inf, -np.inf))
    return ends


def _demeaned(rows: Rows, within: Within, moments: Moments | None = None) -> tuple[Rows, Root]:
    rows = rows.changed(within=within)
    if moments is None:
        moments = rows.fold(lambda chunk: Moments.of(chunk.block, chunk.weights), Moments.merge)
    left = np.sqrt(abs(moments.cross.diagonal()))
    rows = replace(rows, within=replace(within, left=left))
    return rows, root_of(rows, moments)


def _effects(
    groups: Sequence[Groups],
    factors: Sequence[Factor],
    references: Sequence[_Reference],
    tables: Sequence[Array],
    combinations: Array,
    constants: Array,
) -> list[Effects]:
    """In each connected set, the first level of every factor after the first has no effect."""
    found = [combinations[1:].T @ table for table in tables]
    found[0] += constants[:, None]
    orders = [each.order() for each in groups]
    for j, (earlier, sets) in reversed(list(enumerate(references, 1))):
        firsts = orders[j][np.unique(sets.second[orders[j]], return_index=True)[1]]
        moved = found[j][:, firsts]
        found[j] -= moved[:, sets.second]
        found[earlier] += moved[:, sets.first]
    null = Equations(factors, None, [factor.totals(None) for factor in factors]).null_vector()
    linked = all(np.ptp(own) < UNLINKED / len(null) for own in null)
    return [
        Effects(each.take(order), own[0, order], own[1:, order], None if linked else links[order])
        for each, order, own, links in zip(groups, orders, found, null)
    ]
