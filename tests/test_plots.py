import io
import itertools
import subprocess
import sys

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import stats

import betahat as bh
from betahat.analysis.diagnostics.row_sample import RowSample
from betahat.numerics.lowess import smooth
from betahat.reporting.plots.plot import plots_of

pytestmark = pytest.mark.filterwarnings("error")


def points(ax):
    scatters = (c for c in ax.collections if isinstance(c, PathCollection))
    return np.concatenate([scatter.get_offsets().data for scatter in scatters])


def ticks(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


@pytest.fixture(scope="module")
def large():
    random = np.random.default_rng(1)
    x, y = random.normal(size=(2, 300_000))
    y[123_456], x[7] = 40, 30
    return pl.DataFrame(
        {"x": x, "y": y + x, "g": np.array(["a", "b"])[random.integers(2, size=len(x))]}
    )


@pytest.mark.parametrize(
    ("make", "more"),
    [*((make, "") for make in (bh.lm, bh.lad, bh.lm_mle, bh.lasso)), (bh.lm, "| cyl | hp ~ disp")],
)
def test_every_kind_draws_and_leaves_the_settings_alone(cars, make, more):
    before, fit = dict(matplotlib.rcParams), make(f"mpg ~ wt * factor(am) {more}", cars)
    for kind in plots_of(fit, 0.95).kinds:
        assert all(ax.has_data() for ax in bh.plot(fit, kind).axes), kind
    assert dict(matplotlib.rcParams) == before


def test_the_line_and_its_bands(cars):
    fit = bh.lm("mpg ~ wt", cars)
    (ax,) = bh.plot(fit, level=0.9).axes
    x, y = ax.lines[0].get_data()
    assert y == pytest.approx(37.285126 - 5.344472 * x, 1e-6)
    assert points(ax) == pytest.approx(cars["wt", "mpg"].to_numpy())
    for band, kind in zip(ax.collections[1:], ("confidence", "prediction"), strict=True):
        upper = fit.predict({"wt": x}, interval=kind, level=0.9)["upper"]
        assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(upper.max())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("wt", "mpg")


def test_diagnostics_name_the_rows_that_r_names(cars):
    fit = bh.lm("mpg ~ wt", cars)
    fitted, qq, _, leverage = bh.plot(fit, "diagnostics").axes
    for ax in (fitted, leverage):
        assert {t.get_text() for t in ax.texts} == {
            "Chrysler Imperial",
            "Fiat 128",
            "Toyota Corolla",
        }
    assert points(qq)[:, 0] == pytest.approx(stats.norm.ppf((np.arange(32) + 0.5) / 32))
    assert points(leverage) == pytest.approx(fit.augment()["hat", "std_resid"].to_numpy())


def test_an_added_variable_plot_has_both_sets_of_residuals(homes):
    (ax,) = bh.plot(bh.lm("price ~ size + district + age", homes), "added", terms="age").axes
    others = bh.model_matrix("~ size + district", homes).to_numpy()
    both = homes["age", "price"].to_numpy()
    assert points(ax) == pytest.approx(both - others @ np.linalg.lstsq(others, both)[0])


def test_the_drawn_distances_square_to_the_sums(cars):
    for ax, total in zip(
        bh.plot(bh.lm("mpg ~ wt", cars), "sums").axes, (1126.047, 847.725, 278.322)
    ):
        lengths = np.diff(np.array(ax.collections[0].get_segments())[:, :, 1])
        assert (lengths**2).sum() == pytest.approx(total, 1e-5)


def test_several_fits_paths_and_profiles(cars):
    fits = [make("mpg ~ wt", cars) for make in (bh.lm, bh.lm_mle, bh.lad)]
    (ax,) = bh.plot(fits).axes
    assert [t.get_text() for t in ax.get_legend().texts] == [fit.method for fit in fits]
    assert np.polyfit(*ax.lines[2].get_data(), 1)[0] == pytest.approx(fits[2].coef["wt"])
    lasso = bh.lasso("mpg ~ cyl + hp + wt", cars)
    marks = [line.get_xdata()[0] for line in bh.plot(lasso).axes[0].lines[1:]]
    assert marks == [lasso.lambda_min, lasso.lambda_1se]
    line = bh.plot(lasso, "path", terms="hp").axes[0].lines[0]
    slopes = lasso.path.filter(term="hp")["estimate"].to_numpy()
    assert line.get_ydata() == pytest.approx(slopes * cars["hp"].std(ddof=0))
    assert [ax.get_xlabel() for ax in bh.plot(fits[1]).axes] == ["Intercept", "wt", "sigma"]


@pytest.mark.parametrize("make", [bh.lm, bh.lad, bh.lm_mle, bh.ridge])
def test_a_coefficient_is_drawn_as_in_its_table_or_for_the_step_in_its_name(cars, make):
    fit = make("mpg ~ disp + wt + factor(am)", cars)
    figure = bh.plot(fit, "coefficients")
    (ax,) = figure.axes
    expected = [100 * fit.coef["disp"], fit.coef["wt"], fit.coef["factor(am)1"]]
    assert ax.lines[1].get_xdata()[:3] == pytest.approx(expected)
    assert ticks(ax.yaxis)[:3] == ["disp, per 100", "wt", "am: 1 (against 0)"]
    assert "not the number in the table" in " ".join(figure.get_supxlabel().split())


def test_a_coefficient_that_is_not_identified_is_not_drawn():
    random, person = np.random.default_rng(0), np.arange(40) % 4
    x, y = random.normal(size=(2, 40))
    data = {"y": y, "x": x, "person": person, "rural": person == 3}
    (ax,) = bh.plot(bh.lm("y ~ x + rural + factor(person)", data), "coefficients").axes
    assert ticks(ax.yaxis) == ["x", "person: 1 (against 0)", "person: 2 (against 0)"]


def test_months_held_as_text_are_in_calendar_order():
    months = ["Jan", "Feb", "Mar", "Apr"]
    data = {"month": months * 3, "y": np.arange(12.0) % 4 + np.arange(12) / 100}
    fit = bh.lm("y ~ month", data)
    (ax,) = bh.plot(fit).axes
    assert ticks(ax.xaxis) == months and ax.lines[0].get_ydata().round().tolist() == [0, 1, 2, 3]
    (ax,) = bh.plot(bh.means(fit, "month")).axes
    assert ticks(ax.xaxis) == months and ax.lines[0].get_ydata().round().tolist() == [0, 1, 2, 3]
    assert ticks(bh.plot(data, "histograms").axes[0].yaxis) == months


def test_a_component_plus_residual_plot(cars):
    fit = bh.lm("mpg ~ wt + log(hp)", cars)
    (ax,) = bh.plot(fit, "component", terms="hp").axes
    x = np.log(cars["hp"].to_numpy())
    y = fit.coef["log(hp)"] * (x - x.mean()) + fit.augment()["resid"].to_numpy()
    assert points(ax) == pytest.approx(np.column_stack([x, y]))
    assert ax.get_xlabel() == "hp (log)" and len(bh.plot(fit, "component").axes) == 2


def test_the_fit_over_time_and_the_residuals_histogram():
    sales = bh.dataset("sales")
    fit = bh.lm("sales ~ date + month(date)", sales.reverse())
    observed, predicted = bh.plot(fit, "time").axes[0].lines
    assert observed.get_ydata() == pytest.approx(sales["sales"].to_numpy())
    assert predicted.get_ydata() == pytest.approx(fit.predict(sales)["fit"].to_numpy())
    counts, edges, _ = bh.plot(fit, "histogram").axes[0].patches[0].get_data()
    assert counts.sum() == 84 and edges[-1] == pytest.approx(fit.augment()["resid"].max())


def test_a_likelihood_s_line_is_drawn_only_when_it_is_given(cars):
    x, y = cars["wt"].to_numpy(), cars["mpg"].to_numpy()
    own = bh.mle(
        lambda a, b, s: -stats.norm.logpdf(y, a + b * x, s).sum(), {"a": 30, "b": -1, "s": 3}
    )
    both = [bh.lm("mpg ~ wt", cars), own]
    for curve in (lambda x, a, b: a + b * x, lambda x, **p: p["a"] + p["b"] * x):
        at, line = bh.plot(both, curve=curve).axes[0].lines[1].get_data()
        assert line == pytest.approx(37.285126 - 5.344472 * at, 1e-5)
    for options, message in [
        ({}, "curve=lambda"),
        ({"kind": "coefficients"}, "no coefficient in common"),
        ({"curve": lambda x, b0: b0}, "parameters are a, b and s"),
        ({"curve": lambda x, a: [a, a]}, "one number for each"),
    ]:
        with pytest.raises(bh.BetahatError, match=message):
            bh.plot(both, **options)


def test_forecasts_means_and_draws(cars):
    ahead = bh.forecast(bh.lm("log(sales) ~ date + month(date)", bh.dataset("sales")), 6)
    (ax,) = bh.plot(ahead).axes
    assert ax.lines[2].get_ydata() == pytest.approx(ahead.tidy()["fit"].to_numpy())
    assert ax.collections[0].get_paths()[0].vertices[:, 1].max() == ahead.tidy()["upper"].max()
    assert ax.lines[2].get_xdata()[0] == np.datetime64("2025-01-01").astype(int)
    fit = bh.lm("mpg ~ factor(cyl) * factor(am)", cars)
    (ax,) = bh.plot(bh.means(fit, ["cyl", "am"])).axes
    cells = cars.group_by("am", "cyl").agg(pl.col("mpg").mean()).sort("am", "cyl")["mpg"]
    assert np.ravel([line.get_ydata() for line in ax.lines]) == pytest.approx(cells.to_numpy())
    assert [text.get_text() for text in ax.get_legend().texts] == ["am: 0", "am: 1"]
    draws = bh.bootstrap(bh.lm("mpg ~ wt", cars), draws=200)
    assert bh.plot(draws).axes[1].lines[1].get_xdata()[0] == draws.tidy()["conf_low"][1]


def test_subsets_have_their_best_sizes_marked(cars):
    found = bh.subsets(bh.lm("mpg ~ . - model", cars))
    marks = {ax.get_ylabel(): ax.lines[1].get_xdata()[0] for ax in bh.plot(found).axes}
    assert marks == {"Adjusted R²": 5, "Mallows' Cp": 3, "AIC": 3, "BIC": 3}  # as in R's leaps


def test_a_click_finds_its_row(homes):
    fit = bh.lm("price ~ size + lot.size", homes)
    picture, rows = bh.plot(fit, "diagnostics"), fit.augment()
    assert len(rows) < len(homes)
    row, fitted, resid = rows.sort("resid")["row", "fitted", "resid"].row(-1)
    x, y = picture.axes[0].transData.transform((fitted, resid)) / picture.bbox.size
    assert picture.row_at(x + 0.003, 1 - y) == row and picture.row_at(0, 0) is None


@pytest.mark.parametrize(
    "kind", ["diagnostics", "effects", "coefficients", "line", "pairs", "sums"]
)
def test_long_names_and_large_numbers_stay_inside_the_figure(kind):
    random, name = np.random.default_rng(0), "The distance from the nearest railway station " * 2
    y, x = random.normal(size=(2, 60)) * 1e6
    data = {f"{name}y": y, f"{name}x": x, "g": [f"{name}{j}" for j in range(5)] * 12}
    figure = bh.plot(bh.lm(f"`{name}y` ~ .", data), kind)
    figure.draw_without_rendering()
    low, high = figure.get_tightbbox().get_points()
    assert (low >= 0).all() and (high <= figure.get_size_inches()).all()
    boxes = [ax.get_tightbbox() for ax in figure.axes]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


def test_a_wide_path_is_scaled_and_a_saved_one_says_that_it_is_not(tmp_path):
    x = np.random.default_rng(0).normal(size=(20, 60)) * np.arange(1, 61)
    fit = bh.lasso(x=x, y=x[:, -1], lambdas=[1.0, 0.5], folds=None, standardize=False)
    slopes = fit.path.filter(term="x60")["estimate"].to_numpy()
    bh.save(fit, tmp_path / "m.json")
    for each, scale in ((fit, x[:, -1].std()), (bh.load(tmp_path / "m.json"), 1)):
        (ax,) = bh.plot(each, "path", terms="x60").axes
        assert ax.lines[0].get_ydata() == pytest.approx(slopes * scale)
        assert ("per sd" in ax.get_ylabel()) == (each is fit)


@pytest.mark.parametrize(("levels", "name"), [(24, "g"), (45, "g (first 40 of 45 levels)")])
def test_no_level_is_dropped_in_silence(levels, name):
    fit = bh.lm("y ~ g", {"g": [f"g{j}" for j in range(levels)] * 2, "y": np.arange(2 * levels)})
    (ax,) = bh.plot(fit, "effects").axes
    assert (len(ax.lines[0].get_xdata()), ax.get_xlabel()) == (min(levels, 40), name)


def test_pairs_have_each_column_on_both_axes_and_their_ticks_apart():
    x = np.random.default_rng(0).uniform(2012.7, 2013.6, size=(8, 20))
    figure = bh.plot(dict(zip("abcdefgy", x)))
    assert [ax.get_xlabel() for ax in figure.axes[-6:]] == [*"abcdey"]
    assert [ax.get_ylabel() for ax in figure.axes[::6]] == [*"abcdey"]
    boxes = [tick.get_window_extent() for tick in figure.axes[-6].get_xticklabels()]
    assert len(boxes) > 1 and all(a.x1 < b.x0 for a, b in itertools.pairwise(boxes))


def test_penalised_residuals_keep_their_digits_far_from_zero(cars):
    near, far = (
        bh.lasso("mpg ~ hp", cars.with_columns(pl.col("hp") + shift), lambdas=[0.1], folds=None)
        for shift in (0.0, 1e15)
    )
    assert RowSample.of(far, "")["resid"] == pytest.approx(near.augment()["resid"], abs=1e-8)


def test_no_backtick_is_drawn(cars):
    data = cars.rename({"mpg": "per gallon", "wt": "in tons", "hp": "horse power"})
    small = bh.lm_mle("log(`per gallon`) ~ log(`in tons`)", data)
    large = bh.lm("log(`per gallon`) ~ `in tons` + log(`horse power`)", data)
    for arguments in [
        (small,),
        (large, "added"),
        ([small, large],),
        ([small, large], "coefficients"),
    ]:
        texts = " ".join(text.get_text() for text in bh.plot(*arguments).findobj(Text))
        assert "in tons" in texts and "`" not in texts


def test_large_data_is_a_sample_with_its_extreme_rows(large):
    figure = bh.plot(bh.lm("y ~ x", large), "diagnostics")
    ax = figure.axes[0]
    assert 9000 < len(points(ax)) < 11_000
    assert ax.texts[0].get_text() == "123456" and points(ax)[:, 0].max() > 29
    assert "random sample" in figure.get_supxlabel()
    assert points(figure.axes[1])[:, 0].max() == pytest.approx(stats.norm.isf(0.5 / 300_000))
    assert points(bh.plot(large).axes[2]).max(axis=0) == pytest.approx(large["x", "y"].max().row(0))


def test_the_sample_does_not_depend_on_how_the_rows_are_split(large):
    pieces = pl.concat([part.lazy() for part in large.iter_slices(41_000)])
    whole, split = (RowSample.of(bh.lm("y ~ x + g", data), "") for data in (large, pieces))
    assert 9000 < len(whole["row"]) < 11_000
    assert whole["row"].tolist() == split["row"].tolist()
    assert whole.columns["g"].tolist() == large["g"][whole["row"]].to_list()


@pytest.mark.parametrize("rows", [200, 5000])
def test_the_trend_is_that_of_local_lines(rows):
    random = np.random.default_rng(0)
    x = random.exponential(size=rows)
    at, trend = smooth(x, 3 - 2 * x)
    assert trend == pytest.approx(3 - 2 * at)
    y = np.sin(x) + random.normal(size=rows)
    for place, value in zip(*smooth(x, y)):
        gaps = abs(x - place) / np.quantile(abs(x - place), 2 / 3)
        weights = np.clip(1 - gaps**3, 0, 1) ** 3
        assert value == pytest.approx(np.polyfit(x - place, y, 1, w=weights**0.5)[1], abs=0.03)


def test_given_axes_are_used(cars):
    fit, figure = bh.lm("mpg ~ wt + hp", cars), Figure()
    axes = figure.subplots(3, 2)
    assert bh.plot(fit, "qq", ax=axes[0, 0]) is figure and axes[0, 0].has_data()
    assert bh.plot(fit, "diagnostics", ax=axes[1:]) is figure and axes[2, 1].has_data()
    assert len(bh.plot(fit, "residuals", ax=axes[0, 1]).axes) == 8
    with pytest.raises(bh.BetahatError, match="4 panels"):
        bh.plot(fit, "diagnostics", ax=axes[0])


@pytest.mark.parametrize(
    "names", [["<script>", "=1+1", "a_b & 50%", "$x$"], [r"$\frac$", "가격", "_x", "\U00013000"]]
)
def test_names_stay_text(names):
    y, *columns = np.random.default_rng(0).normal(size=(5, 12))
    data = {**dict(zip(names, columns)), "g": names * 3, "y": y}
    in_legend = bh.plot(bh.lm("y ~ x + g", data | {"x": columns[0]}), "line")
    on_axes = bh.plot(bh.lm("y ~ .", data), "effects")  # as labels and as ticks
    for figure, times in ((in_legend, 1), (on_axes, 2)):
        figure.savefig(io.BytesIO(), dpi=30)  # a missing letter would warn
        for name in names:
            shown = [text for text in figure.findobj(Text) if name in text.get_text()]
            assert len(shown) >= times and not any(text.get_parse_math() for text in shown)


def test_what_cannot_be_drawn_is_an_error(cars, tmp_path):
    fit = bh.lm("mpg ~ wt + hp", cars)
    bh.save(fit, tmp_path / "m.json")
    saved = bh.load(tmp_path / "m.json")
    assert bh.plot(saved).axes[0].has_data() and len(bh.plot(saved, "effects").axes) == 2
    for arguments, message in [
        ((fit, "path"), "kinds are 'diagnostics', .*'qq', .*'residuals'"),
        ((saved, "qq"), "saved model"),
        (([fit, bh.lm("hp ~ wt", cars)],), "same response"),
        (([],), "empty list"),
        ((bh.check(fit),), "no plot of Checks"),
    ]:
        with pytest.raises(bh.BetahatError, match=message):
            bh.plot(*arguments)


def test_a_notebook_needs_no_pyplot():
    code = (
        "import sys, betahat as bh; figure = bh.plot({'x': [1, 2], 'y': [3, 5]});"
        "assert figure._repr_png_()[1:4] == b'PNG' and 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_logged_series_is_drawn_in_its_own_units():
    sales = bh.dataset("sales")
    (ax,) = bh.plot(bh.lm("log(sales) ~ date", sales), "time").axes
    assert ax.get_ylabel() == "sales" and points(ax)[:, 1] == pytest.approx(sales["sales"])


def test_long_numbers_along_a_narrow_axis_stay_apart():
    fit = bh.lm("`Price ($)` ~ `Size (sq ft)` + District", bh.dataset("houses"))
    boxes = [text.get_window_extent() for text in bh.plot(fit).axes[0].get_xticklabels()]
    assert len(boxes) > 1 and all(b.x0 - a.x1 > 8 for a, b in itertools.pairwise(boxes))


def test_a_column_with_spaces_is_chosen_without_its_backticks():
    houses, formula = bh.dataset("houses"), "`Price ($)` ~ `Size (sq ft)` + Bedrooms"
    fit, fits = bh.lm(formula, houses), bh.lm_by(formula, houses, by="District")
    for shown in (fit, "coefficients"), (fit, "added"), (fits,):
        (ax,) = bh.plot(*shown, terms="Size (sq ft)").axes
        words = " ".join(text.get_text() for text in ax.findobj(Text))
        assert "Size" in words and "Bedrooms" not in words
