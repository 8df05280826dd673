"""The absorbed effects, and the first stage of two-stage least squares, as tables."""

from dataclasses import replace

import numpy as np
import polars as pl

from betahat.analysis.arguments import covariance_notes
from betahat.display import Heading, Hint, Result, Section, frame_table, note_sections
from betahat.errors import NotAvailable, listing
from betahat.models.fit import Fit, as_fit
from betahat.models.instruments import WEAK
from betahat.models.tables import frame

_SHOWN_LEVELS = 12  # of each factor


class FixedEffects(Result):
    """The result of `fixed_effects`. It prints the first levels of each factor."""

    def sections(self) -> list[Section]:
        shown = self.table.filter(pl.int_range(pl.len()).over("factor") < _SHOWN_LEVELS)
        hidden = len(self.table) - len(shown)
        more = [Hint(f"tidy() has the other {hidden:,} too.")] if hidden else []
        table = replace(frame_table(shown), frame=self.table)
        return [Heading(self.title), table, *more, *note_sections(self.notes)]


def fixed_effects(fit: Fit) -> FixedEffects:
    """The effect of each level of each absorbed factor.

    A row's fitted value is its terms times their coefficients, plus its levels' effects. The first
    factor's effects include the intercept, and each later factor's first level has none.

    - `fit`: a fit from `lm` whose formula absorbs factors, as `"y ~ x | person + year"` does.

    Returns a `Result` with the columns `factor`, `level` (as text) and `estimate`.

    >>> bh.fixed_effects(bh.lm("mpg ~ wt | cyl", cars)).tidy()["estimate"].round(2).to_list()
    [33.99, 29.74, 27.92]
    """
    fit = as_fit(fit, "fixed_effects()")
    if fit.absorbed is None:
        raise NotAvailable(
            "fixed_effects() needs a fit that absorbs factors, such as lm('y ~ x | person', data)."
        )
    effects, notes = fit.absorbed.effects, []
    tables = (
        pl.select(
            factor=pl.lit(each.groups.label),
            level=each.groups.names(fit.design),
            estimate=pl.Series(each.estimates + 0.0),
        )
        for each in effects
    )
    first, *later = fit.absorbed.levels
    if later:
        notes.append(
            f"The effects of {first} include the intercept. Those of {listing(later)} are relative "
            "to the first level."
        )
    if effects[0].links is not None:
        notes.append(
            "Rows do not link all the levels. Each linked set has a first level of its own, so "
            "effects can be compared only within a set."
        )
    if len(effects) > 2 and effects[0].links is not None:
        notes.append("With more than two factors, the data may leave more than that undetermined.")
    if fit.predictor.has_aliased:
        notes.append("The effects include those of any term that they absorb.")
    return FixedEffects(f"Absorbed effects on {fit.design.response}", pl.concat(tables), notes)


def first_stage(fit: Fit) -> Result:
    """How strongly the excluded instruments predict each instrumented term, given the others.

    - `fit`: a fit from `lm` whose formula has instruments, as `"y ~ x | d ~ z"` does.

    Returns a `Result` with a row for each instrumented coefficient: the instruments' F `statistic`,
    with the fit's kind of covariance, its `df` and `df_residual`, and its `p_value`. With several,
    `conditional_f` is Sanderson and Windmeijer's F, which allows for the other ones.

    >>> round(bh.first_stage(bh.lm("mpg ~ hp | wt ~ disp", cars)).tidy()["statistic"][0], 1)
    50.5
    """
    fit = as_fit(fit, "first_stage()")
    if (instruments := fit.instruments) is None:
        raise NotAvailable(
            "first_stage() needs a fit that has instruments, such as lm('y ~ x | d ~ z', data)."
        )
    tests, names = instruments.first_stage.values(), instruments.instrumented
    table = {
        "term": pl.Series(names, dtype=pl.String),
        "statistic": np.array([test.statistic for test in tests], float),
        "df": np.array([test.df for test in tests], int),
        "df_residual": np.array([test.df_residual for test in tests], float),
        "p_value": np.array([test.p_value for test in tests], float),
    }
    if len(names) > 1:
        conditional = instruments.tests.conditional.values()
        table["conditional_f"] = np.array([test.statistic for test in conditional], float)
    judged = "conditional_f" if len(names) > 1 else "the statistic"
    notes = [f"Instruments are weak where {judged} is below {WEAK}.", *covariance_notes(fit)]
    return Result(
        f"First stage: the F test of {listing(instruments.excluded)}", frame(table), notes
    )
