"""`lm`: the linear model by least squares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl

from betahat.display import Heading, Section, Table, note_sections, number, p_value
from betahat.errors import BetahatError, count, listing, require_choice
from betahat.formula.rows import Rows, prepare
from betahat.models.fit import CoefficientFit, information_criteria, one_row
from betahat.models.linear.least_squares import aliasing_notes, least_squares
from betahat.models.linear.residuals import ResidualSummary, logarithm, row_table
from betahat.models.printing import coefficient_sections, error_sizes
from betahat.models.variance import choose, covariance_of
from betahat.numerics.covariance import Covariance, Test
from betahat.numerics.root import EPSILON
from betahat.numerics.solution import Solution


def lm(
    formula: str | None = None,
    data: Any = None,
    *,
    x: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    vcov: str | None = None,
    cluster: Any = None,
    lags: int | None = None,
) -> "LinearFit":
    """Fit a linear model by least squares.

    - `formula`, `data`: R's formula, and a Polars, pandas, Arrow or Dask table, a dict of
      columns, a LazyFrame or a path. Or give arrays as `x` and `y`, with `intercept`.
    - `weights`: a column's name, or one weight a row. Rows of zero weight count as absent.
    - `vcov`: `"classical"`, `"HC0"` to `"HC3"`, `"CR1"`, `"CR2"` or `"HAC"`. It governs every
      test and interval of the fit.
    - `cluster`: a column's name (CR2 by default), or a list of two (CR1).
    - `lags`: for `"HAC"`; by default 4 (n / 100)^(2/9), rounded down.
    """
    kind, clusters = choose(vcov, cluster, lags)
    rows = prepare(formula, data, x=x, y=y, intercept=intercept, weights=weights, clusters=clusters)
    return fit_rows(rows, kind, lags)


def fit_rows(
    rows: Rows, kind: str = "classical", lags: int | None = None, notes: Sequence[str] = ()
) -> "LinearFit":
    rows, solution = least_squares(rows)
    covariance, about_errors = covariance_of(rows, solution, kind, lags)
    notes = [
        *notes,
        *aliasing_notes(rows.design, solution),
        *_exactness_notes(rows, solution),
        *about_errors,
        *_absence_notes(rows, solution, covariance),
    ]
    return LinearFit(
        **LinearFit.shared_fields(rows, notes),
        solution=solution,
        covariance=covariance,
        lags=lags if lags is None else int(lags),
        log_weight=rows.census.log_weight,
    )


def _constant_response(solution: Solution) -> bool:
    return bool(solution.root.spread[-1] <= 4 * EPSILON * solution.root.size[-1])


def _exactness_notes(rows: Rows, solution: Solution) -> list[str]:
    if solution.rss:
        return []
    if not solution.df_residual:
        return [
            f"With {count(solution.root.count, 'row')} and as many coefficients, the equations are "
            "solved exactly. Nothing is left to measure the error, so there are no tests."
        ]
    if _constant_response(solution) and rows.design.intercept:
        return [f"The response {rows.design.response} is constant: there is no R² and no test."]
    return ["The fit is perfect: every residual is zero, to rounding, so there are no tests."]


def _absence_notes(rows: Rows, solution: Solution, covariance: Covariance) -> list[str]:
    if covariance.meat is None:
        return []
    unknown = np.isnan(covariance.variances(solution.whitened_coefficients))
    if unknown.any():
        names = listing(rows.design.names[j] for j in solution.kept[unknown])
        return [f"The {covariance.kind} errors of {names} cannot be estimated."]
    tested = len(solution.kept) - rows.design.intercept
    if covariance.kind.startswith("CR") and tested > covariance.df:
        return [
            f"There are too few clusters to test {tested} terms at once: there is no overall F."
        ]
    return []


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LeastSquaresFit(CoefficientFit):
    """What `lm` and `lm_mle` share, since their coefficients and residuals are the same."""

    @cached_property
    def residual_summary(self) -> ResidualSummary:
        return ResidualSummary.of(self.require_rows("The residuals"), self.solution)

    @cached_property
    def overall_test(self) -> Test:
        """Of all the terms but the intercept."""
        first, effects = int(self.design.intercept), self.solution.effects
        return self.covariance.test(np.eye(len(effects))[:, first:], effects[first:])

    @property
    def explained(self) -> float:
        """The regression sum of squares: about the mean, or without an intercept about zero."""
        if self.design.intercept and _constant_response(self.solution):
            return 0.0
        effects = self.solution.effects[int(self.design.intercept) :]
        return float(effects @ effects)

    @property
    def r_squared(self) -> float:
        return self.explained / (self.explained + self.solution.rss or math.nan)

    def augment(self) -> pl.DataFrame:
        """For each row used: its place in the input, fitted value, residuals and influence."""
        names = ("fitted", "resid", "hat", "std_resid", "student_resid", "cooks_d")
        return row_table(self.require_rows("augment()"), self.solution, names)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LinearFit(LeastSquaresFit):
    """The result of `lm`. Printing it gives the summary."""

    lags: int | None
    log_weight: float
    # Computed from the rows when first needed, and so before saving.
    SAVED: ClassVar = ("residual_summary", "overall_test", "coefficient_df")

    @property
    def method(self) -> str:
        return "least squares"

    def refit(self, rows: Rows, notes: Sequence[str] = ()) -> "LinearFit":
        return fit_rows(rows, self.covariance.kind, self.lags, notes)

    def statistics(self) -> dict[str, Any]:
        """Those of `glance` that need no pass over the rows."""
        n, df, rss = self.nobs, self.solution.df_residual, self.solution.rss
        total = self.explained + rss or math.nan
        log_lik = math.nan
        if rss:
            log_lik = (self.log_weight - n * (math.log(2 * math.pi * rss / n) + 1)) / 2
        parameters, test = n - df + 1, self.overall_test
        return {
            "r_squared": self.r_squared,
            "adj_r_squared": 1 - rss / total * (n - self.design.intercept) / (df or math.nan),
            "sigma": self.covariance.variance**0.5,
            "statistic": test.statistic,
            "p_value": test.p_value,
            "df": test.df,
            "df_residual": df,
            **information_criteria(log_lik, parameters, n),
            "rmse": (rss / self.solution.root.weight) ** 0.5,
        }

    def glance(self) -> pl.DataFrame:
        """One row of statistics of the whole fit. With weights, RMSE and MAE are weighted means."""
        more = {"mae": self.residual_summary.mae, "nobs": self.nobs, "vcov": self.covariance.kind}
        return one_row(self.statistics() | more)

    def predict(
        self,
        new: Any = None,
        *,
        interval: str | None = None,
        level: float = 0.95,
        scale: str = "model",
    ) -> pl.DataFrame:
        """Predictions for the rows of `new`, or else for the rows that were given to the fit.

        - `interval`: `"confidence"`, for the mean, or `"prediction"`, for one new value.
        - `scale`: `"response"` undoes the log of a logged response, and corrects the mean by
          Duan's smearing.

        A row is null where an input is missing, or where aliasing leaves it undetermined.
        `outside_range` marks rows with a predictor beyond the values that were fitted.
        """
        require_choice("scale", scale, ("model", "response"))
        table = super().predict(new, interval=interval, level=level)
        if scale == "model" or not self.design.nodes[str(self.design.response)].args:
            return table
        if (log := logarithm(self.design)) is None:
            raise BetahatError(f"scale='response' undoes a log, not {self.design.response}.")
        # One new value's limits are quantiles, which need no correction.
        means = ("fit",) if interval == "prediction" else table.columns
        smearing = self.residual_summary.smearing
        return table.with_columns(
            (pl.col(name) * log[0]).exp() * (smearing if name in means else 1) - log[1]
            for name in table.columns[:-1]
        )

    def sections(self) -> list[Section]:
        design, residuals, found = self.design, self.residual_summary, self.statistics()
        weighted = f", weighted by {design.weights}" if design.weights else ""
        title = "Weighted residuals" if design.weights else "Residuals"
        uncentred = "" if design.intercept else " (uncentred: there is no intercept)"
        lines = [
            f"Residual standard error: {number(found['sigma'])} on {found['df_residual']:,} "
            f"degrees of freedom ({count(self.nobs, 'row')})",
            f"R-squared: {number(found['r_squared'])}, adjusted R-squared: "
            f"{number(found['adj_r_squared'])}{uncentred}",
        ]
        if not math.isnan((test := self.overall_test).statistic):
            wald = "" if self.covariance.meat is None else f" (Wald, {self.covariance.kind})"
            lines.append(
                f"F-statistic{wald}: {number(test.statistic)} on {test.df:,} and "
                f"{round(test.df_residual, 2):,} DF, p-value: {p_value(test.p_value, 4)}"
            )
        lines.append(error_sizes(found["rmse"], residuals.mae))
        df = self.coefficient_df
        return [
            Heading(f"Linear model: {self.formula}{weighted}"),
            Heading(title + " (quartiles approximate)" * residuals.approximate),
            Table(["Min", "1Q", "Median", "3Q", "Max"], [_rounded(residuals.quartiles)], ()),
            Heading(f"Coefficients, with {self.covariance.label} standard errors"),
            *coefficient_sections(
                self.tidy(), "t", self.by_term(df) if isinstance(df, np.ndarray) else None
            ),
            "\n".join(lines),
            *note_sections(self.notes),
        ]


def _rounded(values: Sequence[float]) -> list[str]:
    """To five digits of the largest: a median of 1e-17 should not set the format."""
    largest = max(map(abs, values))
    if not 1e-3 < largest < 1e10:
        return [number(value) for value in values]
    return [f"{v:z.{max(0, 4 - math.floor(math.log10(largest)))}f}" for v in values]
