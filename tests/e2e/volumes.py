"""What tests of volumes that are mounted into running sandboxes need."""

import json

import pytest

from cluster_harness import ServerBeside, call
from harness import REPO, wait_until
from manifests import kruise, tiny_pod_template
from pods import core
from role_pods import SYSTEM_NAMESPACE

RUNTIMES = [{"name": "agent-runtime"}, {"name": "csi"}]
MOUNTS = "e2b.agents.kruise.io/csi-volume-config"
# `touch /tmp/end` restarts the container.
ENDS_ON_REQUEST = ["sh", "-c", "until test -e /tmp/end; do sleep 0.1; done"]


@pytest.fixture(scope="session")
def mounter(endpoint, tmp_path_factory):
    """On a cluster, a ready mounter. The charts bring one; `sandbar serve` does not."""
    manifest = ""
    if isinstance(endpoint, ServerBeside):
        cluster, folder = endpoint.cluster, tmp_path_factory.mktemp("charts")
        image = endpoint.flags[endpoint.flags.index("--agent-image") + 1]
        call(REPO / "deploy/package", folder, image)
        [chart] = folder.glob("sandbar-controller-*.tgz")
        flags = ["-f", REPO / "tools/cluster/controller.yaml", "-s", "templates/mounter.yaml"]
        manifest = cluster.helm("template", "beside", chart, *flags).stdout
        cluster.kubectl("apply", "-f", "-", stdin=manifest)
    if endpoint.on_cluster:
        wait_until(lambda: endpoint.cluster.pods("mounter"), "the mounter", 60)
    yield
    if manifest:
        cluster.kubectl("-n", SYSTEM_NAMESPACE, "delete", "-f", "-", stdin=manifest)


def shared_volume(endpoint, name):
    """Applies a PersistentVolumeClaim, and waits until it can be mounted."""
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    endpoint.apply(core("PersistentVolumeClaim", name, spec=spec))
    wait_until(lambda: endpoint.status("pvc", name).get("phase") == "Bound", "the claim")


def persistent_volume(name, **spec):
    defaults = {"accessModes": ["ReadWriteMany"], "capacity": {"storage": "1Gi"}}
    return core("PersistentVolume", name, spec=defaults | spec)


def pool(endpoint, name, replicas=0, command=ENDS_ON_REQUEST):
    template = tiny_pod_template(command=command)
    endpoint.apply(
        kruise("SandboxSet", name, replicas=replicas, runtimes=RUNTIMES, template=template)
    )
    wait_until(lambda: endpoint.status("sbs", name).get("availableReplicas", 0) == replicas)


def at(path, volume, **fields):
    return {"pvName": volume, "mountPath": path} | fields


def asking_for(*mounts):
    """The metadata of an E2B create."""
    return {MOUNTS: json.dumps(mounts)}


def refusal(endpoint, template, *mounts):
    """The message with which a create fails."""
    body = {"templateID": template, "metadata": asking_for(*mounts)}
    reply = endpoint.http("POST", "/sandboxes", json=body)
    assert reply.status_code >= 400, reply.text
    return reply.json()["message"]
