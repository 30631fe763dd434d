"""Commands and terminals, through the Python SDK."""

import pytest
from e2b import (
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    PtySize,
    SandboxException,
    TimeoutException,
)

from harness import output, run, wait_until


def sleepers(sandbox):
    return int(run(sandbox, "pgrep -cx sleep").stdout)


def test_output_and_exit_code(sandbox):
    result = sandbox.commands.run("echo out; echo err >&2")
    assert (result.stdout, result.stderr, result.exit_code) == ("out\n", "err\n", 0)
    with pytest.raises(CommandExitException) as failure:
        sandbox.commands.run("echo why >&2; exit 3")
    assert (failure.value.exit_code, failure.value.stderr) == (3, "why\n")
    assert run(sandbox, "no-such-program").exit_code == 127


def test_request_variables_beat_the_sandboxs(create):
    hostile = "a b'\"$(id)\né"
    sandbox = create(envs={"KEPT": hostile, "BEATEN": "old"})
    assert output(sandbox, 'echo "$KEPT|$BEATEN"', envs={"BEATEN": "new"}) == f"{hostile}|new"
    assert output(sandbox, "echo $BEATEN $E2B_SANDBOX") == "old true"
    assert output(sandbox, "echo $E2B_SANDBOX_ID") == sandbox.sandbox_id
    assert output(create(), "echo ${KEPT-unset}") == "unset"


def test_working_folder(sandbox):
    assert output(sandbox, "pwd") == "/home/user"
    assert output(sandbox, "pwd", cwd="/tmp") == "/tmp"
    with pytest.raises(InvalidArgumentException, match="/missing"):
        sandbox.commands.run("pwd", cwd="/missing")


def test_users(sandbox):
    assert output(sandbox, "echo $(id -u) $USER $HOME") == "1000 user /home/user"
    assert output(sandbox, "echo $(id -u) $USER $HOME", user="root") == "0 root /root"
    assert run(sandbox, "touch /etc/mine").exit_code == 1
    with pytest.raises(AuthenticationException, match="stranger"):
        sandbox.commands.run("true", user="stranger")


@pytest.mark.beyond_gvisor("setuid")
def test_sudo(sandbox):
    result = sandbox.commands.run("sudo touch /etc/mine && stat -c %U /etc/mine")
    assert (result.stdout, result.stderr) == ("root\n", "")
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80))
    sandbox.pty.send_stdin(terminal.pid, b"echo is-$(sudo whoami); exit\n")
    assert b"is-root" in b"".join(screen for _, _, screen in terminal)


def test_standard_input(sandbox):
    assert output(sandbox, "cat; echo closed") == "closed"
    handle = sandbox.commands.run("cat", background=True, stdin=True)
    handle.send_stdin("one ")
    sandbox.commands.stream_input(handle.pid, ["two ", b"three"])
    handle.close_stdin()
    assert handle.wait().stdout == "one two three"


def test_output_arrives_while_the_command_runs(sandbox):
    handle = sandbox.commands.run("echo ask; read -r a; echo $a", background=True, stdin=True)

    def answer(text):
        if text == "ask\n":
            handle.send_stdin("answer\n")

    assert handle.wait(on_stdout=answer).stdout == "ask\nanswer\n"


def test_kill_ends_all_descendants(sandbox):
    family = "sleep 600 & setsid sleep 600 & (nohup setsid sleep 600 >/dev/null 2>&1 &); sleep 600"
    bystander = sandbox.commands.run("exec sleep 600", background=True)
    handle = sandbox.commands.run(family, background=True)
    wait_until(lambda: sleepers(sandbox) == 5)
    assert {p.pid for p in sandbox.commands.list()} == {handle.pid, bystander.pid}

    assert handle.kill()
    with pytest.raises(CommandExitException) as failure:
        handle.wait()
    assert failure.value.exit_code == -1
    wait_until(lambda: sleepers(sandbox) == 1)
    assert [p.pid for p in sandbox.commands.list()] == [bystander.pid]
    assert not sandbox.commands.kill(handle.pid)


def test_a_daemon_outlives_the_command_that_started_it(sandbox):
    sandbox.commands.run("nohup sleep 600 >/dev/null 2>&1 &")
    wait_until(lambda: sleepers(sandbox) == 1)
    sandbox.commands.run("pkill -x sleep")
    wait_until(lambda: sleepers(sandbox) == 0, "the orphan to be reaped")


def test_reconnect(sandbox):
    first = sandbox.commands.run("read -r a; echo got $a", background=True, stdin=True)
    first.disconnect()
    second = sandbox.commands.connect(first.pid)
    second.send_stdin("it\n")
    assert second.wait().stdout == "got it\n"


def test_a_timeout_ends_the_command(sandbox):
    with pytest.raises(TimeoutException):
        sandbox.commands.run("sleep 600; true", timeout=1)
    wait_until(lambda: sleepers(sandbox) == 0)


def test_large_output_is_whole_and_in_order(sandbox):
    result = sandbox.commands.run("seq 2000000; python -c 'print(\"€\" * 300000)' >&2")
    whole = result.stdout == "".join(f"{n}\n" for n in range(1, 2_000_001))
    assert whole, len(result.stdout)
    assert (len(result.stderr), set(result.stderr)) == (300_001, {"€", "\n"})


def test_killing_the_sandbox_ends_a_wait(sandbox):
    handle = sandbox.commands.run("sleep 600", background=True)
    sandbox.kill()
    with pytest.raises(SandboxException):
        handle.wait()


def test_terminal(sandbox):
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80), envs={"WORD": "hello"}, cwd="/tmp")
    events = iter(terminal)

    def type_until(keys, expected):
        sandbox.pty.send_stdin(terminal.pid, keys)
        screen = b""
        while expected not in screen:
            screen += next(events)[2]

    type_until(b"echo $WORD $TERM $PWD $(stty size)\n", b"hello xterm-256color /tmp 24 80")
    sandbox.pty.resize(terminal.pid, PtySize(rows=50, cols=132))
    type_until(b"stty size\n", b"50 132")
    sandbox.pty.send_stdin(terminal.pid, b"sleep 600\n")
    wait_until(lambda: sleepers(sandbox) == 1)
    type_until(b"\x03", b"$ ")
    wait_until(lambda: sleepers(sandbox) == 0)
    sandbox.pty.send_stdin(terminal.pid, b"exit 4\n")
    with pytest.raises(CommandExitException) as failure:
        terminal.wait()
    assert failure.value.exit_code == 4


def test_reconnect_to_a_terminal_and_kill_it(sandbox):
    first = sandbox.pty.create(PtySize(rows=24, cols=80))
    first.disconnect()
    second = sandbox.pty.connect(first.pid)
    assert sandbox.pty.kill(first.pid)
    with pytest.raises(CommandExitException):
        second.wait()
    assert not sandbox.pty.kill(first.pid)
