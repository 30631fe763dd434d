"""shareProcessNamespace on the embedded node."""

from harness import wait_until
from pods import Pod, another, container, parent_cgroups, traces

PTRACE = {"capabilities": {"add": ["SYS_PTRACE"]}}


def test_containers_see_each_other_and_a_first_process_that_leads_nowhere(server):
    script = """until pgrep -x sleep >/dev/null; do :; done
        kill -9 1; cat /proc/1/comm; grep CapEff /proc/1/status
        ls /proc/1/root | xargs; ls /proc/1/fd | xargs; cat /proc/$(pgrep -x sleep)/root/tmp/mine
        (true &); sleep 0.2; ps -eo stat | grep -c Z; pkill -x sleep"""
    other = container("other", "echo others >/tmp/mine; sleep 600; true")
    pod = Pod(
        server, other, container(script=script, securityContext=PTRACE), shareProcessNamespace=True
    )
    assert pod.output().splitlines() == [
        "pause",
        "CapEff:\t0000000000000000",
        "dev proc sys",
        "0 1 2",
        "others",
        "0",
    ]


def test_a_container_takes_its_processes_along_and_rejoins_after_a_restart(server, start_server):
    own = another(server, start_server)
    watcher = "while sleep 0.05; do echo tails $(pgrep -x tail | xargs); done"
    worker = "tail -f /dev/null & until [ -e /dev/shm/end ]; do sleep 0.05; done; rm /dev/shm/end"
    pod = Pod(
        own,
        container("worker", worker),
        container(script=watcher),
        shareProcessNamespace=True,
        restartPolicy="Always",
    ).wait_ready()

    def tails():
        return pod.log().rpartition("\n")[0].rpartition("tails")[2].split()

    [first] = wait_until(tails, "the worker's job")
    own.restart()
    pause = (pod.folder / "_pause.run").read_text()
    pid = (pod.folder / "worker.run").read_text().partition('"pid":')[2].partition(",")[0]
    with open(f"/proc/{pid}/root/dev/shm/end", "w"):
        pass
    wait_until(lambda: len(tails()) == 1 and tails() != [first], "another job in its place")
    assert (pod.folder / "_pause.run").read_text() == pause

    cgroups, folder = parent_cgroups(own), pod.folder
    pod.delete()
    wait_until(lambda: not folder.exists(), "its folder to go")
    assert own.stop() == 0
    wait_until(lambda: not traces(own.data_dir, cgroups), "all of the pod to go")
