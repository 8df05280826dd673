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

_CELLS = 2**19  # of the arrays that one batch of contrasts needs
_LARGE = 30  # times the contrasts' variance: a difference from more than this loses digits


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

    def degrees(self, contrasts: Array) -> Array:
        """For each set of contrasts, the degrees of freedom of the Wishart distribution that best
        fits their estimated covariance. For a set of one, that is Satterthwaite's.

        `contrasts` is a stack of sets, each with one contrast to a row.
        """
        rows = sum(u.shape[0] * u.shape[1] for u, _ in self.stacks)
        cells = contrasts.shape[1] * max(rows, self.count * len(self.kernel))
        step = 1 + _CELLS // cells
        found = [self._degrees(contrasts[j : j + step]) for j in range(0, len(contrasts), step)]
        return np.concatenate(found) if found else np.zeros(0)

    def _degrees(self, contrasts: Array) -> Array:
        """Clusters g and h covary by the matrix own[g] (if g is h) + left[g] @ right[h]'."""
        sets, count, rank = contrasts.shape
        owns, rights = [], []
        for u, adjusted in self.stacks:
            a = contrasts.reshape(-1, rank) @ adjusted.mT
            rights.append((a @ u).reshape(len(u), sets, count, -1).swapaxes(0, 1))
            a = a.reshape(len(u), sets, count, -1)
            owns.append(_products(a, a).swapaxes(0, 1))
        own, right = np.concatenate(owns, axis=1), np.concatenate(rights, axis=1)
        left = (right.reshape(-1, len(self.kernel)) @ self.kernel).reshape(right.shape)
        within = own + _products(left, right)
        values, vectors = np.linalg.eigh(within.sum(axis=1))
        exists = values[:, 0] > 1e-10 * np.einsum("sgii->s", own)
        unit = (vectors / np.sqrt(np.where(exists[:, None], values, np.inf))[:, None]).mT[:, None]
        times = np.multiply if count == 1 else np.matmul
        total = _spread(times(times(unit, within), unit.mT)).sum(axis=1)
        total += _between(times(unit, left), times(unit, right))
        return count * (count + 1) / np.where(exists, total, np.nan)


def _between(left: Array, right: Array) -> Array:
    """For each set, the sum of the spreads of left[g] @ right[h]' over the clusters g != h.

    The sum over all pairs needs no loop over them, but a cluster's pair with itself must then be
    taken off. Where a column lies nearly within one cluster, that pair dwarfs all the others, so
    such a cluster is paired with the others one by one.
    """
    sets, clusters, count, size = left.shape
    large = np.einsum("sgij,sgij->sg", abs(left), abs(right)).max(axis=0) > _LARGE * count
    total, others = np.zeros(sets), right.reshape(sets, 1, -1, size)
    for g in np.flatnonzero(large):
        blocks = (others @ left[:, g, None].mT).reshape(sets, clusters, count, count)
        total += _spread(blocks) @ np.where(np.arange(clusters) == g, 0, np.where(large, 1, 2))
    if large.any():
        left, right = left[:, ~large], right[:, ~large]
    total -= _spread(_products(left, right)).sum(axis=1)
    flat_left, flat_right = (a.reshape(sets, -1, count * size) for a in (left, right))
    for s in range(count):
        lefts = (left[:, :, s].mT @ flat_left).reshape(sets, size, count, size)
        rights = (right[:, :, s].mT @ flat_right).reshape(sets, size, count, size)
        total += np.einsum("sijk,sijk->s", lefts, rights + rights.swapaxes(1, 3))
    return total


def _products(a: Array, b: Array) -> Array:
    """Stacks of a @ b'. For single rows, `matmul` is slow."""
    return np.einsum("...ij,...kj->...ik", a, b) if a.shape[-2] == 1 else a @ b.mT


def _spread(blocks: Array) -> Array:
    """tr(B²) + tr(B)² of each matrix B."""
    return np.einsum("...ij,...ji->...", blocks, blocks) + np.einsum("...ii->...", blocks) ** 2
