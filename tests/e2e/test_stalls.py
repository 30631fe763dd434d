"""Clients that stall, and sandboxes that answer never or endlessly, hold up nobody else."""

import json
import select
import threading
import time
from functools import partial

import pytest
from e2b import RateLimitException, Sandbox

from harness import Endpoint, output, wait_until
from pods import another, core
from pressure import MIB, PATIENCE, Crowd, answer, capped, head

# What follows from so few descriptors, which keep the crowds small.
DESCRIPTORS = 2000
TEAMS_REQUESTS, SANDBOXES_REQUESTS = 250, 400
OBJECTS = "/sandbar/v1/objects"

# Port 8000 accepts and says nothing. The others answer without end: in the body, and in the head.
RUDE_SERVER = """
import contextlib, socket, threading
def flood(client, start):
    with contextlib.suppress(OSError), client:
        client.sendall(start)
        for _ in range(1 << 16):
            client.sendall(b"x" * 65536)
def serve(listener, start):
    for _ in range(1000):
        threading.Thread(target=flood, args=(listener.accept()[0], start)).start()
silent = socket.create_server(("", 8000), backlog=1000)
status = b"HTTP/1.1 200 OK\\r\\n"
for port, start in {8001: status + b"\\r\\n", 8002: status + b"X: "}.items():
    threading.Thread(target=serve, args=(socket.create_server(("", port)), start)).start()
open("listening", "w")
"""


@pytest.fixture
def small(server, start_server):
    return another(server, partial(start_server, wrapper=["prlimit", f"--nofile={DESCRIPTORS}"]))


def serves_others(server):
    with server.create() as bystander:
        assert output(bystander, "echo well") == "well"


def answered(connections, count):
    """Waits until that many of them have something to read, and gives those."""
    watch = select.poll()
    by_number = {connection.fileno(): connection for connection in connections}
    for number in by_number:
        watch.register(number, select.POLLIN)
    wait_until(lambda: len(watch.poll(0)) >= count, f"{count} answers", PATIENCE)
    return [by_number[number] for number, _ in watch.poll(0)]


def assert_overload(connection, status, fragment):
    response = answer(connection)
    assert (response.status, response.headers["Retry-After"]) == (status, "1")
    assert fragment in json.load(response)["message"]


def put_large_object(server, name, version):
    body = json.dumps(core("ConfigMap", name, data={"a": f"{version}{'x' * 250_000}"})).encode()
    request = head(f"POST {OBJECTS}", {"X-API-Key": server.key, "Content-Length": len(body)})
    with Crowd(server) as crowd:
        assert answer(crowd.send(request + body)).status == 200


def test_connections_that_do_nothing_give_way(small):
    silent, unfinished_head, idle = b"", b"GET /health HTTP/1.1\r\nX: ", head("GET /health")
    for request in [silent, unfinished_head, idle]:
        with capped(small, 64), Crowd(small) as crowd:
            for _ in range(DESCRIPTORS + 100):
                crowd.send(request)
            time.sleep(1)  # Until then each might be a client that is about to speak.
            serves_others(small)


def test_a_team_whose_bodies_stall_holds_up_only_itself(small):
    key = small.cli("key", "create", "ci", "--team", "slow").stdout.strip()
    team = Endpoint(small.env | {"E2B_API_KEY": key})
    request = head("POST /v2/sandboxes", {"X-API-Key": key, "Content-Length": 2 * MIB})

    with capped(small, 64), Crowd(small) as crowd:
        stalled = [crowd.send(request + b"{") for _ in range(TEAMS_REQUESTS + 1)]
        [refused] = answered(stalled, 1)
        assert_overload(refused, 429, "share of 500 requests")
        serves_others(small)
        with pytest.raises(RateLimitException, match="share of 500 requests"):
            Sandbox.list(**team.sdk_options, retries=0).next_items()
        # Left to itself, the SDK waits for as long as it is told, and tries again.
        threading.Timer(0.3, crowd.close).start()
        assert Sandbox.list(**team.sdk_options).next_items() == []

    # These would take 500 MiB.
    with capped(small, 384), Crowd(small) as crowd:
        stalled = [crowd.send(request + b" " * (2 * MIB - 1)) for _ in range(TEAMS_REQUESTS)]
        assert_overload(answered(stalled, 100)[0], 429, "held for clients that are slow")
        serves_others(small)


def test_lists_and_watches_that_are_never_read_take_little_memory(small):
    key = {"X-API-Key": small.key}
    for number in range(32):
        put_large_object(small, f"c{number}", 0)

    # Each list is 16 MB.
    with capped(small, 128), Crowd(small) as crowd:
        unread = [crowd.send(head(f"GET {OBJECTS}/configmaps", key)) for _ in range(40)]
        answered(unread, 40)
        serves_others(small)
        assert len(json.load(answer(unread[0]))["items"]) == 32

    # The changes are 100 MB.
    with capped(small, 90), Crowd(small) as crowd:
        watch = answer(crowd.send(head(f"GET {OBJECTS}/configmaps?watch=true", key)))
        for version in range(200):
            put_large_object(small, "c0", version)
        assert json.loads(watch.readlines()[-1])["message"] == "the watch fell too far behind"


def test_a_sandbox_that_answers_never_or_endlessly_holds_up_only_itself(small):
    rude = small.create()
    rude.files.write("rude.py", RUDE_SERVER)
    rude.commands.run("python3 rude.py", background=True).disconnect()
    wait_until(lambda: rude.files.exists("listening"))

    def visit(port):
        return head("GET /", {"E2b-Sandbox-Id": rude.sandbox_id, "E2b-Sandbox-Port": port})

    with capped(small, 64), Crowd(small) as crowd:
        assert b"65536 bytes" in answer(crowd.send(visit(8002))).read()
        browser = small.http("GET", f"/browser/{rude.sandbox_id}/json/version?cdpPort=8001")
        assert "limit of 16384 bytes" in browser.text

        unread = answered([crowd.send(visit(8001)) for _ in range(20)], 20)
        waiting = [crowd.send(visit(8000)) for _ in range(SANDBOXES_REQUESTS)]
        assert_overload(answered(waiting, len(unread))[0], 503, "share of 800 connections")
        serves_others(small)
        assert len(answer(unread[0]).read(128 * MIB)) == 128 * MIB
