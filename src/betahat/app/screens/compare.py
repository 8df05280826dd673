"""The screens that choose among models: those that were kept, and the best subsets."""

from collections.abc import Iterator
from functools import lru_cache

from markupsafe import Markup

import betahat as bh
from betahat.analysis.selection.subsets import MOST_TERMS
from betahat.app import downloads
from betahat.app.edits import METHODS
from betahat.app.screens.page import Page
from betahat.app.screens.results import blocks_of
from betahat.errors import BetahatError
from betahat.reporting.contents import Contents


def kept(page: Page) -> Iterator[str]:
    body, message = Markup(), ""
    try:
        if len(fits := downloads.compared(page.analysis)) > 1:
            for part in Contents(fits, page.analysis.level).document().parts[:-1]:
                body += page.section(part.key, part.title, part.blocks)
    except BetahatError as error:
        message = page.message(error)
    yield page.render("kept", methods=METHODS, body=body, message=message)


def subsets(page: Page) -> Iterator[str]:
    fit = page.fit
    if page.analysis.model.method == "lm" and 1 < len(fit.design.terms) <= MOST_TERMS:
        found, formulas = _searched(fit)
        body = page.section("subsets", "The best of each size", blocks_of(found, fit))
        yield page.render("subsets", formulas=formulas, body=body)
    else:
        yield page.render("subsets", body="", most=MOST_TERMS)


@lru_cache(2)
def _searched(fit: bh.Fit) -> tuple[bh.Subsets, dict[str, str]]:
    found = bh.subsets(fit)
    return found, {"bic": found.best("bic").formula, "aic": found.best("aic").formula}
