"""Factors whose levels each belong to one level of another, as wards do to hospitals."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from betahat.analysis.inference.settings import Setting
from betahat.formula.chunk import Chunk
from betahat.formula.design import Design
from betahat.formula.rows import Rows
from betahat.numerics.block import Array


class Nest(NamedTuple):
    """`cells` has the places among the levels, of the parents and the factor, that occur."""

    parents: list[str]
    cells: pl.DataFrame
    is_implied: bool  # a level's name alone tells which parents it has


def find_nests(rows: Rows, factors: Mapping[str, Setting]) -> dict[str, Nest]:
    """For each nested factor, parents first. It is nested in those that its levels determine, and
    in those that the formula always crosses it with, as `a / b` does, if a cell is empty."""
    names = list(factors)

    def distinct_cells(chunk: Chunk) -> pl.DataFrame:
        places = {name: factors[name].places(chunk, name).astype(np.int32) for name in names}
        return pl.DataFrame(places).filter(pl.min_horizontal(pl.all()) >= 0).unique()

    cells = rows.fold(distinct_cells, lambda a, b: pl.concat([a, b]).unique())
    codes, written = cells.to_numpy(), _written_parents(rows.design, factors)
    implied = {name: [names[j] for j in _determined(codes, i)] for i, name in enumerate(names)}
    # A parent is written more freely, or has fewer levels; of two alike, it is the first.
    order = sorted(names, key=lambda name: (len(written[name]), len(factors[name].levels)))
    nests = {}
    for j, name in enumerate(order):
        if parents := [each for each in order[:j] if each in {*implied[name], *written[name]}]:
            found = cells[[*parents, name]].unique()
            if found.height < found[parents].n_unique() * len(factors[name].levels):
                nests[name] = Nest(parents, found, {*parents} <= {*implied[name]})
    return nests


def _determined(codes: Array, j: int) -> Array:
    """The columns that have one value at each value of column j."""
    others = np.arange(codes.shape[1])
    for part in codes[:200], codes:  # a few rows rule most of them out
        example = np.zeros((part[:, j].max(initial=0) + 1, len(others)), codes.dtype)
        example[part[:, j]] = values = part[:, others]
        others = others[(example[part[:, j]] == values).all(axis=0)]
    return others


def _written_parents(design: Design, factors: Mapping[str, Setting]) -> dict[str, set[str]]:
    """For each factor, those that are in all of its terms and in some other term too."""

    def inside(label: str) -> Iterator[str]:
        return (name for name in {label, *design.nodes[label].names()} if name in factors)

    terms = [{name for label in t.variables for name in inside(label)} for t in design.terms]
    beside = {
        name: set.intersection(*([term for term in terms if name in term] or [set()]))
        for name in factors
    }
    return {name: {p for p in others if name not in beside[p]} for name, others in beside.items()}
