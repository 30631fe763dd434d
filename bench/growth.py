"""Measures how cost grows with the input. Exits with 1 if ten times as much costs over 15 times.

Cost is CPU time: the server's, or the agent's where that does the work. Each size is ten times the
one before, from a usual one up to the limit. Run it as `tools/isolated python3 bench/growth.py`.
"""

import argparse
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from growth_cases import CASES, Case, Site
from report import Target, positive, verdict
from sandbar_client import Client, serving

QUIET_SECONDS = 0.1


def cpu_milliseconds(pid: int) -> float:
    """Of all its threads, and once it has finished what it was doing."""
    clock = ~pid << 3 | 2  # As clock_getcpuclockid(3) gives it.
    used = time.clock_gettime(clock)
    for _ in range(600):
        time.sleep(QUIET_SECONDS)
        before, used = used, time.clock_gettime(clock)
        if used - before < QUIET_SECONDS / 500:
            break
    return used * 1000


def costs_of(case: Case, data_dir: Path, rounds: int) -> list[float]:
    """The least of each size's rounds, since other work on the machine only ever adds."""
    for file in data_dir.glob("store.db*"):  # Only the images are kept from the case before.
        file.unlink()
    with serving(data_dir, 0) as server:
        site = Site(server, Client(server.port))
        costs = []
        for size in case.sizes:
            act = case.prepare(site, size)
            act()
            samples = []
            for _ in range(rounds):
                before = cpu_milliseconds(site.worker)
                act()
                samples.append(cpu_milliseconds(site.worker) - before)
            costs.append(min(samples))
        return costs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=5, help="at each size (5)")
    parser.add_argument("only", nargs="?", default="", help="the cases whose names hold this")
    options = parser.parse_args()
    targets = []
    with tempfile.TemporaryDirectory(prefix="sandbar-bench-") as folder:
        for case in (case for case in CASES if options.only in case.name):
            costs = costs_of(case, Path(folder, "data"), options.rounds)
            cells = [f"{n:>7}:{cost:>8.2f} ms" for n, cost in zip(case.sizes, costs, strict=True)]
            print(f"{case.name:<42}", *cells, flush=True)
            steepest = max(after / before for before, after in pairwise(costs))
            targets.append(Target(case.name, steepest, 15, "x"))
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
