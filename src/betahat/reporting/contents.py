"""From the things to report to one document: the fits' own parts, and a part for each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import polars as pl

from betahat.analysis.arguments import flattened
from betahat.analysis.describe import Description
from betahat.analysis.diagnostics.check import Checks
from betahat.analysis.explanation.explain import Explanation
from betahat.analysis.wording.names import unquoted
from betahat.data.sources.alignment import index_of, is_renumbered
from betahat.data.sources.frames import columns_of
from betahat.display import Heading, Note, Printable
from betahat.errors import BetahatError
from betahat.models.by_group.fits import GroupFits
from betahat.models.fit import Model
from betahat.reporting.comparison_parts import ComparisonParts
from betahat.reporting.document import Block, Document, Given, Part
from betahat.reporting.fit_parts import FitParts
from betahat.reporting.group_parts import group_blocks
from betahat.reporting.readable import MOST_ROWS, own_headers, readable
from betahat.reporting.result_parts import readable_names, result_blocks, worded


@dataclass(frozen=True)
class Contents:
    """`thing` and the options are as for `report`."""

    thing: Any
    level: float = 0.95
    all_rows: bool = False
    title: str | None = None

    @cached_property
    def items(self) -> list[tuple[str | None, Any]]:
        """Each thing, after any title that it was given."""
        items: list[tuple[str | None, Any]] = []
        for one in flattened([self.thing]):
            items += one.items() if isinstance(one, dict) else [(None, one)]
        for _, one in items or [(None, self.thing)]:
            if not (isinstance(one, Printable) or _is_figure(one) or _is_table(one)):
                raise BetahatError(
                    "report() takes a fit, a result, a table, a figure or a list of those, not "
                    f"{type(one).__name__ if items else 'nothing'}."
                )
        return items

    @cached_property
    def models(self) -> list[Model]:
        return [one for _, one in self.items if isinstance(one, Model)]

    @property
    def inputs(self) -> list[str] | None:
        """The files that the data was read from. Only fits and descriptions know that."""
        fits = (model.regression for model in self.models)
        known = [fit.rows.inputs if fit and fit.rows else () for fit in fits]
        known += [one.inputs for _, one in self.items if isinstance(one, Description | GroupFits)]
        return [path for paths in known for path in paths] if known else None

    @cached_property
    def names(self) -> dict[str, str]:
        """Readable ones, for the fits' coefficients and terms."""
        return {k: v for model in self.models for k, v in readable_names(model).items()}

    @property
    def most_rows(self) -> int | None:
        return None if self.all_rows else MOST_ROWS

    def document(self) -> Document:
        """In the order given, but for the conclusion, which is first, and the details, last."""
        added = self.added(self.most_rows)
        if not self.models:
            if len(added) > 1:
                return Document(self.title or "Results", "", [*added.values()])
            (only,) = added.values()
            return Document(self.title or only.title, "", [Part(only.key, "", only.build)])
        own: FitParts | ComparisonParts = ComparisonParts(self.models, self.level)
        if len(self.models) == 1:
            own = FitParts(self.models[0], self.level, self.most_rows)
        first, *middle, last = own.parts()
        place = next(j for j, (_, one) in enumerate(self.items) if one is self.models[0])
        before = [part for j, part in added.items() if j < place]
        after = [part for j, part in added.items() if j > place]
        parts = [first, *before, *middle, *after, last]
        return Document(self.title or own.title, own.subtitle, parts)

    def added(self, most: int | None) -> dict[int, Part]:
        """By its place in the list, a part for each thing that is no fit."""
        parts = {}
        for j, (title, one) in enumerate(self.items):
            if not isinstance(one, Model) and not self._is_told(one):
                title = worded(_title(one), self.names) if title is None else str(title)
                parts[j] = Part(f"part-{j + 1}", title, partial(self._blocks, one, most))
        return parts

    def _is_told(self, one: Any) -> bool:
        """One fit's report has its checks and its explanation already."""
        fit = self.models[0].regression if len(self.models) == 1 else None
        is_of_kind = fit is not None and isinstance(one, Checks | Explanation)
        return bool(fit and is_of_kind and one.notes is fit.notes)

    def _blocks(self, one: Any, most: int | None) -> Iterator[Block]:
        if _is_figure(one):
            yield Given(one)
        elif isinstance(one, GroupFits):
            yield from group_blocks(one, self.level, most)
        elif not isinstance(one, Printable):
            frame = _as_frame(one)
            if frame.schema.get("term") == pl.String:
                frame = frame.with_columns(pl.col("term").replace(self.names))
            yield from readable(frame, own_headers(frame), most=most)
        else:
            told = {unquoted(f"Note: {note}") for model in self.models for note in model.notes}
            for block in result_blocks(one, self.names, most):
                if not (isinstance(block, Note) and block in told):
                    yield block


def _is_figure(one: Any) -> bool:
    return hasattr(one, "savefig")


def _is_table(one: Any) -> bool:
    return hasattr(one, "shape") and len(getattr(one, "columns", ())) > 0


def _as_frame(table: Any) -> pl.DataFrame:
    """A pandas index that names the rows becomes a column."""
    if isinstance(table, pl.DataFrame):
        return table
    if (index := index_of(table)) is not None and not is_renumbered(index):
        table = table.reset_index(allow_duplicates=True)
    names, fetch = columns_of(table)
    return pl.DataFrame([pl.Series(name, fetch(name), nan_to_null=True) for name in names])


def _title(one: Any) -> str:
    if _is_figure(one):
        return "Figure"
    if not isinstance(one, Printable):
        return "Predictions" if {"fit", "outside_range"} <= {*_as_frame(one).columns} else "Table"
    if isinstance(one, Description):
        return f"A summary of {one.title}"
    first = one.sections()[0]
    return first if isinstance(first, Heading) else getattr(one, "title", "Result")
