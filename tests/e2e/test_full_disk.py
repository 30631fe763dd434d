"""The disk of the data folder fills. See docs/faults.md."""

import contextlib
import os
import random
import subprocess
import tempfile
import time

import pytest
from e2b import NotEnoughSpaceException, SandboxException

from footprint import wait_for_nothing_stray
from harness import output, run, wait_until
from load import Load

RESERVE = 400 << 20


@pytest.fixture(scope="module")
def small_disk(tmp_path_factory):
    image, folder = tmp_path_factory.mktemp("small") / "image", tmp_path_factory.mktemp("disk")
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-m", "0", image, "1000M"], check=True)
    subprocess.run(["mount", "-o", "loop", image, folder], check=True)
    yield folder
    subprocess.run(["umount", folder], check=True)
    image.unlink()


@pytest.fixture
def server(small_disk, start_server):
    return start_server("--pool", "0", "--disk-reserve", RESERVE, data_dir=small_disk / "data")


def free_bytes(folder):
    disk = os.statvfs(folder)
    return disk.f_bavail * disk.f_frsize


def fill(folder, file, leaving=0):
    """Takes every byte that is free, and none that the server frees on seeing that."""
    end = os.fstat(file.fileno()).st_size + free_bytes(folder) - leaving
    for piece in [1 << shift for shift in range(30, 11, -2)]:
        with contextlib.suppress(OSError):
            while (size := os.fstat(file.fileno()).st_size) + piece <= end:
                os.posix_fallocate(file.fileno(), size, piece)


def test_sandboxes_cannot_fill_it_alone_or_together(small_disk, server):
    def write_on(sandbox):
        """At 200 MiB a second at most, since the server looks at the disk only now and then."""
        piece = "head -c 10M /dev/zero >> file && sync file || exit; sleep 0.05"
        pieces = f"for i in {{1..90}}; do {piece}; done"
        assert "No space left" in run(sandbox, pieces, timeout=150).stderr

    first, second = server.create(), server.create()
    write_on(first)
    assert free_bytes(small_disk) > RESERVE // 2, "its limit of 10 GiB was more than the disk had"
    write_on(second)
    output(second, "sync -f .")  # It fails if anything was lost.
    assert free_bytes(small_disk) > 0
    with pytest.raises(SandboxException, match="disk of the data folder is full"):
        server.create()
    server.restart()
    with pytest.raises(NotEnoughSpaceException):
        second.files.write("note", "refused")

    first.kill()
    wait_until(lambda: run(second, "echo taken > note").exit_code == 0, "room")
    second.kill()
    wait_until(lambda: server.http("GET", "/health").is_success, "room")
    assert output(server.create(), "echo again") == "again"


def wait_until_noticed(server, action):
    seen = len(server.log)
    action()
    wait_until(lambda: "take no data" in server.log[seen:], "the server to notice")


def test_a_stranger_fills_it_at_one_stroke(small_disk, server):
    sandbox = server.create()
    sandbox.files.write("note", "not yet on the disk")
    with tempfile.TemporaryFile(dir=small_disk) as filler:
        wait_until_noticed(server, lambda: fill(small_disk, filler))
        fill(small_disk, filler)
        from_disk = "sync note; dd if=note iflag=direct bs=4K status=none"
        assert output(sandbox, from_disk) == "not yet on the disk"


def test_a_stranger_keeps_it_full_under_load(small_disk, server, size, seed):
    chance = random.Random(seed)
    with Load(server, seed, uncached=True) as load:
        for _ in range(size(1, 10)):
            doomed = server.create()
            with tempfile.TemporaryFile(dir=small_disk) as filler:
                # What a sandbox syncs before the server has noticed needs room too.
                wait_until_noticed(server, lambda f=filler: fill(small_disk, f, RESERVE // 4))
                for _ in range(size(5, 20)):
                    fill(small_disk, filler)
                    time.sleep(chance.uniform(0, 0.3))
                server.kill()
                fill(small_disk, filler)
                server.start()
                fill(small_disk, filler)
                assert doomed.kill()
            wait_until(lambda: "room again" in server.log.rpartition("take no data")[2], "room")
            load.wait_for_progress(size(3, 20))
    wait_for_nothing_stray(server)
