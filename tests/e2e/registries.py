"""Debian's docker-registry on loopback, and images to push to it."""

import contextlib
import gzip
import hashlib
import io
import json
import platform
import socket
import subprocess
import tarfile

import httpx

from harness import wait_until

USER, PASSWORD = "tester", "secret"
PASSWORD_HASH = "$2b$04$XSxWpa5FI1IGd6Ft2GyOyeTzKooH.9proaG6pHOjFjK1PxiH5.oLe"
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
OCI = "application/vnd.oci.image"


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def layer(**files):
    """A tar file, of these names and contents."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return out.getvalue()


def only_layer(archive):
    with tarfile.open(archive) as tar:
        return tar.extractfile(max(tar, key=lambda member: member.size)).read()


class Registry:
    def __init__(self, host, client):
        self.host = host
        self.client = client

    def push(self, repository, layers, **settings):
        """Returns the image's name."""

        def upload(data, kind):
            place = self.client.post(f"/v2/{repository}/blobs/uploads/").headers["Location"]
            self.client.put(f"{place}&digest={digest_of(data)}", content=data).raise_for_status()
            return {"mediaType": f"{OCI}.{kind}", "digest": digest_of(data), "size": len(data)}

        config = {"os": "linux", "architecture": ARCHITECTURE, "config": settings}
        config["rootfs"] = {"type": "layers", "diff_ids": list(map(digest_of, layers))}
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{OCI}.manifest.v1+json",
            "config": upload(json.dumps(config).encode(), "config.v1+json"),
            "layers": [
                upload(gzip.compress(tar, 1, mtime=0), "layer.v1.tar+gzip") for tar in layers
            ],
        }
        self.client.put(
            f"/v2/{repository}/manifests/v1",
            json=manifest,
            headers={"Content-Type": manifest["mediaType"]},
        ).raise_for_status()
        return f"{self.host}/{repository}:v1"


@contextlib.contextmanager
def running_registry(folder, private=False):
    """A private one has TLS, by folder/registry.pem, and wants USER's login."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host = f"127.0.0.1:{probe.getsockname()[1]}"
    storage = {"filesystem": {"rootdirectory": str(folder / "storage")}}
    settings = {"version": 0.1, "storage": storage, "http": {"addr": host}}
    if private:
        key, certificate = folder / "registry.key", folder / "registry.pem"
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
        command += " -subj /CN=registry -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(
            [*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
        )
        (folder / "users").write_text(f"{USER}:{PASSWORD_HASH}\n")
        settings["http"]["tls"] = {"certificate": str(certificate), "key": str(key)}
        settings["auth"] = {"htpasswd": {"realm": "test", "path": str(folder / "users")}}
    (folder / "registry.json").write_text(json.dumps(settings))
    url = f"{'https' if private else 'http'}://{host}"

    def listens():
        with contextlib.suppress(httpx.ConnectError):
            return client.get("/v2/").is_success

    with (
        (folder / "registry.log").open("w") as log,
        httpx.Client(base_url=url, auth=(USER, PASSWORD), verify=False, timeout=60) as client,
        subprocess.Popen(
            ["docker-registry", "serve", folder / "registry.json"], stdout=log, stderr=log
        ) as process,
    ):
        try:
            wait_until(listens, "the registry")
            yield Registry(host, client)
        finally:
            process.kill()
