import json
import resource
import signal
import subprocess
import sys
import time

import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from betahat.cli.main import main

MODEL = "mpg ~ cyl + hp + wt"
COMMAND = [sys.executable, "-m", "betahat"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def running(*arguments):
        try:
            code = main(arguments)
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return running


def test_fit_prints_the_summary(run, cars):
    assert run("fit", "mtcars", MODEL) == (0, f"{bh.lm(MODEL, cars)}\n", "")


def test_json_has_full_precision_and_nulls(run, cars):
    formula = "mpg ~ wt + I(2 * wt)"
    found = json.loads(run("fit", "mtcars", formula, "--json", "--vcov", "hc3", "--anova")[1])
    fit = bh.lm(formula, cars, vcov="HC3")
    assert found["coefficients"] == fit.tidy().to_dicts()
    assert found["model"] == fit.glance().to_dicts()[0]
    assert (found["notes"], found["anova"][0]["term"]) == (fit.notes, "wt")


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        (["fit", "mtcars", MODEL, "--check"], "Breusch-Pagan"),
        (["fit", "mtcars", MODEL, "--test", "wt = -5", "--test", "hp"], "F test of wt = -5 and hp"),
        (["fit", "mtcars", MODEL, "--cluster", "carb"], "clustered (CR2) by carb"),
        (["fit", "mtcars", MODEL, "--working"], "SSE"),
        (["fit", "mtcars", MODEL, "--explain"], "variation"),
        (["fit", "mtcars", MODEL, "--method", "mle"], "sigma"),
        (["fit", "mtcars", MODEL, "--method", "lad", "--quantile", "0.75"], "0.75"),
        (["elastic-net", "mtcars", MODEL, "--alpha", "0.3", "--folds", "4"], "lambda_1se"),
        (["ridge", "mtcars", MODEL, "--folds", "loo"], "lambda_1se"),
        (["compare", "mtcars", MODEL, "mpg ~ wt"], "loo_rmse"),
        (["describe", "mtcars"], "Correlations"),
        (["describe", "mtcars", "--where", "cyl == 4"], "11"),
        (["fit", "mtcars", "--check", MODEL], "Breusch-Pagan"),
        (["fit", "mtcars", MODEL, "--vif"], "Variance inflation"),
        (["fit", "mtcars", MODEL, "--level", "90%"], "90% confidence intervals"),
        (["fit", "mtcars", "mpg ~ wt", "--by", "cyl", "--level", "0.9"], "-5.647"),
        (["fit", "mtcars", "mpg ~ factor(cyl)", "--means", "cyl"], "p_tukey"),
        (["fit", "mtcars", "mpg ~ wt | cyl", "--set", "wt=3", "--set", "cyl=5"], "row's cyl"),
        (["fit", "sales", "log(sales) ~ date + month(date)", "--forecast", "2"], "2025-02-01"),
        (["lasso", "mtcars", "--y", "mpg", "--x", "wt", "hp", "--predict", "mtcars"], "Predict"),
        (["select", "mtcars", "mpg ~ . - model"], "mpg ~ wt + qsec + am"),
        (["select", "mtcars", "mpg ~ . - model", "--stepwise", "--keep", "gear"], "gear"),
        (["compare", "mtcars", "mpg ~ hp", "mpg ~ wt"], "no F test"),
    ],
)
def test_each_command_as_text_and_as_json(run, arguments, shown):
    code, text, errors = run(*arguments)
    assert (code, errors) == (0, "")
    assert shown in text
    assert "notes" in json.loads(run(*arguments, "--json")[1])


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["fit", "nowhere.csv", MODEL], 1, "nowhere.csv"),
        (["fit", "mtcars", "mpg ~ wtt"], 1, "Did you mean 'wt'"),
        (["predict", "none.json", "mtcars"], 1, "none.json"),
        (["fit", "mtcars", MODEL, "--save", "a.md", "--report", "./a.md"], 1, "same file"),
        (["fit", "mtcars"], 2, "FORMULA"),
        (["fit", "mtcars", MODEL, "--quantile", "0"], 2, "for --method lad"),
        (["fit", "mtcars", MODEL, "--method", "lad", "--lags", "0"], 2, "for least squares"),
        (["fit", "mtcars", "mpg", "/home/me", "wt", "+", "hp"], 2, "put quotes"),
        (["fit", "mtcars", "mpg~wt", "+", "hp"], 2, "put quotes"),
        (["compare", "mtcars", "mpg~wt", "mpg~wt", "+", "hp"], 2, "put quotes"),
        (["fit", "mtcars", MODEL, "--where", "cyl", "==", "4"], 2, "put quotes"),
        (["fit", "mtcars", MODEL, "--chek"], 2, "no option --chek"),
        (["fit", "mtcars", MODEL, "--y", "mpg"], 2, "either"),
        (["fit", "mtcars", MODEL, "--by", "am", "--check"], 2, "--where"),
        (["fit", "mtcars", MODEL, "--plot", "a.gif"], 2, ".png"),
        (["fit", "mtcars", MODEL, "--level", "95"], 1, "level"),
        (["fit", "mtcars", MODEL, "--set", "wt=3"], 1, "--set for 'cyl' and 'hp'"),
        (["fit", "mtcars", "mpg ~ wt", "--set", "wtt=3"], 1, "Did you mean 'wt'"),
        (["fit", "mtcars", "mpg ~ wt", "--set", "wt=3", "--set", "wt=4"], 1, "twice"),
        (["fit", "sales", "sales ~ date + advertising", "--forecast", "2"], 1, "advertising"),
        (["fit", "mtcars", MODEL, "--method", "lad", "--vcov", "HC3"], 2, "for least squares"),
    ],
)
def test_errors_go_to_stderr(run, arguments, code, message):
    found, text, errors = run(*arguments)
    assert (found, text) == (code, "")
    assert message in errors


@pytest.mark.parametrize("output", ["out.csv", "out.parquet", "out.xlsx"])
def test_predict_writes_the_input_and_the_predictions(run, output):
    new = pl.DataFrame({"wt": [2.5, 3, 3.5], "hp": [100, 150, 200], "cyl": [4, 6, 8], "fit": "x"})
    new.write_csv("new.csv")
    run("fit", "mtcars", MODEL, "--save", "m.json")
    assert (
        run("predict", "m.json", "new.csv", "--interval", "prediction", "--output", output)[0] == 0
    )
    written = bh.read(output)
    assert written.columns == [*new.columns, "fit_predicted", "lower", "upper", "outside_range"]
    assert_allclose(written["fit_predicted"], [25.26408, 20.89545, 16.52683], rtol=1e-6)


def test_columns_need_no_backticks(run):
    chosen = run("fit", "houses", "--y", "Price ($)", "--x", "Size (sq ft)", "--x", "District")
    assert chosen == run("fit", "houses", "`Price ($)` ~ `Size (sq ft)` + District")


def test_compare_tests_nested_models_on_their_common_rows(run, cars):
    cars.vstack(cars[:1].with_columns(hp=None)).write_csv("cars.csv")
    found = json.loads(run("compare", "cars.csv", "mpg ~ wt", "mpg ~ wt + hp", "--json")[1])
    assert found["anova"][1]["statistic"] == pytest.approx(12.38133, rel=1e-6)  # R's anova()


def test_one_prediction_from_typed_values(run):
    run("fit", "mtcars", MODEL, "--save", "m.json")
    typed = ["--set", "wt=2.5", "--set", "HP = 100", "--set", "cyl=4"]
    saved = json.loads(run("predict", "m.json", *typed, "--json")[1])["predictions"]
    direct = json.loads(run("fit", "mtcars", MODEL, *typed, "--json")[1])["predictions"]
    assert [saved[0]["fit"], direct[0]["fit"]] == pytest.approx([25.26408] * 2, rel=1e-6)


def test_each_group_predicts_for_its_own_rows(run):
    arguments = ["mpg ~ wt", "--by", "cyl", "--set", "wt=3", "--set", "cyl=4", "--json"]
    (row,) = json.loads(run("fit", "mtcars", *arguments)[1])["predictions"]
    assert row["fit"] == pytest.approx(39.571196 - 3 * 5.647025, rel=1e-6)  # R's coefficients


def test_predict_says_which_rows_are_blank_and_what_it_skipped(run, tmp_path):
    (tmp_path / "new.csv").write_text("Next year\n\nwt,hp\n2,100\n,90\n3,\n,120\n9,100\n")
    run("fit", "mtcars", "mpg ~ wt + hp", "--save", "m.json")
    code, text, errors = run("predict", "m.json", "--interval", "prediction", "new.csv")
    assert (code, text.count("\n")) == (0, 6)
    assert "3 of 5 rows: in 2, 'wt' is missing; in 1, 'hp' is missing." in errors
    assert "beyond the values that were fitted in 1 row" in errors
    assert "Next year" in errors


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.pdf", b"%PDF")])
def test_a_plot_as_a_file(run, tmp_path, name, start):
    assert run("fit", "mtcars", MODEL, "--plot", name, "--kind", "coefficients")[0] == 0
    assert (tmp_path / name).read_bytes().startswith(start)


def test_what_was_asked_for_is_in_the_report(run, tmp_path):
    asked = ["--anova", "--test", "advertising = 1", "--vif", "--working", "--forecast", "3"]
    model = ["sales", "sales ~ date + advertising", "--set", "advertising=30"]
    assert run("fit", *model, *asked, "--report", "r.md")[0] == 0
    text = (tmp_path / "r.md").read_text().lower()
    for words in ("analysis of variance", "f test", "variance inflation", "sse", "forecast of"):
        assert words in text


def test_an_input_is_never_overwritten(run, cars, tmp_path):
    cars.write_csv("cars.csv")
    (tmp_path / "link.csv").symlink_to("cars.csv")
    run("fit", "cars.csv", MODEL, "--save", "m.json")
    assert run("fit", "cars.csv", MODEL, "--save", "link.csv")[0] == 1
    assert run("predict", "m.json", "c*.csv", "--output", "cars.csv")[0] == 1
    assert pl.read_csv("cars.csv").equals(cars)


def test_a_full_disk_leaves_the_earlier_output_whole(tmp_path):
    (tmp_path / "m.json").write_text("earlier")
    done = subprocess.run(
        [*COMMAND, "fit", "mtcars", MODEL, "--save", tmp_path / "m.json"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_write_leaves_the_earlier_output_whole(tmp_path, cars, stop):
    bh.save(bh.lm("mpg ~ wt", cars), tmp_path / "m.json")
    pl.select(wt=pl.int_range(30_000_000) % 5).write_parquet(tmp_path / "new.parquet")
    (tmp_path / "out.csv").write_text("earlier")
    process = subprocess.Popen(
        [*COMMAND, "predict", "m.json", "new.parquet", "--output", "out.csv"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
    )
    while process.poll() is None and not any(p.stat().st_size for p in tmp_path.glob(".*.csv")):
        time.sleep(0.01)
    process.send_signal(stop)
    assert process.communicate()[1] == b""
    assert process.returncode == (-stop if stop == signal.SIGKILL else 130)
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert stop == signal.SIGKILL or not list(tmp_path.glob(".*"))
