"""Times betahat beside its fastest peer, and prints a Markdown table. See docs/speed.md."""

import argparse
import re
import signal
import sys
from pathlib import Path

import jobs
from runner import HERE, PEERS, Failed, betahat_runners, measure, peer_runners

CACHE = PEERS / "workloads"
LONGEST = 20  # seconds, after which a peer that is also far behind its target is stopped
ENOUGH, QUICKLY = 1.0, 0.15  # seconds of tries, beside peers and beside a baseline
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


def beside_peers(job, folder, runners, enough):
    """betahat's slowest interface against the fastest peer."""
    if job.memory:
        runners["betahat"].stop()
    times = {name: measure(runners, snippet, folder, enough) for name, snippet in job.ours.items()}
    slowest = max(times, key=times.get)
    ours, text = times[slowest], shown(times[slowest])
    if len(times) > 1:
        text += f" ({slowest})"
    if job.memory:
        text += f", peak {runners['betahat'].peak_bytes() / 1e6:.0f} MB"
    if job.seconds:
        return marked(text, ours <= job.seconds), "", "", shown(job.seconds)
    if not job.peers:
        return text, "", "", ""

    found, longest = {}, max(LONGEST, round(2 * job.target * ours))
    for name, snippet in job.peers.items():
        # Only the fastest matters, so one that is surely slower is stopped.
        patience = min([longest, *(4 + 2.5 * taken for taken in found.values())])
        try:
            found[name] = measure(runners, snippet, folder, enough, patience)
        except TimeoutError:
            continue
    if not found:
        return text, *ratio_cells(ours, " or ".join(job.peers), longest, job.target, "> ")
    fastest = min(found, key=found.get)
    return text, *ratio_cells(ours, fastest, found[fastest], job.target)


def beside_baseline(job, folder, runners, baseline):
    """The interface that has lost most against another version, which may be 10% faster."""
    pairs = {}
    for name, snippet in job.ours.items():
        theirs = measure(baseline, snippet, folder, QUICKLY, LONGEST)
        pairs[name] = measure(runners, snippet, folder, QUICKLY), theirs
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
