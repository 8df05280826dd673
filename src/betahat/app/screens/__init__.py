"""The page's regions as HTML. A screen yields its main region once or more, the numbers first."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from betahat.app import edits, tables
from betahat.app.choices import Choices
from betahat.app.pictures import Pictures
from betahat.app.screens import compare, data, export, predict, results
from betahat.app.screens.page import Page
from betahat.app.state import MOST_GIGABYTES, History, View
from betahat.errors import BetahatError

REGIONS = ("top", "side", "bar", "main", "row")


class Screen(NamedTuple):
    tab: str
    title: str
    draw: Callable[[Page], Iterator[str]]


SCREENS = {
    "table": Screen("Data", "Table", data.table),
    "columns": Screen("Data", "Summary and plots", data.summary),
    "open": Screen("Data", "Open other data", data.start),
    "summary": Screen("Results", "Summary", results.summary),
    "effects": Screen("Results", "Effects", results.effects),
    "checks": Screen("Results", "Checks", results.checks),
    "working": Screen("Results", "Working", results.working),
    "typed": Screen("Predict", "From values", predict.typed),
    "file": Screen("Predict", "From a file", predict.from_file),
    "future": Screen("Predict", "Future periods", predict.future),
    "kept": Screen("Compare", "Kept models", compare.kept),
    "subsets": Screen("Compare", "Best subsets", compare.subsets),
    "export": Screen("Export", "Export", export.export),
}


def drawn(history: History, view: View, pictures: Pictures) -> Iterator[dict[str, str]]:
    page, screen = Page(history.now, view, pictures), SCREENS[view.screen]
    yield {"top": page.render("top", history=history, screens=SCREENS, limit=MOST_GIGABYTES)}
    is_read = False
    if history.now.data:
        with suppress(BetahatError):  # the table's screen says why
            is_read = bool(page.columns)
    yield {
        "side": page.render("side", edits=edits) if is_read else "",
        "bar": page.render("bar", screens=SCREENS, is_read=is_read) if history.now.data else "",
        "row": _row(page) if is_read else "",
    }
    draw = screen.draw if is_read or view.screen == "open" else data.table
    try:
        if is_read and screen.tab != "Data" and not _has_response(page):
            yield {"main": page.render("no_model")}
        else:
            yield from ({"main": html} for html in draw(page))
    except Exception as error:
        yield {"main": page.render("failure", message=page.message(error))}


def _has_response(page: Page) -> bool:
    """A formula that does not suit the table, as after a change of sheet, is an error."""
    return bool(Choices.of(page.analysis.model.formula, tuple(page.columns)).response)


def _row(page: Page) -> str:
    """The row whose point was clicked, with the model's columns first."""
    if (number := page.view.row) is None:
        return ""
    order = [page.choices.response_column, *page.choices.variables, *page.columns]
    names = [name for name in dict.fromkeys(order) if name in page.columns][:50]
    ((_, *values),) = tables.rows(page.data, [number], names)
    place = page.place_of(number)
    return page.render("row", number=number, place=place, cells=zip(names, map(data.cell, values)))
