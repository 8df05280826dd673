"""The weights of planned contrasts: those that are given by level, and polynomial trends."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from betahat.data.sources.frames import Names
from betahat.data.sources.kinds import LOGICAL, NUMBER
from betahat.errors import BetahatError
from betahat.formula.levels import Levels
from betahat.numerics.block import Array

_TRENDS = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")


def given_weights(weights: Mapping[Any, float], levels: Sequence[str]) -> Array:
    """One for each level; zero for those not named."""
    find, found = Names(levels, "level").find, dict.fromkeys(levels, 0.0)
    for level, weight in weights.items():
        if not isinstance(weight, Real) or not math.isfinite(weight):
            raise BetahatError(f"The weight of {level!r} must be a number, not {weight!r:.60}.")
        found[find(_spelling(level))] += float(weight)
    if not any(found.values()):
        raise BetahatError("A contrast needs a weight that is not zero.")
    if len(found) < len(levels):
        raise BetahatError("Two of the cells have the same name. Rename a level that has a space.")
    return np.array(list(found.values()))


def _spelling(level: Any) -> str:
    if isinstance(level, tuple):
        return " ".join(map(_spelling, level))
    if isinstance(level, bool | np.bool_):
        return Levels(LOGICAL, ()).spelling(level)
    return Levels(NUMBER, ()).spelling(float(level)) if isinstance(level, Real) else str(level)


def trend_weights(count: int) -> dict[str, Array]:
    """Orthogonal polynomials at equal steps, in the smallest whole numbers, as in the textbooks."""
    if count < 2:
        raise BetahatError("A trend needs two levels or more.")
    x = np.arange(1 - count, count, 2).astype(object)  # Python's integers are exact at any size
    before, latest, trends = 0 * x, 0 * x + 1, {}
    for name in _TRENDS[: count - 1]:
        raised = x * latest
        raised = raised * (before @ before or 1) - before * (raised @ before)
        before, latest = latest, raised // math.gcd(*raised)
        trends[name] = latest.astype(float)
    return trends
