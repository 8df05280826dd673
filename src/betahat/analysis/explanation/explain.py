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
from betahat.analysis.traits import has_estimates, is_exact
from betahat.display import Heading, Result, Section, note_sections
from betahat.errors import BetahatError, count, listing
from betahat.models.fit import Fit, checked_level
from betahat.models.likelihood.mle import CustomFit
from betahat.models.likelihood.normal import NormalFit
from betahat.models.linear.lm import LinearFit
from betahat.models.penalised.fit import PenalisedFit
from betahat.models.quantile import QuantileFit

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


def explain(fit: Any, level: float = 0.95) -> Explanation:
    """Say what a fit means: its equation, each coefficient in the data's units with its interval
    at `level`, how well it fits, and what the checks found. A penalised fit is read at
    `lambda_min`."""
    checked_level(level)
    inputs = checks = None
    if isinstance(fit, CustomFit):
        title, said = "What the likelihood fit means", list(_parameters(fit, level))
    elif isinstance(fit, Fit):
        formula = term_name(fit, fit.formula)
        title = f"What {formula} means ({fit.method.lower()}, {count(fit.nobs, 'row')})"
        if not has_estimates(fit):
            text = "With folds=None no lambda is chosen, so there is no one equation to explain."
            said = [Sentence(FIT, f"{text} Fit again with folds, or with one lambda.")]
        else:
            inputs = Inputs(fit, RowSample.of(fit, "explain()") if fit.rows else None)
            checks = check(fit) if isinstance(fit, LinearFit) and fit.rows else None
            said = _WholeFit(fit, level).sentences(inputs, checks)
    else:
        raise BetahatError(f"explain() takes one fitted model, not {type(fit).__name__}.")
    schema = dict(zip(Sentence._fields, [pl.String] * 3 + [pl.Float64] * 3))
    table = pl.DataFrame(said, schema, orient="row").fill_nan(None)
    return Explanation(title, table, fit.notes, inputs, checks)


def _parameters(fit: CustomFit, level: float) -> Iterator[Sentence]:
    yield Sentence(
        FIT,
        "The estimates are the values under which the data are most likely. The log-likelihood "
        f"is {rounded(fit.log_lik, 5)} and the AIC {rounded(fit.statistics()['aic'], 5)}; of two "
        "models of the same data, the one with the lower AIC is expected to predict better.",
    )
    for term, *values in fit.tidy(level).select("term", *NUMBERS).fill_null(math.nan).rows():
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

    def __init__(self, fit: Any, level: float) -> None:
        self.fit, self.design, self.level = fit, fit.design, level
        self.y = Response(fit.design, fit.quantile if isinstance(fit, QuantileFit) else None, level)
        self.penalised = isinstance(fit, PenalisedFit)
        self.exact = is_exact(fit)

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
        if isinstance(fit, QuantileFit):
            yield (
                f"The model follows {y.subject} rather than the mean, so a few extreme values of "
                f"{y.name} move it little. On average it misses by {self.error(fit.mae)} (MAE)."
            )
            return
        found = fit.glance().row(0, named=True) if self.penalised else _normal_statistics(fit)
        r2 = found["r_squared"]
        if design.terms and r2 is not None and r2 == r2:
            yield self.variation(r2, found.get("adj_r_squared", math.nan))
        if self.penalised:
            yield from self.tuning(found)
            return
        if self.exact:
            yield "The equation gives every row exactly, so there is no error to measure."
            return
        baseline = "the mean" if design.intercept else "zero"
        if design.offsets:
            baseline += " and the offset"
        if (p := found["p_value"]) < 1 - self.level:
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
        elif isinstance(fit, NormalFit):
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
            return rounded(size * self.y.size) + self.y.unit
        gap = abs(self.y.change([size])[0])
        return f"{rounded(gap, 2)}%" if gap < 25 else f"a factor of {rounded(1 + gap / 100)}"

    def tuning(self, found: dict[str, Any]) -> Iterator[str]:
        fit, tuned = self.fit, found["cv_error"] is not None
        yield (
            f"The penalty, lambda = {rounded(found['lambda'])}"
            f"{', the best in cross-validation' * tuned}, keeps {found['df']:,} of "
            f"{count(len(self.design.names) - 1, 'slope')}."
        )
        if not tuned:
            yield f"On the rows fitted, it typically misses by {self.error(found['rmse'])} (RMSE)."
            return
        yield f"On rows held out, it typically misses by {self.error(found['cv_error'] ** 0.5)}."
        _, error, _, kept = fit.cv.row(0)
        if fit.lambda_1se == fit.lambdas[0]:
            yield "That is not clearly better than the largest penalty, with the simplest model."
        elif not kept or not fit.alpha:
            simplest = "With the largest penalty" if kept else "With no predictor"
            yield f"{simplest}, it would miss by {self.error(error**0.5)}."

    def findings(self, checks: Checks | None) -> Iterator[str]:
        if checks is None:
            if isinstance(self.fit, LinearFit):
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
        if self.y.log and not isinstance(self.fit, QuantileFit):
            yield f'With a logged response, the "typical" {self.y.name} is its geometric mean.'
        if design.weights:
            yield f"Rows count in proportion to {term_name(self.fit, design.weights).strip('()')}."
        if self.penalised:
            yield "The penalty pulls the coefficients towards zero, so they have no intervals."
        elif not self.exact:
            yield f"The standard errors behind the intervals are {self.fit.covariance.label}."


def _normal_statistics(fit: LinearFit | NormalFit) -> dict[str, float]:
    if isinstance(fit, LinearFit):
        return fit.statistics()
    return {"r_squared": fit.r_squared, "p_value": fit.overall_test.p_value, "sigma": fit.sigma}
