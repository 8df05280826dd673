"""Where a number does not exist, or the rows have changed, there is no number."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

import betahat as bh
from betahat.models.linear import least_squares


@pytest.mark.parametrize(("rows", "sizes"), [(20, (4, 4)), (100, (4, 4, 3)), (300, (6, 5, 4))])
def test_empty_cells_give_the_fit_of_qr(rows, sizes):
    formula = "y ~ " + " * ".join("abc"[: len(sizes)])
    for seed in range(40):
        rng = np.random.default_rng(seed)
        data = {
            name: [f"{name}{i}" for i in rng.choice(k, rows, p=rng.dirichlet([2] * k))]
            for name, k in zip("abc", sizes)
        }
        data["y"] = y = rng.normal(20, 3, rows).round(1)
        fit, x = bh.lm(formula, data), bh.model_matrix(formula, data).to_numpy()
        kept = ~np.isnan(list(fit.coef.values()))
        assert kept.sum() == np.linalg.matrix_rank(x) == np.linalg.matrix_rank(x[:, kept])
        q, r = np.linalg.qr(x[:, kept])
        sigma = np.linalg.norm(y - q @ (q.T @ y)) / np.sqrt(rows - kept.sum())
        table, errors = fit.tidy().filter(kept), sigma * np.linalg.norm(np.linalg.inv(r), axis=1)
        assert table["estimate"].to_numpy() == approx(np.linalg.solve(r, q.T @ y), abs=1e-8)
        assert table["std_error"].to_numpy() == approx(errors, rel=1e-8)


@pytest.mark.parametrize("call", [bh.lm, bh.lm_mle, bh.lad, bh.ridge])
def test_an_array_changed_after_the_fit_gives_no_new_numbers(call):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400_000)
    y = 2 * x + rng.normal(size=len(x))
    before = call("y ~ x", {"x": x.copy(), "y": y.copy()}).augment()["resid"].to_numpy()
    fit = call("y ~ x", pl.DataFrame({"x": x, "y": y}))  # Polars shares the arrays' memory
    x[abs(x) < 1.5] = 0
    try:
        assert np.allclose(fit.augment()["resid"], before)
    except bh.BetahatError as error:
        assert "changed" in str(error)


def test_sums_of_squares_that_do_not_add_up_are_an_error(cars, monkeypatch):
    right = least_squares.Root.of

    def wrong(*arguments):
        root = right(*arguments)
        root.matrix[-1, -1] *= 0.999
        return root

    monkeypatch.setattr(least_squares.Root, "of", wrong)
    with pytest.raises(bh.BetahatError, match="own check"):
        bh.lm("mpg ~ wt", cars)


@pytest.mark.parametrize(
    "options", [{"vcov": "HAC"}, {"cluster": "gear"}, {"cluster": "gear", "vcov": "CR1"}]
)
def test_a_level_with_one_row_has_no_robust_error(cars, options):
    errors = dict(bh.lm("mpg ~ factor(carb)", cars, **options).tidy()["term", "std_error"].rows())
    assert errors["factor(carb)8"] is None and errors["factor(carb)2"] > 0


@pytest.mark.parametrize("vcov", ["CR1", "CR2"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_an_indicator_within_one_cluster_has_no_clustered_error(vcov, weights):
    rng = np.random.default_rng(1)
    g, late = np.repeat(np.arange(12), 8), np.tile(np.arange(8) > 3, 12)
    data = {"g": g, "x": rng.normal(size=96), "y": rng.normal(size=96), "w": rng.uniform(1, 3, 96)}
    data |= {"one": (g == 0) * late * 1.0, "two": np.isin(g, [1, 2]) * late * 1.0}
    for formula in ("y ~ x + one + two", "y ~ x + one + two + factor(g)"):
        fit = bh.lm(formula, data, cluster="g", vcov=vcov, weights=weights)
        errors = dict(fit.tidy()["term", "std_error"].rows())
        assert errors["one"] is None and errors["x"] > 0 and errors["two"] > 0
        assert errors.get("factor(g)5") is None


def test_a_difference_that_is_zero_by_construction_has_no_test(cars):
    fit = bh.lm("mpg ~ scale(wt):factor(cyl)", cars)
    found = bh.means(fit, "cyl").differences()
    assert found["estimate"].to_list() == [0] * 3 and found["p_value"].null_count() == 3
    with pytest.raises(bh.BetahatError, match="needs a coefficient"):
        bh.hypothesis(bh.lm("mpg ~ wt", cars), "0.1 * wt + 0.2 * wt = 0.3 * wt")


@pytest.mark.parametrize("call", [bh.lm, bh.lm_mle, bh.lad, bh.ridge])
def test_the_response_scale_undoes_the_whole_transformation(cars, call):
    shifted = cars.with_columns(z=pl.col("mpg") + 1)
    whole, plain = (
        call(f"{y} ~ wt + hp", shifted).predict({"wt": [3], "hp": [99]}, scale="response")["fit"][0]
        for y in ("log(mpg + 1)", "log(z)")
    )
    assert whole == approx(plain - 1) and 15 < whole < 25
