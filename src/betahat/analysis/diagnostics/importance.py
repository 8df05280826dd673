"""How much each term overlaps with the others, and how much it matters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from betahat.analysis.same_rows import places, require_fit
from betahat.display import Result
from betahat.formula.design import Term
from betahat.models.fit import frame
from betahat.models.linear.lm import LinearFit
from betahat.numerics.block import Array
from betahat.numerics.rank import Rounding
from betahat.numerics.root import triangle
from betahat.numerics.solution import solve


def vif(fit: Any) -> Result:
    """Each term's variance inflation factor, on centred columns.

    For a term of several columns it is Fox and Monette's (1992) GVIF; judge `vif ** (1 / df)`.
    """
    fit = require_fit(fit, LinearFit, "vif")
    terms = fit.design.terms
    factors, df = inflation(fit, [()] * len(terms))
    table = frame({"term": [term.label for term in terms], "vif": factors, "df": df})
    return Result("Variance inflation factors", table, fit.notes)


def inflation(fit: LinearFit, ignored: Sequence[Sequence[Term]]) -> tuple[Array, Array]:
    """Each term's GVIF against all the terms but its `ignored` ones, and its estimable columns."""
    solution, root = fit.solution, fit.solution.root
    if not fit.design.intercept:
        solution = solve(root, np.append(0, solution.kept), Rounding.computed(len(root.size)))
    kept, terms = solution.kept, fit.design.terms
    starts, stops = kept.searchsorted([[t.start for t in terms], [t.stop for t in terms]])
    alone = root.spread[kept] ** 2 * np.einsum("ij,ij->i", solution.inverse, solution.inverse)
    factors = np.full(len(terms), np.nan)
    for j, (start, stop, others) in enumerate(zip(starts.tolist(), stops.tolist(), ignored)):
        if stop - start == 1 and not others:
            factors[j] = alone[start]
        elif stop > start:
            rows = solution.inverse[places(kept, [*others, terms[j]])]
            sizes = _pivots(rows.T)[start - stop :] * _pivots(root.matrix[1:, kept[start:stop]])
            with np.errstate(over="ignore"):
                factors[j] = np.exp(2 * np.log(sizes).sum())
    return factors, stops - starts


def _pivots(matrix: Array) -> Array:
    return abs(triangle(matrix).diagonal())


def importance(fit: Any) -> Result:
    """Each coefficient in standard deviations of y for one of its column, and its partial R²:
    the share of what the other columns leave unexplained that it explains."""
    fit = require_fit(fit, LinearFit, "importance")
    solution, spread = fit.solution, fit.solution.root.spread
    gains = solution.centred**2 / np.einsum("ij,ij->i", solution.inverse, solution.inverse)
    with np.errstate(all="ignore"):
        columns = {
            "estimate": solution.estimates,
            "standardised": solution.estimates * spread[solution.kept] / (spread[-1] or np.nan),
            "partial_r_squared": gains / (gains + (solution.rss or np.nan)),
        }
    table = frame({"term": fit.terms} | {k: fit.by_term(v) for k, v in columns.items()})
    return Result("Standardised coefficients", table[int(fit.design.intercept) :], fit.notes)
