"""`subsets`: the model of each size that has the least residual sum of squares."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

import numpy as np
import polars as pl

from betahat.analysis.arguments import require_whole
from betahat.analysis.selection.candidates import Candidates, places_of
from betahat.display import WIDTH, Heading, Result, Section, frame_table, note_sections
from betahat.errors import BetahatError, count, listing, require_choice
from betahat.formula.design import Design, Term
from betahat.memory import require_memory
from betahat.models.fit import Fit, as_fit
from betahat.models.tables import frame
from betahat.numerics.block import Array
from betahat.numerics.parallel import one_blas_thread
from betahat.numerics.solution import solve
from betahat.progress import progress

Criterion = Literal["bic", "aic", "cp", "adj_r_squared"]
_CRITERIA = {"adj_r_squared": "adjusted R²", "cp": "Cp", "aic": "AIC", "bic": "BIC"}
MOST_TERMS = 60
MOST_SUBSETS = 10**8  # of more terms than that, where the search may have to visit them all


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Subsets(Result):
    """The result of `subsets`. `included` says which terms the model of each size has."""

    included: pl.DataFrame
    candidates: Candidates

    @property
    def fit(self) -> Fit:
        """The model of all the terms."""
        return self.candidates.fit

    def best_size(self, criterion: Criterion = "bic") -> int:
        """The size whose model is best by `"bic"`, `"aic"`, `"cp"` or `"adj_r_squared"`."""
        require_choice("criterion", criterion, _CRITERIA)
        sizes, values = self.table["size"], self.table[criterion]
        if len(exact := sizes.filter(self.table["rss"] == 0)):
            return exact[0]
        if values.null_count() == len(values):
            raise BetahatError("Cp needs the residuals of the full model, which has none.")
        values = -values if criterion == "adj_r_squared" else values
        # Of sizes that differ only by aliased terms, the smallest.
        return sizes.filter(values <= values.min() + 1e-9 * values.abs())[0]

    def best(self, criterion: Criterion | int = "bic") -> Fit:
        """The fit of the model that is best by `"bic"`, `"aic"`, `"cp"` or `"adj_r_squared"`; or,
        given a number, of the best model of that size. It has the rows of the full model."""
        sizes = self.table["size"].to_list()
        if isinstance(criterion, str):
            size, search = self.best_size(criterion), f"The best subset by {_CRITERIA[criterion]}"
        elif isinstance(criterion, Integral) and criterion in sizes:
            size, search = criterion, f"The best subset of {count(criterion, 'term')}"
        else:
            raise BetahatError(
                f"best() takes a criterion, such as 'bic', or a size from {sizes[0]} to "
                f"{sizes[-1]}, not {criterion!r:.60}."
            )
        return self.candidates.fitted(np.flatnonzero(self.included.row(sizes.index(size))), search)

    def sections(self) -> list[Section]:
        shown = self.table.select(pl.exclude("terms"), "terms")
        if (self.table["terms"].str.len_chars() > WIDTH // 2).any():
            shown = shown.drop("terms").with_columns(pl.Series("change", self._changes()))
        known = [name for name in _CRITERIA if self.table[name].is_not_null().any()]
        best = ", ".join(f"{self.best_size(c)} by {_CRITERIA[c]}" for c in known)  # type: ignore[arg-type]
        return [
            Heading(self.title),
            frame_table(shown),
            *([f"The best size is {best}."] if known else []),
            *note_sections(self.notes),
        ]

    def _changes(self) -> list[str]:
        """How each model differs from the one before."""
        labels = np.array(self.included.columns, object)
        moves = np.diff(self.included.to_numpy().astype(int), axis=0, prepend=0)
        return [
            " ".join([*("+ " + labels[move > 0]), *("- " + labels[move < 0])]) for move in moves
        ]


def subsets(fit: Fit, max_size: int | None = None, keep: str | Sequence[str] = ()) -> Subsets:
    """The best model of each size among a fit's terms, by an exact search.

    - `fit`: a fit from `lm`. A factor enters whole, and an interaction only with the terms inside
      it. More than 60 terms need a small `max_size`.
    - `max_size`: the most terms in a model, counting those in `keep`.
    - `keep`: terms that every model has.

    Returns `Subsets`, with a row for each size: `size, terms, rss, adj_r_squared, cp, aic, bic`.
    Its `best("bic")` is a fit.

    >>> bh.subsets(bh.lm("mpg ~ . - model", cars)).best("bic").formula
    'mpg ~ wt + qsec + am'
    """
    fit = as_fit(fit, "subsets()")
    candidates, terms = Candidates.of(fit, keep, "subsets()"), fit.design.terms
    if not terms:
        raise BetahatError("subsets() needs a model that has terms to choose among.")
    _require_fixed_coding(fit.design)
    kept = int(candidates.kept.sum())
    most = len(terms) if max_size is None else require_whole("max_size", max_size, max(kept, 1))
    most = min(most, len(terms)) - kept
    _require_feasible(candidates, most)

    with one_blas_thread():
        included = _search(candidates, most)[0 if kept else 1 :]
        table, nothing = _statistics(candidates, included), np.zeros((1, len(terms)), bool)
        notes = _notes(candidates, table, _statistics(candidates, nothing))
    return Subsets(
        f"Best subsets: {fit.formula}",
        table,
        notes,
        included=pl.DataFrame({term.label: own for term, own in zip(terms, included.T)}),
        candidates=candidates,
    )


def _require_fixed_coding(design: Design) -> None:
    """R codes a factor against an earlier interaction, too. Without that one, it gains columns."""
    present = {frozenset(term.variables) for term in design.terms}
    for term in design.terms:
        for factor in (v for v in term.variables if v in design.levels and v not in term.full):
            if (rest := [v for v in term.variables if v != factor]) and {*rest} not in present:
                raise BetahatError(
                    f"The columns of {term.label} depend on which other interactions a model has. "
                    f"Add the term {':'.join(rest)}, so that subsets() can compare the models."
                )


def _require_feasible(candidates: Candidates, most: int) -> None:
    free, exact = int((~candidates.kept).sum()), not candidates.full.rss
    allowed, total = 0, 0
    while allowed < free and (total := total + math.comb(free, allowed + 1)) <= MOST_SUBSETS:
        allowed += 1
    if most > allowed and (exact or free > MOST_TERMS):
        cause = f"subsets() takes up to {MOST_TERMS} terms to choose among, and there are {free:,}"
        if exact:
            cause = "The full model has no residuals, so subsets() would have to try every model"
        raise BetahatError(
            f"{cause}. Give max_size={allowed + candidates.kept.sum()} or less, or use "
            f"{'lasso()' if exact else 'step() or lasso()'}."
        )
    width = len(candidates.fit.design.names)
    require_memory((2 * most + 10) * width**2, "subsets()", "Give a smaller max_size.")


def _search(candidates: Candidates, most: int) -> Array:
    """Which terms the best model has, for 0 to `most` beside those kept."""
    from betahat.numerics.selection.best_subsets import Search  # it loads Numba

    kept = candidates.kept
    included = np.tile(kept, (most + 1, 1))
    if not most:
        return included
    needs = np.zeros((len(kept), len(kept)), bool)
    needs[*candidates.margins] = True
    search, shown = Search(candidates.columns(), needs, kept, most), 0
    with progress("Best subsets", 1000, "parts") as advance:
        for share in search.run():
            advance(step := max(int(1000 * share) - shown, 0))
            shown += step
    for row, subset in zip(included, search.subsets):
        row[subset] = True
    return included


def _statistics(candidates: Candidates, included: Array) -> pl.DataFrame:
    """Each model is solved afresh, so its figures are those of `lm`."""
    fit, full = candidates.fit, candidates.full
    design, rows, n = fit.design, candidates.rows, fit.nobs
    rounding = rows.rounding()

    def solved(terms: Sequence[Term]) -> tuple[float, int]:
        places = {place for term in terms for place in places_of(design, term)}
        places |= {0} if design.intercept else set()
        solution = solve(full.root, np.array(sorted(places), int), rounding)
        return solution.rss, len(solution.kept) + full.absorbed_df

    models = [[term for term, has in zip(design.terms, row) if has] for row in included]
    rss, rank = np.array([solved(terms) for terms in models]).T
    total = float(fit.absorbed.spreads[-1]) ** 2 if fit.absorbed else solved([])[0]
    df = np.where(rank < n, n - rank, np.nan)
    deviance = n * (np.log(2 * np.pi * np.where(rss > 0, rss, np.nan) / n) + 1)
    deviance -= rows.census.log_weight
    return frame(
        {
            "size": included.sum(axis=1),
            "terms": [" + ".join(term.label for term in terms) for terms in models],
            "rss": rss,
            "adj_r_squared": 1 - rss / (total or np.nan) * (n - design.has_constant) / df,
            "cp": rss / (full.rss or np.nan) * full.df_residual + 2 * rank - n,
            "aic": deviance + 2 * (rank + 1),
            "bic": deviance + math.log(n) * (rank + 1),
        }
    )


def _notes(candidates: Candidates, table: pl.DataFrame, empty: pl.DataFrame) -> list[str]:
    fit, terms = candidates.fit, candidates.fit.design.terms
    notes = [f"Every model is of the {count(fit.nobs, 'row')} that the full model uses."]
    if kept := [term.label for term, own in zip(terms, candidates.kept) if own]:
        notes.append(f"Every model has {listing(kept)}.")
    elif not (table["bic"] < empty["bic"]).fill_null(True).any():
        notes.append("The model with no terms has a lower BIC than any of these.")
    if len({term.stop - term.start for term in terms}) > 1:
        notes.append(
            "A term of several columns counts once in the size, and by its columns in the "
            "criteria. Within a size, the model with the least residual sum is shown."
        )
    if not candidates.full.rss:
        notes.append("The full model has no residuals, so there is no Cp.")
    return notes
