"""The result of `lasso`, `ridge` and `elastic_net`."""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Real
from operator import add
from typing import Any, ClassVar

import numpy as np
import polars as pl

from betahat.display import MOST_ROWS, Heading, Section, Table, aligned, note_sections, number
from betahat.errors import BetahatError, count, listing
from betahat.formula.chunk import Chunk
from betahat.formula.rows import Rows
from betahat.models.fit import Fit, frame, one_row
from betahat.models.linear.least_squares import solve_moments
from betahat.models.penalised.sparse import is_sparse, predict_sparse
from betahat.models.penalised.training import Training
from betahat.numerics.block import Array
from betahat.numerics.penalised.training import Penalty
from betahat.numerics.penalised.tuning import Path, tune

At = str | float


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
    training: Training | None = field(default=None, metadata={"saved": False})
    fit_rows: Any = field(default=None, metadata={"saved": False})  # with the same options
    # Computed from the rows when first needed, and so before saving.
    SAVED: ClassVar = ("least_squares", "residual_sizes")

    @property
    def alpha(self) -> float:
        return self.penalty.alpha

    @property
    def method(self) -> str:
        return {0.0: "ridge", 1.0: "lasso"}.get(self.alpha, "elastic net")

    @property
    def lambdas(self) -> Array:
        """The grid, from the largest down."""
        return self.solved.lambdas.copy()

    @property
    def lambda_min(self) -> float | None:
        """The lambda with the least cross-validated error."""
        return None if self.errors is None else float(self.solved.lambdas[self._choices["min"]])

    @property
    def lambda_1se(self) -> float | None:
        """The largest lambda whose error is within one standard error of the least."""
        return None if self.errors is None else float(self.solved.lambdas[self._choices["1se"]])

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

    @property
    def coef(self) -> dict[str, float]:
        """Each term's estimate at `lambda_min`."""
        return dict(zip(self.terms, self._estimates(self._at("min")).tolist()))

    def tidy(self, at: At = "min") -> pl.DataFrame:
        """Each term's estimate. The penalty biases them, so there are no errors or tests."""
        return frame({"term": self.terms, "estimate": self._estimates(self._at(at))})

    def glance(self, at: At = "min") -> pl.DataFrame:
        """One row. `df` counts the non-zero slopes; only `cv_error` is of held-out rows."""
        point = self._at(at)
        rmse, mae = self.residual_sizes[at] if isinstance(at, str) else self._measure(point)
        errors = [] if self.errors is None else self.errors[0, self.lambdas == point.lambdas]
        return one_row(
            {
                "r_squared": float(point.r_squared[0]),
                "df": np.count_nonzero(point.slopes),
                "rmse": rmse,
                "mae": mae,
                "nobs": self.nobs,
                "alpha": self.alpha,
                "lambda": float(point.lambdas[0]),
                "lambda_min": math.nan if self.errors is None else self.lambda_min,
                "lambda_1se": math.nan if self.errors is None else self.lambda_1se,
                "cv_error": float(next(iter(errors), math.nan)),
            }
        )

    def augment(self, at: At = "min") -> pl.DataFrame:
        """For each row used: its place in the input, fitted value and residual."""

        def table(row: Array, fitted: Array, resid: Array, _: Array | None) -> list[pl.DataFrame]:
            return [frame({"row": row, "fitted": fitted, "resid": resid})]

        return pl.concat(self._over_rows(self._at(at), table, "augment()"))

    def predict(self, new: Any = None, *, at: At = "min", interval: None = None) -> pl.DataFrame:
        """Predictions for the rows of `new`, or else for the rows that were given to the fit.

        A row is null where an input is missing. `outside_range` marks rows with a predictor
        beyond the values that were fitted. A penalised fit has no `interval`.
        """
        if interval is not None:
            raise BetahatError("A penalised fit gives no intervals. Use lm() for them.")
        point = self._at(at)
        if new is None and self.training and self.training.sparse:
            return predict_sparse(self.training.sparse.x, point, self.ranges)
        if self.design.from_arrays and is_sparse(new):
            return predict_sparse(new, point, self.ranges)
        return self.predictions(
            new, ["fit"], lambda chunk: [fitted_values(point, chunk) + chunk.offset]
        )

    def refit(self, rows: Rows) -> "PenalisedFit":
        return self.fit_rows(rows)

    def require_rows(self, question: str) -> Rows:
        if self.training and self.training.sparse:
            raise BetahatError(f"{question} is not available for a large sparse x.")
        return super().require_rows(question)

    @cached_property
    def least_squares(self) -> Array | None:
        """The unpenalised estimates, with NaN where aliased, if the rows are enough for them."""
        moments = self.training and self.training.moments
        if not moments or self.nobs < len(self.terms):
            return None
        solution = solve_moments(self.require_rows("Least squares"), moments)
        every = np.full(len(self.design.names), np.nan)
        every[solution.kept] = solution.estimates
        return every[self.design.columns.start :]

    @cached_property
    def residual_sizes(self) -> dict[str, list[float]]:
        """RMSE and MAE at each named lambda."""
        return {at: self._measure(self._at(at)) for at in self._choices}

    @cached_property
    def _choices(self) -> dict[str, int]:
        """The named lambdas' places on the grid."""
        if self.errors is None:
            return {"min": 0} if len(self.solved.lambdas) == 1 else {}
        mean, std_error = self.errors
        best = int(mean.argmin())
        return {"min": best, "1se": int((mean <= mean[best] + std_error[best]).argmax())}

    def _at(self, at: At) -> Path:
        """The path of just that lambda."""
        if isinstance(at, str) and at in ("min", "1se"):
            if at not in self._choices:
                raise BetahatError(
                    "With folds=None no lambda is chosen. Give at= a number, such as one of "
                    "fit.lambdas, or fit again with folds."
                )
            return self.solved.at(self._choices[at])
        if not isinstance(at, Real) or isinstance(at, bool) or not 0 <= at < math.inf:
            raise BetahatError(f"at must be 'min', '1se' or a lambda of 0 or more, not {at!r}.")
        if len(places := np.flatnonzero(np.isclose(self.solved.lambdas, at, 1e-12, 0))):
            return self.solved.at(places[0])
        if self.training is None:
            self.require_rows(f"A lambda off the grid, such as {at:g},")
        assert self.training is not None
        return tune(self.training.data, self.penalty, np.array([at], float), None).path

    def _estimates(self, point: Path) -> Array:
        every = np.zeros(len(self.design.names))
        every[point.columns + 1] = point.slopes[0]
        every[0] = point.intercept
        return every[self.design.columns.start :] + 0.0  # no negative zeros

    def _over_rows(self, point: Path, summarise: Any, question: str) -> Any:
        """The sum over chunks of `summarise(rows, fitted, residuals, weights)`."""
        if self.training and (held := self.training.sparse):
            fitted = point.fitted(held.x[held.used])
            return summarise(held.used, fitted, held.y - fitted, held.weights)
        return self.require_rows(question).fold(partial(_of_chunk, point, summarise), add)

    def _measure(self, point: Path) -> list[float]:
        def sums(_: Array, __: Array, resid: Array, weights: Array | None) -> Array:
            weights = np.ones(len(resid)) if weights is None else weights
            return np.array([weights @ resid**2, weights @ abs(resid), weights.sum()])

        squares, sizes, total = self._over_rows(point, sums, "glance() at a number").tolist()
        return [math.sqrt(squares / total), sizes / total]

    def sections(self) -> list[Section]:
        design, title = self.design, self.method.capitalize()
        if 0 < self.alpha < 1:
            title += f" (alpha = {self.alpha:g})"
        weighted = f", weighted by {design.weights}" if design.weights else ""
        how, labels = "no", []
        if self.errors is not None:
            how = f"{self.folds}-fold" if self.folds else "leave-one-out"
            labels = [f"lambda_{at}" for at in self._choices]
        return [
            Heading(f"{title}: {self.formula}{weighted}"),
            f"{count(self.nobs, 'row')}, {count(len(design.names) - 1, 'column')}, "
            f"{count(len(self.lambdas), 'lambda')}, {how} cross-validation",
            self._lambda_table(labels),
            *(self._kept_sections(labels or ["Estimate"]) if self._choices else []),
            *note_sections(self.notes),
        ]

    def _lambda_table(self, labels: list[str]) -> Table:
        """A row for each named lambda, or else for ten along the path."""
        solved = self.solved
        along = np.unique(np.linspace(0, len(solved.lambdas) - 1, 10, dtype=int))
        places = list(self._choices.values()) or along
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
        columns = dict(zip(labels, (self._estimates(self._at(at)) for at in self._choices)))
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


def fitted_values(point: Path, chunk: Chunk) -> Array:
    """Without the offset. Dense columns are centred first, which keeps a timestamp's digits."""
    block = chunk.block
    slopes, origin, centre = np.zeros((3, block.width))
    slopes[point.columns + 1], origin[point.columns + 1] = point.slopes[0], point.origin
    centre[block.at] = origin[block.at]
    return block.centred(centre).times(slopes) + (point.level[0] + (centre - origin) @ slopes)


def _of_chunk(point: Path, summarise: Any, chunk: Chunk) -> Any:
    fitted = fitted_values(point, chunk)
    return summarise(chunk.rows, fitted + chunk.offset, chunk.response - fitted, chunk.weights)
