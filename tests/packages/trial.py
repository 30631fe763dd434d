"""Run as root by `run`, in a Debian that has booted with the package installed."""

import os
import shlex
import subprocess
import time
from pathlib import Path

from e2b import CommandExitException, Sandbox

AS_ADA = "runuser -u ada -- env XDG_RUNTIME_DIR=/run/user/1000"


def sh(command: str) -> str:
    print("$", command)
    result = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=900)
    print(result.stdout + result.stderr, end="")
    result.check_returncode()
    return result.stdout


def aim_sdk(exports: Path) -> None:
    """Waits until the server has printed its `export` lines there."""
    deadline = time.monotonic() + 900
    while "E2B_VOLUME_API_URL" not in (text := exports.read_text() if exports.exists() else ""):
        assert time.monotonic() < deadline, "the server did not start"
        time.sleep(1)
    os.environ.update(word.split("=", 1) for word in shlex.split(text) if word != "export")


def output(sandbox: Sandbox, command: str) -> str:
    return sandbox.commands.run(command, timeout=300).stdout.strip()


def try_service(systemctl: str, exports: Path) -> None:
    aim_sdk(exports)
    sandbox = Sandbox.create(timeout=3600)
    assert output(sandbox, "python -c 'print(6 * 7)'; sudo id -u") == "42\n0"
    limits = output(sandbox, "cd /sys/fs/cgroup; cat memory.max pids.max cpu.max").split()
    assert limits == [str(2 << 30), "1024", "200000", "100000"], limits
    sandbox.commands.run("sleep infinity", background=True)
    sh(f"{systemctl} stop sandbar && {systemctl} start sandbar")
    aim_sdk(exports)
    assert output(sandbox, "pgrep -c sleep") == "1"
    assert sandbox.pause(mode="filesystem")
    sandbox.connect()
    try:
        output(sandbox, "pgrep sleep")
    except CommandExitException:
        return
    raise AssertionError("a pause that keeps files alone kept a process")


def sandboxes_run() -> bool:
    return "sandbar-agent" in sh(
        "cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' '\\n' | grep -x sandbar-agent || true"
    )


def main() -> None:
    try_service("systemctl", Path("/run/sandbar/env"))
    sh("sandbar doctor")
    assert os.environ["E2B_API_KEY"] not in sh("journalctl -q -t sandbar")
    sh("systemctl stop sandbar")
    assert sandboxes_run()

    sh("systemctl start user@1000")
    sh(f"{AS_ADA} systemctl --user start sandbar")
    try_service(f"{AS_ADA} systemctl --user", Path("/run/user/1000/sandbar/env"))
    sh(f"{AS_ADA} systemctl --user stop sandbar")
    sh(f"{AS_ADA} sandbar reset --data-dir /home/ada/.local/share/sandbar")
    sh(f"{AS_ADA} unshare --map-auto --map-root-user rm -r /home/ada/.local/share/sandbar")

    sh("dpkg --purge sandbar")
    assert not sandboxes_run()
    assert not Path("/var/lib/sandbar").exists()

    tarball = "/home/ada/sandbar/bin/sandbar"
    scope = "--user --quiet -p Delegate=yes"
    sh(f"{AS_ADA} systemd-run {scope} --pipe --wait {tarball} doctor")
    outputs = "-p StandardOutput=file:/home/ada/env -p StandardError=journal"
    sh(f"{AS_ADA} systemd-run {scope} {outputs} {tarball} serve")
    aim_sdk(Path("/home/ada/env"))
    assert output(Sandbox.create(), "echo from the tarball") == "from the tarball"
    print("The packages work")


try:
    main()
except BaseException:
    sh("journalctl -q -n 60")
    raise
