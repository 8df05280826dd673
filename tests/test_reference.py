"""Every case in `reference/` agrees with R."""

import json
import math
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import betahat as bh

FOLDER = Path(__file__).parent / "reference"
CASES = [case for path in sorted(FOLDER.glob("*.json")) for case in json.loads(path.read_text())]
# These answers may hold more rows than R's, or the same rows in another order.
MATCH_ROWS_BY = {"check": ["assumption"], "slopes": ["term"], "step": ["term"]}


def fit_case(case, data):
    if case["call"] != "mle":
        return getattr(bh, case["call"])(case["formula"], data, **case["options"])
    x, y = (data[case["options"][name]].to_numpy() for name in "xy")
    constant = sum(math.lgamma(count + 1) for count in y)
    return bh.mle(
        lambda a, b: np.sum(np.exp(a + b * x) - y * (a + b * x)) + constant, {"a": 0.0, "b": 0.0}
    )


def answer(case, fit, data, question, options):
    if question == "default_grid":
        path = fit_case(
            case | {"options": case["options"] | {"lambdas": None, "folds": None}}, data
        )
        return pl.DataFrame({"lambda": path.lambdas})
    if question == "vcov":
        return pl.DataFrame({"cell": fit.vcov.ravel()})
    if question in ("differences", "contrast"):
        return getattr(bh.means(fit, options["by"]), question)(**options["options"])
    if question == "lm_by":
        return bh.lm_by(case["formula"], data, **options).tidy()
    if question == "delta_method":
        return bh.delta_method(fit, options["expression"]).tidy()
    if question == "forecast":
        return bh.forecast(fit, **options).tidy().cast({pl.Date: pl.String})
    if question in ("tidy", "glance", "augment", "predict"):
        return getattr(fit, question)(**options)
    if question == "cv":
        return fit.cv
    if question == "lambdas":
        return pl.DataFrame({"lambda_min": [fit.lambda_min], "lambda_1se": [fit.lambda_1se]})
    if question == "hypothesis":
        return bh.hypothesis(fit, *options["restrictions"]).tidy()
    if "against" in options:
        return bh.anova(fit, bh.lm(options["against"], data)).tidy()
    return getattr(bh, question)(fit, **options).tidy()


def differences(got, expected):
    table, tolerance = expected["table"], expected["tolerance"]
    if keys := expected.get("match") or MATCH_ROWS_BY.get(expected["ask"]):
        ours, theirs = got.select(keys).rows(), list(zip(*(table[key] for key in keys)))
        if expected["ask"] in ("step", "tidy", "means", "differences") and len(ours) != len(theirs):
            yield f"has {ours}, R has {theirs}"
        got = got[[ours.index(row) for row in theirs]]
    for name, wanted in table.items():
        values = got[name].to_list()
        if len(values) != len(wanted):
            yield f"{name}: {len(values)} rows, R has {len(wanted)}"
            continue
        sizes = [abs(w) for w in wanted if isinstance(w, (int, float))]
        floor = 0 if name == "p_value" else 1e-3 * max(sizes, default=0)
        for row, (value, want) in enumerate(zip(values, wanted)):
            if value is None or not isinstance(want, (int, float)):
                same = value == want
            else:  # a small p-value magnifies its statistic's error by about 2 ln p
                gain = max(1, -2 * math.log(want)) if name == "p_value" and want > 0 else 1
                same = abs(value - want) <= tolerance * gain * max(abs(want), floor) + 1e-300
            if not same:
                yield f"{name}[{row}]: {value}, R has {want}"
                break


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['call']} {case['formula']}")
def test_agrees_with_r(case):
    data = pl.read_csv(FOLDER / "data" / case["data"], infer_schema_length=None)
    fit = fit_case(case, data)
    for expected in case["expect"]:
        got = answer(case, fit, data, expected["ask"], expected["options"])
        assert list(differences(got, expected)) == [], expected["ask"]
