"""The test cluster, and Sandbar on it. tools/e2e --cluster runs pytest on its network."""

import json
import os
import subprocess
from pathlib import Path

from harness import REPO, Endpoint, Server, sandbar, wait_until
from kube_api import KubeApi
from role_pods import ROLES, SYSTEM_NAMESPACE, ready_pods, selector_of


def call(*command, stdin="", check=True):
    """Runs a program to its end, and returns the CompletedProcess."""
    result = subprocess.run(
        list(map(str, command)), input=stdin, capture_output=True, text=True, timeout=300
    )
    assert not check or result.returncode == 0, f"{command}: {result.stderr}"
    return result


class Cluster:
    def __init__(self):
        self.folder = Path(os.environ["CLUSTER_DIR"])
        self.api = KubeApi()

    def tool(self, *args):
        """Runs tools/test-cluster, for `restart-api`, `stop-api` and so on."""
        try:
            return call(REPO / "tools/test-cluster", *args)
        finally:
            self.api.connection.close()

    def kubectl(self, *args, stdin="", check=True):
        return call("kubectl", *args, stdin=stdin, check=check)

    def helm(self, *args, check=True):
        return call("helm", "-n", SYSTEM_NAMESPACE, *args, check=check)

    def load_image(self, name, archive):
        self.tool("load", name, archive)

    def pods(self, role):
        """The ready pods of the controller, the manager or the gateway."""
        return ready_pods(self.api, role)

    def logs(self, role, lines=1000):
        flags = ["-n", SYSTEM_NAMESPACE, "-l", selector_of(role), "--prefix", f"--tail={lines}"]
        result = self.kubectl("logs", *flags, check=False)
        return result.stdout + result.stderr

    def leader(self, lease="f57b9a68.kruise.io"):
        """The ready pod of the controller that holds the lease."""

        def holder():
            spec = (self.api.get("lease", lease, SYSTEM_NAMESPACE) or {}).get("spec", {})
            identity = spec.get("holderIdentity") or ""
            pods = self.pods("controller")
            return [pod for pod in pods if identity.startswith(pod["metadata"]["name"])]

        return wait_until(holder, f"a holder of {lease}", 60)[0]

    def wait_for_replicas(self):
        for role in ROLES:
            wait_until(lambda role=role: len(self.pods(role)) == 2, f"two of the {role}", 120)


class OnCluster(Endpoint):
    """Objects go to the API server, and `cli` is kubectl."""

    on_cluster = True
    cluster: Cluster

    def cli(self, *args, stdin="", check=True):
        # As `sandbar delete` does, return once the deletion is stored.
        flags = ["--wait=false"] if args[0] == "delete" else []
        return self.cluster.kubectl(*args, *flags, stdin=stdin, check=check)

    def get(self, kind, name):
        return self.cluster.api.get(kind, name)

    def list(self, kind, selector=None):
        return self.cluster.api.list(kind, selector)

    def load_image(self, name, archive):
        self.cluster.load_image(name, archive)


class Installed(OnCluster):
    """Both charts, reached through their Services."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.install()

    def install(self):
        """Installs or upgrades, with the tests' values."""
        exports = self.cluster.tool("install").stdout.splitlines()
        self.env = dict(line.removeprefix("export ").split("=", 1) for line in exports)

    @property
    def log(self):
        return "".join(self.cluster.logs(role, 8) for role in ROLES)


class ServerBeside(OnCluster, Server):
    """`sandbar serve --kubeconfig`, outside the cluster but on its network."""

    def __init__(self, cluster):
        self.cluster = cluster
        cluster.kubectl("apply", "--server-side", "-f", "-", stdin=sandbar("crds").stdout)
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        namespace = {
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": SYSTEM_NAMESPACE},
        }
        cluster.kubectl("apply", "-f", "-", stdin=json.dumps(namespace))
        flags = ["--kubeconfig", cluster.folder / "sandbar.kubeconfig"]
        flags += ["--store-dir", cluster.folder / "store"]
        if cluster.api.list("nodes"):
            flags += ["--agent-image", call(REPO / "tools/cluster/load-images").stdout.strip()]
            cluster.kubectl("apply", "-f", REPO / "deploy/base.yaml")
        Server.__init__(self, *flags)

    def reset(self):
        """It keeps nothing on this machine."""
