"""Whether the predictors can be told apart, and whether one of them is only an ID."""

import re

import numpy as np
from scipy import special

from betahat.analysis.diagnostics import remedies
from betahat.analysis.diagnostics.importance import dependences, inflation
from betahat.analysis.diagnostics.row_sample import RowSample
from betahat.analysis.diagnostics.verdict import CAUTION, CLEAR, NO_TEST, OK, VIOLATED, Check, Test
from betahat.analysis.wording.names import term_name
from betahat.analysis.wording.numbers import rounded
from betahat.data.sources.kinds import NUMBER
from betahat.errors import listing
from betahat.formula.design import Design, Term
from betahat.models.fit import Fit

# The last word of a column's name.
_ID_WORDS = {"id", "uid", "key", "code", "zip", "zipcode", "postcode", "rowid", "rownames"}
_NUMBERING_WORDS = {"no", "nr", "num", "number", "serial", "ref", "row"}
_TIME_WORDS = {"t", "time", "trend", "period", "year", "quarter", "month", "week", "day", "hour"}


def collinearity(fit: Fit) -> Check | None:
    """None for a fit that has instruments, and so no VIF, unless a term is aliased."""
    design, terms, solution = (
        fit.design,
        fit.design.terms,
        fit.solution or fit.require_row_values().leverage,
    )
    if solution is None:
        return _aliased(fit, NO_TEST) if fit.predictor.has_aliased else None
    factors, df = inflation(solution, terms, _related(design))
    factors **= 1 / np.maximum(df, 1)
    test = Test("largest VIF", np.fmax.reduce(factors, initial=np.nan))
    if fit.predictor.has_aliased:
        return _aliased(fit, test)
    high = [j for j in np.argsort(-factors) if factors[j] > 5]
    if not high:
        return Check("collinearity", OK, "No predictor nearly repeats the others.", test)
    names = listing((f"{term_name(design, terms[j])} (VIF {rounded(factors[j])})" for j in high), 5)
    finding = f"The other predictors nearly determine {names}."
    harm = "Their separate effects are imprecise, but predictions are not harmed."
    # The F test of one predictor on the others: with few rows, unrelated ones overlap too.
    others, left = len(solution.kept) - 1 - solution.has_intercept, solution.df_residual + 1
    p = special.fdtrc(max(others, 1), left, (test.statistic - 1) * left / max(others, 1))
    if p * len(terms) >= CLEAR:
        finding += " With so few rows for so many predictors, chance alone can do that."
        return Check("collinearity", OK, finding, test, remark=True)
    # To leave out a term whose effect is clear would bias the others.
    unclear = [terms[j] for j in high if _is_weak(fit, terms[j])]
    spare = [term for term in unclear if _is_free(design, term)][:1]
    if not unclear:
        harm = "That widens their intervals, but each effect is still clear."
    return Check(
        "collinearity",
        VIOLATED if test.statistic > 10 else CAUTION,
        finding,
        test,
        harm=harm,
        remedies=(remedies.drop(fit, spare),) if spare else (),
        terms=tuple(terms[j].label for j in high),
        allowed_for=not unclear,
    )


def _is_weak(fit: Fit, term: Term) -> bool:
    """Whether none of its coefficients is two standard errors from zero."""
    errors = fit.require_inference("check()").std_errors[term.start : term.stop]
    return not (abs(fit.predictor.estimates[term.start : term.stop]) >= 2 * errors).any()


def _related(design: Design) -> list[list[Term]]:
    """For each term, those that share a column with it, such as its own powers and products."""
    sharing: dict[str, list[Term]] = {}
    used = [{n for v in term.variables for n in design.nodes[v].names()} for term in design.terms]
    for term, names in zip(design.terms, used):
        for name in names:
            sharing.setdefault(name, []).append(term)
    return [
        sorted({other for name in names for other in sharing[name]} - {term})
        for term, names in zip(design.terms, used)
    ]


def _is_free(design: Design, term: Term) -> bool:
    """Whether it can be left out: no interaction contains it, and it is not instrumented."""
    is_inside = any({*term.variables} < {*other.variables} for other in design.terms)
    return not is_inside and term.label not in design.instrumented


def _aliased(fit: Fit, test: Test) -> Check:
    design, is_aliased = fit.design, np.isnan(fit.predictor.estimates)
    is_involved = np.count_nonzero(dependences(fit), axis=1)
    involved = [term for term in design.terms if is_involved[term.start : term.stop].any()]
    # A factor loses one level to a number that is constant within its levels: that should go.
    spare = [term for term in design.terms if is_aliased[term.start : term.stop].all()]
    spare = spare or [term for term in involved if term.stop - term.start == 1][:1]
    if spare:
        finding = f"The rest of the model fully determines {_names(design, spare)}."
    else:
        partial = [term for term in design.terms if is_aliased[term.start : term.stop].any()]
        finding = f"Some groups of {_names(design, partial)} have no rows, or repeat other terms."
    spare = [term for term in spare if _is_free(design, term)]
    return Check(
        "collinearity",
        VIOLATED,
        finding,
        test,
        harm="So these rows cannot show every effect separately.",
        remedies=(remedies.drop(fit, spare),) if spare else (),
        terms=tuple(term.label for term in involved),
    )


def _names(design: Design, terms: list[Term]) -> str:
    return listing((term_name(design, term) for term in terms), 5)


def identifiers(fit: Fit) -> Check | None:
    """None unless a predictor looks like an ID."""
    design = fit.design
    suspects = [term for term in design.terms if _may_be_id(fit, term)]
    if any(term.label not in design.levels for term in suspects):
        sample = RowSample.of(fit, "check()")
    found, cures = [], []
    for term in suspects:
        if term.label not in design.levels:
            name = design.plain_columns[term.start]
            values = sample.columns[name]
            repeats = len(np.unique(values)) < len(values)
            if (values % 1).any() or (repeats and _last_word(name) not in _ID_WORDS):
                continue
            if repeats and len(np.unique(values)) <= min(len(values) / 2, 200):
                cures.append(remedies.as_factor(fit, term))
        found.append(term)
    if not found:
        return None
    names = _names(design, found)
    looks = "looks like an ID" if len(found) == 1 else "look like IDs"
    return Check(
        "identifiers",
        CAUTION,
        f"The model uses {names}, which {looks}.",
        Test("name and values"),
        harm="An ID is only a label, so its coefficient means nothing for a new row.",
        remedies=(*cures[:1], remedies.drop(fit, found)),
        terms=tuple(term.label for term in found),
    )


def _may_be_id(fit: Fit, term: Term) -> bool:
    """From what is known without a pass over the rows."""
    design = fit.design
    if term.label in design.levels:
        return len(design.levels[term.label]) > max(0.9 * fit.nobs, 10)
    name = design.plain_columns.get(term.start)
    if name is None or design.kinds[name] != NUMBER:
        return False
    (low, high), word = fit.range_of(name), _last_word(name)
    if low % 1 or high % 1 or high - low < 2 or fit.nobs <= 10:
        return False
    if word in _ID_WORDS or word in _NUMBERING_WORDS:
        return True
    # Under any other name, rows numbered one by one may be a trend: then it has a clear slope.
    is_run = fit.nobs <= high - low + 1 <= fit.require_rows("check()").census.read
    is_named = not design.from_arrays and len(name) > 1 and word.rstrip("s") not in _TIME_WORDS
    return bool(is_run and is_named and _is_weak(fit, term))


def _last_word(name: str) -> str:
    """Of 'customer_id', 'PassengerId', 'Order No.' or 'StoreID'."""
    return "".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)[-1:]).lower()
