"""Whether the model misses a curve, in one predictor or in its fitted values; or an intercept."""

from collections.abc import Sequence
from operator import add
from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.analysis.diagnostics import remedies
from betahat.analysis.diagnostics.evidence import Evidence, explained
from betahat.analysis.diagnostics.partial_residuals import families
from betahat.analysis.diagnostics.verdict import CLEAR, NO_TEST, OK, Check, Remedy, Test, clearest
from betahat.analysis.wording.names import response_name, variable_name
from betahat.errors import listing
from betahat.formula.design import Design, Term
from betahat.models.row_values import RowStatistics
from betahat.numerics.block import Array

_SHARES = 0.01, 0.05  # of the residual variance, for a caution and for a violation
_FITTED = -1
_MOST_NAMED = 3


class _Curve(NamedTuple):
    place: int  # among the evidence's curves
    powers: int  # 1 for a square, 2 for a square and a cube
    test: Test
    tests: float  # that its p-value must allow for

    @property
    def judged(self) -> Test:
        return self.test.among(self.tests)


def linearity(evidence: Evidence, is_uneven: bool) -> Check:
    """`is_uneven` errors can pass for a curve, so then a robust test must agree."""
    fit, reset = evidence.fit, evidence.f_test("RESET", _FITTED, 2)
    curves = sorted(_curves(evidence, reset), key=lambda curve: curve.judged.p_value)
    if not curves and np.isnan(evidence.f_tests[: len(evidence.terms), :, 1]).all():
        return Check("linearity", OK, "The model leaves no room for a curve.", reset)
    found = [curve for curve in curves if curve.judged.verdict(*_SHARES) != OK]
    if found and is_uneven:
        confirmed = _confirmed(evidence, found[: 2 * _MOST_NAMED + 1])
        curves = confirmed + [curve for curve in curves if curve not in found]
        found = [curve for curve in confirmed if curve.judged.verdict(*_SHARES) != OK]
    if not found:
        test = clearest([curve.judged for curve in curves], reset)
        return Check(
            "linearity", OK, test.all_clear("of a curve that the model misses"), test, reset
        )

    # A curve in the fitted values is put down to a predictor, if one shows it.
    own = [c for c in found if c.place != _FITTED]
    own = own or [c for c in curves if c.place != _FITTED and c.test.p_value < CLEAR][:1]
    terms = list(dict.fromkeys(evidence.terms[curve.place] for curve in own))[:_MOST_NAMED]
    test, y, cures = found[0].judged, response_name(fit.design), list[Remedy]()
    if terms:
        first, *others = (_name(fit.design, term) for term in terms)
        finding = f"The link between {first} and {y} bends in a way that the model misses."
        if others:
            finding += f" A bend also shows in {listing(others)}."
        family = families(fit.design)[terms[0].label]
        if _levels_off(evidence, own[0].place):
            cures += remedies.log_predictor(fit, terms[0])
        cures.append(remedies.curve(fit, family, first, _degree(evidence, own[0].place)))
    else:
        finding = "The model misses a pattern in the data, though not a curve in any one predictor."
        if fit.design.predictors[1:]:
            finding += " One predictor's effect may depend on another's."
    if reset.p_value < 0.05 and evidence.sums.added.residual[_FITTED, 0] > 0:  # it bends upwards
        cures += remedies.log_response(fit)
    cures += () if terms else remedies.interaction(fit)
    return Check(
        "linearity",
        test.verdict(*_SHARES),
        finding,
        test,
        reset,
        "Predictions are too high in some ranges and too low in others.",
        tuple(cures),
        terms=tuple(term.label for term in terms),
    )


def _degree(evidence: Evidence, place: int) -> int:
    """3 where the cube adds clearly to the square."""
    square, cubic = evidence.f_tests[place, :, 2]
    left = evidence.n - evidence.rank - 2
    statistic = (cubic - square) * left / max(1 - cubic, 1e-9)
    return 3 if special.fdtrc(1, left, statistic) < CLEAR else 2


def _levels_off(evidence: Evidence, place: int) -> bool:
    slope = evidence.fit.predictor.slopes[evidence.terms[place].start]
    return bool(slope * evidence.sums.added.residual[place, 0] < 0)


def _name(design: Design, term: Term) -> str:
    node, family = design.nodes[term.label], families(design)[term.label]
    is_curved = len(family) > 1 or term.stop - term.start > 1
    return listing(node.names()) if is_curved else variable_name(design, node)


def _curves(evidence: Evidence, reset: Test) -> list[_Curve]:
    """RESET is one test. The squares share half the chance of a false alarm that it has, and
    the cubics a quarter."""
    design, found = evidence.fit.design, []
    for powers, kind in enumerate(("square", "cubic"), 1):
        p = evidence.f_tests[: len(evidence.terms), powers - 1, 1]
        tests = int(np.count_nonzero(p >= 0))
        for j in np.flatnonzero(p < 0.05).tolist():
            name = f"F of a {kind} in {_name(design, evidence.terms[j])}"
            found.append(_Curve(j, powers, evidence.f_test(name, j, powers), 2 * powers * tests))
    return [*found, _Curve(_FITTED, 2, reset, 1)] if reset.exists else found


def _confirmed(evidence: Evidence, curves: Sequence[_Curve]) -> list[_Curve]:
    """Each with the less clear of its own test and Wald's with HC3 errors, from one more pass."""
    basis, unit, whitener, parts = evidence.curves, evidence.unit, evidence.whitener, []
    added = evidence.sums.added
    for curve in curves:
        place, used = curve.place, slice(curve.powers)
        inverse = np.linalg.pinv(evidence.beyond[place, used, used], 1e-11, hermitian=True)
        within = whitener @ (added.design[place, used] @ whitener).T
        parts.append((place, within, inverse, inverse @ added.residual[place, used]))

    def meats(found: RowStatistics) -> Array:
        powers, weights = basis.powers(found), found.chunk.weights_or_ones
        meats = np.zeros((len(parts), 2, 2))
        for meat, (place, within, inverse, slopes) in zip(meats, parts):
            new = powers[place, : len(slopes)].T - found.centred.times(within)
            rest = 1 - found.hat - weights * np.einsum("ij,ij->i", new @ inverse, new)
            errors = (found.resid / unit - new @ slopes) / np.where(rest > 1e-9, rest, np.inf)
            scores = new * (weights * errors)[:, None]
            meat[: len(slopes), : len(slopes)] = scores.T @ scores
        return meats

    confirmed = []
    for curve, meat in zip(curves, evidence.fit.fold_rows("check()", meats, add)):
        cross, meat = added.residual[curve.place], meat[: curve.powers, : curve.powers]
        wald, df = explained(meat, cross[: curve.powers], meat.diagonal())
        p = special.fdtrc(df, evidence.n - evidence.rank - df, wald / df) if df else 0.0
        if p > curve.test.p_value:
            robust = Test(f"{curve.test.name} (HC3)", wald / df, p, curve.test.size)
            curve = curve._replace(test=robust)
        confirmed.append(curve)
    return confirmed


def zero_mean(evidence: Evidence) -> Check:
    fit = evidence.fit
    test = NO_TEST if fit.design.intercept else evidence.f_test("F of an added intercept", -2, 1)
    if not test.exists:
        return Check("zero_mean", OK, "With an intercept, the errors always average zero.")
    if (verdict := test.verdict(*_SHARES)) == OK:
        return Check("zero_mean", OK, test.all_clear("that an intercept is missing"), test)
    return Check(
        "zero_mean",
        verdict,
        "The model is forced through zero, and the data do not go that way.",
        test,
        harm="Its slopes are distorted to make up for that.",
        remedies=(remedies.intercept(fit),),
    )
