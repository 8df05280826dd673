"""Quantile regression, solved exactly. The design must have orthonormal columns.

An interior-point method gets close (Portnoy and Koenker 1997), and simplex steps (Barrodale and
Roberts 1973) finish on a vertex: a fit through as many rows as there are columns. On large data
the interior-point method sees only a sample, and the simplex only the rows near the fit.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dger
from scipy.linalg.lapack import dgetrf, dpotrf, dpotrs
from scipy.special import ndtri

from betahat.errors import BetahatError
from betahat.numerics.block import Array
from betahat.numerics.columns import Columns
from betahat.progress import checkpoint

LEVEL = 1e-9  # a slope of the loss that is under this is rounding error


class Vertex(NamedTuple):
    """The fit of quantile `tau` that passes through the rows `basis`."""

    tau: float
    basis: Array
    edges: Array  # 1 or -1 where the fit can rise or fall at that row at no loss; otherwise 0
    residuals: Array  # exactly zero where they are only rounding error


class QuantileFitter:
    """Fits any quantile of y on the orthonormal columns of q."""

    def __init__(self, q: Columns, y: Array) -> None:
        self.q, self.y = q, y
        n, k = q.shape
        random = np.random.default_rng(0)
        leverage = q.squares()
        self.norms = np.sqrt(leverage) + 1e-300
        self.jitter = random.uniform(-1e-11, 1e-11, n)
        # The same, but large enough for the interior-point method to choose among tied rows.
        self.nudge = 1e9 * self.jitter * _typical(np.diff(np.sort(y[:: 1 + n // 4096])))
        self.size = max(200 * k, round(0.5 * (n * k) ** (2 / 3)))
        self.sample: Array | None = None
        if n > self.size * max(2, k / 10):  # with many columns, simplex steps outweigh the gain
            # Sampling by leverage keeps the rare levels of a factor in the sample.
            chance = np.minimum(1, self.size * (leverage / k + 1 / n) / 2)
            self.sample = np.flatnonzero(random.random(n) < chance)
            self.weights = self.size / n / chance[self.sample]

    def solve(self, tau: float) -> Vertex:
        q, y = self.q, self.y + self.nudge
        if self.sample is not None:
            q, y = q.take(self.sample, self.weights), y[self.sample] * self.weights
        start = self.y - self.q.unmixed().times(_interior_point(q.unmixed(), y, tau))
        vertex = self._vertex_from(start, tau, start + self.nudge)
        # The jitter is in proportion to the start's residuals, so after a poor one it is too large.
        distance = max(_typical(start), np.abs(start[vertex.basis]).max())
        if distance > 100 * _typical(vertex.residuals) > 0:
            return self._vertex_from(vertex.residuals, tau, vertex.residuals)
        return vertex

    def _vertex_from(self, start: Array, tau: float, guide: Array) -> Vertex:
        basis, edges = self._finish(start.copy(), tau, np.zeros(self.q.shape[1]), guide)
        b = np.linalg.solve(self.q.rows(basis), self.y[basis])
        residuals = self.y - self.q.times(b)
        residuals[np.abs(residuals) < 1e-13 * math.hypot(*b) * self.norms] = residuals[basis] = 0
        return Vertex(tau, basis, edges, residuals)

    def is_unique(self, vertex: Vertex) -> bool:
        """Tied rows may block the level edges, so tilt the loss along them and see what moves."""
        tau, basis, edges, residuals = vertex
        if not edges.any():
            return True
        tied = np.abs(residuals) <= 1e-9 * _typical(residuals)
        if np.count_nonzero(tied) == len(basis):
            return False
        guide = np.ones(len(tied))
        guide[basis] = 0
        tilted, _ = self._finish(residuals.copy(), tau, 1e-6 * edges @ self.q.rows(basis), guide)
        return bool(tied[tilted].all())

    def _finish(self, r: Array, tau: float, pull: Array, guide: Array) -> tuple[Array, Array]:
        """Go from the fit with residuals r, which are overwritten, to the best vertex. Rows where
        `guide` is nearest zero are tried first."""
        q = self.q
        # Ties would stall the simplex. The jitter only chooses among vertices: the coefficients
        # are computed from the true y.
        r += self.jitter * (np.abs(r) + _typical(r) + 1e-150)
        if self.sample is None:
            return _vertex(q, r, tau, pull, guide)
        rows, weights = self.sample, self.weights
        sample = q.take(rows, weights)
        basis = rows[_vertex(sample, r[rows] * weights, tau, 0 * pull, guide[rows])[0]]
        r -= q.times(np.linalg.solve(q.rows(basis), r[basis]))
        distance, above = np.abs(r) / self.norms, r > 0
        # Rows far from the fit count only by their side of it, so they are summed into one pull.
        total, size = pull + q.sums(tau - 1 + above), self.size
        near = np.zeros(len(r), bool)
        near[basis] = True
        while size < len(r) / 2:
            near |= distance <= np.quantile(distance[rows], size / len(r))
            for _ in range(4):
                band = np.flatnonzero(near)
                q_band = q.take(band)
                outside = total - q_band.sums(tau - 1 + above[band])
                found = _simplex(q_band, r[band], tau, outside, distance[band])
                if found is None:
                    break
                basis = band[found[0]]
                fitted = q.times(np.linalg.solve(q.rows(basis), r[basis]))
                crossed = ((r > fitted) != above) & ~near
                if not crossed.any():
                    return basis, found[1]
                if crossed.sum() > size:
                    break
                near |= crossed
            size *= 2
        return _vertex(q, r, tau, pull, distance)


def _typical(values: Array) -> float:
    """The median size of the values that are not zero, judged from a few thousand of them."""
    sizes = np.abs(values[:: 1 + len(values) // 4096])
    sizes = np.sort(sizes[sizes > 0])
    return float(sizes[len(sizes) // 2]) if len(sizes) else 0.0


def _interior_point(x: Columns, y: Array, tau: float) -> Array:
    """Nearly optimal coefficients, by Mehrotra's predictor-corrector method on the dual problem:

    maximise y'a subject to x'a = (1 - tau) x'1 and 0 <= a <= 1.
    """
    n, scale = len(y), _typical(y) or 1.0
    y = np.clip(y / scale, -1e6, 1e6)  # a wild value counts only by its sign, but would cost digits
    factor, failed = dpotrf(x.gram())
    b = np.zeros(x.shape[1]) if failed else dpotrs(factor, x.sums(y))[0]
    r = y - x.times(b)
    a, s = np.full(n, 1 - tau), np.full(n, tau)  # s = 1 - a
    over = np.maximum(r, 0) + 0.1 * np.abs(r).mean()
    under = over - r
    for _ in range(50):
        checkpoint()
        gap = a @ under + s @ over
        if gap <= 1e-6 * n * _typical(over - under) + 1e-13 * n:
            break
        under_a, over_s = under / a, over / s
        weights = 1 / (under_a + over_s)
        factor, failed = dpotrf(x.gram(weights).T, overwrite_a=True)
        if failed:
            break
        aim_a: Array | float = 0.0
        aim_s: Array | float = 0.0
        for predicting in (True, False):
            target = over - under + aim_a - aim_s
            db = dpotrs(factor, x.sums(weights * target))[0]
            da = weights * (target - x.times(db))
            d_under, d_over = aim_a - under - under_a * da, aim_s - over + over_s * da
            primal = 0.9995 / max(0.9995, -(da / a).min(), (da / s).max())
            dual = 0.9995 / max(0.9995, -(d_under / under).min(), -(d_over / over).min())
            next_a, next_s = a + primal * da, s - primal * da
            next_under, next_over = under + dual * d_under, over + dual * d_over
            if predicting:
                mu = (next_a @ next_under + next_s @ next_over) ** 3 / gap**2 / (2 * n)
                aim_a, aim_s = (mu - da * d_under) / a, (mu + da * d_over) / s
        a, s, under, over, b = next_a, next_s, next_under, next_over, b + dual * db
    return b * scale


def _vertex(x: Columns, r: Array, tau: float, pull: Array, guide: Array) -> tuple[Array, Array]:
    if found := _simplex(x, r, tau, pull, guide):
        return found
    raise BetahatError(
        "The quantile fit did not reach its solution. Drop predictors that are nearly collinear."
    )


def _first_corner(x: Columns, r: Array, guide: Array) -> tuple[Array, Array]:
    """Independent rows where `guide` is near zero, and their matrix. Where those leave a
    coefficient free, a stand-in, marked -1, holds it at zero."""
    k = x.shape[1]
    distance = np.abs(guide) / (_typical(guide) or 1.0)
    near = np.argpartition(distance, min(4 * k, len(r) - 1))[: 4 * k]
    # A fit through a wild value would round the other residuals away.
    near = near[(distance[near] <= 1) & (np.abs(r[near]) <= 1e3 * _typical(r))]
    rows = np.concatenate([x.rows(near), np.eye(k)])
    # Elimination takes the row with the largest entry, so these weights say which to prefer.
    lengths = np.linalg.norm(rows[:-k], axis=1) + 1e-300
    weights = np.append(1 / lengths / (distance[near] + 1e-4), np.full(k, 1e-2))
    order = np.arange(len(rows))
    for j, swap in enumerate(dgetrf(rows * weights[:, None])[1]):
        order[j], order[swap] = order[swap], order[j]
    return np.append(near, np.full(k, -1))[order[:k]], rows[order[:k]]


def _simplex(
    x: Columns, r: Array, tau: float, pull: Array, guide: Array
) -> tuple[Array, Array] | None:
    """Minimise the loss of r - x b, less pull'b, from near b = 0. None if there is no least value.

    Each step frees one row of the basis and follows that edge to its lowest point, across any
    number of rows. The first steps replace any stand-ins.
    """
    k = x.shape[1]
    basis, corner = _first_corner(x, r, guide)
    r = r - x.times(np.linalg.solve(corner, np.where(basis < 0, 0, r[basis])))
    signs = np.where(r > 0, tau, tau - 1)
    signs[basis[basis >= 0]] = 0
    for step in range(1000 + 200 * k):
        checkpoint()
        if step % (16 + k // 8) == 0:  # in between they are updated, which gathers rounding error
            inverse, total = np.linalg.inv(corner), pull + x.sums(signs)
        force = total @ inverse
        real = basis >= 0
        rise, fall = real * (1 - tau) - force, real * tau + force  # the loss's slope on each edge
        slopes = np.minimum(rise, fall)
        if real.all() and slopes.min() > -LEVEL:
            return basis, np.where(rise < fall, 1, -1) * (slopes < LEVEL)
        steepness = slopes / np.sqrt(np.einsum("ij,ij->j", inverse, inverse))
        j = np.argmin(np.where(real, np.inf, steepness) if not real.all() else steepness)
        side = 1 if rise[j] < fall[j] else -1
        rate = x.times(side * inverse[:, j])
        ahead = np.flatnonzero(signs * rate > 0)
        rates = np.abs(rate[ahead])
        # A row that moves by only rounding error depends on the rest of the basis.
        times = np.where(rates > 1e-11 * rates.max(initial=0), np.abs(r[ahead]) / rates, np.inf)
        passed = _until_level(times, rates, -slopes[j] - LEVEL / 2)
        if passed is None:
            return None
        r -= times[passed[-1]] * rate
        changed = np.append(basis[j : j + real[j]], ahead[passed])
        before, entering = signs[changed], changed[-1]
        signs[changed] = np.where(before == 0, tau - (side > 0), 2 * tau - 1 - before)
        basis[j], corner[j], signs[entering] = entering, x.rows(changed[-1:])[0], 0
        total += x.take(changed).sums(signs[changed] - before)
        pivots = corner[j] @ inverse
        column = inverse[:, j] / pivots[j]
        inverse = dger(-1.0, pivots, column, a=inverse.T, overwrite_a=True).T
        inverse[:, j] = column
    return None


def _until_level(times: Array, rates: Array, descent: float) -> Array | None:
    """The rows met in order of time until their rates add up to `descent`."""
    for most in (64, 4096, len(times)):
        first = (
            np.argpartition(times, most)[:most] if 4 * most < len(times) else np.arange(len(times))
        )
        first = first[np.argsort(times[first])]
        last = np.searchsorted(np.cumsum(rates[first]), descent)
        if last < len(first):
            return first[: last + 1] if times[first[last]] < np.inf else None
    return None


def sandwich(
    fitter: QuantileFitter, vertex: Vertex, below: Vertex, above: Vertex
) -> tuple[Array, Array, int]:
    """Hendricks and Koenker's (1992) covariance of the coefficients of q, or NaN; the rows of q
    with leverage 1, about which it says nothing; and the number of rows without a density.

    A row's density is estimated from the gap there between the fits to two nearby quantiles.
    """
    q, tau = fitter.q, vertex.tau
    low, high = (
        np.linalg.solve(q.rows(v.basis), vertex.residuals[v.basis]) for v in (below, above)
    )
    gaps, alone = q.times(high - low), fitter.norms > 1 - 1e-10
    positive = gaps > 1e-9 * math.hypot(*low, *high) * fitter.norms
    density = (above.tau - below.tau) / np.where(positive, gaps, np.inf)
    density[alone] = _typical(density)  # any value serves: these rows are orthogonal to the rest
    values, vectors = np.linalg.eigh(q.gram(density))
    if values[0] <= 1e-12 * values[-1]:
        values[:] = np.nan
    meat = tau * (1 - tau) * (vectors / values**2) @ vectors.T
    return meat, q.rows(np.flatnonzero(alone)), int((~positive).sum())


def bandwidth(tau: float, n: int) -> float:
    """Hall and Sheather's (1988), halved until tau plus or minus it is a quantile."""
    z = ndtri(tau)
    density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    h = (1.5 * ndtri(0.975) ** 2 * density**2 / (2 * z * z + 1) / n) ** (1 / 3)
    while h >= min(tau, 1 - tau):
        h /= 2
    return h
