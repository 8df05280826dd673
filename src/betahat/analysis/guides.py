"""The numbers that only plots need: their scales, and the lines that guide the eye."""

from dataclasses import replace
from typing import Any

import numpy as np

from betahat.models.fit import CoefficientFit
from betahat.models.linear.lm import LinearFit
from betahat.models.penalised.fit import PenalisedFit
from betahat.numerics.block import Array


def column_sds(fit: Any) -> dict[str, float]:
    """Of each term that varies, weighted and with divisor n. Empty where they are not known."""
    if isinstance(fit, CoefficientFit):
        root = fit.solution.root
        sds = root.spread[1:-1] / root.weight**0.5
    elif isinstance(fit, PenalisedFit) and fit.training:
        centred = replace(fit.penalty, intercept=True, factors=np.ones(len(fit.penalty.factors)))
        units = fit.training.data.problem(centred, None).unit[:-1]
        sds = 1 / np.where(units > 0, units, np.inf)
    else:
        return {}
    return {name: sd for name, sd in zip(fit.design.names[1:], sds.tolist()) if sd}


def baseline(fit: LinearFit) -> float:
    """What the total sum of squares is about: the response's mean, or without an intercept 0."""
    root = fit.solution.root
    return root.center[-1] + root.matrix[0, -1] / root.matrix[0, 0] if fit.design.intercept else 0


def cooks_contour(fit: LinearFit, distance: float, hat: Array) -> Array:
    """The standardised residual that has this Cook's distance, at each leverage."""
    return np.sqrt(distance * len(fit.solution.kept) * (1 - hat) / hat)


def smooth(x: Array, y: Array) -> tuple[Array, Array]:
    """A trend through the points: Cleveland's (1979) local lines, without the robust rounds."""
    present = np.isfinite(x + y)
    x, y = x[present], y[present]
    if len(x) < 10:
        return x[:0], y[:0]
    at = np.quantile(x, np.linspace(0.005, 0.995, 30))
    gaps = x - at[:, None]
    reach = np.quantile(abs(gaps), 2 / 3, axis=1, keepdims=True)
    weights = np.clip(1 - (abs(gaps) / np.where(reach > 0, reach * 1.001, 1)) ** 3, 0, 1) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    centres = (weights * gaps).sum(axis=1)
    gaps -= centres[:, None]
    spreads = (weights * gaps**2).sum(axis=1)
    slopes = (weights * gaps) @ y / np.where(spreads > 1e-12 * reach[:, 0] ** 2, spreads, np.inf)
    return at, weights @ y - slopes * centres
