"""The differences between all the pairs of some estimates, with allowance for their number."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from betahat.errors import require_choice
from betahat.memory import require_memory
from betahat.models.tables import coefficient_table, frame
from betahat.numerics.block import Array
from betahat.numerics.inference import Inference
from betahat.numerics.studentized_range import tukey_critical, tukey_p

Adjust = Literal["tukey"] | None
_CANCELLED = 1e-4  # a variance that is less of its parts than this has lost too many digits


def pairwise_differences(
    inference: Inference,
    names: Sequence[str],
    rows: Array,
    level: float,
    adjust: Adjust,
    size: float = 1.0,
) -> pl.DataFrame:
    """Each row less each earlier one. `rows` and `size` are as `Inference.contrasts` takes them."""
    require_choice("adjust", adjust, (None, "tukey"))
    require_memory(25 * len(rows) ** 2, "All the pairs", "Choose some levels with at=.")
    first, second = np.triu_indices(len(rows), 1)
    estimates, errors, df = _differences(inference, rows, first, second, size)
    labels = [f"{names[j]} - {names[i]}" for i, j in zip(first.tolist(), second.tolist())]
    table = coefficient_table(labels, estimates, errors, df, level)
    known = ~np.isnan(estimates)
    family = len(np.union1d(first[known], second[known]))
    more = {
        "p_holm": _holm(table["p_value"].to_numpy()),
        "p_tukey": tukey_p(table["statistic"].to_numpy(), family, df),
    }
    if adjust:
        half = tukey_critical(level, family, df) * errors
        more |= {"conf_low": estimates - half, "conf_high": estimates + half}
    return table.with_columns(frame(more))


def _differences(
    inference: Inference, rows: Array, first: Array, second: Array, size: float
) -> tuple[Array, Array, Array | float]:
    """Most follow from the covariance of the rows' gaps from one of them, at a cost that does not
    grow with the model. The others are computed one by one."""
    covariance = inference.covariance
    estimates, errors = np.full((2, len(first)), np.nan)
    df: Array | float = np.full(len(first), np.nan)
    if covariance.clusters is None:  # otherwise each pair has its own degrees of freedom
        own_errors = inference.contrasts(rows, size)[1]
        gaps = rows - rows[np.nan_to_num(own_errors, nan=np.inf).argmin()]
        from_one, gap_errors, df = inference.contrasts(gaps, size)
        whitened = inference.whitened(np.where(gap_errors[:, None] > 0, gaps, 0))
        meat = covariance.meat
        shared = (whitened * covariance.variance if meat is None else whitened @ meat) @ whitened.T
        parts = gap_errors[first] ** 2 + gap_errors[second] ** 2
        variances = parts - 2 * shared[first, second]
        estimates = from_one[second] - from_one[first]
        errors = np.sqrt(np.where(variances > _CANCELLED * parts, variances, np.nan))
    left = np.flatnonzero(np.isnan(errors))
    for pairs in np.array_split(left, 1 + len(left) * rows.shape[1] // 2**20) if len(left) else ():
        found = inference.contrasts(rows[second[pairs]] - rows[first[pairs]], size)
        estimates[pairs], errors[pairs] = found[:2]
        if isinstance(df, np.ndarray):
            df[pairs] = found[2]
    return estimates, errors, df


def _holm(p: Array) -> Array:
    """Holm (1979)."""
    order, adjusted = p.argsort(), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * (np.isfinite(p).sum() - np.arange(len(p))))
    return adjusted.clip(max=1)
