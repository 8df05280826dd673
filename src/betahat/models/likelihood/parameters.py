"""A user's likelihood of named parameters, as a function of one vector."""

import inspect
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from betahat.errors import BetahatError, listing, suggestion
from betahat.numerics.likelihood.optimise import Optimum, minimise


@contextmanager
def quietly() -> Iterator[None]:
    """A search tries values that make no sense, and the warnings about them help nobody."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


class Objective:
    """The checked arguments of `mle`. Each number in a parameter is a term: `mu`, `beta[0]`."""

    def __init__(
        self,
        function: Callable[..., Any],
        start: Mapping[str, Any],
        bounds: Mapping[str, Any],
        fixed: Mapping[str, Any],
    ) -> None:
        for option, given in {"start": start, "bounds": bounds, "fixed": fixed}.items():
            if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
                raise BetahatError(f"{option} must be a dict whose keys are parameters' names.")
        if not start:
            raise BetahatError('start is empty. Give each parameter a value, as in {"mu": 0}.')
        self.function = function
        self._on_invalid: Literal["ignore", "raise"] = "ignore"
        self._empty_sum = math.nan  # what the function gives when all its terms are skipped
        self.terms: list[str] = []
        self.places: dict[str, np.ndarray] = {}  # in each parameter's own shape
        named = {**start, **{name: fixed[name] for name in fixed if "[" not in name}}
        for name in named:
            shape = _numbers(start.get(name, named[name]), f"The value of '{name}'").shape
            self.places[name] = len(self.terms) + np.arange(math.prod(shape)).reshape(shape)
            self.terms += [_term(name, index) for index in np.ndindex(shape)]

        self.start = np.empty(len(self.terms))
        self.lower, self.upper = np.full_like(self.start, -np.inf), np.full_like(self.start, np.inf)
        self.free = np.ones(len(self.terms), bool)
        for name, value in {**start, **fixed}.items():
            self._set(self.start, name, value, "value")
        for name in fixed:
            self.free[self._place(name)] = False
        for name, pair in bounds.items():
            if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
                raise BetahatError(
                    f"The bounds of '{name}' must be a pair (lower, upper), with None for no bound."
                )
            self._set(self.lower, name, -np.inf if pair[0] is None else pair[0], "lower bound")
            self._set(self.upper, name, np.inf if pair[1] is None else pair[1], "upper bound")
        self._check_start()
        self.free &= self.lower < self.upper

    def _place(self, name: str) -> np.ndarray:
        if name in self.places:
            return self.places[name]
        if name in self.terms:
            return np.array(self.terms.index(name))
        known = dict.fromkeys([*self.places, *self.terms])
        raise BetahatError(f"There is no parameter '{name}'. {suggestion(name, known)}")

    def _set(self, vector: np.ndarray, name: str, value: Any, what: str) -> None:
        place, numbers = self._place(name), _numbers(value, f"The {what} of '{name}'")
        if numbers.ndim and numbers.shape != place.shape:
            raise BetahatError(
                f"The {what} of '{name}' must have shape {place.shape}, not {numbers.shape}."
            )
        vector[place] = numbers

    def _check_start(self) -> None:
        for term, value, low, high in zip(self.terms, self.start, self.lower, self.upper):
            if not (low <= value <= high and math.isfinite(value)):
                raise BetahatError(
                    f"'{term}' starts at {value:g}. It must be finite and within its bounds, "
                    f"{low:g} to {high:g}."
                )
        try:
            inspect.signature(self.function).bind(**self.arguments(self.start))
        except TypeError as error:
            raise BetahatError(
                f"The function must take {listing(self.places)} as keyword arguments: {error}."
            ) from None
        try:
            with quietly():
                value = self.function(**self.arguments(self.start))
        except (ArithmeticError, ValueError) as error:
            raise BetahatError(f"The function fails at the start: {error}.") from error
        if np.size(value) != 1 or np.asarray(value).dtype.kind not in "fiu":
            raise BetahatError(
                "The function must return one number, the negative log-likelihood summed over "
                f"the data, but it returned {type(value).__name__} of shape {np.shape(value)}."
            )
        if not np.isfinite(value):
            raise BetahatError(
                f"The function is {np.asarray(value).item()} at the start. Choose a start where it "
                "is finite, check the data for missing values, and add log densities rather than "
                "take the log of densities."
            )

    def arguments(self, x: np.ndarray) -> dict[str, Any]:
        """Copies, so a function that changes its arguments does no harm."""
        return {name: x[place] for name, place in self.places.items()}

    def value(self, x: np.ndarray) -> float:
        try:
            with np.errstate(invalid=self._on_invalid):
                value = float(np.asarray(self.function(**self.arguments(x))).item())
        except (ArithmeticError, ValueError):  # as from math.log(-1), where NumPy gives nan
            return math.nan
        return math.nan if value == self._empty_sum else value

    @quietly()
    def search(self) -> Optimum:
        """The optimum from the start.

        pandas' sum skips NaN, so a function can look best where it makes no sense. A search that
        ends on invalid arithmetic or on a plateau is therefore repeated with those ruled out. Only
        a proper optimum replaces the first, since np.where may discard the invalid values.
        """
        first, end = self.minimise(self.start, self.free), self.start.copy()
        end[self.free] = first.x
        self._on_invalid = "raise"
        if math.isnan(self.value(self.start)):
            self._on_invalid = "ignore"
        if math.isnan(self.value(end)) or first.status == "failed" or first.undetermined.any():
            self._empty_sum = first.value
            if math.isfinite(self.value(self.start)):
                second = self.minimise(self.start, self.free)
                if second.status not in ("failed", "rough") and not second.undetermined.any():
                    return second
        self._on_invalid, self._empty_sum = "ignore", math.nan
        return first

    def minimise(self, start: np.ndarray, free: np.ndarray) -> Optimum:
        """Over the `free` terms, with the others as they are in `start`."""
        x = start.copy()

        def value(moved: np.ndarray) -> float:
            x[free] = moved
            return self.value(x)

        with quietly():
            return minimise(value, start[free], self.lower[free], self.upper[free])


def _term(name: str, index: tuple[int, ...]) -> str:
    return f"{name}[{','.join(map(str, index))}]" if index else name


def _numbers(value: Any, what: str) -> np.ndarray:
    try:
        numbers = np.array(value, dtype=float)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if np.isnan(numbers).any():
        raise BetahatError(f"{what} must be a number or an array of numbers, not {value!r}.")
    return numbers
