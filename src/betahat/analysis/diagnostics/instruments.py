"""Whether a fit's instruments are strong, are needed, and agree with each other."""

import math
from collections.abc import Iterator

from betahat.analysis.diagnostics.verdict import CAUTION, OK, VIOLATED, Check, Test
from betahat.analysis.wording.names import coefficient_names, response_name
from betahat.analysis.wording.numbers import rounded
from betahat.errors import listing
from betahat.models.fit import Fit
from betahat.models.instruments import WEAK, Instruments


def instrument_checks(fit: Fit, instruments: Instruments) -> Iterator[Check]:
    names = coefficient_names(fit, against=False)
    instrumented = listing(names[name] for name in instruments.instrumented)
    if not instrumented:  # every one is aliased
        return
    yield _strength(instruments, names)

    found = instruments.tests.endogeneity
    test = Test("Wu-Hausman", found.statistic, found.p_value)
    if not test.exists:
        finding = "These rows cannot show whether the instruments are needed."
    elif test.p_value < 0.05:
        finding = f"The results for {instrumented} differ clearly without the instruments."
    else:
        finding = (
            f"There is no clear sign that instruments are needed for {instrumented}. A fit without "
            "them would be more precise."
        )
    yield Check("endogeneity", OK, finding, test, remark=test.p_value >= 0.05)
    yield _agreement(fit, instruments)


def _strength(instruments: Instruments, names: dict[str, str]) -> Check:
    """With several instrumented terms, each must be predicted apart from the others."""
    first, conditional = instruments.first_stage, instruments.tests.conditional
    weakest = min(
        conditional, key=lambda name: (conditional[name].statistic > 0, conditional[name].statistic)
    )
    test = usual = Test("first-stage F", first[weakest].statistic, first[weakest].p_value)
    if len(first) > 1:
        found = conditional[weakest]
        test = Test("Sanderson-Windmeijer F", found.statistic, found.p_value)
    if math.isnan(test.statistic):
        finding = f"These rows cannot show how well the instruments predict {names[weakest]}."
        return Check("instrument_strength", CAUTION, finding, test, usual)
    figure = f"(F is {rounded(test.statistic)}, and under {WEAK} is weak)"
    if test.statistic >= WEAK:
        finding = f"The instruments predict {listing(map(names.get, first))} well enough {figure}."
        return Check("instrument_strength", OK, finding, test, usual)
    finding = f"The instruments say too little about {names[weakest]} {figure}."
    harm = (
        "Its estimate may be badly biased and its interval too short. Find a stronger instrument."
    )
    return Check("instrument_strength", VIOLATED, finding, test, usual, harm)


def _agreement(fit: Fit, instruments: Instruments) -> Check:
    name, tests = instruments.overidentification_name, instruments.tests
    usual = Test(name, tests.overidentification.statistic, tests.overidentification.p_value)
    # Any clear disagreement matters, whatever its size.
    test = Test(name, tests.corrected.statistic, tests.corrected.p_value)
    if fit.absorbed:
        test = test._replace(name=f"{name}, corrected for the absorbed effects")
    if not test.exists:
        finding = "There is no spare instrument, so the instruments cannot be tested on each other."
        return Check("overidentification", OK, finding, remark=True)
    if (verdict := test.verdict(0, 0)) == OK:
        finding = test.all_clear("that the instruments disagree with each other")
        return Check("overidentification", OK, finding, test, usual)
    y = response_name(fit.design)
    harm = f"At least one may affect {y} in some other way, which would bias the estimates."
    return Check(
        "overidentification",
        verdict,
        "The instruments disagree with each other.",
        test,
        usual,
        harm,
    )
