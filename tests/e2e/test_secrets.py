"""Keys and tokens reach no sandbox, log or object that they are not for."""

import os
from pathlib import Path

import httpx
import pytest

from harness import AGENT_PORT, Endpoint, output, run
from pods import another, template

PRIVATE = {"network": {"allow_public_traffic": False}}


def access_token(server, sandbox):
    return server.http("GET", f"/sandboxes/{sandbox.sandbox_id}").json()["envdAccessToken"]


def memory_in(sandbox):
    """All that its processes can write to, and so all that they have been told."""
    space = output(sandbox, "readlink /proc/self/ns/pid")
    found = b""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.readlink(process / "ns/pid") != space:
                continue
            regions = [line.split() for line in (process / "maps").read_text().splitlines()]
            memory = (process / "mem").open("rb", buffering=0)
        except OSError:
            continue  # It has ended.
        with memory:
            for span, access, *_ in regions:
                start, end = (int(edge, 16) for edge in span.split("-"))
                if access.startswith("rw"):
                    found += os.pread(memory.fileno(), end - start, start)
    return found


@pytest.mark.parametrize("fields", [{}, {"shareProcessNamespace": True}], ids=["alone", "shared"])
def test_a_sandbox_holds_only_its_own_secrets(server, start_server, monkeypatch, name, fields):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", name)
    own = another(server, start_server, "--api-key", f"e2b_{os.urandom(20).hex()}")
    neighbour = own.create(envs={"WORD": f"neighbour-{name}"}, **PRIVATE)
    sandbox = own.create(template(own, fields), **PRIVATE)
    vault_key = (own.data_dir / "vault.key").read_text().strip()
    memory = memory_in(sandbox)
    assert access_token(own, sandbox).encode() in memory
    others = [name, own.key, vault_key, access_token(own, neighbour)]
    others += [box.traffic_access_token for box in (sandbox, neighbour)]
    assert [secret for secret in others if secret.encode() in memory] == []


def test_a_user_without_sudo_gets_neither_the_agents_token_nor_its_service(server, sandbox):
    for attempt in ["cat /proc/1/environ", "head -c 1 /proc/1/mem", "ls /proc/1/root/"]:
        assert "Permission denied" in run(sandbox, attempt).stderr, attempt
    assert access_token(server, sandbox) not in output(sandbox, "env; cat /proc/1/cmdline")
    agent = f"curl -s -o /dev/null -w '%{{http_code}}' http://127.0.0.1:{AGENT_PORT}"
    for request in ["/envs", "/files?path=/etc/shadow", "/init -d {}", "/mux"]:
        assert output(sandbox, agent + request) == "401", request


def test_no_secret_is_logged_stored_or_echoed(server, start_server, name):
    own = another(server, start_server, "--log-level", "debug")
    made = own.http("POST", "/api-keys", json={"name": "ci", "teamName": "default"}).json()
    team = Endpoint(own.env | {"E2B_API_KEY": made["key"]})
    sandbox = team.create(envs={"WORD": name}, **PRIVATE)
    assert output(sandbox, "echo $WORD | tee note") == name
    volume = team.http("POST", "/volumes", json={"name": "data"}).json()
    signed = httpx.URL(sandbox.download_url("note", use_signature_expiration=60))
    tokens = [own.key, team.key, access_token(own, sandbox), sandbox.traffic_access_token]
    tokens += [volume["token"], signed.params["signature"]]

    told = []
    for token in tokens:  # Each in its own place, and in all the wrong ones.
        names = ["X-API-Key", "X-Access-Token", "E2B-Traffic-Access-Token"]
        headers = dict.fromkeys(names, token) | {"Authorization": f"Bearer {token}"}
        inside = f"/kruise/{sandbox.sandbox_id}"
        for path in ["/none", "/files", f"{inside}/{AGENT_PORT}/none", f"{inside}/81/", "/teams"]:
            query = signed.params.set("signature", token)
            told.append(httpx.get(own.url + path, params=query, headers=headers).text)
    told.append(team.http("GET", f"/v2/sandboxes/{sandbox.sandbox_id}/logs").text)
    sandbox.pause(mode="filesystem")
    sandbox.connect()
    own.restart()

    told += [own.log, own.cli("get", "sbx", "-o", "json").stdout]
    kept = ["store.db*", "node/pods/*/*.json", "node/pods/*/*.log", "node/pods/*/*.run"]
    told += [path.read_text(errors="replace") for one in kept for path in own.data_dir.glob(one)]
    everything = "".join(told)
    assert sandbox.sandbox_id in everything
    assert [secret for secret in [*tokens, name] if secret in everything] == []
