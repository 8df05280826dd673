"""Stepwise search among a fit's terms. It needs only the fit's root, not its rows."""

from collections.abc import Sequence
from math import log
from typing import Literal

import numpy as np

from betahat.analysis.selection.candidates import Candidates
from betahat.errors import BetahatError, require_choice
from betahat.models.fit import Fit, as_fit
from betahat.numerics.block import Array
from betahat.numerics.parallel import one_blas_thread
from betahat.numerics.selection.stepwise import Stepwise
from betahat.progress import progress

_TIE = 1e-7  # in the criterion


def step(
    fit: Fit,
    criterion: Literal["aic", "bic"] = "aic",
    direction: Literal["both", "backward", "forward"] = "both",
    *,
    keep: str | Sequence[str] = (),
) -> Fit:
    """The fit of the terms that a stepwise search by `"aic"` or `"bic"` keeps, on the same rows.

    - `fit`: a fit from `lm`. An interaction is never kept without the terms inside it.
    - `criterion`: `"aic"` or `"bic"`.
    - `direction`: `"both"` and `"backward"` start from all the terms, and `"forward"` from only
      those in `keep`.
    - `keep`: terms that are never dropped.

    Returns a fit of the same kind.

    >>> bh.step(bh.lm("mpg ~ wt + hp + disp", cars)).formula
    'mpg ~ wt + hp'
    """
    fit = as_fit(fit, "step()")
    candidates = Candidates.of(fit, keep, "step()")
    require_choice("criterion", criterion, ("aic", "bic"))
    require_choice("direction", direction, ("both", "backward", "forward"))
    if not candidates.full.rss:
        raise BetahatError("step() cannot compare models when the full one has no residuals.")
    with one_blas_thread():
        chosen = _search(candidates, 2 if criterion == "aic" else log(fit.nobs), direction)
    return candidates.fitted(np.flatnonzero(chosen), f"Stepwise search by {criterion.upper()}")


def _search(candidates: Candidates, penalty: float, direction: str) -> Array:
    """Whether each term is in the model where no move lowers the criterion."""
    kept, (outer, inner), n = candidates.kept, candidates.margins, candidates.fit.nobs
    chosen = kept.copy() if direction == "forward" else np.ones(len(kept), bool)
    model = Stepwise(candidates.columns(), np.flatnonzero(chosen).tolist())
    least, seen = candidates.full.rss, set()
    with progress("Stepwise search", None, "steps") as advance:
        while (state := chosen.tobytes()) not in seen:  # which only rounding could bring about
            seen.add(state)
            free = ~kept & {"both": True, "backward": chosen, "forward": ~chosen}[direction]
            free[inner[chosen[outer]]] = free[outer[~chosen[inner]]] = False
            moves, rss = np.flatnonzero(free), model.rss
            change, rank = model.changes(moves)
            scores = np.full(len(kept), np.inf)
            scores[moves] = n * np.log(np.maximum(rss + change, least) / rss) + penalty * rank
            idle = moves[rank == 0]
            scores[idle] = np.where(chosen[idle], -np.inf, 0)  # as in R, those go first
            if (best := scores.min(initial=0)) > -_TIE:
                break
            # Of equals, the later is dropped and the earlier added.
            equals = np.flatnonzero(scores <= best + _TIE / 2)
            if chosen[term := equals[-1]]:
                model.drop(term, scores)
            else:
                model.add(term := equals[~chosen[equals]][0])
            chosen[term] = not chosen[term]
            advance(1)
    return chosen
