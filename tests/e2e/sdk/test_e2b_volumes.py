"""E2B's volumes: their content, and their mounts."""

import hashlib
import os

import httpx
import pytest
from e2b import NotFoundException, Volume, VolumeException

from harness import output, run, wait_until


@pytest.fixture(scope="module")
def volume(endpoint):
    made = Volume.create("Shared_by-tests")
    yield made
    assert Volume.destroy(made.volume_id)


def content(endpoint, volume, method, resource, token=None, content=None, **params):
    return httpx.request(
        method,
        f"{endpoint.url}/volumecontent/{volume.volume_id}/{resource}",
        headers={"Authorization": f"Bearer {token or volume.token}"},
        params=params,
        content=content,
        timeout=60,
    )


def test_files_and_folders(volume, name):
    volume.make_dir(f"/{name}/a", force=True, mode=0o700, uid=7)
    made = volume.write_file(f"/{name}/a/é f", "one")
    assert (made.name, made.size, made.mode, made.uid) == ("é f", 3, 0o644, 1000)
    with pytest.raises(VolumeException, match="already exists"):
        volume.write_file(made.path, "two")
    assert volume.update_metadata(made.path, gid=9, mode=0o600).gid == 9
    assert volume.write_file(made.path, "three", force=True).mode == 0o600
    assert volume.read_file(made.path) == "three"
    listed = [(one.path, one.type.value, one.uid) for one in volume.list(f"/{name}", depth=2)]
    assert listed == [(f"/{name}/a", "directory", 7), (made.path, "file", 1000)]
    with pytest.raises(NotFoundException):
        volume.write_file(f"/{name}/absent/f", "")
    volume.remove(f"/{name}")
    assert not volume.exists(made.path)


def test_content_streams_and_a_broken_upload_loses_nothing(endpoint, volume, name):
    piece, count = os.urandom(1 << 20), 24
    path = f"/{name}/big"
    pieces = (piece for _ in range(count))
    assert content(
        endpoint, volume, "PUT", "file", content=pieces, path=path, force=True
    ).is_success

    def broken():
        yield piece
        raise InterruptedError

    with pytest.raises(InterruptedError):
        content(endpoint, volume, "PUT", "file", content=broken(), path=path, force=True)
    digest = hashlib.sha256()
    for part in volume.read_file(path, format="stream"):
        digest.update(part)
    assert digest.digest() == hashlib.sha256(piece * count).digest()
    wait_until(lambda: [one.name for one in volume.list(f"/{name}")] == ["big"], "the draft to go")


def test_bad_requests_are_refused_by_name(endpoint, volume):
    for method, resource, params, status, fragment in [
        ("GET", "path", {}, 400, "path is required"),
        ("GET", "path", {"path": "/a\0b"}, 400, "NUL"),
        ("GET", "file", {"path": "/"}, 400, "directory"),
        ("DELETE", "path", {"path": "/x/.."}, 400, "root"),
        ("POST", "dir", {"path": "/d", "mode": 99999}, 400, "mode"),
        ("POST", "dir", {"path": "/d", "owner": 1}, 400, "owner"),
        ("GET", "dir", {"path": "/", "token": volume.token[:-1]}, 401, "token"),
        ("GET", "dir", {"path": "/", "token": endpoint.key}, 401, "token"),
    ]:
        reply = content(endpoint, volume, method, resource, **params)
        assert (reply.status_code, fragment in reply.text) == (status, True), reply.text
    for body, fragment in [({"name": volume.name}, "already exists"), ({"name": "a/b"}, "name")]:
        reply = endpoint.http("POST", "/volumes", json=body)
        assert (reply.status_code, fragment in reply.text) == (400, True), reply.text
    mounts = [{"name": "absent", "path": "/v"}]
    reply = endpoint.http("POST", "/sandboxes", json={"templateID": "base", "volumeMounts": mounts})
    assert (reply.status_code, "absent" in reply.text) == (400, True), reply.text


@pytest.mark.beyond_gvisor("a mount into a running sandbox")
def test_a_sandbox_shares_the_content_and_its_links_lead_nowhere_else(
    endpoint, mounter, create, volume, name
):
    volume.write_file(f"/{name}/in", "from outside", force=True)
    sandbox = create(volume_mounts={"/mnt/v": volume})
    assert sandbox.get_info().volume_mounts == [{"name": volume.name, "path": "/mnt/v"}]
    folder = f"/mnt/v/{name}"
    assert output(sandbox, "cat in && echo -n more >>in", cwd=folder) == "from outside"
    assert volume.read_file(f"/{name}/in") == "from outsidemore"

    links = "ln -s / root; ln -s ../../../.. up; ln -s /proc/self/root proc; ln -s loop loop"
    assert run(sandbox, f"{links}; mkfifo fifo", cwd=folder).exit_code == 0
    assert volume.get_info(f"/{name}/root").target == "/"
    top = [one.name for one in volume.list("/")]
    for way in ["root", "up", "../.."]:
        assert [one.name for one in volume.list(f"/{name}/{way}")] == top
        assert not volume.exists(f"/{name}/{way}/proc/self")
    volume.write_file(f"/{name}/up/{name}.planted", "x")
    assert output(sandbox, f"cat /mnt/v/{name}.planted") == "x"
    for path, status in [("proc/etc/passwd", 404), ("loop", 400), ("fifo", 400)]:
        assert (
            content(endpoint, volume, "GET", "file", path=f"/{name}/{path}").status_code == status
        )

    refused = endpoint.http("DELETE", f"/volumes/{volume.volume_id}")
    assert (refused.status_code, sandbox.sandbox_id in refused.text) == (409, True)
    volume.remove(f"/{name}")
    assert volume.exists(f"/{name}.planted")
    listed = endpoint.http("GET", "/sandboxes").json()
    assert not [one for one in listed if "porter" in one["templateID"]]


@pytest.mark.beyond_gvisor("a mount into a running sandbox")
def test_a_sandboxs_user_can_write_to_a_volume_that_nobody_has_opened(endpoint, mounter, name):
    made = endpoint.http("POST", "/volumes", json={"name": name}).json()
    fresh = Volume(made["volumeID"], name, made["token"])
    with endpoint.create(volume_mounts={"/mnt/v": fresh}) as sandbox:
        assert output(sandbox, "touch /mnt/v/own; stat -c %U /mnt/v/own") == "user"
    wait_until(lambda: endpoint.http("DELETE", f"/volumes/{fresh.volume_id}").is_success)


def test_a_volume_outlives_its_server_and_its_name_can_be_used_again(start_server):
    server = start_server("--pool", 0)
    made = server.http("POST", "/volumes", json={"name": "v"}).json()
    volume = Volume(made["volumeID"], "v", made["token"])
    assert content(server, volume, "PUT", "file", content=b"kept", path="/f").status_code == 201
    server.kill()
    server.reset()
    server.start()
    assert content(server, volume, "GET", "file", path="/f").content == b"kept"
    assert server.http("DELETE", f"/volumes/{volume.volume_id}").status_code == 204
    assert server.http("POST", "/volumes", json={"name": "v"}).status_code == 201
    assert content(server, volume, "GET", "file", path="/f").status_code == 404
    assert not list((server.data_dir / "volumes").glob("*/f"))
