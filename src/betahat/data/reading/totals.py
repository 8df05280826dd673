"""Which rows sum up other rows.

`agreement` gives the chance that a row of data would match the statistics of the rows above it so
well. The more a row's label or place sets it apart, the more chance will do.
"""

import re

import numpy as np
import polars as pl

from betahat.data.reading import agreement
from betahat.data.reading.agreement import SUM_TOLERANCE, chance, last_place, running
from betahat.data.reading.cells import Spelling
from betahat.data.reading.head import NUMERAL, WORD, cell_kind
from betahat.data.reading.layout import Layout
from betahat.data.reading.numerals import parse_numbers
from betahat.errors import BetahatError

_SUM = r"(?:totals?|totale|totaal|gesamt\w*|summe|ergebnis|итого?|合计|合計|集計|汇总|합계)"
_TOTAL = rf"(?i)^(?:(?:grand|sub|overall)[ -]?)?{_SUM}\b|^.* {_SUM}$"
# Words that never name a row of data, and words that may: Average is a grade, and Max a person.
_SURE = re.compile(r"(?:grand total|mean|median|avg|st\w*\.? ?(?:dev|err)\w*|[ck]orr?[eé]la\w*)\W*")
_MAYBE = r"(?:.* )?(?:sum|average|mean|m(?:in|ax)(?:imum)?|count)|all|overall|n|st?d|variance|slope"
_SUMMARY = re.compile(rf"{_TOTAL}|^(?:{_SURE.pattern}|(?:{_MAYBE})\W*)$")
_EXACT = {"n|.*count": pl.DataFrame.count, ".+ min": pl.DataFrame.min, ".+ max": pl.DataFrame.max}
_LIKE_A_NUMBER = re.compile(r"(?i)(?:\W*|over |above |more than )\d|-?inf$")  # 24b, >5
_CODE = re.compile("[A-Z]{1,2}")  # as the chromosomes X and Y, which follow 1 to 22

TAIL = 15  # the most rows in a closing block of statistics
_FEW = 5  # fewer rows than this have statistics that data often matches
_NEIGHBOURS = 30  # the rows above with which a label is compared
_DEEP = 10_000  # in a longer block only a sum is looked for, which dwarfs the rows around it
_ENOUGH = 40  # summaries, after which their label alone will do
_ODD, _USUAL, _UNKNOWN = range(3)  # how a row's labels compare with those above
# The chance that will do for a row labelled Total, one set apart, one near the end, and any other.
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
        self.total = np.zeros((3, len(self.numbers)))  # the moments of the data so far
        self.bounds = [self.total]  # that total at the top, and at the latest summaries
        self.head = np.empty((0, len(self.numbers)))  # the first rows' numbers
        self.label = _TOTAL  # and any word that this table's summaries prove to have
        self.proved, self.is_trusted = 0, False  # summaries so far; whether the label alone will do

    def find(self, cells: pl.DataFrame, gaps: np.ndarray, is_last: bool) -> np.ndarray:
        """Which of the next rows are summaries; `doubts` has those that may or may not be."""
        is_first = not len(self.head)
        with np.errstate(all="ignore"):
            if self._search(cells, gaps, is_last) and is_last:
                self._check_last_rows()
                self._check_first_row(is_whole=is_first)
        return self.found

    def _search(self, cells: pl.DataFrame, gaps: np.ndarray, is_last: bool) -> bool:
        """Mark the rows that sum up rows above them. False if there are no numbers to go by."""
        self.cells, self.gaps = cells, gaps
        self.found, self.doubts = np.zeros((2, cells.height), bool)
        self.tail = max(cells.height - TAIL, 1) if is_last else cells.height
        self.labelled = self._matching(self.label)
        if self.is_off or not (self.numbers and cells.height):
            return False
        self.values = pl.DataFrame([self._as_numbers(cells[name]) for name in self.numbers])
        if not len(self.head):
            self.head = self.values.head(4000).to_numpy()
            self.unit = agreement.usual_place(self.head)
            self.first_words = [self._word(row) for row in range(cells.height)[:2]]
        self._walk()
        if 2 * self.found[self.labelled].sum() > self.labelled.sum():
            self.found |= self.labelled
        return True

    def _matching(self, pattern: str) -> np.ndarray:
        rows = np.zeros(self.cells.height, bool)
        for column in map(self.cells.get_column, self.labels):
            if column.dtype == pl.String and column.head(_DEEP).str.contains(pattern).any():
                rows |= column.str.contains(pattern).fill_null(False).to_numpy()
        return rows

    def _walk(self) -> None:
        """Follow the rows down, each summary closing the block since the one before."""
        height, at = self.cells.height, self._trust_label(0) if self.is_trusted else 0
        # The rows that are judged whatever their numbers.
        closing = range(self.tail, height)
        stops = [r for r in closing if self.gaps[r] or self._word(r) or self._standing(r) != _USUAL]
        stops += [*np.flatnonzero(self._matching(_SUMMARY.pattern))[:_ENOUGH], *closing[-1:]]
        while at < height:
            block = self.total - self.bounds[-1]
            size = max(200, 3 * int(block[0].max()))  # windows grow with the block
            stop = min([at + 25 * size, height, *(row for row in stops if row >= at)])
            if size > 3 * _DEEP and stop > at and self._pass(at, stop, block):
                at = stop
                continue
            window = self.values[at : at + (size if stop > at else 200)].to_numpy()
            at = self._up_to_summary(at, window, stops)
            if not self.found[at - 1]:
                continue
            self.proved += 1
            if self.proved in (3, _ENOUGH):
                self._learn_label(at)
                stops += (at + np.flatnonzero(self.labelled[at:]))[:_ENOUGH].tolist()
            if at > self.tail and self._all_marked_below(at - 1):
                self.found[at:], at = True, height
            elif self.proved == _ENOUGH and self.labelled[self.found].mean() > 0.75:
                at, self.is_trusted = self._trust_label(at), True

    def _up_to_summary(self, at: int, window: np.ndarray, stops: list[int]) -> int:
        """Count the rows from `at` as data, up to the first summary. Gives the row to go on at."""
        above = self.total + running(window)
        blocks = above[:-1] - self.bounds[-1]
        near = np.flatnonzero(agreement.is_near(window, blocks, self.unit))
        rows = {*near[chance(window[near], blocks[near], self.unit) < _IF_NAMED].tolist()}
        rows |= {int(row - at) for row in stops if 0 <= row - at < len(window)}
        rows |= {0} if at and self.found[at - 1] else set()
        for i in sorted(rows):
            if self._sums_up(at + i, window[i], above[i]):
                self.total, self.found[at + i] = above[i], True
                self._close_block()
                return at + i + 1
        self.total = above[-1]
        return at + len(window)

    def _close_block(self) -> None:
        self.bounds = [self.bounds[0], *self.bounds[1:][-100:], self.total]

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

    def _learn_label(self, end: int) -> None:
        """A word that several summaries have, and no data, is one of this table's for Total."""
        found = self.found[:end]
        for column in self.cells.head(end).select(self.labels).select(pl.selectors.string()):
            for word in set(" ".join(column.filter(found).drop_nulls()).split()):
                pattern = f"(?:^| ){pl.escape_regex(word)}(?: |$)"
                rows = column.str.contains(pattern).fill_null(False).to_numpy()
                if rows.sum() > 2 and found[rows].all():
                    self.label += f"|(?-i:{pattern})"
        self.labelled = self._matching(self.label)

    def _trust_label(self, at: int) -> int:
        """Take the labelled rows for summaries unchecked. Gives the row after the last."""
        if not self.labelled[at:].any():
            return at
        end = int(np.flatnonzero(self.labelled)[-1]) + 1
        self.found |= self.labelled
        data = self.values[at:end].filter(~self.found[at:end]).to_numpy()
        self.total = self.total + running(data)[-1]
        self._close_block()
        return end

    def _sums_up(self, row: int, values: np.ndarray, total: np.ndarray) -> bool:
        """Whether a row is a summary. `total` has the moments of the data above it."""
        standing, word, rows = self._standing(row), self._word(row), total[0].max()
        is_closing, follows_summary = row >= self.tail, row > 0 and self.found[row - 1]
        is_apart = standing == _ODD or self.gaps[row] or word or (is_closing and follows_summary)
        blocks = total - np.array(self.bounds)
        if re.match("sub[ -]?total", word) or (follows_summary and _SURE.fullmatch(word)):
            return True
        if self._holds(word, row, values) or (is_closing and self._is_named(row, values, total)):
            return True
        others = self._extremes(row, values) if word or (is_closing and is_apart) else []
        least = chance(values, blocks, self.unit, others, self.labelled[row]).min()
        if self.labelled[row]:
            if least >= _IF_NAMED:  # yet it may close a block
                self.bounds.insert(-1, total + running(values[None])[1])
            return least < _IF_NAMED
        if rows < (3 if standing == _ODD else _FEW):
            return least < _IF_PLAIN
        if rows < _FEW and not word:
            return least < _IF_LATE
        if not is_closing:
            if is_apart:
                allowed = _IF_APART if word else _IF_APART / 6
            else:
                allowed = _IF_LATE / 3 if standing == _UNKNOWN and len(self.bounds) > 1 else 0
            # The longer the block, the more rows have had their chance.
            return least < max(allowed / np.sqrt(1 + blocks[-1, 0].max() / 20), _IF_PLAIN)
        is_summary = least < (_IF_APART if is_apart else _IF_LATE)
        if row == len(self.found) - 1 and not is_summary:
            # Fractions under columns of large numbers may be correlations.
            is_fraction = (abs(values) < 1) & (values != 0) & (total[2] > 25 * total[0])
            is_unlike = standing == _ODD and is_fraction.sum() == np.isfinite(values).sum() > 1
            self.doubts[row] = is_unlike or (standing == _UNKNOWN and least < _IF_APART / 4)
        return is_summary

    def _blocks_above(self, row: int) -> list[pl.DataFrame]:
        """All the data above a row, and its last block, where they are neither few nor too many."""
        rows = np.flatnonzero(~self.found[:row]) if row <= _DEEP else np.arange(0)
        last = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)[-1]
        return [self.values[block] for block in (rows, last) if len(block) >= _FEW]

    def _extremes(self, row: int, values: np.ndarray) -> list[np.ndarray]:
        """The counts above a row, and the minima, maxima and medians that few rows share."""
        statistics = []
        for data in self._blocks_above(row) if np.isfinite(values).sum() > 1 else ():
            extremes = pl.concat([data.min(), data.max(), data.median()]).to_numpy()
            is_common = (data.to_numpy()[:, None] == extremes).sum(0) > 1
            statistics += [data.count().to_numpy()[0], *np.where(is_common, np.nan, extremes)]
        return statistics

    def _holds(self, word: str, row: int, values: np.ndarray) -> bool:
        """Whether a row has just the counts, or the group's extremes, that its label promises."""
        filled = np.isfinite(values)
        return filled.any() and any(
            (statistic(data).to_numpy()[0] == values)[filled].all()
            for pattern, statistic in _EXACT.items()
            if re.fullmatch(pattern, word)
            for data in self._blocks_above(row)
        )

    def _is_named(self, row: int, values: np.ndarray, total: np.ndarray) -> bool:
        """Whether a closing row has a word of its own, such as Average, that holds true."""
        word = self._word(row, most=1)
        if _SURE.fullmatch(word):
            return True
        if word.endswith(("min", "max")):
            return {"min", "max"} <= {word, *map(self._word, range(row + 1, len(self.found)))}
        if not (word and self._all_marked_below(row)):
            return False
        if word in (str(self.cells[row, name]).lower() for name in self.numbers):
            return True
        (count, sums, squares), filled = total, np.isfinite(values)
        # A pivot table's total stands below its groups' totals, which add up to it too.
        shares = np.arange(1, 4 if count.max() > _FEW else 2)[:, None]
        is_sum = (np.isclose(values * shares, sums, SUM_TOLERANCE, 0) & (sums**2 > squares)).any()
        is_beyond = count.max() >= 2 * _FEW and filled.any() and (values > abs(sums))[filled].all()
        spread = np.sqrt((squares - sums**2 / count) / count)
        is_mean = 2 * (abs(values - sums / count) < spread / 20).sum() > filled.sum()
        return is_mean or ((is_sum or is_beyond) and not re.fullmatch("n|all|.*average", word))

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
        start, end = max(row - _NEIGHBOURS, 0), end or row
        above = np.flatnonzero(~self.found[start:end]).tolist()
        standings = [_UNKNOWN]
        for column in map(self.cells.get_column, self.labels):
            if column.dtype.is_numeric() and not column.has_nulls():
                standings.append(_USUAL)
                continue
            cells = column[start : row + 2].to_list()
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
        """Judge the few rows that follow the last summary, the only gap, or a change of label."""
        after = np.flatnonzero(self.found[self.tail :]) + self.tail + 1
        gaps = np.flatnonzero(self.gaps)
        first = int(after[-1] if len(after) else gaps[0] if len(gaps) == 1 else 0)
        if rows := range(first, len(self.found)) if first >= self.tail else ():
            standings = {self._standing(row, first) for row in rows}
            has_gap, word = self.gaps[self.tail : first + 1].any(), self._word(first)
            if _USUAL in standings:  # they are data, unless all rows above were summed up as one
                is_closed = len(after) and self.bounds[1][0].max() > max(self.tail, 3 * len(rows))
                self.doubts[first] = is_closed or self._has_more_decimals(first)
            elif has_gap and (len(after) or word not in ("", "all", "max", "min")):
                self.found[first:] = True
            else:
                is_odd = _ODD in standings or bool(word) or self._has_more_decimals(first)
                self.doubts[first] = len(after) or is_odd
        if (row := self._first_word_below_numbers()) and not self.found[row]:
            self.doubts[row] = True

    def _has_more_decimals(self, row: int) -> bool:
        """Whether a row looks computed: most of its numbers are finer than any above them."""
        places = last_place(self.values.head(row + 1).tail(10 * _NEIGHBOURS).to_numpy())
        is_finer = places[-1] < places[:-1].min(0).clip(max=1)
        is_finer &= np.isfinite(self.values[row].to_numpy()[0])
        return row >= 2 * _FEW and 2 * is_finer.sum() >= len(is_finer)

    def _first_word_below_numbers(self) -> int | None:
        """Where a first column of numbers, dates or empty cells gives way to closing words."""
        if (column := self.cells[self.labels[0]]).dtype != pl.String:
            return None
        labels = column.tail(TAIL + _NEIGHBOURS).fill_null("")
        worded = [cell_kind(c.strip()) == WORD and not _LIKE_A_NUMBER.match(c) for c in labels]
        above, closing = worded.count(False), worded.count(True)
        is_change = closing and above >= max(_FEW, 2 * closing) and worded == sorted(worded)
        is_change = is_change and not all(map(_CODE.fullmatch, labels.tail(closing)))
        return self.cells.height - closing if is_change else None

    def _check_first_row(self, is_whole: bool) -> None:
        """If it sums up rows below it, search the table upwards, as a pivot table needs."""
        first, word = self.head[0], self.first_words[0]
        is_named = bool(re.match(_TOTAL, word))
        rest, parts = self.total - running(first[None])[1:], running(self.head[1:])
        # A table that closes with a summary may have means above its groups. In any other, only
        # a sum is sure enough: some number of rows is bound to have a mean like the first row.
        sums = np.isclose(first, parts[:, 1], SUM_TOLERANCE, 0).any(1)
        trials = [
            (np.concatenate([parts[sums], rest]), _IF_NAMED if is_named else _IF_PLAIN),
            (parts[_FEW:] if self.found[-1] else parts[:0], _IF_LATE),
        ]
        must_be = any((chance(first, b, self.unit, (), is_named) < p).any() for b, p in trials)
        # In a sorted table the first row may well be as large as all the others together.
        is_sorted = (np.diff(self.head[:_NEIGHBOURS], axis=0) <= 0).all(0).any()
        limit = _IF_APART if word else _IF_PLAIN if is_sorted else _IF_LATE
        may_be = chance(first, rest, self.unit) < limit
        if is_whole and (must_be or may_be or is_named or all(self.first_words)):
            rows, upward = np.flatnonzero(~self.found)[::-1], Summaries(self.layout, self.spelling)
            upward._search(self.cells[rows], np.zeros(len(rows), bool), is_last=True)
            self.found[rows] = upward.found
        if must_be and not (is_whole and self.found[0]):
            raise BetahatError(
                "The first row of data sums up rows below it, so the table mixes totals with "
                "their parts. Delete the totals, or set the cells option (--cells) to 'A:Z' or "
                "another range to read every row."
            )

    def _as_numbers(self, column: pl.Series) -> pl.Series:
        values = column.cast(pl.Float64, strict=False)
        if column.dtype != pl.String or (self.spelling.plain and values.count() == column.count()):
            return values
        return parse_numbers(column, self.spelling.mark or ".")["value"].alias(column.name)
