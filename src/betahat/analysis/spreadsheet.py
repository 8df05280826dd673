"""The numbers that only a workbook needs: Excel's rows of output, and a fit as plain sums."""

from typing import Any, NamedTuple

import numpy as np

from betahat.analysis.diagnostics.row_sample import RowSample
from betahat.analysis.traits import chosen_point
from betahat.models.fit import CoefficientFit
from betahat.models.linear.lm import LinearFit
from betahat.numerics.block import Array


def residual_output(fit: LinearFit, sample: RowSample) -> list[Array]:
    """Observation (from 1), prediction, residual, and Excel's standard residual, not R's."""
    rss, n = fit.solution.rss, fit.nobs
    unit = (rss / (n - 1)) ** 0.5 if rss and n > 1 else np.nan
    return [sample["row"] + 1, sample["fitted"], sample["resid"], sample["weighted"] / unit]


def probability_output(sample: RowSample) -> list[Array]:
    """Percentiles, and the sorted response."""
    ordered = np.sort(sample["observed"][sample["drawn"]])
    return [100 * (np.arange(len(ordered)) + 0.5) / len(ordered), ordered]


class PlainForm(NamedTuple):
    """A fit as sums of products, for a spreadsheet. With z a row of [1, X] less `center`, the
    prediction is `base` + z @ `slopes`, and its variance the sum of the squares of z @ `spread`.
    Aliasing leaves it undetermined where |z @ `nulls`| exceeds `slack`."""

    center: Array
    base: float
    slopes: Array
    spread: Array | None
    nulls: Array
    slack: Array

    @classmethod
    def of(cls, fit: Any) -> "PlainForm":
        size = len(fit.design.names)
        if not isinstance(fit, CoefficientFit):
            point, (center, slopes) = chosen_point(fit), np.zeros((2, size))
            center[point.columns + 1], slopes[point.columns + 1] = point.origin, point.slopes[0]
            return cls(center, point.level[0], slopes, None, np.zeros((size, 0)), np.zeros(0))
        solution, covariance, spread = fit.solution, fit.covariance, None
        meat = (
            np.eye(len(solution.kept)) * covariance.variance
            if covariance.meat is None
            else covariance.meat
        )
        if covariance.blind is None and np.isfinite(meat).all():
            values, vectors = np.linalg.eigh(meat)
            spread = solution.widened(solution.inverse @ vectors * values.clip(0) ** 0.5)[:-1]
        center, slopes = solution.root.center, solution.widened(solution.centred)
        return cls(
            center[:-1], center[-1], slopes[:-1], spread, solution.nulls[:-1], solution.slack
        )
