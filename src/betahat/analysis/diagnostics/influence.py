"""How much each row moves the fit, in closed form."""

from operator import add

import numpy as np
import polars as pl

from betahat.display import Result
from betahat.errors import BetahatError
from betahat.memory import require_memory
from betahat.models.fit import Fit, as_fit
from betahat.models.row_values import RowStatistics
from betahat.models.tables import frame
from betahat.numerics.block import Array
from betahat.numerics.solution import Solution

MOST_HAT_ROWS = 10_000


def influence(fit: Fit) -> Result:
    """For each row used: leverage, Cook's distance, DFFITS, the covariance ratio, and DFBETAS,
    the change that it makes in each coefficient, in standard errors.

    - `fit`: a fit from `lm`, with its rows.

    Returns a `Result` with a row for each row used.

    >>> bh.influence(bh.lm("mpg ~ wt", cars)).tidy()["cooks_d"].arg_max()
    16
    """
    fit = as_fit(fit, "influence()")
    solution = fit.require_leverage("influence()")
    require_memory(fit.nobs * (len(solution.kept) + 5), "influence()", "augment() needs less.")
    names = [f"dfbetas_{fit.design.names[j]}" for j in solution.kept]
    pulls = coefficient_pulls(solution)

    def table(found: RowStatistics) -> list[pl.DataFrame]:
        weights = 1 if found.chunk.weights is None else found.chunk.weights
        betas = found.centred.times(pulls).T * np.sqrt(weights)
        # A row of leverage 1 fixes some coefficients alone, and does not move the others.
        alone = np.flatnonzero(found.hat == 1)
        own = abs(betas[:, alone]) > 1e-9
        betas *= found.student_resid / np.sqrt(found.rest)
        betas[:, alone] = np.where(own, np.nan, 0)
        columns = {n: getattr(found, n) for n in ("row", "hat", "cooks_d", "dffits", "cov_ratio")}
        return [frame(columns | dict(zip(names, betas)))]

    return Result(
        "Influence of each row", pl.concat(fit.fold_rows("influence()", table, add)), fit.notes
    )


def coefficient_pulls(solution: Solution) -> Array:
    """A centred row of Z times these is its pull on each kept coefficient, in standard errors."""
    contrasts = solution.whitened_coefficients
    contrasts = contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True)
    return solution.widened(solution.inverse @ contrasts.T)


def hat_matrix(fit: Fit) -> Array:
    """The n-by-n matrix that turns the response of the rows used into their fitted values.

    - `fit`: a fit from `lm`, of up to 10,000 rows.

    Returns a NumPy array.

    >>> round(float(bh.hat_matrix(bh.lm("mpg ~ wt", cars)).trace()), 9)
    2.0
    """
    fit = as_fit(fit, "hat_matrix()")
    fit.require_leverage("hat_matrix()")
    if fit.nobs > MOST_HAT_ROWS:
        raise BetahatError(
            f"The hat matrix is given for up to {MOST_HAT_ROWS:,} rows, not {fit.nobs:,}. "
            "augment() has its diagonal."
        )
    require_memory(fit.nobs**2, "The hat matrix", "augment() has its diagonal.")
    chunk = fit.require_rows("hat_matrix()").whole()
    whitened = fit.require_row_values().of(chunk).whitened.rows
    return whitened @ (whitened.T if chunk.weights is None else whitened.T * chunk.weights)
