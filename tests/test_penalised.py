"""Penalised fits through the public interface. R's other answers are in `reference/`."""

import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import betahat as bh
from betahat import memory
from betahat.models.penalised import elastic_net as penalised
from betahat.models.penalised import training as penalised_data
from betahat.numerics import parallel

MODEL = "mpg ~ cyl + hp + wt"
NEW_CARS = {"cyl": [4, 6, 8], "hp": [100, 150, 200], "wt": [2.5, 3, 3.5]}
HOMES = "price ~ size + age + rooms + district + garage + year"


def simulated(rows, columns, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    return x, 3 * x[:, 0] - x[:, 1] + noise * rng.normal(size=rows)


def assert_same(a, b, tolerance=1e-10):
    assert_allclose(a.cv.to_numpy(), b.cv.to_numpy(), rtol=tolerance)
    assert_allclose(list(a.coef.values()), list(b.coef.values()), rtol=tolerance, atol=1e-13)


@pytest.mark.parametrize(
    ("alpha", "size", "place", "lam", "expected"),
    [
        (1, 55, 35, 0.2176783, [25.060536, 20.871173, 16.681809]),
        (0, 100, 100, 0.5146981, [25.133707, 20.827951, 16.522196]),
        (0.5, 59, 38, 0.3293313, [25.070464, 20.853142, 16.635820]),
    ],
)
def test_worked_examples(cars, alpha, size, place, lam, expected):
    fit = bh.elastic_net(MODEL, cars, alpha=alpha, folds=None)
    assert len(fit.lambdas) == size
    assert fit.lambdas[place - 1] == pytest.approx(lam, abs=5e-8)
    assert_allclose(fit.predict(NEW_CARS, at=lam)["fit"], expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("standardize", "alpha", "size", "top", "at_two"),
    [  # glmnet(x, y, intercept = FALSE), converged
        (True, 1, 79, 65.6646485429, [2.26584566457, 0, 0.855340049907]),
        (True, 0.5, 83, 131.329297086, [2.73476702889, -0.0270527837079, 1.28762672756]),
        (True, 0, 100, 65664.6485429, [3.534021422, -0.0703987519519, 1.83736902761]),
        (False, 1, 55, 2636.334375, [4.58192651232, -0.0756698143816, 0]),
        (False, 0, 100, 2636334.375, [4.65260594827, -0.0995544114988, 1.06767914274]),
    ],
)
def test_no_intercept_is_glmnets(cars, standardize, alpha, size, top, at_two):
    fit = bh.elastic_net(MODEL + " + 0", cars, alpha=alpha, folds=None, standardize=standardize)
    assert (len(fit.lambdas), fit.lambdas[0]) == (size, pytest.approx(top, rel=1e-10))
    assert_allclose(fit.tidy(at=2)["estimate"], at_two, rtol=1e-7)


@pytest.mark.parametrize("alpha", [0, 1])
def test_lambda_zero_is_least_squares(homes, alpha):
    fit = bh.elastic_net(HOMES, homes, alpha=alpha, weights="w")
    expected = bh.lm(HOMES, homes, weights="w")
    assert_allclose(fit.tidy(at=0)["estimate"], expected.tidy()["estimate"], rtol=1e-9)
    assert_allclose(fit.least_squares, expected.tidy()["estimate"], rtol=1e-9)
    shared = ["r_squared", "rmse", "mae", "nobs"]
    assert_allclose(fit.glance(at=0)[shared], expected.glance()[shared], rtol=1e-9)
    assert_allclose(fit.augment(at=0), expected.augment()[:, :3], rtol=1e-7)


@pytest.mark.parametrize("alpha", [0, 0.4, 1])
@pytest.mark.parametrize("columns", [5, 70])
@pytest.mark.parametrize("intercept", [True, False])
def test_errors_are_those_of_refitting_each_fold(alpha, columns, intercept):
    x, y = simulated(30, columns)
    x[0, 2] = 1e9  # when held out, it must not cost the other rows their digits
    x[:, 3] = np.arange(30) == 4  # constant in one training set
    weights, ids = np.linspace(0.2, 3, 30), np.arange(30) % 3
    factors = np.r_[1, 0, np.linspace(0.5, 2, columns - 2)]
    options = {"alpha": alpha, "penalty_factor": factors, "intercept": intercept}
    options["lambdas"] = [2, 0.5, 0.03]
    fit, errors = bh.elastic_net(x=x, y=y, weights=weights, folds=ids, **options), []
    for out in (ids == fold for fold in range(3)):
        part = bh.elastic_net(x=x[~out], y=y[~out], weights=weights[~out], folds=None, **options)
        misses = [part.predict(x[out], at=lam)["fit"] - y[out] for lam in fit.lambdas]
        errors.append(np.average(np.square(misses), axis=1, weights=weights[out]))
    mean = np.average(errors, axis=0, weights=np.bincount(ids, weights))
    spread = np.average((errors - mean) ** 2, axis=0, weights=np.bincount(ids, weights))
    assert_allclose(fit.cv["mean_error"], mean, rtol=1e-7)
    assert_allclose(fit.cv["std_error"], np.sqrt(spread / 2), rtol=1e-7)


@pytest.mark.parametrize("columns", [4, 60])
@pytest.mark.parametrize("even", [True, False])
def test_leave_one_out_is_refitting_without_each_row(columns, even):
    x, y = simulated(20, columns)
    factors = np.ones(columns) if even else np.linspace(0, 2, columns)
    w = np.linspace(1, 3, 20) / 40
    fit = bh.ridge(x=x, y=y, weights=w, folds="loo", lambdas=[5, 0.01], penalty_factor=factors)
    z, variance = np.c_[np.ones(20), x], w @ (x - w @ x) ** 2
    for lam, mean_error, std_error, _ in fit.cv.rows():
        ridge = np.diag(np.r_[0, lam * factors * variance / np.sqrt(w @ (y - w @ y) ** 2)])
        others = [z.T * w * (np.arange(20) != i) for i in range(20)]
        b = np.array([np.linalg.solve(zw @ z + ridge, zw @ y) for zw in others])
        squares = (y - np.vecdot(z, b)) ** 2
        assert mean_error == pytest.approx(w @ squares, rel=1e-8)
        assert std_error == pytest.approx(np.sqrt(w @ (squares - mean_error) ** 2 / 19), rel=1e-8)


@pytest.mark.parametrize("folds", [10, "loo"])
def test_a_grid_that_ends_too_soon_is_extended(folds):
    x, y = simulated(5000, 3, noise=0.2)
    fit, plain = bh.ridge(x=x, y=y, folds=folds), bh.ridge(x=x, y=y, folds=None)
    assert plain.tidy(at=plain.lambdas[-1])["estimate"][1] < 2.8
    assert fit.coef["x1"] == pytest.approx(3, abs=0.01)
    assert_allclose(fit.lambdas[:100], plain.lambdas)
    assert_allclose(fit.lambdas[1:] / fit.lambdas[:-1], 1e-4 ** (1 / 99))
    assert "still falling" in fit.notes[0]
    given = bh.ridge(x=x, y=y, folds=folds, lambdas=plain.lambdas)
    assert len(given.lambdas) == 100 and "smallest of lambdas" in given.notes[0]


def test_a_perfect_fit_is_followed_to_its_end():
    x, y = simulated(50, 4, noise=0)
    assert_allclose(list(bh.lasso(x=x, y=y).coef.values()), [0, 3, -1, 0, 0], atol=1e-5)


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize("columns", [4, 80])
def test_units_offsets_and_zero_weights_change_nothing(alpha, columns):
    x, y = simulated(40, columns)
    x[:, 0] = np.round(x[:, 0] * 1024) / 1024  # exact beside the offset
    ids, moved = np.arange(40) % 4, x * 10.0 ** np.r_[0, np.linspace(-10, 14, columns - 1)]
    moved[:, 0] += 1.7e12
    plain = bh.elastic_net(x=x[5:], y=y[5:], alpha=alpha, folds=ids[5:])
    fit = bh.elastic_net(x=moved, y=y, alpha=alpha, folds=ids, weights=7.0 * (np.arange(40) >= 5))
    assert_allclose(fit.cv, plain.cv, rtol=1e-8)
    assert_allclose(fit.predict(moved)["fit"], plain.predict(x)["fit"], atol=1e-9)
    assert fit.augment()["row"].to_list() == list(range(5, 40))
    assert_allclose(fit.augment()["resid"], (y - plain.predict(x)["fit"].to_numpy())[5:], atol=1e-9)


def test_constant_and_repeated_columns(cars):
    data = cars.with_columns(same=0.1, again=pl.col("wt") * 3)
    fit, plain = bh.lasso(MODEL + " + same + again", data), bh.lasso(MODEL, data)
    assert fit.coef == pytest.approx(plain.coef | {"same": 0, "again": 0}, rel=1e-9)
    assert fit.notes == ["Constant, so left at zero: same."]
    shared = bh.ridge(MODEL + " + again", data).coef
    assert shared["wt"] == pytest.approx(3 * shared["again"], rel=1e-9)
    free = bh.ridge(MODEL + " + again", data, penalty_factor={"wt": 0, "again": 0})
    assert free.coef["again"] == 0 and "collinear" in free.notes[0]


@pytest.mark.parametrize("alpha", [0, 1])
def test_a_constant_response(cars, alpha):
    fit = bh.elastic_net(MODEL, cars.with_columns(mpg=0.1), alpha=alpha)
    assert fit.coef == {"(Intercept)": 0.1, "cyl": 0, "hp": 0, "wt": 0}
    assert fit.glance()["r_squared"].item() is None and "mpg is constant" in repr(fit)


def test_penalty_factors_by_term_and_offsets(cars):
    factors = {"factor(cyl)8": 3, "factor(cyl)": 0.5}
    fit = bh.lasso("mpg ~ factor(cyl) + wt + offset(qsec)", cars, penalty_factor=factors)
    plain = bh.lasso("I(mpg - qsec) ~ factor(cyl) + wt", cars, penalty_factor=[1, 6, 2])
    assert_same(fit, plain)
    assert_allclose(fit.predict()["fit"], plain.predict()["fit"] + cars["qsec"])
    assert_allclose(fit.augment()["fitted"] + fit.augment()["resid"], cars["mpg"])


@pytest.mark.parametrize(("alpha", "folds"), [(1, 3), (0, 3), (0, "loo")])
@pytest.mark.parametrize("columns", [12, 90])
def test_sparse_is_dense(monkeypatch, alpha, folds, columns):
    monkeypatch.setattr(penalised, "SMALL_SPARSE", 0)
    x, y = simulated(60, columns)
    x[abs(x) < 1] = 0
    x[:, 5], x[7, 3] = 1e6 + np.arange(60) % 7, np.nan
    options = {"y": y, "alpha": alpha, "folds": folds, "weights": np.arange(60) % 5}
    fit, dense = bh.elastic_net(x=sparse.csc_matrix(x), **options), bh.elastic_net(x=x, **options)
    assert_same(fit, dense, 1e-7)
    assert_allclose(fit.augment(at=0.123), dense.augment(at=0.123), atol=1e-8)
    assert_allclose(fit.glance(), dense.glance(), rtol=1e-7)
    new = np.r_[x, 3 * x[:3], 0 * x[:1]]
    expected = dense.predict(new)
    for found in (fit.predict(sparse.coo_array(new)), fit.predict(new)):
        assert_allclose(found["fit"], expected["fit"], atol=1e-8)
        assert found["outside_range"].to_list() == expected["outside_range"].to_list()
    assert_allclose(fit.predict()["fit"], expected["fit"][:60], atol=1e-8)


def test_a_large_sparse_matrix_stays_sparse():
    rng = np.random.default_rng(0)
    x = sparse.random_array((100_000, 50_000), density=1e-4, rng=rng, format="csr")  # 40 GB dense
    y = 5 * x[:, [7]].toarray()[:, 0] + 0.01 * rng.normal(size=100_000)
    fit = bh.lasso(x=x, y=y, lambdas=[0.003], folds=2)
    assert [term for term, value in fit.coef.items() if value] == ["(Intercept)", "x8"]
    assert np.corrcoef(fit.predict(x)["fit"], y)[0, 1] > 0.8


def test_a_wide_factor_gives_the_same_fit_as_a_matrix(monkeypatch):
    x, y = simulated(300, 2)
    data = {"y": y + np.arange(300) % 20, "a": x[:, 0], "g": np.arange(300) % 20}
    fit = bh.elastic_net("y ~ factor(g) * a", data, folds=3)
    monkeypatch.setattr(penalised_data, "_MOST_PRODUCTS", 0)
    assert_same(bh.elastic_net("y ~ factor(g) * a", data, folds=3), fit, 1e-7)


@pytest.mark.parametrize("form", [pl.DataFrame, pl.LazyFrame])
def test_rows_are_held_where_the_folds_products_would_not_fit(monkeypatch, form):
    x, y = simulated(6000, 2)
    data = form({"y": y, "a": x[:, 0], "g": np.arange(6000) % 3000})
    monkeypatch.setattr(memory, "_allowed", lambda: 2e9)
    fit = bh.lasso("y ~ a + factor(g)", data, lambdas=[0.5])
    a = x[:, 0]
    assert fit.coef["a"] == pytest.approx(np.polyfit(a, y, 1)[0] - 0.5 / a.std())


def test_fold_ids_cover_the_rows_that_a_condition_leaves_out(cars):
    ids, kept = np.arange(32) % 4, (cars["hp"] > 70).to_numpy()
    fit = bh.lasso(MODEL, cars, folds=ids, where="hp > 70")
    assert_same(fit, bh.lasso(MODEL, cars.filter(kept), folds=ids[kept]))


def test_fold_ids_of_a_large_sparse_fit_are_checked_by_index(monkeypatch):
    pd = pytest.importorskip("pandas")
    monkeypatch.setattr(penalised, "SMALL_SPARSE", 0)
    x, y = simulated(31, 4)
    x, ids = sparse.csr_array(x), pd.Series(np.arange(31) // 11)
    with pytest.raises(bh.BetahatError, match="pandas index of 'folds'"):
        bh.lasso(x=x, y=pd.Series(y), folds=ids[::-1])


@pytest.mark.parametrize("shape", [(30_000, 100), (60, 900)])
@pytest.mark.parametrize("alpha", [0, 0.5])
def test_the_seed_decides_and_the_threads_do_not(monkeypatch, shape, alpha):
    x, y = simulated(*shape)
    fits = []
    for threads, seed in ((1, 5), (3, 5), (3, 6)):
        monkeypatch.setattr(parallel, "THREADS", threads)
        fits.append(bh.elastic_net(x=x, y=y, alpha=alpha, folds=3, seed=seed))
    assert fits[0].cv.equals(fits[1].cv) and fits[0].coef == fits[1].coef
    assert not fits[0].cv.equals(fits[2].cv)


@pytest.mark.parametrize(("alpha", "folds"), [(1, 10), (0.5, [1, 2, 3, 4] * 40), (0, "loo")])
def test_streams_and_partitions_are_memory(monkeypatch, homes, alpha, folds):
    data = homes.sort("district").with_columns(year=pl.col("year") + 1.7e9)
    options = {"alpha": alpha, "folds": folds, "weights": "w"}
    expected = bh.elastic_net(HOMES, data, **options)
    monkeypatch.setattr(penalised_data, "chunk_rows", lambda design: 7)
    assert_same(bh.elastic_net(HOMES, data.lazy(), **options), expected)
    partitioned = pytest.importorskip("dask.dataframe").from_pandas(data.to_pandas(), 3)
    fit = bh.elastic_net(HOMES, partitioned, **options)
    assert_same(fit, expected)
    assert repr(fit) == repr(expected)


def test_the_summary_and_the_tables(cars):
    fit = bh.lasso("mpg ~ cyl + hp + wt + disp", cars, folds=np.arange(32) % 4)
    lines = [line.split() for line in repr(fit).splitlines()]
    chosen = next(line for line in lines if line[:1] == ["lambda_1se"])
    error = fit.cv.filter(pl.col("lambda") == fit.lambda_1se)["mean_error"].item()
    assert_allclose([float(cell) for cell in chosen[1:3]], [fit.lambda_1se, error], rtol=1e-3)
    wt = [float(cell) for cell in next(line for line in lines if line[:1] == ["wt"])[1:]]
    assert_allclose(wt, [fit.coef["wt"], fit.tidy("1se")["estimate"][3], -3.85390], rtol=1e-3)
    last = fit.path.filter(pl.col("lambda") == fit.lambdas[-1]).drop("lambda")
    assert last.equals(fit.tidy(at=fit.lambdas[-1])[1:])
    assert fit.glance(at="1se")["cv_error"].item() == error


def test_without_cross_validation_only_one_lambda_is_chosen(cars):
    fit = bh.lasso(MODEL, cars, folds=None)
    assert (fit.cv, fit.lambda_min) == (None, None) and "no cross-validation" in repr(fit)
    with pytest.raises(bh.BetahatError, match="no lambda is chosen"):
        fit.tidy()
    one = bh.lasso(MODEL, cars, folds=None, lambdas=0.3)
    assert_allclose(list(one.coef.values()), fit.tidy(at=0.3)["estimate"], rtol=1e-12)


@pytest.mark.parametrize("columns", [3, 70])
def test_saving_and_pickling(tmp_path, columns):
    x, y = simulated(30, columns)
    fit = bh.elastic_net(x=x, y=y)
    bh.save(fit, tmp_path / "fit.json")
    loaded = bh.load(tmp_path / "fit.json")
    assert repr(loaded) == repr(fit) and loaded.glance("1se").equals(fit.glance("1se"))
    assert loaded.predict(x, at=fit.lambdas[9]).equals(fit.predict(x, at=fit.lambdas[9]))
    with pytest.raises(bh.BetahatError, match=r"off the grid.*needs the rows"):
        loaded.tidy(at=0.123)
    before = fit.tidy(at=0.123)
    x[:] = 0
    assert pickle.loads(pickle.dumps(fit)).tidy(at=0.123).equals(before)


def test_ridge_needs_no_numba():
    code = "import sys, betahat as bh; repr(bh.ridge('mpg ~ wt + hp', bh.dataset('mtcars')));"
    subprocess.run([sys.executable, "-c", code + "assert 'numba' not in sys.modules"], check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"alpha": bad}, "alpha must be from 0") for bad in (-0.1, 2, np.nan, "1", None)),
        *(({"folds": bad}, "folds must be a whole") for bad in (1, 0, -3, 2.5, True, [])),
        ({"folds": 33}, "33 folds are more than the 32 rows"),
        ({"folds": 10**15}, "folds are more than"),
        ({"folds": [1, 2, 3]}, "3 ids, but the data has 32 rows"),
        ({"folds": [1] * 32}, "at least two folds"),
        ({"folds": [1] * 31 + [2], "weights": [1] * 31 + [0]}, "at least two folds"),
        ({"folds": [1, 2, None, 1] * 8}, "no id for row 2"),
        ({"folds": "loo"}, "for ridge alone"),
        ({"seed": 1.5}, "seed must be a whole number"),
        *(({"lambdas": bad}, "one or more numbers") for bad in ([], "a", [[1], [2]], [1, None])),
        *(({"lambdas": bad}, "finite and not negative") for bad in (-1, [1, np.nan], np.inf)),
        ({"penalty_factor": [1, 1]}, "2 values, but the model has 3 columns"),
        ({"penalty_factor": {"hp": -1}}, "finite and not negative"),
        ({"penalty_factor": {"wtt": 0}}, "Did you mean 'wt'"),
        ({"penalty_factor": [0, 0, 0]}, "nothing is penalised"),
        ({"standardize": "no"}, "True or False"),
        ({"formula": "mpg ~ 1"}, "at least one predictor"),
        ({"formula": "mpg ~ I(hp * 1e200)"}, "too large or too small"),
        (
            {"formula": "mpg ~ factor(carb) + wt", "alpha": 0, "folds": "loo"}
            | {"penalty_factor": {"factor(carb)": 0}},
            "a row alone decides",
        ),
    ],
)
def test_bad_options(cars, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.elastic_net(**{"formula": MODEL, "data": cars} | options)


def test_scikit_learns_alpha_is_explained(cars):
    with pytest.raises(bh.BetahatError, match="is lambdas"):
        bh.lasso(MODEL, cars, alpha=0.1)


def test_labelled_penalty_factors_go_by_label(cars):
    factors = {"wt": 0, "hp": 2, "cyl": 1}
    fit = bh.lasso(MODEL, cars, penalty_factor=pytest.importorskip("pandas").Series(factors))
    assert_same(fit, bh.lasso(MODEL, cars, penalty_factor=[1, 2, 0]))


@pytest.mark.parametrize("at", ["best", -1, np.nan, np.inf, None, True, [0.1]])
def test_bad_at(cars, at):
    with pytest.raises(bh.BetahatError, match="at must be"):
        bh.ridge(MODEL, cars).tidy(at=at)


def test_ridge_with_many_columns_solves_its_equations():
    rng = np.random.default_rng(8)
    x, y = rng.normal(size=(400, 130)) + rng.normal(size=(400, 1)), rng.normal(size=400)
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    fit = bh.ridge(x=x, y=y, lambdas=[10, 0.01], folds=None)
    for lam in fit.lambdas:
        wanted = np.linalg.solve(z.T @ z / 400 + lam / y.std() * np.eye(130), z.T @ y / 400)
        np.testing.assert_allclose(fit.tidy(at=lam)["estimate"][1:], wanted / x.std(axis=0))
