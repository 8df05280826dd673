"""Profile likelihood: how much worse the best fit is with one parameter held at another value."""

import math
from collections.abc import Callable
from functools import cache

from scipy.optimize import brentq


def profile_limit(
    deviance: Callable[[float], float], estimate: float, step: float, bound: float, z: float
) -> float:
    """The value, on the side of `step`, at which the deviance reaches z².

    `step` is about one standard error. The result is the bound, or the edge of the region where
    the likelihood exists, if that comes first, and nan if the deviance never rises so far.
    """

    def at(distance: float) -> float:
        return (min if step > 0 else max)(estimate + distance * step, bound)

    @cache
    def excess(distance: float) -> float:
        # The root of the deviance is nearly straight, so few evaluations find where it crosses.
        return min(math.sqrt(max(deviance(at(distance)), 0)), 10 * z) - z if distance else -z

    near, far = 0.0, z
    while excess(far) < 0:
        if at(far) == bound:
            return bound
        if far > 1e7:
            return math.nan
        near, far = far, far * (1.3 if far == z else 3)
    return at(brentq(excess, near, far, xtol=1e-8 * far))
