"""`explain`: what a fit means, in plain words and in the units of the data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from betahat.analysis.diagnostics.check import OK, Checks, check
from betahat.analysis.diagnostics.row_sample import RowSample
from betahat.analysis.explanation.coefficients import Meanings
from betahat.analysis.explanation.comparisons import Inputs
from betahat.analysis.explanation.wording import (
    CAUTION,
    CHECKS,
    EFFECT,
    EQUATION,
    EXAMPLE,
    FIT,
    NUMBERS,
    Response,
    Sentence,
    chance,
    modelled,
    percent,
    rounded,
    share,
    term_name,
    with_interval,
)
from betahat.display import Heading, Result, Section, note_sections
from betahat.errors import count, listing
from betahat.models.fit import Fit, Model, as_model
from betahat.models.parts import PenaltyPath
from betahat.models.tables import checked_level

_HEADINGS = {
    FIT: "How well it fits",
    EQUATION: "The equation",
    EFFECT: "What the coefficients mean",
    EXAMPLE: "An example",
    CHECKS: "What the checks found",
    CAUTION: "Keep in mind",
}


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(Result):
    """`tidy()` has a row for each sentence. The other fields are its evidence, for reports."""

    inputs: Inputs | None = None
    checks: Checks | None = None

    @property
    def sentences(self) -> list[str]:
        return self.table["sentence"].to_list()

    def about(self, topic: str) -> list[str]:
        return self.table.filter(topic=topic)["sentence"].to_list()

    def sections(self) -> list[Section]:
        sections: list[Section] = [Heading(self.title)]
        for topic, heading in _HEADINGS.items():
            if sentences := self.about(topic):
                sections += [Heading(heading), *sentences]
        return [*sections, *note_sections(self.notes)]


def explain(fit: Model, level: float = 0.95) -> Explanation:
    """Say what a fit means: its equation, each coefficient in the data's units with its interval
    at `level`, how well it fits, and what the checks found. A penalised fit is read at
    `lambda_min`.

    - `fit`: any fitted model.
    - `level`: of the intervals.

    Returns an `Explanation`, which has a row for each sentence.

    >>> bh.explain(bh.lm("mpg ~ wt", cars)).about("equation")[0]
    'Predicted mpg = 37.29 − 5.344 × wt'
    """
    checked_level(level)
    inputs = checks = None
    if (linear := as_model(fit, "explain()").regression) is None:
        title, said = "What the likelihood fit means", list(_parameters(fit, level))
    else:
        formula = term_name(linear, linear.formula)
        title = f"What {formula} means ({fit.method.lower()}, {count(linear.nobs, 'row')})"
        if linear.row_values is None:
            text = "With folds=None no lambda is chosen, so there is no one equation to explain."
            said = [Sentence(FIT, f"{text} Fit again with folds, or with one lambda.")]
        else:
            inputs = Inputs(linear, RowSample.of(linear, "explain()") if linear.rows else None)
            checks = check(linear) if linear.row_values.leverage and linear.rows else None
            said = _WholeFit(linear, level).sentences(inputs, checks)
    schema = dict(zip(Sentence._fields, [pl.String] * 3 + [pl.Float64] * 3))
    table = pl.DataFrame(said, schema, orient="row").fill_nan(None)
    return Explanation(title, table, fit.notes, inputs, checks)


def _parameters(fit: Model, level: float) -> Iterator[Sentence]:
    found = fit.statistics()
    yield Sentence(
        FIT,
        "The estimates are the values under which the data are most likely. The log-likelihood "
        f"is {rounded(found['log_lik'], 5)} and the AIC {rounded(found['aic'], 5)}; of two "
        "models of the same data, the one with the lower AIC is expected to predict better.",
    )
    for term, *values in (
        fit.estimates_table(level).select("term", *NUMBERS).fill_null(math.nan).rows()
    ):
        first, *ends = with_interval([v for v in values if v == v])
        limits = f" ({percent(level)} interval: {' to '.join(ends)})" if ends else ""
        yield Sentence(EFFECT, f"{term} is estimated at {first}{limits}.", term, *values)
    yield Sentence(
        CAUTION,
        "The intervals rest on the likelihood being the right one, and nearly quadratic; "
        'tidy(interval="profile") follows its true shape.',
    )


class _WholeFit:
    """The sentences about the model as a whole."""

    def __init__(self, fit: Fit, level: float) -> None:
        self.fit, self.design, self.level = fit, fit.design, level
        self.y = Response(fit.design, fit.estimator.quantile, level)

    def sentences(self, inputs: Inputs, checks: Checks | None) -> list[Sentence]:
        meanings = Meanings(inputs, self.y, self.level)
        return [
            *(Sentence(FIT, text) for text in self.quality()),
            *(Sentence(EQUATION, text) for text in meanings.equation()),
            *meanings.effects(),
            *meanings.intercept(),
            *meanings.example(),
            *(Sentence(CHECKS, text) for text in self.findings(checks)),
            *(Sentence(CAUTION, text) for text in self.cautions()),
        ]

    def quality(self) -> Iterator[str]:
        fit, design, y = self.fit, self.design, self.y
        found = fit.statistics()
        if fit.estimator.quantile:
            yield (
                f"The model follows {y.subject} rather than the mean, so a few extreme values of "
                f"{y.name} move it little. On average it misses by "
                f"{self.error(found['mae'])} (MAE)."
            )
            return
        r2 = found["r_squared"]
        if design.terms and r2 == r2:
            yield self.variation(r2, found.get("adj_r_squared", math.nan))
        if fit.penalty_path:
            yield from self.tuning(fit.penalty_path, found)
            return
        if self.fit.is_exact:
            yield "The equation gives every row exactly, so there is no error to measure."
            return
        baseline = "the mean" if design.intercept else "zero"
        if design.offsets:
            baseline += " and the offset"
        if (p := fit.require_inference("explain()").overall_test.p_value) < 1 - self.level:
            yield (
                f"It fits better than predicting {baseline} for every row, by more than chance "
                f"would explain ({chance(p)})."
            )
        elif p == p:
            yield (
                f"The data do not show clearly that it does better than predicting {baseline} for "
                f"every row ({chance(p)}). That leaves the question open: a relation may be too "
                "weak to see in these rows, or of another shape."
            )
        if design.weights:
            size, name = found["rmse"], "weighted RMSE"
        elif fit.likelihood:
            size, name = found["sigma"], "maximum likelihood's sigma"
        else:
            size, name = found["sigma"], "residual standard error"
        yield f"A row's {y.name} typically differs from the fit by {self.error(size)} ({name})."

    def variation(self, r2: float, adjusted: float) -> str:
        design = self.design
        kind = "weighted variation" if design.weights else "variation"
        text = f"The model accounts for {share(r2)} of the {kind} in {modelled(design)} "
        if design.intercept:
            text += "(R²)."
        else:
            text += "about zero (R² without an intercept, which cannot be compared with the usual "
            text += "R²)."
        if len(design.names) > 2 and adjusted < 1:
            text += (
                f" Adjusted for the number of terms it is {share(adjusted)}: compare models by "
                "that, as R² never falls when a term is added."
            )
        return text

    def error(self, size: float) -> str:
        if not self.y.log:
            return rounded(size * abs(self.y.size)) + self.y.unit
        gap = abs(self.y.change([size])[0])
        return f"{rounded(gap, 2)}%" if gap < 25 else f"a factor of {rounded(1 + gap / 100)}"

    def tuning(self, path: PenaltyPath, found: dict[str, Any]) -> Iterator[str]:
        best = "" if path.cv is None else ", the best in cross-validation"
        yield (
            f"The penalty, lambda = {rounded(found['lambda'])}"
            f"{best}, keeps {found['df']:,} of "
            f"{count(len(self.design.names) - 1, 'slope')}."
        )
        if path.cv is None:
            yield f"On the rows fitted, it typically misses by {self.error(found['rmse'])} (RMSE)."
            return
        yield f"On rows held out, it typically misses by {self.error(found['cv_error'] ** 0.5)}."
        _, error, _, kept = path.cv.row(0)
        if path.lambda_1se == path.lambdas[0]:
            yield "That is not clearly better than the largest penalty, with the simplest model."
        elif not kept or not path.alpha:
            simplest = "With the largest penalty" if kept else "With no predictor"
            yield f"{simplest}, it would miss by {self.error(error**0.5)}."

    def findings(self, checks: Checks | None) -> Iterator[str]:
        if checks is None:
            if self.fit.solution:
                yield "A saved model has no rows, so its assumptions were not checked."
            return
        rows = checks.table.select("assumption", "verdict", "advice").rows()
        trouble: dict[tuple[str, str], list[str]] = {}
        for name, verdict, advice in rows:
            if verdict != OK:
                trouble.setdefault((verdict, advice), []).append(name.replace("_", " "))
        for (verdict, advice), names in trouble.items():
            yield f"{listing(names).capitalize()} ({verdict}): {advice}"
        if passed := [name.replace("_", " ") for name, verdict, _ in rows if verdict == OK]:
            yield f"No clear problem was found in the checks of {listing(passed)}."

    def cautions(self) -> Iterator[str]:
        design = self.design
        if design.terms:
            yield (
                "These are associations in the rows fitted. They do not show that changing a "
                f"predictor would change {self.y.name}, and may not hold beyond the data's range."
            )
        if self.y.log and not self.fit.estimator.quantile:
            yield f'With a logged response, the "typical" {self.y.name} is its geometric mean.'
        if design.weights:
            yield f"Rows count in proportion to {term_name(self.fit, design.weights).strip('()')}."
        if self.fit.inference is None:
            yield "The penalty pulls the coefficients towards zero, so they have no intervals."
        elif not self.fit.is_exact:
            label = self.fit.inference.covariance.label
            yield f"The standard errors behind the intervals are {label}."
