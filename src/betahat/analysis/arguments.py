"""What the questions share in reading their arguments."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from betahat.errors import BetahatError
from betahat.formula.design import Term
from betahat.models.fit import Fit
from betahat.numerics.block import Array


def flattened(given: Sequence[Any]) -> list[Any]:
    """Arguments given one by one, or as a list."""
    return [one for item in given for one in (item if isinstance(item, list | tuple) else [item])]


def places(kept: Array, terms: Sequence[Term]) -> Array:
    """Where these terms' columns are among the kept ones."""
    ends = kept.searchsorted([(term.start, term.stop) for term in terms]).reshape(-1, 2)
    return np.array([j for start, stop in ends.tolist() for j in range(start, stop)], int)


def covariance_notes(fit: Fit) -> list[str]:
    """The kind of errors that the fit's tests use, and its notes."""
    label = fit.require_inference("This").covariance.label
    return [f"Standard errors and tests are {label}.", *fit.notes]


def require_whole(option: str, value: object, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise BetahatError(f"{option} must be a whole number from {least} up, not {value!r:.60}.")
    return int(value)
