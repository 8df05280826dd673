"""Choosing between models: their statistics and prediction errors, on the same rows."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from betahat.analysis.arguments import flattened
from betahat.analysis.same_rows import require_same_rows
from betahat.display import Result
from betahat.errors import BetahatError, count
from betahat.models.fit import Fit, as_fit
from betahat.models.tables import frame

_COLUMNS = ("r_squared", "adj_r_squared", "rmse", "mae", "aic", "bic")


def compare(*fits: Fit | Sequence[Fit]) -> Result:
    """R², adjusted R², RMSE, MAE, AIC, BIC and the leave-one-out RMSE of each model.

    - `fits`: of the same data and response. They are refitted on their common rows.

    Returns a `Result` with a row for each model.

    >>> bh.compare(bh.lm("mpg ~ wt", cars), bh.lm("mpg ~ wt + hp", cars)).tidy()["aic"].arg_min()
    1
    """
    models, notes = on_common_rows(flattened(fits), "compare")
    glances = [fit.glance().row(0, named=True) for fit in models]
    table = model_columns(models)
    table |= {name: np.array([g.get(name) for g in glances], float) for name in _COLUMNS}
    table["loo_rmse"] = np.array([_leave_one_out(fit) ** 0.5 for fit in models])
    table["nobs"] = [fit.nobs for fit in models]
    notes.append(
        "RMSE, MAE and R² are of the rows fitted, and favour larger models. "
        "The leave-one-out RMSE is of each row when it is left out."
    )
    if len({fit.design.has_constant for fit in models}) > 1:
        notes.append("R² is uncentred without an intercept, and not comparable with the others.")
    return Result("Comparison of models (lower is better, except for R²)", frame(table), notes)


def model_columns(fits: Sequence[Fit]) -> dict[str, Any]:
    """The first columns of a table of models: the formula, and the method where that helps."""
    formulas, methods = [fit.formula for fit in fits], [fit.method for fit in fits]
    alike = len({*methods}) == 1 and len({*formulas}) == len(fits)
    return {"model": formulas} if alike else {"model": formulas, "method": methods}


def on_common_rows(given: Sequence[object], question: str) -> tuple[list[Fit], list[str]]:
    """The fits, each refitted if another lacks some of its rows, and a note that says which."""
    fits = [as_fit(fit, f"{question}()") for fit in given or [None]]
    every = [fit.response_rows(f"{question}()") for fit in fits]
    if len({rows.census.read for rows in every}) > 1:
        sizes = " and ".join(f"{rows.census.read:,}" for rows in every)
        raise BetahatError(f"The models were fitted to different data, of {sizes} rows.")
    given_sizes, refit = [fit.nobs for fit in fits], "A refit on the models' common rows"
    while True:  # with absorbed effects, leaving rows out can make others singletons
        left_out = reduce(np.union1d, [rows.left_out() for rows in every])
        if not (common := every[0].census.read - len(left_out)):
            raise BetahatError(f"{question}() needs rows that every model uses, and has none.")
        if all(fit.nobs == common for fit in fits):
            break
        fits = [
            fit
            if fit.nobs == common
            else fit.estimator.fit(fit.require_rows(refit).without(left_out))
            for fit in fits
        ]
        every = [fit.response_rows(question) for fit in fits]
    require_same_rows(every)
    note = f"All the figures are on the {count(common, 'row')} that every model can use"
    if refitted := sum(size != common for size in given_sizes):
        note += f"; {refitted} of the {len(fits)} had more, and were fitted again"
    return fits, [f"{note}."]


def _leave_one_out(fit: Fit) -> float:
    """The mean squared error; NaN where a row has leverage 1, or there is no closed form."""
    if (solution := fit.require_row_values().leverage) is None:
        return np.nan
    press = fit.fold_rows("compare()", lambda row: np.sum((row.weighted / row.rest) ** 2), np.add)
    return press / solution.root.weight
