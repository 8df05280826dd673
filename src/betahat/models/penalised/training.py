"""One pass over a penalised fit's rows: to each fold's moments if they are tall, else a matrix."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from operator import add
from typing import Any

import numpy as np

from betahat.errors import BetahatError
from betahat.formula.chunk import Chunk
from betahat.formula.rows import Rows, chunk_rows
from betahat.memory import require_memory
from betahat.models.fit import Fit
from betahat.models.folds import Folds
from betahat.models.linear.least_squares import require_ordinary_sizes
from betahat.numerics.block import Array, Block
from betahat.numerics.moments import Moments
from betahat.numerics.parallel import in_threads, merge_present, merged
from betahat.numerics.penalised.training import Matrix, RowFunction, Summaries

_MOST_PRODUCTS = 10**8  # in all the folds' moments, unless the rows are not in memory


@dataclass(frozen=True)
class SparseRows:
    """A large sparse x, all of it; the places of the rows used; and their response and weights."""

    x: Any
    used: Array
    y: Array
    weights: Array
    stand_in: Rows  # with one column in place of x


@dataclass(frozen=True)
class Training:
    """What a path is solved from."""

    data: Summaries | Matrix
    moments: Moments | None = None  # of all the rows, where `data` is summaries
    sparse: SparseRows | None = None

    def kept(self) -> "Training":
        """Without the folds' moments, which only cross-validation needs."""
        if self.moments is None or not isinstance(self.data, Summaries):
            return self
        return replace(self, data=Summaries([self.moments], self.data.scan))


@np.errstate(all="ignore")  # extreme values are refused afterwards, by name
def summarised(rows: Rows, folds: Folds) -> tuple[dict[str, Any], Training]:
    """The fields that every fit has, and the rows in the form that suits their shape."""
    width, height = len(rows.design.names) - 1, rows.source.height
    if not width:
        raise BetahatError("A penalised fit needs at least one predictor.")
    if height:
        folds.check(height + rows.failing, height)
    products = folds.count * (width + 2) ** 2
    held_and_wide = height and (width > max(height, 50) or products > _MOST_PRODUCTS)
    if width > 5000 or held_and_wide or not _fits_in_memory(8 * products):
        rows, training = _matrix(rows, folds)
    else:
        rows, training = _summaries(rows, folds)
    folds.check(rows.census.read, rows.census.used)
    require_ordinary_sizes(rows.design, np.append(1, training.data.sizes()))
    return Fit.shared_fields(rows), training


def _fits_in_memory(doubles: float) -> bool:
    try:
        require_memory(doubles, "", "")
    except BetahatError:
        return False
    return True


def _summaries(rows: Rows, folds: Folds) -> tuple[Rows, Training]:
    size = chunk_rows(rows.design) * min(folds.count, 4)
    height = rows.source.height or 0
    if height > size:  # an even number of chunks keeps the threads equally busy
        size = ceil(height / (2 * ceil(height / size / 2)))
    # Chunks are read in threads; where there is only one chunk, its folds are.
    each: Any = in_threads if 0 < height <= size else map

    def summarise(chunk: Chunk) -> dict[int, Moments]:
        if folds.count == 1:
            return {0: Moments.of(chunk.block, chunk.weights)}
        ids, weights = folds.of(chunk.rows), chunk.weights
        order = ids.astype(np.min_scalar_type(folds.count)).argsort(kind="stable")
        block, edges = chunk.block.take(order), np.append(0, np.bincount(ids).cumsum())
        present = np.flatnonzero(np.diff(edges)).tolist()

        @np.errstate(all="ignore")
        def moments(fold: int) -> Moments:
            part: Any = slice(edges[fold], edges[fold + 1])
            own = Block(block.dense[part], block.at, tuple(p.take(part) for p in block.sparse))
            return Moments.of(own, None if weights is None else weights[order[part]])

        return dict(zip(present, each(moments, present)))

    rows, found = rows.survey(summarise, _merge_folds, size)
    parts = [found[fold] for fold in sorted(found)]
    return rows, Training(Summaries(parts, partial(_scan, rows)), merged(parts, Moments.merge))


def _merge_folds(a: dict[int, Moments], b: dict[int, Moments]) -> dict[int, Any]:
    return {fold: merge_present(a.get(fold), b.get(fold), Moments.merge) for fold in a | b}


def _scan(rows: Rows, function: RowFunction) -> Array:
    size = max(256, 2**19 // max(len(rows.design.names), 100))  # function makes the rows dense
    return rows.fold(lambda c: function(c.block.to_dense()[:, 1:], c.weights_or_ones), add, size)


def _matrix(rows: Rows, folds: Folds) -> tuple[Rows, Training]:
    rows = replace(rows, source=rows.source.collected())
    stored = len(rows.design.terms) * (rows.source.height or 0)
    require_memory(4 * stored, "Holding the whole design", "Use fewer rows, terms or folds.")
    rows, chunk = rows.survey_as_one()
    z = _as_sparse(chunk.block) if chunk.block.sparse else chunk.block.dense
    if rows.only_chunk:  # the rows keep that chunk, and a Matrix changes what it is given
        z = z.copy()
    return rows, Training(Matrix(z[:, 1:], chunk.weights_or_ones, fold_numbers(folds, chunk)))


def fold_numbers(folds: Folds, chunk: Chunk) -> Array:
    """Each row's fold, counting from 0 those that have rows."""
    return np.unique(folds.of(chunk.rows), return_inverse=True)[1]


def _as_sparse(block: Block) -> Any:
    from scipy import sparse

    parts, places = [sparse.csc_array(block.dense)], [block.at]
    for part in block.sparse:
        values = np.ones(len(block)) if part.values is None else part.values
        shape = len(block), len(part.at) + 1
        parts.append(sparse.csc_array((values, (np.arange(len(block)), part.codes)), shape)[:, :-1])
        places.append(part.at)
    return sparse.hstack(parts, format="csc")[:, np.concatenate(places).argsort()]
