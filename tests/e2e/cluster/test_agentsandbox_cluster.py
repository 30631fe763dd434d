"""What of the agent-sandbox API needs Kubernetes: the official client, and the CRDs' own rules."""

import contextlib

import pytest
from k8s_agent_sandbox import SandboxClient
from k8s_agent_sandbox.exceptions import SandboxClaimFailedError, SandboxWarmPoolNotFoundError
from k8s_agent_sandbox.models import (
    SandboxDirectConnectionConfig,
    SandboxInClusterConnectionConfig,
    SandboxLocalTunnelConnectionConfig,
)

from agentsandbox import (
    CLAIMS,
    SANDBOXES,
    WITH_AGENT,
    apply_pool,
    manifest,
    on_a_volume,
    remove_all,
    router_url,
    wait_for_reason,
)
from audit_log import AuditLog
from harness import wait_until
from kube_api import ApiError


@pytest.fixture
def name(name, cluster, endpoint):
    yield name
    remove_all(endpoint, name)


def test_the_official_client_claims_runs_and_moves_files(endpoint, name):
    apply_pool(endpoint, name, WITH_AGENT)
    client = SandboxClient(SandboxDirectConnectionConfig(api_url=router_url(endpoint)))
    log = AuditLog()
    box = client.create_sandbox(name, pod_labels={"sandbox.users.io/job": "test"})
    try:
        assert box.sandbox_id.startswith(f"{name}-")
        assert box.status() == ("SandboxReady", "Pod is Ready")
        box.files.write("in.txt", "moved")
        assert box.commands.run("cp in.txt out.txt").exit_code == 0
        assert box.files.read("out.txt") == b"moved"
        assert {"in.txt", "out.txt"} <= {entry.name for entry in box.files.list(".")}
        wait_until(lambda: endpoint.list("pods", "sandbox.users.io/job=test"), "the pod's label")
        binding = {"sandboxclaims", "sandboxes", "sandboxclaims/status"}
        ours = {box.claim_name, box.sandbox_id}
        assert sum(w.name in ours and w.resource in binding for w in log.writes()) == 3
    finally:
        box.terminate()
    assert endpoint.get("networkpolicy", f"{name}-network-policy")["spec"]["ingress"]
    with pytest.raises(SandboxWarmPoolNotFoundError):
        client.create_sandbox("no-such-pool")
    with pytest.raises(SandboxClaimFailedError, match="EnvVarsInjectionRejected"):
        client.create_sandbox(name, env={"A": "a"})


def test_an_evicted_pod_is_made_again_on_its_volume(cluster, endpoint, name):
    options = {"sandbar.dev/recreate-evicted": "true", "sandbar.dev/runtime-port": "8888"}
    endpoint.apply(manifest("SandboxTemplate", name, options, **on_a_volume()))
    endpoint.apply(manifest("SandboxWarmPool", name, replicas=0, sandboxTemplateRef={"name": name}))
    # This client goes straight to the pod.
    client = SandboxClient(SandboxInClusterConnectionConfig())
    box = client.create_sandbox(name, claim_name=name)
    box.files.write("kept.txt", "still here")
    first = endpoint.get("pod", name)["metadata"]["uid"]

    evicted = {"metadata": {"uid": first}, "status": {"phase": "Failed", "reason": "Evicted"}}

    def replaced():
        pod = endpoint.get("pod", name)
        # The kubelet, which evicted nothing, may write over this.
        if pod and pod["metadata"]["uid"] == first and pod["status"].get("reason") != "Evicted":
            with contextlib.suppress(ApiError):
                cluster.api.request("PATCH", cluster.api.path("pod", name) + "/status", evicted)
        addresses = endpoint.status(CLAIMS, name)["sandbox"].get("podIPs", [])
        return pod and pod["metadata"]["uid"] != first and pod["status"].get("podIP") in addresses

    wait_until(replaced, "another pod", 90)
    wait_for_reason(endpoint, CLAIMS, name, "DependenciesReady")
    client = SandboxClient(SandboxInClusterConnectionConfig())
    assert client.get_sandbox(name).files.read("kept.txt") == b"still here"


def test_volume_claim_templates_cannot_change(endpoint, name):
    sandbox = manifest("Sandbox", name, operatingMode="Suspended", **on_a_volume())
    endpoint.apply(sandbox)
    sandbox["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"] = "other"
    assert "volumeClaimTemplates is immutable" in endpoint.apply(sandbox, check=False).stderr


def test_v1alpha1_is_served_and_the_client_tunnels_to_the_router(cluster, charts, name):
    older = {"version": "v1alpha1"}
    charts.apply(manifest("SandboxTemplate", name, WITH_AGENT, **older, **on_a_volume()))
    source = {"sandboxTemplateRef": {"name": name}, "warmpool": "none"}
    charts.apply(manifest("SandboxClaim", name, **older, **source))
    wait_for_reason(charts, CLAIMS, name, "DependenciesReady")
    path = f"/apis/extensions.agents.x-k8s.io/v1alpha1/namespaces/default/sandboxclaims/{name}"
    assert cluster.api.request("GET", path)["spec"] == source

    tunnel = SandboxLocalTunnelConnectionConfig(router_namespace="sandbox-system")
    box = SandboxClient(tunnel).get_sandbox(name)
    try:
        assert box.commands.run("echo tunnelled").stdout == "tunnelled\n"
    finally:
        box.close_connection()
    # The port that E2B's clients reach gives nobody a sandbox by its name alone.
    assert charts.http("GET", "/list/", headers={"X-Sandbox-ID": name}).status_code == 403

    cluster.kubectl("scale", "sandboxes.v1alpha1.agents.x-k8s.io", name, "--replicas=0")
    wait_for_reason(charts, SANDBOXES, name, "PodTerminated", "Suspended")
