"""A smooth trend through points."""

import numpy as np

from betahat.numerics.block import Array

_GROUPS = 250


def smooth(x: Array, y: Array) -> tuple[Array, Array]:
    """A trend through the points: Cleveland's (1979) local lines, without the robust rounds."""
    present = np.isfinite(x + y)
    x, y = x[present], y[present]
    if len(x) < 10:
        return x[:0], y[:0]
    at = np.quantile(x, np.linspace(0.005, 0.995, 30))
    if len(x) > 4 * _GROUPS:  # each line is of most of the points, so their neighbours' means serve
        order, starts = x.argsort(), np.arange(_GROUPS) * len(x) // _GROUPS
        x, y = (np.add.reduceat(v[order], starts) / np.diff(starts, append=len(v)) for v in (x, y))
    gaps = x - at[:, None]
    reach = np.quantile(abs(gaps), 2 / 3, axis=1, keepdims=True)
    weights = np.clip(1 - (abs(gaps) / np.where(reach > 0, reach * 1.001, 1)) ** 3, 0, 1) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    centres = (weights * gaps).sum(axis=1)
    gaps -= centres[:, None]
    spreads = (weights * gaps**2).sum(axis=1)
    slopes = (weights * gaps) @ y / np.where(spreads > 1e-12 * reach[:, 0] ** 2, spreads, np.inf)
    return at, weights @ y - slopes * centres
