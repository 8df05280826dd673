"""Every group's least-squares solution from its triangle, wherever that is beyond doubt.

`numerics.solution` decides close calls: a column on the edge of being aliased, a fit on the edge
of being perfect, digits that only refinement would save. Here such a group is only marked.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.by_group.triangles import Triangles, add_rows
from betahat.numerics.rank import ALIASED, FRAGILE, Rounding
from betahat.numerics.root import EPSILON

_TOLERANCE = 1e-12  # the error allowed in an estimate, against it or its standard error
_FEW_CELLS = 20_000  # of a group's Z: only so few would be refined


@dataclass(frozen=True)
class Solutions:
    """The last axis of each array is the group. The others follow Z's columns before y, and hold
    zeros for a column that is not `kept`."""

    kept: Array
    center: Array  # with y's
    inverse: Array  # of R
    effects: Array  # Q'y
    aliased: Array  # Q' times each column that is wanted but not kept
    slack: Array  # how far such a column may be from that, in a row that the fit determines
    rss: Array  # zero where the residuals are only rounding error
    count: Array
    weight: Array
    doubtful: Array

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls, triangles: Triangles, count: Array, wanted: Array, centred: bool, rounding: Rounding
    ) -> "Solutions":
        """Of the `wanted` columns of each group. The triangles may not be used again."""
        uppers, center = np.require(triangles.uppers, requirements=["W"]), triangles.shifts.T.copy()
        upper = uppers.transpose(1, 2, 0).copy()
        weight, mean = upper[0, 0] ** 2, center + upper[0] / upper[0, 0]
        spread = np.sqrt(np.einsum("ijg,ijg->jg", upper[1:], upper[1:]))
        mean[0] = 1
        size = np.sqrt(spread**2 + weight * mean**2)
        if not centred:
            upper[0] += upper[0, 0] * center
            uppers[:, 0], center = upper[0].T, 0 * center
        length = np.sqrt(spread**2 + upper[0] ** 2)

        share = 0.1 * ALIASED if (rounding.share == ALIASED).all() else 1e-13
        kept, changed = _independent(uppers, wanted, share * spread + EPSILON * length / 2)
        upper = uppers.transpose(1, 2, 0).copy() if changed else upper
        inverse, effects = _inverse(upper[:-1, :-1], kept), upper[:-1, -1]
        slopes, residual = np.einsum("ijg,jg->ig", inverse, effects), upper[-1, -1]
        parts, stored = abs(slopes[int(centred) :]), np.maximum(rounding.stored, EPSILON)[:, None]
        noise = EPSILON * (4 * size[-1] + np.sum(parts * size[int(centred) : -1], axis=0))
        perfect = (residual <= noise / 2) | (kept.sum(axis=0) == count)
        found = cls(
            kept,
            center,
            inverse,
            effects,
            upper[:-1, :-1] * (wanted & ~kept),
            (FRAGILE * spread + 10 * stored * size)[:-1] / weight**0.5,
            np.where(perfect, 0, residual**2),
            count,
            weight,
            np.zeros(len(count), bool),
        )

        # Each test is of what is beyond doubt, so that a NaN fails it.
        moved = np.sqrt(np.sum((slopes * length[:-1]) ** 2, axis=0) + length[-1] ** 2)
        errors = np.einsum("ig,ijg->jg", (stored * size + FRAGILE / 5 * length)[:-1], abs(inverse))
        typical = abs(center) + abs(mean) + spread / weight**0.5
        tests = [
            (kept.sum(axis=0) > 0) & (kept.sum(axis=0) <= count),
            ((typical < 1e130) & ((typical > 1e-130) | (typical == 0))).all(axis=0),
            (errors < 0.1).all(axis=0),
            perfect | (residual > 100 * noise + 2e-5 * moved),
            (spread[-1] == 0) | (spread[-1] > 100 * noise),
            (length <= 1e4 * spread).all(axis=0, where=spread > 0) | (not centred),
            found._has_every_digit(length, moved) | (count * len(size) > _FEW_CELLS),
        ]
        found.doubtful[:] = ~np.all(tests, axis=0)
        return found

    def _has_every_digit(self, length: Array, moved: Array) -> Array:
        """Errors in the columns move the fitted values, and tilt the residuals into them."""
        tilted = self.rss * np.einsum("ig,ijg,ijg->jg", length[:-1] ** 2, *[self.inverse] * 2)
        error = np.einsum("ijg,ijg,jg->ig", *[self.contrasts] * 2, moved**2 + tilted)
        scale = np.fmax(self.estimates**2, self.variances())
        return ~(error * (EPSILON / _TOLERANCE) ** 2 > scale).any(axis=0)

    @cached_property
    def df_residual(self) -> Array:
        return self.count - self.kept.sum(axis=0)

    @cached_property
    def variance(self) -> Array:
        return self.rss / np.where(self.df_residual > 0, self.df_residual, np.nan)

    @cached_property
    def contrasts(self) -> Array:
        """A whitened contrast for each estimate."""
        rows = self.inverse.copy()
        rows[0] -= np.einsum("ig,ijg->jg", self.center[:-1], self.inverse)
        return rows

    @cached_property
    def slopes(self) -> Array:
        """About the center."""
        return np.einsum("ijg,jg->ig", self.inverse, self.effects)

    @cached_property
    def estimates(self) -> Array:
        """About zero; NaN where there is none."""
        estimates = self.slopes.copy()
        estimates[0] += self.center[-1] - np.sum(self.center[:-1] * self.slopes, axis=0)
        return np.where(self.kept, estimates + 0.0, np.nan)

    def variances(self, meat: Array | None = None) -> Array:
        """Of the estimates: classical, or from the covariance of the `effects`."""
        rows = self.contrasts
        if meat is None:
            variances = np.einsum("ijg,ijg->ig", rows, rows) * self.variance
        else:
            variances = np.einsum("ijg,jkg,ikg->ig", rows, meat, rows)
        return np.where(self.kept, variances, np.nan)

    def centred(self, codes: Array, columns: Array) -> Array:
        """`columns` has a row for each column of Z, and `codes` says whose its values are."""
        return columns - self.center.take(codes, axis=1)

    def explained(self, codes: Array, centred: Array) -> Array:
        """The fitted values, less y's center."""
        return np.einsum("in,in->n", centred[:-1], self.slopes.take(codes, axis=1))

    def residuals(self, codes: Array, centred: Array) -> Array:
        return centred[-1] - self.explained(codes, centred)

    def whitened(self, codes: Array, centred: Array) -> Array:
        return times(centred[:-1], self.inverse, codes)

    def undetermined(self, codes: Array, centred: Array, wanted: Array) -> Array:
        """The rows whose prediction would depend on which columns were aliased."""
        aliased = (wanted & ~self.kept).take(codes, axis=1)
        if not aliased.any():
            return np.zeros(len(codes), bool)
        departure = centred[:-1] - times(self.whitened(codes, centred), self.aliased, codes)
        return np.any(aliased & (abs(departure) > self.slack.take(codes, axis=1)), axis=0)


def times(columns: Array, matrices: Array, codes: Array) -> Array:
    """Each row, which `columns` holds as a column, times its own group's matrix."""
    product = np.zeros_like(columns)
    for column, row in zip(columns, matrices):
        product += column * row.take(codes, axis=1)
    return product


def _independent(uppers: Array, wanted: Array, negligible: Array) -> tuple[Array, bool]:
    """Which columns are kept; and whether the row of any other was handed to the later ones."""
    kept, changed = wanted.copy(), False
    for j in range(len(wanted)):
        pivots = uppers[:, j, j]
        kept[j] &= ~(pivots <= negligible[j])
        if len(groups := np.flatnonzero(~kept[j] & (pivots != 0))):
            rows, changed = uppers[groups, j], True
            rows[:, j] = uppers[groups, j] = 0
            add_rows(uppers, groups, np.arange(1, len(groups) + 1), rows)
    return kept, changed


def _inverse(upper: Array, kept: Array) -> Array:
    inverse = np.zeros_like(upper)
    for i in reversed(range(len(upper))):
        own = inverse[i, i] = np.where(kept[i], 1 / upper[i, i], 0)
        later = slice(i + 1, None)
        inverse[i, later] = -own * np.einsum("kg,kjg->jg", upper[i, later], inverse[later, later])
    return inverse
