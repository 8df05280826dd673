"""The covariance of a fit's whitened estimates, and the tests that follow from it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.errors import NotAvailable
from betahat.numerics.block import Array, Projection
from betahat.numerics.small_sample import AdjustedClusters

_NEGLIGIBLE = 1e-13  # of the total variance: what is less cannot be told from zero
_UNSEEN = 1e-12  # of a contrast's squared length: more, in a blind direction, is not rounding


class Test(NamedTuple):
    """An F test. NaN where it does not exist."""

    statistic: float
    df: int
    df_residual: float
    p_value: float


@dataclass(frozen=True)
class Covariance:
    """`meat`, or where that is None, `variance` times the identity."""

    kind: str
    label: str
    variance: float  # of an error of unit weight; NaN where unknown
    df: float  # infinite for z tests
    meat: Array | None = None
    blind: Array | None = None  # whitened directions, one to a row, whose errors cannot be seen
    clusters: AdjustedClusters | None = None  # for CR2; a saved model has none

    def __post_init__(self) -> None:
        # Exactly symmetric and in one layout, as a saved model's are, so that every digit agrees.
        if self.meat is not None:
            vars(self)["meat"] = np.ascontiguousarray(self.meat + self.meat.T) / 2
        if self.blind is not None:
            vars(self)["blind"] = np.ascontiguousarray(self.blind)

    @property
    def has_new_tests(self) -> bool:
        """The degrees of freedom of CR2 depend on the contrast, and on the rows."""
        return self.kind != "CR2" or self.clusters is not None

    def _require_new_tests(self) -> None:
        if not self.has_new_tests:
            raise NotAvailable(
                "A new test with CR2 errors needs the rows that the model was fitted to, and a "
                "saved model has none. Fit it again from the data."
            )

    def variances(self, contrasts: Array) -> Array:
        """Of whitened contrasts, one to a row. NaN where the data cannot tell."""
        lengths = np.einsum("ij,ij->i", contrasts, contrasts)
        if self.meat is None:
            return self.variance * lengths
        variances = np.einsum("ij,ij->i", contrasts @ self.meat, contrasts)
        exposure = None if self.blind is None else contrasts @ self.blind.T
        return self._known(variances, lengths, exposure)

    def row_variances(self, rows: Projection) -> Array:
        """The same, of fitted values."""
        if self.meat is None:
            return self.variance * rows.squares()
        exposure = None if self.blind is None else rows.block.times(rows.matrix @ self.blind.T)
        return self._known(rows.squares(self.meat), rows.squares(), exposure)

    def _known(self, variances: Array, lengths: Array, exposure: Array | None) -> Array:
        unknown = variances < self._floor() * lengths
        if exposure is not None:
            unknown |= (exposure**2).sum(axis=1) > _UNSEEN * lengths
        return np.where(unknown, np.nan, variances)

    def _floor(self) -> float:
        assert self.meat is not None
        return _NEGLIGIBLE * float(np.fmax(self.meat.trace(), self.variance))

    def degrees(self, contrasts: Array) -> Array | float:
        """The degrees of freedom of each whitened contrast's t test, if it has one."""
        self._require_new_tests()
        if self.clusters is None:
            return self.df
        df, known = np.full(len(contrasts), np.nan), ~np.isnan(self.variances(contrasts))
        df[known] = self.clusters.degrees(contrasts[known, None])
        return df

    def test(self, basis: Array, departure: Array) -> Test:
        """Wald's test that the whitened estimates, which depart from a hypothesis by `departure`
        along the orthonormal columns of `basis`, do so by chance."""
        self._require_new_tests()
        count, df = len(departure), self.df
        absent = Test(np.nan, count, df, np.nan)
        # One way of clustering would make the covariance singular; two ways may hide that.
        if not count or self.variance == 0 or (self.kind == "CR1" and count > df):
            return absent
        if self.meat is None:
            statistic = float(departure @ departure) / self.variance / count
        else:
            if np.isnan(self.variances(basis.T)).any():
                return absent
            values, vectors = np.linalg.eigh(basis.T @ self.meat @ basis)
            if values[0] <= self._floor():
                return absent
            statistic = float(np.sum((departure @ vectors) ** 2 / values)) / count
        if self.clusters is not None:  # Hotelling's T², as in Pustejovsky and Tipton (2018)
            eta = float(self.clusters.degrees(basis.T[None])[0])
            df = eta - count + 1
            if not df > 0:
                return absent
            statistic *= df / eta
        if df == np.inf:
            return Test(statistic, count, df, float(special.chdtrc(count, statistic * count)))
        return Test(statistic, count, df, float(special.fdtrc(count, df, statistic)))


def tail(statistic: Array | float, df: Array | float) -> Array:
    """P(T > statistic) in Student's distribution, which is the normal where df is infinite."""
    if isinstance(df, float) and df == np.inf:
        return special.ndtr(-statistic)
    return special.stdtr(df, -statistic)


def critical(level: float, df: Array | float) -> Array:
    """The half-width, in standard errors, of a two-sided interval."""
    if isinstance(df, float) and df == np.inf:
        return -special.ndtri((1 - level) / 2)
    return -special.stdtrit(df, (1 - level) / 2)
