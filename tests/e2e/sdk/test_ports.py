"""Reaching a web server inside a sandbox through the gateway."""

import socket
from pathlib import Path

import httpx
import pytest
from e2b import SandboxException
from websockets.sync.client import connect

from certificates import make_certificate
from harness import wait_until

ROUTINGS = ["header", "host", "path"]


def serve(sandbox, host="0.0.0.0", port=8000, pem=""):
    sandbox.files.write("web_app.py", Path(__file__).with_name("web_app.py").read_text())
    app = sandbox.commands.run(f"python web_app.py {host} {port} {pem}", background=True, timeout=0)
    said, complained, _ = next(iter(app))
    assert said and said.startswith("listening"), complained


@pytest.fixture
def gateway(endpoint):
    return httpx.URL(endpoint.env["E2B_SANDBOX_URL"])


@pytest.fixture
def client(gateway):
    """client(sandbox, routing) is an HTTP client for one of its ports."""

    def make(sandbox, routing, port=8000):
        if routing == "path":
            return httpx.Client(base_url=gateway.join(f"/kruise/{sandbox.sandbox_id}/{port}"))
        by_header = {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": str(port)}
        headers = by_header if routing == "header" else {"Host": sandbox.get_host(port)}
        return httpx.Client(base_url=gateway, headers=headers)

    return make


@pytest.mark.parametrize("routing", ROUTINGS)
@pytest.mark.parametrize("bound_to", ["0.0.0.0", "127.0.0.1"])
def test_requests_and_replies_pass_unchanged(sandbox, client, routing, bound_to):
    serve(sandbox, bound_to)
    with client(sandbox, routing) as web:
        seen = web.post("/a%20b/c?q=%26", content="body", headers={"X-Mine": "1"}).json()
        assert (seen["path"], seen["body"]) == ("/a%20b/c?q=%26", "body")
        assert seen["headers"]["x-mine"] == "1"
        assert web.get("/teapot").status_code == 418
        for path_of_the_api in ["/health", "/v2/sandboxes"]:
            assert web.get(path_of_the_api).json()["path"] == path_of_the_api


@pytest.mark.parametrize("routing", ROUTINGS)
def test_websocket(sandbox, client, gateway, routing):
    serve(sandbox, "127.0.0.1")
    with client(sandbox, routing) as web:
        host = web.headers.get("Host", gateway.netloc.decode())
        uri = f"ws://{host}{web.base_url.path}socket"
        headers = {name: value for name, value in web.headers.items() if name.startswith("e2b")}
    link = socket.create_connection((gateway.host, gateway.port))
    with connect(uri, sock=link, additional_headers=headers) as websocket:
        for message in ["hello", bytes(range(256)) * 1000]:
            websocket.send(message)
            assert websocket.recv(30) == message


def test_a_reply_is_not_buffered(sandbox, client):
    serve(sandbox)
    with client(sandbox, "host") as web, web.stream("GET", "/stream") as reply:
        lines = reply.iter_lines()
        assert next(lines) == "first"
        web.post("/release")
        assert list(lines) == ["second"]


def test_one_connection_carries_several_sandboxes(create, gateway):
    sandboxes = {8001: create(), 8002: create()}
    for port, sandbox in sandboxes.items():
        serve(sandbox, port=port)
    with httpx.Client(base_url=gateway) as web:
        for port in [8001, 8002, 8001]:
            assert (
                web.get("/", headers={"Host": sandboxes[port].get_host(port)}).json()["port"]
                == port
            )


@pytest.mark.parametrize("routing", ROUTINGS)
def test_errors_that_the_sdks_match_on(endpoint, sandbox, client, routing):
    with client(sandbox, routing) as web:
        closed = web.get("/")
        sandbox.kill()
        if endpoint.on_cluster:
            # Each gateway learns of it from its watch.
            wait_until(lambda: "not found" in web.get("/").text, "the gateway to drop the route")
        gone = web.get("/")
    assert (closed.status_code, gone.status_code) == (502, 502)
    assert "port is not open" in closed.json()["message"]
    assert (closed.json()["sandboxId"], closed.json()["port"]) == (sandbox.sandbox_id, 8000)
    assert gone.json()["message"] == "The sandbox was not found"


def test_private_ports_need_the_traffic_token(create, client):
    sandbox = create(network={"allow_public_traffic": False})
    serve(sandbox)
    with client(sandbox, "host") as web:
        assert web.get("/").status_code == 403
        assert sandbox.connect().traffic_access_token == sandbox.traffic_access_token
        for token, status in [("wrong", 403), (sandbox.traffic_access_token, 200)]:
            assert web.get("/", headers={"E2B-Traffic-Access-Token": token}).status_code == status


def test_a_masked_host_and_a_port_that_speaks_tls(create, client, tmp_path):
    network = {"mask_request_host": "app-${PORT}.internal:${PORT}", "https_ports": [8443, 8001]}
    sandbox = create(network=network)
    assert sandbox.get_info().network.items() >= network.items()
    certificate, key = make_certificate(tmp_path, "anything.test")
    sandbox.files.write("tls.pem", key.read_text() + certificate.read_text())
    serve(sandbox, port=8443, pem="tls.pem")
    serve(sandbox, port=8001)
    with client(sandbox, "host", 8443) as web:
        seen = web.post("/", content="secret").json()
    assert (seen["body"], seen["headers"]["host"]) == ("secret", "app-8443.internal:8443")
    assert seen["headers"]["x-forwarded-host"] == sandbox.get_host(8443)
    with client(sandbox, "header", 8001) as web:
        plain = web.get("/")
    assert plain.status_code == 502 and "httpsPorts" in plain.json()["message"]
    with pytest.raises(SandboxException, match=r"network\.maskRequestHost"):
        create(network={"mask_request_host": "a\r\nX-Evil: 1"})


def test_the_agent_takes_only_its_own_token(create, client, endpoint):
    def token_of(sandbox):
        return endpoint.http("GET", f"/sandboxes/{sandbox.sandbox_id}").json()["envdAccessToken"]

    sandbox, other = create(), create()
    with client(sandbox, "header", 49983) as agent:
        assert agent.get("/health").status_code == 204
        assert agent.get("/envs").status_code == 401
        for token, status in [(token_of(other), 401), (token_of(sandbox), 200)]:
            assert agent.get("/envs", headers={"X-Access-Token": token}).status_code == status
