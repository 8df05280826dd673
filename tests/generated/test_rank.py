"""Designs made to mislead the choice of columns, in memory and in pieces."""

from dataclasses import replace

import numpy as np
import polars as pl

from . import questions
from .agreement import require
from .cases import generated
from .formulas import Formula, additive
from .tables import pick

LAYOUT = Formula(
    "y ~ a * b * c", (("a",), ("b",), ("c",), ("a", "b"), ("a", "c"), ("b", "c"), ("a", "b", "c"))
)


def compare(case):
    require(case.covariance and case.twin.rank < len(case.design.names))
    pieces = pl.concat(piece.lazy() for piece in case.table.iter_slices(1 + len(case.table) // 5))
    fit = case.fit(pick(case.rng, case.table, case.table, pieces))
    questions.tidy(case, fit)
    questions.glance(case, fit)


@generated(0.05, errors=["classical", "HC1"], formula=LAYOUT)
def test_a_layout_with_empty_cells(case):
    compare(case)


def tangled_columns(rng, n, count):
    """Each is new, or a mixture of earlier ones: exact, or off by a little or in one row."""
    columns = [rng.normal(size=n)]
    while len(columns) < count:
        chosen = rng.integers(len(columns), size=pick(rng, 1, 2, 3, 10))
        multiples = pick(rng, rng.choice([-1, 1], len(chosen)), rng.normal(size=len(chosen)))
        mixture = multiples @ np.array(columns)[chosen] + pick(rng, 0, 0, 1, 1000)
        little = 10 ** rng.uniform(-5.5, -1) * mixture.std()
        new = pick(rng, rng.normal(size=n), 1.0 * (rng.random(n) < 0.2))
        one_row = np.arange(n) == rng.integers(n)
        columns.append(
            pick(
                rng, new, new, mixture, mixture, mixture + little * new, mixture + little * one_row
            )
        )
    return [column * 10.0 ** pick(rng, 0, 0, -6, 6) for column in columns]


@generated(0.1, errors=["classical", "HC1"], formula=additive("x"))
def test_tangled_columns(case):
    rng, n = case.rng, case.table.height
    columns = tangled_columns(rng, n, pick(rng, 4, 8, 16, 40))
    named = {f"v{j}": columns[j] for j in pick(rng, np.arange, rng.permutation)(len(columns))}
    y = rng.normal(size=n) + pick(rng, 0, 1, 1000) * columns[0] / columns[0].std()
    formula = additive(*named, *pick(rng, [], [], ["m"]), intercept=rng.random() < 0.8)
    compare(replace(case, table=case.table.with_columns(**named, y=y), formula=formula))
