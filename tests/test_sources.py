"""The same rows give the same fit from any source, and new rows are read as the fitted ones."""

import shutil
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from pytest import approx
from scipy import sparse

import betahat as bh
from betahat import memory
from betahat.data.reading import parquet
from betahat.data.sources import text_columns
from betahat.errors import Ambiguous, MissingColumn


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def line(rng):
    x = rng.normal(size=240)
    return pd.DataFrame({"x": x, "y": 2 * x + rng.normal(size=240)})


def slope(x, y):
    return np.polyfit(x, y, 1)[0]


def split_sources(table, cuts):
    """The table as a stream and on Dask, from one file for each part."""
    files = [f"{j}.parquet" for j in range(len(cuts) - 1)]
    for file, (a, b) in zip(files, pairwise(cuts)):
        table[a:b].write_parquet(file)
    return pl.scan_parquet(files), dd.read_parquet(files)


# Dask's partitions


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame,
        lambda frame: frame[frame.a > 0],
        lambda frame: frame.repartition(partition_size="20kB"),
        lambda frame: frame.set_index("a"),
    ],
    ids=["plain", "filtered", "by size", "shuffled"],
)
def test_dask_uses_every_row_whatever_columns_are_chosen(rng, change):
    table = pl.from_numpy(rng.normal(size=(1200, 10)), [*"abcdefghxy"])
    table = table.with_columns(k=rng.integers(0, 3, 1200))
    frame = change(split_sources(table, range(0, 1201, 100))[1])
    whole = frame.compute()
    for formula in "y ~ x", "y ~ scale(x) + b + c + d + e + f + factor(k)":
        fit, wanted = bh.lm(formula, frame), bh.lm(formula, whole)
        assert fit.nobs == len(whole)
        assert fit.coef == approx(wanted.coef)
        assert fit.augment()["resid"].to_numpy() == approx(wanted.augment()["resid"].to_numpy())


def test_dasks_errors_become_ours(line):
    frame = split_sources(pl.from_pandas(line), [0, 100, 240])[1]
    Path("1.parquet").write_text("damaged")
    with pytest.raises(bh.BetahatError, match="Cannot read the data"):
        bh.lm("y ~ x", frame)


# What text means

N = 600
Z = np.random.default_rng(3).integers(1, 50, N).tolist()
EARLY, LATE = Z[: N // 2], Z[N // 2 :]
DAYS = [date(2024, 1 + z % 12, 1 + z % 11) for z in EARLY]
DAYS += [date(2024, 1 + z % 12, 13 + z % 11) for z in LATE]
TEXTS = {
    "thousands shown late": (
        [*(f"{z}.250" for z in EARLY), *(f"{z}.250,5" for z in LATE)],
        [*(1000 * z + 250 for z in EARLY), *(1000 * z + 250.5 for z in LATE)],
    ),
    "thousands shown early": (
        [*(f"{z}.250,5" for z in EARLY), *(f"{z}.250" for z in LATE)],
        [*(1000 * z + 250.5 for z in EARLY), *(1000 * z + 250 for z in LATE)],
    ),
    "one cell shows the mark": (
        [*(f"{z},250" for z in Z[1:]), "1,5"],
        [*(z + 0.25 for z in Z[1:]), 1.5],
    ),
    "a unit, on few values at first": (
        [*["5 kg"] * 300, *(f"{z} kg" for z in LATE)],
        [*[5] * 300, *LATE],
    ),
    "millions late": (
        [*(f"{z}K" for z in EARLY), *(f"{z}M" for z in LATE)],
        [*(z * 1e3 for z in EARLY), *(z * 1e6 for z in LATE)],
    ),
    "day first, shown late": (
        [f"{day:%d/%m/%Y}" for day in DAYS],
        [(day - date(1970, 1, 1)).days for day in DAYS],
    ),
    "nothing at first": ([*[None, "-"] * 150, *map(str, LATE)], [*[np.nan] * 300, *LATE]),
    "Booleans": ([*"F" * 300, *"TF" * 150], [*[0] * 300, *[1, 0] * 150]),
}


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("case", TEXTS)
def test_text_means_the_same_in_every_batch(rng, monkeypatch, case, sampled):
    if sampled:
        monkeypatch.setattr(text_columns, "_RANDOM_CELLS", 40)
    cells, values = TEXTS[case]
    values, y = np.array(values, float), rng.normal(size=N)
    table, present = pl.DataFrame({"y": y, "z": cells}), ~np.isnan(values)
    in_memory = bh.lm("y ~ z", table)
    for source in table, *split_sources(table, [0, 0, 7, 300, N]):
        fit = bh.lm("y ~ z", source)
        assert list(fit.coef.values())[1] == approx(slope(values[present], y[present]))
        assert fit.notes == in_memory.notes


@pytest.mark.parametrize(
    ("early", "late", "message"),
    [
        ("{} kg", "{} lb", "cannot be read so"),
        ("${}", "€{}", "cannot be read so"),
        ("{}%", "{}.5", "cannot be read so"),
        ("{},250", "{},500", "may be"),
    ],
)
def test_text_with_two_meanings_is_refused_from_every_source(rng, early, late, message):
    cells = [*map(early.format, EARLY), *map(late.format, LATE)]
    table = pl.DataFrame({"y": rng.normal(size=N), "z": cells})
    messages = set()
    for source in table, *split_sources(table, [0, 300, N]):
        with pytest.raises(bh.BetahatError, match=message) as caught:
            bh.lm("y ~ z", source)
        messages.add(str(caught.value))
    assert len(messages) == 1


@pytest.mark.parametrize(("stray", "message"), [("oops", "'oops' in row 599"), ("3 lb", "lb")])
def test_a_stray_cell_that_the_sample_misses_is_refused(rng, monkeypatch, stray, message):
    monkeypatch.setattr(text_columns, "_RANDOM_CELLS", 30)
    monkeypatch.setattr(text_columns, "_DISTINCT_CELLS", 15)
    table = pl.DataFrame({"y": rng.normal(size=N), "z": [*(f"{z} kg" for z in Z[1:]), stray]})
    for source in split_sources(table, [0, 300, N]):
        with pytest.raises(bh.BetahatError, match=message):
            bh.lm("y ~ z", source)


def test_labels_that_turn_to_values_are_judged_whole(rng):
    table = pl.DataFrame({"y": rng.normal(size=N), "g": [*"ab" * 250, *"12" * 50]})
    for source in split_sources(table, [0, 300, N]):
        assert bh.lm("y ~ g", source).terms == ["(Intercept)", "g2", "ga", "gb"]
    table = table.with_columns(g=pl.Series([*"ab" * 5, *map(str, Z[10:])]))
    with pytest.raises(bh.BetahatError, match="holds numbers"):
        bh.lm("y ~ g", split_sources(table, [0, 10, N])[1])


@pytest.mark.parametrize("codes", [["1", "2", "3"], [f"{k:03}" for k in range(1, 31)]])
def test_codes_held_as_text_are_not_a_slope(rng, line, codes):
    table = pl.from_pandas(line).with_columns(g=np.resize(codes, 240))
    for source in table, *split_sources(table, [0, 100, 240]):
        with pytest.raises(Ambiguous, match="codes or numbers") as caught:
            bh.lm("y ~ g", source)
        as_factor, as_number = (bh.lm(f"y ~ {term}", source) for term in caught.value.choices)
        assert len(as_factor.coef) == len(codes)
        assert as_number.coef["as.numeric(g)"] == approx(slope(table["g"].cast(int), line.y))
    assert bh.lm("g ~ x", table).nobs == bh.lm("y ~ g + I(g^2)", table).nobs == 240
    assert bh.lm(f'y ~ I(g == "{codes[1]}")', table).nobs == 240


def test_in_a_file_only_zero_padded_digits_may_be_codes():
    Path("d.csv").write_text("y,a,b\n" + "".join(f'{z},"{z % 3}",0{z % 4}\n' for z in Z))
    assert bh.lm("y ~ a", "d.csv").terms == ["(Intercept)", "a"]
    with pytest.raises(Ambiguous, match=r"factor\(b\)"):
        bh.lm("y ~ b", "d.csv")


def test_errors_that_a_program_can_act_on():
    data = {"size": ["1,234", "2,345", "3,456"], "day": ["1/2/2024", "1/3/2024", "1/4/2024"]}
    for name, option in ("size", "decimal"), ("day", "dates"):
        with pytest.raises(Ambiguous) as caught:
            bh.lm(f"y ~ {name}", data | {"y": [1, 2, 4]})
        assert caught.value.option == option and len(caught.value.choices) == 2
    with pytest.raises(MissingColumn) as caught:
        bh.lm("size ~ 1", data, weights="Sise")
    assert (caught.value.name, caught.value.nearest) == ("Sise", "size")


# Parquet folders and statistics files


@pytest.mark.parametrize("path", ["d", "d/**/*.parquet"])
def test_a_folders_working_files_are_not_data(line, path):
    for folder in "d/_temporary", "d/.staging", "d/_key=1":
        Path(folder).mkdir(parents=True)
        line.to_parquet(f"{folder}/part.parquet")
    shutil.copy("d/_key=1/part.parquet", "d/_key=1/_copy.parquet")
    assert bh.lm("y ~ x", path).nobs == 240
    assert bh.read("d/_temporary").height == 240


@pytest.mark.parametrize(
    ("log", "kind"),
    [("_delta_log/0.json", "Delta"), (".hoodie/x", "Hudi"), ("metadata/v1.metadata.json", "Ice")],
)
def test_a_table_with_a_log_is_not_a_plain_folder(line, log, kind):
    for file in log, "k=1/replaced.parquet":
        Path("d", file).parent.mkdir(parents=True)
        line.to_parquet(Path("d", file))
    for path in "d", "d/k=1", "d/*/*.parquet":
        with pytest.raises(bh.BetahatError, match=kind):
            bh.read(path)


def test_numbered_files_are_in_number_order(line):
    frame = dd.from_pandas(line, 12)
    frame.to_parquet("d")
    frame.to_csv("e/*.csv", index=False, name_function=str)
    for path in "d", "e/*.csv":
        assert bh.read(path).equals(pl.from_pandas(line))


def test_a_partition_key_has_one_type_and_keeps_its_zeros(line):
    keys = {"k": ["1", "2.5"], "label": ["1", "a"], "store": ["007", "120"]}
    data = line.assign(**{key: np.repeat(values, 120) for key, values in keys.items()})
    data.to_parquet("d", partition_cols=list(keys))
    found = bh.read("d").select(pl.col(*keys).unique(maintain_order=True))
    assert found.to_dict(as_series=False) == keys | {"k": [1.0, 2.5]}


def test_pandas_stored_index_is_not_a_predictor(line):
    line.sample(50, random_state=0).to_parquet("d.parquet")
    assert bh.lm("y ~ .", "d.parquet").terms == ["(Intercept)", "x"]
    line.set_index(pd.Index(np.arange(240) ** 2, name="id")).to_parquet("d.parquet")
    assert bh.lm("y ~ .", "d.parquet").terms == ["(Intercept)", "x"]
    assert bh.lm("y ~ x + id", "d.parquet").terms == ["(Intercept)", "x", "id"]


@pytest.mark.parametrize("stream_above", [0, 1e9])
@pytest.mark.parametrize(
    ("orders", "terms"),
    [
        ([["low", "mid", "high"]] * 2, ["gmid", "ghigh"]),
        ([["mid", "high"], ["low", "mid", "high"]], ["gmid", "ghigh"]),
        ([["b", "c"], ["a", "b"]], ["gb", "gc"]),
    ],
)
def test_category_order_survives_parquet(rng, line, monkeypatch, stream_above, orders, terms):
    monkeypatch.setattr(parquet, "STREAM_PARQUET_ABOVE", stream_above)
    Path("d").mkdir()
    for j, order in enumerate(orders):
        line.assign(g=pd.Categorical(rng.choice(order, 240), order)).to_parquet(f"d/{j}.parquet")
    for source in "d", dd.read_parquet("d"):
        assert bh.lm("y ~ g", source).terms[1:] == bh.lad("y ~ g", source).terms[1:] == terms


def test_polars_categories_have_no_order(line):
    table = pl.from_pandas(line).with_columns(g=pl.Series([*"cab"] * 80, dtype=pl.Categorical))
    table.write_parquet("d.parquet")
    assert bh.lm("y ~ g", "d.parquet").terms == bh.lm("y ~ g", table).terms


def test_stata_floats_are_aliased_as_float32_is(rng):
    a, b = rng.normal(size=(2, 200)).astype("float32")
    data = pd.DataFrame({"y": rng.normal(size=200), "a": a, "b": b, "c": a + b})
    data.to_stata("d.dta", write_index=False)
    assert np.isnan(bh.lm("y ~ a + b + c", "d.dta").coef["c"])
    assert bh.read("d.dta")["y"].to_list() == data.y.tolist()


def test_sas_labels_are_in_the_order_of_their_codes(monkeypatch):
    # No library writes SAS files, so the reader's results stand in for them.
    about = SimpleNamespace(
        variable_value_labels={}, variable_to_label={"g": "SIZE"}, readstat_variable_types={}
    )
    formats = SimpleNamespace(value_labels={"SIZE": {1.0: "low", 2.0: "mid", 3.0: "high"}})
    table = pl.DataFrame({"g": [3.0, 1.0, 2.0]})
    monkeypatch.setattr(pyreadstat, "read_sas7bdat", lambda *_, **__: (table, about))
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda *_, **__: (None, formats))
    Path("d.sas7bdat").touch(), Path("d.sas7bcat").touch()
    assert bh.read("d.sas7bdat")["g"].dtype == pl.Enum(["low", "mid", "high"])


# Later passes


@pytest.mark.parametrize(
    "change",
    [
        pl.when(pl.int_range(240) != 17).then("x").otherwise(0).alias("x"),
        pl.col("x").reverse(),
        -pl.col("x", "z"),
        [pl.col("x").alias("z"), pl.col("z").alias("x")],
        pl.col("g").reverse(),
        pl.col("w").reverse(),
    ],
    ids=["one cell", "one column's order", "two signs", "two columns swapped", "labels", "weights"],
)
def test_a_stream_that_changes_after_the_fit_is_refused(rng, line, change):
    table = pl.from_pandas(line).with_columns(
        z=rng.normal(size=240), g=rng.choice([*"abc"], 240), w=rng.uniform(1, 2, 240)
    )
    table.write_csv("d.csv")
    sources = pl.scan_csv("d.csv"), split_sources(table, [0, 99, 240])[1]
    fits = [bh.lm("y ~ x + z + g", source, weights="w") for source in sources]
    table.with_columns(change).write_csv("d.csv")
    split_sources(table.with_columns(change), [0, 99, 240])
    for fit in fits:
        for question in fit.glance, fit.augment, fit.predict, lambda fit=fit: bh.step(fit):
            with pytest.raises(bh.BetahatError, match="has changed"):
                question()


def test_rows_in_another_order_serve_only_where_order_does_not_matter(line):
    line.to_csv("d.csv", index=False)
    fit = bh.lm("y ~ x", pl.scan_csv("d.csv"))
    line[::-1].to_csv("d.csv", index=False)
    assert fit.glance()["mae"][0] == approx(bh.lm("y ~ x", line).glance()["mae"][0])
    with pytest.raises(bh.BetahatError, match="another order"):
        fit.rows.gather(lambda chunk: chunk.response)
    with pytest.raises(bh.BetahatError, match="another order"):
        fit.augment()


@pytest.mark.parametrize("dtype", [float, int])
def test_an_array_that_polars_shares_and_that_changes_is_refused(rng, dtype):
    x, y = (100 * rng.normal(size=(2, 400_000))).astype(dtype)
    fit = bh.lm("y ~ x", pl.DataFrame({"x": x, "y": y}))
    x *= 2
    with pytest.raises(bh.BetahatError, match="has changed"):
        fit.glance()


# Arrays and memory


@pytest.mark.parametrize("order", "CF")
def test_a_large_array_is_copied_whole(rng, order):
    x = np.array(rng.normal(size=(150_001, 7)), order=order)
    y = rng.normal(size=150_001)
    wanted, (rss,) = np.linalg.lstsq(np.c_[np.ones(len(x)), x], y)[:2]
    fit = bh.lm(x=x, y=y)
    x[:] = 0
    assert list(fit.coef.values()) == approx(wanted)
    assert (fit.augment()["resid"] ** 2).sum() == approx(rss)


def test_memory_guards_count_what_is_held(rng, monkeypatch):
    monkeypatch.setattr(memory, "_allowed", lambda: 1e9)
    with pytest.raises(bh.BetahatError, match=r"dense copy of the sparse x .* 80\.0 GB"):
        bh.lm(x=sparse.eye_array(10**7, 1000, format="csr"), y=np.zeros(10**7))
    data = {"y": rng.normal(size=200_000), "g": np.arange(200_000) % 1000}
    assert len(bh.lm("y ~ factor(g)", data).rows.whole().block) == 200_000
    with pytest.raises(bh.BetahatError, match="The model matrix would need"):
        bh.model_matrix("~ factor(g)", data)


# New rows


def predicted(fit, new):
    """The value of the fit's one predictor that each prediction stands for."""
    intercept, step = fit.coef.values()
    return [v and round((v - intercept) / step, 6) for v in fit.predict(new)["fit"]]


def days(*parts):
    return date(*parts).toordinal() - date(1970, 1, 1).toordinal()


@pytest.mark.parametrize(
    ("pattern", "options", "cells", "values"),
    [
        ("{z}", {"missing": -999}, ["-999", "4"], [None, 4]),
        ("{z}", {"missing": "refused"}, ["refused", "4"], [None, 4]),
        ("{z}.250,5", {}, ["1.250"], [1250]),
        ("{z}.250,5", {}, ["1,250"], [1.25]),
        ("{z}.250,5", {}, ["1.250", "2.5"], [1.25, 2.5]),
        ("{z},250", {"decimal": "."}, ["1,250"], [1250]),
        ("{z} kg", {}, ["5 kg"], [5]),
        ("{z} kg", {}, ["5"], [5]),
        ("{z}{size}", {}, ["5K"], [5000]),
        ("{z}K", {}, ["5K"], [5]),
        ("{z}0-", {}, ["5-"], [-5]),
        ("{day:%d/%m/%Y}", {}, ["03/04/2024"], [days(2024, 4, 3)]),
        ("{day:%m/%d/%Y}", {}, ["03/04/2024"], [days(2024, 3, 4)]),
        ("{day:%Y-%m-%d}", {"dates": "dmy"}, ["03/04/2024"], [days(2024, 4, 3)]),
    ],
)
def test_new_rows_are_read_as_the_fitted_ones(pattern, options, cells, values):
    written = (pattern.format(z=z, day=day, size="KM"[z % 2]) for z, day in zip(Z, DAYS))
    Path("d.csv").write_text("y;x\n" + "".join(f"{y};{x}\n" for y, x in enumerate(written)))
    Path("new.csv").write_text("id;x\n" + "".join(f"a;{cell}\n" for cell in cells))
    fit = bh.lm("y ~ x", bh.read("d.csv", **options))
    bh.save(fit, "m.json")
    for model in fit, bh.load("m.json"):
        assert predicted(model, "new.csv") == predicted(model, Path("new.csv")) == values
    if "missing" not in options:
        assert predicted(fit, {"x": cells}) == predicted(fit, pl.LazyFrame({"x": cells})) == values


def test_a_point_between_commas_is_a_decimal_point():
    Path("d.csv").write_text("y;x\n" + "".join(f"{y};{z},5\n" for y, z in enumerate(Z)))
    Path("new.csv").write_text("id,x\na,1.125\n")
    assert predicted(bh.lm("y ~ x", "d.csv"), "new.csv") == [1.125]


@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.parametrize(("old", "new"), [("{} kg", "{} lb"), ("${}", "€{}"), ("{}K", "{}M")])
def test_new_rows_in_another_unit_are_refused(old, new, rows):
    fit = bh.lm("y ~ x", {"y": range(N), "x": list(map(old.format, Z))})
    pl.DataFrame({"x": list(map(new.format, Z[:rows]))}).write_csv("new.csv")
    with pytest.raises(bh.BetahatError, match="should hold"):
        fit.predict("new.csv")


@pytest.mark.parametrize("year", [[2025], [2025.0], np.array([2025]), ["2025"]])
def test_a_number_is_not_a_date(rng, year):
    start = date(2024, 1, 1)
    data = {"y": rng.normal(size=30), "day": [start + timedelta(k) for k in range(30)]}
    fit = bh.lm("y ~ day", data)
    for new in {"day": year}, pl.LazyFrame({"day": year}):
        with pytest.raises(bh.BetahatError, match="'day' should hold date values"):
            fit.predict(new)
    assert fit.predict({"day": [np.nan]})["fit"][0] is None


def test_a_workbooks_sheet_is_chosen_by_its_columns():
    with pd.ExcelWriter("d.xlsx") as book:
        pd.DataFrame({"a": Z, "b": Z}).to_excel(book, sheet_name="Other", index=False)
        pd.DataFrame({"x": Z, "y": range(N)}).to_excel(book, sheet_name="Data", index=False)
    fit = bh.lm("y ~ x", "d.xlsx")
    assert fit.coef["x"] == approx(slope(Z, range(N)))
    assert predicted(fit, "d.xlsx") == Z


def test_categories_of_arrow_and_of_an_empty_first_file():
    levels = pl.Series(["lo", "hi"] * 3, dtype=pl.Enum(["lo", "hi"]))
    table = pl.DataFrame({"g": levels, "y": [1, 2, 3, 5, 4, 9]})
    in_arrow = table.to_pandas(use_pyarrow_extension_array=True)
    for source in in_arrow, dd.from_pandas(in_arrow, 2), *split_sources(table, [0, 0, 1, 6]):
        assert bh.lm("y ~ g", source).terms == ["(Intercept)", "ghi"]


def test_no_new_rows_give_no_predictions(line):
    empty = pl.LazyFrame(schema={"x": pl.String})
    assert bh.lm("y ~ x", line).predict(empty).height == 0
