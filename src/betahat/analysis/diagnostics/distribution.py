"""Whether the errors have one spread, and the shape of the normal distribution."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from betahat.analysis.diagnostics import remedies
from betahat.analysis.diagnostics.evidence import Evidence, explained, explained_in_turn
from betahat.analysis.diagnostics.extreme_rows import ExtremeRow
from betahat.analysis.diagnostics.verdict import CAUTION, OK, Check, Remedy, Test, clearest
from betahat.analysis.wording.names import response_name
from betahat.numerics.block import Array
from betahat.numerics.shapiro import shapiro_wilk

_SPREADS, _SHAPES = (0.1, 0.3), (0.5, 1)  # the sizes for a caution, and for a violation


def equal_variance(evidence: Evidence) -> Check:
    fit, fitted = evidence.fit, np.append(evidence.direction, 0)
    usual, along, bowed = _variance_tests(evidence)
    # Absorbed or instrumented columns share their squares' ups and downs with the residuals.
    more = [bowed.among(4)] if fit.design.is_plain else []
    test = clearest([usual, along.among(2), *more], usual)
    if (verdict := test.verdict(*_SPREADS)) == OK:
        finding = test.all_clear("that the errors are larger for some rows than for others")
        return Check("equal_variance", OK, finding, test, usual)

    y, cures = response_name(fit.design), list[Remedy]()
    if evidence.is_binary:
        finding = "The errors are larger for some rows, as always with a yes-or-no response."
    elif along.p_value < 0.01:
        grows = _centred(evidence.sums.plain)[-1, :-1] @ fitted > 0
        finding = (
            f"The model's errors {'grow' if grows else 'shrink'} as the prediction of {y} rises."
        )
        cures += remedies.log_response(fit) if grows else ()
    else:
        finding = "The model's errors are larger for some kinds of row than for others."
    allowed_for = fit.require_inference("check()").covariance.meat is not None
    harm = "The intervals and p-values may be wrong."
    if allowed_for:
        harm = "The standard errors allow for this."
        harm += " The range of a single prediction does not." if fit.has_prediction_interval else ""
    else:
        cures.insert(0, remedies.robust(fit))
    return Check(
        "equal_variance", verdict, finding, test, usual, harm, tuple(cures), allowed_for=allowed_for
    )


def _centred(plain: Array) -> Array:
    """About the means, and without the ones."""
    return (plain - np.outer(plain[0], plain[0] / plain[0, 0]))[1:, 1:]


def _variance_tests(evidence: Evidence) -> tuple[Test, Test, Test]:
    """On all the predictors; and, since a spread that follows the fitted values can be lost among
    many predictors, on those alone and with their squares."""
    plain, centred = evidence.sums.plain[1:-1, 1:-1], _centred(evidence.sums.plain)
    gram, cross, total = centred[:-1, :-1], centred[-1, :-1], centred[-1, -1]
    every = explained(gram[:-1, :-1], cross[:-1], plain.diagonal()[:-1])
    mix = np.zeros((1, 2, len(cross)))
    mix[0, 0, :-1], mix[0, 1, -1] = evidence.direction, 1
    sizes = (mix @ plain * mix).sum(axis=2)
    gains, dfs = explained_in_turn(mix @ gram @ mix[0].T, mix @ cross, sizes)
    return (
        _koenker("Breusch-Pagan", *every, total, evidence.n),
        _koenker("Breusch-Pagan on the fitted values", gains[0, 0], dfs[0, 0], total, evidence.n),
        _koenker("White on the fitted values", gains[0, 1], dfs[0, 1], total, evidence.n),
    )


def _koenker(name: str, gain: float, df: int, total: float, n: int) -> Test:
    """From a regression of the squared residuals. The size is the sd of their fitted values, less
    what chance gives, over their mean."""
    if not df or total <= 1e-12 * n:
        return Test(name)
    statistic = n * gain / total
    size = (gain * max(1 - df / max(statistic, df), 0) / n) ** 0.5
    return Test(name, statistic, special.chdtrc(df, statistic), size)


def _shape(powers: Array) -> tuple[float, float]:
    """Skewness and excess kurtosis."""
    m1, m2, m3, m4 = powers[1:] / powers[0]
    variance = max(m2 - m1**2, 1e-100)
    fourth = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
    return (m3 - 3 * m1 * m2 + 2 * m1**3) / variance**1.5, fourth / variance**2 - 3


def _jarque_bera(powers: Array) -> Test:
    """The size is the skewness, or half the excess kurtosis."""
    skew, kurtosis = _shape(powers)
    statistic = powers[0] * (skew**2 + kurtosis**2 / 4) / 6
    size = max(abs(skew), abs(kurtosis) / 2)
    return Test("Jarque-Bera", statistic, special.chdtrc(2, statistic), size)


def _is_normal_without(evidence: Evidence, rows: Sequence[ExtremeRow]) -> bool:
    """Whether these rows stand apart from a bell curve, and are not just the end of a long tail."""
    errors = np.array([row.weighted for row in rows]) / evidence.unit
    test = _jarque_bera(evidence.sums.powers - np.power.outer(errors, np.arange(5)).sum(axis=0))
    return test.p_value > 0.01 or test.size < _SHAPES[0]


def normality(evidence: Evidence, far: Sequence[ExtremeRow]) -> Check:
    """`far` are the rows that the check of outliers names."""
    fit, test = evidence.fit, _jarque_bera(evidence.sums.powers)
    if evidence.whole is not None:
        test = Test("Shapiro-Wilk", *shapiro_wilk(evidence.whole.weighted), test.size)
    if (verdict := test.verdict(*_SHAPES)) == OK:
        return Check(
            "normality", OK, test.all_clear("that the errors stray from a bell curve"), test
        )
    harm = "The range given for a single prediction may be wrong"
    harm += ", and so may the p-values." if fit.nobs < 100 else "."
    if evidence.is_binary:
        finding = "The errors of a yes-or-no response never follow a bell curve."
        harm = "The model gives shares of rows, and no range for a single row."
        return Check("normality", CAUTION, finding, test, harm=harm, allowed_for=True)
    if far and _is_normal_without(evidence, far):
        which = "the outlier" if len(far) == 1 else "the outliers"
        finding = f"The errors follow a bell curve, apart from {which}."
        return Check("normality", CAUTION, finding, test, harm=harm, allowed_for=True)
    (skew, kurtosis), cures = _shape(evidence.sums.powers), remedies.lad(fit)
    if abs(skew) >= max(_SHAPES[0], abs(kurtosis) ** 0.5 / 2):
        side = "above" if skew > 0 else "below"
        finding = f"The model's errors are lopsided, with a long tail of rows {side} their"
        finding += f" predictions (skewness {skew:.2g})."
        cures = (*remedies.log_response(fit), *cures) if skew > 0 else cures
    elif kurtosis > 0:
        finding = (
            f"Large errors are commoner than in a bell curve (excess kurtosis {kurtosis:.2g})."
        )
    else:
        finding = "The errors are flatter than a bell curve, as with ratings or two mixed groups."
        cures = ()
    return Check("normality", verdict, finding, test, harm=harm, remedies=cures)
