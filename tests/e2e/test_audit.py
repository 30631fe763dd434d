"""The audit log: who made, reached and removed what."""

import json
from datetime import datetime

import httpx
import pytest
from e2b import Sandbox

from harness import sandbar, wait_until
from manifests import kruise, pod_template


@pytest.fixture
def log(tmp_path):
    return tmp_path / "audit.log"


@pytest.fixture
def audited(reuse_server, log):
    return reuse_server("--pool=1", f"--audit-log={log}")


def records(log, mention):
    lines = [json.loads(line) for line in log.read_text().splitlines() if mention in line]
    assert all(datetime.fromisoformat(line.pop("time")) for line in lines)
    return lines


def test_a_sandbox_is_traced_to_the_keys_that_made_reached_and_removed_it(audited, log):
    maker, other = (
        audited.http("POST", "/api-keys", json={"name": name, "teamName": "acme"}).json()
        for name in ["maker", "other"]
    )
    options = audited.sdk_options | {"api_key": maker["key"]}
    sandbox = Sandbox.create(**options, envs={"PASSWORD": "hunter2"})
    id = sandbox.sandbox_id
    for _ in range(3):
        sandbox.commands.run("echo hunter2")
        audited.http("GET", f"/sandboxes/{id}", headers={"X-API-Key": other["key"]})
    signed = sandbox.download_url("/etc/hostname")
    assert httpx.get(signed).status_code == 200
    assert httpx.get(f"{audited.url}/kruise/{id}/49983/envs").status_code == 401
    assert httpx.get(f"{audited.url}/kruise/{id}/8000/").status_code == 502
    assert audited.http("DELETE", f"/sandboxes/{id}").status_code == 204

    def request(key, team, method, path, status, **more):
        fields = {"key": key, "team": team, "method": method, "path": path, "status": status}
        return {"audit": "request"} | fields | more

    def traffic(port, credential, allowed):
        fields = {"sandbox": id, "port": port, "credential": credential, "allowed": allowed}
        return {"audit": "traffic"} | fields

    admin = maker["createdBy"]["id"]
    assert records(log, maker["id"])[0] == request(
        admin, "admin", "POST", "/api-keys", 201, subjects=[maker["id"]]
    )
    assert records(log, id) == [
        request(maker["id"], "acme", "POST", "/v2/sandboxes", 201, subjects=[id]),
        traffic(49983, "access token", True),
        request(other["id"], "acme", "GET", f"/sandboxes/{id}", 200),
        traffic(49983, "signature", True),
        traffic(49983, "access token", False),
        traffic(8000, "none", True),
        {"audit": "end", "sandbox": id, "team": "acme", "cause": "deleted"},
        request(admin, "admin", "DELETE", f"/sandboxes/{id}", 204),
    ]
    secrets = [audited.key, maker["key"], "hunter2", sandbox._envd_access_token, "signature="]
    assert [one for one in secrets if one in log.read_text()] == []


def test_an_end_that_nobody_asked_for_has_its_cause(audited, log):
    id = audited.create(timeout=1).sandbox_id
    end = {"audit": "end", "sandbox": id, "team": "default", "cause": "deadline"}
    wait_until(lambda: end in records(log, id))


def test_objects_and_volumes_are_named(audited, log):
    audited.apply(kruise("SandboxTemplate", "noted", template=pod_template()))
    (applied,) = records(log, "noted")
    assert applied["subjects"] == ["sandboxtemplates.agents.kruise.io/default/noted"]

    volume = audited.http("POST", "/volumes", json={"name": "kept"}).json()
    httpx.put(
        f"{audited.url}/volumecontent/{volume['volumeID']}/file?path=/a",
        headers={"Authorization": f"Bearer {volume['token']}"},
        timeout=60,
    ).raise_for_status()
    wait_until(lambda: len(records(log, volume["volumeID"])) == 2)
    made, written = records(log, volume["volumeID"])
    assert (written["method"], written["key"]) == ("PUT", made["key"])


def test_strangers_cannot_flood_the_log_and_no_text_forges_a_line(audited, log):
    with httpx.Client(base_url=audited.url) as stranger:
        for number in range(200):
            assert stranger.delete(f"/sandboxes/guess{number}").status_code == 401
    assert len(records(log, "/sandboxes/guess")) == 1

    name = 'forged\n{"audit":"end"}\x1b[2J' + "x" * 5000
    audited.http("POST", "/sandbar/v1/objects", json=kruise("SandboxTemplate", name))
    (record,) = records(log, "forged")
    assert record["subjects"] == [f"sandboxtemplates.agents.kruise.io/default/{name}"[:512]]


def test_a_log_that_cannot_be_opened_stops_the_start(tmp_path):
    refused = sandbar("serve", f"--audit-log={tmp_path}", f"--data-dir={tmp_path}/d", check=False)
    assert refused.returncode != 0
    assert "--audit-log" in refused.stderr
    assert "Is a directory" in refused.stderr
