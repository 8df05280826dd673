"""A case is a table, a formula and the options of `lm`, all drawn from one seed."""

from dataclasses import dataclass, replace
from functools import cached_property, wraps

import numpy as np
import polars as pl
import pytest

import betahat as bh

from .agreement import Unsuitable, require
from .formulas import Formula, random_formula
from .tables import pick, random_table, with_gaps
from .twin.covariance import Covariance
from .twin.design import Design
from .twin.least_squares import LeastSquares, length
from .twin.variables import columns_of

COVARIANCES = {
    "classical": {},
    **{kind: {"vcov": kind} for kind in ("HC0", "HC1", "HC2", "HC3", "HAC")},
    "CR1": {"vcov": "CR1", "cluster": "g"},
    "CR2": {"vcov": "CR2", "cluster": "g"},
    "two-way": {"vcov": "CR1", "cluster": ["g", "h"]},
}


@dataclass(frozen=True)
class Case:
    """`design`, `twin` and `covariance` are the twin's; `fit` is the product's."""

    table: pl.DataFrame
    formula: Formula
    options: dict
    rng: np.random.Generator  # for whatever else a comparison draws

    def fit(self, data=None):
        return bh.lm(self.formula.text, self.table if data is None else data, **self.options)

    def with_terms(self, terms):
        return replace(self, formula=self.formula.with_terms(terms))

    @property
    def clusters(self):
        return np.ravel(self.options.get("cluster", [])).tolist()

    @property
    def predictors(self):
        labels = [*self.formula.variables, *self.formula.offsets]
        return list(dict.fromkeys(name for label in labels for name in columns_of(label)))

    @cached_property
    def design(self):
        return Design(self.formula, self.table, self.options.get("weights"), self.clusters)

    @cached_property
    def twin(self):
        design = self.design
        single = np.array([self.table.schema.get(name) == pl.Float32 for name in design.names])
        y = design.used["y"] - design.offset(design.used)
        twin = LeastSquares(design.x, y, design.weights, self.formula.intercept, single)
        require(twin.rank)
        # A timestamp's offset is most of its interactions' spread, so those may be kept with less.
        require(not any(":" in design.names[j] for j in twin.faint))
        return twin

    @cached_property
    def covariance(self):
        kind, labels = (
            self.options.get("vcov", "classical"),
            map(self.design.used.get, self.clusters),
        )
        return Covariance(self.twin, kind, list(labels), self.options.get("lags"))


def draw(key, rows=None, errors=tuple(COVARIANCES), weighted=0.3, noisy=True, formula=None):
    """The case of a seed. It has `rows` rows, all used, or else a random number and some gaps.

    - `errors`: the covariances to choose among.
    - `weighted`: the chance that it has weights.
    - `noisy`: false makes the response an exact combination of the columns.
    - `formula`: one to use in place of a random one.
    """
    rng, errors = np.random.default_rng(key), np.ravel(errors).tolist()
    # A fit of up to 20,000 cells takes another path, so the larger sizes lie on both sides of it.
    low, high = pick(rng, (6, 20), (20, 60), (20, 60), (60, 200), (60, 200), (200, 3000))
    formula = formula or random_formula(rng)
    options = dict(COVARIANCES[pick(rng, *errors)])
    if options.get("vcov") == "HAC" and rng.random() < 0.5:
        options["lags"] = pick(rng, 0, 1, 5, 17)
    if "cluster" in options and rng.random() < 0.2:  # clusters that are also in the formula
        own = pick(rng, "a", "m", "s")
        options["cluster"] = own if options["cluster"] == "g" else ["g", own]
    if rng.random() < weighted:
        options["weights"] = "w"
    table = random_table(rng, rows or int(np.exp(rng.uniform(np.log(low), np.log(high)))))
    case = Case(table.with_columns(y=0.0), formula, options, rng)
    if rows:
        require(len(case.design.rows) == rows and rows * len(case.design.names) < 5e6)
    table = table.with_columns(y=_response(rng, case.design, noisy))
    if not rows and rng.random() < 0.3:
        table = with_gaps(rng, table, pick(rng, 0.02, 0.1))
    return replace(case, table=table)


def _response(rng, design, noisy):
    """From pure noise to a nearly perfect fit, in any units and at times far from zero."""
    n, x = design.table.height, np.nan_to_num(design.matrix(design.columns))
    if design.formula.intercept:
        x = x - x[0]
    signal = x @ (rng.normal(size=x.shape[1]) / (length(x) + 1e-300)) * np.sqrt(n)
    noise = pick(rng, rng.normal(size=n), rng.standard_t(4, n) * np.exp(rng.normal(size=n) / 2))
    y = pick(rng, 0, 0.1, 0.3, 1, 1, 3, 300, 1e6) * signal + noise if noisy else signal
    if design.formula.offsets:
        return y + np.nan_to_num(design.offset(design.columns))
    far = pick(rng, 0, 20, 1e6) if design.formula.intercept else 0
    return (y + far) * pick(rng, 1, 1, 1e-8, 1e9)


def first_suitable(compare, key, **kind):
    """Run `compare` on cases drawn from this key, until one of them has a clear answer."""
    for attempt in range(2000):
        try:
            case = draw((*key, attempt), **kind)
            return compare(case)
        except Unsuitable:
            continue
        except Exception as error:
            error.add_note(f"The case is draw({(*key, attempt)}, **{kind})")
            raise
    pytest.fail("No suitable case was drawn.")


def generated(share, **kind):
    """Run a test on that share of `--cases`. Its `case` comes from `draw`, with these options,
    and with the test's own `rows` or `errors` if it has such a parameter."""

    def decorate(compare):
        @pytest.mark.share(share)
        @wraps(compare)
        def test(case, **others):
            given = {name: others[name] for name in ("rows", "errors") if name in others}
            first_suitable(lambda drawn: compare(drawn, **others), case, **kind, **given)

        return test

    return decorate
