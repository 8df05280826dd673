"""CR2: Bell and McCaffrey's (2002) clustered covariance, and its degrees of freedom.

With P the whitened rows and W the weights, a cluster's block of (I - H)(I - H)' is I + U K U',
where U = [P, WP] and K = [[P'W²P, -I], [-I, 0]]; without weights, U = P and K = -I. Everything
depends on a cluster's rows of [U, e] only through their cross-products, so a large cluster is
replaced by its triangular factor, and no matrix is ever as large as a cluster.
"""

from dataclasses import dataclass

import numpy as np

from betahat.memory import require_memory
from betahat.numerics.block import Array, Block, Indicators, Projection, cross
from betahat.numerics.root import triangle

_CELLS = 2**19  # of the arrays that one batch of contrasts or of clusters needs
_LOOSE = 2**20  # cells of rows that may wait to be compressed
_LARGE = 30  # times the contrasts' variance: a difference from more than this loses digits

Labelled = tuple[Array, Array]  # labels, and a row or a stack of rows for each


@dataclass(frozen=True)
class ClusterRows:
    """Rows of [U, e], or fewer with the same cross-products, and their labels. Mergeable."""

    pieces: list[Labelled]
    settled: int = 0  # cells left when they were last compressed

    @classmethod
    def of(
        cls, labels: Array, whitened: Projection, residuals: Array, weights: Array | None
    ) -> "ClusterRows":
        z = whitened.block
        blocks = [z] if weights is None else [z, z.scaled(weights)]
        if z.sparse:
            labels, blocks, residuals = _fewer_rows(labels, blocks, residuals)
        rank = whitened.matrix.shape[1]
        _require_room(len(labels) * rank * (3 * len(blocks) + 2))
        rows = np.empty((len(labels), len(blocks) * rank + 1))
        for j, block in enumerate(blocks):
            rows[:, j * rank : (j + 1) * rank] = block.times(whitened.matrix)
        rows[:, -1] = residuals
        return cls([(labels, rows)])

    @property
    def cells(self) -> int:
        return sum(rows.size for _, rows in self.pieces)

    def merge(self, other: "ClusterRows") -> "ClusterRows":
        both = ClusterRows(self.pieces + other.pieces, self.settled + other.settled)
        if both.cells < 2 * both.settled + _LOOSE:
            return both
        pieces = _unstacked(both.by_size())
        return ClusterRows(pieces, sum(rows.size for _, rows in pieces))

    def by_size(self) -> list[Labelled]:
        """Labels, and a stack of the compressed clusters, for each size of cluster."""
        _require_room(3 * self.cells)
        return _compressed(*_joined(self.pieces))


def _require_room(doubles: float) -> None:
    require_memory(doubles, "CR2 errors", "Use vcov 'CR1'.")


def _joined(pieces: list[Labelled]) -> Labelled:
    labels, rows = zip(*pieces)
    return pieces[0] if len(pieces) == 1 else (np.concatenate(labels), np.concatenate(rows))


def _compressed(labels: Array, rows: Array) -> list[Labelled]:
    """Each label's rows, or their triangle if that is smaller, in one stack for each height."""
    order = labels.argsort(kind="stable")
    names, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    stacks: dict[int, list[Labelled]] = {}
    for size in np.unique(sizes):
        stack = rows[order[starts[sizes == size, None] + np.arange(size)]]
        if size > rows.shape[1]:
            stack = triangle(stack)
        stacks.setdefault(stack.shape[1], []).append((names[sizes == size], stack))
    return [_joined(same) for same in stacks.values()]


def _unstacked(stacks: list[Labelled]) -> list[Labelled]:
    return [(np.repeat(names, s.shape[1]), s.reshape(-1, s.shape[2])) for names, s in stacks]


def _fewer_rows(
    labels: Array, blocks: list[Block], residuals: Array
) -> tuple[Array, list[Block], Array]:
    """Rows that share a cluster and every wide factor's level fill the same few columns, so they
    can be compressed before whitening makes them as wide as the model."""
    _, firsts, cells = np.unique(labels, return_index=True, return_inverse=True)
    for part in blocks[0].sparse:
        crossed = cells * (len(part.at) + 1) + part.codes
        _, firsts, cells = np.unique(crossed, return_index=True, return_inverse=True)
    columns = []
    for block in blocks:  # y is not needed, and an indicator without values is the column of ones
        columns += [*block.dense.T[:-1], *(p.values for p in block.sparse if p.values is not None)]
    cells, rows = _joined(_unstacked(_compressed(cells, np.column_stack([*columns, residuals]))))
    places, compressed, fewer = firsts[cells], iter(rows.T), []
    for block in blocks:
        dense = [next(compressed) for _ in block.at[:-1]]
        sparse = tuple(
            Indicators(p.at, p.codes[places], dense[0] if p.values is None else next(compressed))
            for p in block.sparse
        )
        fewer.append(Block(np.array(dense).T, block.at[:-1], sparse))
    return labels[places], fewer, rows[:, -1]


@dataclass(frozen=True)
class AdjustedClusters:
    """For each size of cluster: stacks of U, and of A = (I + U K U')^(-1/2)."""

    stacks: list[tuple[Array, Array]]
    weighted: Array | None  # P'W²P, where there are weights
    meat: Array
    count: int

    @classmethod
    def of(cls, clusters: ClusterRows, rank: int) -> "AdjustedClusters":
        groups, weighted = [stack for _, stack in clusters.by_size()], None
        if groups[0].shape[2] > rank + 1:
            weighted = np.zeros((rank, rank))
            for group in groups:
                weighted += cross(group[:, :, rank:-1].reshape(-1, rank))
        stacks, meat = [], np.zeros((rank, rank))
        for group in groups:
            u, residuals = group[:, :, :-1], group[:, :, -1:]
            values, vectors = np.linalg.eigh(np.eye(u.shape[1]) + _times_k(u, weighted) @ u.mT)
            # The pseudo-inverse: a cluster's own indicator leaves a direction with no residual.
            roots = np.where(values > 1e-10, abs(values) + 1e-300, np.inf) ** -0.5
            adjustment = (vectors * roots[:, None]) @ vectors.mT
            meat += cross((residuals.mT @ adjustment @ u[:, :, -rank:])[:, 0])
            stacks.append((u, adjustment))
        return cls(stacks, weighted, meat, sum(map(len, groups)))

    def degrees(self, contrasts: Array) -> Array:
        """For each set of contrasts, the degrees of freedom of the Wishart distribution that best
        fits their estimated covariance. For a set of one, that is Satterthwaite's.

        `contrasts` is a stack of sets, each with one contrast to a row.
        """
        rows = sum(u.shape[0] * u.shape[1] for u, _ in self.stacks)
        cells = contrasts.shape[1] * max(rows, self.count * self.stacks[0][0].shape[2])
        _require_room(8 * cells)
        step = 1 + _CELLS // cells
        found = [self._degrees(contrasts[j : j + step]) for j in range(0, len(contrasts), step)]
        return np.concatenate(found) if found else np.zeros(0)

    def _degrees(self, contrasts: Array) -> Array:
        """Clusters g and h covary by the matrix own[g] (if g is h) + left[g] @ right[h]'."""
        sets, count, rank = contrasts.shape
        owns, rights = [], []
        for u, adjustment in self.stacks:
            a = contrasts.reshape(-1, rank) @ u[:, :, -rank:].mT @ adjustment
            rights.append((a @ u).reshape(len(u), sets, count, -1).swapaxes(0, 1))
            a = a.reshape(len(u), sets, count, -1)
            owns.append(_products(a, a).swapaxes(0, 1))
        own, right = np.concatenate(owns, axis=1), np.concatenate(rights, axis=1)
        left = _times_k(right, self.weighted)
        within = own + _products(left, right)
        values, vectors = np.linalg.eigh(within.sum(axis=1))
        exists = values[:, 0] > 1e-10 * np.einsum("sgii->s", own)
        unit = (vectors / np.sqrt(np.where(exists[:, None], values, np.inf))[:, None]).mT[:, None]
        times = np.multiply if count == 1 else np.matmul
        total = _spread(times(times(unit, within), unit.mT)).sum(axis=1)
        total += _between(times(unit, left), times(unit, right))
        return count * (count + 1) / np.where(exists, total, np.nan)


def _times_k(u: Array, weighted: Array | None) -> Array:
    if weighted is None:
        return -u
    p, wp = np.split(u, 2, axis=-1)
    return np.concatenate([(p.reshape(-1, len(weighted)) @ weighted).reshape(p.shape) - wp, -p], -1)


def _between(left: Array, right: Array) -> Array:
    """For each set, the sum of the spreads of left[g] @ right[h]' over the clusters g != h.

    The sum over all pairs needs no loop over them, but a cluster's pair with itself must then be
    taken off. Where a column lies nearly within one cluster, that pair dwarfs all the others, so
    such a cluster is paired with the others one by one. So is every cluster, where that is cheaper.
    """
    sets, clusters, count, size = left.shape
    large = np.einsum("sgij,sgij->sg", abs(left), abs(right)).max(axis=0) > _LARGE * count
    large |= clusters <= 2 * size
    total, others, paired = np.zeros(sets), right.reshape(sets, -1, size), np.flatnonzero(large)
    step = 1 + _CELLS // (sets * clusters * count**2)
    for start in range(0, len(paired), step):
        some = paired[start : start + step]
        blocks = left[:, some].reshape(sets, -1, size) @ others.mT
        spreads = _spread(blocks.reshape(sets, len(some), count, clusters, count).swapaxes(2, 3))
        spreads[:, np.arange(len(some)), some] = 0
        total += spreads.sum(axis=1) @ np.where(large, 1, 2)
    if large.all():
        return total
    _require_room(4 * sets * count * size**2)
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
