"""One piece of work, by one contender, on the test cluster around it. peers.py runs this."""

import json
import sys
import time
import urllib.request
from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from audit_log import AuditLog
from batch_objects import batch, wait_for, wait_for_delivery
from kube_api import KubeApi
from kube_watch import watch
from peer_dialects import DIALECTS, POOL, pod_template
from peer_file import Contender
from peer_stage import MANAGER_ADDRESSES, MANAGER_PORT, Stage
from report import WARM_UP_ROUNDS, cpu_seconds, mebibytes
from sandbar_client import Client
from simulated_node import AGENT_PORT

Samples = dict[str, list[float]]
CLIENTS = 10
CLAIM_SPACING = 0.1
IDLE_SECONDS = 10


def check(holds: bool, what: str) -> None:
    if not holds:
        raise RuntimeError(f"the result is wrong: {what}")


def check_holdings(stage: Stage, count: int) -> None:
    holdings = stage.dialect.warm_holdings(stage.api)
    claims, members = ({pair[side] for pair in holdings} for side in (0, 1))
    check(len(holdings) == len(claims) == len(members) == count, "not one warm member to a claim")


def answer_times(stage: Stage, lines: Iterable[bytes], names: Iterable[str]) -> list[float]:
    """The perf_counter() as the watch showed each of those claims answered."""
    waiting, times = set(names), []
    for line in lines:
        arrival = time.perf_counter()
        claim = json.loads(line)["object"]
        if claim["metadata"].get("name") in waiting and stage.dialect.is_answered(claim):
            waiting.remove(claim["metadata"]["name"])
            times.append(arrival)
            if not waiting:
                return times
    raise RuntimeError(f"the watch ended with {len(waiting)} claims unanswered")


def batches(stage: Stage, samples: Samples, size: int, rounds: int) -> None:
    api, kind = stage.api, stage.dialect.claims
    stage.fill(size, pod_template(stage.simulated))
    addresses = {pod["status"]["podIP"] for pod in api.list("pods")}
    with watch(kind) as lines:
        for number in range(WARM_UP_ROUNDS + rounds):
            name, log = f"round{number}", AuditLog()
            with stage.metered():
                start = time.perf_counter()
                api.create(batch(name, size))
                created = api.seconds
                end, _, delivered = wait_for_delivery(lines, name, size)
            endpoints = delivered["metadata"]["annotations"]["sandbox.opensandbox.io/endpoints"]
            check(set(json.loads(endpoints)) == addresses, "the endpoints are not the pool's")
            stage.settle()
            if number >= WARM_UP_ROUNDS:
                samples["time"].append((end - start) * 1000)
                samples["create"].append(created * 1000)
                samples["writes"].append(len(log.writes()))
            api.delete(kind, name)
            wait_for(
                "the pods to return",
                lambda: api.get(stage.dialect.pools, POOL)["status"]["available"] == size,
            )
            stage.settle()


def claims(stage: Stage, samples: Samples, size: int, rounds: int) -> None:
    stage.fill(size, pod_template(stage.simulated))
    path = stage.api.path(stage.dialect.claims)
    headers = {"Authorization": f"Bearer {stage.api.token}", "Content-Type": "application/json"}
    connections = [KubeApi().connection for _ in range(size)]
    with watch(stage.dialect.claims) as lines:
        for number in range(1 + rounds):
            names = [f"round{number}-{index}" for index in range(size)]
            bodies = [json.dumps(stage.dialect.claim(name)).encode() for name in names]
            for connection in connections:
                connection.close()
                connection.connect()
            stage.settle()
            log = AuditLog()
            with stage.metered():
                start = time.perf_counter()
                for connection, body in zip(connections, bodies, strict=True):
                    connection.request("POST", path, body, headers)
                times = [(end - start) * 1000 for end in answer_times(stage, lines, names)]
            early = len(log.writes())
            check(all(one.getresponse().status == 201 for one in connections), "a refused claim")
            stage.settle()
            if number > 0:
                samples["time"].append(times[-1])
                samples["each"] += times
                samples["early writes"].append(early / size)
                samples["writes"].append(len(log.writes()) / size)
    kinds = Counter(f"{write.verb} {write.resource}" for write in log.writes())
    print("  Writes in the last round:", ", ".join(f"{n} {what}" for what, n in kinds.items()))
    check_holdings(stage, (1 + rounds) * size)


def creates(stage: Stage, samples: Samples, size: int, rounds: int) -> None:
    # By this variable a template says that it brings its own agent, so both make the same pod.
    stage.fill(2 * size, pod_template(True, env=[{"name": "ENVD_DIR", "value": "/mnt/envd"}]))
    stage.start_managers()
    warm_only = {"e2b.agents.kruise.io/create-on-no-stock": "false"}
    fields = {"templateID": POOL, "timeout": 3600, "secure": True, "metadata": warm_only}
    body = json.dumps(fields).encode()
    made: list[Any] = []

    def create_in_turn(number: int) -> list[float]:
        client = Client(MANAGER_PORT, MANAGER_ADDRESSES[number % len(MANAGER_ADDRESSES)])
        times = []
        for _ in range(number, size, CLIENTS):
            start = time.perf_counter()
            reply = client.api("POST /sandboxes", body)
            times.append((time.perf_counter() - start) * 1000)
            made.append(json.loads(reply))
        return times

    with ThreadPoolExecutor(CLIENTS) as clients:
        for number in range(1 + rounds):
            stage.settle()
            with stage.metered():
                times = [t for some in clients.map(create_in_turn, range(CLIENTS)) for t in some]
            if number > 0:
                samples["time"] += times
    claimed = stage.api.list("sbx", "agents.kruise.io/sandbox-claimed=true")
    check(len(claimed) == len(made), "not one Sandbox to a create")
    with urllib.request.urlopen(f"http://127.0.0.1:{AGENT_PORT}/") as reply:
        told = set(json.load(reply))
    check(len({one["sandboxID"] for one in made}) == len(made), "an id was given twice")
    check({one["envdAccessToken"] for one in made} <= told, "an agent was not given its token")


def scale(stage: Stage, samples: Samples, size: int, rounds: int) -> None:
    made = 0

    def controller_cpu() -> float:
        return cpu_seconds(stage.processes["controller"].pid)

    def claim(lines: Iterable[bytes]) -> float:
        nonlocal made
        made += 1
        stage.api.create(stage.dialect.claim(f"claim{made}"))
        return answer_times(stage, lines, [f"claim{made}"])[0]

    with watch(stage.dialect.claims) as lines:
        for members in (size // 10, size):
            before, start = controller_cpu(), time.perf_counter()
            log, servers = AuditLog(), stage.cpu["API server and etcd"]
            with stage.metered():
                stage.fill(members, pod_template(True))
            servers = stage.cpu["API server and etcd"] - servers
            samples["fill cpu"].append(controller_cpu() - before)
            samples["fill seconds"].append(time.perf_counter() - start)
            samples["server cpu"].append(servers / 1e6)
            samples["writes"].append(len(log.writes()))
            before = controller_cpu()
            for _ in range(rounds):
                time.sleep(CLAIM_SPACING)
                start = time.perf_counter()
                samples[f"claim among {members}"].append((claim(lines) - start) * 1000)
            stage.settle()
            samples["claim cpu"].append((controller_cpu() - before) * 1000 / rounds)

        before = controller_cpu()
        time.sleep(IDLE_SECONDS)
        samples["idle cpu"].append((controller_cpu() - before) * 1000 / IDLE_SECONDS)
        status = Path(f"/proc/{stage.processes['controller'].pid}/status").read_text()
        samples["memory"].append(mebibytes(status, "VmRSS"))
        for _ in range(3):
            stage.stop_controller()
            start = time.perf_counter()
            stage.start_controller()
            samples["restart"].append(claim(lines) - start)
            stage.settle()
    check_holdings(stage, made)


def main() -> None:
    order = json.loads(sys.argv[1])
    work = {trial.__name__: trial for trial in (batches, claims, creates, scale)}[order["work"]]
    samples: Samples = defaultdict(list)
    contender = Contender(**order["contender"])
    with Stage(contender, DIALECTS[order["dialect"]], order["simulated"]) as stage:
        stage.open()
        work(stage, samples, order["size"], order["rounds"])
    Path(order["output"]).write_text(json.dumps({"samples": samples, "cpu": stage.cpu}))


if __name__ == "__main__":
    main()
