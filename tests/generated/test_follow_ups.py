"""Cell means, comparisons, slopes by group, the delta method and the bootstrap."""

from itertools import combinations, product

import numpy as np
import polars as pl
from scipy import stats

import betahat as bh
from betahat.numerics.resampling import draw_counts

from .agreement import About, agree, require
from .cases import generated
from .questions import _agree_estimates
from .tables import pick
from .twin.design import level_name
from .twin.least_squares import LeastSquares, length
from .twin.variables import columns_of


def factors_of(case):
    found = [label for label in case.design.levels if label in case.table.columns]
    require(all(len(set(case.design.used[name])) > 1 for name in found))
    return case.rng.permutation(found).tolist()


def whole_grid(case):
    """Its columns, and its rows of [X, offset]."""
    design, axes = case.design, {}
    require("I(k %in% c(0, 7))" not in design.levels)
    for name in case.predictors:
        values = design.used[name]
        if name in design.levels:
            axes[name] = np.array(design.levels[name], object)
        elif name == "k" or len(set(values)) <= 2:
            axes[name] = np.unique(values)
        else:
            axes[name] = values[:1] + np.mean(values - values[0])
    require(np.prod([len(axis) for axis in axes.values()]) < 5000)
    grid = dict(zip(axes, (each.ravel() for each in np.meshgrid(*axes.values()))))
    x = design.matrix(grid)
    require(not np.isnan(x).any())
    return grid, np.column_stack([x, design.offset(grid) + np.zeros(len(x))])


def agree_rows(case, got, names, rows):
    return _agree_estimates(case, got, names, rows[:, :-1], rows[:, -1])


@generated(0.1)
def test_cell_means_and_their_comparisons(case):
    require(case.covariance and case.twin.rank == len(case.design.names))
    require(len(factors := factors_of(case)) > 1)
    (a, b), (grid, x) = factors[:2], whole_grid(case)
    firsts, seconds = case.design.levels[a], case.design.levels[b]
    require(len(firsts) * len(seconds) < 40)
    cells = np.array(
        [[x[(grid[a] == i) & (grid[b] == j)].mean(0) for i in firsts] for j in seconds]
    )
    names, means = list(map(level_name, firsts)), bh.means(case.fit(), [a, b])
    labels = [f"{name} {level_name(j)}" for j in seconds for name in names]
    agree_rows(case, means.tidy(), labels, np.concatenate(cells))

    rows, group = cells[j := case.rng.integers(len(seconds))], {b: level_name(seconds[j])}
    pairs = list(combinations(range(len(names)), 2))
    got = means.differences(within=b, adjust="tukey").filter(**group)
    labels, gaps = (
        [f"{names[j]} - {names[i]}" for i, j in pairs],
        [rows[j] - rows[i] for i, j in pairs],
    )
    want = agree_rows(case, means.differences(b).filter(**group), labels, np.array(gaps))
    sizes = About(
        want["estimate"].value / case.twin.sigma, want["estimate"].scale / case.twin.sigma
    )
    agree(got, case.covariance.tolerance, cohens_d=sizes)
    if case.covariance.kind != "CR2" and (t := got["statistic"][0]) is not None:
        tukey = stats.studentized_range(len(names), case.covariance.df)
        half = (got["conf_high"][0] - got["estimate"][0]) / got["std_error"][0]
        found = {"p": [got["p_tukey"][0], tukey.sf(half * 2**0.5)]}
        agree(found, 1e-6, p=About(np.array([tukey.sf(abs(t) * 2**0.5), 0.05]), 1e-4))

    weights = case.rng.integers(-3, 4, len(names))
    require(weights.any())
    got = means.contrast(dict(zip(firsts, weights)), within=b).filter(**group)
    agree_rows(
        case, got, ["contrast"], (weights @ (rows - rows[0]) + weights.sum() * rows[0])[None]
    )


NESTED = ["a + s + z", "s + b + a + a:b", "a + a:s + p + a:p", "a + s + b + s:b"]


@generated(0.05)
def test_means_of_nested_factors(case):
    case = case.with_terms([tuple(t.split(":")) for t in pick(case.rng, *NESTED).split(" + ")])
    require(case.covariance and (factors := factors_of(case)))
    used, (grid, x), by = case.design.used, whole_grid(case), factors[0]
    parent = dict(zip(used["s"], used["a"]))
    require(len(parent) > len(set(parent.values())) and len(used["s"]) > 100)
    weights = np.array(
        [(parent[s] == a) / [*parent.values()].count(a) for a, s in zip(grid["a"], grid["s"])]
    )
    levels, got = case.design.levels[by], bh.means(case.fit(), by).tidy()
    rows = np.array([np.average(x, 0, weights * (grid[by] == level)) for level in levels])
    agree_rows(case, got.sort("term"), sorted(levels), rows[np.argsort(levels)])


@generated(0.1)
def test_slopes_by_group_and_at_values(case):
    """By the complex step."""
    design, formula = case.design, case.formula
    numeric = [v for v in (*formula.variables, *formula.offsets) if v not in design.levels]
    names = [name for name in case.predictors if any(name in columns_of(v) for v in numeric)]
    require(case.covariance and names and (factors := factors_of(case)))
    by, held = factors[0], pick(case.rng, *names)
    require(held not in ("day", "time") and len(design.levels[by]) < 8)
    values, rows = np.unique(case.rng.choice(design.used[held], 2)), []
    for name, value, level in product(names, values, design.levels[by]):
        moved = design.used | {held: 0 * design.used[held] + value}
        moved[name] = moved[name] + 1e-100j
        both = np.column_stack([design.matrix(moved), design.offset(moved) + 0 * moved[name].real])
        rows.append(both.imag[design.used[by] == level].mean(axis=0) * 1e100)
    count, rows = len(rows) // len(names), np.array(rows)
    got = bh.slopes(case.fit(), by=by, at={held: values}).tidy()
    assert got[by][: count // len(values)].to_list() == list(map(level_name, design.levels[by]))
    spans = np.repeat([np.ptp(design.used[name]) or 1 for name in names], count)
    _agree_estimates(case, got, np.repeat(names, count).tolist(), rows[:, :-1], rows[:, -1], spans)


@generated(0.05)
def test_effect_sizes_and_the_change_in_r_squared(case):
    twin, terms = case.twin, case.formula.terms
    small = case.with_terms(terms[:-1])
    require(case.covariance and small.twin.n == twin.n and small.twin.rank < twin.rank)
    require(small.covariance and twin.spread[-1] > 0)
    gain, df, tolerance = (
        small.twin.rss - twin.rss,
        twin.rank - small.twin.rank,
        twin.tolerance + small.twin.tolerance,
    )
    omega = (gain - df * twin.sigma**2) / (gain + (twin.n - df) * twin.sigma**2)
    sizes = {
        "partial_eta_squared": About(gain / small.twin.rss, 1),
        "partial_omega_squared": About(omega, 1),
    }
    agree(bh.anova(case.fit()).tidy()[-2], tolerance, **sizes)
    change = About(gain / length(twin.centred[:, -1]) ** 2, 1)
    agree(bh.anova(small.fit(), case.fit()).tidy()[1], tolerance, r_squared_change=change)


@generated(0.1)
def test_the_delta_method(case):
    twin = case.twin
    require(case.covariance and twin.rank > 1)
    places = case.rng.choice(twin.kept, 2, replace=False)
    (a, b), names = (
        twin.estimates(twin.coefficients[places]),
        [case.design.names[j] for j in places],
    )
    errors = twin.sigma * length(twin.contrasts(twin.coefficients[places]), 1)
    require(min(abs(a) / errors[0], abs(b) / errors[1]) > 0.1)
    got = bh.delta_method(case.fit(), f"`{names[0]}` / `{names[1]}`^2").tidy()
    gradient = np.array([[1 / b**2, -2 * a / b**3]]) @ twin.coefficients[places]
    error, sensitivity = case.covariance.errors(twin.contrasts(gradient))
    want = {"estimate": a / b**2, "std_error": About(error, sensitivity * np.nan_to_num(error))}
    agree(got, 100 * case.covariance.tolerance, **want)


@generated(0.15, errors=("classical", "CR1"))
def test_each_draw_of_the_bootstrap_is_a_fit_to_its_rows(case):
    twin, design = case.twin, case.design
    labels = design.used[case.clusters[0]].tolist() if case.clusters else range(twin.n)
    numbers = {label: j for j, label in enumerate(dict.fromkeys(labels))}
    require(case.covariance)
    got = bh.bootstrap(case.fit(), draws=4, seed=3).draws.select(pl.nth(twin.kept.tolist()))
    for counts, found in zip(draw_counts(3, 0, len(numbers)), got.to_numpy()):
        rows = np.repeat(np.arange(twin.n), counts[[numbers[label] for label in labels]])
        x, single = twin.x[rows][:, twin.kept], twin.single[twin.kept]
        drawn = LeastSquares(x, twin.y[rows], twin.weights[rows], twin.intercept, single)
        require(drawn.rank)
        each = np.eye(twin.rank)
        sizes = np.maximum(abs(twin.x[:, twin.kept]).max(axis=0), 1e-300)
        estimable, unclear = drawn.estimable(each * sizes)
        own = twin.contrasts(twin.coefficients[twin.kept])
        errors = twin.sigma * (length(drawn.contrasts(each), 1) + length(own, 1))
        # As for a standard error, a faint part in a direction that is lost is a close call.
        lost = np.linalg.svd(twin.q[rows], full_matrices=len(rows) < twin.rank)[2][drawn.rank :]
        exposure = length(own @ lost.T, 1) / length(own, 1)
        unclear |= ~estimable & (exposure < case.covariance.exposed)
        want = About(
            np.where(estimable, drawn.estimates(each), np.nan), np.where(unclear, np.inf, errors)
        )
        agree({"draw": found}, twin.tolerance + drawn.tolerance, draw=want)
