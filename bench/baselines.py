"""What Sandbar's start is compared with: the bare kernel, runc, and the command alone."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sandbar_client import BIN, COMMAND, PATIENCE, Client, Sandbox, expect_x
from turns import together

HOME = "/home/user"
FLOOR = BIN / "kernel-floor"


@dataclass(frozen=True)
class Run:
    """In seconds: from its own start, and from the beginning of all."""

    first_output: float
    cleared_away: float


def runs_in(report: str) -> list[Run]:
    runs = []
    for line in report.splitlines(keepends=True):
        first_output, cleared_away, output = line.split(" ", 2)
        expect_x("the floor", output)
        runs.append(Run(int(first_output) / 1e9, int(cleared_away) / 1e9))
    return runs


class BareSpawn:
    """Runs COMMAND from a small program inside a sandbox that has run it before."""

    def __init__(self, client: Client, sandbox: Sandbox) -> None:
        self.client, self.sandbox = client, sandbox
        self.program = client.install(sandbox, FLOOR)

    def __call__(self, pause: float) -> float:
        rest = str(round(pause * 1000))
        _, report = self.client.run(self.sandbox, [self.program, "spawn", rest, *COMMAND])
        (run,) = runs_in(report)
        return run.first_output


class Baselines:
    """Runs COMMAND as `user` on fresh overlays of the base image in a server's data folder."""

    def __init__(self, data_dir: Path, scratch: Path) -> None:
        records = [json.loads(path.read_text()) for path in (data_dir / "images/names").iterdir()]
        (image,) = [record for record in records if "sandbar/base" in record["name"]]
        layers = [str(data_dir / "images/layers" / name) for name in reversed(image["layers"])]
        self.lower = ":".join(layers)
        self.env: list[str] = [*image["settings"]["Env"], f"HOME={HOME}"]
        self.scratch = scratch
        scratch.mkdir()

        subprocess.run(["runc", "spec", "--bundle", scratch], check=True)
        self.config = json.loads((scratch / "config.json").read_text())
        self.config["root"]["readonly"] = False
        self.config["process"] |= {
            "terminal": False,
            "args": COMMAND,
            "env": self.env,
            "cwd": HOME,
            "user": {"uid": 1000, "gid": 1000},
        }

    def kernel_floor(self, at_once: int = 1, seconds: int = 0) -> list[Run]:
        sizes = [str(at_once), str(seconds)]
        report = subprocess.check_output(
            [str(FLOOR), "sandboxes", str(self.scratch), self.lower, *sizes, *COMMAND],
            env=dict(entry.split("=", 1) for entry in self.env),
            stdin=subprocess.DEVNULL,
            text=True,
            timeout=seconds + PATIENCE,
        )
        return runs_in(report)

    def runc(self, at_once: int = 1) -> list[float]:
        """Seconds until each `runc run` has printed. Their roots are mounted beforehand."""

        def run(bundle: Path) -> float:
            name = f"{self.scratch.parent.name}-{bundle.name}"
            command = ["runc", "--root", f"{self.scratch}/state", "run", "-b", str(bundle), name]
            with subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
            ) as process:
                expect_x("runc", next(iter(process.stdout or []), ""))
                return time.perf_counter()

        with ExitStack() as stack:
            return together(run, [stack.enter_context(self._bundle(n)) for n in range(at_once)])

    @contextmanager
    def _bundle(self, number: int) -> Iterator[Path]:
        bundle = self.scratch / f"bundle{number}"
        for name in ("rootfs", "upper", "work"):
            (bundle / name).mkdir(parents=True)
        (bundle / "upper").chmod(0o755)
        (bundle / "config.json").write_text(json.dumps(self.config))
        options = f"lowerdir={self.lower},upperdir={bundle}/upper,workdir={bundle}/work"
        root = bundle / "rootfs"
        subprocess.run(["mount", "-t", "overlay", "-o", options, "overlay", root], check=True)
        try:
            yield bundle
        finally:
            subprocess.run(["umount", root], check=True)
            shutil.rmtree(bundle)
