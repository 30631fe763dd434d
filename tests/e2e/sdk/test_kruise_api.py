"""The official SDK, aimed at OpenKruise's paths as that project's Python patch aims it."""

import hashlib

import pytest
from e2b import ConnectionConfig, Sandbox, SandboxException, SandboxQuery

from harness import output, wait_until
from manifests import kruise, tiny_pod_template

EXTENSION = "e2b.agents.kruise.io/"


def sdk_form_of(key):
    check = hashlib.sha256(f"openkruise-agents/e2b-key-compat/v1{key}".encode()).hexdigest()[:16]
    return f"e2b_6f6b616701{len(key):08x}{key.encode().hex()}{check}"


@pytest.fixture
def options(endpoint, monkeypatch):
    def by_path(_config, sandbox_id, _domain, port=None):
        return f"{endpoint.env['E2B_SANDBOX_URL']}/kruise/{sandbox_id}/{port or 49983}"

    monkeypatch.setattr(ConnectionConfig, "get_sandbox_url", by_path)
    api = {"api_url": endpoint.url + "/kruise/api", "api_key": sdk_form_of(endpoint.key)}
    return endpoint.sdk_options | api


@pytest.fixture
def pool(endpoint, name):
    runtimes = [{"name": "agent-runtime"}]
    template = tiny_pod_template(resources={"limits": {"memory": "64Mi"}})
    endpoint.apply(kruise("SandboxSet", name, replicas=1, template=template, runtimes=runtimes))
    wait_until(lambda: endpoint.status("sbs", name).get("availableReplicas"), "a spare", 60)
    yield name
    endpoint.delete("sbs", name)


def test_a_sandboxs_whole_life(endpoint, options, pool):
    metadata = {"job": pool, "label:tier": pool, EXTENSION + "return-sandbox-ip": "true"}
    with Sandbox.create(pool, metadata=metadata, envs={"A": "b"}, **options) as sandbox:
        assert output(sandbox, "echo $A") == "b"
        sandbox.files.write("note", "text")
        assert Sandbox.connect(sandbox.sandbox_id, **options).files.read("note") == "text"

        (stored,) = endpoint.list("sbx", f"tier={pool}")
        assert stored["metadata"]["annotations"]["job"] == pool
        info = sandbox.get_info()
        assert (info.template_id, info.memory_mb) == (pool, 64)
        assert info.metadata == {
            "job": pool,
            "tier": pool,
            EXTENSION + "sandbox-ip": stored["status"]["podInfo"]["podIP"],
            EXTENSION + "sandbox-resource": "default/" + stored["metadata"]["name"],
        }
        listed = Sandbox.list(query=SandboxQuery(metadata={"job": pool}), **options).next_items()
        assert [one.sandbox_id for one in listed] == [sandbox.sandbox_id]
        sandbox.set_timeout(1000)
        assert sandbox.get_info().end_at > info.end_at

        templates = endpoint.http("GET", "/kruise/api/templates").json()
        assert [one["memoryMB"] for one in templates if one["templateID"] == pool] == [64]
        check_the_browser_handshake(endpoint, sandbox)
        assert sandbox.kill()


def check_the_browser_handshake(endpoint, sandbox):
    version = '{"Browser": "B", "webSocketDebuggerUrl": "ws://localhost:9222/devtools/x"}'
    sandbox.files.write("www/json/version", version)
    output(sandbox, "httpd -p 127.0.0.1:9222 -h www")
    reply = endpoint.http("GET", f"/kruise/api/browser/{sandbox.sandbox_id}/json/version").json()
    address = f"wss://{sandbox.sandbox_domain}/kruise/{sandbox.sandbox_id}/9222/devtools/x"
    assert reply == {"Browser": "B", "webSocketDebuggerUrl": address}


@pytest.mark.parametrize(
    "extension", ["csi-volume-name", "reserve-paused-sandbox-duration", "no-such-thing"]
)
def test_an_extension_that_cannot_be_honoured_is_named(options, extension):
    with pytest.raises(SandboxException, match=f"400.*{extension}"):
        Sandbox.create(metadata={EXTENSION + extension: "x"}, **options)


def test_a_key_with_a_wrong_checksum_is_refused(endpoint):
    right = sdk_form_of(endpoint.key)
    wrong = right[:-1] + ("0" if right[-1] != "0" else "1")
    for key, status in [(right, 200), (wrong, 401)]:
        reply = endpoint.http("GET", "/kruise/api/api-keys/compatible", {"X-API-Key": key})
        assert reply.status_code == status
