"""Estimates and tests of only what the rows determine. Aliasing leaves the rest arbitrary."""

import math
from collections.abc import Collection, Sequence

import numpy as np
from scipy.linalg import null_space

from betahat.analysis.diagnostics.importance import column_scales, dependences
from betahat.formula.design import Design, Term
from betahat.formula.functions import width
from betahat.models.fit import Fit
from betahat.numerics.block import Array, Block
from betahat.numerics.covariance import critical

NUMBERS = ("estimate", "conf_low", "conf_high")


def unidentified(fit: Fit) -> list[str]:
    """The coefficients that have a number only because another was aliased."""
    involved = dependences(fit).any(axis=1) & ~np.isnan(fit.predictor.estimates)
    return [name for name, is_involved in zip(fit.design.names, involved) if is_involved]


def identified_changes(fit: Fit, terms: Sequence[Term]) -> Array:
    """A basis, in columns, of the changes in these terms' columns whose effect the rows determine.
    Each column is in units of its spread."""
    parts = dependences(fit)[_columns(terms)]
    return null_space(parts.T) if parts.any() else np.eye(len(parts))


def _columns(terms: Sequence[Term]) -> Array:
    return np.concatenate([np.arange(term.start, term.stop) for term in terms])


def is_testable(fit: Fit) -> bool:
    return fit.inference is not None and fit.inference.covariance.has_new_tests and not fit.is_exact


def _level_sums(design: Design, terms: Sequence[Term], labels: Collection[str]) -> Array:
    """Where a term has a column for every level of one of these factors, those columns also stand
    in for a missing term, such as the intercept. Each row here sums one such set."""
    columns, sums = _columns(terms), []
    for term in terms:
        sizes = [
            len(design.levels[v]) - (v not in term.full)
            if v in design.levels
            else width(design.nodes[v])
            for v in term.variables
        ]
        places = columns.searchsorted(np.arange(term.start, term.stop)).reshape(sizes, order="F")
        for axis, label in enumerate(term.variables):
            if label in term.full and label in labels:
                sets = np.moveaxis(places, axis, -1).reshape(-1, sizes[axis])
                sums += [np.bincount(each, minlength=len(columns)) for each in sets]
    return np.array(sums).reshape(-1, len(columns))


def joint_p(fit: Fit, terms: Sequence[Term], labels: Collection[str]) -> float:
    """Of the test that these variables, which these terms hold, make no difference."""
    inference, columns = fit.require_inference("explain()"), _columns(terms)
    whitening, basis = inference.whitening, identified_changes(fit, terms)
    basis = basis * column_scales(fit)[columns, None]
    if len(sums := _level_sums(fit.design, terms, labels)) and basis.size:
        basis = basis @ null_space(sums @ basis)
    if not basis.size:
        return math.nan
    is_kept = np.isin(columns, whitening.kept)
    rows = basis[is_kept].T @ whitening.inverse[whitening.kept.searchsorted(columns[is_kept])]
    axes = np.linalg.qr(rows.T)[0]
    return inference.covariance.test(axes, inference.effects @ axes).p_value


def estimated(fit: Fit, changes: Array, level: float) -> Array:
    """For each change in a row of [1, X, offset], its effect and the limits; NaN for what is not
    determined, and for limits that the fit cannot give."""
    if is_testable(fit):
        values, errors, df = fit.require_inference("explain()").contrasts(changes)
        half = critical(level, df) * errors
        return np.column_stack([values, values - half, values + half])
    found = np.full((len(changes), 3), np.nan)
    found[:, 0] = changes @ fit.predictor.slopes + changes[:, -1]
    if fit.inference is None:
        return found
    root = fit.inference.whitening.root
    found[abs(found[:, 0]) < 1e-14 * root.size[-1] / root.weight**0.5, 0] = 0
    if not fit.is_exact:  # a saved fit with CR2 errors has limits for single coefficients only
        limits = fit.estimates_table(level)["conf_low", "conf_high"].to_numpy()
        for change, values in zip(changes, found):
            if len(places := np.flatnonzero(change)) == 1 and not change[-1]:
                values[1:] = limits[places[0] - fit.design.columns.start] * change[places[0]]
    found[fit.predictor.undetermined(Block(changes, np.arange(changes.shape[1])))] = np.nan
    return found
