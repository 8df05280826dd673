"""`lm`: the linear model by least squares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from betahat.data.sources.input_table import Data
from betahat.display import Heading, Section, Table, note_sections, number, p_value
from betahat.errors import count, listing
from betahat.formula.design import Design
from betahat.formula.rows import Rows, prepare
from betahat.models.fit import CoefficientFit, Estimator
from betahat.models.linear.least_squares import aliasing_notes, least_squares
from betahat.models.printing import coefficient_sections, error_sizes
from betahat.models.row_values import RowValues
from betahat.models.tables import information_criteria, one_row
from betahat.models.variance import Vcov, choose, covariance_of
from betahat.numerics.inference import Inference
from betahat.numerics.solution import Solution


def lm(
    formula: str | None = None,
    data: Data | None = None,
    *,
    x: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    vcov: Vcov | None = None,
    cluster: Any = None,
    lags: int | None = None,
    where: str | None = None,
) -> "LinearFit":
    """Fit a linear model by least squares.

    - `formula`, `data`: R's formula, and a Polars, pandas, Arrow or Dask table, a dict of
      columns, a LazyFrame or a path.
    - `x`, `y`, `intercept`: arrays in place of a formula and data, and whether to add an intercept.
    - `weights`: a column's name, or one weight a row. Rows of zero weight count as absent.
    - `vcov`: `"classical"`, `"HC0"` to `"HC3"`, `"CR1"`, `"CR2"` or `"HAC"`. It governs every
      test and interval of the fit.
    - `cluster`: a column's name (CR2 by default), or a list of two (CR1).
    - `lags`: for `"HAC"`; by default 4 (n / 100)^(2/9), rounded down.
    - `where`: a condition on the rows, such as `'year >= 2020 & region != "west"'`. Rows that
      do not meet it count as absent.

    Returns a `LinearFit`, which prints as R's summary does.

    >>> round(bh.lm("mpg ~ wt", cars).coef["wt"], 4)
    -5.3445
    """
    kind, clusters = choose(vcov, cluster, lags)
    rows = prepare(
        formula,
        data,
        x=x,
        y=y,
        intercept=intercept,
        weights=weights,
        clusters=clusters,
        where=where,
    )
    return LeastSquares(kind, lags if lags is None else int(lags)).fit(rows)


@dataclass(frozen=True)
class LeastSquares(Estimator):
    vcov: str = "classical"
    lags: int | None = None

    @property
    def method(self) -> str:
        return "least squares"

    def fit(self, rows: Rows) -> "LinearFit":
        rows, solution = least_squares(rows)
        values = RowValues.of_solution(solution)
        covariance, about_errors = covariance_of(
            rows, values, solution, solution.df_residual, self.vcov, self.lags
        )
        inference = Inference(solution.predictor, solution, solution.effects, covariance)
        notes = [
            *aliasing_notes(rows.design, solution),
            *_exactness_notes(rows.design, solution),
            *about_errors,
            *_absence_notes(rows.design, inference),
        ]
        return LinearFit(
            **LinearFit.shared_fields(rows, notes),
            estimator=self,
            row_values=values,
            inference=inference,
            solution=solution,
            log_weight=rows.census.log_weight,
        )


def _exactness_notes(design: Design, solution: Solution) -> list[str]:
    if solution.rss:
        return []
    if not solution.df_residual:
        return [
            f"With {count(solution.root.count, 'row')} and as many coefficients, the equations are "
            "solved exactly. Nothing is left to measure the error, so there are no tests."
        ]
    if solution.root.is_constant(-1) and design.intercept:
        return [f"The response {design.response} is constant: there is no R² and no test."]
    return ["The fit is perfect: every residual is zero, to rounding, so there are no tests."]


def _absence_notes(design: Design, inference: Inference) -> list[str]:
    covariance, kept = inference.covariance, inference.whitening.kept
    if covariance.meat is None:
        return []
    if len(unknown := kept[np.isnan(inference.std_errors[kept])]):
        names = listing(design.names[j] for j in unknown)
        return [f"The {covariance.kind} errors of {names} cannot be estimated."]
    tested = len(kept) - design.intercept
    if covariance.kind.startswith("CR") and tested > covariance.df:
        return [
            f"There are too few clusters to test {tested} terms at once: there is no overall F."
        ]
    return []


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LinearFit(CoefficientFit):
    """The result of `lm`. Printing it gives the summary."""

    estimator: LeastSquares
    solution: Solution
    log_weight: float  # the sum of the weights' logs, which the likelihood needs

    def statistics(self) -> dict[str, Any]:
        solution, n = self.solution, self.nobs
        df, rss, test = solution.df_residual, solution.rss, self.inference.overall_test
        unexplained = rss / (solution.explained + rss or math.nan)
        log_lik = math.nan
        if rss:
            log_lik = (self.log_weight - n * (math.log(2 * math.pi * rss / n) + 1)) / 2
        return {
            "r_squared": solution.r_squared,
            "adj_r_squared": 1 - unexplained * (n - self.design.intercept) / (df or math.nan),
            "sigma": self.inference.covariance.variance**0.5,
            "statistic": test.statistic,
            "p_value": test.p_value,
            "df": test.df,
            "df_residual": df,
            **information_criteria(log_lik, n - df + 1, n),
            "rmse": self.row_values.rmse,
        }

    def glance(self) -> pl.DataFrame:
        """One row of statistics of the whole fit. With weights, RMSE and MAE are weighted means."""
        kind = self.inference.covariance.kind
        more = {"mae": self.residual_summary.mae, "nobs": self.nobs, "vcov": kind}
        return one_row(self.statistics() | more)

    def sections(self) -> list[Section]:
        design, residuals, found = self.design, self.residual_summary, self.statistics()
        covariance, df = self.inference.covariance, self.inference.coefficient_df
        weighted = f", weighted by {design.weights}" if design.weights else ""
        title = "Weighted residuals" if design.weights else "Residuals"
        uncentred = "" if design.intercept else " (uncentred: there is no intercept)"
        lines = [
            f"Residual standard error: {number(found['sigma'])} on {found['df_residual']:,} "
            f"degrees of freedom ({count(self.nobs, 'row')})",
            f"R-squared: {number(found['r_squared'])}, adjusted R-squared: "
            f"{number(found['adj_r_squared'])}{uncentred}",
        ]
        if not math.isnan((test := self.inference.overall_test).statistic):
            wald = "" if covariance.meat is None else f" (Wald, {covariance.kind})"
            lines.append(
                f"F-statistic{wald}: {number(test.statistic)} on {test.df:,} and "
                f"{round(test.df_residual, 2):,} DF, p-value: {p_value(test.p_value, 4)}"
            )
        lines.append(error_sizes(found["rmse"], residuals.mae))
        return [
            Heading(f"Linear model: {self.formula}{weighted}"),
            Heading(f"{title} (quartiles approximate)" if residuals.approximate else title),
            Table(
                ["Min", "1Q", "Median", "3Q", "Max"],
                [_rounded(residuals.quartiles or [math.nan] * 5)],
                (),
            ),
            Heading(f"Coefficients, with {covariance.label} standard errors"),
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
