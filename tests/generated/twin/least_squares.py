"""Least squares by Householder QR of the whole weighted matrix."""

from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from ..agreement import EPSILON, require

LEAST_TOLERANCE = 1e-9  # the manual's figure for least squares
MOST_TOLERANCE = 1e-4  # a case that can promise no more is not used


def length(a, axis=0):
    return np.linalg.norm(a, axis=axis)


class LeastSquares:
    """Of y on x. With `intercept`, x starts with the ones, and the other columns are centred.

    `single` marks columns that were stored as Float32. `tolerance` is the error, in standard
    errors, that rounding can cause: the first-order bound of Wedin (1973), with a margin of 30.
    """

    def __init__(self, x, y, weights, intercept, single=None):
        self.x, self.y, self.weights, self.intercept = x, y, weights, intercept
        self.single = np.full(x.shape[1], False) if single is None else single
        self.root = np.sqrt(weights)
        both = np.column_stack([x, y])
        means = np.average(both - both[0], axis=0, weights=weights) + both[0]
        self.spread = length((both - means) * self.root[:, None])
        self.size = length(both * self.root[:, None])
        self.center = np.append(0, means[1:]) if intercept else 0 * means
        self.centred = (both - self.center) * self.root[:, None]

        self.faint = []  # dependent columns of which more than rounding is left
        self.kept = self._independent()
        self.q, self.r = np.linalg.qr(self.centred[:, self.kept])
        self.effects = self.q.T @ self.centred[:, -1]
        self.weighted_resid = self.centred[:, -1] - self.q @ self.effects
        self.resid = self.weighted_resid / self.root
        self.rss = self.weighted_resid @ self.weighted_resid
        self.n, self.rank = self.q.shape
        self.df = self.n - self.rank

    def _independent(self):
        """In order, the columns that earlier ones do not explain. A close call is unsuitable."""
        columns = np.linalg.qr(self.centred[:, :-1], mode="r")
        kept, basis, inverse = [], columns[:, :0], np.zeros((0, 0))
        for j, column in enumerate(columns.T):
            rest = column - basis @ (basis.T @ column)
            rest -= basis @ (basis.T @ rest)
            mix, left = np.append(-inverse @ (basis.T @ column), 1), length(rest)
            parts, spread = abs(mix) * self.size[[*kept, j]], self.spread[j]
            rounding = 10 * EPSILON * parts.sum()
            stored = 1e-7 * parts[self.single[[*kept, j]]].sum()
            if left <= max(1e-10 * spread, rounding, stored if self.single[j] else 0):
                require(left <= 1e-6 * length(column) or spread <= 4 * EPSILON * self.size[j])
                self.faint += [j] if left > max(rounding, stored) else []
                continue
            require(left > max(10 * rounding, 10 * stored, min(2e-6 * spread, 1e-8 * parts.sum())))
            kept.append(j)
            basis = np.column_stack([basis, rest / left])
            inverse = np.column_stack([np.pad(inverse, ((0, 1), (0, 0))), mix / left])
        return np.array(kept, int)

    def on(self, columns):
        """The fit on some of the columns, of which the first must be any intercept."""
        chosen = self.x[:, columns]
        return LeastSquares(chosen, self.y, self.weights, self.intercept, self.single[columns])

    @cached_property
    def condition(self):
        return np.linalg.cond(self.r / length(self.r)) if self.rank else 1.0

    @cached_property
    def parts(self):
        """The sum of the lengths of y and of the terms that explain it."""
        slopes = solve_triangular(self.r, self.effects)
        return length(self.centred[:, -1]) + abs(slopes) @ length(self.r)

    @cached_property
    def sigma(self):
        """Residuals within the rounding of the stored values cannot be told from a perfect fit."""
        sizes = self.size[-1] + abs(solve_triangular(self.r, self.effects)) @ self.size[self.kept]
        require(self.df and np.sqrt(self.rss) > 10 * EPSILON * sizes)
        return np.sqrt(self.rss / self.df)

    @cached_property
    def tolerance(self):
        # The manual allows cross-products, which square the condition, while they lose under 1e-11.
        lost = min(30 * EPSILON * self.condition**2, 1e-11) * length(self.centred[:, -1])
        bound = self.condition * np.sqrt(self.n) + (self.parts + self.size[-1]) / self.sigma
        tolerance = LEAST_TOLERANCE + 30 * EPSILON * bound + lost / self.sigma
        require(tolerance < MOST_TOLERANCE)
        return tolerance

    @cached_property
    def hat(self):
        hat = np.sum(self.q**2, axis=1)
        require(not ((hat > 1 - 1e-7) & (hat < 1 - 1e-13)).any())
        return np.where(hat > 1 - 1e-13, 1, hat)

    def _centred(self, rows):
        return rows - rows[:, :1] * self.center[:-1]

    def contrasts(self, rows):
        """Combinations of the coefficients, as combinations of Q'y."""
        chosen = self._centred(rows)[:, self.kept]
        return solve_triangular(self.r, chosen.T, trans="T", check_finite=False).T

    def estimates(self, rows):
        return self.contrasts(rows) @ self.effects + rows[:, 0] * self.center[-1]

    @cached_property
    def coefficients(self):
        """The combination that is each coefficient; NaN for an aliased one."""
        rows = np.eye(self.x.shape[1])
        rows[~np.isin(np.arange(len(rows)), self.kept)] = np.nan
        return rows

    def estimable(self, rows):
        """Whether each combination keeps to the dependencies that the data's rows have, and
        whether that is too close to call."""
        aliased = np.setdiff1d(np.arange(self.x.shape[1]), self.kept)
        along = self.q.T @ self.centred[:, aliased]
        whitened = self.contrasts(rows)
        departure = abs(self._centred(rows)[:, aliased] - whitened @ along)
        mix = abs(solve_triangular(self.r, along))
        sizes = self.size[aliased] + self.size[self.kept] @ mix
        left = length(self.centred[:, aliased] - self.q @ along) + 10 * EPSILON * sizes
        with np.errstate(all="ignore"):
            ratio = np.nan_to_num(departure / np.outer(length(whitened, 1), left))
        # R lets a row depart by 1e-6 of a column's size. Beside nearly dependent columns, rounding
        # alone can do more than that.
        deviations = self.spread[aliased] / length(self.root)
        doubtful = ((ratio > 10) | (departure > 1e-7 * deviations)).any(axis=1)
        outside = ((ratio > 1e4) & (departure > 1e-5 * deviations)).any(axis=1)
        return ~outside, doubtful & ~outside
