"""Orthogonal polynomials and splines: learning their constants, and evaluating them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from betahat.numerics.block import Array


@dataclass(frozen=True)
class Recurrence:
    """The orthonormal polynomials of some values: x p[j] = b[j] p[j+1] + a[j] p[j] + b[j-1] p[j-1].

    x is measured from `origin`. `b` is short when there are too few distinct values.
    """

    count: float
    origin: float
    a: Array
    b: Array

    @classmethod
    def of(cls, values: Array, degree: int) -> "Recurrence":
        origin = float(values.mean())
        return _lanczos(origin, values - origin, np.ones(len(values)), degree)

    def merge(self, other: "Recurrence", degree: int) -> "Recurrence":
        """A few Gauss points have the same moments as each side's values (Golub, Welsch 1969)."""
        points, weights = [], []
        for side in (self, other):
            nodes, vectors = np.linalg.eigh(np.diag(side.a) + np.diag(side.b, -1))
            points.append(nodes + (side.origin - self.origin))
            weights.append(side.count * vectors[0] ** 2)
        return _lanczos(self.origin, np.concatenate(points), np.concatenate(weights), degree)

    @property
    def mean(self) -> float:
        return self.origin + float(self.a[0])

    def variance(self, center: float) -> float:
        """The sum of squares about `center`, over one less than the count."""
        count = round(self.count)
        squares = np.sum(self.b[:1] ** 2) + np.square(self.mean - center)
        return float(squares * count / max(count - 1, 1))


def _lanczos(origin: float, points: Array, weights: Array, degree: int) -> Recurrence:
    count = float(weights.sum())
    basis = np.empty((degree + 1, len(points)))
    basis[0] = np.sqrt(weights / count)
    a, b = [], []
    for j in range(degree + 1):
        step = points * basis[j]
        a.append(basis[j] @ step)
        if j == degree:
            break
        before = np.linalg.norm(step)
        for _ in range(2):
            step -= (basis[: j + 1] @ step) @ basis[: j + 1]
        if (length := np.linalg.norm(step)) <= 1e-12 * before:
            break
        b.append(length)
        basis[j + 1] = step / length
    return Recurrence(count, origin, np.array(a), np.array(b))


def polynomials(
    x: Array,
    count: float,
    center: float,
    alpha: Sequence[float],
    beta: Sequence[float],
    slopes: bool = False,
) -> Array:
    """Columns of degree 1 and up, each of length 1 over the values they were learned from."""
    if slopes:  # a step in the imaginary direction has no rounding error
        step = 1e-20 * beta[-1]
        return polynomials(x + 1j * step, count, center, alpha, beta).imag / step
    x = x - center
    columns = np.empty((len(alpha) + 1, len(x)), x.dtype)
    columns[0] = count**-0.5
    for j in range(len(alpha)):
        earlier = beta[j - 1] * columns[j - 1] if j else 0
        columns[j + 1] = ((x - alpha[j]) * columns[j] - earlier) / beta[j]
    return columns[1:].T


def b_spline(x: Array, knots: Sequence[float], degree: int, slopes: bool = False) -> Array:
    """The B-splines but the first. Beyond the outer knots, the outer pieces go on."""
    from scipy.interpolate import BSpline

    padded = np.pad(knots, degree, mode="edge")
    splines = np.eye(len(knots) + degree - 1)[:, 1:].copy()
    return BSpline.construct_fast(padded, splines, degree)(x, nu=int(slopes))


def natural_spline(x: Array, knots: Sequence[float], slopes: bool = False) -> Array:
    """Cubic between the knots and straight beyond the outer two; zero at the first."""
    from scipy.interpolate import BSpline

    ends, padded = (knots[0], knots[-1]), np.pad(knots, 3, mode="edge")
    splines = np.eye(len(knots) + 2)[:, 1:].copy()
    curvature = BSpline.construct_fast(padded, splines, 3)(ends, nu=2)
    straight = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
    spline = BSpline.construct_fast(padded, splines @ straight, 3)
    inside = np.clip(x, *ends)
    if slopes:
        return spline(inside, nu=1)
    columns = spline(inside)
    if len(beyond := np.flatnonzero(x != inside)):
        columns[beyond] += (x - inside)[beyond, None] * spline(inside[beyond], nu=1)
    return columns
