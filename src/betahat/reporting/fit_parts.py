"""The parts of the report on one model."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import polars as pl

from betahat.analysis.explanation.explain import Explanation, explain
from betahat.analysis.explanation.sentences import CONCLUSION, EQUATION, EXAMPLE, FIT, Tag
from betahat.analysis.wording.names import response_name, term_name, unquoted
from betahat.display import Note, as_text
from betahat.errors import count, listing
from betahat.formula.response import response_scale
from betahat.models.fit import Fit, Model
from betahat.reporting.coefficients import (
    ARBITRARY,
    NOT_ESTIMATED,
    described_columns,
    footnotes,
    names_in,
    readable_notes,
    shown_estimates,
    time_columns,
    wide_terms,
)
from betahat.reporting.document import Block, Chart, Code, Folded, Part, Verdict
from betahat.reporting.readable import MOST_ROWS, readable
from betahat.reporting.result_parts import column_tables, correlation_table, verdict_blocks

if TYPE_CHECKING:
    from betahat.reporting.plots.drawing import Drawing, Plots

_MOST_PANELS = 6
_MOST_SENTENCES = 10  # about the coefficients; more are folded


class FitParts:
    def __init__(self, model: Model, level: float, most: int | None = MOST_ROWS) -> None:
        self.model, self.fit, self.level, self.most = model, model.regression, level, most

    @cached_property
    def said(self) -> Explanation:
        return explain(self.model, self.level)

    @property
    def title(self) -> str:
        if self.fit is None:
            return "Maximum likelihood estimates"
        scale = response_scale(self.fit.design)
        name = scale.inner.text if scale.complete else response_name(self.fit.design)
        predictors = self.fit.design.predictors
        if 0 < len(predictors) < 4 and len(names := listing(predictors)) < 50:
            return f"How {name} varies with {names}"
        return f"A regression model of {name}"

    @property
    def subtitle(self) -> str:
        rows = f" to {count(self.model.nobs, 'row')}" if self.model.nobs else ""
        text = f"Fitted by {self.model.method}{rows}"
        if self.fit and (predictors := self.fit.design.predictors):
            text += f", using {listing(predictors)}"
        return f"{text}."

    def parts(self) -> list[Part]:
        """The conclusion first."""
        parts = [Part("conclusion", "Conclusion", self.conclusion)]
        if self.model.has_estimates:
            parts.append(Part("coefficients", "Effects" if self.fit else "Estimates", self.effects))
        parts.append(Part("fit", "How well it fits", self.quality))
        if (fit := self.fit) and fit.has_estimates:
            parts.append(Part("checks", "Checks", partial(self.checks, fit)))
            parts.append(Part("equation", "Making a prediction", self.equation))
        return [*parts, Part("data", "Data and details", self.details)]

    def texts(self, *tags: Tag) -> list[str]:
        return [sentence.text for sentence in self.said.tagged(*tags)]

    @cached_property
    def plots(self) -> "Plots":
        # Matplotlib takes longer to import than a report's text takes to write.
        from betahat.reporting.plots.fit_plots import FitPlots
        from betahat.reporting.plots.model_plots import ModelPlots

        if self.fit:
            return FitPlots([self.model], self.level, inputs=self.said.inputs)
        return ModelPlots([self.model], self.level)

    def chart(self, about: str, *kinds: str, terms: Sequence[str] = ()) -> Chart:
        def prepare() -> "Drawing":
            return self.plots.drawing(kinds, terms[:_MOST_PANELS], _MOST_PANELS)

        return Chart(about, prepare)

    def conclusion(self) -> Iterator[Block]:
        checks = self.said.checks.warnings if self.said.checks else ()
        warnings = {found.assumption: found for found in checks}
        for sentence in self.said.parts:
            if sentence.tag == Tag.TO_DO and sentence.subject in warnings:
                found = warnings[sentence.subject]
                yield Verdict(found.verdict, "", [sentence.text], found.remedies)
            elif sentence.tag.topic == CONCLUSION:
                yield sentence.text
        yield from (Note(note) for note in readable_notes(self.model) if note not in self.on_file)

    @cached_property
    def on_file(self) -> list[str]:
        """The notes on how the file was read, which are details."""
        origin = self.fit and self.fit.rows and self.fit.rows.table and self.fit.rows.table.origin
        return list(map(unquoted, origin.notes)) if origin else []

    def effects(self) -> Iterator[Block]:
        yield from self.line()
        yield from self.coefficients()
        if self.fit and (shaped := _shaped(self.fit)):
            yield self.chart("The prediction as one predictor varies.", "effects", terms=shaped)
        if self.model.likelihood:
            yield Folded("Profiles", [self.chart("The shape of the likelihood.", "profile")])
        yield from self.effects_in_words()

    def line(self) -> Iterator[Block]:
        if (fit := self.fit) and len(fit.design.predictors) == 1 and not time_columns(fit.design):
            yield self.chart("The data, and the model's prediction.", "line")

    def coefficients(self) -> Iterator[Block]:
        """These need no pass over the rows."""
        fit, table = self.fit, shown_estimates(self.model, self.level, against=True)
        wide = wide_terms(fit.design) if fit and not fit.penalty_path else []
        is_wide = pl.col("term").is_in(names_in(fit.design, wide) if fit else [])
        if len(usual := table.filter(~is_wide)):
            yield from self.estimates(usual)
        notes = footnotes(self.model)
        if fit and wide:
            names = listing(term_name(fit.design, term) for term in wide)
            notes.append(f"Not listed: the {len(table) - len(usual):,} coefficients of {names}.")
        if table["is_arbitrary"].any():
            notes.append(ARBITRARY)
        yield Note(" ".join(notes))
        if fit and wide:
            yield Folded("Coefficients not listed", self.estimates(table.filter(is_wide)), False)
        if fit and len(usual.filter(~pl.col("is_arbitrary")).drop_nulls("estimate")) > 2:
            yield self.chart("The further from zero, the larger the effect.", "coefficients")

    def effects_in_words(self) -> Iterator[Block]:
        sentences = self.texts(Tag.EFFECT, Tag.NOT_IDENTIFIED)
        if len(sentences) > _MOST_SENTENCES:
            yield Folded("Each effect in words", sentences)
        else:
            yield from sentences
        if more := self.texts(Tag.READING_NOTE, Tag.INTERCEPT, Tag.METHOD):
            yield Folded("How to read the effects", more)

    def estimates(self, table: pl.DataFrame) -> Sequence[Block]:
        label = pl.col("label")
        term = (
            pl.when("is_arbitrary")
            .then(label + " †")
            .when(pl.col("estimate").is_null())
            .then(label + f" ({NOT_ESTIMATED})")
            .otherwise(label)
        )
        columns = ("estimate", "std_error", "conf_low", "conf_high", "p_value")
        shown = table.select(term.alias("term"), *(c for c in columns if c in table.columns))
        return readable(shown, level=self.level, most=self.most)

    def quality(self) -> Iterator[Block]:
        fit, path = self.fit, self.model.penalty_path
        yield from self.said.about(FIT)
        if fit and fit.rows and fit.has_estimates:
            if time_columns(fit.design):
                yield self.chart("The model's prediction for each time in the data.", "time")
            about = "A good model has its points near the line, and its errors centred on zero."
            yield self.chart(about, "observed", "histogram")
        if path and path.cv is not None:
            yield self.chart("The error on rows held out, at each penalty.", "cv")
        if path:
            yield self.chart("The coefficients at each penalty.", "path")

    def checks(self, fit: Fit) -> Iterator[Block]:
        if (checks := self.said.checks) is None:
            yield from self.texts(Tag.UNCHECKED)
        else:
            blocks = list(verdict_blocks(checks))
            yield from (block for block in blocks if not isinstance(block, Folded))
            bent = [t for c in checks.warnings if c.assumption == "linearity" for t in c.terms]
            if bent:
                yield self.chart("The curve that the model misses.", "component", terms=bent)
            yield from (block for block in blocks if isinstance(block, Folded))
        if fit.rows:
            about = "Residuals should lie evenly about zero, and along the line in the Q-Q plot."
            chart = self.chart(about, "diagnostics")
            yield Folded("Plots of the residuals", [chart]) if checks else chart

    def equation(self) -> Iterator[Block]:
        yield from (*self.said.about(EQUATION), *self.said.about(EXAMPLE))

    def details(self) -> Iterator[Block]:
        if self.fit and self.fit.rows:
            description = described_columns(self.fit)
            rows = count(self.fit.rows.census.considered, "row")
            is_all = {*description.table["column"]} >= {*self.fit.design.predictors}
            which = "The" if is_all else f"The first {len(description.table)} of the"
            yield f"{which} model's columns, in all {rows}."
            yield from column_tables(description, self.most)
            if correlations := list(correlation_table(description)):
                yield Folded("Correlations", correlations, False)
        elif self.fit:
            yield "This model keeps no rows, so there is no summary of its data."
        yield from map(Note, self.on_file)
        summary = Code(as_text(self.model.sections()))
        yield Folded("Full statistical summary", [summary], False)


def _shaped(fit: Fit) -> list[str]:
    """The predictors whose plot says more than their coefficients do: curves and interactions."""
    design, names = fit.design, list[str]()
    for term in design.terms if 1 < len(design.predictors) <= 500 else ():
        nodes = [design.nodes[label] for label in term.variables]
        if nodes[1:] or (nodes[0].args and term.label not in design.levels):
            names += [name for node in nodes for name in node.names()]
    return list(dict.fromkeys(names))
