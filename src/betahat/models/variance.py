"""The choice of covariance: its options, the pass that computes it, and its notes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from operator import add
from typing import Any, Literal, get_args

import numpy as np
import polars as pl
from scipy.linalg import lapack

from betahat.errors import BetahatError, NotAvailable, count, listing, require_choice
from betahat.formula.chunk import Chunk
from betahat.formula.design import Design
from betahat.formula.groups import as_label_column, keys_of
from betahat.formula.rows import Rows
from betahat.models.row_values import RowStatistics, RowValues
from betahat.numerics.block import Array, Block, Projection, cross
from betahat.numerics.covariance import Covariance
from betahat.numerics.group_sums import GroupSums
from betahat.numerics.root import invert
from betahat.numerics.sampling import scramble
from betahat.numerics.sandwich import (
    Autocovariance,
    ClusterSums,
    alone,
    cluster_marks,
    hc_meat,
    leverage,
    within_one_cluster,
)
from betahat.numerics.small_sample import AdjustedClusters, ClusterRows
from betahat.numerics.solution import Whitening

Vcov = Literal["classical", "HC0", "HC1", "HC2", "HC3", "CR1", "CR2", "HAC"]
KINDS = get_args(Vcov)
_FEW_CLUSTERS = 30


def cluster_columns(cluster: Any) -> list[Any]:
    """The `cluster` option, as none, one or two names or columns."""
    several = isinstance(cluster, list | tuple) and len(cluster) <= 4  # more are a column's labels
    clusters = [] if cluster is None else list(cluster) if several else [cluster]
    if len(clusters) > 2:
        raise BetahatError("cluster takes one column, or a list of two.")
    return clusters


def choose(vcov: str | None, rows: Rows, lags: int | None) -> str:
    """The kind of covariance that the options mean."""
    ways, design = len(rows.clusters), rows.design
    default = ("classical", "CR2" if design.is_plain else "CR1", "CR1")[ways]
    if vcov is None:
        kind = default if lags is None else "HAC"
    else:
        kind = {k.lower(): k for k in KINDS}.get(str(vcov).lower(), vcov)
    require_choice("vcov", kind, KINDS)
    if kind.startswith("CR") != bool(ways):
        raise BetahatError("cluster goes with vcov 'CR1' or 'CR2', and each of those needs it.")
    if kind == "CR2" and ways == 2:
        raise BetahatError("CR2 takes one cluster column. For two, use vcov 'CR1'.")
    if lags is not None and (kind != "HAC" or not isinstance(lags, Integral) or lags < 0):
        raise BetahatError("lags goes with vcov 'HAC', and is a whole number from 0 up.")
    _require_no_leverage(design, kind)
    return kind


def _require_no_leverage(design: Design, kind: str) -> None:
    if kind in ("HC2", "HC3", "CR2") and not design.is_plain:
        other = "CR1" if kind == "CR2" else "HC1"
        lacking, advice = "instruments", f"Use vcov '{other}'"
        if not design.instrumented:
            lacking = "absorbed effects"
            advice += f", or make the factors terms, as in factor({design.absorbed[0][0]})"
        raise NotAvailable(
            f"{kind} errors need each row's leverage, which a fit with {lacking} lacks. {advice}."
        )


def cluster_labels(chunk: Chunk, name: str) -> Array:
    """A cluster column as 64-bit keys, the same in every batch."""
    column = pl.Series(chunk.among_kept(as_label_column(chunk.batch, name)))
    return keys_of([column]).view(np.uint64)


@dataclass(frozen=True)
class Scores:
    """A fit's estimating equations: each row's whitened regressors, times its weighted residual."""

    rows: Rows
    values: RowValues
    whitening: Whitening
    # The whitening's Z as combinations of the rows' columns, where it is not those themselves.
    combinations: Array | None = None
    corrected: bool = True  # by the usual factors for small samples

    def covariance(self, df: int, kind: str, lags: int | None) -> tuple[Covariance, list[str]]:
        """Of the whitened estimates, on `df` residual degrees of freedom; and notes."""
        variance = self.values.rmse**2 * self.whitening.root.weight / df if df else np.nan
        if kind == "classical" or not variance > 0 or not len(self.whitening.kept):
            return Covariance("classical", "classical", variance, df), []
        if kind.startswith("CR"):
            return self._clustered(kind, variance)
        return self._by_rows(df, kind, lags, variance)

    @cached_property
    def _regressors(self) -> Array:
        """Centred rows times this are whitened."""
        own = self.whitening.widened(self.whitening.inverse)
        return own if self.combinations is None else self.combinations @ own

    def _whitened(self) -> Callable[[Block], Projection]:
        """It holds no rows, so it can travel."""
        return partial(Projection, matrix=self._regressors, error=self.whitening.error)

    def _confined(self) -> Array:
        """The directions of columns that were zero outside one cluster, or one row, before the
        absorbed effects were spread over the others."""
        regressors, within = self._regressors, self.rows.within
        places = np.array(within.confined if within else (), int)
        own = np.eye(len(regressors)) if self.combinations is None else self.combinations
        own = own[:, self.whitening.kept]
        chosen = (own[places] == 1).any(axis=0) & (np.count_nonzero(own, axis=0) == 1)
        if not chosen.any():
            return np.zeros((0, len(chosen)))
        directions = invert(self.whitening.inverse)[:, chosen].T
        return directions / np.linalg.norm(directions, axis=1, keepdims=True)

    def _by_rows(
        self, df: int, kind: str, lags: int | None, variance: float
    ) -> tuple[Covariance, list[str]]:
        n, whiten = self.whitening.root.count, self._whitened()
        window = int(4 * (n / 100) ** (2 / 9)) if lags is None else int(lags)
        if kind == "HAC" and window >= n:
            raise BetahatError(f"lags must be less than the {count(n, 'row')} used.")

        def sandwich(found: RowStatistics) -> tuple[Any, Array]:
            whitened = whiten(found.centred)
            hat = leverage(whitened, found.chunk.weights)
            if kind == "HAC":
                scores = whitened.rows * found.score[:, None]
                return Autocovariance.of(scores, window), alone(whitened, hat)
            return hc_meat(kind, whitened, found.score, hat), alone(whitened, hat)

        def merge(a: Any, b: Any) -> tuple[Any, Array]:
            return a[0].merge(b[0]) if kind == "HAC" else a[0] + b[0], np.concatenate([a[1], b[1]])

        rows = self.rows.in_order() if kind == "HAC" else self.rows
        meat, blind = self.values.fold(rows, sandwich, merge)
        label = f"heteroskedasticity-robust ({kind})"
        if kind == "HAC":
            meat, label = meat.meat, f"Newey-West (HAC), {count(window, 'lag')}"
        meat *= n / df if kind in ("HC1", "HAC") and self.corrected else 1
        if not len(blind := np.concatenate([blind, self._confined()])):
            return Covariance(kind, label, variance, df, meat), []
        note = (
            f"{count(len(blind), 'row')} of leverage 1, such as the only row of a level, cannot "
            "show an error. Whatever depends on such a row has no standard error or test."
        )
        return Covariance(kind, label, variance, df, meat, blind), [note]

    def _clustered(self, kind: str, variance: float) -> tuple[Covariance, list[str]]:
        names, notes, adjusted = self.rows.clusters, [], None
        if kind == "CR2":
            adjusted = self._adjusted_clusters()
            counts, meats = [adjusted.count], [adjusted.meat]
            _require_two(names, counts)
            meat = adjusted.meat
        else:
            sums = self._cluster_sums()
            counts = [len(way) for way in sums[: len(names)]]
            _require_two(names, counts)
            meats = [self._cluster_factor(len(way)) * cross(way) for way in sums]
            meat = meats[0] + meats[1] - meats[2] if len(names) == 2 else meats[0]
            if len(names) == 2 and np.linalg.eigvalsh(meat)[0] < -1e-12 * meat.trace():
                meat = _without_negatives(meat, self.whitening)
                notes.append(
                    "The two-way covariance had negative eigenvalues; they were set to zero."
                )
            if min(counts) < _FEW_CLUSTERS:
                notes.append(_few_clusters(self.rows.design, counts))
        # A direction within one cluster has scores that sum to zero, which makes the meat singular.
        suspects = [name for name, own in zip(names, meats) if _is_singular(own, variance)]
        blind = np.concatenate([self._confined(), *map(self._blind, suspects)])
        if len(blind):
            notes.append(
                "A term that is zero outside one cluster, such as that cluster's indicator, cannot "
                "show an error. Whatever depends on such a term has no standard error or test."
            )
        by = listing(f"{name} ({found:,} clusters)" for name, found in zip(names, counts))
        label, unseen = f"clustered ({kind}) by {by}", blind if len(blind) else None
        return Covariance(kind, label, variance, min(counts) - 1, meat, unseen, adjusted), notes

    def _cluster_factor(self, clusters: int) -> float:
        n, within = self.whitening.root.count, self.rows.within
        df = n - len(self.whitening.kept) - (within.cluster_df if within else 0)
        return clusters / (clusters - 1) * (n - 1) / max(df, 1) if self.corrected else 1.0

    def _adjusted_clusters(self) -> AdjustedClusters:
        name, rank = self.rows.clusters[0], len(self.whitening.kept)
        whiten = self._whitened()

        def compressed(found: RowStatistics) -> ClusterRows:
            chunk = found.chunk
            labels = cluster_labels(chunk, name)
            return ClusterRows.of(labels, whiten(found.centred), found.resid, chunk.weights)

        try:
            clusters = self.values.fold(self.rows, compressed, ClusterRows.merge)
        except MemoryError:  # each thread saw room for its own chunk
            raise BetahatError(
                "CR2 errors need more memory than there is. Use vcov 'CR1'."
            ) from None
        return AdjustedClusters.of(clusters, rank)

    def _cluster_sums(self) -> list[Array]:
        """Each cluster's whitened score, for each way of clustering and for their crossing."""
        names, grouping = self.rows.clusters, self.rows.grouping
        sizes = [len(grouping.groups[name,]) for name in names] if grouping else []
        used = np.flatnonzero(self._regressors.any(axis=1))
        starts = [GroupSums.start(size, len(used), self.rows.source.is_local) for size in sizes]

        def summed(found: RowStatistics) -> list[Any]:
            chunk, block = found.chunk, found.centred
            if not starts or block.sparse:
                labels = [cluster_labels(chunk, name) for name in names]
                ways: list[Any] = [ClusterSums.of(each, block, found.score) for each in labels]
            else:  # the clusters have codes, which need no sorting
                labels, scores = [chunk.codes[name,] for name in names], block.dense.T[used]
                scores *= found.score
                ways = [start.of(each, scores) for start, each in zip(starts, labels)]
            if len(labels) == 2:
                cells = scramble(labels[0]) + labels[1].astype(np.uint64)
                ways.append(ClusterSums.of(cells, block, found.score))
            return ways

        ways = self.values.fold(self.rows, summed, lambda a, b: [x.merge(y) for x, y in zip(a, b)])
        return [
            way.totals().T @ self._regressors[used]
            if isinstance(way, GroupSums)
            else way.settled()[1] @ self._regressors
            for way in ways
        ]

    def _blind(self, name: str) -> Array:
        predictor, whiten = self.values.predictor, self._whitened()

        def marks(chunk: Chunk) -> Array:
            whitened = whiten(predictor.centred(chunk.block))
            return cluster_marks(cluster_labels(chunk, name), whitened, chunk.weights)

        return within_one_cluster(self.rows.fold(marks, add), self.whitening.error)


def _few_clusters(design: Design, counts: Sequence[int]) -> str:
    note = f"With {min(counts)} clusters, CR1 errors tend to be too small"
    if len(counts) == 1 and design.is_plain:
        return f"{note}. CR2 is made for few clusters."
    return f"{note}, so intervals may be too short."


def _is_singular(meat: Array, variance: float) -> bool:
    floor = 1e-9 * max(meat.trace() / len(meat), variance)
    return bool(lapack.dpotrf(meat - floor * np.eye(len(meat)))[1])


def _require_two(names: Sequence[str], counts: Sequence[int]) -> None:
    if min(counts) < 2:
        name = names[counts.index(1)]
        raise BetahatError(f"Clustered errors need two clusters or more, and '{name}' has one.")


def _without_negatives(meat: Array, whitening: Whitening) -> Array:
    """Eigenvalues depend on the coordinates; as in R, those of the coefficients are used."""
    contrasts = whitening.whitened_coefficients
    values, vectors = np.linalg.eigh(contrasts @ meat @ contrasts.T)
    lifts = np.linalg.solve(contrasts, vectors * np.sqrt(np.maximum(-values, 0)))
    # Rounding error must not stand in for the zeros. Their number is the same in any coordinates.
    zeros = np.count_nonzero(np.linalg.eigvalsh(meat) < 0)
    values, vectors = np.linalg.eigh(meat + lifts @ lifts.T)
    return cross((vectors * np.sqrt(abs(values)))[:, zeros:].T)
