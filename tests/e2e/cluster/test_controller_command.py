"""`sandbar controller`, run outside the cluster."""

import contextlib
import json
import socket
import ssl
import subprocess

import httpx
import pytest

from harness import SANDBAR, sandbar, wait_until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture
def controller(cluster, tmp_path, name):
    """controller(*flags) starts one in a namespace of its own, and gives a reader of its log."""
    log = tmp_path / "log"

    def start(*flags, kubeconfig=cluster.folder / "sandbar.kubeconfig"):
        command = [SANDBAR, "controller", f"--kubeconfig={kubeconfig}", *flags]
        command += [f"--system-namespace={name}", f"--sandbox-namespace={name}"]
        command += ["--health-probe-bind-address=0"]
        process = subprocess.Popen(command, stderr=stack.enter_context(log.open("w")))
        stack.callback(stop, process)
        return log.read_text

    def stop(process):
        process.terminate()
        assert process.wait(30) == 0, log.read_text()

    with contextlib.ExitStack() as stack:
        yield start


def kubeconfig_with(cluster, folder, *, token=None, server=None):
    config = json.loads(cluster.kubectl("config", "view", "--raw", "--minify", "-o=json").stdout)
    if token:
        config["users"][0]["user"] = {"token": token}
    if server:
        config["clusters"][0]["cluster"]["server"] = server
    (folder / "kubeconfig").write_text(json.dumps(config))
    return folder / "kubeconfig"


def test_takes_the_flags_of_opensandboxs_controller(endpoint, cluster, controller, name, tmp_path):
    file = tmp_path / "logs/controller.log"
    log = controller(
        *["--leader-elect=true", "--concurrency=batchsandbox=1;pool=1", "--zap-log-level=debug"],
        *["--kube-client-qps=100", "--kube-client-burst", "200", "--zap-encoder=json"],
        *["--enable-file-log", f"--log-file-path={file}", "--snapshot-registry=none"],
        "--dialects=opensandbox",
    )
    wait_until(lambda: "running the opensandbox controllers" in log(), "its start")
    leases = cluster.api.list("leases", namespace=name)
    assert [lease["metadata"]["name"] for lease in leases] == ["2fa1c467.opensandbox.io"]
    assert "--snapshot-registry has no effect" in log()
    assert json.loads(file.read_text().splitlines()[0])["level"] == "info"


@pytest.mark.parametrize(
    ("dialect", "held", "other", "elects"),
    [
        ("kruise", "f57b9a68.kruise.io", "opensandbox", "true"),
        ("kruise", "f57b9a68.kruise.io", "opensandbox", "false"),
        ("opensandbox", "2fa1c467.opensandbox.io", "kruise", "true"),
        ("agentsandbox", "a3317529.agent-sandbox.x-k8s.io", "kruise", "true"),
    ],
)
def test_waits_for_an_upstream_controllers_lease(
    endpoint, cluster, controller, name, dialect, held, other, elects
):
    cluster.kubectl("create", "namespace", name)
    lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
    lease["metadata"] = {"name": held, "namespace": name}
    lease["spec"] = {"holderIdentity": "upstream", "leaseDurationSeconds": 600}
    lease["spec"]["renewTime"] = "2999-01-01T00:00:00.000000Z"
    cluster.api.create(lease)
    log = controller(f"--leader-elect={elects}")
    wait_until(lambda: f"running the {other} controllers" in log(), "another dialect's start")
    wait_until(lambda: '\\"upstream\\"' in log(), "its note of the holder")
    assert f"running the {dialect}" not in log()
    cluster.api.patch("lease", held, {"spec": {"holderIdentity": ""}}, name)
    wait_until(lambda: f"running the {dialect} controllers" in log(), "its start")


def test_secure_metrics_need_a_token_that_may_read_them(endpoint, cluster, controller):
    port = free_port()
    log = controller(f"--metrics-bind-address=127.0.0.1:{port}", "--dialects=opensandbox")
    wait_until(lambda: "running the" in log(), "its start")
    any_certificate = ssl.create_default_context()
    any_certificate.check_hostname = False
    any_certificate.verify_mode = ssl.CERT_NONE

    def scrape(token):
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.get(
            f"https://127.0.0.1:{port}/metrics", headers=headers, verify=any_certificate
        )

    assert scrape("made-up").status_code == 401
    assert scrape(cluster.kubectl("create", "token", "default").stdout.strip()).status_code == 403
    assert 'sandbar_dialect_active{dialect="opensandbox"} 1' in scrape(cluster.api.token).text


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("server", "Connection refused"),
        ("token", "the API server refuses"),
        ("rights", "forbidden"),
    ],
)
def test_names_why_it_cannot_use_the_cluster(cluster, controller, tmp_path, fault, cause):
    changes = {
        "server": {"server": f"https://127.0.0.1:{free_port()}"},
        "token": {"token": "expired"},
        "rights": {"token": cluster.kubectl("create", "token", "default").stdout.strip()},
    }
    log = controller(kubeconfig=kubeconfig_with(cluster, tmp_path, **changes[fault]))
    wait_until(lambda: cause in log(), f"{cause} in its log")


def test_a_bad_flag_is_named(cluster):
    for flag in ["--concurrency=pool=0", "--dialects=none", "--feature-gates=Commit=true"]:
        result = sandbar("controller", flag, check=False)
        assert result.returncode == 2
        assert flag.partition("=")[0] in result.stderr
