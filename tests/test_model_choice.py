"""`subsets`, `step`, `score` and `cross_validate`. tests/generated has the awkward designs."""

import _thread
import threading
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import betahat as bh


def correlated(seed, n, p, slopes):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + rng.choice([0, 1, 3]) * rng.normal(size=(n, 1))
    return x, x @ np.resize(slopes, p) + rng.normal(size=n)


def rss_of(x, y):
    design = np.column_stack([np.ones(len(y)), x])
    return np.sum((y - design @ np.linalg.lstsq(design, y, rcond=1e-10)[0]) ** 2)


@pytest.mark.parametrize("slopes", [[0], [1], [0.3, -0.3, 0], [1e5, 0, 0.1]], ids=str)
@pytest.mark.parametrize("aliased", [False, True])
def test_subsets_are_the_best_of_all(slopes, aliased):
    x, y = correlated(len(slopes) + aliased, 40, 11, slopes)
    if aliased:
        x[:, 3], x[:, 7], x[:, 9] = x[:, 0] - x[:, 1], 2 * x[:, 8], 5
    least = [min(rss_of(x[:, c], y) for c in combinations(range(11), k)) for k in range(1, 12)]
    assert_allclose(bh.subsets(bh.lm(x=x, y=y)).tidy()["rss"], least, rtol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_subsets_of_factors_are_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(rng.integers(2, 5, 9), size=(80, 9))
    y = np.sin(codes * 2.0).sum(axis=1) * seed + rng.normal(size=80)
    data = {f"f{j}": [f"level {code}" for code in own] for j, own in enumerate(codes.T)}
    blocks = [own[:, None] == np.unique(own) for own in codes.T]
    least = [min(rss_of(np.hstack(c), y) for c in combinations(blocks, k)) for k in range(1, 10)]
    assert_allclose(bh.subsets(bh.lm("y ~ .", data | {"y": y})).tidy()["rss"], least, rtol=1e-9)


def test_subsets_with_more_terms_than_rows():
    x, y = correlated(0, 12, 16, [1, 0, 0])
    fit = bh.lm(x=x, y=y)
    result = bh.subsets(fit, 3)
    least = [min(rss_of(x[:, c], y) for c in combinations(range(16), k)) for k in (1, 2, 3)]
    assert_allclose(result.tidy()["rss"], least, rtol=1e-9)
    assert result.tidy()["cp"].null_count() == 3 and "no Cp" in str(result)
    with pytest.raises(bh.BetahatError, match="Cp needs"):
        result.best("cp")


def test_of_equal_subsets_the_earlier_terms_win(cars):
    result = bh.subsets(bh.lm("mpg ~ wt + hp + I(2 * wt) + I(wt + hp)", cars))
    assert result.tidy()["terms"][:2].to_list() == ["wt", "wt + hp"]
    assert result.best("adj_r_squared").formula == "mpg ~ wt + hp"


def test_an_exact_subset_is_the_best(cars):
    assert bh.subsets(bh.lm("I(wt - qsec) ~ hp + wt + qsec", cars)).best_size() == 2


def test_the_best_subset_keeps_the_rows_and_the_options(homes):
    fit = bh.lm("price ~ size + lot.size + district", homes, weights="w", vcov="HC3")
    best = bh.subsets(fit).best(1)
    same = bh.lm("price ~ size", homes.drop_nulls("lot.size"), weights="w", vcov="HC3")
    assert_allclose(best.tidy()["std_error"], same.tidy()["std_error"])
    assert "optimistic" in str(best)


def test_subsets_with_absorbed_effects_are_those_with_indicators(cars):
    absorbed = bh.subsets(bh.lm("mpg ~ wt + hp + qsec + I(gear^2) | gear", cars)).tidy()
    fit = bh.lm("mpg ~ factor(gear) + wt + hp + qsec + I(gear^2)", cars)
    plain = bh.subsets(fit, keep="factor(gear)").tidy()[1:]
    assert_allclose(absorbed.drop("size", "terms"), plain.drop("size", "terms"))


def test_subsets_say_when_no_term_is_worth_having():
    x, y = correlated(1, 500, 4, [0])
    assert "no terms has a lower BIC" in str(bh.subsets(bh.lm(x=x, y=y)))


def test_subsets_of_a_constant_response(cars):
    found = bh.subsets(bh.lm("k ~ wt + hp", cars.with_columns(k=3)))
    assert found.tidy()["rss"].to_list() == [0, 0] and "no residuals" in str(found)


def test_too_many_terms_are_refused_with_a_size_that_works():
    x, y = correlated(0, 300, 100, [1, 1, *[0] * 98])
    fit = bh.lm(x=x, y=y)
    with pytest.raises(bh.BetahatError, match=r"up to 60 terms.*max_size=5 or less"):
        bh.subsets(fit)
    assert bh.subsets(fit, 2).tidy()["terms"][1] == "x1 + x2"


def test_a_long_search_can_be_interrupted(cars):
    bh.subsets(bh.lm("mpg ~ wt + hp", cars))  # compiles
    x, y = correlated(0, 500, 60, [1])
    fit = bh.lm(x=x, y=y)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.3, _thread.interrupt_main).start()
        bh.subsets(fit)


@pytest.mark.parametrize("search", [bh.step, lambda *a, **k: bh.subsets(*a, **k).best()])
def test_keep(cars, search):
    fit = bh.lm("mpg ~ wt + drat * gear + I(disp/100)", cars)
    assert {"drat", "gear", "drat:gear"} <= {*search(fit, keep=["gear : drat"]).coef}
    assert len(search(fit, keep=[term.label for term in fit.design.terms]).coef) == 6
    with pytest.raises(bh.BetahatError, match="Did you mean 'drat'"):
        search(fit, keep="drt")
    with pytest.raises(bh.BetahatError, match="keep takes"):
        search(fit, keep=3)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("mpg ~ 1", {}, "terms to choose"),
        ("mpg ~ wt + hp", {"max_size": 1, "keep": ["wt", "hp"]}, "from 2 up"),
        ("mpg ~ wt:factor(am) + wt:factor(vs)", {}, "Add the term wt"),
    ],
)
def test_what_subsets_refuses(cars, formula, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.subsets(bh.lm(formula, cars), **options)


@pytest.mark.parametrize("direction", ["both", "forward"])
def test_many_steps_end_where_no_move_helps(direction):
    x, y = correlated(3, 400, 80, [0.3, 0, 0, 0])
    x[:, 60:] = x[:, :20] + x[:, 20:40]
    chosen = {int(t[1:]) - 1 for t in bh.step(bh.lm(x=x, y=y), direction=direction).terms[1:]}

    def aic(columns):
        own = x[:, sorted(columns)]
        return 400 * np.log(rss_of(own, y)) + 2 * np.linalg.matrix_rank(own)

    moves = [j for j in range(80) if direction == "both" or j not in chosen]
    assert min(aic(chosen ^ {j}) for j in moves) > aic(chosen) - 1e-6
    assert np.linalg.matrix_rank(x[:, sorted(chosen)]) == len(chosen)


def test_score(homes):
    train, test = homes[:100], homes[100:]
    fits = [bh.lm("price ~ size", train), bh.lasso("price ~ size + lot.size", train)]
    result, complete = bh.score(fits, test.lazy()), test.drop_nulls("lot.size")
    for fit, found in zip(fits, result.tidy().iter_rows(named=True)):
        errors = complete["price"] - fit.predict(complete)["fit"]
        assert found["rmse"] == pytest.approx((errors**2).mean() ** 0.5)
        assert found["mae"] == pytest.approx(errors.abs().mean())
        assert found["r_squared"] == pytest.approx(
            1 - (errors**2).mean() / complete["price"].var(0)
        )
        assert found["nobs"] == complete.height < 60
    assert "left out, for every model" in result.notes[0]


@pytest.mark.parametrize("formula", ["log(price) ~ size", "price ~ size | district"])
def test_score_on_the_rows_fitted_is_the_fits_own(homes, tmp_path, formula):
    fit, names = bh.lm(formula, homes, weights="w"), ["rmse", "mae", "r_squared", "nobs"]
    bh.save(fit, tmp_path / "m.json")
    found = bh.score(bh.load(tmp_path / "m.json"), homes.to_pandas()).tidy()
    assert_allclose(found[names], fit.glance()[names])
    assert "count equally" in str(bh.score(fit, homes.drop("w")))


def test_score_of_two_scales(cars):
    fits = [bh.lm("mpg ~ wt", cars), bh.lm("log(mpg) ~ wt", cars)]
    with pytest.raises(bh.BetahatError, match="scale='response'"):
        bh.score(fits, cars)
    errors = cars["mpg"] - fits[1].predict(cars, scale="response")["fit"]
    found = bh.score(fits, cars, scale="response").tidy()["mae"][1]
    assert found == pytest.approx(errors.abs().mean())


def test_score_of_arrays():
    x, y = correlated(0, 50, 3, [1])
    fit = bh.lm(x=x, y=y)
    assert bh.score(fit, x=x, y=y).tidy()["rmse"][0] == pytest.approx(fit.glance()["rmse"][0])
    index = np.arange(50) + 7
    shuffled = bh.score(fit, x=pd.DataFrame(x, index), y=pd.Series(y, index)[::-1])
    assert shuffled.tidy().equals(bh.score(fit, x=x, y=y).tidy())
    with pytest.raises(bh.BetahatError, match="equally long"):
        bh.score(fit, x=x, y=y[1:])
    with pytest.raises(bh.BetahatError, match="x= and y="):
        bh.score(fit, x)


def test_score_needs_the_response(cars):
    with pytest.raises(bh.MissingColumn, match="mpg"):
        bh.score(bh.lm("mpg ~ wt", cars), cars.drop("mpg"))


KINDS = {
    "lm": lambda d: bh.lm("price ~ size + district", d),
    "lm_mle": lambda d: bh.lm_mle("price ~ size + lot.size", d),
    "lad": lambda d: bh.lad("price ~ size + offset(lot.size)", d),
    "lasso": lambda d: bh.lasso("price ~ size + lot.size + district", d, folds=d["inner"]),
    "ridge": lambda d: bh.ridge("price ~ size + lot.size", d, folds="loo"),
    "one lambda": lambda d: bh.lasso("price ~ size + district", d, lambdas=[900], folds=None),
    "absorbed": lambda d: bh.lm("price ~ size | district", d),
    "instruments": lambda d: bh.lm("price ~ 1 | size ~ lot.size + district", d),
}


@pytest.mark.parametrize("lazy", [False, True])
def test_cross_validation_of_every_kind_is_refitting(homes, lazy):
    data, ids = homes.with_columns(inner=np.arange(160) % 3), np.arange(160) % 4
    common = data.with_columns(fold=ids).drop_nulls("lot.size")
    fits = [make(data) for make in KINDS.values()]
    if lazy:
        fits[3] = bh.lasso(fits[3].formula, data.lazy(), folds=data["inner"])
        fits[6] = bh.lm(fits[6].formula, data.lazy())
    result = bh.cross_validate(fits, folds=ids)
    for make, found in zip(KINDS.values(), result.tidy()["mean_error"], strict=True):
        squares = 0
        for (fold,), test in common.group_by("fold"):
            predicted = make(common.filter(pl.col("fold") != fold)).predict(test)["fit"]
            squares += ((test["price"] - predicted) ** 2).sum()
        assert found == pytest.approx(squares / common.height, rel=1e-7)
    assert "own lambda_min" in str(result)


@pytest.mark.parametrize("folds", [8, "loo"])
def test_a_level_of_one_row_is_scored_for_no_model(cars, folds):
    rare = "mpg ~ factor(carb) + wt"
    fits = [bh.lm(rare, cars), bh.lm("mpg ~ wt | carb", cars), bh.lm("mpg ~ wt", cars)]
    alone = bh.cross_validate(fits[0], fits[2], folds=folds)
    assert alone.tidy()["nobs"].to_list() == [30, 30]
    assert "Ferrari Dino and Maserati Bora" in alone.notes[1]
    both = bh.cross_validate(fits[:2], folds=folds).tidy()["rmse"]
    assert both[0] == pytest.approx(both[1])


def test_a_level_of_one_row_beside_nearly_collinear_columns():
    for seed in range(100):
        x, e, y = np.random.default_rng(seed).normal(size=(3, 30))
        data = {"a": ["u"] * 15 + ["v"] * 14 + ["w"], "x": x, "x2": x + 1e-7 * e, "e": e, "y": y}
        near, plain = (
            bh.cross_validate(bh.lm(formula, data), folds=np.arange(30) % 3).tidy()
            for formula in ("y ~ x + x2 + a", "y ~ x + e + a")
        )
        assert near["nobs"][0] == 29 and near["rmse"][0] == pytest.approx(plain["rmse"][0])


@pytest.mark.parametrize("weighted", [False, True])
def test_a_large_sparse_fit_is_validated_as_a_dense_one(monkeypatch, weighted):
    monkeypatch.setattr("betahat.models.penalised.elastic_net.SMALL_SPARSE", 0)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(90, 12)) * (rng.random((90, 12)) < 0.3)
    y = x[:, :3].sum(axis=1) + rng.normal(size=90)
    x[4, 2] = y[7] = np.nan
    options = {"y": y, "weights": np.arange(90) % 5 if weighted else None, "folds": 4}
    fits = [f(x=given, **options) for f in (bh.lasso, bh.ridge) for given in (csr_array(x), x)]
    for found in bh.cross_validate(fits, folds=3).tidy(), bh.compare(fits).tidy():
        assert found["rmse"][::2].to_list() == pytest.approx(found["rmse"][1::2].to_list())
    fewer = bh.lm(x=x, y=np.append(y[:-1], np.nan), weights=options["weights"])
    with pytest.raises(bh.NotAvailable, match="common rows is not available for a large sparse"):
        bh.cross_validate(fits[0], fewer)


def test_a_fold_that_leaves_a_factor_one_level(cars):
    data = cars.with_columns(
        odd=pl.when(pl.col("carb") == 8).then(pl.lit("a")).otherwise(pl.lit("b"))
    )
    fits = [bh.lad("mpg ~ wt + odd", data), bh.lasso("mpg ~ wt + odd", data, penalty_factor=[1, 2])]
    assert bh.cross_validate(fits, folds=4).tidy()["nobs"].to_list() == [31, 31]


def test_what_cross_validation_refuses(cars):
    with pytest.raises(bh.BetahatError, match="levels of its own"):
        bh.cross_validate(bh.lm("mpg ~ factor(cyl)", cars), folds=cars["cyl"])
    with pytest.raises(bh.BetahatError, match="without fold 1 of 2"):
        bh.cross_validate(bh.lasso("mpg ~ wt + hp", cars, folds=30), folds=2)


def test_too_many_folds_for_memory_are_refused(monkeypatch):
    monkeypatch.setattr("betahat.memory._allowed", lambda: 1e9)
    x, y = correlated(0, 5000, 100, [1])
    fit = bh.lm(x=x, y=y)
    with pytest.raises(bh.BetahatError, match="4,000 folds would need"):
        bh.cross_validate(fit, folds=4000)
    found = bh.cross_validate(fit, folds=5000).tidy()["rmse"][0]
    assert found == pytest.approx(bh.compare(fit).tidy()["loo_rmse"][0])
