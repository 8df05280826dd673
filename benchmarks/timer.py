"""Times snippets of Python on a workload.

Each line in is a JSON request: run `code` in `folder`, once and then until `seconds` have passed.
Each line out has the least seconds that it took.
"""

import json
import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse

IMPORTS = {
    "betahat": "import betahat as bh, polars as pl",
    "py": "import pandas as pd, polars as pl, polars_ols, pyfixest, statsmodels.api as sm;"
    "import statsmodels.formula.api as smf, glmnet as glmstar;"
    "from sklearn import linear_model as sk; from sklearn.preprocessing import scale",
    "adelie": "import adelie",
}


def load(names):
    """Adds the workload in the current folder to the names that snippets see."""
    if not (columns := json.loads(Path("columns.json").read_text())):
        return
    with open("cells", "rb") as cells:
        table = {name: np.fromfile(cells, c["type"], c["length"]) for name, c in columns.items()}
    y, xs = table["y"], [name for name in table if name.startswith("x")]
    names |= {"y": y, "folds": np.arange(len(y)) % 10}
    if "starts" in table:
        parts = table["values"], table["indices"], table["starts"]
        names["X"] = sparse.csc_array(parts, (len(y), len(table["starts"]) - 1))
        return
    names |= {"xs": xs, "F": "y ~ " + " + ".join(xs), "X": np.array([table[x] for x in xs]).T}
    names["C"] = np.ascontiguousarray(names["X"])
    if pl := names.get("pl"):
        labels = [pl.format("k{}", name).alias(name) for name in "gh" if name in table]
        frame = pl.DataFrame(table, nan_to_null=True).cast({pl.Int32: pl.Int64})
        names["d"] = frame.with_columns(labels)
        names["p"] = names["d"].to_pandas()


def main():
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    modules, folder = {"np": np}, None
    exec(IMPORTS[sys.argv[1]], modules)
    for request in map(json.loads, sys.stdin):
        if request["folder"] != folder:
            os.chdir(folder := request["folder"])
            load(names := modules.copy())
        code, times = compile(request["code"], "snippet", "exec"), []
        while not times or sum(times) < request["seconds"]:
            start = time.perf_counter()
            exec(code, names)
            times.append(time.perf_counter() - start)
        print(min(times), file=answers)


main()
