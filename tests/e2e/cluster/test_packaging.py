"""The charts' values, their repository, the plain manifest and pushed images. No pod is started."""

import functools
import http.server
import json
import os
import subprocess
import threading

import httpx
import pytest
import yaml

from cluster_harness import call
from harness import REPO, wait_until

REQUIRED = ["e2b.adminApiKey=the-admin-key", "ingress.className=nginx"]

pytestmark = pytest.mark.usefixtures("cluster")


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(REPO / "deploy/package", folder, "registry.test:5000/sandbar:v7")
    return folder


@pytest.fixture
def helm(dist):
    """helm(ROLE, VALUE...) tries an install into the namespace `default`, and changes nothing."""

    def install(role, *values):
        (chart,) = dist.glob(f"sandbar-{role}-*.tgz")
        flags = [flag for value in values for flag in ["--set", value]]
        command = ["install", "trial", chart, "--dry-run=client", "-o", "json"]
        if role == "controller":  # Helm 3 would refuse to install a second owner of the CRDs.
            command = ["template", "trial", chart, "--kube-version=1.28.0"]
        return call("helm", *command, *flags, check=False)

    return install


@pytest.fixture
def render(cluster, helm):
    """Gives the objects by kind and name, and the notes, once the API server has checked them."""

    def rendered(role, *values):
        result = helm(role, *values)
        assert result.returncode == 0, result.stderr
        release = json.loads(result.stdout) if role == "manager" else {"manifest": result.stdout}
        objects = [one for one in yaml.load_all(release["manifest"], yaml.CSafeLoader) if one]
        checked = [one for one in objects if one["kind"] != "CustomResourceDefinition"]
        flags = ["--dry-run=server", "--validate=strict", "-f", "-"]
        cluster.kubectl("create", *flags, stdin="".join(map(json.dumps, checked)))
        found = {f"{one['kind']}/{one['metadata']['name']}": one for one in objects}
        return found, release.get("info", {}).get("notes")

    return rendered


def pod_of(deployment):
    return deployment["spec"]["template"]["spec"]


def container_of(deployment):
    return pod_of(deployment)["containers"][0]


def test_the_defaults_are_openkruises(render):
    controller, _ = render("controller")
    manager, notes = render("manager", *REQUIRED)
    size = {"cpu": 2, "memory": "4Gi"}
    deployments = [manager["Deployment/trial"], manager["Deployment/sandbox-gateway"]]
    for deployment in [controller["Deployment/trial"], *deployments]:
        assert deployment["spec"]["replicas"] == 2
        assert container_of(deployment)["image"] == "registry.test:5000/sandbar:v7"
        assert container_of(deployment)["resources"] == {"limits": size, "requests": size}
        assert pod_of(deployment)["affinity"]["podAntiAffinity"]
    assert {"PodDisruptionBudget/trial", "PodDisruptionBudget/sandbox-gateway"} <= manager.keys()
    assert "the-admin-key" not in json.dumps(manager) + notes
    assert "WARNING" not in notes

    routes = {
        rule["host"] + path["path"]: path["backend"]["service"]["name"]
        for rule in manager["Ingress/trial"]["spec"]["rules"]
        for path in rule["http"]["paths"]
    }
    assert routes == {
        "api.your.domain.com/": "trial",
        "*.your.domain.com/": "sandbox-gateway",
        "your.domain.com/kruise/api": "trial",
        "your.domain.com/": "sandbox-gateway",
    }


def test_openkruises_values(render):
    objects, notes = render(
        "manager",
        *REQUIRED,
        "e2b.domain=sandbox.example.com,e2b.enableAuth=false,e2b.maxTimeout=7000000",
        r"ingress.annotations.cert-manager\.io/cluster-issuer=issuer",
        "controller.repository=mirror.test/manager,controller.resources.cpu=4",
        "controller.logLevel=7,controller.hostNetwork=true,proxy.tag=v1.33-latest",
        "gateway.replicaCount=3,gateway.podAntiAffinity.type=hard,gateway.envoy.concurrency=8",
        "gateway.initContainer.enabled=true,gateway.readinessProbe.tcpSocket.port=10000",
        "gateway.envoy.circuitBreakers.thresholds[0].maxRequests=2000000",
        "tls.secretName=certificate,router.authTokenSecret=token,imagePullSecrets[0].name=pull",
    )
    manager, gateway = objects["Deployment/trial"], objects["Deployment/sandbox-gateway"]
    assert {
        "--e2b-domain=sandbox.example.com",
        "--e2b-enable-auth=false",
        "--e2b-max-timeout=7000000",
        "--log-level=debug",
    } <= set(container_of(manager)["args"])
    assert container_of(manager)["resources"]["limits"]["cpu"] == 4
    assert container_of(gateway)["image"] == "mirror.test/manager:v7"
    assert "--max-requests=2000000" in container_of(gateway)["args"]
    assert "httpGet" not in container_of(gateway)["readinessProbe"]
    assert gateway["spec"]["replicas"] == 3
    assert list(pod_of(gateway)["affinity"]["podAntiAffinity"]) == [
        "requiredDuringSchedulingIgnoredDuringExecution"
    ]
    assert pod_of(gateway)["initContainers"][0]["image"] == "busybox:1.36.1"
    assert "WARNING: e2b.enableAuth is false" in notes
    assert "no Envoy: proxy, gateway.envoy.concurrency." in notes


def test_a_volume_for_one_node_draws_its_users_together(render):
    values = "store.volume.claimName=kept,store.volume.create=true"
    values += ",store.volume.accessMode=ReadWriteOnce"
    controller, _ = render("controller", values)
    manager, _ = render("manager", *REQUIRED, values, "tls.secretName=certificate")
    assert controller["PersistentVolumeClaim/kept"]["spec"]["accessModes"] == ["ReadWriteOnce"]
    for user in [controller["Deployment/trial"], manager["Deployment/trial"]]:
        pod, labels = pod_of(user), user["spec"]["template"]["metadata"]["labels"]
        assert {"name": "store", "persistentVolumeClaim": {"claimName": "kept"}} in pod["volumes"]
        assert {"name": "store", "mountPath": "/store"} in container_of(user)["volumeMounts"]
        assert "--store-dir=/store" in container_of(user)["args"]
        assert pod["securityContext"]["fsGroup"] == 2000
        [term] = pod["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        assert term["labelSelector"]["matchLabels"].items() <= labels.items()
    assert "store" not in json.dumps(manager["Deployment/sandbox-gateway"])


def test_the_dashboard_takes_its_rights_with_it_and_both_roles_audit(render):
    manager, _ = render("manager", *REQUIRED, "dashboard.enabled=false,auditLog.enabled=true")
    assert "--dashboard=false" in container_of(manager["Deployment/trial"])["args"]
    assert "sandboxupdateops" not in json.dumps(manager)
    for role in ["trial", "sandbox-gateway"]:
        assert "--audit-log=-" in container_of(manager[f"Deployment/{role}"])["args"]


def test_a_dialect_brings_only_its_own_crds_and_rights(render):
    controller, _ = render("controller", "dialects={opensandbox}")
    manager, _ = render("manager", *REQUIRED, "dialects={opensandbox}")
    assert "CustomResourceDefinition/pools.sandbox.opensandbox.io" in controller
    assert "Service/sandbox-router-svc" not in manager
    for group in ["agents.kruise.io", "agents.x-k8s.io"]:
        assert group not in json.dumps([controller, manager])


@pytest.mark.parametrize(
    ("values", "fragment"),
    [
        (REQUIRED[:1], "ingress.className is required"),
        (REQUIRED[1:], "e2b.adminApiKey is required"),
        ([*REQUIRED, "e2b.adminAPIKey=x"], "adminAPIKey"),
        ([*REQUIRED, "store.s3.bucket=b"], "store.s3.existingSecret is required"),
        ([*REQUIRED, "store.s3.bucket=b,store.volume.claimName=c"], "not both"),
        ([*REQUIRED, "dialects={other}"], "dialects"),
        ([*REQUIRED, "gateway.service.targetPort=1"], "targetPort"),
    ],
)
def test_a_bad_value_is_refused_by_name(helm, values, fragment):
    result = helm("manager", *values)
    assert result.returncode != 0
    assert fragment in result.stderr


def test_the_folder_is_a_chart_repository(dist, tmp_path, monkeypatch):
    for name in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME"]:
        monkeypatch.setenv(name, str(tmp_path))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=dist)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            call("helm", "repo", "add", "sandbar", f"http://127.0.0.1:{server.server_port}")
            for chart in ["sandbar-controller", "sandbar-manager"]:
                assert f"name: {chart}" in call("helm", "show", "chart", f"sandbar/{chart}").stdout
        finally:
            server.shutdown()


def test_the_manifest_kustomizes_and_has_every_crd(dist):
    def crds(text):
        objects = filter(None, yaml.load_all(text, yaml.CSafeLoader))
        return {o["metadata"]["name"] for o in objects if o["kind"] == "CustomResourceDefinition"}

    built = call("kubectl", "kustomize", dist).stdout
    assert crds(built) == crds(call(REPO / "build/bin/sandbar", "crds").stdout)
    assert built.count("\nkind: Deployment\n") == 3


def test_the_make_targets_on_an_empty_cluster(dist, tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTER_DIR", str(tmp_path / f"cluster-{os.getpid()}"))
    script = """
        count() { kubectl get "$1" -A -o name | wc -l; }
        key() { kubectl -n sandbox-system get secret sandbar-admin -o jsonpath={.data}; }
        "$0" crds >&2; crds=$(count crd)
        "$0" manifest "$1" >&2; first=$(key); count deployments
        "$0" remove "$1" >&2; count deployments; [ "$crds" = "$(count crd)" ]
        kubectl delete crd --all >&2
        "$0" charts "$1" >&2; count deployments; [ "$first" = "$(key)" ]; echo same key
    """
    command = ["bash", "-ec", script, REPO / "deploy/install", dist]
    counts = call(REPO / "tools/with-cluster", "--no-node", *command).stdout
    assert counts.splitlines() == ["3", "0", "3", "same key"]


def test_an_image_is_pushed(tmp_path, monkeypatch):
    address = "127.0.0.1:5000"  # The cluster's network is this run's own.
    settings = {"version": 0.1, "storage": {"inmemory": {}}, "http": {"addr": address}}
    (tmp_path / "registry.yaml").write_text(yaml.dump(settings))
    monkeypatch.setenv("IMAGE_DIR", str(tmp_path))
    monkeypatch.setenv("SKOPEO_FLAGS", "--dest-tls-verify=false")
    name = f"{address}/team/sandbar:v1"

    def listens():
        try:
            return httpx.get(f"http://{address}/v2/").is_success
        except httpx.ConnectError:
            return False

    with subprocess.Popen(["docker-registry", "serve", tmp_path / "registry.yaml"]) as registry:
        try:
            call(REPO / "deploy/image", "build", "sandbar", name)
            wait_until(listens)
            call(REPO / "deploy/image", "push", "sandbar", name)
            flags = ["--config", "--tls-verify=false"]
            pushed = json.loads(call("skopeo", "inspect", *flags, f"docker://{name}").stdout)
        finally:
            registry.kill()
    assert pushed["config"]["User"] == "65532:65532"
