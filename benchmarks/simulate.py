"""Seeded simulations: how often 95% intervals cover, and how often `check` raises a warning."""

from argparse import ArgumentParser

import numpy as np
from scipy.signal import lfilter

import betahat as bh

RUNS = 10_000


def classical(rng):
    return rng.normal(size=50), rng.normal(size=50), None


def unequal(rng):
    x = rng.normal(size=200)
    return x, np.exp(x / 2) * rng.normal(size=200), None


def clustered(rng):
    groups = np.repeat(np.arange(20), np.arange(5, 45, 2))
    x, e = rng.normal(size=(2, 20))[:, groups] + rng.normal(size=(2, len(groups)))
    return x, e, groups


def autocorrelated(n):
    return lambda rng: (*lfilter([1], [1, -0.5], rng.normal(size=(2, n + 50)))[:, 50:], None)


COVERAGE = {
    "50 rows, equal variance": (classical, ["classical"]),
    "200 rows, error sd exp(x / 2)": (unequal, ["HC3", "bootstrap", "classical"]),
    "20 clusters of 5 to 43 rows, correlation 0.5 within": (clustered, ["CR2", "CR1", "classical"]),
    "200 rows, autocorrelation 0.5": (autocorrelated(200), ["HAC", "classical"]),
    "2,000 rows, autocorrelation 0.5": (autocorrelated(2000), ["HAC"]),
}


def covers(draw, vcov, seed):
    x, e, groups = draw(np.random.default_rng(seed))
    y = 1 + 2 * x + e
    if vcov == "bootstrap":
        fit = bh.bootstrap(bh.lm(x=x, y=y), seed=seed)
    else:
        fit = bh.lm(x=x, y=y, vcov=vcov, cluster=groups if vcov[:2] == "CR" else None)
    *_, low, high = fit.tidy().row(1)
    return low <= 2 <= high


def model(rng, n, predictors=5, error=lambda x, f, e, rng: e, draw="normal"):
    """`error` takes the predictors, the standardised fitted values and normal errors."""
    x = getattr(rng, draw)(size=(predictors, n)).T
    f = (x - x.mean(axis=0)).sum(axis=1) / predictors**0.5
    return bh.lm(x=x, y=3 * f + error(x, f, rng.normal(size=n), rng))


def dated(rng, n, step="D", error=lambda months, e: e):
    """A trend and one other predictor, with the rows in no order. Months repeat after 600."""
    steps = np.arange(n) % (600 if step == "M" else 100_000)
    dates = (np.datetime64("1980-01", step) + steps).astype("datetime64[D]")
    months, (x, e) = dates.astype("datetime64[M]").astype(int) % 12, rng.normal(size=(2, n))
    data = {"date": dates, "x": x, "y": 3 * steps / steps.max() + x + error(months, e)}
    order = rng.permutation(n)
    return bh.lm("y ~ date + x", {name: values[order] for name, values in data.items()})


def grouped(rng, n):
    (x, e), groups, weights = rng.normal(size=(2, n)), np.arange(n) % 3, rng.uniform(1, 5, n)
    data = {"x": x, "g": groups, "y": x * groups + e / weights**0.5}
    return bh.lm("y ~ x * factor(g)", data, weights=weights)


def faulty(error, predictors=5):
    return lambda rng, n: model(rng, n, predictors, error)


GOOD = {  # the fewest rows, and the fit
    "1 predictor": (10, lambda rng, n: model(rng, n, 1)),
    "5 predictors": (10, model),
    "25 predictors": (50, lambda rng, n: model(rng, n, 25)),
    "3 skewed predictors": (10, lambda rng, n: model(rng, n, 3, draw="exponential")),
    "a factor, an interaction and weights": (10, grouped),
    "monthly dates": (10, lambda rng, n: dated(rng, n, "M")),
    "daily dates": (10, dated),
}
FAULTS = {  # the check that should warn, and the fit
    "a curve in the fitted values": (
        "linearity",
        faulty(lambda x, f, e, rng: e + (f**2 - 1) / 18**0.5),
    ),
    "a curve in one predictor": (
        "linearity",
        faulty(lambda x, f, e, rng: e + (x[:, 0] ** 2 - 1) / 18**0.5),
    ),
    "an error sd that triples": (
        "equal_variance",
        faulty(lambda x, f, e, rng: e * (1 + 2 * (f - f.min()) / np.ptp(f))),
    ),
    "autocorrelation of 0.3": (
        "independence",
        faulty(lambda x, f, e, rng: lfilter([1], [1, -0.3], e)),
    ),
    "the same, by date, in shuffled rows": (
        "independence",
        lambda rng, n: dated(rng, n, "D", lambda months, e: lfilter([1], [1, -0.3], e)),
    ),
    "December 3 sd higher": (
        "independence",
        lambda rng, n: dated(rng, n, "M", lambda months, e: e + 3 * (months == 11)),
    ),
    "exponential errors": ("normality", faulty(lambda x, f, e, rng: rng.exponential(size=len(e)))),
    "one row 8 sd out": ("outliers", faulty(lambda x, f, e, rng: np.append(e[1:], 8))),
}
DATA_SETS = {10: 2000, 20: 2000, 50: 2000, 500: 2000, 10_000: 500, 1_000_000: 20}  # by rows


def warned(fit, n, seed):
    return {found.assumption for found in bh.check(fit(np.random.default_rng(seed), n)).warnings}


def share(outcomes):
    return f"{np.mean(list(outcomes)):.1%}"


def coverage():
    print("| Data | Errors | 95% intervals that cover |\n|---|---|--:|")
    for name, (draw, kinds) in COVERAGE.items():
        for vcov in kinds:
            print(f"| {name} | {vcov} | {share(covers(draw, vcov, s) for s in range(RUNS))} |")


def heading(title, sizes):
    print(f"| {title} | {' | '.join(f'{n:,} rows' for n in sizes)} |\n|---{'|--:' * len(sizes)}|")


def false_alarms(sizes):
    heading("Good data", sizes)
    for name, (fewest, fit) in GOOD.items():
        cells = [
            share(bool(warned(fit, n, s)) for s in range(DATA_SETS[n])) if n >= fewest else ""
            for n in sizes
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def faults_found(sizes):
    heading("Fault", sizes := [n for n in sizes if n >= 50])
    for name, (check, fit) in FAULTS.items():
        cells = [share(check in warned(fit, n, s) for s in range(DATA_SETS[n] // 2)) for n in sizes]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--table", choices=["coverage", "good", "faults"], help="default: all")
    parser.add_argument("--rows", type=int, nargs="+", choices=DATA_SETS, default=list(DATA_SETS))
    options = parser.parse_args()
    if options.table in (None, "coverage"):
        coverage()
    if options.table in (None, "good"):
        false_alarms(options.rows)
    if options.table in (None, "faults"):
        faults_found(options.rows)
