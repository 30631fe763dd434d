"""Measures Sandbar, installed on the test cluster, against its targets. Exits with 1 on a miss."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from audit_log import AuditLog
from kube_api import KubeApi
from report import Target, mebibytes, percentile, positive, verdict
from role_pods import ROLES, process_of, ready_pods
from sandbar_client import PATIENCE, Client
from turns import by_turns

TOOL = Path(__file__).resolve().parents[1] / "tools/test-cluster"
POOL = "bench"
MEMBERS = f"agents.kruise.io/sandbox-pool={POOL}"


def wait_for(what: str, probe: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not probe():
        if time.monotonic() > deadline:
            raise RuntimeError(f"gave up waiting for {what}")
        time.sleep(0.1)


def wait_for_quiet(seconds: float) -> None:
    def quiet() -> bool:
        log = AuditLog()
        time.sleep(seconds)
        return not log.writes()

    wait_for("Sandbar's writes to end", quiet)


def install() -> dict[str, str]:
    """Installs or upgrades the charts, and gives the variables for an SDK."""
    exports = subprocess.check_output([TOOL, "install"], text=True).splitlines()
    return dict(line.removeprefix("export ").split("=", 1) for line in exports)


def kruise(kind: str, **spec: Any) -> Any:
    metadata = {"name": POOL}
    return {
        "apiVersion": "agents.kruise.io/v1alpha1",
        "kind": kind,
        "metadata": metadata,
        "spec": spec,
    }


def wait_for_spares(api: KubeApi, size: int) -> None:
    def full() -> bool:
        status = api.get("sbs", POOL).get("status", {})
        return bool(status.get("availableReplicas") == size == len(api.list("sbx", spares)))

    spares = f"{MEMBERS},agents.kruise.io/sandbox-claimed=false"
    wait_for("the pool to fill", full)


@contextmanager
def pool_of(api: KubeApi, size: int) -> Iterator[None]:
    container = {"name": "main", "image": "localhost/busybox:test"}
    template = {"spec": {"containers": [container], "terminationGracePeriodSeconds": 0}}
    runtimes = [{"name": "agent-runtime"}]
    api.create(kruise("SandboxSet", replicas=size, template=template, runtimes=runtimes))
    try:
        wait_for_spares(api, size)
        yield
    finally:
        api.delete("sbs", POOL)
        api.request("DELETE", f"{api.path('sbx')}?labelSelector={MEMBERS}")
        wait_for("the pool to go", lambda: not api.list("sbx", MEMBERS))


def create_times(api: KubeApi, env: dict[str, str], rounds: int) -> list[Target]:
    url = urlsplit(env["E2B_API_URL"])
    client = Client(url.port or 80, url.hostname or "", env["E2B_API_KEY"])
    # The floor writes a Sandbox that was claimed in the same way, as the manager's account: so it
    # passes the same authorization, and no webhook either.
    client.create(POOL)
    (claimed,) = api.list("sbx", f"{MEMBERS},agents.kruise.io/sandbox-claimed=true")
    path = api.path("sbx", claimed["metadata"]["name"])
    bare = KubeApi(account="agents-sandbox-manager")

    def update() -> float:
        sandbox = bare.request("GET", path)
        sandbox["metadata"]["annotations"]["bench"] = str(time.time())
        del sandbox["metadata"]["managedFields"]
        time.sleep(0.2)  # A create too finds the server at rest.
        bare.request("PUT", path, sandbox)
        return bare.seconds

    def create() -> float:
        start = time.perf_counter()
        sandbox = client.create(POOL)
        elapsed = time.perf_counter() - start
        client.kill(sandbox)
        return elapsed

    def rest() -> None:
        wait_for_spares(api, 2)
        wait_for_quiet(0.5)

    ways = {"Bare conditional update": update, "Warm E2B create": create}
    seconds = by_turns(ways, rounds, rest)
    samples = {name: [one * 1000 for one in taken] for name, taken in seconds.items()}

    print(f"{f'To the reply, {rounds} samples':<42}{'p50 ms':>8}{'p99 ms':>10}")
    for name, taken in samples.items():
        print(f"{name:<42}{statistics.median(taken):>8.2f}{percentile(taken, 0.99):>10.2f}")
    floor, warm = map(statistics.median, samples.values())
    return [Target("Warm create, over a bare update", warm / floor, 1.5, "x")]


def claim_writes(api: KubeApi, count: int) -> list[Target]:
    with pool_of(api, count):
        spares = {sandbox["metadata"]["name"] for sandbox in api.list("sbx", MEMBERS)}
        wait_for_quiet(1)
        log = AuditLog()
        api.create(kruise("SandboxClaim", templateName=POOL, replicas=count))
        try:
            wait_for(
                "the claim",
                lambda: api.get("sbc", POOL).get("status", {}).get("phase") == "Completed",
            )
            wait_for_spares(api, count)
            wait_for_quiet(1)
            writes = log.writes()
        finally:
            api.delete("sbc", POOL)

    # The rest is the refill: new Sandboxes, their pods, and the set's status.
    own = [
        write
        for write in writes
        if write.resource.startswith("sandboxclaims")
        or write.name.partition(".")[0] in spares  # An Event's name begins with its object's.
    ]
    for title, group in [("Claim", own), ("Refill", [w for w in writes if w not in own])]:
        counts = Counter(f"{write.verb} {write.resource}" for write in group)
        print(f"{title} of {count}:", ", ".join(f"{n} {what}" for what, n in counts.items()))
    return [Target(f"Writes beyond {count}, for a claim of {count}", len(own) - count, 4, "")]


def idle(api: KubeApi, seconds: int) -> list[Target]:
    wait_for_quiet(2)
    log = AuditLog()
    time.sleep(seconds)
    targets = [Target(f"Writes but leases, idle for {seconds} s", len(log.writes()), 0, "")]
    for role in ROLES:
        statuses = [Path(f"/proc/{process_of(pod)}/status") for pod in ready_pods(api, role)]
        largest = max(mebibytes(status.read_text(), "VmRSS") for status in statuses)
        targets.append(Target(f"Idle RSS of the {role}", largest, 30, "MiB"))
    return targets


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench-cluster", description=__doc__)
    parser.add_argument("--only", choices=["create", "claim", "idle"], help="run one part")
    parser.add_argument("--samples", type=positive, default=40, help="of a create (40)")
    parser.add_argument("--claim", type=positive, nargs="+", default=[5, 40], help="sizes (5 40)")
    parser.add_argument("--idle", type=positive, default=30, help="seconds (30)")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    env = install()
    api = KubeApi()
    version = api.request("GET", "/version")["gitVersion"]
    print(f"\n{os.cpu_count()} cores, Kubernetes {version}, load {os.getloadavg()[0]:.1f}\n")
    targets: list[Target] = []
    if options.only in (None, "create"):
        with pool_of(api, 2):
            targets += create_times(api, env, options.samples)
    if options.only in (None, "claim"):
        for count in options.claim:
            targets += claim_writes(api, count)
    if options.only in (None, "idle"):
        targets += idle(api, options.idle)
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
