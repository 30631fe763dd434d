import os
import signal
import socket
import subprocess
import sys

import pytest

from agent_harness import BINARY, PATIENCE, as_user, refused, until

# The process limit counts all of a user's processes, so each run takes a user of its own.
UID = 50000 + os.getpid() % 10000
# A change of user would clear the signal that ends the namespace with the test.
AS_USER = ["setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups", "--pdeathsig=keep"]
THROUGH_POSIX_SPAWN = [
    sys.executable,
    "-c",
    "import os, sys; os.waitpid(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)",
]
UNDER_A_SHELL = ["bash", "-c", '"$@"; exit', "bash"]


@pytest.mark.parametrize(
    ("arguments", "status", "fragment"),
    [
        (["--bogus"], 2, "--bogus"),
        (["--user"], 2, "needs a value"),
        (["--listen-fd", "x"], 2, "--listen-fd"),
        (["--listen-fd=9", "--listen=127.0.0.1:0"], 2, "not both"),
        (["--listen-fd", "99"], 1, "--listen-fd 99"),
    ],
)
def test_a_bad_command_line_is_explained(arguments, status, fragment):
    done = subprocess.run([BINARY, *arguments], capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == status
    assert fragment in done.stderr


@pytest.mark.parametrize(
    ("command", "status"),
    [(["sh", "-c", "exit 7"], 7), (["sh", "-c", "kill -9 $$"], 137), (["no-such-program"], 127)],
)
def test_it_exits_as_its_command_does(launch, command, status):
    assert launch("--", *command).process.wait(PATIENCE) == status


def test_its_command_has_the_user_the_folder_and_no_digest(launch):
    script = "id -un; pwd; echo $FROM ${SANDBAR_INIT_DIGEST-none}"
    agent = launch(
        "--user=user", "--workdir=/usr", "--", "sh", "-c", script, stdout=subprocess.PIPE
    )
    assert agent.process.communicate(timeout=PATIENCE)[0] == b"user\n/usr\nimage none\n"


@pytest.mark.parametrize("name", ["TERM", "HUP", "USR1"])
def test_signals_go_to_its_command(launch, name):
    script = f"trap 'exit 9' {name}; echo ready; sleep 60 & wait"
    agent = launch("--", "sh", "-c", script, stdout=subprocess.PIPE)
    agent.process.stdout.readline()
    os.kill(agent.pid, signal.Signals["SIG" + name])
    assert agent.process.wait(PATIENCE) == 9


def test_without_a_command_only_the_host_ends_it(launch):
    agent = launch().init()
    agent.run("for s in TERM INT HUP QUIT SEGV PIPE KILL; do kill -$s 1; done", as_user("root"))
    assert agent.run("echo alive") == "alive"
    os.kill(agent.pid, signal.SIGTERM)
    assert agent.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("wrapper", [[], UNDER_A_SHELL], ids=["pid 1", "subreaper"])
def test_orphans_fall_to_it_and_are_reaped(launch, wrapper):
    agent = launch(wrapper=wrapper).init()
    agent_pid, orphan = agent.run("echo $PPID; sleep 60 >&- 2>&- & echo $!").split()
    assert agent.run(f"cut -d' ' -f4 /proc/{orphan}/stat") == agent_pid
    agent.run(f"kill {orphan}")
    until(lambda: "sleep" not in agent.program_names())


def test_commands_inherit_nothing_stray(launch):
    with open(os.devnull) as stray:
        wrapper = [*THROUGH_POSIX_SPAWN, "env", "--ignore-signal=INT,PIPE,CHLD"]
        agent = launch(wrapper=wrapper, pass_fds=[stray.fileno()]).init()
    assert agent.run("", cmd="ls", args=["/proc/self/fd"]).split() == ["0", "1", "2", "3"]
    masks = agent.run("", cmd="grep", args=["-E", "^Sig(Blk|Ign)", "/proc/self/status"])
    assert [int(mask, 16) for mask in masks.split()[1::2]] == [0, 0]


def test_an_inherited_listener_sends_events_without_delay(agent):
    assert agent.listener.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_commands_are_the_first_to_go_when_memory_is_short(agent):
    own, command = map(int, agent.run("cat /proc/{1,self}/oom_score_adj").split())
    assert command == min(own + 500, 1000)


def test_the_process_limit_is_reported_and_survived(launch):
    agent = launch(wrapper=["prlimit", "--nproc=3", *AS_USER]).init()
    sleepers = [agent.start("exec sleep 60") for _ in range(2)]
    with refused("resource_exhausted", "process limit"):
        agent.run("true")
    agent.ps("SendSignal", process=sleepers[0].selector, signal="SIGNAL_SIGKILL")
    assert agent.run("echo $UID") == str(UID)


def test_an_agent_that_is_not_root_cannot_change_user(launch):
    with refused("permission_denied", "become user"):
        launch(wrapper=AS_USER).init().run("true", as_user("root"))


def test_work_leaves_no_descriptor_open(agent):
    before = agent.descriptors()
    agent.run("echo a; echo b >&2")
    agent.start("true", pty={}).wait()
    agent.start("true", stdin=True).wait()
    with refused("invalid_argument"):
        agent.run("", cmd="missing")
    agent.fs("RemoveWatcher", **agent.fs("CreateWatcher", path="~", recursive=True))
    until(lambda: agent.descriptors() == before)
    assert "anon_inode:inotify" not in before
