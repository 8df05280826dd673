"""What every fit from a formula has: a design, notes, rows, and predictions for new ones."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from operator import add
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from betahat.data.sources.frames import Names, is_named_table, matrix_columns
from betahat.data.sources.input_table import InputTable
from betahat.data.sources.source import Batch, Memory
from betahat.display import Printable
from betahat.errors import BetahatError, require_choice, row_name
from betahat.formula.chunk import Chunk, encode
from betahat.formula.design import Design
from betahat.formula.rows import Rows, chunk_rows
from betahat.numerics.block import Array
from betahat.numerics.covariance import Covariance, critical, tail
from betahat.numerics.solution import Solution

# What users of other packages will try.
_ELSEWHERE = {
    "summary": "print(fit)",
    "plot": "betahat.plot(fit)",
    **dict.fromkeys(["params", "coef_", "coefficients"], "fit.coef"),
    **dict.fromkeys(["bse", "pvalues", "conf_int"], "fit.tidy()"),
    **dict.fromkeys(["rsquared", "r_squared", "aic", "bic"], "fit.glance()"),
    **dict.fromkeys(["resid", "residuals", "fitted", "fittedvalues"], "fit.augment()"),
}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Fit(Printable):
    """A fitted model. It is plain data, but for `rows`, which a saved model does not have."""

    design: Design
    notes: list[str]
    nobs: int
    ranges: Array  # the least and the greatest of each of the design's numeric predictors
    rows: Rows | None = field(default=None, metadata={"saved": False})

    @staticmethod
    def shared_fields(rows: Rows, notes: Sequence[str] = ()) -> dict[str, Any]:
        """The fields above, from surveyed rows and the model's own notes."""
        census = rows.census
        return {
            "design": rows.design,
            "notes": [*rows.all_notes(), *notes],
            "nobs": census.used,
            "ranges": census.ranges,
            "rows": rows,
        }

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            hint = f". Use {_ELSEWHERE[name]}" if name in _ELSEWHERE else ""
            raise AttributeError(f"{type(self).__name__} has no attribute '{name}'{hint}")

    @property
    def formula(self) -> str:
        return self.design.formula

    @property
    def terms(self) -> list[str]:
        """The coefficients' names."""
        return list(self.design.names[not self.design.intercept :])

    @property
    def method(self) -> str:
        """How it was fitted, in a few words."""
        raise NotImplementedError

    def glance(self) -> pl.DataFrame:
        raise NotImplementedError

    def refit(self, rows: Rows) -> "Fit":
        """The same kind of fit, with the same options, of other rows that are not yet surveyed."""
        raise NotImplementedError

    @cached_property
    def _ranges(self) -> dict[str, Any]:
        return dict(zip(self.design.numeric_predictors, zip(*self.ranges.tolist())))

    def range_of(self, column: str) -> tuple[float, float]:
        """The least and the greatest value of a numeric predictor, in the rows used."""
        return self._ranges[column]

    def require_rows(self, question: str) -> Rows:
        if self.rows is None:
            raise BetahatError(
                f"{question} needs the rows that the model was fitted to, and a saved model has "
                "none. Fit it again from the data."
            )
        return self.rows

    def predictions(
        self,
        new: Any,
        names: Sequence[str],
        compute: Callable[[Chunk], Sequence[Array]],
        also: Sequence[str] = (),
    ) -> pl.DataFrame:
        """A row for each row of `new`: the columns `names` that `compute` gives for a chunk, and
        `outside_range`. `also` names columns that it needs beside the predictors."""
        design, (low, high) = self.design, self.ranges
        if new is None:
            source = self.require_rows("predict() without new data").source
        else:
            if design.from_arrays and not (isinstance(new, str) or is_named_table(new)):
                given = [
                    name for name in design.kinds if name not in (design.response, design.weights)
                ]
                new = Memory(dict(zip(given, matrix_columns(new, len(given)).values())), 0)
            table = InputTable(new)
            find = Names(table.names).find
            source = table.source({name: find(name) for name in (*design.predictors, *also)})

        def visit(batch: Batch) -> list[Array]:
            with np.errstate(all="ignore"):
                chunk = encode(design, batch, fitting=False)
                found = np.empty((len(names) + 1, len(chunk.block)))
                found[:-1], found[-1] = compute(chunk), 0
            assert chunk.ranges is not None
            for j in np.flatnonzero((chunk.ranges[0] < low) | (chunk.ranges[1] > high)):
                values = chunk.among_kept(chunk.columns[design.numeric_predictors[j]])
                found[-1, (values < low[j]) | (values > high[j])] = 1
            if chunk.kept is None:
                return [found]
            every = np.full((len(found), batch.height), np.nan)
            every[:, chunk.kept] = found
            return [every]

        pieces = source.fold(visit, add, chunk_rows(design)) or [np.empty((len(names) + 1, 0))]
        *values, outside = np.concatenate(pieces, axis=1)
        flags = pl.Series(outside, nan_to_null=True).cast(pl.Boolean)
        return frame(dict(zip(names, values)) | {"outside_range": flags})


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class CoefficientFit(Fit):
    """A fit whose coefficients have a covariance."""

    solution: Solution
    covariance: Covariance

    @property
    def coef(self) -> dict[str, float]:
        """Each term's estimate; `nan` where it is aliased."""
        return dict(zip(self.terms, self.by_term(self.solution.estimates).tolist()))

    def by_term(self, values: Array) -> Array:
        """Values of the estimable coefficients, with NaN put in for the aliased ones."""
        if len(values) == len(self.design.columns):
            return values
        every = np.full(len(self.design.names), np.nan)
        every[self.solution.kept] = values
        return every[self.design.columns.start :]

    @cached_property
    def coefficient_df(self) -> Array | float:
        return self.covariance.degrees(self.solution.whitened_coefficients)

    @property
    def std_errors(self) -> Array:
        """Each term's; NaN where there is none."""
        return self.by_term(np.sqrt(self.covariance.variances(self.solution.whitened_coefficients)))

    def tidy(self, level: float = 0.95) -> pl.DataFrame:
        """A row for each coefficient: its estimate, standard error, test and interval."""
        df = self.coefficient_df
        df = self.by_term(df) if isinstance(df, np.ndarray) else df
        estimates = self.by_term(self.solution.estimates)
        return coefficient_table(self.terms, estimates, self.std_errors, df, level)

    def predict(
        self, new: Any = None, *, interval: str | None = None, level: float = 0.95
    ) -> pl.DataFrame:
        """Predictions for the rows of `new`, or else for the rows that were given to the fit.

        `interval` is `"confidence"`, for the mean, or `"prediction"`, for one new value. A row
        is null where an input is missing, or where aliasing leaves it undetermined.
        `outside_range` marks rows with a predictor beyond the values that were fitted.
        """
        require_choice("interval", interval, (None, "confidence", "prediction"))
        solution, covariance = self.solution, self.covariance
        width = critical(checked_level(level), covariance.df)
        weights = self.design.weights if interval == "prediction" else None

        def compute(chunk: Chunk) -> list[Array]:
            centred = solution.center(chunk.block)
            fitted = solution.fitted(centred) + chunk.offset
            if len(solution.slack):
                fitted[solution.undetermined(centred)] = np.nan
            if interval is None:
                return [fitted]
            variances = covariance.row_variances(solution.whitened(centred))
            if interval == "prediction":
                variances += covariance.variance / (_new_weights(chunk, weights) if weights else 1)
            half = width * np.sqrt(variances)
            return [fitted, fitted - half, fitted + half]

        names = ["fit", "lower", "upper"] if interval else ["fit"]
        try:
            return self.predictions(new, names, compute, [weights] if weights else [])
        except BetahatError as error:
            if weights and f"no column '{weights}'" in str(error):
                raise BetahatError(
                    "A weighted fit's prediction interval needs each new row's weight, "
                    f"in a column named '{weights}'."
                ) from None
            raise


def _new_weights(chunk: Chunk, name: str) -> Array:
    weights = np.asarray(chunk.among_kept(chunk.columns[name]))
    if len(wrong := chunk.rows[weights < 0]):
        raise BetahatError(f"The weight '{name}' is negative in {row_name(wrong[0])}.")
    return np.where(weights == 0, np.nan, weights)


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
    """The table that `tidy` gives. An infinite `df` makes z tests; a zero error makes no test."""
    statistics = estimates / np.where(errors > 0, errors, np.nan)
    half = critical(checked_level(level), df) * errors
    return frame(
        {
            "term": list(terms) or pl.Series(dtype=pl.String),
            "estimate": estimates,
            "std_error": errors,
            "statistic": statistics,
            "p_value": 2 * tail(abs(statistics), df),
            "conf_low": estimates - half,
            "conf_high": estimates + half,
        }
    )
