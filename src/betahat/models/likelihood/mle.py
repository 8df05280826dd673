"""`mle`: maximum likelihood, for the user's own function."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from betahat.display import Section
from betahat.errors import BetahatError, listing
from betahat.models.likelihood.fit import LikelihoodFit
from betahat.models.likelihood.parameters import Objective, quietly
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

    Returns a `CustomFit`. A search that finds no maximum is an error.

    >>> y = cars["mpg"].to_numpy()
    >>> round(bh.mle(lambda mu: ((y - mu) ** 2).sum() / 2, {"mu": 0}).coef["mu"], 3)
    20.091
    """
    if nobs is not None and (not isinstance(nobs, Integral) or nobs < 1):
        raise BetahatError(f"nobs must be a whole number of at least 1, not {nobs!r}.")
    objective = Objective(neg_log_lik, start, bounds or {}, fixed or {})
    optimum = objective.search()
    terms = np.array(objective.terms)[objective.free]
    if optimum.status == "failed":
        raise BetahatError(
            f"The search did not converge. It stopped at {_values(terms, optimum.x)}, where the "
            f"function is {optimum.value:.6g}. The likelihood may have no maximum (check the "
            "function's sign), or have it at the edge of where the function is finite (give "
            "bounds=). Otherwise try another start."
        )
    return CustomFit(objective, optimum, nobs and int(nobs), _notes(objective, optimum))


def _values(terms: Array, values: Array) -> str:
    return listing(f"{term} = {value:.6g}" for term, value in zip(terms, values))


def _notes(objective: Objective, optimum: Optimum) -> list[str]:
    terms, free, notes = np.array(objective.terms), objective.free, []
    if not free.all():
        notes.append(f"Fixed, not estimated: {_values(terms[~free], objective.start[~free])}.")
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
class CustomFit(LikelihoodFit):
    """The result of `mle`. Printing it gives the summary."""

    objective: Objective
    optimum: Optimum
    nobs: int | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def method(self) -> str:
        return "maximum likelihood"

    @property
    def has_one_maximum(self) -> bool:
        return not self.optimum.undetermined.any()

    @property
    def log_lik(self) -> float:
        return -self.optimum.value

    @property
    def params(self) -> dict[str, Any]:
        """The estimates and the fixed values, in the shapes that the function takes."""
        return self.objective.arguments(self._point())

    @property
    def vcov(self) -> Array:
        """The inverse of the observed information, in the order of `coef`; NaN where unknown."""
        unknown = self.optimum.on_bound | self.optimum.undetermined
        return np.where(unknown | unknown[:, None], np.nan, self.optimum.covariance)

    def _point(self) -> Array:
        x = self.objective.start.copy()
        x[self.objective.free] = self.optimum.x
        return x

    def estimates(self) -> tuple[list[str], Array, Array]:
        names = [term for term, free in zip(self.objective.terms, self.objective.free) if free]
        return names, self.optimum.x.copy(), np.sqrt(self.vcov.diagonal())

    @quietly()
    def profiles(self) -> list[Profile | None]:
        if not math.isclose(self.objective.value(self._point()), self.optimum.value, rel_tol=1e-10):
            raise BetahatError(
                "The function no longer gives the value that it gave when fitted, so it cannot "
                "be profiled. If its data have changed, fit it again."
            )
        return [self._profile(j) for j in range(len(self.optimum.x))]

    def _profile(self, j: int) -> Profile:
        objective, optimum, best = self.objective, self.optimum, self._point()
        place, free = np.flatnonzero(objective.free)[j], objective.free.copy()
        free[place] = False
        # The other parameters start on the line that the covariance predicts for them.
        covariances, line = self.vcov[j], np.zeros(len(best))
        line[objective.free] = np.nan_to_num(covariances / covariances[j])
        solved = {best[place]: best}

        @quietly()
        def deviance(value: float) -> float:
            nearest = solved[min(solved, key=lambda known: abs(known - value))]
            starts = np.array([nearest + line * (value - nearest[place]), nearest, objective.start])
            starts[:, place] = value
            starts = np.clip(starts, objective.lower, objective.upper)
            x = next((start for start in starts if math.isfinite(objective.value(start))), None)
            if x is None:
                return math.inf
            found = objective.minimise(x, free)
            x[free], solved[value] = found.x, x
            if found.value < optimum.value - 1e-3:
                raise BetahatError(
                    "Profiling found a higher likelihood, so the fit is only a local maximum. "
                    f"Start again from {_values(np.array(objective.terms), x)}."
                )
            return 2 * max(found.value - optimum.value, 0)

        step = covariances[j] ** 0.5 if covariances[j] > 0 else optimum.scales[j]
        return Profile(deviance, best[place], step, objective.lower[place], objective.upper[place])

    def sections(self) -> list[Section]:
        return self.summary("Maximum likelihood estimates")
