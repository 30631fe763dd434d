"""Saving a container's changes and restoring them, with a container's rights, on a real overlay."""

import contextlib
import hashlib
import itertools
import os
import random
import shutil
import socket
import stat
import struct
import subprocess
import time
from pathlib import Path

import pytest

from agent_harness import HOST, MIB, until

CONTAINER = """set -e
image=$1 options=$2 agent=$3; shift 3
mkdir upper work merged
if [ "$options" = plain ]; then
  mount --bind "$image" merged
else
  mount -t overlay -o "lowerdir=$image,upperdir=upper,workdir=work,$options" overlay merged
fi
cd merged
mkdir -p proc sys dev .sandbar "srv/a volume"
mount -t proc proc proc; mount --rbind /sys sys; mount --rbind /dev dev
mount -t tmpfs tmpfs "srv/a volume"
mount -t tmpfs tmpfs .sandbar; cp "$agent" .sandbar/agent
exec setpriv $RIGHTS chroot . sh -c '/.sandbar/agent --daemon "$@" && exec sleep 600' sh "$@"
"""
AS_ROOT = (
    "--bounding-set=-all,+chown,+dac_override,+fowner,+fsetid,+kill,+mknod,+setfcap,+sys_chroot"
)
AS_USER = (
    "--reuid=1000 --regid=1000 --clear-groups --pdeathsig=keep "
    "--inh-caps=+sys_chroot --ambient-caps=+sys_chroot"
)
MOUNTS = {"proc", "sys", "dev", ".sandbar", "srv/a volume"}
FORMAT = {"X-Sandbar-Format": "1"}
CAPABILITY = struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0)
ACL = struct.pack("<I", 2) + b"".join(
    struct.pack("<HHi", *entry)
    for entry in [(1, 7, -1), (2, 5, 1001), (4, 5, -1), (16, 5, -1), (32, 0, -1)]
)


def write(path, content=b"image"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def make_image(folder):
    for name in ["etc/conf", "etc/gone", "etc/mode", "opt/app/lib/a", "opt/app/b", "opt/old/x/y"]:
        write(folder / name)
    for name in ["swap/folder/file", "swap/file", "swap/link/file", "home/user/own/file"]:
        write(folder / name)
    write(folder / "usr/share/big", bytes(range(256)) * 8192)
    write(folder / "root/secret")
    (folder / "root").chmod(0o700)
    (folder / "bin").mkdir()
    shutil.copy("/bin/busybox", folder / "bin")
    for applet in ["sh", "sleep", "chmod", "mkdir", "rm"]:
        (folder / "bin" / applet).symlink_to("busybox")
    os.setxattr(folder / "etc/mode", "user.dropped", b"1")
    subprocess.run(["chown", "-R", "1000:1000", folder / "home/user"], check=True)
    (folder / "home/user/own").chmod(0o555)
    folder.chmod(0o755)
    subprocess.run(["find", folder, "-exec", "touch", "-hd@1000", "{}", "+"], check=True)
    time.sleep(0.02)  # Files' clocks tick slowly, and a container must be younger than its image.
    return folder


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return make_image(tmp_path_factory.mktemp("image"))


@pytest.fixture
def container(launch, image):
    def start(options="redirect_dir=off", rights=AS_ROOT, of=image):
        wrapper = ["env", f"RIGHTS={rights}", "sh", "-c", CONTAINER, "sh", of, options]
        agent = launch(wrapper=wrapper)
        agent.root = Path(f"/proc/{agent.pid}/root")
        return agent

    return start


def record(kind, payload=b""):
    return struct.pack(">cI", kind, len(payload)) + payload


def entry(kind, name, mode, target=b""):
    return record(kind, struct.pack(">IIIQIQ", mode, 0, 0, 0, 0, 0) + name + b"\0" + target)


def records(response):
    while True:
        kind, size = struct.unpack(">cI", response.read(5))
        yield kind, response.read(size) if size else b""
        if kind in b"E!":
            return


def save(agent):
    with contextlib.closing(agent.send("GET", "/state/changes", None, HOST)) as connection:
        response = connection.getresponse()
        assert response.status == 200 and response.headers["X-Sandbar-Format"] == "1"
        found = list(records(response))
    assert found[-1][0] == b"E", found[-1]
    return b"".join(itertools.starmap(record, found))


def offer(agent, changes, query="id=one", headers=FORMAT):
    return agent.request("PUT", f"/state/changes?{query}", changes, HOST | headers)


def restore(agent, changes, query="id=one"):
    reply = offer(agent, changes, query)
    assert reply.status == 200, reply.body
    return agent


def describe(path):
    status = path.lstat()
    facts = {"mode": oct(status.st_mode), "owner": (status.st_uid, status.st_gid)}
    names = os.listxattr(path, follow_symlinks=False)
    facts |= {name: os.getxattr(path, name, follow_symlinks=False) for name in names}
    facts["time"] = status.st_mtime_ns
    if stat.S_ISREG(status.st_mode):
        facts |= {"links": status.st_nlink, "size": status.st_size}
        with path.open("rb") as file:
            facts["content"] = hashlib.sha256(file.read(8 * MIB)).hexdigest()
    facts["target"] = os.readlink(path) if stat.S_ISLNK(status.st_mode) else status.st_rdev
    return facts


def tree(agent, below=""):
    found = {}
    for item in os.scandir(agent.root / below):
        name = os.path.join(below, item.name)
        if name not in MOUNTS:
            found[name] = describe(agent.root / name)
            if item.is_dir(follow_symlinks=False):
                found |= tree(agent, name)
    return found


def change_everything(root):
    write(root / "etc/conf", b"IMAGE")
    os.utime(root / "etc/conf", (1000, 1000))  # Its size and time are as they were.
    (root / "etc/gone").unlink()
    os.chown(root / "etc/mode", 7, 8)
    (root / "etc/mode").chmod(0o6711)
    os.removexattr(root / "etc/mode", "user.dropped")
    shutil.rmtree(root / "opt/old")
    write(root / "opt/old/new", b"in a folder made again")
    shutil.rmtree(root / "swap/folder")
    write(root / "swap/folder", b"now a file")
    (root / "swap/file").unlink()
    write(root / "swap/file/inside", b"now a folder")
    shutil.rmtree(root / "swap/link")
    (root / "swap/link").symlink_to("../etc")
    os.lchown(root / "swap/link", 9, 9)
    new = root / "new"
    write(new / os.fsdecode(b"odd \n\xff name"), random.Random(1).randbytes(MIB + 1))
    write(new / "empty", b"")
    write(new / "able", b"program")
    os.setxattr(new / "able", "security.capability", CAPABILITY)
    os.setxattr(new / "able", "user.binary", b"\0\1\0")
    os.link(new / "able", root / "etc/able")
    os.setxattr(new / "able", "user.empty", b"")
    os.link(root / "opt/app/b", new / "linked")
    os.mkfifo(new / "fifo")
    os.mknod(new / "null", 0o666 | stat.S_IFCHR, os.makedev(1, 3))
    os.setxattr(new, "system.posix_acl_default", ACL)
    write(new / "inherits/file")
    write(root / "srv/a volume/not saved")


@pytest.mark.parametrize("options", ["redirect_dir=off", "redirect_dir=on,metacopy=on"])
def test_every_kind_of_change_is_restored_and_saved_again(container, options):
    source = container(options)
    change_everything(source.root)
    changes = save(source)
    assert len(changes) < MIB + 65536, "it holds what has not changed"
    first = restore(container(options), changes)
    assert tree(first) == tree(source)
    assert os.listdir(first.root / "srv/a volume") == []
    assert (first.root / "new/able").samefile(first.root / "etc/able")

    (first.root / "new/empty").unlink()
    write(first.root / "later")
    assert tree(restore(container(options), save(first))) == tree(first)


def test_a_folder_of_the_image_that_was_moved_is_saved_whole(container):
    source = container("redirect_dir=on").init()
    source.fs("Move", source="/opt/app", destination="/etc/app")
    source.fs("Move", source="/opt/old", destination="/opt/app")
    write(source.root / "usr/share/small")
    changes = save(source)
    assert len(changes) < 65536
    assert tree(restore(container(), changes)) == tree(source)


def test_a_root_that_is_no_overlay(container, tmp_path):
    copies = [make_image(tmp_path / name) for name in "ab"]
    time.sleep(2.05)  # Here a container's age is known to two seconds.
    source, target = (container("plain", of=copy).init() for copy in copies)
    write(source.root / "opt/app/lib/a", b"deep in folders that do not change")
    source.fs("Move", source="/opt/old", destination="/moved")
    changes = save(source)
    assert len(changes) < 65536
    assert tree(restore(target, changes)) == tree(source)


def test_random_changes_survive_generations(container):
    chance = random.Random(7)
    agent = container("redirect_dir=on")
    for generation in range(5):
        agent.init().fs("Stat", path="/")
        for step in range(40):
            paths = [agent.root / name for name in sorted(tree(agent)) if name[:3] not in "bin srv"]
            one, other = chance.choice(paths), chance.choice(paths)
            fresh = other / f"{generation}-{step}"
            with contextlib.suppress(OSError):
                chance.choice(
                    [
                        lambda at, to: write(to, chance.randbytes(100)),
                        lambda at, to: to.mkdir(),
                        lambda at, to: at.rename(to),
                        lambda at, to: at.rename(to.parent),
                        lambda at, to: os.link(at, to, follow_symlinks=False),
                        lambda at, to: at.chmod(chance.randrange(0o10000)),
                        lambda at, to: at.rmdir() if at.is_dir() else at.unlink(),
                    ]
                )(one, fresh)
        heir = restore(container("redirect_dir=on"), save(agent))
        assert tree(heir) == tree(agent), generation
        agent = heir


def test_holes_stay_holes_and_memory_stays_small(container):
    source, target = container(), container()
    with (source.root / "sparse").open("wb") as file:
        for offset in [1 << 20, 1 << 33]:
            file.seek(offset)
            file.write(b"data")
        file.truncate(1 << 34)
    write(source.root / "large", b"x" * 48 * MIB)
    restore(target, save(source))
    assert tree(target) == tree(source)
    assert (target.root / "sparse").stat().st_blocks * 512 < MIB
    with (target.root / "sparse").open("rb") as file:
        assert os.pread(file.fileno(), 6, (1 << 33) - 1) == b"\0data\0"
    for agent in [source, target]:
        statuses = [path.read_text() for path in agent.root.glob("proc/[0-9]*/status")]
        (status,) = [text for text in statuses if "sandbar-agent" in text]
        assert int(status.partition("VmHWM:")[2].split()[0]) * 1024 < 24 * MIB


def test_a_user_other_than_root_keeps_its_own_files(container):
    source = container(rights=AS_USER).init()
    script = (
        "cd /home/user; chmod u+w own; rm own/file; echo a >own/new; chmod 555 own;"
        "mkdir -p shut/in; echo b >shut/in/file; chmod 500 shut/in shut"
    )
    source.run("", cmd="/bin/sh", args=["-ec", script])
    target = restore(container(rights=AS_USER), save(source))
    assert tree(target, "home") == tree(source, "home")


def test_a_change_that_it_may_not_read_fails_the_save_by_name(container):
    source = container(rights=AS_USER)
    write(source.root / "etc/roots")
    (source.root / "etc/roots").chmod(0o600)
    response = source.send("GET", "/state/changes", None, HOST).getresponse()
    assert list(records(response))[-1] == (
        b"!",
        b'403save "/etc/roots": open it: Permission denied',
    )


def test_the_sandbox_is_frozen_until_the_host_hangs_up(container):
    source = container()

    def runs():
        return source.request("GET", "/live/http/80/", None, {"Host": "10.0.0.1:1"}).status != 200

    for stays in [False, True]:
        connection = source.send("GET", "/state/changes", None, HOST)
        response = connection.getresponse()
        assert list(records(response))[-1][0] == b"E" and not runs()
        if stays:
            source.request("POST", "/state/freeze", None, HOST)
        response.close()
        connection.close()
        if not stays:
            until(runs)
    save(source)
    assert not runs()


def test_a_repeated_restore_undoes_no_work_and_another_is_refused(container):
    source = container()
    write(source.root / "file", b"saved")
    changes = save(source)
    target = container()
    assert b"cut short" in offer(target, changes[:-5]).body
    assert target.request("GET", "/state/changes", None, HOST).status == 409
    write(restore(target, changes).root / "file", b"later")
    assert offer(target, changes).json()["restored"] == "one"
    assert offer(target, changes, "id=two").status == 409
    assert (target.root / "file").read_bytes() == b"later"


def test_what_the_fresh_container_has_mounted_or_listens_on_stays(container, monkeypatch):
    source, target = container(), container()
    write(source.root / "data/file")
    for name in ["data", "own/mount"]:
        (target.root / name).mkdir(parents=True)
        mount = ["mount", "-t", "tmpfs", "tmpfs", target.folder / "merged" / name]
        subprocess.run(["nsenter", f"-t{target.pid}", "-m", *mount], check=True)
        write(target.root / name / "kept")
    monkeypatch.chdir(target.root)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    restore(target, save(source))
    assert os.listdir("data") == os.listdir("own/mount") == ["kept"] and os.path.exists("socket")


def test_onto_another_image_changes_are_written_and_nothing_is_deleted(container, tmp_path):
    newer = make_image(tmp_path)
    write(newer / "etc/added")
    (newer / "etc/mode").unlink()
    source = container()
    write(source.root / "etc/conf", b"mine")
    (source.root / "etc/gone").unlink()
    changes = save(source)
    target = restore(container(of=newer), changes, "id=one&otherImage=true")
    assert sorted(os.listdir(target.root / "etc")) == ["added", "conf", "gone"]
    assert (target.root / "etc/conf").read_bytes() == b"mine"
    assert "/etc/mode" in offer(container(of=newer), changes).json()["message"]


ROOT = entry(b"D", b".", 0o40755)


@pytest.mark.parametrize(
    ("changes", "fragment"),
    [
        (ROOT + entry(b"F", b"../up", 0o100644), "cannot be a file's name"),
        (ROOT + entry(b"D", b"..", 0o40755), "cannot be a file's name"),
        (ROOT + record(b"H", b"link\0/.sandbar/agent"), "a mount hides"),
        (ROOT + entry(b"S", b"s", 0o120777, b"/etc") + record(b"H", b"l\0/s/conf"), "Not a dir"),
        (ROOT + record(b"B", bytes(9)), "belongs to no file"),
        (ROOT + record(b"F", b"short"), "cut short"),
        (ROOT + record(b"?"), "out of place"),
        (ROOT + record(b"E"), "out of place"),
        (ROOT + b"F\xff\xff\xff\xff", "over the limit"),
        (ROOT + entry(b"P", b"d", 0o40755) * 600, "directories deep"),
        (record(b"U"), "no folder"),
    ],
    ids=range(11),
)
def test_malformed_changes_are_refused(container, changes, fragment):
    reply = offer(container(), changes)
    assert reply.status // 100 == 4 and fragment in reply.json()["message"]


def test_a_newer_format_is_refused(container):
    reply = offer(container(), record(b"E"), headers={"X-Sandbar-Format": "2"})
    assert reply.status == 501 and b"format 1" in reply.body
