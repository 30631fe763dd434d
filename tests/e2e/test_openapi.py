"""Holds the OpenAPI document to the server: its routes, their keys, requests and replies."""

import io
import re
import tarfile
from urllib.parse import quote

import httpx
import pytest
import yaml
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from harness import BASE_IMAGE, REPO, build_image, is_ready, wait_until
from manifests import kruise, pod_template
from pods import core

DOCUMENT = yaml.safe_load((REPO / "src/manager/openapi.yaml").read_text())
UPGRADE = {"Connection": "Upgrade", "Upgrade": "sandbar-tcp"}
OPERATIONS = {
    operation["operationId"]: (method.upper(), path, item.get("parameters", []), operation)
    for path, item in DOCUMENT["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}


def resolved(part):
    """With references followed, and no room for a field that is not described."""
    if isinstance(part, list):
        return [resolved(item) for item in part]
    if not isinstance(part, dict):
        return part
    if "$ref" in part:
        _, _, section, name = part["$ref"].split("/")
        return resolved(DOCUMENT["components"][section][name])
    closed = {"additionalProperties": False} if "properties" in part else {}
    return closed | {key: resolved(value) for key, value in part.items()}


def check(value, schema):
    Draft202012Validator(schema, format_checker=Draft202012Validator.FORMAT_CHECKER).validate(value)


def body_schema(operation):
    content = resolved(operation.get("requestBody", {})).get("content", {})
    return content.get("application/json", {}).get("schema")


def misfits(schema, name=""):
    """For each field, at any depth: its name, and a body in which it has a wrong type."""
    if name:
        yield name, 0.5
    if "items" in schema:
        yield from ((inner, [value]) for inner, value in misfits(schema["items"]))
    fields = schema.get("properties", {})
    for field, part in fields.items():
        for inner, value in misfits(part, field):
            yield inner, {field: value}


class Client:
    """Calls operations by their ids, and checks both ways against the document."""

    def __init__(self, server):
        self.http = httpx.Client(base_url=server.url, headers={"X-API-Key": server.key}, timeout=60)
        self.called = set()

    def __call__(self, id, *arguments, json=None, content=None, headers=None, **query):
        method, path, shared, operation = OPERATIONS[id]
        parameters = shared + operation.get("parameters", [])
        assert set(query) <= {one["name"] for one in parameters if one["in"] == "query"}
        target = re.sub(r"\{\w+\}", "{}", path).format(*(quote(a, safe="") for a in arguments))
        options = {"params": query, "headers": headers}
        if json is not None:
            check(json, body_schema(operation))
            if id not in self.called:
                self.check_fields(method, target, options, body_schema(operation), json)
        with self.http.stream(method, target, json=json, content=content, **options) as response:
            kind = response.headers.get("Content-Type", "").partition(";")[0]
            body = next(response.iter_lines()) if "ndjson" in kind else response.read()
        assert str(response.status_code) in operation["responses"], (id, body)
        described = resolved(operation["responses"][str(response.status_code)]).get("content", {})
        assert kind in described if body else not described, (id, kind)
        self.called.add(id)
        if kind != "application/json":
            return body
        check(response.json(), described[kind]["schema"])
        return response.json()

    def check_fields(self, method, target, options, schema, valid):
        """The server knows each field: it refuses a wrong type as that, and not as unknown."""
        # A build that is started wrongly is spent, and the other two have no closed schema.
        if "/builds/" in target or schema["additionalProperties"]:
            return
        for name, wrong in misfits(schema):
            refusal = self.http.request(method, target, json=valid | wrong, **options)
            assert refusal.status_code == 400, (target, wrong, refusal.text)
            check(refusal.json(), resolved(DOCUMENT["components"]["schemas"]["Error"]))
            assert "unknown" not in refusal.json()["message"], (target, name, refusal.text)


@pytest.fixture
def own_server(reuse_server):
    return reuse_server("--pool=1")


def test_the_document_is_valid_and_has_exactly_the_servers_routes(server):
    served = httpx.get(server.url + "/openapi.json").json()
    assert served["paths"] == DOCUMENT["paths"], "describe each route in src/manager/openapi.yaml"
    validate(served)
    assert served["info"]["version"] in server.cli("--version").stdout


def test_a_server_describes_only_what_is_on(reuse_server):
    server = reuse_server("--dialects=opensandbox", "--dashboard=false")
    paths = httpx.get(server.url + "/openapi.json").json()["paths"]
    assert "/sandbar/v1/batches" in paths
    assert not {"/v2/sandboxes", "/ui"} & set(paths)


def test_each_operation_asks_for_the_key_that_is_described(own_server):
    team = own_server.http("POST", "/api-keys", json={"name": "k", "teamName": "acme"}).json()
    with httpx.Client(base_url=own_server.url) as http:
        for id, (method, path, _, operation) in OPERATIONS.items():
            target = re.sub(r"\{\w+\}", "x", path)
            schemes = {name for one in operation.get("security", [{"key": []}]) for name in one}
            assert (http.request(method, target).status_code == 401) == bool(schemes), id
            with http.stream(method, target, headers={"X-API-Key": team["key"]}) as reply:
                admins = reply.status_code == 403 and b"admin key" in reply.read()
            assert admins == (schemes == {"adminKey"}), id


def use_sandboxes(call):
    network = {"allowPublicTraffic": False, "denyOut": ["0.0.0.0/0"], "httpsPorts": [8443]}
    wanted = {"templateID": "base", "metadata": {"a": "b"}, "network": network}
    id = call("createSandbox", json=wanted)["sandboxID"]
    spare = call("createSandboxV1", json={"templateID": "base"})["sandboxID"]
    call("killSandbox", spare)
    call("connectSandbox", id, json={})
    call("connectSandboxV1", id, json={"timeout": 300})
    call("setTimeout", id, json={"timeout": 300})
    call("refreshSandbox", id, json={"duration": 60})
    call("setNetwork", id, json={"denyOut": ["0.0.0.0/0"]})
    call("setRetention", id, json={"pausedRetentionSeconds": 3600})
    call("pauseSandbox", id, json={}, headers={"X-Sandbar-State-Level": "freeze"})
    assert call("listSandboxes", state="paused", metadata="a=b", order="asc", limit=1)
    call("getSandbox", id)
    call("resumeSandbox", id, json={"timeout": 300})
    assert call("listRunningSandboxes")
    assert call("getRoutes")["Routes"]
    assert call("getMetrics", id, start=0)
    assert call("getLatestMetrics", sandbox_ids=id)["sandboxes"]
    assert call("getLogs", id, direction="backward", level="info", search="")["logs"]
    assert call("getLogsV1", id, start=0, limit=5)["logs"]
    call("createSnapshot", id, json={"name": "snap", "memory": False})
    assert call("listSnapshots", sandboxID=id)
    files = {"X-Sandbar-State-Level": "filesystem"}
    assert "sandbox" in call("forkSandbox", id, json={"count": 1}, headers=files)[0]


def use_a_browser(call, server):
    sandbox = server.create()
    sandbox.files.write("json/version", '{"webSocketDebuggerUrl": "ws://localhost:9222/x"}')
    app = sandbox.commands.run("python -um http.server 9222", background=True)
    next(iter(app))
    call("getBrowserVersion", sandbox.sandbox_id, cdpPort=9222)
    call("openTunnel", sandbox.sandbox_id, "9222", headers=UPGRADE)
    app.disconnect()


def use_templates(call):
    build = call("requestBuild", json={"name": "site"})["buildID"]
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as files:
        files.addfile(tarfile.TarInfo("page"))
    link = httpx.URL(call("offerUpload", "site", "abc")["url"])
    call("upload", *link.path.split("/")[2:], content=archive.getvalue(), **link.params)
    steps = [{"type": "COPY", "args": ["page", "/page"], "filesHash": "abc"}]
    call("startBuild", "site", build, json={"fromTemplate": "base", "steps": steps})
    wait_until(lambda: call("getBuildStatus", "site", build, logsOffset=0)["status"] == "ready")
    assert call("getBuildLogs", "site", build, direction="forward")["logs"]
    assert call("listBuilds", "site", statuses="ready")
    call("assignTags", json={"target": "site", "tags": ["v1"]})
    assert call("listTags", "site")
    call("removeTags", json={"name": "site", "tags": ["v1"]})
    for id in ["publishTemplate", "publishTemplateV1"]:
        call(id, "site", json={"public": True})
    for id in ["listTemplates", "listAllTemplates"]:
        assert call(id)
    for id in ["getTemplate", "getTemplateWithBuilds", "findTemplate", "deleteTemplate"]:
        call(id, "site")


def use_volumes(call):
    id = call("createVolume", json={"name": "data"})["volumeID"]
    assert call("listVolumes")
    token = {"headers": {"Authorization": "Bearer " + call("getVolume", id)["token"]}}
    call("makeFolder", id, path="/a", force=True, **token)
    call("writeFile", id, path="/a/b", content=b"text", uid=1, gid=1, mode=0o600, **token)
    call("changePath", id, path="/a/b", json={"mode": 0o644}, **token)
    assert call("listFolder", id, path="/", depth=2, **token)
    for operation in ["readFile", "statPath", "removePath"]:
        call(operation, id, path="/a/b", **token)
    call("deleteVolume", id)


def use_keys(call):
    quota = {"limits": [{"dimension": "sandbox.count", "scope": "all", "limit": 5}]}
    key = call("createKey", json={"name": "ci", "teamName": "acme", "quota": quota})
    for id in ["listKeys", "listTeams", "getCompatibleKey"]:
        assert call(id)
    call("revokeKey", key["id"])


def use_batches(call):
    tasks = [{"command": ["echo", "hello"]}]
    call("createBatch", json={"name": "jobs", "template": "base", "tasks": tasks})
    wait_until(lambda: "exitCode" in call("getBatch", "jobs")["members"][0]["task"])
    assert call("getTaskOutput", "jobs", "0", stream="stdout", offset=0) == b"hello\n"
    call("deleteBatch", "jobs")


def use_objects_and_images(call, folder):
    call("applyObject", json=kruise("SandboxTemplate", "plain", template=pod_template()))
    call("getObject", "sbt", "default", "plain")
    call("listObjects", "sbt", watch=True)
    call("deleteObject", "sbt", "default", "plain")
    sandboxes = call("listObjects", "sbx", namespace="default")["items"]
    running = next(one["metadata"] for one in sandboxes if is_ready(one.get("status", {})))
    assert call("getDashboardEvents", "default", running["name"])
    assert call("listEvents", running["uid"])
    talker = {"name": "main", "image": BASE_IMAGE, "command": ["echo", "hello"]}
    call(
        "applyObject",
        json=core("Pod", "talker", spec={"containers": [talker], "restartPolicy": "Never"}),
    )
    wait_until(
        lambda: call("getObject", "pod", "default", "talker")["status"]["phase"] == "Succeeded"
    )
    assert call("getPodOutput", "default", "talker", follow=False) == b"hello\n"

    call("importImage", "localhost/tiny:1", content=build_image("busybox", folder).read_bytes())
    call("pullImages", json={"images": ["127.0.0.1:1/absent"]})
    assert call("listImages")["images"]
    call("removeImage", "localhost/tiny:1")


def test_every_operation_takes_and_gives_what_is_described(own_server, tmp_path):
    call = Client(own_server)
    with call.http:
        use_sandboxes(call)
        use_a_browser(call, own_server)
        use_templates(call)
        use_volumes(call)
        use_keys(call)
        use_batches(call)
        use_objects_and_images(call, tmp_path)
        for id in ["getHealth", "getOpenApi", "getDashboard", "getDashboardFolder"]:
            call(id)
        call("getDashboardFeed")
        call("getDashboardFile", "main.js")
        for id, (_, path, _, _) in OPERATIONS.items():
            if path.startswith("/secrets"):
                call(id, "x")
    assert call.called == set(OPERATIONS)
