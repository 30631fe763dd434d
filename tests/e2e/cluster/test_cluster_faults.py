"""A cluster's faults under load lose nothing that was acknowledged. See docs/faults.md."""

import contextlib
import os
import random
import re
import signal
import time

import httpx
import pytest
from e2b import Sandbox

from harness import output, wait_until
from load import Load
from role_pods import ROLES, SYSTEM_NAMESPACE, process_of

ETCD = "http://127.0.0.1:2379/v3/kv"  # The test cluster's own, on its network.


@pytest.fixture(scope="module")
def load(charts, cluster, seed):
    """It runs through all of these tests, and its ledger is checked in full after the last."""
    cluster.wait_for_replicas()
    with Load(charts, seed, users=3) as running:
        yield running


def url_of(pod, port):
    return f"http://{pod['status']['podIP']}:{port}"


def restarts(cluster):
    pods = [pod for role in ROLES for pod in cluster.pods(role)]
    return {
        p["metadata"]["name"]: p["status"]["containerStatuses"][0]["restartCount"] for p in pods
    }


def expired_watches(pod):
    ports = {p["name"]: p["containerPort"] for p in pod["spec"]["containers"][0]["ports"]}
    text = httpx.get(url_of(pod, ports["metrics"]) + "/metrics", timeout=60).text
    return int(re.search(r"^sandbar_kube_expired_watches_total (\d+)", text, re.MULTILINE)[1])


def compact_etcd():
    def post(verb, **body):
        return httpx.post(f"{ETCD}/{verb}", json=body, timeout=60).raise_for_status().json()

    post("compaction", revision=post("range", key="AA==")["header"]["revision"])


@contextlib.contextmanager
def suspended(pods):
    with contextlib.ExitStack() as stack:
        for process in map(process_of, pods):
            os.kill(process, signal.SIGSTOP)
            stack.callback(os.kill, process, signal.SIGCONT)
        yield


def recover(charts, cluster, load):
    """Waits until every role is whole, and has done new work."""
    cluster.wait_for_replicas()

    def works():
        cold = {"e2b.agents.kruise.io/sandbox-generate-name": "cold-"}
        with contextlib.suppress(Exception), charts.create(metadata=cold, timeout=60) as sandbox:
            return output(sandbox, "echo well") == "well"

    wait_until(works, "a new sandbox", 120)
    load.wait_for_progress(2)
    assert load.ledger.breaches == []


def test_the_api_server_restarts_on_a_compacted_etcd(charts, cluster, load, sandbox, size):
    """One replica of each role sees it go. The other sleeps through, and its watches expire."""
    before = restarts(cluster)
    for turn in range(size(1, 3)):
        awake = {role: cluster.pods(role)[turn % 2] for role in ROLES}
        asleep = [cluster.pods(role)[1 - turn % 2] for role in ROLES]
        expired = list(map(expired_watches, asleep))
        gateway = {"sandbox_url": url_of(awake["gateway"], 10000)}
        direct = Sandbox.connect(sandbox.sandbox_id, 900, **charts.sdk_options | gateway)
        timeout = f"{url_of(awake['manager'], 8080)}/sandboxes/{sandbox.sandbox_id}/timeout"
        request = {"json": {"timeout": 999}, "headers": {"X-API-Key": charts.key}, "timeout": 60}

        with suspended(asleep):
            assert httpx.post(timeout, **request).status_code == 204
            cluster.tool("stop-api")
            try:
                compact_etcd()
                assert output(direct, "echo during") == "during"
                refused = httpx.post(timeout, **request)
                assert refused.status_code == 503, refused.text
            finally:
                cluster.tool("start-api")

        for pod, count in zip(asleep, expired, strict=True):
            wait_until(lambda p=pod, c=count: expired_watches(p) > c, "a watch to get 410")
        recover(charts, cluster, load)
    assert restarts(cluster) == before
    for role in ROLES:
        assert "refused" in cluster.logs(role).lower(), role


def test_roles_are_lost(charts, cluster, load, size, seed):
    """Their processes are killed and their pods deleted, as when a node goes."""
    chance = random.Random(seed)
    each = [([role], count) for role in ROLES for count in (1, 2)]
    for roles, count in [*size([], [*each, (ROLES, 1)]), (ROLES, 2)]:
        pods = []
        for role in roles:
            every = cluster.pods(role)
            first = cluster.leader() if role == "controller" else chance.choice(every)
            pods += [first] if count == 1 else every
        processes = list(map(process_of, pods))
        time.sleep(chance.uniform(0, size(0.5, 3)))
        for process in processes:
            os.kill(process, signal.SIGKILL)
        names = [pod["metadata"]["name"] for pod in pods]
        cluster.kubectl("delete", "pod", "-n", SYSTEM_NAMESPACE, "--force", *names)
        if size(True, False):  # This saves 15 s, which test_installation.py spends on the leases.
            for lease in cluster.api.list("leases", namespace=SYSTEM_NAMESPACE):
                if lease["spec"].get("holderIdentity", "").startswith(tuple(names)):
                    vacant = {"spec": {"holderIdentity": ""}}
                    cluster.api.patch("lease", lease["metadata"]["name"], vacant, SYSTEM_NAMESPACE)
        recover(charts, cluster, load)
