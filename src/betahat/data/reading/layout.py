"""Where the table lies among a file's first rows: its header, its columns and its first row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, islice, pairwise
from statistics import median_high, mode

from betahat.data.reading.cells import NO_VALUE, is_value
from betahat.data.reading.dates import DATE
from betahat.errors import count

Rows = list[list[str]]  # trimmed cells; an empty one is ""
HEAD_ROWS = 200  # how many rows a layout is judged from
_UNIT = re.compile(
    r"[(\[].*|.*[%°$€£/²³].*|in .*|.{30,}|(?i:[kcmµμnd]?(?:m|g|l|s|mol|pa|w|wh|j|v|hz)[23]?|h|k"
    r"|(?:sec|min|hr|hour|day|week|month|yr|year|lb|unit|deg|dollar|euro|point)s|sec|min|hr|yr|lb"
    r"|(?:kilo|centi|milli)?(?:gram|met(?:er|re)|lit(?:er|re)|second)s?|minutes|degrees|percent"
    r"|ft|in|oz|mph|mmhg|ppm|ppb|bar|psi|rpm|bpm|kcal|usd|eur|gbp|deg ?[cf]?|numeric|float|int)"
)
_NO_ANSWER = re.compile(r"(?i)unknown|refused|pending|absent|n\.?d\.?$|not? ")


@dataclass(frozen=True)
class Layout:
    """A table's place in a grid of cells."""

    header: int | None  # the row of names
    start: int  # the first row of data
    names: dict[int, str]  # the columns kept, by position
    numeric: list[str]  # those that begin with numbers or dates
    has_row_names: bool
    notes: list[str]
    column_notes: dict[str, str]


def find_layout(rows: Rows, exact: bool = False) -> Layout:
    """The layout of rows that are not all empty. With `exact`, the first row has the names."""
    width = max(map(len, rows))
    grid = [row + [""] * (width - len(row)) for row in rows]
    columns = list(range(width)) if exact else _table_columns(grid)
    chosen = set(columns)
    inside = [[cell if j in chosen else "" for j, cell in enumerate(row)] for row in grid]
    enough = 25 if width < 100 else 5  # cells to judge a column by
    uncommented = [row for row in inside if not row[0].startswith("# ")] or inside
    numeric = [j for j, cells in enumerate(zip(*uncommented)) if mostly_values(cells, enough)]

    top = 0 if exact else _header_row(inside, numeric, [len(row) for row in rows])
    header: int | None = top
    given, start, notes = inside[top], top + 1, []
    if above := [row for row in inside[:top] if any(row)]:
        notes.append(f"Skipped {count(len(above), 'line')} above the table: {quoted(above)}.")
    if not exact and _is_headerless(inside[top:], numeric):
        header, start = None, top
        given = [f"V{j + 1}" if any(cells) else "" for j, cells in enumerate(zip(*inside[top:]))]
        notes.append("The table has no header, so its columns are named V1, V2 and so on.")
    elif not exact and start < len(grid) and _is_units(inside[start], numeric):
        notes.append(f"Skipped a row of units below the header: {quoted([inside[start]])}.")
        start += 1

    body = [row for row in inside[start:] if any(cell and name for cell, name in zip(row, given))]
    # A column with no name and few cells is a remark in the margin.
    used = [j for j in columns if given[j] or 2 * sum(bool(row[j]) for row in body) > len(body)]
    unused = sorted(set(range(width)) - set(used))
    beside = [[row[j] for j in unused] for row in grid[top:]]
    if any(map(any, beside)):
        notes.append(f"Skipped cells beside the table: {quoted(beside)}.")
    has_row_names = len(used) > 1 and not given[used[0]] and _are_row_names(body, used[0])
    if has_row_names:
        notes.append("Skipped the first column, which has no name, as row names.")
        used = used[1:]
    elif used and not given[used[0]]:
        notes.append(f"The first column has no name, so it is named V{used[0] + 1}.")
    names, column_notes = _distinct({j: _name(given[j]) or f"V{j + 1}" for j in used})
    valued = [names[j] for j in numeric if j in names]
    return Layout(header, start, names, valued, has_row_names, notes, column_notes)


def quoted(rows: Rows) -> str:
    """The start of some skipped cells, for a note."""
    text = " / ".join(", ".join(filter(None, row)) for row in rows if any(row))
    return repr(text if len(text) <= 60 else text[:57] + "...")


def is_word(cell: str) -> bool:
    """Whether a cell is text that does not belong among numbers."""
    return bool(cell) and cell.lower() not in NO_VALUE and not is_value(cell)


def _table_columns(grid: Rows) -> list[int]:
    """The columns of the main table, where empty columns set it apart from other things."""
    runs = groupby(enumerate(zip(*grid)), key=lambda column: any(column[1]))
    blocks = [[j for j, _ in run] for filled, run in runs if filled]
    if len(blocks) == 1:
        return blocks[0]
    full = [[2 * sum(bool(row[j]) for j in block) > len(block) for row in grid] for block in blocks]
    heights = [max(len(list(run)) * filled for filled, run in groupby(rows)) for rows in full]
    tall = [k for k, height in enumerate(heights) if 2 * height >= max(heights)]
    main = next((k for k in tall if len(blocks[k]) > 1), tall[0])
    # Blocks that start and end on the same rows are one table with spacer columns.
    spans = [[i for i, row in enumerate(grid) if any(row[j] for j in block)] for block in blocks]
    top = next((i for i, filled in enumerate(full[main]) if filled), 0)
    return [
        j
        for k, block in enumerate(blocks)
        if k == main or (top in spans[k] and k in tall and abs(spans[k][-1] - spans[main][-1]) < 3)
        for j in block
    ]


def mostly_values(cells: Sequence[str], enough: int = 25) -> bool:
    """Whether a column's last cells are mostly numbers or dates."""
    filled = (cell for cell in reversed(cells) if cell and cell.lower() not in NO_VALUE)
    last = list(islice(filled, enough))
    return bool(last) and 2 * sum(map(is_value, last)) >= len(last)


def _header_row(grid: Rows, numeric: list[int], lengths: list[int]) -> int:
    """The fullest row above the first full row of data."""
    sizes = {i: sum(map(bool, row)) for i, row in enumerate(grid) if any(row)}
    uncommented = {i: size for i, size in sizes.items() if not grid[i][0].startswith("#")} or sizes
    usual = median_high(uncommented.values())
    length = mode(lengths[i] for i in reversed(uncommented))
    candidates: list[int] = []
    for i, size in sizes.items():
        cells = [grid[i][j] for j in numeric if grid[i][j]]
        if 2 * size < usual or (size == 1 < usual and not (numeric and grid[i][numeric[-1]])):
            continue  # a title
        is_data = not numeric or 2 * sum(map(is_word, cells)) < len(cells)
        if not (candidates and is_data):
            candidates.append(i)
        elif size >= usual:
            break

    def merit(i: int) -> tuple[bool, int, bool, bool]:
        fits, distinct_cells = lengths[i] <= length + 1, len({*grid[i], ""})
        follows_gap = i > 0 and not any(grid[i - 1])
        return fits, distinct_cells, i in uncommented, follows_gap

    top = max(candidates, key=merit)
    while top + 2 < len(grid) and _is_names(grid[top + 1], grid[top + 2 :], numeric):
        top += 1  # past a title, or the names of groups, as wide as the table
    return top


def _is_names(row: list[str], below: Rows, numeric: list[int]) -> bool:
    """Whether a row of words gives each column its own name, and is neither units nor data."""
    if not _is_wordy(row, numeric) or _is_units(row, numeric) or any(map(_NO_ANSWER.match, row)):
        return False
    columns = [(name, cells) for name, cells in zip(row, zip(*below)) if any(cells)]
    names = {name for name, cells in columns if is_word(name) and name not in cells}
    return len(names) == len(columns)


def _may_be_names(row: list[str], numeric: list[int]) -> bool:
    """Whether numbers could head their columns: years, or a rising series such as wavelengths."""
    cells = [row[j] for j in numeric if row[j]]
    if not all(re.fullmatch("[0-9]{1,6}", cell) for cell in cells):
        return False
    numbers = list(map(int, cells))
    rising = len(numbers) > 3 and all(a < b for a, b in pairwise(numbers))
    return rising or all(1800 <= number <= 2200 for number in numbers)


def _is_headerless(grid: Rows, numeric: list[int]) -> bool:
    top, below = grid[0], grid[min(1, len(grid) - 1)]
    dates_across = any(
        DATE.match(top[j]) and below[j] and not DATE.match(below[j]) for j in numeric
    )
    named = any(is_word(top[j]) for j in numeric) or dates_across or _may_be_names(top, numeric)
    # pandas numbers the columns from 0 when they have no names.
    named = named or top == ["", *map(str, range(len(top) - 1))]
    return not named and any(is_value(top[j]) for j in numeric)


def _is_units(row: list[str], numeric: list[int]) -> bool:
    """Whether a row of words has no label, or mostly usual units or long descriptions."""
    if not _is_wordy(row, numeric):
        return False
    cells = [row[j] for j in numeric if is_word(row[j])]
    labels = [row[j] for j in set(range(len(row))) - set(numeric)]
    unlabelled = not all(map(is_word, row)) and not any(map(is_word, labels))
    usual = 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells)
    return unlabelled or usual


def _is_wordy(row: list[str], numeric: list[int]) -> bool:
    cells = [row[j] for j in numeric if row[j]]
    numberless = not any(re.match(r"\W*\d", cell) or is_value(cell) for cell in cells)
    # One word beside a filled label is a stray cell in a row of data.
    alone = len(row) > 1 and sum(map(bool, row)) == 1
    return (len(cells) > 1 or alone) and numberless and any(map(is_word, cells))


def _are_row_names(body: Rows, column: int) -> bool:
    cells = [row[column] for row in body]
    measured = any(re.fullmatch(r"-?\d*[.,]\d+", cell) for cell in cells[:1])
    steps = [
        int(b) - int(a) for a, b in pairwise(cells) if re.fullmatch(r"\d{1,9} \d{1,9}", f"{a} {b}")
    ]
    restarts = cells[:1] == ["0"] and 2 * steps.count(1) > len(cells)  # the index of joined tables
    return restarts or (not measured and len(set(cells) - {""}) == len(cells))


def _name(cell: str) -> str:
    """On one line, so that a formula can hold it, and not what Polars would take for a pattern."""
    name = re.sub(r"\s*[\r\n]\s*", " ", cell)
    return name + "_" if name.startswith("^") and name.endswith("$") else name


def _distinct(given: dict[int, str]) -> tuple[dict[int, str], dict[str, str]]:
    """Repeated names numbered as in R (x, x.1, x.2), and a note for each."""
    names, notes, seen, taken = {}, {}, set(), set(given.values())
    for j, name in given.items():
        names[j] = name
        if name in seen:
            numbered = (f"{name}.{k}" for k in range(1, len(given)))
            names[j] = next(new for new in numbered if new not in taken)
            taken.add(names[j])
            notes[name] = notes[names[j]] = (
                f"Several columns are named '{name}'. The first keeps the name, and the others "
                f"are '{name}.1' and so on."
            )
        seen.add(name)
    return names, notes
