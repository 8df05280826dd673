"""The Excel report: which sheets it has."""

from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile

from betahat.analysis.describe import Description
from betahat.data.writing import EXCEL_ROWS
from betahat.display import Note, printable
from betahat.errors import BetahatError
from betahat.models.fit import Model
from betahat.reporting.comparison_parts import ComparisonParts
from betahat.reporting.contents import Contents
from betahat.reporting.document import Document, Part
from betahat.reporting.excel.calculator import write_calculator
from betahat.reporting.excel.cells import Book
from betahat.reporting.excel.charts import write_charts
from betahat.reporting.excel.parts import write_parts
from betahat.reporting.excel.regression import (
    SIDE,
    all_of_the_rows,
    has_tools_layout,
    write_rows,
    write_tables,
    write_tools_layout,
)
from betahat.reporting.fit_parts import FitParts
from betahat.reporting.result_parts import column_tables, correlation_table

_MOST_CORRELATED, _STRONGEST = 200, 1000  # columns, and past that pairs
_MARK = "A report by betahat"


def refuse_other_workbook(path: Path) -> None:
    """For results that cannot tell whether it is the data that they came from."""
    with suppress(OSError, BadZipFile), ZipFile(path) as parts:
        about = "docProps/core.xml"
        if about not in parts.namelist() or _MARK.encode() not in parts.read(about):
            raise BetahatError(
                f"'{path}' is not a report, and may be an input, so it was not overwritten. Choose "
                "another name."
            )


def write(contents: Contents, file: BinaryIO) -> None:
    book, models = Book(file), contents.models
    if models[1:]:
        own = ComparisonParts(models, contents.level)
        _write_document(book, "Comparison", Document(contents.title or own.title, "", own.parts()))
    for j, model in enumerate(models, 1):
        _write_model(book, f" {j}" if models[1:] else "", model, contents)
    for j, part in contents.added(EXCEL_ROWS - 1000).items():
        title = contents.title if contents.title and not contents.items[1:] else part.title
        if isinstance(one := contents.items[j][1], Description):
            _write_description(book, title, one, contents.all_rows)
        else:
            document = Document(title, "", [Part(part.key, "", part.build)])
            _write_document(book, part.title, document, with_charts=True)
    book.workbook.set_properties({"title": printable(contents.title or ""), "comments": _MARK})
    book.close()


def _write_document(book: Book, name: str, document: Document, with_charts: bool = False) -> None:
    write_parts(book.sheet(name), document.title, list(document.on_paper(with_charts)))


def _write_model(book: Book, number: str, model: Model, contents: Contents) -> None:
    """Its sheets' names end in `number`."""
    level, fit, own = contents.level, model.regression, FitParts(model, contents.level)
    title = own.title if number else contents.title or own.title
    sheet = book.sheet(f"Regression{number}")
    sample = all_of_the_rows(fit, contents.all_rows) if fit and fit.has_estimates else None
    if fit and has_tools_layout(fit):
        corner = write_tools_layout(sheet, fit, level, sample), SIDE
    else:
        write_tables(sheet, title, model, level)
        corner = 0, len(sheet.widths) + 1
    words = [Part("effects", "Effects", own.effects_in_words)]  # the numbers have their own sheet
    conclusion, *others = (p for p in own.parts() if p.key not in ("coefficients", "data"))
    _write_document(
        book, f"Explanation{number}", Document(title, "", [conclusion, *words, *others])
    )
    if own.said.inputs:
        write_calculator(book, number, own.said.inputs, level)
    if fit and sample:
        write_rows(book, f"Rows{number}", fit, sample)
    if fit and fit.rows and fit.has_estimates:
        write_charts(sheet, *corner, book.hidden_sheet(f"Chart data{number}"), fit)


def _write_description(book: Book, title: str, description: Description, all_rows: bool) -> None:
    columns = [*column_tables(description, None), *map(Note, description.notes)]
    write_parts(book.sheet("Data"), title, [("", columns)])
    most = len(description.values) if all_rows else _MOST_CORRELATED
    if blocks := list(correlation_table(description, most, _STRONGEST)):
        write_parts(book.sheet("Correlations"), "Correlations", [("", blocks)])
