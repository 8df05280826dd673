"""The choice of covariance: its options, the pass that computes it, and its notes."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from betahat.data.kinds import TEXT, kind_of
from betahat.errors import BetahatError, count, listing, require_choice
from betahat.formula.chunk import Chunk
from betahat.formula.rows import Rows
from betahat.memory import require_memory
from betahat.numerics.block import Array, Block
from betahat.numerics.covariance import Covariance
from betahat.numerics.sampling import scramble
from betahat.numerics.sandwich import Autocovariance, ClusterSums, hc_meat
from betahat.numerics.small_sample import AdjustedClusters, ClusterRows
from betahat.numerics.solution import Solution

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "CR1", "CR2", "HAC")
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
    rows: Rows, solution: Solution, kind: str, lags: int | None
) -> tuple[Covariance, list[str]]:
    n, df = solution.root.count, solution.df_residual
    variance = solution.rss / df if df else np.nan
    if kind == "classical" or not variance > 0 or not len(solution.kept):
        return Covariance("classical", "classical", variance, df), []
    if kind.startswith("CR"):
        return _clustered(rows, solution, kind, variance)
    scored = _scorer(solution)
    if kind == "HAC":
        window = int(4 * (n / 100) ** (2 / 9)) if lags is None else int(lags)
        if window >= n:
            raise BetahatError(f"lags must be less than the {count(n, 'row')} used.")

        def lagged(chunk: Chunk) -> Autocovariance:
            block, scores = scored(chunk)
            return Autocovariance.of(solution.whitened(block).rows * scores[:, None], window)

        meat = rows.fold(lagged, Autocovariance.merge).meat * n / df
        label = f"Newey-West (HAC), {count(window, 'lag')}"
        return Covariance(kind, label, variance, df, meat), []

    def sandwich(chunk: Chunk) -> tuple[Array, Array]:
        block, scores = scored(chunk)
        return hc_meat(kind, solution.whitened(block), scores, chunk.weights)

    meat, blind = rows.fold(sandwich, lambda a, b: (a[0] + b[0], np.concatenate([a[1], b[1]])))
    meat *= n / df if kind == "HC1" else 1
    label = f"heteroskedasticity-robust ({kind})"
    if not len(blind):
        return Covariance(kind, label, variance, df, meat), []
    note = (
        f"{count(len(blind), 'row')} of leverage 1, such as the only row of a level, cannot show "
        "an error. Whatever depends on such a row has no standard error or test."
    )
    return Covariance(kind, label, variance, df, meat, blind), [note]


def _scorer(solution: Solution) -> Callable[[Chunk], tuple[Block, Array]]:
    def scored(chunk: Chunk) -> tuple[Block, Array]:
        block = solution.center(chunk.block)
        residuals = solution.residuals(block)
        return block, residuals if chunk.weights is None else residuals * chunk.weights

    return scored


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
    rows: Rows, solution: Solution, kind: str, variance: float
) -> tuple[Covariance, list[str]]:
    names, n, rank = rows.clusters, solution.root.count, len(solution.kept)
    notes, adjusted = [], None
    if kind == "CR2":
        if rank > 100:
            require_memory(6 * n * rank, "CR2", "Use vcov 'CR1'.")

        def compressed(chunk: Chunk) -> ClusterRows:
            block = solution.center(chunk.block)
            whitened, residuals = solution.whitened(block).rows, solution.residuals(block)
            return ClusterRows.of(_labels(chunk, names[0]), whitened, residuals, chunk.weights)

        adjusted = AdjustedClusters.of(rows.fold(compressed, ClusterRows.merge), rank)
        counts, meat = [adjusted.count], adjusted.meat
        _require_two(names, counts)
    else:
        scored = _scorer(solution)

        def summed(chunk: Chunk) -> list[ClusterSums]:
            labels = [_labels(chunk, name) for name in names]
            if len(labels) == 2:
                labels.append(scramble(labels[0]) + labels[1])
            block, scores = scored(chunk)
            return [ClusterSums.of(each, block, scores) for each in labels]

        ways = rows.fold(summed, lambda a, b: [x.merge(y) for x, y in zip(a, b)])
        whitened = [way.settled()[1] @ solution.widened(solution.inverse) for way in ways]
        counts = [len(sums) for sums in whitened][: len(names)]
        _require_two(names, counts)
        meats = [len(s) / (len(s) - 1) * s.T @ s for s in whitened]
        meat = meats[0] + meats[1] - meats[2] if len(names) == 2 else meats[0]
        meat *= (n - 1) / (n - rank)
        if len(names) == 2 and np.linalg.eigvalsh(meat)[0] < -1e-12 * meat.trace():
            meat = _without_negatives(meat, solution)
            notes.append("The two-way covariance had negative eigenvalues; they were set to zero.")
        if min(counts) < _FEW_CLUSTERS:
            advice = " CR2 is made for few clusters." if len(names) == 1 else ""
            notes.append(f"With {min(counts)} clusters, CR1 errors tend to be too small.{advice}")
    by = listing(f"{name} ({found:,} clusters)" for name, found in zip(names, counts))
    label = f"clustered ({kind}) by {by}"
    return Covariance(kind, label, variance, min(counts) - 1, meat, None, adjusted), notes


def _require_two(names: Sequence[str], counts: Sequence[int]) -> None:
    if min(counts) < 2:
        name = names[counts.index(1)]
        raise BetahatError(f"Clustered errors need two clusters or more, and '{name}' has one.")


def _without_negatives(meat: Array, solution: Solution) -> Array:
    """Eigenvalues depend on the coordinates; as in R, those of the coefficients are used."""
    contrasts = solution.whitened_coefficients
    values, vectors = np.linalg.eigh(contrasts @ meat @ contrasts.T)
    lifts = np.linalg.solve(contrasts, vectors * np.sqrt(np.maximum(-values, 0)))
    return meat + lifts @ lifts.T
