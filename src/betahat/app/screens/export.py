"""The screen of downloads."""

from collections.abc import Iterator

from betahat.app.downloads import REPORTS
from betahat.app.predictions import answers
from betahat.app.screens.page import Page
from betahat.app.script import script


def export(page: Page) -> Iterator[str]:
    analysis, fit = page.analysis, page.fit
    yield page.render(
        "export", reports=REPORTS, answers=answers(analysis, fit), script=script(analysis, fit)
    )
