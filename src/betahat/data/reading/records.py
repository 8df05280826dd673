"""Lines of text to rows of cells, by the csv module; and which separator the lines use."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from betahat.data.reading.cells import SPACES, is_value
from betahat.data.reading.head import HEAD_ROWS, Grid
from betahat.errors import BetahatError

_NO_SEPARATOR = "\x1f"  # for a file of one column


def _reader(lines: list[str], separator: str, strict: bool = False) -> Any:
    if separator == " ":
        lines = [line.replace("\t", " ").strip(" \n") + "\n" for line in lines]
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def head_rows(lines: list[str], separator: str) -> tuple[Grid, list[int]]:
    """The first rows below any long run of comments, and the count of lines above each."""
    rows, above, left = [], [0], HEAD_ROWS
    reader = _reader(lines, separator)
    with suppress(csv.Error):  # reported when the body is parsed
        for row in reader:
            rows.append([cell.strip(SPACES) for cell in row])
            above.append(reader.line_num)
            if not (left := left - (not "".join(row[:1]).startswith("#"))):
                break
    return rows, above


def records(name: str, text: str, separator: str, before: int) -> Iterator[tuple[list[str], int]]:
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


def find_separator(lines: list[str]) -> str:
    """The separator under which the csv module finds the most lines of one length.

    `csv.Sniffer` needs nearly all lines to agree, so a title, a note or a faulty line defeats it.
    """
    lines = [line for line in lines if line.strip() and line[0] != "#"][:HEAD_ROWS] or lines
    votes = {separator: _votes(lines, separator) for separator in "\t;|,"}
    tabbed = [cell for line in lines[:30] if "\t" in line for cell in line.strip().split("\t")]
    if any(map(_holds_numbers, tabbed)):
        votes = {" ": _votes(lines, " ")} | votes  # so spaces win a tie
    elif 2 * max(votes.values()) <= len(lines) or ("" in tabbed and votes["\t"] < 0.8 * len(lines)):
        votes[" "] = _votes(lines, " ")
    best = max(votes, key=votes.__getitem__)
    return best if votes[best] else _NO_SEPARATOR


def _holds_numbers(cell: str) -> bool:
    parts = cell.split()
    return len(parts) > 1 and all(map(is_value, parts)) and not is_value(cell.strip())


def _votes(lines: list[str], separator: str) -> int:
    """How many rows have the commonest number of cells, of those with several."""
    is_present = separator == " " or any(separator in line for line in lines)
    rows = head_rows(lines, separator)[0] if is_present else []
    if not (lengths := Counter(len(row) for row in rows if len(row) > 1)):
        return 0
    length, times = lengths.most_common(1)[0]
    # Under one name, 1,5 or New York is one cell. Under a title, a header would follow.
    if len(rows[0]) == 1 and (separator == " " or (separator, length) == (",", 2)):
        valued = [any(map(is_value, row)) for row in rows if len(row) == length]
        if all(valued) or not any(valued):
            return 0
    return times
