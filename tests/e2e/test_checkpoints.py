"""What the embedded node keeps of a pod: frozen in place, as files, and with its memory."""

import json
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from e2b import PtySize, SandboxException

import harness
from harness import BASE_IMAGE, output, run, wait_until
from manifests import kruise
from pods import (
    another,
    container,
    folder_of,
    mount,
    parent_cgroups,
    pod_of,
    read,
    template,
    traces,
)

ALWAYS = {"restartPolicy": "Always"}
SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
IN_SCRATCH = {"volumeMounts": [mount("scratch", "/scratch")]}
COUNTER = "n=0; while read -r _; do echo $((++n)); done"


@pytest.fixture
def own(server, start_server):
    return another(server, start_server)


def home_of(server, sandbox):
    return folder_of(server, pod_of(server, sandbox)["metadata"]["uid"])


def record(home):
    """What the launcher wrote of the run of the pod's only container."""
    [file] = [path for path in home.glob("*.run") if path.stem != "first"]
    return json.loads(file.read_text().splitlines()[0])


def is_frozen(run_record):
    return any(
        "frozen 1" in read(f"{cgroup}/cgroup.events") or "FROZEN" in read(f"{cgroup}/freezer.state")
        for cgroup in run_record["cgroups"]
    )


def stored(server, folder):
    return sorted(path.name for path in (server.data_dir / "checkpoints" / folder).glob("*"))


def clone(server, sandbox, **options):
    return server.create(sandbox.create_snapshot(**options).snapshot_id)


def start_app(sandbox, argument=""):
    sandbox.files.write("app.py", Path(__file__).with_name("stateful_app.py").read_text())
    app = sandbox.commands.run(f"python app.py {argument}", background=True)
    assert "serving" in next(iter(app))[0]
    app.disconnect()


def ask_app(server, sandbox, path="/"):
    reply = httpx.get(server.url + path, headers={"Host": sandbox.get_host(8000)}, timeout=30)
    return reply.raise_for_status().json()


def reboot(server):
    """Ends every process unseen, and makes the records those of another boot."""
    server.kill()
    files = list((server.data_dir / "node/pods").glob("*/*.run"))
    records = [record(file.parent) for file in files]
    for pid in [*{one["launcher"] for one in records}, *(one["pid"] for one in records)]:
        if read(f"/proc/{pid}/cmdline"):
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda pid=pid: not read(f"/proc/{pid}/cmdline"))
    for file, one in zip(files, records, strict=True):
        file.write_text(json.dumps(one | {"boot": "earlier"}))
    server.start()


@pytest.mark.parametrize("cgroups", ["as they are", "v1 alone"])
def test_a_frozen_pod_outlasts_its_probes_and_its_server(
    server, start_server, tmp_path, monkeypatch, cgroups
):
    if cgroups == "v1 alone":  # Where v2 is all there is, this changes nothing.
        wrapper = tmp_path / "sandbar"
        hide = 'umount /sys/fs/cgroup/unified 2>/dev/null; exec "$@"'
        wrapper.write_text(
            f"#!/bin/sh\nexec unshare --mount sh -c '{hide}' sh {harness.SANDBAR} \"$@\"\n"
        )
        wrapper.chmod(0o755)
        monkeypatch.setattr(harness, "SANDBAR", wrapper)
    server = another(server, start_server)
    probe = {"exec": {"command": ["true"]}, "periodSeconds": 1, "failureThreshold": 1}
    patient = ALWAYS | {"terminationGracePeriodSeconds": 300}
    name = template(server, patient, livenessProbe=probe)
    kept, deleted, left = (server.create(name) for _ in range(3))
    counter = kept.commands.run(COUNTER, background=True, stdin=True)
    records = [record(home_of(server, one)) for one in (kept, deleted, left)]
    for sandbox in (kept, deleted, left):
        sandbox.pause()
    server.kill()
    server.start()
    deleted.kill()
    wait_until(lambda: len(server.list("pods")) == 2, "a frozen pod to go without its grace period")
    time.sleep(2.2)  # Long enough for a probe to fail.
    assert is_frozen(records[0])
    kept.connect()
    assert [one.pid for one in kept.commands.list()] == [counter.pid]
    assert pod_of(server, kept)["status"]["containerStatuses"][0]["restartCount"] == 0

    parents = parent_cgroups(server)
    server.stop()
    server.reset()
    assert traces(server.data_dir, parents) == []


CHANGES = r"""
set -e; mkdir /new; cd /new
echo text > file; chown 1234:5678 file; chmod 6751 file; ln file twin; touch -d 2001-02-03 file
ln -s /etc/shadow link; mkfifo pipe; truncate -s 5G sparse; echo end >> sparse; touch $'odd\xff\n'
cp /bin/cat capable; mkdir listed
python - <<END
import os, struct
os.setxattr("file", "user.note", b"a\0b")
os.setxattr("capable", "security.capability", struct.pack("<5I", 0x2000001, 2, 0, 0, 0))
entries = [(1, 7, -1), (2, 5, 1000), (4, 0, -1), (16, 5, -1), (32, 0, -1)]
acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
os.setxattr("listed", "system.posix_acl_access", acl)
END
rm /etc/motd; rm -r /etc/apt; mkdir /etc/apt; mv /etc/pam.d /new/moved; mv /etc/skel /etc/skel2
chmod 751 /; echo volume > /scratch/file; chown user /scratch/file
"""
LISTING = r"""
find /new /etc /scratch -mindepth 1 ! -name hostname ! -name hosts ! -name resolv.conf \
  \( -type d -printf '%p %m %U:%G\n' -o -printf '%p %y %m %U:%G %n %s %T@ %l\n' \) | sort | cat -v
stat -c %a /; cat /new/twin /scratch/file; tail -c 4 /new/sparse
# Linux 6.1 enforces the ACL of a lower layer, but misreports its ids.
case $(uname -r) in 6.1.*) touch /new/listed ;; esac
python -c 'import os, sys
print([(x, os.getxattr(p, x)) for p in sys.argv[1:] for x in os.listxattr(p)])' \
  /new/{file,capable,listed}
"""


def test_a_filesystem_checkpoint_keeps_every_kind_of_change(server):
    with server.create(template(server, SCRATCH, **IN_SCRATCH)) as source:
        source.commands.run(CHANGES, user="root")
        before = output(source, LISTING, user="root")
        with clone(server, source, mode="filesystem") as copy:
            assert output(copy, LISTING, user="root") == before
            assert output(copy, "/new/capable /etc/shadow | head -c 5; ls /new/listed") == "root:"
            assert int(output(copy, "du -k /new/sparse").split()[0]) < 100
            copy.commands.run("echo own > /new/sparse; echo own > /scratch/file", user="root")
            assert output(source, LISTING, user="root") == before


def test_every_container_is_kept(server, name):
    def sandbox(**metadata):
        counting = "echo -n x >> /runs; cat /runs; exec sleep infinity"
        spec = {"containers": [container(one, counting) for one in ("main", "side")]}
        spec["terminationGracePeriodSeconds"] = 0
        return kruise("Sandbox", **metadata, template={"spec": spec})

    def logs():
        pod = server.get("pod", name)
        home = pod and folder_of(server, pod["metadata"]["uid"])
        return home and [read(home / f"{one}.log") for one in ("main", "side")]

    manifest = sandbox(name=name)
    manifest["metadata"]["annotations"] = {"sandbar.dev/pause-level": "filesystem"}
    server.apply(manifest)
    wait_until(lambda: logs() == ["x", "x"])
    server.apply(manifest | {"spec": manifest["spec"] | {"paused": True}})
    wait_until(lambda: server.get("pod", name) is None)
    server.apply(manifest | {"spec": manifest["spec"] | {"paused": False}})
    wait_until(lambda: logs() == ["xx", "xx"])
    server.delete("sbx", name)


def test_a_chain_of_checkpoints_stays_shallow_and_goes_with_its_last_user(own):
    sandbox = own.create()
    sandbox.commands.run("head -c 1M /dev/urandom > big; mkdir d0; touch d0/f0")
    snapshot = None
    for step in range(1, 11):
        older, snapshot = snapshot, sandbox.create_snapshot(mode="filesystem").snapshot_id
        sandbox.kill()
        if older:
            sandbox.delete_snapshot(older, **own.sdk_options)
        sandbox = own.create(snapshot)
        sandbox.commands.run(f"mv d{step - 1} d{step}; touch d{step}/f{step}; rm -f d{step}/f3")
    wait_until(lambda: len(stored(own, "parts")) == 2, "nine layers as one, and a tenth")
    files = sorted(f"d10/f{step}" for step in range(11) if step != 3)
    assert output(sandbox, "ls d*/*; wc -c < big").split() == [*files, str(1 << 20)]
    sandbox.kill()
    sandbox.delete_snapshot(snapshot, **own.sdk_options)
    wait_until(lambda: not stored(own, "parts") and not stored(own, "names"))


def test_a_damaged_or_newer_checkpoint_is_refused_by_name(own):
    source = own.create()
    source.files.write("note", "text")
    snapshot = source.create_snapshot(mode="filesystem").snapshot_id
    [note] = (own.data_dir / "checkpoints/parts").glob("*/home/user/note")
    note.write_text("test")
    with pytest.raises(SandboxException, match="is damaged"):
        own.create(snapshot)
    [manifest] = (own.data_dir / "checkpoints/names").iterdir()
    manifest.write_text(manifest.read_text().replace('"format":1', '"format":2'))
    with pytest.raises(SandboxException, match="has format 2"):
        own.create(snapshot)


def test_a_full_disk_leaves_the_source_running_and_no_debris(server, start_server):
    server = another(server, start_server, "--disk-reserve", "1Mi")
    folder = server.data_dir / "checkpoints"
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "small", folder], check=True)
    try:
        source = server.create()
        source.commands.run("head -c 12M /dev/urandom > big")
        counter = source.commands.run(COUNTER, background=True, stdin=True)
        for mode in ["filesystem", None]:
            with pytest.raises(SandboxException, match="disk of the data folder is full"):
                source.create_snapshot(mode=mode)
            assert stored(server, "work") == stored(server, "parts") == []
            assert [one.pid for one in source.commands.list()] == [counter.pid]
        source.commands.run("rm big")
        assert source.create_snapshot(mode="filesystem")
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("mode", ["filesystem", None])
def test_a_crash_during_a_checkpoint_leaves_the_source_running(own, mode):
    source = own.create()
    source.commands.run("mkdir many; cd many; seq 3000 | xargs touch")
    start_app(source)
    assert ask_app(own, source) == 1
    home = home_of(own, source)
    with ThreadPoolExecutor() as pool:
        pool.submit(source.create_snapshot, mode=mode)
        deadline = time.monotonic() + 30
        while not list((own.data_dir / "checkpoints/work").glob("*/*/*")):
            assert time.monotonic() < deadline
            time.sleep(0.001)
        own.kill()
    assert (home / "hold").exists()
    own.start()
    assert ask_app(own, source) == 2
    wait_until(lambda: [one["status"]["phase"] for one in own.list("checkpoints")] == ["Succeeded"])
    wait_until(lambda: not stored(own, "work"))


def test_ten_forks_count_on_from_the_same_value(server, create):
    source = create()
    start_app(source)
    assert [ask_app(server, source) for _ in range(3)] == [1, 2, 3]
    forks = source.fork(count=10, timeout=120)
    everyone = [source, *forks]
    try:
        for own_requests in (4, 5):
            assert [ask_app(server, one) for one in everyone] == [own_requests] * 11
        who = "hostname; hostname -i; cat /proc/self/uid_map; echo $HOSTNAME; echo $E2B_SANDBOX_ID"
        answers = [output(one, who).splitlines() for one in everyone]
        assert [len(set(column)) for column in zip(*answers, strict=True)] == [11] * 5
        assert [answer[-1] for answer in answers] == [one.sandbox_id for one in everyone]
        # The source's token, which their memory held, opens none of them.
        stolen = (
            f"curl -so /dev/null -w %{{http_code}} -H 'X-Access-Token: {source._envd_access_token}'"
        )
        assert output(source, f"{stolen} localhost:49983/envs") == "200"
        assert output(forks[0], f"{stolen} localhost:49983/envs") == "401"
    finally:
        for fork in forks:
            fork.kill()


CONFINEMENT = """
grep -E '^(Cap|Seccomp:|NoNewPrivs)' /proc/1/status
cat /proc/sys/user/max_{user_namespaces,inotify_instances}
cut -d ' ' -f 5,6 /proc/self/mountinfo | sort
cat /proc/self/cgroup /proc/cmdline; ls /sys/class/net /dev
unshare -U true 2>&1; umount /proc/keys 2>&1; sudo id -u
"""


def test_all_that_a_process_holds_is_restored_and_as_confined_as_before(server):
    first = container("first", "echo -n x >> /scratch/runs", **IN_SCRATCH)
    fields = SCRATCH | ALWAYS | {"initContainers": [first]}
    with server.create(template(server, fields, **IN_SCRATCH)) as source:
        start_app(source, "backlog")
        terminal = source.pty.create(PtySize(24, 80))
        source.pty.send_stdin(terminal.pid, b"word=kept; touch typed\n")
        wait_until(lambda: source.files.exists("typed"))
        with clone(server, source) as child, clone(server, child) as copy:
            assert ask_app(server, copy, "/all") == {
                "loopback": "early late",
                "backlog arrives": True,
                "outside is reset": True,
                "inotify": "new",
                "deleted": "ghost",
                "locked": True,
                "shm": "shared",
                "clock goes on": True,
            }
            copy.pty.send_stdin(terminal.pid, b"echo $word > word\n")
            wait_until(lambda: run(copy, "cat word").stdout == "kept\n")
            assert output(copy, CONFINEMENT, user="root") == output(
                source, CONFINEMENT, user="root"
            )
            copy.commands.run("cat /scratch/runs > /proc/1/fd/1", user="root")
            home = home_of(server, copy)
            wait_until(lambda: read(home / "main.log") == "x")

            # Its next run has the checkpoint's files and the pod's network, but new processes.
            os.kill(record(home)["pid"], signal.SIGKILL)
            wait_until(lambda: record(home)["restarts"] == 1 and copy.is_running())
            assert output(copy, "ls typed /sys/class/net/eth0/mtu; ! pgrep python").count("\n") == 1


def test_what_criu_cannot_do_is_refused_by_name(server, start_server, name):
    def checkpoint(server, sandbox):
        source = pod_of(server, sandbox)["metadata"]["name"]
        contents = ["podInfo", "memory", "filesystem"]
        server.apply(kruise("Checkpoint", name, sandboxName=source, persistentContents=contents))
        wait_until(lambda: server.status("checkpoint", name).get("phase") == "Failed")
        return server.status("checkpoint", name)["message"]

    with server.create() as source:
        tracer = (
            "import ctypes, time; ctypes.CDLL(None).ptrace(0, 0, 0, 0); print(1); time.sleep(99)"
        )
        traced = source.commands.run(f"python -uc '{tracer}'; true", background=True)
        next(iter(traced))
        assert "CRIU: " in checkpoint(server, source)
        assert [one.pid for one in source.commands.list()] == [traced.pid]
        server.delete("checkpoint", name)

    without = another(server, start_server, "--criu", shutil.which("false"))
    assert "need CRIU 4" in checkpoint(without, without.create())


def test_after_a_reboot_files_are_kept_and_stored_memory_comes_back(own):
    running = own.create(template(own, image=BASE_IMAGE))
    start_app(running)
    assert ask_app(own, running) == 1
    snapshot = running.create_snapshot().snapshot_id
    restored = own.create(snapshot)
    for sandbox in (running, restored):
        sandbox.commands.run("echo later > note")
    reboot(own)
    for sandbox in (running, restored):
        wait_until(sandbox.is_running)
        assert output(sandbox, "cat note; ls app.py; ! pgrep python") == "later\napp.py"
        conditions = pod_of(own, sandbox)["status"]["conditions"]
        assert [one["reason"] for one in conditions if "MemoryLost" in one["type"]] == ["Reboot"]
    assert ask_app(own, own.create(snapshot)) == 2
