"""CR2: Bell and McCaffrey's (2002) clustered covariance, and its degrees of freedom.

With P the whitened rows and W the weights, a cluster's block of (I - H)(I - H)' is I + U K U',
where U = [P, WP] and K = [[P'W²P, -I], [-I, 0]]; without weights, U = P and K = -I. Everything
depends on a cluster's rows of [U, e] only through their cross-products, so a large cluster is
replaced by its triangular factor, and no matrix is ever as large as a cluster.
"""

from dataclasses import dataclass

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.root import triangle


@dataclass(frozen=True)
class ClusterRows:
    """Rows of [U, e], or fewer with the same cross-products, and their labels. Mergeable."""

    pieces: list[tuple[Array, Array]]
    settled: int = 0  # rows left when they were last compressed

    @classmethod
    def of(
        cls, labels: Array, whitened: Array, residuals: Array, weights: Array | None
    ) -> "ClusterRows":
        weighted = [] if weights is None else [whitened * weights[:, None]]
        rows = np.empty((len(labels), whitened.shape[1] * (1 + len(weighted)) + 1))
        return cls([(labels, np.concatenate([whitened, *weighted, residuals[:, None]], 1, rows))])

    def merge(self, other: "ClusterRows") -> "ClusterRows":
        both = ClusterRows(self.pieces + other.pieces, self.settled + other.settled)
        if sum(len(labels) for labels, _ in both.pieces) < 2 * both.settled + 200_000:
            return both
        groups = both.by_size()
        pieces = [(np.repeat(names, g.shape[1]), g.reshape(-1, g.shape[2])) for names, g in groups]
        return ClusterRows(pieces, sum(len(labels) for labels, _ in pieces))

    def by_size(self) -> list[tuple[Array, Array]]:
        """Labels, and a stack of the compressed clusters, for each size of cluster."""
        labels, rows = (np.concatenate(parts) for parts in zip(*self.pieces))
        order = labels.argsort(kind="stable")
        names, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
        stacks: dict[int, list[tuple[Array, Array]]] = {}
        for size in np.unique(sizes):
            stack = rows[order[starts[sizes == size, None] + np.arange(size)]]
            if size > rows.shape[1]:
                stack = triangle(stack)
            stacks.setdefault(stack.shape[1], []).append((names[sizes == size], stack))
        return [tuple(map(np.concatenate, zip(*same))) for same in stacks.values()]  # type: ignore[misc]


@dataclass(frozen=True)
class AdjustedClusters:
    """For each size of cluster: stacks of U, and of A W P, where A = (I + U K U')^(-1/2)."""

    stacks: list[tuple[Array, Array]]
    kernel: Array
    meat: Array
    count: int

    @classmethod
    def of(cls, clusters: ClusterRows, rank: int) -> "AdjustedClusters":
        groups = [stack for _, stack in clusters.by_size()]
        kernel = -np.eye(rank)
        if groups[0].shape[2] > rank + 1:
            weighted = np.concatenate([g[:, :, rank:-1].reshape(-1, rank) for g in groups])
            kernel = np.block([[weighted.T @ weighted, kernel], [kernel, 0 * kernel]])
        stacks, meat = [], np.zeros((rank, rank))
        for group in groups:
            u, residuals = group[:, :, :-1], group[:, :, -1:]
            values, vectors = np.linalg.eigh(np.eye(u.shape[1]) + u @ kernel @ u.mT)
            # The pseudo-inverse: a cluster's own indicator leaves a direction with no residual.
            roots = np.where(values > 1e-10, abs(values) + 1e-300, np.inf) ** -0.5
            adjusted = (vectors * roots[:, None]) @ (vectors.mT @ u[:, :, -rank:])
            scores = (residuals.mT @ adjusted)[:, 0]
            meat += scores.T @ scores
            stacks.append((u, adjusted))
        return cls(stacks, kernel, meat, sum(map(len, groups)))

    def degrees(self, contrasts: Array) -> float:
        """Of the Wishart distribution that best fits these contrasts' estimated covariance.

        For one contrast this is Satterthwaite's. Clusters g and h covary by the matrix
        own[g] (if g is h) + left[g] @ right[h]'.
        """
        count = contrasts.shape[1]
        parts = [(u, adjusted @ contrasts) for u, adjusted in self.stacks]
        own = np.concatenate([a.mT @ a for _, a in parts])
        right = np.concatenate([a.mT @ u for u, a in parts])
        left = (right.reshape(-1, len(self.kernel)) @ self.kernel).reshape(right.shape)
        values, vectors = np.linalg.eigh((own + left @ right.mT).sum(axis=0))
        if values[0] <= 1e-10 * own.sum(axis=0).trace():
            return np.nan
        unit = vectors / np.sqrt(values)
        own, left, right = unit.T @ own @ unit, unit.T @ left, unit.T @ right
        shared = left @ right.mT
        total = _spread(own + shared) - _spread(shared)
        flat_left, flat_right = left.reshape(len(left), -1), right.reshape(len(right), -1)
        size = left.shape[2]
        for s in range(count):
            lefts = (left[:, s].T @ flat_left).reshape(size, count, size)
            rights = (right[:, s].T @ flat_right).reshape(size, count, size)
            total += np.sum(lefts * (rights + rights.T))
        return float(count * (count + 1) / total)


def _spread(blocks: Array) -> float:
    return np.sum(blocks * blocks.mT) + np.sum(np.trace(blocks, axis1=1, axis2=2) ** 2)
