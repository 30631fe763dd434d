"""The gateway dials sandboxes alone, and passes on only what has one reading."""

import socket

import httpx
import pytest

from harness import wait_until

# It answers with all that it has heard so far.
RECORDER = """
import socket
heard = b""
with socket.create_server(("", 8000)) as listener:
    while client := listener.accept()[0]:
        heard += client.recv(65536)
        client.sendall(b"HTTP/1.1 200 OK\\r\\nConnection: close\\r\\n\\r\\n" + heard)
        client.close()
"""


def statuses(server, request):
    """Of each answer on one connection, until the server closes it."""
    url = httpx.URL(server.url)
    with socket.create_connection((url.host, url.port), 30) as stream:
        stream.sendall(request.replace("|", "\r\n").encode())
        answers = stream.makefile("rb").read().split(b"HTTP/1.1 ")[1:]
    return [int(answer[:3]) for answer in answers]


def test_no_request_makes_it_dial_an_address_of_the_clients_choice(server, sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        address, box = f"127.0.0.1:{port}", sandbox.sandbox_id
        for head, status in [
            (f"GET http://{address}/ HTTP/1.1|Host: {address}", 401),
            (f"GET //{address}/ HTTP/1.1|Host: {address}", 401),
            (f"CONNECT {address} HTTP/1.1|Host: {address}", 401),
            (f"CONNECT {address} HTTP/1.1|E2b-Sandbox-Id: {box}|E2b-Sandbox-Port: {port}", 403),
            (f"GET http://{address}/ HTTP/1.1|E2b-Sandbox-Id: {box}|E2b-Sandbox-Port: {port}", 502),
            (f"GET /kruise/127.0.0.1/{port}/ HTTP/1.1", 502),
            (f"GET / HTTP/1.1|Host: {port}-{box}.localhost|X-Forwarded-Host: {address}", 502),
            (
                f"GET / HTTP/1.1|X-Sandbox-ID: a|X-Sandbox-Pod-IP: 127.0.0.1|"
                f"X-Sandbox-Port: {port}",
                400,
            ),
        ]:
            assert statuses(server, f"{head}|Connection: close||") == [status], head
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_a_request_with_two_readings_ends_its_connection_unsent(server, sandbox):
    sandbox.files.write("recorder.py", RECORDER)
    sandbox.commands.run("python3 recorder.py", background=True)
    host = sandbox.get_host(8000)

    def heard():
        reply = httpx.get(server.url + "/plain", headers={"Host": host})
        return reply.is_success and reply.text

    wait_until(heard)
    for framing in [
        "Content-Length: 5|Transfer-Encoding: chunked",
        "Transfer-Encoding: chunked|Transfer-Encoding: identity",
        "Transfer-Encoding: identity|Content-Length: 5",
        "Transfer-Encoding : chunked",
        "Transfer-Encoding:| chunked|Content-Length: 5",
        "Transfer-Encoding: \vchunked",
        "A: b\nTransfer-Encoding: chunked",
        "A: b\rTransfer-Encoding: chunked",
        "Content-Length: 5|Content-Length: 0",
        "Content-Length: +5",
        "Content-Length: 0x5",
        f"Host: {host}|Content-Length: 5",
    ]:
        first, second = (f"POST /{path} HTTP/1.1|Host: {host}|" for path in ["first", "second"])
        assert statuses(server, f"{first}{framing}||0||{second}|") == [400], framing
    assert "POST" not in heard()
