"""Volumes that are mounted into running sandboxes."""

import contextlib
import json

import httpx
import pytest
from e2b import AuthenticationException, Sandbox, SandboxException

from harness import output, run, wait_until
from manifests import kruise
from pods import another, pod_of
from volumes import MOUNTS, asking_for, at, persistent_volume, pool, refusal, shared_volume

MOUNT_POINTS = "cut -d ' ' -f 2 /proc/mounts | grep ^/mnt/ | sort"


def mount_points(sandbox):
    """None while its agent is away, or not yet initialised."""
    with contextlib.suppress(AuthenticationException, SandboxException, httpx.HTTPError):
        return output(sandbox, MOUNT_POINTS).split()


def members(endpoint, name):
    selector = f"agents.kruise.io/sandbox-pool={name},agents.kruise.io/sandbox-claimed=false"
    return [one["metadata"]["name"] for one in endpoint.list("sbx", selector)]


@pytest.fixture
def volume(endpoint, mounter, name):
    """The name of a claim, and of a pool with one member."""
    pool(endpoint, name, replicas=1)
    shared_volume(endpoint, name)
    yield name
    endpoint.delete("sbs", name)
    endpoint.delete("pvc", name)


def test_sandboxes_share_a_volume_and_get_it_back_after_a_restart(endpoint, create, volume):
    [member] = members(endpoint, volume)
    assert "no PersistentVolume" in refusal(endpoint, volume, at("/mnt/x", "absent"))
    mounts = [at("/mnt/shared", volume), at("/mnt/view", volume, subPath="part", readOnly=True)]
    endpoint.apply(kruise("SandboxClaim", volume, templateName=volume, dynamicVolumesMount=mounts))
    wait_until(lambda: endpoint.status("sbc", volume).get("phase") == "Completed", "the claim")
    assert json.loads(endpoint.get("sbx", member)["metadata"]["annotations"][MOUNTS]) == mounts

    with Sandbox.connect(f"default--{member}", **endpoint.sdk_options) as first:
        assert mount_points(first) == ["/mnt/shared", "/mnt/view"]
        output(first, "cd /mnt/shared; echo 1 > part/one; ln -s /etc out", user="root")
        assert output(first, "ls /mnt/view", user="root") == "one"
        forced = run(first, "mount -o remount,rw /mnt/view; touch /mnt/view/x", user="root")
        assert "Read-only file system" in forced.stderr

        single = {"csi-volume-name": volume, "csi-mount-point": "/mnt/own", "csi-subpath": "part"}
        second = create(volume, metadata={f"e2b.agents.kruise.io/{k}": single[k] for k in single})
        assert output(second, "cat /mnt/own/one; echo 2 > /mnt/own/two", user="root") == "1"

        run(first, "touch /tmp/end")
        statuses = lambda: endpoint.status("pod", member)["containerStatuses"]  # noqa: E731
        wait_until(lambda: statuses()[0]["restartCount"] == 1, "a restart")
        wait_until(lambda: mount_points(first) == ["/mnt/shared", "/mnt/view"], "the mounts")
        assert output(first, "cat /mnt/view/two", user="root") == "2"

    assert "leads outside its volume" in refusal(
        endpoint, volume, at("/mnt/x", volume, subPath="out")
    )
    endpoint.delete("sbc", volume)


def test_a_claim_says_why_its_volume_is_not_mounted(endpoint, name):
    pool(endpoint, name)
    mounts = [at("/mnt/x", "absent")]
    endpoint.apply(
        kruise(
            "SandboxClaim", name, templateName=name, claimTimeout="1s", dynamicVolumesMount=mounts
        )
    )
    wait_until(lambda: endpoint.status("sbc", name).get("phase") == "Completed", "the claim")
    assert 'mount the volume "absent" at "/mnt/x"' in endpoint.status("sbc", name)["message"]
    endpoint.delete("sbc", name)
    endpoint.delete("sbs", name)


def test_a_mount_outlives_the_server_and_holds_its_claim(server, start_server, name):
    server = another(server, start_server)
    pool(server, name)
    shared_volume(server, name)
    folder = server.data_dir / "volumes" / server.get("pvc", name)["metadata"]["uid"]
    sandbox = server.create(name, metadata=asking_for(at("/mnt/a", name)))
    output(sandbox, "echo kept > /mnt/a/file; chown 1234 /mnt/a/file", user="root")
    assert (folder / "file").stat().st_uid == 1234
    server.delete("pvc", name)
    server.kill()
    server.start()

    # A mount that is added later comes after those that are there already have been looked at.
    shared_volume(server, "later")
    mounts = asking_for(at("/mnt/a", name), at("/mnt/b", "later"))
    own = {"name": pod_of(server, sandbox)["metadata"]["name"], "annotations": mounts}
    server.apply(kruise("Sandbox", "") | {"metadata": own})
    wait_until(lambda: mount_points(sandbox) == ["/mnt/a", "/mnt/b"], "each mount once")
    assert output(sandbox, "cat /mnt/a/file") == "kept"
    sandbox.kill()
    wait_until(lambda: not server.get("pvc", name) and not folder.exists(), "the claim to go")


def test_a_folder_of_the_host_needs_permission(server, start_server, name, tmp_path):
    manifest = persistent_volume(name, hostPath={"path": str(tmp_path)})
    assert "--allow hostPath" in server.apply(manifest, check=False).stderr
    plugin = persistent_volume(name, csi={"driver": "d", "volumeHandle": "h"})
    assert "spec.csi" in server.apply(plugin, check=False).stderr

    server = another(server, start_server, "--allow", "hostPath")
    server.apply(manifest)
    pool(server, name)
    sandbox = server.create(name, metadata=asking_for(at("/mnt/host", name)))
    output(sandbox, "echo out > /mnt/host/file", user="root")
    assert (tmp_path / "file").read_text() == "out\n"

    server.flags = ("--pool", "0")
    server.restart()
    assert "--allow hostPath" in refusal(server, name, at("/mnt/host", name))
    assert name in server.cli("get", "pv").stdout
    server.delete("pv", name)
    assert server.list("pv") == [] and (tmp_path / "file").exists()


def test_links_lead_nowhere_else_even_while_they_change(server, name, tmp_path):
    (tmp_path / "of-the-host").touch()
    pool(server, name)
    shared_volume(server, name)
    flip = f"""cd /mnt/all; mkdir real; touch real/of-the-volume; ln -s {tmp_path} link
        touch /tmp/begun; for i in $(seq 20000); do
          mv real part; mv part real; mv -T link part; mv -T part link; done"""
    with server.create(name, metadata=asking_for(at("/mnt/all", name))) as racer:
        racer.commands.run(flip, background=True, user="root")
        wait_until(lambda: racer.files.exists("/tmp/begun"))
        for _ in range(20):
            try:
                metadata = asking_for(at("/mnt/part", name, subPath="part"))
                with server.create(name, metadata=metadata) as sandbox:
                    assert "of-the-host" not in output(sandbox, "ls /mnt/part", user="root")
            except SandboxException as failure:
                assert "mount the volume" in str(failure)

    # The mount point is looked up inside the sandbox, where its own link can only mislead itself.
    mounts = [at("/mnt/all", name), at("/mnt/all/top/mnt/inner", name, subPath="inner")]
    with server.create(name, metadata=asking_for(mounts[0])) as sandbox:
        output(sandbox, "ln -s ../../../../.. /mnt/all/top", user="root")
    with server.create(name, metadata=asking_for(*mounts)) as sandbox:
        assert mount_points(sandbox) == ["/mnt/all", "/mnt/inner"]
    server.delete("sbs", name)
    server.delete("pvc", name)
