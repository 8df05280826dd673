"""Minimise a negative log-likelihood, and find out what kind of point was reached.

SciPy's L-BFGS-B gets near, restarted as the parameters' scales change. Newton's method finishes
along the Hessian's own axes, where strong correlation costs no digits, and verifies the minimum.
Nelder-Mead takes over where derivatives fail.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from betahat.numerics.likelihood.curvature import Objective, derivatives, stretch
from betahat.numerics.root import EPSILON

# Second differences to measure across: steps of 0.03 standard errors suit most likelihoods,
# shorter ones those far from quadratic, and longer ones those that are computed to few digits.
BENDS = (1e-3, 1e-5, 0.5)
# A direction is flat if nothing changes over this many of its parameters' own standard errors.
FLAT_BEYOND = 1e8

Status = Literal["verified", "rough", "failed"]


@dataclass(frozen=True)
class Optimum:
    """Where the search ended. A "rough" minimum is one at which there is no second derivative."""

    x: np.ndarray
    value: float
    status: Status
    covariance: np.ndarray  # the inverse Hessian, over the directions that are curved
    on_bound: np.ndarray
    undetermined: np.ndarray  # parameters that take part in a direction with no curvature
    scales: np.ndarray  # each parameter's standard error with the others held still


def minimise(
    function: Objective, start: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> Optimum:
    """Search from `start`, where `function` must be finite. It is never called out of bounds."""
    with np.errstate(all="ignore"):
        search = _Search(function, start, lower, upper)
        search.approach()
        for bend in BENDS:
            optimum = search.finish(bend)
            if optimum.status == "verified":
                return optimum
            settled = search.crawl()
        optimum = search.finish(BENDS[0])
        return optimum if settled or optimum.status == "verified" else search.ended("failed")


class _Search:
    """The best point so far, and the ways of improving on it."""

    def __init__(
        self, function: Objective, start: np.ndarray, lower: np.ndarray, upper: np.ndarray
    ) -> None:
        self.function, self.lower, self.upper = function, lower, upper
        self.bounded = np.isfinite([lower, upper]).any()
        self.x, self.value = start, function(start)
        self.scales = np.where(start == 0, 1.0, np.abs(start))

    def f(self, x: np.ndarray) -> float:
        if self.bounded and ((x < self.lower) | (x > self.upper)).any():
            return math.inf
        value = self.function(x)
        return value if math.isfinite(value) else math.inf

    def nearer_bound(self) -> np.ndarray:
        return np.where(self.x - self.lower <= self.upper - self.x, self.lower, self.upper)

    def on_bound(self) -> np.ndarray:
        return (self.x == self.lower) | (self.x == self.upper)

    def lengths(self, steps: np.ndarray) -> np.ndarray:
        return np.abs(steps / self.scales).max(axis=-1, initial=0)

    def noise(self, reach: np.ndarray | float = 0.0) -> np.ndarray:
        """The rounding error in f, at a distance of `reach` from here."""
        return EPSILON * (1 + abs(self.value) + self.lengths(np.abs(self.x) + np.abs(reach)))

    def move(self, x: np.ndarray, gain: float = 0.0) -> bool:
        """Go to x, or the nearest point in bounds, if f is lower there by more than `gain`."""
        x = np.clip(x, self.lower, self.upper)
        value = self.f(x)
        if better := value < self.value - gain:
            self.x, self.value = x, value
        return better

    def slide(self, step: np.ndarray, gain: float) -> bool:
        """Search along a line: shorten a step that fails, and lengthen one that succeeds."""
        origin, gain = self.x, max(gain, 10 * float(self.noise(step)))
        if self.move(origin + step, gain):
            for power in range(1, 30):
                if not self.move(origin + 2.0**power * step, gain):
                    break
            return True
        return any(self.move(origin + step / 3.0**power, gain) for power in range(1, 20))

    def rescale(self) -> None:
        bend = max(BENDS[0], 1e-9 * abs(self.value))
        inward = np.where(self.nearer_bound() == self.lower, 1, -1)
        for j, axis in enumerate(np.diag(inward * self.scales * math.sqrt(bend))):
            size = stretch(self.f, self.x, self.value, axis, bend, 1e30, one_sided=True)
            if 1e-200 < size < 1e30:  # otherwise the parameter has no effect here
                self.scales[j] *= size

    def descend(self, method: str, **options: object) -> float:
        """Run one of SciPy's optimisers in units of the scales. Returns the fall in f."""
        from scipy.optimize import Bounds, minimize

        self.rescale()
        origin, before = self.x, self.value
        units = self.scales * math.sqrt(max(1, 1e-7 * abs(before)))

        def scaled(z: np.ndarray) -> float:
            # A line search can step back from a high value, but not from an infinite one.
            value = self.f(np.clip(origin + z * units, self.lower, self.upper))
            return min(value - before, 1 + abs(before))

        bounds = Bounds((self.lower - origin) / units, (self.upper - origin) / units)
        z = minimize(scaled, 0 * origin, method=method, bounds=bounds, options=options).x
        x = np.where(z <= bounds.lb, self.lower, origin + z * units)
        self.move(np.where(z >= bounds.ub, self.upper, x))
        return before - self.value

    def approach(self) -> None:
        for _ in range(30 if len(self.x) else 0):
            if self.descend("L-BFGS-B", eps=1e-5, maxiter=30, ftol=1e-7, maxfun=math.inf) < 0.1:
                break

    def crawl(self) -> bool:
        """Search without derivatives. Returns whether that came to rest."""
        k = len(self.x)
        for turn in range(10):
            simplex = (-1) ** turn * np.vstack([np.zeros(k), np.eye(k)])
            fall = self.descend(
                "Nelder-Mead", initial_simplex=simplex, adaptive=k > 2, xatol=1e-9, fatol=1e-11
            )
            if fall < 1e-9:
                return True
        return False

    def snap(self, loss: float) -> None:
        """Put parameters on their bounds where that raises f by less than `loss`."""
        bounds = self.nearer_bound()
        for j in np.flatnonzero(~self.on_bound() & (np.abs(self.x - bounds) < self.scales)):
            self.move(np.where(np.arange(len(bounds)) == j, bounds, self.x), -loss)

    def finish(self, least_bend: float) -> Optimum:
        """Newton's method on the parameters that are off their bounds."""
        held, calm = None, 0
        for _ in range(100):
            self.rescale()
            noise = float(self.noise())
            bend = max(least_bend, 1e4 * noise, min(1.0, 1e8 * noise))
            gain = max(1e-6 * least_bend, 10 * noise)  # a smaller fall in f is no progress
            self.snap(gain / 2)
            if held is None or (held != self.on_bound()).any():
                held, calm = self.on_bound(), 0
                axes = np.diag(self.scales * math.sqrt(bend))[~held]
            for j, most in enumerate(FLAT_BEYOND / self.lengths(axes)):
                axes[j] *= stretch(self.f, self.x, self.value, axes[j], bend, most)
            gradient, hessian, error = derivatives(self.f, self.x, self.value, axes)
            if not np.isfinite(hessian).all():
                break
            curvature, turn = np.linalg.eigh(hessian)
            axes, slope = turn.T @ axes, turn.T @ gradient
            error, floor = np.abs(np.diag(turn.T @ error @ turn)), 1e3 * self.noise(axes)
            curved = curvature > np.maximum(50 * error, floor)
            slope[~curved & (np.abs(slope) < floor)] = 0
            steps = -slope / np.max([np.abs(curvature), error, floor], axis=0)
            if -(steps @ slope) > 10 * gain and self.slide(steps @ axes, gain):
                calm = 0
                continue
            # The last digits of x are too fine to show in f, so this step is taken on trust.
            self.move(self.x + steps[curved] @ axes[curved], -gain)
            # Newton's step cannot leave a saddle, a plateau or a bound.
            others = np.vstack([axes[~curved], np.diag(self.scales)[held]])
            if any(self.slide(side * axis, gain) for axis in others for side in (1, -1)):
                calm = 0
            elif (calm := calm + 1) == 2:  # the second look is along the axes that the first found
                if noise > 1e-3 or (np.abs(self.x) > 1e300).any():  # a spike, or an overflow
                    break
                sloping = -(steps[curved] @ slope[curved]) > 100 * gain
                if sloping or (curvature[~curved] > bend / 10).any():
                    return self.ended("rough")
                return self.judge(axes[curved] / np.sqrt(curvature[curved, None]), axes[~curved])
        return self.ended("failed")

    def judge(self, root: np.ndarray, flat: np.ndarray) -> Optimum:
        """The result where the covariance is root'root, and f has no curvature along `flat`."""
        if (self.lengths(flat) < 1e-4).any():  # there was no room to measure any
            return self.ended("failed")
        for axis in flat:
            if abs(self.f(self.x + 1e-4 * axis) - self.value) > max(1e-6, 1e3 * self.noise(axis)):
                return self.ended("rough")
        shares = np.abs(flat / self.scales) / self.lengths(flat)[:, None]
        undetermined = (shares > 1e-3).any(axis=0)
        return replace(self.ended("verified"), covariance=root.T @ root, undetermined=undetermined)

    def ended(self, status: Status) -> Optimum:
        k = len(self.x)
        unknown, none = np.full((k, k), np.nan), np.zeros(k, bool)
        return Optimum(self.x, self.value, status, unknown, self.on_bound(), none, self.scales)
