"""The rows to predict for, read as the rows that were fitted were."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import polars as pl

from betahat.data.reading.cells import Notation
from betahat.data.sources.frames import Column, Names, as_table, is_named_table, matrix_columns
from betahat.data.sources.input_table import InputTable
from betahat.data.sources.kinds import NUMBER, TEXT, is_like, kind_of, require_kind
from betahat.data.sources.source import Batch, Memory, Source, common_height
from betahat.data.sources.text_columns import as_wanted, cells_of, require_unit, with_values
from betahat.formula.design import Design
from betahat.formula.meaning import require_no_zone


def new_table(design: Design, new: Any, **options: Any) -> InputTable:
    """`new` in any form, with all its columns. `options` are for reading a path."""

    def wanted(names: Sequence[str]) -> bool:
        return Names(names).has_all(design.needed)

    if isinstance(new, str | os.PathLike):
        for notation in design.notations.values():
            if notation.missing is not None:
                options.setdefault("missing", notation.missing)
            if notation.decimal:
                options.setdefault("usual_decimal", notation.decimal)
    elif design.from_arrays and not isinstance(new, Source) and not is_named_table(new):
        given = [name for name in design.kinds if name not in (design.response, design.weights)]
        row = as_table(new, wanted)
        # A row's labels count unless the fit had no names, or they may label one column's values.
        if row is new or (not wanted(list(row)) and (len(given) == 1 or "x1" in given)):
            columns = dict(zip(given, matrix_columns(new, len(given)).values()))
            return InputTable(Memory(columns, common_height(columns)))
    return InputTable(new, wanted, **options)


def new_rows(design: Design, new: Any, also: Sequence[str] = ()) -> Source:
    """The columns that the design needs and the columns in `also`, from `new` in any form.

    A `Memory` is taken to hold values as the design has them, with dates as days.
    """
    table = new_table(design, new)
    needed = design.predictors if at_average_effects(design, new) else design.needed
    own = _own_names(table, [*needed, *also])
    source = table.source(own)
    return source if isinstance(new, Memory) else as_fitted(design, table, own, source)


def with_inputs(
    design: Design, table: InputTable, size: int, also: Sequence[str] = ()
) -> Iterator[tuple[Memory, pl.DataFrame]]:
    """At least one batch to predict for, each with all its columns as they were given."""
    own = _own_names(table, [*design.needed, *also])
    given = {f"(input {j})": name for j, name in enumerate(table.names)}
    source = as_fitted(design, table, own, table.source(own | given))
    batches = source.batches(size)
    first = next(batches, None) or Batch({n: c[:0] for n, c in source.head().items()}, 0, 0)
    for batch in chain([first], batches):
        shown = pl.DataFrame({name: batch.columns[key] for key, name in given.items()})
        yield Memory(batch.columns, batch.height, batch.start), shown


def at_average_effects(design: Design, new: Any) -> bool:
    """Whether `new` is a grid of the library's own making, without the absorbed factors."""
    return isinstance(new, Memory) and not new.columns.keys() >= {*design.needed}


def _own_names(table: InputTable, names: Sequence[str]) -> dict[str, str]:
    find = Names(table.names).find
    return {name: find(name) for name in names}


def as_fitted(design: Design, table: InputTable, own: dict[str, str], source: Source) -> Source:
    """The source with each column in `own` of the kind, and in the unit, that it had in the fit."""
    for name, notation in table.notations(own).items():
        require_unit(name, notation, design.notations.get(name, Notation()))
    head = source.head()
    require_no_zone(design.nodes.values(), head)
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
    return with_values(source, found)


def _refused(name: str, kind: str, column: Column, rows: object) -> Column:
    """A column of the wrong kind passes only where it is empty."""
    return require_kind(column, kind, name)
