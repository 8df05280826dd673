"""Lines of text to rows of cells, by the csv module; and which separator the lines use."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from betahat.data.reading.cells import SPACES, is_value
from betahat.data.reading.layout import HEAD_ROWS, Rows
from betahat.errors import BetahatError

_NO_SEPARATOR = "\x1f"  # for a file of one column


def _reader(lines: list[str], separator: str, strict: bool = False) -> Any:
    if separator == " ":
        lines = [line.replace("\t", " ").strip(" \n") + "\n" for line in lines]
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def head_rows(lines: list[str], separator: str) -> tuple[Rows, list[int]]:
    """The first rows below any long run of comments, and the line on which each ends."""
    rows, ends, left = [], [], HEAD_ROWS
    reader = _reader(lines, separator)
    with suppress(csv.Error):  # reported when the body is parsed
        for row in reader:
            rows.append([cell.strip(SPACES) for cell in row])
            ends.append(reader.line_num)
            if not (row and row[0].startswith("#")):
                left -= 1
            if not left:
                break
    return rows, ends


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
    lines = [line for line in lines if line.strip() and line[0] != "#"][:50] or lines
    votes = {separator: _votes(lines, separator) for separator in "\t;|,"}
    if 2 * max(votes.values()) <= len(lines):
        votes[" "] = _votes(lines, " ")
    best = max(votes, key=votes.__getitem__)
    return best if votes[best] else _NO_SEPARATOR


def _votes(lines: list[str], separator: str) -> int:
    """How many rows have the commonest number of cells, of those with several."""
    if not any(separator in line for line in lines):
        return 0
    rows = head_rows(lines, separator)[0]
    lengths = Counter(len(row) for row in rows if len(row) > 1)
    if not lengths:
        return 0
    length, times = lengths.most_common(1)[0]
    # Under one name, 1,5 or New York is one cell. Under a title, a header would follow.
    if len(rows[0]) == 1 and (separator == " " or (separator, length) == (",", 2)):
        valued = [any(map(is_value, row)) for row in rows if len(row) == length]
        if all(valued) or not any(valued):
            return 0
    return times
