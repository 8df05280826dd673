"""Adjusted means, and the differences between them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from betahat.analysis.arguments import covariance_notes
from betahat.analysis.inference.contrasts import estimates
from betahat.analysis.inference.reference_grid import Grid
from betahat.data.sources.frames import Names
from betahat.display import Heading, Result, Section, frame_table
from betahat.errors import BetahatError
from betahat.memory import require_memory
from betahat.models.fit import Fit, as_fit
from betahat.numerics.block import Array


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Means(Result):
    """The result of `means`."""

    fit: Fit
    level: float
    grid_rows: Array = field(repr=False)

    def differences(self) -> pl.DataFrame:
        """Each mean less each earlier one. `p_holm` allows for the number of pairs (Holm 1979)."""
        names, rows = self.table["term"].to_list(), self.grid_rows
        require_memory(3 * len(names) * rows.size, "All the pairs", "Use hypothesis() for a few.")
        first, second = np.triu_indices(len(names), 1)
        labels = [f"{names[j]} - {names[i]}" for i, j in zip(first, second)]
        table = estimates(self.fit, labels, rows[second] - rows[first], self.level)
        p = table["p_value"].to_numpy()
        order, holm = p.argsort(), np.empty(len(p))
        holm[order] = np.maximum.accumulate(p[order] * (np.isfinite(p).sum() - np.arange(len(p))))
        return table.with_columns(pl.Series("p_holm", holm.clip(max=1), nan_to_null=True))

    def sections(self) -> list[Section]:
        title, table, *notes = super().sections()
        if not 1 < self.table.height <= 10:
            return [title, table, "differences() gives the pairwise differences.", *notes]
        return [title, table, Heading("Differences"), frame_table(self.differences()), *notes]


def means(fit: Fit, by: str, *, at: Mapping[str, Any] | None = None, level: float = 0.95) -> Means:
    """The predicted mean at each level of the column `by`, as R's emmeans gives it.

    Other factors, and numeric columns of two values, are averaged with equal weight on each
    level. Other numeric columns are at their means.

    - `fit`: any fit that has standard errors.
    - `by`: a predictor's name.
    - `at`: other values for a column, such as `{"size": [1000, 2000]}`. A numeric `by` needs that.
    - `level`: of the intervals.

    Returns `Means`, which has a row for each level, and `differences()`.

    >>> bh.means(bh.lm("mpg ~ factor(cyl) + wt", cars), "cyl").tidy()["term"].to_list()
    ['4', '6', '8']
    """
    fit = as_fit(fit, "means()")
    fit.require_inference("means()")
    find = Names(fit.design.predictors, "predictor").find
    if not isinstance(by, str) or not isinstance(at, Mapping | None):
        raise BetahatError("Give by as a column's name, and at as a dict of columns' values.")
    node = fit.design.nodes.get(by)
    by = find(node.names()[0] if node and len(node.names()) == 1 else by)
    grid = Grid(fit.require_rows("means()"), {find(str(k)): v for k, v in (at or {}).items()})
    names, rows = grid.rows(by)
    return Means(
        f"Adjusted means of {fit.design.response} by {by}",
        estimates(fit, names, rows, level),
        [*grid.notes(by), *covariance_notes(fit)],
        fit=fit,
        level=level,
        grid_rows=rows,
    )
