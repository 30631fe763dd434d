"""Builds OpenSandbox objects with tasks, and reads their results."""

import contextlib
import functools
import tempfile
from pathlib import Path

from harness import BUSYBOX_IMAGE, build_image, wait_until

EXECUTOR_IMAGE = "sandbar/task-executor"
BATCHES = "/sandbar/v1/batches"


@functools.cache
def load_executor_image(endpoint):
    with tempfile.TemporaryDirectory() as folder:
        endpoint.load_image(EXECUTOR_IMAGE, build_image("task-executor", Path(folder)))


def box(name, image=BUSYBOX_IMAGE, **fields):
    return {"name": name, "image": image, "imagePullPolicy": "IfNotPresent"} | fields


def pod_of(*containers, agent=None, **fields):
    spec = {"containers": list(containers), "terminationGracePeriodSeconds": 0} | fields
    return {
        "metadata": {"annotations": {"sandbar.dev/agent": agent} if agent else {}},
        "spec": spec,
    }


def capacity(size):
    return {"bufferMin": 0, "bufferMax": size, "poolMin": size, "poolMax": size}


@contextlib.contextmanager
def applied(endpoint, kind, name, **spec):
    head = {"apiVersion": "sandbox.opensandbox.io/v1alpha1", "kind": kind}
    endpoint.apply(head | {"metadata": {"name": name}, "spec": spec})
    try:
        yield
    finally:
        endpoint.cli("delete", kind.lower(), name, check=False)


def members(endpoint, batch):
    reply = endpoint.http("GET", f"{BATCHES}/{batch}")
    assert reply.status_code == 200, reply.text
    return reply.json()["members"]


def results(endpoint, batch):
    """Each task's record, with its `stdout` and `stderr`, once all have ended."""

    def ended():
        tasks = [member["task"] for member in members(endpoint, batch)]
        return all(task["state"] in ("Succeed", "Failed") for task in tasks) and tasks

    def output(index, stream):
        return endpoint.http("GET", f"{BATCHES}/{batch}/tasks/{index}/logs?stream={stream}").text

    return [
        task | {stream: output(index, stream) for stream in ("stdout", "stderr")}
        for index, task in enumerate(wait_until(ended, "the tasks to end", 60))
    ]
