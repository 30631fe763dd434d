"""Measures Sandbar against its targets for speed and memory. Exits with 1 if one is missed."""

import argparse
import contextlib
import os
import platform
import random
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from baselines import COMMAND, Baselines, expect_x
from report import WARM_UP_ROUNDS, Target, mebibytes, percentile, positive, verdict
from sandbar_client import Client, Sandbox, Server, serving

POOL = 4
POOLED, UNPOOLED = "base", "no-pool"
SETTLE_SECONDS = 5
IDLE_SECONDS = 10
GIB = 1 << 30


def create_and_run(client: Client, template: str) -> tuple[Sandbox, float]:
    """Also gives the seconds from the create request to the command's first output."""
    start = time.perf_counter()
    sandbox = client.create(template)
    first_output, output = client.run(sandbox, COMMAND)
    expect_x("Sandbar", output)
    return sandbox, first_output - start


def start_times(client: Client, baselines: Baselines, rounds: int, pause: float) -> list[Target]:
    def sandbar(template: str) -> float:
        sandbox, elapsed = create_and_run(client, template)
        client.kill(sandbox)
        return elapsed

    ways: dict[str, Callable[[], float]] = {
        "Kernel floor": baselines.kernel_floor,
        "runc run": baselines.runc,
        "Sandbar, from a pool": lambda: sandbar(POOLED),
        "Sandbar, no pool": lambda: sandbar(UNPOOLED),
    }
    samples: dict[str, list[float]] = {name: [] for name in ways}
    # Shuffled, so that no way always follows the same one's clean-up.
    order = random.Random(1)
    for number in range(-WARM_UP_ROUNDS, rounds):
        for name in order.sample(list(ways), len(ways)):
            time.sleep(pause)
            milliseconds = ways[name]() * 1000
            if number >= 0:
                samples[name].append(milliseconds)

    print(f"{f'To first output, {rounds} samples':<42}{'p50 ms':>8}{'p99 ms':>10}")
    for name, taken in samples.items():
        print(f"{name:<42}{statistics.median(taken):>8.2f}{percentile(taken, 0.99):>10.2f}")
    floor, runc, pooled, unpooled = map(statistics.median, samples.values())
    return [
        Target("From a pool, over the floor", pooled / floor, 1.5, "x"),
        Target("No pool, over runc", unpooled / runc, 0.5, "x"),
    ]


def available_memory() -> float:
    time.sleep(SETTLE_SECONDS)
    # MemAvailable leaves out the free pages that each CPU keeps, which can be hundreds of MiB.
    kept = sum(map(int, re.findall(r"\bcount:\s+(\d+)", Path("/proc/zoneinfo").read_text())))
    listed = mebibytes(Path("/proc/meminfo").read_text(), "MemAvailable")
    return listed + kept * os.sysconf("SC_PAGE_SIZE") / (1 << 20)


def agents() -> set[Path]:
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "comm").read_text() == "sandbar-agent\n":
                found.add(process)
    return found


def cpu_share(processes: set[Path]) -> float:
    """The percentage of one core that they use in the next few seconds."""

    def nanoseconds() -> int:
        threads = [thread for process in processes for thread in process.glob("task/*/schedstat")]
        return sum(int(thread.read_text().split()[0]) for thread in threads)

    before = nanoseconds()
    time.sleep(IDLE_SECONDS)
    return (nanoseconds() - before) / IDLE_SECONDS / 1e7


def idle_memory(server: Server, client: Client, count: int) -> list[Target]:
    before, earlier = available_memory(), agents()
    sandboxes = [create_and_run(client, UNPOOLED)[0] for _ in range(count)]
    during = available_memory()
    time.sleep(SETTLE_SECONDS)
    cpu = cpu_share(agents() - earlier | {Path(f"/proc/{server.pid}")})
    for sandbox in sandboxes:
        client.kill(sandbox)
    server.wait_for_pods(POOL)
    taken, returned = (before - during) / count, (available_memory() - during) / count
    print(f"{'Memory per sandbox, taken and returned':<42}{taken:>8.2f}{returned:>10.2f} MiB")
    return [
        Target(f"Memory per idle sandbox, of {count}", max(taken, returned), 2, "MiB"),
        Target("CPU when idle, scaled to 5,000 sandboxes", cpu * 5000 / count, 1, "%"),
    ]


def transfer_memory(server: Server, client: Client) -> list[Target]:
    sandbox = client.create(UNPOOLED)
    process = Path(f"/proc/{server.pid}")

    def statuses() -> dict[str, str]:
        _, agent = client.run(sandbox, ["/bin/sh", "-c", "cat /proc/$PPID/status"])
        return {"server": (process / "status").read_text(), "agent": agent}

    def download() -> None:
        if (size := client.download(sandbox, "big")) != GIB:
            raise RuntimeError(f"the download had {size} bytes")

    transfers = {"upload": lambda: client.upload(sandbox, "big", GIB), "download": download}
    targets = []
    for name, transfer in transfers.items():
        (process / "clear_refs").write_text("5")  # Forgets the server's earlier peak.
        before = statuses()
        start = time.perf_counter()
        transfer()
        print(f"{f'1 GiB {name}':<42}{1024 / (time.perf_counter() - start):>8.0f} MiB/s")
        for who, after in statuses().items():
            rise = max(0, mebibytes(after, "VmHWM") - mebibytes(before[who], "VmRSS"))
            targets.append(Target(f"Peak rise of the {who}, 1 GiB {name}", rise, 32, "MiB"))
    client.kill(sandbox)
    return targets


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--only", choices=["start", "idle", "transfer"], help="run one part")
    parser.add_argument("--samples", type=positive, default=100, help="of each start (100)")
    parser.add_argument("--pause", type=positive, default=200, help="ms before each sample (200)")
    parser.add_argument("--sandboxes", type=positive, default=200, help="idle at once (200)")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    print(f"{os.cpu_count()} cores, Linux {platform.release()}, load {os.getloadavg()[0]:.1f}\n")
    targets: list[Target] = []
    with (
        tempfile.TemporaryDirectory(prefix="sandbar-bench-") as folder,
        serving(Path(folder, "data"), POOL) as server,
    ):
        server.copy_template(POOLED, UNPOOLED)
        server.wait_for_pods(POOL)
        os.sync()  # Or the imported image would be written out under the first samples.
        client = Client(server.port)
        if options.only in (None, "start"):
            baselines = Baselines(server.data_dir, Path(folder, "baselines"))
            targets += start_times(client, baselines, options.samples, options.pause / 1000)
        if options.only in (None, "idle"):
            targets += idle_memory(server, client, options.sandboxes)
        if options.only in (None, "transfer"):
            targets += transfer_memory(server, client)
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
