"""The columns of a fit's terms, in a form where every subset of them is independent."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.rank import Rounding
from betahat.numerics.root import EPSILON
from betahat.numerics.solution import Solution


@dataclass(frozen=True)
class TermColumns:
    """Columns of unit length, and y, with any intercept taken out.

    Each dependence among the columns gets a row of its own, which lifts that combination off
    zero: by far more than rounding error, and by far less than any real column. So a search needs
    no decisions about rank, and a dependent column explains nothing of y, which is zero there.
    """

    x: Array
    y: Array
    starts: Array  # term t has the columns from starts[t] to starts[t + 1]
    lifts: int  # the last rows

    @classmethod
    def of(
        cls, full: Solution, rounding: Rounding, terms: Sequence[Sequence[int]]
    ) -> "TermColumns":
        """`terms` has the places in Z of each term's columns. Together they span the fit."""
        places = np.array([place for term in terms for place in term], int)
        matrix = _exactly_dependent(full, rounding)
        x = matrix[:, places]
        lengths = np.linalg.norm(x, axis=0)
        x /= np.where(lengths > 0, lengths, 1)
        rank = len(full.kept) - full.has_intercept
        if lifts := len(places) - rank:
            _, sizes, directions = np.linalg.svd(x)
            least = sizes[rank - 1] if rank else 1.0
            x = np.vstack([x, (EPSILON * least) ** 0.5 * directions[rank:]])
        starts = np.cumsum([0, *map(len, terms)])
        return cls(x, np.append(matrix[:, -1], np.zeros(lifts)), starts, lifts)

    def of_terms(self, terms: Sequence[int] | Array) -> Array:
        """The places of these terms' columns, in the terms' order."""
        first, widths = self.starts[terms], np.diff(self.starts)[terms]
        return np.arange(widths.sum()) + np.repeat(first - (widths.cumsum() - widths), widths)


def _exactly_dependent(full: Solution, rounding: Rounding) -> Array:
    """The root, with each aliased column just the combination that it nearly is. Its rounding
    error has a share in every other column, which must not pass for a part of the dependence."""
    root, kept, nulls = full.root, full.kept, full.predictor.nulls
    matrix = root.matrix[int(full.has_intercept) :].copy()
    aliased = np.setdiff1d(np.arange(1, len(nulls) - 1), kept)
    floors = rounding.floor(root, aliased, np.arange(len(nulls)), abs(nulls))
    basis, mixes = matrix[:, kept], -nulls[kept]
    needed = abs(mixes) > np.outer(np.linalg.norm(full.inverse, axis=1), floors)
    needed[: full.has_intercept] = False
    for j, mix, parts, floor in zip(aliased, mixes.T, needed.T, floors):
        exact = basis[:, parts] @ mix[parts]
        if np.linalg.norm(exact - matrix[:, j]) > 2 * floor:
            span = np.linalg.qr(basis[:, parts])[0]
            exact = span @ (matrix[:, j] @ span)
        # Of two columns that are nearly alike, it may need either one.
        matrix[:, j] = exact if np.linalg.norm(exact - matrix[:, j]) <= 2 * floor else basis @ mix
    return matrix
