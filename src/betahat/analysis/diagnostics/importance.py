"""How much each term overlaps with the others, and how much it matters."""

from collections.abc import Sequence

import numpy as np

from betahat.analysis.arguments import places
from betahat.display import Result
from betahat.formula.design import Term
from betahat.models.fit import Fit, as_fit
from betahat.models.tables import frame
from betahat.numerics.block import Array
from betahat.numerics.rank import Rounding
from betahat.numerics.root import triangle
from betahat.numerics.solution import Solution, solve


def vif(fit: Fit) -> Result:
    """Each term's variance inflation factor, on centred columns.

    For a term of several columns it is Fox and Monette's (1992) GVIF; judge `vif ** (1 / df)`.

    - `fit`: a fit from `lm`.

    Returns a `Result` with `term`, `vif` and `df`.

    >>> round(bh.vif(bh.lm("mpg ~ cyl + hp + wt", cars)).tidy()["vif"][0], 3)
    4.757
    """
    fit = as_fit(fit, "vif()")
    terms = fit.design.terms
    factors, df = inflation(fit.require_solution("vif()"), terms, [()] * len(terms))
    table = frame({"term": [term.label for term in terms], "vif": factors, "df": df})
    return Result("Variance inflation factors", table, fit.notes)


def inflation(
    solution: Solution, terms: Sequence[Term], ignored: Sequence[Sequence[Term]]
) -> tuple[Array, Array]:
    """Each term's GVIF against all the terms but its `ignored` ones, and its estimable columns."""
    root = solution.root
    if not solution.has_intercept:
        solution = solve(root, np.append(0, solution.kept), Rounding.computed(len(root.size)))
    kept = solution.kept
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


def column_scales(fit: Fit) -> Array:
    """The spread of each column of Z before any effects were absorbed; 1 for a constant."""
    root = fit.require_inference("This").whitening.root
    spread = fit.absorbed.spreads if fit.absorbed else root.spread
    return np.where(spread > 0, spread, 1)


def dependences(fit: Fit) -> Array:
    """Each column's part in each combination of the columns that is constant."""
    nulls = fit.predictor.nulls
    if fit.inference is None or not nulls.size:
        return np.zeros((len(fit.predictor.slopes), 0))
    parts = nulls * column_scales(fit)[:, None]
    parts[0] = 0
    parts /= np.maximum(abs(parts).max(axis=0), 1e-300)
    # What is less than that is rounding error.
    return np.where(abs(parts) > 1e-6, parts, 0)


def _pivots(matrix: Array) -> Array:
    return abs(triangle(matrix).diagonal())


def importance(fit: Fit) -> Result:
    """Each coefficient in standard deviations of y for one of its column, and its partial R²:
    the share of what the other columns leave unexplained that it explains.

    - `fit`: a fit from `lm`.

    Returns a `Result` with `term`, `estimate`, `standardised` and `partial_r_squared`.

    >>> round(bh.importance(bh.lm("mpg ~ wt", cars)).tidy()["standardised"][0], 3)
    -0.868
    """
    fit = as_fit(fit, "importance()")
    solution, predictor = fit.require_solution("importance()"), fit.predictor
    spread = fit.absorbed.spreads if fit.absorbed else solution.root.spread
    squares = np.einsum("ij,ij->i", solution.inverse, solution.inverse)
    gains = predictor.slopes**2 / solution.widened(squares, np.nan)
    with np.errstate(all="ignore"):
        columns = {
            "estimate": predictor.estimates,
            "standardised": predictor.estimates * spread / (spread[-1] or np.nan),
            "partial_r_squared": gains / (gains + (solution.rss or np.nan)),
        }
    table = frame({"term": fit.terms} | {k: fit.by_term(v) for k, v in columns.items()})
    return Result("Standardised coefficients", table[int(fit.design.intercept) :], fit.notes)
