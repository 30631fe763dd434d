"""The cluster's part of batches.py. It needs no node: it reports the pods as ready itself."""

import ipaddress
import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from audit_log import AuditLog
from batch_objects import POOL, PREFIX, batch, pool, wait_for, wait_for_delivery
from kube_api import KubeApi
from kube_watch import watch
from report import SAME_COST, WARM_UP_ROUNDS, Target, cpu_seconds
from sandbar_client import BIN, PATIENCE

# The controller keeps to the first, so that bare writes in the second set nothing off.
SERVED, BARE = "bench-batches", "bench-bare"
FIRST_ADDRESS = ipaddress.ip_address("198.18.0.1")  # Reserved for benchmarks. Nothing dials them.
EVENT_SECONDS = 0.01


def kubectl(*args: str, stdin: bytes = b"") -> None:
    subprocess.run(["kubectl", *args], input=stdin, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def controller() -> Iterator[int]:
    """Gives its process id."""
    crds = subprocess.check_output([BIN / "sandbar", "crds"])
    kubectl("apply", "--server-side", "--force-conflicts", "-f", "-", stdin=crds)
    kubectl("wait", "--for=condition=Established", "crd", "--all")
    for namespace in (SERVED, BARE):
        kubectl("create", "namespace", namespace)
    flags = {
        "kubeconfig": Path(os.environ["CLUSTER_DIR"], "sandbar.kubeconfig"),
        "dialects": "opensandbox",
        "system-namespace": SERVED,
        "sandbox-namespace": SERVED,
        "health-probe-bind-address": "0",
        "log-level": "warn",
    }
    command = [str(BIN / "sandbar"), "controller", *(f"--{k}={v}" for k, v in flags.items())]
    process = subprocess.Popen(command)
    try:
        yield process.pid
    finally:
        process.terminate()
        process.wait(PATIENCE)
        kubectl("delete", "namespace", "--wait=false", SERVED, BARE)


def create(api: KubeApi, manifest: Any, namespace: str) -> Any:
    return api.create(manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}})


def report(api: KubeApi, pod: str, ready: bool, **more: str) -> None:
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}], **more}
    api.request("PATCH", api.path("pods", pod, SERVED) + "/status", {"status": status})


def wait_for_pool(api: KubeApi, field: str, count: int) -> None:
    wait_for(
        f"{count} pods {field}",
        lambda: api.get("pool", POOL, SERVED).get("status", {}).get(field) == count,
    )


def grow_pool(api: KubeApi, size: int) -> None:
    wanted = pool(size)
    wanted["spec"]["template"]["spec"]["schedulerName"] = "none"
    if api.get("pool", POOL, SERVED):
        api.patch("pool", POOL, wanted, SERVED)
    else:
        create(api, wanted, SERVED)
    wait_for_pool(api, "total", size)
    pods = api.list("pods", namespace=SERVED)
    new = [pod["metadata"]["name"] for pod in pods if "podIP" not in pod["status"]]
    for number, name in enumerate(new, len(pods) - len(new)):
        report(api, name, True, podIP=str(FIRST_ADDRESS + number))
    wait_for_pool(api, "available", size)


def bare_writes(api: KubeApi, pool_status: Any, delivered: Any) -> float:
    """The seconds that the controller's three writes take, with the same contents."""
    name, metadata = delivered["metadata"]["name"], delivered["metadata"]
    create(api, batch(name, delivered["spec"]["replicas"]), BARE)
    twin = api.get("pool", POOL, BARE)
    time.sleep(0.5)  # A batch too finds the server at rest.

    def write_status(kind: str, target: Any, status: Any) -> float:
        del target["metadata"]["managedFields"]
        path = api.path(kind, target["metadata"]["name"], BARE) + "/status"
        api.request("PUT", path, target | {"status": status})
        return api.seconds

    seconds = write_status("pool", twin, pool_status)
    change = {field: metadata[field] for field in ("annotations", "finalizers")}
    patched = api.patch("bsbx", name, {"metadata": change}, BARE)
    seconds += api.seconds
    seconds += write_status("bsbx", patched, delivered["status"])
    api.patch("bsbx", name, {"metadata": {"finalizers": None}}, BARE)
    api.delete("bsbx", name, BARE)
    return seconds


def deliveries(api: KubeApi, size: int, rounds: int) -> list[Target]:
    times, floors, writes = [], [], []
    with watch("bsbx", namespace=SERVED) as events:
        for number in range(-WARM_UP_ROUNDS, rounds):
            time.sleep(0.5)
            name = f"of{size}-round{number + WARM_UP_ROUNDS}"
            log = AuditLog()
            start = time.perf_counter()
            create(api, batch(name, size), SERVED)
            end, _, delivered = wait_for_delivery(events, name, size)
            time.sleep(0.5)
            count = len(log.writes())
            floor = bare_writes(api, api.get("pool", POOL, SERVED)["status"], delivered)
            if number >= 0:
                times.append(end - start)
                floors.append(floor)
                writes.append(count)
            api.delete("bsbx", name, SERVED)
            wait_for_pool(api, "allocated", 0)

    taken, floor = statistics.median(times), statistics.median(floors)
    print(f"A batch of {size}: p50 {taken * 1000:.1f} ms; its writes, bare: {floor * 1000:.1f} ms")
    return [
        Target(f"Delivery of {size}, over its bare writes", taken / floor, 2, "x"),
        Target(f"Writes for a batch of {size}", max(writes), 3, ""),
    ]


def event_cost(api: KubeApi, pid: int, size: int, count: int) -> float:
    """The controller's CPU seconds for one pod's change of readiness, with half the pool in use."""

    name = f"half-of{size}"
    create(api, batch(name, size // 2), SERVED)
    wait_for_pool(api, "allocated", size // 2)
    pods = sorted(p["metadata"]["name"] for p in api.list("pods", f"{PREFIX}/pool-name", SERVED))
    time.sleep(4)
    before, start = cpu_seconds(pid), time.monotonic()
    # Each pod in turn becomes unready, and then ready again.
    events = count // 2 * 2
    for number in range(events):
        time.sleep(max(0.0, start + number * EVENT_SECONDS - time.monotonic()))
        report(api, pods[number // 2 % size], number % 2 == 1)
    time.sleep(4)
    cost = (cpu_seconds(pid) - before) / events
    print(f"An event in a pool of {size}: {cost * 1e6:.0f} microseconds of the controller's CPU")
    api.delete("bsbx", name, SERVED)
    wait_for_pool(api, "available", size)
    return cost


def measure(sizes: list[int], rounds: int, pools: list[int], events: int) -> list[Target]:
    targets, costs = [], {}
    with controller() as pid:
        api = KubeApi()
        create(api, pool(0), BARE)
        for size in sorted({*sizes, *pools}):
            grow_pool(api, size)
            if size in sizes:
                targets += deliveries(api, size, rounds)
            if size in pools:
                costs[size] = event_cost(api, pid, size, events)
    small, large = pools
    ratio = costs[large] / costs[small]
    return [*targets, Target(f"An event in a pool of {large}, over {small}", ratio, SAME_COST, "x")]
