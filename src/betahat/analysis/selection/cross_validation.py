"""The error in predicting rows that a model was not fitted to."""

from collections.abc import Callable, Sequence
from operator import add
from typing import Any

import numpy as np

from betahat.analysis.arguments import flattened
from betahat.analysis.selection.compare import on_common_rows
from betahat.display import Result
from betahat.formula.chunk import Chunk
from betahat.models.fit import Fit
from betahat.models.folds import Folds, require_two
from betahat.models.tables import frame
from betahat.numerics.block import Array, Projection


def cross_validate(*fits: Fit | Sequence[Fit], folds: Any = 10, seed: int = 0) -> Result:
    """Each least-squares model's error in predicting rows that it was not fitted to.

    - `fits`: of the same data and response. They all get the same rows and folds.
    - `folds`: a count, or one fold id for each row of the data.
    - `seed`: decides which rows fall in which fold.

    Returns a `Result`. `mean_error` is the mean squared error, `std_error` its standard error over
    the folds, and `rmse` its root.

    >>> round(bh.cross_validate(bh.lm("mpg ~ wt", cars), folds=32).tidy()["rmse"][0], 3)
    3.202
    """
    models, notes = on_common_rows(flattened(fits), "cross_validate")
    rows = models[0].require_rows("cross_validate()")
    split = Folds.chosen(folds, seed).matched(rows)
    split.check(rows.census.read, models[0].nobs)
    assign, number = split.of, split.count
    errors, spreads = np.array([_fold_errors(fit, assign, number) for fit in models]).T
    if np.isnan(errors).any():
        notes.append("A model has no error where a level, or a term, has all its rows in one fold.")
    table = {"model": [fit.formula for fit in models], "rmse": errors**0.5, "mean_error": errors}
    table |= {"std_error": spreads, "nobs": [fit.nobs for fit in models]}
    return Result(f"{number}-fold cross-validation", frame(table), notes)


def _fold_errors(fit: Fit, assign: Callable[[Array], Array], number: int) -> tuple[float, float]:
    """In whitened coordinates, all the rows but a fold's have the cross-products I - G."""
    solution = fit.require_leverage("cross_validate()")
    matrix = np.column_stack([solution.widened(solution.inverse), -solution.predictor.slopes])
    matrix[-1, -1] = 1

    def by_fold(chunk: Chunk) -> Array:
        block, ids = solution.predictor.centred(chunk.block), assign(chunk.rows)
        weights = chunk.weights_or_ones
        grams = np.zeros((number, matrix.shape[1], matrix.shape[1] + 1))
        for fold in np.unique(ids):
            rows = np.flatnonzero(ids == fold)
            grams[fold, :, :-1] = Projection(block.take(rows), matrix).gram(weights[rows])
            grams[fold, 0, -1] = weights[rows].sum()
        return grams

    errors, weights = [], []
    for summary in fit.require_rows("cross_validate()").in_order().fold(by_fold, add):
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
