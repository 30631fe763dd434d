"""`sandbar doctor` on the charts: as installed, and with one part broken at a time."""

import contextlib
import json
import os

from test_controller_command import kubeconfig_with

from harness import sandbar, wait_until
from installation import report


def doctor(kubeconfig=None):
    flags = ["--kubeconfig", kubeconfig or os.environ["KUBECONFIG"], "-o", "json"]
    return report(sandbar("doctor", *flags, check=False))


def failure_of(check):
    """The API server takes a moment to act on a change."""
    return wait_until(lambda: (one := doctor()[check])["status"] == "fail" and one, check)


def is_well():
    return all(one["status"] == "ok" for one in doctor().values())


@contextlib.contextmanager
def changed(cluster, kind, name, path, value):
    """Gives a field of an object another value for a while."""

    def replace(new):
        patch = [{"op": "replace", "path": "/" + "/".join(map(str, path)), "value": new}]
        cluster.kubectl("patch", kind, name, "--type=json", "-p", json.dumps(patch))

    old = json.loads(cluster.kubectl("get", kind, name, "-o", "json").stdout)
    for step in path:
        old = old[step]
    replace(value)
    try:
        yield
    finally:
        replace(old)
        wait_until(is_well, "the cluster to be well again")


def controllers(cluster, kind):
    """The name of the controller's first object of that kind."""
    selector = "app.kubernetes.io/part-of=sandbar,app.kubernetes.io/component=controller"
    flags = ["-l", selector, "-o", "jsonpath={.items[0].metadata.name}"]
    return cluster.kubectl("get", kind, *flags).stdout


def test_the_charts_are_well(charts):
    found = doctor()
    assert list(found) == ["api server", "roles", "crds", "rbac", "webhooks"]
    assert [one for one in found.values() if one["status"] != "ok"] == []


def test_a_crd_of_an_older_release(charts, cluster):
    crd = "sandboxupdateops.agents.kruise.io"
    path = ["spec", "versions", 0, "schema", "openAPIV3Schema", "properties", "status"]
    with changed(cluster, "crd", crd, path, {"type": "object"}):
        assert f"{crd} lacks the field .status." in failure_of("crds")["found"]


def test_a_right_that_the_controller_has_lost(charts, cluster):
    role = controllers(cluster, "clusterrole")
    with changed(cluster, "clusterrole", role, ["rules", 1, "verbs"], ["create"]):
        assert failure_of("rbac")["found"].endswith("may not patch events")


def test_a_webhook_that_is_out_of_reach(charts, cluster):
    kind = "mutatingwebhookconfiguration"
    path = ["webhooks", 0, "clientConfig", "service", "name"]
    with changed(cluster, kind, controllers(cluster, kind), path, "absent"):
        assert 'service "absent" not found' in failure_of("webhooks")["found"]


def test_a_user_with_no_rights_is_told_what_could_not_be_checked(charts, cluster, tmp_path):
    token = cluster.kubectl("create", "token", "default").stdout.strip()
    found = doctor(kubeconfig_with(cluster, tmp_path, token=token))
    assert "could not be checked" in found["crds"]["found"]
    assert "this kubeconfig's user may not get, list, watch" in found["rbac"]["found"]
