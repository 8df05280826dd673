"""What a fit says of each row, in closed form, and a mergeable summary of its residuals."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import add

import numpy as np
import polars as pl

from betahat.formula.chunk import Chunk
from betahat.formula.design import Design
from betahat.formula.functions import arguments
from betahat.formula.rows import Rows
from betahat.models.fit import frame
from betahat.numerics.block import Array, Projection
from betahat.numerics.sampling import SAMPLE_ROWS, Sample, quantiles
from betahat.numerics.sandwich import leverage
from betahat.numerics.solution import Solution


class RowStatistics:
    """Of one chunk, each computed when first asked for (Belsley, Kuh and Welsch 1980).

    They are classical, whatever the fit's covariance, and NaN where they do not exist.
    """

    def __init__(self, solution: Solution, chunk: Chunk) -> None:
        self.solution, self.chunk = solution, chunk
        self.centred = solution.center(chunk.block)
        self.resid = solution.residuals(self.centred)
        self.weighted = self.resid if chunk.weights is None else self.resid * chunk.weights**0.5
        self._hat: Array | None = None
        self._std_resid: Array | None = None

    @property
    def row(self) -> Array:
        return self.chunk.rows

    @property
    def whitened(self) -> Projection:
        return self.solution.whitened(self.centred)

    @property
    def fitted(self) -> Array:
        return self.solution.fitted(self.centred) + self.chunk.offset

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


def row_table(rows: Rows, solution: Solution, names: Sequence[str]) -> pl.DataFrame:
    """`row`, and these attributes of `RowStatistics`, for every row used."""

    def table(chunk: Chunk) -> list[pl.DataFrame]:
        statistics = RowStatistics(solution, chunk)
        return [frame({name: getattr(statistics, name) for name in ("row", *names)})]

    return pl.concat(rows.fold(table, add), rechunk=False)


def logarithm(design: Design) -> tuple[float, float] | None:
    """For a response log_b(y + c), the natural log of b, and c."""
    node = design.nodes[str(design.response)]
    bases = {"log": np.e, "log1p": np.e, "log2": 2, "log10": 10}
    if node.kind != "call" or node.text not in bases:
        return None
    base = arguments(node)[1].get("base", bases[node.text])
    return float(np.log(base)), float(node.text == "log1p")


@dataclass(frozen=True)
class ResidualSummary:
    """Means are weighted, and the quartiles are of weighted residuals, as in R."""

    quartiles: tuple[float, ...]  # with the least and the greatest
    approximate: bool  # the three quartiles are of a sample
    mae: float
    rmse: float
    smearing: float  # Duan's (1983) factor for a logged response; otherwise 1

    @classmethod
    def of(cls, rows: Rows, solution: Solution) -> "ResidualSummary":
        log, limit = logarithm(rows.design), None if rows.in_memory else SAMPLE_ROWS

        def summarise(chunk: Chunk) -> tuple[Sample, Array, float, float]:
            found = RowStatistics(solution, chunk)
            e, weighted = found.resid, found.weighted
            parts = abs(e), e * e, np.exp(e * log[0]) if log else e[:0]
            w = chunk.weights
            sums = np.array([p.sum() if w is None or not len(p) else p @ w for p in parts])
            return Sample.of(chunk.rows, weighted, limit), sums, weighted.min(), weighted.max()

        sample, sums, low, high = rows.fold(
            summarise,
            lambda a, b: (a[0].merge(b[0]), a[1] + b[1], min(a[2], b[2]), max(a[3], b[3])),
        )
        if not solution.rss:
            return cls((0.0,) * 5, False, 0.0, 0.0, 1.0)
        mae, mse, smearing = (sums / solution.root.weight).tolist()
        quartiles = (float(low), *quantiles(sample.values(), [0.25, 0.5, 0.75]), float(high))
        return cls(quartiles, not sample.complete, mae, mse**0.5, smearing if log else 1.0)
