"""`lm_mle`: the normal linear model, by maximising its likelihood numerically."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from betahat.data.sources.input_table import Data
from betahat.display import Heading, Section, Table, aligned, number
from betahat.errors import BetahatError, count
from betahat.formula.rows import Rows, prepare
from betahat.models.fit import CoefficientFit, Estimator
from betahat.models.likelihood.fit import LikelihoodFit
from betahat.models.linear.least_squares import aliasing_notes, least_squares
from betahat.models.row_values import RowValues
from betahat.models.tables import one_row
from betahat.numerics.block import Array
from betahat.numerics.covariance import Covariance
from betahat.numerics.inference import Inference
from betahat.numerics.likelihood.profile import Profile
from betahat.numerics.solution import Solution


def lm_mle(
    formula: str | None = None,
    data: Data | None = None,
    *,
    x: Any = None,
    y: Any = None,
    intercept: bool = True,
    where: str | None = None,
) -> "NormalFit":
    """Fit a linear model with normal errors by maximum likelihood. The last term is `sigma`.

    - `formula`, `data`, `x`, `y`, `intercept`, `where`: as for `lm`.

    Returns a `NormalFit`, which prints beside the fit of least squares.

    >>> round(bh.lm_mle("mpg ~ wt", cars).coef["sigma"], 4)
    2.9492
    """
    return NormalLikelihood().fit(
        prepare(formula, data, x=x, y=y, intercept=intercept, where=where)
    )


@dataclass(frozen=True)
class NormalLikelihood(Estimator):
    @property
    def method(self) -> str:
        return "maximum likelihood"

    def fit(self, rows: Rows) -> "NormalFit":
        rows, exact = least_squares(rows)
        notes, predictor = aliasing_notes(rows.design, exact), exact.predictor
        effects, sigma, steps = exact.effects, 0.0, 0
        if exact.rss:
            effects, sigma, steps = _maximise(exact.effects, exact.rss, exact.root.count)
            predictor = exact.predictor_of(effects)
        else:
            notes.append(
                "The fit is perfect, so the likelihood has no maximum: it grows without limit as "
                "sigma falls to zero. The coefficients are the exact solution, and there are no "
                "tests."
            )
        covariance = Covariance("classical", "maximum likelihood", sigma**2 or math.nan, math.inf)
        return NormalFit(
            **NormalFit.shared_fields(rows, notes),
            estimator=self,
            row_values=replace(RowValues.of_solution(exact), predictor=predictor),
            inference=Inference(predictor, exact, effects, covariance),
            sigma=sigma,
            iterations=steps,
            least_squares=exact,
        )


def _maximise(effects: Array, rest: float, n: int) -> tuple[Array, float, int]:
    """Search from zero slopes for the whitened coefficients t and sigma; also count the steps.

    The rows enter only through their triangular factor, as SSE(t) = |t - effects|² + rest. Each
    round measures from the best point so far in units of its sigma, and so gains more digits.
    """
    from scipy.optimize import minimize

    def mean_loss(step: Array, gap: Array, square: float) -> tuple[float, Array]:
        move, log_sigma = step[:-1], step[-1]
        precision, change = np.exp(-2 * log_sigma), move @ (2 * gap + move)
        loss = log_sigma + (square * np.expm1(-2 * log_sigma) + change * precision) / 2
        return loss, np.append((gap + move) * precision, 1 - (square + change) * precision)

    t, sigma, steps = np.zeros(len(effects)), math.sqrt((effects @ effects + rest) / n), 0
    for _ in range(100):
        unit = sigma * math.sqrt(n)
        gap = (t - effects) / unit
        no_step, square = np.zeros(len(t) + 1), gap @ gap + rest / unit**2
        _, gradient = mean_loss(no_step, gap, square)
        if abs(gradient).max() < 1e-14:
            return t, sigma, steps
        limits = [(None, None)] * len(t) + [(-5, 5)]  # further, and the loss would be all rounding
        found = minimize(
            mean_loss, no_step, (gap, square), "L-BFGS-B", jac=True, bounds=limits, tol=1e-15
        )
        t += found.x[:-1] * unit
        sigma *= math.exp(found.x[-1])
        steps += found.nit
    raise BetahatError("The search did not converge. lm() fits the same model directly.")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class NormalFit(LikelihoodFit, CoefficientFit):
    """The result of `lm_mle`. Printing it gives the summary, beside that of least squares."""

    sigma: float
    iterations: int
    least_squares: Solution

    @property
    def log_lik(self) -> float:
        return -self.nobs * (math.log(2 * math.pi * self.inference.covariance.variance) + 1) / 2

    @property
    def vcov(self) -> Array:
        """The covariance matrix of the estimates, in the order of `coef`, so with sigma last."""
        matrix = np.pad(self.by_term(self.by_term(self.inference.vcov()).T), (0, 1))
        matrix[-1, -1] = self.estimates()[2][-1] ** 2
        unknown = np.isnan(matrix.diagonal())
        return np.where(unknown | unknown[:, None], np.nan, matrix)

    def estimates(self) -> tuple[list[str], Array, Array]:
        sigma_error = math.sqrt(self.inference.covariance.variance / (2 * self.nobs))
        return (
            [*self.terms, "(sigma)" if "sigma" in self.terms else "sigma"],
            np.append(self.by_term(self.predictor.estimates), self.sigma),
            np.append(self.by_term(self.inference.std_errors), sigma_error),
        )

    def profiles(self) -> list[Profile | None]:
        """In this model the other parameters can be maximised out by algebra."""
        n = self.nobs
        _, values, errors = self.estimates()

        def of_coefficient(b: float, error: float) -> Profile:
            return Profile(lambda value: n * math.log1p(((value - b) / error) ** 2 / n), b, error)

        def of_sigma(value: float) -> float:
            change = 2 * math.log(value / self.sigma)
            return n * (change + math.expm1(-change))

        return [
            *(of_coefficient(b, e) if e > 0 else None for b, e in zip(values[:-1], errors)),
            Profile(of_sigma, self.sigma, errors[-1], 1e-9 * self.sigma) if self.sigma else None,
        ]

    def statistics(self) -> dict[str, Any]:
        exact = self.least_squares
        found = {
            "r_squared": exact.r_squared,
            "sigma": self.sigma,
            "df_residual": exact.df_residual,
        }
        return found | {"rmse": self.row_values.rmse} | super().statistics()

    def glance(self) -> pl.DataFrame:
        """One row of statistics of the whole fit."""
        return one_row(self.statistics()).insert_column(
            4, pl.Series("mae", [self.residual_summary.mae])
        )

    def sections(self) -> list[Section]:
        title = f"Normal linear model by maximum likelihood: {self.formula}"
        if not self.sigma:
            return self.summary(title)
        n, df = self.nobs, self.least_squares.df_residual
        names, values, errors = self.estimates()
        s = math.sqrt(self.least_squares.rss / df)
        columns = {
            "Likelihood": values,
            "Least squares": np.append(self.by_term(self.least_squares.predictor.estimates), s),
            "Likelihood s.e.": errors,
            "Least squares s.e.": np.append(errors[:-1] * s / self.sigma, np.nan),
        }
        cells = zip(names, *(aligned(column.tolist(), 5) for column in columns.values()))
        return self.summary(
            title,
            Heading("Beside least squares"),
            Table(["", *columns], list(cells)),
            f"The search took {count(self.iterations, 'step')}. The coefficients agree because, "
            "with normal errors, the likelihood is greatest where the sum of squared residuals is "
            f"least. Maximum likelihood divides that sum by n = {n:,} for sigma², and least "
            f"squares by n − k = {df:,}, which removes its bias. So sigma and the standard errors "
            f"here are {number(math.sqrt(df / n))} times those of least squares, and the tests "
            "are z tests, not t tests.",
        )
