"""The reference grid (Searle, Speed and Milliken 1980): where adjusted means are predicted."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
import polars as pl

from betahat.data.kinds import TEXT, as_kind
from betahat.data.sources.frames import Column, as_column
from betahat.display import number
from betahat.errors import BetahatError, listing
from betahat.formula.chunk import Chunk, term_columns, variable_value
from betahat.formula.design import Design, Term
from betahat.formula.levels import Levels, distinct, in_order
from betahat.formula.meaning import grouping_columns
from betahat.formula.rows import Rows
from betahat.memory import require_memory
from betahat.numerics.block import Array, Indicators


def term_sums(
    term: Term, design: Design, values: Mapping[str, Array], groups: Array, count: int
) -> Array:
    """The sums of a term's columns within each group of rows, at their places in Z."""
    sums = np.zeros((count, len(design.names) + 1))
    for places, cells, numbers in term_columns(term, design, values):
        columns = Indicators(places, 0 * groups if cells is None else cells, numbers)
        sums[:, places] = columns.group_sums(groups, count, None)
    return sums


class Grid:
    """`values` has each predictor's levels, or its mean alone. Each term needs only its own
    columns' combinations, so the whole grid is never formed."""

    def __init__(self, rows: Rows, at: Mapping[str, Any]) -> None:
        self.design = design = rows.design
        self.values: dict[str, Column] = {}
        self.names: dict[str, list[str]] = {}
        nodes = [design.nodes[label] for label in design.levels]
        grouping = {name for n in nodes for name in grouping_columns(n)}
        grouping |= {name for name in design.predictors if design.kinds[name] == TEXT}
        ends = dict(zip(design.numeric_predictors, rows.census.ranges.T.tolist()))

        def summarise(chunk: Chunk) -> dict[str, Any]:
            found: dict[str, Any] = {}
            for name in design.predictors:
                x: Any = chunk.among_kept(chunk.columns[name])
                if name in grouping:
                    found[name] = distinct(x)
                else:
                    x = x[x == x]
                    between = (x != ends[name][0]) & (x != ends[name][1])
                    found[name] = np.array([np.sum(x - ends[name][0]), len(x), between.sum()])
            return found

        def merge(a: dict[str, Any], b: dict[str, Any]) -> dict[str, Any]:
            return {k: v | b[k] if k in grouping else v + b[k] for k, v in a.items()}

        for name, found in rows.fold(summarise, merge).items():
            if name in at:
                given = as_kind(as_column(at[name], name), design.kinds[name], name, 0)
                self._set(name, pl.Series(given).to_list())
            elif name in grouping or not found[2]:
                self._set_levels(name, found if name in grouping else set(ends[name]))
            else:
                self.values[name] = np.array([ends[name][0] + found[0] / found[1]])

    def _set(self, name: str, values: list[Any]) -> None:
        kind = self.design.kinds[name]
        if not values or any(v is None or (kind != TEXT and not np.isfinite(v)) for v in values):
            raise BetahatError(f"at needs values for {name}, none of them missing.")
        self.values[name] = pl.Series(values) if kind == TEXT else np.array(values)
        self.names[name] = Levels(kind, tuple(values)).names

    def _set_levels(self, name: str, found: set[Any]) -> None:
        design = self.design
        self._set(name, in_order(found, design.kinds[name]))
        users = [label for label in design.variables if name in design.nodes[label].names()]
        if (
            len(users) == 1
            and users[0] in design.levels
            and design.nodes[users[0]].names() == [name]
        ):
            # The factor's own levels, in its order: it may merge several values into one.
            codes = variable_value(design, users[0], self.values, len(found))
            levels, first = np.unique(codes, return_index=True)
            self.values[name] = self.values[name][first]
            self.names[name] = [design.levels[users[0]].names[level] for level in levels]

    def rows(self, by: str) -> tuple[list[str], Array]:
        """The levels of `by`, and for each the mean row of [1, X, offset]."""
        if by not in self.names:
            raise BetahatError(
                f"{by} is numeric. Give its values, as in at={{'{by}': [1, 2]}}, or use slopes()."
            )
        design, count = self.design, len(self.values[by])
        total = np.zeros((count, len(design.names) + 1))
        total[:, 0] = 1
        last = len(design.names)
        for term in (*design.terms, *(Term(o, (o,), (), last, last + 1) for o in design.offsets)):
            used = [by, *(name for v in term.variables for name in design.nodes[v].names())]
            sizes = {name: len(self.values[name]) for name in used}
            height = prod(sizes.values())
            require_memory(8 * height * len(sizes), f"The grid of {term.label}", "Use at=.")
            index = dict(zip(sizes, np.unravel_index(np.arange(height), tuple(sizes.values()))))
            columns = {name: self.values[name][index[name]] for name in sizes}
            with np.errstate(all="ignore"):
                values = {v: variable_value(design, v, columns, height) for v in term.variables}
            if unseen := [v for v in values if v in design.levels and values[v].min() < 0]:
                raise BetahatError(f"A value given in at is not a level of {unseen[0]}.")
            total += term_sums(term, design, values, index[by], count) * (count / height)
        return self.names[by], total

    def notes(self, by: str) -> list[str]:
        others = {name: values for name, values in self.values.items() if name != by}
        averaged = [name for name, values in others.items() if len(values) > 1]
        held = [
            f"{name} = {self.names[name][0] if name in self.names else number(values[0])}"
            for name, values in others.items()
            if len(values) == 1
        ]
        notes = [f"Averaged over the levels of {listing(averaged)}."] * bool(averaged)
        return notes + [f"At {listing(held)}."] * bool(held)
