"""Standard errors, contrasts and tests, for any fit whose estimates have a covariance."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from betahat.numerics.block import Array, Block
from betahat.numerics.covariance import Covariance, Test
from betahat.numerics.predictor import LinearPredictor
from betahat.numerics.solution import Whitening

_NO_CONTRAST = 1e-9  # of the whitened length of a row of data: what is less is rounding error


@dataclass(frozen=True)
class Inference:
    """`effects` are the whitened estimates, and `covariance` is theirs."""

    predictor: LinearPredictor
    whitening: Whitening
    effects: Array
    covariance: Covariance
    has_level: bool = True  # with absorbed effects, only differences between rows have errors

    @cached_property
    def std_errors(self) -> Array:
        """For each column of Z; NaN where there is none."""
        variances = self.covariance.variances(self.whitening.whitened_coefficients)
        return self.whitening.widened(np.sqrt(variances), np.nan)

    @cached_property
    def coefficient_df(self) -> Array | float:
        """One for each column of Z, or one for all."""
        df = self.covariance.degrees(self.whitening.whitened_coefficients)
        return self.whitening.widened(df, np.nan) if isinstance(df, np.ndarray) else df

    @cached_property
    def overall_test(self) -> Test:
        """Of all the coefficients but the intercept."""
        first = int(0 in self.whitening.kept[:1])
        return self.covariance.test(np.eye(len(self.effects))[:, first:], self.effects[first:])

    def vcov(self) -> Array:
        """The covariance of the estimates, by Z's columns; NaN where it is unknown."""
        rows = self.whitening.widened(self.whitening.whitened_coefficients)
        covariance, unknown = self.covariance, np.isnan(self.std_errors)
        left = rows * covariance.variance if covariance.meat is None else rows @ covariance.meat
        matrix = left @ rows.T
        return np.where(unknown | unknown[:, None], np.nan, (matrix + matrix.T) / 2)

    def whitened(self, rows: Array) -> Array:
        """Rows of [1, X, offset], or differences of such rows, as whitened contrasts."""
        centred = rows - rows[:, :1] * self.predictor.center
        return centred[:, self.whitening.kept] @ self.whitening.inverse

    def contrasts(self, rows: Array, sizes: Any = 1.0) -> tuple[Array, Array, Array | float]:
        """The estimates, standard errors and degrees of freedom of such rows. `sizes` scale each
        to the size of a row of data, to tell what aliasing leaves open and what is rounding."""
        predictor, center = self.predictor, self.predictor.center
        known = np.isfinite(rows).all(axis=1)
        rows = np.where(known[:, None], rows, 0)
        centred, whitened = rows - rows[:, :1] * center, self.whitened(rows)
        known &= ~predictor.undetermined(Block((centred.T * sizes).T, np.arange(len(center))))
        lengths = np.linalg.norm(whitened, axis=1) * sizes * self.whitening.root.weight**0.5
        centred[lengths < _NO_CONTRAST] = whitened[lengths < _NO_CONTRAST] = 0
        estimates = centred @ predictor.slopes + rows[:, 0] * center[-1] + rows[:, -1]
        errors = np.sqrt(self.covariance.variances(whitened))
        estimates[~known] = errors[~known] = np.nan
        if not self.has_level:
            errors[rows[:, 0] != 0] = np.nan
        return estimates, errors, self.covariance.degrees(whitened)
