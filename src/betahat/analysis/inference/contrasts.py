"""Combinations of the coefficients, as a table of estimates and tests."""

from collections.abc import Collection, Mapping, Sequence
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


def unused_name(name: str, taken: Collection[str]) -> str:
    """A predictor's name as a result's column: one called `term` becomes `term_`."""
    return unused_name(f"{name}_", taken) if name in taken else name


def labelled(labels: Mapping[str, Any], table: pl.DataFrame) -> pl.DataFrame:
    """The table, after a column for each of the predictors that name its rows."""
    for j, (name, values) in enumerate(labels.items()):
        table = table.clone().insert_column(j, pl.Series(unused_name(name, table.columns), values))
    return table


def groups_of(labels: Mapping[str, Sequence[Any]], count: int) -> list[list[int]]:
    """The rows that have the same labels, in the order of their first."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    for row in range(count):
        groups.setdefault(tuple(column[row] for column in labels.values()), []).append(row)
    return list(groups.values())


def joined(labels: Mapping[str, Sequence[str]]) -> list[str]:
    """Each row's labels as one name, as emmeans writes it."""
    return [" ".join(row) for row in zip(*labels.values())]
