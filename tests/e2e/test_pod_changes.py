"""The embedded node follows edits to a Pod's images and resources."""

import json
import os
import signal

import pytest

from harness import BASE_IMAGE, BUSYBOX_IMAGE, build_image, wait_until
from pods import Pod, another, container, core, parent_cgroups, pod_spec, read

MIB = 1 << 20
WHICH_IMAGE = "test -e /etc/debian_version && echo debian || echo busybox; exec sleep 86400"
SLOW_TO_END = "trap 'echo ending; sleep 1; exit' TERM; echo up; sleep 86400 & wait"


def edit(pod, check=True, **fields):
    """Sets these fields of the first container."""
    pod.spec["containers"][0] |= fields
    return pod.server.apply(core("Pod", pod.name, spec=pod.spec), check=check)


def start(server, *containers, **fields):
    pod = Pod(server, *containers, **fields)
    pod.spec = pod_spec(*containers, **fields)
    return pod.wait_ready()


def wait_for_run(pod, restarts):
    def running():
        main = pod.container()
        assert pod.status["phase"] == "Running"
        return main["restartCount"] == restarts and main["ready"] and main

    return wait_until(running, f"run {restarts}")


def limits(cpu, memory):
    return {"limits": {"cpu": cpu, "memory": memory}}


def held(pod):
    """The first container's millicores and MiB, as the kernel has them."""
    folders = [parent / f"{pod.folder.name}-0" for parent in parent_cgroups(pod.server)]

    def number(*files):
        return int("".join(read(folder / file) for folder in folders for file in files).split()[0])

    memory = number("memory.max", "memory.limit_in_bytes")
    return number("cpu.max", "cpu.cfs_quota_us") // 100, memory // MIB


def resize(pod, resources):
    edit(pod, resources=resources)
    wait_until(lambda: pod.container()["resources"] == resources, f"{resources} to hold")


def resize_condition(pod):
    conditions = pod.status["conditions"]
    return next((one for one in conditions if one["type"] == "PodResizeInProgress"), None)


def test_a_new_image_restarts_that_container_alone(server, name, tmp_path):
    pod = start(server, container(script=WHICH_IMAGE), container("other"))
    first, other = pod.container(), pod.container("other")
    wait_until(pod.log)

    edit(pod, image=BUSYBOX_IMAGE)
    second = wait_for_run(pod, 1)
    assert second["image"] == BUSYBOX_IMAGE
    assert second["containerID"] != first["containerID"]
    assert second["imageID"] != first["imageID"]
    wait_until(lambda: pod.log().split() == ["debian", "busybox"])

    edit(pod, image="localhost/missing")
    assert "localhost/missing" in pod.failed_pull()
    assert pod.status["phase"] == "Running"
    edit(pod, image=BASE_IMAGE)
    assert wait_for_run(pod, 2)["imageID"] == first["imageID"]

    edit(pod, image=name)
    pod.state("waiting")
    server.load_image(name, build_image("busybox", tmp_path))
    assert wait_for_run(pod, 3)["image"] == name
    assert pod.container("other") == other
    pod.delete()


def test_an_edit_that_is_taken_back_across_a_crash_does_not_end_the_pod(server, start_server):
    server = another(server, start_server)
    pod = start(server, container(script=SLOW_TO_END), terminationGracePeriodSeconds=5)
    wait_until(pod.log)
    edit(pod, image=BUSYBOX_IMAGE)
    wait_until(lambda: "ending" in pod.log())
    edit(pod, image=BASE_IMAGE, resources=limits("300m", "70Mi"))
    server.kill()
    server.start()
    main = wait_for_run(pod, 1)
    assert (main["image"], main["resources"]) == (BASE_IMAGE, limits("300m", "70Mi"))
    assert held(pod) == (300, 70)

    server.restart()
    resize(pod, limits("400m", "80Mi"))
    assert (held(pod), pod.container()["restartCount"]) == ((400, 80), 1)


def test_limits_change_while_the_container_runs(server):
    pod = start(server, container(resources=limits("500m", "64Mi")))
    assert pod.container()["resources"] == limits("500m", "64Mi")
    for cpu, memory in (1500, 256), (100, 32), (200, 512):
        resize(pod, limits(f"{cpu}m", f"{memory}Mi"))
        assert held(pod) == (cpu, memory)
    assert pod.container()["restartCount"] == 0

    edit(pod, image=BUSYBOX_IMAGE, resources=limits("1", "1Gi"))
    wait_for_run(pod, 1)
    assert held(pod) == (1000, 1024)
    pod.delete()


def test_a_limit_below_what_is_in_use_kills_nothing_and_waits(server):
    fill = """
        trap 'rm /dev/shm/full' USR1; head -c 40M /dev/zero > /dev/shm/full; echo full
        sleep 86400 & wait; wait"""
    pod = start(server, container(script=fill, resources=limits("1", "128Mi")))
    wait_until(pod.log)
    edit(pod, resources=limits("2", "16Mi"))
    stuck = wait_until(lambda: resize_condition(pod))
    assert (stuck["status"], stuck["reason"]) == ("True", "Error")
    assert "more memory than the new limit of 16 MiB" in stuck["message"]
    assert (held(pod), pod.container()["resources"]) == ((1000, 128), limits("1", "128Mi"))

    pid = json.loads(read(pod.folder / "main.run"))["pid"]
    os.kill(pid, signal.SIGUSR1)
    wait_until(lambda: not resize_condition(pod))
    assert (held(pod), pod.container()["resources"]) == ((2000, 16), limits("2", "16Mi"))
    assert pod.container()["restartCount"] == 0
    pod.delete()


def test_a_resize_policy_may_ask_for_a_restart(server):
    policy = [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]
    pod = start(server, container(resources=limits("1", "64Mi"), resizePolicy=policy))
    resize(pod, limits("2", "64Mi"))
    assert pod.container()["restartCount"] == 0
    resize(pod, limits("2", "96Mi"))
    assert (wait_for_run(pod, 1) and held(pod)) == (2000, 96)
    pod.delete()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"command": ["true"]}, "cannot change"),
        ({"resources": {"limits": {"ephemeral-storage": "1Gi"}}}, "cannot change"),
        ({"resources": limits("1", "1Ki")}, "memory must be from 4Mi"),
    ],
)
def test_other_edits_are_refused(server, change, cause):
    pod = start(server, container())
    assert cause in edit(pod, check=False, **change).stderr
    pod.delete()
