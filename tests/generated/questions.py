"""Questions about a fit of `lm`. Each takes a case and its fit, and compares with the twin.

To add one, write such a function and list it in QUESTIONS: it is then asked under every
covariance, at every size and from every source.
"""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.linalg import null_space

import betahat as bh

from .agreement import About, agree, chance, require
from .tables import pick, with_gaps
from .twin import diagnostics
from .twin.design import level_name
from .twin.least_squares import LeastSquares, length
from .twin.variables import columns_of, plain


def tidy(case, fit):
    level, errors = pick(case.rng, 0.95, 0.8), case.covariance
    want = errors.table(case.twin.coefficients, level)
    agree(fit.tidy(level=level), errors.tolerance, term=case.design.names, **want)


def glance(case, fit):
    twin, first, got = case.twin, int(case.formula.intercept), fit.glance()
    total, n = length(twin.centred[:, -1]) ** 2, twin.n
    log_lik = stats.norm.logpdf(twin.resid, 0, np.sqrt(twin.rss / n / twin.weights)).sum()
    agree(
        got,
        twin.tolerance,
        nobs=[n],
        df=[twin.rank - first],
        df_residual=[twin.df],
        sigma=twin.sigma,
        r_squared=About(1 - twin.rss / total, 1),
        adj_r_squared=About(1 - twin.sigma**2 / total * (n - first), 1),
        log_lik=About(log_lik, n),
        aic=About(2 * (twin.rank + 1) - 2 * log_lik, n),
        bic=About(np.log(n) * (twin.rank + 1) - 2 * log_lik, n),
        rmse=np.sqrt(np.average(twin.resid**2, weights=twin.weights)),
        mae=np.average(abs(twin.resid), weights=twin.weights),
    )
    _agree_tests(case, got, [_zero_along(case, np.eye(twin.rank)[first:])])


def _zero_along(case, contrasts):
    return case.covariance.wald(contrasts, contrasts @ case.twin.effects)


def _agree_tests(case, table, tests):
    statistic, _, p, sensitivity = np.reshape(tests, (-1, 4)).T
    statistic = About(statistic, sensitivity * (1 + np.nan_to_num(statistic)))
    agree(table, case.covariance.tolerance, statistic=statistic, p_value=chance(p, sensitivity))


def new_rows(case, count=30):
    """Rows of the data; mixtures of them, which reach the empty cells; and numbers further out."""
    rng, used = case.rng, case.table[case.design.rows]
    mixed = pl.DataFrame([column.gather(rng.integers(used.height, size=count)) for column in used])
    far = mixed.head(5).with_columns(pl.col("z", "o") * 3, pl.col("p") * 2)
    return pl.concat([used[rng.integers(used.height, size=10)], with_gaps(rng, mixed, 0.05), far])


def predict(case, fit):
    twin, errors, new = case.twin, case.covariance, new_rows(case)
    columns = plain(new)
    rows, offset = case.design.matrix(columns), case.design.offset(columns)
    estimable, unclear = twin.estimable(rows)
    rows[~estimable | np.isnan(rows).any(axis=1) | np.isnan(offset)] = np.nan
    fitted, contrasts = twin.estimates(rows) + offset, twin.contrasts(rows)
    error, sensitivity = errors.errors(contrasts)
    free = np.where(unclear, np.inf, 1)
    scale = free * (np.nan_to_num(twin.sigma * length(contrasts, 1)) + 1e-300)
    agree(fit.predict(new), twin.tolerance, fit=About(fitted, scale))
    weights = columns["w"] if "weights" in case.options else 1
    for interval, more in ("confidence", 0), ("prediction", twin.sigma**2 / weights):
        half = stats.t.ppf(0.95, errors.df) * np.sqrt(error**2 + more)
        reach = sensitivity * (scale + np.nan_to_num(half))
        reach[np.isnan(half) & ~np.isnan(error)] = np.inf  # a row without a weight
        got = fit.predict(new, interval=interval, level=0.9)
        limits = {"lower": About(fitted - half, reach), "upper": About(fitted + half, reach)}
        agree(got, errors.tolerance, **limits)


def augment(case, fit):
    twin, design = case.twin, case.design
    want, unit = diagnostics.row_statistics(twin), twin.sigma / twin.root
    agree(
        fit.augment(),
        twin.tolerance,
        row=design.rows.tolist(),
        fitted=About(design.used["y"] - twin.resid, unit),
        resid=About(twin.resid, unit),
        **{name: want[name] for name in ("hat", "std_resid", "student_resid", "cooks_d")},
    )


def influence(case, fit):
    twin, want = case.twin, diagnostics.row_statistics(case.twin)
    columns = {name: want[name] for name in ("hat", "cooks_d", "dffits", "cov_ratio")}
    for j, values in zip(twin.kept, diagnostics.dfbetas(twin)):
        columns[f"dfbetas_{case.design.names[j]}"] = values
    agree(bh.influence(fit).tidy(), twin.tolerance, row=case.design.rows.tolist(), **columns)
    if twin.n < 300:
        hat = bh.hat_matrix(fit) * twin.root[:, None] / twin.root
        agree({"hat": hat}, twin.tolerance, hat=About(twin.q @ twin.q.T, 1))


def hypothesis(case, fit):
    rng, twin = case.rng, case.twin
    count = rng.integers(1, min(twin.rank, 3) + 1)
    chosen = rng.choice(twin.kept, min(twin.rank, count + rng.integers(3)), replace=False)
    rows = np.zeros((count, len(case.design.names)))
    rows[:, chosen] = rng.uniform(0.5, 2, (count, len(chosen)))
    rows[:, chosen] /= length(twin.contrasts(twin.coefficients[chosen]), 1)
    contrasts, estimates = twin.contrasts(rows), twin.estimates(rows)
    values = estimates + twin.sigma * contrasts @ rng.normal(size=twin.rank)
    require((condition := np.linalg.cond(contrasts)) < 1e4)
    texts = [
        " + ".join(f"{row[j]:.17g} * `{case.design.names[j]}`" for j in chosen) + f" = {value:.17g}"
        for row, value in zip(rows, values)
    ]
    got = bh.hypothesis(fit, *texts).tidy()
    statistic, df, p, sensitivity = case.covariance.wald(contrasts, estimates - values)
    _agree_tests(case, got, [(statistic, df, p, sensitivity * condition)])
    if not np.isnan(df):
        agree(got, case.covariance.tolerance, df=[count], df_residual=About(df, sensitivity * df))


def _beyond(case, small, large):
    """Orthonormal contrasts for what one fit's columns add to another's."""
    inner, outer = (case.twin.q.T @ fit.q for fit in (small, large))
    directions = np.linalg.svd(outer - inner @ (inner.T @ outer), full_matrices=False)[0]
    return directions[:, : large.rank - small.rank].T


def _agree_anova(case, got, tested, fits):
    """`tested` has each term's contrasts for its sum of squares, and those for its test."""
    twin, tested = case.twin, {term: pair for term, pair in tested.items() if len(pair[0])}
    squares = np.array([length(pair[0] @ twin.effects) ** 2 for pair in tested.values()])
    worse = max([1, *(fit.condition / twin.condition for fit in fits)])
    agree(
        got,
        twin.tolerance * worse,
        term=[*map(":".join, tested), "Residuals"],
        df=[*(len(pair[0]) for pair in tested.values()), twin.df],
        sum_sq=About(np.append(squares, twin.rss), twin.sigma**2),
    )
    tests = np.reshape([_zero_along(case, pair[1]) for pair in tested.values()], (-1, 4))
    _agree_tests(case, got[:-1], tests * [1, 1, 1, worse])


def _without(case, terms):
    return case.twin.on([j for j, owner in enumerate(case.design.owners) if owner not in terms])


def anova_1(case, fit):
    terms = case.formula.terms
    fits = [_without(case, terms[j:]) for j in range(len(terms) + 1)]
    tested = {term: [_beyond(case, *fits[j : j + 2])] * 2 for j, term in enumerate(terms)}
    _agree_anova(case, bh.anova(fit).tidy(), tested, fits)


def anova_2(case, fit):
    twin, tested, fits = case.twin, {}, []
    for term in case.formula.terms:
        above = [other for other in case.formula.terms if set(term) < set(other)]
        small, large = _without(case, [*above, term]), _without(case, above)
        own = axes = _beyond(case, small, large)
        if above and twin.rank == len(case.design.names):
            # Fox's Wald test: the estimates that are uncorrelated with the higher terms'.
            higher, matrix = _beyond(case, large, twin), case.covariance.matrix
            both = np.vstack([higher, own])
            require(np.linalg.cond(higher @ matrix @ higher.T) < 1e4)
            axes = null_space(higher @ matrix @ both.T).T @ both
        tested[term] = own, axes
        fits += [small, large]
    _agree_anova(case, bh.anova(fit, type=2).tidy(), tested, fits)


def anova_3(case, fit):
    twin, design = case.twin, case.design
    if twin.rank < len(design.names):
        with pytest.raises(bh.BetahatError, match="aliased"):
            bh.anova(fit, type=3)
        return
    summed = design.build(design.used, sum_to_zero=True)[2]
    full = LeastSquares(summed, twin.y, twin.weights, twin.intercept)
    # Without the terms inside an interaction, the model itself can depend on the coding.
    require(full.rank == twin.rank and length(full.q - twin.q @ (twin.q.T @ full.q)).max() < 1e-6)
    fits = [full.on([j for j, o in enumerate(design.owners) if o != t]) for t in case.formula.terms]
    tested = {t: [_beyond(case, f, full)] * 2 for t, f in zip(case.formula.terms, fits)}
    _agree_anova(case, bh.anova(fit, type=3).tidy(), tested, [full, *fits])


def nested_anova(case, fit):
    twin, terms = case.twin, case.formula.terms
    small = case.with_terms(terms[: case.rng.integers(len(terms))])
    require(small.twin.n == twin.n and small.twin.rank < twin.rank and small.covariance)
    contrasts = _beyond(case, small.twin, twin)
    got = bh.anova(*pick(case.rng, [fit, small.fit()], [small.fit(), fit])).tidy()
    agree(
        got,
        twin.tolerance + small.twin.tolerance,
        df_residual=[small.twin.df, twin.df],
        rss=np.array([small.twin.rss, twin.rss]),
        df=[None, len(contrasts)],
        sum_sq=About(np.array([np.nan, small.twin.rss - twin.rss]), twin.sigma**2),
    )
    _agree_tests(case, got[1:], [_zero_along(case, contrasts)])


def vif(case, fit):
    terms = case.formula.terms
    wide, factors, counts = diagnostics.inflation(case.twin, case.design.owners, terms)
    want = {"term": [":".join(term) for term in terms], "df": counts, "vif": factors}
    agree(bh.vif(fit).tidy(), wide.tolerance * wide.rank, **want)


def importance(case, fit):
    twin, first = case.twin, int(case.formula.intercept)
    require(twin.spread[-1] > 0)
    rows = twin.coefficients[first:]
    errors = twin.sigma * length(twin.contrasts(rows), 1)
    t, units = twin.estimates(rows) / errors, twin.spread[first:-1] / twin.spread[-1]
    agree(
        bh.importance(fit).tidy(),
        twin.tolerance,
        term=case.design.names[first:],
        standardised=About(t * errors * units, np.nan_to_num(errors * (units + 1e-6))),
        partial_r_squared=About(t**2 / (t**2 + twin.df), 1),
    )


def _agree_estimates(case, got, names, rows, shift, spans=1.0):
    """`spans` make each row about as large as a row of the data."""
    twin, scaled = case.twin, (rows.T * spans).T
    estimable, unclear = twin.estimable(scaled)
    # What is zero by construction, as the mean of scale(x) is, comes out as rounding error.
    sizes = np.max(abs(scaled) / (abs(twin.x).max(axis=0) + 1e-300), axis=1)
    zero, unclear = sizes < 1e-13, unclear | (sizes < 1e-5)
    assert got.filter(zero)["p_value"].is_null().all(), "a test of rounding error"
    rows = np.where(estimable[:, None], rows, np.nan)
    want = case.covariance.table(rows, shift=shift, unclear=unclear)
    agree(got, case.covariance.tolerance, term=names, **want)
    return want


def slopes(case, fit):
    """By the complex step (Squire and Trapp 1998), which has no cancellation."""
    design, formula = case.design, case.formula
    numeric = [
        label for label in (*formula.variables, *formula.offsets) if label not in design.levels
    ]
    names = [name for name in case.predictors if any(name in columns_of(v) for v in numeric)]
    require(names)
    moved = [design.used | {name: design.used[name] + 1e-100j} for name in names]
    rows = np.array([design.matrix(each).imag.mean(axis=0) for each in moved]) * 1e100
    shift = np.array([np.mean(np.imag(design.offset(each))) for each in moved]) * 1e100
    spans = [np.ptp(design.used[name]) or 1 for name in names]
    _agree_estimates(case, bh.slopes(fit).tidy(), names, rows, shift, spans)


def means(case, fit):
    """From the whole reference grid."""
    design = case.design
    factors = [label for label in design.levels if label in case.table.columns]
    require(factors and "I(k %in% c(0, 7))" not in design.levels)
    by, axes = pick(case.rng, *factors), {}
    for name in case.predictors:
        values = design.used[name]
        if name in design.levels:
            axes[name] = np.array(design.levels[name], object)
            require(len(set(values)) > 1)
        elif name == "k" or len(set(values)) <= 2:
            axes[name] = np.unique(values)
        else:
            axes[name] = values[:1] + np.mean(values - values[0])
    # Where cells are empty, a nested factor is averaged within its parent instead.
    require(case.twin.rank == len(design.names) or sum(len(axis) > 1 for axis in axes.values()) < 2)
    require(np.prod([len(axis) for axis in axes.values()]) < 5000)
    grid = dict(zip(axes, (each.ravel() for each in np.meshgrid(*axes.values()))))
    x, offset = design.matrix(grid), design.offset(grid) + np.zeros(len(grid[by]))
    require(not np.isnan(x).any())
    cells = [grid[by] == level for level in axes[by]]
    rows, shift = (np.array([a[cell].mean(axis=0) for cell in cells]) for a in (x, offset))
    names, got = [level_name(level) for level in axes[by]], bh.means(fit, by)
    _agree_estimates(case, got.tidy(), names, rows, shift)

    first, second = np.array(list(combinations(range(len(names)), 2))).T
    pairs, differences = (
        [f"{names[j]} - {names[i]}" for i, j in zip(first, second)],
        got.differences(),
    )
    p = _agree_estimates(case, differences, pairs, rows[second] - rows[first], 0.0)["p_value"]
    if np.isfinite(p.scale).all():
        tested = np.sort(p.value[~np.isnan(p.value)])
        steps = tested * np.arange(len(tested), 0, -1)
        holm = [min(1, steps[tested <= each].max()) if each >= 0 else np.nan for each in p.value]
        sensitivity = np.nanmax(p.scale / chance(p.value).scale)
        agree(differences, case.covariance.tolerance, p_holm=chance(np.array(holm), sensitivity))


def check(case, fit):
    twin, got = case.twin, bh.check(fit).tidy()
    require(twin.df > 2)
    offset_free = twin.y - twin.resid
    for assumption, (statistic, p, sensitivity) in {
        "linearity": diagnostics.reset(twin, offset_free),
        "independence": diagnostics.durbin_watson(twin),
        "equal_variance": diagnostics.breusch_pagan(twin),
        "normality": diagnostics.normality(twin),
        "zero_mean": diagnostics.added(twin, np.ones((twin.n, 1))),
        "outliers": diagnostics.outlier(twin),
    }.items():
        row = got.filter(assumption=assumption)
        found = {assumption: row["statistic"].abs(), f"{assumption} p": row["p_value"]}
        want = (
            About(statistic, sensitivity * (1 + np.nan_to_num(statistic))),
            chance(p, sensitivity),
        )
        agree(found, twin.tolerance, **dict(zip(found, want)))
    largest = diagnostics.largest_inflation(twin, case.design.owners, case.formula.terms)
    agree(got.filter(assumption="collinearity"), largest[0], statistic=largest[1])


# A saved model has no rows, and answers only the first of these.
WITHOUT_ROWS = [tidy, glance, predict, hypothesis, anova_1, anova_2, anova_3, vif, importance]
QUESTIONS = [*WITHOUT_ROWS, augment, influence, nested_anova, slopes, means, check]
