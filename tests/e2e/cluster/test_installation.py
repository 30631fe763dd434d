"""Sandbar as the charts install it: at rest, under faults, upgraded and uninstalled."""

import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from e2b import Sandbox

from audit_log import AuditLog
from cluster_harness import call
from harness import output, wait_until
from manifests import kruise, tiny_pod_template
from role_pods import ROLES, SYSTEM_NAMESPACE, process_of

RELEASES = ["agents-sandbox-manager", "agents-sandbox-controller"]
WEBHOOKS = "agents-sandbox-controller-webhook"
CONVERTED_CRD = "sandboxes.agents.x-k8s.io"
POOL_SIZE = 6


def account(name):
    return f"system:serviceaccount:{SYSTEM_NAMESPACE}:{name}"


def available(endpoint, pool):
    return endpoint.status("sbs", pool).get("availableReplicas", 0)


@pytest.fixture
def pool(charts, cluster, name):
    """pool(SIZE) fills a set of the test's name. All that came of it is deleted afterwards."""

    def fill(size):
        spec = {"template": tiny_pod_template(), "runtimes": [{"name": "agent-runtime"}]}
        charts.apply(kruise("SandboxSet", name, replicas=size, **spec))
        wait_until(lambda: available(charts, name) == size, "the pool to fill", 90)

    yield fill
    charts.cli("delete", "sbs", name, "--ignore-not-found")
    charts.cli("delete", "sbx", "-l", f"agents.kruise.io/sandbox-pool={name}")


@pytest.mark.parametrize("role", ROLES)
def test_a_role_serves_probes_metrics_and_json_logs(charts, cluster, role):
    cluster.wait_for_replicas()
    for pod in cluster.pods(role):
        ports = {p["name"]: p["containerPort"] for p in pod["spec"]["containers"][0]["ports"]}
        host = f"http://{pod['status']['podIP']}"
        for probe in ["healthz", "readyz"]:
            assert httpx.get(f"{host}:{ports['health']}/{probe}").status_code == 200
        metrics = httpx.get(f"{host}:{ports['metrics']}/metrics").text
        assert re.search(r"^# TYPE \w+ (counter|gauge)$", metrics, re.MULTILINE), metrics
        log = cluster.kubectl("logs", "-n", SYSTEM_NAMESPACE, pod["metadata"]["name"]).stdout
        assert all("level" in json.loads(line) for line in log.splitlines())
        assert log or role == "gateway"  # It logs only warnings.
        status = Path(f"/proc/{process_of(pod)}/status").read_text()
        assert re.search(r"^Uid:\s+65532\s", status, re.MULTILINE)


def test_the_accounts_have_what_they_need_and_little_more(charts, cluster, sandbox):
    assert output(sandbox, "echo x") == "x"
    ours = [account(name) for name in [*RELEASES, "agents-sandbox-manager-gateway"]]
    manager, controller, gateway = ours
    requests = [one for one in AuditLog(from_start=True).requests() if one.user in ours]
    assert {one.user for one in requests} == set(ours)
    # An uninstall, or an API server that has just started, refuses for a moment what it allows.
    refused = {(one.user, one.verb, one.resource) for one in requests if one.code == 403}
    assert refused <= {(one.user, one.verb, one.resource) for one in requests if one.code != 403}

    def may(user, verb, resource, namespace="default", group="", name=""):
        asked = {"verb": verb, "resource": resource, "namespace": namespace}
        review = {
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "metadata": {},
            "spec": {"user": user, "resourceAttributes": asked | {"group": group, "name": name}},
        }
        return cluster.api.create(review)["status"]["allowed"]

    assert may(controller, "create", "pods", "any-namespace")
    for user in ours:
        assert may(user, "get", "secrets", SYSTEM_NAMESPACE, name="sandbar-vault")
        assert not may(user, "get", "secrets", name="sandbar-vault")
        assert not may(user, "list", "secrets", SYSTEM_NAMESPACE)
        assert not may(user, "get", "secrets", SYSTEM_NAMESPACE, name="agents-sandbox-manager")
    assert not may(manager, "create", "pods")
    assert not may(gateway, "update", "sandboxes", group="agents.kruise.io")


def test_an_idle_system_writes_only_its_leases(charts, cluster, sandbox):
    wait_until(lambda: available(charts, "base") == 4, "the pool to fill", 90)

    def three_renewals_pass_with_no_write():
        log = AuditLog()

        def renewals():
            return [r for r in log.requests() if (r.verb, r.resource) == ("update", "leases")]

        wait_until(lambda: len(renewals()) >= 9 or log.writes(), "three renewals of each lease")
        return not log.writes()

    # What earlier tests left may still be ending.
    wait_until(three_renewals_pass_with_no_write, timeout=60)


def create_despite_faults(endpoint, template, number):
    """Repeats one request, as a client does that has had no answer."""
    body = {"templateID": template, "envVars": {"OWNER": str(number)}}
    headers = {"Idempotency-Key": f"{template}-{number}"}

    def attempt():
        try:
            reply = endpoint.http("POST", "/v2/sandboxes", headers, json=body)
        except httpx.TransportError:
            return None
        assert reply.status_code in (201, 409, 503, 504), reply.text
        return reply.json().get("sandboxID")

    return wait_until(attempt, "a sandbox", 120)


def test_killing_the_leader_and_a_manager_in_a_burst_of_claims(charts, cluster, pool, name):
    pool(POOL_SIZE)
    cluster.wait_for_replicas()
    victims = [process_of(cluster.leader()), process_of(cluster.pods("manager")[0])]
    members = f"agents.kruise.io/sandbox-pool={name}"
    claimed = f"{members},agents.kruise.io/sandbox-claimed=true"
    claims = [f"{name}-{number}" for number in range(3)]

    with ThreadPoolExecutor(8) as threads:
        creates = []
        for number in range(8):
            creates.append(threads.submit(create_despite_faults, charts, name, number))
            if number < len(claims):
                spec = {"templateName": name, "replicas": 3, "claimTimeout": "5m"}
                cluster.api.create(kruise("SandboxClaim", claims[number], **spec))
        wait_until(lambda: len(charts.list("sbx", claimed)) >= POOL_SIZE // 2)
        for victim in victims:
            os.kill(victim, signal.SIGKILL)
        # There are more claims than spares, so both victims had work under way.
        assert any(charts.status("sbc", claim).get("phase") != "Completed" for claim in claims)
        ids = [create.result() for create in creates]
    for claim in claims:
        wait_until(lambda c=claim: charts.status("sbc", c).get("phase") == "Completed", claim, 120)
        assert charts.status("sbc", claim)["claimedReplicas"] == 3
    cluster.wait_for_replicas()

    # Every owner has just what it asked for, and nothing else is claimed.
    assert len(set(ids)) == 8
    for number, sandbox_id in enumerate(ids):
        assert output(Sandbox.connect(sandbox_id), "echo $OWNER") == str(number)
    labels = [sandbox["metadata"]["labels"] for sandbox in charts.list("sbx", claimed)]
    owners = [
        one.get("agents.kruise.io/claim-name") or one["agents.kruise.io/sandbox-id"]
        for one in labels
    ]
    assert sorted(owners) == sorted(ids + claims * 3)
    wait_until(lambda: available(charts, name) == POOL_SIZE, "the pool to fill", 90)
    names = {sandbox["metadata"]["name"] for sandbox in charts.list("sbx", members)}
    assert len(names) == POOL_SIZE + len(owners)

    def pods():
        every = (pod["metadata"]["name"] for pod in charts.list("pods"))
        return {pod for pod in every if pod.startswith(name)}

    wait_until(lambda: pods() == names, "one pod for each sandbox")
    charts.delete("sbs", name)
    for sandbox_id in ids:
        assert Sandbox.kill(sandbox_id)
    for claim in claims:
        charts.delete("sbc", claim)
        charts.cli("delete", "sbx", "-l", f"agents.kruise.io/claim-name={claim}")
    wait_until(lambda: not charts.list("sbx", members) and not pods(), "all to go", 90)


def ca_bundles(cluster):
    kinds = ["mutatingwebhookconfiguration", "validatingwebhookconfiguration"]
    hooks = [hook for kind in kinds for hook in cluster.api.get(kind, WEBHOOKS)["webhooks"]]
    hooks.append(cluster.api.get("crd", CONVERTED_CRD)["spec"]["conversion"]["webhook"])
    return {hook["clientConfig"].get("caBundle") for hook in hooks}


def test_an_upgrade_updates_the_crds_and_keeps_the_ca_bundle(charts, cluster, tmp_path):
    (packaged,) = (cluster.folder / "dist").glob("sandbar-controller-*.tgz")
    call("tar", "-xf", packaged, "-C", tmp_path)
    crds = tmp_path / "sandbar-controller/files/kruise.yaml"
    crds.write_text(re.sub(r"( *- sbx)\n", r"\1\n\1later\n", crds.read_text()))

    def short_names():
        return cluster.api.get("crd", "sandboxes.agents.kruise.io")["spec"]["names"]["shortNames"]

    (bundle,) = ca_bundles(cluster)
    assert bundle
    log = AuditLog()
    cluster.helm("upgrade", "agents-sandbox-controller", tmp_path / "sandbar-controller")
    assert "sbxlater" in short_names()
    cluster.helm("upgrade", "agents-sandbox-controller", packaged)
    assert "sbxlater" not in short_names()
    assert ca_bundles(cluster) == {bundle}
    # It was never lost, rather than written again.
    configuration = ("webhookconfigurations", "customresourcedefinitions")
    assert [one for one in log.writes() if one.resource.endswith(configuration)] == []


def wait_until_uninstalled(cluster):
    ours = "app.kubernetes.io/part-of=sandbar"
    wait_until(lambda: not cluster.api.list("pods", ours, SYSTEM_NAMESPACE), "the pods to go", 60)
    for kind in ["clusterroles", "validatingwebhookconfigurations", "services", "secrets"]:
        assert cluster.api.list(kind, ours, None) == []


def test_sandboxes_and_tokens_outlast_an_uninstall(charts, cluster, create, pool, name):
    pool(1)
    sandbox = create(name, envs={"WORD": "kept"}, timeout=900)
    sandbox.files.write("/tmp/note", "text")

    def refilled():
        pods = [pod for pod in charts.list("pods") if pod["metadata"]["name"].startswith(name)]
        return [pod["status"]["phase"] for pod in pods] == ["Running"] * 2

    wait_until(refilled, "the pool to fill", 90)

    def identities():
        found = [*charts.list("crd"), *charts.list("sbx"), *charts.list("pods")]
        kept = ("agents.kruise.io", "opensandbox.io", "agents.x-k8s.io")
        return {
            one["metadata"]["uid"]
            for one in found
            if one["metadata"]["name"].startswith(name) or one["metadata"]["name"].endswith(kept)
        }

    before = identities()
    try:
        cluster.helm("uninstall", *RELEASES)
        wait_until_uninstalled(cluster)
        assert identities() == before
    finally:
        charts.install()

    assert identities() == before
    # The handle has the access token that the first installation gave it.
    assert output(sandbox, "echo $WORD $(cat /tmp/note)") == "kept text"
    assert output(create(name), "echo x") == "x"
    assert len(ca_bundles(cluster) - {None}) == 1
