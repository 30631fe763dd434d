"""What Sandbar's start is compared with: the bare kernel, and runc."""

import json
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandbar_client import BIN, PATIENCE

COMMAND = ["/bin/bash", "-l", "-c", "echo x"]
HOME = "/home/user"


def expect_x(who: str, output: str) -> None:
    if output != "x\n":
        raise RuntimeError(f"{who} printed {output!r}")


class Baselines:
    """Runs COMMAND as `user` on a fresh overlay of the base image in a server's data folder."""

    def __init__(self, data_dir: Path, scratch: Path) -> None:
        records = [json.loads(path.read_text()) for path in (data_dir / "images/names").iterdir()]
        (image,) = [record for record in records if "sandbar/base" in record["name"]]
        layers = [str(data_dir / "images/layers" / name) for name in reversed(image["layers"])]
        self.lower = ":".join(layers)
        self.env: list[str] = [*image["settings"]["Env"], f"HOME={HOME}"]
        self.scratch = scratch
        self.root = scratch / "rootfs"
        self.root.mkdir(parents=True)

        subprocess.run(["runc", "spec", "--bundle", scratch], check=True)
        config = json.loads((scratch / "config.json").read_text())
        config["root"]["readonly"] = False
        user = {"uid": 1000, "gid": 1000}
        config["process"] |= {
            "terminal": False,
            "args": COMMAND,
            "env": self.env,
            "cwd": HOME,
            "user": user,
        }
        (scratch / "config.json").write_text(json.dumps(config))

    def kernel_floor(self) -> float:
        """Seconds from clone() to the first output."""
        with self._fresh_overlay() as options:
            report = subprocess.check_output(
                [str(BIN / "kernel-floor"), str(self.root), options, *COMMAND],
                env=dict(entry.split("=", 1) for entry in self.env),
                stdin=subprocess.DEVNULL,
                text=True,
                timeout=PATIENCE,
            )
        nanoseconds, _, output = report.partition(" ")
        expect_x("the kernel floor", output)
        return int(nanoseconds) / 1e9

    def runc(self) -> float:
        """Seconds from starting `runc run` to the first output. Its root is mounted beforehand."""
        name = self.scratch.parent.name
        command = ["runc", "--root", f"{self.scratch}/state", "run", "-b", str(self.scratch), name]
        with self._fresh_overlay() as options:
            mount = ["mount", "-t", "overlay", "-o", options, "overlay", str(self.root)]
            subprocess.run(mount, check=True)
            try:
                start = time.perf_counter()
                with subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
                ) as process:
                    output = next(iter(process.stdout or []), "")
                    elapsed = time.perf_counter() - start
            finally:
                subprocess.run(["umount", self.root], check=True)
        expect_x("runc", output)
        return elapsed

    @contextmanager
    def _fresh_overlay(self) -> Iterator[str]:
        """Gives the options to mount it with."""
        layer = self.scratch / "layer"
        for name in ("upper", "work"):
            (layer / name).mkdir(parents=True)
        (layer / "upper").chmod(0o755)
        try:
            yield f"lowerdir={self.lower},upperdir={layer}/upper,workdir={layer}/work"
        finally:
            shutil.rmtree(layer)
