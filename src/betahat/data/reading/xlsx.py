"""Repairs to an .xlsx file's XML, for what the workbook library would fail on or lose."""

import io
import re
import zipfile
from string import ascii_uppercase

import numpy as np
import polars as pl

from betahat.errors import listing
from betahat.memory import require_memory

UNSAVED = "=(a formula with no saved value)"
DURATIONS = "Durations and times of day are in days: 6:00 is 0.25."
_CELL = r'<(?:\w+:)?c r="[A-Z]{1,3}\d{1,9}"(?:[^>]*[^/])?>'  # one that is not empty
_FORMULA = rb"<f\b[^>]*?(?:/>|>[^<]*</f>)"
_COMPUTED = rb'(<c r="\w+")(?![^>]*t="str")[^>]*>' + _FORMULA
_NEW_ERROR = rb'(t="e"[^>]*>(?:%b)?<v>)#(?!N/A|DIV|VALUE|REF|NAME|NUM|NULL)[^<]*' % _FORMULA
_ELAPSED = re.compile(rb'(numFmtId)="46"|(formatCode)="[^"]*\[(?:h+|m+|s+)\][^"]*"')


def repaired(name: str, content: bytes) -> tuple[bytes, list[str]]:
    """The workbook, and notes on what was changed."""
    notes, copy = list[str](), io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as book, zipfile.ZipFile(copy, "w") as new:
        parts = {part.filename: part for part in book.infolist() if "/media/" not in part.filename}
        size = sum(part.file_size for part in parts.values())
        require_memory(size, f"Reading '{name}'", "Save the sheet as CSV.")
        is_stale = "xl/workbook.xml" in parts and b"fullCalcOnLoad" in book.read("xl/workbook.xml")
        for path, part in parts.items():
            xml = book.read(part)
            if path.startswith("xl/worksheets/") and path.endswith(".xml"):
                xml = _without_strays(name, _with_values(xml, is_stale), notes)
            elif path == "xl/styles.xml" and _ELAPSED.search(xml):
                # The library would give a long duration as a date.
                xml = _ELAPSED.sub(rb'\1\2="0"', xml)
                notes.append(DURATIONS)
            new.writestr(path, xml)
    return copy.getvalue(), notes


def _with_values(xml: bytes, is_stale: bool) -> bytes:
    """The sheet with errors such as #SPILL! as #N/A, and formulas that lack a value marked."""
    xml = re.sub(_NEW_ERROR, rb"\1#N/A", xml)
    if b"</f>" not in xml:
        return xml
    # Some programs store 0 for every formula, and ask Excel to calculate on opening.
    zero = b"0?" if is_stale and not re.search(_FORMULA + b"<v>(?!0?<)", xml) else b""
    mark = rb'\1 t="inlineStr"><is><t>%b</t></is></c>' % UNSAVED.encode()
    return re.sub(_COMPUTED + b"(?:<v ?/>|<v>%b</v>)?</c>" % zero, mark, xml)


def _without_strays(name: str, xml: bytes, notes: list[str]) -> bytes:
    """The sheet without a few cells far from the rest: the library allots every cell up to them."""
    cells = pl.Series([xml]).cast(pl.String).str.extract_all(_CELL)[0].str.splitn('"', 3).struct[1]
    letters = cells.str.strip_chars_end("0123456789")
    numbers = {key: column_number(key) for key in letters.unique()}
    columns = letters.replace_strict(numbers, return_dtype=pl.Int64).to_numpy()
    rows = cells.str.strip_chars_start(ascii_uppercase).cast(pl.Int64).to_numpy()
    if not len(cells) or rows.max() * columns.max() < 2_000_000:
        return xml
    far = _beyond_gap(rows, 10_000) | _beyond_gap(columns, 200)
    if 0 < len(strays := cells.filter(far)) <= min(20, len(cells) // 4):
        xml = re.sub(rf'(?s)<(\w+:|)c r="(?:{"|".join(strays)})".*?</\1c>'.encode(), b"", xml)
        notes.append(f"Skipped cells far from all others: {listing(strays)}.")
        cells, rows, columns = cells.filter(~far), rows[~far], columns[~far]
    last = cells[int(np.argmax(rows * columns))]
    way_out = f"A sheet has cells as far as {last}. Delete any stray ones, or save it as CSV."
    require_memory(16 * rows.max() * columns.max(), f"Reading '{name}'", way_out)
    return xml


def _beyond_gap(places: np.ndarray, gap: int) -> np.ndarray:
    used = np.flatnonzero(np.bincount(places.clip(max=1 << 21)))
    return places > used[np.argmax(np.diff(used, append=used[-1] + gap) >= gap)]


def column_number(letters: str) -> int:
    """A is 1, and AA is 27."""
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))
