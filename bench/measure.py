"""Measures Sandbar on one machine, beside its baselines. Exits with 1 if a target is missed."""

import argparse
import os
import platform
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import density
import starts
import traffic
from baselines import Baselines
from report import Target, positive, verdict
from sandbar_client import POOL, POOLED, UNPOOLED, serving

PARTS = ["start", "sdk", "burst", "sustained", "agent", "transfer", "gateway", "idle"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS, help="parts to run")
    parser.add_argument("--samples", type=positive, default=100, help="of each single act (100)")
    parser.add_argument("--pause", type=positive, default=200, help="ms before such a one (200)")
    parser.add_argument("--burst", type=positive, default=100, help="sandboxes at once (100)")
    parser.add_argument("--rounds", type=positive, default=5, help="of a burst or a load (5)")
    parser.add_argument("--seconds", type=positive, default=60, help="of sustained work (60)")
    parser.add_argument("--sandboxes", type=positive, default=5000, help="idle at once (5000)")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    print(f"{os.cpu_count()} cores, Linux {platform.release()}, load {os.getloadavg()[0]:.1f}")
    with (
        tempfile.TemporaryDirectory(prefix="sandbar-bench-") as folder,
        serving(Path(folder, "data"), POOL) as server,
    ):
        server.copy_template(POOLED, UNPOOLED)
        server.wait_for_pods(POOL)
        os.sync()  # Or the imported image would be written out under the first samples.
        baselines = Baselines(server.data_dir, Path(folder, "baselines"))
        samples, pause = options.samples, options.pause / 1000
        parts: dict[str, Callable[[], list[Target]]] = {
            "start": lambda: starts.single(server, baselines, samples, pause),
            "sdk": lambda: starts.through_sdk(server, samples, pause),
            "burst": lambda: starts.burst(server, baselines, options.burst, options.rounds),
            "sustained": lambda: starts.sustained(server, baselines, options.seconds),
            "agent": lambda: traffic.agent(server, samples, pause),
            "transfer": lambda: traffic.transfer_memory(server),
            "gateway": lambda: traffic.gateway(server, Path(folder), options.rounds),
            # Last, since it leaves its sandboxes.
            "idle": lambda: density.measure(
                server, baselines, options.sandboxes, samples // 2 + 1, pause
            ),
        }
        return verdict([t for name in PARTS if name in options.only for t in parts[name]()])


if __name__ == "__main__":
    sys.exit(main())
