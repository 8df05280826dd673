"""At a tiny lambda on nearly collinear columns, a penalised fit is right or an error."""

from contextlib import ExitStack
from decimal import Decimal, localcontext
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import betahat as bh
from betahat.models.penalised import elastic_net
from betahat.numerics.penalised import accuracy, descent, lasso, ridge

decimals = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])


def solved(matrix, right):
    """Gauss-Jordan elimination, for a positive definite matrix."""
    rows = np.c_[matrix, right]
    for i in range(len(rows)):
        pivot = rows[i] / rows[i, i]
        rows = rows - np.outer(rows[:, i], pivot)
        rows[i] = pivot
    return rows[:, -1]


def twin(x, y, weights, factors, alpha, lam, intercept, standardize):
    """The slopes from the manual's definition, in 120 digits, adding one column at a time."""
    with localcontext(prec=120):
        x, y, w, v = decimals(x), decimals(y), decimals(weights), decimals(factors)
        w, v, alpha, lam = w / w.sum(), v * len(v) / v.sum(), Decimal(alpha), Decimal(lam)
        scale = np.sqrt(w @ (x - w @ x) ** 2) if standardize else 1
        x, y = (x - w @ x, y - w @ y) if intercept else (x, y)
        l1, l2 = lam * v * alpha * scale, lam * v * (1 - alpha) * scale**2 / (w @ y**2).sqrt()
        gram, cross = x.T * w @ x, x.T * w @ y
        gram += np.diag(l2 + Decimal("1e-50") * gram.diagonal())  # which settles ties
        b, signs = decimals(np.zeros(len(v))), np.zeros(len(v), int)
        while True:
            gradient = cross - gram @ b
            excess = np.where(signs == 0, abs(gradient) - l1, 0)
            if excess.max() < Decimal("1e-80"):
                return b.astype(float)
            signs[excess.argmax()] = 1 if gradient[excess.argmax()] > 0 else -1
            while True:
                on = np.flatnonzero(signs)
                step = solved(gram[np.ix_(on, on)], (cross - l1 * signs)[on]) - b[on]
                kinks = [(-b[j] / s, j) for j, s in zip(on, step) if l1[j] * s * signs[j] < 0]
                share, first = min([(Decimal(1), -1), *kinks])
                b[on] += share * step
                if first < 0:
                    break
                b[first], signs[first] = Decimal(0), 0


def collinear(rng, rows, columns, kind, gap):
    """Columns that would be dependent, exactly and in any arithmetic, but for noise of `gap`."""
    x = np.round(256 * rng.normal(size=(rows, columns))) / 256 * (rng.random((rows, columns)) < 0.8)
    noise = gap * rng.normal(size=(rows, columns))
    if kind == "copy":
        x[:, 2] = x[:, 1] + noise[:, 0]
    elif kind == "sum":
        x[:, 3] = x[:, 0] + x[:, 1] - x[:, 2] + noise[:, 0]
    else:
        x = x[:, :3] @ np.c_[np.eye(3), rng.integers(1, 9, (3, columns - 3))] + noise
    return x


ROUTES = {  # what to change so that small data takes each route
    "dense": [],
    "sparse": [(elastic_net, "SMALL_SPARSE", 0)],
    "descent": [
        (elastic_net, "SMALL_SPARSE", 0),
        (lasso, "ROOM", 0),
        (ridge, "LARGEST_SPARSE", 0),
        (descent, "MOST_SWEEPS", 1000),
        (accuracy, "LARGEST", 0),
    ],
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("alpha", [0, 0.5, 1])
@settings(max_examples=settings().max_examples // 2)
@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from([(30, 5), (30, 5), (12, 9), (8, 12), (6, 52)]),
    kind=st.sampled_from(["copy", "sum", "low rank"]),
    gap=st.sampled_from([0, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8]),
    lam=st.sampled_from([0, 0, 1e-16, 1e-14, 1e-12, 1e-10, 1e-8, 1e-6]),
    noise=st.sampled_from([1, 1e-3, 0]),
    extras=st.sets(st.sampled_from(["weights", "factors", "free", "origin", "raw", "path"])),
)
@example(
    seed=203253883, shape=(8, 12), kind="copy", gap=1e-7, lam=1e-8, noise=0, extras={"path"}
)  # with as many coefficients as rows, a near copy is exactly dependent, but not a tie
@example(
    seed=987371633,
    shape=(8, 12),
    kind="low rank",
    gap=1e-3,
    lam=1e-8,
    noise=1,
    extras={"weights", "raw"},
)  # large coefficients that cancel to a nearly perfect fit
@example(
    seed=4281598922,
    shape=(8, 12),
    kind="low rank",
    gap=1e-3,
    lam=0,
    noise=0,
    extras={"weights", "raw"},
)  # rounding can drive coefficients far along a dependency
def test_right_or_refused(route, alpha, seed, shape, kind, gap, lam, noise, extras):
    rng, (rows, columns) = np.random.default_rng(seed), shape
    x = collinear(rng, rows, columns, kind, gap)
    y = x[:, :4] @ rng.normal(size=4) + noise * rng.normal(size=rows)
    x *= 2.0 ** rng.integers(-3, 4, columns)
    weights = rng.uniform(0.1, 3, rows) if "weights" in extras else np.ones(rows)
    factors = rng.uniform(0.2, 5, columns) if "factors" in extras else np.ones(columns)
    factors[1] *= "free" not in extras
    options = {"intercept": "origin" not in extras, "standardize": "raw" not in extras}
    try:
        with ExitStack() as changes:
            for change in ROUTES[route]:
                changes.enter_context(patch.object(*change))
            fit = bh.elastic_net(
                x=x if route == "dense" else sparse.csr_array(x),
                y=y,
                alpha=alpha,
                lambdas=[0.1, 1e-3, lam] if "path" in extras else lam,
                folds=None,
                weights=weights,
                penalty_factor=factors,
                **options,
            )
    except bh.BetahatError as error:
        assert "too nearly collinear" in str(error)
        plainly_possible = shape == (30, 5) and gap >= 1e-2 and route != "descent"
        assert not plainly_possible
        return
    got = fit.tidy(at=lam)["estimate"].to_numpy()[int(options["intercept"]) :]
    wanted = twin(x, y, weights, factors, alpha, lam, **options)
    centred = x - np.average(x, 0, weights) if options["intercept"] else x
    sizes = np.linalg.norm(centred, axis=0)
    allowed = 2e-6 * abs(wanted * sizes).max()
    assert_allclose(centred @ got, centred @ wanted, atol=allowed, rtol=0)
    residuals = y - np.average(y, 0, weights) * options["intercept"] - centred @ wanted
    loss = np.average(residuals**2, 0, weights)
    assert fit.glance(at=lam)["rmse"].item() ** 2 == pytest.approx(loss, abs=1e-6 * y.var())
    dependent = gap == 0 or columns >= rows
    if dependent and lam == 0:
        return  # many coefficients give that fit
    if gap == 0 and alpha == 1:  # and many may have the least penalty too
        sd = np.sqrt(np.cov(x.T, aweights=weights).diagonal()) if options["standardize"] else 1
        assert abs(got) @ (sd * factors) == pytest.approx(abs(wanted) @ (sd * factors), rel=1e-5)
    else:
        assert_allclose(got * sizes, wanted * sizes, atol=allowed, rtol=0)


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_no_penalty_on_columns_that_differ_in_the_seventh_digit_is_refused(alpha):
    rng = np.random.default_rng(0)
    x = collinear(rng, 200, 4, "copy", 1e-7)
    fit = bh.elastic_net(x=x, y=x[:, 1] + rng.normal(size=200), alpha=alpha)
    with pytest.raises(bh.BetahatError, match="at lambda = 0, because some columns"):
        fit.tidy(at=0)


@pytest.mark.parametrize("shape", [(40, 6), (10, 80), (20, 2500)])
@pytest.mark.parametrize("lam", [0, 1e-14])
def test_ridge_on_dependent_columns_tends_to_the_shortest_solution(shape, lam):
    rng = np.random.default_rng(0)
    x, y = collinear(rng, *shape, "sum", 0), rng.normal(size=shape[0])
    x = x[:, x.std(axis=0) > 0]
    wanted = np.linalg.pinv((x - x.mean(axis=0)) / x.std(axis=0), 1e-10) @ y / x.std(axis=0)
    fit = bh.ridge(x=x, y=y, lambdas=lam, folds=None)
    assert_allclose(fit.tidy()["estimate"][1:], wanted, atol=1e-10)


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
@pytest.mark.parametrize("gap", [0, 1e-9, 1e-6])
def test_an_extended_grid_ends_where_accuracy_does(alpha, gap):
    rng = np.random.default_rng(1)
    x = collinear(rng, 60, 5, "sum", gap)
    y = x @ rng.normal(size=5)
    fit = bh.elastic_net(x=x, y=y, alpha=alpha, penalty_factor=[1, 2, 3, 4, 5])
    wanted = twin(x, y, np.ones(60), np.arange(1, 6), alpha, fit.lambda_min, True, True)
    assert "still falling" in fit.notes[0]
    assert_allclose(fit.tidy()["estimate"][1:], wanted, atol=2e-6 * abs(wanted).max())
