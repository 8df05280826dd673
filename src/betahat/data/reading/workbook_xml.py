"""Checks and repairs of a workbook's XML, for what the workbook library would fail on or lose."""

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
_ODS_TIME = re.compile(rb'"time" office:time-value="(-?)PT(\d+)H(\d+)M(\d+\.?\d*)S"')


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
            elif path == "content.xml":
                _require_room_for_ods(name, xml)
                xml, times = _ODS_TIME.subn(_as_days, xml)  # the library would lose them
                notes += [DURATIONS] if times else []
            elif path == "xl/styles.xml" and _ELAPSED.search(xml):
                # The library would give a long duration as a date.
                xml = _ELAPSED.sub(rb'\1\2="0"', xml)
                notes.append(DURATIONS)
            new.writestr(path, xml)
    return copy.getvalue(), notes


def _as_days(time: re.Match[bytes]) -> bytes:
    days = int(time[2]) / 24 + int(time[3]) / 1440 + float(time[4]) / 86400
    return b'"float" office:value="%b%r"' % (time[1], days)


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
    last_row = re.match(rb'row r="(\d{1,9})"', xml[xml.rfind(b'row r="') :])
    width = next((26**n for n in (1, 2) if not re.search(b'c r="[A-Z]{%d}' % (n + 1), xml)), 2**14)
    if not last_row or int(last_row[1]) * width < 2_000_000 + len(xml) / 10:
        return xml
    cells = pl.Series([xml]).cast(pl.String).str.extract_all(_CELL)[0].str.splitn('"', 3).struct[1]
    letters = cells.str.strip_chars_end("0123456789")
    numbers = {key: column_number(key) for key in letters.unique()}
    columns = letters.replace_strict(numbers, return_dtype=pl.Int64).to_numpy()
    rows = cells.str.strip_chars_start(ascii_uppercase).cast(pl.Int64).to_numpy()
    if not len(cells):
        return xml
    far = _beyond_gap(rows, 10_000) | _beyond_gap(columns, 200)
    if 0 < len(strays := cells.filter(far)) <= min(20, len(cells) // 4):
        xml = re.sub(rf'(?s)<(\w+:|)c r="(?:{"|".join(strays)})".*?</\1c>'.encode(), b"", xml)
        notes.append(f"Skipped cells far from all others: {listing(strays)}.")
        cells, rows, columns = cells.filter(~far), rows[~far], columns[~far]
    _require_room(name, rows.max(), columns.max())
    return xml


def _require_room_for_ods(name: str, xml: bytes) -> None:
    def length(part: bytes, tag: bytes, repeat: bytes) -> int:
        part = part[: max(part.rfind(b"office:value-type"), 0)]
        return part.count(tag) + sum(map(int, re.findall(repeat + rb'-repeated="(\d{1,9})', part)))

    for sheet in xml.split(b"</table:table>"):
        rows = sheet.split(b"<table:table-row")[1:]
        width = max((length(row, b"<table:table-cell", b"columns") for row in rows), default=0)
        _require_room(name, length(sheet, b"<table:table-row", b"rows"), width)


def _require_room(name: str, rows: int, columns: int) -> None:
    what = f"In '{name}', a sheet that reaches row {rows:,} and column {columns:,}"
    require_memory(16 * rows * columns, what, "Delete any stray cells, or save it as CSV.")


def _beyond_gap(places: np.ndarray, gap: int) -> np.ndarray:
    used = np.flatnonzero(np.bincount(places.clip(max=1 << 21)))
    return places > used[np.argmax(np.diff(used, append=used[-1] + gap) >= gap)]


def column_number(letters: str) -> int:
    """A is 1, and AA is 27."""
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))
