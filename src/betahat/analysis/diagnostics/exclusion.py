"""A `where` condition that leaves out given rows, by their labels or their values."""

from collections.abc import Sequence
from operator import add, or_
from typing import Any

import numpy as np
import polars as pl

from betahat.analysis.wording.numbers import day
from betahat.data.sources.kinds import DATE, TEXT
from betahat.formula.chunk import Chunk
from betahat.formula.syntax import name_node
from betahat.models.fit import Fit
from betahat.numerics.block import Array


def condition_without(fit: Fit, places: Sequence[int]) -> str:
    """With any condition that the fit already has."""
    rows = fit.require_rows("check()")
    if (labels := rows.own_labels(places)) is None:
        conditions = _by_values(fit, places)
    else:
        conditions = [_differs(labels.name, label, TEXT) for label in labels.cast(pl.String)]
    return " & ".join(dict.fromkeys([f"({rows.where})", *conditions] if rows.where else conditions))


def _by_values(fit: Fit, places: Sequence[int]) -> list[str]:
    """Each row is known by as few of the model's columns as tell it from the others, the response
    first. A row that is the same in all of them goes with it."""
    design, rows = fit.design, fit.require_rows("check()").in_order()
    names = list(dict.fromkeys([*design.nodes[str(design.response)].names(), *design.predictors]))

    def values(chunk: Chunk) -> dict[int, dict[str, Any]]:
        found = {}
        for j in np.flatnonzero(np.isin(chunk.rows, places)).tolist():
            row = {name: chunk.among_kept(chunk.columns[name])[j] for name in names}
            found[int(chunk.rows[j])] = {k: v for k, v in row.items() if v is not None and v == v}
        return found

    targets = list(rows.fold(values, or_).values())

    def matches(chunk: Chunk) -> Array:
        """For each target, the rows that agree with it in the first column, the first two..."""
        counts = np.zeros((len(targets), len(names)), int)
        for i, target in enumerate(targets):
            left = np.arange(len(chunk.block))
            for j, (name, value) in enumerate(target.items()):
                x = pl.Series(chunk.among_kept(chunk.columns[name])[left], nan_to_null=True)
                left = left[(x == value).fill_null(True).to_numpy()]
                counts[i, j] = len(left)
                if not len(left):
                    break
        return counts

    conditions = []
    for target, counts in zip(targets, rows.fold(matches, add).tolist()):
        needed = counts.index(counts[len(target) - 1]) + 1
        tests = [_differs(k, v, design.kinds[k]) for k, v in list(target.items())[:needed]]
        conditions.append(tests[0] if needed == 1 else f"({' | '.join(tests)})")
    return conditions


def _differs(name: str, value: Any, kind: str) -> str:
    column = name_node(name).label
    if kind == TEXT:
        return '{} != "{}"'.format(column, value.replace("\\", "\\\\").replace('"', '\\"'))
    if kind == DATE and value % 1 == 0:
        return f'{column} != "{day(value)}"'
    column = f"as.numeric({column})" if kind == DATE else column
    number = repr(float(value))  # a long run of digits alone would be refused, as an ID
    return f"{column} != {number.removesuffix('.0') if abs(value) < 1e15 else number}"
