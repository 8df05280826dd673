"""`mle`: maximum likelihood, for the user's own function."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from betahat.display import Section
from betahat.errors import BetahatError, listing
from betahat.models.likelihood import Likelihood
from betahat.models.parameters import Problem, quietly
from betahat.numerics.block import Array
from betahat.numerics.likelihood.optimise import Optimum
from betahat.numerics.likelihood.profile import Profile


def mle(
    neg_log_lik: Callable[..., Any],
    start: Mapping[str, Any],
    *,
    bounds: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    nobs: int | None = None,
) -> "CustomFit":
    """Maximise your own likelihood.

    - `neg_log_lik`: takes the parameters as keyword arguments, and returns the negative
      log-likelihood. It may return NaN where they make no sense.
    - `start`: each parameter's starting value, a number or an array.
    - `bounds`: `(lower, upper)` by parameter, with `None` for no bound.
    - `fixed`: values to hold, by parameter. Here and in `bounds`, `"beta[0]"` names one element.
    - `nobs`: the number of observations, which BIC needs.

    A search that finds no maximum is an error.
    """
    if nobs is not None and (not isinstance(nobs, Integral) or nobs < 1):
        raise BetahatError(f"nobs must be a whole number of at least 1, not {nobs!r}.")
    problem = Problem(neg_log_lik, start, bounds or {}, fixed or {})
    optimum = problem.search()
    terms = np.array(problem.terms)[problem.free]
    if optimum.status == "failed":
        raise BetahatError(
            f"The search did not converge. It stopped at {_values(terms, optimum.x)}, where the "
            f"function is {optimum.value:.6g}. The likelihood may have no maximum (check the "
            "function's sign), or have it at the edge of where the function is finite (give "
            "bounds=). Otherwise try another start."
        )
    return CustomFit(problem, optimum, nobs and int(nobs), _notes(problem, optimum))


def _values(terms: Array, values: Array) -> str:
    return listing(f"{term} = {value:.6g}" for term, value in zip(terms, values))


def _notes(problem: Problem, optimum: Optimum) -> list[str]:
    terms, free, notes = np.array(problem.terms), problem.free, []
    if not free.all():
        notes.append(f"Fixed, not estimated: {_values(terms[~free], problem.start[~free])}.")
    if (held := optimum.on_bound).any():
        notes.append(
            f"On a bound, so without a standard error or test: "
            f"{_values(terms[free][held], optimum.x[held])}. Any other standard errors take that "
            'as known; tidy(interval="profile") does not.'
        )
    if optimum.undetermined.any():
        notes.append(
            "The Hessian is singular: the data do not determine "
            f"{listing(terms[free][optimum.undetermined])}. The likelihood is flat there, or "
            "keeps rising towards infinite values, so the values shown are arbitrary and have "
            "no standard errors. Fix or remove a parameter."
        )
    if optimum.status == "rough":
        notes.append(
            "Convergence could not be verified: the likelihood has a corner here, or is computed "
            "to too few digits. These are the best values found, without standard errors."
        )
    return notes


@dataclass(frozen=True, repr=False, eq=False)
class CustomFit(Likelihood):
    """The result of `mle`. Printing it gives the summary."""

    problem: Problem
    optimum: Optimum
    nobs: int | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def log_lik(self) -> float:
        return -self.optimum.value

    @property
    def params(self) -> dict[str, Any]:
        """The estimates and the fixed values, in the shapes that the function takes."""
        return self.problem.arguments(self._point())

    @property
    def vcov(self) -> Array:
        """The inverse of the observed information, in the order of `coef`; NaN where unknown."""
        unknown = self.optimum.on_bound | self.optimum.undetermined
        return np.where(unknown | unknown[:, None], np.nan, self.optimum.covariance)

    def _point(self) -> Array:
        x = self.problem.start.copy()
        x[self.problem.free] = self.optimum.x
        return x

    def estimates(self) -> tuple[list[str], Array, Array]:
        names = [term for term, free in zip(self.problem.terms, self.problem.free) if free]
        return names, self.optimum.x.copy(), np.sqrt(self.vcov.diagonal())

    @quietly()
    def profiles(self) -> list[Profile | None]:
        if not math.isclose(self.problem.value(self._point()), self.optimum.value, rel_tol=1e-10):
            raise BetahatError(
                "The function no longer gives the value that it gave when fitted, so it cannot "
                "be profiled. If its data have changed, fit it again."
            )
        return [self._profile(j) for j in range(len(self.optimum.x))]

    def _profile(self, j: int) -> Profile:
        problem, optimum, best = self.problem, self.optimum, self._point()
        place, free = np.flatnonzero(problem.free)[j], problem.free.copy()
        free[place] = False
        # The other parameters start on the line that the covariance predicts for them.
        covariances, line = self.vcov[j], np.zeros(len(best))
        line[problem.free] = np.nan_to_num(covariances / covariances[j])
        solved = {best[place]: best}

        @quietly()
        def deviance(value: float) -> float:
            nearest = solved[min(solved, key=lambda known: abs(known - value))]
            starts = np.array([nearest + line * (value - nearest[place]), nearest, problem.start])
            starts[:, place] = value
            starts = np.clip(starts, problem.lower, problem.upper)
            x = next((start for start in starts if math.isfinite(problem.value(start))), None)
            if x is None:
                return math.inf
            found = problem.minimise(x, free)
            x[free], solved[value] = found.x, x
            if found.value < optimum.value - 1e-3:
                raise BetahatError(
                    "Profiling found a higher likelihood, so the fit is only a local maximum. "
                    f"Start again from {_values(np.array(problem.terms), x)}."
                )
            return 2 * max(found.value - optimum.value, 0)

        step = covariances[j] ** 0.5 if covariances[j] > 0 else optimum.scales[j]
        return Profile(deviance, best[place], step, problem.lower[place], problem.upper[place])

    def sections(self) -> list[Section]:
        return self.summary("Maximum likelihood estimates")
