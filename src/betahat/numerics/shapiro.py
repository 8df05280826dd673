"""The Shapiro-Wilk test, by Royston's (1992) approximations.

SciPy has it too, but importing `scipy.stats` takes longer than a whole analysis.
"""

import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import special

from betahat.numerics.block import Array

_END_CORRECTIONS = (
    (0, 0.221157, -0.147981, -2.071190, 4.434685, -2.706056),
    (0, 0.042981, -0.293762, -1.752461, 5.682633, -3.582633),
)


def shapiro_wilk(values: Array) -> tuple[float, float]:
    """W and its p-value, for 4 to 5,000 values; NaN if they are all the same."""
    n, x = len(values), np.sort(values - values.mean())
    if n < 4 or x[-1] - x[0] <= 1e-12 * abs(values[0]):
        return np.nan, np.nan
    scores = special.ndtri((np.arange(1, n + 1) - 0.375) / (n + 0.25))
    scores /= np.linalg.norm(scores)
    corrections = _END_CORRECTIONS[: 2 if n > 5 else 1]
    ends = np.array([polyval(n**-0.5, c) - scores[j] for j, c in enumerate(corrections)])
    middle = scores[len(ends) : -len(ends)]
    middle *= np.sqrt((1 - 2 * ends @ ends) / (middle @ middle))
    x /= np.linalg.norm(x)
    w = min(float(np.concatenate([-ends, middle, ends[::-1]]) @ x) ** 2, 1 - 1e-16)
    y = np.log1p(-w)
    if n < 12:
        y = -np.log(max(0.459 * n - 2.273 - y, 1e-300))
        mean = polyval(n, (0.5440, -0.39978, 0.025054, -0.0006714))
        log_sd = polyval(n, (1.3822, -0.77857, 0.062767, -0.0020322))
    else:
        mean = polyval(np.log(n), (-1.5861, -0.31082, -0.083751, 0.0038915))
        log_sd = polyval(np.log(n), (-0.4803, -0.082676, 0.0030302))
    return w, float(special.ndtr((mean - y) / np.exp(log_sd)))
