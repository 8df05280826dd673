"""Text files too large for memory, as a LazyFrame that parses a block at a time."""

from collections.abc import Iterator

import polars as pl
from polars.io.plugins import register_io_source

from betahat.data.reading.body import Body, typed
from betahat.data.reading.cells import as_labels, read_column
from betahat.data.reading.delimited import TextFile
from betahat.data.reading.origin import Origin
from betahat.data.reading.sections import Part
from betahat.data.reading.totals import witnesses
from betahat.errors import BetahatError, row_name
from betahat.numerics.parallel import in_threads


def stream(files: list[TextFile]) -> tuple[pl.LazyFrame, Origin]:
    """The files' rows. The first block sets the types, and a contradiction later is an error."""
    block, line, is_last = next(_blocks(files[0]))
    sample = files[0].trimmer().body(files[0].parse_text(block, line), is_last)
    known, column_notes, notations = typed(sample)
    schema = {column.name: _roomy_type(column) for column in known}
    # Polars parses the numbers that are plain so far. All else comes as text.
    plain = {
        name: schema[name]
        for name in schema
        if schema[name].is_numeric() and _is_plain(sample, name)
    }
    notes, runs = sample.notes, sample.runs if len(files) == 1 else []

    def batches(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _size: int | None
    ) -> Iterator[pl.DataFrame]:
        names = list(schema) if columns is None else columns
        names, row = names or list(schema)[:1], 0  # counting the rows takes one column
        for body in (body for file in files for body in _bodies(file, plain, names)):
            notes.extend(
                [note for note in body.notes if note not in notes][: max(9 - len(notes), 0)]
            )
            runs.extend(body.runs[len(runs) :] if len(files) == 1 else ())
            values = (_like_sample(body.cells[name], sample, known[name], row) for name in names)
            batch = pl.DataFrame([column.cast(schema[column.name]) for column in values])
            batch = batch if limit is None else batch.head(limit - row)
            row += batch.height
            yield batch if predicate is None else batch.filter(predicate)
            if row == limit:
                return

    origin = Origin((), notes, column_notes, {}, notations, None, runs)
    return register_io_source(batches, schema=schema), origin


def _blocks(file: TextFile) -> Iterator[tuple[bytes, int, bool]]:
    """As `file.blocks`, and whether each is the last, which is long enough for any footer."""
    blocks = file.blocks()
    block, line = next(blocks)
    for following, later_line in blocks:
        if 2 * len(following) < len(block):
            block += following
        else:
            yield block, line, False
            block, line = following, later_line
    yield block, line, True


def _bodies(file: TextFile, types: dict[str, pl.DataType], names: list[str]) -> Iterator[Body]:
    # Each pass must leave out the same rows, whichever columns it wants.
    used, trimmer = list(set(names).union(*witnesses(file.layout))), file.trimmer()

    def parsed(piece: tuple[bytes, int, bool]) -> tuple[Part, bool]:
        block, line, is_last = piece
        return file.parse(block, line, types, list(file.layout.kinds) if is_last else used), is_last

    return (trimmer.body(*part) for part in in_threads(parsed, _blocks(file)))


def _is_plain(sample: Body, name: str) -> bool:
    cells = as_labels(sample.cells[name], sample.spelling)
    return sample.spelling.plain and cells.cast(pl.Float64, strict=False).count() == cells.count()


def _roomy_type(column: pl.Series) -> pl.DataType:
    """A type with room for what may come later: decimals after whole numbers, times after dates."""
    if column.dtype == pl.Int64 and (column.abs() > 2**52).any():
        return column.dtype  # identifiers that a double would round
    if column.dtype.is_numeric():
        return pl.Float64()
    return pl.Datetime("us") if column.dtype == pl.Date else column.dtype


def _like_sample(cells: pl.Series, sample: Body, known: pl.Series, row: int) -> pl.Series:
    """A block's column, read together with the first block's so that both are read one way."""
    kind = _roomy_type(known)
    if cells.dtype != pl.String:
        return cells
    if kind == pl.String:
        return as_labels(cells, sample.spelling)
    both = pl.concat([sample.cells[cells.name], cells])
    both = read_column(both, sample.spelling, range(row - len(known), row + len(cells))).values
    if _roomy_type(both) != kind or not both.head(len(known)).cast(kind).equals(known.cast(kind)):
        raise BetahatError(
            f"The file is read in parts, and from {row_name(row)} or soon after, '{cells.name}' "
            "holds another kind of value than above. Correct the file, or load it with read()."
        )
    return both.slice(len(known))
