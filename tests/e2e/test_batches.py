"""OpenSandbox's Pool and BatchSandbox, with real pods, on either store."""

import json
import re
import subprocess
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from harness import BUSYBOX_IMAGE, REPO, build_image, wait_until

PREFIX = "sandbox.opensandbox.io"
EXECUTOR_IMAGE = "localhost/sandbar/task-executor:test"
WIDE = "NAME DESIRED TOTAL ALLOCATED READY TASK_RUNNING TASK_SUCCEED TASK_FAILED TASK_UNKNOWN"

WEB = {"name": "sandbox-container", "image": BUSYBOX_IMAGE, "ports": [{"containerPort": 80}]}
PLAIN = {"spec": {"containers": [WEB]}}
WITH_EXECUTOR = {
    "spec": {
        "shareProcessNamespace": True,
        "containers": [
            {"name": "sandbox-container", "image": BUSYBOX_IMAGE, "command": ["sleep", "3600"]},
            {
                "name": "task-executor",
                "image": EXECUTOR_IMAGE,
                "securityContext": {"capabilities": {"add": ["SYS_PTRACE"]}},
            },
        ],
    }
}


def capacity(buffer_min, buffer_max, pool_min, pool_max):
    return {
        "bufferMin": buffer_min,
        "bufferMax": buffer_max,
        "poolMin": pool_min,
        "poolMax": pool_max,
    }


def process(*command, **more):
    return {"spec": {"process": {"command": command, **more}}}


def manifest(kind, name, **spec):
    metadata = {"name": name}
    return {"apiVersion": f"{PREFIX}/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


class Batches:
    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.made = {}

    def apply(self, kind, name, **spec):
        self.endpoint.apply(manifest(kind, name, **spec))
        self.made[kind, name] = True

    def wait(self, kind, name, **counts):
        def differences():
            status = self.endpoint.status(kind, name)
            return status if any(status.get(key) != n for key, n in counts.items()) else None

        try:
            wait_until(lambda: differences() is None, f"{kind} {name} to have {counts}", 90)
        except AssertionError as error:
            raise AssertionError(f"{error}: {differences()}") from None

    def annotation(self, name, key):
        annotations = self.endpoint.get("bsbx", name)["metadata"]["annotations"]
        return json.loads(annotations[f"{PREFIX}/{key}"])

    def pods(self, name):
        names = self.annotation(name, "alloc-status")["pods"]
        return [self.endpoint.get("pod", pod) for pod in names]

    def condition(self, kind, name, of_type):
        def find():
            conditions = self.endpoint.status(kind, name).get("conditions", [])
            return [each for each in conditions if each["type"] == of_type]

        return wait_until(find, f"the condition {of_type}")[0]

    def table(self, *args):
        """The heading and the first row, without the age."""
        lines = self.endpoint.cli("get", *args).stdout.splitlines()
        return [" ".join(line.split()[:-1]) for line in lines[:2]]

    def delete(self, name):
        self.endpoint.delete("batchsandbox", name)
        wait_until(lambda: not self.endpoint.get("bsbx", name), "the batch to go", 60)


@pytest.fixture
def batches(endpoint):
    batches = Batches(endpoint)
    yield batches
    for kind, name in reversed(batches.made):
        endpoint.cli("delete", kind, name, check=False)


@pytest.fixture(scope="module")
def executor_image(endpoint, tmp_path_factory):
    archive = build_image("task-executor", tmp_path_factory.mktemp("executor"))
    endpoint.load_image(EXECUTOR_IMAGE, archive)


def test_an_unpooled_batch(endpoint, batches, name):
    patches = [{}, {"spec": {"containers": [{"name": WEB["name"], "workingDir": "/tmp"}]}}]
    batches.apply("BatchSandbox", name, replicas=2, template=PLAIN, shardPatches=patches)
    batches.wait("bsbx", name, ready=2, phase="Succeed")
    heading, row = batches.table("batchsandbox", name, "-o", "wide")
    assert heading == f"{WIDE} EXPIRE"
    assert row.removesuffix(" <none>") == f"{name} 2 2 2 2 0 0 0 0"
    assert batches.table("batchsandboxes")[0] == "NAME DESIRED TOTAL ALLOCATED READY EXPIRE"
    pods = [endpoint.get("pod", f"{name}-{index}") for index in range(2)]
    assert batches.annotation(name, "endpoints") == [pod["status"]["podIP"] for pod in pods]
    assert [pod["spec"]["containers"][0].get("workingDir") for pod in pods] == [None, "/tmp"]

    soon = (datetime.now(UTC) + timedelta(seconds=2)).strftime("%Y-%m-%dT%H:%M:%SZ")
    batches.apply("BatchSandbox", name, replicas=2, template=PLAIN, expireTime=soon)
    wait_until(lambda: not endpoint.get("bsbx", name), "the batch to expire")


def test_a_pooled_batch_that_also_has_a_template(endpoint, batches, name):
    batches.apply("Pool", name, template=PLAIN, capacitySpec=capacity(2, 10, 5, 20))
    batches.wait("pool", name, available=6)
    batches.apply("BatchSandbox", name, replicas=3, poolRef=name, template=PLAIN)
    batches.wait("bsbx", name, ready=3)
    assert batches.table("pools", name) == [
        "NAME TOTAL ALLOCATED AVAILABLE UPDATED",
        f"{name} 6 3 3 6",
    ]
    first, lost, last = batches.pods(name)
    endpoint.delete("pod", lost["metadata"]["name"])
    assert "at index 1" in batches.condition("bsbx", name, "sandbar.dev/PodLost")["message"]
    wait_until(lambda: all(batches.annotation(name, "endpoints")), "a replacement")
    batches.wait("bsbx", name, ready=3)
    addresses = [pod["status"]["podIP"] for pod in batches.pods(name)]
    assert batches.annotation(name, "endpoints") == addresses
    assert addresses[::2] == [first["status"]["podIP"], last["status"]["podIP"]]

    batches.delete(name)
    batches.wait("pool", name, allocated=0, total=5)
    wait_until(lambda: not endpoint.get("pod", first["metadata"]["name"]), "a used pod to go")


@pytest.mark.usefixtures("executor_image")
def test_tasks_in_a_pool_with_an_executor(endpoint, batches, name):
    batches.apply("Pool", name, template=WITH_EXECUTOR, capacitySpec=capacity(0, 4, 4, 4))
    patches = [process("echo", "one"), process("echo", "two", args=["and", "more"])]
    spec = {"replicas": 2, "poolRef": name, "template": WITH_EXECUTOR}
    batches.apply(
        "BatchSandbox", name, **spec, taskTemplate=process("false"), shardTaskPatches=patches
    )
    batches.wait("bsbx", name, taskSucceed=2)
    heading, row = batches.table("batchsandbox", name, "-o", "wide")
    assert heading == f"{WIDE} EXPIRE"
    assert row.removesuffix(" <none>") == f"{name} 2 2 2 2 0 2 0 0"
    results = endpoint.status("bsbx", name)["tasks"]
    assert [(task["exitCode"], task["container"]) for task in results] == [(0, "task-executor")] * 2

    slow = f"{name}-slow"
    patches = [{"spec": {"timeoutSeconds": 1}}]
    batches.apply(
        "BatchSandbox", slow, **spec, taskTemplate=process("sleep", "600"), shardTaskPatches=patches
    )
    batches.wait("bsbx", slow, taskFailed=1, taskRunning=1)
    assert endpoint.status("bsbx", slow)["tasks"][0]["reason"] == "TaskTimeout"
    batches.delete(slow)
    batches.wait("pool", name, allocated=2)


def test_a_restarted_pod_has_none_of_its_last_tasks_files(endpoint, batches, name):
    template = PLAIN | {"metadata": {"annotations": {"sandbar.dev/agent": WEB["name"]}}}
    recycle = {"type": "Restart"}
    batches.apply(
        "Pool", name, template=template, capacitySpec=capacity(0, 1, 1, 1), recycleStrategy=recycle
    )
    batches.wait("pool", name, available=1)
    (pod,) = endpoint.list("pods", f"{PREFIX}/pool-name={name}")
    for batch in [f"{name}-first", f"{name}-second"]:
        batches.apply("BatchSandbox", batch, poolRef=name, taskTemplate=process("mkdir", "/used"))
        batches.wait("bsbx", batch, taskPending=0, taskRunning=0)
        (result,) = endpoint.status("bsbx", batch)["tasks"]
        assert (result["exitCode"], result["podUID"]) == (0, pod["metadata"]["uid"])
        if batch.endswith("first"):
            batches.delete(batch)
    endpoint.delete("pool", name)


def test_the_examples(endpoint, batches):
    folder = REPO / "examples/batches"
    endpoint.cli("apply", "-f", folder)
    try:
        batches.wait("bsbx", "primes", taskSucceed=2, taskFailed=1)
        assert endpoint.status("bsbx", "primes")["tasks"][2]["exitCode"] == 1
        batches.wait("bsbx", "servers", ready=2)
        assert endpoint.get("pod", "servers-1")["metadata"]["labels"]["role"] == "canary"
    finally:
        endpoint.cli("delete", "-f", folder)


def test_what_cannot_be_done_is_refused_or_shown(endpoint, batches, name):
    blocked = "sandbar.dev/Blocked"
    bad_patch = [{"spec": {"containers": [{"image": "x"}]}}]
    cases = [
        ("Pool", {"template": PLAIN, "capacitySpec": capacity(3, 2, 0, 9)}, blocked, "bufferMin"),
        ("BatchSandbox", {"template": PLAIN, "shardPatches": bad_patch}, blocked, "its name"),
        ("BatchSandbox", {"poolRef": name, "replicas": 9000}, blocked, "annotations"),
        ("BatchSandbox", {"poolRef": name, "pause": True, "replicas": 2}, "PauseFailed", "1 rep"),
    ]
    for number, (kind, spec, condition, why) in enumerate(cases):
        if endpoint.on_cluster:
            batches.apply(kind, f"{name}-{number}", **spec)
            assert why in batches.condition(kind, f"{name}-{number}", condition)["message"]
        else:
            assert why in endpoint.apply(manifest(kind, name, **spec), check=False).stderr

    batches.apply("BatchSandbox", name, poolRef=name)
    assert batches.condition("bsbx", name, blocked)["reason"] == "PoolNotFound"
    batches.apply("Pool", name, template=PLAIN, capacitySpec=capacity(0, 0, 0, 0))
    wait_until(lambda: batches.condition("bsbx", name, blocked)["reason"] == "PoolTooSmall")


def test_results_survive_the_servers_crash(start_server, name):
    server = start_server()
    batches = Batches(server)
    template = {"spec": {"containers": [{"name": "main", "image": "sandbar/base"}]}}
    once = process("sh", "-c", "mkdir /tmp/ran || exit 1; sleep $0; exit 7", args=["0"])
    patches = [{}, {"spec": {"process": {"args": ["2"]}}}]
    spec = {"template": template, "taskTemplate": once, "shardTaskPatches": patches}
    batches.apply("BatchSandbox", name, replicas=2, **spec)
    batches.wait("bsbx", name, taskFailed=1, taskRunning=1)
    server.kill()
    server.start()
    batches.wait("bsbx", name, taskFailed=2)
    assert [task["exitCode"] for task in server.status("bsbx", name)["tasks"]] == [7, 7]


@pytest.mark.usefixtures("executor_image")
def test_with_kubectl(cluster, batches, name):
    batches.apply("BatchSandbox", name, template=WITH_EXECUTOR)
    batches.wait("bsbx", name, ready=1)
    path = r"jsonpath={.metadata.annotations.sandbox\.opensandbox\.io/endpoints}"
    (address,) = json.loads(cluster.kubectl("get", "batchsandbox", name, "-o", path).stdout)
    assert "PodsReady" in cluster.kubectl("describe", "batchsandbox", name).stdout

    def status_from_outside():
        try:
            return httpx.get(f"http://{address}:5758/tasks", trust_env=False).status_code
        except httpx.ConnectError:
            return None

    assert wait_until(status_from_outside, "the executor") == 401
    command = ["kubectl", "port-forward", f"{name}-0", ":5758"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as forward:
        try:
            url = f"http://{re.search(r'127[0-9.:]+', forward.stdout.readline())[0]}/tasks"
            task = {"name": "test", "process": {"command": ["echo", "hello"]}}
            assert httpx.post(url, content=json.dumps(task), trust_env=False).status_code == 201
            assert [each["name"] for each in httpx.get(url, trust_env=False).json()] == ["test"]
        finally:
            forward.terminate()
