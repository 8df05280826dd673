"""Hard patterns of links, too large for a dense twin, whose exact answers are known."""

import numpy as np
import polars as pl
import pytest

import betahat as bh
from betahat.numerics.keys import KeyIndex, distinct_keys
from betahat.numerics.panel import solver
from betahat.numerics.panel.links import Factor, connected_sets, singletons

RNG = np.random.default_rng(0)


def movers(a, b):
    """A person for each pair of firms."""
    return [np.tile(np.arange(len(a)), 2), np.append(a, b)]


def patterns():
    steps, grid = np.arange(20_000), np.arange(2500).reshape(50, 50)
    a, b = RNG.integers(4000, size=(2, 24_000))
    home, partner, year = RNG.integers([[40], [40], [12]], size=(3, 20_000))
    year.sort()
    return {
        "chain": movers(steps, steps + 1),
        "tree": movers(steps[1:], (RNG.random(19_999) * steps[1:]).astype(int)),
        "grid": movers(np.append(grid[1:], grid[:, 1:]), np.append(grid[:-1], grid[:, :-1])),
        "one bridge": movers(np.r_[a, a + 4000, 0], np.r_[b, b + 4000, 4000]),
        "core and tail": movers(np.r_[a, 3999 + steps[:900]], np.r_[b, 4000 + steps[:900]]),
        "many moves": [np.arange(300_000) // 10, RNG.integers(500, size=300_000)],
        "trade": [home * 40 + partner, home * 12 + year, partner * 12 + year],
        "age, period, cohort": [home, year, year - home + 40],
        "the same twice": [a, a + 1],
    }


PATTERNS = patterns()


def known(factors, spread=1.0):
    """Each row comes twice, with opposite noise: that noise is exactly what the effects leave."""
    rng = np.random.default_rng(1)
    w, u, e = np.exp(rng.normal(size=len(factors[0]))), *rng.normal(size=(2, len(factors[0])))
    e -= u * (w * u @ e) / (w * u @ u)
    a, b, c = (
        np.tile(sum((rng.normal(size=f.max() + 1)[f] + 3 * f / f.max()) for f in factors), 2)
        for _ in range(3)
    )
    x, e = spread * a + np.append(u, -u), np.append(e, -e)
    columns = {"x": x, "y": 2 * x + spread * b + e, "exact": x / 10 + b, "fixed": c, "e": e}
    groups = {f"f{j}": np.tile(f, 2) for j, f in enumerate(factors)}
    return pl.DataFrame(columns | groups | {"w": np.tile(w, 2)}), " + ".join(groups)


@pytest.mark.parametrize("name", PATTERNS)
def test_effects_converge(name):
    table, absorbed = known(PATTERNS[name])
    fit = bh.lm(f"y ~ x | {absorbed}", table, weights="w")
    assert fit.coef["x"] == pytest.approx(2, abs=1e-10)
    assert (fit.augment()["resid"] - table["e"]).std() < 1e-9
    assert (table["y"] - fit.predict(table)["fit"] - table["e"]).abs().fill_null(1).max() < 1e-7
    exact = bh.lm(f"exact ~ fixed + x | {absorbed}", table, weights="w")
    assert exact.is_exact and np.isnan(exact.coef["fixed"])


@pytest.mark.parametrize("spread", [1, 5, 100, 1e4, 1e6])
def test_effects_far_larger_than_what_they_leave(spread):
    table, absorbed = known([np.arange(100_000) // 5, RNG.integers(300, size=100_000)], spread)
    fit = bh.lm(f"y ~ x | {absorbed}", table, weights="w")
    assert fit.coef["x"] == pytest.approx(2, abs=1e-10)
    rmse = np.average(table["e"] ** 2, weights=table["w"]) ** 0.5
    assert fit.glance()["rmse"][0] == pytest.approx(rmse, rel=1e-10)


def test_effects_that_do_not_converge_are_an_error(monkeypatch):
    monkeypatch.setattr(solver, "_TRIAL_STEPS", 2)
    monkeypatch.setattr(solver, "MOST_STEPS", 2)
    table, absorbed = known(PATTERNS["one bridge"])
    with pytest.raises(bh.BetahatError, match="did not converge to 1e-09"):
        bh.lm(f"y ~ x | {absorbed}", table)


def test_a_chain_of_singletons_unravels_up_to_a_loop():
    steps = np.arange(3000)
    person, firm = movers(np.append(steps, 3000), np.append(steps + 1, 2990))
    dropped = singletons([Factor.of(person, 3001), Factor.of(firm, 3001)])
    assert dropped.tolist() == np.flatnonzero(person < 2990).tolist()


def test_sets_that_only_the_last_row_joins():
    person = np.arange(200_000) // 4
    firm = person % 7 * 20 + RNG.integers(20, size=len(person))
    firm[-1] = (firm[-1] + 20) % 140
    sets = connected_sets(Factor.of(firm, 140), Factor.of(person, 50_000))
    assert sets.number == 6 and (sets.first[firm] == sets.second[person]).all()


@pytest.mark.parametrize("limit", [50, 10**6, 2**63 - 1])
def test_keys_are_found_as_a_dict_finds_them(limit):
    keys = RNG.integers(-limit, limit, 5000)
    distinct = RNG.permutation(distinct_keys([keys[:25], keys[25:60]]))
    places = {key: place for place, key in enumerate(distinct.tolist())}
    assert places.keys() == {*keys[:60].tolist()}
    keys = np.append(keys, [-(2**63), 2**63 - 1])
    assert KeyIndex(distinct).find(keys).tolist() == [places.get(k, -1) for k in keys.tolist()]
