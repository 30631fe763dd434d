"""What the benchmarks of batches apply and wait for, on either store."""

import json
import time
from collections.abc import Callable, Iterable
from typing import Any

PREFIX = "sandbox.opensandbox.io"
POOL = "bench"
FILL_SECONDS = 900


def manifest(kind: str, name: str, **spec: Any) -> Any:
    metadata = {"name": name}
    return {"apiVersion": f"{PREFIX}/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def pool(size: int) -> Any:
    """Its pods are reused as they are, so that no sample waits for new ones."""
    container = {"name": "main", "image": "sandbar/base", "command": ["sleep", "infinity"]}
    return manifest(
        "Pool",
        POOL,
        template={"spec": {"containers": [container], "terminationGracePeriodSeconds": 0}},
        capacitySpec={"bufferMin": 0, "bufferMax": size, "poolMin": size, "poolMax": size},
        scaleStrategy={"maxUnavailable": "100%"},
        recycleStrategy={"type": "Noop"},
    )


def batch(name: str, size: int) -> Any:
    return manifest("BatchSandbox", name, replicas=size, poolRef=POOL)


def wait_for(what: str, probe: Callable[[], object]) -> None:
    deadline = time.monotonic() + FILL_SECONDS
    while not probe():
        if time.monotonic() > deadline:
            raise RuntimeError(f"gave up waiting for {what}")
        time.sleep(0.2)


def is_delivered(seen: Any, size: int) -> bool:
    endpoints = seen["metadata"].get("annotations", {}).get(f"{PREFIX}/endpoints", "[]")
    return bool(
        seen.get("status", {}).get("ready") == size == len(set(json.loads(endpoints)) - {""})
    )


def wait_for_delivery(events: Iterable[bytes], name: str, size: int) -> tuple[float, Any, Any]:
    """Reads a watch. Gives the perf_counter() at delivery, and the batch's first and last state."""
    created, line = None, b""
    for line in events:
        arrival = time.perf_counter()
        seen = json.loads(line)["object"]
        if seen["metadata"].get("name") != name:
            continue
        created = created or seen
        if is_delivered(seen, size):
            return arrival, created, seen
    raise RuntimeError(f"the watch ended, after {line!r}")
