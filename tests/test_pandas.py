"""Data as Python's users hold it: pandas objects and their indexes, rows, and NumPy's types."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

import betahat as bh


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x, z, e = rng.normal(size=(3, 120))
    columns = {"x": x, "z": z, "y": 2 * x + e, "w": rng.uniform(0.1, 9, 120)}
    return pd.DataFrame(columns | {"g": rng.integers(0, 12, 120)})


def errors(fit):
    return fit.tidy()["std_error"].to_list()


# Each takes a frame, and another with the columns that are given apart.
ROLES = {
    "y": lambda a, b: errors(bh.lm(x=a[["x"]], y=b.y)),
    "y of one column": lambda a, b: errors(bh.lm(x=a[["x"]], y=b[["y"]])),
    "x as a Series": lambda a, b: errors(bh.lm(x=a.x, y=b.y)),
    "x without names": lambda a, b: errors(bh.lm(x=a[["x"]].set_axis([0], axis=1), y=b.y)),
    "weights": lambda a, b: errors(bh.lm("y ~ x", a, weights=b.w)),
    "weights beside arrays": lambda a, b: errors(bh.lm(x=a.x.to_numpy(), y=a.y, weights=b.w)),
    "cluster": lambda a, b: errors(bh.lm("y ~ x", a, cluster=b.g)),
    "dict": lambda a, b: errors(bh.lm("y ~ x", {"x": a.x, "y": b.y})),
    "a lasso's folds": lambda a, b: bh.lasso("y ~ x + z", a, folds=b.g).cv[:, 2].to_list(),
    "cross_validate's folds": lambda a, b: list(
        bh.cross_validate(bh.lm("y ~ x", a), folds=b.g).tidy()["rmse"]
    ),
}


@pytest.mark.parametrize("role", ROLES)
def test_series_are_matched_by_their_labels(data, role):
    data.index = [f"r{j}" for j in range(120)]
    shuffled = data.sample(frac=1, random_state=0)
    assert ROLES[role](shuffled, data) == approx(ROLES[role](data, data))


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("fault", ["other labels", "repeated labels", "renumbered"])
def test_indexes_that_do_not_say_which_rows_match_are_refused(data, role, fault):
    repeated = data.set_axis(np.arange(120) // 2)
    a, b = {
        "other labels": (data.set_axis(range(1, 121)), data.set_axis(range(2, 122))),
        "repeated labels": (repeated, repeated[::-1]),
        "renumbered": (data[::-1].reset_index(), data[::-1]),
    }[fault]
    with pytest.raises(bh.BetahatError, match="pandas index"):
        ROLES[role](a, b)


def test_the_same_index_or_none_pairs_by_position(data):
    wanted = errors(bh.lm("y ~ x", data, weights="w"))
    repeated = data.set_axis(np.arange(120) // 2)
    assert errors(bh.lm("y ~ x", repeated, weights=repeated.w)) == wanted
    assert errors(bh.lm("y ~ x", repeated, weights=data.w.to_numpy())) == wanted
    assert errors(bh.lm("y ~ x", pl.from_pandas(data), weights=repeated.w)) == wanted


@pytest.mark.parametrize("table", [lambda d: d, pl.from_pandas, pa.table])
def test_a_response_of_one_column(data, table):
    assert bh.lm(x=data[["x"]], y=table(data[["y"]])).coef == bh.lm("y ~ x", data).coef
    with pytest.raises(bh.BetahatError, match="must be one column"):
        bh.lm(x=data[["x"]], y=table(data[["y", "w"]]))


def test_numbers_held_as_objects_or_text(data):
    wanted = bh.lm("y ~ x", data).coef
    for dtype in object, str:
        assert bh.lm("y ~ x", data.astype(dtype)).coef == approx(wanted)


DAYS = np.datetime64("2024-01-01") + np.arange(120)


@pytest.mark.parametrize(
    "days",
    [
        DAYS,
        pd.Series(DAYS.astype("datetime64[s]")),
        pd.Series(DAYS).dt.tz_localize("UTC"),
        pd.Series(DAYS).dt.to_period("D"),
        list(pd.Series(DAYS).dt.to_period("D")),
        list(DAYS.astype("datetime64[ns]")),
        pa.array(DAYS.astype("datetime64[s]")),
    ],
)
def test_dates_in_any_unit(data, days):
    fit = bh.lm("y ~ day", {"y": data.y.to_numpy(), "day": days})
    assert list(fit.coef.values()) == approx(np.polyfit(DAYS.astype(int), data.y, 1)[::-1])


def test_durations_in_seconds_are_days(data):
    fit = bh.lm("y ~ wait", data.assign(wait=(data.g * 86_400).astype("timedelta64[s]")))
    assert fit.coef["wait"] == approx(np.polyfit(data.g, data.y, 1)[0])


def test_periods_as_a_factor(data):
    data["p"] = pd.PeriodIndex(["2024Q1", "2024Q2", "2024Q3"] * 40, freq="Q")
    fit = bh.lm("y ~ factor(p)", data)
    for quarter in pd.Period("2024Q2"), date(2024, 4, 1):
        assert fit.predict({"p": quarter})["fit"][0] == approx(data.y[1::3].mean())


@pytest.mark.parametrize("fitted", [np.float32, np.float64])
@pytest.mark.parametrize("new", [np.float32, np.float64])
def test_float32_levels(data, fitted, new):
    data["dose"] = fitted([0.1, 0.2, 0.5] * 40)
    fit = bh.lm("y ~ factor(dose)", data)
    assert fit.terms[1:] == ["factor(dose)0.2", "factor(dose)0.5"]
    assert fit.predict({"dose": new([0.1])})["fit"][0] == approx(data.y[::3].mean())
    assert bh.lm("y ~ I(dose > 0.1)", data).coef["(Intercept)"] == approx(data.y[::3].mean())


@pytest.mark.parametrize(
    "form",
    [
        lambda row: row.iloc[0],
        lambda row: row.iloc[0][::-1],
        lambda row: row.to_dict("records"),
        lambda row: row.to_dict("records")[0],
        lambda row: next(row.itertuples()),
        lambda row: list(row.itertuples()),
    ],
)
def test_predicting_a_row_as_people_hold_it(data, form):
    row = data[["x", "z"]][5:6]
    for fit in bh.lm("y ~ x + z", data), bh.lm(x=data[["x", "z"]], y=data.y):
        wanted = np.dot(list(fit.coef.values()), [1, data.x[5], data.z[5]])
        assert fit.predict(form(row))["fit"].to_list() == approx([wanted])


def test_a_series_with_the_predictors_name_is_a_column(data):
    data.index = [f"r{j}" for j in range(120)]
    for fit in bh.lm("y ~ x", data), bh.lm(x=data.x, y=data.y):
        for column in data.x, pl.from_pandas(data.x):
            assert fit.predict(column).equals(fit.predict())


def test_lists_of_rows_and_single_values(data):
    fit = bh.lm("y ~ x + z", data.to_dict("records"))
    assert fit.coef == approx(bh.lm("y ~ x + z", data).coef)
    assert fit.predict([{"x": 1}, {"x": 1, "z": 2}])["fit"].is_null().to_list() == [True, False]
    assert fit.predict({"x": 1, "z": [2, 3]}).equals(fit.predict({"x": [1, 1], "z": [2, 3]}))


def test_a_rows_labels_are_not_ignored(data):
    row = pd.Series({"z": 1.0, "ex": 2.0})
    with pytest.raises(bh.BetahatError, match="no column 'x'"):
        bh.lm(x=data[["x", "z"]], y=data.y).predict(row)
    unnamed = bh.lm(x=data[["x", "z"]].to_numpy(), y=data.y)
    assert unnamed.predict(row).equals(unnamed.predict([1.0, 2.0]))


def test_a_named_index_serves_as_a_column_but_is_no_part_of_the_dot(data):
    data["day"] = pd.date_range("2024-01-01", periods=120)
    indexed, options = data.set_index(["g", "day"]), {"cluster": "g", "where": 'day > "2024-01-09"'}
    fit, wanted = (bh.lm("y ~ x + day | g", table, **options) for table in (indexed, data))
    assert fit.tidy().equals(wanted.tidy())
    assert fit.predict(indexed[::-1]).equals(wanted.predict(data[::-1]))
    assert fit.augment(indexed).index.equals(indexed.index)
    assert len(bh.lm_by("y ~ x", indexed, by="g")) == 12
    ahead = bh.forecast(bh.lm("y ~ day", data.set_index("day")), 1)
    assert ahead.tidy()["day"][0].date() == date(2024, 4, 30)
    assert bh.lm("y ~ .", indexed).terms == ["(Intercept)", "x", "z", "w"]
