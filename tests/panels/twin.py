"""Panels and instruments from their definitions, with dense indicators. No product code."""

from types import SimpleNamespace

import numpy as np
import polars as pl


def indicators(*columns):
    codes = np.unique(np.array(columns, str).T, axis=0, return_inverse=True)[1].ravel()
    return np.eye(codes.max() + 1)[codes]


def absorbed_indicators(table, absorbed):
    return [indicators(*(table[name] for name in factor.split("^"))) for factor in absorbed]


def without_singletons(table, absorbed):
    while len(table):
        alone = np.zeros(len(table), bool)
        for d in absorbed_indicators(table, absorbed):
            alone |= d @ d.sum(axis=0) == 1
        if not alone.any():
            break
        table = table.filter(~alone)
    return table


def rank(*blocks):
    return np.linalg.matrix_rank(np.hstack(blocks))


def counted_rank(ds):
    """Each factor after the first loses the most sets that it forms with any earlier one."""
    sets = [[a.shape[1] + b.shape[1] - rank(a, b) for a in ds[:j]] for j, b in enumerate(ds)]
    return sum(d.shape[1] - max(each, default=0) for d, each in zip(ds, sets))


def projected(on, what):
    return on @ np.linalg.lstsq(on, what, rcond=1e-11)[0]


def meat(scores, vcov, clusters, df, cluster_df, corrected=True):
    n = len(scores)
    if vcov in ("HC0", "HC1"):
        return scores.T @ scores * (n / df if vcov == "HC1" and corrected else 1)
    if vcov == "HAC":
        gaps = abs(np.arange(n) - np.arange(n)[:, None])
        kernel = np.maximum(1 - gaps / (int(4 * (n / 100) ** (2 / 9)) + 1), 0)
        return scores.T @ kernel @ scores * (n / df if corrected else 1)
    total = 0
    for sign, way in zip((1, 1, -1), [[c] for c in clusters] + [clusters] * (len(clusters) - 1)):
        sums = indicators(*way).T @ scores
        factor = len(sums) / (len(sums) - 1) * (n - 1) / cluster_df
        total = total + sign * sums.T @ sums * (factor if corrected else 1)
    return total


def fit(table, x, absorbed=(), d=(), z=(), weights=None, vcov="classical", cluster=()):
    """y on the columns x, and on d instrumented by z."""
    table = without_singletons(table.with_row_index("row").drop_nulls(), absorbed)
    n, ds = len(table), absorbed_indicators(table, absorbed)
    root = np.sqrt(table[weights].to_numpy())[:, None] if weights else np.ones((n, 1))
    clusters = [table[name].to_list() for name in cluster]
    spent = counted_rank(ds)
    free = [a for a in ds if all(rank(a, indicators(c)) > a.shape[1] for c in clusters)]
    cluster_spent = bool(ds) + sum(a.shape[1] - 1 for a in free)

    def within(names):
        columns = table.select(names).cast(pl.Float64).to_numpy().reshape(n, -1) * root
        return columns - projected(np.hstack(ds) * root, columns) if ds else columns

    def regression(y, actual, fitted=None):
        fitted = actual if fitted is None else fitted
        bread, k = np.linalg.inv(fitted.T @ fitted), actual.shape[1]
        b = bread @ fitted.T @ y
        e, df = y - actual @ b, n - k - spent
        if vcov == "classical":
            return b, bread * (e @ e) / df, e
        middle = meat(fitted * e[:, None], vcov, clusters, df, n - k - cluster_spent)
        return b, bread @ middle @ bread, e

    def wald(y, columns, last):
        b, v, _ = regression(y, columns)
        return b[-last:] @ np.linalg.solve(v[-last:, -last:], b[-last:])

    y, ordinary = within(["y"])[:, 0], within(x) if ds else np.hstack([root, within(x)])
    actual = np.hstack([ordinary, within(d)]) if d else ordinary
    every = np.hstack([ordinary, within(z)]) if d else ordinary
    fitted = projected(every, actual)
    b, v, e = regression(y, actual, fitted)
    raw = table["y"].to_numpy()
    total = np.sum((root[:, 0] * (raw - np.average(raw, weights=root[:, 0] ** 2))) ** 2)
    found = SimpleNamespace(
        table=table,
        coef=b,
        vcov=v,
        resid=e / root[:, 0],
        df=n - len(b) - spent,
        exact_df=n - len(b) - (rank(*ds) if ds else 0),
        r_squared=1 - e @ e / total,
        within_r_squared=1 - e @ e / (y @ y),
    )
    if not d:
        return found
    places = range(len(b) - len(d), len(b))
    found.first_stage = [wald(actual[:, j], every, len(z)) / len(z) for j in places]
    found.conditional = []
    for j in places:
        rest = regression(actual[:, j], np.delete(actual, j, 1), np.delete(fitted, j, 1))[2]
        found.conditional.append(wald(rest, every, len(z)) / (len(z) - len(d) + 1))
    found.endogeneity = wald(y, np.hstack([actual, (actual - fitted)[:, places]]), len(d)) / len(d)
    if vcov == "classical":
        found.overidentification = n * (e @ projected(every, e)) / (e @ e)
    else:  # two-step GMM
        w = np.linalg.inv(meat(every * e[:, None], vcov, clusters, 1, 1, corrected=False))
        cross = actual.T @ every
        g = every.T @ (y - actual @ np.linalg.solve(cross @ w @ cross.T, cross @ w @ every.T @ y))
        found.overidentification = g @ w @ g
    return found


SHAPES = "mixed", "disconnected", "nested", "chain", "sticky"


def panel(seed, shape="mixed", people=60, years=6):
    """Unbalanced and shuffled, with missing values and singletons."""
    rng = np.random.default_rng(seed)
    person, year = np.repeat(np.arange(people), years), np.tile(np.arange(years), people)
    n, firms = len(person), people // 4
    firm = {
        "mixed": rng.integers(firms, size=n),
        "disconnected": person % 3 * firms + rng.integers(firms // 3, size=n),
        "nested": person // 5,
        "chain": person // 2 + (year >= years // 2),
        "sticky": np.where(rng.random(n) < 0.05, rng.integers(firms, size=n), person % firms),
    }[shape]
    effect = rng.normal(size=people)[person] + rng.normal(size=firm.max() + 1)[firm] + year / 3
    a, b, z1, z2, z3, u, e, v1, v2 = rng.normal(size=(9, n))
    d1, d2 = z1 + z2 / 2 + u + effect + v1, z3 - z2 + a - u / 2 + v2
    table = pl.DataFrame(
        {
            "y": 5 + a + 2 * b + d1 - d2 + 3 * effect + u + e * (1 + abs(a)),
            "a": a + effect,
            "b": 100 + b,
            "d1": d1,
            "d2": d2,
            "z1": z1,
            "z2": z2 + effect,
            "z3": z3,
            "w": rng.lognormal(size=n),
            "person": person * (1 + 10**12 * (seed % 2)),
            "firm": [f"f{each}" for each in firm],
            "year": 2000 + year,
            "region": person % 4,
        }
    )
    table = table.filter(rng.random(n) < rng.uniform(0.2, 1.4, people)[person])
    table = table[rng.permutation(len(table))]
    return table.with_columns(
        pl.when(pl.Series(rng.random(len(table)) > 0.01)).then(pl.col(name)).alias(name)
        for name in ("a", "person", "firm", "z1")
    )
