"""Measures what egress rules add to a create from a pool. Exits with 1 if that is over 1 ms.

A create without rules is the floor: it does nothing for egress, since a pool's pods have their way
out already. Run it as `tools/isolated python3 bench/egress.py`.
"""

import argparse
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

from report import Target, percentile, positive, verdict
from sandbar_client import POOL, POOLED, Client, serving
from turns import by_turns

FLOOR = "No rules"
ALLOWED = [f"203.0.113.{2 * n}" for n in range(25)] + [f"*.site{n}.test" for n in range(25)]
WAYS: dict[str, dict[str, Any]] = {
    FLOOR: {},
    "No internet": {"allow_internet_access": False},
    "25 addresses and 25 domains": {"network": {"allowOut": ALLOWED, "denyOut": ["0.0.0.0/0"]}},
}


def create_times(client: Client, rounds: int, pause: float) -> dict[str, list[float]]:
    def create(fields: dict[str, Any]) -> float:
        start = time.perf_counter()
        sandbox = client.create(POOLED, **fields)
        milliseconds = (time.perf_counter() - start) * 1000
        client.kill(sandbox)
        return milliseconds

    ways = {name: partial(create, fields) for name, fields in WAYS.items()}
    return by_turns(ways, rounds, partial(time.sleep, pause))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=positive, default=50, help="of each create (50)")
    parser.add_argument("--pause", type=positive, default=200, help="ms before each sample (200)")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="sandbar-bench-") as folder,
        serving(Path(folder, "data"), POOL) as server,
    ):
        server.wait_for_pods(POOL)
        samples = create_times(Client(server.port), options.samples, options.pause / 1000)

    print(f"{f'A warm create, {options.samples} samples':<42}{'p50 ms':>8}{'p99 ms':>10}")
    for name, taken in samples.items():
        print(f"{name:<42}{statistics.median(taken):>8.2f}{percentile(taken, 0.99):>10.2f}")
    floor = statistics.median(samples.pop(FLOOR))
    targets = [
        Target(f"{name}, over none", max(0, statistics.median(taken) - floor), 1, "ms")
        for name, taken in samples.items()
    ]
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
