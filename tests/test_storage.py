import base64
import hashlib
import io
import json
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import betahat as bh

SAVED = Path(__file__).parent / "saved" / "version1"
EXPECTED = json.loads((SAVED / "expected.json").read_text())
MODEL = "log(price) ~ poly(size, 2) * garage + ns(age, 3) + agent + I(2 * age) + offset(rooms / 99)"
FITS = {
    "lm": lambda d: bh.lm(MODEL, d, weights="w"),
    "HC3": lambda d: bh.lm(MODEL, d, vcov="HC3"),
    "CR2": lambda d: bh.lm("price ~ size + `tax rate`", d, cluster="agent"),
    "exact": lambda d: bh.lm("price ~ size", d[:2]),
    "lasso": lambda d: bh.lasso(MODEL, d),
    "ridge": lambda d: bh.ridge(MODEL, d, folds="loo"),
    "lm_mle": lambda d: bh.lm_mle(MODEL, d),
    "lad": lambda d: bh.lad("price ~ scale(size) + district", d, quantile=0.3),
}
# The worked examples' predictions for three new cars; lad's are from R's rq().
NEW_CARS = {"cyl": [4, 6, 8], "hp": [100, 150, 200], "wt": [2.5, 3, 3.5]}
VERSION_1 = {
    "lm": ({}, [25.26408, 20.89545, 16.52683]),
    "lm_mle": ({}, [25.26408, 20.89545, 16.52683]),
    "lasso": ({"at": "min"}, [25.060536, 20.871173, 16.681809]),
    "lad": ({}, [24.7820515, 20.2655734, 15.7490954]),
}


@pytest.mark.parametrize("kind", FITS)
def test_a_loaded_model_prints_and_predicts_exactly_as_before(homes, tmp_path, kind):
    bh.save(fit := FITS[kind](homes), tmp_path / "m.json")
    bh.save(bh.load(tmp_path / "m.json"), tmp_path / "again.json")
    loaded = bh.load(tmp_path / "again.json")
    assert str(loaded) == str(fit)
    intervals = {"lasso": None, "ridge": None, "lad": "confidence"}
    interval = intervals.get(kind, "prediction")
    for ask in (
        lambda f: f.tidy(),
        lambda f: f.glance(),
        lambda f: f.predict(homes, interval=interval),
    ):
        assert_frame_equal(ask(loaded), ask(fit), check_exact=True)
    with pytest.raises(bh.BetahatError, match="needs the rows"):
        loaded.augment()


@pytest.mark.parametrize("call", ["lm", "lasso", "lm_mle", "lad"])
def test_the_file_does_not_grow_with_the_rows(tmp_path, call):
    sizes = []
    for n in (100, 10_000):
        x, e = np.random.default_rng(1).normal(size=(2, n))
        options = {"lambdas": [0.1, 0.01]} if call == "lasso" else {}
        bh.save(getattr(bh, call)(x=x, y=x + e, **options), tmp_path / "m.json")
        sizes.append((tmp_path / "m.json").stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]


@pytest.mark.parametrize("kind", VERSION_1)
def test_version_one_files_open(kind):
    fit, (options, wanted) = bh.load(SAVED / f"{kind}-1.json"), VERSION_1[kind]
    assert_allclose(fit.predict(NEW_CARS, **options)["fit"], wanted, rtol=1e-6)
    assert "mpg ~ cyl + hp + wt" in str(fit)


@pytest.mark.parametrize("again", [False, True], ids=["as saved", "saved again"])
@pytest.mark.parametrize("name", EXPECTED)
def test_version_one_files_give_what_they_gave(tmp_path, name, again):
    fit, expected = bh.load(SAVED / f"{name}.json"), EXPECTED[name]
    if again:
        bh.save(fit, tmp_path / "m.json")
        fit = bh.load(tmp_path / "m.json")
    tables = {"tidy": fit.tidy(), "glance": fit.glance()}
    tables["predict"] = fit.predict(SAVED / "new.csv", **expected["options"])
    if "anova" in expected:
        tables["anova"] = bh.anova(fit, type=2).tidy()
    assert fit.notes == expected["notes"]
    for ask, table in tables.items():
        for column, values in expected[ask].items():
            wanted = [pytest.approx(v, rel=1e-11, abs=0) if type(v) is float else v for v in values]
            assert table[column].to_list() == wanted, (ask, column)


def test_a_version_one_condition_is_still_missing_for_a_missing_value():
    new = {"a": [5.0, 5.0], "b": [60.0, 60.0], "k": [None, 2]}
    assert bh.load(SAVED / "conditions.json").predict(new)["fit"].is_null().to_list() == [
        True,
        False,
    ]


def test_a_thousand_levels_take_under_eight_megabytes():
    g, y = np.arange(3000) % 1000, np.random.default_rng(0).normal(size=3000)
    bh.save(bh.lm("y ~ factor(g)", {"y": y, "g": g}), file := io.BytesIO())
    assert len(file.getvalue()) < 8e6


def test_a_loaded_model_reads_new_rows_as_it_read_its_own(tmp_path):
    (tmp_path / "a.csv").write_text("y,x\n1,1\n3,2\n4,4\n9,-999\n")
    bh.save(bh.lm("y ~ x", bh.read(tmp_path / "a.csv", missing=-999)), tmp_path / "m.json")
    assert bh.load(tmp_path / "m.json").predict(tmp_path / "a.csv")["fit"][3] is None


def test_another_program_can_predict_by_following_the_manual(cars):
    fit = bh.lm("mpg ~ poly(hp, 2) + scale(wt) * factor(cyl)", cars, vcov="HC1")
    bh.save(fit, file := io.BytesIO())
    model, hp, wt, cyl = json.loads(file.getvalue())["model"], 120, 3.1, 8

    poly, scale = model["constants"]["poly(hp, 2)"], model["constants"]["scale(wt)"]
    p = [0, poly["count"] ** -0.5]
    for alpha, beta, before in zip(poly["alpha"], poly["beta"], [0, *poly["beta"]]):
        p.append(((hp - poly["center"] - alpha) * p[-1] - before * p[-2]) / beta)
    values = {"poly(hp, 2)": p[2:], "scale(wt)": [(wt - scale["center"]) / scale["scale"]]}
    values["factor(cyl)"] = np.equal(model["variables"]["factor(cyl)"]["levels"]["values"], cyl)
    z = [1]
    for term in model["terms"]:
        columns = [1]
        for label in term["variables"]:
            skipped = "levels" in model["variables"][label] and label not in term["all_levels"]
            columns = np.kron(values[label][skipped:], columns)
        z += list(columns)
    coefficients, covariance = model["coefficients"], model["covariance"]
    centred = np.subtract(z, coefficients["center"])
    fitted = coefficients["base"] + centred @ coefficients["slopes"]

    def triangle(text, size):
        upper = np.zeros((size, size))
        upper[np.triu_indices(size)] = np.frombuffer(base64.b64decode(text), "<f8")
        return upper

    kept = np.flatnonzero([value is not None for value in coefficients["estimates"]])
    r = np.linalg.qr(triangle(model["cross_products"]["triangle"], len(z) + 1)[:, kept], "r")
    u = np.linalg.solve(r.T * np.sign(r.diagonal()), centred[kept])
    meat = triangle(covariance["meat"], len(kept))
    error = np.sqrt(u @ (meat + np.triu(meat, 1).T) @ u)
    ours = fit.predict({"hp": [hp], "wt": [wt], "cyl": [cyl]}, interval="confidence")
    assert [fitted, fitted + 2.0638985616280 * error] == pytest.approx(ours.row(0)[0:3:2])  # t, 24


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield from paths(value[key], (*path, key))


@pytest.mark.parametrize("kind", ["HC3", "CR2", "lasso", "lm_mle", "lad", "version 1"])
def test_a_file_that_breaks_the_schema_is_our_error_whatever_its_digest(homes, tmp_path, kind):
    file, rng = tmp_path / "m.json", np.random.default_rng(0)
    bh.save(FITS.get(kind, FITS["lm"])(homes), file)
    text = (SAVED / "factors.json" if kind == "version 1" else file).read_text()
    new = pl.read_csv(SAVED / "new.csv") if kind == "version 1" else homes[:3]
    wrong, refusals = [None, "a", -1, 0, 1e308, True, [], [1.5], {}, "remove"], 0
    places = list(paths(json.loads(text)["model"], ("model",)))
    for j in rng.permutation(len(places))[:150]:
        document, value = json.loads(text), wrong[rng.integers(len(wrong))]
        holder = reduce(getitem, places[j][:-1], document)
        holder[places[j][-1]] = value
        if value == "remove":
            del holder[places[j][-1]]
        document["sha256"] = hashlib.sha256(json.dumps(document.get("model")).encode()).hexdigest()
        file.write_text(json.dumps(document))
        try:
            with np.errstate(all="ignore"):
                fit = bh.load(file)
                assert str(fit) and len(fit.predict(new)) == len(new)
        except bh.BetahatError:
            refusals += 1
    assert refusals > 50  # many of the others are legal values


def test_a_newer_or_damaged_file_is_refused(tmp_path):
    text = (SAVED / "lm-1.json").read_text()
    cases = {
        "newer than this betahat": text.replace('"version": 1', '"version": 3'),
        "has changed since it was saved": text.replace("38.75", "48.75"),
        "is damaged": text[:500],
        "not a saved model": "[1]",
    }
    for message, content in cases.items():
        (tmp_path / "m.json").write_text(content)
        with pytest.raises(bh.BetahatError, match=message):
            bh.load(tmp_path / "m.json")


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
)


@given(st.data())
def test_any_text_as_a_saved_model_gives_a_fit_or_our_error(tmp_path_factory, data):
    whole = (SAVED / "lm-1.json").read_text()
    at = data.draw(st.integers(0, len(whole)))
    member = st.sampled_from(["version", "sha256", "model"])
    text = data.draw(
        st.text()
        | st.text(max_size=2).map(lambda piece: whole[:at] + piece + whole[at + 1 :])
        | st.builds(lambda key, value: json.dumps(json.loads(whole) | {key: value}), member, JSON)
    )
    (path := tmp_path_factory.getbasetemp() / "any.json").write_text(text, "utf-8")
    with suppress(bh.BetahatError):
        assert bh.load(path).coef["wt"] == pytest.approx(-3.166973)
