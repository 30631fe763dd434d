"""Measures Sandbar on Kubernetes beside the controllers that it replaces. Exits with 1 on a miss.

Each contender does each piece of work on a fresh test cluster. docs/performance-kubernetes.md
describes the file of peers; without one, only Sandbar is measured.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from peer_file import APIS, SANDBAR, Contender, read_peers
from report import SAME_COST, Figure, Row, Target, positive, verdict

BENCH = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Trial:
    work: str
    dialect: str
    size: int
    rounds: int
    simulated: bool


@dataclass(frozen=True)
class Outcome:
    contender: Contender
    samples: dict[str, list[float]]
    cpu: dict[str, int]  # Microseconds while the clock ran, by part.

    def cpu_shares(self) -> str:
        total = sum(self.cpu.values())
        shares = ", ".join(f"{part} {used / total:.0%}" for part, used in sorted(self.cpu.items()))
        return f"CPU while the clock ran, {total / 1e6:.1f} s: {shares}"


def run(trial: Trial, contender: Contender) -> Outcome:
    print(f"\n{contender.name}: {trial.work}, {APIS[trial.dialect]}'s API", flush=True)
    with tempfile.NamedTemporaryFile("r", prefix="sandbar-bench-") as output:
        order = asdict(trial) | {"contender": asdict(contender), "output": output.name}
        command = [str(BENCH.parent / "tools/with-cluster"), *["--no-node"] * trial.simulated]
        command += ["python3", str(BENCH / "peer_trials.py"), json.dumps(order)]
        subprocess.run(command, check=True, env=os.environ | {"CLUSTER_DIR": ""})
        outcome = Outcome(contender, **json.load(output))
    print(f"  {outcome.cpu_shares()}")
    return outcome


@dataclass(frozen=True)
class Match:
    trial: Trial
    ours: Outcome
    theirs: Outcome | None

    def row(
        self,
        work: str,
        unit: str,
        figure: Callable[[dict[str, list[float]]], Figure],
        target: Callable[[Figure, Figure], Target] | None = None,
    ) -> Row:
        """`target` is given our figure and the peer's."""
        ours = figure(self.ours.samples)
        if not self.theirs:
            return Row(work, unit, ours, {}, [], f"{self.node} No peer was given.")
        peer, theirs = self.theirs.contender, figure(self.theirs.samples)
        if not target:
            return Row(work, unit, ours, {peer.name: theirs}, [], self.node)
        note = f"{self.node} {peer.describe(self.trial.work == 'creates')}"
        return Row(work, unit, ours, {peer.name: theirs}, [target(ours, theirs)], note)

    @property
    def node(self) -> str:
        return "Simulated kubelet." if self.trial.simulated else "Real pods."


def of(series: str) -> Callable[[dict[str, list[float]]], Figure]:
    return lambda samples: Figure.of(samples[series])


def faster(name: str, times: float) -> Callable[[Figure, Figure], Target]:
    return lambda ours, theirs: Target(name, theirs.p50 / ours.p50, times, "x", at_least=True)


def share(name: str, most: float) -> Callable[[Figure, Figure], Target]:
    return lambda ours, theirs: Target(name, ours.p50 / theirs.p50, most, "x")


def batch_rows(match: Match) -> Iterator[Row]:
    work = f"A batch of {match.trial.size} from a pool"
    yield match.row(work, "ms", of("time"), faster("A batch, faster than OpenSandbox", 5))
    yield match.row(f"{work}: the client's own create", "ms", of("create"))
    yield match.row(f"{work}: writes", "writes", of("writes"))


def claim_rows(match: Match) -> Iterator[Row]:
    api = APIS[match.trial.dialect]
    work = f"{match.trial.size} warm {api} claims at once"
    yield match.row(work, "ms", of("time"), faster(f"Claims at once, faster than {api}", 2))
    yield match.row(f"{work}: each", "ms", of("each"))
    yield match.row(f"{work}: until answered", "writes a claim", of("early writes"))
    fewer = share(f"Writes for a claim and its refill, over {api}'s", 0.99)
    yield match.row(f"{work}: with the refill", "writes a claim", of("writes"), fewer)


def create_rows(match: Match) -> Iterator[Row]:
    def target(ours: Figure, theirs: Figure) -> Target:
        ratio = (theirs.p99 or 0) / (ours.p99 or 1)
        return Target("E2B create at p99, faster than OpenKruise", ratio, 2, "x", at_least=True)

    yield match.row("E2B create from a pool, two managers", "ms", of("time"), target)


def scale_rows(match: Match) -> Iterator[Row]:
    api, large, small = APIS[match.trial.dialect], match.trial.size, match.trial.size // 10
    work, ours = f"{large} {api} sandboxes", match.ours.samples

    def total(series: str) -> Callable[[dict[str, list[float]]], Figure]:
        return lambda samples: Figure(sum(samples[series]))

    yield match.row(f"{work}: memory", "MiB", of("memory"), share(f"Memory, over {api}'s", 0.25))
    yield match.row(f"{work}: CPU", "s", total("fill cpu"), share(f"CPU, over {api}'s", 0.25))
    yield match.row(f"{work}: CPU at rest", "ms a second", of("idle cpu"))
    yield match.row(f"{work}: CPU of the API server and etcd", "s", total("server cpu"))
    yield match.row(f"{work}: writes", "writes", total("writes"))
    yield match.row(f"{work}: time to make them", "s", total("fill seconds"))

    costs = {
        "a claim": [Figure.of(ours[f"claim among {size}"]) for size in (small, large)],
        "CPU for a claim": [Figure(cpu) for cpu in ours["claim cpu"]],
    }
    for what, (at_small, at_large) in costs.items():
        name = f"{api}: {what} among {large}, over {small}"
        target = Target(name, at_large.p50 / at_small.p50, SAME_COST, "x")
        yield Row(
            f"{work}: {what}", "ms", at_large, {f"Among {small}": at_small}, [target], match.node
        )

    restart = match.row(f"{work}: a restart", "s", of("restart"))
    restart.targets.append(Target(f"{api}: a restart among {large}", restart.ours.p50, 2, "s"))
    yield restart


# For each piece of work: its dialects, size, rounds and rows.
WORKS = {
    "batches": (["opensandbox"], 100, 20, batch_rows),
    "claims": (["agentsandbox", "kruise"], 100, 7, claim_rows),
    "creates": (["kruise"], 100, 7, create_rows),
    "scale": (list(APIS), 5000, 40, scale_rows),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, help="a TOML file that says how to start them")
    parser.add_argument("--only", choices=WORKS, nargs="+", default=WORKS, help="of the work")
    parser.add_argument("--dialects", choices=APIS, nargs="+", default=APIS)
    parser.add_argument("--size", type=positive, help="(100; for scale 5000)")
    parser.add_argument("--rounds", type=positive, help="(20 batches; 7; for scale 40 claims)")
    parser.add_argument("--no-node", action="store_true", help="simulate the batches' pods too")
    options = parser.parse_args()
    if options.size and options.size < 10:
        parser.error("--size must be at least 10")
    try:
        peers = read_peers(options.peers)
    except (OSError, TypeError, ValueError) as error:
        parser.error(f"{options.peers}: {error}")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    targets: list[Target] = []
    for work in options.only:
        dialects, size, rounds, rows = WORKS[work]
        for dialect in (one for one in dialects if one in options.dialects):
            simulated = options.no_node or work != "batches"
            trial = Trial(work, dialect, options.size or size, options.rounds or rounds, simulated)
            ours = run(trial, SANDBAR)
            theirs = run(trial, peers[dialect]) if dialect in peers else None
            for row in rows(Match(trial, ours, theirs)):
                targets += row.publish()
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
