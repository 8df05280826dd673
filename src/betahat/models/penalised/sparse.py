"""A large SciPy sparse x, which is fitted and predicted from without becoming a table."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from betahat.errors import BetahatError, row_name
from betahat.formula.rows import prepare
from betahat.models.fit import Fit
from betahat.models.folds import Folds
from betahat.models.linear.least_squares import require_ordinary_sizes
from betahat.models.penalised.training import SparseRows, Training, fold_numbers
from betahat.models.tables import frame
from betahat.numerics.block import Array
from betahat.numerics.penalised.training import Matrix
from betahat.numerics.penalised.tuning import Path


def is_sparse(x: Any) -> bool:
    return hasattr(x, "tocsr") and x.ndim == 2


def _copy(x: Any) -> tuple[Any, Array]:
    """x in rows of doubles, and a value for each row: NaN or infinite if any in the row is."""
    from scipy import sparse

    if x.dtype.kind not in "fiub":
        raise BetahatError(f"x must hold real numbers, not {x.dtype}.")
    x = sparse.csr_array(x.astype(float))
    x.sum_duplicates()
    flawed = np.where(np.isfinite(x.data), 0, np.abs(x.data))
    return x, sparse.csr_array((flawed, x.indices, x.indptr), x.shape).sum(axis=1)


@np.errstate(all="ignore")
def prepare_sparse(
    x: Any, y: Any, intercept: bool, weights: Any, folds: Folds
) -> tuple[dict[str, Any], Training]:
    """As `summarised`. One column stands in for x while the rows are checked as any others are."""
    from scipy import sparse

    x, flaws = _copy(x)
    rows, chunk = prepare("y ~ x", {"y": y, "x": flaws}, weights=weights).survey_whole()
    folds = folds.matched(rows)
    folds.check(rows.census.read, rows.census.used)
    used = x[chunk.rows].tocsc()
    held = SparseRows(x, chunk.rows, chunk.response, chunk.weights_or_ones, rows)
    xy = sparse.hstack([used, sparse.csc_array(held.y[:, None])], format="csc")
    training = Training(Matrix(xy, held.weights, fold_numbers(folds, chunk)), sparse=held)
    design = prepare(None, None, x=np.zeros((1, x.shape[1])), y=[0], intercept=intercept).design
    design = replace(design, weights=rows.design.weights)
    ranges = np.array([used.min(axis=0).toarray(), used.max(axis=0).toarray()])
    require_ordinary_sizes(design, np.append(1, training.data.sizes()))
    return Fit.shared_fields(rows) | {"design": design, "ranges": ranges, "rows": None}, training


def predict_sparse(new: Any, point: Path, ranges: Array) -> pl.DataFrame:
    """As `Fit.predictions`, from the path of one lambda and the fit's `ranges`."""
    x, flaws = _copy(new)
    low, high = ranges
    if x.shape[1] != len(low):
        raise BetahatError(f"x must have {len(low)} columns, but has shape {x.shape}.")
    if np.isinf(flaws).any():
        raise BetahatError(f"x is infinite in {row_name(int(np.isinf(flaws).argmax()))}.")
    fitted = point.fitted(x) + flaws
    # Count as if every cell were zero, then correct that for the stored ones.
    zero_outside = ((low > 0) | (high < 0)).astype(float)
    x.data = ((x.data < low[x.indices]) | (x.data > high[x.indices])) - zero_outside[x.indices]
    outside = pl.Series(x.sum(axis=1) + zero_outside.sum() + flaws, nan_to_null=True) > 0
    return frame({"fit": fitted, "outside_range": outside})
