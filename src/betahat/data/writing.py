"""Batches of rows in; a CSV, Parquet or Excel file out, whole or not at all."""

import math
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import polars as pl

from betahat.errors import BetahatError, require_choice, row_name
from betahat.files import PathLike, replacing

FORMATS = ("csv", "tsv", "parquet", "xlsx")
EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767
_RUNS = r"^(?:\s*[-+=@]|[\t\r])"
_NUMBER = r"^[-+](?:[0-9]+[.,]?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?$"


def write(
    batches: Iterable[pl.DataFrame],
    target: PathLike | BinaryIO | None,
    inputs: Iterable[PathLike] = (),
    *,
    format: str | None = None,
) -> None:
    """Write the rows to a path, to a binary file object, or for None as CSV to standard output.

    `format` is one of FORMATS; for a path, its suffix is the default. One batch is held at a time.
    A path may not be one of `inputs`. A file object is left open, and gets nothing on an error.
    """
    if target is None:
        sys.stdout.writelines(_delimited(batches, ","))
        return
    if not isinstance(target, str | os.PathLike):
        require_choice("format", format, FORMATS)
        with TemporaryDirectory() as folder:
            write(batches, whole := Path(folder, f"table.{format}"))
            with whole.open("rb") as file:
                shutil.copyfileobj(file, target)
        return
    if format is None and (format := Path(target).suffix.lower()[1:]) not in FORMATS:
        raise BetahatError(
            f"Cannot write '{target}': its name must end .csv, .tsv, .parquet or .xlsx."
        )
    require_choice("format", format, FORMATS)
    with replacing(target, inputs) as scratch:
        if format in ("csv", "tsv"):
            with scratch.open("w", encoding="utf-8", newline="") as text:
                text.writelines(_delimited(batches, "," if format == "csv" else "\t"))
            return
        with TemporaryDirectory(prefix=".", suffix=".partial", dir=scratch.parent) as folder:
            (_parquet if format == "parquet" else _excel)(batches, scratch, folder)


def _delimited(batches: Iterable[pl.DataFrame], separator: str) -> Iterator[str]:
    for number, batch in enumerate(batches):
        _require_flat(batch)
        if number == 0:
            names = pl.DataFrame([[name] for name in _inert(pl.Series(batch.columns))])
            yield names.write_csv(include_header=False, separator=separator)
        texts = batch.select(pl.selectors.string(include_categorical=True) | pl.selectors.enum())
        safe = batch.with_columns(_inert(column.cast(pl.String)) for column in texts)
        for part in safe.iter_slices(50_000):
            yield part.write_csv(include_header=False, separator=separator)


def _inert(text: pl.Series) -> pl.Series:
    """The text, with an apostrophe before whatever a spreadsheet would run as a formula."""
    runs = text.str.contains(_RUNS) & ~text.str.contains(_NUMBER)
    return ("'" + text).zip_with(runs.fill_null(False), text).alias(text.name)


def _require_flat(batch: pl.DataFrame) -> None:
    for name, kind in batch.schema.items():
        if kind.is_nested() or kind in (pl.Binary, pl.Duration, pl.Object):
            raise BetahatError(f"The column '{name}' holds {kind}, which only Parquet can store.")


def _parquet(batches: Iterable[pl.DataFrame], path: Path, folder: str) -> None:
    # Polars cannot append to a Parquet file, so the batches wait on disk.
    parts = []
    try:
        for number, batch in enumerate(batches):
            batch.write_parquet(part := Path(folder, str(number)), compression="lz4")
            parts.append(part)
        (pl.scan_parquet(parts, glob=False) if parts else pl.LazyFrame()).sink_parquet(path)
    except pl.exceptions.PolarsError as error:  # a full disk among them
        raise OSError(str(error).splitlines()[0]) from None


def _excel(batches: Iterable[pl.DataFrame], path: Path, folder: str) -> None:
    import xlsxwriter

    options = {
        "constant_memory": True,
        "tmpdir": folder,
        "use_zip64": True,
        "remove_timezone": True,
        "nan_inf_to_errors": True,
    }
    book = xlsxwriter.Workbook(path, options)
    sheet = book.add_worksheet()
    sheet.add_write_handler(str, _write_text)
    spellings = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
    formats = {kind: book.add_format({"num_format": text}) for kind, text in spellings.items()}
    row = 0
    for batch in batches:
        _require_flat(batch)
        if max(row, 1) + batch.height > EXCEL_ROWS or batch.width > EXCEL_COLUMNS:
            raise BetahatError(
                f"An Excel sheet holds {EXCEL_ROWS - 1:,} rows of {EXCEL_COLUMNS:,} columns, and "
                "there are more. Write .csv or .parquet."
            )
        styles = [formats.get(kind.base_type()) for kind in batch.dtypes]
        if row == 0:
            sheet.write_row(0, 0, batch.columns, book.add_format({"bold": True}))
            for column, style in enumerate(styles):
                sheet.set_column(column, column, 19 if style else 12)
            row = 1
        for values in batch.iter_rows():
            for column, value in enumerate(values):
                if value is not None and not (isinstance(value, float) and math.isnan(value)):
                    sheet.write(row, column, as_excel_holds(value), styles[column])
            row += 1
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def as_excel_holds(value: Any) -> Any:
    """Text in place of what Excel would change: it keeps 15 digits, and its calendar is right only
    from March 1900."""
    if isinstance(value, int | Decimal) and value == int(value) and abs(int(value)) >= 10**15:
        return str(value)
    if isinstance(value, date) and (value.year, value.month) < (1900, 3):
        return str(value)
    return value


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> int:
    """Left alone, the library would take text for a formula or a link, and cut a long one short."""
    if len(text) > EXCEL_CHARACTERS:
        raise BetahatError(
            f"An Excel cell holds {EXCEL_CHARACTERS:,} characters, and a text in "
            f"{row_name(row - 1) if row else 'the header'} has more. Write .csv or .parquet."
        )
    return sheet.write_string(row, column, text, style)
