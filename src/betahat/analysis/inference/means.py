"""Adjusted means, and the comparisons between them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from betahat.analysis.arguments import covariance_notes, flattened
from betahat.analysis.inference.contrasts import estimates, groups_of, joined, labelled
from betahat.analysis.inference.pairs import Adjust, pairwise_differences
from betahat.analysis.inference.planned import given_weights, trend_weights
from betahat.analysis.inference.reference_grid import Grid
from betahat.analysis.inference.settings import given, named
from betahat.data.sources.frames import Names
from betahat.display import Heading, Hint, Result, Section, frame_table, note_sections
from betahat.errors import BetahatError, NotAvailable, listing
from betahat.models.fit import Fit, as_fit
from betahat.models.tables import checked_level, frame
from betahat.numerics.block import Array

Within = str | Sequence[str] | None
_MOST_PRINTED = 45  # differences, with the means


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Means(Result):
    """The result of `means`."""

    fit: Fit
    level: float
    factors: tuple[str, ...]  # those that name the cells
    by: tuple[str, ...]  # and their columns in the table
    cells: Mapping[str, list[str]]  # each cell's level of those, and of any that they are nested in
    grid_rows: Array

    def differences(self, within: Within = None, adjust: Adjust = None) -> pl.DataFrame:
        """Each mean less each earlier one.

        - `within`: a factor, or a list of them, at each level of which to compare the others.
        - `adjust`: `"tukey"` widens the intervals, so that those of a group all hold together.

        Gives the columns of `fit.tidy()`; `p_holm` and `p_tukey`, which allow for the number of
        pairs in the group; and `cohens_d`, the difference over the residual standard error.
        """
        inference, tables = self.fit.require_inference("means()"), []
        sigma = inference.covariance.variance**0.5 or np.nan
        for group, names, rows in self._groups(within):
            table = pairwise_differences(inference, names, rows, self.level, adjust)
            sizes = frame({"cohens_d": table["estimate"].to_numpy() / sigma})
            tables.append(_in_group(group, table.hstack(sizes)))
        return pl.concat(tables)

    def contrast(
        self, weights: Mapping[Any, float] | Literal["poly"], within: Within = None
    ) -> pl.DataFrame:
        """A weighted sum of the means, with its test and interval.

        - `weights`: a dict by level, such as `{"a": 1, "b": -0.5, "c": -0.5}`, in which a cell of
          several factors is a tuple. Or `"poly"`, for the linear, quadratic and higher trends
          across the levels, taken in their order and as equally spaced.
        - `within`: a factor, or a list of them, at each level of which to form the contrast.

        Gives the columns of `fit.tidy()`, and `weights`, which spells out each contrast.
        """
        if not isinstance(weights, Mapping) and not (
            isinstance(weights, str) and weights == "poly"
        ):
            raise BetahatError(
                "Give weights as a dict by level, as in {'a': 1, 'b': -1}, or 'poly'."
            )
        if weights == "poly" and len({*self.factors} - {*self._within(within)}) > 1:
            raise BetahatError(
                f"A trend is across one factor. Name the others, as in within='{self.factors[1]}'."
            )
        tables = []
        for group, names, rows in self._groups(within):
            if isinstance(weights, Mapping):
                planned = {"contrast": given_weights(weights, names)}
            else:
                planned = trend_weights(len(names))
            sums = np.array([_weighted_sum(each, rows) for each in planned.values()])
            sizes = np.array([1 / abs(each).max() for each in planned.values()])
            table = estimates(self.fit, list(planned), sums, self.level, sizes)
            spelt = pl.Series("weights", [_spelt(each, names) for each in planned.values()])
            tables.append(_in_group(group, table.with_columns(spelt)))
        return pl.concat(tables)

    def _within(self, within: Within) -> list[str]:
        find = Names(list(self.cells), "factor of these means called").find
        names = [] if within is None else [find(str(name)) for name in flattened([within])]
        if {*self.factors} <= {*names}:
            raise BetahatError(
                f"Within {listing(names)} there is nothing to compare. Ask for the means of "
                f"another factor too, as in means(fit, ['other', '{names[0]}'])."
            )
        return names

    def _groups(self, within: Within) -> Iterator[tuple[dict[str, str], list[str], Array]]:
        """Each group's levels of `within`, and the names and rows of its cells."""
        held = {name: self.cells[name] for name in self._within(within)}
        names = joined({name: self.cells[name] for name in self.factors if name not in held})
        for cells in groups_of(held, len(names)):
            group = {name: levels[cells[0]] for name, levels in held.items()}
            yield group, [names[cell] for cell in cells], self.grid_rows[cells]

    def sections(self) -> list[Section]:
        hidden = ["statistic", "p_value"] if "term" in self.by else ["term", "statistic", "p_value"]
        shown: list[Section] = [Heading(self.title), frame_table(self.table.drop(hidden))]
        others = list(self.cells)[1:]
        groups = groups_of({name: self.cells[name] for name in others}, self.table.height)
        if 0 < sum(math.comb(len(cells), 2) for cells in groups) <= _MOST_PRINTED:
            title = f"Differences within {listing(others)}" if others else "Differences"
            table = self.differences(others).drop("statistic", *(["p_holm"] if others else []))
            shown += [Heading(title), frame_table(table)]
        else:
            shown.append(Hint("differences() gives the pairwise differences."))
        return [*shown, *note_sections(self.notes)]


def _in_group(group: Mapping[str, str], table: pl.DataFrame) -> pl.DataFrame:
    columns = {k: pl.Series([v] * table.height, dtype=pl.String) for k, v in group.items()}
    return labelled(columns, table)


def _weighted_sum(weights: Array, rows: Array) -> Array:
    """What the rows share cancels exactly where the weights sum to zero, as 1 - 3 × 1/3 does."""
    weights, rows = weights[weights != 0], rows[weights != 0]
    total = weights.sum() if abs(weights.sum()) > 1e-12 * abs(weights).max() else 0
    return weights @ (rows - rows[0]) + total * rows[0]


def _spelt(weights: Array, names: Sequence[str]) -> str:
    return listing(f"{weight:+g} {name}" for weight, name in zip(weights, names) if weight)


def means(
    fit: Fit, by: str | Sequence[str], *, at: Mapping[str, Any] | None = None, level: float = 0.95
) -> Means:
    """The predicted mean at each level of a factor, or in each cell of several, as in R's emmeans.

    Other factors, and numeric columns of two values, are averaged with equal weight on each
    level; a nested one is averaged within its parent. Other numeric columns are at their means.

    - `fit`: any fit that has standard errors.
    - `by`: a predictor's name, a factor such as `"month(date)"`, or a list of those.
    - `at`: other values for a column, such as `{"size": [1000, 2000]}`. A numeric `by` needs that.
      For a factor, it chooses levels and sets their order.
    - `level`: of the intervals.

    Returns `Means`, which has a row for each level or cell, `differences()` and `contrast()`.

    >>> bh.means(bh.lm("mpg ~ factor(cyl) + wt", cars), "cyl").tidy()["term"].to_list()
    ['4', '6', '8']
    """
    fit = as_fit(fit, "means()")
    fit.require_inference("means()")
    if fit.absorbed:
        raise NotAvailable(
            "means() needs the errors of the absorbed effects, which are not computed. Make those "
            f"factors terms, as in factor({fit.design.absorbed[0][0]}), or compare levels with "
            "hypothesis()."
        )
    chosen = given(fit.design, at)
    grid = Grid(fit, named(fit.design, by, chosen), chosen)
    cells, rows = grid.means()
    table = estimates(fit, joined({k: cells[k] for k in grid.named}), rows, checked_level(level))
    has_columns = not isinstance(by, str) or len(cells) > 1
    table = labelled(cells, table) if has_columns else table
    notes = grid.notes()
    if table["estimate"].null_count():
        notes.append("A mean is blank where the model cannot estimate it, as for an empty cell.")
    return Means(
        f"Adjusted means of {fit.design.response} by {listing(grid.named)}",
        table,
        [*notes, *covariance_notes(fit)],
        fit=fit,
        level=level,
        factors=tuple(grid.named),
        by=tuple(table.columns[: len(grid.named)]),
        cells=cells,
        grid_rows=rows,
    )
