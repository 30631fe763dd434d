"""`sandbar batch run`."""

import json
import os
import pty
import signal
import subprocess

import pytest

from harness import BUSYBOX_IMAGE, REPO, SANDBAR, read_line, sandbar, wait_until
from manifests import kruise, tiny_pod_template
from pods import another
from task_support import applied, box, capacity, pod_of


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def batch(endpoint, *args, stdin=""):
    return sandbar("batch", "run", *args, stdin=stdin, env=endpoint.env, check=False)


def start(endpoint, *args, **popen):
    command = [SANDBAR, "batch", "run", *args]
    popen = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | popen
    return subprocess.Popen(command, env=os.environ | endpoint.env, bufsize=0, **popen)


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def results_in(folder):
    return [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]


def runs_batches(endpoint):
    return [one for one in endpoint.list("batchsandbox") if one["metadata"]["name"][:4] == "run-"]


def test_each_row_has_its_command_variables_and_image(endpoint, name, tmp_path):
    template = tiny_pod_template(image="localhost/absent")
    endpoint.apply(kruise("SandboxTemplate", name, template=template))
    rows = lines(
        {"id": "a", "env": {"WORD": "own"}, "image": BUSYBOX_IMAGE},
        {"command": r"printf '\033[2J'; echo bad >&2; exit 3", "image": BUSYBOX_IMAGE},
    )
    script = "[ -n $WORD ] && echo $WORD $SANDBAR_TASK_INDEX,$SANDBAR_TASK_COUNT && [ 1 ]"
    flags = ["-t", name, "-f", "-", "-e", "WORD=default", "-o", "out"]
    wait_until(lambda: endpoint.http("GET", f"/templates/{name}").is_success, "the template")
    done = batch(endpoint, *flags, "--", "sh", "-c", script, stdin=rows)
    assert done.returncode == 1, done.stderr
    assert "task 0 (a): exit 0 in container main\n  | own 0,2\n" in done.stdout
    assert "task 1: exit 3 in container main\n  | \\x1b[2J\n  ! bad\n" in done.stdout
    assert "1 succeeded, 1 failed" in done.stdout
    assert results_in(tmp_path / "out") == [
        {"index": 0, "id": "a", "exitCode": 0, "reason": "Succeeded", "container": "main"},
        {"index": 1, "exitCode": 3, "reason": "Failed", "container": "main"},
    ]
    assert (tmp_path / "out/1.stdout").read_text() == "\x1b[2J"
    wait_until(lambda: not runs_batches(endpoint), "the batch to go")
    endpoint.delete("sandboxtemplate", name)


def test_a_pool_smaller_than_the_run_gives_each_task_a_fresh_sandbox(endpoint, name, tmp_path):
    template = pod_of(box("main", command=["sleep", "86400"]), agent="main")
    with applied(endpoint, "Pool", name, template=template, capacitySpec=capacity(2)):
        done = batch(endpoint, "-p", name, "-c", "3", "--", "sh", "-c", "mkdir /used && hostname")
    assert done.returncode == 0, done.stderr
    [folder] = tmp_path.iterdir()
    assert len({(folder / f"{index}.stdout").read_text() for index in range(3)}) == 3


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes_and_repeats_nothing(server, start_server, tmp_path, how):
    own = another(server, start_server, "--allow", "hostPath")
    shared = tmp_path / "shared"
    shared.mkdir()
    template = tiny_pod_template(volumeMounts=[{"name": "s", "mountPath": "/s"}])
    template["spec"]["volumes"] = [{"name": "s", "hostPath": {"path": str(shared)}}]
    own.apply(kruise("SandboxTemplate", "tiny", template=template))
    script = (
        "i=$SANDBAR_TASK_INDEX; echo $i >>/s/ran; until [ $i = 0 -o -e /s/go ]; do sleep .05; done"
    )
    args = ["-t", "tiny", "-c", "5", "-j", "2", "--", "sh", "-c", script + "; echo $i"]

    def ran():
        return sorted((shared / "ran").read_text().split())

    with start(own, *args) as first:
        assert read_line(first.stdout).startswith("task 0: exit 0")
        wait_until(lambda: ran() == ["0", "1", "2"], "two tasks to be under way")
        assert "is using" in batch(own, *args).stderr
        first.send_signal(how)
        assert (b"resumes" in first.stderr.read()) == (how == signal.SIGINT)
    [folder] = tmp_path.glob("batch-*")
    with (folder / "results.jsonl").open("a") as torn:
        torn.write('{"index":1,"exi')

    with start(own, *args) as second:
        assert "1 of 5 tasks have ended" in read_line(second.stderr)
        own.restart()
        (shared / "go").touch()
        assert "5 succeeded" in second.stdout.read().decode()
    assert ran() == list("01234")
    assert [(folder / f"{index}.stdout").read_text() for index in range(5)] == [
        f"{index}\n" for index in range(5)
    ]
    assert [result["index"] for result in results_in(folder)] == list(range(5))


def test_a_run_can_be_cancelled(server, tmp_path):
    with start(server, "-o", "out", "--", "sleep", "600") as run:
        wait_until(lambda: runs_batches(server), "its batch")
        run.terminate()
    server.cli("batch", "cancel", tmp_path / "out")
    wait_until(lambda: not runs_batches(server), "its batch to go")


def test_a_sandbox_that_cannot_start_fails_its_task_alone_until_a_retry(server, name, tmp_path):
    rows = lines({"image": f"localhost/{name}"}, {})
    args = ["-f", "-", "--patience", "1s", "--", "true"]
    done = batch(server, *args, stdin=rows)
    assert (done.returncode, "ErrImagePull" in done.stderr) == (1, True)
    [folder] = tmp_path.iterdir()
    assert [result["exitCode"] for result in results_in(folder)] == [None, 0]

    subprocess.run([REPO / "images/busybox/build", "image.tar"], check=True)
    server.load_image(f"localhost/{name}", "image.tar")
    again = batch(server, "--retry", *args, stdin=rows)
    assert (again.returncode, "task 1" in again.stdout) == (0, False), again.stderr
    assert [result["exitCode"] for result in results_in(folder)] == [0, 0]


def test_a_task_whose_executor_never_listens_is_given_up(server, name):
    template = pod_of(box("task-executor", command=["sleep", "86400"]))
    with applied(server, "Pool", name, template=template, capacitySpec=capacity(1)):
        done = batch(server, "-p", name, "--patience", "0s", "--", "true")
    assert done.returncode == 1
    assert "GivenUp: no task executor listens" in done.stdout


def test_a_terminal_gets_a_progress_bar_and_a_finished_command_runs_anew(server, tmp_path):
    near, far = pty.openpty()
    with start(server, "-c", "2", "--", "true", stderr=far) as run:
        assert run.wait(60) == 0
    shown = os.read(near, 65536).decode()
    os.close(near)
    os.close(far)
    assert f"[{'#' * 12}{'.' * 12}] 1/2 done" in shown
    assert "task 1: exit 0" in batch(server, "-c", "2", "--", "true").stdout
    assert len(list(tmp_path.iterdir())) == 2


def test_mistakes_are_explained_and_leave_nothing(server, name, tmp_path):
    template = pod_of(box("main"))
    with applied(server, "Pool", name, template=template, capacitySpec=capacity(1)):
        for args, stdin, fragment in [
            ([], "", "give a command"),
            (["-c", "0", "--", "true"], "", "1 to"),
            (["-t", "absent", "--", "true"], "", 'template "absent" not found'),
            (["-p", name, "--", "true"], "", "run no tasks"),
            (["-p", name, "--image", "i", "--", "true"], "", "needs --template"),
            (["-f", "-"], '{"command":"a"}\n{"comand":"b"}', 'line 2: unknown field "comand"'),
        ]:
            done = batch(server, *args, stdin=stdin)
            assert (done.returncode != 0, fragment in done.stderr) == (True, True), done.stderr
    read = batch(
        server, "--dry-run", "-f", "-", "-e", "A=1", stdin='{"command":"ls","id":7}'
    ).stdout
    assert json.loads(read) == {"command": ["sh", "-c", "ls"], "env": {"A": "1"}, "id": 7}
    assert list(tmp_path.iterdir()) == []
    assert batch(server, "-o", "out", "--", "true").returncode == 0
    assert "other tasks" in batch(server, "-o", "out", "--", "false").stderr


def test_the_example_evaluation(server, tmp_path):
    env = os.environ | server.env | {"PATH": f"{SANDBAR.parent}:{os.environ['PATH']}"}
    example = [REPO / "examples/evaluation/run", "out"]
    done = subprocess.run(example, env=env, capture_output=True, text=True, timeout=120)
    assert done.stdout.endswith("score: 2 of 4\n"), done.stderr
    reasons = {result["id"]: result["reason"] for result in results_in(tmp_path / "out")}
    assert (reasons["median"], reasons["spin"]) == ("Failed", "TaskTimeout")
    assert "AssertionError" in (tmp_path / "out/2.stderr").read_text()
