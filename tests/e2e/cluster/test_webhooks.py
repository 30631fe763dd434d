"""The admission webhooks, as the API server calls them."""

import base64
import json
import time

import pytest

from cluster_harness import SYSTEM_NAMESPACE
from harness import wait_until
from kube_api import ApiError
from manifests import kruise, tiny_pod_template


def try_out(cluster, manifest):
    flags = ["--dry-run=server", "-o", "json", "-f", "-"]
    return cluster.kubectl("create", *flags, stdin=json.dumps(manifest), check=False)


def evict(cluster, pod):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    cluster.api.request("POST", cluster.api.path("pod", pod) + "/eviction", eviction)


def test_a_set_gets_its_defaults_and_a_warning(charts, cluster, name):
    template = tiny_pod_template(Tty=True)
    result = try_out(cluster, kruise("SandboxSet", name, replicas=0, template=template))
    spec = json.loads(result.stdout)["spec"]
    assert spec["updateStrategy"] == {"maxUnavailable": "20%"}
    assert spec["template"]["spec"]["automountServiceAccountToken"] is False
    assert 'unknown field "spec.template.spec.containers[0].Tty"' in result.stderr


@pytest.mark.parametrize(
    ("kind", "spec", "cause"),
    [
        ("SandboxSet", {"replicas": -1, "template": tiny_pod_template()}, "spec.replicas"),
        ("SandboxTemplate", {"template": {"spec": {"containers": []}}}, "at least one"),
        ("SandboxClaim", {"templateName": "base", "claimTimeout": "soon"}, "spec.claimTimeout"),
        ("Sandbox", {"template": {"spec": {"containers": []}}}, "at least one"),
        ("SandboxUpdateOps", {"selector": {}}, "spec.selector: it is empty"),
        ("Checkpoint", {"sandboxName": "any", "ttlAfterFinished": "soon"}, "spec.ttlAfterFinished"),
    ],
)
def test_what_is_wrong_is_named(charts, cluster, name, kind, spec, cause):
    result = try_out(cluster, kruise(kind, name, **spec))
    assert result.returncode != 0
    assert cause in result.stderr


def test_a_claimed_pod_is_guarded_and_an_idle_one_drains(charts, cluster, name):
    charts.apply(kruise("SandboxSet", name, replicas=1, template=tiny_pod_template()))
    charts.apply(kruise("Sandbox", name, template=tiny_pod_template()))
    wait_until(lambda: charts.status("sbs", name).get("availableReplicas"), "a member")
    wait_until(lambda: charts.status("sbx", name).get("phase") == "Running", "the sandbox")

    assert "which is in use" in cluster.kubectl("delete", "pod", name, check=False).stderr
    with pytest.raises(ApiError, match="which is in use") as refusal:
        evict(cluster, name)
    assert refusal.value.code == 429

    def members():
        listed = charts.list("sbx", f"agents.kruise.io/sandbox-pool={name}")
        return [member["metadata"]["name"] for member in listed]

    [idle] = members()
    evict(cluster, idle)
    wait_until(lambda: members() and idle not in members(), "a new member")
    charts.delete("sbs", name)
    charts.delete("sbx", name)
    wait_until(lambda: not charts.get("pod", name), "the pod's end")


def test_a_spoilt_certificate_is_renewed_and_no_request_fails(charts, cluster, name):
    def certificate():
        secrets = cluster.api.list("secrets", namespace=SYSTEM_NAMESPACE)
        return next(one for one in secrets if one["metadata"]["name"].endswith("-cert"))

    old = certificate()
    spoilt = base64.b64encode(b"spoilt").decode()
    secret = old["metadata"]["name"]
    cluster.api.patch("secret", secret, {"data": {"tls.crt": spoilt}}, SYSTEM_NAMESPACE)
    manifest = kruise("SandboxSet", name, replicas=0, template=tiny_pod_template())
    # The replicas change over after 10 s.
    end = time.monotonic() + 12
    while time.monotonic() < end:
        cluster.api.request("POST", cluster.api.path("sbs") + "?dryRun=All", manifest)
        time.sleep(0.2)

    new = certificate()["data"]
    assert new["tls.crt"] not in (spoilt, old["data"]["tls.crt"])
    hooks = cluster.api.get("validatingwebhookconfiguration", secret.removesuffix("-cert"))
    assert {hook["clientConfig"]["caBundle"] for hook in hooks["webhooks"]} == {new["ca.crt"]}
    assert base64.b64decode(old["data"]["tls.crt"]) in base64.b64decode(new["ca.crt"])


def test_a_namespace_goes_with_a_guarded_pod_in_it(charts, cluster, name):
    cluster.kubectl("create", "namespace", name)
    sandbox = kruise("Sandbox", name, template=tiny_pod_template())
    sandbox["metadata"]["namespace"] = name
    cluster.api.create(sandbox)
    wait_until(lambda: cluster.api.get("pod", name, name), "its pod")
    cluster.kubectl("delete", "namespace", name, "--wait=false")
    wait_until(lambda: not cluster.api.get("sbx", name, name), "the sandbox's end", 60)
