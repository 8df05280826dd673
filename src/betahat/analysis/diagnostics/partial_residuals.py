"""The terms that can bend, and the numbers of a component-plus-residual plot for each."""

from typing import NamedTuple

import numpy as np

from betahat.analysis.diagnostics.row_sample import RowSample
from betahat.analysis.wording.names import variable_name
from betahat.data.sources.kinds import DATE
from betahat.formula.design import Design, Term
from betahat.models.fit import Fit
from betahat.numerics.block import Array
from betahat.numerics.lowess import smooth


class PartialResiduals(NamedTuple):
    """`x` and `y` are in the sample's order. `y` is the residual plus what the predictor adds to
    the fitted value, about its mean."""

    x_name: str
    is_date: bool
    x: Array
    y: Array
    line: tuple[Array, Array]  # the shape that the model gives the predictor
    trend: tuple[Array, Array]  # a smooth of the points


def families(design: Design) -> dict[str, list[Term]]:
    """The numeric main effects that share their columns, as x and I(x^2) do, by the first."""
    found: dict[frozenset[str], list[Term]] = {}
    for term in design.terms:
        if len(term.variables) == 1 and term.label not in design.levels:
            found.setdefault(frozenset(design.nodes[term.label].names()), []).append(term)
    return {terms[0].label: terms for terms in found.values()}


def curve_terms(design: Design) -> list[Term]:
    """One for each numeric predictor."""
    return [terms[0] for terms in families(design).values()]


def component_plus_residual(fit: Fit, label: str, sample: RowSample) -> PartialResiduals:
    """For one of the `curve_terms` (Larsen and McCleary 1972)."""
    design, block = fit.design, sample.block(fit.design)
    terms, node = families(design)[label], design.nodes[label]
    places = [j for term in terms for j in range(term.start, term.stop)]
    columns = block.dense[:, block.at.searchsorted(places)]
    component = (columns - columns[sample["drawn"]].mean(axis=0)) @ fit.predictor.slopes[places]
    name, x = variable_name(design, node), columns[:, 0]
    if len(places) > 1 and len(node.names()) == 1:
        name = node.names()[0]
        x = sample.columns[name]
    y, order, drawn = component + sample["resid"], np.argsort(x), sample["drawn"]
    line, trend = (x[order], component[order]), smooth(x[drawn], y[drawn])
    return PartialResiduals(name, design.kinds.get(name) == DATE, x, y, line, trend)
