"""A sandbox that exhausts something harms only itself. Every loop here has a bound of its own."""

import pytest

from harness import output, run, wait_until
from pods import Pod, container, mount, template

# These are the embedded node's promises, and not a kubelet's.
pytestmark = pytest.mark.usefixtures("server")


def limits(**named):
    return {"limits": {key.replace("_", "-"): value for key, value in named.items()}}


@pytest.fixture
def bystander(create):
    """A sandbox that must still work after the test."""
    sandbox = create()
    yield sandbox
    assert output(sandbox, "head -c 8M /dev/zero > file; sync file; echo well") == "well"


def test_a_pod_that_names_no_limit_has_them_all(server, create):
    script = """
        cd /sys/fs/cgroup
        cat memory.max pids.max cpu.max 2> /dev/null ||
          cat memory/memory.limit_in_bytes pids/pids.max cpu/cpu.cfs_{quota,period}_us
    """
    sandbox = create(template(server))
    assert output(sandbox, script).split() == [str(2 << 30), "1024", "200000", "100000"]
    assert int(output(sandbox, "df --output=size -B1 / | tail -1")) <= 10 << 30


def test_each_pod_has_its_own_cpu_limit_whatever_its_home_was_made_with(server, create):
    script = "cd /sys/fs/cgroup; cat cpu.max 2> /dev/null || cat cpu/cpu.cfs_quota_us"
    templates = {cpu: template(server, resources=limits(cpu=f"{cpu}m")) for cpu in (700, 1500)}
    for cpu in [700] * 10 + [1500] * 10:
        assert output(create(templates[cpu]), script).split()[0] == str(cpu * 100)


def test_memory(server, create, bystander):
    hog = "python3 -c 'b = bytes([1]) * (256 << 20)'"
    sandbox = create(template(server, resources=limits(memory="64Mi")))
    assert run(sandbox, hog).exit_code != 0
    assert output(sandbox, "python3 -c 'print(len(bytes([1]) * (16 << 20)))'") == str(16 << 20)
    output(bystander, hog)

    pod = Pod(server, container(script=f"exec {hog}", resources=limits(memory="64Mi")))
    ended = pod.state("terminated")
    assert (ended["reason"], ended["exitCode"]) == ("OOMKilled", 137)
    pod.delete()


def test_a_command_that_goes_over_is_killed_before_the_containers_own(server, create):
    resident = "import time; b = bytes([1]) * (70 << 20); open('/tmp/up', 'w'); time.sleep(600)"
    made = template(server, command=["python3", "-c", resident], resources=limits(memory="128Mi"))
    sandbox = create(made)
    wait_until(lambda: sandbox.files.exists("/tmp/up"))
    assert run(sandbox, "python3 -c 'b = bytes([1]) * (300 << 20)'").exit_code != 0
    assert output(sandbox, "pgrep -c python3") == "1"


def test_shared_memory_fills_before_the_limit_does(server, create):
    sandbox = create(template(server, resources=limits(memory="64Mi")))
    assert "No space left" in run(sandbox, "head -c 100M /dev/zero > /dev/shm/x").stderr
    assert output(sandbox, "stat -c %s /dev/shm/x") == str(32 << 20)


def test_shared_memory_still_counts_after_a_restart(server):
    script = """
        [ -e /dev/shm/x ] || { head -c 24M /dev/zero > /dev/shm/x; exit 1; }
        cd /sys/fs/cgroup; cat memory.current 2> /dev/null || cat memory/memory.usage_in_bytes
    """
    main = container(script=script, resources=limits(memory="64Mi"))
    pod = Pod(server, main, restartPolicy="OnFailure")
    assert int(pod.output()) > 24 << 20
    pod.delete()


def test_a_file_may_be_larger_than_memory(server, create):
    sandbox = create(template(server, resources=limits(memory="32Mi")))
    assert output(sandbox, "head -c 128M /dev/zero > file; wc -c < file") == str(128 << 20)


def test_processes(server, create, bystander):
    sandbox = create(template(server, resources={"limits": {"sandbar.dev/pids": "40"}}))
    sandbox.files.write(
        "forks.py",
        """
import os, time
try:
    for made in range(200):
        if os.fork() == 0:
            time.sleep(60)
            os._exit(0)
except BlockingIOError:
    print(made, flush=True)
    time.sleep(60)
""",
    )
    forker = sandbox.commands.run("exec python3 forks.py", background=True)
    assert 30 < int(next(iter(forker))[0]) < 40
    assert output(bystander, "for i in {1..60}; do sleep 0.2 & done; wait; echo all") == "all"
    forker.kill()
    assert output(sandbox, "echo again") == "again"


def test_cpu(server, create):
    sandbox = create(template(server, resources=limits(cpu="200m")))
    output(sandbox, "timeout 0.5 sh -c 'while :; do :; done' || true")
    counts = output(sandbox, "cd /sys/fs/cgroup; cat cpu.stat 2> /dev/null || cat cpu/cpu.stat")
    assert int(dict(line.split() for line in counts.splitlines())["nr_throttled"]) > 0


def test_disk(server, create, bystander):
    made = template(
        server,
        {"volumes": [{"name": "scratch", "emptyDir": {}}]},
        resources=limits(ephemeral_storage="32Mi"),
        volumeMounts=[mount("scratch", "/scratch")],
    )
    sandbox = create(made)
    for path in ["/big", "/scratch/big"]:
        filled = run(sandbox, f"head -c 64M /dev/zero > {path}", user="root")
        assert "No space left" in filled.stderr
        assert 24 << 20 < int(output(sandbox, f"stat -c %s {path}")) < 32 << 20
        output(bystander, "head -c 64M /dev/zero > file")
        output(sandbox, f"rm {path}", user="root")
    sandbox.files.write("after", "there is room again")


def test_a_volume_in_memory(server):
    filler = container(
        script="head -c 8M /dev/zero > /ram/file", volumeMounts=[mount("ram", "/ram")]
    )
    volume = {"name": "ram", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}
    pod = Pod(server, filler, volumes=[volume])
    assert pod.finish() == "Failed"
    assert "No space left" in pod.log()
    pod.delete()


def test_terminals_and_inotify_instances(sandbox):
    sandbox.files.write(
        "take.py",
        """
import ctypes
libc = ctypes.CDLL(None)
print(sum(libc.getpt() >= 0 for _ in range(100)), sum(libc.inotify_init() >= 0 for _ in range(100)))
""",
    )
    assert output(sandbox, "python3 take.py") == "64 64"
