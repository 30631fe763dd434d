"""Pods under runc and gVisor keep the node's promises. `tools/e2e --runtime` runs more."""

import os
from pathlib import Path

import httpx
import pytest
from e2b import SandboxException

from harness import output, run, wait_until
from pods import (
    Pod,
    another,
    container,
    core,
    mount,
    parent_cgroups,
    pod_spec,
    read,
    template,
    traces,
)

each_runtime = pytest.mark.parametrize("runtime", ["runc", "gvisor"])

FORK_TO_THE_LIMIT = """
import os
gate, keeper = os.pipe()
for _ in range(200):
    if os.fork() == 0:
        os.close(keeper)
        os._exit(len(os.read(gate, 1)))
"""


def page_of(server, sandbox, port, path="/"):
    return httpx.get(f"{server.url}/kruise/{sandbox.sandbox_id}/{port}{path}")


def host_users(server):
    """The host's ids of all that runs in the server's pods."""
    pids = " ".join(read(file) for file in parent_cgroups(server)[0].glob("*/cgroup.procs"))
    return {Path("/proc", pid).stat().st_uid for pid in pids.split()}


@each_runtime
def test_a_sandbox_is_limited_outlives_its_server_and_is_reset(server, start_server, runtime):
    own = another(server, start_server, "--runtime", runtime)
    limits = {"memory": "200Mi", "ephemeral-storage": "32Mi", "sandbar.dev/pids": "128"}
    sandbox = own.create(template(own, resources={"limits": limits}))
    assert ("gVisor" in run(sandbox, "dmesg", user="root").stdout) == (runtime == "gvisor")
    assert max(host_users(own)) >= 2**30
    assert output(sandbox, "hostname x; hostname", user="root") != "x"
    data = os.urandom(1 << 20)
    sandbox.files.write("/tmp/data", data)
    assert "No space left" in run(sandbox, "head -c 40M /dev/zero >/tmp/big").stderr
    assert "BlockingIOError" in run(sandbox, f"python -c '{FORK_TO_THE_LIMIT}'").stderr
    assert page_of(own, sandbox, 8000).status_code == 502
    web = sandbox.commands.run("rm big; python -u -m http.server", cwd="/tmp", background=True)
    next(iter(web))

    own.kill()
    own.flags = ("--pool", "0")  # What runs keeps its runtime.
    own.start()
    assert page_of(own, sandbox, 8000, "/data").content == data

    cgroups = parent_cgroups(own)
    own.stop()
    own.reset()
    wait_until(lambda: not traces(own.data_dir, cgroups), "all to be gone")


@each_runtime
def test_a_pod_has_its_volumes_probes_log_and_signals(server, name, runtime):
    server.apply(core("ConfigMap", name, data={"word": "hello"}))
    script = """
        trap 'echo stopping; exit 7' TERM
        echo $(id -u) $(cat /work/first /config/word) $(touch /config/x /var/tmp/x 2>&1 | wc -l)
        touch /work/up; sleep 600 & wait
    """
    mounts = [mount("work", "/work"), mount("config", "/config")]
    pod = Pod(
        server,
        container(
            script=script,
            volumeMounts=mounts,
            securityContext={"runAsUser": 1000, "readOnlyRootFilesystem": True},
            readinessProbe={"exec": {"command": ["test", "-O", "/work/up"]}, "timeoutSeconds": 30},
            livenessProbe={
                "exec": {"command": ["bash", "-c", "[[ ! -e /work/seen ]] && touch /work/seen"]},
                "initialDelaySeconds": 1,
                "periodSeconds": 1,
                "timeoutSeconds": 30,
                "failureThreshold": 1,
            },
        ),
        initContainers=[container("first", "echo init >/work/first", volumeMounts=mounts)],
        volumes=[{"name": "work", "emptyDir": {}}, {"name": "config", "configMap": {"name": name}}],
        runtimeClassName=runtime,
        terminationGracePeriodSeconds=30,
    )
    ended = pod.state("terminated")
    assert (ended["exitCode"], pod.log()) == (7, "1000 init hello 2\nstopping\n")
    assert "livenessProbe failed" in ended["message"]


@each_runtime
def test_a_container_that_cannot_start_or_outgrows_its_memory_says_so(server, runtime):
    missing = Pod(server, container(command=["/missing"]), runtimeClassName=runtime)
    greedy = container(
        command=["python3", "-c", "b'x' * (500 << 20)"], resources={"limits": {"memory": "128Mi"}}
    )
    assert (
        Pod(server, greedy, runtimeClassName=runtime).state("terminated")["reason"] == "OOMKilled"
    )
    assert "/missing" in missing.state("terminated")["message"]


COUNTER = """
import http.server, itertools
count = itertools.count(1)
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d" % next(count))
server = http.server.HTTPServer(("127.0.0.1", 8000), Handler)
print("serving", flush=True)
server.serve_forever()
"""


def counting(create, server, runtime):
    sandbox = create(template(server, {"runtimeClassName": runtime}))
    sandbox.files.write("/tmp/counter.py", COUNTER)
    next(iter(sandbox.commands.run("python /tmp/counter.py", background=True)))
    assert page_of(server, sandbox, 8000).text == "1"
    return sandbox


@each_runtime
def test_a_sandbox_is_frozen_and_its_files_are_saved(server, create, runtime):
    sandbox = counting(create, server, runtime)
    sandbox.commands.run("rm /etc/motd", user="root")
    sandbox.pause()
    assert page_of(server, sandbox.connect(), 8000).text == "2"

    snapshots = f"/sandboxes/{sandbox.sandbox_id}/snapshots"
    clone = create(server.http("POST", snapshots, json={"memory": False}).json()["snapshotID"])
    assert output(clone, "stat -c %U /tmp/counter.py; ls /etc/motd || true") == "user"
    assert page_of(server, clone, 8000).status_code == 502
    if runtime == "runc":
        assert "runtimeClassName" in server.http("POST", snapshots, json={"memory": True}).text


def test_gvisor_forks_a_sandbox_and_survives_a_checkpoint_that_fails(server, create):
    source = counting(create, server, "gvisor")
    ghost = source.commands.run("exec 3>ghost; rm ghost; echo; sleep 600", background=True)
    next(iter(ghost))
    snapshots = f"/sandboxes/{source.sandbox_id}/snapshots"
    assert "ghost" in server.http("POST", snapshots, json={"memory": True}).text
    assert server.http("POST", snapshots, json={}).json()["stateLevel"] == "filesystem"
    ghost.kill()

    forks = source.fork(count=2, timeout=120)
    everyone = [source, *forks]
    assert [page_of(server, one, 8000).text for one in everyone] == ["2", "2", "2"]
    assert len({output(one, "hostname | tee -a /tmp/names") for one in everyone}) == 3
    assert [output(one, "wc -l </tmp/names") for one in everyone] == ["1", "1", "1"]
    detail = server.http("GET", f"/sandboxes/{source.sandbox_id}").json()
    stolen = {"E2b-Sandbox-Id": forks[0].sandbox_id, "X-Access-Token": detail["envdAccessToken"]}
    assert server.http("GET", "/envs", stolen).status_code == 401
    for fork in forks:
        fork.kill()


def test_gvisor_has_its_guard_against_forks_by_default(server, create):
    sandbox = create(template(server, {"runtimeClassName": "gvisor"}))
    assert output(sandbox, "ulimit -u") == "252"


def test_only_gvisor_net_has_the_pods_address(server):
    script = "import socket; socket.socket().bind(('$(IP)', 0))"
    address = {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
    binder = container(command=["python3", "-c", script], env=[address])
    pods = [Pod(server, binder, runtimeClassName=name) for name in ["gvisor", "gvisor-net"]]
    assert [pod.finish() for pod in pods] == ["Failed", "Succeeded"]


def test_what_a_runtime_cannot_do_is_refused(server, name):
    spec = pod_spec(container("a"), container("b"), runtimeClassName="gvisor")
    refused = server.apply(core("Pod", name, spec=spec), check=False)
    assert "spec.containers[1]" in refused.stderr and "runtimeClassName: native" in refused.stderr
    sealed = template(server, {"runtimeClassName": "gvisor"})
    with pytest.raises(SandboxException, match="gvisor-net"):
        server.create(sealed, network={"allow_out": ["203.0.113.1"]})
