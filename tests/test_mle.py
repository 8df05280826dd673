import math
import warnings

import numpy as np
import polars as pl
import pytest
from conftest import DATA
from pytest import approx
from scipy import stats

import betahat as bh

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=100)
Y = 2 + 3 * X + RANDOM.normal(size=100)
SLOPE, INTERCEPT = np.polyfit(X, Y, 1)
SIGMA = np.std(Y - INTERCEPT - SLOPE * X)
START = {"a": 0, "b": 0, "sigma": 1}


def normal(errors, sigma):
    return len(errors) * np.log(sigma * math.sqrt(2 * math.pi)) + errors @ errors / (2 * sigma**2)


def line(a, b, sigma):
    return normal(Y - a - b * X, sigma)


def test_worked_example_in_beta_and_variance():
    y, *x = pl.read_csv(DATA / "simulated.csv").to_numpy().T
    design = np.column_stack([np.ones(100), *x])
    fit = bh.mle(
        lambda beta, variance: normal(y - design @ beta, np.sqrt(variance)),
        {"beta": np.zeros(3), "variance": y.var(ddof=1)},
    )
    assert list(fit.coef) == ["beta[0]", "beta[1]", "beta[2]", "variance"]
    assert list(fit.coef.values()) == approx([2.135065, 1.366828, -2.976189, 0.877819], abs=1e-6)
    assert fit.params["beta"].shape == (3,)
    assert fit.glance()["bic"][0] is None and not fit.notes


def test_worked_example_on_mtcars_prints_no_warning(cars):
    mpg, wt = cars["mpg"].to_numpy(), cars["wt"].to_numpy()
    with warnings.catch_warnings(action="error"):
        fit = bh.mle(
            lambda a, b, sigma: -stats.norm.logpdf(mpg, a + b * wt, sigma).sum(), START, nobs=32
        )
    assert fit.tidy()["estimate"].to_list() == approx([37.28513, -5.34447, 2.94916], abs=1e-5)
    assert fit.tidy()["std_error"].to_list() == approx([1.81800, 0.54135, 0.36864], abs=1e-5)
    assert fit.glance().row(0)[1:3] == approx((166.0294, 170.4266), abs=1e-4)
    assert "-2 log L: 160.0294" in str(fit)


@pytest.mark.parametrize("seed", range(0, 200, 13))
def test_columns_of_very_different_scales(seed):
    random = np.random.default_rng(seed)
    n, k = random.integers(20, 300), random.integers(1, 7)
    scales = 10 ** random.uniform(0, 6, k) / (1e3 if seed % 2 else 1)
    columns = random.normal(size=(n, k)) + random.normal(size=(n, 1)) + random.uniform(-5, 5, k)
    x = np.column_stack([np.ones(n), columns * scales])
    y = x @ random.normal(size=k + 1) + random.normal(size=n) * 10 ** random.uniform(-1, 2)
    fit = bh.mle(lambda b, sigma: normal(y - x @ b, sigma), {"b": np.zeros(k + 1), "sigma": 1})
    q, r = np.linalg.qr(x)
    b = np.linalg.solve(r, q.T @ y)
    errors = np.linalg.norm(np.linalg.inv(r), axis=1) * np.std(y - x @ b)
    assert fit.params["b"] == approx(b, rel=1e-5, abs=0)
    assert fit.tidy()["std_error"][:-1].to_numpy() == approx(errors, rel=1e-4, abs=0)


@pytest.mark.parametrize("start", [(1e6, -1e5, 1e-5), (0, 0, 1e8), (0, 0, 1e-3)])
def test_poor_starts(start):
    fit = bh.mle(line, dict(zip(START, start)))
    assert list(fit.coef.values()) == approx([INTERCEPT, SLOPE, SIGMA], rel=1e-7)


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e6)])
def test_units_and_offsets(unit, offset):
    fit = bh.mle(lambda a, b, sigma: normal(Y * unit - a - b * (X + offset), sigma), START)
    assert fit.coef["b"] / unit == approx(SLOPE, rel=1e-6)
    assert fit.tidy()["std_error"][1] / unit == approx(SIGMA / X.std() / 10, rel=1e-4)


def test_steps_back_where_the_function_raises():
    errors = (Y - Y.mean()) / 1000
    fit = bh.mle(lambda s: 100 * math.log(s) + errors @ errors / (2 * s * s), {"s": 5})
    assert fit.coef["s"] == approx(errors.std(), rel=1e-7)


def test_gamma_agrees_with_scipy():
    sample = np.random.default_rng(1).gamma(3, 1e5, 100)
    shape, _, scale = stats.gamma.fit(sample, floc=0)
    fit = bh.mle(lambda k, s: -stats.gamma.logpdf(sample, k, scale=s).sum(), {"k": 1, "s": 1})
    assert fit.coef == approx({"k": shape, "s": scale}, rel=1e-6)


def test_a_parameter_on_its_bound_is_never_passed_and_has_no_error():
    def guarded(a, b, sigma):
        assert b <= 2.95
        return line(a, b, sigma)

    fit = bh.mle(guarded, START, bounds={"b": (None, 2.95), "sigma": (0, None)})
    assert fit.coef["b"] == 2.95 and fit.coef["a"] == approx(np.mean(Y - 2.95 * X))
    assert fit.tidy()["std_error"].is_null().to_list() == [False, True, False]
    assert "On a bound" in fit.notes[0]
    low, high = fit.tidy(interval="profile").row(1)[-2:]
    assert high == 2.95
    assert 200 * np.log(np.std(Y - low * X) / np.std(Y - 2.95 * X)) == approx(3.841459)


@pytest.mark.parametrize("bounds", [(0, 1e10), (0, SLOPE + 1e-4)])
def test_a_bound_that_does_not_bind_changes_nothing(bounds):
    fit = bh.mle(line, START, bounds={"b": bounds})
    assert fit.tidy().row(1)[1:3] == approx((SLOPE, SIGMA / X.std() / 10), rel=1e-5)
    assert not fit.notes


@pytest.mark.parametrize("slope", [lambda b, c: b + 1000 * c, lambda b, c: b * c])
def test_a_ridge_names_its_parameters_and_spares_the_others(slope):
    fit = bh.mle(lambda a, b, c, sigma: line(a, slope(b, c), sigma), START | {"c": 0})
    errors = fit.tidy()["std_error"].to_list()
    assert errors == [approx(0.095762, rel=1e-4), None, approx(SIGMA / 200**0.5, rel=1e-4), None]
    assert "singular" in fit.notes[0] and "b and c" in fit.notes[0]
    with pytest.raises(bh.BetahatError, match="no single maximum"):
        bh.anova(fit, bh.mle(line, START))


def test_separation_is_not_an_estimate():
    fit = bh.mle(lambda b: np.logaddexp(0, -b * abs(X)).sum(), {"b": 0})
    assert fit.tidy()["std_error"][0] is None and "infinite" in fit.notes[0]


def test_a_corner_has_no_standard_error():
    fit = bh.mle(lambda m: abs(Y[:99] - m).sum(), {"m": 0})
    assert fit.coef["m"] == approx(np.median(Y[:99]))
    assert fit.tidy()["std_error"][0] is None and "corner" in fit.notes[0]


@pytest.mark.parametrize(
    "function",
    [
        lambda a, s: s * s - a,
        lambda a, s: -normal(Y - a, s),
        lambda a, s: normal(np.full(9, 3.3) - a, s),
        lambda a, s: a * a + (np.log(s) if s > 0.5 else np.nan),
    ],
)
def test_no_maximum_is_an_error(function):
    with pytest.raises(bh.BetahatError, match="did not converge"):
        bh.mle(function, {"a": 0, "s": 1})


def test_profiles_agree_with_the_closed_form():
    fit, exact = bh.mle(line, START), bh.lm_mle(x=X, y=Y)
    for column in ("conf_low", "conf_high"):
        got, wanted = (f.tidy(0.9, interval="profile")[column].to_list() for f in (fit, exact))
        assert got == approx(wanted, rel=1e-6)
    curve = fit.profile().filter(term="b")
    wanted = [200 * np.log(np.std(Y - b * X) / SIGMA) for b in curve["value"]]
    assert curve["deviance"].to_list() == approx(wanted, abs=1e-7)
    assert curve["z"][[0, 10, 20]].to_list() == approx([-2.575829, 0, 2.575829])


def test_a_profile_that_levels_off_has_no_limit():
    fit = bh.mle(lambda a: -np.exp(-a * a), {"a": 0.5})
    assert fit.tidy(interval="profile").row(0)[-2:] == (None, None)


def test_a_profile_reports_a_local_maximum_and_changed_data():
    fit = bh.mle(lambda a: (a * a - 1) ** 2 + 0.3 * a, {"a": 0.95})
    with pytest.raises(bh.BetahatError, match="local maximum"):
        fit.tidy(interval="profile")
    data = Y.copy()
    fit = bh.mle(lambda a: normal(data - a, 3), {"a": 0})
    data += 1
    with pytest.raises(bh.BetahatError, match="changed"):
        fit.profile()


def test_fixed_parameters_and_the_likelihood_ratio():
    full, null = bh.mle(line, START), bh.mle(line, START, fixed={"b": 3})
    assert list(null.coef) == ["a", "sigma"] and null.params["b"] == 3
    statistic = 200 * np.log(np.std(Y - 3 * X) / SIGMA)
    table = bh.anova(full, null).tidy()
    assert table["parameters"].to_list() == [2, 3]
    assert table.row(1)[2:5] == approx((1, statistic, stats.chi2.sf(statistic, 1)))
    vector = bh.mle(lambda b, s: line(*b, s), {"b": [0, 0], "s": 1}, fixed={"b[1]": 3})
    assert vector.log_lik == approx(null.log_lik)
    known = bh.mle(line, START, fixed={"a": 2, "b": 3, "sigma": 1})
    assert bh.anova(known, full).tidy()["df"][1] == 3 and "Fixed" in str(known)


def test_fits_that_are_not_comparable_are_refused():
    full = bh.mle(line, START, nobs=100)
    for other, message in [
        (full, "each has 3 parameters"),
        (bh.mle(line, START, fixed={"b": 3}, nobs=99), "different rows"),
        (bh.mle(lambda a: a * a, {"a": 1}), "likelihood is lower"),
        (bh.lm(x=X, y=Y), "all from"),
    ]:
        with pytest.raises(bh.BetahatError, match=message):
            bh.anova(full, other)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (line, {"start": [0, 0, 1]}, "must be a dict"),
        (line, {"start": {"a": 0, "b": 0}}, "sigma"),
        (line, {"start": START | {"a": "zero"}}, "'a' must be a number"),
        (line, {"start": START | {"sigma": -1}}, "nan at the start"),
        (line, {"bounds": {"sigm": (0, None)}}, "Did you mean 'sigma'"),
        (line, {"bounds": {"sigma": (2, 3)}}, "within its bounds"),
        (line, {"bounds": {"sigma": 0}}, "must be a pair"),
        (line, {"fixed": {"b": [1, 2]}}, "shape"),
        (line, {"fixed": {"c": 1}}, "'c'"),
        (line, {"nobs": 0}, "nobs"),
        (lambda a, b, sigma: Y - a, {}, "one number"),
        (lambda a, b, sigma: math.log(a), {}, "fails at the start"),
    ],
)
def test_bad_arguments(function, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.mle(function, **{"start": START} | options)


def test_a_profile_steps_back_quietly_too():
    with warnings.catch_warnings(action="error"):
        fit = bh.mle(lambda p: -np.log(p) - 9 * np.log(1 - p), {"p": 0.5})
        limits = np.array(fit.tidy(interval="profile").row(0)[-2:])
    assert -2 * np.log(limits / 0.1 * ((1 - limits) / 0.9) ** 9) == approx(3.841459)
    assert limits[0] < 0.1 < limits[1]


@pytest.mark.parametrize("start", [(30, -5, 10), (0, 0, 1), (37, -5, 30)])
def test_sums_that_skip_nan_and_branches_that_discard_it(start):
    cars = bh.dataset("mtcars").to_pandas()

    def by_hand(a, b, s):
        return (((cars.mpg - a - b * cars.wt) / s) ** 2 / 2 + np.log(s)).sum()

    def by_scipy(a, b, s):
        return -type(cars.mpg)(stats.norm.logpdf(cars.mpg, a + b * cars.wt, s)).sum()

    def branching(a, b, s):
        return normal((cars.mpg - a - b * cars.wt).to_numpy(), s) + np.where(
            s > 4, 0 * np.log(s - 4), 0
        )

    for function in by_hand, by_scipy, branching:
        fit = bh.mle(function, dict(zip("abs", start)))
        assert list(fit.coef.values()) == approx([37.285126, -5.344472, 2.949163], rel=1e-6)
