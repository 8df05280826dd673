"""A fit's estimates in draws of its rows with replacement.

A draw is a count for each unit, a row or a cluster, and acts as weights. It is solved on the
fit's whitened columns and residuals, where the cross-products are near the identity, so that
solving from them loses nothing.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag, lapack

from betahat.numerics.block import Array, Block, Projection
from betahat.numerics.columns import Dense
from betahat.numerics.parallel import in_threads, one_blas_thread
from betahat.numerics.quantile import QuantileFitter
from betahat.numerics.root import EPSILON, invert, triangle
from betahat.numerics.solution import Whitening

_TILE = 2048  # units whose counts and products stay in the cache
_WEAK = 1e-5  # a direction with less of its weight in a draw is measured again on the rows
_MOST_PAIRED = 40  # columns; past this, each draw's own cross-products are quicker
_UNSEEN = 1e-6  # of a coefficient's contrast: more, in a direction that is lost, is not rounding


def batch_size(units: int) -> int:
    """How many draws are made together. Like all else in a draw, it ignores the threads."""
    return min(max(2**25 // units, 8), 64)


def draw_counts(seed: int, batch: int, units: int) -> Array:
    """How often each unit is drawn, in each draw of a batch."""
    random, size = np.random.default_rng([seed, batch]), batch_size(units)
    edges = np.append(np.arange(0, units, _TILE), units)
    widths, counts = np.diff(edges), np.empty((size, units), np.uint8)
    # Sharing the picks among tiles first gives the same distribution, with no miss of the cache.
    for start, width, shares in zip(
        edges, widths, random.multinomial(units, widths / units, size).T
    ):
        picks = np.repeat(np.arange(size) * width, shares)
        picks += random.integers(width, size=len(picks), dtype=np.uint16)
        counts[:, start : start + width] = np.bincount(picks, None, size * width).reshape(size, -1)
    return counts


@dataclass(frozen=True)
class Resampler:
    """`rows` are [whitened X, residual]. `quantile` is None for least squares."""

    whitening: Whitening
    rows: Projection
    weights: Array | None
    clusters: Array | None  # each row's, numbered from zero
    quantile: float | None

    @classmethod
    def of(
        cls,
        whitening: Whitening,
        centred: Block,
        residuals: Array,
        weights: Array | None,
        clusters: Array | None,
        quantile: float | None,
    ) -> "Resampler":
        matrix = block_diag(whitening.widened(whitening.inverse), 1)
        rows = Projection(centred.extended(residuals[:, None]), matrix)
        return cls(whitening, rows, weights, clusters, quantile)

    @cached_property
    def units(self) -> int:
        return len(self.rows.block) if self.clusters is None else int(self.clusters.max()) + 1

    def changes(self, draws: int, seed: int) -> Iterator[Array]:
        """In batches: how far each draw moves each kept coefficient; NaN where it cannot tell."""
        size = batch_size(self.units)

        def solve(batch: int) -> Array:
            counts = draw_counts(seed, batch, self.units)[: draws - batch * size]
            if self.quantile is not None:
                return np.array([self._quantile_change(each, self.quantile) for each in counts])
            if self._can_pair:
                return self._least_squares_changes(self._paired_grams(counts), counts)
            return np.array([self._least_squares_change(self._gram(each), each) for each in counts])

        with one_blas_thread():
            # Short calls hold the GIL, and threads would only wait for it.
            is_long = self.rows.block.dense.size > (10_000 if self.quantile is None else 50_000)
            each: Callable = in_threads if is_long else map
            yield from each(solve, range(-(-draws // size)))

    def _row_counts(self, counts: Array) -> Array:
        return (counts if self.clusters is None else counts[self.clusters]).astype(float)

    def _row_weights(self, counts: Array) -> Array:
        return self._row_counts(counts) * (1 if self.weights is None else self.weights)

    def _gram(self, counts: Array) -> Array:
        return self.rows.gram(self._row_weights(counts))

    @cached_property
    def _pairs(self) -> tuple[Array, Array]:
        first, second = np.triu_indices(self.rows.matrix.shape[1])
        return first, second

    @property
    def _can_pair(self) -> bool:
        """Whether all the draws of a batch can come from one product of counts and pairs."""
        width, height = self.rows.matrix.shape[1], len(self.rows.block)
        if self.clusters is None:
            return width <= _MOST_PAIRED
        return (self.units + batch_size(self.units)) * width**2 <= max(height * width, 2**23)

    @cached_property
    def _cluster_products(self) -> Array:
        """By a loop over the pairs or over the clusters, whichever are fewer."""
        assert self.clusters is not None
        clusters, weights = self.clusters, self.weights
        if self.units > len(self._pairs[0]) and self.rows.matrix.shape[1] <= _MOST_PAIRED:
            products = (x for some in self._row_products(slice(None)) for x in some)
            return np.array([np.bincount(clusters, x) for x in products]).T
        sums = []
        for rows in np.split(clusters.argsort(kind="stable"), np.bincount(clusters).cumsum()[:-1]):
            own = Projection(self.rows.block.take(rows), self.rows.matrix)
            sums.append(own.gram(None if weights is None else weights[rows])[self._pairs])
        return np.array(sums)

    def _row_products(self, rows: slice) -> Iterator[Array]:
        """For each column, its weighted products with itself and the later ones."""
        columns = self.rows.rows[rows].T
        weighted = columns if self.weights is None else columns * self.weights[rows]
        return (weighted[j] * columns[j:] for j in range(len(columns)))

    def _products(self, units: slice) -> Array:
        """For each of these units, the weighted product of each pair of columns."""
        if self.clusters is not None:
            return self._cluster_products[units]
        return np.concatenate([*self._row_products(units)]).T

    def _paired_grams(self, counts: Array) -> Array:
        tiles = (slice(start, start + _TILE) for start in range(0, self.units, _TILE))
        sums = sum(np.dot(counts[:, tile].astype(float), self._products(tile)) for tile in tiles)
        (first, second), width = self._pairs, self.rows.matrix.shape[1]
        grams = np.empty((len(counts), width, width))
        grams[:, first, second] = grams[:, second, first] = sums
        return grams

    def _least_squares_changes(self, grams: Array, counts: Array) -> Array:
        """Those with no weak direction are solved together."""
        clear = np.linalg.eigvalsh(grams[:, :-1, :-1])[:, 0] > _WEAK
        changes = np.empty((len(grams), grams.shape[1] - 1))
        solved = np.linalg.solve(grams[clear, :-1, :-1], grams[clear, :-1, -1:])
        changes[clear] = (self.whitening.whitened_coefficients @ solved)[:, :, 0]
        for j in np.flatnonzero(~clear):
            changes[j] = self._least_squares_change(grams[j], counts[j])
        return changes

    def _least_squares_change(self, gram: Array, counts: Array) -> Array:
        basis, lost = self._basis(gram[:-1, :-1], lambda: self._row_weights(counts))
        return self._in_coefficients(basis @ (gram[-1, :-1] @ basis), lost)

    def _quantile_change(self, counts: Array, quantile: float) -> Array:
        """A row that is drawn twice has the loss of that row doubled."""
        counts = self._row_counts(counts)
        drawn = np.flatnonzero(counts)
        rows = self.rows.rows[drawn] * counts[drawn, None]
        x, y = rows[:, :-1], rows[:, -1]
        basis, lost = self._basis(x.T @ x, lambda: counts**2)
        if not basis.size or not y.any():
            return self._in_coefficients(np.zeros(len(basis)), lost)
        q = (basis.T @ x.T).T
        through = QuantileFitter(Dense(q), y).solve(quantile).basis
        return self._in_coefficients(basis @ np.linalg.solve(q[through], y[through]), lost)

    def _basis(self, gram: Array, weights: Callable[[], Array]) -> tuple[Array, Array]:
        """Combinations of the whitened columns that are orthonormal in a draw, and those that
        vanish in it. The cross-products cannot tell a weak direction from one that is lost."""
        if not lapack.dpotrf(gram - _WEAK * np.eye(len(gram)))[1]:
            return invert(lapack.dpotrf(gram)[0]), gram[:, :0]
        values, vectors = np.linalg.eigh(gram)
        count = np.count_nonzero(values < 2 * _WEAK)
        weak, strong = vectors[:, :count], vectors[:, count:] / np.sqrt(values[count:])
        columns = (
            self.rows.block.times(self.rows.matrix[:, :-1] @ weak) * np.sqrt(weights())[:, None]
        )
        if np.linalg.norm(columns) <= self._rounding:
            return strong, weak
        _, sizes, turns = np.linalg.svd(triangle(columns))
        weak, sizes = weak @ turns.T, sizes[sizes > self._rounding]
        return np.hstack([strong, weak[:, : len(sizes)] / sizes]), weak[:, len(sizes) :]

    @cached_property
    def _rounding(self) -> float:
        """How long a whitened column that vanishes may seem."""
        whitening = self.whitening
        lengths = np.linalg.norm(whitening.root.matrix[:, whitening.kept], axis=0)
        return max(1e-9, 30 * EPSILON * (lengths @ abs(whitening.inverse)).max())

    def _in_coefficients(self, change: Array, lost: Array) -> Array:
        contrasts = self.whitening.whitened_coefficients
        moved = contrasts @ change
        if lost.size:
            exposure = np.linalg.norm(contrasts @ lost, axis=1)
            moved[exposure > _UNSEEN * np.linalg.norm(contrasts, axis=1)] = np.nan
        return moved
