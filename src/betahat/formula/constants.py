"""The constants that functions such as `scale` and `poly` take from the data."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from betahat.data.kinds import as_kind
from betahat.data.sources.source import Batch, Source
from betahat.errors import BetahatError, listing, row_name
from betahat.formula.design import Design
from betahat.formula.functions import (
    arguments,
    evaluate,
    width,
)
from betahat.formula.syntax import Node
from betahat.numerics.bases import Recurrence
from betahat.numerics.block import Array
from betahat.numerics.parallel import merge_present
from betahat.numerics.sampling import SAMPLE_ROWS, Sample, quantiles

_BATCH_ROWS = 2**17


def summarise_values(
    nodes: Sequence[Node],
    design: Design,
    source: Source,
    summarise: Callable[[int, Any, Array], Any],
    merge: Callable[[int, Any, Any], Any],
) -> list[Any]:
    """One pass for a summary of each node's values, outside the rows of zero weight."""
    names = {name: None for node in nodes for name in node.names()}
    names |= {design.weights: None} if design.weights else {}

    def summaries(batch: Batch) -> list[Any]:
        columns = {n: as_kind(batch.columns[n], design.kinds[n], n, batch.start) for n in names}
        rows = np.arange(batch.start, batch.start + batch.height)
        if design.weights and not (weighty := np.asarray(columns[design.weights]) != 0).all():
            rows = rows[weighty]
            columns = {name: column[rows - batch.start] for name, column in columns.items()}
        with np.errstate(all="ignore"):
            values = (evaluate(node, columns, design.constants) for node in nodes)
            return [summarise(j, value, rows) for j, value in enumerate(values)]

    def both(a: list[Any], b: list[Any]) -> list[Any]:
        pairs = enumerate(zip(a, b))
        return [merge_present(x, y, lambda x, y, j=j: merge(j, x, y)) for j, (x, y) in pairs]  # type: ignore[misc]

    return source.select(list(names)).fold(summaries, both, _BATCH_ROWS) or [None] * len(nodes)


def learn_constants(
    calls: Sequence[Node], design: Design, source: Source, notes: list[str]
) -> dict[str, Array]:
    inner = [arguments(call)[0][0] for call in calls]
    limit = SAMPLE_ROWS * 10 if source.height is None else None

    def summarise(j: int, values: Array, rows: Array) -> Any:
        if not (finite := np.isfinite(values)).all():
            if len(infinite := rows[np.isinf(values)]):
                raise BetahatError(f"{inner[j].label} is infinite in {row_name(infinite[0])}.")
            values, rows = values[finite], rows[finite]
        if not len(values):
            return None
        if calls[j].text == "ns":
            return Sample.of(rows, values, limit), values.min(), values.max()
        return Recurrence.of(values, width(calls[j]))

    def merge(j: int, a: Any, b: Any) -> Any:
        if calls[j].text == "ns":
            return a[0].merge(b[0]), min(a[1], b[1]), max(a[2], b[2])
        return a.merge(b, width(calls[j]))

    learned = {}
    for call, summary in zip(calls, summarise_values(inner, design, source, summarise, merge)):
        if summary is None:
            raise BetahatError(f"{call.label} has no values to work from.")
        if call.text == "ns":
            learned[call.label] = _knots(call, *summary)
            if not summary[0].complete:
                notes.append(f"The knots of {call.label} are approximate quantiles, of a sample.")
        else:
            learned[call.label] = _from_recurrence(call, summary)
    return learned


def _from_recurrence(call: Node, found: Recurrence) -> Array:
    count, mean = round(found.count), found.origin + found.a[0]
    if call.text == "mean":
        return np.array([mean])
    if call.text == "poly":
        if len(found.b) < width(call):
            raise BetahatError(
                f"{call.label} needs more than {width(call)} distinct values, "
                f"and has {len(found.a)}."
            )
        return found.constants()
    options = {"center": True, "scale": True} | arguments(call)[1]
    center = mean if options["center"] is True else float(options["center"])
    squares = np.sum(found.b**2) + (mean - center) ** 2
    sd = (squares * count / max(count - 1, 1)) ** 0.5
    if call.text == "sd":
        return np.array([sd])
    if options["scale"] is True and sd == 0:
        raise BetahatError(f"{call.label} cannot be computed: its values are all the same.")
    return np.array([center, sd if options["scale"] is True else options["scale"] or 1])


def _knots(call: Node, sample: Sample, low: float, high: float) -> Array:
    options, values = arguments(call)[1], sample.values()
    low, high = sorted(options.get("Boundary.knots", (low, high)))
    values = values[(low <= values) & (values <= high)]
    if "knots" in options or not len(values):
        inner = sorted(np.ravel(options.get("knots", low)))
    else:
        inner = quantiles(values, [j / width(call) for j in range(1, width(call))])
    knots = np.array([low, *inner, high])
    if not (low < knots[1] and knots[-2] < high):
        raise BetahatError(
            f"The knots of {call.label} must lie inside its range, but are {listing(knots)}. "
            "Use a smaller df, or give knots = c(...)."
        )
    return knots
