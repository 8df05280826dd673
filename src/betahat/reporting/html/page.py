"""The HTML report: one file, with no script and nothing to fetch."""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from html import escape
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from betahat.analysis.describe import Description, describe
from betahat.analysis.diagnostics.check import OK
from betahat.analysis.explanation.explain import explain
from betahat.analysis.explanation.sentences import (
    CAUTION,
    CHECKS,
    CONCLUSION,
    EFFECT,
    EQUATION,
    EXAMPLE,
    FIT,
)
from betahat.analysis.selection.compare import compare
from betahat.analysis.wording.names import coefficient_names, response_name
from betahat.analysis.wording.numbers import percent, rounded
from betahat.display import Section, Table, as_html, frame_table, note_sections, printable
from betahat.errors import BetahatError, count, listing
from betahat.models.fit import Fit, Model, as_fit
from betahat.reporting.contents import (
    HEADERS,
    Request,
    name_of,
    remarks,
    side_by_side,
    without_notes,
)
from betahat.reporting.plots.fit_plots import FitPlots
from betahat.reporting.plots.plot import kinds, panels, plots_of
from betahat.reporting.plots.style import Picture, Plots, finish, styled
from betahat.reporting.plots.table_plots import DataPlots

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<h1>{title}</h1>
<p>{subtitle}</p>
{body}
</body>
</html>
"""
_CAPTIONS = {
    "line": "The data and the fit.",
    "effects": "The prediction along the first factors, curves and interactions.",
    "coefficients": "The coefficients side by side.",
    "diagnostics": "Residuals should lie evenly about zero, and along the line in the Q-Q plot.",
    "residuals": "Residuals by predictor: a bend in the trend is a curve that the model misses.",
    "cv": "The error on rows held out, at each penalty.",
    "path": "The coefficients at each penalty.",
    "profile": "The profile of the likelihood.",
    "histograms": "The values of each column.",
    "pairs": "Each numeric column against each other.",
}
_MOST_PANELS = 6
_MOST_DESCRIBED = 50

Part = tuple[str, list[str]]  # a heading, and pieces of HTML


def write_page(request: Request, file: BinaryIO) -> None:
    fits = request.fits
    if request.description:
        title, subtitle, parts = "The data", request.description.title, _data(request.description)
    elif len(fits) > 1:
        title, subtitle = "Comparison of models", count(len(fits), "model")
        parts = _several(request)
    else:
        title, subtitle, parts = _title(fits[0]), name_of(fits[0]), _one(fits[0], request.level)
        subtitle += f", on {count(fits[0].nobs, 'row')}" if fits[0].nobs else ""
    with styled():
        body = "\n".join(
            f"<section><h2>{heading}</h2>\n{''.join(pieces)}</section>"
            for heading, pieces in parts
            if any(pieces)
        )
    style = Path(__file__).with_name("page.css").read_text("utf-8")
    page = _PAGE.format(title=escape(title), subtitle=escape(subtitle), style=style, body=body)
    file.write(printable(page).encode())


def _title(model: Model) -> str:
    if (fit := model.regression) is None:
        return "Maximum likelihood estimates"
    names = listing(fit.design.predictors, 4)
    names = names if len(names) < 70 else count(len(fit.design.predictors), "predictor")
    response = response_name(fit.design)
    return f"How {response} varies with {names}" if names else f"The level of {response}"


def _text(*sections: Section) -> str:
    return as_html(sections) if sections else ""


def _table(frame: pl.DataFrame, more: dict[str, str]) -> Table:
    table = frame_table(frame)
    return Table(
        [(HEADERS | more).get(name, name) for name in table.header], table.rows, table.left
    )


def _figure(plots: Plots, kind: str) -> str:
    """Each panel is a picture of its own, so that a narrow screen can stack them."""
    images = []
    try:
        drawings = panels(plots, kind, _MOST_PANELS * (1 + (kind == "histograms")))
        half = len(drawings) > 1 and not plots.columns
        side = plots.columns or 1  # a matrix stays one picture
        width, height = plots.size or ((4.2, 3) if half else (5.8, 3.8))
        for start in range(0, len(drawings), side**2):
            picture = Picture((width * side, height * side), layout="constrained")
            for draw, ax in zip(drawings[start:], picture.subplots(side, side, squeeze=False).flat):
                draw(ax)
                finish(ax)
            picture.savefig(svg := BytesIO(), format="svg", dpi=130, metadata={"Date": None})
            words = escape(
                " ".join(filter(None, [_CAPTIONS[kind], ax.get_title("left"), ax.get_xlabel()]))
            )
            source = "data:image/svg+xml;base64," + b64encode(svg.getvalue()).decode()
            images.append(
                f'<img class="{"half" if half else "whole"}" alt="{words}" src="{source}">'
            )
    except BetahatError as error:
        return _text(f"A plot is left out. {error}")
    caption = escape(" ".join([_CAPTIONS[kind], *plots.remarks]))
    return f"<figure><div>{''.join(images)}</div><figcaption>{caption}</figcaption></figure>"


def _one(fit: Model, level: float) -> Iterator[Part]:
    said, plots, known = explain(fit, level), plots_of([fit], level), kinds([fit])
    if isinstance(plots, FitPlots) and said.inputs:
        plots.inputs = said.inputs
    linear = fit.regression
    predictors = len(linear.design.predictors) if linear else 0
    verdicts = dict(said.checks.table["assumption", "verdict"].rows()) if said.checks else {}

    def figure(kind: str, wanted: Any = True, terms: Sequence[str] = ()) -> str:
        plots.terms = terms
        return _figure(plots, kind) if wanted and kind in known else ""

    yield "Conclusion", [_text(*said.about(CONCLUSION), *note_sections(said.notes))]
    equation = _text(*said.about(EQUATION), *said.about(EXAMPLE))
    yield "Equation", [equation, figure("line", predictors == 1)]
    yield "Penalty", [figure("cv"), figure("path")]
    if fit.has_estimates:
        tidy = fit.estimates_table(level)
        names = tidy["term"].replace(coefficient_names(fit))
        ends = {"conf_low": f"Lower {percent(level)}", "conf_high": f"Upper {percent(level)}"}
        about = [text for text in remarks(fit) if text not in fit.notes]
        table = _text(_table(tidy.with_columns(names), ends), *about)
        yield "Coefficients", [table, figure("coefficients", len(tidy) > 2), figure("profile")]
        meaning = _text(*said.about(EFFECT), *said.about(CAUTION))
        shaped = _shaped(linear)[:_MOST_PANELS] if linear and 1 < predictors <= 500 else []
        yield "What they mean", [meaning, figure("effects", shaped, shaped)]
    checks = _text(
        *said.about(FIT), *(without_notes(said.checks)[1:] if said.checks else said.about(CHECKS))
    )
    bent = figure("residuals", predictors > 1 and verdicts.get("linearity", OK) != OK)
    yield "Checks", [checks, figure("diagnostics", linear and linear.rows), bent]
    yield "Full summary", [_text(*without_notes(fit))]
    if linear:
        yield "Data", [_columns(linear)]


def _shaped(fit: Fit) -> list[str]:
    """The predictors whose plot says more than a slope."""
    design, names = fit.design, []
    for term in design.terms if fit.inference else ():
        nodes = [design.nodes[label] for label in term.variables]
        if nodes[1:] or nodes[0].args or term.label in design.levels:
            names += [name for node in nodes for name in node.names()]
    return list(dict.fromkeys(names))


def _columns(fit: Fit) -> str:
    if fit.rows is None:
        return _text("This model keeps no rows, so there is no summary or plot of its data.")
    design = fit.design
    names = list(dict.fromkeys([*design.nodes[str(design.response)].names(), *design.kinds]))
    summary = describe(fit.rows.source.select(names[:_MOST_DESCRIBED]))
    which = f"The first {_MOST_DESCRIBED} of the" if len(names) > _MOST_DESCRIBED else "The"
    start = f"{which} model's columns, in all {count(fit.rows.census.read, 'row')} read."
    return _text(start, *summary.sections()[1:])


def _several(request: Request) -> Iterator[Part]:
    fits, level = request.fits, request.level
    table = side_by_side(fits, level)
    try:
        compared = compare([as_fit(fit, "compare()") for fit in fits])
    except BetahatError as error:
        yield "Conclusion", [_text(f"These models are not ranked. {error}")]
    else:
        found = compared.tidy().with_columns(model=pl.Series(table[0].header[1:]))  # type: ignore[union-attr]
        yield "Conclusion", [_text(_best(found, fits))]
        yield "Fit on the same rows", [_text(compared.title, _table(found, {}), *compared.notes)]
    plots = plots_of(fits, level)
    yield "Coefficients", [_text(*table), _figure(plots, "coefficients")]
    formulas = [fit.regression for fit in fits if fit.regression]
    if formulas == fits and len({name for fit in formulas for name in fit.design.predictors}) == 1:
        yield "Lines", [_figure(plots, "line")]


def _best(found: pl.DataFrame, fits: Sequence[Model]) -> str:
    for name, words in (
        ("loo_rmse", "best predicts rows that it was not fitted to (leave-one-out RMSE"),
        ("aic", "is expected to predict best (AIC"),
        ("rmse", "is closest to the rows fitted, which need not mean that it predicts best (RMSE"),
    ):
        if not found[name].null_count():
            (j, least), (k, then) = sorted(enumerate(found[name]), key=lambda pair: pair[1])[:2]
            least, then = rounded(least, 4), rounded(then, 4)
            if least == then:
                return f"Models ({j + 1}) and ({k + 1}) do equally well ({HEADERS[name]} {least})."
            return (
                f"Model ({j + 1}), {name_of(fits[j])}, {words} {least}, against {then} for the "
                "next). A small gap may be chance."
            )
    return "These models have no statistic in common to rank them by."


def _data(description: Description) -> Iterator[Part]:
    table, plots = description.table, DataPlots(description)
    kinds = listing(f"{n:,} {kind}" for kind, n in table["type"].value_counts().sort("type").rows())
    gaps = listing(f"{name} ({n:,})" for name, n in table["column", "missing"].rows() if n)
    gaps = f"Values are missing in {gaps}." if gaps else "No value is missing."
    yield "In brief", [_text(f"Columns by type: {kinds}.", gaps, *note_sections(description.notes))]
    yield "Columns", [_text(*without_notes(description)[1:])]
    pairs = _figure(plots, "pairs") if len(description.values) > 1 else ""
    yield "Plots", [_figure(plots, "histograms"), pairs]
