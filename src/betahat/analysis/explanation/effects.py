"""The sentences that read each predictor's coefficients, as comparisons in the data's units."""

import math
from collections.abc import Iterator

from betahat.analysis.explanation.comparisons import comparisons, contrasts, step
from betahat.analysis.explanation.identification import estimated, identified_changes, is_testable
from betahat.analysis.explanation.inputs import Input, Inputs
from betahat.analysis.explanation.response import Response
from betahat.analysis.explanation.sentences import Sentence, Tag
from betahat.analysis.inference.contrasts import estimates
from betahat.analysis.wording.names import expression
from betahat.analysis.wording.numbers import chance
from betahat.errors import count, listing

MOST_INPUTS = 50  # that get sentences


def sorted_inputs(inputs: Inputs) -> tuple[list[Input], list[Input], list[Input]]:
    """Those with an effect to read, those that a penalty left out, and those not identified."""
    fit, (used, dropped, unknown) = inputs.fit, (list[Input](), list[Input](), list[Input]())
    slopes = fit.predictor.slopes
    for one, terms in inputs.terms.items():
        if fit.penalty_path and not any(slopes[t.start : t.stop].any() for t in terms):
            dropped.append(one)
        elif fit.predictor.has_aliased and not identified_changes(fit, terms).size:
            unknown.append(one)
        else:
            used.append(one)
    return used, dropped, unknown


def effects(inputs: Inputs, y: Response) -> Iterator[Sentence]:
    used, dropped, unknown = sorted_inputs(inputs)
    if len(inputs.terms) > 1 and used:
        yield Sentence(Tag.READING_NOTE, "Each comparison holds the other predictors fixed.")
    for one in used[:MOST_INPUTS]:
        yield from _effect(inputs, y, one)
    if rest := used[MOST_INPUTS:]:
        text = f"The table of coefficients has the other {count(len(rest), 'predictor')}."
        yield Sentence(Tag.READING_NOTE, text)
    if dropped:
        yield Sentence(
            Tag.READING_NOTE,
            f"The penalty leaves out {listing(map(inputs.name, dropped))}. A predictor that is "
            "left out may still matter a little, or through the ones that were kept.",
        )
    for name in map(inputs.name, unknown[:MOST_INPUTS]):
        text = f"These rows cannot show the effect of {name}, because it never varies on its own."
        yield Sentence(Tag.NOT_IDENTIFIED, text, name)
    for label in inputs.design.offsets:
        name = expression(inputs.design.nodes[label].args[0])
        text = f"The model adds {name} as it is, with no coefficient to estimate."
        yield Sentence(Tag.READING_NOTE, text)


def _effect(inputs: Inputs, y: Response, one: Input) -> Iterator[Sentence]:
    fit, name, partners = inputs.fit, inputs.name(one), inputs.partners(one)
    compared, more = comparisons(inputs, one)
    if partners:
        others = listing(map(inputs.name, partners))
        text = f"The model lets the effect of {name} depend on {others}."
        yield Sentence(Tag.READING_NOTE, text, name)
    elif not inputs.levels(one) and not step(inputs, one):
        text = f"The effect of {name} changes along its range, so it is given between values."
        yield Sentence(Tag.READING_NOTE, text, name)
    if not compared:
        return
    rows, unknown = contrasts(inputs, one, compared), []
    for each, values in zip(compared, estimated(fit, rows, y.level).tolist()):
        if math.isnan(values[0]):
            unknown.append(f"{each.words} and {each.held}" if each.held else each.words)
            continue
        change = y.change(values)
        text = f"Where {each.words}, {y.subject} is {y.say_change(change)}."
        if each.held:
            text = (
                f"When {each.held}, {y.subject} is {y.say_change(change, f'where {each.words}')}."
            )
        yield Sentence(Tag.EFFECT, text, name, change[0], change[1], change[2])
    if unknown:
        text = f"These rows cannot show what happens where {unknown[0]}"
        text += f", nor {count(len(unknown) - 1, 'other such case')}." if unknown[1:] else "."
        yield Sentence(Tag.NOT_IDENTIFIED, text, name)
    elif len(rows) == 2 and compared[0].held != compared[1].held and is_testable(fit):
        p = estimates(fit, [""], rows[1:] - rows[:1], y.level)["p_value"][0]
        if p is not None:
            clear = "is more than chance would explain" if p < 1 - y.level else "could be chance"
            text = f"The gap between those two {clear} ({chance(p)})."
            yield Sentence(Tag.READING_NOTE, text, name)
    if more:
        text = f"Another {count(more, 'comparison')} of {name} could be made in the same way."
        yield Sentence(Tag.READING_NOTE, text, name)
