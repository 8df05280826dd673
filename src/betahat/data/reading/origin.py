"""Where a table came from."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from betahat.data.reading.cells import Notation


@dataclass(frozen=True)
class Origin:
    """A table's files, the reading options given, and what reading skipped or converted.

    It is the attribute `betahat_origin` of the very table that was read. Filtering or sorting
    makes a new table without it, so its row numbers never describe other rows.
    """

    paths: tuple[str, ...] = ()
    notes: Sequence[str] = ()  # a stream adds to these and to `runs` as it is read
    column_notes: Mapping[str, str] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    notations: Mapping[str, Notation] = field(default_factory=dict)
    sheet: str | None = None
    # Each run of rows on consecutive lines: its first row, its length, and that row's line.
    runs: Sequence[tuple[int, int, int]] = ()
    index: tuple[str, ...] = ()  # the columns that were a pandas frame's index

    def line(self, row: int) -> int | None:
        """The line of the file or row of the sheet, from 1, that holds a row counted from 0."""
        if run := bisect_right(self.runs, row, key=lambda run: run[0]):
            first, length, line = self.runs[run - 1]
            if row < first + length:
                return line + row - first
        return None

    def place(self, row: int) -> str | None:
        """'row 61 of the sheet' or 'line 61 of the file', if that is known."""
        if (line := self.line(row)) is None:
            return None
        return f"line {line} of the file" if self.sheet is None else f"row {line} of the sheet"
