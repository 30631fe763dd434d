"""How soon a sandbox answers: one at a time, a hundred at once, and for a minute on end."""

import itertools
import statistics
import time
from collections import Counter
from collections.abc import Callable

from baselines import BareSpawn, Baselines
from processes import busy_seconds
from report import Figure, Row, Target
from sandbar_client import API_KEY, POOL, POOLED, UNPOOLED, Client, Sandbox, Server, expect_x
from turns import by_turns, together

FLOOR, RUNC, ALONE = "Kernel floor", "runc run", "The command alone"
CYCLES_AT_ONCE = 8


def in_ms(seconds: list[float]) -> Figure:
    return Figure.of([sample * 1000 for sample in seconds])


def one_start(client: Client, template: str) -> float:
    sandbox, elapsed = client.create_and_run(template)
    client.kill(sandbox)
    return elapsed


def wait_for_rest(server: Server, pods: int = POOL) -> None:
    """Until the pool is full, and what the last sample left to be cleared away has gone."""
    server.wait_for_pods(pods)
    for _ in range(100):
        before = busy_seconds()
        time.sleep(0.3)
        if busy_seconds() - before < 0.04:
            return


def single(server: Server, baselines: Baselines, rounds: int, pause: float) -> list[Target]:
    client = Client(server.port)
    host = client.create(UNPOOLED)
    alone = BareSpawn(client, host)
    ways: dict[str, Callable[[], float]] = {
        FLOOR: lambda: baselines.kernel_floor()[0].first_output,
        RUNC: lambda: baselines.runc()[0],
        UNPOOLED: lambda: one_start(client, UNPOOLED),
        POOLED: lambda: one_start(client, POOLED),
    }

    spaced = by_turns(ways | {ALONE: lambda: alone(pause)}, rounds, lambda: time.sleep(pause))
    targets = start_rows("spaced out", spaced)

    wait_for_rest(server, POOL + 1)
    back_to_back = {FLOOR: [run.first_output for run in baselines.kernel_floor(seconds=1)]}
    del ways[FLOOR]
    for name, way in (ways | {ALONE: lambda: alone(0)}).items():
        # A pool that ran dry would hand out cold starts, and one that is half empty is refilled.
        pool = 2 * rounds if name == POOLED else POOL
        server.resize_pool(POOLED, pool)
        wait_for_rest(server, pool + 1)
        back_to_back[name] = [way() for _ in range(rounds)]
    client.kill(host)
    return targets + start_rows("back to back", back_to_back)


def start_rows(manner: str, samples: dict[str, list[float]]) -> list[Target]:
    floor, runc, alone, cold, warm = (
        in_ms(samples[name]) for name in (FLOOR, RUNC, ALONE, UNPOOLED, POOLED)
    )
    over_floor = Target(f"No pool, {manner}, over the floor", cold.p50 / floor.p50, 1.5, "x")
    over_runc = Target(f"No pool, {manner}, over runc", cold.p50 / runc.p50, 0.5, "x")
    beyond = Target(f"From a pool, {manner}, beyond the command", warm.p50 - alone.p50, 2, "ms")
    rows = [
        Row(f"No pool, {manner}", "ms", cold, {FLOOR: floor, RUNC: runc}, [over_floor, over_runc]),
        Row(f"From a pool, {manner}", "ms", warm, {ALONE: alone}, [beyond]),
    ]
    return [target for row in rows for target in row.publish()]


def through_sdk(server: Server, rounds: int, pause: float) -> list[Target]:
    import e2b  # It takes a second to load.

    server.point_sdk_here()
    client = Client(server.port)

    def with_sdk() -> float:
        outputs: list[float] = []
        start = time.perf_counter()
        sandbox = e2b.Sandbox.create(POOLED, api_key=API_KEY)
        ran = sandbox.commands.run(
            "echo x", on_stdout=lambda _: outputs.append(time.perf_counter())
        )
        expect_x("the SDK", ran.stdout)
        sandbox.kill()
        return outputs[0] - start

    ways = {"sdk": with_sdk, "socket": lambda: one_start(client, POOLED)}
    samples = by_turns(ways, rounds, lambda: time.sleep(pause))
    raw = {"A raw socket": in_ms(samples["socket"])}
    return Row("From a pool, through the Python SDK", "ms", in_ms(samples["sdk"]), raw).publish()


def burst(server: Server, baselines: Baselines, count: int, rounds: int) -> list[Target]:
    own_cpu = []

    def sandbar() -> list[float]:
        made: list[Sandbox] = []

        def start(client: Client) -> float:
            made.append(sandbox := client.create(UNPOOLED))
            return client.time_command(sandbox)

        clients = [Client(server.port) for _ in range(count)]
        before = time.process_time()
        times = together(start, clients)
        own_cpu.append((time.process_time() - before) / max(times))
        for sandbox in made:
            clients[0].kill(sandbox)
        return times

    ways = {
        "Sandbar": sandbar,
        FLOOR: lambda: [run.first_output for run in baselines.kernel_floor(count)],
        RUNC: lambda: baselines.runc(count),
    }
    figures = {
        name: in_ms(list(itertools.chain(*bursts)))
        for name, bursts in by_turns(ways, rounds, lambda: wait_for_rest(server), warm_up=0).items()
    }
    ours, floor = figures.pop("Sandbar"), figures[FLOOR]
    targets = [
        Target(f"{count} at once, over the floor, p50", ours.p50 / floor.p50, 2, "x"),
        Target(f"{count} at once, over the floor, p99", (ours.p99 or 0) / (floor.p99 or 1), 2, "x"),
    ]
    note = f"The load generator used {statistics.median(own_cpu):.0%} of a core."
    note += " The baselines' sandboxes also end meanwhile, and Sandbar's only afterwards."
    return Row(f"{count} at once, no pool", "ms", ours, figures, targets, note).publish()


def rate_of(ends: list[float], seconds: int) -> Figure:
    """Each second is a sample."""
    counts = Counter(int(end) for end in ends)
    return Figure.of_rates([counts[second] for second in range(seconds)])


def sustained(server: Server, baselines: Baselines, seconds: int) -> list[Target]:
    wait_for_rest(server)
    floor_ends = [run.cleared_away for run in baselines.kernel_floor(CYCLES_AT_ONCE, seconds)]
    wait_for_rest(server)
    ends: list[float] = []
    beginning, before = time.perf_counter(), time.process_time()

    def cycle(client: Client) -> float:
        while time.perf_counter() - beginning < seconds:
            one_start(client, UNPOOLED)
            ends.append(time.perf_counter() - beginning)
        return time.perf_counter()

    together(cycle, [Client(server.port) for _ in range(CYCLES_AT_ONCE)])
    own_cpu = (time.process_time() - before) / seconds
    backlog = len(list((server.data_dir / "node/pods").iterdir()))
    share = Target("Sustained rate, over the floor's", len(ends) / len(floor_ends), 0.5, "x", True)
    note = f"The load generator used {own_cpu:.0%} of a core. {backlog} homes were left at the end."
    floor = {FLOOR: rate_of(floor_ends, seconds)}
    return Row(
        "Create, run and kill", "a second", rate_of(ends, seconds), floor, [share], note
    ).publish()
