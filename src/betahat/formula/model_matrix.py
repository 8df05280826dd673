"""`model_matrix`: a formula's design matrix, as a table."""

import polars as pl

from betahat.data.sources.input_table import Data
from betahat.formula.rows import prepare
from betahat.memory import require_memory


def model_matrix(formula: str, data: Data) -> pl.DataFrame:
    """The design matrix X that a fit of this formula would use, as R's `model.matrix` gives it.

    - `formula`: R's formula. The response may be left out, as in `"~ hp + wt"`.
    - `data`: a table, a dict of columns or a path, as for `lm`.

    Returns a table with R's column names. Rows with a missing value are left out, as in a fit.

    >>> bh.model_matrix("~ wt + factor(cyl)", cars).columns
    ['(Intercept)', 'wt', 'factor(cyl)6', 'factor(cyl)8']
    """
    rows, chunk = prepare(formula, data, needs_response=False).survey_whole()
    cells = len(chunk.block) * chunk.block.width
    require_memory(cells, "The model matrix", "Use fewer rows, terms or levels.")
    z = chunk.block.to_dense()
    return pl.DataFrame({rows.design.names[j]: z[:, j] for j in rows.design.columns})
