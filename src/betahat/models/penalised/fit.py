"""The result of `lasso`, `ridge` and `elastic_net`."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np
import polars as pl

from betahat.display import MOST_ROWS, Heading, Section, Table, aligned, note_sections, number
from betahat.errors import BetahatError, NotAvailable, count, listing, require_choice
from betahat.formula.rows import Rows
from betahat.models.augmenting import augmented
from betahat.models.fit import Fit, Scale
from betahat.models.folds import Folds
from betahat.models.linear.least_squares import solve_moments
from betahat.models.penalised.sparse import is_sparse, predict_sparse, prepare_sparse
from betahat.models.penalised.training import SparseRows, Training
from betahat.models.prediction import Interval, on_response_scale, predictions
from betahat.models.row_values import ResidualSummary, RowValues
from betahat.models.tables import frame, one_row
from betahat.numerics.block import Array
from betahat.numerics.penalised.training import Penalty
from betahat.numerics.penalised.tuning import Path, tune
from betahat.numerics.predictor import LinearPredictor
from betahat.numerics.root import EPSILON

if TYPE_CHECKING:
    from betahat.models.penalised.elastic_net import ElasticNet

At = Literal["min", "1se"] | float


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class PenalisedFit(Fit):
    """A path of penalised fits. Printing it gives the summary.

    Where a method takes `at`, that is `"min"`, `"1se"` or any lambda. A lambda off the grid is
    solved for exactly, which a saved model cannot do.
    """

    penalty: Penalty
    solved: Path
    errors: Array | None  # two rows: each lambda's cross-validated error and its standard error
    folds: int | None  # None for leave-one-out, or no cross-validation
    training: Training | None = None
    response_sd: float = math.nan
    row_values: RowValues | None = None  # at lambda_min, or at the only lambda

    def __post_init__(self) -> None:
        if self.choices:
            vars(self)["row_values"] = self._row_values(self._at("min"))

    @property
    def penalty_path(self) -> Self:
        return self

    @property
    def alpha(self) -> float:
        return self.penalty.alpha

    @property
    def lambdas(self) -> Array:
        """The grid, from the largest down."""
        return self.solved.lambdas.copy()

    @property
    def lambda_min(self) -> float | None:
        """The lambda with the least cross-validated error."""
        return None if self.errors is None else float(self.solved.lambdas[self.choices["min"]])

    @property
    def lambda_1se(self) -> float | None:
        """The largest lambda whose error is within one standard error of the least."""
        return None if self.errors is None else float(self.solved.lambdas[self.choices["1se"]])

    @property
    def cv(self) -> pl.DataFrame | None:
        """Each lambda's cross-validated mean squared error; None without cross-validation."""
        if self.errors is None:
            return None
        errors = dict(zip(["mean_error", "std_error"], self.errors.copy()))
        nonzero = np.count_nonzero(self.solved.slopes, axis=1)
        return frame({"lambda": self.lambdas, **errors, "nonzero": nonzero})

    @property
    def path(self) -> pl.DataFrame:
        """`lambda, term, estimate` along the grid, for each term that is ever non-zero."""
        solved = self.solved
        terms = pl.Series([self.design.names[j + 1] for j in solved.columns], dtype=pl.String)
        grid = pl.DataFrame({"lambda": self.lambdas})
        pairs = grid.join(terms.to_frame("term"), how="cross", maintain_order="left_right")
        return pairs.with_columns(estimate=solved.slopes.flatten())

    def tidy(self, unnamed: At | None = None, /, *, at: At = "min") -> pl.DataFrame:
        """Each term's estimate. The penalty biases them, so there are no errors, tests or levels.

        `tidy(0.9)` means `at=0.9`. Since other fits take a level there, the table then has a
        column `lambda` to say so.
        """
        at = at if unnamed is None else unnamed
        table = frame({"term": self.terms, "estimate": self._estimates(self._at(at))})
        if isinstance(unnamed, str | None):
            return table
        return table.with_columns(pl.lit(float(unnamed)).alias("lambda"))

    def estimates_table(self, level: float) -> pl.DataFrame:
        return self.tidy().filter(pl.col("estimate") != 0)

    def statistics(self, at: At = "min") -> dict[str, Any]:
        point, residuals = self._at(at), self._residuals(at)
        errors = [] if self.errors is None else self.errors[0, self.lambdas == point.lambdas]
        return {
            "r_squared": float(point.r_squared[0]),
            "df": np.count_nonzero(point.slopes),
            "rmse": residuals.rmse,
            "mae": residuals.mae,
            "nobs": self.nobs,
            "alpha": self.alpha,
            "lambda": float(point.lambdas[0]),
            "lambda_min": math.nan if self.errors is None else self.lambda_min,
            "lambda_1se": math.nan if self.errors is None else self.lambda_1se,
            "cv_error": float(next(iter(errors), math.nan)),
        }

    def glance(self, at: At = "min") -> pl.DataFrame:
        """One row. `df` counts the non-zero slopes; only `cv_error` is of held-out rows."""
        return one_row(self.statistics(at))

    def augment(self, data: Any = None, *, at: At = "min") -> Any:
        """For each row used: its place in the input, fitted value and residual. Given `data`, it
        gives that table with those columns, as `lm`'s does. `augment("1se")` means `at="1se"`."""
        if isinstance(data, Real) or (isinstance(data, str) and data in ("min", "1se")):
            data, at = None, cast(At, data)
        point = self._at(at)
        if (held := self._sparse) and data is None:
            fitted = point.fitted(held.x[held.used])
            return frame({"row": held.used, "fitted": fitted, "resid": held.y - fitted})
        if is_sparse(data):
            raise BetahatError("augment() cannot add columns to a sparse matrix. Give it no data.")
        rows = self.require_rows("augment()")
        table = self._row_values(point).table(rows)
        return table if data is None else augmented(rows, table, data)

    def predict(
        self,
        new: Any = None,
        *,
        at: At = "min",
        interval: Interval | None = None,
        level: float = 0.95,
        scale: Scale = "model",
    ) -> pl.DataFrame:
        """Predictions for the rows of `new`, or else for the rows that were given to the fit.

        A row is null where an input is missing. `outside_range` marks rows with a predictor
        beyond the values that were fitted. `scale` is as for `lm`; there is no `interval`.
        """
        require_choice("scale", scale, ("model", "response"))
        if interval is not None:
            self.require_inference("An interval")
        point = self._at(at)
        if new is None and self._sparse:
            return predict_sparse(self._sparse.x, point, self.ranges)
        if self.design.from_arrays and is_sparse(new):
            return predict_sparse(new, point, self.ranges)
        new = self.require_rows("predict() without new data") if new is None else new
        table = predictions(self.design, self.ranges, self._predictor(point), new)
        if scale == "model":
            return table
        return on_response_scale(self.design, table, None, lambda: self._residuals(at))

    def require_rows(self, question: str) -> Rows:
        if self._sparse:
            raise NotAvailable(f"{question} is not available for a large sparse x.")
        return super().require_rows(question)

    def response_rows(self, question: str) -> Rows:
        return self._sparse.stand_in if self._sparse else self.require_rows(question)

    def predict_held_out(self, held: Array) -> Array:
        if not (rows := self._sparse):
            return super().predict_held_out(held)
        y, weights = np.full((2, rows.x.shape[0]), np.nan)
        y[rows.used], weights[rows.used] = rows.y, rows.weights
        y[held] = np.nan
        estimator = cast("ElasticNet", self.estimator)
        folds = replace(estimator.folds.matched(rows.stand_in), index=None)
        training = prepare_sparse(rows.x, y, self.design.intercept, weights, folds)
        return estimator.fit_training(*training).predict(rows.x[held])["fit"].to_numpy()

    def without_rows(self) -> Self:
        detached = super().without_rows()
        vars(detached).update(training=None, estimator=replace(self.estimator, folds=Folds()))  # type: ignore[type-var]
        return detached

    def only_at(self, at: float) -> Self:
        """The fit whose path is just this lambda."""
        return replace(self, solved=self._at(at), errors=None, folds=None)

    def column_sds(self) -> Array | None:
        if self.training is None:
            return None
        centred = replace(self.penalty, intercept=True, factors=np.ones(len(self.penalty.factors)))
        units = self.training.data.problem(centred, None).unit[:-1]
        return 1 / np.where(units > 0, units, np.inf)

    @cached_property
    def least_squares(self) -> Array | None:
        """The unpenalised estimates, with NaN where aliased, if the rows are enough for them."""
        moments = self.training and self.training.moments
        if not moments or self.nobs < len(self.terms):
            return None
        solution = solve_moments(self.require_rows("Least squares"), moments)
        return self.by_term(solution.predictor.estimates)

    @cached_property
    def residual_summaries(self) -> dict[str, ResidualSummary]:
        """At each named lambda."""
        return {at: self._measure(self.solved.at(place)) for at, place in self.choices.items()}

    @property
    def _sparse(self) -> SparseRows | None:
        return self.training.sparse if self.training else None

    @cached_property
    def choices(self) -> dict[str, int]:
        """The named lambdas' places on the grid."""
        if self.errors is None:
            return {"min": 0} if len(self.solved.lambdas) == 1 else {}
        mean, std_error = self.errors
        best = int(mean.argmin())
        return {"min": best, "1se": int((mean <= mean[best] + std_error[best]).argmax())}

    def _at(self, at: At) -> Path:
        """The path of just that lambda."""
        if isinstance(at, str) and at in ("min", "1se"):
            if at not in self.choices:
                raise NotAvailable(
                    f"Without cross-validation no lambda is chosen, so at='{at}' means nothing. "
                    "Give at= a number, such as one of fit.lambdas, or fit again with folds."
                )
            return self.solved.at(self.choices[at])
        if not isinstance(at, Real) or isinstance(at, bool) or not 0 <= at < math.inf:
            raise BetahatError(f"at must be 'min', '1se' or a lambda of 0 or more, not {at!r}.")
        if len(places := np.flatnonzero(np.isclose(self.solved.lambdas, at, 1e-12, 0))):
            return self.solved.at(places[0])
        if self.training is None:
            self.require_rows(f"A lambda off the grid, such as {at:g},")
        assert self.training is not None
        return tune(self.training.data, self.penalty, np.array([at], float), None).path

    def _predictor(self, point: Path) -> LinearPredictor:
        center, slopes = np.zeros((2, len(self.design.names) + 1))
        center[point.columns + 1], center[-1] = point.origin, point.level[0]
        slopes[point.columns + 1] = point.slopes[0]
        estimates = slopes + 0.0  # no negative zeros
        estimates[0] = point.intercept + 0.0
        return LinearPredictor(center, slopes, estimates, np.zeros((len(center), 0)), np.zeros(0))

    def _estimates(self, point: Path) -> Array:
        return self.by_term(self._predictor(point).estimates)

    def _row_values(self, point: Path) -> RowValues:
        predictor, sd = self._predictor(point), self.response_sd
        # R² is from cross-products, so its square root has half their digits.
        noise = 1e-6 * sd + EPSILON * (
            abs(predictor.center[-1]) + abs(point.origin) @ abs(point.slopes[0])
        )
        if self.training:  # and large terms that cancel, as collinear ones do, cost it more
            data = self.training.data
            spreads = data.sizes() - (abs(data.shift) if self.penalty.intercept else 0)
            noise += 1e-7 * abs(point.slopes[0]) @ spreads[point.columns]
        return RowValues(predictor, sd * np.fmax(1 - point.r_squared[0], 0) ** 0.5, noise)

    def _residuals(self, at: At) -> ResidualSummary:
        point = self._at(at)
        return self.residual_summaries[at] if isinstance(at, str) else self._measure(point)

    def _measure(self, point: Path) -> ResidualSummary:
        if held := self._sparse:
            e = held.y - point.fitted(held.x[held.used])
            mae, mse = np.average([abs(e), e * e], axis=1, weights=held.weights).tolist()
            return ResidualSummary(None, False, mae, mse**0.5, 1.0)
        return ResidualSummary.of(
            self.require_rows("A numeric lambda's errors"), self._row_values(point)
        )

    def sections(self) -> list[Section]:
        design, title = self.design, self.method.capitalize()
        if 0 < self.alpha < 1:
            title += f" (alpha = {self.alpha:g})"
        weighted = f", weighted by {design.weights}" if design.weights else ""
        how, labels = "no", []
        if self.errors is not None:
            how = f"{self.folds}-fold" if self.folds else "leave-one-out"
            labels = [f"lambda_{at}" for at in self.choices]
        return [
            Heading(f"{title}: {self.formula}{weighted}"),
            f"{count(self.nobs, 'row')}, {count(len(design.names) - 1, 'column')}, "
            f"{count(len(self.lambdas), 'lambda')}, {how} cross-validation",
            self._lambda_table(labels),
            *(self._kept_sections(labels or ["Estimate"]) if self.choices else []),
            *note_sections(self.notes),
        ]

    def _lambda_table(self, labels: list[str]) -> Table:
        """A row for each named lambda, or else for ten along the path."""
        solved = self.solved
        along = np.unique(np.linspace(0, len(solved.lambdas) - 1, 10, dtype=int))
        places = list(self.choices.values()) or along
        columns = {"": labels} if labels else {}
        columns["Lambda"] = [number(value) for value in solved.lambdas[places]]
        if self.errors is not None:
            columns["Mean squared error"] = aligned(self.errors[0, places].tolist())
            columns["Std. Error"] = aligned(self.errors[1, places].tolist())
        columns["Non-zero"] = [f"{np.count_nonzero(row):,}" for row in solved.slopes[places]]
        shares = solved.r_squared[places]
        columns["R-squared (training)"] = ["NA" if np.isnan(v) else f"{v:.4f}" for v in shares]
        return Table(list(columns), list(zip(*columns.values())), (0,) if labels else ())

    def _kept_sections(self, labels: list[str]) -> list[Section]:
        columns = dict(
            zip(labels, (self._estimates(self.solved.at(j)) for j in self.choices.values()))
        )
        used = np.any(list(columns.values()), axis=0)
        used[0] |= self.design.intercept
        terms, kept = np.array(self.terms, object), np.flatnonzero(used)
        if self.least_squares is not None:
            columns["Least squares"] = self.least_squares
        shown = kept[:MOST_ROWS]
        cells = [aligned(values[shown].tolist()) for values in columns.values()]
        sections: list[Section] = [
            Heading("Coefficients of the terms kept"),
            Table(["", *columns], list(zip(terms[shown], *cells))),
        ]
        if len(kept) > len(shown):
            sections.append(f"And {len(kept) - len(shown):,} more, which tidy() lists.")
        if not used.all():
            sections.append(f"Set to zero: {listing(terms[~used])}.")
        return sections
