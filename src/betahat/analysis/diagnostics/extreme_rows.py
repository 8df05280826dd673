"""The few rows that lie furthest from a fit, or move it most. Mergeable."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.analysis.diagnostics.influence import coefficient_pulls
from betahat.analysis.diagnostics.verdict import CLEAR
from betahat.models.fit import Fit
from betahat.models.row_values import RowStatistics
from betahat.numerics.block import Array

MOST_NAMED = 5


def spare_rows(fit: Fit) -> int:
    """The residual degrees of freedom."""
    rank = len(fit.require_inference("check()").whitening.kept)
    return fit.nobs - rank - (fit.absorbed.df if fit.absorbed else 0)


class ExtremeRow(NamedTuple):
    """Where the fit has no leverage, the last four are zero."""

    place: int
    observed: float
    resid: float
    weighted: float
    student: float
    hat: float = 0.0
    cooks_d: float = 0.0
    shift: float = 0.0  # its largest DFBETAS; infinite where it alone sets a slope
    column: int = 0  # of Z, for that coefficient


@dataclass(frozen=True)
class ExtremeRows:
    rows: list[ExtremeRow]
    far: int  # how many of all the rows fail Bonferroni's test
    moving: int  # and how many move a coefficient by over a standard error

    def largest(self, measure: str) -> list[ExtremeRow]:
        return sorted(self.rows, key=lambda r: (-abs(getattr(r, measure)), r.place))[:MOST_NAMED]

    def merge(self, later: "ExtremeRows") -> "ExtremeRows":
        both = ExtremeRows(self.rows + later.rows, 0, 0)
        rows = {row for measure in ("student", "cooks_d", "shift") for row in both.largest(measure)}
        return ExtremeRows(sorted(rows), self.far + later.far, self.moving + later.moving)


@dataclass(frozen=True)
class RowMeasures:
    """What a pass needs of the fit to find them."""

    sigma: float
    df: float  # of a studentised residual
    limit: float  # that Bonferroni's test sets for one
    pulls: Array | None = None
    kept: Array | None = None
    is_slope: Array | None = None  # whether each kept column is a number that is not an indicator

    @classmethod
    def of(cls, fit: Fit) -> "RowMeasures":
        solution = fit.require_row_values().leverage
        inference = fit.require_inference("check()")
        df = spare_rows(fit) - 1
        limit = -float(special.stdtrit(df, CLEAR / 2 / fit.nobs))
        shared = inference.covariance.variance**0.5, df, limit
        if solution is None or not len(solution.kept):
            return cls(*shared)
        plain = fit.design.plain_columns
        is_slope = [j in plain and fit.range_of(plain[j]) != (0, 1) for j in solution.kept.tolist()]
        return cls(*shared, coefficient_pulls(solution), solution.kept, np.array(is_slope))

    def extreme(self, found: RowStatistics, observed: Array) -> ExtremeRows:
        if self.pulls is None:
            student = found.weighted / self.sigma
            hat = cooks_d = shift = np.zeros(len(student))
            column = np.zeros(len(student), int)
        else:
            student, cooks_d = (
                np.where(x == x, x, 0) for x in (found.student_resid, found.cooks_d)
            )
            hat, (shift, column) = found.hat, self._shifts(found, student)
        few = sorted({j for x in (abs(student), cooks_d, shift) for j in _largest(x).tolist()})
        parts = found.row, observed, found.resid, found.weighted, student, hat, cooks_d, shift
        rows = [ExtremeRow(*row) for row in zip(*(x[few].tolist() for x in (*parts, column)))]
        return ExtremeRows(rows, int((abs(student) > self.limit).sum()), int((shift > 1).sum()))

    def _shifts(self, found: RowStatistics, student: Array) -> tuple[Array, Array]:
        """No DFBETAS exceeds its row's DFFITS, so only the rows where that is over 1 are tried."""
        assert self.pulls is not None and self.kept is not None
        hat, shift, column = found.hat, np.zeros(len(student)), np.zeros(len(student), int)
        rows = np.flatnonzero((student**2 * hat > 1 - hat) | (hat == 1))
        if not len(rows):
            return shift, column
        weights, alone = found.chunk.weights_or_ones[rows], hat[rows] == 1
        betas = abs(found.centred.take(rows).times(self.pulls)) * np.sqrt(weights)[:, None]
        betas[alone] = np.where((betas[alone] > 1e-6) & self.is_slope, np.inf, 0)
        betas[~alone] *= (abs(student) / np.sqrt(found.rest))[rows[~alone], None]
        if self.kept[0] == 0:  # a reader cares more for a slope than for the intercept
            betas[(betas[:, 1:] > 1).any(axis=1), 0] = 0
        shift[rows], column[rows] = betas.max(axis=1), self.kept[betas.argmax(axis=1)]
        return shift, column


def _largest(sizes: Array) -> Array:
    """The places of the few largest that are above zero."""
    places = np.flatnonzero(sizes)
    if len(places) <= MOST_NAMED:
        return places
    return places[np.argpartition(-sizes[places], MOST_NAMED)[:MOST_NAMED]]
