"""`lasso`, `ridge` and `elastic_net`: from a call's options and rows to a tuned path."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from betahat.data.frames import as_column
from betahat.errors import BetahatError, count, listing, row_name, suggestion
from betahat.formula.design import Design
from betahat.formula.rows import prepare
from betahat.models.penalised_data import Folds, gather, is_sparse, prepare_sparse
from betahat.models.penalised_fit import PenalisedFit
from betahat.numerics.block import Array
from betahat.numerics.training import Penalty
from betahat.numerics.tuning import Tuned, tune

SMALL_SPARSE = 10**6  # cells: so few are treated as any array is


def lasso(formula: str | None = None, data: Any = None, **options: Any) -> PenalisedFit:
    """Fit the lasso, which sets some coefficients to zero: `elastic_net` with `alpha=1`."""
    return elastic_net(formula, data, alpha=1, **options)


def ridge(formula: str | None = None, data: Any = None, **options: Any) -> PenalisedFit:
    """Fit ridge regression, which shrinks every coefficient: `elastic_net` with `alpha=0`.

    It also takes `folds="loo"`, for leave-one-out cross-validation in closed form.
    """
    return elastic_net(formula, data, alpha=0, **options)


def elastic_net(
    formula: str | None = None,
    data: Any = None,
    *,
    alpha: float = 0.5,
    x: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    lambdas: Any = None,
    folds: Any = 10,
    seed: int = 0,
    penalty_factor: Any = None,
    standardize: bool = True,
) -> PenalisedFit:
    """Fit an elastic net along a path of lambdas, on glmnet's scale, and cross-validate it.

    - `formula`, `data`, `x`, `y`, `intercept`, `weights`: as for `lm`; `x` may be SciPy sparse.
    - `alpha`: the lasso's share of the penalty, from 0 (ridge) to 1 (the lasso).
    - `lambdas`: one or more values of 0 or more. By default, glmnet's grid.
    - `folds`: how many; or one fold id for each row of the data; or `None` for no
      cross-validation; or, for ridge, `"loo"`.
    - `seed`: decides which rows fall in which fold.
    - `penalty_factor`: each column's share of the penalty, as a dict by term (others get 1) or as
      one value a column. 0 leaves a term unpenalised. The intercept is never penalised.
    - `standardize`: penalise coefficients as if each column had unit variance. They are reported
      in the data's own units either way.
    """
    if not isinstance(alpha, Real) or isinstance(alpha, bool) or not 0 <= alpha <= 1:
        raise BetahatError(f"alpha must be from 0 (ridge) to 1 (the lasso), not {alpha!r}.")
    if standardize not in (True, False):
        raise BetahatError(f"standardize must be True or False, not {standardize!r}.")
    grid = None if lambdas is None else np.unique(_sizes(lambdas, "lambdas"))[::-1].copy()
    split = _checked_folds(folds, seed, alpha)
    large_sparse = is_sparse(x) and x.shape[0] * x.shape[1] > SMALL_SPARSE
    if large_sparse and formula is None and data is None and y is not None:
        shared, training = prepare_sparse(x, y, intercept, weights, split)
    else:
        rows = prepare(formula, data, x=x, y=y, intercept=intercept, weights=weights)
        shared, training = gather(rows, split)
    design = shared["design"]
    factors = _checked_factors(penalty_factor, design)
    penalty = Penalty(float(alpha), factors, bool(standardize), design.intercept)
    tuned = tune(training.data, penalty, grid, split.validation)
    shared["notes"] += _notes(design, tuned, grid is None)
    return PenalisedFit(
        **shared,
        penalty=penalty,
        solved=tuned.path,
        errors=tuned.errors,
        folds=len(training.data.fold_weights) if split.validation == "folds" else None,
        training=training.kept(),
    )


def _sizes(values: Any, option: str) -> Array:
    """One or more finite numbers, none of them negative."""
    try:
        array = np.atleast_1d(values)
        if array.ndim != 1 or not len(array) or array.dtype.kind not in "fiub":
            raise ValueError
    except ValueError:
        raise BetahatError(f"{option} must be one or more numbers, not {values!r:.60}.") from None
    if len(wrong := array[~(np.isfinite(array) & (array >= 0))]):
        raise BetahatError(f"{option} must be finite and not negative, but holds {wrong[0]}.")
    return array.astype(float)


def _checked_folds(folds: Any, seed: Any, alpha: float) -> Folds:
    if not isinstance(seed, int | np.integer):
        raise BetahatError(f"seed must be a whole number, not {seed!r}.")
    if folds is None:
        return Folds(None)
    if isinstance(folds, str) and folds == "loo":
        if alpha:
            raise BetahatError("folds='loo' is for ridge, which has a closed form. Give a number.")
        return Folds("loo")
    if isinstance(folds, int | np.integer) and folds >= 2:
        return Folds("folds", int(folds), int(seed))
    labels = pl.Series(as_column(folds, "folds")) if np.iterable(folds) else pl.Series()
    if len(labels) < 2 or labels.dtype.is_nested() or labels.dtype == pl.Object:
        raise BetahatError(
            "folds must be a whole number of 2 or more, one fold id for each row, None or, for "
            f"ridge, 'loo'; not {folds!r:.60}."
        )
    if len(
        absent := (labels.fill_nan(None) if labels.dtype.is_float() else labels)
        .is_null()
        .arg_true()
    ):
        raise BetahatError(f"folds has no id for {row_name(absent[0])}.")
    names, ids = np.unique(labels.to_numpy(), return_inverse=True)
    return Folds("folds", len(names), ids=ids)


def _checked_factors(given: Any, design: Design) -> Array:
    """A factor for each column, scaled to average 1."""
    names = design.names[1:]
    factors = np.ones(len(names))
    if isinstance(given, Mapping):
        places = {name: slice(j, j + 1) for j, name in enumerate(names)}
        places |= {term.label: slice(term.start - 1, term.stop - 1) for term in design.terms}
        if unknown := [str(key) for key in given if key not in places]:
            raise BetahatError(
                f"penalty_factor names '{unknown[0]}', which is not a term that can be "
                f"penalised. {suggestion(unknown[0], places)}"
            )
        pairs = zip(given, _sizes(list(given.values()) or 1, "penalty_factor"))
        # A column's own factor overrides its term's.
        for key, value in sorted(pairs, key=lambda pair: -len(factors[places[pair[0]]])):
            factors[places[key]] = value
    elif given is not None and len(factors := _sizes(given, "penalty_factor")) != len(names):
        raise BetahatError(
            f"penalty_factor has {count(len(factors), 'value')}, but the model has "
            f"{count(len(names), 'column')} besides any intercept: {listing(names)}."
        )
    if not factors.any():
        raise BetahatError("Every penalty_factor is 0, so nothing is penalised. Use lm().")
    return factors / factors.mean()


def _notes(design: Design, tuned: Tuned, default_grid: bool) -> list[str]:
    problem, lambdas, notes = tuned.problem, tuned.path.lambdas, []
    for flags, cause in (
        (problem.constant, "Constant"),
        (~problem.constant & (problem.unit == 0), "Unpenalised and collinear with earlier terms"),
    ):
        if names := [design.names[j + 1] for j in np.flatnonzero(flags[:-1])]:
            notes.append(f"{cause}, so left at zero: {listing(names)}.")
    if problem.constant[-1]:
        notes.append(f"The response {design.response} is constant: there is nothing to explain.")
    elif default_grid and len(lambdas) == 1:
        notes.append("No penalised term can improve the fit, so every lambda gives this one.")
    if tuned.extended:
        notes.append(
            f"The error was still falling at the end of glmnet's grid (lambda = "
            f"{lambdas[-1 - tuned.extended]:.4g}), so {count(tuned.extended, 'smaller value')} "
            "were added."
        )
    best = 0 if tuned.errors is None or default_grid else tuned.errors[0].argmin()
    if 0 < best == len(lambdas) - 1 and lambdas[-1] > 0:
        notes.append("The least error is at the smallest of lambdas; a smaller may do better.")
    return notes
