"""A file's first rows: the kind of each cell, and the body of the table among them.

The body is a long run of rows with values, whose columns each keep one kind.
"""

import re
from itertools import groupby
from statistics import median_high, mode

from betahat.data.reading.cells import NO_VALUE
from betahat.data.reading.dates import DATE
from betahat.data.reading.numerals import NUMBER
from betahat.data.reading.options import Options

Grid = list[list[str]]  # rows of trimmed cells; an empty one is ""
HEAD_ROWS = 200  # how many rows a layout is judged from
EMPTY, MARK, WORD, NUMERAL, DAY = " ?wnd"  # the kinds of cell; a row's kinds are a string
VALUES = NUMERAL + DAY
FEW_ROWS = 5  # so many rows may be details of an export, or too few to compare a row with
RULE = re.compile(r"[+|: ]*[-=_]{3}[-=_+|: ]*")
YEAR = re.compile(r"(19|20)\d\d(\.0)?")


def quoted(rows: Grid) -> str:
    """The start of some skipped cells, for a note."""
    text = " / ".join(", ".join(filter(None, row)) for row in rows if any(row))
    return repr(text if len(text) <= 60 else text[:57] + "...")


def cell_kind(cell: str, marks: tuple[str, ...] = ()) -> str:
    if cell.removeprefix("-").replace(".", "", 1).isdecimal():
        return NUMERAL
    if not cell or cell in marks or cell.lower() in NO_VALUE:
        return MARK if cell else EMPTY
    return DAY if DATE.match(cell) else NUMERAL if NUMBER.match(cell) else WORD


class Head:
    """The first rows of the main table's columns.

    `cells` and `kinds` are by row, and `filled` counts a row's cells. `run` has the body's rows,
    `first` the first full one, `pattern` its columns' kinds, and `valued` those that hold values.
    Any earlier table ends at `floor`.
    """

    def __init__(self, rows: Grid, lines: list[int], options: Options) -> None:
        self.lines, self.options, self.lengths = lines, options, list(map(len, rows))
        width, marks = max(self.lengths), options.missing or ()
        self.blanks = {i for i, row in enumerate(rows) if not any(row)}
        rows = [[] if RULE.fullmatch("".join(row)) else row for row in rows]
        self.grid = [row + [""] * (width - len(row)) for row in rows]
        inside = set(range(width) if options.cells else _table_columns(self.grid))
        self.cells = [[c if j in inside else "" for j, c in enumerate(row)] for row in self.grid]
        self.kinds = ["".join([cell_kind(cell, marks) for cell in row]) for row in self.cells]
        self.filled = [width - kinds.count(EMPTY) for kinds in self.kinds]
        self.used = [i for i, size in enumerate(self.filled) if size] or [0]
        comments = {i for i in self.used if re.match(r"#+(\s|$)", self.grid[i][0])}
        self.comments = comments if len(comments) < len(self.used) else set()
        self.run, self.floor = self._find_body()
        self.pattern = "".join(
            max(VALUES + WORD, key=kinds.count) if kinds.strip(EMPTY + MARK) else EMPTY
            for kinds in map("".join, zip(*(self.kinds[i] for i in self.run)))
        )
        self.valued = [j for j, kind in enumerate(self.pattern) if kind in VALUES]
        self.length = mode(self.lengths[i] for i in reversed(self.run))
        usual = median_high(self.filled[i] for i in self.run)
        full = (i for i in self.run if self.filled[i] >= usual and not self.breaks(i))
        self.first = next(full, self.run[0])

    def _find_body(self) -> tuple[list[int], int]:
        """The first large run of rows with values, and the end of any table above it."""
        rows, runs = [i for i in self.used if i not in self.comments], list[list[int]]()
        for i in rows:
            if places := [j for j, kind in enumerate(self.kinds[i]) if kind in VALUES]:
                if not runs or self._opens_table(i, places, runs[-1]):
                    runs.append([])
                runs[-1].append(i)
        width = max(self.filled[i] for i in runs[-1]) if runs else 0
        wide = sum(self.filled[i] >= max(width - 1, 2) for i in rows)
        if not runs or wide > 3 * sum(map(len, runs)) + 6:
            return rows[1:] or rows, 0  # a table of text, with a few numbers at most
        # A few rows, or a list of details with one value each, give way to a far larger table.
        sizes = [sum(self.filled[i] for i in run) for run in runs]
        tables = [sum(self.kinds[i].count(NUMERAL) > 1 for i in run) >= FEW_ROWS for run in runs]
        least = min(6, max(sizes)) if self.options.cells or self.options.header else max(sizes) / 3
        k = next(k for k, size in enumerate(sizes) if tables[k] or size >= least)
        return runs[k], max((run[-1] + 1 for run in runs[:k] if len(run) > 2), default=0)

    def _opens_table(self, i: int, places: list[int], run: list[int]) -> bool:
        """Whether names stand between a run and a row's values, rather than a faulty row."""
        between = range(run[-1] + 1, i)
        has_gap = not all(self.filled[b] for b in between)
        is_details = len(run) <= 2 and not self.options.header  # as a site's, above its readings
        for b in between:
            words = {self.cells[b][j] for j in places if self.kinds[b][j] == WORD}
            is_wider = self.filled[b] > max(self.filled[r] for r in run)
            is_full = self.filled[b] > 2 and len(words) == len(places) > 1
            if 2 * len(words) > len(places) and (has_gap or is_wider or (is_details and is_full)):
                return True
        return False

    def breaks(self, i: int) -> bool:
        """Whether half or more of a row's cells in the columns of values are of another kind."""
        row = self.kinds[i]
        same = [row[j] == self.pattern[j] for j in self.valued if row[j] not in EMPTY + MARK]
        return len(same) >= max(1, 2 * sum(same))


def _table_columns(grid: Grid) -> list[int]:
    """The columns of the main table, where empty columns set it apart from other things."""
    runs = groupby(enumerate(zip(*grid)), key=lambda column: any(column[1]))
    blocks = [[j for j, _ in run] for filled, run in runs if filled] or [[]]
    if len(blocks) == 1:
        return blocks[0]
    full = [[2 * sum(bool(row[j]) for j in block) > len(block) for row in grid] for block in blocks]
    heights = [max(len(list(run)) * filled for filled, run in groupby(rows)) for rows in full]
    tall = [k for k, height in enumerate(heights) if 2 * height >= max(heights)]
    main = next((k for k in tall if len(blocks[k]) > 1), tall[0])
    # Blocks that start and end on the same rows are one table with spacer columns.
    spans = [[i for i, row in enumerate(grid) if any(row[j] for j in block)] for block in blocks]
    top = next((i for i, filled in enumerate(full[main]) if filled), 0)
    alike = {k for k in tall if top in spans[k] and abs(spans[k][-1] - spans[main][-1]) < 3}
    return [j for k in {main, *alike} for j in blocks[k]]
