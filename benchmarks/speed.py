"""Times betahat beside its fastest peer, and prints a Markdown table. See docs/speed.md."""

import argparse
import math
import re
import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import jobs
from runner import HERE, PEERS, Failed, betahat_runners, measure, peer_runners

CACHE = PEERS / "workloads"
LONGEST = 20  # seconds, after which a peer that is also far behind its target is stopped
SHORT = 2  # seconds
ENOUGH, QUICKLY = 0.6, 0.15  # seconds of tries, beside peers and beside a baseline
HEADER = [
    "| Job | Rows × predictors | betahat | Compared with | Times as fast | Target |",
    "|---|---|---|---|--:|--:|",
]


def shown(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def marked(text, met):
    return text if met else f"**{text}, missed**"


def ratio_cells(ours, peer, theirs, target, bound=""):
    ratio = f"{bound}{float(f'{theirs / ours:.3g}'):,g}"
    met = theirs / ours >= target
    return f"{peer}, {bound}{shown(theirs)}", marked(ratio, met), f"{round(target, 2):g}"


def peer_times(snippets, least, longest):
    """Without those that were stopped. Only the fastest matters, so the time allowed falls as
    quick ones are found."""
    found = {}
    for name, snippet in snippets.items():
        with suppress(TimeoutError):
            found[name] = least(snippet, min([longest, *(4 + 2.5 * t for t in found.values())]))
    return found


def beside_peers(job, folder, runners, enough):
    """betahat's slowest interface against the fastest peer."""
    least = partial(measure, runners, folder, enough)
    if job.memory:
        runners["betahat"].stop()
    times = {name: least(snippet) for name, snippet in job.ours.items()}
    peak = f", peak {runners['betahat'].peak_bytes() / 1e6:.0f} MB" if job.memory else ""
    longest = max(LONGEST, round(2 * job.target * max(times.values())))
    found = peer_times(job.peers, least, longest)
    fastest = min(found, key=found.get, default=None)

    # A shared machine slows down for seconds at a time, so short runs get a second turn.
    times = {name: min(t, least(job.ours[name])) if t < SHORT else t for name, t in times.items()}
    if fastest and found[fastest] < SHORT:
        found[fastest] = min(found[fastest], least(job.peers[fastest]))

    slowest = max(times, key=times.get)
    ours = times[slowest]
    text = shown(ours) + (f" ({slowest})" if len(times) > 1 else "") + peak
    if job.seconds:
        return marked(text, ours <= job.seconds), "", "", shown(job.seconds)
    if not job.peers:
        return text, "", "", ""
    if not fastest:
        return text, *ratio_cells(ours, " or ".join(job.peers), longest, job.target, "> ")
    return text, *ratio_cells(ours, fastest, found[fastest], job.target)


def beside_baseline(job, folder, runners, baseline):
    """The interface that has lost most against another version, which may be 10% faster."""
    pairs = {}
    for name, snippet in job.ours.items():
        ours = theirs = math.inf
        for _ in range(3):  # only a miss is tried again
            theirs = min(theirs, measure(baseline, folder, QUICKLY, snippet, LONGEST))
            ours = min(ours, measure(runners, folder, QUICKLY, snippet))
            if ours <= 1.1 * theirs:
                break
        pairs[name] = ours, theirs
    worst = max(pairs, key=lambda name: pairs[name][0] / pairs[name][1])
    ours, theirs = pairs[worst]
    return f"{shown(ours)} ({worst})", *ratio_cells(ours, "baseline", theirs, 1 / 1.1)


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", help='time only the rows whose "job | size" matches this expression')
    add("--main", action="store_true", help="the rows of docs/speed.md, with their closest peers")
    add("--output", type=Path, help="keep the table here; without a pattern, time what it lacks")
    add("--baseline", type=Path, help="compare with the betahat in this src folder, not with peers")
    add("--small", action="store_true", help="shrink the workloads, to try the snippets")
    add("--prepare", action="store_true", help="only write the workloads")
    return parser.parse_args()


def kept_rows(path):
    lines = path.read_text().splitlines()[len(HEADER) :] if path and path.exists() else []
    return {" | ".join(line[2:].split(" | ")[:2]): line for line in lines}


def run(options, runners, baseline):
    """Returns whether every row could be timed."""
    table = jobs.main_jobs() if options.main else jobs.all_jobs()
    if options.small:
        table = [job._replace(workload=job.workload.small()) for job in table]
    table, rows, complete = {job.title: job for job in table}, kept_rows(options.output), True
    print(*HEADER, sep="\n", flush=True)
    for title, job in table.items():
        if not (re.search(options.pattern, title) if options.pattern else title not in rows):
            continue
        folder = job.workload.write(CACHE, csv="data.csv" in str(job.ours))
        if options.prepare:
            continue
        try:
            if baseline:
                cells = beside_baseline(job, folder, runners, baseline)
            else:
                cells = beside_peers(job, folder, runners, 0 if options.small else ENOUGH)
        except (Failed, TimeoutError) as error:  # the other rows are still worth having
            print(f"{title}: {type(error).__name__}\n{error}", file=sys.stderr)
            complete = False
            continue
        rows[title] = f"| {' | '.join([title, *cells])} |"
        print(rows[title], flush=True)
        if options.output:
            in_order = dict.fromkeys(title for title in table if title in rows) | rows
            options.output.write_text("\n".join([*HEADER, *in_order.values(), ""]))
    return complete


def main():
    options = arguments()
    runners = betahat_runners(HERE.parent / "src") | peer_runners()
    baseline = betahat_runners(options.baseline.resolve()) if options.baseline else {}
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the runners are stopped
    try:
        sys.exit(0 if run(options, runners, baseline) else 1)
    finally:
        for runner in [*runners.values(), *baseline.values()]:
            runner.stop()


if __name__ == "__main__":
    main()
