"""Any result as a report's blocks: its own sections, spelt for a reader, and any chart."""

import datetime as dt
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import singledispatch
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from betahat.analysis.describe import Description
from betahat.analysis.diagnostics.check import Checks
from betahat.analysis.diagnostics.verdict import CAUTION, OK, VIOLATED
from betahat.analysis.explanation.working import Working
from betahat.analysis.wording.calendar import reading_order
from betahat.analysis.wording.names import coefficient_names, term_names, unquoted
from betahat.analysis.wording.numbers import p_text, written_out
from betahat.data.sources.kinds import DATE
from betahat.display import Cell, Heading, Hint, Note, Printable, Table
from betahat.errors import listing
from betahat.models.fit import Model
from betahat.reporting.document import Block, Chart, Code, Folded, Verdict
from betahat.reporting.paper.table import ModelTable
from betahat.reporting.readable import MOST_ROWS, in_same_units, readable

if TYPE_CHECKING:
    from betahat.reporting.plots.drawing import Drawing

_SUMMARY = {
    "min": "Min",
    "q1": "Lower quartile",
    "median": "Median",
    "mean": "Mean",
    "q3": "Upper quartile",
    "max": "Max",
    "sd": "SD",
}
_NAMING = ("term", "terms", "model", "change")  # the columns that hold pieces of a formula


def chart_of(thing: Any, about: str, kind: str | None = None, level: float = 0.95) -> Chart:
    def prepare() -> "Drawing":
        from betahat.reporting.plots.plot import plots_of

        plots = plots_of(thing, level)
        return plots.drawing([kind or plots.kinds[0]])

    return Chart(about, prepare)


@singledispatch
def result_blocks(result: Printable, names: Mapping[str, str], most: int | None) -> Iterator[Block]:
    """All but its first heading, which is its title. `names` are readable ones for its terms, and
    `most` limits a table's rows."""
    from betahat.reporting.plots.plot import PLOTS

    if type(result) in PLOTS:
        yield chart_of(result, "")
    if fit := getattr(result, "fit", None):
        names = readable_names(fit)
    # The columns that name groups keep their predictors' names, even where one is called `term`.
    by = getattr(result, "by", ())
    headers = dict(zip(by, map(unquoted, getattr(result, "factors", by))))
    for j, section in enumerate(result.sections()):
        if not isinstance(section, Table):
            if not isinstance(section, Hint) and (j or not isinstance(section, Heading)):
                yield type(section)(unquoted(section))
        elif section.frame is None:
            yield section
        else:
            frame = _with_names(in_reading_order(section.frame, by), {} if "term" in by else names)
            frame = frame.select(c.name for c in frame if c.is_not_null().any() or c.is_empty())
            yield from readable(frame, headers, getattr(result, "level", None), most)


def readable_names(model: Model) -> dict[str, str]:
    return coefficient_names(model, False) | term_names(model)


def worded(text: str, names: Mapping[str, str]) -> str:
    """A title or an expression, with readable names for the levels' coefficients in it."""
    text = unquoted(text)
    found = {unquoted(k): name for k, name in names.items() if ": " in name and unquoted(k) in text}
    if not found:
        return text
    choices = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
    return re.sub(rf"(?<!\w)(?:{choices})(?!\w)", lambda own: f"({found[own[0]]})", text)


def _with_names(frame: pl.DataFrame, names: Mapping[str, str]) -> pl.DataFrame:
    def named(column: pl.Series) -> pl.Series:
        texts = [text and (names.get(text) or worded(text, names)) for text in column]
        return pl.Series(column.name, texts, pl.String)

    return frame.with_columns(named(frame[c]) for c in _NAMING if frame.schema.get(c) == pl.String)


def in_reading_order(frame: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    for name in (name for name in by if frame.schema.get(name) == pl.String):
        levels = frame[name].drop_nulls().unique(maintain_order=True).to_list()
        if (order := reading_order(levels)) != sorted(order):
            frame = frame.sort(
                pl.col(name).cast(pl.Enum([levels[j] for j in order])), maintain_order=True
            )
    return frame


@result_blocks.register
def _(result: ModelTable, names: Mapping[str, str], most: int | None) -> Iterator[Block]:
    yield from result.sections()


@result_blocks.register
def _(result: Checks, names: Mapping[str, str], most: int | None) -> Iterator[Block]:
    yield from verdict_blocks(result)


@result_blocks.register
def _(result: Working, names: Mapping[str, str], most: int | None) -> Iterator[Block]:
    for section in result.spelt(coefficient_names(result.fit, False), _in_working)[1:]:
        yield section if isinstance(section, Table) else type(section)(unquoted(section))


def _in_working(value: float, is_p: bool) -> Cell:
    """With seven digits, to follow the calculation by, and every whole one."""
    if is_p or np.isnan(value):
        return Cell(p_text(value) or "unknown", value)
    digits = max(7, len(f"{abs(value):.0f}")) if abs(value) < 1e15 else 7
    return Cell(written_out(value, digits), value)


@result_blocks.register
def _(result: Description, names: Mapping[str, str], most: int | None) -> Iterator[Block]:
    gaps = listing(f"{n:,} in {name}" for name, n in result.table["column", "missing"].rows() if n)
    yield f"Some values are missing: {gaps}." if gaps else "No value is missing."
    yield from (Note(note) for note in result.notes)
    yield from column_tables(result, most)
    if result.values or result.levels:
        yield chart_of(result, "The values of each column.", "histograms")
    if len(result.values) > 1:
        yield Heading("Correlations")
        yield from correlation_table(result)
        yield chart_of(result, "Each numeric column against each other.", "pairs")


def verdict_blocks(checks: Checks) -> Iterator[Block]:
    """The worst first. What needs no action is at most a caution."""
    graded = ((CAUTION if found.allowed_for else found.verdict, found) for found in checks.checks)
    for grade, found in sorted(graded, key=lambda pair: (VIOLATED, CAUTION, OK).index(pair[0])):
        paragraphs = [f"{found.finding} {found.harm}".strip()]
        if found.remedies:
            paragraphs.append(f"What to do: {' '.join(remedy.words for remedy in found.remedies)}")
        yield Verdict(grade, f"{found.title}: {found.question}", paragraphs, found.remedies)
    if checks.omitted:
        yield Note(checks.omitted)
    tests = [
        (found.title, found.decided.name, found.decided.statistic, found.decided.p_value)
        for found in checks.checks
        if not np.isnan(found.decided.statistic)
    ]
    if tests:
        schema = {"Check": str, "Test": str, "statistic": float, "p_value": float}
        yield Folded(
            "The tests behind the checks", readable(pl.DataFrame(tests, schema, orient="row"))
        )
    remedies = {remedy.python: remedy for found in checks.checks for remedy in found.remedies}
    code: list[Block] = []
    for remedy in remedies.values():
        code += [
            Heading(remedy.label),
            Code(f"Python: {remedy.python}\nCommand line: {remedy.command}"),
        ]
    if code:
        yield Folded("Code for the remedies", code, False)


def column_tables(description: Description, most: int | None = MOST_ROWS) -> Iterator[Block]:
    """One each for the numbers, the dates and the rest."""
    numbers, dates, others = [], [], []
    table = description.table if most is None else description.table.head(most)
    for row in table.iter_rows(named=True):
        name = row["column"]
        start = [name, Cell(f"{row['missing']:,}", row["missing"])]
        if row["type"] == DATE:
            dates.append(start + [_day(row[each]) for each in ("min", "median", "max")])
        elif name in description.values:
            numbers.append(start + _summary(row))
        else:
            top = description.levels[name].head(4).rows() if name in description.levels else []
            commonest = ", ".join(f"{level[:24]} ({n:,})" for level, n in top)
            levels = Cell(f"{row['levels']:,}", row["levels"]) if row["levels"] else "many"
            others.append([*start, levels if top else "", commonest])
    first = ["Column", "Missing"]
    tables = [
        Table([*first, *_SUMMARY.values()], numbers),
        Table([*first, "Earliest", "Median", "Latest"], dates),
        Table([*first, "Levels", "Commonest"], others, (0, 3)),
    ]
    yield from (each for each in tables if each.rows)
    if len(table) < len(description.table):
        yield Note(f"These are the first {len(table):,} of {len(description.table):,} columns.")


def _summary(row: Mapping[str, Any]) -> list[str]:
    """With the decimals that give the sd three digits. A year has no separator."""
    values, sd = [row[name] for name in _SUMMARY], row["sd"]
    if not sd or not 1e-6 < sd < 1e14 or max(abs(row["min"]), abs(row["max"])) >= 1e15:
        return list(in_same_units([values])[0])
    separator = "" if 1800 <= row["min"] <= row["max"] <= 2200 else ","
    form = f"z{separator}.{max(2 - int(np.log10(sd) // 1), 0)}f"
    return [Cell(format(value, form), value) for value in values]


def _day(days: float | None) -> str:
    if days is None:
        return ""
    day = np.datetime64(int(days // 1), "D")
    return Cell(str(day), day.item() if isinstance(day.item(), dt.date) else None)


def correlation_table(description: Description, most: int = 10, pairs: int = 15) -> Iterator[Block]:
    """The matrix, of up to `most` columns; of more, the strongest `pairs`."""
    names = list(description.values)
    if len(names) < 2:
        return
    r = description.correlations[:, 1:].to_numpy()
    if len(names) <= most:
        rows = [[name, *map(_correlation, row)] for name, row in zip(names, r.tolist())]
        yield Table(["", *names], rows)
        return
    strength = np.triu(np.nan_to_num(abs(r), nan=0.0) + 1, 1).ravel()
    pairs = min(pairs, len(names) * (len(names) - 1) // 2)
    best = np.sort(np.argpartition(-strength, pairs)[:pairs])
    places = zip(*np.unravel_index(best[np.argsort(-strength[best], kind="stable")], r.shape))
    rows = [[names[i], names[j], _correlation(r[i, j])] for i, j in places]
    yield Table(["Column", "With", "Correlation"], rows, (0, 1))
    yield Note(f"These are the strongest {pairs:,} of the pairs of {len(names):,} columns.")


def _correlation(r: float) -> str:
    return "" if np.isnan(r) else Cell(f"{r:z.2f}", r)
