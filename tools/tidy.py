#!/usr/bin/env python3
"""tools/tidy.py CACHE FILE...: runs clang-tidy on these C++ files. Called by tools/lint.

Much of clang-tidy's time goes to parsing headers, so the sources of a folder are checked as one
unit. A clean unit is remembered in CACHE by its content, wherever the clone is.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

REPO = Path(__file__).resolve().parent.parent
# The newer one leaves system headers out, which spares it most of the time.
TIDY = "clang-tidy-22" if shutil.which("clang-tidy-22") else "clang-tidy-19"
INCLUDE = re.compile(rb'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)
FLAG = re.compile(r"-[DIW].|-std=|-isystem")


@dataclass
class Unit:
    name: str
    sources: list[Path] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)

    def text(self) -> str:
        lines = []
        for number, source in enumerate(self.sources):
            lines.append(f'#include "{source}"  // NOLINT')
            if re.search(rb"^int main\(", source.read_bytes(), re.MULTILINE):
                # The next program of this folder needs another name for its own.
                lines += ["#undef main", f"#define main main_after_{number}  // NOLINT"]
        return "\n".join(lines) + "\n"

    def inputs(self) -> list[Path]:
        """The sources, and the project's headers that they reach."""
        roots = [Path(flag[2:]) for flag in self.flags if flag.startswith("-I")]
        found = set(self.sources)
        waiting = list(found)
        while waiting:
            path = waiting.pop()
            for name in INCLUDE.findall(path.read_bytes()):
                choices = (root / name.decode() for root in [path.parent, *roots])
                header = next((choice.resolve() for choice in choices if choice.is_file()), None)
                if header and header not in found:
                    found.add(header)
                    waiting.append(header)
        return sorted(found)

    def key(self, salt: bytes) -> str:
        digest = hashlib.sha256(salt)
        inputs = self.inputs()
        digest.update(repr([self.flags, inputs]).replace(str(REPO), "").encode())
        for path in inputs:
            digest.update(hashlib.sha256(path.read_bytes()).digest())
        return digest.hexdigest()


def flags_by_source() -> dict[Path, list[str]]:
    database = REPO / "build/compile_commands.json"
    if not database.exists():
        sys.exit(f"{database} is missing: run `make lint`")
    flags = {}
    for entry in json.loads(database.read_text()):
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        sources = [Path(entry["file"])]
        if sources[0].parent.name == "Unity":  # It stands for the sources that it includes.
            sources = [Path(name.decode()) for name in INCLUDE.findall(sources[0].read_bytes())]
        for source in sources:
            flags[source.resolve()] = [word for word in words if FLAG.match(word)]
    return flags


def units_of(files: list[str]) -> list[Unit]:
    flags = flags_by_source()
    units: dict[str, Unit] = {}
    for file in sorted(Path(file) for file in files if file.endswith(".cc")):
        name = "/".join(file.parent.parts[: 3 if file.parts[0] == "tests" else 2])
        if REPO / file not in flags:
            sys.exit(f"no target builds {file}: if it is new, run `make lint`")
        unit = units.setdefault(name, Unit(name))
        unit.sources.append(REPO / file)
        unit.flags += [flag for flag in flags[REPO / file] if flag not in unit.flags]
    # The largest go first, so that the cores finish together.
    return sorted(units.values(), key=lambda unit: -sum(s.stat().st_size for s in unit.sources))


def check(unit: Unit, cache: Path, salt: bytes) -> bool:
    passed = cache / unit.key(salt)
    if passed.exists():
        return True
    started = time.monotonic()
    with tempfile.NamedTemporaryFile("w", suffix=".cc") as unity:
        unity.write(unit.text())
        unity.flush()
        command = [
            TIDY,
            "--quiet",
            f"--config-file={REPO}/.clang-tidy",
            f"--header-filter=^{re.escape(str(REPO))}/(src|tests|bench)/",
            unity.name,
            "--",
            *unit.flags,
            "-fno-caret-diagnostics",
        ]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    clean = result.returncode == 0
    findings = "" if clean else result.stdout + result.stderr
    print(f"{findings}clang-tidy {unit.name}: {time.monotonic() - started:.0f} s", flush=True)
    if clean:
        passed.touch()
    return clean


def main() -> int:
    cache = Path(sys.argv[1])
    cache.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([TIDY, "--version"]).splitlines()[0]
    salt = version + (REPO / ".clang-tidy").read_bytes() + Path(__file__).read_bytes()
    with ThreadPoolExecutor(min(4, len(os.sched_getaffinity(0)))) as pool:
        results = list(pool.map(lambda unit: check(unit, cache, salt), units_of(sys.argv[2:])))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
