"""The screen of downloads."""

from collections.abc import Iterator

from betahat.app.downloads import REPORTS
from betahat.app.screens.page import Page
from betahat.app.script import script


def export(page: Page) -> Iterator[str]:
    yield page.render("export", reports=REPORTS, script=script(page.analysis, page.fit))
