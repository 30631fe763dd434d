"""The task executor on the wire: as its own program, and inside the agent."""

import select
import subprocess
import time

import pytest

from agent_harness import BINARY, MIB, PATIENCE, until
from executor_harness import EXECUTOR, KEY, OFF_LOOPBACK, WITH_KEY, Pod, shell

REVISION = "X-Sandbar-Revision"
CONTAINER = {"podTemplateSpec": {"spec": {"containers": [{"name": "c", "image": "i"}]}}}


@pytest.fixture
def idle_pod(tmp_path):
    pod = Pod(tmp_path)
    yield pod
    pod.close()


@pytest.fixture
def pod(idle_pod):
    return idle_pod.start(env={"FROM": "image", "SANDBAR_CONTAINER_NAME": "own"})


def wait_for(path):
    return f"until [ -e {path} ]; do sleep 0.02; done"


def test_the_documented_calls(pod):
    assert pod.request("GET", "/health").json() == {"status": "healthy"}
    assert pod.request("GET", "/tasks").json() == []
    made = pod.request("POST", "/tasks", '{"name":"test","process":{"command":["echo","hello"]}}')
    assert made.status == 201
    assert made.json()["process"] == {"command": ["echo", "hello"]}
    ending = pod.ending("test")
    assert (ending["exitCode"], ending["reason"]) == (0, "Succeeded")
    assert ending["startedAt"] <= ending["finishedAt"]
    [listed] = pod.request("GET", "/tasks").json()
    assert (listed["name"], listed["container"]) == ("test", "own")
    assert (pod.data / "test/stdout.log").read_text() == pod.output("test") == "hello\n"

    for name in ("test", "unknown"):
        assert pod.request("DELETE", f"/tasks/{name}").status == 204
    until(lambda: pod.names() == [])
    missing = pod.request("GET", "/tasks/test")
    assert (missing.status, missing.json()["code"]) == (404, "Not Found")
    assert [path.name for path in pod.data.iterdir()] == [".lock"]


def test_a_process_has_its_words_variables_and_folder_and_nothing_else(pod):
    script = 'printf "%s|" "$@" "$FROM" "$A" "$PWD"; ls /proc/self/fd | wc -l; echo e >&2; exit 3'
    args = ["sh", "two words", "$A", "'"]
    env = [{"name": "A", "value": "$(B) é"}, {"name": "EMPTY"}]
    ending = pod.run(shell("t", script, args=args, env=env, workingDir="/usr"))
    assert (ending["exitCode"], ending["reason"]) == (3, "Failed")
    assert pod.output("t") == "two words|$A|'|image|$(B) é|/usr|4\n"
    assert pod.output("t", "stderr") == "e\n"
    assert pod.request("GET", "/tasks/t/logs?offset=4").body.startswith(b"words")
    assert pod.request("GET", "/tasks/t/logs?offset=999").body == b""


@pytest.mark.parametrize(
    ("process", "code", "reason", "fragment"),
    [
        ({"command": ["nothing"]}, 127, "StartError", '"nothing"'),
        ({"command": ["/etc/passwd"]}, 126, "StartError", "Permission denied"),
        ({"command": ["true"], "workingDir": "/nowhere"}, 127, "StartError", "/nowhere"),
        ({"command": ["sh", "-c", "kill -9 $$"]}, 137, "Failed", ""),
        ({"command": ["sleep", "60"], "timeoutSeconds": 1}, 137, "TaskTimeout", "1 s"),
    ],
)
def test_each_ending_has_its_reason(pod, process, code, reason, fragment):
    ending = pod.run({"name": "t", "process": process})
    assert (ending["exitCode"], ending["reason"]) == (code, reason)
    assert fragment in ending.get("message", "")


def test_bad_requests_are_refused_by_name_and_change_nothing(pod):
    pod.run(shell("kept", "true"))
    from_secret = [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s"}}}]
    for task, fragment in [
        (shell("../up", "true"), "slash"),
        (shell(".lock", "true"), "leading dot"),
        (shell("x" * 254, "true"), "253"),
        ({"name": "t"}, "either process or podTemplateSpec"),
        ({"name": "t", "process": {"command": "ls"}}, "process.command must be a list"),
        ({"name": "t", "process": {}}, "process.command is empty"),
        (shell("t", "true", args=[3600]), "process.args must be a string"),
        (shell("t", "a\0b"), "NUL"),
        (shell("t", "true", env=from_secret), "valueFrom"),
        (shell("t", "true", env=[{"name": "A=B"}]), "name of a variable"),
        (shell("t", "true", timeoutSeconds=-1), "timeoutSeconds"),
        (shell("t", "true", user="root"), '"user"'),
        ({"name": "t"} | CONTAINER, "--cri-socket"),
    ]:
        for path, body in [("/tasks", task), ("/setTasks", [task])]:
            reply = pod.request("POST", path, body)
            assert (reply.status, reply.json()["code"]) == (400, "Bad Request"), task
            assert fragment in reply.json()["message"]
    for method, path, body, status in [
        ("POST", "/tasks", "{", 400),
        ("POST", "/tasks", shell("", "true"), 400),
        ("POST", "/tasks", shell("kept", "true"), 500),
        ("POST", "/tasks", shell("t", "x" * MIB), 413),
        ("POST", "/setTasks", {}, 400),
        ("POST", "/setTasks", [shell("t", "true")] * 2, 400),
        ("POST", "/setTasks", [shell(f"t{i}", "true") for i in range(65)], 500),
        ("GET", "/setTasks", None, 405),
        ("GET", "/getTasks?wait=soon", None, 400),
        ("GET", "/tasks/kept/logs?stream=../task.json", None, 400),
        ("GET", "/other", None, 404),
    ]:
        assert pod.request(method, path, body).status == status, (path, status)
    assert pod.names() == ["kept"]


def test_tasks_run_once_and_one_at_a_time(pod, tmp_path):
    log = tmp_path / "log"
    first = shell("a", f"{wait_for(tmp_path / 'go')}; echo a >>{log}")
    second = shell("b", f"echo b >>{log}")
    listed = pod.set(first, {"process": {}}, second)
    assert [list(task["processStatus"]) for task in listed] == [["running"], ["waiting"]]
    assert pod.request("POST", "/tasks", shell("c", "true")).status == 500
    (tmp_path / "go").touch()
    pod.ending("b")
    pod.set(*pod.set(first, shell("b", "exit 1")))
    assert pod.ending("b")["exitCode"] == 0
    assert log.read_text() == "a\nb\n"


def test_a_task_of_another_owner_replaces_its_namesake(pod):
    pod.set(shell("t", "echo one; exec sleep 60") | {"owner": "1"})
    until(lambda: pod.output("t"))
    [task] = pod.set(shell("t", "pgrep sleep || echo two") | {"owner": "2"})
    assert task["owner"] == "2"
    pod.ending("t")
    assert pod.output("t") == "two\n"

    late = pod.request("POST", "/setTasks", [shell("t", "true") | {"owner": "1"}])
    assert late.status == 410
    assert pod.output("t") == "two\n"


def test_a_long_poll_is_answered_by_the_ending(pod, tmp_path):
    pod.set(shell("t", wait_for(tmp_path / "go")))
    revision = pod.request("GET", "/getTasks").headers[REVISION]
    assert pod.request("GET", f"/getTasks?after={revision}&wait=0").headers[REVISION] == revision
    poll = pod.send("GET", f"/getTasks?after={revision}&wait=60")
    assert not select.select([poll.sock], [], [], 0.2)[0]
    (tmp_path / "go").touch()
    assert b"Succeeded" in poll.getresponse().read()
    poll.close()
    assert pod.request("GET", f"/getTasks?after={revision}&wait=60").headers[REVISION] != revision


def test_what_a_task_leaves_running_lives_until_it_is_deleted(pod):
    assert pod.run(shell("t", "(setsid sleep 60 &); sleep 60 & echo done"))["exitCode"] == 0
    until(lambda: len(pod.processes("sleep")) == 2)
    pod.set()
    until(lambda: pod.names() == [])
    assert pod.processes("sleep") == []


def test_stopping_is_sigterm_and_then_sigkill_even_across_a_restart(pod, tmp_path):
    script = f"trap 'touch {tmp_path}/term' TERM; echo up; while :; do sleep 0.1; done"
    pod.set(shell("t", script))
    until(lambda: pod.output("t"))
    began = time.monotonic()
    [task] = pod.set()
    assert "deletionTimestamp" in task
    until((tmp_path / "term").exists)
    pod.kill_executor()
    assert pod.start().names() == ["t"]
    until(lambda: pod.names() == [])
    assert time.monotonic() - began >= 10
    assert pod.processes("sh") == []


@pytest.mark.parametrize("ends", ["while it is down", "once it is back"])
def test_a_restart_loses_no_exit_code_and_repeats_no_task(pod, tmp_path, ends):
    script = f"echo ran >>{tmp_path}/log; echo a; {wait_for(tmp_path / 'go')}; echo b; exit 7"
    tasks = [shell("t", script), shell("next", "echo next")]
    pod.set(*tasks)
    pod.kill_executor()
    if ends == "once it is back":
        assert "running" in pod.start().status("t")
    (tmp_path / "go").touch()
    if ends == "while it is down":
        until(lambda: not pod.processes("task-keeper"))
        pod.start()
    pod.set(*tasks)
    assert pod.ending("t")["exitCode"] == 7
    assert pod.output("t") == "a\nb\n"
    assert pod.ending("next")["exitCode"] == 0
    assert (tmp_path / "log").read_text() == "ran\n"


def test_a_timeout_holds_with_no_executor(pod):
    pod.set(shell("t", "exec sleep 60", timeoutSeconds=1))
    pod.kill_executor()
    until(lambda: not pod.processes("task-keeper"))
    assert pod.start().ending("t")["reason"] == "TaskTimeout"


def test_a_task_whose_keeper_is_killed_has_crashed_for_good(pod, tmp_path):
    task = shell("t", f"echo ran >>{tmp_path}/log; setsid sleep 60 & kill -9 $PPID; wait")
    assert pod.run(task)["reason"] == "ProcessCrashed"
    assert pod.processes("sleep") == []
    pod.kill_executor()
    assert pod.start().run(task)["reason"] == "ProcessCrashed"
    assert (tmp_path / "log").read_text() == "ran\n"


def test_a_damaged_record_neither_stops_it_nor_runs_again(pod):
    pod.run(shell("t", "true"))
    pod.kill_executor()
    (pod.data / "t/task.json").write_text("{")
    reply = pod.start().request("POST", "/tasks", shell("t", "true"))
    assert reply.status == 500
    assert "may have run" in reply.json()["message"]
    assert pod.run(shell("other", "true"))["exitCode"] == 0


def test_of_too_much_output_the_start_and_the_end_are_kept(pod):
    pod.run(shell("t", f"head -c {65 * MIB} /dev/zero; echo last"))
    tail = pod.request("GET", f"/tasks/t/logs?offset={64 * MIB}").body
    assert tail.startswith(f"\n[{MIB + 5 - 65536} bytes of output were left out here]\n".encode())
    assert tail.endswith(b"\0last\n")


def test_a_full_disk_costs_output_but_not_the_exit_code(idle_pod):
    pod = idle_pod.start("--data-dir=/mnt")
    ending = pod.run(shell("t", f"head -c {MIB} /dev/zero; exit 4"))
    assert ending["exitCode"] == 4
    assert "No space left" in ending["message"]
    pod.set()
    until(lambda: pod.names() == [])


def test_callers_off_loopback_or_relayed_need_the_key(idle_pod):
    pod = idle_pod.start(env=WITH_KEY)
    for host, headers, status in [
        ("127.0.0.1", {}, 200),
        ("127.0.0.1", {"X-Sandbar-Relayed": "1"}, 401),
        (OFF_LOOPBACK, {}, 401),
        (OFF_LOOPBACK, {"X-Sandbar-Task-Key": WITH_KEY["SANDBAR_TASK_KEY_DIGEST"]}, 401),
        (OFF_LOOPBACK, {"X-Sandbar-Task-Key": KEY}, 200),
    ]:
        reply = pod.request("GET", "/getTasks", headers=headers, host=host)
        assert (reply.status, REVISION in reply.headers) == (status, True)
    assert pod.request("GET", "/health", host=OFF_LOOPBACK).status == 200


def test_with_no_key_it_serves_anyone(pod):
    assert pod.request("GET", "/getTasks", host=OFF_LOOPBACK).status == 200


def test_flags_beat_the_environment(idle_pod, tmp_path):
    env = {"DATA_DIR": str(tmp_path / "chosen"), "LISTEN_ADDR": ":1"}
    flags = ["-listen-addr", ":5758", f"--log-dir={tmp_path}/logs", "--log-max-age", "1"]
    idle_pod.start(*flags, env=env, program=[EXECUTOR]).run(shell("t", "true"))
    assert (tmp_path / "chosen/t/task.json").exists()
    assert "serving on" in (tmp_path / "logs/task-executor.log").read_text()


def test_a_bad_command_line_is_explained(pod):
    for flags, status, fragment in [
        (["--bogus"], 2, "--bogus"),
        (["--data-dir"], 2, "needs a value"),
        (["--enable-sidecar-mode=maybe"], 2, "neither true nor false"),
        (["--enable-sidecar-mode", "--cri-socket=/mnt/s"], 2, "not both"),
        (["--cri-socket=/mnt/s"], 1, "POD_UID"),
        (["--listen-addr=127.0.0.1:0", f"--data-dir={pod.data}"], 1, "another executor"),
    ]:
        done = subprocess.run([EXECUTOR, *flags], capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == status
        assert fragment in done.stderr


@pytest.mark.parametrize("rights", ["+sys_admin", "-sys_admin"])
def test_sidecar_mode_runs_as_the_main_container_does(idle_pod, rights):
    flags = ["--enable-sidecar-mode", "--main-container-name=app"]
    pod = idle_pod.start(*flags, wrapper=["setpriv", f"--bounding-set={rights}"], env={"OWN": "1"})
    script = 'cat mine; echo "$MAIN$OWN $PWD $(id -u) $(id -G)"; grep CapBnd /proc/self/status'
    [task] = pod.set(shell("t", script + "; readlink /proc/self/ns/mnt"))
    assert (list(task["processStatus"]), task["container"]) == (["waiting"], "app")

    confined = "setpriv --reuid=7 --regid=8 --groups=9 --bounding-set=-all,+chown"
    marked = "env SANDBOX_MAIN_CONTAINER=app MAIN=main sleep 60"
    setup = f"mount -t tmpfs tmpfs /srv; cd /srv; readlink /proc/self/ns/mnt >mine; exec {confined}"
    pod.spawn("unshare", "-m", "sh", "-c", f"{setup} {marked}")
    assert pod.ending("t")["exitCode"] == 0, pod.output("t", "stderr")
    mains_mounts, identity, bounds, own_mounts = pod.output("t").splitlines()
    assert (identity, bounds) == ("main /srv 7 8 9", "CapBnd:\t0000000000000001")
    assert (own_mounts == mains_mounts) == (rights == "+sys_admin")


def test_with_the_cri_socket_it_takes_only_modest_containers_from_who_has_the_key(idle_pod):
    pod = idle_pod.start("--cri-socket=/mnt/absent.sock", env=WITH_KEY | {"POD_UID": "u"})
    assert pod.request("GET", "/getTasks").status == 401

    def post(container=None, **spec):
        spec["containers"] = [{"name": "c", "image": "i"} | (container or {})]
        task = {"name": "t", "podTemplateSpec": {"spec": spec}}
        return pod.request("POST", "/tasks", task, {"X-Sandbar-Task-Key": KEY})

    for reply, fragment in [
        (pod.request("POST", "/tasks", shell("t", "id"), {"X-Sandbar-Task-Key": KEY}), "socket"),
        (post({"securityContext": {"privileged": True}}), "privileged"),
        (post({"securityContext": {"runAsUser": "0"}}), "runAsUser"),
        (post({"securityContext": {"seccompProfile": {"type": "Unconfined"}}}), "seccompProfile"),
        (post({"volumeMounts": [{"name": "cri", "mountPath": "/run"}]}), "volumeMounts"),
        (post(volumes=[{"name": "root", "hostPath": {"path": "/"}}]), "volumes"),
        (post(hostPID=True), "hostPID"),
        (post({"image": ""}), "needs an image"),
    ]:
        assert reply.status == 400
        assert fragment in reply.json()["message"]
    assert post().status == 201
    seen = pod.request("GET", "/tasks/t", headers={"X-Sandbar-Task-Key": KEY}).json()
    assert "/mnt/absent.sock" in seen["processStatus"]["terminated"]["message"]


def test_the_agent_runs_tasks_as_its_containers_user(idle_pod):
    agent = [BINARY, "--user=7:8", "--workdir=/usr"]
    pod = idle_pod.start(program=agent, env={"SANDBAR_TASKS": "true", "SANDBAR_INIT_DIGEST": "d"})
    pod.run(shell("t", "id -u; pwd; echo ${SANDBAR_INIT_DIGEST-none} >/dev/stdout"))
    assert pod.output("t") == "7\n/usr\nnone\n"


def test_the_agent_trusts_no_user_of_its_own_sandbox(idle_pod):
    pod = idle_pod.start(program=[BINARY], env={"SANDBAR_TASKS": "true"} | WITH_KEY)
    assert pod.request("POST", "/tasks", shell("t", "id")).status == 401
    assert pod.request("GET", "/tasks", headers={"X-Sandbar-Task-Key": KEY}).json() == []


def test_the_agent_runs_no_tasks_unless_it_is_told_to(agent):
    assert f":{5758:04X} " not in agent.run("cat /proc/net/tcp")
