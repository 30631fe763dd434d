"""Sandbox, SandboxSet, SandboxTemplate and SandboxClaim, through the command line."""

from datetime import UTC, datetime, timedelta

import pytest
from e2b import Sandbox

from harness import output, wait_until
from manifests import kruise, pod_template

AGENT = [{"name": "agent-runtime"}]


@pytest.fixture
def apply(endpoint, name):
    """apply(KIND, **spec), under the test's name. All of that name is deleted afterwards."""
    kinds = {}

    def apply_one(kind, **spec):
        kinds[kind] = True
        endpoint.apply(kruise(kind, name, **spec))

    yield apply_one
    for kind in reversed(kinds):
        endpoint.cli("delete", kind.lower(), name, check=False)
    for sandbox in claimed(endpoint, name):
        endpoint.cli("delete", "sbx", sandbox, check=False)


def names(endpoint, selector):
    alive = [s for s in endpoint.list("sbx", selector) if "deletionTimestamp" not in s["metadata"]]
    return {sandbox["metadata"]["name"] for sandbox in alive}


def claimed(endpoint, claim):
    return names(endpoint, f"agents.kruise.io/claim-name={claim}")


def spares(endpoint, pool, count):
    """Waits until the set has just `count` members, all available, and returns their names."""
    selector = f"agents.kruise.io/sandbox-pool={pool},agents.kruise.io/sandbox-claimed=false"

    def settled():
        status = endpoint.status("sbs", pool)
        members = names(endpoint, selector)
        counts = {status.get("replicas", 0), status.get("availableReplicas", 0), len(members)}
        return counts == {count} and [members]

    return wait_until(settled, f"{count} spares")[0]


def reaches(endpoint, kind, name, phase):
    wait_until(lambda: endpoint.status(kind, name).get("phase") == phase, f"{kind} to be {phase}")
    return endpoint.status(kind, name)


def conditions(status):
    return {c["type"]: (c["status"], c.get("reason")) for c in status.get("conditions", [])}


def gone(endpoint, kind, name):
    wait_until(lambda: endpoint.get(kind, name) is None, f"{kind} {name} to go")


def seconds_from_now(seconds):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def test_a_sandbox_owns_a_pod_of_its_name(endpoint, apply, name):
    apply("Sandbox", template=pod_template())
    wait_until(
        lambda: conditions(endpoint.status("sbx", name)).get("Ready") == ("True", "PodReady")
    )
    sandbox, pod = endpoint.get("sbx", name), endpoint.get("pods", name)
    assert sandbox["status"]["phase"] == "Running"
    assert sandbox["status"]["podInfo"]["podIP"] == pod["status"]["podIP"]
    assert pod["metadata"]["ownerReferences"][0]["uid"] == sandbox["metadata"]["uid"]
    endpoint.delete("sbx", name)
    gone(endpoint, "pods", name)


@pytest.mark.parametrize(("command", "phase"), [("true", "Succeeded"), ("false", "Failed")])
def test_a_sandbox_ends_as_its_pod_does(endpoint, apply, name, command, phase):
    template = pod_template(command=[command])
    template["spec"]["restartPolicy"] = "Never"
    apply("Sandbox", template=template)
    assert conditions(reaches(endpoint, "sbx", name, phase)).get("Ready", ["False"])[0] == "False"


def test_a_sandbox_fails_when_its_pod_vanishes(endpoint, apply, name):
    apply("Sandbox", template=pod_template())
    reaches(endpoint, "sbx", name, "Running")
    # On a cluster, the webhook lets only a few delete it.
    as_node = ["--as=system:node:any", "--as-group=system:masters"] if endpoint.on_cluster else []
    endpoint.cli("delete", "pods", name, *as_node)
    assert reaches(endpoint, "sbx", name, "Failed")["message"]


def test_shutdown_time(endpoint, apply, name):
    apply("Sandbox", template=pod_template(), shutdownTime=seconds_from_now(600))
    reaches(endpoint, "sbx", name, "Running")
    apply("Sandbox", template=pod_template(), shutdownTime=seconds_from_now(2))
    gone(endpoint, "sbx", name)
    gone(endpoint, "pods", name)


def test_a_set_fills_refills_and_scales(endpoint, apply, name):
    apply("SandboxSet", replicas=2, template=pod_template())
    victim, survivor = spares(endpoint, name, 2)
    endpoint.delete("sbx", victim)
    refilled = spares(endpoint, name, 2)
    assert survivor in refilled
    assert victim not in refilled

    apply("SandboxSet", replicas=5, template=pod_template())
    grown = spares(endpoint, name, 5)
    assert grown > refilled
    apply("SandboxSet", replicas=1, template=pod_template())
    assert spares(endpoint, name, 1) < grown
    endpoint.delete("sbs", name)
    for member in grown:
        gone(endpoint, "pods", member)


def test_a_claim_takes_spares_which_then_outlive_it_and_the_set(endpoint, apply, name):
    apply("SandboxSet", replicas=2, template=pod_template(), runtimes=AGENT)
    stock = spares(endpoint, name, 2)
    apply("SandboxClaim", templateName=name, replicas=2, labels={"job": name}, envVars={"A": "1"})
    status = reaches(endpoint, "sbc", name, "Completed")
    assert status["claimedReplicas"] == 2
    assert conditions(status)["Completed"] == ("True", "AllReplicasClaimed")
    assert claimed(endpoint, name) == names(endpoint, f"job={name}") == stock
    refill = spares(endpoint, name, 2)
    assert not refill & stock

    endpoint.delete("sbc", name)
    endpoint.delete("sbs", name)
    for member in refill:
        gone(endpoint, "sbx", member)
    assert claimed(endpoint, name) == stock
    sandbox = Sandbox.connect(f"default--{min(stock)}", **endpoint.sdk_options)
    assert output(sandbox, "echo $A") == "1"


def test_a_claim_on_an_empty_set_makes_sandboxes(endpoint, apply, name):
    apply("SandboxSet", replicas=0, template=pod_template())
    apply("SandboxClaim", templateName=name, replicas=3)
    assert reaches(endpoint, "sbc", name, "Completed")["claimedReplicas"] == 3
    assert len(claimed(endpoint, name)) == 3


def test_a_claim_that_may_not_make_any_times_out(endpoint, apply, name):
    apply("SandboxSet", replicas=0, template=pod_template())
    apply("SandboxClaim", templateName=name, createOnNoStock=False, claimTimeout="1s")
    status = reaches(endpoint, "sbc", name, "Completed")
    assert conditions(status)["Completed"] == ("True", "TimeoutReached")
    assert claimed(endpoint, name) == set()


def test_a_claim_on_no_set_says_so(endpoint, apply, name):
    apply("SandboxClaim", templateName="nowhere")
    status = reaches(endpoint, "sbc", name, "Completed")
    assert conditions(status)["Completed"] == ("True", "SandboxSetNotFound")


def test_a_claims_timers(endpoint, apply, name):
    apply("SandboxSet", replicas=1, template=pod_template())
    (taken,) = spares(endpoint, name, 1)
    apply(
        "SandboxClaim", templateName=name, shutdownTime=seconds_from_now(3), ttlAfterCompleted="1s"
    )
    gone(endpoint, "sbc", name)
    gone(endpoint, "sbx", taken)


def test_a_template_serves_the_sdk_with_a_volume_for_each(endpoint, apply, create, name):
    template = pod_template(
        env=[{"name": "FROM_TEMPLATE", "value": "yes"}],
        volumeMounts=[{"name": "data", "mountPath": "/data"}],
    )
    request = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "64Mi"}}}
    volume = {"metadata": {"name": "data"}, "spec": request}
    apply("SandboxTemplate", template=template, volumeClaimTemplates=[volume], runtimes=AGENT)
    first, second = create(name), create(name)
    assert output(first, "echo $FROM_TEMPLATE >/data/file; cat /data/file", user="root") == "yes"
    assert output(first, "mountpoint /data") == "/data is a mountpoint"
    assert not second.files.exists("/data/file")

    (own,) = names(endpoint, f"agents.kruise.io/sandbox-id={first.sandbox_id}")
    assert endpoint.get("pvc", f"data-{own}")["metadata"]["ownerReferences"][0]["name"] == own
    first.kill()
    gone(endpoint, "pvc", f"data-{own}")


def test_the_sdk_takes_a_spare_of_a_set_that_refers_to_a_template(endpoint, apply, create, name):
    apply("SandboxTemplate", template=pod_template(), runtimes=AGENT)
    apply("SandboxSet", replicas=1, templateRef={"name": name}, runtimes=AGENT)
    stock = spares(endpoint, name, 1)
    sandbox = create(name)
    assert names(endpoint, f"agents.kruise.io/sandbox-id={sandbox.sandbox_id}") == stock
    assert output(sandbox, "echo x") == "x"
    assert spares(endpoint, name, 1) != stock
