"""The one interface of a model. A question asks it for a part, never for its class.

| part | answers |
|---|---|
| `estimator` | how it was fitted, and the same fit of other rows |
| `predictor` | the fitted value of any row, and which rows it determines |
| `row_values` | each row's residual, score and leverage |
| `inference` | standard errors, contrasts and tests |
| `solution` | the sums of squares of least squares |
| `absorbed` | the effects of factors that were taken out of the rows |
| `instruments` | which terms are instrumented, and the tests of that |
| `likelihood`, `penalty_path` | see `models.parts` |

A part that a model lacks is None, and its `require_` method raises the one error for that.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

import numpy as np
import polars as pl

from betahat.data.sources.source import Batch, Filtered
from betahat.display import Printable
from betahat.errors import BetahatError, NotAvailable, require_choice
from betahat.formula.design import Design
from betahat.formula.rows import Rows
from betahat.models.absorbed import Absorbed
from betahat.models.augmenting import augmented
from betahat.models.instruments import Instruments
from betahat.models.parts import Likelihood, PenaltyPath
from betahat.models.prediction import Interval, Intervals, on_response_scale, predictions
from betahat.models.row_values import ResidualSummary, RowStatistics, RowValues
from betahat.models.tables import checked_level, coefficient_table, one_row
from betahat.numerics.block import Array
from betahat.numerics.inference import Inference
from betahat.numerics.predictor import LinearPredictor
from betahat.numerics.solution import Solution

T = TypeVar("T")
Scale = Literal["model", "response"]

# What users of other packages will try.
_ELSEWHERE = {
    "summary": "print(fit)",
    "plot": "betahat.plot(fit)",
    **dict.fromkeys(["params", "coef_", "coefficients"], "fit.coef"),
    **dict.fromkeys(["bse", "pvalues", "conf_int"], "fit.tidy()"),
    **dict.fromkeys(["rsquared", "r_squared", "aic", "bic"], "fit.glance()"),
    **dict.fromkeys(["resid", "residuals", "fitted", "fittedvalues"], "fit.augment()"),
}


class Model(Printable):
    """Any fitted model, also one of the user's own likelihood."""

    notes: list[str]
    nobs: int | None

    @property
    def method(self) -> str:
        """How it was fitted, in a few words."""
        raise NotImplementedError

    @property
    def coef(self) -> dict[str, float]:
        raise NotImplementedError

    @property
    def has_estimates(self) -> bool:
        """All but a penalised path on which no lambda was chosen."""
        return True

    @property
    def regression(self) -> "Fit | None":
        """The model as one of a formula and rows."""
        return None

    @property
    def likelihood(self) -> Likelihood | None:
        return None

    @property
    def penalty_path(self) -> PenaltyPath | None:
        return None

    def tidy(self) -> pl.DataFrame:
        raise NotImplementedError

    def estimates_table(self, level: float) -> pl.DataFrame:
        """The coefficients to show in a report, with any intervals at this level."""
        raise NotImplementedError

    def statistics(self) -> dict[str, Any]:
        """Those of `glance` that need no pass over the rows."""
        raise NotImplementedError

    def glance(self) -> pl.DataFrame:
        """One row of statistics of the whole fit."""
        return one_row(self.statistics())


class Estimator:
    """A way of fitting, with its options as frozen data."""

    quantile: float | None = None  # of the response, where that is fitted and not its mean

    @property
    def method(self) -> str:
        raise NotImplementedError

    def fit(self, rows: Rows) -> "Fit":
        """Of rows that are not yet surveyed."""
        raise NotImplementedError


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Fit(Model):
    """A linear model of a formula. It is plain data, but for `rows`, which a saved one lacks."""

    design: Design
    notes: list[str]
    nobs: int
    ranges: Array  # the least and the greatest of each of the design's numeric predictors
    rows: Rows | None = None
    estimator: Estimator
    row_values: RowValues | None
    inference: Inference | None = None
    solution: Solution | None = None
    absorbed: Absorbed | None = None
    instruments: Instruments | None = None

    @staticmethod
    def shared_fields(rows: Rows, notes: Sequence[str] = ()) -> dict[str, Any]:
        """The first five fields, from surveyed rows and the model's own notes."""
        census = rows.census
        return {
            "design": rows.design,
            "notes": [*rows.all_notes(), *notes],
            "nobs": census.used,
            "ranges": census.ranges,
            "rows": rows,
        }

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            hint = f". Use {_ELSEWHERE[name]}" if name in _ELSEWHERE else ""
            raise AttributeError(f"{type(self).__name__} has no attribute '{name}'{hint}")

    @property
    def regression(self) -> "Fit":
        return self

    @property
    def formula(self) -> str:
        return self.design.formula

    @property
    def method(self) -> str:
        return self.estimator.method

    @property
    def terms(self) -> list[str]:
        """The coefficients' names."""
        return list(self.design.names[self.design.columns.start :])

    def by_term(self, values: Array) -> Array:
        """Of values for each column of Z, those of the coefficients."""
        return values[self.design.columns.start : len(self.design.names)]

    @property
    def coef(self) -> dict[str, float]:
        """Each term's estimate; `nan` where it is aliased."""
        return dict(zip(self.terms, self.by_term(self.predictor.estimates).tolist()))

    @property
    def has_estimates(self) -> bool:
        return self.row_values is not None

    @property
    def predictor(self) -> LinearPredictor:
        """For rows as the design encodes them; with absorbed effects, at their average. The
        fit's own rows have those taken out, and go with `row_values.predictor`."""
        return (self.inference or self.require_row_values()).predictor

    @property
    def is_exact(self) -> bool:
        """Whether every residual is zero, so that there is no error to measure."""
        return self.inference is not None and self.require_row_values().rmse == 0

    @property
    def has_confidence_interval(self) -> bool:
        """Whether a predicted mean has an interval."""
        return self.inference is not None and self.inference.has_level

    @property
    def has_prediction_interval(self) -> bool:
        """Whether one new row has a range that does not depend on a weight of its own."""
        known = self.inference is not None and self.estimator.quantile is None
        return known and self.design.is_plain and not self.design.weights

    @cached_property
    def _ranges(self) -> dict[str, Any]:
        return dict(zip(self.design.numeric_predictors, zip(*self.ranges.tolist())))

    def range_of(self, column: str) -> tuple[float, float]:
        """The least and the greatest value of a numeric predictor, in the rows used."""
        return self._ranges[column]

    def predict(
        self,
        new: Any = None,
        *,
        interval: Interval | None = None,
        level: float = 0.95,
        scale: Scale = "model",
    ) -> pl.DataFrame:
        raise NotImplementedError

    def augment(self, data: Any = None) -> Any:
        raise NotImplementedError

    def column_sds(self) -> Array | None:
        """Of each column of X, weighted and with divisor n, where they are known."""
        raise NotImplementedError

    def require_rows(self, question: str) -> Rows:
        if self.rows is None:
            raise NotAvailable(
                f"{question} needs the rows that the model was fitted to, and a saved model has "
                "none. Fit it again from the data."
            )
        return self.rows

    def response_rows(self, question: str) -> Rows:
        """The rows, for a question that reads only their places, response and weights."""
        return self.require_rows(question)

    def predict_held_out(self, held: Array) -> Array:
        """For the rows at these places in the input, from the same fit of all the others."""
        rows = self.require_rows("cross_validate()").in_order()
        training = replace(rows.without(np.union1d(rows.left_out(), held)), keeps_levels=True)
        test = replace(rows, source=Filtered(rows.source, partial(_among, held), ()))
        return self.estimator.fit(training).predict(test)["fit"].to_numpy()

    def require_row_values(self) -> RowValues:
        if self.row_values is None:
            raise NotAvailable(
                "With folds=None no lambda is chosen, so there is no one set of coefficients. "
                "Give at= a number, such as one of fit.lambdas, or fit again with folds."
            )
        return self.row_values

    def require_inference(self, question: str) -> Inference:
        return self._require(self.inference, question, "standard errors")

    def require_solution(self, question: str) -> Solution:
        return self._require(self.solution, question, "the sums of squares of least squares")

    def require_leverage(self, question: str) -> Solution:
        """The solution whose hat matrix is the model's."""
        return self._require(self.require_row_values().leverage, question, "each row's leverage")

    def _require(self, part: T | None, question: str, what: str) -> T:
        if part is None:
            advice = "Use a plain fit from lm()"
            if self.absorbed and not self.instruments:
                advice += f", with terms such as factor({self.design.absorbed[0][0]})"
            raise NotAvailable(
                f"{question} needs {what}, which a fit by {self.method} does not have. {advice}."
            )
        return part

    def fold_rows(
        self, question: str, summarise: Callable[[RowStatistics], T], merge: Callable[[T, T], T]
    ) -> T:
        """One pass over the rows with their residuals."""
        return self.require_row_values().fold(
            self.require_rows(question).in_order(), summarise, merge
        )

    def without_rows(self) -> Self:
        """The fit as a saved one is. What printing it needs of the rows is computed first."""
        self.sections()
        if self.has_estimates:
            self.glance()
        detached = copy(self)
        vars(detached)["rows"] = None
        return detached


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class CoefficientFit(Fit):
    """What the fits that have standard errors share."""

    row_values: RowValues
    inference: Inference

    @property
    def vcov(self) -> Array:
        """The covariance matrix of the estimates, in the order of `coef`; `nan` where a term is
        aliased or has no standard error."""
        return self.by_term(self.by_term(self.inference.vcov()).T)

    @cached_property
    def residual_summary(self) -> ResidualSummary:
        return ResidualSummary.of(self.require_rows("The residuals"), self.row_values)

    def column_sds(self) -> Array:
        root = self.inference.whitening.root
        return root.spread[1:-1] / root.weight**0.5

    def tidy(self, level: float = 0.95) -> pl.DataFrame:
        """A row for each coefficient: its estimate, standard error, test and interval."""
        df = self.inference.coefficient_df
        estimates, errors = map(self.by_term, (self.predictor.estimates, self.inference.std_errors))
        df = self.by_term(df) if isinstance(df, np.ndarray) else df
        return coefficient_table(self.terms, estimates, errors, df, level)

    def estimates_table(self, level: float) -> pl.DataFrame:
        return self.tidy(level)

    def augment(self, data: Any = None) -> Any:
        """For each row used: its place in the input, fitted value and residual; and for least
        squares its leverage, standardised and studentised residuals and Cook's distance.

        Given the `data` that was fitted, it gives that table, of its own type and with its index,
        plus those columns. They are null in rows that were not used.
        """
        rows = self.require_rows("augment()")
        table = self.row_values.table(rows)
        return table if data is None else augmented(rows, table, data)

    def predict(
        self,
        new: Any = None,
        *,
        interval: Interval | None = None,
        level: float = 0.95,
        scale: Scale = "model",
    ) -> pl.DataFrame:
        """Predictions for the rows of `new`, or else for the rows that were given to the fit.

        - `interval`: `"confidence"`, for the mean, or `"prediction"`, for one new value.
        - `level`: of the interval.
        - `scale`: `"response"` undoes a transformation such as `log(y + 1)`. The mean of a
          logged response is corrected by Duan's smearing.

        Gives `fit`, any `lower` and `upper`, and `outside_range`, which marks rows with a
        predictor beyond the values that were fitted. A row is null where an input is missing,
        where aliasing leaves it undetermined, or where an absorbed factor has an unseen level.
        """
        require_choice("interval", interval, (None, "confidence", "prediction"))
        require_choice("scale", scale, ("model", "response"))
        checked_level(level)
        self._require_interval(interval)
        limits = Intervals(self.inference, interval, level) if interval else None
        new = self.require_rows("predict() without new data") if new is None else new
        table = predictions(self.design, self.ranges, self.predictor, new, limits, self.absorbed)
        if scale == "model":
            return table
        summary = (lambda: self.residual_summary) if self.estimator.quantile is None else None
        return on_response_scale(self.design, table, interval, summary)

    def _require_interval(self, interval: Interval | None) -> None:
        if interval and self.absorbed:
            raise NotAvailable(
                "A prediction's interval needs the errors of the absorbed effects, which are not "
                "computed. Predict without an interval, or make the factors terms, as in "
                f"factor({self.design.absorbed[0][0]})."
            )
        if interval == "prediction" and self.instruments:
            raise NotAvailable(
                "An instrumented term is related to the errors, so a new row has no prediction "
                "interval. Use interval='confidence'; to forecast, fit without instruments."
            )
        if interval == "prediction" and self.estimator.quantile is not None:
            raise NotAvailable(
                "lad() assumes no distribution of errors, so it has no prediction interval. Use "
                "interval='confidence', or predict from fits with quantile=0.025 and 0.975."
            )


def _among(places: Array, batch: Batch) -> Array:
    return np.isin(batch.rows, places)


def as_model(thing: object, question: str) -> Model:
    if not isinstance(thing, Model):
        raise BetahatError(f"{question} takes a fitted model, not {type(thing).__name__}.")
    return thing


def as_fit(thing: object, question: str) -> Fit:
    """Refuses all but a fit of a formula or of arrays."""
    if (fit := as_model(thing, question).regression) is None:
        raise NotAvailable(f"{question} needs a formula and rows, which a fit by mle() lacks.")
    return fit
