import gzip
import http.client
import os
import random

import pytest

from agent_harness import MIB, files_url, until

FORM = {"Content-Type": 'multipart/form-data; boundary="edge"'}
GZIP = {"Content-Encoding": "gzip"}
FORM_END = b"\r\n--edge--\r\n"


def part_head(filename, name="file"):
    disposition = f'Content-Disposition: form-data; name="{name}"; filename="{filename}"'
    return f"\r\n--edge\r\n{disposition}\r\n\r\n".encode()


def form(files):
    return b"".join(part_head(name) + data for name, data in files.items())[2:] + FORM_END


@pytest.mark.parametrize("data", [b"", b"\r\n--edg\0\xff", os.urandom(300_000)], ids=len)
def test_a_file_comes_back_as_it_went(agent, data):
    bodies = [
        (data, {}),
        (gzip.compress(data[:5]) + gzip.compress(data[5:]), GZIP),
        (form({"ignored": data}), FORM),
        (gzip.compress(form({"ignored": data})), FORM | GZIP),
    ]
    for body, headers in bodies:
        agent.upload("d/é f", b"longer than the shortest")
        reply = agent.upload("d/é f", body, headers)
        assert reply.json() == [{"name": "é f", "path": f"{agent.home}/d/é f", "type": "file"}]
        assert agent.download("d/é f").body == data


def test_a_form_may_name_its_files(agent):
    body = part_head("skipped", "note") + b"x\r\n" + form({"a/b": b"1", "say %22é%22; 5%25": b"2"})
    assert [file["name"] for file in agent.upload("", body, FORM).json()] == ["b", 'say "é"; 5%25']
    assert (agent.home / "a/b").read_bytes() == b"1"
    assert len(os.listdir(agent.home)) == 2


def test_the_user_decides_home_and_owner(agent):
    agent.upload("d/f", b"", username="root")
    agent.upload(f"{agent.folder}/root/e/g", b"")
    owners = [(agent.folder / "root" / name).stat().st_uid for name in ("d", "d/f", "e", "e/g")]
    assert owners == [0, 0, 1000, 1000]


@pytest.mark.parametrize(
    ("path", "body", "headers", "fragment"),
    [
        ("", b"x", {}, "no path"),
        ("~", b"x", {}, "is a directory"),
        ("f", b"x", {"Content-Type": "text/plain"}, "text/plain"),
        ("f", b"x", {"Content-Encoding": "br"}, "br"),
        ("f", b"not gzip", GZIP, "malformed gzip"),
        ("f", gzip.compress(b"data")[:-3], GZIP, "cut short"),
        ("f", b"x", {"Content-Type": "multipart/form-data"}, "boundary"),
        ("f", form({"a": b"data"})[:-6], FORM, "last boundary"),
        ("f", b"--edge--\r\n", FORM, "no part"),
        ("f", part_head("x" * 20000), FORM, "head of a part"),
        ("f", b"x", {"X-Metadata-a": "é"}, "ASCII"),
        ("f", b"x", {"X-Metadata-" + "k" * 247: ""}, "246"),
        ("f", b"x", {"X-Metadata-a": "v" * 4096}, "4096"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_is_told_why_and_leaves_nothing(agent, path, body, headers, fragment):
    reply = agent.upload(path, body, headers)
    assert reply.status == 400
    assert fragment in reply.json()["message"]
    assert os.listdir(agent.home) == []


def test_two_files_cannot_share_a_path(agent):
    assert agent.upload("f", form({"a": b"1", "b": b"2"}), FORM).status == 400


def test_an_abandoned_upload_leaves_nothing(agent):
    headers = {"Content-Type": "application/octet-stream", "Content-Length": "100"}
    connection = agent.send("POST", files_url("f"), b"part", headers)
    until((agent.home / "f").exists)
    connection.close()
    until(lambda: not (agent.home / "f").exists())


def test_each_upload_replaces_the_metadata(agent):
    reply = agent.upload("f", b"", {"X-Metadata-Author": "me", "x-metadata-b": ""})
    assert reply.json()[0]["metadata"] == {"author": "me", "b": ""}
    assert os.getxattr(agent.home / "f", "user.e2b.author") == b"me"
    os.setxattr(agent.home / "f", "user.other", b"kept")
    agent.upload("f", b"", {"X-Metadata-C": "3"})
    assert agent.fs("Stat", path="f")["entry"]["metadata"] == {"c": "3"}
    agent.upload("f", b"")
    assert os.listxattr(agent.home / "f") == ["user.other"]


def test_a_full_disk_is_507_and_is_given_back(agent):
    reply = agent.upload(f"{agent.folder}/small/big", bytes(32 * MIB))
    assert (reply.status, reply.json()["code"]) == (507, 507)
    assert agent.upload(f"{agent.folder}/small/fits", bytes(MIB // 2)).status == 200


@pytest.mark.parametrize("path", ["fifo", "/dev/zero", "/dev/ptmx", "~"])
def test_only_regular_files_are_transferred(agent, path):
    os.mkfifo(agent.home / "fifo")
    assert agent.download(path).status == 400
    assert agent.upload(path, b"x").status == 400


def test_a_missing_file_is_404(agent):
    assert agent.download("missing").json()["code"] == 404
    assert agent.download("/etc/passwd/below").status == 404


def test_a_file_that_does_not_know_its_size_is_whole(agent):
    assert agent.download("/proc/1/comm").body == b"sandbar-agent\n"


@pytest.mark.parametrize("size", [100, MIB])
def test_ranges(agent, size):
    data = random.Random(1).randbytes(size)
    (agent.home / "f").write_bytes(data)
    part = agent.download("f", {"Range": "bytes=10-19"})
    assert (part.status, part.body) == (206, data[10:20])
    assert part.headers["Content-Range"] == f"bytes 10-19/{size}"
    resumed = {"Range": "bytes=5-", "If-Range": part.headers["ETag"]}
    assert agent.download("f", resumed).body == data[5:]
    assert agent.download("f", resumed | {"If-Range": '"old"'}).body == data
    assert agent.download("f", {"Range": f"bytes={size}-"}).status == 416
    assert agent.request("HEAD", files_url("f")).headers["Content-Length"] == str(size)


def test_a_file_that_shrinks_breaks_its_download(agent):
    agent.run("truncate -s 1G f")
    response = agent.send("GET", files_url("f")).getresponse()
    os.truncate(agent.home / "f", 0)
    with pytest.raises(http.client.IncompleteRead):
        response.read()


@pytest.mark.parametrize(
    ("pieces", "headers"),
    [
        ([bytes(MIB)] * 128, {}),
        ([part_head("f"), *[bytes(MIB)] * 128, FORM_END], FORM),
        ([gzip.compress(bytes(MIB))] * 128, GZIP),
    ],
    ids=["bytes", "form", "gzip"],
)
def test_a_large_file_is_not_held_in_memory(agent, pieces, headers):
    assert agent.upload("f", iter(pieces), headers).status == 200
    response = agent.send("GET", files_url("f")).getresponse()
    assert sum(len(piece) for piece in iter(lambda: response.read(MIB), b"")) == 128 * MIB
    assert agent.peak_memory() < 32 * MIB
