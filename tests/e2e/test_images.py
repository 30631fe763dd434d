"""`sandbar image import`, with archives that umoci and skopeo make."""

import shutil
import subprocess

import pytest

from harness import output, sandbar
from manifests import kruise, pod_template


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    """An OCI layout of two layers, of which the second removes and replaces files of the first."""
    folder = tmp_path_factory.mktemp("image")
    script = f"""
        umoci init --layout layout
        umoci new --image layout:v1
        umoci unpack --image layout:v1 first
        (cd first/rootfs
         mkdir -p bin etc srv/old
         cp {shutil.which("busybox")} bin/busybox
         for name in sh sleep ls cat stat; do ln bin/busybox bin/$name; done
         printf '#!/bin/sh\\nshift; exec /bin/sh "$@"\\n' >bin/bash; chmod +x bin/bash
         echo root:x:0:0::/:/bin/sh >etc/passwd
         touch srv/removed srv/old/file
         echo one >srv/changed)
        umoci repack --image layout:v1 first
        umoci unpack --image layout:v1 second
        (cd second/rootfs/srv
         rm -r removed old
         echo two >changed; chown 12:34 changed; chmod 640 changed
         ln -s changed é)
        umoci repack --image layout:v1 second
        umoci config --image layout:v1 --config.env FROM_IMAGE=yes --config.env PATH=/bin \
          --config.entrypoint sleep --config.cmd 3600
    """
    subprocess.run(["bash", "-ec", script], cwd=folder, check=True)
    return folder / "layout"


def export(layout, archive, transport="oci-archive", *flags):
    command = ["skopeo", "--insecure-policy", "copy", "--quiet", *flags]
    subprocess.run([*command, f"oci:{layout}:v1", f"{transport}:{archive}"], check=True)
    return archive


def assert_image_runs(server, name):
    template = pod_template(image=f"{name}:v1")
    del template["spec"]["containers"][0]["command"]
    server.apply(kruise("SandboxTemplate", name, template=template))
    with server.create(name) as sandbox:
        assert [entry.name for entry in sandbox.files.list("/srv", user="root")] == ["changed", "é"]
        command = "echo $FROM_IMAGE $(cat /srv/é) $(stat -c %u:%g:%a /srv/changed)"
        assert output(sandbox, command, user="root") == "yes two 12:34:640"


@pytest.mark.parametrize(
    "how",
    [["oci-archive"], ["oci-archive", "--dest-compress-format=zstd"], ["docker-archive"]],
    ids=" ".join,
)
def test_import_into_a_folder(layout, start_server, tmp_path, name, how):
    # A folder of its own, since layers that a store already has are not read again.
    archive = export(layout, tmp_path / "image.tar", *how)
    sandbar("image", "import", f"{name}:v1", archive, "--data-dir", tmp_path / "data")
    assert_image_runs(start_server("--pool", "0", data_dir=tmp_path / "data"), name)


def test_import_through_the_server(layout, server, tmp_path, name):
    archive = export(layout, tmp_path / "image.tar", "docker-archive")
    subprocess.run(["gzip", archive], check=True)
    server.cli("image", "import", f"{name}:v1", f"{archive}.gz")
    assert_image_runs(server, name)


def test_a_damaged_archive_is_refused(layout, server, tmp_path, name):
    archive = export(layout, tmp_path / "image.tar")
    archive.write_bytes(archive.read_bytes()[:100_000])
    before = sorted((server.data_dir / "images").glob("*/*"))
    result = server.cli("image", "import", name, archive, check=False)
    assert result.returncode > 0
    assert "damaged" in result.stderr
    assert sorted((server.data_dir / "images").glob("*/*")) == before != []
