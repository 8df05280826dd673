"""The screens of one model, made of the report's own parts."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

import polars as pl

import betahat as bh
from betahat.analysis.wording.names import unquoted
from betahat.app.choices import Choices
from betahat.app.screens.page import Page
from betahat.display import Note, Printable
from betahat.errors import BetahatError
from betahat.reporting.document import Block, Chart, Folded
from betahat.reporting.fit_parts import FitParts
from betahat.reporting.readable import MOST_ROWS, STATISTICS, cells
from betahat.reporting.result_parts import readable_names, result_blocks

_FIGURES = ("r_squared", "adj_r_squared", "within_r_squared", "rmse", "nobs")
_MOST_MEANS = 4  # factors

_parts_of = lru_cache(4)(FitParts)


def _parts(page: Page) -> FitParts:
    return _parts_of(page.fit, page.analysis.level)


def summary(page: Page) -> Iterator[str]:
    """The words wait for the checks, which take several times as long as the fit."""
    if page.choices == Choices(page.choices.response):
        yield page.render("no_model")
        return
    parts, statistics = _parts(page), page.fit.statistics() | {"nobs": page.fit.nobs}
    figures = {
        STATISTICS[name]: cells(pl.Series(name, [statistics[name]]))[0]
        for name in _FIGURES
        if name in statistics
    }
    blocks = list(parts.coefficients())
    charts = [block for block in blocks if isinstance(block, Chart)]
    table = page.section("coefficients", "Coefficients", (b for b in blocks if b not in charts))
    numbers = {"parts": parts, "figures": figures, "table": table}
    yield page.render("summary", **numbers, conclusion=None, rest=None)
    conclusion = page.section("conclusion", "Conclusion", parts.conclusion())
    rest = page.section("charts", "", [*parts.line(), *charts])
    rest += page.section("fit", "How well it fits", parts.quality())
    yield page.render("summary", **numbers, conclusion=conclusion, rest=rest)


def effects(page: Page) -> Iterator[str]:
    parts, fit, level = _parts(page), page.fit, page.analysis.level
    blocks = list(parts.effects_in_words())
    if fit.design.predictors:
        blocks.append(parts.chart("The prediction as one predictor varies.", "effects"))
    yield page.render("sections", body=(body := page.section("effects", "Effects", blocks)))
    with suppress(BetahatError):  # not every model has these
        body += page.section("slopes", "Average slopes", blocks_of(bh.slopes(fit, level), fit))
    for j, factor in enumerate(list(fit.design.levels)[:_MOST_MEANS]):
        with suppress(BetahatError):
            means = blocks_of(bh.means(fit, factor, level=level), fit)
            body += page.section(f"means-{j}", f"Means by {unquoted(factor)}", means)
    yield page.render("sections", body=body)


def checks(page: Page) -> Iterator[str]:
    blocks = list(_parts(page).checks(page.fit))
    folded = [block for block in blocks if isinstance(block, Folded)]
    plots = [block for block in folded if isinstance(block.blocks[0], Chart)]
    body = page.section("checks", "Checks", (block for block in blocks if block not in plots))
    for block in plots:
        body += page.section("residuals", block.title, block.blocks)
    yield page.render("sections", body=body, has_points=True)


def working(page: Page) -> Iterator[str]:
    parts, fit = _parts(page), page.fit
    body = page.section("equation", "The equation", parts.equation())
    for title, question in ("Analysis of variance", bh.anova), ("The calculation", bh.working):
        with suppress(BetahatError):  # they are of least squares
            body += page.section(question.__name__, title, blocks_of(question(fit), fit))
    body += page.section("details", "Data and details", parts.details())
    yield page.render("sections", body=body)


def blocks_of(result: Printable, fit: bh.Fit) -> Iterator[Block]:
    """Without the fit's notes, which its summary has."""
    told = {unquoted(f"Note: {note}") for note in fit.notes}
    for block in result_blocks(result, readable_names(fit), MOST_ROWS):
        if not (isinstance(block, Note) and block in told):
            yield block
