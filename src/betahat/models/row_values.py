"""What a fit says of each row, in closed form, and a mergeable summary of its residuals."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import add
from typing import TypeVar

import numpy as np
import polars as pl

from betahat.errors import BetahatError
from betahat.formula.chunk import Chunk
from betahat.formula.response import response_scale
from betahat.formula.rows import Rows
from betahat.models.tables import frame
from betahat.numerics.block import Array, Projection
from betahat.numerics.predictor import LinearPredictor
from betahat.numerics.sampling import SAMPLE_ROWS, Sample, quantiles
from betahat.numerics.sandwich import leverage
from betahat.numerics.solution import Solution

T = TypeVar("T")


@dataclass(frozen=True)
class RowValues:
    """The part of a fit that speaks of its rows. It holds none of them, so it can travel."""

    predictor: LinearPredictor
    rmse: float  # weighted; zero when the residuals are only rounding error
    noise: float = 0.0  # how much of that rounding alone could make
    leverage: Solution | None = None  # where the fitted values are this solution's projection

    @classmethod
    def of_solution(cls, solution: Solution) -> "RowValues":
        length = solution.root.weight**0.5
        rmse, noise = solution.rss**0.5 / length, solution.noise / length
        return cls(solution.predictor, rmse, noise, None if solution.absorbed_df else solution)

    def of(self, chunk: Chunk) -> "RowStatistics":
        return RowStatistics(self, chunk)

    def fold(
        self,
        rows: Rows,
        summarise: Callable[["RowStatistics"], T],
        merge: Callable[[T, T], T],
        overwrite: bool = False,
    ) -> T:
        """As `Rows.fold`. The residuals must have the fit's own loss, or there is no answer.
        `overwrite` is for a summary that does not read the chunk's own block."""

        def visit(chunk: Chunk) -> tuple[T, Array]:
            found = RowStatistics(self, chunk, overwrite and chunk.is_scratch)
            weight = len(found.resid) if chunk.weights is None else chunk.weights.sum()
            return summarise(found), np.array([np.dot(found.weighted, found.weighted), weight])

        summary, (loss, weight) = rows.fold(visit, lambda a, b: (merge(a[0], b[0]), a[1] + b[1]))
        if not abs((loss / weight) ** 0.5 - self.rmse) <= 1e-8 * self.rmse + 10 * self.noise:
            raise BetahatError(
                "The rows no longer give the residuals that they gave when the model was fitted, "
                "so the data has changed. Fit it again."
            )
        return summary

    def table(self, rows: Rows) -> pl.DataFrame:
        """What `augment` gives."""
        names = ["row", "fitted", "resid"]
        if self.leverage is not None:
            names += ["hat", "std_resid", "student_resid", "cooks_d"]
        tables = self.fold(
            rows.in_order(), lambda row: [frame({n: getattr(row, n) for n in names})], add
        )
        return pl.concat(tables, rechunk=False)


class RowStatistics:
    """Of one chunk, each computed when first asked for (Belsley, Kuh and Welsch 1980).

    They are classical, whatever the fit's covariance, and NaN where they do not exist.
    """

    def __init__(self, values: RowValues, chunk: Chunk, overwrite: bool = False) -> None:
        self.values, self.chunk = values, chunk
        self.centred = chunk.block.centred(values.predictor.center, overwrite)
        self.resid = values.predictor.residuals(self.centred)
        self.weighted = self.resid if chunk.weights is None else self.resid * chunk.weights**0.5
        self._hat: Array | None = None
        self._std_resid: Array | None = None

    @property
    def row(self) -> Array:
        return self.chunk.rows

    @property
    def score(self) -> Array:
        """What each row's regressors are multiplied by in the estimating equations."""
        return self.resid if self.chunk.weights is None else self.resid * self.chunk.weights

    @property
    def solution(self) -> Solution:
        assert self.values.leverage is not None, "ask for it with Fit.require_leverage"
        return self.values.leverage

    @property
    def whitened(self) -> Projection:
        return self.solution.whitened(self.centred)

    @property
    def fitted(self) -> Array:
        return self.values.predictor.fitted(self.centred) + self.chunk.offset

    @property
    def hat(self) -> Array:
        if self._hat is None:
            self._hat = leverage(self.whitened, self.chunk.weights)
        return self._hat

    @property
    def rest(self) -> Array:
        """1 - hat, to divide by."""
        return np.where(self.hat < 1, 1 - self.hat, np.nan)

    @property
    def std_resid(self) -> Array:
        if self._std_resid is None:
            rss, df = self.solution.rss, self.solution.df_residual
            self._std_resid = self.weighted / np.sqrt(self.rest * (rss / df if rss else np.nan))
        return self._std_resid

    @property
    def variance_ratio(self) -> Array:
        """s² without the row, over s² with it."""
        df = self.solution.df_residual
        return np.maximum(df - self.std_resid**2, 0) / (df - 1 if df > 1 else np.nan)

    @property
    def student_resid(self) -> Array:
        return self.std_resid / np.sqrt(self.variance_ratio)

    @property
    def cooks_d(self) -> Array:
        return self.std_resid**2 * self.hat / (self.rest * len(self.solution.kept))

    @property
    def dffits(self) -> Array:
        return self.student_resid * np.sqrt(self.hat / self.rest)

    @property
    def cov_ratio(self) -> Array:
        return self.variance_ratio ** len(self.solution.kept) / self.rest


@dataclass(frozen=True)
class ResidualSummary:
    """Means are weighted, and the quartiles are of weighted residuals, as in R."""

    quartiles: tuple[float, ...] | None  # with the least and the greatest
    approximate: bool  # the three quartiles are of a sample
    mae: float
    rmse: float
    smearing: float  # Duan's (1983) factor for a logged response; otherwise 1

    @classmethod
    def of(cls, rows: Rows, values: RowValues) -> "ResidualSummary":
        log, limit = response_scale(rows.design).log, None if rows.in_memory else SAMPLE_ROWS

        def summarise(found: RowStatistics) -> tuple[Sample, Array, float, float]:
            e, weighted, weights = found.resid, found.weighted, found.chunk.weights
            parts = abs(e), e * e, np.exp(e * log.rate) if log else e[:0]
            sums = [p.sum() if weights is None or not len(p) else p @ weights for p in parts]
            sums.append(len(e) if weights is None else weights.sum())
            sample = Sample.of(found.row, weighted, limit)
            return sample, np.array(sums), weighted.min(), weighted.max()

        sample, sums, low, high = values.fold(
            rows,
            summarise,
            lambda a, b: (a[0].merge(b[0]), a[1] + b[1], min(a[2], b[2]), max(a[3], b[3])),
            overwrite=True,
        )
        if not values.rmse and (values.leverage or not rows.design.is_plain):
            return cls((0.0,) * 5, False, 0.0, 0.0, 1.0)
        mae, mse, smearing = (sums[:-1] / sums[-1]).tolist()
        quartiles = (float(low), *quantiles(sample.values(), [0.25, 0.5, 0.75]), float(high))
        return cls(quartiles, not sample.complete, mae, mse**0.5, smearing if log else 1.0)
