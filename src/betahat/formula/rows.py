"""A formula and its data, as rows of Z = [1, X, y] that can be read again and again."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from operator import add
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl

from betahat.data.sources.alignment import index_of
from betahat.data.sources.frames import Names, as_table, columns_of, is_named_table, matrix_columns
from betahat.data.sources.input_table import InputTable
from betahat.data.sources.kinds import LOGICAL, is_single_precision
from betahat.data.sources.row_names import RowName, RowNames
from betahat.data.sources.source import Batch, Memory, Source
from betahat.data.sources.watched import watched
from betahat.errors import BetahatError, NotAvailable, count
from betahat.formula.census import Census
from betahat.formula.chunk import MOST_DENSE, Chunk, encode, own_ranges, without_instruments
from betahat.formula.design import Design
from betahat.formula.groups import Grouping
from betahat.formula.learn import learn
from betahat.formula.levels import Levels
from betahat.formula.syntax import name_node
from betahat.formula.terms import outline
from betahat.formula.where import chosen_rows
from betahat.formula.within import Within
from betahat.memory import require_memory
from betahat.numerics.block import Array
from betahat.numerics.parallel import merge_present, one_blas_thread
from betahat.numerics.rank import Rounding
from betahat.numerics.root import EPSILON

T = TypeVar("T")
_CHUNK_CELLS = 2**19  # stays in the cache
_LEAST_ROWS = 6000  # to be worth the calls for each column
_UNTHREADED = 8000  # cells, which BLAS multiplies in one thread anyway
_ALL = 2**62
_SINGLE_EPSILON = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Rows:
    """`prepare` makes it. The first pass must be `survey`, which settles the design."""

    design: Design
    source: Source
    notes: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()  # files, which no output may overwrite
    clusters: tuple[str, ...] = ()  # columns of labels that a row must have
    single: frozenset[str] = frozenset()  # columns stored as Float32
    excluded: Array | None = None  # places of rows to leave out, in order
    keeps_levels: bool = False  # a level without rows keeps its column, for other rows' sake
    surveyed: Census | None = None
    only_chunk: Chunk | None = None  # kept where all the rows make one small chunk
    where: str | None = None
    failing: int = 0  # rows of the input that do not meet `where`, and so are not in the source
    table: InputTable | None = None  # the user's, with all its columns and rows
    grouping: Grouping | None = None  # gives each chunk its codes, and drops singletons
    within: Within | None = None  # takes the absorbed effects out of each chunk

    def __getstate__(self) -> dict[str, Any]:
        """A pickled fit holds only the columns that it uses."""
        return {f.name: getattr(self, f.name) for f in fields(self)} | {"table": None}

    @property
    def census(self) -> Census:
        assert self.surveyed is not None, "survey comes first"
        return self.surveyed

    @property
    def in_memory(self) -> bool:
        return self.source.height is not None

    @property
    def labels(self) -> tuple[str, ...]:
        """The absorbed variables and the cluster columns."""
        absorbed = (variable for factor in self.design.absorbed for variable in factor)
        return tuple(dict.fromkeys([*absorbed, *self.clusters]))

    def survey(
        self, summarise: Callable[[Chunk], T], merge: Callable[[T, T], T], size: int | None = None
    ) -> tuple["Rows", T]:
        """As `fold`, and also counts the rows, checks them, and drops the levels left unused."""
        design, height, only = self.design, self.source.height, None
        if height and height <= min(
            size or _ALL, chunk_rows(design), _CHUNK_CELLS // len(design.names)
        ):
            census, only = self._counted_pass(lambda chunk: chunk, lambda a, b: a, height)
            only = only and replace(only, is_scratch=False)
        else:
            census, summary = self._counted_pass(summarise, merge, size)
        if not census.used:
            raise BetahatError(" ".join(["No row can be used.", *census.notes()]))
        levels = design.levels
        if not self.keeps_levels:
            levels = {k: _used(k, v, census.level_counts[k]) for k, v in levels.items()}
        if levels != design.levels:
            design = design.with_terms([term.variables for term in design.terms], levels)
            return replace(self, design=design).survey(summarise, merge, size)
        census = replace(census, failing=self.failing) if self.failing else census
        rows = replace(self, surveyed=census, only_chunk=only)
        return rows, rows.fold(summarise, merge) if only else summary

    def _counted_pass(
        self, summarise: Callable[[Chunk], Any], merge: Callable[[Any, Any], Any], size: int | None
    ) -> tuple[Census, Any]:
        design, encoder = self.design, self._encoder(False)

        def visit(batch: Batch) -> tuple[Census, Any]:
            with np.errstate(all="ignore"):
                chunk = encoder(batch)
                return Census.of(chunk, design), summarise(chunk) if len(chunk.block) else None

        def both(a: Any, b: Any) -> tuple[Census, Any]:
            with np.errstate(all="ignore"):
                return a[0].merge(b[0]), merge_present(a[1], b[1], merge)

        if (found := self.source.fold(visit, both, size or chunk_rows(design))) is None:
            raise BetahatError("The data has no rows.")
        return found

    def survey_whole(self) -> tuple["Rows", Chunk]:
        """`survey`, giving all the rows as one chunk in memory."""
        rows = replace(self, source=self.source.collected())
        cells = (rows.source.height or 0) * _stored_width(self.design)
        require_memory(2 * cells, "Holding the whole design", "Use fewer rows or terms.")
        return rows.survey_as_one()

    def survey_as_one(self) -> tuple["Rows", Chunk]:
        """The same, for rows in memory whose size the caller has already checked."""
        return self.survey(lambda chunk: chunk, lambda a, b: a, _ALL)

    def fold(
        self, summarise: Callable[[Chunk], T], merge: Callable[[T, T], T], size: int | None = None
    ) -> T:
        """One pass: summarise each chunk that has rows, and merge neighbours in row order.

        The functions run in threads or on other machines, so they must not hold on to a fit,
        nor change a chunk that is not scratch. A pass that meets other rows than the first did
        is an error.
        """
        if self.only_chunk:
            # BLAS would share out these small products, and on a busy machine wait long for each.
            is_tiny = self.only_chunk.block.dense.size < _UNTHREADED
            with np.errstate(all="ignore"), nullcontext() if is_tiny else one_blas_thread():
                return summarise(self.only_chunk)
        encoder = self._encoder(self.census.used == self.source.height)

        def visit(batch: Batch) -> Any:
            with np.errstate(all="ignore"):
                chunk = encoder(batch)
                return summarise(chunk) if len(chunk.block) else None

        return cast(T, self.source.fold(visit, merge, size or chunk_rows(self.design)))

    def in_order(self) -> "Rows":
        """For passes whose results go by the rows' places, such as folds and lags: it is an
        error, too, if the rows come in another order."""
        return self if self.in_memory else replace(self, source=self.source.in_order())

    def gather(self, compute: Callable[[Chunk], Array]) -> Array:
        """One pass for per-row results, joined along their last axis."""
        return np.concatenate(self.in_order().fold(lambda chunk: [compute(chunk)], add), axis=-1)

    def whole(self) -> Chunk:
        """All the rows as one chunk in memory."""
        return self.only_chunk or self.survey_whole()[1]

    def _encoder(self, complete: bool) -> Callable[[Batch], Chunk]:
        design, whole, within = self.design, self.design.with_instruments, self.within
        encoded = partial(
            encode,
            whole or design,
            labels=self.labels,
            excluded=self.excluded,
            grouping=self.grouping,
            complete=complete,
        )

        def encoder(batch: Batch) -> Chunk:
            chunk = within.apply(encoded(batch)) if within else encoded(batch)
            chunk.is_scratch = not within
            return without_instruments(chunk, design) if whole else chunk

        return encoder

    def changed(self, **changes: Any) -> "Rows":
        """These surveyed rows, with changes to the fields that make their chunks."""
        rows = replace(self, **changes)
        if not self.only_chunk:
            return rows
        with np.errstate(all="ignore"):
            chunk = rows._encoder(False)(self.only_chunk.batch)
        return replace(rows, only_chunk=replace(chunk, is_scratch=False))

    def as_prepared(self) -> "Rows":
        """Not yet surveyed nor demeaned, and with any instruments as their last terms."""
        rows = replace(self, surveyed=None, only_chunk=None, grouping=None, within=None)
        return replace(rows, design=self.design.with_instruments or self.design)

    def without_instruments(self) -> "Rows":
        """Surveyed rows, with only the model's own terms. A row still needs its instruments."""
        design = self.design.without_instruments()
        census = replace(self.census, ranges=own_ranges(self.census.ranges, design))
        return self.changed(design=design, surveyed=census)

    def names(self, places: Sequence[int] | Array) -> list[RowName]:
        """For each of these places in the input, a label for a plot and a phrase for a sentence."""
        return self._row_names.names(places)

    def identifiers(self, places: Sequence[int] | Array) -> pl.DataFrame:
        """Up to two columns: the rows' labels, and their places in the file or sheet."""
        return self._row_names.identifiers(places)

    def own_labels(self, places: Sequence[int]) -> pl.Series | None:
        """The rows' values in the column that names them, if the table has one."""
        column = self._row_names.column
        return None if column is None else column.gather(list(places))

    @cached_property
    def _row_names(self) -> RowNames:
        return RowNames(self.table, self.design.kinds)

    def all_notes(self) -> list[str]:
        """About the file, the formula and the rows dropped."""
        return [*self.notes, *self.census.notes()]

    def rounding(self) -> Rounding:
        design = self.design
        rounding = Rounding.computed(len(design.names) + 1)
        for place, name in design.stored.items():
            rounding.stored[place] = _SINGLE_EPSILON if name in self.single else EPSILON
        if self.single:
            # A function of a column has its error too; but beside another of the same column, as
            # x^3 is beside x^2, what is left of it is exact.
            inputs = {v: self.single & {*design.nodes[v].names()} for v in design.variables}
            users = Counter(name for names in inputs.values() for name in names)
            for term in (term for term in design.terms if term.label not in design.levels):
                if any(users[name] == 1 for name in inputs.get(term.label, ())):
                    rounding.stored[term.start] = _SINGLE_EPSILON
        if crossed := [term for term in design.terms if len(term.variables) > 1]:
            # A timestamp's offset, which is no error, is most of its interactions' spread.
            low, high = self.census.ranges
            shares = dict(
                zip(design.numeric_predictors, (high - low) / (abs(high) + abs(low) + 1e-300))
            )
            for term in crossed:
                least = min(shares.get(design.nodes[v].text) or 1 for v in term.variables)
                rounding.share[term.start : term.stop] *= min(1000 * least, 1)
                if any(
                    design.nodes[v].text in self.single
                    for v in {*term.variables} - {*design.levels}
                ):
                    rounding.stored[term.start : term.stop] = _SINGLE_EPSILON
        return self.within.rounding(rounding) if self.within else rounding

    def without(self, places: Array) -> "Rows":
        """These rows less some, in increasing order, and not yet surveyed."""
        rows, excluded = (self.in_order(), places) if len(places) else (self, None)
        return replace(
            rows, excluded=excluded, surveyed=None, only_chunk=None, grouping=None, within=None
        )

    def left_out(self) -> Array:
        """The places of the rows that were not used."""
        if self.census.used == self.census.read:
            return np.zeros(0, int)
        unused = np.ones(self.census.read, bool)
        unused[self.gather(lambda chunk: chunk.rows)] = False
        return np.flatnonzero(unused)


def chunk_rows(design: Design) -> int:
    """Few enough to stay in the cache, and enough to be worth a matrix of cross-products."""
    # A panel's chunks wait to be summed by level, so that more of them are held at once.
    cells = max(
        _CHUNK_CELLS if design.is_plain else _CHUNK_CELLS // 2, 2 * (len(design.names) + 1) ** 2
    )
    return min(max(cells // _stored_width(design), _LEAST_ROWS), 2**21)


def _stored_width(design: Design) -> int:
    """The columns that a chunk holds: a wide factor is one, of codes, unless it is demeaned."""
    design = design.with_instruments or design
    terms = design.terms if design.levels and not design.absorbed else ()
    wide = (
        t for t in terms if t.stop - t.start > MOST_DENSE and design.levels.keys() & t.variables
    )
    return len(design.names) + 1 - sum(t.stop - t.start - 1 for t in wide)


def _used(label: str, levels: Levels, counts: Array) -> Levels:
    if levels.kind == LOGICAL and len(levels) == 2:  # as in R, a truth value has both
        return levels
    if counts.all() and len(levels) > 1:
        return levels
    levels = levels.take(np.flatnonzero(counts).tolist())
    if len(levels) == 1:
        raise BetahatError(
            f"{label} has only one level, '{levels.names[0]}', in the "
            f"{count(counts.sum(), 'row')} used, so there is nothing to compare. Leave it out."
        )
    return levels


def prepare(
    formula: str | None,
    data: Any,
    *,
    x: Any = None,
    y: Any = None,
    intercept: bool = True,
    weights: Any = None,
    clusters: Sequence[Any] = (),
    needs_response: bool = True,
    where: str | None = None,
    panel: bool = False,
    by: Mapping[str, str] = {},
) -> Rows:
    """Learn a design from a formula and data, or from arrays.

    `weights` and each of `clusters` is a column's name, or one value for each row. Rows that
    do not meet the condition `where` are left out before anything is learned. `panel` allows
    absorbed factors and instruments. `by` has more columns for the source, by their names there.
    """
    if not isinstance(intercept, bool | int | np.bool_):
        raise BetahatError("intercept must be True or False.")
    if from_arrays := x is not None or y is not None:
        if formula is not None or data is not None or x is None or y is None:
            raise BetahatError("Give either a formula and data, or both x= and y=.")
        formula, data = _from_arrays(x, y, intercept)
    elif not isinstance(formula, str) or data is None:
        raise BetahatError("Give a formula and data, as in ('mpg ~ wt', cars), or x= and y=.")
    elif not intercept:
        raise BetahatError("intercept= is for arrays. In a formula, write 'y ~ 0 + x'.")
    table = InputTable(data, lambda names: has_columns(formula, names))
    by = {alias: Names(table.names).find(name) for alias, name in by.items()}
    parts = outline(formula, table.formula_names(formula, list(by.values())))
    if needs_response and parts.response is None:
        raise BetahatError("The formula needs a response before the '~', as in 'price ~ size'.")

    if (parts.absorbed or parts.instrumented) and not panel:
        raise NotAvailable(
            "Only lm() takes absorbed effects or instruments, after a '|'. To allow for a group "
            "here, add it as a term, as in 'y ~ x + factor(group)'."
        )

    wanted, extra = {**parts.columns, **by}, {}

    def add_column(given: Any, label: str) -> str:
        if not isinstance(given, str):
            extra[label] = given
            return label
        wanted[given] = Names(table.names).find(given)
        return given

    weights = None if weights is None else add_column(weights, "(weights)")
    labels = tuple(add_column(given, f"(cluster {j})") for j, given in enumerate(clusters, 1))
    source, failing, about_rows = chosen_rows(table, where, wanted, extra)
    head, notations = source.head(), table.notations(wanted)
    design, source, learned = learn(parts, source, head, weights, from_arrays, notations)
    notes = [*parts.notes, *about_rows, *learned]
    if origin := table.origin:
        about = [origin.column_notes[own] for own in wanted.values() if own in origin.column_notes]
        notes = [*origin.notes, *dict.fromkeys(about), *notes]
    single = frozenset(name for name, column in head.items() if is_single_precision(column))
    inputs = origin.paths if origin else ()
    return Rows(
        design,
        watched(source),
        tuple(notes),
        inputs,
        labels,
        single,
        where=where,
        failing=failing,
        table=table,
    )


def has_columns(formula: str, names: Sequence[str]) -> bool:
    try:
        outline(formula, tuple(names))
    except BetahatError:
        return False
    return True


def _from_arrays(x: Any, y: Any, intercept: bool) -> tuple[str, Memory]:
    if is_named_table(x):
        names, fetch = columns_of(as_table(x))
        columns = {name: fetch(name) for name in names}
    else:
        columns = matrix_columns(x)
    response = next(name for n in range(len(columns) + 1) if (name := "y" + "_" * n) not in columns)
    terms = [name_node(name).label for name in columns] if len(columns) <= 8 else ["."]
    formula = f"{response} ~ {' + '.join(terms if intercept else ['0', *terms]) or 1}"
    return formula, Memory(columns, 0, index=index_of(x)).beside({response: y})
