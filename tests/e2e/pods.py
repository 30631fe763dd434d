"""Runs pods and sandboxes of a given spec, and looks at what they leave on the host."""

import contextlib
import json
import shutil
import tempfile
import uuid
from pathlib import Path

from harness import BASE_IMAGE, wait_until
from manifests import kruise


def container(name="main", script="sleep infinity", **fields):
    return {"name": name, "image": BASE_IMAGE, "command": ["bash", "-c", script]} | fields


def core(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}} | fields


def pod_spec(*containers, **fields):
    defaults = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0}
    return defaults | {"containers": list(containers)} | fields


def mount(volume, path, **fields):
    return {"name": volume, "mountPath": path} | fields


class Pod:
    def __init__(self, server, *containers, **fields):
        self.server = server
        self.name = f"p{uuid.uuid4().hex[:10]}"
        server.apply(core("Pod", self.name, spec=pod_spec(*containers, **fields)))
        self.uid = server.get("pod", self.name)["metadata"]["uid"]

    @property
    def status(self):
        return self.server.status("pod", self.name)

    def container(self, name="main"):
        status = self.status
        every = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
        return next((one for one in every if one["name"] == name), {})

    def state(self, which, name="main"):
        """Waits until the container is waiting with a message, running or terminated."""

        def reached():
            state = self.container(name).get("state", {}).get(which, {})
            return state if which != "waiting" or "message" in state else None

        return wait_until(reached, f"{name} to be {which}")

    def failed_pull(self):
        """Waits until the container's image could not be had, and returns why."""
        wait_until(lambda: self.state("waiting")["reason"] == "ErrImagePull", "the pull to fail")
        return self.state("waiting")["message"]

    def condition(self, kind):
        conditions = self.status.get("conditions", [])
        return any(one["type"] == kind and one["status"] == "True" for one in conditions)

    def wait_ready(self):
        wait_until(lambda: self.condition("Ready"), "the pod to be ready")
        return self

    def finish(self):
        """The phase that it ends in."""
        wait_until(lambda: self.status.get("phase") in ("Succeeded", "Failed"), "the pod to end")
        return self.status["phase"]

    def output(self):
        """What the main container printed, once the pod has succeeded."""
        assert self.finish() == "Succeeded", (self.status, self.log())
        return self.log().strip()

    @property
    def folder(self):
        return folder_of(self.server, self.uid)

    def log(self, name="main"):
        path = self.folder / f"{name}.log"
        return path.read_text() if path.exists() else ""

    def delete(self):
        self.server.delete("pod", self.name)
        wait_until(lambda: self.server.get("pod", self.name) is None, "the pod to go")


def another(server, start_server, *flags):
    """A server with no pool, for one test. Sharing the images saves unpacking and removing them."""
    data_dir = Path(tempfile.mkdtemp(dir=server.folder))
    shutil.copy(server.data_dir / "format", data_dir)
    (data_dir / "images").symlink_to(server.data_dir / "images")
    return start_server("--pool", "0", *flags, data_dir=data_dir)


def folder_of(server, uid):
    for owner in (server.data_dir / "node/pods").glob("*/pod.json"):
        with contextlib.suppress(OSError, ValueError):
            if json.loads(owner.read_text())["uid"] == uid:
                return owner.parent
    return None


def template(server, pod_fields=None, **fields):
    """Applies a template whose one container has these fields, and returns its name."""
    name = f"t{uuid.uuid4().hex[:10]}"
    spec = pod_spec({"name": "main", "image": BASE_IMAGE} | fields, **(pod_fields or {}))
    server.apply(kruise("SandboxTemplate", name, template={"spec": spec}))
    return name


def pod_of(server, sandbox):
    [owner] = server.list("sbx", f"agents.kruise.io/sandbox-id={sandbox.sandbox_id}")
    return server.get("pod", owner["metadata"]["name"])


def read(path):
    """Empty for what has gone meanwhile."""
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def parent_cgroups(server):
    return [Path(line) for line in read(server.data_dir / "node/cgroups").splitlines()]


def traces(data_dir, cgroups):
    """All that the host has of a data folder's pods, given its parent_cgroups()."""
    marks = {str(data_dir), *(cgroup.name for cgroup in cgroups)}
    files = [
        *Path("/proc").glob("[0-9]*/cgroup"),
        *Path("/proc").glob("[0-9]*/cmdline"),
        *Path("/sys/block").glob("loop*/loop/backing_file"),
    ]
    found = [
        path
        for path in files
        if any(mark in read(path) for mark in marks)
        and "zombie" not in read(path.parent / "status")
    ]
    found += [line for line in read("/proc/self/mountinfo").splitlines() if f"{data_dir}/" in line]
    found += [cgroup for cgroup in cgroups if cgroup.exists()]
    for link in Path("/run/sandbar-pods").glob("*"):
        with contextlib.suppress(OSError):
            if link.readlink().is_relative_to(data_dir):
                found.append(link)
    return found
