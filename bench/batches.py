"""Measures pooled batches against their targets. Exits with 1 on a miss.

Embedded:     tools/isolated python3 -B bench/batches.py
On a cluster: tools/with-cluster --no-node python3 bench/batches.py --cluster
"""

import argparse
import http.client
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from batch_objects import POOL, batch, pool, wait_for, wait_for_delivery
from report import WARM_UP_ROUNDS, Target, percentile, positive, verdict
from sandbar_client import API_KEY, PATIENCE, serving

OBJECTS = "/sandbar/v1/objects"


def embedded(size: int, rounds: int) -> list[Target]:
    with (
        tempfile.TemporaryDirectory(prefix="sandbar-bench-") as folder,
        serving(Path(folder, "data"), 0) as server,
    ):

        def call(method: str, path: str, body: str | None = None) -> http.client.HTTPResponse:
            connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)
            connection.request(method, path, body, {"X-API-Key": API_KEY})
            return connection.getresponse()

        def is_full() -> bool:
            return bool(server.get("pool", POOL).get("status", {}).get("available") == size)

        server.cli("apply", "-f", "-", stdin=json.dumps(pool(size)))
        events = call("GET", f"{OBJECTS}/batchsandboxes?watch=true")
        times, writes = [], []
        for number in range(-WARM_UP_ROUNDS, rounds):
            wait_for("the pool to fill", is_full)
            time.sleep(0.5)
            name = f"round{number + WARM_UP_ROUNDS}"
            body = json.dumps(batch(name, size))
            start = time.perf_counter()
            call("POST", OBJECTS, body).read()
            end, created, delivered = wait_for_delivery(events, name, size)
            if number >= 0:
                times.append((end - start) * 1000)
                # The embedded store numbers all its writes in one series.
                first, last = (int(o["metadata"]["resourceVersion"]) for o in (created, delivered))
                writes.append(last - first)
            server.cli("delete", "bsbx", name)

    median = statistics.median(times)
    print(f"A batch of {size}: p50 {median:.2f} ms, p99 {percentile(times, 0.99):.2f} ms")
    return [
        Target(f"Delivery of {size}", median, 50, "ms"),
        Target(f"Writes for a batch of {size}", max(writes), 3, ""),
    ]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cluster", action="store_true", help="measure on the test cluster")
    parser.add_argument("--sizes", type=positive, nargs="+", help="(1000; on a cluster 100 1000)")
    parser.add_argument("--samples", type=positive, default=20, help="of each delivery (20)")
    parser.add_argument("--pools", type=positive, nargs=2, default=[50, 5000], help="(50 5000)")
    parser.add_argument("--events", type=positive, default=2000, help="in each pool (2000)")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
    if options.cluster:
        # What it imports is on the path only under tools/with-cluster.
        from batches_on_cluster import measure

        sizes = options.sizes or [100, 1000]
        targets = measure(sizes, options.samples, options.pools, options.events)
    else:
        targets = [t for size in options.sizes or [1000] for t in embedded(size, options.samples)]
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
