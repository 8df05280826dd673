"""Rows with their absorbed effects taken out: the "within" transformation."""

from dataclasses import dataclass, replace

import numpy as np

from betahat.formula.chunk import Chunk
from betahat.numerics.block import Array, Block
from betahat.numerics.rank import Rounding
from betahat.numerics.root import EPSILON


@dataclass(frozen=True, eq=False)
class Within:
    """Z is `shift`, plus an effect for each absorbed factor, plus what is left for the fit.

    Arrays follow Z's columns, of which the ones stay as they are.
    """

    shift: Array  # values from the data, so that taking them off a timestamp is exact
    effects: dict[tuple[str, ...], Array]  # by factor: a row for each column of Z after the ones
    df: int = 0  # the rank of the factors' indicators
    cluster_df: int = 0  # what clustered errors count of that: factors nested in clusters are free
    spreads: Array | None = None  # each column's length about its mean, before
    left: Array | None = None  # and after
    confined: tuple[int, ...] = ()  # columns that are zero outside one cluster, or else one row

    def apply(self, chunk: Chunk) -> Chunk:
        """Overwrites the chunk's block. What is taken from y joins the offset, so that fitted
        values are still the whole model's."""
        dense = chunk.block.to_dense()
        columns, response = dense.T, dense[:, -1] + chunk.offset
        for j in np.flatnonzero(self.shift):
            columns[j] -= self.shift[j]
        picked = np.empty(len(dense))
        for factor, effects in self.effects.items():
            codes = chunk.codes[factor].astype(np.intp)
            for column, effect in zip(columns[1:], effects):
                column -= effect.take(codes, out=picked, mode="clip")
        response -= columns[-1]
        return replace(chunk, block=Block(dense, np.arange(len(columns))), offset=response)

    def rounding(self, stored: Rounding) -> Rounding:
        """What is left of a column is judged against the spread that it had before."""
        if self.spreads is None or self.left is None:
            return stored
        before, left = self.spreads, np.maximum(self.left, EPSILON * self.spreads)
        ratios = np.divide(before, left, out=np.ones(len(left)), where=left > 0)
        stored.stored[-1] = max(stored.stored[-1], 64 * EPSILON)  # effects are sums of many rows
        return stored._replace(share=stored.share * ratios[[*range(len(stored.share) - 1), -1]])
