"""The groups that `lm` fits one by one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.errors import BetahatError
from betahat.models.by_group.grouped import Grouped
from betahat.models.linear.lm import LeastSquares, LinearFit
from betahat.numerics.block import Array
from betahat.numerics.parallel import one_blas_thread
from betahat.progress import progress


@dataclass(frozen=True)
class Outcome:
    """What the tables need of one group's fit, which is not kept: it would hold its rows."""

    terms: list[str]
    coefficients: Array  # three rows: the estimates, their errors and their degrees of freedom
    statistics: dict[str, Any]  # of `glance`
    has_own_notes: bool

    @classmethod
    def of(cls, fit: LinearFit) -> "Outcome":
        inference, rows = fit.inference, fit.require_rows("lm_by()")
        each = fit.predictor.estimates, inference.std_errors, inference.coefficient_df
        coefficients = np.array([fit.by_term(own) for own in np.broadcast_arrays(*each)])
        more = {
            "mae": fit.residual_summary.mae,
            "nobs": fit.nobs,
            "vcov": inference.covariance.kind,
        }
        return cls(fit.terms, coefficients, fit.statistics() | more, fit.notes != rows.all_notes())


def each_fit(
    grouped: Grouped, estimator: LeastSquares, groups: Array
) -> Iterator[tuple[int, LinearFit | str]]:
    """Each of these groups, with its fit or the reason that it has none."""
    with progress("Fitting", len(groups), "groups") as advance, one_blas_thread():
        for group, source in grouped.sources(groups):
            fit: LinearFit | str
            try:
                fit = estimator.fit(grouped.rows_of(group, source))
            except BetahatError as error:
                fit = str(error)
            yield group, fit
            advance(1)
