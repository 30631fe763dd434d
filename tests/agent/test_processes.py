import hashlib
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_harness import MIB, as_user, b64, frame, refused, until

KILLED = {"exitCode": -1, "exited": False, "status": "signal: killed", "error": "signal: killed"}
# A child, an orphan, and a daemon that has shed its session, parent, environment and user.
ESCAPING = """
sleep 60 &
(sleep 60 &)
(setsid env -i setpriv --reuid=1001 sh -c 'sleep 60 &' &)
(ulimit -x 5; setsid sleep 60; true) &
wait
"""
FLOOD = 64 * MIB


def sleepers(agent):
    return agent.program_names().count("sleep")


def test_output_and_status(agent):
    command = agent.start(r"printf 'a\0\377'; echo oops >/dev/stderr; exit 3").wait()
    assert (command.stdout, command.stderr) == (b"a\0\xff", b"oops\n")
    status = "exit status 3"
    assert command.end == {"exitCode": 3, "exited": True, "status": status, "error": status}
    assert agent.start("").wait().end == {"exitCode": 0, "exited": True, "status": "exit status 0"}


def test_variables_come_from_the_image_then_the_sandbox_then_the_request(agent):
    script = "echo $FROM ${SANDBAR_INIT_DIGEST-none}"
    assert agent.run(script) == "image none"
    agent.init(envVars={"FROM": "sandbox"})
    assert agent.run(script) == "sandbox none"
    assert agent.run(script, envs={"FROM": "request"}) == "request none"


@pytest.mark.parametrize(
    ("config", "fragment"),
    [
        ({"cwd": "/missing"}, "/missing"),
        ({"cwd": "/etc/passwd"}, "Not a directory"),
        ({"cmd": "missing"}, "missing"),
        ({"cmd": "/etc/passwd"}, "Permission denied"),
        ({"cmd": ""}, "required"),
        ({"args": ["a\0b"]}, "NUL"),
        ({"args": [1]}, "args"),
        ({"args": ["x" * 4 * MIB]}, "too long"),
        ({"envs": {"A=B": ""}}, "A=B"),
    ],
)
def test_what_cannot_start_is_refused(agent, config, fragment):
    with refused("invalid_argument", fragment):
        agent.start("true", config=config)


def test_many_commands_at_once_keep_their_output_apart(agent):
    with ThreadPoolExecutor(16) as pool:
        outputs = list(pool.map(lambda n: agent.run(f"echo {n}"), range(100)))
    assert outputs == [str(n) for n in range(100)]


def test_a_background_job_does_not_hold_up_the_end_and_may_go_on_writing(agent):
    os.mkfifo(agent.home / "go")
    command = agent.start("(cat go; seq 200000 && touch done) & seq 50000").wait()
    assert command.stdout.split() == [b"%d" % n for n in range(1, 50001)]
    (agent.home / "go").write_text("")
    until((agent.home / "done").exists)


def test_a_job_that_floods_does_not_hold_up_the_end(agent):
    assert agent.start("yes & sleep 0.05").wait().end["exitCode"] == 0
    assert agent.run("echo responsive") == "responsive"


def test_a_command_outlives_its_client_and_is_not_blocked(agent):
    command = agent.start(
        f"read; head -c {FLOOD} /dev/zero; touch done; read; echo bye", stdin=True
    )
    command.stream.close()
    agent.ps("SendInput", process=command.selector, input={"stdin": b64(b"\n")})
    until((agent.home / "done").exists)
    again = agent.attach(command.selector)
    agent.ps("CloseStdin", process=command.selector)
    assert again.wait().stdout.lstrip(b"\0") == b"bye\n"


def test_a_slow_reader_slows_its_command_and_loses_nothing(agent):
    command = agent.start(f"head -c {FLOOD} /dev/zero; touch done")
    time.sleep(0.5)
    assert not (agent.home / "done").exists()
    assert command.wait().stdout == bytes(FLOOD)
    assert agent.peak_memory() < FLOOD / 4


def test_a_stalled_reader_is_dropped_once_it_holds_up_another(agent):
    stalled = agent.start(f"read; head -c {FLOOD} /dev/zero", stdin=True)
    eager = agent.attach(stalled.selector)
    agent.ps("CloseStdin", process=stalled.selector)
    assert len(eager.wait().stdout) == FLOOD
    with refused("resource_exhausted", "not read"):
        stalled.wait()


def test_list_shows_what_runs(agent):
    command = agent.start("sleep 60", config={"envs": {"A": "1"}, "cwd": "/"}, tag="nap")
    agent.run("true")
    config = {"cmd": "bash", "args": ["-c", "sleep 60"], "envs": {"A": "1"}, "cwd": "/"}
    assert agent.ps("List") == {"processes": [{"config": config, "pid": command.pid, "tag": "nap"}]}
    assert agent.attach({"tag": "nap"}).pid == command.pid


def test_an_exit_is_remembered(agent):
    command = agent.start("echo early; exit 4", tag="gone").wait()
    for selector in (command.selector, {"tag": "gone"}):
        again = agent.attach(selector).wait()
        assert (again.stdout, again.end) == (b"", command.end)
    with refused("not_found"):
        agent.ps("SendSignal", process=command.selector, signal="SIGNAL_SIGKILL")


@pytest.mark.parametrize("selector", [{"pid": 1}, {"pid": 0}, {"tag": ""}, {"tag": "other"}])
def test_only_commands_can_be_selected(agent, selector):
    agent.start("sleep 60")
    with refused("not_found"):
        agent.attach(selector)
    with refused("not_found"):
        agent.ps("SendSignal", process=selector, signal="SIGNAL_SIGKILL")


def test_sigkill_ends_all_that_the_command_started_and_nothing_else(agent):
    agent.run("(setsid tail -f /dev/null >/dev/null 2>&1 &)")
    command = agent.start(ESCAPING, as_user("root"))
    until(lambda: sleepers(agent) == 4)
    agent.ps("SendSignal", process=command.selector, signal="SIGNAL_SIGKILL")
    assert agent.ps("List") == {"processes": []}
    assert command.wait().end == KILLED
    until(lambda: agent.program_names() == ["sandbar-agent", "tail"])


def test_sigkill_catches_a_command_that_keeps_forking(agent):
    command = agent.start(
        "setsid bash -c 'for i in {1..500}; do setsid sleep 60 & done' & sleep 60"
    )
    until(lambda: sleepers(agent) > 10)
    agent.ps("SendSignal", process=command.selector, signal=9)
    until(lambda: agent.program_names() == ["sandbar-agent"])


@pytest.mark.parametrize("attached", [True, False])
def test_the_deadline_kills_the_command(agent, attached):
    command = agent.start(ESCAPING, as_user("root") | {"Connect-Timeout-Ms": "300"})
    if attached:
        with refused("deadline_exceeded"):
            command.wait()
    command.stream.close()
    until(lambda: agent.program_names() == ["sandbar-agent"])


def test_the_deadline_spares_what_a_finished_command_left(agent):
    agent.run("sleep 60 &", {"Connect-Timeout-Ms": "1000"})
    time.sleep(1.1)
    assert sleepers(agent) == 1


def test_the_deadline_of_connect_ends_only_its_stream(agent):
    command = agent.start("sleep 60")
    with refused("deadline_exceeded"):
        agent.attach(command.selector, {"Connect-Timeout-Ms": "50"}).wait()
    assert len(agent.ps("List")["processes"]) == 1


def test_sigterm_reaches_the_process_group(agent):
    command = agent.start("trap 'echo caught' TERM; sleep 60; exit 5")
    until(lambda: sleepers(agent))
    with refused("invalid_argument"):
        agent.ps("SendSignal", process=command.selector, signal="SIGNAL_UNSPECIFIED")
    agent.ps("SendSignal", process=command.selector, signal="SIGNAL_SIGTERM")
    assert (command.wait().stdout, command.end["exitCode"]) == (b"caught\n", 5)


def test_silence_brings_keepalives(agent):
    command = agent.start("sleep 60", {"Keepalive-Ping-Interval": "1"})
    assert next(command.stream) == {"event": {"keepalive": {}}}


def test_stdin(agent):
    command = agent.start("cat; sleep 60", stdin=True)
    agent.ps("SendInput", process=command.selector, input={"stdin": b64(b"hello")})
    command.expect(b"hello")
    with refused("internal"):
        agent.ps("SendInput", process=command.selector, input={"pty": b64(b"x")})
    for _ in range(2):
        agent.ps("CloseStdin", process=command.selector)
    for closed in (command, agent.start("sleep 60")):
        with refused("internal", "stdin"):
            agent.ps("SendInput", process=closed.selector, input={"stdin": b64(b"x")})


def test_streamed_input_is_applied_on_arrival_and_costs_no_memory(agent):
    command = agent.start("read; echo heard; sleep 0.3; sha256sum", stdin=True)
    chunk = os.urandom(MIB // 4)

    def frames():
        yield frame({"start": {"process": command.selector}}) + frame({"keepalive": {}})
        yield frame({"data": {"input": {"stdin": b64(b"\n")}}})
        command.expect(b"heard")
        yield from [frame({"data": {"input": {"stdin": b64(chunk)}}})] * (FLOOD // len(chunk))

    assert list(agent.open_stream("/process.Process/StreamInput", frames())) == [{}]
    agent.ps("CloseStdin", process=command.selector)
    digest = hashlib.sha256(chunk * (FLOOD // len(chunk))).hexdigest()
    assert digest in command.wait().stdout.decode()
    assert agent.peak_memory() < FLOOD / 4


def test_input_that_is_not_read_waits_until_the_deadline_or_the_exit(agent):
    command = agent.start("sleep 60 <&0 & read; wait", stdin=True)
    request = {"process": command.selector, "input": {"stdin": b64(b"\n" * MIB)}}
    with refused("deadline_exceeded"):
        agent.ps("SendInput", {"Connect-Timeout-Ms": "100"}, **request)
    threading.Timer(0.2, agent.run, [f"kill {command.pid}"]).start()
    with pytest.raises(Exception, match=r"closed|not found"):
        agent.ps("SendInput", **request)


def test_a_terminal_has_a_size_an_owner_and_job_control(agent):
    size = {"size": {"cols": 100, "rows": 30}}
    shell = agent.start("", config={"args": ["--norc", "-i"]}, pty=size)

    def type_in(text):
        agent.ps("SendInput", process=shell.selector, input={"pty": b64(text)})

    type_in(b"stty size; stat -c '<%U>' $(tty)\n")
    shell.expect(b"30 100\r\n<user>")
    agent.ps("Update", process=shell.selector, pty={"size": {"cols": 120, "rows": 40}})
    type_in(b"stty size; sleep 60\n")
    shell.expect(b"40 120")
    until(lambda: sleepers(agent))
    type_in(b"\3")
    until(lambda: not sleepers(agent))
    with refused("invalid_argument", "Ctrl+D"):
        agent.ps("CloseStdin", process=shell.selector)
    type_in(b"exit 6\n")
    assert shell.wait().end["exitCode"] == 6


def test_a_terminal_delivers_all_output_before_the_end(agent):
    assert len(agent.start("head -c 1000000 /dev/zero", pty={}).wait().pty) == 1000000


def test_terminals_and_readers_are_limited(agent):
    terminals = [agent.start("exec sleep 60", pty={}) for _ in range(64)]
    with refused("resource_exhausted", "64 terminals"):
        agent.start("true", pty={})
    readers = [agent.attach(terminals[0].selector) for _ in range(63)]
    with refused("resource_exhausted", "64 readers"):
        agent.attach(terminals[0].selector).wait()
    agent.ps("SendSignal", process=terminals[0].selector, signal="SIGNAL_SIGKILL")
    assert [reader.wait().end for reader in readers] == [KILLED] * 63
    assert agent.start("true", pty={}).wait().end["exitCode"] == 0
