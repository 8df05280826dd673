"""Derivatives of a negative log-likelihood by differences, whatever the parameters' units.

A step is never a fixed size. It is stretched until the function bends by a set amount across it,
which makes it a fixed fraction of a standard error.
"""

import math
from collections.abc import Callable
from itertools import combinations

import numpy as np

Objective = Callable[[np.ndarray], float]  # infinite wherever the parameters are not allowed


def stretch(
    f: Objective,
    x: np.ndarray,
    value: float,
    axis: np.ndarray,
    bend: float,
    most: float,
    one_sided: bool = False,
) -> float:
    """The multiple of `axis`, up to `most`, across which f's second difference is about `bend`."""
    size, short, long = min(1.0, most), 0.0, math.inf
    for _ in range(100):
        ahead, other = f(x + size * axis), f(x + (2 if one_sided else -1) * size * axis)
        found = abs(value - 2 * ahead + other if one_sided else other - 2 * value + ahead)
        found = math.inf if math.isnan(found) else found
        if bend / 3 <= found <= 3 * bend or (found < bend and size == most):
            return size
        short, long = (size, long) if found < bend else (short, size)
        if long < 1.5 * short:
            break
        size = min(most, size * min(1e3, max(1e-3, math.sqrt(bend / max(found, 1e-300)))))
        if not 1.1 * short < size < long / 1.1 and short and long < math.inf:
            size = math.sqrt(short * long)
    return short or size


def derivatives(
    f: Objective, x: np.ndarray, value: float, axes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gradient and Hessian along the rows of `axes`, and an estimate of the Hessian's error.

    Two step sizes are combined by Richardson extrapolation. Every point used lies between the
    axes' ends, so it is allowed if they are.
    """

    def differences(h: float) -> tuple[np.ndarray, np.ndarray]:
        ahead, behind = (np.array([f(x + s * axis) - value for axis in axes]) for s in (h, -h))
        bends = ahead + behind
        hessian = np.diag(bends)
        for i, j in combinations(range(len(axes)), 2):
            step = h * (axes[i] + axes[j])
            both = (f(x + step) - value) + (f(x - step) - value)
            hessian[i, j] = hessian[j, i] = (both - bends[i] - bends[j]) / 2
        return (ahead - behind) / (2 * h), hessian / h**2

    (rough_gradient, rough_hessian), (gradient, hessian) = differences(0.5), differences(0.25)
    error = hessian - rough_hessian
    return gradient + (gradient - rough_gradient) / 3, hessian + error / 3, error
