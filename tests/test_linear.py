import math
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import betahat as bh

MODEL = "mpg ~ cyl + hp + wt"
R_ESTIMATES = [38.75179, -0.94162, -0.01804, -3.16697]


def test_the_summary_has_rs_figures_in_rs_order():
    text = str(bh.lm(MODEL, bh.dataset("mtcars")))
    figures = [MODEL, "-3.9290", "-0.5311", "5.8986", "38.75179", "1.78686", "21.687", "-3.16697"]
    figures += ["2.512 on 28", "0.8431", "0.8263", "50.17 on 3 and 28 DF", "2.184e-11", "RMSE"]
    places = [text.index(figure) for figure in figures]
    assert places == sorted(places)


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: d.to_pandas(),
        lambda d: d.to_pandas().convert_dtypes(),
        lambda d: d.to_pandas(use_pyarrow_extension_array=True),
        lambda d: d.to_pandas().astype(object),
        lambda d: d.to_pandas().astype({"size": str}).set_axis(range(160, 0, -1)),
        lambda d: d.to_arrow(),
        lambda d: d.to_dict(as_series=False),
        lambda d: {c.name: c.to_numpy() for c in d},
        lambda d: d.lazy(),
        lambda d: pl.concat([d[:70], d[70:]], rechunk=False).cast({"district": pl.Categorical}),
    ],
)
def test_every_kind_of_table_gives_the_same_fit(homes, convert):
    formula = "price ~ size + lot.size + district + garage"
    assert_frame_equal(bh.lm(formula, convert(homes)).tidy(), bh.lm(formula, homes).tidy())


@pytest.mark.parametrize("wrap", [pd.DataFrame, pa.Table.from_pandas, pl.from_pandas])
def test_a_categorical_type_keeps_its_order_and_loses_unused_levels(wrap):
    levels = ["unused", "low", "mid", "high"]
    data = pd.DataFrame({"g": pd.Categorical(["high", "low", "mid", None], levels)})
    data = wrap(data)
    if isinstance(data, pl.DataFrame):
        data = data.cast({"g": pl.Enum(levels)})
    assert bh.model_matrix("~ g", data).columns == ["(Intercept)", "gmid", "ghigh"]


@pytest.mark.parametrize("order", "CF")
def test_arrays(cars, order):
    x = np.array(cars["cyl", "hp", "wt"], order=order)
    fit = bh.lm(x=x, y=cars["mpg"].to_numpy())
    assert list(fit.coef) == ["(Intercept)", "x1", "x2", "x3"]
    assert_allclose(list(fit.coef.values()), R_ESTIMATES, atol=5e-6)
    assert fit.predict([4, 100, 2.5])["fit"][0] == pytest.approx(25.26408)
    with pytest.raises(bh.BetahatError, match="3 columns"):
        fit.predict(x[:, :2])
    with pytest.raises(bh.BetahatError, match="equally long"):
        bh.lm(x=x, y=[1, 2])


def test_python_objects_keep_their_values():
    def column(*values):
        return bh.model_matrix("~ 0 + x", pd.DataFrame({"x": pd.Series(values, dtype=object)}))

    assert column(np.int8(1), 2.5, 300, pd.NA, "4")["x"].to_list() == [1, 2.5, 300, 4]
    with pytest.raises(bh.BetahatError, match="'abc' in row 2"):
        column(np.int64(1), "2.5", "abc", 4, 5)
    with pytest.raises(bh.BetahatError, match="not a dict"):
        bh.lm("y ~ 1", {"y": {0: 5, 1: 6}})


@pytest.mark.parametrize(("levels", "name"), [([1.0, 2.5], "k2.5"), ([False, True], "kTRUE")])
def test_categoricals_of_other_values(levels, name):
    fit = bh.lm("y ~ k", pd.DataFrame({"k": pd.Categorical(levels * 2), "y": [1, 5, 3, 7]}))
    assert fit.coef[name] == pytest.approx(4)
    assert fit.predict({"k": levels})["fit"].to_list() == pytest.approx([2, 6])


def test_a_table_given_as_x_keeps_its_names(cars):
    fit = bh.lm(x=cars["cyl", "hp", "wt"].to_pandas(), y=cars["mpg"])
    assert fit.formula == "y ~ cyl + hp + wt"
    for new in (pd.DataFrame({"wt": [2.5], "cyl": 4, "hp": 100}), [[4, 100, 2.5]]):
        assert fit.predict(new)["fit"][0] == pytest.approx(25.26408)
    with pytest.raises(AttributeError, match=r"print\(fit\)"):
        fit.summary()


def test_later_changes_to_the_data_do_not_reach_the_fit(cars):
    frame, arrays, table = cars.to_pandas(), cars["mpg", "wt"].to_numpy(), cars.clone()
    fits = [
        bh.lm("mpg ~ wt", frame),
        bh.lm(x=arrays[:, 1], y=arrays[:, 0]),
        bh.lm("mpg ~ wt", {"mpg": arrays[:, 0], "wt": arrays[:, 1]}),
        bh.lm("mpg ~ wt", table),
    ]
    frame.loc[0, "wt"] = arrays[0, 1] = table[0, "wt"] = 99.0
    for fit in fits:
        assert_frame_equal(fit.augment(), bh.lm("mpg ~ wt", cars).augment())


def test_two_points_are_solved_without_tests():
    fit = bh.lm("y ~ x", {"x": [1, 4], "y": [3, 6]})
    assert fit.coef == {"(Intercept)": 2, "x": 1}
    assert fit.tidy()[:, 2:].null_count().row(0) == (2,) * 5
    assert "solved exactly" in str(fit)


@pytest.mark.parametrize("n", [7, 30_000])
def test_a_perfect_fit_and_a_constant_response_have_no_tests(n):
    x = np.linspace(0.1, 7.3, n)
    perfect = bh.lm("y ~ x", {"x": x, "y": 0.3 + 0.7 * x}, vcov="HC3")
    constant = bh.lm("y ~ x", {"x": x, "y": np.full(n, 0.1)})
    assert perfect.glance()["r_squared", "p_value"].row(0) == (1, None)
    assert constant.glance()["r_squared", "p_value"].row(0) == (None, None)
    assert perfect.tidy()["p_value"].null_count() == constant.tidy()["p_value"].null_count() == 2
    assert "perfect" in perfect.notes[0]
    assert "is constant" in constant.notes[0]


def test_r_squared_without_an_intercept_is_labelled():
    fit = bh.lm("y ~ 0 + x", {"x": [1, 2, 3], "y": [3, 2, 1]})
    assert fit.glance()["r_squared"][0] == pytest.approx(100 / 196)
    assert "uncentred" in str(fit)


def test_zero_weights_are_absent_rows(homes):
    formula, options = "price ~ poly(size, 2) + agent", {"weights": "w0", "vcov": "HC1"}
    kept = homes.filter(pl.col("w0") > 0)
    assert_frame_equal(*(bh.lm(formula, data, **options).tidy() for data in (homes, kept)))
    with pytest.raises(bh.BetahatError, match="negative or infinite in row 1 "):
        bh.lm("y ~ 1", {"y": [1, 2]}, weights=[1, -1])


def test_predict_gives_a_row_for_each_new_row(homes):
    fit = bh.lm("price ~ scale(size) + district", homes)
    new = {"district": ["east", None, "West", "east"], "size": [1500, 1500, math.nan, 9000]}
    table = fit.predict(new, interval="prediction")
    assert table["fit"].is_null().to_list() == [False, True, True, False]
    assert table["outside_range"].to_list() == [False, None, None, True]
    assert_allclose(fit.predict(homes[5])["fit"], fit.augment()["fitted"][5])
    assert fit.predict(homes.clear()).height == 0
    with pytest.raises(bh.BetahatError, match=r"district is 'west' in row 0 .* not seen"):
        fit.predict({"district": ["west"], "size": [1]})
    with pytest.raises(bh.BetahatError, match="no column 'size'"):
        fit.predict({"district": ["east"]})


def test_a_row_that_an_aliased_fit_cannot_determine_is_null(cars):
    fit = bh.lm("mpg ~ wt + twice", cars.with_columns(twice=2 * pl.col("wt")))
    assert fit.predict({"wt": [3, 3], "twice": [6, 7]})["fit"].is_null().to_list() == [False, True]
    cells = bh.lm("mpg ~ factor(cyl) * factor(gear)", cars).predict({"cyl": [8, 8], "gear": [4, 5]})
    assert cells["fit"].to_list() == [None, pytest.approx(15.4)]


def test_a_weighted_prediction_interval_needs_the_new_weight(homes):
    with pytest.raises(bh.BetahatError, match="needs each new row's weight"):
        bh.lm("price ~ size", homes, weights="w").predict({"size": [1]}, interval="prediction")


def test_smearing_undoes_a_log(cars):
    fit = bh.lm("log10(mpg) ~ wt", cars)
    logged, plain = (
        fit.predict(cars, interval="prediction", scale=s) for s in ("model", "response")
    )
    assert_allclose(plain["fit"], 10 ** logged["fit"] * (10 ** fit.augment()["resid"]).mean())
    assert_allclose(plain["upper"], 10 ** logged["upper"])


def test_a_fit_imports_nothing_heavy():
    script = (
        "import sys, betahat as bh\n"
        "assert 'numpy' not in sys.modules\n"
        "str(bh.check(bh.lm('mpg ~ wt', bh.dataset('mtcars'))))\n"
        "print(*{'numba', 'matplotlib', 'pandas', 'scipy.stats'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""


@pytest.mark.parametrize("rows", [3000, 200_000])  # one chunk that is kept, and several
def test_centring_in_place_changes_neither_the_data_nor_a_later_answer(rows):
    x = np.random.default_rng(0).normal(size=(4, rows)) + 5
    table = pl.DataFrame(dict(zip("yabc", x.copy())))
    fit = bh.lm("y ~ .", table)
    design = np.column_stack([np.ones(rows), *x[1:]])
    residuals = x[0] - design @ np.linalg.lstsq(design, x[0])[0]
    assert fit.glance()["mae"][0] == pytest.approx(abs(residuals).mean(), rel=1e-12)
    assert abs(fit.augment()["resid"].to_numpy() - residuals).max() < 1e-11
    assert np.array_equal(table.to_numpy().T, x)
