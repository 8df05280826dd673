"""`lad`: the median, or another quantile, of the response as a linear function."""

import math
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from betahat.display import Heading, Section, note_sections, number
from betahat.errors import BetahatError, count, listing
from betahat.formula.design import Design
from betahat.formula.rows import Rows, prepare
from betahat.memory import require_memory
from betahat.models.fit import CoefficientFit, one_row
from betahat.models.linear.least_squares import aliasing_notes, require_room, solve_moments
from betahat.models.linear.residuals import row_table
from betahat.models.printing import coefficient_sections, error_sizes
from betahat.numerics.block import Array, Block
from betahat.numerics.covariance import Covariance
from betahat.numerics.moments import Moments
from betahat.numerics.parallel import in_threads
from betahat.numerics.quantile import QuantileFitter, bandwidth, sandwich
from betahat.numerics.solution import Solution


def lad(
    formula: str | None = None,
    data: Any = None,
    *,
    x: Any = None,
    y: Any = None,
    intercept: bool = True,
    quantile: float = 0.5,
) -> "QuantileFit":
    """Fit a linear model by least absolute deviations, exactly.

    - `formula`, `data`, or `x`, `y`, `intercept`: as for `lm`. The rows must fit in memory.
    - `quantile`: which quantile of the response to fit; 0.5 is the median.
    """
    if not isinstance(quantile, Real) or not 0 < quantile < 1:
        raise BetahatError(f"quantile must be between 0 and 1, such as 0.9, not {quantile!r}.")
    return fit_quantile(prepare(formula, data, x=x, y=y, intercept=intercept), float(quantile))


def fit_quantile(rows: Rows, quantile: float) -> "QuantileFit":
    require_room(rows.design)
    rows, chunk = rows.survey_whole()
    design, block, y = rows.design, chunk.block, chunk.response
    require_memory(5 * len(block) * block.width, "lad()", "Use fewer rows or terms.")
    # Least squares decides which columns are aliased, and makes the others orthonormal.
    solution = solve_moments(rows, Moments.of(block))
    if not (k := len(solution.kept)):
        raise BetahatError("The model has no coefficient to estimate. Add a term or an intercept.")
    notes = aliasing_notes(design, solution)
    df, unknown = solution.df_residual or math.nan, np.full((k, k), np.nan)
    covariance = Covariance("nid", "Hendricks-Koenker", math.nan, df, unknown)
    if solution.rss:
        q = solution.whitened(solution.center(block)).rows
        middle = np.median(y[:: 1 + len(y) // 1000]) if design.intercept else 0.0
        fitter = QuantileFitter(q, y - middle)
        h = bandwidth(quantile, len(y))
        each: Any = partial(in_threads, threads=3) if len(y) > 5000 else map
        vertex, *nearby = each(fitter.solve, [quantile, quantile - h, quantile + h])
        solution, residuals = _through(solution, block.take(vertex.basis)), vertex.residuals
        if not fitter.is_unique(vertex):
            notes.append(
                "The solution is not unique: other coefficients have exactly the same loss, as "
                "any value between the middle two is a median. This is one of the extreme ones."
            )
        meat, blind, crossed = sandwich(fitter, vertex, *nearby)
        covariance = replace(covariance, meat=meat, blind=blind)
        notes += _density_notes(design, solution, covariance, crossed)
    else:
        residuals = np.zeros(1)
        notes.append("The fit is perfect: every residual is zero, so there are no tests.")
    return QuantileFit(
        **QuantileFit.shared_fields(rows, notes),
        solution=replace(solution, rss=float(residuals @ residuals)),
        covariance=covariance,
        quantile=quantile,
        loss=float(residuals @ (quantile - (residuals < 0))),
        mae=float(abs(residuals).mean()),
    )


def _density_notes(
    design: Design, solution: Solution, covariance: Covariance, crossed: int
) -> list[str]:
    unknown = np.isnan(covariance.variances(solution.whitened_coefficients))
    if unknown.any():
        names = listing(design.names[j] for j in solution.kept[unknown])
        return [
            f"There is no standard error for {names}: too few rows, or too many tied ones, to "
            "estimate the response's density at this quantile."
        ]
    if crossed:
        return [
            f"The density estimate is not positive in {count(crossed, 'row')}, where the fits to "
            "nearby quantiles meet or cross. The standard errors take it as zero there."
        ]
    return []


def _through(solution: Solution, basis: Block) -> Solution:
    """The fit through these rows, from their own values: least squares leaves no trace in it."""
    z, kept = basis.to_dense(), solution.kept
    estimates: Array = np.linalg.solve(z[:, kept], z[:, -1]) + 0.0
    # One wild response can put the mean so far off that centring on it would cost digits.
    center, centred = np.append(solution.root.center[:-1], 0), estimates.copy()
    if kept[0] == 0:
        centred[0] = z[0, -1] - (z[0] - center)[kept[1:]] @ estimates[1:]
    return replace(
        solution,
        root=replace(solution.root, center=center),
        effects=np.linalg.solve(solution.inverse, centred),
        centred=centred,
        estimates=estimates,
    )


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class QuantileFit(CoefficientFit):
    """The result of `lad`. Printing it gives the summary."""

    quantile: float
    loss: float  # the sum that was minimised; for the median, half that of the absolute residuals
    mae: float

    @property
    def method(self) -> str:
        median = self.quantile == 0.5
        return "least absolute deviations" if median else f"quantile {self.quantile:g} regression"

    def refit(self, rows: Rows) -> "QuantileFit":
        return fit_quantile(rows, self.quantile)

    @property
    def rmse(self) -> float:
        return math.sqrt(self.solution.rss / self.nobs)

    def glance(self) -> pl.DataFrame:
        """One row of statistics of the whole fit."""
        names = ("quantile", "loss", "rmse", "mae", "nobs")
        found = {name: getattr(self, name) for name in names}
        return one_row(found | {"df_residual": self.solution.df_residual})

    def augment(self) -> pl.DataFrame:
        """For each row used: its place in the input, fitted value and residual."""
        return row_table(self.require_rows("augment()"), self.solution, ("fitted", "resid"))

    def predict(
        self, new: Any = None, *, interval: str | None = None, level: float = 0.95
    ) -> pl.DataFrame:
        """The fitted quantile for the rows of `new`, with its `"confidence"` interval if asked."""
        if interval == "prediction":
            raise BetahatError(
                "lad() assumes no distribution of errors, so it has no prediction interval. Use "
                "interval='confidence', or predict from fits with quantile=0.025 and 0.975."
            )
        return super().predict(new, interval=interval, level=level)

    def sections(self) -> list[Section]:
        return [
            Heading(f"{self.method.capitalize()}: {self.formula}"),
            Heading(f"Coefficients, with {self.covariance.label} standard errors"),
            *coefficient_sections(self.tidy(), "t"),
            f"Loss: {number(self.loss, 7)} on {self.solution.df_residual:,} degrees of freedom "
            f"({count(self.nobs, 'row')})\n"
            f"{error_sizes(self.rmse, self.mae)}",
            *note_sections(self.notes),
        ]
