"""Pausing and waking through the Python SDK."""

from concurrent.futures import ThreadPoolExecutor

from e2b import Sandbox, SandboxQuery, SandboxState

from counting import ask, count, detail, start_counter
from harness import output, wait_until


def test_a_counter_and_its_server_survive_a_pause(endpoint, create, name):
    sandbox = create(metadata={"test": name})
    start_counter(sandbox)
    assert count(endpoint, sandbox) == 1
    assert sandbox.pause()
    assert not sandbox.pause()
    shown = detail(endpoint, sandbox)
    assert (shown["state"], shown["stateLevel"], shown["pauseMode"]) == ("paused", "freeze", "full")
    paused = SandboxQuery(metadata={"test": name}, state=[SandboxState.PAUSED])
    assert [one.sandbox_id for one in Sandbox.list(paused).next_items()] == [sandbox.sandbox_id]
    sandbox.connect()
    assert count(endpoint, sandbox) == 2
    assert output(sandbox, "echo same token") == "same token"


def test_a_file_outside_any_volume_survives_into_a_new_pod(endpoint, create):
    sandbox = create(envs={"KEPT": "yes"})
    start_counter(sandbox)
    output(sandbox, "echo kept > /etc/note && rm /etc/issue", user="root")
    assert sandbox.pause(mode="filesystem")
    assert detail(endpoint, sandbox)["pauseMode"] == "filesystem"
    sandbox.connect()
    assert output(sandbox, "cat /etc/note; echo $KEPT; ls /etc/issue; true") == "kept\nyes"
    assert ask(endpoint, sandbox).status_code == 502


def test_it_pauses_at_its_deadline_and_traffic_wakes_it(endpoint, create):
    sandbox = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    start_counter(sandbox)
    sandbox.set_timeout(0)
    wait_until(lambda: detail(endpoint, sandbox).get("stateLevel"), "the pause")
    with ThreadPoolExecutor(5) as pool:
        counts = pool.map(lambda _: count(endpoint, sandbox), range(5))
    assert sorted(counts) == [1, 2, 3, 4, 5]
    assert sandbox.get_info().state == SandboxState.RUNNING


def test_a_reboot_on_resume_keeps_only_files(server, sandbox):
    start_counter(sandbox)
    sandbox.pause()
    sandbox.connect(on_resume="reboot")
    assert output(sandbox, "ls counter.py; pgrep -c python; true") == "counter.py\n0"


def test_an_idle_frozen_sandbox_moves_to_disk_and_outlasts_the_server(start_server):
    server = start_server("--freeze-time=100ms")
    sandbox = server.create()
    start_counter(sandbox)
    assert count(server, sandbox) == 1
    sandbox.pause()
    selector = f"agents.kruise.io/sandbox-id={sandbox.sandbox_id}"
    wait_until(lambda: server.list("sbx", selector)[0]["status"]["pause"]["stage"] == "Stored")
    assert detail(server, sandbox)["stateLevel"] == "memory"
    server.kill()
    server.start()
    sandbox.connect()
    assert count(server, sandbox) == 2
