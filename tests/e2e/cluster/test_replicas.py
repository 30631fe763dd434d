"""Managers and gateways: the charts' replicas, and more that run beside the cluster."""

import base64
import contextlib
import json
import os
import re
import socket
import ssl
import subprocess

import httpx
import pytest
from e2b import Sandbox

from audit_log import AuditLog
from certificates import make_certificate
from harness import SANDBAR, is_ready, output, wait_until
from manifests import kruise, tiny_pod_template

POOL = "replica-tests"
MEMBERS = 2


class Role:
    """A manager or a gateway on loopback."""

    def __init__(self, cluster, folder, role, flags):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.probes = f"127.0.0.1:{probe.getsockname()[1]}"
        self.log = folder / f"{role}.log"
        command = [SANDBAR, role, f"--kubeconfig={cluster.folder}/sandbar.kubeconfig"]
        command += ["--bind-address=127.0.0.1", "--port=0", "--dialects=kruise"]
        command += [f"--health-probe-bind-address={self.probes}", *flags]
        with self.log.open("w") as log:
            environment = os.environ | {"E2B_ADMIN_KEY": "e2b_ad"}
            self.process = subprocess.Popen(command, stderr=log, env=environment)

    def readiness(self):
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://{self.probes}/readyz").status_code
        return None

    def url(self, scheme="http"):
        port = re.search(rf"serving {scheme.upper()} on 127.0.0.1:(\d+)", self.log.read_text())
        return f"{scheme}://127.0.0.1:{port[1]}"


@pytest.fixture
def start_role(endpoint, cluster, tmp_path):
    def start(role, *flags):
        started = Role(cluster, tmp_path, role, flags)
        stack.callback(started.process.wait)
        stack.callback(started.process.kill)
        wait_until(lambda: started.readiness() == 200 or started.process.poll(), "readiness")
        assert started.process.poll() is None, started.log.read_text()
        return started

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture(scope="module")
def warm_pool(endpoint):
    spec = {"template": tiny_pod_template(), "runtimes": [{"name": "agent-runtime"}]}
    endpoint.apply(kruise("SandboxSet", POOL, replicas=MEMBERS, **spec))
    yield
    endpoint.delete("sbs", POOL)


@pytest.fixture
def pool(endpoint, warm_pool):
    def free_members():
        selector = f"agents.kruise.io/sandbox-pool={POOL},agents.kruise.io/sandbox-claimed=false"
        return [one.get("status", {}) for one in endpoint.list("sbx", selector)]

    wait_until(lambda: any(map(is_ready, free_members())), "a spare", 60)
    return POOL


def through(endpoint, sandbox, url):
    return Sandbox.connect(sandbox.sandbox_id, **endpoint.sdk_options | {"sandbox_url": url})


def urls_of(cluster, role, port):
    return [f"http://{pod['status']['podIP']}:{port}" for pod in cluster.pods(role)]


def test_every_replica_knows_a_sandbox_as_soon_as_it_is_made(charts, cluster, pool, name):
    cluster.wait_for_replicas()
    managers, gateways = urls_of(cluster, "manager", 8080), urls_of(cluster, "gateway", 10000)
    with httpx.Client(headers={"X-API-Key": charts.key}, timeout=60) as client:
        # The last of these finds the pool empty.
        for turn in range(MEMBERS + 1):
            maker, other = managers[turn % 2], managers[1 - turn % 2]
            once = {"Idempotency-Key": f"{name}-{turn}"}
            request = {"json": {"templateID": pool}, "headers": once}
            made = client.post(f"{maker}/v2/sandboxes", **request).raise_for_status().json()
            sandbox_id, token = made["sandboxID"], {"X-Access-Token": made["envdAccessToken"]}
            for url in [*gateways, other, maker]:
                variables = client.get(f"{url}/kruise/{sandbox_id}/49983/envs", headers=token)
                assert variables.json()["E2B_SANDBOX_ID"] == sandbox_id
            assert sandbox_id in client.get(f"{other}/v2/sandboxes").text
            assert client.post(f"{other}/v2/sandboxes", **request).json()["sandboxID"] == sandbox_id
            path = f"/sandboxes/{sandbox_id}"
            assert client.post(f"{other}{path}/timeout", json={"timeout": 999}).status_code == 204
            ends = {client.get(url + path).json()["endAt"] for url in managers}
            assert len(ends) == 1
            assert client.delete(other + path).status_code == 204
            assert client.get(maker + path).status_code == 404


def test_a_stored_key_is_accepted_and_a_warm_create_is_one_write(cluster, start_role, pool, name):
    entry = json.dumps({"id": name, "key": name, "team": {"name": "default"}})
    secret = {"apiVersion": "v1", "kind": "Secret"}
    secret["metadata"] = {"name": "e2b-key-store", "namespace": "sandbox-system"}
    secret["data"] = {name: base64.b64encode(entry.encode()).decode()}
    manager = start_role("manager")
    with httpx.Client(base_url=manager.url(), headers={"X-API-Key": name}) as client:
        assert client.get("/templates").status_code != 200
        cluster.api.create(secret)
        try:
            wait_until(lambda: client.get("/templates").status_code == 200, "the key")
            log = AuditLog()
            made = client.post("/kruise/api/sandboxes", json={"templateID": pool}).json()
            claimed = made["metadata"]["e2b.agents.kruise.io/sandbox-resource"].partition("/")[2]
            asked = wait_until(lambda: [r for r in log.requests() if r.name == claimed])
            assert [(r.verb, r.code) for r in asked if r.resource == "sandboxes"] == [
                ("update", 200)
            ]
        finally:
            cluster.api.delete("secret", "e2b-key-store", "sandbox-system")
        admin = {"X-API-Key": "e2b_ad"}
        assert client.delete(f"/sandboxes/{made['sandboxID']}", headers=admin).status_code == 204


def test_a_gateway_goes_unready_and_then_drains_for_a_bounded_time(
    endpoint, start_role, create, pool
):
    gateway = start_role("gateway", "--shutdown-delay=3s", "--drain-timeout=4s")
    direct = create(pool)
    sandbox = through(endpoint, direct, gateway.url())
    wait_for_go = "until [ -e go ]; do sleep 0.1; done; echo done"
    finite = sandbox.commands.run(wait_for_go, background=True)
    endless = sandbox.commands.run("sleep 1000", background=True)

    def takes_connections():
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"{gateway.url()}/kruise/{sandbox.sandbox_id}/49983/health").is_success
        return False

    gateway.process.terminate()
    wait_until(lambda: gateway.readiness() == 503, "unreadiness")
    assert takes_connections()
    wait_until(lambda: not takes_connections(), "the port to close")
    direct.files.write("go", "")
    assert finite.wait().stdout == "done\n"
    assert gateway.process.wait(30) == 0
    assert "1 requests outlasted" in gateway.log.read_text()
    assert direct.commands.kill(endless.pid)


def renew_certificate(folder):
    """Replaces the pair in `folder`, and returns a context that trusts the new one alone."""
    return ssl.create_default_context(cafile=make_certificate(folder, "127.0.0.1", "IP")[0])


def test_a_gateway_ends_tls_trips_its_breaker_and_counts(
    endpoint, start_role, create, pool, tmp_path
):
    first = renew_certificate(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        metrics = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = [f"--tls-cert-file={tmp_path}/tls.crt", f"--tls-key-file={tmp_path}/tls.key"]
    flags += ["--tls-port=0", "--max-connections=4", f"--metrics-bind-address={metrics}"]
    gateway = start_role("gateway", *flags)
    busy, other = create(pool), create(pool)

    def health(sandbox, trust):
        url = f"{gateway.url('https')}/kruise/{sandbox.sandbox_id}/49983/health"
        with contextlib.suppress(httpx.ConnectError):
            return httpx.get(url, verify=trust).status_code
        return None

    assert health(busy, first) == 204
    second = renew_certificate(tmp_path)
    wait_until(lambda: health(busy, second) == 204, "the new certificate")
    assert health(busy, first) is None

    plain = through(endpoint, busy, gateway.url())
    held = [plain.commands.run("sleep 1000", background=True) for _ in range(2)]
    assert health(busy, second) == 503
    assert output(through(endpoint, other, gateway.url()), "echo x") == "x"
    counts = httpx.get(f"http://{metrics}/metrics").text
    assert 'sandbar_gateway_refusals_total{breaker="connections"} 1\n' in counts
    assert all(busy.commands.kill(command.pid) for command in held)
