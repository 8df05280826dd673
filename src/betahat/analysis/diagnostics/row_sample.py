"""The rows that stand for a fit in plots and examples: all, or a random few and the extremes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import special

from betahat.data.sources.source import Batch
from betahat.formula.chunk import encode
from betahat.formula.design import Design
from betahat.models.fit import Fit
from betahat.models.row_values import RowStatistics
from betahat.numerics.block import Array, Block
from betahat.numerics.sampling import scramble

SHOWN_ROWS = 10_000
_MOST_CELLS = 20_000_000
_TAIL = 20  # rows kept at each end of a statistic
_RANGED = 24  # predictors whose least and greatest rows are kept


@dataclass(frozen=True)
class RowSample:
    """Mergeable. `found` has `row`, `observed`, `offset`, `fitted`, `resid`, `weighted` (the
    residual) and `drawn` (by chance); for least squares also `hat`, `std_resid` and `cooks_d`."""

    found: dict[str, Array]
    columns: dict[str, Array]  # the predictors
    total: int

    def __getitem__(self, name: str) -> Array:
        return self.found[name]

    @property
    def complete(self) -> bool:
        return int(self["drawn"].sum()) == self.total

    @classmethod
    def of(cls, fit: Fit, question: str, limit: int | None = None) -> "RowSample":
        """One pass, which draws about `limit` rows."""
        design, total = fit.design, fit.nobs
        share = (limit or min(SHOWN_ROWS, _MOST_CELLS // len(design.kinds))) / total
        influence = ("hat", "std_resid", "cooks_d") if fit.require_row_values().leverage else ()

        def summarise(statistics: RowStatistics) -> RowSample:
            chunk = statistics.chunk
            found = {
                name: getattr(statistics, name) for name in ("row", "resid", "weighted", *influence)
            }
            found["offset"] = chunk.offset + np.zeros(len(chunk.block))
            found["observed"] = np.asarray(chunk.among_kept(chunk.values[str(design.response)]))
            found["fitted"] = found["observed"] - found["resid"]
            found["drawn"] = _drawn(found["row"], share)
            columns = {name: chunk.among_kept(chunk.columns[name]) for name in design.predictors}
            return cls(found, columns, total)._thinned()  # type: ignore[arg-type]

        return fit.fold_rows(question, summarise, cls.merge)

    def merge(self, later: "RowSample") -> "RowSample":
        found = {name: np.append(values, later[name]) for name, values in self.found.items()}
        columns = {name: np.append(x, later.columns[name]) for name, x in self.columns.items()}
        return RowSample(found, columns, self.total)._thinned()

    def _thinned(self) -> "RowSample":
        keep = self["drawn"].copy()
        if not keep.all():
            residual = self.found.get("std_resid", self["weighted"])
            more = [self[name] for name in ("hat", "cooks_d") if name in self.found]
            for score in (residual, -residual, *more):
                keep[np.argpartition(-score, min(_TAIL, len(keep) - 1))[:_TAIL]] = True
            for x in (self["observed"], self["fitted"], *list(self.columns.values())[:_RANGED]):
                if isinstance(x, np.ndarray) and x.dtype == float:
                    keep[[x.argmin(), x.argmax()]] = True
        places = np.flatnonzero(keep)
        found = {name: values[places] for name, values in self.found.items()}
        columns = {name: np.asarray(x[places]) for name, x in self.columns.items()}
        return replace(self, found=found, columns=columns)

    def normal_scores(self, values: Array) -> Array:
        """Where each row's residual would be in a normal sample. The tails have their ranks among
        all the rows; other rows that were not drawn by chance are NaN."""
        shares, present = np.full(len(values), np.nan), np.isfinite(values)
        order = np.flatnonzero(present)[values[present].argsort()]
        drawn = order[self["drawn"][order]]
        a = 3 / 8 if len(drawn) <= 10 else 0.5  # as in R's ppoints
        shares[drawn] = (np.arange(len(drawn)) + 1 - a) / (len(drawn) + 1 - 2 * a)
        if not self.complete:
            tail = (np.arange(len(order[:_TAIL])) + 0.5) / self.total
            shares[order[:_TAIL]], shares[order[::-1][:_TAIL]] = tail, 1 - tail
        return special.ndtri(shares)

    def block(self, design: Design) -> Block:
        """These rows of Z, with zero for the response."""
        given = {
            k: pl.Series(x.tolist()) if x.dtype == object else x for k, x in self.columns.items()
        }
        return encode(design, Batch(given, 0, len(self["row"])), fitting=False, complete=True).block

    def added(self, fit: Fit, column: int) -> tuple[Array, Array]:
        """What the other columns leave unexplained of a column of Z, and of the response."""
        solution = fit.require_leverage("An added-variable plot")
        place = solution.kept.searchsorted(column)
        pull = solution.inverse @ solution.inverse[place]
        x = fit.predictor.centred(self.block(fit.design)).times(
            solution.widened(pull / pull[place])
        )
        return x, self["resid"] + fit.predictor.slopes[column] * x


def thinned(columns: Sequence[Array]) -> tuple[list[Array], Array]:
    """A table's rows in the same way, and which of them were drawn by chance."""
    total = len(columns[0])
    drawn = _drawn(np.arange(total), SHOWN_ROWS / total)
    finite = [np.where(np.isfinite(x), x, np.nan) for x in columns]
    ends = [end(x) for x in finite if (x == x).any() for end in (np.nanargmin, np.nanargmax)]
    keep = np.union1d(np.flatnonzero(drawn), np.array(ends, int))
    return [x[keep] for x in finite], drawn[keep]


def _drawn(rows: Array, share: float) -> Array:
    return scramble(rows, 1) <= share * 2.0**64
