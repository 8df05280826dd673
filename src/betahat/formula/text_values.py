"""Which of a formula's text columns hold numbers, dates or Booleans."""

from collections.abc import Mapping, Sequence

import polars as pl

from betahat.data.kinds import NUMBER, is_string, kind_of
from betahat.data.reading.cells import NO_VALUE, VALUE_LIKE, Notation, Typed
from betahat.data.sources.frames import Column
from betahat.data.sources.source import Source
from betahat.data.text_columns import Cells, cells_of
from betahat.errors import Ambiguous, listing
from betahat.formula.meaning import value_columns
from betahat.formula.syntax import name_node
from betahat.formula.terms import Outline


def text_to_examine(outline: Outline, weights: str | None, head: Mapping[str, Column]) -> list[str]:
    """The text columns that the formula uses other than as labels."""
    if not (texts := [name for name, column in head.items() if is_string(column)]):
        return []
    used = {weights, *(name for node in outline.nodes.values() for name in value_columns(node))}
    return [name for name in texts if name in used]


def only_labels(cells: pl.Series) -> bool:
    """Whether there are labels, and nothing like a number, a date or a Boolean."""
    cells = cells.drop_nulls().unique().str.strip_chars()
    words = cells.filter((cells != "") & ~cells.str.to_lowercase().is_in(NO_VALUE))
    return len(words) > 0 and not words.str.contains(VALUE_LIKE.pattern).any()


def values_in_text(
    names: Sequence[str],
    source: Source,
    outline: Outline,
    weights: str | None,
    notations: Mapping[str, Notation],
) -> dict[str, Typed]:
    """Those of these columns that hold numbers, dates or Booleans."""
    found = {}
    for name, cells in cells_of(source, names).items():
        typed = cells.typed(notations.get(name, Notation()))
        if kind_of(typed.values) == NUMBER and name != weights:
            _refuse_codes(name, cells, outline)
        if not is_string(typed.values):
            found[name] = typed
    return found


def _refuse_codes(name: str, cells: Cells, outline: Outline) -> None:
    """A response, or a column that the formula computes with, is meant as numbers."""
    computed = (n for label, n in outline.nodes.items() if n.args or label == outline.response)
    if any(name in value_columns(node) for node in computed) or not cells.may_be_codes():
        return
    label = name_node(name).label
    examples = map(repr, cells.text.drop_nulls().unique(maintain_order=True).head(3))
    raise Ambiguous(
        f"Column '{name}' holds text such as {listing(examples)}, which may be codes or numbers. "
        f"Write factor({label}) for a coefficient for each code, or as.numeric({label}) for one "
        "slope; or convert the column.",
        "formula",
        (f"factor({label})", f"as.numeric({label})"),
    )
