"""Stepwise search among a fit's terms. It needs only the fit's root, not its rows."""

from collections.abc import Sequence
from dataclasses import replace
from math import log
from typing import Literal

import numpy as np

from betahat.analysis.arguments import places
from betahat.errors import BetahatError, listing, require_choice
from betahat.formula.design import Term
from betahat.models.fit import Fit, as_fit
from betahat.numerics.block import Array
from betahat.numerics.solution import Solution, solve


def step(
    fit: Fit,
    criterion: Literal["aic", "bic"] = "aic",
    direction: Literal["both", "backward", "forward"] = "both",
) -> Fit:
    """The fit of the terms that a stepwise search by `"aic"` or `"bic"` keeps, on the same rows.

    - `fit`: a fit from `lm`. An interaction is never kept without the terms inside it.
    - `criterion`: `"aic"` or `"bic"`.
    - `direction`: `"both"` and `"backward"` start from all the terms, and `"forward"` from none.

    Returns a fit of the same kind.

    >>> bh.step(bh.lm("mpg ~ wt + hp + disp", cars)).formula
    'mpg ~ wt + hp'
    """
    fit = as_fit(fit, "step()")
    full = fit.require_solution("step()")
    require_choice("criterion", criterion, ("aic", "bic"))
    require_choice("direction", direction, ("both", "backward", "forward"))
    rows, terms, n = fit.require_rows("step()"), fit.design.terms, fit.nobs
    if not full.rss:
        raise BetahatError("step() cannot compare models when the full one has no residuals.")
    cost, rounding = 2 if criterion == "aic" else log(n), rows.rounding()
    crossed = [term for term in terms if len(term.variables) > 1]
    within = [(a, b) for b in crossed for a in terms if set(a.variables) < set(b.variables)]

    def solved(chosen: Sequence[Term]) -> Solution:
        # Without an intercept, whichever factor comes first would take its place.
        ones = fit.design.intercept or any(term.label in fit.design.levels for term in chosen)
        columns = [j for term in sorted(chosen, key=_start) for j in _columns(term)]
        return solve(full.root, np.array([0, *columns] if ones else columns, int), rounding)

    chosen = set() if direction == "forward" else set(terms)
    while True:
        now = solved(list(chosen))
        fixed = {a if b in chosen else b for a, b in within if (a in chosen) == (b in chosen)}
        allowed = {"both": (True, False), "backward": (True,), "forward": (False,)}[direction]
        moves = [term for term in terms if term not in fixed and (term in chosen) in allowed]
        if full.predictor.has_aliased or (fit.design.levels and not fit.design.intercept):
            after = [solved(list(chosen ^ {term})) for term in moves]
            changes = [(s.rss - now.rss, len(s.kept) - len(now.kept)) for s in after]
        else:
            changes = _changes(now, moves, chosen)
        scores = [
            # As in R, a term that adds nothing goes first.
            (-np.inf if term in chosen else 0)
            if df == 0
            else n * np.log1p(rss / now.rss) + cost * df
            for term, (rss, df) in zip(moves, changes)
        ]
        if min(scores, default=0) > -1e-7:
            break
        chosen ^= {moves[-1 - np.argmin(scores[::-1])]}  # of equals, the later

    dropped = listing((term.label for term in terms if term not in chosen), 20) or "no term"
    note = (
        f"Stepwise search by {criterion.upper()} left out {dropped}. The same data chose the "
        "terms, so their p-values and intervals are optimistic."
    )
    design = fit.design.reduced(sorted(chosen, key=_start))
    return fit.estimator.fit(
        replace(rows.without(rows.left_out()), design=design, notes=(*rows.notes, note))
    )


def _start(term: Term) -> int:
    return term.start


def _columns(term: Term) -> range:
    return range(term.start, term.stop)


def _changes(now: Solution, moves: Sequence[Term], chosen: set[Term]) -> list[tuple[float, int]]:
    """The change in the residual sum and in the rank from dropping or adding each term."""
    rest = now.root.matrix
    basis = rest[:, now.kept] @ now.inverse
    for _ in range(2):
        rest = rest - basis @ (basis.T @ rest)
    changes = []
    for term in moves:
        df = term.stop - term.start
        if term in chosen:
            changes.append((_along(now.inverse[places(now.kept, [term])].T, now.effects), -df))
        else:
            changes.append((-_along(rest[:, term.start : term.stop], rest[:, -1]), df))
    return changes


def _along(columns: Array, vector: Array) -> float:
    """The squared length of a vector's projection on some columns."""
    if columns.shape[1] == 1:
        return float((vector @ columns[:, 0]) ** 2 / (columns[:, 0] @ columns[:, 0]))
    return float(np.sum((vector @ np.linalg.qr(columns)[0]) ** 2))
