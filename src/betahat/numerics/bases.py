"""Orthogonal polynomials and natural splines: learning their constants, and evaluating them."""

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

    def constants(self) -> Array:
        return np.concatenate([[round(self.count), self.origin], self.a[:-1], self.b])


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


def polynomials(x: Array, constants: Array) -> Array:
    """Columns of degree 1 and up, each of length 1 over the values they were learned from."""
    (count, origin), (a, b) = constants[:2], constants[2:].reshape(2, -1)
    x = x - origin
    columns = np.empty((len(a) + 1, len(x)), x.dtype)
    columns[0] = count**-0.5
    for j in range(len(a)):
        earlier = b[j - 1] * columns[j - 1] if j else 0
        columns[j + 1] = ((x - a[j]) * columns[j] - earlier) / b[j]
    return columns[1:].T


def natural_spline(x: Array, knots: Array, slopes: bool = False) -> Array:
    """Cubic between the knots and straight beyond the outer two; zero at the first."""
    from scipy.interpolate import BSpline

    ends = knots[[0, -1]]
    padded = np.concatenate([[ends[0]] * 3, knots, [ends[1]] * 3])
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
