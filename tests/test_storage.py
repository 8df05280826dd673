import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import betahat as bh

SAVED = Path(__file__).parent / "saved"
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


def test_a_newer_or_damaged_file_is_refused(tmp_path):
    text = (SAVED / "lm-1.json").read_text()
    cases = {
        "newer than this betahat": text.replace('"version": 1', '"version": 2'),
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
