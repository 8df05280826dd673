"""`lasso`, `ridge` and `elastic_net`: from a call's options and rows to a tuned path."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from betahat.data.sources.input_table import Data
from betahat.errors import BetahatError, count, listing, suggestion
from betahat.formula.design import Design
from betahat.formula.rows import Rows, prepare
from betahat.models.fit import Estimator
from betahat.models.folds import Folds, require_two
from betahat.models.penalised.fit import PenalisedFit
from betahat.models.penalised.sparse import is_sparse, prepare_sparse
from betahat.models.penalised.training import Training, summarised
from betahat.numerics.block import Array
from betahat.numerics.parallel import one_blas_thread
from betahat.numerics.penalised.training import Penalty
from betahat.numerics.penalised.tuning import Tuned, Validation, tune

SMALL_SPARSE = 10**6  # cells: so few are treated as any array is


def lasso(
    formula: str | None = None,
    data: Data | None = None,
    *,
    x: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    lambdas: Any = None,
    folds: Any = 10,
    seed: int = 0,
    penalty_factor: Any = None,
    standardize: bool = True,
    where: str | None = None,
    alpha: None = None,
) -> PenalisedFit:
    """Fit the lasso, which sets some coefficients to zero, and cross-validate it.

    The parameters and the result are those of `elastic_net`, with `alpha` fixed at 1.

    >>> bh.lasso("mpg ~ wt + hp + drat", cars, lambdas=[2.0], folds=None).coef["drat"]
    0.0
    """
    return elastic_net(**_with_alpha(locals(), 1))


def ridge(
    formula: str | None = None,
    data: Data | None = None,
    *,
    x: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    lambdas: Any = None,
    folds: Any = 10,
    seed: int = 0,
    penalty_factor: Any = None,
    standardize: bool = True,
    where: str | None = None,
    alpha: None = None,
) -> PenalisedFit:
    """Fit ridge regression, which shrinks every coefficient, and cross-validate it.

    The parameters and the result are those of `elastic_net`, with `alpha` fixed at 0. It also
    takes `folds="loo"`, for leave-one-out cross-validation in closed form.

    >>> bh.ridge("mpg ~ wt + hp", cars, folds="loo").method
    'ridge'
    """
    return elastic_net(**_with_alpha(locals(), 0))


def _with_alpha(arguments: dict[str, Any], alpha: float) -> dict[str, Any]:
    if arguments["alpha"] is not None:
        raise BetahatError(
            "alpha mixes the two penalties, and only elastic_net() takes it. The penalty's "
            "strength, which scikit-learn calls alpha, is lambdas."
        )
    return arguments | {"alpha": alpha}


def elastic_net(
    formula: str | None = None,
    data: Data | None = None,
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
    where: str | None = None,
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
    - `where`: a condition on the rows, as for `lm`.

    Returns a `PenalisedFit`.

    >>> bh.elastic_net("mpg ~ wt + hp", cars, alpha=0.3).cv.columns
    ['lambda', 'mean_error', 'std_error', 'nonzero']
    """
    if not isinstance(alpha, Real) or isinstance(alpha, bool) or not 0 <= alpha <= 1:
        raise BetahatError(f"alpha must be from 0 (ridge) to 1 (the lasso), not {alpha!r}.")
    if not isinstance(standardize, bool | np.bool_):
        raise BetahatError(f"standardize must be True or False, not {standardize!r}.")
    grid = None if lambdas is None else np.unique(_sizes(lambdas, "lambdas"))[::-1].copy()
    validation: Validation = None if folds is None else "folds"
    if isinstance(folds, str):
        if folds != "loo" or alpha:
            raise BetahatError(
                f"folds={folds!r} is not possible. Give a number, one fold id for each row, None "
                "or, for ridge alone, 'loo'."
            )
        validation = "loo"
    split = Folds.chosen(folds, seed) if validation == "folds" else Folds()
    estimator = ElasticNet(
        float(alpha), grid, validation, split, copy(penalty_factor), bool(standardize)
    )
    large_sparse = is_sparse(x) and x.shape[0] * x.shape[1] > SMALL_SPARSE
    if large_sparse and formula is None and data is None and where is None and y is not None:
        return estimator.fit_training(*prepare_sparse(x, y, intercept, weights, split))
    return estimator.fit(
        prepare(formula, data, x=x, y=y, intercept=intercept, weights=weights, where=where)
    )


@dataclass(frozen=True)
class ElasticNet(Estimator):
    alpha: float
    grid: Array | None = None
    validation: Validation = None
    folds: Folds = field(default_factory=Folds)
    penalty_factor: Any = None
    standardize: bool = True

    @property
    def method(self) -> str:
        return {0.0: "ridge", 1.0: "lasso"}.get(self.alpha, "elastic net")

    def fit(self, rows: Rows) -> PenalisedFit:
        with one_blas_thread():
            return self.fit_training(*summarised(rows, self.folds.matched(rows)))

    def fit_training(self, shared: dict[str, Any], training: Training) -> PenalisedFit:
        design, filled = shared["design"], len(training.data.fold_weights)
        if self.validation:
            require_two(shared["nobs"] if self.validation == "loo" else filled)
        factors = _checked_factors(self.penalty_factor, design)
        penalty = Penalty(self.alpha, factors, self.standardize, design.intercept)
        tuned = tune(training.data, penalty, self.grid, self.validation)
        shared["notes"] += _notes(design, tuned, self.grid is None)
        return PenalisedFit(
            **shared,
            penalty=penalty,
            solved=tuned.path,
            errors=tuned.errors,
            folds=filled if self.validation == "folds" else None,
            training=training.kept(),
            estimator=self,
            response_sd=tuned.problem.y_scale,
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


def _checked_factors(given: Any, design: Design) -> Array:
    """A factor for each column, scaled to average 1."""
    names = design.names[1:]
    factors = np.ones(len(names))
    if hasattr(given, "keys") and any(isinstance(key, str) for key in dict(given)):
        given = dict(given)  # a labelled pandas Series goes by its labels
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
    elif given is not None:
        factors = _sizes(given, "penalty_factor")
    if len(factors) != len(names):
        raise BetahatError(
            f"penalty_factor has {count(len(factors), 'value')}, but the model has "
            f"{count(len(names), 'column')} besides any intercept: {listing(names)}."
        )
    if not factors.any():
        raise BetahatError("Every penalty_factor is 0, so nothing is penalised. Use lm().")
    factors /= factors.max()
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
    if tuned.stopped_early:
        notes.append(
            f"The path stops at lambda = {lambdas[-1]:.4g}, far past the least error, because the "
            "smaller values of the grid overfit. Give lambdas to include them."
        )
    best = 0 if tuned.errors is None or default_grid else tuned.errors[0].argmin()
    if 0 < best == len(lambdas) - 1 and lambdas[-1] > 0:
        notes.append("The least error is at the smallest of lambdas; a smaller may do better.")
    return notes
