import numpy as np
import pytest
from scipy import signal, stats

import betahat as bh
from betahat.numerics.shapiro import shapiro_wilk

FAULTS = {
    "linearity": lambda f, e, rng: e + (f**2 - 1) / 18**0.5,
    "equal_variance": lambda f, e, rng: e * (1 + 2 * (f - f.min()) / np.ptp(f)),
    "independence": lambda f, e, rng: signal.lfilter([1], [1, -0.3], e),
    "normality": lambda f, e, rng: rng.exponential(size=len(e)),
    "outliers": lambda f, e, rng: np.append(e[1:], 8),
}


def verdicts(seed, n, fault=lambda f, e, rng: e):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3))
    fitted = x.sum(axis=1) / 3**0.5
    table = bh.check(bh.lm(x=x, y=3 * fitted + fault(fitted, rng.normal(size=n), rng))).tidy()
    return dict(table["assumption", "verdict"].rows())


@pytest.mark.parametrize("n", [50, 500, 6000])
def test_well_specified_data_rarely_gets_a_warning(n):
    assert sum(set(verdicts(seed, n).values()) != {"ok"} for seed in range(100)) <= 10


@pytest.mark.parametrize("assumption", FAULTS)
def test_each_fault_is_found(assumption):
    assert (
        sum(verdicts(seed, 500, FAULTS[assumption])[assumption] != "ok" for seed in range(50)) >= 45
    )


def test_a_tiny_departure_on_many_rows_is_ok():
    x, e = np.random.default_rng(1).normal(size=(2, 400_000))
    row = bh.check(bh.lm(x=x, y=x + 0.02 * x**2 + e)).tidy().row(0, named=True)
    assert row["p_value"] < 1e-20
    assert row["verdict"] == "ok"


def test_the_remedy_for_a_curve_can_be_followed():
    x, e = np.random.default_rng(2).normal(size=(2, 200))
    data = {"a b": x, "flag": (e > 0) * 1.0, "y": x + x**2 + 5 * (e > 0) - 3}
    advice = bh.check(bh.lm("y ~ flag + `a b`", data)).tidy()["advice"][0]
    assert advice.endswith("such as poly(`a b`, 2).")  # not of a flag, and no log of a negative


def test_own_powers_do_not_count_as_collinearity(cars):
    def row(formula):
        return bh.check(bh.lm(formula, cars)).tidy().filter(assumption="collinearity").row(0)

    assert row("mpg ~ hp * qsec + I(hp^2)")[4] == "ok"
    assert row("mpg ~ cyl + disp + wt")[4] == "caution"
    assert "disp (9.92)" in row("mpg ~ cyl + disp + wt")[5]  # R's vif() gives 9.924054


def test_a_missing_intercept_and_a_wild_row_are_named(cars):
    table = bh.check(bh.lm("mpg ~ 0 + wt", cars)).tidy()
    assert table.filter(assumption="zero_mean")["verdict"][0] == "violated"
    wild = cars.clone()
    wild[7, "mpg"] = 90.0
    assert "row 7 " in bh.check(bh.lm("mpg ~ wt", wild)).tidy()["advice"][-1]


@pytest.mark.parametrize("n", [4, 5, 6, 11, 12, 5000])
def test_shapiro_wilk_agrees_with_scipy(n):
    values = np.random.default_rng(n).normal(size=n)
    assert shapiro_wilk(values) == pytest.approx(tuple(stats.shapiro(values)), rel=1e-5)
