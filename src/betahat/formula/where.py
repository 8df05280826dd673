"""`where=`: the rows that meet a condition, as a source that keeps their places in the input."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np

from betahat.data.sources.input_table import InputTable
from betahat.data.sources.source import Batch, Conversions, Converted, Filtered, Memory, Source
from betahat.errors import BetahatError, count
from betahat.formula.conditions import row_condition
from betahat.numerics.block import Array

_BATCH_ROWS = 2**17


class Chosen(NamedTuple):
    source: Source
    failing: int = 0  # rows that do not meet the condition
    notes: tuple[str, ...] = ()


def chosen_rows(
    table: InputTable, where: str | None, columns: Mapping[str, str], extra: Mapping[str, Any] = {}
) -> Chosen:
    """`table.source(columns, extra)`, with only the rows where the condition holds."""
    source = table.source(columns, extra)
    if where is None:
        return Chosen(source)
    condition = row_condition(where, table)
    holds = replace(condition, source=Source()).holds  # which sends no data to a cluster
    if isinstance(source, Memory):
        pieces = condition.source.fold(lambda batch: [holds(batch)], add, _BATCH_ROWS)
        if len(keep := np.concatenate(pieces or [np.zeros(0, bool)])) != source.height:
            raise BetahatError("The condition's columns must be as long as the others.")
        source, kept, read = source.filtered(keep), int(keep.sum()), len(keep)
    else:
        tested = {f"(where) {name}": name for name in condition.columns}
        conversions = (
            condition.source.conversions if isinstance(condition.source, Converted) else {}
        )
        meets = partial(_meets, holds, tested, conversions)
        both = {**columns, **{key: condition.columns[name] for key, name in tested.items()}}
        source = Filtered(table.source(both), meets, tuple(tested))
        counts = condition.source.fold(
            lambda batch: np.array([holds(batch).sum(), batch.height]), add, _BATCH_ROWS
        )
        kept, read = (0, 0) if counts is None else counts.tolist()
    if not kept:
        raise BetahatError(f"None of the {count(read, 'row')} meets the condition {where}.")
    return Chosen(source, read - kept, (f"Kept {kept:,} of {count(read, 'row')}, where {where}.",))


def _meets(
    holds: Callable[[Batch], Array],
    tested: Mapping[str, str],
    conversions: Conversions,
    batch: Batch,
) -> Array:
    """The condition reads its own copies of the columns, whose text it may take another way."""
    own = {name: batch.columns[key] for key, name in tested.items()}
    return holds(replace(batch, columns=own).converted(conversions))
