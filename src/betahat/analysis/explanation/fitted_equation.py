"""A fit's equation, and what its intercept means."""

import math
import re
from collections.abc import Iterator

import numpy as np

from betahat.analysis.explanation.identification import NUMBERS, unidentified
from betahat.analysis.explanation.inputs import Input, Inputs, as_column, spoken
from betahat.analysis.explanation.response import Response
from betahat.analysis.explanation.sentences import Sentence, Tag
from betahat.analysis.wording.names import (
    absorbed_names,
    column_parts,
    expression,
    modelled,
    response_name,
    term_name,
)
from betahat.analysis.wording.numbers import rounded, written_out
from betahat.data.sources.kinds import DATE
from betahat.errors import count, listing
from betahat.formula.chunk import variable_value
from betahat.formula.design import INTERCEPT
from betahat.formula.functions import width
from betahat.formula.meaning import centres
from betahat.models.fit import Fit
from betahat.numerics.block import Array, Block

MOST_PARTS = 50


def _coefficients(fit: Fit) -> Array:
    """By Z's columns, with zero for what is aliased or only rounding error."""
    values = np.nan_to_num(fit.predictor.estimates)
    if fit.inference:
        size = fit.inference.whitening.root.size
        values[abs(values) * size < 1e-15 * size[-1]] = 0
    return values


def equation(fit: Fit) -> Iterator[Sentence]:
    design, (low, high), values = fit.design, fit.ranges, _coefficients(fit)
    # Far from zero, the intercept and a slope nearly cancel, and need more digits.
    far = np.max(abs(low)[high > low] / (high - low)[high > low], initial=1)
    digits = min(4 + int(math.log10(far)), 15)
    parts = [(values[0], "")] if values[0] else []
    for term in (term for term in design.terms if values[term.start : term.stop].any()):
        for value, pieces in zip(values[term.start :], column_parts(design, term)):
            numbers = "".join(f" × {_bracketed(name)}" for name, level in pieces if level is None)
            levels = listing(f"{name} is {spoken(level)}" for name, level in pieces if level)
            if value:
                parts.append((value, f"{numbers} (if {levels})" if levels else numbers))
    texts = [
        f"{'−' if v < 0 else '+'} {written_out(abs(v), digits)}{s}" for v, s in parts[:MOST_PARTS]
    ]
    if len(parts) > MOST_PARTS:
        texts.append(f"+ {count(len(parts) - MOST_PARTS, 'more term')}")
    texts += (f"+ {expression(design.nodes[offset].args[0])}" for offset in design.offsets)
    texts += (f"+ the effect of {name}" for name in absorbed_names(design))
    right = " ".join(texts) or "0"
    right = "−" + right[2:] if right[0] == "−" else right.removeprefix("+ ")
    left = response_name(design)
    left = f"share ({left})" if re.search(" [=≠<>≤≥] ", left) else left
    yield Sentence(Tag.EQUATION, f"Predicted {left} = {right}")
    if dates := [name for name in design.plain_columns.values() if design.kinds[name] == DATE]:
        text = f"For {listing(dates)}, put in the number of days since 1 January 1970."
        yield Sentence(Tag.KEY, text)
    nodes = (design.nodes[label] for label in design.variables if label not in design.levels)
    if any(width(node) > 1 and "raw" not in node.words for node in nodes):
        text = "The parts of a curve are worked out by the model, and mean nothing one by one."
        yield Sentence(Tag.KEY, text)
    if unidentified(fit):
        text = "Because some predictors determine others, other equations fit just as well."
        yield Sentence(Tag.KEY, text)


def _bracketed(name: str) -> str:
    return f"({name})" if " + " in name or " − " in name else name


def intercept(inputs: Inputs, y: Response) -> Sentence:
    fit, design = inputs.fit, inputs.design
    if not design.intercept:
        how = f"the model takes {modelled(design)} to be 0 where every term is 0"
        for term in (term for term in design.terms if term.full == (term.label,)):
            how = f"each level of {term_name(design, term)} has a starting value of its own"
        if fit.absorbed:
            how = f"each {listing(absorbed_names(design))} has a level of its own"
        return Sentence(Tag.INTERCEPT, f"There is no intercept: {how}.")
    own, limits = float(_coefficients(fit)[0]), [math.nan, math.nan]
    if fit.inference and not fit.is_exact:
        limits = list(fit.estimates_table(y.level)[NUMBERS].fill_null(math.nan).row(0)[1:])
    values = y.value([own, *limits])
    zeros = [_zero(inputs, one) for one in inputs.every]
    bare = (t for t in design.terms if all(v in design.levels for v in t.variables))
    origin = np.eye(1, len(design.names) + 1) - fit.predictor.center
    if (
        None in zeros
        or any(len(term.full) == len(term.variables) for term in bare)
        or fit.predictor.undetermined(Block(origin, np.arange(origin.size)))[0]
        or (y.is_share and not 0 <= values[0] <= 100)
    ):
        text = f"The intercept, {rounded(own)}, only sets the overall level of the predictions."
        return Sentence(Tag.INTERCEPT, text, INTERCEPT)
    if y.is_share:
        values = np.clip(values, 0, 100).tolist()
    places = [zero for zero in zeros if zero]
    where = f" where {listing(words for words, _ in places)}" if places else ""
    if len(places) > 6:
        where = " where every number is 0"
        where += " and every group is the reference one" if design.levels else ""
    start = "The intercept is" if values[0] == own else f"The intercept, {rounded(own)}, gives"
    text = f"{start} {y.subject}{where}: {y.say_value(values)}."
    if outside := [words for words, is_beyond in places if is_beyond]:
        text += f" There is no row where {outside[0]}, so that means little on its own."
    return Sentence(Tag.INTERCEPT, text, INTERCEPT, values[0], values[1], values[2])


def _zero(inputs: Inputs, one: Input) -> tuple[str, bool] | None:
    """Where an input adds nothing to the intercept, and whether that is outside the data."""
    design, name, labels = inputs.design, inputs.name(one), inputs.labels(one)
    first = inputs.choices(one)[:1] if inputs.levels(one) else []
    if one.whole and first:
        return f"{name} is {first[0][1]}", False
    if one.whole:
        return f"{name} is 0", not inputs.numbers(one).min() <= 0 <= inputs.numbers(one).max()
    if any(design.nodes[label].names()[1:] for label in labels):
        return None
    middles = [at for label in labels for at in centres(design.nodes[label], design)]
    for at, words in first or [(at, inputs.say(name, at)) for at in (0.0, 1.0, *middles)]:
        with np.errstate(all="ignore"):
            if any(variable_value(design, v, {name: as_column([at])}, 1).any() for v in labels):
                continue
        low, high = (at, at) if first else inputs.fit.range_of(name)
        return f"{name} is {words}", not low <= at <= high
    return None
