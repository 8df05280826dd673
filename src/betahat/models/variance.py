"""The choice of covariance: its options, the pass that computes it, and its notes."""

from collections.abc import Sequence
from numbers import Integral
from operator import add
from typing import Any, Literal, get_args

import numpy as np
import polars as pl
from scipy.linalg import lapack

from betahat.data.kinds import TEXT, kind_of
from betahat.errors import BetahatError, count, listing, require_choice
from betahat.formula.chunk import Chunk
from betahat.formula.rows import Rows
from betahat.memory import require_memory
from betahat.models.row_values import RowStatistics, RowValues
from betahat.numerics.block import Array, cross
from betahat.numerics.covariance import Covariance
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


def choose(vcov: str | None, cluster: Any, lags: int | None) -> tuple[str, list[Any]]:
    """The kind of covariance that the options mean, and the cluster columns."""
    several = isinstance(cluster, list | tuple) and len(cluster) <= 4  # more are a column's labels
    clusters = [] if cluster is None else list(cluster) if several else [cluster]
    if len(clusters) > 2:
        raise BetahatError("cluster takes one column, or a list of two.")
    default = ("classical", "CR2", "CR1")[len(clusters)] if lags is None else "HAC"
    kind = default if vcov is None else {k.lower(): k for k in KINDS}.get(str(vcov).lower(), vcov)
    require_choice("vcov", kind, KINDS)
    if kind.startswith("CR") != bool(clusters):
        raise BetahatError("cluster goes with vcov 'CR1' or 'CR2', and each of those needs it.")
    if kind == "CR2" and len(clusters) == 2:
        raise BetahatError("CR2 takes one cluster column. For two, use vcov 'CR1'.")
    if lags is not None and (kind != "HAC" or not isinstance(lags, Integral) or lags < 0):
        raise BetahatError("lags goes with vcov 'HAC', and is a whole number from 0 up.")
    return kind, clusters


def covariance_of(
    rows: Rows, values: RowValues, whitening: Whitening, df: int, kind: str, lags: int | None
) -> tuple[Covariance, list[str]]:
    """Of the whitened estimates, on `df` residual degrees of freedom; and notes."""
    n = whitening.root.count
    variance = values.rmse**2 * whitening.root.weight / df if df else np.nan
    if kind == "classical" or not variance > 0 or not len(whitening.kept):
        return Covariance("classical", "classical", variance, df), []
    if kind.startswith("CR"):
        return _clustered(rows, values, whitening, kind, variance)
    window = int(4 * (n / 100) ** (2 / 9)) if lags is None else int(lags)
    if kind == "HAC" and window >= n:
        raise BetahatError(f"lags must be less than the {count(n, 'row')} used.")

    def sandwich(found: RowStatistics) -> tuple[Any, Array]:
        whitened = whitening.whitened(found.centred)
        hat = leverage(whitened, found.chunk.weights)
        if kind == "HAC":
            scores = whitened.rows * found.score[:, None]
            return Autocovariance.of(scores, window), alone(whitened, hat)
        return hc_meat(kind, whitened, found.score, hat), alone(whitened, hat)

    def merge(a: Any, b: Any) -> tuple[Any, Array]:
        return a[0].merge(b[0]) if kind == "HAC" else a[0] + b[0], np.concatenate([a[1], b[1]])

    meat, blind = values.fold(rows.in_order() if kind == "HAC" else rows, sandwich, merge)
    label = f"heteroskedasticity-robust ({kind})"
    if kind == "HAC":
        meat, label = meat.meat, f"Newey-West (HAC), {count(window, 'lag')}"
    meat *= n / df if kind in ("HC1", "HAC") else 1
    if not len(blind):
        return Covariance(kind, label, variance, df, meat), []
    note = (
        f"{count(len(blind), 'row')} of leverage 1, such as the only row of a level, cannot show "
        "an error. Whatever depends on such a row has no standard error or test."
    )
    return Covariance(kind, label, variance, df, meat, blind), [note]


def _labels(chunk: Chunk, name: str) -> Array:
    """A cluster column as 64-bit keys, the same in every batch."""
    column = pl.Series(chunk.among_kept(chunk.batch.columns[name]))
    if (kind := kind_of(column)) is None:
        raise BetahatError(f"'{name}' holds {column.dtype} values, which cannot label clusters.")
    if kind == TEXT:
        return column.cast(pl.String).hash().to_numpy()
    if column.dtype.is_integer():
        return column.to_numpy().astype(np.uint64)
    values = column.to_physical().cast(pl.Float64).to_numpy()
    whole = values.astype(np.int64)  # a partition may hold whole numbers as either type
    return np.where(whole == values, whole, values.view(np.int64)).view(np.uint64)


def _clustered(
    rows: Rows, values: RowValues, whitening: Whitening, kind: str, variance: float
) -> tuple[Covariance, list[str]]:
    names, n, rank = rows.clusters, whitening.root.count, len(whitening.kept)
    notes, adjusted = [], None
    if kind == "CR2":
        adjusted = _adjusted_clusters(rows, values, whitening)
        counts, meats = [adjusted.count], [adjusted.meat]
        _require_two(names, counts)
        meat = adjusted.meat
    else:
        sums = _cluster_sums(rows, values, whitening)
        counts = [len(way) for way in sums[: len(names)]]
        _require_two(names, counts)
        meats = [len(way) / (len(way) - 1) * (n - 1) / (n - rank) * cross(way) for way in sums]
        meat = meats[0] + meats[1] - meats[2] if len(names) == 2 else meats[0]
        if len(names) == 2 and np.linalg.eigvalsh(meat)[0] < -1e-12 * meat.trace():
            meat = _without_negatives(meat, whitening)
            notes.append("The two-way covariance had negative eigenvalues; they were set to zero.")
        if min(counts) < _FEW_CLUSTERS:
            advice = " CR2 is made for few clusters." if len(names) == 1 else ""
            notes.append(f"With {min(counts)} clusters, CR1 errors tend to be too small.{advice}")
    # A direction within one cluster has scores that sum to zero, which makes the meat singular.
    suspects = [name for name, own in zip(names, meats) if _is_singular(own, variance)]
    blind = [found for name in suspects if len(found := _blind(rows, whitening, name))]
    if blind:
        notes.append(
            "A term that is zero outside one cluster, such as that cluster's indicator, cannot "
            "show an error. Whatever depends on such a term has no standard error or test."
        )
    by = listing(f"{name} ({found:,} clusters)" for name, found in zip(names, counts))
    label, unseen = f"clustered ({kind}) by {by}", np.concatenate(blind) if blind else None
    return Covariance(kind, label, variance, min(counts) - 1, meat, unseen, adjusted), notes


def _adjusted_clusters(rows: Rows, values: RowValues, whitening: Whitening) -> AdjustedClusters:
    name, rank = rows.clusters[0], len(whitening.kept)
    if rank > 100:
        require_memory(6 * whitening.root.count * rank, "CR2", "Use vcov 'CR1'.")

    def compressed(found: RowStatistics) -> ClusterRows:
        whitened, chunk = whitening.whitened(found.centred).rows, found.chunk
        return ClusterRows.of(_labels(chunk, name), whitened, found.resid, chunk.weights)

    return AdjustedClusters.of(values.fold(rows, compressed, ClusterRows.merge), rank)


def _cluster_sums(rows: Rows, values: RowValues, whitening: Whitening) -> list[Array]:
    """Each cluster's whitened score, for each way of clustering, and of two for their crossing."""
    names = rows.clusters

    def summed(found: RowStatistics) -> list[ClusterSums]:
        labels = [_labels(found.chunk, name) for name in names]
        if len(labels) == 2:
            labels.append(scramble(labels[0]) + labels[1])
        return [ClusterSums.of(each, found.centred, found.score) for each in labels]

    ways = values.fold(rows, summed, lambda a, b: [x.merge(y) for x, y in zip(a, b)])
    return [way.settled()[1] @ whitening.widened(whitening.inverse) for way in ways]


def _is_singular(meat: Array, variance: float) -> bool:
    floor = 1e-9 * max(meat.trace() / len(meat), variance)
    return bool(lapack.dpotrf(meat - floor * np.eye(len(meat)))[1])


def _blind(rows: Rows, whitening: Whitening, name: str) -> Array:
    def marks(chunk: Chunk) -> Array:
        whitened = whitening.whitened(chunk.block.centred(whitening.root.center))
        return cluster_marks(_labels(chunk, name), whitened, chunk.weights)

    return within_one_cluster(rows.fold(marks, add), whitening.error)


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
