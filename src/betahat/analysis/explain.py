"""`explain`: what a fit means, in plain words and in the units of the data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from betahat.analysis.check import OK, Checks, check
from betahat.analysis.effects import estimates
from betahat.analysis.readings import Input, Inputs
from betahat.analysis.sample import RowSample
from betahat.analysis.wording import (
    Response,
    chance,
    plain,
    rounded,
    share,
    term_name,
    with_interval,
)
from betahat.data.kinds import DATE
from betahat.display import Heading, Result, Section, note_sections
from betahat.errors import BetahatError, count, listing
from betahat.formula.design import INTERCEPT
from betahat.models.fit import CoefficientFit, Fit, checked_level
from betahat.models.likelihood import CustomFit
from betahat.models.linear import LinearFit
from betahat.models.normal import NormalFit
from betahat.models.penalised_fit import PenalisedFit
from betahat.models.quantile import QuantileFit
from betahat.numerics.block import Array, Block

MOST_TERMS = 50  # that get sentences, or a place in the equation
FIT, EQUATION, EFFECT, EXAMPLE, CHECKS, CAUTION = TOPICS = (
    *("fit", "equation", "effect", "example", "checks", "caution"),
)
_HEADINGS = {
    FIT: "How well it fits",
    EQUATION: "The equation",
    EFFECT: "What the coefficients mean",
    EXAMPLE: "An example",
    CHECKS: "What the checks found",
    CAUTION: "Keep in mind",
}
_NUMBERS = ("estimate", "conf_low", "conf_high")


class Sentence(NamedTuple):
    """The numbers are those that the words round."""

    topic: str
    sentence: str
    term: str | None = None
    estimate: float = math.nan
    conf_low: float = math.nan
    conf_high: float = math.nan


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
        for topic in TOPICS:
            if sentences := self.about(topic):
                sections += [Heading(_HEADINGS[topic]), *sentences]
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
        title = f"What {fit.formula} means ({fit.method.lower()}, {count(fit.nobs, 'row')})"
        if isinstance(fit, PenalisedFit) and fit.cv is None and len(fit.lambdas) > 1:
            text = "With folds=None no lambda is chosen, so there is no one equation to explain."
            said = [Sentence(FIT, f"{text} Fit again with folds, or with one lambda.")]
        else:
            inputs = Inputs(fit, RowSample.of(fit, "explain()") if fit.rows else None)
            checks = check(fit) if isinstance(fit, LinearFit) and fit.rows else None
            said = _Reader(fit, inputs, level).sentences(checks)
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
    for term, *values in fit.tidy(level).select("term", *_NUMBERS).fill_null(math.nan).rows():
        first, *ends = with_interval([v for v in values if v == v])
        limits = f" ({level * 100:.6g}% interval: {' to '.join(ends)})" if ends else ""
        yield Sentence(EFFECT, f"{term} is estimated at {first}{limits}.", term, *values)
    yield Sentence(
        CAUTION,
        "The intervals rest on the likelihood being the right one, and nearly quadratic; "
        'tidy(interval="profile") follows its true shape.',
    )


class _Reader:
    def __init__(self, fit: Any, inputs: Inputs, level: float) -> None:
        self.fit, self.design, self.inputs, self.level = fit, fit.design, inputs, level
        self.y = Response(fit.design, fit.quantile if isinstance(fit, QuantileFit) else None, level)
        self.penalised = isinstance(fit, PenalisedFit)
        table = (fit.tidy() if self.penalised else fit.tidy(level))[: len(self.design.columns)]
        # An estimate and its limits for each column of [1, X, offset].
        self.known = np.full((len(self.design.names) + 1, 3), np.nan)
        found = table.select(name for name in _NUMBERS if name in table.columns).to_numpy()
        self.known[self.design.columns, : found.shape[1]] = found
        if not self.penalised:  # what is only rounding error reads as zero
            size = fit.solution.root.size
            self.known[abs(self.known[:, 0]) * size < 1e-15 * size[-1], 0] = 0

    def sentences(self, checks: Checks | None) -> list[Sentence]:
        return [
            *(Sentence(FIT, text) for text in self.quality()),
            *(Sentence(EQUATION, text) for text in self.equation()),
            *self.effects(),
            *self.intercept(),
            *self.example(),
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
        r2, adjusted = found["r_squared"], found.get("adj_r_squared", math.nan)
        what = " less ".join([plain(design.nodes[design.response]), *design.offsets])
        baseline = "the mean" if design.intercept else "zero"
        if design.terms and r2 is not None and r2 == r2:
            yield (
                f"The model accounts for {share(r2)} of the {'weighted ' * bool(design.weights)}"
                f"variation in {what}"
                + (" (R²)." if design.intercept else " about zero (R² without an intercept, which ")
                + "cannot be compared with the usual R²)." * (not design.intercept)
                + f" Adjusted for the number of terms it is {share(adjusted)}: compare models by "
                "that, as R² never falls when a term is added."
                * (len(design.names) > 2 and adjusted < 1)
            )
        if self.penalised:
            yield from self.tuning(found)
            return
        if not fit.solution.rss:
            yield "The equation gives every row exactly, so there is no error to measure."
            return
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
        name = (
            "maximum likelihood's sigma"
            if isinstance(fit, NormalFit)
            else "residual standard error"
        )
        size, name = (found["rmse"], "weighted RMSE") if design.weights else (found["sigma"], name)
        yield f"A row's {y.name} typically differs from the fit by {self.error(size)} ({name})."

    def error(self, size: float) -> str:
        if not self.y.log:
            return rounded(size * self.y.size) + self.y.unit
        percent = abs(self.y.change([size])[0])
        return (
            f"{rounded(percent, 2)}%"
            if percent < 25
            else f"a factor of {rounded(1 + percent / 100)}"
        )

    def tuning(self, found: dict[str, Any]) -> Iterator[str]:
        fit, tuned = self.fit, found["cv_error"] is not None
        yield (
            f"The penalty, lambda = {rounded(found['lambda'])}"
            f"{', the best in cross-validation' * tuned}, keeps {found['df']:,} of "
            f"{count(len(self.design.names) - 1, 'coefficient')} besides the intercept."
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

    def equation(self) -> Iterator[str]:
        design, (low, high) = self.design, self.fit.ranges
        # Far from zero, the intercept and a slope nearly cancel, and need more digits.
        far = np.max(abs(low)[high > low] / (high - low)[high > low], initial=1)
        parts = []
        for name, value in zip(design.names, self.known[:, 0].tolist()):
            if value and value == value:
                shown = term_name(self.fit, name)
                size = rounded(abs(value), min(4 + int(math.log10(far)), 15))
                parts.append(
                    f"{'−' if value < 0 else '+'} {size}" + f" × {shown}" * (name != INTERCEPT)
                )
        if len(parts) > MOST_TERMS:
            parts[MOST_TERMS:] = [f"+ {count(len(parts) - MOST_TERMS, 'more term')}"]
        right = " ".join([*parts, *(f"+ {offset}" for offset in design.offsets)]) or "0"
        right = "−" + right[2:] if right[0] == "−" else right.removeprefix("+ ")
        yield f"Predicted {plain(design.nodes[design.response])} = {right}"
        if DATE in design.kinds.values():
            yield "A date counts as the days since 1970-01-01."
        if design.levels:
            yield "A name that ends in a level is 1 for the rows of that level, and otherwise 0."

    def effects(self) -> Iterator[Sentence]:
        inputs, slopes = self.inputs, self.known[:, 0]
        used, zero, aliased = list[Input](), list[Input](), list[Input]()
        for one, terms in inputs.terms.items():
            own = np.concatenate([slopes[term.start : term.stop] for term in terms])
            unused = self.penalised and not own.any()
            (aliased if np.isnan(own).all() else zero if unused else used).append(one)
        if len(inputs.terms) > 1 and used:
            yield Sentence(EFFECT, "Each comparison holds the other predictors fixed.")
        for one in used[:MOST_TERMS]:
            yield from self.effect(one)
        for group, text in (
            (used[MOST_TERMS:], "tidy() has the coefficients of {}."),
            (zero, "The penalty leaves out {}. What is left out may still be related, through "
                "the predictors that were kept or more weakly."),
            (aliased, "There is no coefficient for {}: the other terms determine it (aliased)."),
            (self.design.offsets, "{} is added as it is, with no coefficient to estimate."),
        ):  # fmt: skip
            if group:
                names = (one if isinstance(one, str) else inputs.name(one) for one in group)
                yield Sentence(EFFECT, text.format(listing(names)))

    def effect(self, one: Input) -> Iterator[Sentence]:
        inputs, name = self.inputs, self.inputs.name(one)
        readings, more = inputs.readings(one)
        partners, labels = inputs.partners(one), inputs.labels(one)
        if partners:
            others = listing(map(inputs.name, partners))
            text = f"{name} enters together with {others}, so no coefficient of it is read alone."
            yield Sentence(EFFECT, text, name)
        elif levels := inputs.levels(one):
            if any(label in self.design.levels for label in labels) and len(levels) > 2:
                yield Sentence(EFFECT, f"The reference level of {name} is {levels[0][1]}.", name)
        elif not inputs.step(one):
            text = f"{name} enters as {listing(labels)}, which is best read between two values."
            yield Sentence(EFFECT, text, name)
        if not readings:
            return
        rows = inputs.contrasts(one, readings)
        for reading, row, values in zip(readings, rows, self.estimate(rows, alone=not partners)):
            if np.isnan(values[0]):
                text = f"{reading.words}, these rows cannot tell the difference."
                yield Sentence(EFFECT, text, name)
                continue
            change = self.y.change(values.tolist())
            text = f"{reading.words}, {self.y.subject} is {self.y.say_change(change)}."
            if not self.penalised and np.count_nonzero(row) == 1 and self.undetermined(row):
                text += " This includes the part of an aliased term, which moves with it."
            yield Sentence(EFFECT, text, name, *change)
        if partners and len(rows) == 2 and self.testable and not more:
            p = estimates(self.fit, [""], rows[1:] - rows[:1], self.level)["p_value"][0]
            if p is not None and readings[0].words.split(":")[0] != readings[1].words.split(":")[0]:
                clear = (
                    "is more than chance would explain" if p < 1 - self.level else "is uncertain"
                )
                yield Sentence(EFFECT, f"The gap between those two {clear} ({chance(p)}).", name)
        if more:
            text = f"There are {more:,} more such comparisons of {name}; predict() gives any."
            yield Sentence(EFFECT, text, name)

    @property
    def testable(self) -> bool:
        """Whether any combination of the coefficients has a test."""
        return not self.penalised and bool(self.fit.rows or self.fit.covariance.kind != "CR2")

    def undetermined(self, row: Array) -> bool:
        """Whether aliasing leaves open a row of [1, X, 0], or a change in one."""
        root = self.fit.solution.root
        if row[0]:
            row = row - root.center
        else:  # as large as the changes in the data
            row = np.sign(row) * (root.spread @ (row != 0)) / root.weight**0.5
        return bool(self.fit.solution.undetermined(Block(row[None], np.arange(len(row))))[0])

    def estimate(self, rows: Array, alone: bool) -> Array:
        """Each contrast's estimate and limits."""
        found = np.full((len(rows), 3), np.nan)
        if self.testable:
            found[:] = estimates(self.fit, [""] * len(rows), rows, self.level)[_NUMBERS].to_numpy()
        for row, values in zip(rows, found):
            *places, offset = [*np.flatnonzero(row[:-1]), row[-1]]
            if len(places) == 1 and alone:  # a coefficient, even if an aliased term moves with it
                values[:] = self.known[places[0]] * row[places[0]] + offset
            elif not self.testable:
                values[0] = self.known[places, 0] @ row[places] + offset
        return found

    def intercept(self) -> Iterator[Sentence]:
        design, y = self.design, self.y
        if not design.intercept:
            what = " less ".join([design.response, *design.offsets])
            how = f"{what} is taken to be 0 where every term is 0"
            for term in (term for term in design.terms if term.full == (term.label,)):
                how = f"each coefficient of {term.label} is the starting value for its level"
            yield Sentence(EFFECT, f"There is no intercept: {how}.")
            return
        values = y.value(self.known[0].tolist())
        start = f"The intercept, {rounded(self.known[0, 0])},"
        zeros = [self.inputs.zero(one) for one in self.inputs.every]
        bare = (t for t in design.terms if all(v in design.levels for v in t.variables))
        if (
            None in zeros
            or any(len(term.full) == len(term.variables) for term in bare)
            or (not self.penalised and self.undetermined(np.eye(1, len(self.known))[0]))
        ):
            text = f"{start} only sets the model's overall level, and is not read alone."
            yield Sentence(EFFECT, text, INTERCEPT)
            return
        places = [zero for zero in zeros if zero]
        where = f" where {listing(words for words, _ in places)}" * bool(places)
        if len(places) > 6:
            factors = ", with factors at their reference levels" * bool(design.levels)
            where = f" where every term is 0{factors}"
        start = "The intercept" if values[0] == self.known[0, 0] else start
        text = f"{start} gives {y.subject}{where}: {y.say_value(values)}."
        if outside := [words for words, beyond in places if beyond]:
            text += f" The data do not reach to where {outside[0]}, so it means little on its own."
        yield Sentence(EFFECT, text, INTERCEPT, *values)

    def example(self) -> Iterator[Sentence]:
        fit, design, y = self.fit, self.design, self.y
        single = isinstance(fit, LinearFit | NormalFit) and not design.weights
        options = {"interval": "prediction" if single else "confidence", "level": self.level}
        if not 0 < len(design.predictors) <= 10 * MOST_TERMS:
            return
        try:
            table = fit.predict(
                self.inputs.grid({}), **options if isinstance(fit, CoefficientFit) else {}
            )
        except BetahatError:  # the typical values make a level that the fit has not seen
            return
        values = y.value(table.drop("outside_range").to_numpy()[0].tolist())
        where = (
            "each number is at a middle value"
            + " and each factor at its reference level" * bool(design.levels)
        )
        if len(design.predictors) <= 6:
            where = listing(
                f"{name} is {self.inputs.typical(name)[1]}" for name in design.predictors
            )
        if values[0] == values[0]:
            said = y.say_value(values, "range for one such row" if single else "interval")
            yield Sentence(
                EXAMPLE, f"Where {where}, the model gives {y.subject} as {said}.", None, *values
            )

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
            yield f"Rows count in proportion to {design.weights.strip('()')}."
        if self.penalised:
            yield "The penalty pulls the coefficients towards zero, so they have no intervals."
        elif self.fit.solution.rss:
            yield f"The standard errors behind the intervals are {self.fit.covariance.label}."


def _normal_statistics(fit: LinearFit | NormalFit) -> dict[str, float]:
    if isinstance(fit, LinearFit):
        return fit.statistics()
    first, effects = int(fit.design.intercept), fit.solution.effects
    explained = float(effects[first:] @ effects[first:])
    return {
        "r_squared": explained / (explained + (fit.solution.rss or math.nan)),
        "p_value": fit.covariance.test(np.eye(len(effects))[:, first:], effects[first:]).p_value,
        "sigma": fit.sigma,
    }
