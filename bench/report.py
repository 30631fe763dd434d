"""Figures, targets, and how the benchmarks print and keep them."""

import argparse
import json
import math
import re
import statistics
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

RESULTS = Path(__file__).resolve().parents[1] / "build/results"
WARM_UP_ROUNDS = 3
SAME_COST = 1.25  # As a ratio: it allows for noise.


def percentile(samples: Sequence[float], share: float) -> float:
    return sorted(samples)[math.ceil(share * len(samples)) - 1]


def mebibytes(proc_text: str, field: str) -> float:
    """One field of a file such as /proc/meminfo."""
    (kibibytes,) = re.findall(rf"^{field}:\s+(\d+) kB$", proc_text, re.MULTILINE)
    return int(kibibytes) / 1024


def cpu_seconds(*pids: int) -> float:
    """What the living threads of those processes have used."""
    threads = [stat for pid in pids for stat in Path(f"/proc/{pid}/task").glob("*/schedstat")]
    return sum(int(stat.read_text().split()[0]) for stat in threads) / 1e9


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


@dataclass(frozen=True)
class Figure:
    """A single reading has no p99."""

    p50: float
    p99: float | None = None
    samples: int = 1

    @staticmethod
    def of(samples: Sequence[float]) -> "Figure":
        return Figure(statistics.median(samples), percentile(samples, 0.99), len(samples))

    @staticmethod
    def of_rates(samples: Sequence[float]) -> "Figure":
        """Where more is better, p99 is the slow end too."""
        slow_end = -percentile([-sample for sample in samples], 0.99)
        return Figure(statistics.median(samples), slow_end, len(samples))

    def __str__(self) -> str:
        p99 = "" if self.p99 is None else f"{self.p99:.2f}"
        return f"{self.p50:>10.2f}{p99:>10}{self.samples:>9}"


@dataclass(frozen=True)
class Target:
    name: str
    value: float
    limit: float
    unit: str
    at_least: bool = False

    @property
    def met(self) -> bool:
        return self.value >= self.limit if self.at_least else self.value <= self.limit

    def __str__(self) -> str:
        limit = f"at {'least' if self.at_least else 'most'} {self.limit:g}"
        verdict = "met" if self.met else "MISSED"
        return f"{self.name:<56}{self.value:>8.2f} {self.unit:<5}{limit:<14}{verdict}"


@dataclass(frozen=True)
class Row:
    """One piece of work, as Sandbar and its baselines did it in one run."""

    work: str
    unit: str
    ours: Figure
    baselines: dict[str, Figure]
    targets: list[Target] = field(default_factory=list)
    note: str = ""  # What a reader must know beside the figure, such as a peer's commit and flags.

    def publish(self) -> list[Target]:
        """Prints the row and keeps it for the charts. Gives its targets."""
        print(f"\n{f'{self.work} ({self.unit})':<64}{'p50':>10}{'p99':>10}{'samples':>9}")
        for name, figure in {"Sandbar": self.ours, **self.baselines}.items():
            print(f"  {name:<62}{figure}")
        if self.note:
            print(f"  {self.note}")
        folder = RESULTS / Path(sys.argv[0]).stem
        folder.mkdir(parents=True, exist_ok=True)
        name = re.sub(r"[^a-z0-9]+", "-", self.work.lower()).strip("-")
        (folder / f"{name}.json").write_text(json.dumps(asdict(self), indent=1))
        return self.targets


def verdict(targets: Iterable[Target]) -> int:
    """Prints them, and gives the exit status."""
    listed = list(targets)
    print("", *listed, sep="\n")
    return 0 if all(target.met for target in listed) else 1
