"""What each row below a header belongs to: the table, a later table, or nothing."""

import re
from dataclasses import dataclass, field
from enum import Enum
from itertools import accumulate

import numpy as np
import polars as pl

from betahat.data.reading.cells import SPACES, is_value
from betahat.data.reading.dates import DATE
from betahat.data.reading.head import DAY, EMPTY, RULE, VALUES, WORD, YEAR, cell_kind
from betahat.data.reading.layout import Layout
from betahat.data.reading.numerals import NUMBER
from betahat.data.reading.totals import TAIL
from betahat.errors import BetahatError

# What a row belongs to: the table; nothing; a table with other names, or with the same names
# again; or rows below a remark, which must prove to be the table's statistics.
TABLE, SKIPPED, OTHER, AGAIN, LOOSE = range(5)
# A row is data, a row bare of values, the header again, other names, a remark or a comment.
Role = Enum("Role", "DATA BARE HEADER NAMES REMARK COMMENT")
_PROSE = re.compile(r"[:*#©]|\s.*\s")
_FOOTNOTE = re.compile(r"(?i)(?:sources?|notes?) ?:")


@dataclass(frozen=True)
class Part:
    """Consecutive rows below the header, the line on which each starts, and any rows' faults."""

    cells: pl.DataFrame
    lines: np.ndarray
    faults: dict[int, str] = field(default_factory=dict)

    @staticmethod
    def joined(parts: list["Part"]) -> "Part":
        starts = accumulate((len(part.lines) for part in parts), initial=0)
        faults = {at + i: fault for at, p in zip(starts, parts) for i, fault in p.faults.items()}
        cells, lines = zip(*((part.cells, part.lines) for part in parts))
        return Part(pl.concat(cells), np.concatenate(lines), faults)


def is_unbroken(cells: pl.DataFrame, layout: Layout) -> bool:
    """Whether every row surely is data: a named column is all numbers, and none is a comment."""
    is_full = any(c.dtype.is_numeric() and not (c.has_nulls() or is_value(c.name)) for c in cells)
    return is_full and not _commented_out(cells, layout)


def _commented_out(cells: pl.DataFrame, layout: Layout) -> list[int]:
    """The rows that start with # where a number or date belongs. A label may start so, too."""
    first = cells.to_series()
    if first.dtype != pl.String or layout.kinds[first.name] not in VALUES:
        return []
    return first.str.starts_with("#").arg_true().to_list()


class Sections:
    """Follows the parts of one table down the file. A `cells` range has only data and repeats."""

    def __init__(self, layout: Layout, missing: tuple[str, ...], is_range: bool) -> None:
        self.layout, self.missing, self.is_range = layout, missing, is_range
        self.within, self.previous = TABLE, Role.DATA
        self.is_first = True  # whether no part has come yet
        self.after_gap = False  # whether the last part ended in an empty row
        self.has_headings = False  # whether lone words head groups of rows, from the top on
        self.is_untitled = False  # whether the header came again with nothing to explain it
        self.starts: dict[int, int] = {}  # the line that opens the first OTHER and AGAIN

    def places(self, part: Part, is_last: bool) -> tuple[np.ndarray, np.ndarray]:
        """What each row of the next part belongs to, and which rows follow a gap."""
        if part.faults or not is_unbroken(part.cells, self.layout):
            places, gaps = self._row_by_row(part, is_last)
        else:
            places = np.full(len(part.lines), self.within, np.int8)
            gaps = np.zeros(len(part.lines), bool)
            gaps[:1], self.after_gap, self.previous = self.after_gap, False, Role.DATA
        self.is_first = False
        return places, gaps

    def _row_by_row(self, part: Part, is_last: bool) -> tuple[np.ndarray, np.ndarray]:
        """Only rows that stand out are looked at. A plain row goes with the one above it."""
        cells, height = part.cells, part.cells.height
        valued = [cells[name] for name in self.layout.holding(VALUES)] or cells.get_columns()
        values = sum(map(self._are_values, valued), np.zeros(height, int))
        first = cells.to_series().cast(pl.String).fill_null("")
        blank = cells.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
        blank = blank | (values == 0) & first.str.contains(f"^{RULE.pattern}$").to_numpy()
        gaps = np.append(self.after_gap, blank)[:-1] & ~blank
        if gaps.sum() > 3 + (~blank).sum() / 2:  # the file is double spaced
            gaps[:] = False
        odd = gaps | (values == 0) | (first == self.layout.written[0]).to_numpy()
        odd[[*part.faults, *_commented_out(cells, self.layout), *range(height)[-TAIL:]]] = True
        odd[1:] |= odd[:-1].copy()
        end = np.flatnonzero(values)[-1] if is_last and values.any() else height
        rows, places, done = np.flatnonzero(odd & ~blank), np.zeros(height, np.int8), 0
        for i, row in zip(rows.tolist(), cells[rows].iter_rows()):
            places[done:i], done = self.within, i + 1
            role = self._role(part, i, texts(row), values[i], gaps[i], i > end)
            places[i] = self._move(role, gaps[i], int(part.lines[i]))
        places[done:], self.after_gap = self.within, bool(blank[-1:].any())
        # Outside the table, a row with few values is neither a rival nor in doubt.
        usual = np.median(values[values > 0]) if values.any() else 0
        places[blank | (places > SKIPPED) & (2 * values <= usual)] = SKIPPED
        return places, gaps | (places == LOOSE)

    def _role(
        self, part: Part, i: int, row: list[str], values: int, gap: bool, is_closing: bool
    ) -> Role:
        """`values` counts the row's values. It `is_closing` if no values come below it."""
        is_header = [c.lower() for c in row] == [c.lower() for c in self.layout.written]
        if is_header and self.layout.holding(VALUES):
            return Role.COMMENT if self.is_range else Role.HEADER
        if self.is_range:
            return Role.DATA
        kinds = [cell_kind(cell, self.missing) for cell in row]
        among_values = (cell for cell, own in zip(row, self.layout.kinds.values()) if own in VALUES)
        words = {c for c in among_values if c[:1].isalpha() and kinds[row.index(c)] == WORD}
        fault, filled = part.faults.get(i), len(row) - kinds.count(EMPTY)
        is_lone = filled == 1 < len(row) and not values
        is_misfit = kinds[0] == WORD and next(iter(self.layout.kinds.values())) in VALUES
        is_text = not values and re.match("#+( |$)", row[0])
        if row[0].startswith("#") and (fault or is_misfit or is_text):
            return Role.COMMENT
        if gap and values > 1 and values == _years(row) > _years(texts(part.cells.row(0))) + 1:
            return Role.NAMES  # of a table with a column for each year
        is_wordy = filled > 1 and len(words) > values and (gap or not values)
        if is_wordy and (len(words) > 1 or self.previous == Role.REMARK):
            return Role.NAMES
        self.has_headings |= is_lone and i == 0 and self.is_first
        is_footnote = _FOOTNOTE.match(row[0]) and not _FOOTNOTE.match(str(part.cells[0, 0]))
        is_prose = is_closing and 2 * filled <= len(row) and any(map(_PROSE.search, row[:2]))
        if is_footnote or is_prose or (is_lone and (gap or words)) or (gap and is_wordy):
            return Role.REMARK
        if fault and values and not (gap or self.within):
            raise BetahatError(fault)
        return Role.REMARK if fault else Role.DATA if values else Role.BARE

    def _move(self, role: Role, gap: bool, line: int) -> int:
        """What a row with this role belongs to, having settled what the next rows will."""
        is_apart = gap or self.within != TABLE or self.previous != Role.DATA
        if role == Role.HEADER and is_apart:
            self.is_untitled |= self.within == TABLE and self.previous == Role.DATA
            self.within = AGAIN
        elif role == Role.NAMES and self.within != AGAIN:
            self.within = OTHER if gap or self.within or self.previous == Role.REMARK else LOOSE
        elif role == Role.REMARK and self.within != AGAIN and not self.has_headings:
            self.within = LOOSE
        if role == self.previous == Role.DATA and gap and self.within == OTHER:
            self.within = LOOSE
        self.starts.setdefault(self.within, line)
        self.previous = self.previous if role == Role.COMMENT else role
        return self.within if role in (Role.DATA, Role.BARE) else SKIPPED

    def _are_values(self, column: pl.Series) -> np.ndarray:
        if (kind := self.layout.kinds[column.name]) not in VALUES:  # in a table of text
            return column.is_not_null().to_numpy()
        if kind == DAY:
            return column.cast(pl.String).str.contains(DATE.pattern).fill_null(False).to_numpy()
        found = column.cast(pl.Float64, strict=False).is_not_null()
        if found.sum() < column.count():
            found |= column.str.contains(NUMBER.pattern).fill_null(False)
        return found.to_numpy()


def _years(row: list[str]) -> int:
    return sum(bool(YEAR.fullmatch(cell)) for cell in row)


def texts(row: tuple[object, ...]) -> list[str]:
    return ["" if cell is None else str(cell).strip(SPACES) for cell in row]
