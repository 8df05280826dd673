"""A path in, a table out: checks the options, and hands each kind of file to its reader."""

import io
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

import polars as pl

from betahat.data.reading.body import Body, typed
from betahat.data.reading.cells import MISSING, SPACES, Spelling
from betahat.data.reading.delimited import TextFile
from betahat.data.reading.labelled import read_labelled
from betahat.data.reading.origin import Origin as Origin
from betahat.data.reading.parquet import read_parquet
from betahat.data.reading.paths import content_of, file_format, find_files
from betahat.data.reading.sheets import Wanted, read_range, read_workbook
from betahat.data.reading.streamed import stream
from betahat.errors import BetahatError, require_choice
from betahat.files import PathLike

# `scan` streams a table whose cells would take more bytes than this as doubles.
STREAM_TEXT_ABOVE = 1_000_000_000

Missing = str | float | Iterable[str | float] | None
# A table, its notes, and its notes by column.
_Loaded = tuple[pl.DataFrame | pl.LazyFrame, list[str], dict[str, str]]


def read(
    path: PathLike,
    *,
    sheet: str | int | None = None,
    cells: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    missing: Missing = None,
    dates: str | None = None,
) -> pl.DataFrame:
    """Read a table from delimited text (gzip too), Parquet, a workbook, Stata, SPSS or SAS.

    Titles, totals and notes around the table are skipped, and each column's type is decided from
    all its cells. A fit's notes say what was skipped or converted.

    - `path`: A local file, a glob, a folder of Parquet files, or "-" for standard input.
    - `sheet`: A sheet's name, or its place counted from 1. By default, the first with a table.
    - `cells`: The range that holds the header and the rows, as "A1:E65" or "B:D".
    - `encoding`: The text's encoding. By default, UTF-8.
    - `separator`: The character between fields. By default it is found: tab, ; | , or spaces.
    - `decimal`: "." or ",". Needed only where the file does not show which, as in 1,234.
    - `missing`: A mark or code for a missing value, or a list of them, such as -999.
    - `dates`: "dmy" or "mdy". Needed only where the column does not show which, as in 03/04/2024.
    """
    table = _load(path, False, None, sheet, cells, encoding, separator, decimal, missing, dates)
    return cast(pl.DataFrame, table)


def scan(path: PathLike, *, wanted: Wanted = None, **options: Any) -> pl.DataFrame | pl.LazyFrame:
    """As `read`, but a table too large to hold comes as a LazyFrame.

    `wanted` says whether a table's column names are those needed. It chooses among sheets.
    """
    return _load(path, True, wanted, **options)


def unreadable(error: BaseException) -> BetahatError:
    """The error to show for a failure that Polars met while reading."""
    reason = str(error).strip().split("\n")[0]
    if ours := re.search("(?:BetahatError|AmbiguousPoints): (.*)", reason):
        return BetahatError(ours[1])
    return BetahatError(f"Cannot read the data: {reason.rstrip('.')}.")


def _load(
    path: PathLike,
    may_stream: bool,
    wanted: Wanted,
    sheet: str | int | None = None,
    cells: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    missing: Missing = None,
    dates: str | None = None,
) -> pl.DataFrame | pl.LazyFrame:
    given = {"sheet": sheet, "cells": cells, "encoding": encoding, "separator": separator}
    given |= {"decimal": decimal, "dates": dates}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    separator = _checked_separator(separator)
    spelling = _checked_spelling(encoding, decimal, missing, dates)
    if missing is not None:
        options["missing"] = spelling.missing
    try:
        names = find_files(path)
        files = {name: content_of(name) for name in names}
        kind = file_format(names[0], files[names[0]])
        has_sheets, has_cells = kind == "workbook", kind in ("workbook", "text")
        if (sheet is not None and not has_sheets) or (cells and not has_cells):
            raise BetahatError(
                f"'{names[0]}' is a {kind} file, so it has no sheet or cells to choose."
            )
        loaded: _Loaded
        if kind == "Parquet":
            loaded = read_parquet(files, os.fspath(path) not in files, may_stream), [], {}
        elif kind == "statistics":
            tables, notes = zip(*(read_labelled(name, encoding) for name in names))
            loaded = pl.concat(tables), [], notes[0]
        elif kind == "workbook":
            bodies = [
                read_workbook(*file, spelling, sheet, cells, wanted) for file in files.items()
            ]
            loaded = _join(names, bodies)
        else:
            texts = [TextFile(*file, spelling, encoding, separator) for file in files.items()]
            loaded = _read_text(texts, cells, may_stream)
        table, table_notes, column_notes = loaded
        if missing is not None:
            table = _without_codes(table, spelling.missing)
    except OSError as error:
        raise BetahatError(
            f"Cannot read '{error.filename or path}': {error.strerror or error}."
        ) from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise unreadable(error) from None
    paths = tuple(content for content in files.values() if isinstance(content, str))
    table.betahat_origin = Origin(paths, tuple(table_notes), column_notes, options)  # type: ignore[union-attr]
    return table


def _checked_separator(separator: str | None) -> str | None:
    if separator is None:
        return None
    character = {"\\t": "\t", "tab": "\t", "space": " "}.get(str(separator), str(separator))
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        raise BetahatError(f"separator must be one character, 'tab' or 'space', not {separator!r}.")
    return character


def _checked_spelling(
    encoding: str | None, decimal: str | None, missing: Missing, dates: str | None
) -> Spelling:
    require_choice("decimal", decimal, (".", ",", None))
    require_choice("dates", dates, ("dmy", "mdy", None))
    try:
        io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
    except (LookupError, TypeError, ValueError):
        raise BetahatError(f"{encoding!r} is not an encoding. Try 'cp1252' or 'utf-16'.") from None
    if missing is None:
        return Spelling(decimal, dates, MISSING)
    marks = missing if isinstance(missing, Iterable) and not isinstance(missing, str) else [missing]
    return Spelling(decimal, dates, tuple(str(mark).strip(SPACES) for mark in marks))


def _read_text(files: list[TextFile], cells: str | None, may_stream: bool) -> _Loaded:
    names = [file.name for file in files]
    if cells is not None:
        return _join(names, [read_range(f.name, f.grid(), f.spelling, cells) for f in files])
    _require_same_columns(names, [list(file.layout.names.values()) for file in files])
    if may_stream and sum(file.size_as_doubles() for file in files) > STREAM_TEXT_ABOVE:
        return stream(files)
    bodies = [file.body(infer=True) for file in files]
    if any(body.cells.schema != bodies[0].cells.schema for body in bodies):
        bodies = [file.body(infer=False) for file in files]
    return _join(names, bodies)


def _join(names: list[str], bodies: list[Body]) -> _Loaded:
    """The files' rows as one table, typed together."""
    first = bodies[0]
    _require_same_columns(names, [body.cells.columns for body in bodies])
    cells = pl.concat([body.cells for body in bodies], how="diagonal")
    notes = list(dict.fromkeys(note for body in bodies for note in body.notes))
    table, column_notes = typed(replace(first, cells=cells))
    return table, notes, column_notes


def _require_same_columns(names: list[str], columns: list[list[str]]) -> None:
    for name, own in zip(names, columns):
        if differing := set(own) ^ set(columns[0]):
            raise BetahatError(
                f"'{name}' and '{names[0]}' are not one table: only one has '{min(differing)}'."
            )


def _without_codes(table: Any, marks: tuple[str, ...]) -> Any:
    """The table with the user's marks null in columns that came typed: -200 is -200.0 too."""
    codes = pl.Series(marks, dtype=pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
    numbers, texts = pl.selectors.numeric(), pl.selectors.string()
    return table.with_columns(
        pl.when(~numbers.cast(pl.Float64).is_in(codes.drop_nulls().to_list())).then(numbers),
        pl.when(~texts.is_in(list(marks))).then(texts),
    )
