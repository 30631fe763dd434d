"""Measures freezing and checkpoints against their targets. Exits with 1 if one is missed."""

import argparse
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from measure import POOLED, UNPOOLED, Target, create_and_run, positive
from sandbar_client import BIN, Client, Sandbox, Server, serving

HOLD_MEMORY = (
    "import os, time; held = os.urandom({} << 20); print('x', flush=True); time.sleep(9999)"
)


class Samples:
    def __init__(self, pause: float) -> None:
        self.pause = pause
        self.taken: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        time.sleep(self.pause)
        start = time.perf_counter()
        yield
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
                sandbox = create_and_run(client, template)[0]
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


class BareCriu:
    """CRIU alone on a sandbox. What it restores has no network, disk, cgroups or ids of its own."""

    def __init__(self, home: Path, folder: Path) -> None:
        self.program = shutil.which("criu", path=f"{BIN}:{os.environ['PATH']}") or "criu"
        self.record = json.loads(next(home.glob("*.run")).read_text().splitlines()[0])
        self.images, self.root, self.stand_ins = (folder / x for x in ("images", "root", "mounts"))
        process = Path(f"/proc/{self.record['pid']}")
        table = [line.split() for line in (process / "mountinfo").read_text().splitlines()]
        self.points = [row[4] for row in table if row[4] != "/" and row[-3] != "proc"]
        self.root.mkdir()
        self.stand_ins.mkdir()
        # As Sandbar gives it one, to remember what it has found out about the kernel.
        subprocess.run(["mount", "-t", "tmpfs", "scratch", "/run"], check=True)
        subprocess.run(
            ["mount", "-t", "tmpfs", "-o", "mode=755", "own", self.stand_ins], check=True
        )
        subprocess.run(["cp", "-ax", f"{process}/root/.", self.root], check=True)
        subprocess.run(["mount", "--bind", self.root, self.root], check=True)
        subprocess.run(["cp", "-ax", f"{process}/root/dev", self.stand_ins], check=True)
        for point in self.points:
            stand_in = Path(f"{self.stand_ins}{point}")
            stand_in.parent.mkdir(parents=True, exist_ok=True)
            stand_in.mkdir(exist_ok=True) if Path(
                f"{process}/root{point}"
            ).is_dir() else stand_in.touch()

    def close(self) -> None:
        subprocess.run(["umount", "--lazy", self.root, self.stand_ins, "/run"], check=True)

    def run(self, prefix: list[str], verb: str, *flags: str) -> None:
        shared = ["-D", str(self.images), "--tcp-close", "--empty-ns", "net"]
        shared += ["--manage-cgroups=ignore", "--network-lock", "skip"]
        command = [*prefix, self.program, verb, *shared, *flags]
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE if verb == "dump" else subprocess.DEVNULL,
        )
        done.check_returncode()

    def dump(self) -> None:
        pid = str(self.record["pid"])
        mounts = [f"--external=mnt[{point}]:m{i}" for i, point in enumerate(self.points)]
        self.run(["nsenter", "-u", "-t", pid], "dump", "-t", pid, "--leave-running", *mounts)

    def restore(self) -> None:
        mounts = [f"--external=mnt[m{i}]:{self.stand_ins}{x}" for i, x in enumerate(self.points)]
        self.run([], "restore", "-d", "--root", str(self.root), "--pidfile", "pid", *mounts)

    def end_restored(self) -> None:
        pid = int((self.images / "pid").read_text())
        if pid <= 1 or not os.path.samefile(f"/proc/{pid}/root", self.root):
            raise RuntimeError(f"{pid} is not the process that CRIU restored")
        os.kill(pid, signal.SIGKILL)


def home_of(server: Server) -> Path:
    """Of the only pod."""
    server.wait_for_pods(1)
    name: str = server.get("pods")["items"][0]["status"]["containerStatuses"][0]["containerID"]
    return server.data_dir / "node/pods" / name.removeprefix("sandbar://").split("-")[0]


def memory(
    server: Server, client: Client, samples: Samples, rounds: int, size: int
) -> list[Target]:
    sandbox = client.create(UNPOOLED)
    holder = f'python -c "{HOLD_MEMORY.format(size)}"'
    shell(client, sandbox, f"(exec {holder} > held 2>&1 &); until [ -s held ]; do sleep 0.1; done")
    bare = BareCriu(home_of(server), server.data_dir.parent)
    os.sync()
    try:
        for _ in range(max(3, rounds // 3)):
            shutil.rmtree(bare.images, ignore_errors=True)
            bare.images.mkdir()
            with samples.timing("criu dump"):
                bare.dump()
            with samples.timing("Sync of its files"):
                subprocess.run(["sync", *bare.images.iterdir()], check=True)
            for image in bare.images.iterdir():
                image.chmod(0o644)
            with samples.timing("criu restore"):
                bare.restore()
            bare.end_restored()
            with samples.timing("Memory checkpoint"):
                saved = snapshot(client, sandbox, memory=True)
            with samples.timing("Memory restore"):
                clone = client.create(saved)
            client.kill(clone)
    finally:
        bare.close()
    saving, dump = samples["Memory checkpoint"], samples["criu dump"]
    return [
        Target("Memory checkpoint, over criu", saving / dump, 1.2, "x"),
        Target(
            "The same, over criu and a sync",
            saving / (dump + samples["Sync of its files"]),
            1.2,
            "x",
        ),
        Target(
            "Memory restore, over criu",
            samples["Memory restore"] / samples["criu restore"],
            1.2,
            "x",
        ),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["freeze", "files", "memory"], help="run one part")
    parser.add_argument("--samples", type=positive, default=30, help="of what is quick (30)")
    parser.add_argument("--pause", type=positive, default=200, help="ms before each sample (200)")
    parser.add_argument("--mebibytes", type=positive, default=50, help="held in memory (50)")
    options = parser.parse_args()
    if os.path.samefile("/proc/self/ns/mnt", f"/proc/{os.getppid()}/ns/mnt"):
        parser.error("it mounts: run it as `tools/isolated unshare --mount python3 -B ...`")
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    samples, rounds = Samples(options.pause / 1000), options.samples
    targets: list[Target] = []
    with (
        tempfile.TemporaryDirectory(prefix="sandbar-bench-") as folder,
        serving(Path(folder, "data"), 0) as server,
    ):
        Path(folder).chmod(0o755)  # What bare CRIU restores reaches its mounts through it.
        server.copy_template(POOLED, UNPOOLED)
        os.sync()
        client = Client(server.port)
        if options.only in (None, "freeze"):
            targets += freezing(client, samples, rounds)
        if options.only in (None, "files"):
            targets += files(client, samples, rounds, Path(folder))
        if options.only in (None, "memory"):
            targets += memory(server, client, samples, rounds, options.mebibytes)
    print(f"{'':<42}{'p50 ms':>8}")
    print(*(f"{name:<42}{samples[name]:>8.2f}" for name in samples.taken), "", *targets, sep="\n")
    return 0 if all(target.met for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
