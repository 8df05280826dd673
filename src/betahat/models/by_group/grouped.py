"""Rows in groups: the first pass over them, later passes, and the rows of each group."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import ceil
from typing import TypeVar, cast

import numpy as np

from betahat.data.sources.source import Batch, Filtered, Memory, Source
from betahat.data.sources.watched import watched
from betahat.errors import BetahatError, count, listing
from betahat.formula.census import Census
from betahat.formula.chunk import Chunk, encode
from betahat.formula.design import Design
from betahat.formula.learn import learn
from betahat.formula.rows import Rows
from betahat.formula.terms import Outline
from betahat.memory import require_memory
from betahat.models.by_group.labels import Labels
from betahat.numerics.block import Array
from betahat.numerics.by_group.triangles import Triangles
from betahat.numerics.parallel import THREADS

T = TypeVar("T")
_CHUNK_CELLS = 2**23  # large, since every chunk may have a summary of every group
_MOST_HELD = 10**6  # rows of a stream's group; a larger one is streamed by itself


@dataclass(frozen=True)
class Tally:
    """What the first pass finds in each group. Mergeable."""

    labels: Labels
    sums: dict[str, Array]  # "read", and of the rows used: "used" and "log_weight"
    levels: dict[str, Array]  # for each factor, the rows of each group at each level
    triangles: Triangles | None
    census: Census | None
    unlabelled: int

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls,
        design: Design,
        needed: tuple[str, ...],
        kinds: Mapping[str, str],
        solving: bool,
        batch: Batch,
    ) -> "Tally":
        """A row must have each of the `needed` labels. `solving` adds levels and triangles."""
        labels, codes = Labels.of(batch, kinds)
        groups, given = len(labels), batch.height
        batch, codes = _labelled(batch, codes)
        if not groups:
            return cls(labels, {}, {}, None, None, given)
        chunk, read = encode(design, batch, labels=needed), np.bincount(codes, minlength=groups)
        codes, weights = np.asarray(chunk.among_kept(codes)), chunk.weights
        sums = {
            "read": read,
            "used": read if chunk.kept is None else np.bincount(codes, minlength=groups),
            "log_weight": 0 * read
            if weights is None
            else np.bincount(codes, np.log(weights), groups),
        }
        levels, triangles = {}, None
        if solving:
            _require_room(groups, chunk.block.width)
            for label, own in design.levels.items():
                cells = codes * np.intp(len(own)) + chunk.among_kept(chunk.values[label])
                levels[label] = np.bincount(cells, None, groups * len(own)).reshape(groups, -1)
            triangles = Triangles.of(codes, sums["used"], chunk.block.to_dense().T, weights)
        return cls(labels, sums, levels, triangles, Census.of(chunk, design), given - batch.height)

    @np.errstate(all="ignore")
    def merge(self, other: "Tally") -> "Tally":
        unlabelled = self.unlabelled + other.unlabelled
        if self.census is None or other.census is None:
            return replace(self if self.census else other, unlabelled=unlabelled)
        labels, own, others = self.labels.union(other.labels)

        def added(a: Array, b: Array) -> Array:
            total = np.zeros((len(labels), *a.shape[1:]), np.result_type(a, b))
            total[own] = a
            total[others] += b
            return total

        sums = {name: added(a, other.sums[name]) for name, a in self.sums.items()}
        levels = {name: added(a, other.levels[name]) for name, a in self.levels.items()}
        triangles = None
        if self.triangles and other.triangles:
            _require_room(len(labels), self.triangles.shifts.shape[1])
            triangles = self.triangles.merge(other.triangles, own, others, len(labels))
        return Tally(labels, sums, levels, triangles, self.census.merge(other.census), unlabelled)


def _require_room(groups: int, width: int) -> None:
    what = f"{groups:,} groups of {count(width - 1, 'column')}"
    require_memory(7 * groups * width**2, what, "Use fewer groups or terms.")


def _labelled(batch: Batch, codes: Array) -> tuple[Batch, Array]:
    if codes.min(initial=0) >= 0:
        return batch, codes
    return batch.filtered(codes >= 0), codes[codes >= 0]


@dataclass(frozen=True, eq=False)
class Grouped:
    """`rows` have a design for all the groups, with every level that any of them has."""

    rows: Rows
    outline: Outline
    by: Mapping[str, str]  # the source's name for each column of labels, to the data's
    labels: Labels
    sizes: Array  # of the groups, with the rows that cannot be used

    @classmethod
    def surveyed(
        cls,
        rows: Rows,
        outline: Outline,
        by: Mapping[str, str],
        kinds: Mapping[str, str],
        solving: bool,
    ) -> tuple["Grouped", Tally]:
        visit = partial(Tally.of, rows.design, rows.labels, kinds, solving)
        if (tally := rows.source.fold(visit, Tally.merge, _chunk_rows(rows))) is None:
            raise BetahatError("The data has no rows.")
        if tally.census is None:
            raise BetahatError(f"No row has a value of {listing(by.values())}.")
        if not tally.census.used:
            raise BetahatError(" ".join(["No row can be used.", *tally.census.notes()]))
        census = replace(tally.census, failing=rows.failing + tally.unlabelled)
        rows = replace(rows, surveyed=census)
        return cls(rows, outline, by, tally.labels, tally.sums["read"]), tally

    def fold(self, summarise: Callable[[Chunk, Array], T], merge: Callable[[T, T], T]) -> T:
        """As `Rows.fold`, with the group of each of a chunk's rows."""
        design, labels = self.rows.design, self.labels

        @np.errstate(all="ignore")
        def visit(batch: Batch) -> T | None:
            batch, codes = _labelled(batch, labels.codes(batch))
            if not batch.height or not len((chunk := encode(design, batch)).block):
                return None
            return summarise(chunk, np.asarray(chunk.among_kept(codes)))

        return cast(T, self.rows.source.fold(visit, merge, _chunk_rows(self.rows)))

    def sources(self, groups: Array) -> Iterator[tuple[int, Source]]:
        """The rows of each of these groups. Of a stream, one pass collects the smaller ones."""
        held = self.rows.in_memory | (self.sizes[groups] <= _MOST_HELD)
        if held.any():
            split = self._split if self.rows.in_memory else self._collected(groups[held])
            yield from ((group, split.of(group)) for group in groups[held].tolist())
        for group in groups[~held].tolist():
            is_own = partial(_among, self.labels, group)
            yield group, Filtered(self.rows.source, is_own, tuple(self.by))

    @cached_property
    def _split(self) -> "Split":
        return Split.by(self.labels, self.rows.source.collected())

    def _collected(self, groups: Array) -> "Split":
        chosen = Filtered(self.rows.source, partial(_among, self.labels, groups), ())
        return Split.by(self.labels, chosen.collected())

    def rows_of(self, group: int, source: Source) -> Rows:
        """As `where` would choose them: any constants are learned from this group alone."""
        rows, design = self.rows, self.rows.design
        if design.constants:
            head = source.head()
            design = learn(self.outline, source, head, design.weights, False, design.notations)[0]
        own, size = self.labels.condition(group, self.by), int(self.sizes[group])
        return replace(
            rows,
            design=design,
            source=watched(source),
            notes=(*rows.notes, f"This is the group of {count(size, 'row')} where {own}."),
            surveyed=None,
            where=f"({rows.where}) & {own}" if rows.where else own,
            failing=rows.census.read - size,
        )


def _among(labels: Labels, groups: Array | int, batch: Batch) -> Array:
    return np.isin(labels.codes(batch), groups)


def _chunk_rows(rows: Rows) -> int:
    """For rows in memory, so many that the threads get equal shares."""
    size, height = _CHUNK_CELLS // (len(rows.design.names) + 1), rows.source.height or 0
    shared = height > size / 32
    return ceil(height / THREADS / ceil(height / THREADS / size)) if shared else size


@dataclass(frozen=True)
class Split:
    """Rows in memory, and their order by group."""

    source: Memory
    order: Array
    edges: Array

    @classmethod
    def by(cls, labels: Labels, source: Memory) -> "Split":
        codes = labels.all_codes(source) + 1
        edges = np.bincount(codes, minlength=len(labels) + 1).cumsum()
        return cls(
            source, codes.astype(np.min_scalar_type(len(labels))).argsort(kind="stable"), edges
        )

    def own(self, group: int) -> Array:
        return self.order[self.edges[group] : self.edges[group + 1]]

    def of(self, group: int) -> Memory:
        source, own = self.source, self.own(group)
        columns = {name: column[own] for name, column in source.columns.items()}
        places = own + source.start if source.places is None else source.places[own]
        return Memory(columns, len(own), source.start, None, source.index, places)
