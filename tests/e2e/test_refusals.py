"""Past each limit on a request comes a refusal that names it, and costs the server little."""

import json

import httpx
import pytest

from harness import BASE_IMAGE
from manifests import kruise, pod_template
from pods import container, core, pod_spec
from pressure import MIB, Crowd, answer, capped, head

OBJECTS = "/sandbar/v1/objects"
# The most values that fit in a body, which is the most memory that one can take.
DENSE = [0] * (MIB - 100)


def many(count, make):
    return [make(f"n{number}") for number in range(count)]


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def create(**fields):
    return "POST", "/v2/sandboxes", {"templateID": "base"} | fields


def apply(manifest):
    return "POST", OBJECTS, manifest


def pod(*containers, **fields):
    return apply(core("Pod", "refused", spec=pod_spec(*containers, **fields)))


def batch(name="refused", **spec):
    group = "sandbox.opensandbox.io/v1alpha1"
    return {"apiVersion": group, "kind": "BatchSandbox", "metadata": {"name": name}, "spec": spec}


def patched(patches, **container):
    return apply(batch(replicas=1, template=pod_template(**container), shardPatches=patches))


def volume_claim(name):
    return {"metadata": {"name": name}, "spec": {}}


def one_variable(name):
    return {"name": "main", "env": [{"name": name}]}


REQUESTS = {
    "body": (create(mcp={"a": "x" * 2 * MIB}), 413, "limit is 2 MiB"),
    "dense body": (create(metadata={"a": DENSE}), 400, "metadata.a"),
    "JSON's depth": (create(mcp={"a": nested(100)}), 400, "too deep"),
    "metadata": (create(metadata={"a": "x" * 65536}), 400, "larger than 64 KiB"),
    "variables": (create(envVars={"A": "x" * 98304}), 400, "larger than 96 KiB"),
    "timeout": (create(timeout=30 * 86400 + 1), 400, "to 2592000"),
    "CPUs": (create(cpuCount=1025), 400, "to 1024"),
    "egress rules": (create(network={"denyOut": ["::/0"] * 1001}), 400, "1000 entries"),
    "TLS ports": (create(network={"httpsPorts": list(range(1, 130))}), 400, "128"),
    "mounts": (
        create(volumeMounts=many(33, lambda name: {"name": name, "path": f"/{name}"})),
        400,
        "32",
    ),
    "page": (("GET", "/v2/sandboxes?limit=101", None), 400, "1 to 100"),
    "forks": (("POST", "/sandboxes/any/fork", {"count": 101}), 400, "1 to 100"),
    "samples": (
        ("GET", "/sandboxes/metrics?sandbox_ids=" + ",".join(many(101, str)), None),
        400,
        "1 to 100",
    ),
    "tags": (("POST", "/v3/templates", {"name": "t", "tags": many(33, str)}), 400, "32"),
    "key's name": (("POST", "/api-keys", {"name": "k" * 65}), 400, "64"),
    "volume's name": (("POST", "/volumes", {"name": "v" * 129}), 400, "128"),
    "batch's members": (
        ("POST", "/sandbar/v1/batches", {"name": "b", "template": "base", "count": 1001}),
        400,
        "1 to 1000",
    ),
    "selector": (
        ("GET", f"{OBJECTS}/pods?labelSelector=" + ",".join(many(257, str)), None),
        400,
        "256 terms",
    ),
    "annotations": (apply(core("ConfigMap", "refused", data={"a": "x" * MIB})), 400, "256 KiB"),
    "finalizers": (
        apply(core("ConfigMap", "", metadata={"name": "refused", "finalizers": ["a/b"] * 129})),
        400,
        "finalizers: at most 128",
    ),
    "object's depth": (
        apply(
            core("Lease", "refused", apiVersion="coordination.k8s.io/v1", spec={"a": nested(64)})
        ),
        400,
        "64 levels",
    ),
    "replicas": (
        apply(kruise("SandboxSet", "refused", replicas=10001, template=pod_template())),
        400,
        "to 10000",
    ),
    "containers on this node": (pod(*many(33, container)), 400, "32"),
    "containers": (pod(*many(129, container)), 400, "containers: at most 128"),
    "volumes": (
        pod(container(), volumes=many(1025, lambda name: {"name": name})),
        400,
        "volumes: at most 1024",
    ),
    "claim templates": (
        apply(kruise("Sandbox", "refused", volumeClaimTemplates=many(129, volume_claim))),
        400,
        "volumeClaimTemplates: at most 128",
    ),
    "batch's pods": (apply(batch(replicas=10001, poolRef="p")), 400, "to 10000"),
    "batch's annotations": (apply(batch(replicas=10000, poolRef="p" * 20)), 400, "256 KiB"),
    "patches": (patched([{}] * 1000, args=["x" * 100_000]), 400, "split the batch"),
    "repeats in a patch": (
        patched([{"spec": {"containers": many(4000, one_variable)}}]),
        400,
        "repeat at most 16",
    ),
}


@pytest.mark.parametrize("limit", REQUESTS)
def test_a_request_past_a_limit_is_told_which(server, limit):
    (method, path, body), status, fragment = REQUESTS[limit]
    content = json.dumps(body, separators=(",", ":")) if body else None
    with capped(server, 160):
        reply = server.http(method, path, content=content)
    assert reply.status_code == status, reply.text
    assert fragment in reply.json()["message"]


def test_what_is_too_large_is_refused_before_it_has_arrived(server):
    key = {"X-API-Key": server.key}
    upload = httpx.URL(server.http("GET", "/templates/any/files/hash").json()["url"])
    endless = head("POST /v2/sandboxes", key | {"Transfer-Encoding": "chunked"}) + b"ffffffffff\r\n"
    terabyte = {"Content-Length": 1 << 40}
    for request, status, fragment in [
        (head("GET /" + "a" * MIB), 431, "65536 bytes"),
        (head("GET /", dict.fromkeys(many(256, str), "")), 431, "256 fields"),
        (head("POST /v2/sandboxes", key | terabyte), 413, "2 MiB"),
        (endless + b" " * 64 * MIB, 413, "2 MiB"),
        (head(f"PUT {upload.raw_path.decode()}", terabyte), 413, "4 GiB"),
    ]:
        with capped(server, 32), Crowd(server) as crowd:
            response = answer(crowd.send(request))
            assert (response.status, fragment in response.read().decode()) == (status, True)


def test_a_build_with_too_many_steps_is_not_begun(server, name):
    build = server.http("POST", "/v3/templates", json={"name": name}).json()["buildID"]
    recipe = {"fromImage": BASE_IMAGE, "steps": [{"type": "RUN", "args": ["true"]}] * 257}
    with capped(server, 32):
        reply = server.http("POST", f"/v2/templates/{name}/builds/{build}", json=recipe)
    assert (reply.status_code, "256 steps" in reply.text) == (400, True)


def test_a_team_cannot_ask_for_pods_without_end(server, name):
    names = [f"{name}-{number}" for number in range(4)]
    try:
        for one in names:
            server.apply(batch(one, replicas=5000, poolRef="none"))
        wanted = {"name": name, "template": "base", "count": 1}
        reply = server.http("POST", "/sandbar/v1/batches", json=wanted)
        assert (reply.status_code, reply.headers["Retry-After"]) == (429, "1")
        assert "20000 members" in reply.text
    finally:
        for one in names:
            server.cli("delete", "batchsandbox", one, check=False)


def test_an_agent_refuses_a_form_with_too_many_files(server, sandbox):
    part = 'Content-Disposition: form-data; name="file"; filename="/tmp/f"\r\n\r\n\r\n--b'
    headers = {
        "E2b-Sandbox-Id": sandbox.sandbox_id,
        "X-Access-Token": server.http("GET", f"/sandboxes/{sandbox.sandbox_id}").json()[
            "envdAccessToken"
        ],
        "Content-Type": "multipart/form-data; boundary=b",
    }
    with capped(server, 32):
        form = "--b" + f"\r\n{part}" * 10001 + "--"
        reply = server.http("POST", "/files", headers, content=form)
    assert (reply.status_code, "10000 files" in reply.text) == (413, True)
