"""Random tables, with a column of each awkward kind."""

import numpy as np
import polars as pl


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_table(rng, n):
    table = pl.DataFrame(_factors(rng, n))
    codes = table["a"].cast(pl.String).rank("dense").to_numpy()
    table = table.with_columns(**_numbers(rng, n, codes), **_times(rng, n))
    table = table.with_columns(**_weights_and_clusters(rng, table))
    # In a sorted table, the early batches have not seen every level.
    return table.sort(pick(rng, "a", "m", "day", "g")) if rng.random() < 0.3 else table


def with_gaps(rng, table, share):
    """Some of the columns lose about that share of their cells."""
    for name in table.columns:
        if rng.random() < 0.3:
            gap = np.nan if table[name].dtype.is_float() and rng.random() < 0.5 else None
            lost = pl.Series(rng.random(table.height) < share)
            column = pl.when(lost).then(gap).otherwise(name).cast(table[name].dtype)
            table = table.with_columns(column.alias(name))
    return table


def _codes(rng, n, count):
    """Unbalanced, and at times with a last level of one row."""
    codes = rng.choice(count, n, p=rng.dirichlet([pick(rng, 1, 2, 20)] * count))
    if rng.random() < 0.15:
        codes[rng.integers(n)] = count
    return codes


def _labels(rng, name, codes):
    labels = np.array([f"{name}{code:03}" for code in range(codes.max() + 1)])
    ordered = pl.Enum(rng.permutation(labels).tolist())
    return pl.Series(labels).gather(codes).cast(pick(rng, pl.String, pl.String, ordered))


def _factors(rng, n):
    codes = {name: _codes(rng, n, rng.integers(2, 7)) for name in "abc"}
    codes["m"] = _codes(rng, n, pick(rng, 10, 11, 12, 13, 25))  # ten columns are kept dense
    codes["s"] = 3 * codes["a"] + rng.integers(3, size=n)  # nested in a
    return {name: _labels(rng, name, each) for name, each in codes.items()} | {
        "k": (_codes(rng, n, 4) - 1) * pick(rng, 1, 7, 33_333, 33_334),  # a span of 100,000
        "flag": rng.random(n) < pick(rng, 0.5, 0.1),
    }


def _numbers(rng, n, groups):
    def noise():
        return rng.normal(size=n)

    def small():
        return 10 ** rng.uniform(-8, -1)

    unit = pick(rng, 1, 1, 1, 1e-10, 1e-3, 1e4, 1e14)
    x, z = unit * (noise() + pick(rng, 0, 0, 3, 100)), unit * (noise() + groups / 2)
    total, near = x + z, x + unit * small() * noise()
    f1, f2 = (noise() + pick(rng, 0, 5)).astype("f4"), noise().astype("f4")
    columns = {
        "x": x,
        "z": z,
        "p": np.exp(noise() / 2).round(pick(rng, 2, 15)),
        "i": rng.poisson(3, n) * pick(rng, 1, 1, 10**9),  # its square overflows an integer
        "o": noise(),
        "rare": 1.0 * (rng.random(n) < 2 / n),
        # Exactly dependent: on the intercept, on a, and on x and z.
        "fixed": np.full(n, pick(rng, 0, 0.1, 7.0)) * 1.0,
        "of_a": rng.normal(size=groups.max() + 1)[groups],
        "total": total,
        "saved": np.array([float(f"{v:.10e}") for v in total]) if n < 1000 else total,
        # Nearly dependent, and exactly dependent on what is nearly so.
        "near": near,
        "nearer": near - z + unit * small() * noise(),
        "near_a": (groups == 2) + small() * noise(),
        "gap": near - x,
        "f1": f1,
        "f2": f2,
        "f3": f1 + f2,
    }
    return {name: pl.Series(values) for name, values in columns.items()}


def _times(rng, n):
    seconds = 1_700_000_000 + rng.integers(pick(rng, 10**4, 10**6, 10**8), size=n)
    return {
        "day": pl.Series(19_000 + rng.integers(pick(rng, 10, 1000), size=n)).cast(pl.Date),
        "time": pl.Series(seconds * 10**6).cast(pl.Datetime("us")),
        "epoch": pl.Series(1.7e9 + pick(rng, 1, 1e3, 1e7) * rng.normal(size=n)),
    }


def _weights_and_clusters(rng, table):
    n = table.height
    weights = np.exp(rng.normal(size=n) * pick(rng, 0.3, 1, 2)) * pick(rng, 1, 1, 1e-6, 1e6)
    weights[rng.random(n) < pick(rng, 0, 0.1)] = 0
    clusters = _codes(rng, n, max(pick(rng, 3, 8, 29, 30, 60), n // 200))
    return {
        "w": pl.Series(weights),
        "g": pick(rng, pl.Series(clusters), pl.Series(clusters / 2), _labels(rng, "g", clusters)),
        "h": _labels(rng, "h", _codes(rng, n, pick(rng, 4, 12, 40))),
    }
