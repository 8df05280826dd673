"""Where the table lies among a file's first rows.

The body comes first: a long run of rows with values, whose columns each keep one kind. The header
is the row above it that best names those columns, and what lies between the two is units.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from statistics import median_high, mode

from betahat.data.reading.cells import NO_VALUE
from betahat.data.reading.dates import DATE
from betahat.data.reading.numerals import NUMBER
from betahat.data.reading.options import Options
from betahat.errors import Ambiguous, count

Grid = list[list[str]]  # rows of trimmed cells; an empty one is ""
HEAD_ROWS = 200  # how many rows a layout is judged from
EMPTY, MARK, WORD, NUMERAL, DAY = " ?wnd"  # the kinds of cell; a row's kinds are a string
VALUES = NUMERAL + DAY
_FEW_ROWS = 5  # so many rows may be details of an export, or too few to compare a row with
_NEAR = 3  # a poor header is believed only among this many rows above the body
_PROSE = 30  # characters, in a cell that is a question or description rather than a name
RULE = re.compile(r"[+|: ]*[-=_]{3}[-=_+|: ]*")
_UNIT = re.compile(
    r"[(\[{].*|.*[%°$€£/²³^].*|in .*|([YMDH])\1+|\d+[a-z]|(?i:[kcmµμnd]?(?:m|g|l|s|mol|pa|wh?|j|v)"
    r"[23]?|[hk]|[km]?hz|(?:sec|min|hr|yr|lb)s?|(?:hour|day|week|month|year|unit|dollar|point)s"
    r"|(?:kilo|centi|milli)?(?:gram|met(?:er|re)|lit(?:er|re)|second)s?|minutes|degrees?(?:_.*)?"
    r"|ft|in|oz|mph|mmhg|pp[mb]|bar|psi|[rb]pm|kcal|usd|euros|eur|gbp|deg ?[cfst]?|numeric"
    r"|percent|float|double|int(?:eger)?|unknown|refused|pending|absent|n\.?d\.?|not? .*)"
)


@dataclass
class Layout:
    """A table's place in a grid of cells."""

    header: int | None  # the row of names
    start: int  # the first row of data
    length: int  # the cells in a usual row of data
    names: dict[int, str] = field(default_factory=dict)  # the columns kept, by position
    kinds: dict[str, str] = field(default_factory=dict)
    written: list[str] = field(default_factory=list)  # those columns' cells in the header
    has_row_names: bool = False  # in the first column, which is left out in the end
    is_sought: bool = False  # whether the header was chosen for having the columns wanted
    notes: list[str] = field(default_factory=list)
    column_notes: dict[str, str] = field(default_factory=dict)
    doubt: Ambiguous | None = None  # to be raised if the table is read

    def holding(self, kinds: str) -> list[str]:
        return [name for name, kind in self.kinds.items() if kind in kinds]


def find_layout(rows: Grid, lines: list[int], options: Options) -> Layout:
    """The layout of rows that are not all empty. With `cells` or `header`, the first has names."""
    head = _Head(rows, lines, options)
    if options.cells or options.header is not None:
        return head.layout(None if options.header == 0 else head.used[0])
    layout = head.guess()
    if options.wanted and not options.wanted(list(layout.kinds)):
        return _sought(head, rows, options.wanted) or layout
    return layout


def _sought(head: "_Head", rows: Grid, wanted: Callable[[list[str]], bool]) -> Layout | None:
    """The layout under the first row of words that has the columns wanted."""
    for i in head.used:
        if NUMERAL not in head.kinds[i] and wanted(list(filter(None, head.grid[i]))):
            line, below = head.lines[i], [*([] for _ in range(i)), *rows[i:]]
            layout = find_layout(below, head.lines, replace(head.options, header=line))
            is_named = all(layout.written[1:]) and len(layout.written) > 1  # unlike a title
            if is_named and layout.holding(VALUES) and wanted(list(layout.kinds)):
                layout.notes.insert(0, f"Took row {line} for the header, as it has the columns.")
                return replace(layout, is_sought=True)
    return None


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


class _Head:
    """The first rows of the main table's columns, and the body found among them."""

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
        full = (i for i in self.run if self.filled[i] >= usual and not self._breaks(i))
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
        tables = [sum(self.kinds[i].count(NUMERAL) > 1 for i in run) >= _FEW_ROWS for run in runs]
        least = min(6, max(sizes)) if self.options.cells or self.options.header else max(sizes) / 3
        k = next(k for k, size in enumerate(sizes) if tables[k] or size >= least)
        return runs[k], max((run[-1] + 1 for run in runs[:k] if len(run) > 2), default=0)

    def _opens_table(self, i: int, places: list[int], run: list[int]) -> bool:
        """Whether names stand between a run and a row's values, rather than a faulty row."""
        between = range(run[-1] + 1, i)
        has_gap = not all(self.filled[b] for b in between)
        is_details = len(run) <= 2 and len(places) > 1 and not self.options.header
        for b in between:
            words = {self.cells[b][j] for j in places if self.kinds[b][j] == WORD}
            is_apart = has_gap or self.filled[b] > max(self.filled[r] for r in run)
            if (is_apart and 2 * len(words) > len(places)) or (
                is_details and self.kinds[b].count(WORD) == self.filled[i] > 2
            ):
                return True
        return False

    def _breaks(self, i: int) -> bool:
        """Whether half or more of a row's cells in the columns of values are of another kind."""
        row = self.kinds[i]
        same = [row[j] == self.pattern[j] for j in self.valued if row[j] not in EMPTY + MARK]
        return len(same) >= max(1, 2 * sum(same))

    def guess(self) -> Layout:
        """The layout under the best row of words, or else of numbers, or else with no header."""
        end = self.first if self.valued else self.used[: _FEW_ROWS + 1][-1] + 1
        above = [i for i in self.used if self.floor <= i < end]
        best = self._best_header([i for i in above if self._breaks(i) or not any(self.valued)])
        named = [] if best is None else [j for j in self.valued if self.cells[best][j]]
        if best is not None and (2 * len(named) > len(self.valued) or not self.valued):
            return self.layout(self.cells.index(self.cells[best]))  # an earlier table may share it
        full = [i for i in above[-_NEAR:] if self.filled[i] + 1 >= self.filled[self.first]]
        row = next((i for i in full if self._numbers_name(i) is not False), self.first)
        is_mixed = any(
            self.kinds[row][j] not in EMPTY + MARK + self.pattern[j] for j in self.valued
        )
        verdict = (is_mixed and best is None) or self._numbers_name(row)
        layout = self.layout(best if verdict is False else row)
        if verdict is None:
            layout.doubt = self._doubt(row, best)
        return layout

    def _best_header(self, rows: list[int]) -> int | None:
        """The row that gives most columns a name of their own. Of equals, the later."""
        body = [j for j, kind in enumerate(self.pattern) if kind != EMPTY]
        data = [self.cells[i] for i in self.run[:30] if self.valued and not self._breaks(i)]
        labels = {row[j] for row in data for j in body if self.pattern[j] == WORD}
        first = body[0] if body else 0  # it has the titles, or row names under an empty cell
        body, merits = body[1:] or body, dict[int, tuple[int, ...]]()
        for i in rows:
            row, is_comment = self._uncommented(i), i in self.comments
            names = {row[j] for j in body if cell_kind(row[j]) in WORD + DAY} - labels
            extra = self.lengths[i] - self.length - (self.cells[i][0] == "#" != row[0])
            is_far = data and (2 * len(names) <= len(body) or is_comment) and i not in rows[-_NEAR:]
            is_units = merits and self._describes(i, max(merits))
            if any(row[j] for j in body) and not (is_far or is_units or (is_comment and extra)):
                fits = not any(row[self.length + 1 :])
                place = i if len(self.valued) > 1 or i - 1 in self.blanks else -i
                size = len(names) - (self.kinds[i][first] in VALUES) if data else self.filled[i]
                merits[i] = fits, size, not is_comment, -abs(extra), place
        return max(merits, key=merits.__getitem__, default=None)

    def _uncommented(self, i: int) -> list[str]:
        """A row without the mark that numpy.savetxt and many instruments put before a header."""
        first, *rest = self.cells[i]
        if first == "#" and self.lengths[i] > self.length:
            return [*rest, ""]
        is_marked = i - 1 in self.comments or re.fullmatch(r"# [a-z]\S*", first)
        return [(first.lstrip("# ") or first) if is_marked else first, *rest]

    def _describes(self, i: int, header: int) -> bool:
        """Whether a row holds units or questions that go with the names just above it."""
        cells = [self.cells[i][j] for j in self.valued if self.kinds[i][j] == WORD]
        units = 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells) > 0
        prose = any(len(cell) >= _PROSE or cell.endswith("?") for cell in self.cells[i])
        is_named = self.kinds[header].count(WORD) >= self.kinds[i].count(WORD)
        is_near = self.lengths[header] <= self.lengths[i] + 1
        is_near &= i - 1 not in self.blanks or (units and not self.cells[i][0])
        is_alike = header not in self.comments or i in self.comments
        return (units or prose) and is_named and is_near and is_alike

    def _stands_out(self, i: int, j: int) -> bool:
        """Whether a whole number is unlike the cells below it."""
        below = [self.cells[b][j] for b in self.run if b > i and self.kinds[b][j] == NUMERAL]
        wholes = [int(cell) for cell in below if re.fullmatch("-?[0-9]{1,18}", cell)]
        if 2 * len(wholes) < len(below) or not below:
            return True
        low, high = min(wholes), max(wholes)
        margin = high - low if sorted(wholes) in (wholes, wholes[::-1]) else 1
        return not low - margin <= int(self.cells[i][j]) <= high + margin

    def _numbers_name(self, i: int) -> bool | None:
        """Whether a row's numbers name their columns, as years or 0, 1, 2 do. None if unsure."""
        places = [j for j, kind in enumerate(self.kinds[i]) if kind == NUMERAL]
        is_whole = all(re.fullmatch("[0-9]{1,6}", self.cells[i][j]) for j in places)
        if not (places and is_whole) or MARK in self.kinds[i]:
            return False
        numbers = [int(self.cells[i][j]) for j in places]
        steps = {b - a for a, b in pairwise(numbers)}
        if all(1800 <= number <= 2200 for number in numbers):
            is_plain = self.filled[i] > 2 and 0 not in steps and len(steps) > 0
        elif numbers == list(range(self.filled[i])):
            is_plain = not self.cells[i][0]
        elif len(numbers) > 3 and min(steps) > 0:
            is_plain = len(numbers) > 5 and len(steps) == 1
        else:
            return False
        return is_plain or all(self._stands_out(i, j) for j in places) or None

    def _is_subheading(self, i: int) -> bool | None:
        """Whether a row below the header holds units, years or column numbers. None if unsure."""
        places = [j for j in self.valued if self.kinds[i][j] not in EMPTY + MARK]
        cells = [self.cells[i][j] for j in places]
        unlabelled = WORD in self.pattern and not self.cells[i][self.pattern.index(WORD)]
        if self._breaks(i):
            words = [cell for cell in cells if re.search(r"[^\W\d]|^\W+$", cell)]  # not <5
            is_plain = len(words) > 1 or self.filled[i] == 1 < len(self.pattern)
            is_worded = 2 * len(words) > len(cells) and (is_plain or _UNIT.fullmatch(words[0]))
            return unlabelled or bool(is_worded)
        if self.options.cells:
            return False
        if len(cells) < 2 or not all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells):
            return self._numbers_columns(i)
        if len(self.run) <= _FEW_ROWS or not all(self._stands_out(i, j) for j in places):
            return False
        return unlabelled or len(set(cells)) == 1 or (False if self.options.header else None)

    def _numbers_columns(self, i: int) -> bool:
        """Whether a row counts the columns: in brackets, or above a column of words too."""
        cells = {j: cell for j, cell in enumerate(self.cells[i]) if cell}
        counted = [str(k + 1) for k in range(len(cells))]
        if [*cells.values()] == [f"({k})" for k in counted]:
            return len(cells) > 1
        is_above_words = WORD in (self.pattern[j] for j in cells)
        return [*cells.values()] == counted and len(cells) > 2 and is_above_words

    def _doubt(self, row: int, other: int | None) -> Ambiguous:
        line, otherwise = self.lines[row], 0 if other is None else self.lines[other]
        message = (
            f"Row {line}, {quoted([self.cells[row]])}, may be names or data. Set the header option "
            f"(--header) to {line} if it names the columns, and otherwise to {otherwise}."
        )
        return Ambiguous(message, "header", (line, otherwise))

    def layout(self, header: int | None) -> Layout:
        if header is None:
            top = self.used[0] if self.options.cells or not self.valued else self.first
            while top - 1 in self.run and not self._breaks(top - 1):
                top -= 1
            layout = Layout(None, top, self.length)
            given = [f"V{j + 1}" if any(c) else "" for j, c in enumerate(zip(*self.cells[top:]))]
            layout.notes.append("The table has no header, so its columns are V1, V2 and so on.")
        else:
            top, given = header, self._uncommented(header)
            layout = Layout(header, header + 1, self.length)
            self._skip_subheadings(layout, given)
        if above := [row for row in self.cells[:top] if any(row)]:
            skipped = f"Skipped {count(len(above), 'line')} above the table: {quoted(above)}."
            layout.notes.insert(0, skipped)
        self._name_columns(layout, given, top)
        return layout

    def _skip_subheadings(self, layout: Layout, given: list[str]) -> None:
        """Move the start past units and the like, which may complete the names `given`."""
        below = [i for i in self.used if layout.start <= i <= self.first]
        for i in below:
            if (verdict := i in self.comments or self._is_subheading(i)) is None:
                layout.doubt = self._doubt(i, layout.header)
            if verdict:
                layout.start = i + 1
            elif NUMERAL in self.kinds[i] or DAY in self.kinds[i]:
                break
        if skipped := [self.cells[i] for i in below if i < layout.start]:
            layout.notes.append(f"Skipped units or labels below the header: {quoted(skipped)}.")
            if not self._describes(below[0], layout.header or 0):
                for j in [j for j in self.valued if given[j] and given.count(given[j]) > 1]:
                    given[j] = f"{given[j]} {skipped[0][j]}".strip()
            if not any(skipped[-1][1:]) and (skipped[1:] or not given[0]):
                given[0] = skipped[-1][0]  # pandas writes the index's name on a row of its own
        layout.start = next((i for i in self.used if i >= layout.start), layout.start)

    def _name_columns(self, layout: Layout, given: list[str], top: int) -> None:
        body = [self.cells[i] for i in self.run if i >= layout.start]
        body = [row for row in body if any(cell and name for cell, name in zip(row, given))]
        # A column with no name and few cells is a remark in the margin.
        sizes = [sum(map(bool, cells)) for cells in zip(given, *body)]
        used = [j for j, name in enumerate(given) if name or 2 * sizes[j] > len(body)]
        # One on the left that is filled only at the end may have the labels of statistics.
        margin = [row[used[0] - 1] for row in body] if used and used[0] else []
        has_labels = any(margin) and sorted(margin, key=bool) == margin
        if has_labels:
            used.insert(0, used[0] - 1)
        unused = sorted(set(range(len(given))) - set(used))
        beside = [[self.grid[i][j] for j in unused] for i in self.run if i >= top]
        if any(map(any, beside)):
            layout.notes.append(f"Skipped cells beside the table: {quoted(beside)}.")
        is_unnamed = len(used) > 1 and not given[used[0]]
        if is_unnamed and (has_labels or _are_row_names([row[used[0]] for row in body])):
            layout.notes.append("Skipped the first column, which has no name, as row names.")
            layout.has_row_names, given[used[0]] = True, "(row names)"
        elif used and not given[used[0]]:
            layout.notes.append(f"The first column has no name, so it is named V{used[0] + 1}.")
        names = {j: _usable(given[j]) or f"V{j + 1}" for j in used}
        taken = set(names.values())
        for j, name in names.items():
            if (base := name) in layout.kinds:
                name = next(n for k in range(1, len(given)) if (n := f"{base}.{k}") not in taken)
                taken.add(name)
                note = f"Several columns are named '{base}'. Later ones are '{base}.1' and so on."
                layout.column_notes |= {base: note, name: note}
            layout.names[j], layout.kinds[name] = name, self.pattern[j]
            layout.written.append(name if layout.header is None else self.cells[top][j])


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


def _are_row_names(cells: list[str]) -> bool:
    measured = any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in cells[:1])
    steps = [
        int(b) - int(a)
        for a, b in pairwise(cells)
        if (a + b).isdecimal() and a and b and len(a + b) < 20
    ]
    restarts = cells[:1] == ["0"] and 2 * steps.count(1) > len(cells)  # the index of joined tables
    return restarts or (not measured and len(set(cells) - {""}) == len(cells))


def _usable(cell: str) -> str:
    """On one line, so that a formula can hold it, and not what Polars would take for a pattern."""
    name = re.sub(r"\s*[\r\n]\s*", " ", cell)
    return name + "_" if name.startswith("^") and name.endswith("$") else name
