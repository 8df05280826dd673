"""How much each row moves the fit, in closed form."""

from operator import add
from typing import Any

import numpy as np
import polars as pl

from betahat.analysis.same_rows import require_fit
from betahat.display import Result
from betahat.errors import BetahatError
from betahat.formula.chunk import Chunk
from betahat.memory import require_memory
from betahat.models.fit import frame
from betahat.models.linear.lm import LinearFit
from betahat.models.linear.residuals import RowStatistics
from betahat.numerics.block import Array

MOST_HAT_ROWS = 10_000


def influence(fit: Any) -> Result:
    """For each row used: leverage, Cook's distance, DFFITS, the covariance ratio, and DFBETAS,
    the change that it makes in each coefficient, in standard errors."""
    fit = require_fit(fit, LinearFit, "influence")
    rows, solution = fit.require_rows("influence()"), fit.solution
    require_memory(fit.nobs * (len(solution.kept) + 5), "influence()", "augment() needs less.")
    names = [f"dfbetas_{fit.design.names[j]}" for j in solution.kept]
    contrasts = solution.whitened_coefficients
    contrasts = contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True)
    pulls = solution.widened(solution.inverse @ contrasts.T)

    def table(chunk: Chunk) -> list[pl.DataFrame]:
        found = RowStatistics(solution, chunk)
        weights = 1 if chunk.weights is None else chunk.weights
        betas = found.centred.times(pulls).T * np.sqrt(weights)
        # A row of leverage 1 fixes some coefficients alone, and does not move the others.
        alone = np.flatnonzero(found.hat == 1)
        own = abs(betas[:, alone]) > 1e-9
        betas *= found.student_resid / np.sqrt(found.rest)
        betas[:, alone] = np.where(own, np.nan, 0)
        columns = {n: getattr(found, n) for n in ("row", "hat", "cooks_d", "dffits", "cov_ratio")}
        return [frame(columns | dict(zip(names, betas)))]

    return Result("Influence of each row", pl.concat(rows.fold(table, add)), fit.notes)


def hat_matrix(fit: Any) -> Array:
    """The n-by-n matrix that turns the response of the rows used into their fitted values."""
    fit = require_fit(fit, LinearFit, "hat_matrix")
    if fit.nobs > MOST_HAT_ROWS:
        raise BetahatError(
            f"The hat matrix is given for up to {MOST_HAT_ROWS:,} rows, not {fit.nobs:,}. "
            "augment() has its diagonal."
        )
    require_memory(fit.nobs**2, "The hat matrix", "augment() has its diagonal.")
    chunk = fit.require_rows("hat_matrix()").whole()
    whitened = RowStatistics(fit.solution, chunk).whitened.rows
    return whitened @ (whitened.T if chunk.weights is None else whitened.T * chunk.weights)
