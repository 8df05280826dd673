"""Text files too large for memory, as a LazyFrame that parses a block at a time."""

from collections.abc import Iterator

import polars as pl
from polars.io.plugins import register_io_source

from betahat.data.reading.body import Body, empty_rows, trim, typed
from betahat.data.reading.cells import as_labels, interpret
from betahat.data.reading.delimited import TextFile
from betahat.data.reading.totals import SUBTOTAL, SUMMARY, without_subtotals
from betahat.errors import BetahatError, row_name
from betahat.numerics.parallel import in_threads

_WAY_OUT = "Correct the file, or read it whole with read()."


def stream(files: list[TextFile]) -> tuple[pl.LazyFrame, list[str], dict[str, str]]:
    """The files' rows, with notes on the table and on its columns.

    The first block sets the types. A later block that contradicts them is an error.
    """
    first = files[0]
    block, line, is_last = next(_blocks(first))
    sample = _as_text(first, block, line, is_last)
    if not is_last:
        kept = without_subtotals(sample.cells, first.layout.numeric, sample.spelling)[0]
        _refuse_summaries(first, sample.cells.reverse(), kept.height < sample.cells.height)
    known, column_notes = typed(sample)
    schema = {column.name: _roomy_type(column) for column in known}
    # Polars parses the numbers that are plain so far. All else comes as text.
    plain = {
        name: kind if kind.is_numeric() and _is_plain(sample, name) else pl.String()
        for name, kind in schema.items()
    }

    def batches(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _size: int | None
    ) -> Iterator[pl.DataFrame]:
        names = list(schema) if columns is None else columns
        names, row = names or list(schema)[:1], 0  # counting the rows takes one column
        for cells in (cells for file in files for cells in _cells(file, plain, names)):
            values = (_like_sample(cells[name], sample, known[name], row) for name in names)
            batch = pl.DataFrame([column.cast(schema[column.name]) for column in values])
            batch = batch if limit is None else batch.head(limit - row)
            row += batch.height
            yield batch if predicate is None else batch.filter(predicate)
            if row == limit:
                return

    notes = sample.notes if is_last else first.layout.notes
    return register_io_source(batches, schema=schema), notes, column_notes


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


def _as_text(file: TextFile, block: bytes, line: int, is_last: bool) -> Body:
    """Only the last block can end in a footer."""
    return trim(file.parse_text(block, line), file.layout, file.spelling, exact=not is_last)


def _cells(
    file: TextFile, types: dict[str, pl.DataType], names: list[str]
) -> Iterator[pl.DataFrame]:
    def parsed(numbered: tuple[int, tuple[bytes, int, bool]]) -> pl.DataFrame:
        number, (block, line, is_last) = numbered
        cells = None if is_last else file.parse_regular(block, types, names)
        if cells is None or empty_rows(cells).any():
            cells = _as_text(file, block, line, is_last).cells
        if is_last and number:
            _refuse_summaries(file, cells)
        return cells

    return in_threads(parsed, enumerate(_blocks(file)))


def _refuse_summaries(file: TextFile, cells: pl.DataFrame, has_subtotals: bool = False) -> None:
    """Refuse subtotals, and a last row that may sum up rows which are not at hand."""
    if cells.height < 6:
        return
    labelled = any(
        column.str.contains(SUBTOTAL).any()
        or (SUMMARY.match(cell or "") and (column == cell).sum() == 1)
        for column, cell in zip(cells, cells.row(-1))
    )
    sizes = [cells[name].cast(pl.Float64, strict=False).abs() for name in file.layout.numeric]
    huge = [(size.head(-1) * 10 < size[-1]).all() for size in sizes if size[-1]]
    if has_subtotals or labelled or (huge and all(huge)):
        raise BetahatError(
            f"A row of '{file.name}' looks like a total or a mean, which cannot be checked in a "
            f"file that is read in parts. {_WAY_OUT}"
        )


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
    both = interpret(both, sample.spelling, row - len(known))[0]
    if _roomy_type(both) != kind or not both.head(len(known)).cast(kind).equals(known.cast(kind)):
        raise BetahatError(
            f"The file is read in parts, and from {row_name(row)} or soon after, '{cells.name}' "
            f"holds another kind of value than above. {_WAY_OUT}"
        )
    return both.slice(len(known))
