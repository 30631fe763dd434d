"""How the agent gets into a kubelet's container: copied by an init container, run by a hook."""

import os
import shutil
import stat
import subprocess

import pytest

from agent_harness import BINARY, PATIENCE, until

# The hook's output ends only once nothing holds its pipe, as a container runtime sees it.
AS_A_HOOK = ["bash", "-c", 'cd /usr; said=$("$@" 2>&1); echo "$? $said"; exec sleep 600', "bash"]
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--groups=50", "--pdeathsig=keep"]


def test_it_installs_itself_from_an_image_that_holds_nothing_else(tmp_path):
    shutil.copy(BINARY, tmp_path / "agent")
    (tmp_path / "proc").mkdir()
    command = ["unshare", f"--root={tmp_path}", "-pf", "--mount-proc", "--mount"]
    script = f'mount --bind {tmp_path} {tmp_path} && umask 077 && {" ".join(command)} "$@"'
    for _ in range(2):
        install = ["unshare", "-m", "sh", "-c", script, "sh", "/agent", "--install", "/a/b"]
        subprocess.run(install, check=True, timeout=PATIENCE)
    copy = tmp_path / "a/b/sandbar-agent"
    assert os.listdir(copy.parent) == [copy.name]
    assert copy.read_bytes() == BINARY.read_bytes()
    assert {stat.S_IMODE(path.stat().st_mode) for path in (copy, copy.parent)} == {0o755}


def test_a_failed_install_names_the_cause():
    done = subprocess.run([BINARY, "--install", "/dev/null/x"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "Not a directory" in done.stderr


@pytest.mark.parametrize(
    ("hook", "said"),
    [
        ([], "0"),
        (["--", "sh", "-c", "echo mine; exit 3"], "3 mine"),
        (["--", "nothing"], '127 sandbar-agent: run "nothing": No such file or directory'),
    ],
)
def test_the_daemon_outlives_its_hook_whose_status_is_the_users(launch, hook, said):
    agent = launch("--daemon", *hook, wrapper=AS_A_HOOK, stdout=subprocess.PIPE, text=True)
    assert agent.process.stdout.readline().strip() == said
    assert agent.init().run("pwd") == "/usr"


def test_the_daemon_serves_as_any_user_reaps_orphans_and_outlives_a_stray_kill(launch):
    agent = launch("--daemon", wrapper=[*AS_NOBODY, *AS_A_HOOK]).init()
    assert agent.run("id -u; id -G").split() == ["65534", "65534", "50"]
    daemon, orphan = agent.run("kill $PPID; echo $PPID; sleep 60 >&- 2>&- & echo $!").split()
    assert agent.run(f"cut -d' ' -f4 /proc/{orphan}/stat") == daemon
    agent.run(f"kill {orphan}")
    until(lambda: agent.program_names().count("sleep") == 1)


def test_a_daemon_that_cannot_listen_fails_the_hook_and_skips_the_users():
    command = [BINARY, "--daemon", "--listen-fd", "99", "--", "echo", "ran"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout) == (1, "")
    assert "--listen-fd 99" in done.stderr
