"""Measures the agent-sandbox API, on the test cluster, against its targets.

Exits with 1 on a miss.
"""

import argparse
import json
import os
import random
import statistics
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from audit_log import AuditLog
from cluster import install, wait_for, wait_for_quiet
from kube_api import KubeApi
from kube_watch import watch
from report import WARM_UP_ROUNDS, Target, percentile, positive, verdict
from role_pods import is_ready

GROUP = "extensions.agents.x-k8s.io"
CLAIMS, POOLS, TEMPLATES = (f"sandbox{s}.{GROUP}" for s in ["claims", "warmpools", "templates"])
SANDBOXES = "sandboxes.agents.x-k8s.io"
POOL = "bench"
REST = 0.2  # Each timed request finds the server at rest.


def manifest(kind: str, name: str, **spec: Any) -> Any:
    metadata = {"name": name}
    return {"apiVersion": f"{GROUP}/v1beta1", "kind": kind, "metadata": metadata, "spec": spec}


def wait_for_pool(api: KubeApi, field: str, size: int) -> None:
    wait_for("the pool to fill", lambda: api.get(POOLS, POOL).get("status", {}).get(field) == size)
    wait_for_quiet(0.5)


@contextmanager
def pool_of(api: KubeApi, size: int, **pod: Any) -> Iterator[None]:
    container = {"name": "main", "image": "localhost/busybox:test"}
    pod |= {"containers": [container], "terminationGracePeriodSeconds": 0}
    api.create(manifest("SandboxTemplate", POOL, podTemplate={"spec": pod}))
    api.create(manifest("SandboxWarmPool", POOL, replicas=size, sandboxTemplateRef={"name": POOL}))
    try:
        yield
    finally:
        api.delete(POOLS, POOL)
        api.delete(TEMPLATES, POOL)
        wait_for("the pool to go", lambda: not api.list(SANDBOXES))


@contextmanager
def ready_claim(api: KubeApi) -> Iterator[tuple[Any, float]]:
    """The claim, and the seconds from the reply to its create until a watch shows it Ready."""
    name = f"bench-{uuid.uuid4().hex[:8]}"
    with watch(CLAIMS, f"metadata.name={name}") as events:
        time.sleep(REST)
        api.create(manifest("SandboxClaim", name, warmPoolRef={"name": POOL}))
        start = time.perf_counter()
        try:
            for line in events:
                seconds = time.perf_counter() - start
                claim = json.loads(line)["object"]
                if is_ready(claim):
                    break
            else:
                raise RuntimeError("the watch ended")
            if claim["status"]["sandbox"]["name"] == name:
                raise RuntimeError("the claim started cold")
            yield claim, seconds
        finally:
            api.delete(CLAIMS, name)


def bare_writes(bare: KubeApi, claim: Any) -> float:
    """The controller's three writes, one after another, on objects that are bound already."""
    path = bare.path(CLAIMS, claim["metadata"]["name"])
    sandbox_path = bare.path(SANDBOXES, claim["status"]["sandbox"]["name"])
    claim, sandbox = bare.request("GET", path), bare.request("GET", sandbox_path)
    time.sleep(REST)

    def put(where: str, body: Any) -> tuple[Any, float]:
        body["metadata"]["annotations"]["bench"] = str(time.time())
        del body["metadata"]["managedFields"]
        return bare.request("PUT", where, body), bare.seconds

    claim, first = put(path, claim)
    _, second = put(sandbox_path, sandbox)
    conditions = claim["status"]["conditions"]
    conditions[1:] = [conditions[0] | {"type": "Bench", "message": str(time.time())}]
    _, third = put(f"{path}/status", claim)
    return first + second + third


def writes_until_ready(log: AuditLog, name: str) -> int:
    wait_for("the log", lambda: any(w.resource == "sandboxclaims/status" for w in log.writes()))
    # An Event is sent on the side, and nothing waits for it.
    writes = [write for write in log.writes() if write.resource != "events"]
    return 1 + [(w.resource, w.name) for w in writes].index(("sandboxclaims/status", name))


def claims(api: KubeApi, rounds: int) -> list[Target]:
    bare = KubeApi(account="agents-sandbox-controller")
    floors: list[float] = []
    times: list[float] = []
    counts: list[int] = []
    order = random.Random(1)
    with pool_of(api, 2):
        wait_for_pool(api, "readyReplicas", 2)
        with ready_claim(api) as (bound, _):
            for _ in range(WARM_UP_ROUNDS + rounds):
                for is_bare in order.sample([True, False], 2):
                    wait_for_quiet(0.5)
                    wait_for_pool(api, "readyReplicas", 2)
                    if is_bare:
                        floors.append(bare_writes(bare, bound) * 1000)
                        continue
                    log = AuditLog()
                    with ready_claim(api) as (claim, seconds):
                        times.append(seconds * 1000)
                        counts.append(writes_until_ready(log, claim["metadata"]["name"]))
    floors, times = floors[WARM_UP_ROUNDS:], times[WARM_UP_ROUNDS:]
    print(f"{f'{rounds} samples':<42}{'p50 ms':>8}{'p99 ms':>10}")
    for name, taken in [("Three bare writes", floors), ("Warm claim, created to Ready", times)]:
        print(f"{name:<42}{statistics.median(taken):>8.2f}{percentile(taken, 0.99):>10.2f}")
    ratio = statistics.median(times) / statistics.median(floors)
    return [
        Target("Writes until a warm claim is Ready", max(counts), 3, ""),
        Target("Warm claim, over those writes bare", ratio, 2, "x"),
    ]


def fill(api: KubeApi, size: int) -> list[Target]:
    log = AuditLog()
    start = time.monotonic()
    # No scheduler takes these pods, so the node need not hold them.
    with pool_of(api, size, schedulerName="none"):
        wait_for_pool(api, "replicas", size)
        print(f"A pool of {size} and its pods, until quiet: {time.monotonic() - start:.1f} s")
        creates = sum((w.verb, w.resource) == ("create", "sandboxes") for w in log.writes())
    return [Target(f"Creates beyond {size}, for a pool of {size}", creates - size, 0, "")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=positive, default=30, help="of a claim (30)")
    parser.add_argument("--pool", type=positive, default=500, help="members to fill (500)")
    options = parser.parse_args()
    install()
    api = KubeApi()
    print(f"\n{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}\n")
    targets = claims(api, options.samples) + fill(api, options.pool)
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
