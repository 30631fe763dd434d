"""`sandbar serve` as an ordinary user, with cgroups of its own and without."""

import contextlib
import os
from pathlib import Path

import pytest
from e2b import SandboxException, Volume

from conftest import serving
from harness import output, run, sandbar, wait_until
from installation import SUB_IDS, UID, User, UsersServer, delegated, report
from internet import Internet
from pods import Pod, container, core, mount, parent_cgroups, pod_of, pod_spec, read, template


@pytest.fixture(scope="module")
def user():
    with User() as made:
        yield made


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    with Internet(tmp_path_factory.mktemp("internet")) as made:
        yield made


def owners_of_processes():
    """The ids among the user's that a living process has."""
    found = set()
    for path in Path("/proc").glob("[0-9]*/status"):
        fields = dict(line.split(":", 1) for line in read(path).splitlines())
        if fields and "zombie" not in fields["State"]:
            found.add(int(fields["Uid"].split()[0]))
    return {uid for uid in found if uid == UID or SUB_IDS <= uid < SUB_IDS + 65536}


def unenforced(server, sandbox):
    conditions = pod_of(server, sandbox)["status"]["conditions"]
    [condition] = [one for one in conditions if one["type"] == "LimitsEnforced"]
    assert condition["status"] == "False"
    return condition["message"].rpartition(": ")[2].split(", ")


class TestWithNoCgroups:
    @pytest.fixture(scope="class")
    @classmethod
    def own(cls, user, net):
        with serving(UsersServer(user, "--pool", "1", "--egress-dns", net.dns)) as started:
            yield started

    @pytest.fixture
    def box(self, own):
        with own.create() as made:
            yield made

    def test_commands_files_and_sudo_work(self, own, box):
        assert os.stat(f"/proc/{own.process.pid}").st_uid == UID
        box.files.write("hello.py", "print('hello')")
        assert output(box, "python hello.py; stat -c %U hello.py; sudo id -u") == "hello\nuser\n0"
        script = "rm -r /etc/apt; mkdir /etc/apt; ls /etc/apt; head -c 3 /dev/urandom | wc -c"
        assert output(box, script, user="root") == "3"
        assert output(box, "script -qec tty /dev/null") == "/dev/pts/0"

    def test_the_user_is_out_of_a_sandboxs_reach(self, own, box):
        assert output(box, "cat /proc/self/uid_map").split() == ["0", "0", "65536"]
        status = output(box, "grep -E '^(Cap(Inh|Eff|Amb)|Seccomp):' /proc/1/status", user="root")
        assert status.split()[1::2] == ["0" * 16, "00000000a00405fb", "0" * 16, "2"]
        output(box, "touch /made", user="root")
        [made] = own.data_dir.glob("node/pods/*/disk/pod/root-*/upper/made")
        assert made.stat().st_uid == SUB_IDS
        for attempt in [
            f"test -e {own.data_dir}",
            "grep -q host-proc /proc/self/mountinfo",
            "grep -q 'launche[r]' /proc/[0-9]*/comm",
            "touch /dev/null",
            "unshare --user true",
            'test -n "$(ls /sys/fs/cgroup)"',
        ]:
            assert run(box, attempt, user="root").exit_code == 1, attempt

    def test_the_uplink_has_no_rights(self, own):
        children = read(f"/proc/{own.process.pid}/task/{own.process.pid}/children").split()
        [uplink] = [pid for pid in children if "uplink" in read(f"/proc/{pid}/comm")]
        fields = dict(line.split(":\t") for line in read(f"/proc/{uplink}/status").splitlines())
        assert (fields["Uid"].split()[0], int(fields["CapPrm"], 16)) == (str(SUB_IDS + 65535), 0)

    def test_it_reaches_public_hosts_alone(self, box, net):
        assert "greeter" in output(box, "curl -sS http://web.test/simple/")
        assert run(box, f"curl -sS http://{net.private}/simple/").exit_code == 7

    def test_what_is_not_enforced_is_said(self, own, box):
        assert "a sandbox's disk is not limited" in own.log
        assert "these limits are not enforced: cpu, memory, pids" in own.log
        assert unenforced(own, box) == ["cpu", "memory", "pids", "ephemeral-storage"]
        with pytest.raises(SandboxException, match=r"no cgroup that can freeze.*systemd-run"):
            box.pause()

    @pytest.mark.parametrize(
        ("spec", "named"),
        [
            (pod_spec(container(), shareProcessNamespace=True), "spec.shareProcessNamespace"),
            (pod_spec(container(), hostNetwork=True), "spec.hostNetwork"),
            (pod_spec(container(), runtimeClassName="runc"), "runtime runc"),
            (pod_spec(container(securityContext={"privileged": True})), "privileged"),
        ],
    )
    def test_what_needs_root_is_refused_by_name(self, own, name, spec, named):
        refusal = own.apply(core("Pod", name, spec=spec), check=False).stderr
        assert named in refusal and "needs a server run as root" in refusal

    def test_a_pods_containers_share_volumes_and_are_probed(self, own, name):
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        own.apply(core("PersistentVolumeClaim", name, spec=claim))
        volumes = [{"name": "a", "emptyDir": {}}]
        volumes += [{"name": "b", "persistentVolumeClaim": {"claimName": name}}]
        mounts = [mount("a", "/a"), mount("b", "/b")]
        first = container("first", "echo one >/a/f; stat -c %U /b >/b/f", volumeMounts=mounts)
        probe = {"exec": {"command": ["test", "-e", "/said"]}}
        script = "cat /a/f /b/f; touch /said; sleep infinity"
        main = container(script=script, volumeMounts=mounts, readinessProbe=probe)
        pod = Pod(own, main, initContainers=[first], volumes=volumes).wait_ready()
        assert wait_until(pod.log).split() == ["one", "root"]
        folder = pod.folder
        pod.delete()
        wait_until(lambda: not folder.exists(), "its files to go")

    def test_a_volume_is_mounted_into_a_running_sandbox(self, own):
        made = own.http("POST", "/volumes", json={"name": "v"}).json()
        volume = Volume(made["volumeID"], "v", made["token"])
        with own.create(volume_mounts={"/v": volume}) as box:
            assert output(box, "touch /v/f; stat -c %U /v /v/f").split() == ["root", "user"]

    def test_sandboxes_outlive_the_server_until_a_reset(self, own):
        box = own.create()
        box.commands.run("sleep infinity", background=True)
        own.kill()
        own.start()
        assert output(box, "pgrep -c sleep; curl -sSI http://web.test | grep -c ^HTTP") == "1\n1"
        assert output(own.create(), "echo new") == "new"
        assert own.stop() == 0
        refusal = sandbar("reset", "--data-dir", own.data_dir, check=False).stderr
        assert "was made without root" in refusal
        moved = own.user.sandbar("reset", "--data-dir", own.data_dir, sub_ids="900000000:65536")
        assert f'"{SUB_IDS} {SUB_IDS}", and now they begin at' in moved.stderr
        assert SUB_IDS in owners_of_processes()
        own.reset()
        wait_until(lambda: not owners_of_processes(), "the user's processes to end")


class TestWithDelegatedCgroups:
    @pytest.fixture(scope="class")
    @classmethod
    def own(cls, user, server):
        # The shared server has seen to it that the controllers reach these.
        parents = [cgroup.parent for cgroup in parent_cgroups(server)]
        with contextlib.ExitStack() as stack:
            cgroups = stack.enter_context(delegated(parents))
            yield stack.enter_context(serving(UsersServer(user, "--pool", "0", cgroups=cgroups)))

    def test_memory_is_limited(self, own):
        with own.create(template(own, resources={"limits": {"memory": "64Mi"}})) as box:
            assert run(box, "python3 -c 'b = bytes([1]) * (256 << 20)'").exit_code != 0
            assert output(box, "python3 -c 'b = bytes([1]) * (16 << 20); print(1)'") == "1"
            assert unenforced(own, box) == ["ephemeral-storage"]
        assert "are not enforced" not in own.log

    def test_a_pause_keeps_processes_or_files(self, own):
        with own.create() as box:
            box.commands.run("sleep infinity", background=True)
            assert box.pause()
            box.connect()
            assert output(box, "pgrep -c sleep") == "1"
            output(box, "touch own; sudo sh -c 'rm -r /etc/apt /etc/issue; mkdir /etc/apt'")
            assert box.pause(mode="filesystem")
            box.connect()
            left = "stat -c %U own; ls /etc/apt; ls /etc/issue; pgrep sleep; sudo id -u"
            assert output(box, left) == "user\n0"

    def test_the_doctor_agrees(self, own, user):
        found = report(user.sandbar("doctor", "-o", "json", cgroups=own.cgroups))
        warned = {check for check, one in found.items() if one["status"] != "ok"}
        assert warned == {"disk limit", "features"}
        assert str(own.data_dir) in found["data folder"]["found"]
        assert "trial" in found


@pytest.mark.parametrize(
    ("flags", "options", "cause"),
    [
        ([], {"sub_ids": "100000:1000"}, "/etc/subuid gives the user ordinary no range of 65536"),
        (["--allow", "hostPath"], {}, "--allow and --criu need a server run as root"),
        (["--runtime", "gvisor"], {}, "the runtime gvisor needs a server run as root"),
    ],
)
def test_a_start_that_cannot_work_writes_nothing(user, flags, options, cause):
    folder = user.home / "unmade"
    flags = ["--listen", "127.0.0.1:0", "--data-dir", folder, *flags]
    result = user.sandbar("serve", *flags, **options)
    assert (result.returncode, cause in result.stderr) == (1, True), result.stderr
    assert not folder.exists()


def test_the_doctor_names_what_a_user_lacks(user):
    found = report(user.sandbar("doctor", "-o", "json", sub_ids="", TUNNEL_MODE="600"))
    assert "usermod --add-subuids" in found["user"]["remedy"]
    assert "chmod 666 /dev/net/tun" in found["tunnel"]["remedy"]
    assert "systemd-run --user" in found["cgroups"]["remedy"]
    assert "trial" not in found
