"""Each limit is refused, with its cause, in a process with 2 GB. Printing works on any stream."""

import json
import os
import resource
import subprocess
import sys

import pytest

CASES = {
    "characters; the limit": "y ~ " + "x1 + " * 50_000 + "x1",
    "nests more than 50 deep": "y ~ " + "(" * 5000 + "x1" + ")" * 5000,
    "expands to more than": "y ~ " + " * ".join(f"x{j}" for j in range(40)),
    "Cross fewer variables": "y ~ .^30",
    "more than 10,000 levels": "y ~ id",
    "more than 200,000 columns": "y ~ factor(a):factor(b)",
    "the limit is 10,000": "y ~ factor(a) * poly(x1, 4)",
    "GB of memory": "y ~ factor(a) + factor(b)",
    "Use vcov 'CR1'": "y ~ x1 + factor(c)",
}
SCRIPT = """
import json, sys, numpy as np, polars as pl, betahat as bh
rows = np.arange(100_000)
data = pl.DataFrame({f"x{j}": np.sin(rows + j) for j in range(40)})
data = data.with_columns(y=rows * 0.5, a=rows % 3001, b=rows % 2999, c=rows % 900)
data = data.with_columns(id=pl.format("n{}", pl.int_range(pl.len())))
for formula in json.load(sys.stdin):
    try:
        bh.lm(formula, data, cluster="a")
    except bh.BetahatError as error:
        print(json.dumps(str(error)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_limits():
    lines = subprocess.check_output(
        [sys.executable, "-c", SCRIPT],
        input=json.dumps(list(CASES.values())),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30)),
        text=True,
    )
    for wanted, line in zip(CASES, lines.splitlines(), strict=True):
        assert wanted in line


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_printing_to_a_stream_that_lacks_some_characters(encoding):
    script = (
        "import betahat as bh; fit = bh.lm('mpg ~ wt', bh.dataset('mtcars'));"
        "print(fit, bh.explain(fit), bh.working(fit), bh.describe({'β': [1, 2, 4]}))"
    )
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    assert b"37.2" in subprocess.check_output([sys.executable, "-c", script], env=environment)
