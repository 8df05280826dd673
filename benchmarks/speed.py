"""Prints betahat beside its fastest peer, as a Markdown table of ratios from one run.

usage: python benchmarks/speed.py [PATTERN]   (a regular expression for "job, shape")
"""

import json
import os
import re
import select
import subprocess
import sys
import tempfile
import time
from itertools import groupby
from pathlib import Path

import jobs
import workloads

import betahat

HERE = Path(__file__).resolve().parent
PEERS = Path(os.environ.get("PEERS", Path.home() / ".cache/betahat-peers"))
MTCARS = Path(betahat.__file__).parent / "data/bundled/mtcars.csv"
LONGEST = 25  # seconds, after which a peer is stopped and the ratio is a lower bound
PATH = os.pathsep.join(map(str, [PEERS / "py/bin", PEERS / "r/bin", Path(sys.executable).parent]))
ENVIRONMENT = os.environ | {"PATH": f"{PATH}{os.pathsep}{os.environ['PATH']}"}
TIMERS = {
    "betahat": [sys.executable, HERE / "timer.py", "betahat"],
    "py": [PEERS / "py/bin/python", HERE / "timer.py", "py"],
    "adelie": [PEERS / "adelie/bin/python", HERE / "timer.py", "adelie"],
    "r": [PEERS / "r/bin/Rscript", HERE / "timer.R"],
}
running = {}


def process(command, folder, **variables):
    """The seconds that a shell command takes."""
    start, environment = time.perf_counter(), ENVIRONMENT | variables
    if subprocess.run(
        command, shell=True, cwd=folder, env=environment, capture_output=True
    ).returncode:
        raise RuntimeError(f"failed: {command}")
    return time.perf_counter() - start


def seconds(snippet, folder, patience):
    """None if it was stopped."""
    where, _, code = snippet.replace("MTCARS", str(MTCARS)).partition(": ")
    if where == "shell":
        first = process(code, folder)
        return min([first, *(process(code, folder) for _ in range(4 if first < 1 else first < 9))])
    if where not in running:
        pipe = subprocess.PIPE
        running[where] = subprocess.Popen(TIMERS[where], 0, None, pipe, pipe, subprocess.DEVNULL)
    timer, (setup, _, code) = running[where], code.rpartition(";;")
    job = {"folder": str(folder), "setup": setup.strip(), "code": code.strip()}
    timer.stdin.write(json.dumps(job).encode() + b"\n")
    timer.stdout.readline()
    if not select.select([timer.stdout], [], [], patience)[0]:
        running.pop(where).kill()
        return None
    if not (answer := timer.stdout.readline()):
        del running[where]
        raise RuntimeError(f"failed: {snippet}")
    time.sleep(0.15)  # its idle threads spin for a while
    return float(answer)


def shown(value):
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def row(name, shape, ours, peer="none", theirs=None, target=2, bound=""):
    ratio = "" if theirs is None else f"{bound}{float(f'{theirs / ours[0]:.3g}'):,g}"
    if theirs is not None:
        peer = f"{peer}, {bound}{shown(theirs)}"
        ratio = ratio if theirs / ours[0] >= target else f"**{ratio}, missed**"
    cells = name, shape, shown(ours[0]) + ours[1], peer, ratio, f"{target:g}" * bool(ratio)
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compare(job, folder):
    ours = {name: seconds(snippet, folder, 600) for name, snippet in job.ours.items()}
    slowest = max(ours, key=ours.get)
    measured = ours[slowest], f" ({slowest})" * (len(ours) > 1)
    found = {}
    for name, snippet in job.peers.items():
        # Only the fastest matters, so one that is surely slower is stopped.
        patience = min(LONGEST, 4 + 2.5 * min(found.values(), default=LONGEST))
        if (taken := seconds(snippet, folder, patience)) is not None:
            found[name] = taken
    if found or not job.peers:
        best = min(found.items(), key=lambda item: item[1], default=())
        row(job.name, job.shape, measured, *best, target=job.target)
    else:
        row(job.name, job.shape, measured, " or ".join(job.peers), LONGEST, job.target, "> ")


def python(code, folder, times):
    """The least seconds of code in a process of its own, after imports, and its peak memory."""
    script = (
        "import time, polars as pl; from betahat import lm; start = time.perf_counter()\n"
        f"{code}\n"
        "print(time.perf_counter() - start, open('/proc/self/status').read().split('VmHWM:')[1])"
    )
    runs = (
        subprocess.check_output([sys.executable, "-c", script], cwd=folder) for _ in range(times)
    )
    taken, peak = min(tuple(map(float, output.split()[:2])) for output in runs)
    return taken, f", peak {peak * 1024 / 1e6:.0f} MB"


def streaming(folder):
    table = "pl.scan_parquet('*.parquet')"
    for rows in (5_000_000, 50_000_000):
        workloads.write_parquet(shape := workloads.Shape(rows, 20), folder)
        theirs, _ = python(f"{table}.sum().collect(engine='streaming')", folder, 3)
        ours = python(f"lm('y ~ .', {table}).tidy()", folder, 3)
        row("lm, streamed Parquet", shape, ours, "Polars' scan and sum", theirs, 0.667)
    python("pl.scan_parquet('00[0-7].parquet').sink_csv('a.csv', float_precision=6)", folder, 1)
    ours, shape = python("lm('y ~ .', 'a.csv').tidy()", folder, 2), shape._replace(rows=8_000_000)
    for peer, script in jobs.BIGLM.items():
        row("lm, streamed CSV", shape, ours, peer, seconds(script, folder, None), 5)


def compiling(folder):
    for run in ("first process, which compiles", "second process"):
        taken = process(
            "betahat lasso mtcars 'mpg ~ . - model'", folder, NUMBA_CACHE_DIR=str(folder)
        )
        row(f"betahat lasso, {run}", "32 × 10", (taken, ""))


def main(pattern=""):
    print("| Job | Rows × predictors | betahat | Fastest peer | Times as fast | Target |")
    print("|---|---|---|---|--:|--:|")
    chosen = (job for job in jobs.all_jobs() if re.search(pattern, f"{job.name}, {job.shape}"))
    for shape, group in groupby(chosen, lambda job: job.shape):
        with tempfile.TemporaryDirectory() as name:
            group = list(group)
            workloads.write(shape, Path(name), any("data.csv" in str(job.ours) for job in group))
            for job in group:
                try:
                    compare(job, Path(name))
                except RuntimeError as error:  # the other rows are still worth having
                    print(error, file=sys.stderr)
    while running:
        running.popitem()[1].kill()
    for part in (compiling, streaming):
        if re.search(pattern, part.__name__):
            with tempfile.TemporaryDirectory() as name:
                part(Path(name))


if __name__ == "__main__":
    main(*sys.argv[1:])
