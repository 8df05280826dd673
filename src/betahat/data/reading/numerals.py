"""Numbers as people write them: 1.234,5  $65,548  (12.5)  26%."""

import re
from collections.abc import Iterable

import polars as pl

_CURRENCY = (
    "(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪฿₫₱₦]|USD|EUR|GBP|CHF|JPY|INR|kr\\.?|zł|Kč|Ft|lei|руб\\.?|[₴円元원])"
)
_NO_CENTS = "[-–—]{1,2}"  # as in 310,-
_EXPONENT = "(?:[eE][-+]?[0-9]+)?"
_DIGITS = f"[.,]?[0-9](?:[.,]{_NO_CENTS}|[0-9.,'’]|[ \xa0\u202f\u2009][0-9]{{3}})*{_EXPONENT}"
_WORD = "[A-Za-zÀ-ÖØ-öø-žΑ-я°µ][A-Za-zÀ-ÖØ-öø-žΑ-я°µ/²³]{0,5}"
SIZED = "K/M/B"  # stands as the unit of a column that has several of these
_SIZES = {gap + k: f"e{n}" for gap in (" ", "") for k, n in zip("kKMB", "3369")}
_LOOKALIKES = dict(zip("−–－．，％０１２３４５６７８９", "---.,%0123456789"))


def _amount(digits: str, unit: str) -> str:
    """The pattern of digits with their sign, which accountants write as (5) or 5-, and unit."""
    before, after = rf"(?:{_CURRENCY}\s*)?", rf"(?:\s*(?:{unit}))?"
    return (
        '^(?:=")?'  # Excel's way to keep digits as text
        rf"(?:[-+−]?\s*{before}[-−]?{digits}{after}|{before}{digits}{after}-"
        rf'|{before}\({before}{digits}{after}\){after})"?$'
    )


def _digits(decimal: str) -> str:
    """The pattern of digits, in groups or not, around this decimal mark."""
    thousands = ",'’" if decimal == "." else ".'’"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}\s][0-9]{{3}})+"
    if decimal == ".":
        whole += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # India's 12,34,567
    return rf"(?:(?:{whole})(?:[{decimal}](?:{_NO_CENTS}|[0-9]*))?|[{decimal}][0-9]+){_EXPONENT}"


NUMBER = re.compile(_amount(_DIGITS, f"%|{_CURRENCY}|[kKM]"))
# Looser than any number: what does not match needs no closer look.
NUMBER_LIKE = _amount(
    rf"[.,–－]?\d[\d.,'’．，\s]*(?:[.,]{_NO_CENTS})?{_EXPONENT}", f"[%％]|{_CURRENCY}|{_WORD}"
)
NUMBER_LIKE += "|^[-+]?(?i:inf|infinity)$"
_WRITTEN_WITH = {mark: re.compile(_amount(_digits(mark), f"%|{_CURRENCY}")) for mark in ".,"}


def proven_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, if cells prove one and only one: 1,5 and 1.234,5 do, and 1,234 does not."""
    marks: set[str] = set()
    for cell in cells:
        if "," in cell or ("." in cell and "." not in marks):
            fits = [mark for mark, pattern in _WRITTEN_WITH.items() if pattern.match(cell)]
            marks.update(fits if len(fits) == 1 else ())
    return marks.pop() if len(marks) == 1 else None


def hints_at_thousands(cells: list[str]) -> bool:
    """Whether a column's points may group thousands: 1.200 €, or 3.031 beside a far larger 950."""
    pointed = [cell for cell in cells if "." in cell and NUMBER.match(cell)]
    if not pointed or not all(_WRITTEN_WITH[","].match(cell) for cell in pointed):
        return False
    leads = [int(cell.split(".")[0]) for cell in pointed if cell.split(".")[0].isdecimal()]
    wholes = [int(cell) for cell in cells if re.fullmatch("[0-9]{3}", cell)]
    priced = re.search(_CURRENCY, pointed[0]) and not re.match("-?[$£]", pointed[0])
    return bool(priced) or max(wholes, default=0) > 10 * min(leads, default=100)


def with_exponents(cells: pl.Series, unit: str | None) -> pl.Series:
    """The cells with 1.5K as 1.5e3, where K, M and B are sizes: beside a currency or each other.
    Alone, such a letter may be a unit. `unit` is the column's, if that is known."""
    letters = cells.str.extract(r"^[^\dkKMB]*[\d.,]+ ?([kKMB])\)?$").str.to_uppercase()
    if not letters.count() or unit in _SIZES:
        return cells
    sizes = set(letters.fill_null("").filter(cells.is_not_null() & (cells != "0")).unique())
    mixed = len(sizes) > 1 and letters.count() > 1 and ("K" in sizes or {"M", "B"} <= sizes)
    if mixed or unit == SIZED or cells.str.contains(_CURRENCY).any():
        return cells.zip_with(letters.is_null(), cells.str.replace_many(_SIZES))
    return cells


def parse_numbers(cells: pl.Series, decimal: str, words: bool = False) -> pl.DataFrame:
    """Each cell's `value` (null if it is no number) and `unit`, which may be a word if `words`."""
    cell = pl.col("cell")
    unit = f"%|{_CURRENCY}" + (f"|{_WORD}" if words else "")
    digits = cell.str.extract(_DIGITS, 0).str.replace_all(rf"[^-+0-9eE{decimal}]", "")
    around = cell.str.replace(_DIGITS, "")
    size = digits.str.replace(",", ".").str.strip_chars_end("-").cast(pl.Float64, strict=False)
    value = size * pl.when(around.str.contains("[-(]")).then(-1).otherwise(1)
    scale = pl.when(cell.str.contains("%", literal=True)).then(100).otherwise(1)
    return (
        cells.str.replace_many(_LOOKALIKES)
        .to_frame("cell")
        .select(
            value=pl.when(cell.str.contains(_amount(_digits(decimal), unit)))
            .then(value / scale)
            .when(cell.str.contains("(?i)^[-+]?inf(inity)?$"))
            .then(cell.cast(pl.Float64, strict=False)),
            unit=around.str.replace_all(r'[-+()\s="]|(?i)inf(inity)?', ""),
        )
    )
