"""How the agent gets into pods that a kubelet runs."""

import httpx
from e2b import Sandbox

from harness import is_ready, output, wait_until
from manifests import kruise, tiny_pod_template

AGENT = [{"name": "agent-runtime"}]


def running(endpoint, name):
    wait_until(lambda: is_ready(endpoint.status("sbx", name)), f"the sandbox {name}", 60)
    return Sandbox.connect(f"default--{name}", **endpoint.sdk_options)


def test_a_locked_down_pod_keeps_its_entrypoint_and_hook(endpoint, cluster, name):
    template = tiny_pod_template(
        lifecycle={"postStart": {"exec": {"command": ["touch", "/dev/shm/hooked"]}}},
        securityContext={
            "runAsUser": 1000,
            "runAsNonRoot": True,
            "readOnlyRootFilesystem": True,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        },
    )
    del template["spec"]["containers"][0]["command"]
    endpoint.apply(kruise("Sandbox", name, runtimes=AGENT, template=template))
    with running(endpoint, name) as sandbox:
        assert output(sandbox, "id -u; ls /dev/shm").split() == ["1000", "hooked"]
        assert "tail -f /dev/null" in output(sandbox, "tr '\\0' ' ' </proc/1/cmdline")
        selector = f"--field-selector=involvedObject.name={name}"
        wait_until(lambda: "SandboxRunning" in cluster.kubectl("get", "events", selector).stdout)


def test_a_warm_agent_obeys_nobody(endpoint, cluster):
    def warm():
        members = endpoint.list("sbx", "agents.kruise.io/sandbox-claimed=false")
        return [one for one in members if is_ready(one.get("status", {}))]

    agent = f"http://{wait_until(warm, 'a member', 60)[0]['status']['sandboxIp']}:49983"
    assert httpx.get(f"{agent}/health").status_code == 204
    assert httpx.post(f"{agent}/init", json={"accessToken": "mine"}).status_code == 401
    assert httpx.get(f"{agent}/files?path=/etc/passwd").status_code == 401


def test_no_agent_is_added_unasked_and_the_runtime_class_passes(endpoint, cluster, name):
    runtime_class = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "runc"}
    cluster.api.create(runtime_class | {"metadata": {"name": name}})
    template = tiny_pod_template()
    template["spec"]["runtimeClassName"] = name
    endpoint.apply(kruise("Sandbox", name, template=template))
    with running(endpoint, name):
        spec = endpoint.get("pod", name)["spec"]
        assert spec["runtimeClassName"] == name
        assert "initContainers" not in spec


def test_an_image_that_cannot_be_pulled_is_named(endpoint, cluster, name):
    template = tiny_pod_template(image="localhost/absent:1")
    endpoint.apply(kruise("SandboxSet", name, replicas=1, template=template))
    [failure] = wait_until(lambda: endpoint.status("sbs", name).get("conditions"), "a condition")
    assert "localhost/absent:1" in failure["message"]
    endpoint.delete("sbs", name)
