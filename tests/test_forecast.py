"""Forecasts continue time as pandas' calendars do, and then are ordinary predictions."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import betahat as bh

SALES = bh.dataset("sales")
MODEL = "sales ~ date + month(date) + advertising"


def trend(times, seed=0):
    noise = np.random.default_rng(seed).normal(size=len(times))
    return bh.lm("y ~ when", {"when": times, "y": noise})


def following(times, periods, **options):
    return bh.forecast(trend(times), periods, **options).tidy()["when"].to_list()


FREQUENCIES = [
    *[
        "D",
        "3D",
        "B",
        "W-MON",
        "2W-FRI",
        "28D",
        "MS",
        "ME",
        "2MS",
        "BMS",
        "BME",
        "QS",
        "QE",
        "QE-NOV",
    ],
    *["6ME", "YS", "YE", "YE-FEB", "5YS", "h", "15min", "36h", "bh", "WOM-1FRI", "WOM-3WED"],
    pd.offsets.CustomBusinessDay(weekmask="Mon Tue Wed Thu Fri Sat"),
    pd.offsets.CustomBusinessDay(weekmask="Mon Wed Fri"),
    pd.DateOffset(months=1, day=15),
    pd.DateOffset(months=1, day=30),
]


@pytest.mark.parametrize("frequency", FREQUENCIES, ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_dates_go_on_as_pandas_has_them_despite_gaps_repeats_and_shuffling(frequency, seed):
    rng = np.random.default_rng([seed, FREQUENCIES.index(frequency)])
    start = pd.Timestamp("1965-01-01") + pd.Timedelta(days=rng.integers(20_000))
    n = rng.integers(60, 90)
    every = pd.date_range(start, periods=n + 15, freq=frequency, unit="us")[1:]
    past, future = every[:n], every[n:]
    copies = np.append(rng.choice(3, n - 1, p=[0.2, 0.6, 0.2]), 1) if seed else 1
    times = pd.Series(rng.permutation(past.repeat(copies)))
    assert following(times, 14) == list(future)
    table = bh.forecast(fit := trend(times), 14, level=0.8).tidy()
    wanted = fit.predict({"when": future}, interval="prediction", level=0.8)
    assert_frame_equal(table[:, 1:], wanted[:, :3])


def days(*texts):
    return [dt.date.fromisoformat(text) for text in texts]


@pytest.mark.parametrize(
    ("past", "future"),
    [
        (days("2023-02-01", "2023-03-01"), days("2023-04-01", "2023-05-01")),
        (days("2023-06-30", "2023-09-30"), days("2023-12-31", "2024-03-31")),
        (days("2024-01-03", "2024-01-04", "2024-01-05"), days("2024-01-06", "2024-01-07")),
        (days("2024-01-01", "2024-01-15", "2024-02-05"), days("2024-02-12", "2024-02-19")),
        (["2023-11-01", "2023-12-01", "2024-01-01"], days("2024-02-01", "2024-03-01")),
        ([2019, 2021, 2020, 2024, 2024], [2025, 2026]),
        ([1990.0, 2000.0, 2010.0], [2020, 2030]),
        ([4, 3, 2, 1], [5, 6]),
    ],
)
def test_short_series(past, future):
    found = following(past, 2)
    assert found == future and type(found[0]) is type(future[0])


def test_a_moved_holiday_does_not_change_the_step():
    weeks = list(pd.date_range("2024-01-01", periods=22, freq="W-MON").date)
    assert following([*weeks[:19], weeks[19] + dt.timedelta(1)], 2) == weeks[20:]
    months = list(pd.date_range("2023-01-01", periods=16, freq="BMS").date)
    moved = [day + dt.timedelta(day.month == 1) for day in months[:14]]
    assert following(moved, 2) == months[14:]


def test_months_written_as_parts_of_a_year():
    fit = bh.lm("y ~ time", {"time": (2020 + np.arange(30) / 12).round(2), "y": np.arange(30) % 7})
    assert_allclose(bh.forecast(fit, 7).tidy()["time"], 2020 + np.arange(30, 37) / 12)


@pytest.mark.parametrize("frequency", ["D", "MS", "h"])
def test_a_time_zones_days_and_hours_go_on_through_a_change_of_the_clocks(frequency):
    past = pd.date_range(end="2024-03-30 20:00", periods=30, freq=frequency, tz="Europe/Paris")
    assert following(pd.Series(past), 12) == list(
        pd.date_range(past[-1], periods=13, freq=frequency)[1:]
    )


def test_midnights_print_as_dates():
    assert "2025-01-01  " in str(bh.forecast(bh.lm("sales ~ date", SALES.to_pandas()), 1))


def test_irregular_times_need_a_step():
    past = days("2024-01-03", "2024-01-20", "2024-02-11", "2024-02-16", "2024-05-31")
    with pytest.raises(bh.Ambiguous, match="no regular step") as caught:
        following(past, 2)
    assert caught.value.option == "step"
    assert following(past, 2, step="month") == days("2024-06-30", "2024-07-31")
    assert following(past, 2, step="business day") == days("2024-06-03", "2024-06-04")
    assert following(past, 2, step=10) == days("2024-06-10", "2024-06-20")


def test_other_predictors_come_from_new(tmp_path):
    fit, dates = bh.lm(MODEL, SALES), days("2025-01-01", "2025-02-01", "2025-03-01")
    rows = pl.DataFrame({"date": dates, "advertising": [10.0, 30, 20]})
    wanted = rows[:, :1].hstack(fit.predict(rows, interval="prediction")[:, :3])
    pl.concat([SALES[:, :2], rows]).reverse().write_csv(tmp_path / "plan.csv")
    for new in {"Advertising": [10, 30, 20]}, rows.to_pandas()[::-1], tmp_path / "plan.csv":
        assert_frame_equal(bh.forecast(fit, 3, new).tidy(), wanted)
    assert_frame_equal(bh.forecast(fit, 3, {"advertising": 20}).tidy()[2], wanted[2])
    assert "no forecast for 1 row" in str(bh.forecast(fit, 2, {"advertising": [1, None]}))


def test_a_period_may_have_several_rows():
    data = {
        "year": np.repeat(range(2015, 2025), 4),
        "q": list("abcd") * 10,
        "y": np.arange(40) ** 1.1,
    }
    fit, new = bh.lm("y ~ year + q", data), {"year": [2025] * 4, "q": list("abcd")}
    found = bh.forecast(fit, 1, new)
    assert found.by == ("q",) and found.tidy()["fit"].equals(fit.predict(new)["fit"])
    with pytest.raises(bh.BetahatError, match="which year"):
        bh.forecast(fit, 4, {"q": list("abcd")})


@pytest.mark.parametrize("fitter", [bh.lm, bh.lad, bh.ridge, bh.lm_mle])
def test_a_logged_response_is_in_its_own_units(fitter):
    fit = fitter("log(sales) ~ date + month(date)", SALES.reverse())
    found = bh.forecast(fit, 5)
    table = found.tidy()
    assert table["fit"].equals(fit.predict(table, scale="response")["fit"])
    assert "in the units of sales" in str(found) and found.response == "sales"
    assert found.history["date", "actual"].rows() == SALES["date", "sales"].rows()
    assert_allclose(found.history["fit"], fit.predict(SALES, scale="response")["fit"])
    logs = bh.forecast(fit, 5, scale="model")
    assert_allclose(logs.history["actual"], SALES["sales"].log())
    assert_allclose(table["upper"], logs.tidy()["upper"].exp())
    assert table["upper"].null_count() == (5 if fitter in (bh.lad, bh.ridge) else 0)


def test_the_forecast_starts_after_the_last_row_used():
    blank = SALES.with_columns(pl.when(pl.col("date").dt.year() < 2024).then("sales"))
    fits = [bh.lm(MODEL, blank.lazy()), bh.lm(MODEL, SALES, where="year(date) < 2024")]
    tables = [bh.forecast(fit, 12, SALES).tidy() for fit in fits]
    assert_frame_equal(*tables)
    assert tables[0]["date"].equals(SALES["date"][-12:])


def test_errors_that_run_on_are_noted():
    t, noise = np.arange(200), np.random.default_rng(0).normal(size=200)
    notes = [str(bh.forecast(bh.lm("y ~ t", {"t": t, "y": y}), 1)) for y in (noise, noise.cumsum())]
    assert ["too narrow" in note for note in notes] == [False, True]


def test_a_forecast_that_cannot_be_made_says_why(cars):
    fit = bh.lm(MODEL, SALES)
    two = SALES.with_columns(paid=pl.col("date").shuffle(0), w="advertising", z=np.arange(84) % 5)
    for message, ask in {
        "future values of advertising and z": lambda: bh.forecast(bh.lm(f"{MODEL} + z", two), 2),
        "w is each row's weight": lambda: bh.forecast(bh.lm("sales ~ date", two, weights="w"), 2),
        "3 rows for 2 periods": lambda: bh.forecast(fit, 2, {"advertising": [1, 2, 3]}),
        "no row for date 2025-01-01": lambda: bh.forecast(fit, 2, SALES),
        "could be date and paid": lambda: bh.forecast(bh.lm("sales ~ date + paid", two), 2),
        "has none": lambda: bh.forecast(bh.lm("mpg ~ wt + cyl + hp", cars), 2),
        "2018-07-01.*whole cycle": lambda: bh.forecast(bh.lm("sales ~ month(date)", SALES[:6]), 1),
        "dates written as numbers": lambda: following([202411, 202412], 1, time="when"),
        "numbers, such as 20244": lambda: following([20242, 20243, 20244], 1, time="when"),
        "numbers, such as 2024.4": lambda: following([2024.2, 2024.3, 2024.4], 1, time="when"),
        "numbers, such as 202452": lambda: following([202451, 202452], 1, time="when"),
        "periods must be": lambda: bh.forecast(fit, 0),
        "year 9999": lambda: bh.forecast(fit, 100_000),
        "step must be": lambda: bh.forecast(fit, 1, step="fortnight"),
    }.items():
        with pytest.raises(bh.BetahatError, match=message):
            ask()


def test_absorbed_effects_give_the_forecast_of_their_indicators():
    sales = SALES.with_columns(shop=pl.Series(list("abcde") * 17)[:84])
    fits = [bh.lm(f"log(sales) ~ date {j} month(date) + shop", sales) for j in "|+"]
    absorbed, plain = (bh.forecast(fit, 14, {"shop": "b"}) for fit in fits)
    assert_frame_equal(absorbed.tidy()[:, :2], plain.tidy()[:, :2])
    assert_frame_equal(absorbed.history, plain.history)
    assert "no prediction interval" in str(absorbed)
    with pytest.raises(bh.MissingColumn, match="shop"):
        bh.forecast(fits[0], 1)


@pytest.mark.parametrize("spelling", ["%Y-%m", "%b %Y", "%B-%Y", "%m/%Y", "%YM%m", "%Y Q%q"])
@pytest.mark.parametrize("model", ["sales ~ date", "sales ~ date + quarter(date)"])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_periods_without_a_day_are_their_first_days(tmp_path, spelling, model, is_streamed):
    dated = bh.dataset("sales").gather_every(3)
    spelt = dated.with_columns(pl.col("date").dt.to_string(spelling))
    fit, wanted = bh.lm(model, spelt.lazy() if is_streamed else spelt), bh.lm(model, dated)
    assert fit.coef == pytest.approx(wanted.coef, rel=1e-12)
    ahead, expected = (bh.forecast(each, 2).tidy() for each in (fit, wanted))
    assert ahead["fit"].to_list() == pytest.approx(expected["fit"].to_list())
    bh.save(fit, tmp_path / "m.json")
    for new in spelt[:2], dated[:2]:
        found = bh.load(tmp_path / "m.json").predict(new)["fit"]
        assert found.to_list() == pytest.approx(wanted.predict(dated[:2])["fit"].to_list())


@pytest.mark.parametrize("spelling", ["%Y-%m", "%b %Y", "Q%q %Y"])
def test_new_rows_are_matched_by_periods_written_as_in_the_data(spelling):
    dated = bh.dataset("sales").gather_every(3)
    spelt = dated.with_columns(pl.col("date").dt.to_string(spelling))
    fit = bh.lm("sales ~ date + advertising", spelt, where="year(date) < 2024")
    expected = bh.lm("sales ~ date + advertising", dated[:-4]).predict(dated[-4:])["fit"]
    found = bh.forecast(fit, 4, new=spelt.reverse()).tidy()["fit"]
    assert found.to_list() == pytest.approx(expected.to_list())


def test_months_that_repeat_and_school_years_are_labels():
    months = {"y": [1, 2, 4, 3], "when": ["2024-01", "2024-02"] * 2}
    assert list(bh.lm("y ~ when", months).coef) == ["(Intercept)", "when2024-02"]
    with pytest.raises(bh.BetahatError, match="date"):
        bh.lm("y ~ year(when)", months | {"when": ["2008-09", "2009-10", "2010-11", "2011-12"]})


@pytest.mark.parametrize("formula", ["sales ~ date + store", "sales ~ date | store"])
def test_a_row_for_each_store_is_not_taken_for_a_row_for_each_period(formula):
    stores = SALES.join(pl.DataFrame({"store": ["north", "south"]}), how="cross")
    with pytest.raises(bh.BetahatError, match="which date each of its rows is for"):
        bh.forecast(bh.lm(formula, stores), 2, {"store": ["north", "south"]})


def test_a_note_gives_the_values_assumed_for_other_predictors():
    fit = bh.lm("sales ~ date + advertising", bh.dataset("sales"))
    for given, words in ([20], "is 20."), ([20, 20, 35.5], "is, in turn, 20, 20 and 35.5."):
        notes = bh.forecast(fit, 3, {"advertising": given}).notes
        assert f"The forecast assumes that advertising {words}" in notes
