"""Dates as Excel counts them, from 1900, where a fit counts from 1970."""

import numpy as np
import polars as pl

from betahat.analysis.inference.contrasts import estimates
from betahat.data.sources.kinds import DATE
from betahat.errors import listing
from betahat.formula.design import Design
from betahat.formula.functions.dates import EXCEL_1970
from betahat.formula.meaning import unwrapped
from betahat.models.fit import Fit
from betahat.numerics.block import Array

_FIRST_DAY = -25508  # 1 March 1900: before it, Excel's calendar is wrong


def date_columns(design: Design) -> list[str]:
    return [name for name in design.predictors if design.kinds[name] == DATE]


def excel_dates(fit: Fit) -> list[str]:
    """The predictors that are dates which Excel can hold."""
    return [name for name in date_columns(fit.design) if fit.range_of(name)[0] >= _FIRST_DAY]


def for_excels_dates(fit: Fit, table: pl.DataFrame, level: float) -> tuple[pl.DataFrame, list[str]]:
    """A table of the coefficients in which the intercept, and any term that a date multiplies, are
    those for Excel's own dates, where the model allows that; and a note that says which it is."""
    design, dates = fit.design, date_columns(fit.design)
    numeric = [label for label in design.variables if label not in design.levels]
    dated = [label for label in numeric if {*design.nodes[label].names()} & {*dates}]
    plain = [label for label in dated if unwrapped(design.nodes[label]).kind == "name"]
    if not dated or design.absorbed:
        return table, []
    days = f"days since 1 January 1970, which is Excel's date less {EXCEL_1970:,}"
    changes = _changes(design, plain)
    has_tests = fit.inference is None or fit.inference.covariance.has_new_tests
    if not plain or changes is None or not has_tests or fit.predictor.has_aliased:
        return table, [f"Where a term takes {listing(dates)} as a number, that is {days}."]
    names, rows = [design.names[j] for j in changes], np.array(list(changes.values()))
    if fit.inference:
        moved = estimates(fit, names, rows, level)
    else:
        moved = pl.DataFrame({"term": names, "estimate": rows @ fit.predictor.estimates})
    note = f"These coefficients are for {listing(plain)} as Excel's own dates, which count from "
    note += "1900. So the intercept differs from that in the equation, which counts from 1970."
    if plain != dated:
        note += f" Inside any other term, a date is {days}."
    return table.update(moved, on="term", how="full", include_nulls=True), [note]


def _changes(design: Design, dates: list[str]) -> dict[int, Array] | None:
    """For each coefficient that changes, its weights on the old ones. b (d - c) x is b d x - b c x,
    so the model must have each term without its date too."""
    places = {term.variables: (term.start, term.full) for term in design.terms}
    if design.intercept:
        places[()] = 0, ()
    rows: dict[int, Array] = {}

    def row(place: int) -> Array:
        return rows[place] if place in rows else np.eye(1, len(design.names) + 1, place)[0]

    for date in dates:
        for term in (term for term in design.terms if date in term.variables):
            start, full = places.get(tuple(v for v in term.variables if v != date), (0, None))
            if full != term.full:
                return None
            for j in range(term.stop - term.start):
                rows[start + j] = row(start + j) - EXCEL_1970 * row(term.start + j)
    return rows
