"""Pool rollouts, SandboxUpdateOps, changes in place and recycling, on both stores."""

import json

import pytest
from e2b import Sandbox

from harness import BUSYBOX_IMAGE, REPO, build_image, is_ready, output, wait_until
from manifests import kruise, tiny_pod_template
from volumes import RUNTIMES, shared_volume

NEXT_IMAGE = "localhost/busybox:next"
ABSENT_IMAGE = "localhost/absent:1"
ARCHIVE = "/mnt/shared/backup-$(hostname).tar.gz"
BACKUP = f"tar czf {ARCHIVE} -C /home/user/workspace ."
RESTORE = f"mkdir -p /home/user/workspace; tar xzf {ARCHIVE} -C /home/user/workspace"
DIGESTS = "cd /home/user/workspace; find . -type f | sort | xargs sha256sum; stat -c '%n %a %u' *"
CPU_QUOTA = "cd /sys/fs/cgroup; cat cpu.max cpu/cpu.cfs_quota_us 2>/dev/null | cut -d' ' -f1"


def hook(script, **more):
    return {"exec": {"command": ["/bin/bash", "-c", script]}, **more}


def image_patch(image):
    return {"spec": {"containers": [{"name": "main", "image": image}]}}


def condition(status, kind):
    return next((one for one in status.get("conditions", []) if one["type"] == kind), {})


class Fleet:
    """A set, and what is claimed from it, all under the test's name."""

    def __init__(self, endpoint, name):
        self.endpoint, self.name = endpoint, name
        self.selector = f"agents.kruise.io/sandbox-template={name}"
        self.operations = []

    def pool(self, replicas, template=None, **spec):
        spec |= {"template": template or tiny_pod_template(), "runtimes": RUNTIMES}
        self.endpoint.apply(kruise("SandboxSet", self.name, replicas=replicas, **spec))

    def full(self, count):
        def status():
            now = self.endpoint.get("sbs", self.name)
            seen = now.get("status", {})
            counts = {seen.get("replicas"), seen.get("updatedAvailableReplicas")}
            return (
                seen.get("observedGeneration") == now["metadata"]["generation"]
                and counts == {count}
                and seen
            )

        return wait_until(status, f"{count} current members", 60)

    def claim(self, **spec):
        self.endpoint.apply(kruise("SandboxClaim", self.name, templateName=self.name, **spec))

    def claimed(self):
        wait_until(
            lambda: self.endpoint.status("sbc", self.name).get("phase") == "Completed",
            "the claim",
            60,
        )
        own = self.endpoint.list("sbx", f"agents.kruise.io/claim-name={self.name}")
        return sorted(one["metadata"]["name"] for one in own)

    def connect(self, sandbox):
        return Sandbox.connect(f"default--{sandbox}", **self.endpoint.sdk_options)

    def in_use(self, count=1):
        """Sandboxes with a shared volume and a workspace of their own each, by name."""
        shared_volume(self.endpoint, self.name)
        self.pool(0)
        mount = {"pvName": self.name, "mountPath": "/mnt/shared"}
        self.claim(replicas=count, envVars={"JOB": "kept"}, dynamicVolumesMount=[mount])
        sandboxes = {one: self.connect(one) for one in self.claimed()}
        assert len(sandboxes) == count, self.endpoint.status("sbc", self.name)
        for sandbox in sandboxes.values():
            fill = "mkdir -p workspace/deep; head -c 300000 /dev/urandom >workspace/deep/data"
            output(sandbox, f"{fill}; hostname >workspace/name; chmod 600 workspace/name")
        return sandboxes

    def operation(self, check=True, **spec):
        self.operations.append(f"{self.name}-{len(self.operations)}")
        selector = {"matchLabels": dict([self.selector.split("=")])}
        manifest = kruise("SandboxUpdateOps", self.operations[-1], selector=selector, **spec)
        return self.endpoint.apply(manifest, check=check)

    def outcome(self):
        def over():
            status = self.endpoint.status("suo", self.operations[-1])
            return status.get("phase") in ("Completed", "Failed") and status

        return wait_until(over, "the operation's end", 90)

    def upgrade(self, **spec):
        """Deletes the last operation, as the recipes do, and runs another to its end."""
        if self.operations:
            self.endpoint.delete("suo", self.operations[-1])
        self.operation(**spec)
        return self.outcome()

    def stage(self, sandbox):
        return condition(self.endpoint.status("sbx", sandbox), "Upgrading")

    def pod(self, sandbox):
        return self.endpoint.get("pod", sandbox)

    def close(self):
        for operation in self.operations:
            self.endpoint.cli("delete", "suo", operation, check=False)
        for kind in ["sbc", "sbs", "pvc"]:
            self.endpoint.cli("delete", kind, self.name, check=False)
        self.endpoint.cli("delete", "sbx", "-l", self.selector, check=False)


@pytest.fixture(scope="session")
def next_image(endpoint, tmp_path_factory):
    endpoint.load_image(NEXT_IMAGE, build_image("busybox", tmp_path_factory.mktemp("next")))


@pytest.fixture
def fleet(endpoint, name, next_image, mounter):
    fleet = Fleet(endpoint, name)
    yield fleet
    fleet.close()


def test_a_broken_rollout_stalls_within_its_budget_and_a_good_one_ends(fleet, endpoint, create):
    fleet.pool(3, updateStrategy={"maxUnavailable": 1})
    first = fleet.full(3)["updateRevision"]
    fleet.pool(3, tiny_pod_template(image=ABSENT_IMAGE), updateStrategy={"maxUnavailable": 1})
    wait_until(lambda: ABSENT_IMAGE in json.dumps(endpoint.status("sbs", fleet.name)), "the cause")
    assert endpoint.status("sbs", fleet.name)["availableReplicas"] == 2
    assert output(create(fleet.name), "echo served") == "served"

    fleet.pool(3, tiny_pod_template(image=NEXT_IMAGE), updateStrategy={"maxUnavailable": "100%"})
    status = fleet.full(3)
    assert status["updateRevision"] != first
    assert "conditions" not in status
    earlier = endpoint.get("sbt", f"{fleet.name}-{first}")
    assert earlier["spec"]["template"]["spec"]["containers"][0]["image"] == BUSYBOX_IMAGE


def test_workspaces_are_backed_up_and_restored_byte_for_byte(fleet, endpoint):
    sandboxes = fleet.in_use(2)
    facts = f"{DIGESTS}; hostname; echo $JOB $E2B_SANDBOX_ID"
    before = {
        name: (output(one, facts), fleet.pod(name)["metadata"]["uid"])
        for name, one in sandboxes.items()
    }
    hooks = {"preUpgrade": hook(BACKUP), "postUpgrade": hook(f"{RESTORE}; rm {ARCHIVE}")}
    fleet.operation(patch=image_patch(NEXT_IMAGE), lifecycle=hooks, paused=True)
    [operation] = fleet.operations
    wait_until(lambda: endpoint.status("suo", operation).get("replicas") == 2, "its survey")
    assert all(not fleet.stage(name) for name in sandboxes)
    second = fleet.operation(check=False, patch=image_patch(BUSYBOX_IMAGE))
    refusal = second.stderr if second.returncode else json.dumps(fleet.outcome())
    assert "is still active" in refusal

    fleet.operations = []
    fleet.operation(patch=image_patch(NEXT_IMAGE), lifecycle=hooks)
    status = fleet.outcome()
    assert (status["phase"], status["replicas"], status["updatedReplicas"]) == ("Completed", 2, 2)
    for name, sandbox in sandboxes.items():
        # The same object of the SDK, and so the same id and token.
        assert output(sandbox, facts) == before[name][0]
        assert fleet.pod(name)["metadata"]["uid"] != before[name][1]
        assert fleet.pod(name)["spec"]["containers"][0]["image"] == NEXT_IMAGE
        assert fleet.stage(name)["reason"] == "Succeeded"
        assert "upgradePolicy" not in endpoint.get("sbx", name)["spec"]


def test_the_manuals_example(fleet, server):
    [sandbox] = fleet.in_use().values()
    work = output(sandbox, DIGESTS)
    example = (REPO / "examples/upgrades/next-image.yaml").read_text()
    ours = {"example/web:v2": NEXT_IMAGE, ": web": f": {fleet.name}", "name: sandbox": "name: main"}
    for theirs, own in ours.items():
        example = example.replace(theirs, own)
    server.apply(example)
    fleet.operations.append("next-image")
    assert fleet.outcome()["updatedReplicas"] == 1
    assert output(sandbox, DIGESTS) == work


def test_each_failure_has_its_recovery(fleet, endpoint):
    [(name, sandbox)] = fleet.in_use().items()
    work, pod = output(sandbox, DIGESTS), fleet.pod(name)["metadata"]["uid"]

    def fails(reason, cause, **spec):
        status = fleet.upgrade(**spec)
        assert (status["phase"], status["failedReplicas"]) == ("Failed", 1)
        assert fleet.stage(name)["reason"] == reason
        assert cause in fleet.stage(name)["message"]
        assert cause in condition(status, "Failed")["message"]

    broken = {"preUpgrade": hook("echo no room >&2; exit 3")}
    fails(
        "PreUpgradeFailed",
        'exit code 3, with the output "no room"',
        patch=image_patch(ABSENT_IMAGE),
        lifecycle=broken,
    )
    # The backup is still owed, so an operation that only restores does not remove the pod.
    fails("PreUpgradeFailed", "exit code 3", lifecycle={"postUpgrade": hook(RESTORE)})
    assert fleet.pod(name)["metadata"]["uid"] == pod
    assert output(sandbox, DIGESTS) == work

    hooks = {"preUpgrade": hook(BACKUP), "postUpgrade": hook(RESTORE)}
    fails("UpgradePodFailed", ABSENT_IMAGE, patch=image_patch(ABSENT_IMAGE), lifecycle=hooks)

    # The rollback. A second backup, of the empty pod, would lose the work.
    hooks["postUpgrade"] = hook("sleep 30", timeoutSeconds=1)
    fails(
        "PostUpgradeFailed", "killed after 1 s", patch=image_patch(BUSYBOX_IMAGE), lifecycle=hooks
    )
    held = endpoint.http(
        "GET", "/health", {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": "49983"}
    )
    assert (held.status_code, held.json()["message"]) == (503, "The sandbox is being upgraded")

    assert fleet.upgrade(lifecycle={"postUpgrade": hook(RESTORE)})["phase"] == "Completed"
    assert output(sandbox, DIGESTS) == work
    endpoint.delete("suo", fleet.operations[-1])
    labels = lambda: endpoint.get("sbx", name)["metadata"]["labels"]  # noqa: E731
    wait_until(lambda: not any("/up" in label for label in labels()), "its labels to go")


def test_an_operation_that_cannot_work_touches_nothing(fleet, endpoint):
    template = tiny_pod_template()
    template["metadata"] = {"annotations": {"sandbar.dev/agent": ""}}
    endpoint.apply(kruise("SandboxSet", fleet.name, replicas=0, template=template))
    fleet.claim()
    [name] = fleet.claimed()
    generation = endpoint.get("sbx", name)["metadata"]["generation"]
    for spec, cause in [
        ({"patch": {"spec": {"containers": [{"image": NEXT_IMAGE}]}}}, "spec.patch"),
        ({"patch": {"spec": {"containers": [{"name": "typo", "args": []}]}}}, "image is required"),
        ({"patch": image_patch(NEXT_IMAGE), "lifecycle": {"preUpgrade": hook("true")}}, "no agent"),
    ]:
        refusal = condition(fleet.upgrade(**spec), "Failed")
        assert refusal["reason"] == "Refused"
        assert cause in refusal["message"]
    assert endpoint.get("sbx", name)["metadata"]["generation"] == generation


def test_a_member_changes_in_place_at_its_claim_and_afterwards(fleet, endpoint):
    fleet.pool(1, tiny_pod_template(resources={"limits": {"cpu": "200m", "memory": "64Mi"}}))
    fleet.full(1)
    [member] = endpoint.list("sbx", fleet.selector)
    change = {"image": NEXT_IMAGE, "resources": {"limits": {"cpu": "300m"}}}
    fleet.claim(inplaceUpdate=change, envVars={"JOB": "kept"})
    [name] = fleet.claimed()
    sandbox = fleet.connect(name)
    assert output(sandbox, f"echo $JOB; {CPU_QUOTA}").split() == ["kept", "30000"]
    assert fleet.pod(name)["status"]["containerStatuses"][0]["restartCount"] == 1

    def edit(reason, **container):
        stored = endpoint.get("sbx", name)
        stored["spec"]["template"]["spec"]["containers"][0] |= container
        endpoint.apply(kruise("Sandbox", name, **stored["spec"]))

        def reached():
            status = endpoint.status("sbx", name)
            seen = status["observedGeneration"] > stored["metadata"]["generation"]
            return seen and condition(status, "InplaceUpdate")["reason"] == reason and status

        return wait_until(reached, reason, 60)

    output(sandbox, "touch /tmp/mark")
    edit("Succeeded", resources={"limits": {"cpu": "400m", "memory": "96Mi"}})
    assert output(sandbox, f"ls /tmp/mark; {CPU_QUOTA}").split() == ["/tmp/mark", "40000"]
    assert ABSENT_IMAGE in edit("Failed", image=ABSENT_IMAGE)["message"]
    edit("Succeeded", image=BUSYBOX_IMAGE)
    assert output(sandbox, "echo $JOB") == "kept"
    assert fleet.pod(name)["metadata"]["uid"] == member["status"]["podInfo"]["podUID"]


def test_a_failed_change_shows_on_the_claim(fleet, endpoint):
    fleet.pool(1)
    fleet.full(1)
    fleet.claim(inplaceUpdate={"image": ABSENT_IMAGE}, createOnNoStock=False)
    wait_until(
        lambda: ABSENT_IMAGE in endpoint.status("sbc", fleet.name).get("message", ""), "the cause"
    )


def test_a_recycled_sandbox_keeps_nothing_of_its_owner(fleet, endpoint):
    template = tiny_pod_template()
    template["metadata"] = {"annotations": {"agents.kruise.io/cleanup-enabled": "true"}}
    fleet.pool(1, template)
    fleet.full(1)
    first = endpoint.create(fleet.name, envs={"SECRET": "1"}, metadata={"owner": "first"})
    output(first, "touch /tmp/left; sleep 12345 >/dev/null 2>&1 &")
    [used] = endpoint.list("sbx", f"agents.kruise.io/sandbox-id={first.sandbox_id}")
    name = used["metadata"]["name"]
    secret = fleet.pod(name)["spec"]["containers"][0]["env"]

    def has_a_spare():  # The set's status may still count the one that was just claimed.
        spares = endpoint.list("sbx", f"{fleet.selector},agents.kruise.io/sandbox-claimed=false")
        return any(is_ready(one.get("status", {})) for one in spares)

    wait_until(has_a_spare, "the refill", 60)
    assert first.kill()
    assert not first.kill()

    # It joins a full pool, which then sheds the member that has waited longest.
    wait_until(lambda: endpoint.status("sbx", name).get("recycledCount") == 1, "its recycling", 60)
    wait_until(lambda: len(endpoint.list("sbx", fleet.selector)) == 1, "the surplus to go")
    assert "first" not in json.dumps(endpoint.get("sbx", name)["metadata"]["annotations"])
    assert fleet.pod(name)["spec"]["containers"][0]["env"] != secret
    second = endpoint.create(fleet.name)
    assert (
        endpoint.get("sbx", name)["metadata"]["labels"]["agents.kruise.io/sandbox-id"]
        == second.sandbox_id
    )
    assert output(second, "ls /tmp; echo $SECRET; ps | grep '[s]leep 12345' || true") == ""
    assert second._envd_access_token != first._envd_access_token
    assert not first.is_running()


def test_an_upgrade_resumes_after_a_crash_and_rollout_status_tells_of_it(
    start_server, name, tmp_path
):
    server = start_server("--pool", "0")
    server.load_image(BUSYBOX_IMAGE, build_image("busybox", tmp_path))
    fleet = Fleet(server, name)
    [(box, sandbox)] = fleet.in_use().items()
    work = output(sandbox, DIGESTS)
    # Each hook hangs the first time, and the second run must end the first.
    once = "[ -e /tmp/{0} ] || {{ touch /tmp/{0}; exec sleep 54321; }}; "
    once += "! ps | grep -q '[s]leep 54321$' && "
    hooks = {
        "preUpgrade": hook(once.format("a") + BACKUP),
        "postUpgrade": hook(once.format("b") + RESTORE),
    }
    fleet.operation(
        patch={"spec": {"containers": [{"name": "main", "env": [{"name": "V", "value": "2"}]}]}},
        lifecycle=hooks,
    )
    for stage in ["PreUpgrade", "PostUpgrade"]:
        wait_until(lambda stage=stage: fleet.stage(box).get("reason") == stage, stage)
        waiting = server.cli("rollout", "status", f"suo/{name}-0", "--timeout=300ms", check=False)
        assert (waiting.returncode, waiting.stdout) == (
            1,
            "Updating: 0 of 1 updated, 1 updating, 0 failed\n",
        )
        server.kill()
        server.start()
    assert server.cli("rollout", "status", "suo", f"{name}-0").stdout.endswith(
        "Completed: 1 of 1 updated, 0 updating, 0 failed\n"
    )
    assert output(sandbox, f"{DIGESTS}; echo $V") == f"{work}\n2"

    fleet.operation(patch=image_patch(ABSENT_IMAGE))
    failed = server.cli("rollout", "status", f"suo/{name}-1", check=False)
    assert failed.returncode == 1
    assert f"  {box}: UpgradePodFailed: " in failed.stdout
    fleet.pool(2)
    assert server.cli("rollout", "status", f"sbs/{name}").stdout.endswith(
        "2 of 2 ready, 0 old left\n"
    )
