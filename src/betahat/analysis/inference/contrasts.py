"""Combinations of the coefficients, as a table of estimates and tests."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from betahat.models.fit import Fit
from betahat.models.tables import coefficient_table
from betahat.numerics.block import Array


def estimates(
    fit: Fit, names: Sequence[str], rows: Array, level: float, sizes: Any = 1.0
) -> pl.DataFrame:
    """`rows` and `sizes` are as `Inference.contrasts` takes them."""
    return coefficient_table(names, *fit.require_inference("This").contrasts(rows, sizes), level)
