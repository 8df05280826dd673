"""The sentences about a fit's coefficients: its equation, each effect, and an example."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from betahat.analysis.explanation.comparisons import Input, Inputs
from betahat.analysis.explanation.wording import (
    EFFECT,
    EXAMPLE,
    NUMBERS,
    Response,
    Sentence,
    chance,
    modelled,
    response_name,
    rounded,
    term_name,
)
from betahat.analysis.inference.contrasts import estimates
from betahat.data.kinds import DATE
from betahat.errors import BetahatError, count, listing
from betahat.formula.design import INTERCEPT
from betahat.numerics.block import Array, Block

MOST_TERMS = 50  # that get sentences, or a place in the equation


class Meanings:
    def __init__(self, inputs: Inputs, y: Response, level: float) -> None:
        fit = inputs.fit
        self.fit, self.design, self.inputs, self.y, self.level = fit, fit.design, inputs, y, level
        self.penalised, self.exact = fit.penalty_path is not None, fit.is_exact
        # An estimate and its limits for each column of [1, X, offset].
        self.known = np.full((len(self.design.names) + 1, 3), np.nan)
        columns = self.design.columns
        self.known[columns, 0] = fit.by_term(fit.predictor.estimates)
        if fit.inference:
            if not self.exact:  # its intervals have no width
                limits = fit.estimates_table(level)[: len(columns)]["conf_low", "conf_high"]
                self.known[columns, 1:] = limits.to_numpy()
            size = fit.inference.whitening.root.size  # what is only rounding error reads as zero
            self.known[abs(self.known[:, 0]) * size < 1e-15 * size[-1], 0] = 0

    def equation(self) -> Iterator[str]:
        design, (low, high) = self.design, self.fit.ranges
        # Far from zero, the intercept and a slope nearly cancel, and need more digits.
        far = np.max(abs(low)[high > low] / (high - low)[high > low], initial=1)
        parts = []
        for name, value in zip(design.names, self.known[:, 0].tolist()):
            if value and value == value:
                shown = term_name(self.fit, name)
                size = rounded(abs(value), min(4 + int(math.log10(far)), 15))
                part = size if name == INTERCEPT else f"{size} × {shown}"
                parts.append(f"− {part}" if value < 0 else f"+ {part}")
        if len(parts) > MOST_TERMS:
            parts[MOST_TERMS:] = [f"+ {count(len(parts) - MOST_TERMS, 'more term')}"]
        parts += (f"+ {term_name(self.fit, offset)}" for offset in design.offsets)
        right = " ".join(parts) or "0"
        right = "−" + right[2:] if right[0] == "−" else right.removeprefix("+ ")
        yield f"Predicted {response_name(design)} = {right}"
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
        offsets = [term_name(self.fit, offset) for offset in self.design.offsets]
        for group, text in (
            (used[MOST_TERMS:], "tidy() has the coefficients of {}."),
            (zero, "The penalty leaves out {}. What is left out may still be related, through "
                "the predictors that were kept or more weakly."),
            (aliased, "There is no coefficient for {}: the other terms determine it (aliased)."),
            (offsets, "{} is added as it is, with no coefficient to estimate."),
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
            shapes = listing(term_name(self.fit, label) for label in labels)
            text = f"{name} enters as {shapes}, which is best read between two values."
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
            if np.count_nonzero(row) == 1 and self.undetermined(row):
                text += " This includes the part of an aliased term, which moves with it."
            yield Sentence(EFFECT, text, name, *change)
        if partners and len(rows) == 2 and self.testable and not more:
            p = estimates(self.fit, [""], rows[1:] - rows[:1], self.level)["p_value"][0]
            if p is not None and readings[0].partners != readings[1].partners:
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
        return self.fit.inference is not None and self.fit.inference.covariance.has_new_tests

    def undetermined(self, row: Array) -> bool:
        """Whether aliasing leaves open a row of [1, X, 0], or a change in one."""
        if not self.fit.predictor.has_aliased:
            return False
        root = self.fit.require_inference("explain()").whitening.root
        if row[0]:
            row = row - root.center
        else:  # as large as the changes in the data
            row = np.sign(row) * (root.spread @ (row != 0)) / root.weight**0.5
        return bool(self.fit.predictor.undetermined(Block(row[None], np.arange(len(row))))[0])

    def estimate(self, rows: Array, alone: bool) -> Array:
        """Each contrast's estimate and limits."""
        found = np.full((len(rows), 3), np.nan)
        if self.testable:
            found[:] = estimates(self.fit, [""] * len(rows), rows, self.level)[NUMBERS].to_numpy()
        if self.exact:
            found[:, 1:] = np.nan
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
            how = f"{modelled(design)} is taken to be 0 where every term is 0"
            for term in (term for term in design.terms if term.full == (term.label,)):
                name = term_name(self.fit, term.label)
                how = f"each coefficient of {name} is the starting value for its level"
            yield Sentence(EFFECT, f"There is no intercept: {how}.")
            return
        values = y.value(self.known[0].tolist())
        start = f"The intercept, {rounded(self.known[0, 0])},"
        zeros = [self.inputs.zero(one) for one in self.inputs.every]
        bare = (t for t in design.terms if all(v in design.levels for v in t.variables))
        if (
            None in zeros
            or any(len(term.full) == len(term.variables) for term in bare)
            or self.undetermined(np.eye(1, len(self.known))[0])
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
        single = fit.has_prediction_interval
        options: dict[str, Any] = {
            "interval": "prediction" if single else "confidence",
            "level": self.level,
        }
        if not 0 < len(design.predictors) <= 10 * MOST_TERMS:
            return
        try:
            table = fit.predict(
                self.inputs.grid({}), **{} if self.penalised or self.exact else options
            )
        except BetahatError:  # the typical values make a level that the fit has not seen
            return
        values = y.value(table.drop("outside_range").to_numpy()[0].tolist())
        where = "each number is at a middle value"
        if design.levels:
            where += " and each factor at its reference level"
        if len(design.predictors) <= 6:
            where = listing(
                f"{name} is {self.inputs.typical(name)[1]}" for name in design.predictors
            )
        if values[0] == values[0]:
            said = y.say_value(values, "range for one such row" if single else "interval")
            yield Sentence(
                EXAMPLE, f"Where {where}, the model gives {y.subject} as {said}.", None, *values
            )
