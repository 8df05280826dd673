"""What every maximum likelihood fit can do."""

import math
from typing import Any, Literal, Self

import numpy as np
import polars as pl

from betahat.display import Heading, Section, note_sections, number
from betahat.errors import count, require_choice
from betahat.models.fit import Model
from betahat.models.printing import coefficient_sections
from betahat.models.tables import (
    checked_level,
    coefficient_table,
    frame,
    information_criteria,
    one_row,
)
from betahat.numerics.block import Array
from betahat.numerics.covariance import critical
from betahat.numerics.likelihood.profile import Profile


class LikelihoodFit(Model):
    """A maximum likelihood fit: z tests, profiles and information criteria."""

    @property
    def likelihood(self) -> Self:
        return self

    @property
    def has_one_maximum(self) -> bool:
        return not math.isnan(self.log_lik)

    @property
    def log_lik(self) -> float:
        raise NotImplementedError

    @property
    def vcov(self) -> Array:
        raise NotImplementedError

    def estimates(self) -> tuple[list[str], Array, Array]:
        """The parameters' names, estimates and standard errors."""
        raise NotImplementedError

    def profiles(self) -> list[Profile | None]:
        """One for each parameter, or None where it has none."""
        raise NotImplementedError

    @property
    def coef(self) -> dict[str, float]:
        """Each parameter's estimate."""
        names, values, _ = self.estimates()
        return dict(zip(names, values.tolist()))

    @property
    def parameters(self) -> int:
        """How many were estimated."""
        return int(np.isfinite(self.estimates()[1]).sum())

    def tidy(
        self, level: float = 0.95, interval: Literal["wald", "profile"] = "wald"
    ) -> pl.DataFrame:
        """A row for each parameter: its estimate, standard error, z test and interval.

        `interval` is `"wald"`, from the standard error, or `"profile"`, from the likelihood's
        own shape. A profile limit is null where the likelihood never falls far enough.
        """
        require_choice("interval", interval, ("wald", "profile"))
        table = coefficient_table(*self.estimates(), math.inf, level)
        if interval == "wald":
            return table
        z = float(critical(level, math.inf))
        limits = [p.limits(z) if p else (math.nan,) * 2 for p in self.profiles()]
        low, high = np.reshape(limits, (-1, 2)).T
        return table.with_columns(frame({"conf_low": low, "conf_high": high}))

    def estimates_table(self, level: float) -> pl.DataFrame:
        return self.tidy(level)

    def profile(self, level: float = 0.99) -> pl.DataFrame:
        """Each parameter's profile curve across its `level` interval: `term`, `value`,
        `deviance` (twice the fall in log-likelihood) and `z` (its signed square root)."""
        z = float(critical(checked_level(level), math.inf))
        rows = [
            (name, value, deviance, math.copysign(deviance**0.5, value - profile.estimate))
            for name, profile in zip(self.estimates()[0], self.profiles())
            if profile
            for value, deviance in profile.curve(z)
        ]
        schema = {"term": str, "value": float, "deviance": float, "z": float}
        return pl.DataFrame(rows, schema, orient="row")

    def statistics(self) -> dict[str, Any]:
        criteria = information_criteria(self.log_lik, self.parameters, self.nobs)
        return {**criteria, "parameters": self.parameters, "nobs": self.nobs}

    def glance(self) -> pl.DataFrame:
        """One row of statistics of the whole fit."""
        return one_row(self.statistics()).cast({"nobs": pl.Int64})

    def summary(self, title: str, *more: Section) -> list[Section]:
        found = self.statistics()
        line = f"-2 log L: {number(-2 * self.log_lik, 7)}, AIC: {number(found['aic'], 7)}"
        if self.nobs:
            line += f", BIC: {number(found['bic'], 7)} ({count(self.nobs, 'observation')})"
        table = coefficient_sections(self.tidy(), "z")
        return [Heading(title), *table, line, *more, *note_sections(self.notes)]
