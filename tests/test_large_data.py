"""Streams and clusters give what memory gives, however the rows are split."""

import json
import os
import re
import signal
import time
from itertools import pairwise

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from polars.testing import assert_frame_equal

import betahat as bh
from betahat.cli.main import main
from betahat.data.reading import parquet, read
from betahat.formula import rows

CUTS = [0, 0, 1, 2500, 2500, 2503, 6900, 7000]
MODEL = "y ~ t + poly(a, 3) + scale(b) + g + factor(k)"


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(1), CUTS[-1]
    a, b, e = rng.normal(size=(3, n))
    data = pl.DataFrame(
        {
            "t": 1.7e9 + np.sort(rng.uniform(0, 10, n)),
            "a": a,
            "near": a + 1e-5 * rng.normal(size=n),
            "b": np.where(np.arange(n) < 6950, np.rint(b * 9), b),  # whole numbers until late
            "g": [*rng.choice(["p", "q"], n - 20), *["late"] * 20],
            "k": rng.integers(0, 15, n),
            "site": rng.integers(0, 40, n),
            "w": rng.uniform(0.5, 2, n),
        }
    )
    missing = pl.when(pl.int_range(n) % 97 > 0)
    return data.with_columns(y=missing.then(pl.col("t") - 1.7e9 + pl.col("a") + pl.col("k") + e))


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as local:
        yield local


def parts(table):
    return [table[a:b] for a, b in pairwise(CUTS)]


def on_dask(table):
    return dd.from_map(lambda part: part.to_pandas(), parts(table), meta=table.to_pandas()[:0])


@pytest.fixture(params=["parquet", "csv", "dask", "duckdb", "chunks"])
def split(request, table, tmp_path, monkeypatch):
    """The table from another source, in small batches."""
    monkeypatch.setattr(read, "STREAM_TEXT_ABOVE", 0)
    monkeypatch.setattr(parquet, "STREAM_PARQUET_ABOVE", 0)
    if request.param == "parquet":
        for j, part in enumerate(parts(table)):
            part.write_parquet(tmp_path / f"{j}.parquet")
        return tmp_path
    if request.param == "csv":
        (tmp_path / "all.csv").write_text(table.write_csv().replace(".0,", ","))
        return tmp_path / "all.csv"
    if request.param == "duckdb":
        return duckdb.from_arrow(table).filter("k >= 0").pl(lazy=True)
    return on_dask(table) if request.param == "dask" else table


def answers(data):
    fit = bh.lm(MODEL, data)
    tables = [fit.tidy(), fit.glance(), fit.augment(), fit.predict()]
    tables += [r.tidy() for r in (bh.vif(fit), bh.step(fit), bh.slopes(fit))]
    tables.append(bh.check(fit).tidy().drop("advice"))  # which names a file's rows by their lines
    tables += [bh.means(fit, "g").tidy(), bh.cross_validate(fit).tidy(), bh.describe(data).tidy()]
    tables += [bh.anova(bh.lm("y ~ t", data), fit).tidy(), bh.lm_mle("y ~ t + g", data).glance()]
    for options in ({"vcov": "HC3"}, {"lags": 5}, {"cluster": "site"}, {"cluster": ["site", "k"]}):
        tables.append(bh.lm("y ~ t + ns(a, 3)", data, weights="w", **options).tidy())
    return [*tables, bh.lasso(MODEL, data).cv, bh.lm("y ~ a + near", data).tidy()]


@pytest.fixture(scope="module")
def in_memory(table):
    return answers(table)


def test_the_source_does_not_change_the_answers(in_memory, split, monkeypatch):
    monkeypatch.setattr(rows, "_CHUNK_CELLS", 0)
    monkeypatch.setattr(rows, "_LEAST_ROWS", 2000)
    for got, wanted in zip(answers(split), in_memory, strict=True):
        got, wanted = (t.drop("p_value", strict=False) for t in (got, wanted))
        assert_frame_equal(got, wanted, rel_tol=1e-10, abs_tol=1e-10)


def test_a_numeric_fit_reads_a_stream_once(table):
    seen = []

    def counted(batch):
        seen.append(batch.height)
        return batch

    bh.lm("y ~ t + a", table.lazy().map_batches(counted, schema=table.schema)).tidy()
    assert sum(seen) == table.height


def test_a_file_that_changes_under_a_fit_is_noticed(table, tmp_path):
    table.write_parquet(path := tmp_path / "data.parquet")
    fit = bh.lm("y ~ a", pl.scan_parquet(path))
    table.with_columns(pl.col("a") * 2).write_parquet(path)
    with pytest.raises(bh.BetahatError):
        fit.augment()


def test_figures_from_a_sample_are_labelled():
    x = np.random.default_rng(2).normal(size=(2, 150_000))
    stream = pl.LazyFrame({"x": x[0], "y": x[1]})
    assert "approximate" in str(bh.lm("y ~ x", stream))
    assert "approximate" in str(bh.describe(stream))
    assert "approximate" not in str(bh.lm("y ~ x", stream.collect()))


def test_an_error_names_its_row_in_the_whole_table(table):
    broken = table.with_columns(
        pl.when(pl.int_range(7000) == 6905).then(0).otherwise("w").alias("w")
    )
    for data in (broken.lazy(), on_dask(broken)):
        with pytest.raises(bh.BetahatError, match="infinite in row 6905 "):
            bh.lm("y ~ log(w)", data)


def test_a_worker_killed_during_a_fit_changes_nothing(table, cluster, tmp_path):
    def fatal_once(part):
        if len(part) == 100:  # the last partition
            with (tmp_path / "visits").open("a") as visits:
                visit = visits.tell()
                visits.write("x")
            if visit == 1:  # the first visit only counts the rows
                os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.02)
        return part

    with Client(cluster):
        data = on_dask(table)
        fit = bh.lm("y ~ t + a", data.map_partitions(fatal_once, meta=data._meta))
    assert (tmp_path / "visits").read_text() == "xxx"
    assert_frame_equal(fit.tidy(), bh.lm("y ~ t + a", table).tidy(), rel_tol=1e-10)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_the_command_line_on_a_cluster(table, cluster, tmp_path, capsys, suffix):
    for j, part in enumerate([table[:3000], table[3000:]]):
        getattr(part, f"write_{suffix}")(tmp_path / f"{j}.{suffix}")
    files = str(tmp_path / f"*.{suffix}")
    assert main(["fit", files, MODEL, "--scheduler", cluster.scheduler_address]) == 0
    assert capsys.readouterr().out == f"{bh.lm(MODEL, table)}\n"


def both_ways(capsys, cluster, *arguments):
    """What the command prints, which must be the same with and without the cluster."""
    printed = []
    for more in [], ["--scheduler", cluster.scheduler_address]:
        printed.append((main(["fit", *map(str, arguments), *more]), *capsys.readouterr()))
    assert printed[0] == printed[1]
    return printed[0][1] + printed[0][2]


@pytest.mark.parametrize("name", ["layout.csv", "parts"])
def test_a_layout_with_an_empty_cell_gives_rs_table(cluster, tmp_path, capsys, name):
    i = np.arange(40)
    codes = {"a": i**2 % 7 % 3, "b": 5 * i % 11 % 3, "c": i**3 % 5 % 2}
    data = pl.DataFrame({k: [f"{k}{code}" for code in codes[k]] for k in codes})
    data = data.with_columns(y=37 * i**2 % 23)
    data.write_csv(tmp_path / "layout.csv")
    (tmp_path / "parts").mkdir()
    for j, part in enumerate(data.iter_slices(3)):
        part.write_parquet(tmp_path / "parts" / f"{j}.parquet")
    for more in [], ["--scheduler", cluster.scheduler_address]:
        main(["fit", str(tmp_path / name), "y ~ a * b * c", "--json", *more])
        found = json.loads(capsys.readouterr().out)
        got = {row["term"]: (row["estimate"], row["std_error"]) for row in found["coefficients"]}
        assert (len(got), got["aa2:bb1:cc1"]) == (18, (None, None))
        assert got["aa1"] == pytest.approx((15.66666667, 7.334123805), rel=1e-9)
        assert got["aa1:bb1:cc1"] == pytest.approx((-17.93333333, 11.65410504), rel=1e-9)
        assert got["aa2:bb2:cc1"] == pytest.approx((13.66666667, 15.98435225), rel=1e-9)
        assert found["model"]["r_squared"] == pytest.approx(0.413892573642, rel=1e-9)


def test_a_cluster_reads_text_files_as_one_table(cluster, tmp_path, capsys):
    """Only the last file shows the decimal mark, the date order and that 'kind' holds labels."""
    rng = np.random.default_rng(0)
    for number, cents, kinds in (2, "", "12"), (9, "", "ab"), (10, ",5", "ab"):
        lines = ["Sales by day", "", "y;price;day;kind;weight"]
        for j, k in enumerate(rng.integers(1, 12, 40)):
            day, weight = k + 12 * bool(cents), -999 if j == 3 else f"{k + j * j}"
            price = f"{rng.integers(1, 9)}.250{cents}" if cents else str(rng.integers(100, 999))
            lines.append(
                f"{rng.integers(99)};{price};{day}/{j % 9 + 1}/2024;{kinds[j % 2]};{weight}"
            )
        (tmp_path / f"{number}.csv").write_text("\n".join([*lines, "", "Source: our own books"]))
    formula = "y ~ price + day + kind + weight"
    printed = both_ways(capsys, cluster, tmp_path / "*.csv", formula, "--missing=-999", "--lags=2")
    for note in "Sales by day", "Source: our", "250.5", "as the date", "3 of 120 rows", "kindb":
        assert note in printed


def test_a_cluster_reads_a_parquet_folder_as_read_does(
    table, cluster, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr("betahat.data.sources.cluster._PARQUET_ROWS", 1000)
    data = table.select("y", "a", "g", year=2020 + pl.col("k") % 3, code=pl.col("k") % 2)
    data = data.to_pandas().astype({"g": pd.CategoricalDtype(["q", "p", "late"])})
    data.assign(code=data.code.map("0{}".format)).set_axis(data.index[::-1] * 2).to_parquet(
        tmp_path, partition_cols=["year", "code"]
    )
    printed = both_ways(capsys, cluster, tmp_path, "y ~ . - code + factor(code)", "--lags=2")
    terms = re.findall(r"^(\S+) +-?\d\S* +\d\S* +-?\d", printed.split("Coefficients")[1], re.M)
    assert terms == ["(Intercept)", "a", "gp", "glate", "year", "factor(code)01"]


def test_a_cluster_reads_a_stata_file_with_its_notes(table, cluster, tmp_path, capsys):
    data = table.select("y", "g").to_pandas().astype({"g": "category"})
    data.to_stata(tmp_path / "d.dta", write_index=False)
    assert "has value labels" in both_ways(capsys, cluster, tmp_path / "d.dta", "y ~ g")


def test_a_damaged_file_on_a_cluster_is_our_error(table, cluster, tmp_path, capsys):
    table.write_parquet(tmp_path / "0.parquet")
    (tmp_path / "1.parquet").write_text("PAR1, and no more")
    assert main(["fit", str(tmp_path), "y ~ a", "--scheduler", cluster.scheduler_address])
    assert "Cannot read" in capsys.readouterr().err
