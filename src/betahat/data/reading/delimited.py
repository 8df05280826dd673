"""Delimited text. Polars parses what is regular; `records` takes the rest, line by line."""

import gzip
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice, zip_longest
from mmap import ACCESS_READ, mmap
from typing import IO, Any

import numpy as np
import polars as pl

from betahat.data.reading.body import ZERO_PADDED, Body, Trimmer
from betahat.data.reading.cells import SPACES, is_value, trimmed
from betahat.data.reading.head import HEAD_ROWS, VALUES, Grid
from betahat.data.reading.layout import find_layout
from betahat.data.reading.numerals import hints_at_thousands, proven_mark
from betahat.data.reading.options import Options
from betahat.data.reading.records import find_separator, head_rows, records
from betahat.data.reading.sections import Part, is_unbroken
from betahat.errors import Ambiguous, BetahatError, count
from betahat.memory import require_memory

_LONGEST_LINE, _MOST_COLUMNS = 1 << 22, 100_000
BLOCK_CHARACTERS = 1 << 23


class TextFile:
    """A delimited file, with the separator, layout and spelling that its first lines show."""

    def __init__(self, name: str, content: str | bytes, options: Options) -> None:
        self.name, self.content, self.options = name, content, options
        self.top = 0 if options.cells else max((options.header or 0) - 1, 0)
        with self._open() as text:
            lines, size = [], 0
            for line in islice(self._lines(text), self.top, self.top + 5 * HEAD_ROWS):
                lines.append(line.removeprefix("\ufeff"))
                if (size := size + len(line)) > (1 << 16 if len(lines) > 30 else _LONGEST_LINE):
                    break
            self.is_zipped = isinstance(text.buffer, gzip.GzipFile)
            endings = text.newlines if isinstance(text.newlines, tuple) else (text.newlines,)
        self.is_plain = not (options.encoding or self.is_zipped or "\r" in endings)  # for Polars
        head = self._encoded("".join(lines), self.top)
        if head.count(0) * 20 > len(head):
            raise _other_encoding(f"'{name}' is not text, unless it is UTF-16")
        self.separator = options.separator or find_separator(lines)
        self.pads_quotes = f'{self.separator} "'.encode() in head
        rows, above = head_rows(lines, self.separator)
        if not any(map(any, rows)):
            raise BetahatError(f"'{name}' is empty{' from that line' if self.top else ''}.")
        if max(map(len, rows)) > _MOST_COLUMNS:
            raise BetahatError(f"'{name}' has over {_MOST_COLUMNS:,} columns, which is the limit.")
        self.line_bytes = len(head) / len(lines)
        # Unquoted decimal commas also leave a header one name short.
        numbers = [self.top + line + 1 for line in above]
        self._lay_out(rows, numbers, may_lack_name=self.separator != "," or b'"' in head)
        self.skipped_lines = self.top + above[self.layout.start]
        self._learn_spelling(rows[self.layout.start :])
        # Each mark that Polars must look for slows it.
        self.marks = sorted({c for row in rows for c in row} & {*self.spelling.missing}) or None

    def _learn_spelling(self, rows: Grid) -> None:
        given = self.options.spelling
        if given.usual.decimal == self.separator and self.width > 1:
            given = replace(self.options, usual_decimal=None).spelling
        numeric, marks = set(self.layout.holding(VALUES)), set(given.missing)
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

    def _lay_out(self, rows: Grid, lines: list[int], may_lack_name: bool) -> None:
        """Set `layout`; `width`, the cells in a usual line; `named`, those up to the header's last
        name; and `lengths`, the numbers of cells that a line may have."""
        self.layout = layout = find_layout(rows, lines, self.options)
        header = rows[layout.start if layout.header is None else layout.header]
        self.width = layout.length
        if header[:1] == ["#"] and len(header) > self.width:
            header = header[1:]
        if layout.header is not None and len(header) in layout.names:
            # R's write.table gives the row names no header cell.
            moved = [["", *row] if row is header else row for row in rows]
            shifted = find_layout(moved, lines, self.options)
            unnamed = shifted.has_row_names and self.width == len(header) + 1
            if unnamed and (may_lack_name or not is_value("".join(rows[layout.start][:1]))):
                self.layout, header = shifted, ["", *header]
            else:
                self.width = len(header)
        self.named = max((j + 1 for j, cell in enumerate(header) if cell), default=0)
        self.lengths = {len(header), self.named, max(self.width, self.named)}
        self.width = max(self.width, self.named, *(j + 1 for j in self.layout.names))

    def size_as_doubles(self) -> float:
        """The bytes that the table would take, judged from the file's start."""
        with _binary(self.content) as raw:
            size: float = raw.seek(0, os.SEEK_END)
            if self.is_zipped and not raw.seek(0):
                with suppress(EOFError, zlib.error, OSError), gzip.GzipFile(fileobj=raw) as text:
                    while raw.tell() < 1 << 20 and text.tell() < 1 << 27 and text.read(1 << 20):
                        pass
                    size *= text.tell() / raw.tell()
        return size * max(8 * self.width / self.line_bytes, 1)

    def require_room(self, size: float) -> None:
        way_out = "Give the path to a fit, which reads the file in parts."
        require_memory(size / 2, f"Reading '{self.name}' whole", way_out)  # parsing takes 4 times

    def trimmer(self) -> Trimmer:
        return Trimmer(self.layout, self.spelling, self.options, (self.top, 0))

    def body(self, infer: bool) -> Body:
        """All the rows. With `infer`, columns of plain numbers come typed, at Polars' speed."""
        trimmer, part = self.trimmer(), None
        if infer and not self.spelling.doubt_points:
            part = self._whole_lines(
                self.content if self.is_plain else b"".join(b for b, _ in self.blocks(whole=True)),
                self.skipped_lines,
                self.skipped_lines if self.is_plain else 0,
                null_values=self.marks,
                decimal_comma=self.spelling.mark == ",",
                schema_overrides={f"column_{j}": pl.String for j in self.padded},
            )
        return trimmer.body(part or Part.joined([self.parse_text(*b) for b in self.blocks(True)]))

    def blocks(self, whole: bool = False) -> Iterator[tuple[bytes, int]]:
        """The lines below the header in blocks of UTF-8, each with the count of lines before it."""
        with self._open() as text:
            lines, size = self._lines(text), 0
            line = sum(1 for _ in islice(lines, self.skipped_lines))
            while True:
                pieces = [text.read(BLOCK_CHARACTERS), next(lines, "")]
                # End outside quotes. A stray quote never closes, so the search is bounded.
                quotes = sum(piece.count('"') for piece in pieces if '"' in piece)
                while quotes % 2 and len(pieces) < 10_000:
                    pieces.append(next(lines, ""))
                    quotes += pieces[-1].count('"')
                block = self._encoded("".join(pieces).removeprefix("\ufeff"), line)
                if whole:
                    self.require_room(size := size + len(block))
                yield block, line
                if not pieces[-1]:
                    return
                line += _occurrences(block, "\n")

    def parse(self, block: bytes, before: int, types: dict[str, Any], used: list[str]) -> Part:
        """A block's columns, at least those `used`, as `types` if every cell fits its type."""
        names, last = self.layout.names, self.width - 1
        schema = {str(j): types.get(names.get(j, ""), pl.String) for j in range(self.width)}
        if len(used) < len(names) and b'"' not in block:
            # Asked for some columns, Polars lets a long line pass, so count the separators.
            wanted = sorted({last, *(j for j, name in names.items() if name in used)})
            cells = self._polars(block, schema=schema, columns=wanted, null_values=self.marks)
            if cells is not None and not cells.to_series(-1).has_nulls():
                cells = pl.DataFrame({names[j]: cells[str(j)] for j in wanted if j in names})
                is_even = _occurrences(block, self.separator) == len(cells) * last
                if is_even and is_unbroken(cells, self.layout):
                    return Part(cells, np.arange(before + 1, before + 1 + cells.height))
        part = self._whole_lines(block, before, schema=schema, null_values=self.marks)
        return part or self.parse_text(block, before)

    def _polars(self, content: str | bytes, **options: Any) -> pl.DataFrame | None:
        if not self.pads_quotes:
            with suppress(pl.exceptions.PolarsError, OSError):
                return pl.read_csv(
                    content, has_header=False, separator=self.separator, glob=False, **options
                )
        return None

    def _whole_lines(
        self, content: str | bytes, before: int, skip_lines: int = 0, **options: Any
    ) -> Part | None:
        """The table's columns, or None unless Polars parses them and no line is short."""
        cells = self._polars(content, skip_lines=skip_lines, **options)
        if cells is None or cells.width != self.width or self.width not in self.lengths:
            return None

        texts = [column for column in cells if column.dtype == pl.String]

        def outside_text(character: str) -> int:
            with _binary(content) as raw:
                above = b"".join(islice(raw, skip_lines)).count(character.encode())
            inside = sum(int(t.str.count_matches(character, literal=True).sum()) for t in texts)
            return _occurrences(content, character) - above - inside

        # Polars pads a short line with nulls, so at any sign of one, count the separators.
        if cells.to_series(-1).has_nulls():
            filled = cells.select(pl.any_horizontal(pl.all().is_not_null()).sum()).item()
            if self.width == 1 or outside_text(self.separator) != filled * (self.width - 1):
                return None
        if options.get("decimal_comma") and outside_text("."):  # it took 1.234 for a decimal
            return None
        lines = np.arange(before + 1, before + 1 + cells.height)
        for text in texts if texts and _has_quotes(content) else ():
            if text.str.contains("\n", literal=True).any():  # a quoted cell spans lines
                lines[1:] += text.str.count_matches("\n").fill_null(0).cum_sum().to_numpy()[:-1]
        names = self.layout.names
        return Part(pl.DataFrame({name: cells.to_series(j) for j, name in names.items()}), lines)

    def parse_text(self, block: bytes, before: int) -> Part:
        """A block's cells as text."""
        if part := self._whole_lines(block, before, infer_schema=False):
            return replace(part, cells=pl.DataFrame([trimmed(column) for column in part.cells]))
        rows, lines, faults = list[list[str]](), [], {}
        for row, line in records(self.name, block.decode(), self.separator, before):
            is_ragged = len(row) not in self.lengths or len(row) < self.named
            if is_ragged and "".join(row).strip(SPACES):
                faults[len(rows)] = (
                    f"Line {line} of '{self.name}' has {count(len(row), 'field')}, but the table "
                    f"has {self.named}: {self.separator.join(row)[:60]!r}. Correct the line. If "
                    "it is no part of the table, set the header or cells option (--header, "
                    "--cells). If it is split wrongly, set the separator option (--separator)."
                )
            rows.append(row + [""] * (self.width - len(row)))
            lines.append(line)
        columns = [
            trimmed(pl.Series(name, [row[j] for row in rows], pl.String))
            for j, name in self.layout.names.items()
        ]
        return Part(pl.DataFrame(columns), np.array(lines, int), faults)

    def all_records(self) -> list[tuple[list[str], int]]:
        """Every row of the file, as a spreadsheet would show it, and its line."""
        self.require_room(8 * self.size_as_doubles())
        with self._open() as text:
            whole = self._encoded(text.read().removeprefix("\ufeff"), 0).decode()
        return list(records(self.name, whole, self.separator, 0))

    def _lines(self, text: IO[str]) -> Iterator[str]:
        while line := text.readline(_LONGEST_LINE):
            if len(line) == _LONGEST_LINE:
                raise BetahatError(f"A line of '{self.name}' passes the limit of 4 MB.")
            yield line

    @contextmanager
    def _open(self) -> Iterator[io.TextIOWrapper]:
        with _binary(self.content) as raw:
            zipped = raw.read(2) == b"\x1f\x8b"
            raw.seek(0)
            stream: IO[bytes] | gzip.GzipFile = gzip.GzipFile(fileobj=raw) if zipped else raw
            try:
                yield io.TextIOWrapper(stream, self.options.encoding or "utf-8", "surrogateescape")
            except UnicodeError as error:
                raise _other_encoding(f"'{self.name}' cannot be decoded: {error}") from None
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise BetahatError(f"'{self.name}' is damaged: {error}.") from None

    def _encoded(self, text: str, before: int) -> bytes:
        """The text as UTF-8. Undecodable bytes fail here, where their line is known."""
        try:
            return text.encode()
        except UnicodeEncodeError as error:
            line, encoding = before + text.count("\n", 0, error.start) + 1, self.options.encoding
            cause = f"Line {line} of '{self.name}' is not {encoding or 'UTF-8'} text"
            raise _other_encoding(cause) from None


def _other_encoding(cause: str) -> Ambiguous:
    advice = "Set the encoding option (--encoding): 'cp1252' and 'utf-16' are common on Windows."
    return Ambiguous(f"{cause}. {advice}", "encoding", ("utf-8", "cp1252", "utf-16", "cp1250"))


def _binary(content: str | bytes) -> IO[bytes]:
    return open(content, "rb") if isinstance(content, str) else io.BytesIO(content)


def _has_quotes(content: str | bytes) -> bool:
    if isinstance(content, bytes):
        return b'"' in content
    with open(content, "rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
        return data.find(b'"') >= 0


def _occurrences(content: str | bytes, character: str) -> int:
    if isinstance(content, str):
        data = np.asarray(np.memmap(content, mode="r"))
    else:
        data = np.frombuffer(content, np.uint8)
    step = 1 << 18  # stays in the cache
    parts = (data[start : start + step] for start in range(0, len(data), step))
    return sum(int(np.count_nonzero(part == ord(character))) for part in parts)
