"""The two-sided p-value of Durbin and Watson's statistic."""

import numpy as np
from scipy import special

from betahat.numerics.block import Array

EXACT_ROWS = 100


def durbin_watson_p(statistic: float, n: int, basis: Array | None) -> float:
    """`basis` is orthonormal and spans X. Without it, X is taken to be narrow beside n."""
    if basis is None:
        return float(2 * special.ndtr(-abs(statistic - 2) * n**0.5 / 2))
    df = n - basis.shape[1]
    if n < EXACT_ROWS:
        steps = np.diff(np.linalg.qr(basis, mode="complete")[0][:, n - df :], axis=0)
        weights = np.linalg.eigvalsh(steps.T @ steps) - statistic
        return min(2 * _below_zero(weights if weights.sum() > 0 else -weights), 1)
    steps = np.diff(basis, axis=0)
    inner, bends = steps.T @ steps, np.diff(steps, axis=0, prepend=0, append=0)
    mean = (2 * (n - 1) - inner.trace()) / df
    squares = 2 * (3 * n - 4) - 2 * np.sum(bends**2) + np.sum(inner**2)
    variance = 2 * (squares - df * mean**2) / (df * (df + 2))
    return float(2 * special.ndtr(-abs(statistic - mean) / variance**0.5))


def _below_zero(weights: Array) -> float:
    """The smaller of the chances that a weighted sum of χ²₁ variables is below or above zero.

    The moment generating function is inverted along the vertical line through its saddle point,
    where nothing cancels, so that a tiny chance keeps its digits.
    """
    if weights.min() >= 0:
        return 0.0
    trials = special.expit(np.linspace(-12, 12, 200)) / (2 * weights.min())
    heights = -0.5 * np.log1p(-2 * np.outer(trials, weights)).sum(axis=1) - np.log(-trials)
    saddle = trials[heights.argmin()]
    step = 0.05
    t = np.exp(np.arange(-30, 30, step)) * -saddle  # the trapezoid rule, on a log scale
    points = saddle + 1j * t
    values = np.exp(-0.5 * np.log(1 - 2 * np.outer(points, weights)).sum(axis=1)) / points
    chance = float(-step * (values.real @ t) / np.pi)
    return min(chance, 1 - chance)
