"""What every table or chart of a model's coefficients shares: their order, names and footnotes."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from betahat.analysis.describe import Description, describe
from betahat.analysis.explanation.identification import unidentified
from betahat.analysis.wording.calendar import reading_order
from betahat.analysis.wording.names import (
    absorbed_names,
    coefficient_names,
    condition,
    level_names,
    unquoted,
    variable_name,
)
from betahat.data.sources.kinds import DATE
from betahat.errors import listing
from betahat.formula.design import Design, Term
from betahat.formula.functions import width
from betahat.formula.response import response_scale
from betahat.models.fit import Fit, Model

MOST_LEVELS = 24  # a factor with more is there to be allowed for, not to be read
NOT_ESTIMATED = "not estimable"
ARBITRARY = "† This estimate has no meaning alone: its term moves with one that is not estimable."


def shown_estimates(model: Model, level: float, against: bool = False) -> pl.DataFrame:
    """`estimates_table` in reading order, with each coefficient's `label` and `is_arbitrary`."""
    table, fit = model.estimates_table(level), model.regression
    names = coefficient_names(model, against)
    arbitrary = unidentified(fit) if fit else []
    table = table.with_columns(
        pl.Series("label", [names[name] for name in table["term"]], pl.String),
        is_arbitrary=pl.col("term").is_in(arbitrary),
    )
    if fit is None:
        return table
    design = fit.design
    places = [0, *(place for term in design.terms for place in _places(design, term))]
    ranks = {design.names[place]: rank for rank, place in enumerate(places)}
    return table[np.argsort([ranks.get(name, len(ranks)) for name in table["term"]], kind="stable")]


def _places(design: Design, term: Term) -> Iterable[int]:
    if not design.levels.keys() & term.variables:
        return range(term.start, term.stop)
    orders = [
        reading_order(design.levels[label].names[label not in term.full :])
        if label in design.levels
        else list(range(width(design.nodes[label])))
        for label in reversed(term.variables)  # the first varies fastest
    ]
    grid = np.arange(term.start, term.stop).reshape([len(order) for order in orders])
    return grid[np.ix_(*orders)].ravel().tolist()


def wide_terms(design: Design) -> list[Term]:
    """Those that have a coefficient for each of many levels."""
    return [term for term in design.terms if term.stop - term.start >= MOST_LEVELS]


def names_in(design: Design, terms: Iterable[Term]) -> list[str]:
    return [name for term in terms for name in design.names[term.start : term.stop]]


def reference_levels(design: Design, terms: Iterable[Term]) -> list[tuple[str, str]]:
    """Each factor in these terms, and its level."""
    based = {label for term in terms for label in term.variables if label not in term.full}
    return [
        (variable_name(design, design.nodes[label]), level_names(levels)[0])
        for label, levels in design.levels.items()
        if label in based
    ]


def kind_of_errors(model: Model) -> str | None:
    """To follow 'Standard errors are'."""
    if (fit := model.regression) is None or model.likelihood:
        return "from the observed information"
    return unquoted(fit.inference.covariance.label) if fit.inference else None


def model_name(model: Model) -> str:
    if (fit := model.regression) is None:
        return "A likelihood, by maximum likelihood"
    weights = f", weighted by {fit.design.weights}" if fit.design.weights else ""
    return unquoted(f"{fit.formula}, by {fit.method}{weights}")


def readable_notes(model: Model) -> list[str]:
    """Its own notes, without a formula's signs."""
    where = (fit := model.regression) and fit.rows and fit.rows.where
    notes = (note.replace(where, condition(where)) if where else note for note in model.notes)
    return list(map(unquoted, notes))


def footnotes(model: Model) -> list[str]:
    """What a reader of one model's coefficients must know."""
    if errors := kind_of_errors(model):
        said = [f"Standard errors are {errors}."]
    else:
        said = ["A penalised fit has no standard errors. Coefficients of zero are left out."]
    if (fit := model.regression) is None:
        return said
    design = fit.design
    if (log := response_scale(design).log) and log.rate == 1:
        said.append("Effects are on a log scale, where 0.01 is about 1%.")
    if dates := [name for name in design.plain_columns.values() if design.kinds[name] == DATE]:
        said.append(f"The effect of {listing(dates)} is that of one day.")
    if levels := reference_levels(design, (term for term in design.terms if term.variables[1:])):
        said.append(f"Reference levels: {'; '.join(map(' = '.join, levels))}.")
    if design.absorbed:
        said.append(f"The effects of {listing(absorbed_names(design))} are allowed for, not shown.")
    if not design.has_constant:
        said.append("There is no intercept, so any R² is uncentred.")
    return said


def time_columns(design: Design) -> list[str]:
    """The predictors along which a fit is drawn as a series."""
    numeric = design.numeric_predictors
    return [name for name in numeric if design.kinds[name] == DATE or name.casefold() == "year"]


def described_columns(fit: Fit, most: int = 50) -> Description:
    """The response's, and then the predictors', in all the rows considered."""
    design = fit.design
    names = dict.fromkeys([*design.nodes[str(design.response)].names(), *design.predictors])
    return describe(fit.require_rows("This plot").source.select(list(names)[:most]))
