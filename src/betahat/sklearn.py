"""Estimators for scikit-learn. After `fit`, `fit_` is the whole betahat fit."""

from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import betahat as bh
from betahat.errors import import_extra
from betahat.models.variance import Vcov

if not TYPE_CHECKING:
    import_extra("sklearn", "sklearn")
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import check_cv
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

__all__ = ["ElasticNetCV", "LassoCV", "LinearRegression", "RidgeCV"]


class _Regressor(RegressorMixin, BaseEstimator):
    fit_intercept: bool

    def _fit(self, x: Any, y: Any, **options: Any) -> Any:
        raise NotImplementedError

    def _choice(self) -> dict[str, Any]:
        return {}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sets `fit_`, `coef_` (NaN where aliased) and `intercept_`."""
        sparse = "csc" if self.__sklearn_tags__().input_tags.sparse else False
        X, y = validate_data(self, X, y, y_numeric=True, accept_sparse=sparse, ensure_min_samples=2)
        weights = None if sample_weight is None else _check_sample_weight(sample_weight, X)
        self.fit_ = self._fit(X, y, intercept=self.fit_intercept, weights=weights)
        estimates = self.fit_.tidy(**self._choice())["estimate"].to_numpy().copy()
        self.coef_ = estimates[int(self.fit_intercept) :]
        self.intercept_ = float(estimates[0]) if self.fit_intercept else 0.0
        return self

    def predict(self, X: Any) -> np.ndarray:
        """An aliased column counts as zero, as scikit-learn needs a number for every row."""
        check_is_fitted(self)
        sparse = "csc" if self.__sklearn_tags__().input_tags.sparse else False
        X = validate_data(self, X, reset=False, accept_sparse=sparse)
        return self._predict(X)

    def _predict(self, x: Any) -> np.ndarray:
        return self.fit_.predict(x, **self._choice())["fit"].to_numpy().copy()

    def __getstate__(self) -> dict[str, Any]:
        """A pickled estimator holds no training rows."""
        state = dict(super().__getstate__())
        if "fit_" in state:
            state["fit_"] = self._without_rows()
        return state

    def _without_rows(self) -> "bh.Fit":
        return self.fit_.without_rows()


class LinearRegression(_Regressor):
    """Least squares, by `betahat.lm`. `vcov` is the kind of standard errors in `fit_`."""

    def __init__(self, *, fit_intercept: bool = True, vcov: Vcov | None = None) -> None:
        self.fit_intercept = fit_intercept
        self.vcov = vcov

    def _fit(self, x: Any, y: Any, **options: Any) -> Any:
        return bh.lm(x=x, y=y, vcov=self.vcov, **options)

    def _predict(self, x: Any) -> np.ndarray:
        center, slopes = self.fit_.predictor.center, self.fit_.predictor.slopes
        return (x - center[1:-1]) @ slopes[1:-1] + (slopes[0] + center[-1])


class _Penalised(_Regressor):
    l1_ratio: float

    def __init__(
        self,
        *,
        cv: Any = 10,
        at: str | float = "min",
        fit_intercept: bool = True,
        standardize: bool = True,
        seed: int = 0,
    ) -> None:
        self.cv = cv
        self.at = at
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.seed = seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _choice(self) -> dict[str, Any]:
        return {"at": self.at}

    def _without_rows(self) -> "bh.Fit":
        """A lambda off the grid is solved for first, since that needs the rows."""
        named = isinstance(self.at, str)
        return (self.fit_ if named else self.fit_.only_at(self.at)).without_rows()

    def _fit(self, x: Any, y: Any, **options: Any) -> Any:
        if isinstance(self.cv, Integral):
            folds: Any = min(int(self.cv), len(y))
        else:
            folds, tested = np.zeros(len(y), int), np.zeros(len(y), int)
            for fold, (train, test) in enumerate(check_cv(self.cv).split(x, y)):
                folds[test] = fold
                tested[test] += 1 if len(train) + len(test) == len(y) else 2
            if (tested != 1).any():
                raise bh.BetahatError("cv must test each row once, and train on all the others.")
        options |= {"folds": folds, "seed": self.seed, "standardize": self.standardize}
        return bh.elastic_net(x=x, y=y, alpha=self.l1_ratio, **options)


class LassoCV(_Penalised):
    """`betahat.lasso`. `cv` is a count of folds or a splitter; `at` is the lambda to use."""

    l1_ratio = 1.0


class RidgeCV(_Penalised):
    """`betahat.ridge`, with the options of `LassoCV`."""

    l1_ratio = 0.0


class ElasticNetCV(_Penalised):
    """`betahat.elastic_net`, with the options of `LassoCV`. `l1_ratio` is glmnet's alpha."""

    def __init__(
        self,
        l1_ratio: float = 0.5,
        *,
        cv: Any = 10,
        at: str | float = "min",
        fit_intercept: bool = True,
        standardize: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__(
            cv=cv, at=at, fit_intercept=fit_intercept, standardize=standardize, seed=seed
        )
        self.l1_ratio = l1_ratio
