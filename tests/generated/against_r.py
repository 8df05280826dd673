"""Compare betahat with R on generated cases.

    python -m tests.generated.against_r 1000 [--first 0] [--rscript PATH]

It needs the R packages that against_r.R loads. It prints each difference and a count of the
comparisons, and fails if there was a difference. The twin only says how far apart the two may be,
and where the manual departs from R on purpose.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

import betahat as bh

from .agreement import EPSILON, About, agree, require
from .cases import first_suitable
from .questions import new_rows
from .twin.least_squares import length
from .twin.variables import columns_of, plain


def tolerance_in_r(case):
    """R does not centre, and its sandwiches multiply by (X'X)⁻¹, which squares the condition."""
    twin = case.twin
    x = twin.x[:, twin.kept] * twin.root[:, None]
    condition = np.linalg.cond(x / length(x))
    left = length(twin.centred - twin.q @ (twin.q.T @ twin.centred))
    # R aliases a column that keeps under 1e-7 of its length.
    require(condition < 1e6 and (left <= 5e-8 * twin.size)[:-1].all())
    power = 1 if case.covariance.kind == "classical" else 2
    lost = condition**power * np.sqrt(twin.n) + condition * twin.size[-1] / twin.sigma
    require((tolerance := 10 * case.covariance.tolerance + 30 * EPSILON * lost) < 1e-4)
    return tolerance


def for_r(case, table):
    """Its columns as JSON lists, in which dates are days and NaN is null."""
    columns = plain(table[list(case.design.columns)])
    return {name: [v if v == v else None for v in x.tolist()] for name, x in columns.items()}


def prepared(case):
    """The case, its tolerance, its new rows, and all that R needs."""
    tolerance, new, table = tolerance_in_r(case), new_rows(case), case.table
    for label in case.formula.variables:  # R's poly refuses missing values
        require(
            not label.startswith("poly")
            or not np.isnan(case.design.seen[columns_of(label)[0]]).any()
        )
    present = table.filter(pl.col("w").ne_missing(0)) if "weights" in case.options else table
    enums = {name: dtype for name, dtype in table.schema.items() if dtype == pl.Enum}
    job = case.options | {
        "formula": case.formula.text,
        "data": for_r(case, present),
        "new": for_r(case, new),
        "levels": {name: dtype.categories.to_list() for name, dtype in enums.items()},
    }
    return case, tolerance, new, job


def comparisons(case, new, r):
    """For each name: betahat's table, and R's columns with the scales of their errors."""
    twin, fit, errors = case.twin, case.fit(), case.covariance
    classical = errors.kind == "classical"

    def numbers(name, column):
        return np.array(r[name][column], float)

    def like(name, **scales):
        return {column: About(numbers(name, column), scale) for column, scale in scales.items()}

    own = errors.table(twin.coefficients)
    yield (
        "estimates",
        fit.tidy(),
        {"term": r["tidy"]["term"]} | like("tidy", estimate=own["estimate"].scale),
    )
    if "errors" in r:
        # R gives a number for what depends on a single row or cluster.
        free = np.where(np.isnan(own["std_error"].value), np.inf, 0)
        scales = {name: own[name].scale + free for name in ("std_error", "p_value", "conf_low")}
        yield f"errors {errors.kind}", fit.tidy(), like("errors", **scales)
    yield "glance", fit.glance(), like("glance", sigma=0, df_residual=0, aic=twin.n, bic=twin.n)
    rest = np.where(twin.hat < 1, 1 - twin.hat, np.nan)
    if twin.df > 3:
        scale = np.nan_to_num(rest**-2, nan=np.inf)
        yield "augment", fit.augment(), like("augment", hat=1, std_resid=scale, cooks_d=scale)

    rows = case.design.matrix(plain(new))
    estimable, unclear = twin.estimable(rows)
    scale = np.nan_to_num(twin.sigma * (1 + length(twin.contrasts(rows), 1)))
    # R predicts where a row is undetermined, or lacks only the value of an aliased column.
    scale[unclear | ~estimable | np.isnan(rows).any(axis=1)] = np.inf
    limits = {"lower": scale, "upper": scale} if classical else {}
    yield "predict", fit.predict(new, interval="confidence"), like("predict", fit=scale, **limits)

    for kind in 1, 2, 3:
        if (name := f"anova {kind}") in r:
            want = {"term": r[name]["term"]} | like(name, df=0, sum_sq=twin.sigma**2)
            yield name, bh.anova(fit, type=kind).tidy(), want
    if "vif" in r:
        yield "vif", bh.vif(fit).tidy(), like("vif", vif=numbers("vif", "vif") * twin.rank)
    if "check" in r:
        got = bh.check(fit).tidy().filter(pl.col("assumption").is_in(r["check"]["assumption"]))
        # R's Durbin-Watson p-value has about five digits near 100 rows.
        digits = np.where(got["assumption"] == "independence", 1e4, 10)
        yield "check", got, like("check", statistic=10, p_value=digits)
    if "step" in r and case.formula.is_hierarchical:
        yield "step", bh.step(fit).glance(), like("step", sigma=0, df_residual=0)
    if "lad" in r and not case.clusters:
        got = bh.lad(case.formula.text, case.table).glance()
        yield "lad", got, like("lad", loss=twin.sigma * twin.n)


def main():
    parser = argparse.ArgumentParser(description="Compare betahat with R on generated cases.")
    parser.add_argument("cases", type=int)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--rscript", default="Rscript")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.cases)
    drawn = [first_suitable(prepared, (seed,)) for seed in seeds]
    with tempfile.TemporaryDirectory() as folder:
        jobs, answers = Path(folder, "jobs.json"), Path(folder, "answers.json")
        jobs.write_text("".join(json.dumps(job) + "\n" for *_, job in drawn))
        subprocess.run(
            [options.rscript, Path(__file__).with_suffix(".R"), jobs, answers], check=True
        )
        results = [json.loads(line) for line in answers.read_text().splitlines()]

    compared, differences = Counter(), 0
    for seed, (case, tolerance, new, _), r in zip(seeds, drawn, results, strict=True):
        for name, got, want in comparisons(case, new, r):
            compared[name] += 1
            try:
                agree(got, tolerance, **want)
            except AssertionError as error:
                differences += 1
                print(f"Seed {seed}, {name}: {error}\n    {case.formula.text} {case.options}")
    print(f"{differences} differences in {dict(sorted(compared.items()))}")
    sys.exit(differences > 0)


if __name__ == "__main__":
    main()
