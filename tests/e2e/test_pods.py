"""The node as a kubelet."""

import base64
import functools
import textwrap

import pytest
from e2b import SandboxException

from harness import output, run, wait_until
from pods import Pod, another, container, core, mount, pod_of, pod_spec, template

SCRATCH = [{"name": "scratch", "emptyDir": {}}]
IN_SCRATCH = {"volumeMounts": [mount("scratch", "/scratch")]}


@pytest.fixture
def pod(server):
    """Pod(), for pods that are deleted after the test."""
    made = []

    def make(*containers, **fields):
        made.append(Pod(server, *containers, **fields))
        return made[-1]

    yield make
    for one in made:
        server.cli("delete", "pod", one.name, check=False)


def lines(text):
    return textwrap.dedent(text).strip()


def test_a_running_pod_has_a_kubelets_status(pod):
    status = pod(container()).wait_ready().status
    assert status["phase"] == "Running"
    assert status["podIP"].startswith("10.231.")
    held = {one["type"] for one in status["conditions"] if one["status"] == "True"}
    assert held == {"PodScheduled", "Initialized", "ContainersReady", "Ready"}
    [main] = status["containerStatuses"]
    assert (main["ready"], main["started"], main["restartCount"]) == (True, True, 0)
    assert main["containerID"].startswith("sandbar://")
    assert main["imageID"].startswith("sha256:")


def test_a_plain_start_is_one_write(server, start_server):
    alone = another(server, start_server)
    before, after = (
        int(
            alone.get("pod", Pod(alone, container()).wait_ready().name)["metadata"][
                "resourceVersion"
            ]
        )
        for _ in range(2)
    )
    assert after - before == 2, "one to create it, and one for its status"


def test_exit_codes_and_output_are_kept(pod):
    failed = pod(container(script="echo out; echo err > /dev/stderr; exit 7"))
    assert failed.finish() == "Failed"
    assert failed.state("terminated")["exitCode"] == 7
    assert failed.log() == "out\nerr\n"
    wait_until(lambda: not (failed.folder / "disk.img").exists(), "its disk to go")
    folder = failed.folder
    failed.delete()
    wait_until(lambda: not folder.exists(), "its folder to go")


def test_what_cannot_start_says_why(server, pod, name):
    assert "Connection refused" in pod(container(image="localhost/absent")).failed_pull()

    ended = pod(container(command=["/no/such/program"])).state("terminated")
    assert (ended["reason"], ended["exitCode"]) == ("StartError", 128)
    assert "/no/such/program" in ended["message"]

    waiting = pod(container(securityContext={"runAsNonRoot": True})).state("waiting")
    assert waiting["reason"] == "CreateContainerError"
    assert "runAsNonRoot" in waiting["message"]

    late = pod(container(script="echo $A", envFrom=[{"configMapRef": {"name": name}}]))
    assert late.state("waiting")["reason"] == "CreateContainerConfigError"
    server.apply(core("ConfigMap", name, data={"A": "arrived"}))
    assert late.output() == "arrived"


def test_fields_that_cannot_be_honoured_are_refused(server, name):
    spec = pod_spec(container(), runtimeClassName="kata")
    refused = server.apply(core("Pod", name, spec=spec), check=False)
    assert refused.returncode != 0
    assert "runtimeClassName" in refused.stderr


def test_variables_and_files_come_from_their_sources(server, pod, name):
    server.apply(core("ConfigMap", name, data={"colour": "teal", "size": "9"}))
    server.apply(core("Secret", name, data={"word": base64.b64encode(b"hush").decode()}))
    script = """
        echo $0 $GREETING $POD $WORD $CM_size $HOME $PWD
        cat /config/colour /etc/word; stat -c ' %a' /etc/word
        touch /config/new 2> /dev/null || echo read-only
    """
    made = pod(
        container(
            script=script,
            args=["$(CM_colour)"],
            workingDir="/made/up",
            envFrom=[{"prefix": "CM_", "configMapRef": {"name": name}}],
            env=[
                {"name": "GREETING", "value": "$(CM_colour)-$$(CM_colour)"},
                {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
                {"name": "WORD", "valueFrom": {"secretKeyRef": {"name": name, "key": "word"}}},
            ],
            volumeMounts=[mount("config", "/config"), mount("secret", "/etc/word", subPath="word")],
        ),
        volumes=[
            {"name": "config", "configMap": {"name": name}},
            {"name": "secret", "secret": {"secretName": name, "defaultMode": 0o400}},
        ],
    )
    assert made.output() == lines(f"""
        teal teal-$(CM_colour) {made.name} hush 9 /root /made/up
        tealhush 400
        read-only
    """)


def test_security_context(pod):
    script = """
        id -u; id -G; stat -c %g /scratch
        grep -E 'CapBnd|NoNewPrivs' /proc/self/status | cut -f2
        touch /tmp/file 2>&1 | grep -o Read-only; touch /scratch/file
    """
    security = {
        "runAsGroup": 22,
        "readOnlyRootFilesystem": True,
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"], "add": ["NET_RAW"]},
    }
    made = pod(
        container(script=script, securityContext=security, **IN_SCRATCH),
        securityContext={"runAsUser": 4321, "fsGroup": 77},
        volumes=SCRATCH,
    )
    assert made.output().split("\n") == ["4321", "22 77", "77", f"{1 << 13:016x}", "1", "Read-only"]


def test_the_agent_runs_the_command_as_the_containers_user(server, create):
    made = template(
        server,
        command=["bash", "-c", "echo $(id -u) $PWD > /tmp/seen; sleep infinity"],
        workingDir="/srv",
        securityContext={"runAsUser": 1000},
    )
    sandbox = create(made)
    assert wait_until(lambda: run(sandbox, "cat /tmp/seen").stdout) == "1000 /srv\n"
    assert output(sandbox, "hostname") == pod_of(server, sandbox)["metadata"]["name"]


def test_commands_have_the_pods_groups(server, create):
    made = template(server, {"securityContext": {"fsGroup": 77, "supplementalGroups": [22]}})
    assert {"22", "77"} <= set(output(create(made), "id -G").split())


@pytest.mark.parametrize("source", [{}, {"medium": "Memory"}], ids=["disk", "memory"])
def test_containers_run_in_order_and_share_volumes_and_localhost(pod, source):
    step = functools.partial(container, **IN_SCRATCH)
    made = pod(
        step(script="curl -s localhost:8000/order; test ! -e /private"),
        initContainers=[
            step("first", "echo one >> /scratch/order; touch /private"),
            step(
                "sidecar",
                "cd /scratch; echo two >> order; exec python3 -m http.server -b 127.0.0.1",
                restartPolicy="Always",
                startupProbe={"tcpSocket": {"port": 8000}},
            ),
            step("last", "echo three >> /scratch/order"),
        ],
        volumes=[{"name": "scratch", "emptyDir": source}],
    )
    assert made.output() == "one\ntwo\nthree"
    assert "terminated" in made.container("sidecar")["state"]


def test_a_failed_init_container_fails_the_pod(pod):
    made = pod(container(script="echo ran"), initContainers=[container("first", "exit 3")])
    assert made.finish() == "Failed"
    assert made.state("terminated", "first")["exitCode"] == 3
    assert not made.condition("Initialized")
    assert made.log() == ""


def test_a_restart_has_a_fresh_root_and_the_same_volumes(pod):
    script = """
        test -e /mark && echo stale
        touch /mark; echo -n x >> /scratch/runs; test $(cat /scratch/runs) = xxx
    """
    made = pod(container(script=script, **IN_SCRATCH), volumes=SCRATCH, restartPolicy="OnFailure")
    assert made.output() == ""
    assert made.container()["restartCount"] == 2
    assert made.container()["lastState"]["terminated"]["exitCode"] == 1


def test_a_crash_loop_backs_off(pod):
    made = pod(container(script="exit 0"), restartPolicy="Always")
    assert made.state("waiting")["reason"] == "CrashLoopBackOff"
    assert made.status["phase"] == "Running"


def test_readiness_follows_its_probe_both_ways(server, create):
    probe = {"httpGet": {"port": "web", "path": "/up"}, "periodSeconds": 1, "failureThreshold": 1}
    made = template(
        server,
        command=["bash", "-c", "cd /tmp; touch up; chmod 777 .; exec python3 -m http.server"],
        ports=[{"name": "web", "containerPort": 8000}],
        readinessProbe=probe,
    )
    sandbox = create(made)

    def ready():
        return pod_of(server, sandbox)["status"]["containerStatuses"][0]["ready"]

    assert ready()
    output(sandbox, "(mv /tmp/up /tmp/down; sleep 3; mv /tmp/down /tmp/up) > /dev/null 2>&1 &")
    wait_until(lambda: not ready(), "the probe to fail")
    wait_until(ready, "the probe to pass again")


@pytest.mark.parametrize("kind", ["livenessProbe", "startupProbe"])
@pytest.mark.parametrize(
    ("script", "said"), [("echo unwell; false", "unwell"), ("sleep 100", "no answer")]
)
def test_a_failing_probe_ends_the_container(pod, kind, script, said):
    probe = {"exec": {"command": ["sh", "-c", script]}, "failureThreshold": 1}
    ended = pod(container(**{kind: probe})).state("terminated")
    assert ended["exitCode"] == 137
    assert f"{kind} failed" in ended["message"]
    assert said in ended["message"]


def test_a_hook_is_confined_as_its_container_is(pod):
    facts = "(cd /proc/self; grep -E '^(Uid|Cap|Sec)' status; cat cgroup; readlink ns/*; echo $A)"
    made = pod(
        container(
            script=f"until test -e /tmp/hook; do sleep 0.05; done; {facts} | diff - /tmp/hook",
            env=[{"name": "A", "value": "b"}],
            securityContext={"runAsUser": 1000},
            lifecycle={
                "postStart": {
                    "exec": {"command": ["sh", "-c", f"{facts} > /tmp/a; mv /tmp/a /tmp/hook"]}
                }
            },
        )
    )
    assert made.output() == ""


def test_a_failing_post_start_hook_ends_the_container(pod):
    made = pod(container(lifecycle={"postStart": {"exec": {"command": ["false"]}}}))
    assert "postStart failed" in made.state("terminated")["message"]


def claim(server, name):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    server.apply(core("PersistentVolumeClaim", name, spec=spec))
    wait_until(lambda: server.status("pvc", name).get("phase") == "Bound", "the claim to be bound")
    folder = server.data_dir / "volumes" / server.get("pvc", name)["metadata"]["uid"]
    return folder, [{"name": "scratch", "persistentVolumeClaim": {"claimName": name}}]


def test_deletion_runs_the_hook_then_terminates_then_kills(server, pod, name):
    folder, volumes = claim(server, name)

    def stubborn(name, then):
        idle = "while :; do sleep 0.05; done"
        script = f"trap 'echo {name} >> /scratch/order; {then}' TERM; touch /up; {idle}"
        probe = {"exec": {"command": ["test", "-e", "/up"]}}
        return container(name, script, startupProbe=probe, **IN_SCRATCH)

    hook = {"preStop": {"exec": {"command": ["sh", "-c", "echo hook >> /scratch/order"]}}}
    made = pod(
        stubborn("main", "exit") | {"lifecycle": hook},
        initContainers=[stubborn("sidecar", ":") | {"restartPolicy": "Always"}],
        volumes=volumes,
        terminationGracePeriodSeconds=2,
    )
    made.wait_ready().delete()
    assert (folder / "order").read_text() == "hook\nmain\nsidecar\n"


def test_a_claim_outlives_its_pods_and_keeps_owners(server, pod, name):
    folder, volumes = claim(server, name)
    writer = container(
        script="echo kept > /data/file; chown 1000:33 /data/file",
        volumeMounts=[mount("scratch", "/data", subPath="a/b")],
    )
    first = pod(writer, volumes=volumes)
    first.output()
    first.delete()
    assert (folder / "a/b/file").stat().st_uid == 1000

    reader = container(
        script="stat -c %u:%g /data/a/b/file; rm /data/a/b/file 2> /dev/null; cat /data/a/b/file",
        volumeMounts=[mount("scratch", "/data", readOnly=True)],
    )
    second = pod(reader, volumes=volumes)
    assert second.output() == "1000:33\nkept"

    server.http("DELETE", f"/sandbar/v1/objects/pvc/default/{name}").raise_for_status()
    assert folder.exists(), "a pod still names it"
    second.delete()
    wait_until(lambda: server.get("pvc", name) is None, "the claim to go")
    assert not folder.exists()


def test_fs_group_reaches_all_of_a_claim_and_follows_no_link(server, pod, name):
    _, volumes = claim(server, name)
    mounts = [mount("scratch", "/v")]
    script = "mkdir /v/d; touch /v/d/f; ln -s /etc/passwd /v/link"
    pod(container(script=script, volumeMounts=mounts), volumes=volumes).output()
    script = "echo more >> /v/d/f; touch /v/d/new; stat -c %g /v/d/f /v/d/new /etc/passwd"
    second = pod(
        container(script=script, volumeMounts=mounts),
        volumes=volumes,
        securityContext={"runAsUser": 1000, "fsGroup": 2000},
    )
    assert second.output().split() == ["2000", "2000", "0"]


def test_a_volume_may_be_mounted_inside_a_config_map(server, pod, name):
    server.apply(core("ConfigMap", name, data={"key": "text"}))
    main = container(
        script="cat /c/key /c/d/key; ! touch /c/x 2> /dev/null && ! touch /c/d/x 2> /dev/null",
        volumeMounts=[mount("config", "/c"), mount("config", "/c/d")],
    )
    assert (
        pod(main, volumes=[{"name": "config", "configMap": {"name": name}}]).output() == "text" * 2
    )


def test_a_sandbox_that_cannot_work_says_why(server, create):
    with pytest.raises(SandboxException, match='run "nosuch": No such file'):
        create(template(server, command=["nosuch"]))
    with pytest.raises(AssertionError, match="runs the agent, which needs the capabilities"):
        template(server, securityContext={"capabilities": {"drop": ["ALL"]}})


def test_commands_can_write_in_a_working_folder_that_was_made(server, create):
    assert output(create(template(server, workingDir="/app")), "touch x; ls $PWD/x") == "/app/x"


def test_a_file_of_the_users_in_tmp_can_be_overwritten(sandbox):
    # It takes `make test-vm` to have fs.protected_regular set, where this machine has not.
    for text in ["first", "second"]:
        sandbox.files.write("/tmp/x", text)
    assert sandbox.files.read("/tmp/x") == "second"


def test_a_log_is_bounded(pod):
    made = pod(container(script="yes | head -c 9M; echo last"))
    assert made.output().endswith("last")
    assert sum(path.stat().st_size for path in made.folder.glob("main.log*")) < 6 << 20
