"""Seeded simulations: how often 95% intervals cover, and how often `check` raises a warning."""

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
    "200 rows, error sd exp(x / 2)": (unequal, ["HC3", "classical"]),
    "20 clusters of 5 to 43 rows, correlation 0.5 within": (clustered, ["CR2", "CR1", "classical"]),
    "200 rows, autocorrelation 0.5": (autocorrelated(200), ["HAC", "classical"]),
    "2,000 rows, autocorrelation 0.5": (autocorrelated(2000), ["HAC"]),
}
FAULTS = {  # of the errors e, given the standardised fitted values f
    "linearity": lambda f, e, rng: e + (f**2 - 1) / 18**0.5,
    "equal_variance": lambda f, e, rng: e * (1 + 2 * (f - f.min()) / np.ptp(f)),
    "independence": lambda f, e, rng: lfilter([1], [1, -0.3], e),
    "normality": lambda f, e, rng: rng.exponential(size=len(e)),
    "outliers": lambda f, e, rng: np.append(e[1:], 8),
}


def covers(draw, vcov, seed):
    x, e, groups = draw(np.random.default_rng(seed))
    fit = bh.lm(x=x, y=1 + 2 * x + e, vcov=vcov, cluster=groups if vcov[:2] == "CR" else None)
    *_, low, high = fit.tidy().row(1)
    return low <= 2 <= high


def warnings(n, seed, fault=None):
    rng = np.random.default_rng(seed)
    x, e = rng.normal(size=(5, n)).T, rng.normal(size=n)
    f = x.sum(axis=1) / 5**0.5
    table = bh.check(bh.lm(x=x, y=3 * f + (fault(f, e, rng) if fault else e))).tidy()
    return {name for name, verdict in table["assumption", "verdict"].rows() if verdict != "ok"}


def share(outcomes):
    return f"{np.mean(list(outcomes)):.1%}"


if __name__ == "__main__":
    print("| Data | Errors | 95% intervals that cover |\n|---|---|--:|")
    for name, (draw, kinds) in COVERAGE.items():
        for vcov in kinds:
            print(f"| {name} | {vcov} | {share(covers(draw, vcov, s) for s in range(RUNS))} |")
    print(f"\n| Rows | Data sets | No fault | {' | '.join(FAULTS)} |\n{'|--:' * 8}|")
    for n, runs in {50: 1000, 500: 1000, 10_000: 500, 1_000_000: 50}.items():
        cells = [share(bool(warnings(n, s)) for s in range(runs))]
        cells += [share(k in warnings(n, s, f) for s in range(runs)) for k, f in FAULTS.items()]
        print(f"| {n:,} | {runs:,} | {' | '.join(cells)} |", flush=True)
