"""`explain`: what a fit means, in plain words and in the units of the data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from betahat.analysis.diagnostics.check import Checks, can_be_checked, check
from betahat.analysis.diagnostics.row_sample import RowSample
from betahat.analysis.explanation.cautions import cautions, doubt, findings, to_do
from betahat.analysis.explanation.effects import effects
from betahat.analysis.explanation.example import example
from betahat.analysis.explanation.fitted_equation import equation, intercept
from betahat.analysis.explanation.identification import NUMBERS
from betahat.analysis.explanation.inputs import Inputs
from betahat.analysis.explanation.largest_effects import largest_effects
from betahat.analysis.explanation.panels import panel_caveats
from betahat.analysis.explanation.quality import answer, quality, trust
from betahat.analysis.explanation.response import Response
from betahat.analysis.explanation.sentences import HEADINGS, Sentence, Tag
from betahat.analysis.wording.names import unquoted
from betahat.analysis.wording.numbers import percent, rounded, with_interval
from betahat.display import Heading, Result, Section, note_sections
from betahat.errors import count
from betahat.models.fit import Model, as_model
from betahat.models.tables import checked_level

_SCHEMA = dict.fromkeys(["topic", "sentence", "term"], str) | dict.fromkeys(NUMBERS, float)


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Result):
    """`tidy()` has a row for each sentence. `inputs` and `checks` are its evidence."""

    parts: tuple[Sentence, ...] = ()
    inputs: Inputs | None = None
    checks: Checks | None = None

    @property
    def sentences(self) -> list[str]:
        return [part.text for part in self.parts]

    def about(self, topic: str) -> list[str]:
        return [part.text for part in self.parts if part.tag.topic == topic]

    def tagged(self, *tags: Tag) -> list[Sentence]:
        return [part for part in self.parts if part.tag in tags]

    def sections(self) -> list[Section]:
        sections: list[Section] = [Heading(self.title)]
        for topic, heading in HEADINGS.items():
            if sentences := self.about(topic):
                sections += [Heading(heading), *sentences]
        return [*sections, *note_sections(self.notes)]


def explain(fit: Model, level: float = 0.95) -> Explanation:
    """Say what a fit means: a conclusion with the largest effects and what to do about any
    warning, then its equation, each coefficient in the data's units, and an example. A penalised
    fit is read at `lambda_min`.

    - `fit`: any fitted model.
    - `level`: of the intervals.

    Returns an `Explanation`, which has a row for each sentence.

    >>> bh.explain(bh.lm("mpg ~ wt", cars)).about("equation")[0]
    'Predicted mpg = 37.29 − 5.344 × wt'
    """
    checked_level(level)
    inputs = checks = None
    if (linear := as_model(fit, "explain()").regression) is None:
        title, said = "What the likelihood fit means", list(_of_parameters(fit, level))
    else:
        formula = unquoted(linear.formula)
        title = f"What {formula} means ({fit.method.lower()}, {count(linear.nobs, 'row')})"
        if linear.row_values is None:
            text = "No penalty was chosen, so there is no one equation to explain. Fit it again"
            said = [Sentence(Tag.ANSWER, f"{text} with cross-validation, or with one penalty.")]
        else:
            inputs = Inputs(linear, RowSample.of(linear, "explain()") if linear.rows else None)
            checks = check(linear) if can_be_checked(linear) and linear.rows else None
            said = list(_of_formula(inputs, Response(inputs, level), checks))
    topics = list(HEADINGS)
    said.sort(key=lambda part: topics.index(part.tag.topic))
    rows = [(s.tag.topic, s.text, s.term, s.estimate, s.conf_low, s.conf_high) for s in said]
    table = pl.DataFrame(rows, _SCHEMA, orient="row").fill_nan(None)
    return Explanation(title, table, fit.notes, tuple(said), inputs, checks)


def _of_formula(inputs: Inputs, y: Response, checks: Checks | None) -> Iterator[Sentence]:
    fit = inputs.fit
    largest = list(largest_effects(inputs, y))
    yield answer(inputs, y, any(part.tag != Tag.UNCLEAR for part in largest))
    if checks:
        yield from doubt(checks)
    yield from largest
    yield from trust(inputs, y)
    if checks:
        yield from to_do(fit, checks)
    yield from quality(fit, y)
    yield from equation(fit)
    yield from effects(inputs, y)
    yield intercept(inputs, y)
    yield from example(inputs, y)
    yield from findings(fit, checks)
    yield from panel_caveats(fit, y)
    yield from cautions(fit, y)


def _of_parameters(fit: Model, level: float) -> Iterator[Sentence]:
    found = fit.statistics()
    yield Sentence(Tag.ANSWER, "The estimates are the values that make the data most likely.")
    yield Sentence(
        Tag.VARIATION,
        f"The log-likelihood is {rounded(found['log_lik'], 5)} and the AIC is "
        f"{rounded(found['aic'], 5)}. Of two models of the same data, the one with the lower AIC "
        "is expected to predict better.",
    )
    for term, *values in fit.estimates_table(level)["term", *NUMBERS].fill_null(math.nan).rows():
        first, *ends = with_interval([value for value in values if not math.isnan(value)])
        limits = f" ({percent(level)} interval: {' to '.join(ends)})" if ends else ""
        yield Sentence(Tag.EFFECT, f"The estimate of {term} is {first}{limits}.", term, *values)
    yield Sentence(
        Tag.CAVEAT,
        "The intervals assume that the likelihood is the right one, and is symmetric about its "
        "peak. Profile intervals follow its true shape.",
    )
