"""Tests of linear restrictions on the coefficients, typed as text."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from betahat.analysis.arguments import covariance_notes, flattened
from betahat.analysis.inference.coefficient_names import with_names_quoted
from betahat.data.sources.frames import Names
from betahat.display import Result
from betahat.errors import BetahatError, require_choice
from betahat.formula.design import Design
from betahat.formula.syntax import Mistake, Node, parse
from betahat.models.fit import Fit, as_fit
from betahat.models.tables import one_row
from betahat.numerics.block import Array
from betahat.numerics.covariance import tail
from betahat.numerics.root import EPSILON

_EQUALS = r"(`(?:[^`\\]|\\.)*`)|(?<![<>!])=+"  # outside backticks


def hypothesis(
    fit: Fit,
    *restrictions: str | Sequence[str],
    alternative: Literal["two-sided", "less", "greater"] = "two-sided",
) -> Result:
    """Test restrictions on the coefficients, jointly, with the fit's covariance.

    - `fit`: any fit that has standard errors.
    - `restrictions`: linear equations in the names that `tidy` prints: `"wt = -5"`,
      `"hp = 2 * cyl"`, `"hp = wt = 0"`. With no `=` one is set to zero, and a term's name, such
      as `"factor(cyl)"`, stands for all its coefficients. `b:a` is the same as `a:b`.
    - `alternative`: for one restriction, `"less"` or `"greater"` says that the left side is less,
      or greater, than the right.

    Returns a `Result` of one row, with Wald's F and its p-value.

    >>> round(bh.hypothesis(bh.lm("mpg ~ wt", cars), "wt = -5").tidy()["p_value"][0], 3)
    0.542
    """
    fit = as_fit(fit, "hypothesis()")
    inference = fit.require_inference("hypothesis()")
    whitening, covariance = inference.whitening, inference.covariance
    require_choice("alternative", alternative, ("two-sided", "less", "greater"))
    texts = flattened(restrictions)
    if not texts or not all(isinstance(text, str) for text in texts):
        raise BetahatError("Give the restrictions as text, as in hypothesis(fit, 'wt = -5').")
    equations = np.array(
        [row for text in texts for row in _equations(fit.design, whitening.kept, text)]
    )
    left, right = equations[:, :-1], -equations[:, -1]
    contrasts = left @ whitening.whitened_coefficients
    estimates = left @ fit.predictor.estimates[whitening.kept]
    test = covariance.test(*_independent(contrasts, estimates - right, right))
    single, p, error = len(equations) == 1, test.p_value, np.nan
    if single:
        error = float(covariance.variances(contrasts)[0] ** 0.5)
    if alternative != "two-sided":
        if not single:
            raise BetahatError("A one-sided alternative needs exactly one restriction.")
        sign = np.sign(estimates[0] - right[0]) * (1 if alternative == "greater" else -1)
        p = float(tail(sign * test.statistic**0.5, test.df_residual))
    table = {
        "estimate": float(estimates[0]) if single else np.nan,
        "null_value": float(right[0]) + 0.0 if single else np.nan,
        "std_error": error,
        "statistic": test.statistic,
        "df": test.df,
        "df_residual": test.df_residual,
        "p_value": p,
    }
    notes = covariance_notes(fit)
    if np.isnan(p) and covariance.meat is not None:
        notes.insert(0, "There is no test: the covariance of these restrictions is singular.")
    side = "" if alternative == "two-sided" else f", against '{alternative}'"
    return Result(f"F test of {' and '.join(texts)}{side}", one_row(table), notes)


def _independent(contrasts: Array, departures: Array, values: Array) -> tuple[Array, Array]:
    """An orthonormal basis of the restrictions, and the departure along it."""
    lengths = np.linalg.norm(contrasts, axis=1)
    mixes, sizes, basis = np.linalg.svd(contrasts / lengths[:, None], full_matrices=False)
    rank = np.count_nonzero(sizes > 1e-13)
    mixes, values = mixes[:, :rank], values / lengths
    if np.linalg.norm(values - mixes @ (values @ mixes)) > 1e-9 * np.linalg.norm(values):
        raise BetahatError("The restrictions contradict each other.")
    return basis[:rank].T, (departures / lengths) @ mixes / sizes[:rank]


def _equations(design: Design, kept: Array, text: str) -> list[Array]:
    """Each as multiples of the estimable coefficients, and a constant, that add up to zero."""
    groups = {term.label: range(term.start, term.stop) for term in design.terms}
    groups |= {design.names[j]: range(j, j + 1) for j in design.columns}

    def linear(node: Node) -> Array:
        """A row for each coefficient that a term's name stands for; otherwise one row."""
        if node.kind == "number":
            return np.append(np.zeros(len(kept)), float(node.text))[None]
        if node.kind == "name":
            rows = np.equal.outer(groups[node.text], np.append(kept, -1)) * 1.0
            if not rows.any():
                raise Mistake(f"{node.text} is aliased, so it has no coefficient.", node.at)
            return rows[rows.any(axis=1)]
        if node.kind in ("group", "prefix") and node.text in "(+-":
            return linear(node.args[0]) * (-1 if node.text == "-" else 1)
        if node.kind != "chain" or not {*node.words} <= {*"+-*/"}:
            hint = (
                " Give a one-sided test as alternative='less'."
                if node.text[:1] in ("<", ">")
                else ""
            )
            raise Mistake(f"Expected a coefficient, a number, or + - * / =.{hint}", node.at)
        total = linear(node.args[0])
        for sign, arg in zip(node.words, node.args[1:]):
            total = _combine(total, sign, linear(arg), arg.at)
        return total

    quoted = re.sub(
        _EQUALS, lambda match: match[1] or "==", with_names_quoted(design, groups, text)
    )
    try:
        tree = parse(quoted, Names(list(groups), "coefficient").find)
        equated = tree.kind == "chain" and {*tree.words} == {"=="}
        with np.errstate(all="ignore"):
            sides = [linear(side) for side in (tree.args if equated else [tree])]
            rows = [r for a, b in pairwise(sides) for r in _combine(a, "-", b, tree.at)]
        rows = rows or list(sides[0])
        if not all(row[:-1].any() and (abs(row) < 1e100).all() for row in rows):
            raise Mistake("A restriction needs a coefficient, and finite numbers.", tree.at)
    except Mistake as mistake:
        raise mistake.shown(quoted) from None
    return [row / largest if (largest := abs(row[:-1]).max()) < 1e-100 else row for row in rows]


def _combine(a: Array, sign: str, b: Array, at: int) -> Array:
    if sign in "+-":
        if len(a) != len(b) and min(len(a), len(b)) > 1:
            raise Mistake("These terms have different numbers of coefficients.", at)
        total = a + b if sign == "+" else a - b
        return np.where(abs(total) <= 4 * EPSILON * abs(a), 0, total)  # as 0.1 + 0.2 - 0.3
    if sign == "*" and not a[:, :-1].any():
        a, b = b, a
    if b[:, :-1].any():
        raise Mistake("Only linear restrictions can be tested.", at)
    return a * b[0, -1] if sign == "*" else a / b[0, -1]
