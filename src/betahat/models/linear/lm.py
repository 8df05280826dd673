"""`lm`: the linear model by least squares."""

import math
from collections.abc import Iterator, Sequence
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
from betahat.models.instruments import WEAK
from betahat.models.linear.estimates import Estimates
from betahat.models.linear.least_squares import (
    aliasing_notes,
    least_squares,
)
from betahat.models.printing import coefficient_sections, error_sizes
from betahat.models.tables import information_criteria, one_row
from betahat.models.variance import Vcov, choose, cluster_columns
from betahat.numerics.block import Array
from betahat.numerics.covariance import Test
from betahat.numerics.inference import Inference
from betahat.numerics.root import EPSILON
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
      columns, a LazyFrame or a path. `"y ~ x | person + year"` absorbs those factors, and
      `"y ~ x | d ~ z"` instruments `d` by `z`.
    - `x`, `y`, `intercept`: arrays in place of a formula and data, and whether to add an intercept.
    - `weights`: a column's name, or one weight a row. Rows of zero weight count as absent.
    - `vcov`: `"classical"`, `"HC0"` to `"HC3"`, `"CR1"`, `"CR2"` or `"HAC"`. It governs every
      test and interval of the fit.
    - `cluster`: a column's name (CR2 by default), or a list of two (CR1). With absorbed effects
      or instruments it is CR1.
    - `lags`: for `"HAC"`; by default 4 (n / 100)^(2/9), rounded down.
    - `where`: a condition on the rows, such as `'year >= 2020 & region != "west"'`. Rows that
      do not meet it count as absent.

    Returns a `LinearFit`, which prints as R's summary does.

    >>> round(bh.lm("mpg ~ wt", cars).coef["wt"], 4)
    -5.3445
    """
    rows = prepare(
        formula,
        data,
        x=x,
        y=y,
        intercept=intercept,
        weights=weights,
        clusters=cluster_columns(cluster),
        where=where,
        panel=True,
    )
    return LeastSquares(choose(vcov, rows, lags), lags if lags is None else int(lags)).fit(rows)


@dataclass(frozen=True)
class LeastSquares(Estimator):
    vcov: str = "classical"
    lags: int | None = None

    @property
    def method(self) -> str:
        return "least squares"

    def fit(self, rows: Rows) -> "LinearFit":
        if rows.design.is_plain:
            found = Estimates.of(*least_squares(rows), self.vcov, self.lags)
        else:
            from betahat.models.linear.panel import estimate_panel  # scipy.sparse loads slowly

            found = estimate_panel(rows, self.vcov, self.lags)
        rows, solution, absorbed = found.rows, found.solution, found.absorbed
        inference = Inference(
            found.predictor, solution, solution.effects, found.covariance, has_level=not absorbed
        )
        notes = [
            *aliasing_notes(rows.design, solution, absorbed.spreads if absorbed else None),
            *_exactness_notes(rows.design, solution),
            *found.notes,
            *_absence_notes(rows.design, inference),
        ]
        return LinearFit(
            **LinearFit.shared_fields(rows, notes),
            estimator=self,
            row_values=found.values,
            inference=inference,
            solution=None if found.instruments else solution,
            absorbed=absorbed,
            instruments=found.instruments,
            squares=solution,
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
    if design.absorbed and not _total(solution):
        return [f"The absorbed effects fit {design.response} exactly, so there are no tests."]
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
    squares: Solution  # the same as `solution`; with instruments, only its sums of squares hold
    log_weight: float  # the sum of the weights' logs, which the likelihood needs

    @property
    def method(self) -> str:
        name = "two-stage least squares" if self.instruments else self.estimator.method
        return f"{name} with absorbed effects" if self.absorbed else name

    def column_sds(self) -> Array:
        if not self.absorbed:
            return super().column_sds()
        return self.absorbed.spreads[1:-1] / self.squares.root.weight**0.5

    def statistics(self) -> dict[str, Any]:
        squares, n = self.squares, self.nobs
        df, rss, test = squares.df_residual, squares.rss, self.inference.overall_test
        r_squared, within = squares.r_squared, {}
        unexplained = rss / (squares.explained + rss or math.nan)
        if not self.design.is_plain:
            unexplained = rss / (_total(squares) or math.nan)
            r_squared = 1 - unexplained
        if self.absorbed:
            within["within_r_squared"] = r_squared if self.design.terms else math.nan
            unexplained = rss / (float(self.absorbed.spreads[-1]) ** 2 or math.nan)
            r_squared = 1 - unexplained
        log_lik = math.nan
        if rss and not self.instruments:
            log_lik = (self.log_weight - n * (math.log(2 * math.pi * rss / n) + 1)) / 2
        return {
            "r_squared": r_squared,
            "adj_r_squared": 1 - unexplained * (n - self.design.has_constant) / (df or math.nan),
            **within,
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
        design, df = self.design, self.inference.coefficient_df
        weighted = f", weighted by {design.weights}" if design.weights else ""
        kind = "Two-stage least squares" if self.instruments else "Linear model"
        return [
            Heading(f"{kind}: {self.formula}{weighted}"),
            *(self._residual_sections() if design.is_plain else [self._structure()]),
            Heading(f"Coefficients, with {self.inference.covariance.label} standard errors"),
            *coefficient_sections(
                self.tidy(), "t", self.by_term(df) if isinstance(df, np.ndarray) else None
            ),
            "\n".join(self._summary_lines()),
            *note_sections(self.notes),
        ]

    def _residual_sections(self) -> list[Section]:
        residuals = self.residual_summary
        title = "Weighted residuals" if self.design.weights else "Residuals"
        quartiles = _rounded(residuals.quartiles or [math.nan] * 5)
        return [
            Heading(f"{title} (quartiles approximate)" if residuals.approximate else title),
            Table(["Min", "1Q", "Median", "3Q", "Max"], [quartiles], ()),
        ]

    def _structure(self) -> str:
        lines = []
        if self.absorbed:
            levels = self.absorbed.levels.items()
            factors = (f"{label} ({count(size, 'level')})" for label, size in levels)
            lines.append(f"Absorbed: {listing(factors)}")
        if self.instruments:
            by = listing(self.instruments.excluded) or "nothing"
            lines.append(f"Instrumented: {listing(self.design.instrumented)}, by {by}")
        return "\n".join(lines)

    def _summary_lines(self) -> Iterator[str]:
        found, covariance = self.statistics(), self.inference.covariance
        yield (
            f"Residual standard error: {number(found['sigma'])} on {found['df_residual']:,} "
            f"degrees of freedom ({count(self.nobs, 'row')})"
        )
        more = "" if self.design.has_constant else " (uncentred: there is no intercept)"
        if self.absorbed and self.design.terms:
            more = f", within R-squared: {number(found['within_r_squared'])}"
        yield (
            f"R-squared: {number(found['r_squared'])}, adjusted R-squared: "
            f"{number(found['adj_r_squared'])}{more}"
        )
        if not math.isnan((test := self.inference.overall_test).statistic):
            wald = "" if covariance.meat is None else f" (Wald, {covariance.kind})"
            yield f"F-statistic{wald}: {_f_test(test)}"
        for name, test in self.instruments.first_stage.items() if self.instruments else ():
            weak = f" (weak: below {WEAK})" if test.statistic < WEAK else ""
            yield f"First-stage F for {name}: {_f_test(test)}{weak}"
        if self.design.is_plain:
            yield error_sizes(found["rmse"], self.residual_summary.mae)


def _total(squares: Solution) -> float:
    """The response's sum of squares, about its mean if there is an intercept. Zero if it is only
    rounding error."""
    root = squares.root
    length = math.hypot(root.spread[-1], 0 if squares.has_intercept else root.matrix[0, -1])
    return 0.0 if length <= 64 * EPSILON * root.size[-1] else length**2


def _f_test(test: Test) -> str:
    return (
        f"{number(test.statistic)} on {test.df:,} and {round(test.df_residual, 2):,} DF, "
        f"p-value: {p_value(test.p_value, 4)}"
    )


def _rounded(values: Sequence[float]) -> list[str]:
    """To five digits of the largest: a median of 1e-17 should not set the format."""
    largest = max(map(abs, values))
    if not 1e-3 < largest < 1e10:
        return [number(value) for value in values]
    return [f"{v:z.{max(0, 4 - math.floor(math.log10(largest)))}f}" for v in values]
