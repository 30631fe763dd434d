"""The routes of agent-sandbox's runtime."""

import json
import os

import pytest

from agent_harness import MIB, SECRET, until

GATEWAY = {"X-Sandbar-Runtime": SECRET}


@pytest.fixture
def runtime(launch):
    return launch("--workdir", "home", wrapper=["env", "SANDBAR_RUNTIME=gateway"])


def execute(agent, command, **fields):
    body = json.dumps({"command": command} | fields).encode()
    return agent.request("POST", "/runtime/execute", body=body, headers=GATEWAY)


def is_running(agent, marker):
    search = f"sh -c 'grep -qs {marker[:-1]}[{marker[-1]}] /proc/[0-9]*/cmdline'"
    return execute(agent, search).json()["exit_code"] == 0


def test_they_are_off_unless_turned_on_and_need_the_secret(agent, runtime):
    assert execute(agent, "true").status == 501
    assert runtime.request("GET", "/runtime/list/").status == 401
    assert runtime.request("GET", "/runtime/list/", headers=GATEWAY).status == 200
    for path in ["/envs", "/runtime/../envs"]:
        assert runtime.request("GET", path, headers=GATEWAY).status in (401, 404)


def test_a_command_runs_with_no_shell_as_the_containers_user(runtime):
    assert execute(runtime, "echo '$FROM  a' > b").json()["stdout"] == "$FROM  a > b\n"
    assert execute(runtime, "sh -c 'id -u; pwd'").json()["stdout"] == f"0\n{runtime.home}\n"
    assert execute(runtime, "sh -c 'kill -9 $$'").json()["exit_code"] == -9
    assert execute(runtime, r"printf 'a\377'").json()["stdout"] == "a\ufffd"
    for command, why in [("no-such", "no-such"), ("echo 'a", "closing"), (" ", "empty")]:
        reply = execute(runtime, command).json()
        assert reply["exit_code"] == 1 and why in reply["stderr"]
    assert execute(runtime, ["ls"]).status == 400
    assert execute(runtime, "ls", timeout_seconds=0).status == 400


def test_output_is_bounded(runtime):
    reply = execute(runtime, f"sh -c 'yes | head -c {17 * MIB}'").json()
    assert len(reply["stdout"]) == 16 * MIB and "dropped" in reply["stderr"]


def test_a_command_ends_at_its_limit_or_with_its_client_but_may_leave_a_process(runtime):
    reply = execute(runtime, "sh -c 'echo a; setsid sleep 9101'", timeout_seconds=0.5).json()
    assert (reply["stdout"], reply["exit_code"], reply["timed_out"]) == ("a\n", 124, True)
    assert not is_running(runtime, "9101")

    connection = runtime.connect()
    connection.request("POST", "/runtime/execute", b'{"command": "sleep 9102"}', GATEWAY)
    until(lambda: is_running(runtime, "9102"))
    connection.close()
    until(lambda: not is_running(runtime, "9102"))

    assert execute(runtime, "sh -c '(sleep 1; echo a; touch lived) &'").json()["exit_code"] == 0
    until((runtime.home / "lived").exists)


def test_paths_stay_within_the_working_folder(runtime):
    (runtime.home / "out").symlink_to("/etc")
    os.mkfifo(runtime.home / "pipe")
    (runtime.home / "file").write_text("in")
    for path, status in [
        ("download/%2Ffile", 200),
        ("download/out/passwd", 403),
        ("list/..", 403),
        ("exists/..%2Fhome2", 403),
        ("download/pipe", 404),
        ("list/file", 404),
        ("exists/a%00", 400),
    ]:
        assert runtime.request("GET", f"/runtime/{path}", headers=GATEWAY).status == status, path
    form = (
        b'--b\r\nContent-Disposition: form-data; name="file"; filename="out/new"\r\n\r\n\r\n--b--'
    )
    headers = GATEWAY | {"Content-Type": "multipart/form-data; boundary=b"}
    assert runtime.request("POST", "/runtime/upload", body=form, headers=headers).status == 403
    assert not (runtime.folder / "etc/new").exists()
