"""Analysis of variance: of one model's terms, or of nested models."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from scipy import linalg

from betahat.analysis.arguments import covariance_notes, flattened, places
from betahat.analysis.inference.likelihood_ratio import likelihood_ratio
from betahat.analysis.inference.nesting import require_nested
from betahat.display import Result
from betahat.errors import BetahatError, require_choice
from betahat.formula.design import INTERCEPT, Design, Term
from betahat.formula.functions import width
from betahat.models.fit import Fit, Model, as_fit, as_model
from betahat.models.tables import frame
from betahat.numerics.block import Array
from betahat.numerics.root import triangle
from betahat.numerics.solution import Solution

_TITLES = {
    1: "type I: each term after those before it",
    2: "type II: each term after all those that do not contain it",
    3: "type III: each term after all the others, with sum-to-zero hypotheses",
}


def anova(*fits: Model | Sequence[Model], type: Literal[1, 2, 3] = 1) -> Result:
    """F tests of one model's terms, or of nested models given in any order.

    - `fits`: one fit, or several. The tests use the covariance of the largest. Fits by maximum
      likelihood get likelihood-ratio tests.
    - `type`: for one model, whether each term is tested after those before it (1), after those
      that do not contain it (2), or after all the others (3).

    Returns a `Result` with a row for each term, with its partial η² and ω², or for each model,
    with its R² and the change in that.

    >>> bh.anova(bh.lm("mpg ~ wt + hp", cars)).tidy()["term"].to_list()
    ['wt', 'hp', 'Residuals']
    """
    require_choice("type", type, _TITLES)
    models = [as_model(one, "anova()") for one in flattened(fits) or [None]]
    if len(models) == 1:
        return _by_term(as_fit(models[0], "anova()"), type)
    if any(model.likelihood for model in models):
        return likelihood_ratio(models)
    nested = [as_fit(model, "anova()") for model in models]
    return _nested(sorted(nested, key=lambda fit: -fit.require_solution("anova()").df_residual))


def _by_term(fit: Fit, kind: int) -> Result:
    solution = fit.require_solution("anova()")
    covariance = fit.require_inference("anova()").covariance
    bases = tested = (_sequential, _hierarchical, _marginal)[kind - 1](fit.design, solution)
    if kind == 2 and covariance.meat is not None:
        tested = _hierarchical(fit.design, solution, covariance.meat)
    table = []
    for term, basis, axes in zip(fit.design.terms, bases, tested):
        if df := basis.shape[1]:
            test = covariance.test(axes, solution.effects @ axes)
            squares = float(np.sum((solution.effects @ basis) ** 2))
            table.append((term.label, df, squares, squares / df, test.statistic, test.p_value))
    residual = solution.df_residual, solution.rss, covariance.variance
    table.append(("Residuals", *residual, np.nan, np.nan))
    names = ("term", "df", "sum_sq", "mean_sq", "statistic", "p_value")
    columns = dict(zip(names, map(list, zip(*table))))
    sizes = _effect_sizes(np.array(columns["sum_sq"]), np.array(columns["df"]), fit.nobs)
    title = f"Analysis of variance of {fit.design.response} ({_TITLES[kind]})"
    return Result(title, frame(columns | sizes), _notes(fit))


def _effect_sizes(squares: Array, df: Array, n: int) -> dict[str, Array]:
    """Of each term; the residuals come last. A perfect fit's would be made of rounding error."""
    rss = squares[-1] or np.nan
    mse, squares = rss / df[-1], np.append(squares[:-1], np.nan)
    return {
        "partial_eta_squared": squares / (squares + rss),
        "partial_omega_squared": (squares - df * mse) / (squares + (n - df) * mse),
    }


def _notes(fit: Fit) -> list[str]:
    if fit.require_inference("anova()").covariance.meat is None:
        return covariance_notes(fit)
    return ["The statistics are Wald's F, not ratios of mean squares.", *covariance_notes(fit)]


# Each of the three gives, for each term, an orthonormal basis of the whitened directions tested.
def _sequential(design: Design, solution: Solution) -> list[Array]:
    axes = np.eye(len(solution.kept))
    return [axes[:, slice(*solution.kept.searchsorted([t.start, t.stop]))] for t in design.terms]


def _hierarchical(design: Design, solution: Solution, meat: Array | None = None) -> list[Array]:
    kept, bases = solution.kept, []
    crossed = [term for term in design.terms if len(term.variables) > 1]
    columns = _Columns(design, solution) if solution.predictor.has_aliased else None
    for term in design.terms:
        above = [other for other in crossed if set(term.variables) < set(other.variables)]
        if columns:
            bases.append(_beyond(columns.lost_without(above), columns.lost_without([*above, term])))
            continue
        basis = np.linalg.qr(solution.inverse[places(kept, [*above, term])].T)[0]
        higher, basis = np.hsplit(basis, [term.start - term.stop])
        if meat is not None and above:  # as in R: uncorrelated with the terms that contain it
            overlap = np.linalg.lstsq(higher.T @ meat @ higher, higher.T @ meat @ basis)[0]
            basis = np.linalg.qr(basis - higher @ overlap)[0]
        bases.append(basis)
    return bases


class _Columns:
    """The whitened columns of a fit in which some are aliased. Leaving out a term can free one."""

    def __init__(self, design: Design, solution: Solution) -> None:
        root, self.kept = solution.root, solution.kept
        self.aliased, rank = np.setdiff1d(design.columns, self.kept), len(self.kept)
        upper = triangle(root.matrix[:, np.append(self.kept, self.aliased)])
        signed = upper[:rank] * np.sign(upper.diagonal()[:rank, None])
        self.own, dependent = np.hsplit(signed, [rank])
        # What earlier columns leave of an aliased one is rounding, as of a sum stored in Float32.
        # In these units, only a part longer than 1 is more than that.
        is_left = np.arange(len(upper))[:, None] >= self.kept.searchsorted(self.aliased)
        left = np.linalg.norm(upper[:, rank:] * is_left, axis=0)
        units = np.maximum(10 * left, solution.predictor.slack * root.weight**0.5 / 100)
        self.dependent = dependent / np.where(units > 0, units, np.inf)

    def lost_without(self, terms: Sequence[Term]) -> Array:
        """An orthonormal basis of what the model cannot fit without these terms."""
        lost = _complement(np.delete(self.own, places(self.kept, terms), axis=1))
        standing_in = lost.T @ np.delete(self.dependent, places(self.aliased, terms), axis=1)
        directions, upper, _ = linalg.qr(standing_in, pivoting=True)
        return lost @ directions[:, np.count_nonzero(abs(upper.diagonal()) > 1) :]


def _complement(columns: Array) -> Array:
    """An orthonormal basis of what these independent columns do not span."""
    return np.linalg.qr(columns, mode="complete")[0][:, columns.shape[1] :]


def _beyond(base: Array, more: Array) -> Array:
    """An orthonormal basis of what the columns of `more` add to those of `base`, which they span.
    Each has independent columns."""
    rest = _complement(base)
    directions = np.linalg.svd(rest.T @ more, full_matrices=False)[0]
    return rest @ directions[:, : max(more.shape[1] - base.shape[1], 0)]


def _marginal(design: Design, solution: Solution) -> list[Array]:
    if solution.predictor.has_aliased:
        raise BetahatError(
            "Type III tests do not exist where terms are aliased, as with an empty cell. "
            "Use type 2, or leave those terms out."
        )
    by_numbers: dict[frozenset[str], list[Term]] = {}
    intercept = [Term(INTERCEPT, (), (), 0, 1)] if design.intercept else []
    for term in [*intercept, *design.terms]:
        by_numbers.setdefault(frozenset(term.variables) - set(design.levels), []).append(term)
    coefficients, bases = solution.widened(solution.whitened_coefficients), []
    for term in design.terms:
        family = by_numbers[frozenset(term.variables) - set(design.levels)]
        rows = sum(_share(design, term, o) @ coefficients[o.start : o.stop] for o in family)
        bases.append(np.linalg.qr(np.transpose(rows))[0])
    return bases


def _share(design: Design, tested: Term, other: Term) -> Array:
    """What `other`'s coefficients add to the contrasts of `tested`, averaged over other factors."""

    def cells(term: Term) -> dict[str, Array]:
        """For each variable, the level or column that each of the term's columns takes."""
        found, place = {}, np.arange(term.stop - term.start)
        for label in term.variables:
            levels = design.levels.get(label)
            first = bool(levels) and label not in term.full
            place, index = divmod(
                place, len(levels) - first if levels else width(design.nodes[label])
            )
            found[label] = index + first
        return found

    mine, theirs = cells(tested), cells(other)
    share = np.ones((tested.stop - tested.start, other.stop - other.start))
    for label in mine | theirs:
        contrast = label in design.levels and label not in tested.full
        if label not in mine:
            share /= len(design.levels[label])
        elif label not in theirs:
            share *= not contrast
        else:
            share *= (mine[label][:, None] == theirs[label]) - 1.0 * contrast * (theirs[label] == 0)
    return share


def _nested(fits: Sequence[Fit]) -> Result:
    big, sketches = fits[-1], require_nested(fits)
    solutions = [fit.require_solution("anova()") for fit in fits]
    *others, covariance = [fit.require_inference("anova()").covariance for fit in fits]
    if covariance.meat is None and any(other.meat is not None for other in others):
        raise BetahatError(
            f"The tests use the covariance of '{big.formula}': give it the vcov too."
        )
    inside = [np.linalg.lstsq(sketches[-1][:, :-1], s)[0] for s in sketches]
    tests: list[tuple[Any, ...]] = [(None, np.nan, np.nan, np.nan)]
    for small_part, large_part in pairwise(inside):
        basis = _beyond(small_part[:, :-1], large_part[:, :-1])
        departure = (solutions[-1].effects + (small_part[:, -1] - inside[-1][:, -1])) @ basis
        test = covariance.test(basis, departure)
        tests.append((test.df, float(departure @ departure), test.statistic, test.p_value))
    r_squared = np.array([fit.statistics()["r_squared"] for fit in fits])
    notes, totals = _notes(big), [(fit.design.has_constant, {*fit.design.offsets}) for fit in fits]
    if not all(alike := [a == b for a, b in pairwise(totals)]):
        notes.insert(0, "R² has no change between models that differ in an intercept or an offset.")
    table = {
        "df_residual": [solution.df_residual for solution in solutions],
        "rss": [solution.rss for solution in solutions],
        **dict(zip(("df", "sum_sq", "statistic", "p_value"), map(list, zip(*tests)))),
        "r_squared": r_squared,
        "r_squared_change": np.append(np.nan, np.where(alike, np.diff(r_squared), np.nan)),
        "model": [fit.formula for fit in fits],
    }
    return Result("Nested models, each against the one before", frame(table), notes)
