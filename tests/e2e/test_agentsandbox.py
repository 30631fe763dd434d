"""The agent-sandbox API, on both stores."""

import io
import json
import os
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from k8s_agent_sandbox.exceptions import SandboxRequestError
from k8s_agent_sandbox.models import SandboxDirectConnectionConfig
from k8s_agent_sandbox.sandbox import Sandbox

from agentsandbox import (
    CLAIMS,
    SANDBOXES,
    WITH_AGENT,
    apply_pool,
    condition,
    manifest,
    on_a_volume,
    remove_all,
    router_url,
    wait_for_reason,
)
from harness import REPO, wait_until
from manifests import tiny_pod_template


class Lookups:
    """What the client's handle reads from Kubernetes, which an embedded server is not."""

    def __init__(self, endpoint):
        self.endpoint = endpoint

    def get_sandbox(self, name, _namespace):
        return self.endpoint.get(SANDBOXES, name)


def connect(endpoint, name):
    config = SandboxDirectConnectionConfig(api_url=router_url(endpoint))
    return Sandbox(name, name, connection_config=config, k8s_helper=Lookups(endpoint))


@pytest.fixture
def name(name, endpoint):
    yield name
    remove_all(endpoint, name)


def test_a_warm_claim_takes_its_variables_and_serves_the_runtime_routes(endpoint, name):
    apply_pool(endpoint, name, {"sandbar.dev/warm-env": "true"}, envVarsInjectionPolicy="Allowed")
    env = [{"name": "GREETING", "value": "h\u00e9 there"}]
    endpoint.apply(manifest("SandboxClaim", name, warmPoolRef={"name": name}, env=env))
    wait_for_reason(endpoint, CLAIMS, name, "DependenciesReady")
    bound = endpoint.status(CLAIMS, name)["sandbox"]["name"]
    assert bound.startswith(f"{name}-")
    box = connect(endpoint, bound)

    ran = box.commands.run("""sh -c 'echo "$GREETING"; id -u; pwd >&2; exit 3'""")
    assert (ran.stdout, ran.stderr, ran.exit_code) == ("h\u00e9 there\n0\n", "/tmp\n", 3)
    late = box.commands.run("sleep 60", command_timeout=0.2)
    assert (late.timed_out, late.exit_code) == (True, 124)

    data = os.urandom(3 << 20)
    box.files.write("a b/100%25.bin", io.BytesIO(data))
    assert box.files.read("a b/100%25.bin") == data
    assert [(one.name, one.size) for one in box.files.list("a b")] == [("100%25.bin", len(data))]
    assert box.files.exists("a b") and not box.files.exists("other")
    with pytest.raises(SandboxRequestError) as refusal:
        box.files.read("../etc/passwd", allow_unsafe_paths=True)
    assert refusal.value.status_code == 403

    endpoint.delete(CLAIMS, name)
    wait_until(lambda: not endpoint.get(SANDBOXES, bound), "the sandbox to go with its claim", 60)


def test_a_file_survives_scale_to_zero_by_hand_and_when_idle(endpoint, name):
    def apply(mode, annotations=None):
        annotations = WITH_AGENT | (annotations or {})
        endpoint.apply(manifest("Sandbox", name, annotations, operatingMode=mode, **on_a_volume()))

    apply("Running")
    wait_for_reason(endpoint, SANDBOXES, name, "DependenciesReady")
    box = connect(endpoint, name)
    box.files.write("kept.txt", "still here")
    assert box.commands.run("touch /lost.txt").exit_code == 0

    apply("Suspended")
    wait_for_reason(endpoint, SANDBOXES, name, "PodTerminated", "Suspended")
    assert endpoint.get("pod", name) is None
    apply("Running", {"sandbar.dev/suspend-after-idle": "2s"})
    # The handle still sends the first pod's address.
    assert box.files.read("kept.txt") == b"still here"
    assert box.commands.run("ls /lost.txt").exit_code != 0
    assert box.commands.run("sleep 3").exit_code == 0  # It outlasts the limit.

    wait_for_reason(endpoint, SANDBOXES, name, "PodTerminated", "Suspended")

    url = f"{router_url(endpoint)}/execute"

    def wake(_):
        headers = {"X-Sandbox-ID": name}
        reply = httpx.post(url, headers=headers, json={"command": "cat kept.txt"}, timeout=120)
        return reply.json().get("stdout", reply.text)

    # Each has a connection of its own, and so they spread over the gateway's replicas.
    with ThreadPoolExecutor(6) as callers:
        assert list(callers.map(wake, range(6))) == ["still here"] * 6


def test_a_template_with_a_server_of_its_own_keeps_it(endpoint, name):
    serve = "mkdir -p /www/exists; echo own > /www/exists/a; exec httpd -f -p 8888 -h /www"
    pod = tiny_pod_template(command=["sh", "-c", serve], ports=[{"containerPort": 8888}])
    endpoint.apply(manifest("Sandbox", name, podTemplate=pod, service=True))
    wait_for_reason(endpoint, SANDBOXES, name, "DependenciesReady")
    assert condition(endpoint, SANDBOXES, name)["message"] == "Pod is Ready; Service Exists"
    url = f"{router_url(endpoint)}/exists/a"
    assert httpx.get(url, headers={"X-Sandbox-ID": name}, timeout=60).text == "own\n"
    refused = httpx.get(url, headers={"X-Sandbox-ID": name, "X-Sandbox-Port": "http"})
    assert refused.status_code == 400 and "X-Sandbox-Port" in refused.json()["detail"]


def test_the_manuals_example(server):
    example = REPO / "examples/agent-sandbox.yaml"
    server.cli("apply", "-f", example)
    headers = {"X-Sandbox-ID": "notebook"}
    reply = server.http("POST", "/execute", headers, json={"command": "python3 -V"})
    assert reply.json()["stdout"].startswith("Python 3")
    server.cli("delete", "-f", example)


def test_the_command_line_takes_both_versions(server, name):
    older = manifest("Sandbox", name, version="v1alpha1", podTemplate=tiny_pod_template())
    older["spec"] |= {"replicas": 0, "service": True}
    applied = server.apply(older)
    assert applied.stdout == f"sandbox.agents.x-k8s.io/{name} created\n"
    assert "Service has no address" in applied.stderr
    wait_for_reason(server, SANDBOXES, name, "SandboxSuspended")
    assert server.get(SANDBOXES, name)["spec"]["operatingMode"] == "Suspended"
    assert "unchanged" in server.apply(older).stdout
    header, row = server.cli("get", SANDBOXES, name).stdout.splitlines()
    assert header.split() == ["NAME", "READY", "REASON", "AGE"]
    assert row.split()[:3] == [name, "False", "SandboxSuspended"]
    assert "sandboxes.agents.kruise.io" in server.cli("get", "sandbox", name, check=False).stderr

    del older["spec"]["replicas"]
    server.apply(older)
    wait_for_reason(server, SANDBOXES, name, "DependenciesReady")
    shown = server.get("sandboxes.v1alpha1.agents.x-k8s.io", name)
    assert shown["spec"]["replicas"] == shown["status"]["replicas"] == 1
    server.apply(json.dumps(shown))
    assert server.status(SANDBOXES, name)["nodeName"] == "local"

    older["spec"]["podTemplate"]["spec"]["runtimeClassName"] = "kata"
    assert "runtimeClassName" in server.apply(older, check=False).stderr
