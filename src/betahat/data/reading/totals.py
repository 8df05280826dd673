"""Which rows sum up other rows.

The numbers give the chance that a row of data would agree so well with the sums, means or other
statistics of the rows above it. The more its label or place sets it apart, the more chance will do.
"""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from betahat.data.reading.cells import Spelling
from betahat.data.reading.layout import NUMERAL, WORD, Layout
from betahat.data.reading.numerals import parse_numbers
from betahat.errors import BetahatError

_SUM = r"(?:totals?|totale|totaal|gesamt\w*|summe|ergebnis|итого?|合计|合計|集計|汇总|합계)"
_TOTAL = rf"(?i)^(?:(?:grand|sub|overall)[ -]?)?{_SUM}\b|^.* {_SUM}$"
# Words that never name a row of data, and words that may: Average is a grade, and Max a person.
_SURE = re.compile(r"(?:grand total|mean|median|avg|st\w*\.? ?(?:dev|err)\w*|[ck]orr?[eé]la\w*)\W*")
_MAYBE = r"sum|all|overall|average|m(?:in|ax)(?:imum)?|count|n|st?d|variance|slope"
_SUMMARY = re.compile(rf"{_TOTAL}|(?:{_SURE.pattern}|(?:{_MAYBE})\W*)$")
TAIL = 15  # the most rows in a closing block of statistics
_DEEP = 10_000  # in a longer block only a sum is looked for, which dwarfs the rows around it
_ODD, _USUAL, _UNKNOWN = range(3)  # how a row's labels compare with those above
# The chance that will do for a row labelled Total, one set apart, one near the end, and
# any other.
_IF_NAMED, _IF_APART, _IF_LATE, _IF_PLAIN = 0.05, 0.02, 3e-4, 1e-7


def witnesses(layout: Layout) -> tuple[list[str], list[str]]:
    """The few columns of numbers, and of labels, by which a row is judged."""
    numbers = layout.holding(NUMERAL)
    labels = dict.fromkeys([*layout.kinds][:1] + layout.holding(WORD)[:3])
    return numbers[:: len(numbers) // 7 + 1], list(labels)


class Summaries:
    """Finds the summary rows of a table that comes in parts."""

    def __init__(self, layout: Layout, spelling: Spelling, is_off: bool = False) -> None:
        self.layout, self.spelling, self.is_off = layout, spelling, is_off
        self.numbers, self.labels = witnesses(layout)
        self.total = np.zeros((3, len(self.numbers)))  # the data's counts, sums and squares
        self.bounds = [self.total]  # that total at the top, and at the latest summaries
        self.head, self.label = np.empty((0, len(self.numbers))), _TOTAL

    def find(self, cells: pl.DataFrame, gaps: np.ndarray, is_last: bool) -> np.ndarray:
        """Which of the next rows are summaries; `doubts` has those that may or may not be."""
        self.cells, self.gaps = cells, gaps
        self.found, self.doubts, self.labelled = np.zeros((3, cells.height), bool)
        self.tail = max(cells.height - TAIL, 1) if is_last else cells.height
        self._find_labelled()
        if self.is_off or not (self.numbers and cells.height):
            return self.found
        self.values = pl.DataFrame([self._as_numbers(cells[name]) for name in self.numbers])
        with np.errstate(all="ignore"):
            if is_first := not len(self.head):
                self.head, self.is_first_named = self.values.head(4000).to_numpy(), self.labelled[0]
                units = (np.sort(_last_place(c[abs(c) > 0][:50])) for c in self.head.T)
                self.unit = np.array([own[len(own) // 3] if len(own) else 1 for own in units])
            self._walk()
            if is_last:
                self._check_last_rows()
                self._check_first_row(is_first)
        return self.found

    def _find_labelled(self) -> None:
        for column in map(self.cells.get_column, self.labels):
            if column.dtype == pl.String and column.head(_DEEP).str.contains(self.label).any():
                self.labelled |= column.str.contains(self.label).fill_null(False).to_numpy()

    def _learn_label(self, end: int) -> None:
        """If the summaries so far have a label of their own, it is this table's word for Total."""
        for column in self.cells.head(end).select(self.labels).select(pl.selectors.string()):
            if column[-1] and np.array_equal(column.eq_missing(column[-1]), self.found[:end]):
                self.label += f"|^{pl.escape_regex(column[-1])}$"
                self._find_labelled()

    def _walk(self) -> None:
        """Follow the rows down, each summary closing the block since the one before."""
        height, at = self.cells.height, 0
        closing = range(self.tail, height)
        stops = [r for r in closing if self.gaps[r] or self._word(r) or self._standing(r) != _USUAL]
        stops += [*np.flatnonzero(self.labelled)[:50].tolist(), *closing[-1:]]
        while at < height:
            block = self.total - self.bounds[-1]
            size = max(640 if at == 0 else 200, 3 * int(block[0].max()))
            stop = min([at + 25 * size, height, *(row for row in stops if row >= at)])
            if size > 3 * _DEEP and stop > at and self._pass(at, stop, block):
                at = stop
                continue
            values = self.values[at : at + (size if stop > at else 256)].to_numpy()
            above = self.total + _running(values)
            rows = {*self._suspects(values, above[:-1] - self.bounds[-1]).tolist()}
            rows |= {row - at for row in stops} | ({0} if self.found[at - 1] else set())
            rows_here = (i for i in sorted(rows) if 0 <= i < len(values))
            i = next((i for i in rows_here if self._sums_up(at + i, values[i], above[i])), None)
            if i is None:
                self.total, at = above[-1], at + len(values)
                continue
            self.total, self.found[at + i], at = above[i], True, at + i + 1
            self.bounds = [self.bounds[0], *self.bounds[1:][-100:], self.total]
            if len(self.bounds) == 4:
                self._learn_label(at)
                stops += np.flatnonzero(self.labelled)[:50].tolist()
            if at > self.tail and self._all_marked_below(at - 1):
                self.found[at:], at = True, height
            elif len(self.bounds) == 40 and self.found[self.labelled].sum() > 30:  # proof enough
                self.found |= self.labelled
                at = max(at, int(np.flatnonzero(self.labelled)[-1]) + 1)
        if 2 * self.found[self.labelled].sum() > self.labelled.sum():
            self.found |= self.labelled

    def _pass(self, start: int, stop: int, block: np.ndarray) -> bool:
        """Count these rows as data if none is large enough to be the block's sum."""
        rows = self.values[start:stop]
        parts = [[c.count(), c.sum(), c.head(1000).var(), c.min(), c.max()] for c in rows]
        count, total, variance, low, high = np.nan_to_num(np.array(parts, float).T)
        large = np.maximum(abs(block[1]) / 2, 10 * np.sqrt(block[2] / block[0]))
        if is_plain := not (np.maximum(high, -low) > large).any():
            squares = count * variance + total**2 / count.clip(1)  # roughly
            self.total = self.total + np.array([count, total, squares])
        return is_plain

    def _suspects(self, values: np.ndarray, above: np.ndarray) -> np.ndarray:
        """The rows that are near enough to the sums or means above them to be judged."""
        count, total, squares = above.swapaxes(0, 1)
        sums = abs(values - total) <= self.unit * np.sqrt(count) + 1e-3 * abs(total)
        means = 100 * (values - total / count) ** 2 <= (squares - total**2 / count) / count
        rows = np.flatnonzero(2 * (sums | means).sum(1) >= np.isfinite(values).sum(1).clip(1))
        return rows[self._chance(values[rows], above[rows]) < _IF_NAMED]

    def _chance(
        self,
        values: np.ndarray,
        blocks: np.ndarray,
        others: Sequence[np.ndarray] = (),
        named: bool = False,
    ) -> np.ndarray:
        """For each block, the chance that a row of data would match its statistics so well."""
        count, total, squares = blocks.swapaxes(0, 1)
        mean, unit = total / count, _last_place(values)
        spread = np.sqrt(np.maximum(squares - total * mean, 0) / (count - 1))
        rounding = 0.51 * np.minimum(unit, 1) + 1e-13 * abs(values)
        bulk = abs(total) / np.sqrt(squares)  # large for a sum that no one row could reach
        off, lone = abs(values - total), np.isclose(bulk, 1)  # one number among zeros
        allowed = rounding * np.where(bulk > 2, np.sqrt(count), 1)
        is_sum = off <= (np.maximum(allowed, 1e-3 * abs(total)) if named else allowed)
        as_sum = (np.maximum(unit, off) / abs(total) / bulk**6).clip(np.where(bulk < 2, 1e-4, 0), 1)
        is_rating = (unit >= 1) & (abs(values) <= 10) & (not named)
        as_sum[~is_sum | lone | is_rating] = 1
        statistics = [total, mean, spread, spread**2, spread / np.sqrt(count), *others]
        agrees = np.any(np.broadcast_arrays(*(abs(values - s) <= rounding for s in statistics)), 0)
        narrow = unit / (2.5 * spread) * np.where(unit < self.unit, 0.004, 1)  # finer than data
        # Data is often near one of these statistics, so they count for half as much as a sum.
        is_telling = agrees & (narrow < 0.1) & ~lone & (values != 0)
        as_other = np.where(is_telling, np.sqrt(narrow.clip(1e-6)), 1)
        chances = np.where(agrees | is_sum, np.fmin(as_sum, as_other), 30)  # a miss counts against
        return np.where(np.isfinite(values) & (count > 1), chances, 1).prod(1)

    def _sums_up(self, row: int, values: np.ndarray, total: np.ndarray) -> bool:
        standing, word, rows = self._standing(row), self._word(row), total[0].max()
        in_tail, is_last = row >= self.tail, row == len(self.found) - 1 >= self.tail
        is_apart = standing == _ODD or self.gaps[row] or bool(word)
        is_apart = is_apart or (in_tail and self.found[row - 1])
        others = []
        if in_tail and is_apart and 4 < rows <= row <= _DEEP and np.isfinite(values).sum() > 1:
            data = self.values.head(row).filter(~self.found[:row])
            extremes = pl.concat([data.min(), data.max(), data.median()]).to_numpy()
            is_common = (data.to_numpy()[:, None] == extremes).sum(0) > 1
            others = [total[0], *np.where(is_common, np.nan, extremes)]
        if re.match("sub[ -]?total", word) or (in_tail and self._is_named(row, values, total)):
            return True
        named, blocks = self.labelled[row], total - np.array(self.bounds)
        chance = self._chance(values, blocks, others, named).min()
        if named:
            if chance >= _IF_NAMED:  # yet it may close a block
                self.bounds.insert(-1, total + _running(values[None])[1])
            return chance < _IF_NAMED
        if rows < (3 if standing == _ODD else 5):
            return chance < _IF_PLAIN
        if not in_tail:  # the longer the block, the more rows have had their chance
            is_expected = standing == _UNKNOWN and len(self.bounds) > 1
            allowed = (
                _IF_APART if word else _IF_APART / 6 if is_apart else is_expected * _IF_LATE / 3
            )
            return chance < max(allowed / np.sqrt(1 + blocks[-1, 0].max() / 20), _IF_PLAIN)
        is_summary = chance < (_IF_APART if is_apart else _IF_LATE)
        is_near = standing == _UNKNOWN and chance < _IF_APART / 4
        # Fractions under columns of large numbers may be correlations.
        is_fraction = (abs(values) < 1) & (values != 0) & (total[2] > 25 * total[0])
        is_unlike = standing == _ODD and is_fraction.sum() == np.isfinite(values).sum() > 1
        self.doubts[row] = is_last and not is_summary and (is_near or is_unlike)
        return is_summary

    def _is_named(self, row: int, values: np.ndarray, total: np.ndarray) -> bool:
        """Whether a closing row has a word of its own, such as Average, that holds true."""
        later = range(row + 1, len(self.found))
        word = self._word(row, most=1)
        if _SURE.fullmatch(word):
            return True
        if word in ("min", "max"):
            return {"min", "max"} <= {word, *map(self._word, later)}
        if not (word and self._all_marked_below(row)):
            return False
        if word in (str(self.cells[row, name]).lower() for name in self.numbers):
            return True
        (count, sums, squares), filled = total, np.isfinite(values)
        # A pivot table's total stands below its groups' totals, which add up to it too.
        shares = np.arange(1, 4 if count.max() > 5 else 2)[:, None]
        is_sum = (np.isclose(values * shares, sums, 1e-3, 0) & (sums**2 > squares)).any()
        is_beyond = count.max() >= 10 and filled.any() and (values > abs(sums))[filled].all()
        near = (values - sums / count) ** 2 < (squares - sums**2 / count) / count / 400
        near |= (values == count) & (word in ("n", "count"))
        may_add = word not in ("n", "all", "average")
        return 2 * near.sum() > filled.sum() or (may_add and (is_sum or is_beyond))

    def _word(self, row: int, most: int = 0) -> str:
        """A cell of the row such as 'total' or 'mean', unless its column has many of them."""
        for j, cell in enumerate(self.cells.row(row)):
            if isinstance(cell, str) and _SUMMARY.match(word := cell.strip().lower()):
                times = (self.cells.to_series(j) == cell).sum()
                if times <= (most or 1 + self.cells.height // 6) or word.startswith("sub"):
                    return word
        return ""

    def _standing(self, row: int, end: int = 0) -> int:
        """Whether a row's labels are like those of the data above it, or above the row `end`."""
        start, end = max(row - 30, 0), end or row
        above = np.flatnonzero(~self.found[start:end]).tolist()
        standings = [_UNKNOWN]
        for name in self.labels:
            cells = self.cells[name][start : row + 2].to_list()
            before, (label, *after) = [cells[i] for i in above], cells[row - start :]
            if len(before) < 3 or label in before or (label and label in after):
                standings.append(_USUAL)
            elif all(re.search(r"\d", str(cell)) for cell in before):
                is_numeric = not any(str(cell)[:1].isalpha() for cell in before)
                is_alike = re.search(r"^\W*\d" if is_numeric else r"\d", str(label))
                is_quantile = "%" in str(label) and "%" not in str(before[-1])
                standings.append(_USUAL if is_alike and not is_quantile else _ODD)
            elif label is None or 2 * len(set(before)) <= len(before):
                standings.append(_ODD)
        return min(standings)

    def _all_marked_below(self, end: int) -> bool:
        rows = range(end + 1, len(self.found))
        return all(self._word(row) or self._standing(row, end) == _ODD for row in rows)

    def _check_last_rows(self) -> None:
        """Judge the few rows that follow the last summary, or the table's only gap."""
        after = np.flatnonzero(self.found[self.tail :]) + self.tail + 1
        gaps = np.flatnonzero(self.gaps)
        first = after[-1] if len(after) else gaps[0] if len(gaps) == 1 else 0
        rows = range(first, len(self.found)) if first >= self.tail else ()
        if (standings := {self._standing(row, first) for row in rows}) and _USUAL not in standings:
            is_block = self.gaps[self.tail : first + 1].any() and (len(after) or self._word(first))
            self.found[first:] = is_block
            self.doubts[first] = not is_block and (len(after) or _ODD in standings)

    def _check_first_row(self, is_whole: bool) -> None:
        """If it sums rows below it, find the totals that stand on top, as in a pivot table."""
        first, named = self.head[0], self.is_first_named
        blocks = np.concatenate([_running(self.head[1:]), self.total - _running(first[None])[1:]])
        blocks = blocks[np.isclose(first, blocks[:, 1], 1e-3, 0).any(1)]
        if (self._chance(first, blocks, (), named) < (_IF_NAMED if named else _IF_PLAIN)).any():
            rows, upward = np.flatnonzero(~self.found)[::-1], Summaries(self.layout, self.spelling)
            self.found[rows] = upward.find(self.cells[rows], self.gaps[rows], False)
            if not (is_whole and self.found[0]):
                raise BetahatError(
                    "The first row of data is the sum of rows below it, so the table mixes totals "
                    "with their parts. Delete the totals, or set the cells option (--cells) to "
                    "'A:Z' or another range to read every row."
                )

    def _as_numbers(self, column: pl.Series) -> pl.Series:
        values = column.cast(pl.Float64, strict=False)
        if column.dtype != pl.String or (self.spelling.plain and values.count() == column.count()):
            return values
        return parse_numbers(column, self.spelling.mark or ".")["value"].alias(column.name)


def _running(values: np.ndarray) -> np.ndarray:
    """The counts, sums and squares of the first 0, 1, 2... rows."""
    filled = np.isfinite(values)
    values, moments = np.where(filled, values, 0), np.zeros((len(values) + 1, 3, values.shape[1]))
    np.cumsum(np.stack([filled, values, values**2], axis=1), axis=0, out=moments[1:])
    return moments


def _last_place(values: np.ndarray) -> np.ndarray:
    """The worth of each number's last digit: 100 for 2,500, and 0.01 for 1.25."""
    units = 10.0 ** np.arange(6, -13, -1)
    steps = values[..., None] / units
    whole = abs(steps - np.rint(steps)) < 1e-13 * abs(steps)
    return np.where(values == 0, 1, units[np.where(whole.any(-1), whole.argmax(-1), -1)])
