"""A path in, a table out: hands each kind of file to its reader."""

import os
from dataclasses import replace
from typing import Any, cast

import polars as pl

from betahat.data.reading.body import Body, typed
from betahat.data.reading.delimited import TextFile
from betahat.data.reading.labelled import read_labelled
from betahat.data.reading.options import Missing, Options
from betahat.data.reading.origin import Origin as Origin
from betahat.data.reading.parquet import read_parquet, stored_index
from betahat.data.reading.paths import content_of, file_format, find_files
from betahat.data.reading.sheets import Workbook, read_range
from betahat.data.reading.streamed import stream
from betahat.errors import BetahatError
from betahat.files import PathLike

# `scan` streams a table whose cells would take more bytes than this as doubles.
STREAM_TEXT_ABOVE = 1_000_000_000

Table = pl.DataFrame | pl.LazyFrame


def read(
    path: PathLike,
    *,
    sheet: str | int | None = None,
    cells: str | None = None,
    header: int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    missing: Missing = None,
    dates: str | None = None,
) -> pl.DataFrame:
    """Read a table from delimited text (gzip too), Parquet, a workbook, Stata, SPSS or SAS.

    The result is a Polars DataFrame without the titles, totals and notes around the table. Each
    column's type is decided from all its cells. A fit's notes say what was skipped or converted.

    - `path`: A local file, a glob, a folder of Parquet files, or "-" for standard input.
    - `sheet`: A sheet's name, or its place counted from 1. By default, the first with a table.
    - `cells`: The range that holds the header and the rows, as "A1:E65" or "B:D".
    - `header`: The header's line in the file or row in the sheet, from 1; 0 if there is none.
    - `encoding`: The text's encoding. By default, UTF-8.
    - `separator`: The character between fields. By default it is found: tab, ; | , or spaces.
    - `decimal`: "." or ",". Needed only where the file does not show which, as in 1,234.
    - `missing`: A mark or code for a missing value, or a list of them, such as -999.
    - `dates`: "dmy" or "mdy". Needed only where the column does not show which, as in 03/04/2024.

    >>> cars.write_csv("cars.csv", separator=";")
    >>> bh.read("cars.csv")["mpg"].head(2).to_list()
    [21.0, 21.0]
    """
    options = Options(sheet, cells, header, encoding, separator, decimal, missing, dates)
    return cast(pl.DataFrame, _load(path, options, may_stream=False))


def scan(path: PathLike, **options: Any) -> Table:
    """As `read`, with all the `Options`, but a table too large to hold comes as a LazyFrame."""
    return _load(path, Options(**options), may_stream=True)


def sheet_names(path: PathLike) -> list[str]:
    """The names of a workbook's sheets. Other files have none."""
    content = content_of(name := find_files(path)[0])
    return Workbook(name, content).titles if file_format(name, content) == "workbook" else []


def read_cells(name: str, **options: Any) -> Body:
    """The rows of data in one text file or workbook, with every column still text."""
    return _as_text(name, content_of(name), Options(**options))


def unreadable(error: BaseException) -> BetahatError:
    """The error to show for a failure that Polars met while reading."""
    reason = str(error).strip().split("\n")[0]
    return BetahatError(f"Cannot read the data: {reason.rstrip('.')}.")


def without_codes(table: Any, marks: tuple[str, ...]) -> Any:
    """The table with the user's marks null in columns that came typed: -200 is -200.0 too."""
    codes = pl.Series(marks, dtype=pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
    numbers, texts = pl.selectors.numeric(), pl.selectors.string()
    return table.with_columns(
        pl.when(~numbers.cast(pl.Float64).is_in(codes.drop_nulls().to_list())).then(numbers),
        pl.when(~texts.is_in(list(marks))).then(texts),
    )


def _load(path: PathLike, options: Options, may_stream: bool) -> Table:
    table: Table
    try:
        names = find_files(path)
        files = {name: content_of(name) for name in names}
        kind, origin = file_format(names[0], files[names[0]]), Origin()
        unusable = {"workbook": (), "text": ("sheet",)}.get(kind, ("sheet", "cells", "header"))
        for option in set(unusable) & set(options.given()):
            raise BetahatError(f"'{names[0]}' is a {kind} file, so it has no {option} to choose.")
        if kind == "Parquet":
            table = read_parquet(files, os.fspath(path) not in files, may_stream)
            origin = Origin(index=tuple(stored_index(files[names[0]])))
        elif kind == "statistics":
            tables, notes = zip(*(read_labelled(name, options.encoding) for name in names))
            table, origin = pl.concat(tables), Origin(column_notes=notes[0])
        elif kind == "workbook" or options.cells is not None:
            table, origin = _join(names, [_as_text(*file, options) for file in files.items()])
        else:
            table, origin = _read_text([TextFile(*f, options) for f in files.items()], may_stream)
        if options.missing is not None:
            table = without_codes(table, options.missing)
        notations = dict.fromkeys(table.collect_schema(), options.spelling.notation)
    except OSError as error:
        reason = error.strerror or error
        raise BetahatError(f"Cannot read '{error.filename or path}': {reason}.") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise unreadable(error) from None
    paths = tuple(content for content in files.values() if isinstance(content, str))
    vars(table)["betahat_origin"] = replace(
        origin, paths=paths, options=options.given(), notations=origin.notations or notations
    )
    return table


def _as_text(name: str, content: str | bytes, options: Options) -> Body:
    if file_format(name, content) == "workbook":
        return Workbook(name, content).read(options)
    file = TextFile(name, content, options)
    return file.body(infer=False) if options.cells is None else read_range(file)


def _read_text(files: list[TextFile], may_stream: bool) -> tuple[Table, Origin]:
    names = [file.name for file in files]
    require_same_columns(names, [list(file.layout.kinds) for file in files])
    size = sum(file.size_as_doubles() for file in files)
    if may_stream and size > STREAM_TEXT_ABOVE:
        return stream(files)
    try:
        files[0].require_room(size)
    except BetahatError:
        if may_stream:
            return stream(files)
        raise
    bodies = [file.body(infer=True) for file in files]
    if any(body.cells.schema != bodies[0].cells.schema for body in bodies):
        bodies = [file.body(infer=False) for file in files]
    return _join(names, bodies)


def _join(names: list[str], bodies: list[Body]) -> tuple[pl.DataFrame, Origin]:
    """The files' rows as one table, typed together."""
    first = bodies[0]
    require_same_columns(names, [body.cells.columns for body in bodies])
    cells = pl.concat([body.cells for body in bodies], how="diagonal")
    notes = tuple(dict.fromkeys(note for body in bodies for note in body.notes))
    table, column_notes, notations = typed(replace(first, cells=cells))
    runs = tuple(first.runs) if len(bodies) == 1 else ()
    return table, Origin((), notes, column_notes, {}, notations, first.sheet, runs)


def require_same_columns(names: list[str], columns: list[list[str]]) -> None:
    for name, own in zip(names, columns):
        if differing := set(own) ^ set(columns[0]):
            raise BetahatError(
                f"'{name}' and '{names[0]}' are not one table: only one has '{min(differing)}'."
            )
