"""Choosing between models: their statistics and prediction errors, on the same rows."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from betahat.analysis.same_rows import flattened, require_fit, require_same_rows
from betahat.display import Result
from betahat.errors import BetahatError, count
from betahat.formula.chunk import Chunk
from betahat.models.fit import Fit, frame
from betahat.models.folds import Folds, require_two
from betahat.models.linear.lm import LinearFit
from betahat.models.linear.residuals import RowStatistics
from betahat.numerics.block import Array, Projection

_COLUMNS = ("r_squared", "adj_r_squared", "rmse", "mae", "aic", "bic")


def compare(*fits: Any) -> Result:
    """R², adjusted R², RMSE, MAE, AIC, BIC and the leave-one-out RMSE of each model.

    The models must have the same data and response. They are refitted on their common rows.
    """
    models, notes = on_common_rows(flattened(fits), "compare")
    glances = [fit.glance().row(0, named=True) for fit in models]
    table: dict[str, Any] = {"model": [fit.formula for fit in models]}
    if len({type(fit) for fit in models}) > 1 or len(set(table["model"])) < len(models):
        table["method"] = [fit.method for fit in models]
    table |= {name: np.array([g.get(name) for g in glances], float) for name in _COLUMNS}
    table["loo_rmse"] = np.array([_leave_one_out(fit) ** 0.5 for fit in models])
    table["nobs"] = [fit.nobs for fit in models]
    notes.append(
        "RMSE, MAE and R² are of the rows fitted, and favour larger models. "
        "loo_rmse is of each row when it is left out."
    )
    if len({fit.design.intercept for fit in models}) > 1:
        notes.append("R² is uncentred without an intercept, and not comparable with the others.")
    return Result("Comparison of models (lower is better, except for R²)", frame(table), notes)


def on_common_rows(given: Sequence[Any], question: str) -> tuple[list[Fit], list[str]]:
    """The fits, each refitted if another lacks some of its rows, and a note that says which."""
    fits = [require_fit(fit, Fit, question) for fit in given or [None]]
    every = [fit.require_rows(f"{question}()") for fit in fits]
    if len({rows.census.read for rows in every}) > 1:
        sizes = " and ".join(f"{rows.census.read:,}" for rows in every)
        raise BetahatError(f"The models were fitted to different data, of {sizes} rows.")
    left_out = reduce(np.union1d, [rows.left_out() for rows in every])
    common = every[0].census.read - len(left_out)
    note = f"All the figures are on the {count(common, 'row')} that every model can use"
    if refitted := sum(fit.nobs != common for fit in fits):
        note += f"; {refitted} of the {len(fits)} had more, and were fitted again"
    fits = [f if f.nobs == common else f.refit(r.without(left_out)) for f, r in zip(fits, every)]
    require_same_rows([fit.require_rows(question) for fit in fits])
    return fits, [f"{note}."]


def _leave_one_out(fit: Fit) -> float:
    """The mean squared error; NaN where a row has leverage 1, or there is no closed form."""
    if not isinstance(fit, LinearFit):
        return np.nan
    solution = fit.solution

    def press(chunk: Chunk) -> float:
        found = RowStatistics(solution, chunk)
        return np.sum((found.weighted / found.rest) ** 2)

    return fit.require_rows("compare()").fold(press, np.add) / solution.root.weight


def cross_validate(*fits: Any, folds: Any = 10, seed: int = 0) -> Result:
    """Each least-squares model's error in predicting rows that it was not fitted to.

    `folds` is a count, or one fold id for each row of the data. All the models get the same rows
    and folds. `mean_error` is the mean squared error, `std_error` its standard error over the
    folds, and `rmse` its root.
    """
    given = [require_fit(fit, LinearFit, "cross_validate") for fit in flattened(fits) or [None]]
    models, notes = on_common_rows(given, "cross_validate")
    split = Folds.chosen(folds, seed)
    split.check(models[0].require_rows("cross_validate()").census.read, models[0].nobs)
    assign, number = split.of, split.count
    errors, spreads = np.array([_fold_errors(fit, assign, number) for fit in models]).T
    if np.isnan(errors).any():
        notes.append("A model has no error where a level, or a term, has all its rows in one fold.")
    table = {"model": [fit.formula for fit in models], "rmse": errors**0.5, "mean_error": errors}
    table |= {"std_error": spreads, "nobs": [fit.nobs for fit in models]}
    return Result(f"{number}-fold cross-validation", frame(table), notes)


def _fold_errors(fit: Any, assign: Callable[[Array], Array], number: int) -> tuple[float, float]:
    """In whitened coordinates, all the rows but a fold's have the cross-products I - G."""
    solution = fit.solution
    matrix = np.column_stack(
        [solution.widened(solution.inverse), solution.widened(-solution.centred)]
    )
    matrix[-1, -1] = 1

    def by_fold(chunk: Chunk) -> Array:
        block, ids = solution.center(chunk.block), assign(chunk.rows)
        weights = chunk.weights_or_ones
        grams = np.zeros((number, matrix.shape[1], matrix.shape[1] + 1))
        for fold in np.unique(ids):
            rows = np.flatnonzero(ids == fold)
            grams[fold, :, :-1] = Projection(block.take(rows), matrix).gram(weights[rows])
            grams[fold, 0, -1] = weights[rows].sum()
        return grams

    errors, weights = [], []
    for summary in fit.require_rows("cross_validate()").fold(by_fold, np.add):
        if weight := summary[0, -1]:
            gram = summary[:, :-1]
            values, vectors = np.linalg.eigh(np.eye(len(gram) - 1) - gram[:-1, :-1])
            values[values < 1e-10] = np.nan
            moved = np.append(vectors @ (gram[-1, :-1] @ vectors / values), 1)
            errors.append(moved @ gram @ moved / weight)
            weights.append(weight)
    require_two(len(errors))
    mean = np.average(errors, weights=weights)
    return mean, (np.average((errors - mean) ** 2, weights=weights) / (len(errors) - 1)) ** 0.5
