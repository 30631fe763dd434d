"""Snapshots and forks through the Python SDK."""

import contextlib

import pytest
from e2b import Sandbox, SandboxException

from counting import count, start_counter
from harness import output


@pytest.mark.saves_memory
def test_one_sandbox_forks_into_ten_that_go_on_counting(server, sandbox):
    start_counter(sandbox)
    assert [count(server, sandbox), count(server, sandbox)] == [1, 2]
    with contextlib.ExitStack() as stack:
        clones = sandbox.fork(count=10, timeout=120)
        for clone in clones:
            assert isinstance(clone, Sandbox), clone
            stack.enter_context(clone)
        family = [sandbox, *clones]
        assert [count(server, one) for one in family] == [3] * 11
        seen = [
            output(one, "hostname; echo $E2B_SANDBOX_ID | tee -a own").split() for one in family
        ]
        assert len({hostname for hostname, _ in seen}) == 11
        assert [one.files.read("own").split() for one in family] == [
            [one.sandbox_id] for one in family
        ]
        with_sources_token = server.http(
            "GET",
            f"/kruise/{clones[0].sandbox_id}/49983/envs",
            headers={"X-Access-Token": sandbox._envd_access_token},
        )
        assert with_sources_token.status_code == 401


def test_a_snapshot_is_a_template_until_it_is_deleted(endpoint, create, name):
    source = create(envs={"KEPT": "yes"})
    source.files.write("/opt/note", "prepared", user="root")
    snapshot = source.create_snapshot(name=name)
    assert snapshot.names == [f"default/{name}:default"]
    assert source.list_snapshots().next_items() == [snapshot]
    source.kill()

    clone = create(snapshot.snapshot_id)
    assert output(clone, "cat /opt/note; echo ' '$KEPT") == "prepared yes"
    clone.kill()
    assert Sandbox.delete_snapshot(snapshot.snapshot_id)
    assert not Sandbox.delete_snapshot(snapshot.snapshot_id)


def test_a_cluster_forks_files_and_refuses_memory(cluster, endpoint, sandbox):
    sandbox.files.write("note", "prepared")
    with pytest.raises(SandboxException, match=r"400.*memory"):
        sandbox.create_snapshot(mode="full")
    reply = endpoint.http("POST", f"/sandboxes/{sandbox.sandbox_id}/fork", json={"timeout": 60})
    assert reply.headers["X-Sandbar-State-Level"] == "filesystem", reply.text
    with Sandbox.connect(reply.json()[0]["sandbox"]["sandboxID"]) as clone:
        assert clone.files.read("note") == "prepared"
