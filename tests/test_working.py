import numpy as np
import polars as pl
import pytest
from conftest import DATA
from pytest import approx

import betahat as bh


def test_worked_example():
    steps = bh.working(bh.lm("y ~ x1 + x2", pl.read_csv(DATA / "simulated.csv")))
    assert steps["estimate"] == approx([2.135065, 1.366828, -2.976189], abs=1e-6)
    assert steps["sse"] == approx(87.7818656)
    assert steps["std_error"] == approx([0.09614, 0.10487, 0.09899], abs=1e-5)
    assert "SSE = Σ e² = 87.78187" in str(steps) and "slope" not in steps
    assert steps.tidy().filter(name="XtX").row(0) == ("XtX", "(Intercept)", "(Intercept)", 100)


@pytest.mark.parametrize("weights", [None, "qsec"])
@pytest.mark.parametrize(
    "formula",
    [
        "mpg ~ wt",
        "mpg ~ 0 + wt + hp",
        "mpg ~ wt + I(2 * wt) + factor(cyl)",
        "mpg ~ am + offset(wt)",
    ],
)
def test_every_step_follows_from_those_before(cars, formula, weights):
    v = bh.working(bh.lm(formula, cars, weights=weights))
    x, y, w = v["X"], v["y"], cars[weights].to_numpy() if weights else np.ones(32)
    (n, k), centred = x.shape, "0 +" not in formula
    assert v["XtX"] == approx(x.T * w @ x) and v["Xty"] == approx(x.T * w @ y)
    assert v["XtX_inv"] == approx(np.linalg.inv(v["XtX"]))
    assert v["estimate"] == approx(v["XtX_inv"] @ v["Xty"])
    assert v["fitted"] == approx(x @ v["estimate"]) and v["residuals"] == approx(y - v["fitted"])
    mean = np.average(y, weights=w) * centred
    assert v.get("mean_y", 0) == approx(mean)
    sums = [w @ (y - mean) ** 2, w @ (v["fitted"] - mean) ** 2, w @ v["residuals"] ** 2]
    assert [v["sst"], v["ssr"], v["sse"]] == approx(sums)
    assert [v["msr"], v["mse"]] == approx([sums[1] / (k - centred), sums[2] / (n - k)])
    assert v["f"] == approx(v["msr"] / v["mse"])
    assert v["adj_r_squared"] == approx(1 - (1 - v["r_squared"]) * (n - centred) / (n - k))
    assert v["vcov"] == approx(v["variance"] * v["XtX_inv"])
    assert v["t"] == approx(v["estimate"] / np.sqrt(v["vcov"].diagonal()))
    if k == 2 and centred:
        assert v["cov_xy"] == approx(w @ ((x[:, 1] - v["mean_x"]) * (y - mean)) / (n - 1))
        assert [v["intercept"], v["slope"]] == approx(v["estimate"])
        assert v["slope_error"] == approx(v["std_error"][1])


def test_a_robust_fit_shows_its_sandwich(cars):
    v = bh.working(bh.lm("mpg ~ wt", cars, vcov="HC0"))
    meat = v["X"].T * v["residuals"] ** 2 @ v["X"]
    assert v["vcov"] == approx(v["XtX_inv"] @ meat @ v["XtX_inv"])
    assert v["f"] == approx(v["t"][1] ** 2) and v["classical_f"] == approx(91.37533)
    assert "HC0" in str(v) and "slope_error" not in v


def test_large_matrices_are_abbreviated():
    x = np.random.default_rng(0).normal(size=(60_000, 31))
    steps = bh.working(bh.lm(x=x[:, 1:], y=x[:, 0]))
    text = str(steps)
    assert len(text.splitlines()) < 150 and steps["X"].shape == (60_000, 31)
    assert f"row 59999 {x[-1, 0]:.7g}" in " ".join(text.split())


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ 1", "y ~ 0"])
def test_fits_with_nothing_to_test(formula):
    steps = bh.working(bh.lm(formula, {"x": [1, 4], "y": [3, 6]}))
    assert np.isnan(steps["f"]) and "nan" not in str(steps) + steps._repr_html_()


def test_names_stay_text_in_a_notebook(cars):
    page = bh.working(bh.lm("mpg ~ `$a_<b>$`", cars.rename({"wt": "$a_<b>$"})))._repr_html_()
    mathematics = "".join(page.split("$$")[1::2])
    assert r"(X'X)^{-1} = \begin{bmatrix} 0.3800079" in mathematics and mathematics.isascii()
    assert "a_" not in mathematics and "<b>" not in page and "a_&lt;b&gt;" in page


def test_only_least_squares(cars):
    with pytest.raises(bh.BetahatError, match="lm"):
        bh.working(bh.lad("mpg ~ wt", cars))
