"""The printed summary of `lm_by`, and its notes."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from betahat.display import WIDTH, Heading, Section, Table, aligned, as_text, number
from betahat.errors import count, listing
from betahat.models.by_group.grouped import Grouped

GROUP = "(group)"  # the column of the groups' numbers, in a table that is not yet labelled
MOST_GROUPS, _MOST_TERMS = 30, 30


def estimate_sections(
    grouped: Grouped, coefficients: pl.DataFrame, statistics: pl.DataFrame
) -> list[Section]:
    """A row for each group if that fits; otherwise, how the groups' estimates spread."""
    if statistics.height <= MOST_GROUPS and coefficients["term"].n_unique() <= _MOST_TERMS:
        each = _each_group(grouped, coefficients, statistics)
        if max(map(len, as_text([each]).splitlines())) <= WIDTH:
            return [Heading("Estimates (standard errors)"), each]
    return [Heading("Estimates across the groups; tidy() has each group's"), spread(coefficients)]


def _each_group(grouped: Grouped, coefficients: pl.DataFrame, statistics: pl.DataFrame) -> Table:
    groups = statistics[GROUP]
    columns = [list(map(str, column.to_list())) for column in grouped.labels.table[groups]]
    columns.append([f"{n:,}" for n in statistics["nobs"]])
    header = [*grouped.by.values(), "Rows"]
    for (term,), own in coefficients.group_by("term", maintain_order=True):
        estimates, errors = own["estimate"].to_list(), own["std_error"].to_list()
        both = aligned(estimates + errors, 3)
        pairs = zip(own[GROUP], both, both[len(estimates) :])
        cells = {group: "NA" if a == "NA" else f"{a} ({b})" for group, a, b in pairs}
        columns.append([cells.get(group, "") for group in groups])
        header.append(str(term))
    columns.append(["NA" if v is None else f"{v:.4f}" for v in statistics["r_squared"]])
    return Table([*header, "R-squared"], list(zip(*columns)), range(len(grouped.by)))


def spread(coefficients: pl.DataFrame) -> Table:
    estimate = pl.col("estimate")
    quartiles = (estimate.quantile(q / 4, "linear").alias(str(q)) for q in range(5))
    table = coefficients.group_by("term", maintain_order=True).agg(estimate.count(), *quartiles)
    rows = [[term, f"{groups:,}", *map(number, values)] for term, groups, *values in table.rows()]
    return Table(["", "Groups", "Min", "1Q", "Median", "3Q", "Max"], rows)


def group_notes(
    grouped: Grouped, coefficients: pl.DataFrame, failures: Mapping[int, str], noted: Sequence[int]
) -> list[str]:
    """`noted` are groups whose own fit has a note."""
    rows, labels, design = grouped.rows, grouped.labels, grouped.rows.design
    notes, fitted = rows.all_notes(), coefficients.filter(~pl.col(GROUP).is_in(list(failures)))
    if unlabelled := rows.census.failing - rows.failing:
        notes.append(
            f"{count(unlabelled, 'row')} left out for having no {' or '.join(grouped.by.values())}."
        )
    if design.constants:
        notes.append(
            f"Each group has its own constants for {listing(design.constants)}, so the groups' "
            "coefficients are not on one scale."
        )

    def about(groups: Sequence[int] | pl.Series, what: str) -> None:
        if len(own := np.unique(groups)):
            notes.append(f"In {count(len(own), 'group')} ({labels.listing(own)}), {what}")

    if failures:
        first = next(group for group in labels.order.tolist() if group in failures)
        about(list(failures), f"the model cannot be fitted. {failures[first]}")
    aliased = fitted.filter(pl.col("estimate").is_null())
    terms = listing(aliased["term"].unique(maintain_order=True), 4)
    about(aliased[GROUP], f"a term is aliased or the rows are too few to estimate it: {terms}.")
    exact = fitted.filter((pl.col("std_error") == 0) | (pl.col("df") == 0))[GROUP]
    about(exact, "the model fits every row exactly, so there are no tests.")
    if design.levels and not design.constants:
        whole = len(design.without_instruments().columns)
        about(
            fitted.filter(pl.len().over(GROUP) < whole)[GROUP],
            "a factor lacks some levels. They have no coefficient there, and the group's first "
            "level is its reference.",
        )
    others = np.setdiff1d(noted, [*aliased[GROUP], *exact]).astype(int).tolist()
    about(others, "the fit has notes of its own, which printing that fit shows.")
    return notes
