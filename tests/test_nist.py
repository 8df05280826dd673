"""NIST's certified problems, at default settings."""

import math
import re

import numpy as np
import pytest

import betahat as bh


def powers(degree):
    return "y ~ x1" + "".join(f" + I(x1^{d})" for d in range(2, degree + 1))


REGRESSIONS = {
    "Norris": powers(1),
    "Pontius": powers(2),
    "NoInt1": "y ~ 0 + x1",
    "NoInt2": "y ~ 0 + x1",
    "Filip": powers(10),
    "Longley": "y ~ .",
    **{f"Wampler{j}": powers(5) for j in range(1, 6)},
}
ANOVAS = {"SiRstv": 12.5, "AtmWtAg": 10} | {
    f"SmLs0{j}": (12.5, 10, 4)[(j - 1) // 3] for j in range(1, 10)
}


def problem(shared, name):
    text = (shared / "nist" / f"{name}.dat").read_text()
    return text, np.loadtxt(text.splitlines()[60:])


def digits(got, certified):
    errors = [abs(g - c) / (abs(c) or 1) for g, c in zip(got, certified, strict=True)]
    return -math.log10(max(*errors, 1e-15))


def regression_digits(shared, name):
    text, rows = problem(shared, name)
    data = {"y": rows[:, 0]} | {f"x{j}": rows[:, j] for j in range(1, rows.shape[1])}
    fit = bh.lm(REGRESSIONS[name], data)
    estimates, errors = np.array(
        re.findall(r"B\d+ +(\S+) +(\S+)", text[text.index("Parameter ") :]), float
    ).T
    sd = float(re.search(r"Standard Deviation +([-\d.]\S*)", text)[1])
    tidy = fit.tidy()
    return (
        digits(tidy["estimate"], estimates),
        digits(tidy["std_error"], errors),
        digits(fit.glance()["sigma"], [sd]),
    )


def anova_digits(shared, name):
    text, rows = problem(shared, name)
    certified = float(re.search(r"Between .* (\S+)\s*$", text, re.MULTILINE)[1])
    fit = bh.lm("y ~ factor(group)", {"group": rows[:, 0], "y": rows[:, 1]})
    return digits([bh.anova(fit).tidy()["statistic"][0]], [certified])


@pytest.mark.parametrize("name", REGRESSIONS)
def test_regression(shared, name):
    estimates, *others = regression_digits(shared, name)
    assert estimates >= (7 if name == "Filip" else 13)
    assert min(others) >= (6.5 if name == "Filip" else 12)


@pytest.mark.parametrize("name", ANOVAS)
def test_anova(shared, name):
    assert anova_digits(shared, name) >= ANOVAS[name]
