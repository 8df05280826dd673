"""`lm_mle` against least squares in closed form, and `lad` against linear programming."""

import numpy as np
import pytest
from scipy import optimize, stats

import betahat as bh

from .agreement import About, agree, chance, require
from .cases import generated
from .tables import pick
from .twin.least_squares import length


@generated(0.1, errors="classical", weighted=0)
def test_lm_mle(case):
    twin, n, tolerance = case.twin, case.twin.n, case.twin.tolerance
    sigma = np.sqrt(twin.rss / n)
    estimate = np.append(twin.estimates(twin.coefficients), sigma)
    error = sigma * np.append(length(twin.contrasts(twin.coefficients), 1), (2 * n) ** -0.5)
    fit = bh.lm_mle(case.formula.text, case.table)
    agree(
        fit.tidy(),
        tolerance,
        term=[*case.design.names, "sigma"],
        estimate=About(estimate, error),
        std_error=error,
        p_value=chance(2 * stats.norm.sf(abs(estimate / error))),
        conf_low=About(estimate - stats.norm.ppf(0.975) * error, error),
    )
    log_lik = stats.norm.logpdf(twin.resid, 0, sigma).sum()
    agree(fit.glance(), tolerance, log_lik=About(log_lik, n))

    # At a profile's limit, the residual sum has grown by the factor exp(χ² / n).
    half = error[:-1] * np.sqrt(n * np.expm1(stats.chi2.ppf(0.95, 1) / n))
    limits = {
        "conf_low": About(estimate[:-1] - half, half),
        "conf_high": About(estimate[:-1] + half, half),
    }
    if twin.rank < 15:  # the search for a limit stops within 1e-8 of it
        agree(fit.tidy(interval="profile")[:-1], tolerance + 1e-8, **limits)


def quantile_fit(twin, tau):
    """The change from least squares' Q'y that has the least loss, and whether it is the only one.

    It is the multipliers of the dual problem: maximise e'a with Q'a = 0 and tau - 1 <= a <= tau.
    """
    e = twin.resid / twin.sigma
    found = optimize.linprog(-e, A_eq=twin.q.T, b_eq=np.zeros(twin.rank), bounds=(tau - 1, tau))
    require(found.success)
    through = np.flatnonzero((found.x > tau - 1 + 1e-6) & (found.x < tau - 1e-6))
    if len(through) < twin.rank:
        return -found.eqlin.marginals * twin.sigma, False
    change = np.linalg.solve(twin.q[through], twin.resid[through])
    # The solver's own tolerance is 1e-7, so its answer is checked.
    require(((twin.resid - twin.q @ change) * (found.x - tau + 0.5) > -1e-12 * twin.sigma).all())
    return change, True


def nid_errors(twin, tau):
    """Hendricks and Koenker's sandwich, with Hall and Sheather's bandwidth."""
    z, normal = stats.norm.ppf(tau), stats.norm
    h = (1.5 * normal.ppf(0.975) ** 2 * normal.pdf(z) ** 2 / (2 * z**2 + 1) / twin.n) ** (1 / 3)
    while not h < tau < 1 - h:
        h /= 2
    (low, one_low), (high, one_high) = quantile_fit(twin, tau - h), quantile_fit(twin, tau + h)
    gaps = twin.q @ (high - low) / twin.sigma
    if (
        not (one_low and one_high)
        or (twin.hat == 1).any()
        or ((gaps > 1e-12) & (gaps < 1e-4)).any()
    ):
        return About(np.full(len(twin.coefficients), np.nan), np.inf)
    density = 2 * h / np.where(gaps > 1e-12, gaps * twin.sigma, np.inf)
    bread = twin.q.T * density @ twin.q
    if (condition := np.linalg.cond(bread)) > 1e8:
        return About(np.full(len(twin.coefficients), np.nan), np.inf if condition < 1e14 else 0)
    errors = length(twin.contrasts(twin.coefficients) @ np.linalg.inv(bread), 1)
    errors *= np.sqrt(tau * (1 - tau))
    return About(errors, np.nan_to_num(errors) / gaps[gaps > 1e-12].min())


def compare_lad(case):
    twin, tau = case.twin, pick(case.rng, 0.5, 0.5, 0.25, 0.9, 0.03)
    require(twin.tolerance and twin.rank < 40)
    change, unique = quantile_fit(twin, tau)
    fit = bh.lad(case.formula.text, case.table, quantile=tau)
    assert np.flatnonzero(np.isfinite(list(fit.coef.values()))).tolist() == twin.kept.tolist()

    def loss(residuals):
        return residuals @ (tau - (residuals < 0))

    least, own = loss(twin.resid - twin.q @ change), fit.augment()["resid"].to_numpy()
    losses = {"given": fit.glance()["loss"], "reached": [loss(own)]}
    agree(losses, twin.tolerance, **dict.fromkeys(losses, About(least, twin.sigma * twin.n)))
    assert unique != any("not unique" in note for note in fit.notes)
    if unique:
        contrasts = twin.contrasts(twin.coefficients)
        estimates = twin.estimates(twin.coefficients) + contrasts @ change
        estimate = About(estimates, twin.sigma * length(contrasts, 1) * np.sqrt(twin.n))
        agree(fit.tidy(), twin.tolerance, estimate=estimate, std_error=nid_errors(twin, tau))


@generated(0.15, errors="classical", weighted=0)
def test_lad(case):
    compare_lad(case)


# It samples the rows from 400 for each column, uses threads above 5,000, and sums by 20,000.
@pytest.mark.parametrize("rows", [800, 801, 5000, 5001, 20_001])
@generated(0.002, errors="classical", weighted=0)
def test_lad_at_size(case, rows):
    require(case.twin.rank == 2 if rows < 1000 else case.twin.rank < 12)
    compare_lad(case)
