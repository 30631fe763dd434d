"""Measures freezing and checkpoints against their targets. Exits with 1 if one is missed."""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from report import Target, positive, verdict
from sandbar_client import BIN, POOLED, UNPOOLED, Client, Sandbox, serving
from stopwatch import Stopwatch

HOLD_MEMORY = (
    "import os, time; held = os.urandom({} << 20); print('x', flush=True); time.sleep(9999)"
)


class Samples:
    def __init__(self, pause: float) -> None:
        self.pause = pause
        self.taken: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def timing(self, name: str) -> Iterator[float]:
        time.sleep(self.pause)
        start = time.perf_counter()
        yield start
        self.taken[name].append((time.perf_counter() - start) * 1000)

    def __getitem__(self, name: str) -> float:
        return statistics.median(self.taken[name])


def shell(client: Client, sandbox: Sandbox, script: str) -> None:
    client.run(sandbox, ["/bin/bash", "-c", f"{script}; echo"])


def post(client: Client, sandbox: Sandbox, action: str, **body: Any) -> Any:
    reply = client.api(f"POST /sandboxes/{sandbox.id}/{action}", json.dumps(body).encode())
    return json.loads(reply or "{}")


def snapshot(client: Client, sandbox: Sandbox, memory: bool) -> str:
    return str(post(client, sandbox, "snapshots", memory=memory)["snapshotID"])


def freezing(client: Client, samples: Samples, rounds: int) -> list[Target]:
    sandbox = client.create(UNPOOLED)
    for _ in range(rounds):
        with samples.timing("Freeze"):
            post(client, sandbox, "pause")
        with samples.timing("Wake"):
            post(client, sandbox, "connect", timeout=3600)
    client.kill(sandbox)
    return [Target(name, samples[name], 5, "ms") for name in ("Freeze", "Wake")]


def files(client: Client, samples: Samples, rounds: int, folder: Path) -> list[Target]:
    for mebibytes in (0, 10, 100):
        sandbox = client.create(UNPOOLED)
        shell(client, sandbox, f"head -c {mebibytes}M /dev/urandom > data")
        data = os.urandom(mebibytes << 20)
        for _ in range(max(3, rounds // 5)):
            with samples.timing(f"Filesystem checkpoint, {mebibytes} MiB changed"):
                saved = snapshot(client, sandbox, memory=False)
            with (
                samples.timing(f"Write and sync, {mebibytes} MiB"),
                tempfile.TemporaryFile(dir=folder, buffering=0) as file,
            ):
                file.write(data)
                os.fsync(file.fileno())
        client.kill(sandbox)
    for _ in range(rounds):
        for name, template in {"Cold start": UNPOOLED, "Start of a clone": saved}.items():
            with samples.timing(name):
                sandbox = client.create_and_run(template)[0]
            client.kill(sandbox)
    empty, full = (samples[f"Filesystem checkpoint, {size} MiB changed"] for size in (0, 100))
    return [
        Target("Nothing changed, over 100 MiB changed", empty / full, 0.25, "x"),
        Target(
            "A clone, over a cold start",
            samples["Start of a clone"] / samples["Cold start"],
            1.5,
            "x",
        ),
    ]


def memory(
    client: Client, samples: Samples, rounds: int, size: int, criu: Stopwatch
) -> list[Target]:
    sandbox = client.create(UNPOOLED)
    holder = f'python -c "{HOLD_MEMORY.format(size)}"'
    shell(client, sandbox, f"(exec {holder} > held 2>&1 &); until [ -s held ]; do sleep 0.1; done")
    os.sync()
    for _ in range(max(3, rounds // 3)):
        with samples.timing("Memory checkpoint") as start:
            saved = snapshot(client, sandbox, memory=True)
        samples.taken["CRIU's dump"].append(criu.first_run_since(start))
        with samples.timing("Memory restore") as start:
            clone = client.create(saved)
        samples.taken["CRIU's restore"].append(criu.first_run_since(start))
        client.kill(clone)
        with tempfile.TemporaryFile(dir=criu.stand_in.parent, buffering=0) as file:
            file.write(os.urandom(size << 20))
            with samples.timing(f"Sync of {size} MiB, which CRIU leaves out"):
                os.fsync(file.fileno())
    client.kill(sandbox)
    floors = {"Memory checkpoint": "CRIU's dump", "Memory restore": "CRIU's restore"}
    return [
        Target(f"{name}, over CRIU", samples[name] / samples[floor], 1.2, "x")
        for name, floor in floors.items()
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["freeze", "files", "memory"], help="run one part")
    parser.add_argument("--samples", type=positive, default=30, help="of what is quick (30)")
    parser.add_argument("--pause", type=positive, default=200, help="ms before each sample (200)")
    parser.add_argument("--mebibytes", type=positive, default=50, help="held in memory (50)")
    options = parser.parse_args()
    program = shutil.which("criu", path=f"{BIN}:{os.environ['PATH']}")
    if program is None:
        parser.error("there is no criu: run `make build`")
    samples, rounds = Samples(options.pause / 1000), options.samples
    targets: list[Target] = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sandbar-bench-")))
        folder.chmod(0o755)  # CRIU dumps as the pod's owner.
        criu = Stopwatch(program, folder)
        server = stack.enter_context(serving(folder / "data", 0, "--criu", str(criu.stand_in)))
        server.copy_template(POOLED, UNPOOLED)
        os.sync()
        client = Client(server.port)
        if options.only in (None, "freeze"):
            targets += freezing(client, samples, rounds)
        if options.only in (None, "files"):
            targets += files(client, samples, rounds, folder)
        if options.only in (None, "memory"):
            targets += memory(client, samples, rounds, options.mebibytes, criu)
    print(f"{'':<42}{'p50 ms':>8}")
    print(*(f"{name:<42}{samples[name]:>8.2f}" for name in samples.taken), sep="\n")
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
