"""Which rows sum up other rows. The numbers decide; a label only lowers the proof needed."""

import re
from collections.abc import Iterator
from itertools import islice
from math import isclose
from typing import Any

import polars as pl

from betahat.data.reading.cells import SPACES, Spelling
from betahat.data.reading.layout import is_word
from betahat.data.reading.numerals import NUMBER, parse_numbers
from betahat.errors import count

_WORD = "(?:totals?|totale|totaal|gesamt|summe|ergebnis|итого?|合计|合計|集計|汇总|합계)"
TOTAL = rf"(?i)^(?:(?:grand|sub|overall)[ -]?)?{_WORD}\b|^.* {_WORD}$"
SUMMARY = re.compile(
    TOTAL + r"|^(?:sum|all|overall|mean|average|avg|median|min|max|minimum|maximum|count|n|sd"
    r"|st(?:andar)?d?\.? ?(?:dev|err)\w*|variance)\W*$"
)
SUBTOTAL = "(?i)^sub[ -]?total"
_SURE_SUMMARY = re.compile(r"(?i)(?:grand total|mean|median|avg|st\w*\.? ?(?:dev|err)\w*)\W*$")
_ENOUGH_COLUMNS = 9


def texts(row: tuple[object, ...]) -> list[str]:
    """A row's cells as trimmed text."""
    return ["" if cell is None else str(cell).strip(SPACES) for cell in row]


def ends_in_total(cells: pl.DataFrame, numeric: list[str], spelling: Spelling) -> bool:
    """Whether the last row sums up the others. A label may not settle it: 'Average' is a grade."""
    row = texts(cells.row(-1))
    label = next((j for j, cell in enumerate(row) if SUMMARY.match(cell)), None)
    if label is not None:
        if (cells.to_series(label).cast(pl.String) == row[label]).sum() > 1:
            return False
        if cells.columns[label] in numeric or _SURE_SUMMARY.match(row[label]):
            return True
        pairs = list(_last_and_others(cells, numeric, spelling))
        means = sum(abs(last - rest.mean()) <= 0.05 * rest.std(ddof=0) for last, rest in pairs)
        sums = any(isclose(last, rest.sum(), rel_tol=1e-3) for last, rest in pairs)
        # The rows at hand may be a part of those summed. No one row outweighs so many.
        beyond = cells.height > 50 and {last > rest.abs().sum() for last, rest in pairs} == {True}
        if sums or beyond or 2 * means > len(pairs):
            return True
    if cells.height < 6:  # it could be chance
        return False
    hinted = label is not None or not row[0] or not any(texts(cells.row(-2)))
    hinted = hinted or any(SUMMARY.match(cell.split()[0]) for cell in row if is_word(cell))
    proofs, misses = [], 0
    for last, rest in islice(_last_and_others(cells, numeric, spelling), _ENOUGH_COLUMNS):
        if (proof := _proof(last, rest, hinted)) is not None:
            proofs.append(proof)
        elif (misses := misses + 1) > min(len(numeric), _ENOUGH_COLUMNS) // 3:
            return False
    # Beside clear sums, a few columns may hold something else, such as a year or a rate.
    return proofs.count(2) >= 2 * misses and sum(proofs) >= (1 if hinted else 2)


def _proof(last: float, rest: Any, hinted: bool) -> int | None:
    """None unless `last` rounds a sum, mean, SD or SE; else from 0 (it may be chance) to 2."""
    places = next(k for k in range(400) if isclose(round(last, k), last))
    unit, total, spread = 10.0**-places, rest.sum(), rest.std() or 0
    if isclose(last, total, abs_tol=0.51 * unit):
        largest = rest.abs().max()
        return 2 if abs(last) > 2 * largest else int(abs(last) > largest or hinted)
    for statistic in total / rest.count(), spread, spread / rest.count() ** 0.5:
        if isclose(last, statistic, abs_tol=0.51 * unit):
            finer = places and (unit < spread / 1000 or (rest.round(places - 1) == rest).all())
            return int(finer or (hinted and isclose(last, statistic)))
    return None


def without_subtotals(
    cells: pl.DataFrame, numeric: list[str], spelling: Spelling, exact: bool = False
) -> tuple[pl.DataFrame, list[str]]:
    """The rows but for subtotals and an opening total; and notes on those, and on doubtful ones."""
    notes = []
    for column in cells.head(1000):
        if column.dtype != pl.String or not column.str.contains(TOTAL).any():
            continue
        labels = cells[column.name]
        totals = labels.str.contains(SUBTOTAL).fill_null(False)
        totals |= _block_sums(cells, labels.str.contains(TOTAL).fill_null(False), numeric, spelling)
        if re.match(TOTAL, str(labels.first())):
            totals[0] = ends_in_total(cells.reverse(), numeric, spelling)
        if not exact and totals.any():
            notes.append(f"Skipped {count(int(totals.sum()), 'row')} of totals within the table.")
            cells, labels = cells.filter(~totals), labels.filter(~totals)
        if label := labels.filter(labels.str.contains(TOTAL)).first():
            notes.append(f"{label!r} in '{column.name}' was read as data. Remove it if a total.")
    return cells, notes


def _block_sums(
    cells: pl.DataFrame, labelled: pl.Series, numeric: list[str], spelling: Spelling
) -> pl.Series:
    """Which labelled rows hold the sum of the rows since the last one, or of all the rows above."""
    places = labelled.arg_true().cast(pl.Int64)
    telling = places - places.shift(fill_value=-1) > 2  # a block of one row proves nothing
    found, proofs = pl.repeat(False, len(places), eager=True), 0
    for name in numeric[:_ENOUGH_COLUMNS]:
        values = _numbers(cells[name], spelling)
        own, above = values[places], values.set(labelled, 0).fill_null(0).cum_sum()[places]
        block = above - above.shift(fill_value=0)
        agrees = own.is_close(block, rel_tol=1e-3) | own.is_close(above, rel_tol=1e-3)
        agreeing = int((agrees & telling & (own != 0)).sum())
        if 2 * agreeing > telling.sum():
            found, proofs = found | agrees.fill_null(False), proofs + agreeing
    return labelled.clone().scatter(places, found & (proofs > 1))


def _numbers(column: pl.Series, spelling: Spelling) -> pl.Series:
    values = column.cast(pl.Float64, strict=False)
    if column.dtype == pl.String and not (spelling.plain and values.count() == column.count()):
        values = parse_numbers(column, spelling.mark or ".")["value"]
    return values.fill_nan(None)


def _last_and_others(
    cells: pl.DataFrame, names: list[str], spelling: Spelling
) -> Iterator[tuple[float, Any]]:
    """For each column that ends in a number other than 0, that number and those above it."""
    for column in map(cells.get_column, names):
        if NUMBER.match(str(column[-1]).strip(SPACES)):
            values = _numbers(column, spelling)
            if values[-1] and values.count() > 1:
                yield values[-1], values.head(-1)
