"""CSI plugins, local volumes and OpenKruise's own mount command, on a node with a kubelet."""

import base64
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import csi_plugin
import httpx
import pytest

from harness import output, read_line, run, wait_until
from pods import core
from role_pods import SYSTEM_NAMESPACE, process_of
from volumes import asking_for, at, persistent_volume, pool, refusal, shared_volume

# The test cluster's values let the mounter read it.
SECRET = "volume-password"


def node_pid(cluster):
    outer = (cluster.folder / "pid").read_text().strip()
    return int(subprocess.check_output(["pgrep", "-P", outer]))


def published(cluster):
    lines = Path(f"/proc/{node_pid(cluster)}/mountinfo").read_text().splitlines()
    return [line for line in lines if "sandbar.dev" in line]


def in_system(manifest):
    manifest["metadata"]["namespace"] = SYSTEM_NAMESPACE
    return manifest


@pytest.fixture
def calls(cluster, tmp_path):
    """Runs the plugin on tmp_path. calls(METHOD) gives the requests that it has had."""
    enter = ["nsenter", "-t", str(node_pid(cluster)), "-m", "-p"]
    command = [*enter, sys.executable, "-B", csi_plugin.__file__, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as one:
        assert read_line(one.stdout) == "serving\n"

        def requests(method):
            noted = map(json.loads, (tmp_path / "calls").read_text().splitlines())
            return [request for name, request in noted if name == method]

        yield requests


def plugin_volume(name, secret=SECRET, **attributes):
    source = {"driver": csi_plugin.DRIVER, "volumeHandle": "data", "volumeAttributes": attributes}
    if secret:
        source["nodePublishSecretRef"] = {"name": secret, "namespace": SYSTEM_NAMESPACE}
    return persistent_volume(name, csi=source, mountOptions=["noatime"])


def test_a_plugin_publishes_once_and_is_told_of_the_end(
    endpoint, cluster, mounter, calls, name, tmp_path
):
    (tmp_path / "data").mkdir()
    pool(endpoint, name, replicas=3)
    endpoint.apply(plugin_volume(name, tier="gold"))
    endpoint.apply(in_system(core("Secret", SECRET, stringData={"password": "mistaken"})))
    assert "the password *** is wrong" in refusal(endpoint, name, at("/data", name))
    wait_until(lambda: calls("NodeUnstageVolume") and not published(cluster), "the undoing")
    (tmp_path / "calls").write_text("")

    password = csi_plugin.PASSWORD
    endpoint.apply(in_system(core("Secret", SECRET, stringData={"password": password})))
    writer = endpoint.create(name, metadata=asking_for(at("/data", name, subPath="a/b")))
    reader = endpoint.create(name, metadata=asking_for(at("/data", name, readOnly=True)))
    output(writer, "echo written > /data/file", user="root")
    assert (tmp_path / "data/a/b/file").read_text() == "written\n"
    assert output(reader, "cat /data/a/b/file") == "written"
    assert "Read-only" in run(reader, "touch /data/x", user="root").stderr
    first, second = calls("NodePublishVolume")
    assert (first.get("readonly"), second["readonly"]) == (None, True)
    assert first["volumeContext"]["tier"] == "gold"
    use = {"mount": {"mountFlags": ["noatime"]}, "accessMode": {"mode": 5}}
    assert first["volumeCapability"] == use
    seen = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; find / -xdev -type s"
    assert password not in (shown := run(writer, seen, user="root").stdout)
    assert "csi.sock" not in shown

    writer.kill()
    wait_until(lambda: calls("NodeUnpublishVolume"), "the first to be unpublished")
    assert not calls("NodeUnstageVolume")

    # A mounter that was away when a sandbox ended still clears up after it.
    process = process_of(cluster.pods("mounter")[0])
    os.kill(process, signal.SIGSTOP)
    try:
        assert output(reader, "cat /data/a/b/file") == "written"
        reader.kill()
    finally:
        os.kill(process, signal.SIGKILL)
    wait_until(lambda: not published(cluster), "all to be released", 60)
    assert len(calls("NodePublishVolume")) == len(calls("NodeUnpublishVolume")) == 2
    assert (tmp_path / "data/a/b/file").exists()
    wait_until(lambda: cluster.pods("mounter"), "the mounter", 60)
    endpoint.delete("sbs", name)
    endpoint.delete("pv", name)


def test_a_volume_keeps_to_its_node_and_its_namespace(endpoint, cluster, mounter, name, tmp_path):
    def local(volume, node, **spec):
        here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
        affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}}
        source = {"local": {"path": str(tmp_path)}, "nodeAffinity": affinity}
        cluster.api.create(persistent_volume(volume, **source, **spec))
        return at("/data", volume)

    (tmp_path / "file").write_text("local")
    pool(endpoint, name, replicas=2)
    here = local(f"{name}-here", "node0")
    with endpoint.create(name, metadata=asking_for(here)) as sandbox:
        assert output(sandbox, "cat /data/file", user="root") == "local"
    assert "nodeAffinity" in refusal(endpoint, name, local(f"{name}-far", "node1"))
    taken = local(f"{name}-taken", "node0", claimRef={"namespace": "theirs", "name": "x"})
    assert "no PersistentVolume" in refusal(endpoint, name, taken)
    assert "runtimes must include csi" in refusal(endpoint, "base", here)
    endpoint.delete("sbs", name)
    endpoint.cli("delete", "pv", f"{name}-here", f"{name}-far", f"{name}-taken")


def test_a_container_that_could_undo_read_only_gets_no_mount(endpoint, cluster, mounter, name):
    shared_volume(endpoint, name)
    pool(endpoint, name, replicas=1, command=["unshare", "-Urm", "sleep", "86400"])
    message = refusal(endpoint, name, at("/data", name, readOnly=True))
    assert "has left its mount namespace" in message
    endpoint.delete("sbs", name)
    endpoint.delete("pvc", name)


def test_the_mounter_obeys_only_sandbar(cluster, mounter):
    address = cluster.pods("mounter")[0]["status"]["podIP"]
    order = {"namespace": "default", "name": "any", "uid": "any", "mount": at("/data", "any")}
    for headers in {}, {"X-Sandbar-Mount": "0" * 64}:
        reply = httpx.post(f"http://{address}:7790/mount", json=order, headers=headers)
        assert reply.status_code == 401


def test_a_recipe_has_its_own_command_run_once(endpoint, cluster, mounter, name):
    script = {"sandbox-runtime-storage": '#!/bin/sh\nsleep 0.2; echo "$@" >> /tmp/mounts\n'}
    recipe = {
        "volume": [{"name": "tool", "configMap": {"name": name, "defaultMode": 0o755}}],
        "mainContainer": {"volumeMounts": [{"name": "tool", "mountPath": "/mnt/envd"}]},
    }
    config = core("ConfigMap", "sandbox-injection-config", data={"csi": json.dumps(recipe)})
    cluster.api.create(core("ConfigMap", name, data=script))
    cluster.api.create(plugin_volume(name, secret=None, path="/export"))
    cluster.api.create(in_system(config))
    try:
        pool(endpoint, name, replicas=1)
        mount = at("/data", name, subPath="mine", readOnly=True)
        with endpoint.create(name, metadata=asking_for(mount)) as sandbox:
            *words, encoded = output(sandbox, "sleep 0.5; cat /tmp/mounts").split()
    finally:
        cluster.api.delete("configmap", "sandbox-injection-config", SYSTEM_NAMESPACE)
        endpoint.delete("sbs", name)
        endpoint.delete("pv", name)
    assert words == ["mount", "--driver", csi_plugin.DRIVER, "--config"]
    request = csi_plugin.message_types()["Publish"].FromString(base64.b64decode(encoded))
    assert (request.target_path, request.readonly) == ("/data", True)
    assert request.volume_context["path"] == "/export/mine"
