"""Seeded tables: correlated columns of unequal scales and offsets, as raw doubles, by column."""

import json
from typing import NamedTuple

import numpy as np
import polars as pl


class Shape(NamedTuple):
    rows: int
    predictors: int
    active: int = 0  # true non-zero coefficients; 0 for all
    correlation: float = 0.3
    noise: float = 0.5  # as a share of the signal's sd
    extras: bool = False  # weights, text factors, groups, and a column with missing values

    def __str__(self):
        return f"{self.rows:,} × {self.predictors:,}"


def columns(shape, seed=7):
    rng, (n, p, active, rho, noise, extras) = np.random.default_rng(seed), shape
    x = rng.standard_normal((p, n))
    for j in range(1, p):
        x[j] = rho * x[j - 1] + np.sqrt(1 - rho**2) * x[j]
    beta = np.zeros(p)
    beta[rng.choice(p, active or p, replace=False)] = rng.standard_normal(active or p)
    signal = beta @ x
    x *= rng.uniform(0.5, 20, (p, 1))
    x += rng.uniform(-50, 50, (p, 1))
    table = {"y": 3 + signal + noise * signal.std() * rng.standard_normal(n)}
    table |= {f"x{j}": column for j, column in enumerate(x, 1)}
    if extras:
        sizes = {"g": min(20, n // 25), "h": 4, "site": min(1000, n // 5), "a": 500, "b": 50}
        table |= {name: rng.integers(0, size, n) * 1.0 for name, size in sizes.items()}
        table["w"] = rng.uniform(0.2, 3, n)
        table["m"] = np.where(rng.random(n) < 0.05, np.nan, rng.standard_normal(n))
    return table


def write(shape, folder, csv):
    table = columns(shape)
    (folder / "columns.json").write_text(json.dumps(list(table)))
    with (folder / "cells").open("wb") as cells:
        for column in table.values():
            column.tofile(cells)
    if csv:
        frame = pl.DataFrame(table, nan_to_null=True)
        frame.write_csv(folder / "data.csv", float_precision=6)


def write_parquet(shape, folder):
    """A file for each million rows."""
    for part in range(shape.rows // 10**6):
        frame = pl.DataFrame(columns(shape._replace(rows=10**6), part))
        frame.write_parquet(folder / f"{part:03}.parquet")
