"""`model_matrix`: a formula's design matrix, as a table."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from operator import add

import numpy as np
import polars as pl

from betahat.data.sources.input_table import Data
from betahat.formula.rows import prepare
from betahat.memory import require_memory
from betahat.numerics.block import Array, Block
from betahat.numerics.parallel import in_threads


def model_matrix(formula: str, data: Data, *, where: str | None = None) -> pl.DataFrame:
    """The design matrix X that a fit of this formula would use, as R's `model.matrix` gives it.

    - `formula`: R's formula. The response may be left out, as in `"~ hp + wt"`.
    - `data`: a table, a dict of columns or a path, as for `lm`.
    - `where`: a condition on the rows, as for `lm`.

    Returns a table with R's column names. Rows with a missing value are left out, as in a fit.

    >>> bh.model_matrix("~ wt + factor(cyl)", cars).columns
    ['(Intercept)', 'wt', 'factor(cyl)6', 'factor(cyl)8']
    """
    rows = prepare(formula, data, needs_response=False, where=where)
    rows = replace(rows, source=rows.source.collected())
    cells = (rows.source.height or 0) * len(rows.design.names)
    require_memory(2 * cells, "The model matrix", "Use fewer rows, terms or levels.")
    rows, blocks = rows.survey(lambda chunk: [chunk.block], add)
    z = blocks[0].to_dense() if len(blocks) == 1 else _stacked(blocks)
    design = rows.design
    x = z[:, design.columns.start : design.columns.stop]
    return pl.from_numpy(x, design.names[design.columns.start :], orient="row")


def _stacked(blocks: Sequence[Block]) -> Array:
    starts = [0, *accumulate(map(len, blocks))]
    z = np.empty((starts[-1], blocks[0].width), order="F")

    def fill(j: int) -> None:
        z[starts[j] : starts[j + 1]] = blocks[j].to_dense()

    list(in_threads(fill, range(len(blocks))))
    return z
