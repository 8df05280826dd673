"""`lm_by`. tests/generated compares it with a loop over `lm`, on awkward designs."""

import datetime
import pickle
from fractions import Fraction
from zipfile import ZipFile, is_zipfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import betahat as bh


@pytest.fixture(scope="module")
def stores():
    """Four ordinary stores, and one of each awkward kind."""
    rng, n = np.random.default_rng(0), 30
    tables = []
    for store in ["a", "B", "c", "D", "aliased", "near", "perfect", "stamp", "zero", "empty"]:
        x, z, e = rng.normal(size=(3, n))
        z = {"aliased": 2 * x + 1, "near": x + 1e-7 * z}.get(store, z)
        y = {"perfect": 1 + x - z, "zero": 0 * e, "empty": np.nan * e}.get(store, x - z + e)
        x = x + (1.7e9 if store == "stamp" else 0)
        tables.append(pl.DataFrame({"store": store, "x": x, "z": z, "y": y, "w": np.exp(e / 3)}))
    return pl.concat([*tables, tables[0][:1].with_columns(store=pl.lit("one"))]).sample(
        fraction=1, shuffle=True, seed=0
    )


SOURCES = {
    "polars": lambda table: table,
    "pandas": lambda table: table.to_pandas(),
    "lazy": lambda table: table.lazy(),
    "dask": lambda table: dd.from_pandas(table.to_pandas(), npartitions=7),
}


@pytest.mark.parametrize("options", [{}, {"weights": "w", "vcov": "HC3", "where": "w < 1.5"}])
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ scale(z) + x"])
@pytest.mark.parametrize("source", SOURCES)
def test_each_group_is_lm_of_its_rows(stores, source, formula, options):
    fits = bh.lm_by(formula, SOURCES[source](stores), "store", **options)
    tidy, glance, predicted = fits.tidy(), fits.glance(), fits.predict(stores)
    assert glance["store"].to_list()[:5] == ["a", "aliased", "B", "c", "D"]
    assert len(fits) >= 9
    for store in fits:
        own, close = stores["store"] == store, {"rel_tol": 1e-6 if store == "near" else 1e-10}
        fit = bh.lm(formula, stores.filter(own), **options)
        assert_frame_equal(tidy.filter(store=store).drop("store"), fit.tidy(), **close)
        assert_frame_equal(glance.filter(store=store).drop("store"), fit.glance(), **close)
        assert_frame_equal(predicted.filter(own), fit.predict(stores.filter(own)), **close)
    fit = bh.lm(formula, stores.filter(store="B"), **options)
    assert_frame_equal(fits["B"].tidy(), fit.tidy(), rel_tol=1e-10)


@pytest.mark.parametrize("interval", [None, "confidence", "prediction"])
@pytest.mark.parametrize("response", ["log10(y + 20)", "sqrt(y + 20)", "I(y / 3)", "y"])
def test_predictions_on_the_responses_scale(stores, response, interval):
    options = {"interval": interval, "scale": "response"}
    weights = "w" if interval == "confidence" else None
    fits = bh.lm_by(f"{response} ~ x + z", stores, "store", weights=weights)
    predicted = fits.predict(stores, **options)
    assert predicted.filter(stores["store"] == "empty")["fit"].is_null().all()
    assert fits.predict(stores[:0], **options).is_empty()
    for store, fit in fits.items():
        own = stores["store"] == store
        wanted = fit.predict(stores.filter(own), **options)
        assert_frame_equal(predicted.filter(own), wanted, rel_tol=1e-9)


def test_ordinary_groups_of_a_stream_take_one_pass(stores):
    seen = []

    def count(column):
        seen.append(len(column))
        return column

    table = stores.filter(pl.col("store").is_in(["a", "B", "aliased", "stamp", "zero", "one"]))
    query = table.lazy().with_columns(pl.col("y").map_batches(count, pl.Float64))
    fits = bh.lm_by("y ~ x + z", query, "store")
    assert str(fits) and fits.tidy().height == 18 and sum(seen) == table.height


def test_a_large_group_of_a_stream_is_not_collected(stores, monkeypatch):
    wanted = bh.lm_by("y ~ poly(z, 2)", stores, "store").tidy()
    monkeypatch.setattr("betahat.models.by_group.grouped._MOST_HELD", 10)
    assert_frame_equal(bh.lm_by("y ~ poly(z, 2)", stores.lazy(), "store").tidy(), wanted)


def test_an_ill_conditioned_group_keeps_its_digits():
    x = np.arange(21.0)
    data = {"x": [*x, *x], "y": [*np.polyval([1] * 6, x), *np.sin(x)], "g": np.repeat([1, 2], 21)}
    found = bh.lm_by("y ~ poly(x, 5, raw = TRUE)", data, "g").tidy()["estimate"][:6]
    assert_allclose(found, 1, rtol=1e-13)


def test_a_long_group_against_exact_arithmetic():
    rng = np.random.default_rng(0)
    x, y = 1_700_000_000 + rng.integers(100, size=400_000), rng.integers(1000, size=400_000)
    found = bh.lm_by("y ~ x", {"x": x, "y": y + x % 100, "g": 1}, "g").tidy()["estimate"][1]
    x, y = x - 1_700_000_000, y + x % 100
    n, sx, sy, sxx, sxy = map(int, (len(x), x.sum(), y.sum(), x @ x, x @ y))
    assert found == pytest.approx(Fraction(n * sxy - sx * sy, n * sxx - sx * sx), rel=1e-13)


def test_groups_that_cannot_be_fitted_have_nulls_and_a_note(stores):
    fits = bh.lm_by("y ~ x + z", stores, "store")
    assert fits.tidy().filter(store="empty")["estimate"].to_list() == [None] * 3
    assert fits.glance().filter(store="empty").select("nobs", "sigma").row(0) == (0, None)
    notes = "\n".join(fits.notes)
    for said in (
        '(empty), the model cannot be fitted. Where store == "empty": No row can be used.',
        "(aliased and one), a term is aliased",
        "(one, perfect and zero), the model fits every row exactly",
        "(near), the fit has notes of its own",
    ):
        assert said in notes
    assert "empty" not in fits and len(fits) == len(dict(fits)) == 10
    with pytest.raises(bh.BetahatError, match="cannot be fitted"):
        fits["empty"]
    with pytest.raises(bh.BetahatError, match=r"no group 'b' of store. The groups are a, aliased"):
        fits["b"]


def test_a_group_has_only_its_own_levels(cars):
    fits = bh.lm_by("mpg ~ wt + factor(cyl)", cars, "gear")
    assert fits.tidy().filter(gear=4)["term"].to_list() == ["(Intercept)", "wt", "factor(cyl)6"]
    assert "In 1 group (4), a factor lacks some levels" in str(fits)
    new = {"gear": [4, 4, 9, None], "cyl": [6, 8, 6, 6], "wt": 3.0}
    assert fits.predict(new)["fit"].is_null().to_list() == [False, True, True, True]
    with pytest.raises(bh.BetahatError, match="has not seen"):
        fits.predict({"gear": 4, "cyl": 5, "wt": 3.0})


@pytest.mark.parametrize(
    ("labels", "key"),
    [
        (pl.Series([2**60, 2**60 + 1]), 2**60),
        (pl.Series([0, 1]), np.int8(0)),
        (pl.Series([0.1, 0.2], dtype=pl.Float32), 0.1),
        (pl.Series([False, True]), False),
        (pl.Series([datetime.date(2024, 1, 1), datetime.date(2024, 2, 1)]), "2024-01-01"),
        (pl.Series(["z", "a"], dtype=pl.Enum(["z", "m", "a"])), "z"),
        (pl.Series(["007", "7"]), "007"),
        (pl.Series(['a "b"', "b"], dtype=pl.Categorical), 'a "b"'),
    ],
)
def test_labels_of_each_kind(cars, labels, key):
    data = cars.with_columns(g=labels.gather(cars["am"]).scatter(0, None))
    fits = bh.lm_by("mpg ~ wt", data, "g")
    assert fits.glance()["g"].equals(labels) and fits.glance()["nobs"].to_list() == [19, 12]
    assert fits[key].coef == bh.lm("mpg ~ wt", cars.filter(am=0)).coef
    assert "1 row left out for having no g." in fits.notes
    assert_frame_equal(fits.predict(data), fits.predict())
    assert fits.predict(data)["fit"].null_count() == 1
    assert_frame_equal(fits.predict({"g": [key], "wt": [3]}), fits[key].predict({"wt": [3]}))


def test_blank_and_nan_labels_are_missing(cars):
    data = cars.with_columns(
        a=pl.Series([" ", *["x"] * 31]), b=pl.Series([1, np.nan, *[1] * 30], strict=False)
    )
    assert bh.lm_by("mpg ~ wt", data, ["a", "b"]).glance()["nobs"].to_list() == [30]


def test_several_columns_and_the_dot(cars):
    data = cars.select("mpg", "wt", "am", term="vs").to_pandas().astype({"am": "category"})
    fits = bh.lm_by("mpg ~ .", data, ["am", "term"])
    assert fits.tidy().columns[:3] == ["am", "term_group", "term"]
    assert fits.keys() == [("0", 0), ("0", 1), ("1", 0), ("1", 1)]
    assert fits[1, 0].coef == bh.lm("mpg ~ wt", cars.filter(am=1, vs=0)).coef
    new = pd.DataFrame({"am": [1], "term": [0.0], "wt": [3]})
    assert_frame_equal(fits.predict(new), fits[1, 0].predict(new))


def test_a_groups_fit_answers_every_question(cars):
    fits = bh.lm_by("log(mpg) ~ wt + hp", cars, "am", where="hp < 300")
    assert_frame_equal(pickle.loads(pickle.dumps(fits)).glance(), fits.glance())
    fit, same = fits[1], bh.lm("log(mpg) ~ wt + hp", cars, where="hp < 300 & am == 1")
    assert_frame_equal(fit.augment(), same.augment())
    for ask in bh.check, bh.anova, bh.cross_validate, bh.step, bh.subsets:
        assert_frame_equal(ask(fit).tidy(), ask(same).tidy())
    options = {"interval": "prediction", "scale": "response"}
    assert_frame_equal(fits.predict(cars[:3], **options), same.predict(cars[:3], **options))


@pytest.mark.parametrize("formula", ["mpg ~ wt | cyl", "mpg ~ wt | hp ~ disp + qsec"])
def test_absorbed_effects_and_instruments(cars, formula):
    fits, fit = bh.lm_by(formula, cars, "am"), bh.lm(formula, cars.filter(am=1))
    assert_frame_equal(fits.tidy().filter(am=1).drop("am"), fit.tidy())
    assert_frame_equal(fits.glance().filter(am=1).drop("am"), fit.glance())
    assert_frame_equal(fits.predict(cars[:3]), fit.predict(cars[:3]))
    assert str(fits)


def test_many_groups_print_as_a_summary():
    x = np.random.default_rng(0).normal(size=(2, 5000))
    text = str(bh.lm_by("y ~ x", {"x": x[0], "y": x[1], "g": np.arange(5000) % 1000}, "g"))
    assert "1,000 groups of 5 rows" in text and "Median" in text and len(text) < 600


def test_the_plot_has_each_groups_interval(cars):
    fits = bh.lm_by("mpg ~ wt + factor(cyl)", cars, "gear")
    (ax,) = bh.plot(fits, terms="wt", level=0.8).axes
    bars, points = ax.collections
    wanted = bh.lm("mpg ~ wt + factor(cyl)", cars.filter(gear=4)).tidy(0.8).filter(term="wt")
    assert [label.get_text() for label in ax.get_xticklabels()] == ["3", "4", "5"]
    assert_allclose(bars.get_segments()[1][:, 1], wanted["conf_low", "conf_high"].row(0))
    assert_allclose(points.get_offsets()[1], [1, wanted["estimate"][0]])
    assert [all(colour == 1) for colour in points.get_facecolors()] == [False, True, False]


def test_many_groups_are_shown_by_how_their_estimates_spread(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 2000))
    fits = bh.lm_by("y ~ x", {"x": x, "y": y, "g": np.arange(2000) // 2}, "g")
    counts, edges, _ = bh.plot(fits).axes[1].patches[0].get_data()
    assert counts.sum() == 990
    assert_allclose(edges[[0, -1]], np.sort(np.diff(y)[::2] / np.diff(x)[::2])[[5, -6]])
    bh.report(fits, path := tmp_path / "many.md")
    assert "Median" in (text := path.read_text("utf-8")) and "first 500 of 2,000 rows" in text


@pytest.mark.parametrize("suffix", ["html", "docx", "md", "tex", "xlsx"])
def test_a_report_in_each_format(stores, tmp_path, suffix):
    fits = bh.lm_by("y ~ x + z", stores.rename({"store": "term"}), "term")
    bh.report(fits, path := tmp_path / f"stores.{suffix}", level=0.9)
    if is_zipfile(path):
        with ZipFile(path) as parts:
            text = "".join(parts.read(n).decode() for n in parts.namelist() if n.endswith(".xml"))
    else:
        text = path.read_text("utf-8")
    lower = fits["B"].tidy(0.9)["conf_low"][1]
    assert "Lower 90" in text and "cannot be fitted" in text and "tidy()" not in text
    assert (str(lower)[:8] if suffix == "xlsx" else f"{lower:.3f}") in text


def test_a_report_is_not_written_over_the_data(cars, tmp_path):
    cars.write_excel(path := tmp_path / "cars.xlsx")
    with pytest.raises(bh.BetahatError, match="input"):
        bh.report(bh.lm_by("mpg ~ wt", path, "am"), path)


@pytest.mark.parametrize(
    ("formula", "by", "message"),
    [
        ("mpg ~ wt", "gears", "Did you mean 'gear'"),
        ("mpg ~ wt", [], "by takes"),
        ("mpg ~ wt", [1, 2], "by takes"),
        ("mpg ~ wt", ["am", "AM"], "twice"),
        ("mpg ~ wt", "lists", "cannot label"),
        ("mpg ~ wt", "nothing", "No row has a value of nothing"),
        (
            "mpg ~ factor(am)",
            "am",
            "No group can be fitted. Where am == 0: factor.am. has only one",
        ),
        ("mpg ~ log(am)", "vs", "infinite in row 3"),
    ],
)
def test_what_is_refused(cars, formula, by, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.lm_by(formula, cars.with_columns(lists=[1], nothing=None), by)
