"""What least squares finds, with or without absorbed effects and instruments."""

from collections.abc import Sequence
from dataclasses import dataclass

from betahat.formula.rows import Rows
from betahat.models.absorbed import Absorbed
from betahat.models.instruments import Instruments
from betahat.models.row_values import RowValues
from betahat.models.variance import Scores
from betahat.numerics.covariance import Covariance
from betahat.numerics.predictor import LinearPredictor
from betahat.numerics.solution import Solution


@dataclass(frozen=True)
class Estimates:
    rows: Rows
    solution: Solution
    values: RowValues
    predictor: LinearPredictor  # for raw rows
    covariance: Covariance
    notes: Sequence[str]
    absorbed: Absorbed | None = None
    instruments: Instruments | None = None

    @classmethod
    def of(cls, rows: Rows, solution: Solution, kind: str, lags: int | None) -> "Estimates":
        """From the least-squares solution of these rows, with a covariance of this kind."""
        values = RowValues.of_solution(solution)
        scores = Scores(rows, values, solution)
        covariance, notes = scores.covariance(solution.df_residual, kind, lags)
        return cls(rows, solution, values, solution.predictor, covariance, notes)
