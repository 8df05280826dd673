"""Where the table lies among a file's first rows, and what its columns are called."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise

from betahat.data.reading.head import DAY, NUMERAL, VALUES, Grid, Head, quoted
from betahat.data.reading.header import describes, find_header, is_subheading, uncommented
from betahat.data.reading.options import Options
from betahat.errors import Ambiguous, count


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
    head = Head(rows, lines, options)
    if options.cells or options.header is not None:
        return _under(head, None if options.header == 0 else head.used[0])
    header, *others = find_header(head)
    layout = _under(head, header)
    if others and header is not None:
        layout.doubt = _doubt(head, header, others[0])
    if options.wanted and not options.wanted(list(layout.kinds)):
        return _sought(head, rows, options.wanted) or layout
    return layout


def _sought(head: Head, rows: Grid, wanted: Callable[[list[str]], bool]) -> Layout | None:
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


def _doubt(head: Head, row: int, other: int | None) -> Ambiguous:
    line, otherwise = head.lines[row], 0 if other is None else head.lines[other]
    message = (
        f"Row {line}, {quoted([head.cells[row]])}, may be names or data. Set the header option "
        f"(--header) to {line} if it names the columns, and otherwise to {otherwise}."
    )
    return Ambiguous(message, "header", (line, otherwise))


def _under(head: Head, header: int | None) -> Layout:
    """The layout that has this row for its header."""
    if header is None:
        top = head.used[0] if head.options.cells or not head.valued else head.first
        while top - 1 in head.run and not head.breaks(top - 1):
            top -= 1
        layout = Layout(None, top, head.length)
        given = [f"V{j + 1}" if any(c) else "" for j, c in enumerate(zip(*head.cells[top:]))]
        layout.notes.append("The table has no header, so its columns are V1, V2 and so on.")
    else:
        top, given = header, uncommented(head, header)
        layout = Layout(header, header + 1, head.length)
        _skip_subheadings(head, layout, given)
    if above := [row for row in head.cells[:top] if any(row)]:
        skipped = f"Skipped {count(len(above), 'line')} above the table: {quoted(above)}."
        layout.notes.insert(0, skipped)
    _name_columns(head, layout, given, top)
    return layout


def _skip_subheadings(head: Head, layout: Layout, given: list[str]) -> None:
    """Move the start past units and the like, which may complete the names `given`."""
    below = [i for i in head.used if layout.start <= i <= head.first]
    for i in below:
        if (verdict := i in head.comments or is_subheading(head, i)) is None:
            layout.doubt = _doubt(head, i, layout.header)
        if verdict:
            layout.start = i + 1
        elif NUMERAL in head.kinds[i] or DAY in head.kinds[i]:
            break
    if skipped := [head.cells[i] for i in below if i < layout.start]:
        layout.notes.append(f"Skipped units or labels below the header: {quoted(skipped)}.")
        if not describes(head, below[0], layout.header or 0):
            for j in [j for j in head.valued if given[j] and given.count(given[j]) > 1]:
                given[j] = f"{given[j]} {skipped[0][j]}".strip()
        if not any(skipped[-1][1:]) and (skipped[1:] or not given[0]):
            given[0] = skipped[-1][0]  # pandas writes the index's name on a row of its own
    layout.start = next((i for i in head.used if i >= layout.start), layout.start)


def _choose_columns(head: Head, layout: Layout, given: list[str], top: int) -> list[int]:
    """The places of the table's columns, row names included."""
    body = [head.cells[i] for i in head.run if i >= layout.start]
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
    beside = [[head.grid[i][j] for j in unused] for i in head.run if i >= top]
    if any(map(any, beside)):
        layout.notes.append(f"Skipped cells beside the table: {quoted(beside)}.")
    is_unnamed = len(used) > 1 and not given[used[0]]
    if is_unnamed and (has_labels or _are_row_names([row[used[0]] for row in body])):
        layout.notes.append("Skipped the first column, which has no name, as row names.")
        layout.has_row_names, given[used[0]] = True, "(row names)"
    elif used and not given[used[0]]:
        layout.notes.append(f"The first column has no name, so it is named V{used[0] + 1}.")
    return used


def _name_columns(head: Head, layout: Layout, given: list[str], top: int) -> None:
    used = _choose_columns(head, layout, given, top)
    names = {j: _usable(given[j]) or f"V{j + 1}" for j in used}
    taken = set(names.values())
    for j, name in names.items():
        if (base := name) in layout.kinds:
            name = next(n for k in range(1, len(given)) if (n := f"{base}.{k}") not in taken)
            taken.add(name)
            note = f"Several columns are named '{base}'. Later ones are '{base}.1' and so on."
            layout.column_notes |= {base: note, name: note}
        layout.names[j], layout.kinds[name] = name, head.pattern[j]
        layout.written.append(name if layout.header is None else head.cells[top][j])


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
