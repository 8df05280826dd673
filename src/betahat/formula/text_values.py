"""Which of a formula's text columns hold numbers, dates or Booleans."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from betahat.data.reading.cells import NO_VALUE, VALUE_LIKE, Notation, Typed
from betahat.data.sources.frames import Column
from betahat.data.sources.kinds import NUMBER, is_string, kind_of
from betahat.data.sources.months import YEAR_AND_MONTH, are_months
from betahat.data.sources.source import Source
from betahat.data.sources.text_columns import Cells, cells_of
from betahat.errors import Ambiguous, listing
from betahat.formula.functions.dates import DATES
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
    has_values = words.str.contains(VALUE_LIKE.pattern).any() or are_months(words)
    return len(words) > 0 and not has_values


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
        typed = cells.typed(notation := notations.get(name, Notation()))
        if is_string(typed.values) and _is_time(name, typed.values.drop_nulls(), outline):
            typed = cells.typed(replace(notation, dates=YEAR_AND_MONTH))
            typed = typed._replace(note=f"In '{name}', read each period as its first day.")
        if kind_of(typed.values) == NUMBER and name != weights:
            _refuse_codes(name, cells, outline)
        if not is_string(typed.values):
            found[name] = typed
    return found


def _is_time(name: str, labels: pl.Series, outline: Outline) -> bool:
    """Months such as 2024-01 are labels, unless they could not serve as a factor: where the formula
    takes them for dates, or each has a single row."""
    if not are_months(labels):
        return False
    calls = (node for top in outline.nodes.values() for node in top.walk() if node.args)
    is_dated = any(node.text in DATES and name in node.names() for node in calls)
    return is_dated or labels.is_unique().all()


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
