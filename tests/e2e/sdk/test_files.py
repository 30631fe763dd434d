"""Files, watches and signed URLs, through the Python SDK."""

import hashlib
import io
import random

import httpx
import pytest
from e2b import FileNotFoundException, FilesystemEventType, FileType, InvalidArgumentException

from harness import output, wait_until

BINARY = bytes(range(256)) * 300 + b"\r\n--"


@pytest.mark.parametrize("options", [{}, {"use_octet_stream": True}, {"gzip": True}], ids=str)
def test_write_and_read(sandbox, options):
    written = sandbox.files.write("new/é &+%.bin", BINARY, **options)
    assert (written.name, written.path) == ("é &+%.bin", "/home/user/new/é &+%.bin")
    assert sandbox.files.read("~/new/é &+%.bin", format="bytes", gzip=True) == BINARY
    for shorter in ["text", ""]:
        sandbox.files.write(written.path, shorter, **options)
        assert sandbox.files.read(written.path) == shorter


def test_write_several(sandbox):
    files = [{"path": "/tmp/a/one", "data": "1"}, {"path": "two", "data": b"2"}]
    assert [w.path for w in sandbox.files.write_files(files)] == ["/tmp/a/one", "/home/user/two"]
    assert output(sandbox, "cat /tmp/a/one two") == "12"


def test_streams(sandbox):
    data = random.Random(1).randbytes(32 << 20)
    digest = hashlib.sha256(data).hexdigest()
    sandbox.files.write("large", io.BytesIO(data))
    assert output(sandbox, "sha256sum large") == f"{digest}  large"
    with sandbox.files.read("large", format="stream") as chunks:
        assert hashlib.sha256(b"".join(chunks)).hexdigest() == digest
    sandbox.files.write("pieces", iter([b"a", b"b"]))
    assert sandbox.files.read("pieces") == "ab"


@pytest.mark.beyond_gvisor("extended attributes")
def test_metadata(sandbox):
    sandbox.files.write("file", "", metadata={"Colour": "red"})
    assert sandbox.files.get_info("file").metadata == {"colour": "red"}


def test_owners_and_details(sandbox):
    sandbox.files.write("folder/file", "12345")
    sandbox.files.write("file", "", user="root")
    info = sandbox.files.get_info("folder/file")
    assert (info.type, info.size, info.mode) == (FileType.FILE, 5, 0o644)
    assert (info.permissions, info.owner, info.group) == ("-rw-r--r--", "user", "user")
    assert sandbox.files.get_info("folder").owner == "user"
    assert sandbox.files.get_info("/root/file").owner == "root"
    sandbox.commands.run("ln -s folder/file link")
    link = sandbox.files.get_info("link")
    assert (link.type, link.symlink_target) == (FileType.SYMLINK, "/home/user/folder/file")


def test_folders(sandbox):
    def listed(depth):
        return [e.path.removeprefix("/tmp/top/") for e in sandbox.files.list("/tmp/top", depth)]

    assert sandbox.files.make_dir("/tmp/top/a/b")
    assert not sandbox.files.make_dir("/tmp/top/a/b")
    sandbox.files.write("/tmp/top/z", "")
    assert listed(1) == ["a", "z"]
    assert sandbox.files.rename("/tmp/top/z", "/tmp/top/c/y").name == "y"
    assert listed(2) == ["a", "a/b", "c", "c/y"]
    sandbox.files.remove("/tmp/top")
    assert not sandbox.files.exists("/tmp/top")
    sandbox.files.remove("/tmp/top")


def test_rename_a_folder_of_the_image(sandbox):
    sandbox.files.rename("/etc/apt", "/etc/moved", user="root")
    assert sandbox.files.exists("/etc/moved/apt.conf.d")


def test_errors(sandbox):
    files = sandbox.files
    for operation in [files.read, files.list, files.get_info, files.watch_dir]:
        with pytest.raises(FileNotFoundException, match="/missing"):
            operation("/missing")
    with pytest.raises(FileNotFoundException):
        files.rename("/missing", "/tmp/other")
    for operation in [files.list, files.make_dir, files.watch_dir]:
        with pytest.raises(InvalidArgumentException):
            operation("/etc/passwd")
    with pytest.raises(InvalidArgumentException):
        files.read("/etc")


def test_watch(sandbox):
    sandbox.files.make_dir("top/deep")
    shallow = sandbox.files.watch_dir("top")
    recursive = sandbox.files.watch_dir("top", recursive=True)
    sandbox.commands.run("cd top; touch deep/x; echo 1 >a; chmod 600 a; mv a b; rm b")

    def events_of(watch):
        seen = set()

        def has_last():
            seen.update((event.type, event.name) for event in watch.get_new_events())
            return (FilesystemEventType.REMOVE, "b") in seen

        wait_until(has_last)
        watch.stop()
        return {f"{kind.value} {name}" for kind, name in seen}

    expected = {"create a", "write a", "chmod a", "rename a", "create b", "remove b"}
    assert events_of(shallow) == expected
    assert events_of(recursive) >= expected | {"create deep/x"}


def test_signed_urls_find_their_own_sandbox(create):
    sandboxes = [create() for _ in range(3)]
    for sandbox in sandboxes:
        url = sandbox.upload_url("a b", use_signature_expiration=600)
        assert sandbox.sandbox_id not in url
        assert httpx.post(url, files={"file": ("x", sandbox.sandbox_id)}).status_code == 200
    for sandbox in sandboxes:
        assert sandbox.files.read("a b") == sandbox.sandbox_id
        assert httpx.get(sandbox.download_url("a b", user="user")).text == sandbox.sandbox_id


def test_a_signature_allows_only_what_was_signed(sandbox):
    sandbox.files.write("mine", "text")
    url = sandbox.download_url("mine")
    assert httpx.get(url.replace("mine", "other")).status_code == 401
    assert httpx.post(url, files={"file": ("x", "changed")}).status_code == 401
    expired = httpx.get(sandbox.download_url("mine", use_signature_expiration=-60))
    assert expired.json() == {"code": 401, "message": "signature is already expired"}
    assert httpx.get(url).text == "text"
