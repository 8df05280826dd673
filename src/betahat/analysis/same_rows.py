"""What the questions share: the fit that they need, and whether several fits are comparable."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from betahat.errors import BetahatError, count
from betahat.formula.chunk import Chunk
from betahat.formula.design import Term
from betahat.formula.rows import Rows
from betahat.models.fit import CoefficientFit, Fit
from betahat.models.linear.lm import LinearFit
from betahat.numerics.block import Array
from betahat.numerics.sampling import scramble

F = TypeVar("F", bound=Fit)
_MADE_BY = {LinearFit: "lm()", CoefficientFit: "lm(), lm_mle() or lad()", Fit: "a formula"}


def require_fit(fit: Any, kind: type[F], question: str) -> F:
    if not isinstance(fit, kind):
        given = f"one by {fit.method}" if isinstance(fit, Fit) else type(fit).__name__
        raise BetahatError(f"{question}() takes a fit from {_MADE_BY[kind]}, not {given}.")
    return fit


def flattened(given: Sequence[Any]) -> list[Any]:
    """Arguments given one by one, or as a list."""
    return [one for item in given for one in (item if isinstance(item, list | tuple) else [item])]


def places(kept: Array, terms: Sequence[Term]) -> Array:
    """Where these terms' columns are among the kept ones."""
    ends = kept.searchsorted([(term.start, term.stop) for term in terms]).reshape(-1, 2)
    return np.array([j for start, stop in ends.tolist() for j in range(start, stop)], int)


def covariance_notes(fit: CoefficientFit) -> list[str]:
    """The fit's notes, and the kind of errors that its tests use."""
    return [f"Standard errors and tests are {fit.covariance.label}.", *fit.notes]


def require_same_rows(every: Sequence[Rows]) -> None:
    """Refuse models that differ in their rows, response or weights."""
    first = every[0]
    wanted = _fingerprint(first) if len(every) > 1 else None
    for rows in every[1:]:
        pair = f"'{first.design.formula}' and '{rows.design.formula}'"
        differ = _fingerprint(rows) != wanted
        if differ[0]:
            raise BetahatError(
                f"{pair} were fitted to different rows ({first.census.used:,} and "
                f"{count(rows.census.used, 'row')}). If missing values are the cause, drop those "
                "rows first, or use compare(), which refits on the common rows."
            )
        if differ[1]:
            raise BetahatError(
                f"{pair} have different responses, so their statistics cannot be compared. "
                "To choose between y and log(y), see which one passes check()."
            )
        if differ[2]:
            raise BetahatError(f"{pair} have different weights, so they cannot be compared.")


def _fingerprint(rows: Rows) -> Array:
    response = str(rows.design.response)

    def sums(chunk: Chunk) -> Array:
        keys = scramble(chunk.rows)
        weights = chunk.weights_or_ones
        columns = np.asarray(chunk.among_kept(chunk.values[response])), weights
        hashed = [scramble(keys + (column + 0.0).view(np.uint64)) for column in columns]
        return np.array([each.sum() for each in (keys, *hashed)])

    return rows.fold(sums, np.add)
