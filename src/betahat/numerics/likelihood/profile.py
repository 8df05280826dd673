"""Profile likelihood: how much worse the best fit is with one parameter held at another value."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np


@dataclass(frozen=True)
class Profile:
    """`deviance` gives twice the fall in log-likelihood. `step` is about one standard error."""

    deviance: Callable[[float], float]
    estimate: float
    step: float
    lower: float = -math.inf
    upper: float = math.inf

    def at(self, steps: float) -> float:
        return min(max(self.estimate + steps * self.step, self.lower), self.upper)

    def limits(self, z: float) -> tuple[float, float]:
        """Where the deviance reaches z². A limit is the bound, or the edge of where the likelihood
        exists, if that comes first, and NaN if the deviance never rises so far."""
        return self._limit(z, -1), self._limit(z, 1)

    def _limit(self, z: float, side: int) -> float:
        from scipy.optimize import brentq

        @cache
        def excess(steps: float) -> float:
            # The root of the deviance is nearly straight, so few evaluations find the crossing.
            return min(self.deviance(self.at(steps)) ** 0.5, 10 * z) - z if steps else -z

        near, far = 0.0, side * z
        while excess(far) < 0:
            if self.at(far) == (self.upper if side > 0 else self.lower):
                return self.at(far)
            if abs(far) > 1e6:
                return math.nan
            near, far = far, far * (3 if near else 1.3)
        return self.at(brentq(excess, near, far, xtol=1e-8 * z))

    def curve(self, z: float) -> list[tuple[float, float]]:
        """Values between the limits, ten on each side of the estimate, with their deviances."""
        ends = np.array(self.limits(z))
        low, high = np.where(np.isnan(ends), [self.at(-3 * z), self.at(3 * z)], ends)
        values = np.unique(np.linspace([low, high], self.estimate, 11)).tolist()
        points = [(v, 0.0 if v == self.estimate else self.deviance(v)) for v in values]
        return [point for point in points if math.isfinite(point[1])]
