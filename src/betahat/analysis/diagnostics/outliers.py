"""Whether some rows lie far from the fit, or move it much on their own."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from betahat.analysis.diagnostics import remedies
from betahat.analysis.diagnostics.evidence import Evidence
from betahat.analysis.diagnostics.extreme_rows import ExtremeRow, spare_rows
from betahat.analysis.diagnostics.verdict import CAUTION, CLEAR, OK, VIOLATED, Check, NamedRow, Test
from betahat.analysis.wording.names import coefficient_names
from betahat.analysis.wording.numbers import rounded, with_interval
from betahat.data.sources.kinds import NUMBER
from betahat.errors import count, listing
from betahat.formula.response import response_scale
from betahat.models.fit import Fit

_NOTICED = 3  # standard deviations, from which a row is named whatever the verdict


def far_rows(evidence: Evidence) -> list[ExtremeRow]:
    """The first few that fail Bonferroni's test. A rare yes among noes is no outlier."""
    extreme = evidence.sums.extreme
    return [] if evidence.is_binary else extreme.largest("student")[: extreme.far]


def outliers(evidence: Evidence) -> Check:
    fit, extreme, far = evidence.fit, evidence.sums.extreme, far_rows(evidence)
    furthest = extreme.largest("student")[0]
    usual = Test("Bonferroni outlier", furthest.student, _p(evidence, furthest)).among(evidence.n)
    heavy = {row: test for row in extreme.rows if (test := _dominance(evidence, row))}
    moving = [row for row in extreme.largest("shift") if row.shift > 1]
    noticed = [furthest] if abs(furthest.student) > _NOTICED else []
    every = list(dict.fromkeys([*far, *heavy, *moving, *noticed]))
    names = fit.require_rows("check()").names([row.place for row in every]) if every else []
    named = {row: NamedRow(row.place, *name) for row, name in zip(every, names)}
    rows, is_rare = tuple(named.values()), usual.p_value < 0.05 and not evidence.is_binary

    said = [] if every else ["No row is far from the fit."]
    if far:
        said = _distances(fit, far, named, extreme.far)
    elif noticed:
        said = [
            f"The furthest row from the fit is {named[furthest].phrase}, {_deviations(furthest)}.",
            f"In {count(fit.nobs, 'row')}, that {'seldom happens' if is_rare else 'can happen'} "
            "by chance.",
        ]
    shifts = _shifts(fit, list(dict.fromkeys([*heavy, *moving])), named, extreme.moving)
    # What calls for the warning comes first.
    said = [*shifts, *said] if heavy and not far else [*said, *shifts]
    if not far and not heavy:
        if remark := bool(moving) or (is_rare and bool(noticed)):
            said.append("This is not enough for a warning, but it is worth a look.")
        return Check("outliers", OK, " ".join(said), usual, rows=rows, remark=remark)

    harm = "The results may depend too much on a special case."
    suspects = [row for row in dict.fromkeys([*far, *heavy]) if row.shift < math.inf]
    if extreme.far > len(far) > 0:
        harm, suspects = "They are too many to be put down to a few mistakes.", []
    cures = [remedies.exclude(fit, [named[row] for row in suspects])] if suspects else []
    cures += remedies.lad(fit) if far else ()
    verdict = VIOLATED if far and (usual.p_value < 1e-4 or heavy) else CAUTION
    test = usual if far else next(iter(heavy.values()))
    return Check(
        "outliers", verdict, " ".join(said), test, usual, harm, tuple(cures), rows, headline=said[0]
    )


def _p(evidence: Evidence, row: ExtremeRow) -> float:
    return 2 * float(special.stdtr(spare_rows(evidence.fit) - 1, -abs(row.student)))


def _dominance(evidence: Evidence, row: ExtremeRow) -> Test | None:
    """Cook's rule, that leaving the row out moves the fit beyond its 50% confidence region, often
    holds by chance on few rows. So the row must also be surprising, or hold nearly all the say."""
    n, rank = evidence.n, max(evidence.rank, 1)
    if row.shift == math.inf:
        return Test("leverage", 1.0)
    if row.cooks_d <= 0.5 or row.cooks_d <= special.fdtri(rank, n - rank, 0.5):
        return None
    # Bonferroni's allowance, shared among the rows by their leverage.
    test = Test("Cook's distance", row.cooks_d, _p(evidence, row)).among(rank / row.hat)
    if test.p_value < CLEAR:
        return test
    odds, usual_odds = row.hat / (1 - row.hat), rank / (n - rank)
    if n >= 5 * rank and odds > max(4, 200 * usual_odds):
        return Test("leverage", row.hat)
    return None


def _deviations(row: ExtremeRow) -> str:
    size = "over 100" if abs(row.student) > 100 else f"{abs(row.student):.1f}"
    return f"{size} standard deviations {'above' if row.student > 0 else 'below'} it"


def _distances(
    fit: Fit, far: Sequence[ExtremeRow], named: Mapping[ExtremeRow, NamedRow], total: int
) -> list[str]:
    row, scale = far[0], response_scale(fit.design)
    if total > 1:
        rows = listing(named[row].phrase for row in far)
        start = "rows are far from the fit" + (":" if total == len(far) else ", most of all")
        said = [f"{total:,} {start} {rows}.", f"The first is {_deviations(row)}."]
    else:
        said = [f"One row is far from the fit: {named[row].phrase}, {_deviations(row)}."]
    if scale.complete and fit.design.kinds[scale.inner.text] == NUMBER:
        values = scale.undo(np.array([row.observed, row.observed - row.resid / (1 - row.hat)]))
        if np.isfinite(values).all():
            actual, expected = with_interval(values.tolist())
            if (typed := rounded(values[0], 9)) == rounded(values[0], 14):
                actual = typed  # in full, so that it can be looked up
            name = scale.inner.text
            said.append(
                f"Its value of {name} is {actual}, where the other rows suggest {expected}."
            )
    return said


def _shifts(
    fit: Fit, rows: Sequence[ExtremeRow], named: Mapping[ExtremeRow, NamedRow], total: int
) -> list[str]:
    said, names = [], coefficient_names(fit, against=False) if rows else {}
    for row in rows:
        what = "the intercept"
        if row.column:
            what = f"the coefficient of {names[fit.design.names[row.column]]}"
        if row.shift == math.inf:
            said.append(f"Without {named[row].phrase}, {what} could not be estimated at all.")
        elif row.shift > 1:
            size = "over 100" if row.shift > 100 else rounded(row.shift, 2)
            size = "just over one standard error" if size == "1" else f"{size} standard errors"
            said.append(f"On its own, {named[row].phrase} moves {what} by {size}.")
        else:
            said.append(f"On its own, {named[row].phrase} moves the whole fit a long way.")
    if (more := total - sum(row.shift > 1 for row in rows)) > 0:
        said.append(f"Coefficients move by over a standard error for {count(more, 'more row')}.")
    return said
