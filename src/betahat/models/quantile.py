"""`lad`: the median, or another quantile, of the response as a linear function."""

import math
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from operator import call
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from betahat.data.sources.input_table import Data
from betahat.display import Heading, Section, note_sections, number
from betahat.errors import BetahatError, count, listing
from betahat.formula.design import Design
from betahat.formula.rows import Rows, prepare
from betahat.memory import require_memory
from betahat.models.fit import CoefficientFit, Estimator
from betahat.models.linear.least_squares import aliasing_notes, require_room, solve_moments
from betahat.models.printing import coefficient_sections, error_sizes
from betahat.models.row_values import RowValues
from betahat.numerics.block import Block
from betahat.numerics.columns import Coded, Columns, Dense
from betahat.numerics.covariance import Covariance
from betahat.numerics.inference import Inference
from betahat.numerics.moments import Moments
from betahat.numerics.parallel import in_threads, one_blas_thread
from betahat.numerics.predictor import LinearPredictor
from betahat.numerics.quantile import QuantileFitter, bandwidth, sandwich
from betahat.numerics.refine import interpolate
from betahat.numerics.root import EPSILON
from betahat.numerics.solution import Solution

_MOST_INFLATED = 1e4  # a VIF up to which products with the columns as they are keep their digits


def lad(
    formula: str | None = None,
    data: Data | None = None,
    *,
    x: Any = None,
    y: Any = None,
    intercept: bool = True,
    quantile: float = 0.5,
    where: str | None = None,
) -> "QuantileFit":
    """Fit a linear model by least absolute deviations, exactly.

    - `formula`, `data`, or `x`, `y`, `intercept`: as for `lm`. The rows must fit in memory.
    - `quantile`: which quantile of the response to fit; 0.5 is the median.
    - `where`: a condition on the rows, as for `lm`.

    Returns a `QuantileFit`.

    >>> round(bh.lad("mpg ~ wt", cars).coef["wt"], 4)
    -4.5395
    """
    if not isinstance(quantile, Real) or not 0 < quantile < 1:
        raise BetahatError(f"quantile must be between 0 and 1, such as 0.9, not {quantile!r}.")
    return Quantile(float(quantile)).fit(
        prepare(formula, data, x=x, y=y, intercept=intercept, where=where)
    )


@dataclass(frozen=True)
class Quantile(Estimator):
    quantile: float = 0.5

    @property
    def method(self) -> str:
        median = self.quantile == 0.5
        return "least absolute deviations" if median else f"quantile {self.quantile:g} regression"

    @one_blas_thread()  # the three quantiles have a thread each, and the other products are small
    def fit(self, rows: Rows) -> "QuantileFit":
        require_room(rows.design)
        rows, chunk = rows.survey_whole()
        design, block, y, quantile = rows.design, chunk.block, chunk.response, self.quantile
        _require_room(block, len(block.at) + 5 * len(block.sparse))
        # Least squares decides which columns are aliased, and makes the others orthonormal.
        basis = solve_moments(rows, Moments.of(block))
        if not (k := len(basis.kept)):
            raise BetahatError(
                "The model has no coefficient to estimate. Add a term or an intercept."
            )
        notes, predictor = aliasing_notes(design, basis), basis.predictor
        df, unknown = basis.df_residual or math.nan, np.full((k, k), np.nan)
        covariance = Covariance("nid", "Hendricks-Koenker", math.nan, df, unknown)
        if basis.rss:
            q = _orthonormal(basis, predictor.centred(block))
            middle = np.median(y[:: 1 + len(y) // 1000]) if design.intercept else 0.0
            fitter, h = QuantileFitter(q, y - middle), bandwidth(quantile, len(y))
            each: Any = partial(in_threads, threads=3) if len(y) * k > 200_000 else map
            # Each thread gets the caller's context, which says when to stop.
            taus = quantile, quantile - h, quantile + h
            jobs = [partial(copy_context().run, fitter.solve, tau) for tau in taus]
            vertex, *nearby = each(call, jobs)
            predictor = _through(basis, block.take(vertex.basis))
            residuals = predictor.residuals(predictor.centred(block))
            if not fitter.is_unique(vertex):
                notes.append(
                    "The solution is not unique: other coefficients have exactly the same loss, as "
                    "any value between the middle two is a median. This is one of the extreme ones."
                )
            meat, blind, crossed = sandwich(fitter, vertex, *nearby)
            covariance = replace(covariance, meat=meat, blind=blind)
            notes += _density_notes(design, basis, covariance, crossed)
        else:
            residuals = np.zeros(1)
            notes.append("The fit is perfect: every residual is zero, so there are no tests.")
        effects = solve_triangular(basis.inverse, predictor.slopes[basis.kept])
        # The coefficients solve k rows' equations, which magnifies their rounding error.
        noise = (
            k * (basis.noise + EPSILON * abs(predictor.slopes) @ basis.root.size) / len(y) ** 0.5
        )
        return QuantileFit(
            **QuantileFit.shared_fields(rows, notes),
            estimator=self,
            row_values=RowValues(predictor, math.sqrt(residuals @ residuals / len(y)), noise),
            inference=Inference(predictor, basis, effects, covariance),
            loss=float(residuals @ (quantile - (residuals < 0))),
            mae=float(abs(residuals).mean()),
        )


def _require_room(block: Block, stored: int) -> None:
    doubles = 5 * len(block) * stored + 50 * min(block.width, len(block)) * block.width
    require_memory(doubles, "lad()", "Use fewer rows or terms.")


def _orthonormal(basis: Solution, centred: Block) -> Columns:
    kept, inverse = basis.kept, basis.inverse
    inflation = basis.root.spread[kept] ** 2 * np.einsum("ij,ij->i", inverse, inverse)
    if centred.sparse and inflation.max() < _MOST_INFLATED:
        return Coded(centred, kept, inverse)
    _require_room(centred, centred.width)
    return Dense(basis.whitened(centred).rows)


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


def _through(solution: Solution, rows: Block) -> LinearPredictor:
    """The fit through these rows, from their own values: least squares leaves no trace in it."""
    # About their medians, a timestamp keeps its digits, and one wild value costs the others none.
    middle, center = np.zeros(rows.width), solution.root.center.copy()
    if solution.has_intercept:
        middle[rows.at[1:]] = np.sort(rows.dense[:, 1:], axis=0)[len(rows) // 2]
    slopes, center[-1] = interpolate(rows.centred(middle), solution.kept), middle[-1]
    estimates = solution.widened(slopes[solution.kept], np.nan)
    estimates[0] += middle[-1] - middle @ slopes
    slopes[0] += (center - middle) @ slopes
    return replace(solution.predictor, center=center, slopes=slopes, estimates=estimates)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class QuantileFit(CoefficientFit):
    """The result of `lad`. Printing it gives the summary."""

    estimator: Quantile
    loss: float  # the sum that was minimised; for the median, half that of the absolute residuals
    mae: float

    @property
    def quantile(self) -> float:
        return self.estimator.quantile

    def statistics(self) -> dict[str, Any]:
        return {
            "quantile": self.quantile,
            "loss": self.loss,
            "rmse": self.row_values.rmse,
            "mae": self.mae,
            "nobs": self.nobs,
            "df_residual": self.nobs - len(self.inference.effects),
        }

    def sections(self) -> list[Section]:
        found = self.statistics()
        return [
            Heading(f"{self.method.capitalize()}: {self.formula}"),
            Heading(f"Coefficients, with {self.inference.covariance.label} standard errors"),
            *coefficient_sections(self.tidy(), "t"),
            f"Loss: {number(self.loss, 7)} on {found['df_residual']:,} degrees of freedom "
            f"({count(self.nobs, 'row')})\n{error_sizes(found['rmse'], self.mae)}",
            *note_sections(self.notes),
        ]
