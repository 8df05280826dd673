"""What a screen is drawn from, and its means of drawing."""

import traceback
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from markupsafe import Markup

import betahat as bh
from betahat.analysis.diagnostics.verdict import Remedy
from betahat.app import tables
from betahat.app.choices import Choices
from betahat.app.columns import Column, columns
from betahat.app.edits import choices_of
from betahat.app.pictures import Pictures
from betahat.app.state import Analysis, Data, View
from betahat.display import printable, templates
from betahat.errors import BetahatError
from betahat.reporting.document import Block, Part
from betahat.reporting.html.page import fragment

_REMEDY_FIELDS = ("formula", "method", "options", "sort_by", "left_out")


def rendered(template: str, **values: Any) -> Markup:
    found = templates().get_template(f"app/templates/{template}.html")
    return Markup(printable(found.render(values)))


def explained(error: Exception) -> str:
    """A fault of our own also goes to the terminal, and the user's work goes on."""
    if isinstance(error, BetahatError):
        return str(error)
    traceback.print_exception(error)
    return f"betahat could not do that ({type(error).__name__}). Its window has the details."


@dataclass(frozen=True)
class Page:
    analysis: Analysis
    view: View
    pictures: Pictures

    @property
    def data(self) -> Data:
        assert self.analysis.data
        return self.analysis.data

    @property
    def columns(self) -> dict[str, Column]:
        return columns(self.data.file, self.analysis.switched)

    @cached_property
    def choices(self) -> Choices:
        return choices_of(self.analysis)

    @property
    def fit(self) -> bh.Fit:
        return tables.fitted(self.data, self.analysis.model)

    def place_of(self, number: int) -> str | None:
        """Where a row is in the file, which is how the results name it."""
        return tables.origin(self.data.file).place(number - 1)

    def render(self, template: str, **values: Any) -> Markup:
        return rendered(template, page=self, analysis=self.analysis, view=self.view, **values)

    def section(self, key: str, title: str, blocks: Iterable[Block]) -> Markup:
        """In the report's own markup."""
        part = Part(key, title, lambda: blocks)
        return Markup(fragment(part, self.pictures.address, self._buttons) if part.blocks else "")

    def message(self, error: Exception) -> str:
        """An upload is known by its own name, and not by that of its copy."""
        text, data = explained(error), self.analysis.data
        for file in data and data.file, self.analysis.new_file:
            if file and file.path:
                text = text.replace(file.path, file.title)
        return text

    def _buttons(self, remedies: Sequence[Remedy]) -> Markup:
        edits = [(r.label, {name: getattr(r, name) for name in _REMEDY_FIELDS}) for r in remedies]
        return self.render("remedies", remedies=edits)
