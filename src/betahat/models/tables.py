"""The tables that results are given as."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from betahat.errors import BetahatError
from betahat.numerics.block import Array
from betahat.numerics.covariance import critical, tail


def checked_level(level: float) -> float:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise BetahatError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")
    return level


def information_criteria(log_lik: float, parameters: int, nobs: int | None) -> dict[str, float]:
    """`log_lik`, `aic` and `bic`, which is NaN without `nobs`."""
    return {
        "log_lik": log_lik,
        "aic": 2 * parameters - 2 * log_lik,
        "bic": math.log(nobs or math.nan) * parameters - 2 * log_lik,
    }


def frame(columns: Mapping[str, Any]) -> pl.DataFrame:
    """A result's table, in which NaN is null."""
    return pl.DataFrame([_series(name, values) for name, values in columns.items()])


def _series(name: str, values: Any) -> pl.Series:
    if isinstance(values, list) and any(isinstance(value, float) for value in values[:2]):
        values = np.array(values, float)
    return pl.Series(name, values, nan_to_null=True)


def one_row(values: Mapping[str, Any]) -> pl.DataFrame:
    return frame({name: [value] for name, value in values.items()})


def coefficient_table(
    terms: Sequence[str], estimates: Array, errors: Array, df: Array | float, level: float
) -> pl.DataFrame:
    """The table that `tidy` gives."""
    names = list(terms) or pl.Series(dtype=pl.String)
    return frame({"term": names, **coefficient_columns(estimates, errors, df, level)})


def coefficient_columns(
    estimates: Array, errors: Array, df: Array | float, level: float
) -> dict[str, Array]:
    """An infinite `df` makes z tests; a zero error makes no test."""
    statistics = estimates / np.where(errors > 0, errors, np.nan)
    if isinstance(df, np.ndarray):  # a quantile is slow, and many terms share one
        distinct, places = np.unique(df, return_inverse=True)
        half = critical(checked_level(level), distinct)[places] * errors
    else:
        half = critical(checked_level(level), df) * errors
    return {
        "estimate": estimates,
        "std_error": errors,
        "statistic": statistics,
        "p_value": 2 * tail(abs(statistics), df),
        "conf_low": estimates - half,
        "conf_high": estimates + half,
    }
