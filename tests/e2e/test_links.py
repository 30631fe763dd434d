"""A sandbox's links, which point at a folder of the test's, lead neither it nor the host there."""

import subprocess

import pytest
from e2b import SandboxException

from harness import output, run, wait_until
from pods import Pod, another, container, mount, template

SECRET = "of the host alone"
UP = "../" * 20


def stamps(folder):
    facts = {path: path.lstat() for path in [folder, *folder.rglob("*")]}
    return {path: (one.st_ino, one.st_ctime_ns, one.st_nlink) for path, one in facts.items()}


@pytest.fixture
def outside(server, name):
    """Open to all, so that only the product keeps it whole. Any change fails the test."""
    folder = server.folder / name
    (folder / "inner").mkdir(parents=True)
    (folder / "secret").write_text(SECRET)
    for path in [folder, *folder.iterdir()]:
        path.chmod(0o777)
    before = stamps(folder)
    yield folder
    assert stamps(folder) == before


def test_no_link_or_path_of_proc_leads_to_a_file_of_the_host(sandbox, outside):
    output(sandbox, f"ln -s {outside} absolute; ln -s {UP}{outside} relative")
    for way in [
        "absolute",
        "relative",
        f"/proc/1/root/{UP}{outside}",
        f"/proc/1/cwd/{UP}{outside}",
    ]:
        with pytest.raises(SandboxException, match="does not exist"):
            sandbox.files.read(f"{way}/secret", user="root")
    ways = "/proc/[0-9]*/{root,cwd,fd/*} /sys/fs/cgroup/* /dev/{shm,pts} /proc/sys"
    found = run(sandbox, f"for way in {ways}; do cat $way/{UP}{outside}/secret; done", user="root")
    assert (found.stdout, "No such file" in found.stderr) == ("", True)

    out_of_a_chroot = f"os.chroot('/tmp'); os.chdir('{UP}'); os.chroot('.')"
    probe = (
        f"import os; {out_of_a_chroot}; print(*map(os.path.exists, ['/home/user', '{outside}']))"
    )
    assert output(sandbox, f'python3 -c "{probe}"', user="root") == "True False"


@pytest.mark.parametrize("mode", ["filesystem", "full"])
def test_checkpoints_restores_and_clean_up_follow_no_link(server, start_server, outside, mode):
    own = another(server, start_server)
    volumes = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
    sandbox = own.create(template(own, volumes, volumeMounts=[mount("scratch", "/scratch")]))
    plant = f"""set -e
        for place in / /scratch /dev/shm; do
            ln -s {outside} $place/folder; ln -s {UP}{outside}/secret $place/file
            ln -P $place/file $place/twice; mkfifo $place/pipe
        done
        for written_by_the_host in /etc/{{hosts,hostname,resolv.conf}} /dev/.sandbar-identity; do
            ln -sf {outside}/secret $written_by_the_host
        done
        rm -r /usr/share/doc; ln -s {outside} /usr/share/doc"""
    output(sandbox, plant, user="root")
    snapshot = sandbox.create_snapshot(mode=mode).snapshot_id
    sandbox.pause(mode=mode)
    for copy in [own.create(snapshot), sandbox.connect()]:
        assert output(copy, "readlink /folder /scratch/folder").split() == [str(outside)] * 2
        assert SECRET not in run(copy, "cat /file /scratch/file /etc/host*", user="root").stdout
        copy.kill()
    sandbox.delete_snapshot(snapshot, **own.sdk_options)
    parts = own.data_dir / "checkpoints/parts"
    wait_until(lambda: not any(parts.iterdir()), "the checkpoints to go")


@pytest.mark.parametrize("place", ["/etc", "/home", "/tmp"])
def test_a_saved_root_whose_folders_are_links_is_not_furnished_outside(
    server, create, outside, place
):
    sandbox = create()
    sandbox.files.write("/keep", "kept", user="root")
    swap = f"cd /; mkdir -p {outside.parent}/in; mv {place} /real; ln -s {outside} {place}"
    if place != "/tmp":
        swap += f"; mv /real {outside}"
    output(sandbox, swap, user="root")
    sandbox.pause(mode="filesystem")
    assert sandbox.connect().files.read("/keep", user="root") == "kept"


def test_a_link_leads_no_mount_outside(server, outside):
    """An init container plants links where the next container's volumes will be looked up."""
    plant = container(
        "plant", f"ln -s {outside} /scratch/out", volumeMounts=[mount("scratch", "/scratch")]
    )
    fields = {"initContainers": [plant], "volumes": [{"name": "scratch", "emptyDir": {}}]}
    for mounts in [
        [mount("scratch", "/data", subPath="out/made")],
        [mount("scratch", "/scratch"), mount("scratch", "/scratch/out/made")],
    ]:
        pod = Pod(server, container(volumeMounts=mounts), **fields)
        assert "mount a volume" in pod.state("waiting")["message"]
        pod.delete()


def test_a_sandboxs_setuid_program_is_out_of_reach_of_the_hosts_users(server, start_server):
    own = another(server, start_server)
    sandbox = own.create()
    output(sandbox, "install -m 4755 /usr/bin/id /planted", user="root")
    sandbox.create_snapshot(mode="filesystem")
    [planted] = own.data_dir.glob("checkpoints/parts/*/planted")
    own.data_dir.chmod(0o755)  # As a copy of the folder may have it.
    own.restart()
    search = ["find", planted.relative_to(own.data_dir)]
    options = {"cwd": own.data_dir, "capture_output": True, "text": True}
    assert subprocess.run(search, **options).returncode == 0
    assert "Permission denied" in subprocess.run(search, user=65534, **options).stderr
    assert own.data_dir.stat().st_mode & 0o077 == 0
