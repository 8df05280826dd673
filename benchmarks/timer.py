"""Times snippets of Python on a workload. One JSON job a line in; "ready", then seconds, out."""

import json
import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np

IMPORTS = {
    "betahat": "import betahat as bh, pandas as pd, polars as pl",
    "py": "import pandas as pd, polars as pl, polars_ols, pyfixest, statsmodels.api as sm;"
    "import statsmodels.formula.api as smf, statsmodels.stats.api as sms, glmnet as glmstar;"
    "from sklearn import linear_model as sk; from sklearn.preprocessing import scale",
    "adelie": "import adelie",
}


def load(folder, names):
    columns = json.loads((folder / "columns.json").read_text())
    cells = np.fromfile(folder / "cells").reshape(len(columns), -1)
    table = dict(zip(columns, cells))
    xs = [name for name in columns if name.startswith("x")]
    names |= {"xs": xs, "F": "y ~ " + " + ".join(xs), "y": cells[0], "X": cells[1 : 1 + len(xs)].T}
    names |= {"C": np.ascontiguousarray(names["X"]), "folder": folder}
    if "pl" in names:
        pl = names["pl"]
        labels = [pl.format("k{}", pl.col(c).cast(int)).alias(c) for c in "gh" if c in table]
        names["d"] = pl.DataFrame(table, nan_to_null=True).with_columns(labels)
        names["p"] = names["d"].to_pandas()


def best(code, names):
    """The least time of at least two runs, and of as many as fit in 0.7 s."""
    times = []
    while sum(times) < 0.7 or (len(times) < 3 and sum(times) < 2.5) or len(times) < 2:
        start = time.perf_counter()
        exec(code, names)
        times.append(time.perf_counter() - start)
        if times[0] > 10:
            break
    return min(times)


def main():
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    names, loaded = {"np": np}, None
    exec(IMPORTS[sys.argv[1]], names)
    for line in sys.stdin:
        job = json.loads(line)
        if job["folder"] != loaded:
            load(Path(loaded := job["folder"]), names)
        exec(job["setup"], names)
        print("ready", file=answers)
        print(best(compile(job["code"], "job", "exec"), names), file=answers)


main()
