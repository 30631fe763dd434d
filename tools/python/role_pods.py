"""Finds Sandbar's pods on the test cluster, and their processes on this machine."""

import contextlib
from pathlib import Path
from typing import Any

from kube_api import KubeApi

SYSTEM_NAMESPACE = "sandbox-system"
ROLES = ["controller", "manager", "gateway"]


def selector_of(role: str) -> str:
    return f"app.kubernetes.io/part-of=sandbar,app.kubernetes.io/component={role}"


def is_ready(pod: Any) -> bool:
    conditions = pod.get("status", {}).get("conditions", [])
    ready = any(one["type"] == "Ready" and one["status"] == "True" for one in conditions)
    return ready and "deletionTimestamp" not in pod["metadata"]


def ready_pods(api: KubeApi, role: str) -> list[Any]:
    return [pod for pod in api.list("pods", selector_of(role), SYSTEM_NAMESPACE) if is_ready(pod)]


def process_of(pod: Any) -> int:
    """The id of the one process in the cgroup of the pod's container."""
    container = pod["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
    found = []
    for cgroups in Path("/proc").glob("[0-9]*/cgroup"):
        with contextlib.suppress(OSError):
            if container in cgroups.read_text():
                found.append(int(cgroups.parent.name))
    (process,) = found
    return process
