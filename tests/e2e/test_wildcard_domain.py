"""`serve` with a wildcard certificate: the SDKs find each sandbox by its own name, over TLS."""

import os
import random
import socket
import subprocess
import sys
import threading

import pytest

from certificates import make_certificate
from harness import REPO, SANDBAR, sandbar
from pods import another

PYTHON = """
import httpx
from e2b import Sandbox
with Sandbox.create(network={"allow_public_traffic": False}) as sandbox:
    sandbox.files.write("index.html", "page")
    assert httpx.get(sandbox.download_url("index.html")).text == "page"
    web = sandbox.commands.run("python -u -m http.server -b 127.0.0.1", background=True)
    next(iter(web))
    url = f"https://{sandbox.get_host(8000)}/"
    token = {"E2B-Traffic-Access-Token": sandbox.traffic_access_token}
    print(httpx.get(url).status_code, httpx.get(url, headers=token).text)
"""

JAVASCRIPT = """
import { Sandbox } from "e2b";
const sandbox = await Sandbox.create({ network: { allowPublicTraffic: false } });
await sandbox.files.write("index.html", "page");
await new Promise((onStdout) =>
  sandbox.commands.run("python -u -m http.server -b 127.0.0.1", { background: true, onStdout }));
const url = `https://${sandbox.getHost(8000)}/`;
const headers = { "E2B-Traffic-Access-Token": sandbox.trafficAccessToken };
console.log(`${(await fetch(url)).status}`, await (await fetch(url, { headers })).text());
process.exit(0);
"""


def answer_with_loopback(listener):
    while (asked := listener.recvfrom(512))[0]:
        query, client = asked
        question = query[12 : query.index(b"\0", 12) + 5]
        wants_ipv4 = question[-4:-2] == b"\0\1"
        head = query[:2] + b"\x81\x80\0\1\0" + bytes([wants_ipv4]) + bytes(4)
        record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x7f\0\0\1" if wants_ipv4 else b""
        listener.sendto(head + question + record, client)


@pytest.fixture
def with_wildcard_dns(tmp_path):
    """Words to put before a command, for which every name is then 127.0.0.1."""
    address = ("127." + ".".join(str(random.randint(2, 254)) for _ in range(3)), 53)
    settings = tmp_path / "resolv.conf"
    settings.write_text(f"nameserver {address[0]}\n")
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(address)
        thread = threading.Thread(target=answer_with_loopback, args=[listener])
        thread.start()
        script = 'mount --bind "$0" /etc/resolv.conf && exec "$@"'
        yield ["unshare", "--mount", "sh", "-c", script, settings]
        listener.sendto(b"", address)
        thread.join()


def test_the_sdks_need_no_sandbox_url(server, start_server, tmp_path, with_wildcard_dns):
    certificate, key = make_certificate(tmp_path, "*.sandbar.test")
    secure = another(server, start_server, "--tls-cert-file", certificate, "--tls-key-file", key)
    domain = secure.env["E2B_DOMAIN"]
    assert domain.startswith("sandbar.test:")
    assert (secure.url, secure.env["E2B_SANDBOX_URL"]) == (f"https://api.{domain}", "")
    trust = dict.fromkeys(["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"], str(certificate))

    def run(*command, env=trust):
        return subprocess.run(
            [*with_wildcard_dns, *command],
            cwd=REPO / "tests/e2e/sdk/js",
            env=os.environ | secure.env | env,
            capture_output=True,
            text=True,
            timeout=120,
        )

    for sdk in [(sys.executable, "-c", PYTHON), ("node", "--input-type=module", "-e", JAVASCRIPT)]:
        result = run(*sdk)
        assert result.stdout == "403 page\n", result.stderr
    assert "base" in run(SANDBAR, "get", "sbs").stdout
    assert "certificate" in run(SANDBAR, "get", "sbs", env={}).stderr


def test_a_bad_pair_is_refused_before_anything_is_written(server, tmp_path):
    certificate, _ = make_certificate(tmp_path, "*.sandbar.test")
    serve = ["serve", "--data-dir", tmp_path / "data", "--tls-cert-file", certificate]
    assert "--tls-key-file" in sandbar(*serve, check=False).stderr
    assert "private key" in sandbar(*serve, "--tls-key-file", certificate, check=False).stderr
    assert not (tmp_path / "data").exists()
