"""The rows to predict for, read as the rows that were fitted were."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from betahat.data.kinds import NUMBER, TEXT, is_like, kind_of, require_kind
from betahat.data.reading.cells import Notation
from betahat.data.sources.frames import Column, Names, is_named_table, matrix_columns
from betahat.data.sources.input_table import InputTable
from betahat.data.sources.source import Memory, Source, common_height
from betahat.data.text_columns import as_wanted, cells_of, require_unit, with_values
from betahat.formula.design import Design
from betahat.formula.stored_values import with_decimal_levels


def new_table(design: Design, new: Any, **options: Any) -> InputTable:
    """`new` in any form, with all its columns. `options` are for reading a path."""

    def wanted(names: Sequence[str]) -> bool:
        return Names(names).has_all(design.predictors)

    if isinstance(new, str | os.PathLike):
        for notation in design.notations.values():
            if notation.missing is not None:
                options.setdefault("missing", notation.missing)
    elif design.from_arrays and not isinstance(new, Source) and not is_named_table(new, wanted):
        given = [name for name in design.kinds if name not in (design.response, design.weights)]
        columns = dict(zip(given, matrix_columns(new, len(given)).values()))
        return InputTable(Memory(columns, common_height(columns)))
    return InputTable(new, wanted, **options)


def new_rows(design: Design, new: Any, also: Sequence[str] = ()) -> Source:
    """The design's predictors, and the columns in `also`. `new` may come from `new_table`.

    A `Memory` is taken to hold values as the design has them, with dates as days.
    """
    table = new if isinstance(new, InputTable) else new_table(design, new)
    find = Names(table.names).find
    own = {name: find(name) for name in (*design.predictors, *also)}
    source = table.source(own)
    if isinstance(new, Memory):
        return source
    head = source.head()
    unlike = [n for n in own if design.kinds[n] != TEXT and not is_like(head[n], design.kinds[n])]
    texts = [name for name in unlike if kind_of(head[name]) == TEXT]
    others = {
        name: partial(_refused, name, design.kinds[name]) for name in unlike if name not in texts
    }
    source = source.converted(others)
    found = {}
    for name, cells in cells_of(source, texts).items():
        kind, usual = design.kinds[name], design.notations.get(name, Notation())
        typed = cells.typed(replace(usual, unit=usual.unit or "") if kind == NUMBER else usual)
        require_unit(name, typed.notation, usual)
        found[name] = typed._replace(values=as_wanted(typed.values, kind, name))
    return with_decimal_levels(with_values(source, found), head, design.nodes.values())


def _refused(name: str, kind: str, column: Column, start: int) -> Column:
    """A column of the wrong kind passes only where it is empty."""
    return require_kind(column, kind, name)
