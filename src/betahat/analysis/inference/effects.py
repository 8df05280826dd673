"""Effects in the data's own units: average slopes, and adjusted means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from betahat.analysis.inference.reference_grid import Grid, term_sums
from betahat.analysis.same_rows import covariance_notes, require_fit
from betahat.data.sources.frames import Names
from betahat.display import Heading, Result, Section, frame_table
from betahat.errors import BetahatError, listing
from betahat.formula.chunk import Chunk
from betahat.formula.derivatives import derivative
from betahat.formula.design import Design
from betahat.memory import require_memory
from betahat.models.fit import CoefficientFit, coefficient_table
from betahat.numerics.block import Array, Block


def slopes(fit: Any, level: float = 0.95) -> Result:
    """For each numeric column, the model's slope in it, averaged over the rows used.

    It is taken through logs, polynomials and interactions, on the scale of the response as the
    formula has it.
    """
    fit = require_fit(fit, CoefficientFit, "slopes")
    design = fit.design
    uses: dict[str, list[str]] = {}
    for label in (*design.variables, *design.offsets):
        for name in design.nodes[label].names() if label not in design.levels else ():
            uses.setdefault(name, []).append(label)
    names = [name for name in design.numeric_predictors if name in uses]
    crossed = {label for term in design.terms if term.variables[1:] for label in term.variables}
    alone = {design.nodes[t.label].text: t.start for t in design.terms if t.label in design.nodes}
    gradients, curved = np.zeros((len(names), len(design.names) + 1)), []
    for j, name in enumerate(names):
        label = uses[name][0]
        if uses[name][1:] or design.nodes[label].args or label in crossed:
            curved.append(j)
        else:
            gradients[j, alone[name]] = 1
    if curved:
        sums = fit.require_rows("slopes()").fold(
            lambda c: np.array([_slope_sums(design, c, names[j], uses[names[j]]) for j in curved]),
            np.add,
        )
        gradients[curved] = sums / fit.nobs
    notes = covariance_notes(fit)
    if undefined := [name for name, row in zip(names, gradients) if not np.isfinite(row).all()]:
        notes.insert(0, f"The slope in {listing(undefined)} does not exist at some rows.")
    spans = np.array([np.ptp(fit.range_of(name)) or 1 for name in names])
    table = estimates(fit, names, gradients, level, spans)
    return Result(f"Average slopes of {design.response}", table, notes)


def _slope_sums(design: Design, chunk: Chunk, name: str, labels: Sequence[str]) -> Array:
    """The derivative of a row of [1, X, offset] in one column, summed over the chunk."""
    values: dict[str, Any] = {k: chunk.among_kept(v) for k, v in chunk.values.items()}
    sums, height = np.zeros(len(design.names) + 1), len(chunk.block)
    for label in labels:
        columns = {n: chunk.among_kept(chunk.columns[n]) for n in design.nodes[label].names()}
        slope = derivative(design.nodes[label], name, columns, design.constants)
        slope = np.broadcast_to(slope, values[label].shape)
        sums[-1] += slope.sum() if label in design.offsets else 0
        for term in (term for term in design.terms if label in term.variables):
            sums += term_sums(term, design, values | {label: slope}, np.zeros(height, int), 1)[0]
    return sums


def estimates(
    fit: CoefficientFit, names: Sequence[str], rows: Array, level: float, sizes: Any = 1.0
) -> pl.DataFrame:
    """Of combinations of the coefficients. `rows` are of [1, X, offset], and `sizes` scale each
    to the size of a row of data, to tell whether aliasing leaves it undetermined."""
    solution, center = fit.solution, fit.solution.root.center
    if fit.covariance.kind == "CR2":
        fit.require_rows("This question, with CR2 errors,")
    known = np.isfinite(rows).all(axis=1)
    centred, at = np.where(known[:, None], rows - rows[:, :1] * center, 0), np.arange(len(center))
    known &= ~solution.undetermined(Block((centred.T * sizes).T, at))
    estimates = centred @ solution.widened(solution.centred) + rows[:, 0] * center[-1] + rows[:, -1]
    whitened = centred[:, solution.kept] @ solution.inverse
    errors, df = np.sqrt(fit.covariance.variances(whitened)), fit.covariance.degrees(whitened)
    estimates[~known] = errors[~known] = np.nan
    return coefficient_table(names, estimates, errors, df, level)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Means(Result):
    """The result of `means`."""

    fit: CoefficientFit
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


def means(fit: Any, by: str, *, at: Mapping[str, Any] | None = None, level: float = 0.95) -> Means:
    """The predicted mean at each level of the column `by`, as R's emmeans gives it.

    Other factors, and numeric columns of two values, are averaged with equal weight on each
    level. Other numeric columns are at their means. `at` gives a column other values, such as
    `{"size": [1000, 2000]}`; a numeric `by` needs that.
    """
    fit = require_fit(fit, CoefficientFit, "means")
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
