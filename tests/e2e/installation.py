"""An installed Sandbar, and an ordinary user to run it."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import REPO, Server, wait_until

UID = 54321
SUB_IDS = 800_000_000

# The account exists only in a mount namespace of the command's own. The tunnel's node gets the
# mode that distributions give it.
BECOME_USER = f"""
    for file in passwd group subuid subgid; do mount --bind "$ACCOUNT/$file" "/etc/$file"; done
    mount -t tmpfs -o mode=755 tmpfs /dev/net
    mknod -m "${{TUNNEL_MODE-666}}" /dev/net/tun c 10 200
    for cgroup in $CGROUPS; do echo $$ >"$cgroup/cgroup.procs"; done
    cd "$HOME"
    exec setpriv --reuid={UID} --regid={UID} --clear-groups "$@"
"""


def install(prefix):
    """Returns the program's path."""
    # A component has a manifest of its own, so root does not take over that of `make package`.
    flags = ["--prefix", prefix, "--component", "Unspecified"]
    subprocess.run(["cmake", "--install", REPO / "build", *flags], check=True, capture_output=True)
    return prefix / "bin/sandbar"


def report(result):
    """The findings of `sandbar doctor -o json`, by check. It sees that the rest agrees."""
    whole = json.loads(result.stdout)
    findings = whole["findings"]
    assert all((one["status"] == "ok") != bool(one.get("remedy")) for one in findings), findings
    assert whole["healthy"] == all(one["status"] != "fail" for one in findings)
    assert result.returncode == (0 if whole["healthy"] else 1), result.stderr
    return {one["check"]: one for one in findings}


class User:
    """One with a home, subordinate ids, and an installation that has the base image."""

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="sandbar-user-"))
        self.folder.chmod(0o755)
        self.home = self.folder / "home"
        self.home.mkdir(0o700)
        os.chown(self.home, UID, UID)
        self.program = install(self.folder)
        archive = shutil.copy(REPO / "build/share/sandbar/base.tar", self.folder / "share/sandbar")
        os.chmod(archive, 0o644)
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.folder)

    def wrapper(self, sub_ids=f"{SUB_IDS}:65536", cgroups=(), **env):
        """A command that runs the rest of its line as this user."""
        account = Path(tempfile.mkdtemp(dir=self.folder))
        lines = {"passwd": f"x:{UID}:{UID}::{self.home}:/bin/sh", "group": f"x:{UID}:"}
        for file, line in (lines | {"subuid": sub_ids, "subgid": sub_ids}).items():
            (account / file).write_text(f"ordinary:{line}\n")
            (account / file).chmod(0o644)
        env |= {"HOME": self.home, "ACCOUNT": account, "CGROUPS": " ".join(map(str, cgroups))}
        settings = [f"{name}={value}" for name, value in env.items()]
        script = ["unshare", "--mount", "sh", "-ec", BECOME_USER, "sh"]
        return ["env", "-i", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", *settings, *script]

    def sandbar(self, *args, **options):
        command = [*self.wrapper(**options), self.program, *args]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)


class UsersServer(Server):
    def __init__(self, user, *flags, cgroups=()):
        data_dir = user.home / ".local/share/sandbar"
        wrapper = user.wrapper(cgroups=cgroups)
        super().__init__(*flags, data_dir=data_dir, wrapper=wrapper, program=user.program)
        self.user, self.cgroups = user, cgroups

    def reset(self):
        result = self.user.sandbar("reset", "--data-dir", self.data_dir, cgroups=self.cgroups)
        assert result.returncode == 0, result.stderr


@contextlib.contextmanager
def delegated(parents):
    """Makes a cgroup below each of these, and gives it to the user as systemd would."""

    def remove(cgroup):
        for folder, _, _ in os.walk(cgroup, topdown=False):
            with contextlib.suppress(OSError):  # Its last process may still be ending.
                os.rmdir(folder)
        return not cgroup.exists()

    with contextlib.ExitStack() as made:
        cgroups = []
        for parent in parents:
            cgroup = Path(tempfile.mkdtemp(prefix="delegated-", dir=parent))
            made.callback(wait_until, lambda cgroup=cgroup: remove(cgroup), "an empty cgroup")
            for name in ["", "tasks", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"]:
                if (cgroup / name).exists():
                    os.chown(cgroup / name, UID, UID)
            cgroups.append(cgroup)
        yield cgroups
