from contextvars import copy_context
from itertools import combinations
from threading import current_thread, main_thread

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import linprog

import betahat as bh
from betahat.progress import watcher


def loss(errors, tau):
    return errors @ (tau - (errors < 0))


@given(
    st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=4, max_size=10),
    st.sampled_from([0.25, 0.5, 0.9]),
)
def test_tied_data_against_every_vertex(rows, tau):
    z = np.column_stack([np.ones(len(rows)), rows])
    x, y = z[:, :3], z[:, 3]
    assume(np.linalg.matrix_rank(x) == 3)
    bases = [
        list(b) for b in combinations(range(len(y)), 3) if abs(np.linalg.det(x[list(b)])) > 0.5
    ]
    vertices = np.array([np.linalg.solve(x[b], y[b]) for b in bases])
    losses = np.array([loss(y - x @ b, tau) for b in vertices])
    best = vertices[losses < losses.min() + 1e-10]
    fit = bh.lad(x=x[:, 1:], y=y, quantile=tau)
    assert abs(best - list(fit.coef.values())).max(axis=1).min() < 1e-12
    assert fit.loss == approx(losses.min(), abs=1e-12)
    assert any("not unique" in note for note in fit.notes) == (np.ptp(best, axis=0).max() > 1e-9)


@pytest.mark.parametrize("tau", [0.5, 0.03])
@pytest.mark.parametrize("kind", ["normal", "cauchy", "ties", "rare level", "unequal"])
def test_preprocessing_loses_nothing(kind, tau):
    random, n = np.random.default_rng(1), 4000
    draw = random.standard_cauchy if kind == "cauchy" else random.standard_normal
    x, errors = draw((n, 2)), draw(n)
    if kind == "rare level":
        x[:, 1] = np.arange(n) < 3
    y = x.sum(axis=1) + errors * (np.exp(2 * x[:, 0]) if kind == "unequal" else 1)
    if kind == "ties":
        x, y = x.round(), y.round()
    fit, design = bh.lad(x=x, y=y, quantile=tau), np.column_stack([np.ones(n), x])
    least = -linprog(-y, A_eq=design.T, b_eq=np.zeros(3), bounds=(tau - 1, tau)).fun
    assert loss(y - design @ list(fit.coef.values()), tau) == approx(least, rel=1e-10)
    assert fit.loss == approx(least, rel=1e-10)


def test_medians():
    assert bh.lad("y ~ 1", {"y": [9, 1, 4]}).coef == {"(Intercept)": 4}
    assert "not unique" in str(bh.lad("y ~ 1", {"y": [1, 2, 3, 4]}))
    assert "not unique" not in str(bh.lad("y ~ 1", {"y": [1, 2, 2, 3]}))


@pytest.fixture
def data():
    u, e = np.random.default_rng(2).normal(size=(2, 201))
    return pl.DataFrame({"x": (u + 1.7e9) - 1.7e9, "y": 1 + 2 * u + e})


@pytest.mark.parametrize(
    ("change", "factor"),
    [
        (pl.col("x") + 1.7e9, 1),
        (pl.col("x") * 1e14, 1e-14),
        (pl.col("y") * 1e-12, 1e-12),
        (pl.when(pl.col("y") == pl.col("y").max()).then(1e37).otherwise("y").alias("y"), 1),
    ],
)
def test_units_offsets_and_a_wild_value_change_nothing(data, change, factor):
    data = data.with_columns(y=pl.when(pl.int_range(201) == 0).then(50.0).otherwise("y"))
    plain, changed = bh.lad("y ~ x", data), bh.lad("y ~ x", data.with_columns(change))
    assert np.divide(changed.tidy().row(1)[1:3], factor) == approx(plain.tidy().row(1)[1:3])
    assert np.sort(abs(changed.augment()["resid"].to_numpy()))[1] < 1e-13 * max(factor, 1e-1)


@pytest.mark.parametrize("model", ["y ~ x + t", "y ~ 0 + g + x + t", "y ~ t * x", "y ~ g + x + t"])
@pytest.mark.parametrize("levels", [3, 15])
def test_a_timestamp_keeps_its_digits(model, levels):
    u, x, e = np.random.default_rng(0).normal(size=(3, 201))
    u, x = (u + 1.7e9) - 1.7e9, np.rint(4 * x) / 4
    u = np.rint(u * 2**16) / 2**16  # so that t * x is exact too
    data = {"x": x, "g": [f"k{j % levels}" for j in range(201)], "y": x + u + e}
    near, far = (bh.lad(model, data | {"t": u + start}, quantile=0.37) for start in (0, 1.7e9))
    last = far.terms[-1]
    assert far.coef[last] == approx(near.coef[last], rel=1e-13)


def test_a_timestamp_as_the_response_keeps_the_loss(data):
    exact = data.with_columns(y=(pl.col("y") + 1.7e9) - 1.7e9)
    near, far = bh.lad("y ~ x", exact), bh.lad("I(y + 1.7e9) ~ x", exact)
    assert (far.coef["x"], far.loss) == approx((near.coef["x"], near.loss), rel=1e-13)


@pytest.mark.parametrize("seed", range(10))
def test_an_ill_conditioned_fit_has_the_loss_of_its_own_rows(seed):
    u, v, e = np.random.default_rng(seed).normal(size=(3, 40))
    fit = bh.lad("y ~ t + near", {"t": 1e6 + u, "near": 1e6 + u + 1e-5 * v, "y": v + e})
    plain = bh.lad("y ~ t + v", {"t": u, "v": (1e6 + u + 1e-5 * v) - (1e6 + u), "y": v + e})
    assert fit.loss == approx(loss(fit.augment()["resid"].to_numpy(), 0.5), rel=1e-13)
    assert fit.loss == approx(plain.loss, rel=1e-9)


def test_aliased_columns_offsets_and_missing_values(data):
    more = data.with_columns(twice=2 * pl.col("x"), y=pl.col("y").shift(1))
    fit = bh.lad("y ~ x + twice + offset(x)", more)
    assert np.isnan(fit.coef["twice"]) and fit.nobs == 200
    assert fit.coef["x"] + 1 == approx(bh.lad("y ~ x", more).coef["x"])
    rows = fit.augment()
    assert (rows["fitted"] + rows["resid"]).to_numpy() == approx(more["y"][1:].to_numpy())
    assert fit.glance()["mae"][0] == approx(rows["resid"].abs().mean())
    assert fit.glance()["rmse"][0] == approx((rows["resid"] ** 2).mean() ** 0.5)


def test_a_level_with_one_row_costs_only_its_own_error(data):
    errors = bh.lad("y ~ x + first", data.with_columns(first=pl.int_range(201) == 0)).tidy()
    assert errors["std_error"].is_null().to_list() == [False, False, True]
    assert errors.row(1)[1:3] == approx(bh.lad("y ~ x", data[1:]).tidy().row(1)[1:3], rel=0.05)


@pytest.mark.parametrize("last", [60, 1000])
def test_no_errors_are_made_of_rounding(last):
    fit = bh.lad(x=np.arange(21) / 7, y=[*np.arange(20) * 3, last])
    assert fit.coef["x1"] == approx(21)
    assert fit.tidy()["std_error"].null_count() == 2 and fit.notes


def test_saves(data, tmp_path):
    fit = bh.lad("y ~ x", data.lazy(), quantile=0.8)
    bh.save(fit, tmp_path / "fit.json")
    loaded = bh.load(tmp_path / "fit.json")
    assert str(loaded) == str(fit)
    at_zero = loaded.predict({"x": [0]}, interval="confidence").row(0)[:3]
    assert at_zero == approx(fit.tidy().select("estimate", "conf_low", "conf_high").row(0))
    with pytest.raises(bh.BetahatError, match="no prediction interval"):
        loaded.predict({"x": [0]}, interval="prediction")


@pytest.mark.parametrize("quantile", [0, 1, 50, "median", float("nan")])
def test_bad_quantile(data, quantile):
    with pytest.raises(bh.BetahatError, match="quantile must be"):
        bh.lad("y ~ x", data, quantile=quantile)


@pytest.mark.parametrize("tau", [0.5, 0.23])
@pytest.mark.parametrize("kind", ["normal", "ties", "sampled", "slopes", "collinear", "aliased"])
def test_wide_factors_against_their_columns_and_a_linear_program(kind, tau):
    random, n = np.random.default_rng(3), 7000 if kind == "sampled" else 900
    levels = 12 if kind == "sampled" else 30
    g, h = random.integers(levels, size=n), random.integers(13, size=n)
    x, z, e = random.normal(size=(3, n))
    g[0] = levels  # a level of one row
    y = x + np.sin(g) + e
    data = {"g": g, "h": h, "x": x, "z": z, "y": y.round() if kind == "ties" else y}
    terms = {
        "ties": "factor(g) + factor(h)",
        "slopes": "x * factor(h) + factor(g)",
        "collinear": "x + I(x + 1e-5 * z) + factor(g)",
        "aliased": "x + I(2 * g) + factor(g)",
    }.get(kind, "x + factor(g)")
    fit, design = bh.lad(f"y ~ {terms}", data, quantile=tau), bh.model_matrix(f"~ {terms}", data)
    columns, coef = design.to_numpy(), np.nan_to_num(list(fit.coef.values()))
    least = -linprog(-data["y"], A_eq=columns.T, b_eq=0 * coef, bounds=(tau - 1, tau)).fun
    assert (fit.loss, loss(data["y"] - columns @ coef, tau)) == approx((least, least), rel=1e-9)
    dense = bh.lad(x=columns[:, 1:], y=data["y"], quantile=tau)
    assert ("not unique" in str(fit)) == ("not unique" in str(dense))
    if "not unique" not in str(fit):
        for name in ("estimate", "std_error"):
            got, want = (each.tidy()[name].to_numpy() for each in (fit, dense))
            assert got == approx(want, rel=1e-6, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize("seed", range(5))
def test_groups_far_apart_beside_their_errors_each_get_their_median(seed):
    g = np.repeat([0, 1, 2], [301, 51, 51])
    y = 1e5 * g + 1e-5 * np.random.default_rng(seed).normal(size=len(g))
    fitted = bh.lad("y ~ factor(g)", {"g": g, "y": y}).predict({"g": [0, 1, 2]})["fit"]
    assert fitted.to_list() == approx([np.median(y[g == j]) for j in range(3)], abs=1e-8, rel=0)


def test_a_fit_in_threads_can_be_stopped():
    class Watcher:
        def check(self):
            if current_thread() is not main_thread():
                raise InterruptedError

    x, context = np.random.default_rng(0).normal(size=(30_000, 10)), copy_context()
    context.run(watcher.set, Watcher())
    with pytest.raises(InterruptedError):
        context.run(bh.lad, x=x[:, 1:], y=x[:, 0])
