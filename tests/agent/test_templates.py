"""The host's routes for built templates: defaults, start commands, and COPY's archives."""

import gzip
import io
import json
import os
import stat
import tarfile
import urllib.parse

import pytest

from agent_harness import HOST, MIB, as_user


def tell(agent, wait=0, **defaults):
    reply = agent.request("POST", f"/template?wait={wait}", json.dumps(defaults), HOST)
    assert reply.status == 200, reply.body
    return reply.json()


def entry(name, content=None, kind=tarfile.REGTYPE, **fields):
    info = tarfile.TarInfo(name)
    info.type, info.size = kind, len(content or b"")
    for field, value in fields.items():
        setattr(info, field, value)
    return info, io.BytesIO(content or b"")


def folder(name, mode=0o755):
    return entry(name, kind=tarfile.DIRTYPE, mode=mode)


def link(name, target, kind=tarfile.SYMTYPE):
    return entry(name, kind=kind, linkname=target)


def archive(*entries, form=tarfile.PAX_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=form) as tar:
        for info, content in entries:
            tar.addfile(info, content)
    return buffer.getvalue()


def unpack(agent, body, source, destination, headers=None, **query):
    query = {"source": source, "destination": destination, "limit": MIB} | query
    target = "/unpack?" + urllib.parse.urlencode(query)
    return agent.request("POST", target, body, HOST | (headers or {}))


def tree(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir())


@pytest.mark.parametrize("path", ["/template", "/unpack"])
def test_a_sandboxs_token_is_not_enough(agent, path):
    assert agent.request("POST", path, "{}").status == 401


def test_defaults_rank_between_the_image_and_the_sandbox(launch):
    agent = launch("--workdir", "/usr").init(envVars={"BOTH": "sandbox"})
    tell(agent, envVars={"BOTH": "template", "FROM": "template"}, user="root", workdir="/tmp")
    assert agent.run("echo $BOTH $FROM $USER $PWD") == "sandbox template root /tmp"
    assert agent.request("GET", "/envs").json()["FROM"] == "template"
    assert tell(agent, workdir="~")["environment"]["FROM"] == "image"
    assert agent.run("pwd") == str(agent.home)
    assert agent.run("pwd", as_user("homeless")) == "/"


def test_a_start_command_runs_once_and_before_there_is_an_owner(launch):
    agent = launch()
    start = {
        "command": "echo $WHO $USER >>started; echo hello; sleep 600",
        "ready": "test -f go",
        "envVars": {"WHO": "start"},
    }
    first = tell(agent, start=start)
    assert first["state"] == "starting"
    (agent.home / "go").touch()
    assert tell(agent, wait=30_000, start=start)["state"] == "ready"
    agent.init()
    assert tell(agent, start=start)["state"] == "ready"
    assert agent.run("until [ -s started ]; do sleep 0.01; done; cat started") == "start user"


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ({"command": "echo oh no >&2; exit 3"}, "the start command failed: exit status 3\noh no"),
        ({"command": "true", "user": "ghost"}, 'cannot run: unknown user "ghost"'),
    ],
)
def test_a_start_that_fails_says_why(agent, start, message):
    answer = tell(agent, wait=30_000, start=start | {"ready": "false"})
    assert answer["state"] == "failed" and message in answer["message"]


@pytest.mark.parametrize(
    ("source", "names", "destination", "expected"),
    [
        ("a.txt", ["a.txt"], "b.txt", ["b.txt"]),
        ("./d/a.txt", ["d/a.txt"], "new/", ["new/a.txt"]),
        ("a.txt", ["a.txt"], ".", ["a.txt"]),
        ("d", ["d/", "d/a", "d/e/", "d/e/b"], "~/out", ["out/a", "out/e/b"]),
        ("d/*", ["d/a", "d/e/", "d/e/b"], "out", ["out/a", "out/e/b"]),
        ("package*.json", ["package.json"], "out", ["out/package.json"]),
        (".", ["./", "a", "d/b"], "out", ["out/a", "out/d/b"]),
    ],
)
def test_files_go_where_copy_says(agent, source, names, destination, expected):
    entries = [folder(name) if name.endswith("/") else entry(name, b"x") for name in names]
    assert unpack(agent, archive(*entries), source, destination).json() == {"entries": len(names)}
    assert tree(agent.home) == expected
    assert {path.stat().st_uid for path in agent.home.rglob("*")} == {1000}


@pytest.mark.parametrize("form", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT])
def test_names_links_modes_and_times_are_kept(agent, form):
    long = "d/" + "é" * 40 + "/" + "n" * 90
    body = archive(
        entry(long, b"long", mode=0o4750, mtime=1234),
        entry("d/first", b"twice"),
        link("d/second", "d/first", tarfile.LNKTYPE),
        link("d/pointer", "/nowhere"),
        form=form,
    )
    headers = {"Content-Encoding": "gzip"}
    assert unpack(agent, gzip.compress(body), "d", "d", headers, owner="root:staff").status == 200
    status = (agent.home / long).stat()
    assert (stat.S_IMODE(status.st_mode), status.st_mtime, status.st_gid) == (0o4750, 1234, 50)
    assert (agent.home / "d/second").samefile(agent.home / "d/first")
    assert os.readlink(agent.home / "d/pointer") == "/nowhere"


def test_folders_are_merged_and_links_to_files_replaced(agent):
    (agent.home / "real").mkdir(0o711)
    (agent.home / "lib").symlink_to("real")
    (agent.home / "victim").write_text("kept")
    (agent.home / "file").symlink_to("victim")
    body = archive(folder("lib"), entry("lib/new", b"x"), entry("file", b"new"))
    assert unpack(agent, body, ".", ".", mode="0600").status == 200
    assert stat.S_IMODE((agent.home / "real/new").stat().st_mode) == 0o600
    assert stat.S_IMODE((agent.home / "real").stat().st_mode) == 0o711
    assert [(agent.home / name).read_text() for name in ["victim", "file"]] == ["kept", "new"]


WHOLE = archive(entry("a", b"x" * 2000))
BAD_ARCHIVES = {
    "leads out": archive(entry("../escaped", b"x")),
    "leads out of": archive(entry("/escaped", b"x")),
    "through a link": archive(link("up", ".."), entry("up/escaped", b"x")),
    "out of the upload": archive(link("escaped", "../../etc/passwd", tarfile.LNKTYPE)),
    "hard link to no file": archive(link("up", ".."), link("b", "up", tarfile.LNKTYPE)),
    "neither a file": archive(entry("disk", kind=tarfile.BLKTYPE)),
    "ends too soon": WHOLE[:1500],
    "wrong checksum": b"b" + WHOLE[1:],
}


@pytest.mark.parametrize("message", BAD_ARCHIVES)
def test_a_bad_archive_is_refused(agent, message):
    reply = unpack(agent, BAD_ARCHIVES[message], ".", "out")
    assert reply.status == 400 and message in reply.json()["message"]
    assert not list(agent.folder.rglob("escaped"))


@pytest.mark.parametrize(
    "body", [archive(entry("a", bytes(8 * MIB))), WHOLE + bytes(8 * MIB)], ids="ab"
)
def test_a_bomb_is_refused(agent, body):
    reply = unpack(agent, gzip.compress(body), ".", "out", {"Content-Encoding": "gzip"})
    assert reply.status == 413 and "limit of 1 MiB" in reply.json()["message"]
    assert (agent.home / "out/a").stat().st_size <= MIB
