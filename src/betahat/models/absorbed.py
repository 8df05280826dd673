"""The part of a fit that its absorbed factors make."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from betahat.data.sources.source import Batch
from betahat.formula.design import Design
from betahat.formula.groups import Groups
from betahat.numerics.block import Array

UNLINKED = 1e-6  # a row's links add up to less than this, or to a random number near 1


class Effects(NamedTuple):
    """Of one factor's levels, in order."""

    groups: Groups
    estimates: Array  # a row's fitted value is its terms times their coefficients, plus these
    dependencies: Array  # for each aliased column, a row: the effects of its null combination
    links: Array | None  # they cancel in a row whose total effect is determined; None if all are


@dataclass(frozen=True, eq=False)
class Absorbed:
    levels: dict[str, int]  # how many each factor has
    df: int  # the rank of their indicators; beyond two factors, it may be an overestimate
    singletons: int  # rows dropped
    average: float  # of the rows' total effects, weighted
    spreads: Array  # of Z's columns, about their means, before the effects were taken out
    find_effects: Callable[[], Sequence[Effects]]

    @cached_property
    def effects(self) -> Sequence[Effects]:
        return self.find_effects()


def effects_of_rows(
    effects: Sequence[Effects], design: Design, batch: Batch
) -> tuple[Array, Array]:
    """Each row's total effect, NaN where it is unknown; and a column of the same for each aliased
    column's null combination."""
    total, links = np.zeros((2, batch.height))
    nulls = np.zeros((len(effects[0].dependencies), batch.height))
    for each in effects:
        codes = each.groups.codes(design, batch)
        total += np.where(codes < 0, np.nan, each.estimates[codes])
        nulls += each.dependencies[:, codes]
        if each.links is not None:
            links += each.links[codes]
    total[abs(links) > UNLINKED] = np.nan
    return total, nulls.T
