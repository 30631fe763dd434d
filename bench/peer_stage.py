"""Runs one contender, Sandbar or a peer, beside a fresh test cluster, and meters what it costs."""

import os
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from string import Template
from typing import Any

from audit_log import AuditLog
from batch_objects import wait_for
from batches_on_cluster import kubectl
from kube_api import KubeApi
from peer_dialects import POOL, Dialect
from peer_file import Contender
from report import cpu_seconds
from sandbar_client import API_KEY, BIN, PATIENCE

FOLDER = Path(os.environ["CLUSTER_DIR"])
NODE_ADDRESS = "10.213.0.1"
MANAGER_ADDRESSES = ["10.213.0.11", "10.213.0.12"]
MANAGER_PORT = 8080
QUIET_SECONDS = 0.6

# A manager may listen on fixed ports, so each has a network of its own on the node's bridge.
ON_OWN_NETWORK = f"""
ip link set lo up
ip link add eth0 type veth peer name $HOSTNAME netns $PPID
nsenter -t $PPID -n ip link set $HOSTNAME master node0 up
ip addr add $POD_IP/24 dev eth0
ip link set eth0 up
ip route add default via {NODE_ADDRESS}
exec "$@"
"""


def cluster_processes() -> dict[str, list[int]]:
    """By the part that they play. Pods are in cgroups further down, and are left out."""
    cgroup = Path((FOLDER / "cgroups").read_text().split()[0])
    parts: dict[str, list[int]] = {"API server and etcd": [], "other daemons": []}
    for listing in [cgroup / "cgroup.procs", *cgroup.glob("daemons/cgroup.procs")]:
        for pid in listing.read_text().split():
            with suppress(OSError):
                name = Path(f"/proc/{pid}/comm").read_text().strip()
                if name in ("kube-apiserver", "etcd"):
                    parts["API server and etcd"].append(int(pid))
                elif name.startswith("kube"):
                    parts["other daemons"].append(int(pid))
    return parts


class Stage(ExitStack):
    """Leaving it ends the processes that it started."""

    def __init__(self, contender: Contender, dialect: Dialect, simulated: bool) -> None:
        super().__init__()
        self.contender, self.dialect, self.simulated = contender, dialect, simulated
        self.api = KubeApi()
        self.size = 0
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.cpu: Counter[str] = Counter()  # Microseconds while metered, by part.

    def open(self) -> None:
        kubectl("create", "namespace", "sandbox-system")
        wait_for("an account", lambda: self.api.get("sa", "default", "sandbox-system"))
        for path in self.contender.manifests:
            kubectl("apply", "--server-side", "-f", path)
        if not self.contender.manifests:
            crds = subprocess.check_output([BIN / "sandbar", "crds"])
            kubectl("apply", "--server-side", "-f", "-", stdin=crds)
        kubectl("wait", "--for=condition=Established", "crd", "--all")
        config = (FOLDER / "sandbar.kubeconfig").read_text().replace("127.0.0.1", NODE_ADDRESS)
        (FOLDER / "contender.kubeconfig").write_text(config)
        if self.simulated:
            self._start(
                "node", [sys.executable, str(Path(__file__).with_name("simulated_node.py"))]
            )
        self.start_controller()

    def _start(self, role: str, command: list[str], **more: str) -> None:
        given = {"KUBECONFIG": str(FOLDER / "contender.kubeconfig"), "E2B_ADMIN_KEY": API_KEY}
        arguments = [Template(word).safe_substitute(given) for word in command]
        env = os.environ | self.contender.env | given | more
        with (FOLDER / f"log/{role}.log").open("ab") as log:
            self.processes[role] = subprocess.Popen(arguments, env=env, stdout=log, stderr=log)
        self.callback(self.processes[role].wait)
        self.callback(self.processes[role].kill)

    def start_controller(self) -> None:
        self._start("controller", self.contender.controller)

    def stop_controller(self) -> None:
        process = self.processes.pop("controller")
        process.terminate()
        process.wait(PATIENCE)

    def start_managers(self) -> None:
        def is_up(address: str) -> bool:
            self._check_processes()
            with suppress(OSError):
                url = f"http://{address}:{MANAGER_PORT}/health"
                with urllib.request.urlopen(url, timeout=PATIENCE):
                    return True
            return False

        for number, address in enumerate(MANAGER_ADDRESSES):
            role = f"manager{number}"
            command = ["unshare", "--net", "sh", "-ec", ON_OWN_NETWORK, "sh"]
            self._start(role, command + self.contender.manager, HOSTNAME=role, POD_IP=address)
            wait_for(role, partial(is_up, address))

    def _check_processes(self) -> None:
        for role, process in self.processes.items():
            if process.poll() is not None:
                log = (FOLDER / f"log/{role}.log").read_text()[-2000:]
                raise RuntimeError(f"the {role} ended with {process.returncode}:\n{log}")

    def fill(self, size: int, template: Any) -> None:
        """Makes the pool, or resizes it."""
        manifests = self.dialect.pool(size, template)
        if self.size:
            self.api.patch(self.dialect.pools, POOL, manifests[-1])
        else:
            for manifest in manifests:
                self.api.create(manifest)
        self.size = size
        self.settle()

    def settle(self) -> None:
        """Until the pool is full and the contender has stopped writing."""

        def is_full() -> bool:
            status = self.api.get(self.dialect.pools, POOL).get("status", {})
            return self.dialect.is_full(status, self.size)

        def is_settled() -> bool:
            self._check_processes()
            if not is_full():
                return False
            log = AuditLog()
            time.sleep(QUIET_SECONDS)
            return not log.writes() and is_full()

        wait_for("the pool to settle", is_settled)

    @contextmanager
    def metered(self) -> Iterator[None]:
        parts = cluster_processes() | {"load generator": [os.getpid()]}
        for role, process in self.processes.items():
            part = "simulated node" if role == "node" else "its own processes"
            parts.setdefault(part, []).append(process.pid)
        before = {part: cpu_seconds(*pids) for part, pids in parts.items()}
        yield
        for part, pids in reversed(parts.items()):
            self.cpu[part] += round((cpu_seconds(*pids) - before[part]) * 1e6)
