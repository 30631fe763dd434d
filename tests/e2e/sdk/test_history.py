"""A sandbox's metrics and logs."""

import json
import time

from harness import run, wait_until

MIB = 1 << 20


def test_metrics_follow_what_the_sandbox_does(endpoint, sandbox):
    hog = "x = bytearray(b'1') * (96 << 20)\nprint(flush=True)\nwhile True: pass"
    command = sandbox.commands.run(f'timeout 30 python3 -c "{hog}"', background=True)

    def busy():
        return [one for one in sandbox.get_metrics() if one.mem_used > 96 * MIB]

    metric = wait_until(busy)[0]
    command.kill()
    assert (metric.cpu_count, metric.mem_total) == (2, 2048 * MIB)
    assert metric.mem_used < 256 * MIB
    assert 0 < metric.cpu_used_pct <= 100
    assert 0 < metric.disk_used < metric.disk_total

    path, second = f"/sandboxes/{sandbox.sandbox_id}/metrics", int(metric.timestamp.timestamp())
    assert len(endpoint.http("GET", path, params={"start": second, "end": second}).json()) == 1
    assert endpoint.http("GET", path, params={"end": second - 600}).json() == []
    assert endpoint.http("GET", path, params={"start": "soon"}).status_code == 400
    ids = {"sandbox_ids": f"{sandbox.sandbox_id},unknown"}
    latest = endpoint.http("GET", "/sandboxes/metrics", params=ids).json()["sandboxes"]
    assert list(latest) == [sandbox.sandbox_id]
    assert latest[sandbox.sandbox_id]["timestampUnix"] >= second


def test_logs_tell_what_was_done_and_hold_no_secret(endpoint, create):
    sandbox = create(envs={"A": "hush1"})
    run(sandbox, "echo hush2 $A $B; exit 3", envs={"B": "hush3"})
    time.sleep(0.002)  # Cursors count milliseconds.
    sandbox.files.write("/tmp/note", "hush4")
    path = f"/sandboxes/{sandbox.sandbox_id}/logs"

    def entries(**params):
        logs = endpoint.http("GET", "/v2" + path, params=params).json()["logs"]
        return [one for one in logs if one["fields"]["logger"] != "sandbox"]

    assert [one["message"] for one in entries()] == [
        "Process started",
        "Process ended",
        "Upload ended",
    ]
    assert [one["fields"]["status"] for one in entries(level="warn")] == ["exit status 3"]
    assert [one["fields"]["path"] for one in entries(search="Upload")] == ["/tmp/note"]
    assert entries(direction="backward") == entries()[::-1]
    assert entries(cursor=int(time.time() + 60) * 1000) == []

    reply = endpoint.http("GET", path)
    assert "hush" not in reply.text
    assert sandbox._envd_access_token not in reply.text
    lines = [json.loads(one["line"]) for one in reply.json()["logs"]]
    assert {"level": "info", "message": "Sandbox created"}.items() <= lines[0].items()
    assert len(lines) == len(reply.json()["logEntries"])
    assert len(endpoint.http("GET", path, params={"limit": 2}).json()["logs"]) == 2
