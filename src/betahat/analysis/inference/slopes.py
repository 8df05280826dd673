"""Average slopes, in the data's own units."""

from collections.abc import Sequence
from operator import add
from typing import Any

import numpy as np

from betahat.analysis.arguments import covariance_notes
from betahat.analysis.inference.contrasts import estimates
from betahat.analysis.inference.reference_grid import term_sums
from betahat.display import Result
from betahat.errors import listing
from betahat.formula.chunk import Chunk
from betahat.formula.derivatives import derivative
from betahat.formula.design import Design
from betahat.models.fit import Fit, as_fit
from betahat.numerics.block import Array


def slopes(fit: Fit, level: float = 0.95) -> Result:
    """For each numeric column, the model's slope in it, averaged over the rows used.

    It is taken through logs, polynomials and interactions, on the scale of the response as the
    formula has it.

    - `fit`: any fit that has standard errors.
    - `level`: of the intervals.

    Returns a `Result` with the columns of `fit.tidy()`.

    >>> round(bh.slopes(bh.lm("mpg ~ poly(wt, 2)", cars)).tidy()["estimate"][0], 3)
    -5.845
    """
    fit = as_fit(fit, "slopes()")
    fit.require_inference("slopes()")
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
            add,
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
        slope = derivative(design.nodes[label], name, columns, design.constants, design.kinds)
        slope = np.broadcast_to(slope, values[label].shape)
        sums[-1] += slope.sum() if label in design.offsets else 0
        for term in (term for term in design.terms if label in term.variables):
            sums += term_sums(term, design, values | {label: slope}, np.zeros(height, int), 1)[0]
    return sums
