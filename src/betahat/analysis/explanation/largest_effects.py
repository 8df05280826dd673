"""The few predictors that matter most, each between a low and a high value of its own."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from betahat.analysis.explanation.comparisons import Comparison, contrasts, rows_at, step
from betahat.analysis.explanation.effects import MOST_INPUTS, sorted_inputs
from betahat.analysis.explanation.identification import estimated, is_testable, joint_p
from betahat.analysis.explanation.inputs import Choices, Input, Inputs
from betahat.analysis.explanation.response import Response
from betahat.analysis.explanation.sentences import Sentence, Tag
from betahat.analysis.wording.numbers import with_interval
from betahat.data.sources.kinds import DATE
from betahat.errors import listing
from betahat.formula.meaning import unwrapped

_MOST_TOLD = 3
_FEW_TESTS = 10  # past which a link must be clear by Bonferroni's rule
_FEW_LEVELS, _MOST_LEVELS = 20, 200
_PREPOSITIONS = {"year": "in", "quarter": "in", "month": "in", "weekday": "on"}


class _Gap(NamedTuple):
    one: Input
    compared: Comparison
    values: list[float]  # the estimate and its limits, on the model's scale
    turns: bool  # between the low and the high value of a number


class _Links(NamedTuple):
    clear: list[Input]
    unclear: list[Input]
    unknown: list[Input]  # not identified, or with no test
    tested: int = 1  # how many Bonferroni's rule allows for
    overall: bool = True  # whether all of them together have a clear link


def largest_effects(inputs: Inputs, y: Response) -> Iterator[Sentence]:
    design, links = inputs.design, _links(inputs, y)
    # A model with instruments is for those predictors, so they are told whatever their size.
    asked = [
        k for k, terms in inputs.terms.items() if any(t.label in design.instrumented for t in terms)
    ]
    gaps = [gap for one in asked or links.clear if (gap := _gap(inputs, y, one))]
    gaps.sort(key=lambda gap: -abs(gap.values[0]))
    for rank, gap in enumerate(told := gaps[:_MOST_TOLD]):
        name, start = inputs.name(gap.one), ""
        if len(inputs.terms) > 1 and not asked:
            start = f"Next comes {name}. " if rank else f"The strongest link is with {name}. "
        if len(inputs.terms) > 1 and not rank:
            start += f"Other things being equal, {y.subject}"
        else:
            start += y.subject[0].upper() + y.subject[1:]
        yield _sentence(inputs, y, gap, start)
    by_size = [*dict.fromkeys([*(gap.one for gap in gaps), *links.clear])]
    if smaller := [inputs.name(one) for one in by_size[len(told) :] if one in links.clear]:
        start = "There is also a clear link with" if told else "There is a clear link with"
        start = start if is_testable(inputs.fit) else "The model also uses"
        which = listing(smaller, 6)
        if len(smaller) > 6 and len(inputs.terms) > MOST_INPUTS:  # not all were counted
            which = listing([*smaller[:6], "others"])
        yield Sentence(Tag.SMALLER, f"{start} {which}.")
    if links.unclear and len(inputs.terms) > 1 and (links.clear or links.overall):
        yield Sentence(Tag.UNCLEAR, _unclear(inputs, links))
    if links.unknown:
        which = listing(map(inputs.name, links.unknown), 6)
        yield Sentence(Tag.UNCLEAR, f"These rows cannot show a separate effect for {which}.")


def _links(inputs: Inputs, y: Response) -> _Links:
    fit, (used, _, unknown) = inputs.fit, sorted_inputs(inputs)
    likeliest = _likeliest(inputs, used)
    if not is_testable(fit):  # any limits that it has are all that there is to go by
        gaps = filter(None, (_gap(inputs, y, one) for one in likeliest if fit.inference))
        unclear = [gap.one for gap in gaps if not gap.values[0] or math.prod(gap.values[1:]) <= 0]
        return _Links([one for one in likeliest if one not in unclear], unclear, unknown)
    overall = fit.require_inference("explain()").overall_test.p_value
    is_doubted = overall >= 1 - y.level
    tested = max(len(used), 1) if len(used) > _FEW_TESTS or is_doubted else 1
    p = {one: joint_p(fit, inputs.terms[one], inputs.labels(one)) * tested for one in likeliest}
    return _Links(
        [one for one in p if p[one] < 1 - y.level],
        [one for one in p if p[one] >= 1 - y.level],
        [*unknown, *(one for one in p if math.isnan(p[one]))],
        tested,
        not is_doubted,
    )


def _unclear(inputs: Inputs, links: _Links) -> str:
    text = "No one predictor has a clear link of its own, given the others"
    if links.clear:
        which = listing(map(inputs.name, links.unclear))
        if links.tested > MOST_INPUTS:
            which = "most of the rest"
        elif len(links.unclear) > 6:
            which = f"the remaining {len(links.unclear)}"
        text = f"Given the other predictors, the model finds no clear link with {which}"
    return (
        f"{text}, allowing for the {links.tested:,} tests made." if links.tested > 1 else f"{text}."
    )


def _likeliest(inputs: Inputs, used: Sequence[Input]) -> list[Input]:
    """Of very many inputs, those whose columns move the fit most."""
    if len(used) <= MOST_INPUTS:
        return list(used)
    sizes, sds = abs(inputs.fit.predictor.slopes), inputs.fit.column_sds()
    sizes[1:-1] *= 1 if sds is None else sds
    moves = {one: sum(sizes[t.start : t.stop].sum() for t in inputs.terms[one]) for one in used}
    return sorted(used, key=lambda one: -moves[one])[:MOST_INPUTS]


def _values(inputs: Inputs, one: Input) -> Choices:
    """A number's marks; or levels, by name, so that it does not matter which is the reference."""
    if not inputs.levels(one):
        return list(dict.fromkeys(inputs.marks(one)))
    levels = sorted(inputs.choices(one), key=lambda choice: choice[1])
    return levels[:: math.ceil(len(levels) / _MOST_LEVELS)]


def _gap(inputs: Inputs, y: Response, one: Input) -> _Gap | None:
    """Between the values with the least and the greatest prediction. Of many levels, a tenth at
    each end are passed over, as they are for a number."""
    values, is_number = _values(inputs, one), not inputs.levels(one)
    rows = rows_at(inputs, one, [{one: value} for value, _ in values])
    order = np.argsort(rows @ inputs.fit.predictor.slopes + rows[:, -1], kind="stable").tolist()
    skipped = len(order) // 10 if len(order) > _FEW_LEVELS else 0
    low, high = order[skipped], order[-1 - skipped]
    if is_number or len(values) == 2:
        low, high = sorted([low, high])
    found = estimated(inputs.fit, rows[[high]] - rows[[low]], y.level)[0].tolist()
    if low == high or math.isnan(found[0]):
        return None
    (a, start), (b, end) = values[low], values[high]
    words = f"where {inputs.name(one)} is {end} rather than {start}"
    if when := _preposition(inputs, one):
        words = f"{when} {end} than {when} {start}"
    turns = is_number and high - low < len(values) - 1
    return _Gap(one, Comparison(words, {one: a}, {one: b}), found, turns)


def _preposition(inputs: Inputs, one: Input) -> str | None:
    """For a time: 'in Dec than in Feb'."""
    if not one.whole:
        return "on" if inputs.design.kinds[one.key] == DATE else None
    node = unwrapped(inputs.design.nodes[one.key])
    return _PREPOSITIONS.get(node.text) if node.kind == "call" else None


def _sentence(inputs: Inputs, y: Response, gap: _Gap, start: str) -> Sentence:
    one, name, change = gap.one, inputs.name(gap.one), y.change(gap.values)
    said = [f"{start} is {y.say_change(change, gap.compared.words)}."]
    if natural := step(inputs, one):
        slope = estimated(inputs.fit, contrasts(inputs, one, [natural]), y.level)[0, 0]
        said.append(f"That is {y.say_change(y.change([slope]), natural.per)}.")
    if y.bent and inputs.sample:
        observed = inputs.sample["observed"]
        ends = np.median(observed) + np.array([-0.5, 0.5]) * gap.values[0]
        if observed.min() <= ends.min() and ends.max() <= observed.max():
            before, after = with_interval(y.bent.undo(ends).tolist())
            said.append(
                f"Around the middle, that gap takes {y.bent.inner.text} from {before} to {after}."
            )
    if gap.turns:
        said.append("The link is curved, and goes the other way over part of the range.")
    if partners := inputs.partners(one):
        said.append(_dependence(inputs, y, gap, partners))
    return Sentence(Tag.LARGEST, " ".join(said), None, change[0], change[1], change[2], name)


def _dependence(inputs: Inputs, y: Response, gap: _Gap, partners: Sequence[Input]) -> str:
    """How the gap varies with the partner that moves it most."""
    ranges = []
    for other in partners[:_FEW_TESTS]:
        choices = _values(inputs, other)
        start, end = gap.compared.start, gap.compared.end
        at = [Comparison("", {**start, other: v}, {**end, other: v}) for v, _ in choices]
        sizes = estimated(inputs.fit, contrasts(inputs, gap.one, at), y.level)[:, 0]
        if np.isfinite(sizes).all():
            ends = [(float(sizes[j]), choices[j][1]) for j in (sizes.argmin(), sizes.argmax())]
            ranges.append((np.ptp(sizes), other, ends))
    if not ranges or not max(ranges)[0]:
        return f"It is an average over {listing(map(inputs.name, partners))}."
    _, other, ends = max(ranges)
    name = inputs.name(other)
    if _interaction_p(inputs, gap.one, other) >= 1 - y.level:
        return f"There is no clear sign that the gap varies with {name}."
    first, last = (y.say_change(y.change([size]), f"when {name} is {at}") for size, at in ends)
    return f"The gap varies with {name}, from {first} to {last}."


def _interaction_p(inputs: Inputs, one: Input, other: Input) -> float:
    """NaN where there is no test."""
    shared = [t for t in inputs.terms[one] if t.variables[1:] and t in inputs.terms.get(other, ())]
    if not shared or not is_testable(inputs.fit):
        return math.nan
    return joint_p(inputs.fit, shared, [*inputs.labels(one), *inputs.labels(other)])
