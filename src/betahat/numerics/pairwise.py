"""Means, standard deviations and correlations of columns that have missing values."""

from dataclasses import dataclass

import numpy as np

from betahat.numerics.block import Array


@dataclass(frozen=True)
class Pairwise:
    """Cell i, j is of the rows that have both columns. Mergeable, as `Moments` are."""

    shift: Array
    count: Array
    delta: Array  # the mean of column i, less its shift
    squares: Array  # of column i, about that mean
    cross: Array

    @classmethod
    def of(cls, columns: Array, gapped: Array) -> "Pairwise":
        """`columns` has one column to a row. Only those at the places `gapped` have NaN."""
        holes, shift = columns[gapped], columns[:, 0].copy()
        present = holes == holes
        shift[gapped] = np.nan_to_num(holes[np.arange(len(holes)), present.argmax(axis=1)])
        x = columns - shift[:, None]
        x[gapped] = np.where(present, x[gapped], 0)
        cross, ones = np.dot(x, x.T), present.astype(float)
        # Beside a column without gaps, a column keeps all of its own rows.
        count, sums, squares = np.empty((3, *cross.shape))
        count[:], sums[:] = x.shape[1], x.sum(axis=1, keepdims=True)
        squares[:] = cross.diagonal()[:, None]
        if len(gapped):
            count[:, gapped] = ones.sum(axis=1)
            count[gapped] = count[:, gapped].T
            count[np.ix_(gapped, gapped)] = np.dot(ones, ones.T)
            sums[:, gapped] = np.dot(x, ones.T)
            squares[:, gapped] = np.dot(np.square(x, out=x), ones.T)
        delta = sums / np.maximum(count, 1)
        return cls(shift, count, delta, squares - sums * delta, cross - sums * delta.T)

    def merge(self, other: "Pairwise") -> "Pairwise":
        count = self.count + other.count
        shift = np.where(self.count.diagonal() > 0, self.shift, other.shift)
        gap = (other.shift - shift)[:, None] + (other.delta - self.delta)
        step = gap * other.count / np.maximum(count, 1)
        squares = self.squares + other.squares + self.count * gap * step
        cross = self.cross + other.cross + self.count * gap * step.T
        return Pairwise(shift, count, self.delta + step, squares, cross)

    def mean(self) -> Array:
        return np.where(self.count.diagonal() > 0, self.shift + self.delta.diagonal(), np.nan)

    def sd(self) -> Array:
        count = self.count.diagonal()
        return np.sqrt(abs(self.squares.diagonal()) / np.where(count > 1, count - 1, np.nan))

    def correlations(self) -> Array:
        real = self.squares > 1e-13 * self.count * self.delta**2
        lengths = np.sqrt(np.where(real, self.squares, np.nan))
        return np.clip(self.cross / lengths / lengths.T, -1, 1)
