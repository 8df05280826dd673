"""Two-stage least squares, and its tests.

The rows are Z = [1, ordinary terms, instrumented terms, instruments, y]. Every regression here is
of combinations of those columns, so it is solved from their one root. Only a robust covariance
reads the rows again.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from betahat.errors import BetahatError, count, listing
from betahat.formula.rows import Rows
from betahat.models.instruments import Instruments, InstrumentTests
from betahat.models.linear.estimates import Estimates
from betahat.models.row_values import RowValues
from betahat.models.variance import Scores
from betahat.numerics.block import Array
from betahat.numerics.covariance import Test
from betahat.numerics.rank import Rounding
from betahat.numerics.root import Root, triangle
from betahat.numerics.solution import Solution, Whitening, solve

_NO_TEST = Test(np.nan, 0, np.nan, np.nan)


@dataclass(frozen=True)
class TwoStages:
    rows: Rows
    root: Root
    kind: str
    lags: int | None

    @cached_property
    def columns(self) -> Array:
        """The places of the model's own Z."""
        return np.array(self.rows.design.own_places)

    @cached_property
    def actual(self) -> Solution:
        """Least squares on the model's terms, which decides those that are aliased."""
        first = self.rows.design.columns.start
        return solve(self.root, self.columns[first:-1], self.rows.rounding())

    @cached_property
    def instrumented(self) -> Array:
        design = self.rows.design
        return np.intersect1d(self.actual.kept, design.places(design.instrumented)).astype(int)

    @cached_property
    def exogenous(self) -> Solution:
        """On the ordinary terms and the instruments."""
        design = self.rows.design
        columns = np.setdiff1d(design.columns, design.places(design.instrumented))
        return solve(self.root, columns, self.rows.rounding())

    @cached_property
    def excluded(self) -> Array:
        """The instruments' columns that add anything to the ordinary terms."""
        return self.exogenous.kept[self.exogenous.kept >= len(self.columns) - 1]

    @cached_property
    def projected(self) -> Array:
        """The model's Z as combinations, with first-stage fitted values for instrumented terms."""
        design, matrix = self.rows.design, self.root.matrix
        basis = self.exogenous.widened(self.exogenous.inverse)
        combinations, places = (
            np.eye(len(matrix))[:, self.columns],
            design.places(design.instrumented),
        )
        combinations[:, places] = basis @ ((matrix @ basis).T @ matrix[:, places])
        return combinations

    @cached_property
    def second(self) -> Solution:
        """It has the estimates, but not their residuals, which are of the actual values."""
        root, columns, design = self.root, self.columns, self.rows.design
        if len(self.excluded) < len(self.instrumented):
            raise self._too_few()
        matrix = triangle(root.matrix @ self.projected)
        own = root.center[columns], matrix, root.spread[columns], root.size[columns]
        rounding = Rounding(*(each[columns] for each in self.rows.rounding()))
        wanted = np.arange(design.columns.start, len(columns) - 1)
        second = solve(Root(*own, root.count, root.weight), wanted, rounding)
        if len(lost := np.setdiff1d(self.actual.kept, second.kept)):
            raise BetahatError(
                f"The instruments do not identify {listing(design.names[j] for j in lost)}: they "
                "predict nothing of it beyond the other terms. Add an instrument that does."
            )
        # A saved model finds this from the root, and must get the very same digits.
        return replace(second, inverse=Whitening.of(second.root, second.kept).inverse)

    def _too_few(self) -> BetahatError:
        names = listing(self.rows.design.names[j] for j in self.instrumented)
        return BetahatError(
            f"There are too few instruments: {count(len(self.excluded), 'usable one')} for "
            f"{count(len(self.instrumented), 'instrumented column')} ({names}). Each needs one "
            f"of its own, which is not also a term of the model. {' '.join(self.notes())}".strip()
        )

    def notes(self) -> list[str]:
        design, notes = self.rows.design, []
        if len(idle := np.setdiff1d(design.places(design.instruments), self.excluded)):
            given = "the other terms and the absorbed effects" if design.absorbed else "the others"
            names = listing(design.names[j] for j in idle)
            notes.append(f"Left out, as instruments that add nothing to {given}: {names}.")
        used = {
            term.label: {name for v in term.variables for name in design.nodes[v].names()}
            for term in design.terms
        }
        for label in design.instrumented:
            others = (k for k in used if k not in design.instrumented and used[k] >= used[label])
            if shared := listing(others):
                notes.append(
                    f"{label} is instrumented, but what is computed from it is taken to be "
                    f"exogenous: {shared}. That is seldom right; instrument it too."
                )
        return notes

    @cached_property
    def residual(self) -> Array:
        """The combination that gives the model's residuals."""
        combination = np.zeros(len(self.root.center))
        combination[self.columns] = -self.second.predictor.slopes
        combination[-1] = 1
        return combination

    @cached_property
    def solution(self) -> Solution:
        """The second stage, with the residual sum of the actual values."""
        second, absorbed = self.second, self.rows.within.df if self.rows.within else 0
        rss = float(np.sum((self.root.matrix @ self.residual) ** 2))
        if rss <= second.noise**2 or len(second.kept) == self.root.count:
            return replace(second, rss=0.0, noise=max(second.noise, rss**0.5), absorbed_df=absorbed)
        return replace(second, rss=rss, absorbed_df=absorbed)

    def estimates(self) -> Estimates:
        design, solution = self.rows.design, self.solution
        scores = self._scores(solution, self.projected, self.residual)
        covariance, about_errors = scores.covariance(solution.df_residual, self.kind, self.lags)
        name = "Sargan" if self.kind == "classical" else "Hansen's J"
        return Estimates(
            self.rows.without_instruments(),
            solution,
            replace(RowValues.of_solution(solution), leverage=None),
            solution.predictor,
            covariance,
            [*self.notes(), *about_errors],
            instruments=Instruments(design.instruments, self.first_stage, name, self.tests),
        )

    @cached_property
    def first_stage(self) -> dict[str, Test]:
        names, axes = self.rows.design.names, np.eye(len(self.root.center))
        return {names[j]: self._strength(axes[j]) for j in self.instrumented}

    def tests(self) -> InstrumentTests:
        names, conditional = self.rows.design.names, self.first_stage
        if len(conditional) > 1:
            conditional = {names[j]: self._conditional_strength(j) for j in self.instrumented}
        return InstrumentTests(conditional, self._endogeneity(), *self._overidentification())

    def _strength(self, response: Array) -> Test:
        axes = np.eye(len(response))
        ordinary = np.setdiff1d(self.exogenous.kept, self.excluded)
        return self._added(ordinary, axes[:, self.excluded], response)

    def _conditional_strength(self, column: int) -> Test:
        """Sanderson and Windmeijer (2016): how well the instruments predict what the fitted
        values of the other instrumented terms leave of this one."""
        second, response = self.second, np.zeros(len(self.root.center))
        place = second.kept.searchsorted(column)
        mix = second.inverse @ second.inverse[place]
        response[second.kept] = mix / mix[place]
        test, df = self._strength(response), len(self.excluded) - len(self.instrumented) + 1
        statistic = test.statistic * test.df / df
        p_value = float(special.fdtrc(df, test.df_residual, statistic))
        return Test(statistic, df, test.df_residual, p_value)

    def _endogeneity(self) -> Test:
        """Whether the first stages' fitted values add anything to least squares."""
        response = np.eye(len(self.root.center))[-1]
        return self._added(self.actual.kept, self.projected[:, self.instrumented], response)

    def _overidentification(self) -> tuple[Test, Test]:
        """The residuals are orthogonal to the fitted regressors. This tests that they are so to
        the instruments' other directions, which is Hansen's J at the efficient estimate."""
        spare, n = len(self.excluded) - len(self.instrumented), self.root.count
        if not spare or not self.solution.rss:
            return _NO_TEST, _NO_TEST
        matrix, basis = self.root.matrix, self.exogenous.widened(self.exogenous.inverse)
        fitted = self.projected @ self.second.widened(self.second.inverse)
        others = basis @ np.linalg.svd((matrix @ basis).T @ (matrix @ fitted))[0][:, -spare:]
        found, combinations = self._regression(np.zeros(0, int), others, self.residual)
        found = replace(found, rss=self.solution.rss, noise=self.solution.noise)
        scores = replace(self._scores(found, combinations, self.residual), corrected=False)
        covariance = scores.covariance(n, self.kind, self.lags)[0]
        statistic = spare * covariance.test(np.eye(spare), found.effects).statistic
        within, spent = self.rows.within, 0
        if within:
            spent = within.cluster_df - 1 if self.rows.clusters else within.df
        usual, corrected = (
            Test(each, spare, np.inf, float(special.chdtrc(spare, each)))
            for each in (statistic, statistic * (n - spent) / n)
        )
        return usual, corrected

    def _added(self, kept: Array, more: Array, response: Array) -> Test:
        """Wald's test, with the fit's kind of covariance, of adding `more` to `kept` columns."""
        found, combinations = self._regression(kept, more, response)
        rank, first = len(found.kept), np.count_nonzero(found.kept <= np.count_nonzero(kept))
        if first == rank:
            return _NO_TEST
        residual = response - combinations @ found.predictor.slopes
        scores = self._scores(found, combinations, residual)
        covariance = scores.covariance(found.df_residual, self.kind, self.lags)[0]
        if not found.rss and found.df_residual:  # they predict it exactly
            return Test(np.inf, rank - int(first), found.df_residual, 0.0)
        return covariance.test(np.eye(rank)[:, first:], found.effects[first:])

    def _regression(self, kept: Array, more: Array, response: Array) -> tuple[Solution, Array]:
        """The solution, and its own Z as combinations."""
        root, axes = self.root, np.eye(len(response))
        combinations = np.column_stack([axes[:, np.union1d(0, kept)], more, response])
        width = combinations.shape[1]
        matrix = triangle(np.vstack([root.matrix @ combinations, np.zeros((width, width))]))
        spread, size = np.linalg.norm(matrix[1:], axis=0), 8 * root.size @ abs(combinations)
        own = Root(root.center @ combinations, matrix, spread, size, root.count, root.weight)
        rounding = Rounding.computed(width)
        rounding.share[: np.count_nonzero(kept) + 1] = 0  # these are known to be independent
        found = solve(own, np.arange(0 not in kept, width - 1), rounding)
        absorbed = self.rows.within.df if self.rows.within else 0
        return replace(found, absorbed_df=absorbed), combinations

    def _scores(self, found: Solution, combinations: Array, residual: Array) -> Scores:
        slopes = -residual
        slopes[-1] += 1
        predictor = replace(self.actual.predictor, slopes=slopes)
        values = replace(RowValues.of_solution(found), predictor=predictor, leverage=None)
        return Scores(self.rows, values, found, combinations)
