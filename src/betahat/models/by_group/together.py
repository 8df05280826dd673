"""The groups that one design and one pass serve: their estimates, statistics and predictions."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import add

import numpy as np
from scipy import special

from betahat.data.sources.kinds import LOGICAL
from betahat.formula.chunk import Chunk
from betahat.formula.design import Design
from betahat.formula.response import response_scale
from betahat.models.by_group.grouped import Grouped, Tally
from betahat.numerics.block import Array
from betahat.numerics.by_group.solutions import Solutions, times
from betahat.numerics.by_group.triangles import cross_products
from betahat.numerics.covariance import critical

_MOST_COLUMNS = 100  # past that, the matrix products of `lm` are quicker
_POWERS = {"classical": 0, "HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}  # of 1 - leverage


def can_be_together(design: Design, vcov: str) -> bool:
    """Constants, such as those of scale(), would give each group a design of its own."""
    shared = design.is_plain and not design.constants
    return shared and vcov in _POWERS and len(design.names) <= _MOST_COLUMNS


@dataclass(frozen=True, eq=False)
class Together:
    """The last axis of each array is the group. Only the `settled` groups' values count."""

    grouped: Grouped
    solutions: Solutions
    settled: Array
    wanted: Array  # the columns of Z that a group's own design has
    levels: dict[str, Array]  # whether it has each level of each factor
    log_weight: Array
    vcov: str
    meat: Array | None = None  # the covariance of the effects, unless it is classical

    @classmethod
    def of(cls, grouped: Grouped, tally: Tally, vcov: str) -> "Together":
        assert tally.triangles
        design, used = grouped.rows.design, tally.sums["used"]
        levels = {
            label: (tally.levels[label] > 0).T
            for label, own in design.levels.items()
            if own.kind != LOGICAL or len(own) != 2  # as in R, a truth value has both
        }
        wanted = _wanted(design, levels, len(used))
        rounding = grouped.rows.rounding()
        solutions = Solutions.of(tally.triangles, used, wanted, design.intercept, rounding)
        settled = ~solutions.doubtful
        for present in levels.values():
            settled &= present.sum(axis=0) > 1
        found = cls(grouped, solutions, settled, wanted, levels, tally.sums["log_weight"], vcov)
        return found if vcov == "classical" else found._with_meat()

    @np.errstate(all="ignore")
    def _with_meat(self) -> "Together":
        """MacKinnon and White's. A group with an error that cannot be seen is not settled."""
        solutions, power = self.solutions, _POWERS[self.vcov]
        (width, groups), has_error = solutions.kept.shape, solutions.rss > 0

        def summed(chunk: Chunk, codes: Array) -> tuple[Array, Array]:
            centred, w = solutions.centred(codes, chunk.block.to_dense().T), chunk.weights_or_ones
            whitened = solutions.whitened(codes, centred)
            rest = 1 - w * np.einsum("in,in->n", whitened, whitened)
            whitened *= w * solutions.residuals(codes, centred) / rest ** (power / 2)
            alone = np.bincount(codes[rest < 1e-4], minlength=groups)
            return cross_products(codes, groups, whitened), alone

        meat, alone = self.grouped.fold(summed, lambda a, b: (a[0] + b[0], a[1] + b[1]))
        if self.vcov == "HC1":
            meat *= (solutions.count / solutions.df_residual)[:, None, None]
        usable = self.settled & has_error & (alone == 0) & np.isfinite(meat).all(axis=(1, 2))
        # Any positive value serves where there is no error, or no column.
        meat[~usable] = np.eye(width)
        scale = np.fmax(np.einsum("gii->g", meat), solutions.variance)
        meat += np.eye(width) * (~solutions.kept * scale).T[:, None]
        usable &= np.linalg.eigvalsh(meat)[:, 0] > 1e-7 * scale
        meat = np.where(has_error, meat.transpose(1, 2, 0), solutions.variance)
        return replace(self, settled=usable | (self.settled & ~has_error), meat=meat)

    @property
    def std_errors(self) -> Array:
        with np.errstate(all="ignore"):
            return np.sqrt(self.solutions.variances(self.meat))

    @np.errstate(all="ignore")
    def statistics(self) -> dict[str, Array]:
        """Those of `LinearFit.statistics`."""
        solutions, intercept = self.solutions, int(self.grouped.rows.design.intercept)
        n, df, rss = solutions.count, solutions.df_residual, solutions.rss
        effects, tested = solutions.effects[intercept:], n - df - intercept
        explained, testable = np.sum(effects**2, axis=0), self.settled & (rss > 0) & (tested > 0)
        wald = explained / solutions.variance
        if self.meat is not None:
            meat, own = self.meat[intercept:, intercept:, testable], effects.T[testable]
            wald[testable] = np.sum(np.linalg.solve(meat.T, own[..., None])[..., 0] * own, axis=1)
        statistic = np.where(testable, wald / tested, np.nan)
        deviance = (
            n * (np.log(2 * np.pi * np.where(rss > 0, rss, np.nan) / n) + 1) - self.log_weight
        )
        return {
            "r_squared": explained / (explained + rss),
            "adj_r_squared": 1 - solutions.variance * (n - intercept) / (explained + rss),
            "sigma": np.sqrt(solutions.variance),
            "statistic": statistic,
            "p_value": special.fdtrc(tested, df, statistic),
            "df": tested,
            "df_residual": df,
            "log_lik": -deviance / 2,
            "aic": deviance + 2 * (n - df + 1),
            "bic": deviance + np.log(n) * (n - df + 1),
            "rmse": np.sqrt(rss / solutions.weight),
        }

    @cached_property
    @np.errstate(all="ignore")
    def residual_means(self) -> Array:
        """Three rows: each group's mean absolute error, RMSE and smearing factor."""
        solutions, log = self.solutions, response_scale(self.grouped.rows.design).log

        def summed(chunk: Chunk, codes: Array) -> Array:
            e = solutions.residuals(codes, solutions.centred(codes, chunk.block.to_dense().T))
            parts = [abs(e), np.exp(e * log.rate)] if log else [abs(e)]
            groups, w = len(self.settled), chunk.weights_or_ones
            return np.array([np.bincount(codes, part * w, groups) for part in parts])

        means = self.grouped.fold(summed, add) / solutions.weight
        rmse = np.sqrt(solutions.rss / solutions.weight)
        smearing = means[1] if log else np.ones_like(means[0])
        return np.where(self.settled & (rmse > 0), [means[0], rmse, smearing], [[0], [0], [1]])

    @cached_property
    def ranges(self) -> Array:
        """For each numeric predictor, its greatest value, and the greatest of its negative."""
        names, groups = self.grouped.rows.design.numeric_predictors, len(self.settled)

        def greatest(chunk: Chunk, codes: Array) -> Array:
            ends = np.full((len(names), 2, groups), -np.inf)
            for name, (high, low) in zip(names, ends):
                values = np.asarray(chunk.among_kept(chunk.columns[name]))
                np.fmax.at(high, codes, values)
                np.fmax.at(low, codes, -values)
            return ends

        return self.grouped.fold(greatest, np.fmax)

    @np.errstate(all="ignore")
    def predictions(self, chunk: Chunk, codes: Array, interval: str | None, level: float) -> Array:
        """A row for the fit, one for each of any limits, and one that is 1 outside the range."""
        solutions, design = self.solutions, self.grouped.rows.design
        centred = solutions.centred(codes, chunk.block.to_dense().T)
        fitted = solutions.explained(codes, centred) + solutions.center[-1, codes] + chunk.offset
        fitted[solutions.undetermined(codes, centred, self.wanted)] = np.nan
        columns, outside = [fitted], np.zeros(len(codes), bool)
        if interval:
            whitened, variance = solutions.whitened(codes, centred), solutions.variance[codes]
            left = whitened * variance if self.meat is None else times(whitened, self.meat, codes)
            variances = np.einsum("in,in->n", left, whitened)
            variances += variance if interval == "prediction" else 0
            df, places = np.unique(solutions.df_residual, return_inverse=True)
            half = critical(level, df)[places[codes]] * np.sqrt(variances)
            columns += [fitted - half, fitted + half]
        for name, (high, low) in zip(design.numeric_predictors, self.ranges):
            values = np.asarray(chunk.among_kept(chunk.columns[name]))
            outside |= (values > high[codes]) | (-values > low[codes])
        known = (codes >= 0) & self.settled[codes]
        for label, present in self.levels.items():
            known &= present[np.asarray(chunk.among_kept(chunk.values[label])), codes]
        return np.where(known, [*columns, outside], np.nan)


def _wanted(design: Design, levels: dict[str, Array], groups: int) -> Array:
    """Without some levels, a design has some of the same columns, which go by the same names."""
    wanted = np.zeros((len(design.names), groups), bool)
    wanted[design.columns] = True
    if not levels:
        return wanted
    terms, every = [term.variables for term in design.terms], np.vstack(list(levels.values()))
    lacking, known = np.flatnonzero(~every.all(axis=0)), dict[bytes, Array]()
    for group, pattern in zip(lacking, map(bytes, every.T[lacking])):
        if pattern not in known:
            own = {
                label: design.levels[label].take(np.flatnonzero(present[:, group]).tolist())
                for label, present in levels.items()
            }
            names = {*design.with_terms(terms, design.levels | own).names}
            known[pattern] = np.array([name in names for name in design.names])
        wanted[:, group] &= known[pattern]
    return wanted
