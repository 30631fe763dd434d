"""Where a batch's tasks run, and its members as sandboxes of the E2B SDK."""

import httpx
import pytest
from e2b import Sandbox, SandboxException

from harness import output, wait_until
from task_support import (
    BATCHES,
    EXECUTOR_IMAGE,
    applied,
    box,
    capacity,
    load_executor_image,
    members,
    pod_of,
    results,
)


def test_tasks_run_beside_the_main_container_or_in_sidecar_mode_inside_it(endpoint, name):
    load_executor_image(endpoint)
    main = box(
        "main",
        command=["sh", "-c", "echo mains >/tmp/file; exec sleep 86400"],
        env=[{"name": "WHOSE", "value": "mains"}],
        securityContext={"runAsUser": 1000},
    )
    rights = {"capabilities": {"add": ["SYS_PTRACE"]}}
    executor = box("task-executor", EXECUTOR_IMAGE, securityContext=rights)
    sidecar_mode = {"name": "task-executor", "args": ["--enable-sidecar-mode"]}
    script = "until pidof sleep >/dev/null; do :; done; id -u; echo $WHOSE; cat /tmp/file"
    with applied(
        endpoint,
        "BatchSandbox",
        name,
        replicas=2,
        template=pod_of(main, executor, shareProcessNamespace=True),
        shardPatches=[{}, {"spec": {"containers": [sidecar_mode]}}],
        taskTemplate={"spec": {"process": {"command": ["sh", "-c", script]}}},
    ):
        beside, inside = results(endpoint, name)
        assert (beside["container"], beside["exitCode"]) == ("task-executor", 1)
        assert (beside["stdout"], "/tmp/file" in beside["stderr"]) == ("0\n\n", True)
        assert (inside["container"], inside["exitCode"]) == ("main", 0)
        assert inside["stdout"] == "1000\nmains\nmains\n"

        [member, _] = members(endpoint, name)
        refusal = endpoint.http("POST", f"/sandboxes/{member['sandboxID']}/connect", json={})
        assert (refusal.status_code, "runs no agent" in refusal.text) == (409, True)
        assert endpoint.http("DELETE", f"{BATCHES}/{name}").status_code == 403


def connect(endpoint, batch):
    wait_until(lambda: endpoint.http("GET", f"{BATCHES}/{batch}").is_success, "the batch")
    [member] = members(endpoint, batch)
    return Sandbox.connect(member["sandboxID"], **endpoint.sdk_options)


def test_a_member_is_a_sandbox_whose_token_dies_when_it_leaves_its_batch(endpoint, name):
    pool = {
        "template": pod_of(box("main", command=["sleep", "86400"]), agent="main"),
        "capacitySpec": capacity(1),
        "recycleStrategy": {"type": "Noop"},
    }

    def status_with(sandbox_id, token, port=49983, path="/envs", header="X-Access-Token"):
        headers = {"E2b-Sandbox-Id": sandbox_id, "E2b-Sandbox-Port": str(port), header: token}
        return httpx.get(endpoint.env["E2B_SANDBOX_URL"] + path, headers=headers).status_code

    with applied(endpoint, "Pool", name, **pool):
        request = {"name": f"{name}-a", "pool": name, "count": 1}
        assert endpoint.http("POST", BATCHES, json=request).status_code == 201
        first = connect(endpoint, f"{name}-a")
        first.files.write("step", "1")
        for step in "12":
            assert output(first, "cat step; printf 2 >step") == step
        assert httpx.get(first.download_url("step").replace(*host_of(endpoint, first))).text == "2"
        assert first.get_info().metadata == {"batch": f"{name}-a", "index": "0"}
        with pytest.raises(SandboxException, match="lives as long as its batch"):
            first.kill()

        token = endpoint.http("GET", f"/sandboxes/{first.sandbox_id}").json()["envdAccessToken"]
        assert status_with(first.sandbox_id, token) == 200
        assert status_with(first.sandbox_id, "wrong") == 401
        executor = (5758, "/getTasks", "E2b-Traffic-Access-Token")
        assert status_with(first.sandbox_id, "wrong", *executor) == 403
        assert status_with(first.sandbox_id, first.traffic_access_token, *executor) == 401

        assert endpoint.http("DELETE", f"{BATCHES}/{name}-a").status_code == 204
        wait_until(lambda: status_with(first.sandbox_id, token) == 502, "the route to end")
        with applied(endpoint, "BatchSandbox", f"{name}-b", replicas=1, poolRef=name):
            second = connect(endpoint, f"{name}-b")
            assert second.files.read("step") == "2"  # The very same container.
            assert status_with(second.sandbox_id, token) == 401


def host_of(endpoint, sandbox):
    """What to replace in a signed URL, so that it needs no DNS."""
    return f"https://{sandbox.get_host(49983)}", endpoint.env["E2B_SANDBOX_URL"]


@pytest.mark.parametrize(
    ("fields", "status", "fragment"),
    [
        ({"count": 1}, 400, "either a template or a pool"),
        ({"template": "base"}, 400, "from 1 to 1000"),
        ({"template": "base", "count": 1001}, 400, "from 1 to 1000"),
        ({"template": "base", "tasks": [{"command": "ls"}]}, 400, "command"),
        ({"template": "base", "tasks": [{"command": []}]}, 400, "command"),
        ({"template": "base", "count": 1, "hostPID": True}, 400, "hostPID"),
        ({"template": "absent", "count": 1}, 404, "absent"),
        ({"pool": "absent", "count": 1}, 404, "absent"),
    ],
)
def test_a_bad_request_for_a_batch_is_refused(endpoint, name, fields, status, fragment):
    reply = endpoint.http("POST", BATCHES, json={"name": name} | fields)
    assert (reply.status_code, fragment in reply.text) == (status, True), reply.text
    assert endpoint.get("batchsandbox", name) is None
