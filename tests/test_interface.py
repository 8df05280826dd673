"""Every question, of every kind of fit, fresh and loaded, gets an answer or one clear error."""

import doctest
import inspect
import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import pytest
from threadpoolctl import threadpool_info

import betahat as bh

MODEL = "log(mpg) ~ wt + factor(cyl)"
FITS = {
    "lm": lambda d: bh.lm(MODEL, d),
    "weighted HC3": lambda d: bh.lm(MODEL, d, weights="qsec", vcov="HC3"),
    "CR2": lambda d: bh.lm(MODEL, d, cluster="carb"),
    "aliased": lambda d: bh.lm(f"{MODEL} + I(2 * wt)", d),
    "exact": lambda d: bh.lm("I(2 * wt) ~ wt + factor(cyl)", d),
    "absorbed": lambda d: bh.lm(f"{MODEL} | gear", d, cluster="carb"),
    "absorbed, instruments": lambda d: bh.lm(f"{MODEL} | gear | hp ~ disp", d, vcov="HC1"),
    "instruments": lambda d: bh.lm(f"{MODEL} | hp ~ disp + qsec", d),
    "lm_mle": lambda d: bh.lm_mle(MODEL, d),
    "lad": lambda d: bh.lad(MODEL, d),
    "lasso": lambda d: bh.lasso(MODEL, d),
    "untuned ridge": lambda d: bh.ridge(MODEL, d, folds=None),
    "mle": lambda d: bh.mle(lambda mu: ((d["mpg"].to_numpy() - mu) ** 2).sum(), {"mu": 0}),
}
NEW = {"wt": [3.0], "cyl": [6], "qsec": [18.0], "hp": [110], "gear": [4]}
METHODS = {
    "tidy": lambda fit: fit.tidy(),
    "glance": lambda fit: fit.glance(),
    "augment": lambda fit: fit.augment(),
    "predict": lambda fit: fit.predict(NEW),
    "predict limits": lambda fit: fit.predict(NEW, interval="prediction", scale="response"),
}
FUNCTIONS = {
    "hypothesis": lambda fit: bh.hypothesis(fit, "wt = 0"),
    "delta_method": lambda fit: bh.delta_method(
        fit, "mu" if getattr(fit, "regression", 0) is None else "wt"
    ),
    "slopes by": lambda fit: bh.slopes(fit, by="cyl").differences(adjust="tukey"),
    "contrast": lambda fit: bh.means(fit, ["cyl"]).contrast("poly"),
    "bootstrap": lambda fit: bh.bootstrap(fit, draws=10),
    "forecast": lambda fit: bh.forecast(fit, 2, {"cyl": 6, "qsec": 18}, time="wt", step=0.1),
    "means": lambda fit: bh.means(fit, "cyl"),
    "score": lambda fit: bh.score(fit, NEW | {"mpg": [20.0]}),
    "anova of two": lambda fit: bh.anova(fit, fit),
    "report": lambda fit: bh.report(fit, io.BytesIO(), format="xlsx"),
}
# All the other public functions that start with a fit, so that a new one is asked too.
for name in sorted({*bh.__all__} - {*FUNCTIONS, "save"}):
    parameters = inspect.signature(getattr(bh, name)).parameters if name.islower() else {}
    if parameters.keys() & {"fit", "fits", "thing"}:
        FUNCTIONS[name] = getattr(bh, name)


@pytest.mark.parametrize("loaded", [False, True], ids=["fresh", "loaded"])
@pytest.mark.parametrize("kind", FITS)
def test_every_question_of_every_fit(cars, tmp_path, kind, loaded):
    fit, refused = FITS[kind](cars), set()
    if loaded and kind == "mle":
        with pytest.raises(bh.NotAvailable):
            bh.save(fit, tmp_path / "m.json")
        return
    if loaded:
        bh.save(fit, tmp_path / "m.json")
        fit = bh.load(tmp_path / "m.json")
    assert str(fit)
    for name, ask in (FUNCTIONS | (METHODS if fit.regression else {})).items():
        try:
            assert str(ask(fit))
        except bh.BetahatError as error:
            assert str(error).endswith(".") and "None" not in str(error).replace("=None", "")
            refused.add(name)
    assert not refused & {"explain", "plot", "report"}
    assert refused <= {"first_stage", "fixed_effects"} or (kind, loaded) != ("lm", False)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_what_is_no_fit_is_refused(name):
    with pytest.raises(bh.BetahatError):
        FUNCTIONS[name](3)


@pytest.mark.parametrize("name", sorted(name for name in bh.__all__ if name.islower()))
def test_a_public_function_documents_its_parameters_and_has_a_working_example(
    name, cars, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(function := getattr(bh, name))
    parameters = inspect.signature(function).parameters
    assert not any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    described = inspect.getdoc(bh.elastic_net) if name in ("lasso", "ridge") else text
    assert [each for each in parameters if f"`{each}`" not in described] == []
    example = doctest.DocTestParser().get_doctest(text, {"bh": bh, "cars": cars}, name, None, 0)
    assert example.examples and not doctest.DocTestRunner().run(example).failed


def test_a_number_given_to_a_penalised_tidy_is_shown_as_a_lambda(cars):
    assert bh.lasso("mpg ~ wt + hp", cars).tidy(0.9)["lambda"].to_list() == [0.9] * 3


@pytest.mark.external
@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_type_checkers_reject_wrong_calls(tmp_path, checker):
    right = ["import betahat as bh", 'x: bh.LinearFit = bh.lm("y ~ x", "a.csv", vcov="HC3")']
    wrong = ["bh.lmm()", "bh.lasso(fold=3)", 'bh.lm("y ~ x", "a.csv", vcov="HC9")']
    (tmp_path / "use.py").write_text("\n".join(right + wrong))
    option = "--pythonpath" if checker == "pyright" else "--python-executable"
    command = [sys.executable, "-m", checker, option, sys.executable, "use.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    lines = {
        line.split("use.py:")[1][0]
        for line in said.splitlines()
        if " error" in line and "use.py:" in line
    }
    assert lines == {"3", "4", "5"}


def test_fits_and_plots_in_threads_leave_blas_and_matplotlib_as_they_were(cars):
    x = np.random.default_rng(0).normal(size=(200_000, 6))
    alone = bh.lm(x=x[:, 1:], y=x[:, 0]).coef

    def settings():
        return [pool["num_threads"] for pool in threadpool_info()], matplotlib.rcParams["font.size"]

    def work(_):
        bh.plot(bh.lm("mpg ~ wt", cars))
        return bh.lm(x=x[:, 1:], y=x[:, 0]).coef

    before = settings()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(12))) == [alone] * 12
    assert settings() == before
