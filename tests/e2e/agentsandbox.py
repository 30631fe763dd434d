"""Builds and follows the objects of the agent-sandbox API, on either store."""

from harness import wait_until
from manifests import tiny_pod_template

SANDBOXES = "sandboxes.agents.x-k8s.io"
CLAIMS = "sandboxclaims.extensions.agents.x-k8s.io"
POOLS = "sandboxwarmpools.extensions.agents.x-k8s.io"
TEMPLATES = "sandboxtemplates.extensions.agents.x-k8s.io"
WITH_AGENT = {"sandbar.dev/agent": "main"}


def manifest(kind, name, annotations=None, version="v1beta1", **spec):
    group = "agents.x-k8s.io" if kind == "Sandbox" else "extensions.agents.x-k8s.io"
    metadata = {"name": name, "annotations": annotations or {}}
    return {"apiVersion": f"{group}/{version}", "kind": kind, "metadata": metadata, "spec": spec}


def on_a_volume():
    """The spec of a sandbox whose working folder is a volume."""
    mounts = [{"name": "data", "mountPath": "/data"}]
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "16Mi"}}}
    return {
        "podTemplate": tiny_pod_template(workingDir="/data", volumeMounts=mounts),
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }


def apply_pool(endpoint, name, annotations, **template):
    """A template and its pool of one, which it waits for."""
    spec = {"podTemplate": tiny_pod_template(workingDir="/tmp")} | template
    endpoint.apply(manifest("SandboxTemplate", name, annotations, **spec))
    endpoint.apply(manifest("SandboxWarmPool", name, sandboxTemplateRef={"name": name}))
    wait_until(lambda: endpoint.status(POOLS, name).get("readyReplicas"), "a ready member", 90)


def condition(endpoint, kind, name, which="Ready"):
    conditions = endpoint.status(kind, name).get("conditions", [])
    return next((one for one in conditions if one["type"] == which), {})


def wait_for_reason(endpoint, kind, name, reason, which="Ready"):
    def reached():
        return condition(endpoint, kind, name, which).get("reason") == reason

    try:
        wait_until(reached, f"{name} to be {reason}", 90)
    except AssertionError as error:
        raise AssertionError(endpoint.status(kind, name)) from error


def remove_all(endpoint, name):
    for kind in [CLAIMS, POOLS, TEMPLATES, SANDBOXES]:
        if endpoint.get(kind, name):
            endpoint.delete(kind, name)


def router_url(endpoint):
    if endpoint.on_cluster and (
        service := endpoint.cluster.api.get("service", "sandbox-router-svc", "sandbox-system")
    ):
        return f"http://{service['spec']['clusterIP']}:8080"
    return endpoint.url
