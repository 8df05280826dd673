"""Which of the rows above a table's body names its columns, and which are only units.

Where a row could be either names or data, the answer is None.
"""

import re
from itertools import pairwise

from betahat.data.reading.head import (
    DAY,
    EMPTY,
    FEW_ROWS,
    MARK,
    NUMERAL,
    VALUES,
    WORD,
    YEAR,
    Head,
    cell_kind,
)

_NEAR = 3  # a poor header is believed only among this many rows above the body
_PROSE = 30  # characters, in a cell that is a question or description rather than a name
_UNIT = re.compile(
    r"[(\[{].*|.*[%°$€£/²³^].*|in .*|([YMDH])\1+|\d+[a-z]|(?i:[kcmµμnd]?(?:m|g|l|s|mol|pa|wh?|j|v)"
    r"[23]?|[hk]|[km]?hz|(?:sec|min|hr|yr|lb)s?|(?:hour|day|week|month|year|unit|dollar|point)s"
    r"|(?:kilo|centi|milli)?(?:gram|met(?:er|re)|lit(?:er|re)|second)s?|minutes|degrees?(?:_.*)?"
    r"|ft|in|oz|mph|mmhg|pp[mb]|bar|psi|[rb]pm|kcal|usd|euros|eur|gbp|deg ?[cfst]?|numeric"
    r"|percent|float|double|int(?:eger)?|unknown|refused|pending|absent|n\.?d\.?|not? .*)"
)


def find_header(head: Head) -> list[int | None]:
    """The best row of words, or else one of numbers, or else None. Two, if either is plausible."""
    end = head.first if head.valued else head.used[: FEW_ROWS + 1][-1] + 1
    above = [i for i in head.used if head.floor <= i < end]
    best = _best_words(head, [i for i in above if head.breaks(i) or not any(head.valued)])
    named = [] if best is None else [j for j in head.valued if head.cells[best][j]]
    if best is not None and (2 * len(named) > len(head.valued) or not head.valued):
        return [head.cells.index(head.cells[best])]  # an earlier table may share it
    full = [i for i in above[-_NEAR:] if head.filled[i] + 1 >= head.filled[head.first]]
    row = next((i for i in full if _numbers_name(head, i) is not False), head.first)
    is_mixed = any(head.kinds[row][j] not in EMPTY + MARK + head.pattern[j] for j in head.valued)
    is_names = (is_mixed and best is None) or _numbers_name(head, row)
    return [row, best] if is_names is None else [row if is_names else best]


def _best_words(head: Head, rows: list[int]) -> int | None:
    """The row that gives most columns a name of their own."""
    columns = [j for j, kind in enumerate(head.pattern) if kind != EMPTY]
    data = [head.cells[i] for i in head.run[:30] if head.valued and not head.breaks(i)]
    labels = {row[j] for row in data for j in columns if head.pattern[j] == WORD}
    first = columns[0] if columns else 0  # it has the titles, or row names under an empty cell
    columns, merits = columns[1:] or columns, dict[int, tuple[int, ...]]()
    for i in rows:
        row, is_comment = uncommented(head, i), i in head.comments
        names = {row[j] for j in columns if cell_kind(row[j]) in WORD + DAY} - labels
        surplus = head.lengths[i] - head.length - (head.cells[i][0] == "#" != row[0])
        is_poor = data and (2 * len(names) <= len(columns) or is_comment)
        if not any(row[j] for j in columns) or (is_comment and surplus):
            continue
        if (is_poor and i not in rows[-_NEAR:]) or (merits and describes(head, i, max(merits))):
            continue
        fits = not any(row[head.length + 1 :])
        size = len(names) - (head.kinds[i][first] in VALUES) if data else head.filled[i]
        # Of equals the later wins. But under one column of values, a word may be a stray cell.
        place = i if len(head.valued) > 1 or i - 1 in head.blanks else -i
        merits[i] = fits, size, not is_comment, -abs(surplus), place
    return max(merits, key=merits.__getitem__, default=None)


def uncommented(head: Head, i: int) -> list[str]:
    """A row without the mark that numpy.savetxt and many instruments put before a header."""
    first, *rest = head.cells[i]
    if first == "#" and head.lengths[i] > head.length:
        return [*rest, ""]
    is_marked = i - 1 in head.comments or re.fullmatch(r"# [a-z]\S*", first)
    return [(first.lstrip("# ") or first) if is_marked else first, *rest]


def describes(head: Head, i: int, header: int) -> bool:
    """Whether a row holds units or questions that go with the names just above it."""
    cells = [head.cells[i][j] for j in head.valued if head.kinds[i][j] == WORD]
    units = 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells) > 0
    prose = any(len(cell) >= _PROSE or cell.endswith("?") for cell in head.cells[i])
    is_named = head.kinds[header].count(WORD) >= head.kinds[i].count(WORD)
    is_near = head.lengths[header] <= head.lengths[i] + 1
    is_near &= i - 1 not in head.blanks or (units and not head.cells[i][0])
    is_alike = header not in head.comments or i in head.comments
    return (units or prose) and is_named and is_near and is_alike


def _stands_out(head: Head, i: int, j: int) -> bool:
    """Whether a whole number is unlike the cells below it."""
    below = [head.cells[b][j] for b in head.run if b > i and head.kinds[b][j] == NUMERAL]
    wholes = [int(cell) for cell in below if re.fullmatch("-?[0-9]{1,18}", cell)]
    if 2 * len(wholes) < len(below) or not below:
        return True
    low, high = min(wholes), max(wholes)
    margin = high - low if sorted(wholes) in (wholes, wholes[::-1]) else 1
    return not low - margin <= int(head.cells[i][j]) <= high + margin


def _numbers_name(head: Head, i: int) -> bool | None:
    """Whether a row's numbers name their columns, as years or 0, 1, 2 do. None if unsure."""
    places = [j for j, kind in enumerate(head.kinds[i]) if kind == NUMERAL]
    is_whole = all(re.fullmatch("[0-9]{1,6}", head.cells[i][j]) for j in places)
    if not (places and is_whole) or MARK in head.kinds[i]:
        return False
    numbers = [int(head.cells[i][j]) for j in places]
    steps = {b - a for a, b in pairwise(numbers)}
    if all(1800 <= number <= 2200 for number in numbers):
        is_plain = head.filled[i] > 2 and 0 not in steps and len(steps) > 0
    elif numbers == list(range(head.filled[i])):
        is_plain = not head.cells[i][0]
    elif len(numbers) > 3 and min(steps) > 0:
        is_plain = len(numbers) > 5 and len(steps) == 1
    else:
        return False
    return is_plain or all(_stands_out(head, i, j) for j in places) or None


def is_subheading(head: Head, i: int) -> bool | None:
    """Whether a row below the header holds units, years or column numbers. None if unsure."""
    places = [j for j in head.valued if head.kinds[i][j] not in EMPTY + MARK]
    cells = [head.cells[i][j] for j in places]
    unlabelled = WORD in head.pattern and not head.cells[i][head.pattern.index(WORD)]
    if head.breaks(i):
        words = [cell for cell in cells if re.search(r"[^\W\d]|^\W+$", cell)]  # not <5
        is_plain = len(words) > 1 or head.filled[i] == 1 < len(head.pattern)
        is_worded = 2 * len(words) > len(cells) and (is_plain or _UNIT.fullmatch(words[0]))
        return unlabelled or bool(is_worded)
    if head.options.cells:
        return False
    if len(cells) < 2 or not all(map(YEAR.fullmatch, cells)):
        return _numbers_columns(head, i)
    if len(head.run) <= FEW_ROWS or not all(_stands_out(head, i, j) for j in places):
        return False
    return unlabelled or len(set(cells)) == 1 or (False if head.options.header else None)


def _numbers_columns(head: Head, i: int) -> bool:
    """Whether a row counts the columns: in brackets, or above a column of words too."""
    cells = {j: cell for j, cell in enumerate(head.cells[i]) if cell}
    counted = [str(k + 1) for k in range(len(cells))]
    if [*cells.values()] == [f"({k})" for k in counted]:
        return len(cells) > 1
    is_above_words = WORD in (head.pattern[j] for j in cells)
    return [*cells.values()] == counted and len(cells) > 2 and is_above_words
