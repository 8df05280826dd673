"""The meat of robust covariances, as mergeable summaries of rows' scores."""

from dataclasses import dataclass

import numpy as np

from betahat.numerics.block import Array, Block, Projection, cross

FULL_LEVERAGE = 1 - 1e-10
_HC_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


def leverage(rows: Projection, weights: Array | None) -> Array:
    """The diagonal of the hat matrix, exactly 1 where only rounding keeps it from that."""
    hat = rows.squares() if weights is None else rows.squares() * weights
    hat[hat > FULL_LEVERAGE] = 1
    return hat


def hc_meat(
    kind: str, rows: Projection, scores: Array, weights: Array | None
) -> tuple[Array, Array]:
    """MacKinnon and White's (1985) meat, and the unit directions of the rows of leverage 1."""
    rest = 1 - leverage(rows, weights)
    alone = np.flatnonzero(rest == 0)
    squares = scores**2 / rest ** _HC_POWERS[kind]
    squares[alone] = 0
    blind = rows.block.take(alone).times(rows.matrix)
    return rows.gram(squares), blind / np.linalg.norm(blind, axis=1, keepdims=True)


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
