"""The meat of robust covariances, as mergeable summaries of rows' scores."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from betahat.numerics.block import Array, Block, Projection, cross
from betahat.numerics.sampling import scramble

FULL_LEVERAGE = 1 - 1e-10
_HC_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


def leverage(rows: Projection, weights: Array | None) -> Array:
    """The diagonal of the hat matrix, exactly 1 where only rounding keeps it from that."""
    hat = rows.squares() if weights is None else rows.squares() * weights
    hat[hat > FULL_LEVERAGE - rows.error] = 1
    return hat


def alone(rows: Projection, hat: Array) -> Array:
    """The unit directions of the rows of leverage 1, whose residuals are zero by construction."""
    blind = rows.block.take(np.flatnonzero(hat == 1)).times(rows.matrix)
    return blind / np.linalg.norm(blind, axis=1, keepdims=True)


def hc_meat(kind: str, rows: Projection, scores: Array, hat: Array) -> Array:
    """MacKinnon and White's (1985) meat."""
    return rows.gram(np.where(hat < 1, scores**2 / (1 - hat) ** _HC_POWERS[kind], 0))


def cluster_marks(labels: Array, rows: Projection, weights: Array | None) -> Array:
    """For `within_one_cluster`: each cluster gets two random numbers, and the rows' cross-products
    are weighted by each of those and by the sum of their squares. Summed over the chunks."""
    first, second = (scramble(labels, seed) / 2.0**64 for seed in (1, 2))
    marks = [first, second, first**2 + second**2]
    if rows.error > 1 - FULL_LEVERAGE:  # the columns are too far from orthonormal to assume it
        marks.append(np.ones(len(labels)))
    return np.array([rows.gram(mark if weights is None else mark * weights) for mark in marks])


def within_one_cluster(marks: Array, error: float) -> Array:
    """The unit directions whose column is zero outside one cluster, like that cluster's indicator.

    Multiplying such a column by its rows' numbers only scales it. So it is an eigenvector of the
    first matrix, and the numbers have no variance over the rows that it fills.
    """
    vectors = (eigh(marks[0], marks[3]) if len(marks) > 3 else np.linalg.eigh(marks[0]))[1]
    first, second, squares = (np.einsum("ij,ij->j", m @ vectors, vectors) for m in marks[:3])
    return vectors.T[squares - first**2 - second**2 < 1 - FULL_LEVERAGE + error]


@dataclass(frozen=True)
class ClusterSums:
    """Sums of scores by label. A label may be in several pieces until they are `settled`."""

    pieces: list[tuple[Array, Array]]
    settled_rows: int = 0

    @classmethod
    def of(cls, labels: Array, block: Block, scores: Array) -> "ClusterSums":
        names, groups = np.unique(labels, return_inverse=True)
        return cls([(names, block.group_sums(groups, len(names), scores))])

    def merge(self, other: "ClusterSums") -> "ClusterSums":
        both = ClusterSums(self.pieces + other.pieces, max(self.settled_rows, other.settled_rows))
        if sum(len(names) for names, _ in both.pieces) < 4 * both.settled_rows + 200_000:
            return both
        piece = both.settled()
        return ClusterSums([piece], len(piece[0]))

    def settled(self) -> tuple[Array, Array]:
        """Each label once, and its sums."""
        if len(self.pieces) == 1:
            return self.pieces[0]
        labels = np.concatenate([names for names, _ in self.pieces])
        sums = np.concatenate([sums.T for _, sums in self.pieces], axis=1).T
        block = Block(sums, np.arange(sums.shape[1]))
        return ClusterSums.of(labels, block, np.ones(len(labels))).pieces[0]


@dataclass(frozen=True)
class Autocovariance:
    """Newey and West's (1987) meat of a run of rows, and the scores at its ends. Mergeable."""

    lags: int
    meat: Array
    head: Array
    tail: Array

    @classmethod
    def of(cls, scores: Array, lags: int) -> "Autocovariance":
        tail = scores[max(0, len(scores) - lags) :]
        return cls(lags, _bartlett(scores, lags), scores[:lags].copy(), tail.copy())

    def merge(self, later: "Autocovariance") -> "Autocovariance":
        lags = self.lags
        across = _bartlett(np.concatenate([self.tail, later.head]), lags)
        across -= _bartlett(self.tail, lags) + _bartlett(later.head, lags)
        head = np.concatenate([self.head, later.head])[:lags]
        tail = np.concatenate([self.tail, later.tail])
        return Autocovariance(lags, self.meat + later.meat + across, head, tail[-lags:][:lags])


def _bartlett(scores: Array, lags: int) -> Array:
    # Two rows j apart share lags + 1 - j of the moving windows: those are Bartlett's weights.
    totals = np.zeros((scores.shape[1], len(scores) + 2 * lags + 1))
    totals[:, lags + 1 : lags + 1 + len(scores)] = scores.T
    totals.cumsum(axis=1, out=totals)
    windows = totals[:, lags + 1 :] - totals[:, : -lags - 1]
    return cross(windows.T) / (lags + 1)
