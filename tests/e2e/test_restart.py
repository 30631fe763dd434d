"""Pods outlive their server, and nothing outlives `reset`."""

import contextlib
import json
import os
import signal
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from footprint import descriptors
from harness import SANDBAR, output, read_line, wait_until
from manifests import kruise, pod_template
from pods import Pod, another, container, core, mount, parent_cgroups, read, traces

SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
IN_SCRATCH = {"volumeMounts": [mount("scratch", "/scratch")]}


@pytest.fixture
def server(server, start_server):
    return another(server, start_server)


def record(pod, name="main"):
    """What the launcher wrote of the container's run."""
    return json.loads((pod.folder / f"{name}.run").read_text().splitlines()[0])


def end(pid, how=signal.SIGKILL):
    os.kill(pid, how)
    wait_until(lambda: not read(f"/proc/{pid}/cmdline"), f"process {pid} to end")


def serve_command(server):
    return [SANDBAR, "serve", "--listen", server.address, "--data-dir", server.data_dir]


@contextlib.contextmanager
def served_apart(server, how, prefix=()):
    """In the place of the harness's process, one in a group of its own, which `how` then ends."""
    server.stop()
    command = [*prefix, *serve_command(server)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "bufsize": 0}
    with subprocess.Popen(command, start_new_session=True, **pipes) as grouped:
        try:
            wait_until(lambda: "E2B_VOLUME_API_URL" in read_line(grouped.stdout))
            yield
        finally:
            os.killpg(grouped.pid, how)
        grouped.communicate(timeout=30)  # It ends, so nothing else holds the pipe.
    server.start()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_sandbox_outlives_a_signal_to_the_servers_whole_group(server, how):
    with served_apart(server, how):
        sandbox = server.create()
        sandbox.files.write("note", "kept")
        waiter = sandbox.commands.run("read line; echo got $line", background=True, stdin=True)
    assert sandbox.files.read("note") == "kept"
    again = sandbox.commands.connect(waiter.pid)
    sandbox.commands.send_stdin(waiter.pid, "this\n")
    assert again.wait().stdout == "got this\n"


def test_a_server_may_start_again_in_another_cgroup(server, name):
    elsewhere = parent_cgroups(server)[-1].with_name(name)
    elsewhere.mkdir()
    try:
        enter = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', elsewhere]
        with served_apart(server, signal.SIGKILL, enter):
            sandbox = server.create()
        assert output(sandbox, "echo well") == "well"
        assert any(cgroup.parent == elsewhere for cgroup in parent_cgroups(server))
    finally:
        if server.process:
            server.stop()
        server.reset()
        elsewhere.rmdir()  # Fails if anything is left in it.


def test_what_ended_meanwhile_is_reported(server):
    script = "trap 'echo unwatched; exit 5' USR1; echo up; sleep infinity & wait"
    before, after = (Pod(server, container(script=script)) for _ in range(2))
    wait_until(lambda: before.log() and after.log())
    server.kill()
    end(record(before)["pid"], signal.SIGUSR1)
    server.start()
    end(record(after)["pid"], signal.SIGUSR1)
    for pod in (before, after):
        assert pod.state("terminated")["exitCode"] == 5
        assert pod.log() == "up\nunwatched\n"


def test_a_container_restarts_beside_one_that_was_taken_up(server):
    script = (
        "echo -n x >> /dev/shm/runs; cat /dev/shm/runs; readlink /proc/self/ns/net; sleep infinity"
    )
    probe = {"exec": {"command": ["true"]}, "periodSeconds": 1, "failureThreshold": 1}
    pod = Pod(
        server,
        container(script=script),
        container("steady", livenessProbe=probe),
        initContainers=[container("first", "echo once")],
        restartPolicy="Always",
    ).wait_ready()
    steady, address = record(pod, "steady"), pod.status["podIP"]
    server.kill()
    server.start()
    end(record(pod)["pid"])
    wait_until(lambda: pod.log().count("net") == 2, "the second run")
    first, second = pod.log().split()
    assert second == "x" + first
    assert pod.wait_ready().container()["restartCount"] == 1
    assert (record(pod, "steady"), pod.status["podIP"]) == (steady, address)
    assert pod.log("first") == "once\n"


def test_a_probe_keeps_the_variables_that_its_container_started_with(server):
    server.apply(core("ConfigMap", "words", data={"WORD": "first"}))
    probe = {"exec": {"command": ["bash", "-c", "echo $WORD > /proc/1/fd/1"]}, "periodSeconds": 1}
    main = container(envFrom=[{"configMapRef": {"name": "words"}}], livenessProbe=probe)
    pod = Pod(server, main).wait_ready()
    server.delete("configmap", "words")
    server.restart()
    seen = len(pod.log())
    assert wait_until(lambda: pod.log()[seen:]).startswith("first")


def test_after_a_reboot_pods_start_again_on_their_disks(server):
    """All processes end unseen, and one's pid comes to name a process that is not ours."""
    script = "echo -n x >> /scratch/runs; cat /scratch/runs; echo; sleep infinity"
    always = Pod(server, container(script=script, **IN_SCRATCH), restartPolicy="Always", **SCRATCH)
    never = Pod(server, container()).wait_ready()
    wait_until(always.log)
    server.kill()
    for pid in [record(never)["launcher"], record(never)["pid"], record(always)["pid"]]:
        end(pid)

    with subprocess.Popen(["sleep", "100"]) as stranger:
        try:
            (never.folder / "main.run").write_text(
                json.dumps(record(never) | {"pid": stranger.pid})
            )
            server.start()
            assert never.state("terminated")["reason"] == "ContainerStatusUnknown"
            never.delete()
            assert stranger.poll() is None
        finally:
            stranger.kill()
    wait_until(lambda: always.log() == "x\nxx\n", "the second run")


def test_a_launcher_that_is_killed_is_replaced(server):
    sandbox = server.create()
    end(record(Pod(server, container()).wait_ready())["launcher"])
    assert output(sandbox, "echo old") == "old"
    assert output(server.create(), "echo new") == "new"


def test_a_full_launcher_makes_way_and_ends_with_its_last_container(server):
    def launchers():
        runs = server.data_dir.glob("node/pods/*/*.run")
        return Counter(
            json.loads(read(run).partition("\n")[0] or "{}").get("launcher") for run in runs
        )

    first = Pod(
        server,
        container(script="trap 'echo bye; exit 7' TERM; sleep infinity & wait"),
        restartPolicy="Never",
    )
    full = record(first.wait_ready())["launcher"]
    with ThreadPoolExecutor(8) as threads:
        sandboxes = list(threads.map(lambda _: server.create(), range(290)))
    counts = launchers()
    assert 256 <= counts[full] < 290
    assert len(counts.keys() - {None}) == 2
    assert [output(sandboxes[i], "echo x") for i in (0, -1)] == ["x", "x"]

    os.kill(record(first)["pid"], signal.SIGTERM)
    assert first.state("terminated")["exitCode"] == 7
    assert first.log() == "bye\n"
    server.cli("delete", "sbs", "base")
    for sandbox in sandboxes:
        sandbox.kill()
    wait_until(lambda: not os.path.exists(f"/proc/{full}"), "the launcher to end and be reaped")
    assert "launcher died" not in server.log


def test_an_idle_pod_costs_the_server_at_most_two_descriptors(server):
    Pod(server, container()).wait_ready()
    before = descriptors(server.process.pid)
    for _ in range(20):
        Pod(server, container()).wait_ready()
    spares = 8
    wait_until(lambda: descriptors(server.process.pid) <= before + 2 * 20 + spares)


def test_reset_removes_all_of_its_folder_and_nothing_of_another(server, start_server):
    other = another(server, start_server).create()
    server.create().commands.run("setsid sleep 1000 > /dev/null 2>&1 &")
    Pod(server, container(**IN_SCRATCH), container("second"), **SCRATCH).wait_ready()
    cgroups = parent_cgroups(server)
    server.kill()
    assert traces(server.data_dir, cgroups)
    server.reset()
    assert traces(server.data_dir, cgroups) == []
    assert output(other, "echo well") == "well"
    server.start()
    assert output(server.create(), "echo again") == "again"


def test_reset_removes_a_sandbox_with_its_volume_whatever_holds_it(server):
    made = kruise(
        "Sandbox",
        "held",
        template=pod_template(volumeMounts=[{"name": "data", "mountPath": "/data"}]),
        volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": {}}],
    )
    made["metadata"]["finalizers"] = ["example.com/hold"]
    server.apply(made)
    wait_until(lambda: server.status("sbx", "held").get("phase") == "Running")
    assert list((server.data_dir / "volumes").iterdir())
    server.stop()
    server.reset()
    assert not list((server.data_dir / "volumes").iterdir())
    server.start()
    assert server.list("sbx") == server.list("pvc") == []


def test_a_users_own_base_replaces_ours_and_outlasts_a_restart(server):
    own = pod_template(env=[{"name": "WHOSE", "value": "mine"}])
    server.apply(kruise("SandboxSet", "base", replicas=0, template=own))
    server.restart()
    assert output(server.create(), "echo $WHOSE") == "mine"


def test_a_server_that_ends_with_no_pods_leaves_no_process(server):
    server.create().kill()
    wait_until(lambda: not list(server.data_dir.glob("node/pods/*/pod.json")), "the pod to go")
    server.stop()
    wait_until(lambda: not [path for path in traces(server.data_dir, []) if path.parts[1] != "run"])


def test_a_missing_kernel_feature_is_named_and_leaves_nothing(server):
    server.stop()
    cgroups = parent_cgroups(server)
    server.reset()
    hidden = 'mount --bind /dev/null /dev/loop-control && exec "$@"'
    failed = subprocess.run(
        ["unshare", "--mount", "sh", "-c", hidden, "sh", *serve_command(server)],
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    assert failed.returncode != 0
    assert "loop device" in failed.stderr
    wait_until(lambda: traces(server.data_dir, cgroups) == [])
    assert list(server.data_dir.glob("node/pods/*")) == []
