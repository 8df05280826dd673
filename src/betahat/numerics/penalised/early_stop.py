"""Ending the path of tall sparse data far past its best lambda, where most of the time would go.

The fit to all the rows estimates its own prediction error by generalised cross-validation (Craven
and Wahba 1979), with the number of non-zero coefficients as its degrees of freedom (Zou, Hastie and
Tibshirani 2007). A rising error can fall again, as when the difference of two nearly equal columns
matters, so the rest of the grid is examined before it is left out. The folds must then agree.
"""

from copy import copy

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.penalised.training import MatrixProblem, Problem

MANY = 1000  # non-zero coefficients: with fewer, going on costs little
PAST = 10  # lambdas after the best that are always kept
MARGIN = 5  # standard errors of a mean of squared normal errors
SAMPLED = 6  # one in so many of the remaining lambdas is examined


class EarlyStop:
    """Follows the path of all the rows down the grid `lambdas`."""

    def __init__(self, problem: MatrixProblem, lambdas: Array) -> None:
        self.problem, self.lambdas, self.rows = problem, lambdas, problem.data.count
        self.estimates: list[float] = []
        self.examined = self.reached = False

    @classmethod
    def where_safe(cls, problem: Problem, lambdas: Array) -> "EarlyStop | None":
        """The estimate is unreliable for ridge, and where columns are nearly as many as rows."""
        if not isinstance(problem, MatrixProblem) or problem.data.dense:
            return None
        tall = problem.data.count >= 2 * len(problem.l1)
        return cls(problem, lambdas) if tall and problem.penalty.alpha > 0 else None

    def after(self, columns: Array, coef: Array) -> bool:
        """Whether to stop after this step of the path, which has one lambda."""
        done = len(self.estimates) + 1
        unexplained = self._unexplained(self.lambdas[done - 1], columns, coef)
        self.estimates.append(unexplained * self._optimism(coef))
        far = min(self.estimates) * (1 + _margin(self.rows))
        past = done - np.argmin(self.estimates) > PAST and self.estimates[-1] > far
        worthwhile = np.count_nonzero(coef) >= MANY and len(self.lambdas) - done > SAMPLED
        if past and worthwhile and not self.examined:
            start = np.zeros(len(self.problem.l1))
            start[columns] = coef[0]
            self.examined, self.reached = True, self._stays_above(far, done, start)
        return self.reached

    def _stays_above(self, far: float, done: int, start: Array) -> bool:
        """Whether the estimate exceeds `far` on the rest of the grid."""
        from betahat.numerics.penalised.descent import descent_path  # loads Numba

        rough = copy(self.problem)
        rough.rough = True
        last = next(descent_path(rough, self.lambdas[-1:], start))
        least = self._unexplained(self.lambdas[-1], *last)
        sample = self.lambdas[done - 1 + SAMPLED :: SAMPLED]
        for lam, (columns, coef) in zip(sample, descent_path(rough, sample, start)):
            # Smaller lambdas keep more coefficients, and none fits better than the last.
            if least * self._optimism(coef) > far:
                break
            if self._unexplained(lam, columns, coef) * self._optimism(coef) <= far:
                return False
        return least * self._optimism(last[1]) > far

    def confirmed(self, errors: Array) -> bool:
        """Whether the cross-validated errors, too, end well above their least and still rising."""
        rising = (np.diff(errors[-PAST // 2 - 1 :]) > 0).all()
        return bool(rising and errors[-1] > errors.min() * (1 + _margin(self.rows) / 2))

    def _unexplained(self, lam: float, columns: Array, coef: Array) -> float:
        return 1 - self.problem.r_squared(np.array([lam]), columns, coef)[0]

    def _optimism(self, coef: Array) -> float:
        """How many times the error on new rows exceeds that on the rows fitted."""
        return (1 - np.count_nonzero(coef) / self.rows) ** -2


def _margin(rows: int) -> float:
    return MARGIN * np.sqrt(2 / rows)
