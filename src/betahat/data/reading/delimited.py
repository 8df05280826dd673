"""Delimited text. Polars parses what is regular; the csv module takes the rest, line by line."""

import csv
import gzip
import io
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from typing import IO, Any

import numpy as np
import polars as pl

from betahat.data.reading.body import RAGGED, Body, empty_rows, trim
from betahat.data.reading.cells import SPACES, Spelling, is_value
from betahat.data.reading.layout import HEAD_ROWS, Rows, find_layout
from betahat.data.reading.numerals import proven_marks
from betahat.errors import BetahatError, count

BLOCK_CHARACTERS = 1 << 23
_NO_SEPARATOR = "\x1f"  # for a file of one column


class TextFile:
    """A delimited file, with the separator, layout and spelling that its first lines show."""

    def __init__(
        self,
        name: str,
        content: str | bytes,
        spelling: Spelling,
        encoding: str | None,
        separator: str | None,
    ) -> None:
        self.name, self.content, self.encoding = name, content, encoding
        with self._open() as text:
            lines = [text.readline().removeprefix("\ufeff"), *text.readlines(1 << 16)]
            lines = [*lines, *islice(text, max(0, 30 - len(lines)))][: 5 * HEAD_ROWS]
            unusual = "\r" in [*(text.newlines or ())] and text.newlines != "\r\n"
            self.is_zipped = isinstance(text.buffer, gzip.GzipFile)
            self.is_plain = not (encoding or unusual or self.is_zipped)
        head = self._encoded("".join(lines), 0)
        if head.count(0) * 20 > len(head):
            raise BetahatError(
                f"'{name}' is not text. If it is UTF-16, set the encoding option (--encoding)."
            )
        self.line_bytes = len(head) / len(lines)
        self.separator = separator or _find_separator(lines)
        self.pads_quotes = f'{self.separator} "'.encode() in head
        rows, ends = _head_rows(lines, self.separator)
        if not any(map(any, rows)):
            raise BetahatError(f"'{name}' is empty.")
        # Unquoted decimal commas also leave a header one name short.
        self._lay_out(rows, may_lack_name=self.separator != "," or b'"' in head)
        self.skipped_lines = [0, *ends][self.layout.start]
        marks = proven_marks(cell for row in rows[self.layout.start :] for cell in row)
        # Between commas, a quoted 1,2 may as well be a list, so it says nothing of other columns.
        shown = min(marks) if len(marks) == 1 and marks != {self.separator} else None
        doubt = not (spelling.decimal or shown) and (self.separator == ";" or marks == {","})
        self.spelling = replace(spelling, shown_decimal=shown, doubt_points=doubt)
        if shown == "," and not spelling.decimal:
            self.layout.notes.append("Read the comma as the decimal mark.")
        # Each mark that Polars must look for slows it.
        self.marks = sorted({cell for row in rows for cell in row} & set(spelling.missing)) or None

    def _lay_out(self, rows: Rows, may_lack_name: bool) -> None:
        self.layout = layout = find_layout(rows)
        header = rows[layout.start if layout.header is None else layout.header]
        lengths = Counter(len(row) for row in rows[layout.start :] if any(row))
        self.width = max(lengths, key=lengths.__getitem__, default=len(header))
        if layout.header is not None and len(header) in layout.names:
            # R's write.table gives the row names no header cell.
            shifted = find_layout([["", *row] if row is header else row for row in rows])
            unnamed = shifted.has_row_names and self.width == len(header) + 1
            if unnamed and (may_lack_name or not is_value("".join(rows[layout.start][:1]))):
                self.layout, header = shifted, ["", *header]
            else:
                self.width = len(header)
        self.named = max((j + 1 for j, cell in enumerate(header) if cell), default=0)
        self.lengths = {len(header), self.named, max(self.width, self.named)}
        self.width = max(self.width, self.named, *(j + 1 for j in self.layout.names))

    def size_as_doubles(self) -> float:
        """The bytes that the table would take, judged from its first lines."""
        content = self.content
        size = os.path.getsize(content) if isinstance(content, str) else len(content)
        return size * (4 if self.is_zipped else 1) * max(8 * self.width / self.line_bytes, 1)

    def body(self, infer: bool) -> Body:
        """All the rows. With `infer`, columns of plain numbers come typed, at Polars' speed."""
        cells = None
        if infer and not self.spelling.doubt_points:
            content = self.content if self.is_plain else b"".join(b for b, _ in self.blocks())
            skipped = self.skipped_lines if self.is_plain else 0
            commas = self.spelling.mark == ","
            cells = self._whole_lines(
                content, skipped, null_values=self.marks, decimal_comma=commas
            )
        if cells is None:
            cells = pl.concat([self.parse_text(*block) for block in self.blocks()], how="diagonal")
        return trim(cells, self.layout, self.spelling)

    def blocks(self) -> Iterator[tuple[bytes, int]]:
        """The lines below the header in blocks of UTF-8, each with the count of lines before it."""
        with self._open() as text:
            line = len(list(islice(text, self.skipped_lines)))
            while True:
                pieces = [text.read(BLOCK_CHARACTERS), text.readline()]
                # End outside quotes. A stray quote never closes, so the search is bounded.
                quotes = sum(piece.count('"') for piece in pieces if '"' in piece)
                while quotes % 2 and len(pieces) < 10_000:
                    pieces.append(text.readline())
                    quotes += pieces[-1].count('"')
                block = self._encoded("".join(pieces).removeprefix("\ufeff"), line)
                yield block, line
                if not pieces[-1]:
                    return
                line += _occurrences(block, "\n")

    def parse_regular(
        self, block: bytes, types: dict[str, Any], used: list[str]
    ) -> pl.DataFrame | None:
        """A block's columns, at least those `used`, if each line is whole and each cell fits."""
        names, last = self.layout.names, self.width - 1
        schema = {str(j): types.get(names.get(j, ""), pl.String) for j in range(self.width)}
        if len(used) < len(names) and b'"' not in block:
            # Asked for some columns, Polars lets a long line pass, so count the separators.
            wanted = sorted({last, *(j for j, name in names.items() if name in used)})
            cells = self._polars(block, schema=schema, columns=wanted, null_values=self.marks)
            if (
                cells is not None
                and not cells.to_series(-1).has_nulls()
                and _occurrences(block, self.separator) == cells.height * last
            ):
                return pl.DataFrame({names[j]: cells[str(j)] for j in wanted if j in names})
        return self._whole_lines(block, schema=schema, null_values=self.marks)

    def _polars(self, content: str | bytes, **options: Any) -> pl.DataFrame | None:
        if not self.pads_quotes:
            with suppress(pl.exceptions.PolarsError, OSError):
                return pl.read_csv(
                    content, has_header=False, separator=self.separator, glob=False, **options
                )
        return None

    def _whole_lines(
        self, content: str | bytes, skip_lines: int = 0, **options: Any
    ) -> pl.DataFrame | None:
        """The table's columns, or None unless Polars parses them and no line is short."""
        cells = self._polars(content, skip_lines=skip_lines, **options)
        if cells is None or cells.width != self.width or self.width not in self.lengths:
            return None

        def outside_text(character: str) -> int:
            with _binary(content) as raw:
                above = b"".join(islice(raw, skip_lines)).count(character.encode())
            texts = cells.select(pl.selectors.string())
            inside = sum(
                int(text.str.count_matches(character, literal=True).sum()) for text in texts
            )
            return _occurrences(content, character) - above - inside

        # Polars pads a short line with nulls, so at any sign of one, count the separators.
        if cells.to_series(-1).has_nulls():
            filled = cells.height - int(empty_rows(cells).sum())
            if self.width == 1 or outside_text(self.separator) != filled * (self.width - 1):
                return None
        if options.get("decimal_comma") and outside_text("."):  # it took 1.234 for a decimal
            return None
        return pl.DataFrame({name: cells.to_series(j) for j, name in self.layout.names.items()})

    def parse_text(self, block: bytes, lines_before: int) -> pl.DataFrame:
        """A block's cells as text, with the column RAGGED if the lines are not regular."""
        cells = self._whole_lines(block, infer_schema=False)
        if cells is not None:
            return pl.DataFrame([_trimmed(column) for column in cells])
        rows, faults = [], []
        for row, line in _records(self.name, block.decode(), self.separator, lines_before):
            fault = None
            if (len(row) not in self.lengths or len(row) < self.named) and "".join(row).strip(
                SPACES
            ):
                fault = (
                    f"Line {line} of '{self.name}' has {count(len(row), 'field')}, but the table "
                    f"has {self.named}: {self.separator.join(row)[:60]!r}. Correct the line, or "
                    "set the separator option (--separator)."
                )
            rows.append(row + [""] * (self.width - len(row)))
            faults.append(fault)
        columns = [
            _trimmed(pl.Series(name, [row[j] for row in rows], pl.String))
            for j, name in self.layout.names.items()
        ]
        return pl.DataFrame([*columns, pl.Series(RAGGED, faults, pl.String)])

    def grid(self) -> Rows:
        """Every cell of the file, as a spreadsheet would show it."""
        with self._open() as text:
            whole = self._encoded(text.read().removeprefix("\ufeff"), 0).decode()
        return [row for row, _ in _records(self.name, whole, self.separator, 0)]

    @contextmanager
    def _open(self) -> Iterator[io.TextIOWrapper]:
        with _binary(self.content) as raw:
            zipped = raw.read(2) == b"\x1f\x8b"
            raw.seek(0)
            stream: IO[bytes] | gzip.GzipFile = gzip.GzipFile(fileobj=raw) if zipped else raw
            try:
                yield io.TextIOWrapper(stream, self.encoding or "utf-8", "surrogateescape")
            except (UnicodeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise BetahatError(
                    f"'{self.name}' is damaged or in another encoding: {error}."
                ) from None

    def _encoded(self, text: str, lines_before: int) -> bytes:
        """The text as UTF-8. Undecodable bytes fail here, where their line is known."""
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            line = lines_before + text.count("\n", 0, error.start) + 1
            raise BetahatError(
                f"Line {line} of '{self.name}' is not {self.encoding or 'UTF-8'} text. Set the "
                "encoding option (--encoding): 'cp1252' and 'utf-16' are common on Windows."
            ) from None


def _binary(content: str | bytes) -> IO[bytes]:
    return open(content, "rb") if isinstance(content, str) else io.BytesIO(content)


def _trimmed(column: pl.Series) -> pl.Series:
    cells = column.str.strip_chars(SPACES)
    return cells.set(cells == "", None)


def _reader(lines: list[str], separator: str, strict: bool = False) -> Any:
    if separator == " ":
        lines = [line.replace("\t", " ").strip(" \n") + "\n" for line in lines]
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _head_rows(lines: list[str], separator: str) -> tuple[Rows, list[int]]:
    """The first rows below any long run of comments, and the line on which each ends."""
    rows, ends, reader, left = [], [], _reader(lines, separator), HEAD_ROWS
    with suppress(csv.Error):  # reported when the body is parsed
        for row in reader:
            rows.append([cell.strip(SPACES) for cell in row])
            ends.append(reader.line_num)
            if not (left := left - (not row or not row[0].startswith("#"))):
                break
    return rows, ends


def _records(name: str, text: str, separator: str, before: int) -> Iterator[tuple[list[str], int]]:
    """Each row, and the line on which it starts."""
    if separator != " ":
        text = re.sub(f'" +(?={re.escape(separator)}|\n|$)', '"', text)
    reader = _reader(io.StringIO(text).readlines(), separator, strict=True)
    line = before + 1
    try:
        for row in reader:
            yield row, line
            line = before + reader.line_num + 1
    except csv.Error as error:
        raise BetahatError(
            f"Line {line} of '{name}' has an unclosed quote or an overlong cell: {error}."
        ) from None


def _find_separator(lines: list[str]) -> str:
    """The separator under which the csv module finds the most lines of one length."""
    lines = [line for line in lines if line.strip() and line[0] != "#"][:50] or lines
    best, most = _NO_SEPARATOR, 0
    for separator in "\t;|, ":
        if separator == " " and 2 * most > len(lines):
            break
        if not any(separator in line for line in lines):
            continue
        rows = _head_rows(lines, separator)[0]
        lengths = Counter(len(row) for row in rows if len(row) > 1)
        for length, times in lengths.most_common(1):
            # Under one name, 1,5 or New York is one cell. Under a title, a header would follow.
            if len(rows[0]) == 1 and (separator == " " or (separator, length) == (",", 2)):
                valued = {any(map(is_value, row)) for row in rows if len(row) == length}
                times *= len(valued) == 2
            if times > most:
                best, most = separator, times
    return best


def _occurrences(content: str | bytes, character: str) -> int:
    data = (
        np.memmap(content, mode="r")
        if isinstance(content, str)
        else np.frombuffer(content, np.uint8)
    )
    step = 1 << 18  # stays in the cache
    data = np.asarray(data)
    return sum(
        int(np.count_nonzero(data[i : i + step] == ord(character)))
        for i in range(0, len(data), step)
    )
