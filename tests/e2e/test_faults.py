"""Real faults under load lose nothing that was acknowledged. See docs/faults.md."""

import contextlib
import json
import os
import random
import resource
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import AuthenticationException, SandboxException, SandboxNotFoundException

import footprint
from footprint import wait_for_nothing_stray
from harness import is_ready, output, wait_until
from load import Load
from manifests import kruise, pod_template
from pods import another, folder_of, pod_of

POOL = 2
SPARE_HOMES = 8
SLACK_KIB = 2048


@pytest.fixture
def server(server, start_server):
    return another(server, start_server, "--pool", POOL)


@pytest.fixture
def chance(seed):
    return random.Random(seed)


def test_kill_9(server, size, seed, chance):
    with Load(server, seed) as load:
        for _ in range(size(5, 100)):
            time.sleep(chance.uniform(0, 0.5))
            server.kill()
            if chance.random() < 0.25:  # Once more, while it takes up what it finds.
                server.launch()
                time.sleep(chance.uniform(0, 0.2))
                server.kill()
            server.start()
            load.wait_for_progress()
    wait_for_nothing_stray(server)


def test_the_ledger_shows_a_store_that_forgets(server, tmp_path):
    store, earlier = server.data_dir / "store.db", tmp_path / "store.db"
    server.stop()
    shutil.copy(store, earlier)
    server.start()
    with pytest.raises(AssertionError, match="state is None"), Load(server) as load:
        wait_until(lambda: any(user.with_state("running") for user in load.users))
        load.stop()
        server.stop()
        shutil.copy(earlier, store)
        server.start()


def test_no_descriptors_left(server, size, seed, chance):
    pid = server.process.pid
    usual = resource.prlimit(pid, resource.RLIMIT_NOFILE)

    def allow(count):
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (count, usual[1]))

    with Load(server, seed) as load:
        for _ in range(size(1, 20)):
            # With a few to spare, work gets some way before it fails.
            for _ in range(8):
                allow(footprint.descriptors(pid) + chance.randint(-8, 4))
                time.sleep(chance.uniform(0, 0.3))
            allow(8)
            host, port = server.address.split(":")
            with socket.create_connection((host, port)) as waiting:
                waiting.sendall(b"GET /health HTTP/1.1\r\nHost: sandbar\r\n\r\n")

                def rests():
                    before = footprint.cpu_ticks(pid)
                    time.sleep(0.5)
                    return footprint.cpu_ticks(pid) - before < 5

                wait_until(rests, "the server to stop spinning")
                allow(usual[0])
                assert waiting.recv(12) == b"HTTP/1.1 200"
            load.wait_for_progress(3)
    assert "Too many open files" in server.log
    wait_for_nothing_stray(server)


def kill_agent(server, pod):
    record = folder_of(server, pod["metadata"]["uid"]) / "main.run"
    os.kill(json.loads(record.read_text().splitlines()[0])["pid"], signal.SIGKILL)


def test_a_killed_agent(server, size, seed):
    for policy in ["Never", "Always"]:
        template = pod_template()
        template["spec"]["restartPolicy"] = policy
        server.apply(kruise("SandboxSet", policy.lower(), replicas=1, template=template))

    def spare():
        selector = "agents.kruise.io/sandbox-pool=never,agents.kruise.io/sandbox-claimed=false"
        ready = [one for one in server.list("sbx", selector) if is_ready(one.get("status", {}))]
        return ready and server.get("pod", ready[0]["metadata"]["name"])

    def answer(sandbox):
        # A new agent obeys nobody until it has been initialised again.
        with contextlib.suppress(SandboxException, AuthenticationException):
            return output(sandbox, "echo $WORD")

    with Load(server, seed):
        for _ in range(size(1, 25)):
            ends, restarts = (server.create(one, envs={"WORD": one}) for one in ["never", "always"])
            for sandbox in (ends, restarts):
                command = sandbox.commands.run("sleep 1000", background=True, timeout=0)
                kill_agent(server, pod_of(server, sandbox))
                with pytest.raises(SandboxException):
                    command.wait()
            assert wait_until(lambda s=restarts: answer(s)) == "always"
            wait_until(lambda s=ends: server.http("GET", f"/sandboxes/{s.sandbox_id}").is_error)
            with pytest.raises(SandboxNotFoundException):
                ends.connect()
            assert (ends.kill(), restarts.kill()) == (False, True)

            dead = wait_until(spare)
            kill_agent(server, dead)
            with server.create("never", envs={"WORD": "next"}) as sandbox:
                assert output(sandbox, "echo $WORD") == "next"
            wait_until(lambda pod=dead: not server.get("pod", pod["metadata"]["name"]))
    wait_for_nothing_stray(server)


def test_cycles_leave_nothing(server, size):
    def cycle(_):
        with server.create(envs={"WORD": "x"}) as sandbox:
            # A packet to the sandbox's own router gives it an element in a set there.
            output(sandbox, "echo $WORD > note; : < /dev/tcp/10.231.0.1/53")

    def cycles(count):
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(cycle, range(count)))

    def at_rest():
        before = footprint.counts(server)
        time.sleep(0.5)
        settled = (before["objects"], before["homes"]) == (2 * POOL, POOL + SPARE_HOMES)
        return settled and footprint.counts(server) == before and before

    cycles(size(12, 200))
    counts, sizes = wait_until(at_rest), footprint.kibibytes(server)
    assert footprint.set_elements(server)
    cycles(size(40, 10_000))
    later, held = wait_until(at_rest), "descriptors of the server"
    # Each of the client's threads may have kept a connection. A leak would be one a cycle.
    assert later.pop(held) <= counts[held] + 4
    assert later | {held: counts[held]} == counts
    after = footprint.kibibytes(server)
    print(counts, f"KiB before: {sizes}", f"KiB after: {after}", sep="\n")
    assert {what: kib for what, kib in after.items() if kib > sizes[what] + SLACK_KIB} == {}
    # They go by themselves within a minute, for which only the full size waits.
    assert all("expires" in one["elem"] for one in footprint.set_elements(server))
    wait_until(lambda: size(True, not footprint.set_elements(server)), "the sets to empty", 90)
