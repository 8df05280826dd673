"""Tukey's adjustment, from the studentized range, for many statistics at once.

A pair's adjusted p-value is its own p-value times a ratio between 1 and the number of pairs. The
ratio is smooth, so it is tabulated, and the smallest p-values keep their digits.
"""

import math
from functools import lru_cache

import numpy as np
from scipy import special

from betahat.numerics.block import Array
from betahat.numerics.covariance import critical, tail

_STEP, _FARTHEST = 0.01, 17.0  # of the table in z; further out the ratio is the number of pairs
_TABULATED = 4000  # more statistics than this are interpolated among as many


def tukey_p(statistics: Array, means: int, df: Array | float) -> Array:
    """The chance that the largest |t| of all the pairs of this many means exceeds each of these."""
    t, each_df = np.broadcast_arrays(abs(statistics), df)
    p = 2 * tail(t, df)
    known = (p > 0) & (t > 0)
    if means < 3 or not known.any():
        return p
    t, each_df = t[known], each_df[known]
    if len(t) > _TABULATED and not np.ndim(df):
        grid, step = np.linspace(0, np.arcsinh(t.max()), _TABULATED, retstep=True)
        table = _log_ratios(np.sinh(grid), means, each_df[:_TABULATED])
        ratios = _interpolated(table, np.arcsinh(t) / step)
    else:
        ratios = _log_ratios(t, means, each_df)
    p[known] *= np.exp(ratios)
    return p.clip(max=1)


def tukey_critical(level: float, means: int, df: Array | float) -> Array:
    """The half-width, in standard errors, of intervals that all hold together at this level."""
    df = np.atleast_1d(df)
    low, high = critical(level, df), critical(1 - (1 - level) / max(math.comb(means, 2), 1), df)
    for _ in range(45):
        middle = np.sqrt(low * high)
        short = tukey_p(middle, means, df) > 1 - level
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return high


def _log_ratios(t: Array, means: int, df: Array) -> Array:
    """The ratio for a known sigma, averaged over s / sigma given that one pair exceeds t. The
    trapezoid rule in log s converges geometrically."""
    df = df.clip(max=1e13)
    reach = 45 / df
    left, right = reach + reach**0.5, np.log1p(2 * reach + 2 * reach**0.5) / 2
    nodes = int(((left + right) / np.minimum(0.03, 0.4 / df**0.5)).max()) + 2
    first, steps = -np.log1p(t**2 / df) / 2 - left, (left + right) / (nodes - 1)
    table, ratios = _normal_log_ratios(means), np.empty(len(t))
    for rows in np.array_split(np.arange(len(t)), 1 + len(t) * nodes // 2**16):
        log_s = first[rows, None] + steps[rows, None] * np.arange(nodes)
        z = t[rows, None] * np.exp(log_s)
        logs = df[rows, None] * (log_s - np.expm1(2 * log_s) / 2) + special.log_ndtr(-z)
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        known_sigma = np.exp(_interpolated(table, z.clip(max=_FARTHEST) / _STEP))
        ratios[rows] = np.average(known_sigma, axis=1, weights=weights)
    return np.log(ratios)


@lru_cache(64)
def _normal_log_ratios(means: int) -> Array:
    """At each step of z: the chance that the range of this many normal values exceeds z √2, over
    that chance for two values. The integral is over the largest value."""
    z = np.arange(0, _FARTHEST + _STEP / 2, _STEP)
    width, step = z[1:, None] * 2**0.5, 0.1
    largest = width / 2 + np.arange(-8.5, 8.5, step)
    below = special.ndtr(largest)
    density = means * np.exp(-(largest**2) / 2) / math.sqrt(2 * math.pi) * below ** (means - 1)
    far = special.ndtr(largest - width) / below  # the chance that another value is too far below
    some_far = -np.expm1(special.xlog1py(means - 1, -far))
    chances = np.append(1, step * (density * some_far).sum(axis=1))
    return np.log(chances / (2 * special.ndtr(-z)))


def _interpolated(table: Array, places: Array) -> Array:
    """By the cubic through the four nearest entries."""
    first = (places.astype(np.intp) - 1).clip(0, len(table) - 4)
    x = places - first
    a, b, c, d = (np.diff(table, order)[first] for order in range(4))
    return a + x * (b + (x - 1) / 2 * (c + (x - 2) / 3 * d))
