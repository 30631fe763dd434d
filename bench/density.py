"""What thousands of idle sandboxes cost, and what they do to everything else."""

import os
import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from baselines import Baselines
from processes import agents, helpers_of
from report import SAME_COST, Figure, Row, Target, cpu_seconds, mebibytes
from sandbar_client import POOL, UNPOOLED, Client, Sandbox, Server
from starts import FLOOR, in_ms, wait_for_rest
from turns import by_turns, together

SETTLE_SECONDS = 5
IDLE_SECONDS = 10
FILLERS = 4
RESTARTS = 3
CREATE = "Create to first output"


def available_memory() -> float:
    time.sleep(SETTLE_SECONDS)
    # MemAvailable leaves out the free pages that each CPU keeps, which can be hundreds of MiB.
    kept = sum(map(int, re.findall(r"\bcount:\s+(\d+)", Path("/proc/zoneinfo").read_text())))
    listed = mebibytes(Path("/proc/meminfo").read_text(), "MemAvailable")
    return listed + kept * os.sysconf("SC_PAGE_SIZE") / (1 << 20)


def fill(server: Server, sandboxes: list[Sandbox], count: int) -> None:
    """Each has run a command."""
    wanted = iter(range(count - len(sandboxes)))

    def add(client: Client) -> float:
        sandboxes.extend(client.create_and_run(UNPOOLED)[0] for _ in wanted)
        return time.perf_counter()

    together(add, [Client(server.port) for _ in range(FILLERS)])
    wait_for_rest(server, count + POOL)


def operations(
    server: Server, baselines: Baselines, rounds: int, pause: float
) -> dict[str, Figure]:
    client = Client(server.port)

    def timed(act: Callable[[], object]) -> float:
        time.sleep(0.01)
        start = time.perf_counter()
        act()
        return time.perf_counter() - start

    def life() -> dict[str, float]:
        sandbox, created = client.create_and_run(UNPOOLED)
        path = f"/sandboxes/{sandbox.id}"
        acts: dict[str, Callable[[], object]] = {
            "A command": partial(client.time_command, sandbox),
            "Get": partial(client.api, f"GET {path}"),
            "Set the timeout": partial(client.api, f"POST {path}/timeout", b'{"timeout":600}'),
            "List a page of 100": partial(client.api, "GET /v2/sandboxes?limit=100"),
            "Kill": partial(client.kill, sandbox),
        }
        return {CREATE: created} | {name: timed(act) for name, act in acts.items()}

    ways = {"life": life, FLOOR: lambda: {FLOOR: baselines.kernel_floor()[0].first_output}}
    taken = by_turns(ways, rounds, lambda: time.sleep(pause)).values()
    return {name: in_ms([one[name] for one in way]) for way in taken for name in way[0]}


def restart(server: Server, old: Sandbox) -> float:
    """Seconds from starting the server until an old sandbox and a new one have run a command."""
    server.stop()
    start = time.perf_counter()
    server.start()
    client = Client(server.port)
    client.time_command(old)
    new = client.create(UNPOOLED)
    elapsed = client.time_command(new) - start
    client.kill(new)
    return elapsed


def idle_cpu(server: Server) -> float:
    """The percentage of one core that the server, its helpers and all agents use."""
    pids = helpers_of(server) + [int(agent.name) for agent in agents()]
    before = cpu_seconds(*pids)
    time.sleep(IDLE_SECONDS)
    return (cpu_seconds(*pids) - before) / IDLE_SECONDS * 100


def measure(
    server: Server, baselines: Baselines, count: int, rounds: int, pause: float
) -> list[Target]:
    sandboxes: list[Sandbox] = []
    devices = len(list(Path("/sys/block").glob("loop*")))
    few = max(count // 10, 1)
    wait_for_rest(server)
    empty = operations(server, baselines, rounds, pause)
    before = available_memory()
    fill(server, sandboxes, few)
    small = operations(server, baselines, rounds, pause)
    fill(server, sandboxes, count)
    each = (before - available_memory()) / count
    large = operations(server, baselines, rounds, pause)
    cpu = idle_cpu(server)
    restarts = Figure.of([restart(server, sandboxes[number]) for number in range(RESTARTS)])

    slowdown = large[CREATE].p50 / empty[CREATE].p50
    memory = Target(f"Memory of each of {count} idle sandboxes", each, 1.5, "MiB")
    rows = [
        Row(
            f"Memory of {count} idle sandboxes",
            "MiB each",
            Figure(each),
            {},
            [memory, Target(f"CPU with {count} idle sandboxes", cpu, 1, "%")],
            f"Not counted: the {devices} loop devices that the kernel had from before.",
        ),
        Row(
            f"{CREATE} among {count}",
            "ms",
            large[CREATE],
            {
                "Among none": empty[CREATE],
                f"Among {few}": small[CREATE],
                f"{FLOOR} among {count}": large[FLOOR],
                f"{FLOOR} among none": empty[FLOOR],
            },
            [Target(f"A create among {count}, over none", slowdown, 1.2, "x")],
        ),
    ]
    for name in (name for name in large if name != FLOOR):
        same = Target(
            f"{name} among {count}, over {few}", large[name].p50 / small[name].p50, SAME_COST, "x"
        )
        if name == CREATE:
            rows[-1].targets.append(same)
        else:
            rows.append(
                Row(
                    f"{name} among {count}",
                    "ms",
                    large[name],
                    {f"Among {few}": small[name]},
                    [same],
                )
            )
    ready = Target(f"A restart with {count} sandboxes", restarts.p50, 2, "s")
    rows.append(Row(f"A restart with {count} sandboxes", "s", restarts, {}, [ready]))
    return [target for row in rows for target in row.publish()]
