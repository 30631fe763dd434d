"""Freezing with no privilege, by an agent that a hook has started beside a container's program."""

import concurrent.futures
import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from agent_harness import HOST, PATIENCE, b64, refused, until

# What a container has by default: it may signal any process, and trace only its own user's.
CONTAINER_RIGHTS = "-all,+chown,+dac_override,+fowner,+kill,+setgid,+setuid"
COUNTING = "while :; do echo >>{}; done"
THREADS = """
import signal, threading, time
signal.signal(signal.SIGUSR1, lambda *_: open("signalled", "w"))
def count():
    while True:
        print(file=open("count", "a"))
        time.sleep(0.001)
threading.Thread(target=count).start()
count()
"""


@pytest.fixture
def beside(launch):
    """beside(PROGRAM...): an agent in a container whose first process is that program."""

    def start(*program):
        words = " ".join(f'"${{{n}}}"' for n in range(1, len(program) + 1))
        script = f'"${{@:{len(program) + 1}}}" && exec {words}'
        rights = ["setpriv", f"--bounding-set={CONTAINER_RIGHTS}"]
        return launch("--daemon", wrapper=[*rights, "bash", "-c", script, "bash", *program]).init()

    return start


@pytest.fixture
def agent(beside):
    return beside("sleep", "600")


def order(agent, what):
    reply = agent.request("POST", f"/state/{what}", None, HOST, token=None)
    assert reply.status == 200, reply.body
    return reply.json()


def grows(path):
    size = until(lambda: path.exists() and path.stat().st_size)
    return until(lambda: path.stat().st_size > size)


def stands_still(path):
    size = path.stat().st_size
    time.sleep(0.15)
    return path.stat().st_size == size


def states(agent):
    """By pid, of every process but the agent."""
    found = {}
    for stat in Path(f"/proc/{agent.pid}/root/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            name, _, rest = stat.read_text().rpartition(") ")
            if not name.endswith("sandbar-agent"):
                found[int(stat.parent.name)] = rest[0]
    return found


def entered(agent, *command):
    """As a runtime starts a probe."""
    return ["nsenter", "-t", str(agent.pid), "--pid", "--net", "--mount", *map(str, command)]


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/state"),
        ("POST", "/state/freeze"),
        ("POST", "/state/thaw"),
        ("GET", "/state/changes"),
        ("PUT", "/state/changes?id=a"),
    ],
)
def test_the_sandboxs_own_token_opens_no_route_of_state(agent, method, path):
    assert agent.request(method, path).status == 401


def test_a_command_goes_on_where_it_was_and_orders_may_be_repeated(agent):
    count = agent.home / "count"
    agent.start(COUNTING.format(count))
    assert grows(count)
    for _ in range(2):
        assert order(agent, "freeze") == {"frozen": True, "stillRunning": [], "restored": ""}
    assert stands_still(count)
    for _ in range(2):
        assert not order(agent, "thaw")["frozen"]
    assert grows(count)


def test_every_thread_of_the_first_process_stops_and_no_signal_is_lost(beside):
    agent = beside(sys.executable, "-c", THREADS)
    count = agent.folder / "count"
    assert grows(count)
    assert order(agent, "freeze")["stillRunning"] == []
    os.kill(agent.pid, signal.SIGUSR1)
    assert stands_still(count) and not (agent.folder / "signalled").exists()
    order(agent, "thaw")
    assert grows(count) and until((agent.folder / "signalled").exists)


def test_what_it_has_no_right_to_stop_is_named(beside):
    agent = beside("setpriv", "--reuid=1000", "--pdeathsig=keep", "sleep", "600")
    until(lambda: "sleep" in agent.program_names())
    assert order(agent, "freeze")["stillRunning"] == ["1 sleep"]


def test_processes_that_fork_and_exit_all_the_while_are_caught(agent):
    count = agent.home / "count"
    hopper = (
        f"import os; out = os.open('{count}', os.O_WRONLY | os.O_CREAT | os.O_APPEND)\n"
        "for _ in range(100_000): os.write(out, b'.'); os.fork() and os._exit(0); os.setsid()"
    )
    config = {"cmd": "/usr/bin/python3", "args": ["-Sc", hopper]}
    agent.start("", config=config)
    agent.start(f"while :; do (/bin/echo >>{count} &); done")
    for _ in range(2):
        assert grows(count)
        order(agent, "freeze")
        assert set(states(agent).values()) <= set("TtZ")
        assert stands_still(count)
        order(agent, "thaw")
        assert not set(states(agent).values()) & set("Tt")


def test_a_process_that_was_stopped_stays_so(agent):
    stopped, other = agent.start("kill -STOP $$").pid, agent.start("exec sleep 600").pid
    until(lambda: states(agent)[stopped] == "T")
    order(agent, "freeze")
    assert states(agent) == {1: "t", stopped: "T", other: "T"}
    order(agent, "thaw")
    assert [pid for pid, state in states(agent).items() if state in "Tt"] == [stopped]


def test_a_shell_does_not_see_its_job_stop(agent):
    shell = agent.start("", config={"args": ["--norc", "-i"]}, pty={"size": {}})

    def type_in(text):
        agent.ps("SendInput", process=shell.selector, input={"pty": b64(text)})

    type_in(b"tr a-z A-Z\n")
    until(lambda: "tr" in agent.program_names())
    for _ in range(5):
        order(agent, "freeze")
        order(agent, "thaw")
    type_in(b"still here\n")
    assert b"Stopped" not in shell.expect(b"STILL HERE").pty


def test_a_timeout_does_not_count_the_time_frozen(agent):
    command = agent.start("exec sleep 600", {"Connect-Timeout-Ms": "1500"})
    order(agent, "freeze")
    time.sleep(1.6)
    assert states(agent)[command.pid] == "T"
    order(agent, "thaw")
    with refused("deadline_exceeded"):
        command.wait()
    until(lambda: command.pid not in states(agent))


def test_clients_wait_for_the_thaw(agent):
    order(agent, "freeze")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        calls = [pool.submit(agent.run, "touch ~/ran"), pool.submit(agent.upload, "sent", b"x")]
        concurrent.futures.wait(calls, timeout=0.2)
        assert os.listdir(agent.home) == []
        order(agent, "thaw")
    assert sorted(os.listdir(agent.home)) == ["ran", "sent"]


def test_liveness_probes_pass_while_frozen_and_are_their_own_otherwise(agent):
    def by_exec():
        probe = entered(
            agent, agent.folder / "agent", "--unless-frozen", "--", "sh", "-c", "exit 3"
        )
        return subprocess.run(probe, timeout=PATIENCE).returncode

    def by_http(target="/live/https/8443/health?deep=1"):
        reply = agent.request("GET", target, None, {"Host": "[fd00::7]:49983"}, token=None)
        return reply.status, reply.headers["Location"]

    for _ in range(2):
        assert (by_exec(), by_http()) == (3, (307, "https://[fd00::7]:8443/health?deep=1"))
        assert by_http("/live/file/1/") == by_http("/live/http/a/") == (400, None)
        order(agent, "freeze")
        assert (by_exec(), by_http()) == (0, (200, None))
        order(agent, "thaw")


def test_a_killed_sandbox_can_be_silenced_while_frozen(agent):
    order(agent, "freeze")
    assert agent.request("POST", "/init", json.dumps({"ended": True}), HOST).status == 204
    assert agent.request("GET", "/envs").status == 502
