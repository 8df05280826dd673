"""A model among a fit's terms that changes by one term at a time, and what each change would do."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from betahat.numerics.block import Array
from betahat.numerics.root import invert
from betahat.numerics.selection.columns import TermColumns

_SPARE_PROBES = 8
_IN_LIFTS = 0.03  # so many random probes all but surely show more of a direction that lies there


class Stepwise:
    """`vectors` has a row for each column, then y, then some random probes among the lifts.
    Reflections keep the chosen columns triangular in the first `size` coordinates, so no error
    builds up from step to step."""

    def __init__(self, columns: TermColumns, chosen: Sequence[int]) -> None:
        length, self.y = columns.x.shape
        self.columns, self.widths = columns, np.diff(columns.starts)
        count = min(self.widths.max(), columns.lifts) + _SPARE_PROBES if columns.lifts else 0
        probes = np.random.default_rng(0).normal(size=(count, length))
        probes[:, : length - columns.lifts] = 0
        self.vectors = np.asfortranarray(np.vstack([columns.x.T, columns.y, probes]))
        self.inverse = np.zeros((self.y, self.y))  # of the triangle, in its top left corner
        self.order = np.zeros(0, int)  # the chosen terms, as the triangle has them
        self._arrange(0, np.array(chosen, int), length)

    @property
    def size(self) -> int:
        return int(self.widths[self.order].sum())

    @property
    def rss(self) -> float:
        residual = self.vectors[self.y, self.size :]
        return float(residual @ residual)

    def changes(self, terms: Array) -> tuple[Array, Array]:
        """In the residual sum and in the rank, from dropping or adding each of these terms."""
        size, rss, rank = self.size, np.zeros(len(terms)), np.zeros(len(terms))
        starts = np.full(len(self.widths), -1)
        starts[self.order] = self.widths[self.order].cumsum() - self.widths[self.order]
        chosen, widths, rest = starts[terms] >= 0, self.widths[terms], self.vectors[self.y :]
        for sign, side, vectors, first, targets in (
            (1, chosen, self.inverse[:size, :size], starts, rest[:, :size]),
            (-1, ~chosen, self.vectors[: self.y, size:], self.columns.starts, rest[:, size:]),
        ):
            for width in np.unique(widths[side]):
                alike = side & (widths == width)
                along = _along(vectors, first[terms[alike]], width, targets)
                rss[alike] = sign * np.sum(along[..., 0] ** 2, axis=1)
                rank[alike] = -sign * (width - _among_lifts(along[..., 1:]))
        return rss, rank

    def add(self, term: int) -> None:
        self._arrange(len(self.order), np.array([term]), self.vectors.shape[1])

    def drop(self, term: int, scores: Array) -> None:
        """Dropping is quick near the triangle's end, so terms of low score are moved there."""
        place = int(np.argmax(self.order == term))
        later = self.order[place + 1 :]
        self._arrange(place, later[np.lexsort((later, -scores[later]))], self.size)

    def _arrange(self, place: int, terms: Array, stop: int) -> None:
        """Make these the terms from `place` on. Their coordinates are zero from `stop` on."""
        self.order = self.order[:place]
        first, own = self.size, self.columns.of_terms(terms)
        self.order = np.append(self.order, terms)
        if not len(own):
            return
        end, vectors = first + len(own), self.vectors
        reflections, factors, *_ = lapack.dgeqrf(vectors[own, first:stop].T, 64 * len(own))
        vectors[:, first:stop] = lapack.dormqr(
            "R", "N", reflections, factors, vectors[:, first:stop], 64 * len(vectors) + 4160, True
        )[0]
        corner = invert(np.triu(reflections[: len(own)]))
        vectors[own, first:] = 0
        vectors[own, first:end] = np.triu(reflections[: len(own)]).T
        self.inverse[first:end, first:end] = corner
        self.inverse[:first, first:end] = (
            -(self.inverse[:first, :first] @ vectors[own, :first].T) @ corner
        )


def _along(vectors: Array, starts: Array, width: int, targets: Array) -> Array:
    """The targets' coordinates in the span of `width` vectors, from each of the starts."""
    if width == 1:  # all the vectors at once, which is quicker than picking some
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors)[starts, None])
        return ((vectors @ targets.T)[starts] / lengths)[:, None]
    bases = np.linalg.qr(vectors[starts[:, None] + np.arange(width)].mT)[0]
    return bases.mT @ targets.T


def _among_lifts(probes: Array) -> Array:
    """How many of each term's directions lie there, as those of its dependent columns do."""
    sizes = np.linalg.norm(probes, axis=2) if probes.shape[1] == 1 else np.linalg.svdvals(probes)
    return np.sum(sizes > _IN_LIFTS, axis=1)
