"""Times each job beside its peer, in one run: python benchmarks/run.py [word ...]

Both sides run once untimed, which leaves compilation out, and then take turns. Each figure is a
median. Words pick the jobs whose names contain one of them.
"""

import statistics
import sys
import time
from itertools import chain

import analysis
import assignment
import fit_and_assign
import mlrate
import randomization
import scoring

ROUNDS = 5
SLOW_PEER_SECONDS = 10  # A peer this slow is timed once, and its first run counts.


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(words):
    print("| job | peer | peer, s | ours, s | times as fast | target |\n|---|---|---|---|---|---|")
    modules = scoring, assignment, analysis, randomization, fit_and_assign, mlrate
    for job, peer_name, peer, ours, target in chain.from_iterable(m.jobs() for m in modules):
        if words and not any(word in job for word in words):
            continue
        first, _ = seconds(peer), seconds(ours)
        slow = first > SLOW_PEER_SECONDS
        rounds = [(first if slow else seconds(peer), seconds(ours)) for _ in range(ROUNDS)]
        theirs, own = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"| {job} | {peer_name} | {theirs:.3g} | {own:.3g} | "
            f"{theirs / own:.1f} | {target or ''} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
