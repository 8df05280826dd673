"""Delimited text. Polars parses what is regular; `records` takes the rest, line by line."""

import gzip
import io
import os
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice, zip_longest
from typing import IO, Any

import numpy as np
import polars as pl

from betahat.data.reading.body import RAGGED, ZERO_PADDED, Body, empty_rows, trim
from betahat.data.reading.cells import SPACES, Spelling, is_value, trimmed
from betahat.data.reading.layout import HEAD_ROWS, Rows, find_layout
from betahat.data.reading.numerals import hints_at_thousands, proven_mark
from betahat.data.reading.records import find_separator, head_rows, records
from betahat.errors import BetahatError, count

BLOCK_CHARACTERS = 1 << 23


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
            endings = text.newlines if isinstance(text.newlines, tuple) else (text.newlines,)
            self.is_zipped = isinstance(text.buffer, gzip.GzipFile)
            self.is_plain = not (
                encoding or "\r" in endings or self.is_zipped
            )  # Polars can open it
        head = self._encoded("".join(lines), 0)
        if head.count(0) * 20 > len(head):
            raise BetahatError(
                f"'{name}' is not text. If it is UTF-16, set the encoding option (--encoding)."
            )
        self.line_bytes = len(head) / len(lines)
        self.separator = separator or find_separator(lines)
        self.pads_quotes = f'{self.separator} "'.encode() in head
        rows, ends = head_rows(lines, self.separator)
        if not any(map(any, rows)):
            raise BetahatError(f"'{name}' is empty.")
        # Unquoted decimal commas also leave a header one name short.
        self._lay_out(rows, may_lack_name=self.separator != "," or b'"' in head)
        self.skipped_lines = [0, *ends][self.layout.start]
        self._learn_spelling(rows[self.layout.start :], spelling)
        # Each mark that Polars must look for slows it.
        self.marks = sorted({cell for row in rows for cell in row} & set(spelling.missing)) or None

    def _learn_spelling(self, rows: Rows, given: Spelling) -> None:
        numeric, marks = set(self.layout.numeric), set(given.missing)
        columns = {
            j: [cell for cell in cells if cell not in marks]
            for j, cells in enumerate(zip_longest(*rows, fillvalue=""))
            if self.layout.names.get(j) in numeric
        }
        self.padded = [j for j, cells in columns.items() if any(map(ZERO_PADDED.match, cells))]
        proven = proven_mark(cell for cells in columns.values() for cell in cells)
        # Between commas, a quoted 1,2 may as well be a list, so it says nothing of other columns.
        shown = None if proven == self.separator else proven
        doubt = not (given.decimal or shown) and (
            self.separator == ";"
            or proven == ","
            or (self.separator != "," and any(map(hints_at_thousands, columns.values())))
        )
        self.spelling = replace(given, shown_decimal=shown, doubt_points=doubt)
        if shown == "," and not given.decimal:
            self.layout.notes.append("The file's decimal mark was taken to be a comma.")

    def _lay_out(self, rows: Rows, may_lack_name: bool) -> None:
        """Set `layout`; `width`, the cells in a usual line; `named`, those up to the header's last
        name; and `lengths`, the numbers of cells that a line may have."""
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
            codes = {f"column_{j}": pl.String for j in self.padded}
            cells = self._whole_lines(
                content,
                skipped,
                null_values=self.marks,
                decimal_comma=commas,
                schema_overrides=codes,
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
            return pl.DataFrame([trimmed(column) for column in cells])
        rows, faults = [], []
        for row, line in records(self.name, block.decode(), self.separator, lines_before):
            fault = None
            ragged = len(row) not in self.lengths or len(row) < self.named
            if ragged and "".join(row).strip(SPACES):
                fault = (
                    f"Line {line} of '{self.name}' has {count(len(row), 'field')}, but the table "
                    f"has {self.named}: {self.separator.join(row)[:60]!r}. Correct the line, or "
                    "set the separator option (--separator)."
                )
            rows.append(row + [""] * (self.width - len(row)))
            faults.append(fault)
        columns = [
            trimmed(pl.Series(name, [row[j] for row in rows], pl.String))
            for j, name in self.layout.names.items()
        ]
        return pl.DataFrame([*columns, pl.Series(RAGGED, faults, pl.String)])

    def grid(self) -> Rows:
        """Every cell of the file, as a spreadsheet would show it."""
        with self._open() as text:
            whole = self._encoded(text.read().removeprefix("\ufeff"), 0).decode()
        return [row for row, _ in records(self.name, whole, self.separator, 0)]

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


def _occurrences(content: str | bytes, character: str) -> int:
    if isinstance(content, str):
        data = np.asarray(np.memmap(content, mode="r"))
    else:
        data = np.frombuffer(content, np.uint8)
    step = 1 << 18  # stays in the cache
    parts = (data[start : start + step] for start in range(0, len(data), step))
    return sum(int(np.count_nonzero(part == ord(character))) for part in parts)
