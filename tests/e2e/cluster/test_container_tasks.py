"""Tasks that are containers, on the node's own containerd."""

import httpx
import pytest

from harness import BUSYBOX_IMAGE, wait_until
from task_support import EXECUTOR_IMAGE, applied, box, load_executor_image, pod_of, results

SOCKET = "/run/containerd/containerd.sock"


def pod_with_the_socket(**fields):
    main = box(
        "main",
        command=["sleep", "86400"],
        securityContext={"runAsUser": 1000, "capabilities": {"drop": ["ALL"]}},
        resources={"limits": {"memory": "64Mi"}},
        volumeMounts=[{"name": "work", "mountPath": "/work"}],
    )
    executor = box(
        "task-executor",
        EXECUTOR_IMAGE,
        # The loop stands for a crash that the container outlives.
        command=["sh", "-c", "while :; do sandbar-task-executor --cri-socket=/run/cri.sock; done"],
        env=[{"name": "POD_UID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}}],
        volumeMounts=[
            {"name": "cri", "mountPath": "/run/cri.sock"},
            {"name": "tasks", "mountPath": "/var/lib/sandbox/tasks"},
        ],
    )
    volumes = [
        {"name": "cri", "hostPath": {"path": SOCKET, "type": "Socket"}},
        {"name": "tasks", "emptyDir": {}},
        {"name": "work", "emptyDir": {}},
    ]
    return pod_of(main, executor, volumes=volumes, **fields)


def running(script, **fields):
    container = {"name": "task", "image": BUSYBOX_IMAGE, "command": ["sh", "-c", script]} | fields
    return {"podTemplateSpec": {"spec": {"containers": [container]}}}


class Executor:
    def __init__(self, cluster, pod):
        self.cluster = cluster
        self.pod = pod
        cluster.kubectl("wait", "--for=condition=Ready", "--timeout=60s", "pod", pod)
        self.url = f"http://{cluster.api.get('pod', pod)['status']['podIP']}:5758"
        self.count = 0
        wait_until(self.answers, "the executor")

    def answers(self):
        try:
            return httpx.get(self.url + "/health").is_success
        except httpx.TransportError:
            return False

    def start(self, task):
        self.count += 1
        httpx.post(
            self.url + "/setTasks", json=[task | {"name": f"t{self.count}"}]
        ).raise_for_status()

    def get(self, part=""):
        return httpx.get(f"{self.url}/tasks/t{self.count}{part}")

    def ending(self):
        return wait_until(lambda: self.get().json()["processStatus"].get("terminated"), "its end")

    def run(self, task):
        self.start(task)
        return self.ending()

    def exec(self, container, script):
        return self.cluster.kubectl(
            "exec", self.pod, "-c", container, "--", "sh", "-c", script
        ).stdout


@pytest.fixture(scope="module")
def executor(cluster, endpoint):
    load_executor_image(endpoint)
    head = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "container-tasks"}}
    endpoint.apply(pod_with_the_socket() | head)
    try:
        yield Executor(cluster, "container-tasks")
    finally:
        endpoint.delete("pod", "container-tasks")


def test_a_task_is_confined_as_the_main_container_is(executor):
    facts = (
        "id; hostname; hostname -i; grep -E 'Cap(Eff|Bnd)|Seccomp:|NoNewPrivs' /proc/self/status;"
        "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null;"
        "ls /run/cri.sock /var/lib/sandbox 2>&1; true"
    )
    script = f"{facts}; printf $WORD >/work/out; printf '%20000s' . >&2; exit 5"
    ending = executor.run(running(script, env=[{"name": "WORD", "value": "shared"}]))
    assert (ending["exitCode"], ending["reason"]) == (5, "Failed"), ending
    seen = executor.get("/logs").text
    assert seen == executor.exec("main", facts)
    assert "uid=1000" in seen and str(64 << 20) in seen and seen.count("No such file") == 2
    assert executor.get("/logs?stream=stderr").text == " " * 19999 + "."
    assert executor.exec("main", "cat /work/out") == "shared"


@pytest.mark.parametrize(
    ("fields", "fragment"),
    [
        ({"securityContext": {"runAsUser": 0}}, "more than the main container has"),
        ({"image": "localhost/absent", "imagePullPolicy": "Never"}, "lacks the image"),
        ({"image": "127.0.0.1:1/absent"}, "PullImage"),
        ({"command": ["nothing"]}, "nothing"),
    ],
)
def test_a_task_that_cannot_start_says_why(executor, fields, fragment):
    ending = executor.run(running("true", **fields))
    assert ending["reason"] == "StartError"
    assert fragment in ending["message"]


def test_a_task_outlasts_the_kubelets_rounds_and_a_restart_of_its_executor(executor):
    executor.start(running("echo a | tee -a /work/ran; sleep 3; echo b; exit 6"))
    wait_until(lambda: executor.get("/logs").text, "its first line")
    executor.exec("task-executor", "kill -9 $(cat /proc/1/task/1/children)")
    wait_until(executor.answers, "the next executor")
    assert executor.ending()["exitCode"] == 6
    assert executor.get("/logs").text == "a\nb\n"
    assert executor.exec("main", "cat /work/ran") == "a\n"


def test_a_timeout_and_a_deletion_stop_the_container(executor):
    script = "trap 'echo >>/work/stopped; exit' TERM; echo up; sleep 600 & wait"
    assert executor.run(running(script) | {"timeoutSeconds": 1})["reason"] == "TaskTimeout"
    executor.start(running(script))
    wait_until(lambda: executor.get("/logs").text, "its first line")
    httpx.post(executor.url + "/setTasks", json=[])
    wait_until(lambda: httpx.get(executor.url + "/getTasks").json() == [], "it to go")
    assert executor.exec("main", "wc -l </work/stopped").strip() == "2"


def test_a_batch_runs_them_unless_a_workload_could_reach_the_socket(cluster, endpoint, name):
    load_executor_image(endpoint)
    with applied(
        endpoint,
        "BatchSandbox",
        name,
        replicas=2,
        template=pod_with_the_socket(),
        shardPatches=[{}, {"spec": {"shareProcessNamespace": True}}],
        taskTemplate={"spec": running("echo ran")},
    ):
        apart, exposed = results(endpoint, name)
    assert (apart["exitCode"], apart["stdout"], apart["container"][:5]) == (0, "ran\n", "task-")
    assert "shareProcessNamespace" in exposed["message"]
