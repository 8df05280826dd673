"""The first pass over rows that have absorbed factors or clusters: their codes, less singletons."""

from dataclasses import dataclass
from operator import add
from typing import NamedTuple

import numpy as np
import polars as pl

from betahat.errors import BetahatError, count, listing
from betahat.formula.chunk import Chunk
from betahat.formula.design import Design
from betahat.formula.groups import Grouping, Groups, label_column
from betahat.formula.rows import Rows
from betahat.numerics.block import Array
from betahat.numerics.panel.links import Factor, singletons
from betahat.numerics.parallel import in_threads

Key = tuple[str, ...]  # a factor's variables, or a cluster column's name
_THREADED_ROWS = 50_000


@dataclass(frozen=True)
class GroupedRows:
    """`factors` and `weights` are of the rows used, in the order of the first pass."""

    rows: Rows  # surveyed, with a grouping
    factors: dict[Key, Factor]
    weights: Array | None
    shift: Array  # a typical value of each column of Z that is far from zero
    singletons: int = 0
    notes: tuple[str, ...] = ()


class _Piece(NamedTuple):
    labels: dict[str, pl.Series]
    weights: Array | None
    places: Array | range
    shift: Array


def survey_groups(rows: Rows) -> GroupedRows:
    design, in_memory, variables = rows.design, rows.in_memory, rows.labels

    def piece(chunk: Chunk) -> list[_Piece]:
        batch = chunk.batch
        labels = {v: pl.Series(chunk.among_kept(label_column(design, v, batch))) for v in variables}
        weights = None if chunk.weights is None else chunk.weights.copy()
        whole = not in_memory or (chunk.kept is None and batch.places is None)
        places = range(batch.start, batch.start + batch.height) if whole else chunk.rows
        return [_Piece(labels, weights, places, _typical(chunk))]

    def coded(key: Key) -> tuple[Groups, Factor]:
        groups, codes = Groups.of(key, [_joined(v, [p.labels[v] for p in pieces]) for v in key])
        return groups, Factor.of(codes, len(groups))

    rows, pieces = rows.survey(piece, add)
    keys = list(dict.fromkeys([*design.absorbed, *((name,) for name in rows.clusters)]))
    groups, factors = {}, {}
    each = in_threads if rows.census.used > _THREADED_ROWS else map
    for key, found in zip(keys, list(each(coded, keys))):
        groups[key], factors[key] = found
    weights = np.concatenate([np.asarray(p.weights) for p in pieces]) if design.weights else None
    notes = _look_alike_notes(design, groups)

    alone = singletons([factors[key] for key in design.absorbed])
    if len(alone) == rows.census.used:
        raise _all_alone(design, groups, len(alone))
    lost = {}
    for key in keys if len(alone) else ():
        factors[key], present = factors[key].without(alone)
        lost[key] = groups[key].take(np.flatnonzero(~present))
        groups[key] = groups[key].take(np.flatnonzero(present))

    grouping = Grouping(groups, None)
    if in_memory:
        held = {key: factor.codes for key, factor in factors.items()}
        grouping = Grouping(groups, held, _ranks(pieces, alone, rows.census.read))
    rows, shift = rows.changed(grouping=grouping), pieces[0].shift
    if len(alone):
        rows, shift = rows.survey(_typical, lambda a, b: a)
        weights = None if weights is None else np.delete(weights, alone)
        notes.append(_singleton_note(design, lost, len(alone)))
    return GroupedRows(rows, factors, weights, shift, len(alone), tuple(notes))


def _typical(chunk: Chunk) -> Array:
    block = chunk.block
    sample = np.sort(block.dense[:: 1 + len(block) // 32], axis=0)
    low, middle, high = sample[[len(sample) // 4, len(sample) // 2, 3 * len(sample) // 4]]
    shift = np.zeros(block.width)
    shift[block.at] = np.where(abs(middle) > 2 * (high - low), middle, 0)
    shift[0] = 0
    return shift


def _joined(variable: str, pieces: list[pl.Series]) -> pl.Series:
    frames = [piece.to_frame("") for piece in pieces]
    column = pl.concat(frames, how="vertical_relaxed", rechunk=False).to_series()
    if column.dtype.is_float() and (column.is_finite() & (column.abs() >= 2**53)).any():
        raise BetahatError(
            f"{variable} has numbers too long to tell apart. Make them text or integers."
        )
    return column


def _ranks(pieces: list[_Piece], alone: Array, read: int) -> Array | None:
    """Each input row's place among those used, or -1; None if all are."""
    if sum(len(piece.places) for piece in pieces) - len(alone) == read:
        return None
    used = np.zeros(read, bool)
    for places in (piece.places for piece in pieces):
        used[slice(places.start, places.stop) if isinstance(places, range) else places] = True
    kept = np.ones(np.count_nonzero(used), bool)
    kept[alone] = False
    used[used.copy()] = kept
    ranks = np.cumsum(used, dtype=np.int32)
    ranks -= 1
    ranks[~used] = -1
    return ranks


def _singleton_note(design: Design, lost: dict[Key, Groups], rows: int) -> str:
    named = []
    for groups in (lost[key] for key in design.absorbed if len(lost[key])):
        first = groups.take(groups.order()[:3]).names(design).to_list()
        more = [f"{len(groups) - 3:,} more"] if len(groups) > 3 else []
        named.append(f"{groups.label} {listing([*first, *more])}")
    return (
        f"{count(rows, 'singleton')} dropped: a row that is alone in a level of an absorbed factor "
        f"is fitted exactly, and says nothing of the slopes. That removes {'; '.join(named)}."
    )


def _all_alone(design: Design, groups: dict[Key, Groups], rows: int) -> BetahatError:
    largest = max((groups[key] for key in design.absorbed), key=len)
    return BetahatError(
        f"No row is left to compare with another: {largest.label} has "
        f"{count(len(largest), 'level')} in {count(rows, 'row')}, and a row that is alone in its "
        "level is dropped. Absorb only factors whose levels have several rows."
    )


def _look_alike_notes(design: Design, groups: dict[Key, Groups]) -> list[str]:
    notes = {}
    for key in design.absorbed:
        for variable, column in zip(key, groups[key].values):
            if not column.dtype.is_numeric():
                labels = column.cast(pl.String).unique()
                loose = labels.str.strip_chars().str.to_lowercase()
                if loose.n_unique() < len(loose):
                    pair = labels.filter(loose == loose.filter(loose.is_duplicated()).min()).sort()
                    notes[variable] = (
                        f"The levels {pair[0]!r} and {pair[1]!r} of {variable} differ only in "
                        "letter case or spacing, and were kept apart. To merge such levels, write "
                        f"tolower(trimws({variable}))."
                    )
    return list(notes.values())
