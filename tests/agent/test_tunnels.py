import os
import re
import select
import socket
import struct
import subprocess
import sys

import pytest

from agent_harness import HOST, PATIENCE, SECRET, as_user

# Answers once its client has finished, so that it needs half-closes to work.
SERVICE = """
import socket, sys
family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
server = socket.create_server((sys.argv[1], 8000), family=family)
print("ready", flush=True)
while True:
    with server.accept()[0] as client:
        client.sendall(client.makefile("rb").read()[::-1])
"""
HELLO, WELCOME, OPEN, ACCEPT, DATA, CREDIT, FINISH, RESET = range(1, 9)


def serve(agent, host="127.0.0.1"):
    config = {"cmd": sys.executable, "args": ["-c", SERVICE, host]}
    agent.start("", as_user("root"), config).expect(b"ready")


def take_over(agent, request, status):
    connection = socket.create_connection(("127.0.0.1", agent.port), PATIENCE)
    connection.sendall(f"{request}\r\nHost: agent\r\nX-Sandbar-Init: {SECRET}\r\n\r\n".encode())
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += connection.recv(1) or pytest.fail("the agent hung up")
    assert head.split()[1] == status
    return connection


class Mux:
    """The host's end, written from docs/agent.md."""

    def __init__(self, reader, writer):
        self.reader, self.writer, self.unread = reader, writer, b""
        nonce = os.urandom(16)
        self.send(HELLO, 0, nonce)
        while self.receive() != (WELCOME, 0, nonce):
            pass

    def send(self, kind, stream, payload=b""):
        body = struct.pack(">BI", kind, stream) + payload
        escaped = re.sub(b"[\xc0\xc1\xf5]", lambda byte: bytes([0xF5, byte[0][0] ^ 0x20]), body)
        os.write(self.writer, b"\xc0" + escaped + b"\xc1")

    def receive(self):
        while not (found := re.search(b"\xc0([^\xc0\xc1]*)\xc1", self.unread)):
            assert select.select([self.reader], [], [], PATIENCE)[0]
            self.unread += os.read(self.reader, 65536) or pytest.fail("the agent hung up")
        self.unread = self.unread[found.end() :]
        body = re.sub(b"\xf5(.)", lambda pair: bytes([pair[1][0] ^ 0x20]), found[1])
        return (*struct.unpack(">BI", body[:5]), body[5:])

    def check_service(self):
        self.send(OPEN, 1, struct.pack(">I", 8000))
        assert self.receive() == (ACCEPT, 1, b"")
        self.send(DATA, 1, b"\xc0\xc1\xf5!")
        self.send(FINISH, 1)
        assert [self.receive(), self.receive()] == [(DATA, 1, b"!\xf5\xc1\xc0"), (FINISH, 1, b"")]


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_connect_reaches_a_port_on_localhost(agent, host):
    serve(agent, host)
    data = os.urandom(1_000_000)
    with take_over(agent, "CONNECT localhost:8000 HTTP/1.1", b"200") as tunnel:
        tunnel.sendall(data)
        tunnel.shutdown(socket.SHUT_WR)
        assert tunnel.makefile("rb").read() == data[::-1]


@pytest.mark.parametrize(
    ("target", "status"),
    [("localhost:8000", 502), ("localhost:0", 400), ("localhost", 400), ("127.0.0.2:8000", 400)],
)
def test_connect_goes_nowhere_else(agent, target, status):
    assert agent.request("CONNECT", target, headers=HOST).status == status


def test_mux_over_a_connection(agent):
    with take_over(agent, "GET /mux HTTP/1.1\r\nUpgrade: sandbar-mux", b"101") as connection:
        mux = Mux(connection.fileno(), connection.fileno())
        mux.send(OPEN, 9, struct.pack(">I", 8000))
        kind, stream, reason = mux.receive()
        assert (kind, stream, reason[:4]) == (RESET, 9, struct.pack(">I", 502))
        serve(agent)
        mux.check_service()


def test_mux_over_stdio_carries_the_api_and_no_output_of_the_command(launch):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    agent = launch("--mux-stdio", "--", "sh", "-c", "cat; echo noise; sleep 60", **pipes)
    assert agent.process.stderr.readline() == b"noise\n"
    mux = Mux(agent.process.stdout.fileno(), agent.process.stdin.fileno())
    serve(agent.init())
    mux.check_service()


def test_mux_over_stdio_takes_a_new_host_after_one_died_mid_frame(launch, tmp_path):
    fifo = tmp_path / "to-agent"
    os.mkfifo(fifo)
    reader = os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)
    agent = launch("--mux-stdio", stdin=reader, stdout=subprocess.PIPE).init()
    os.close(reader)
    serve(agent)
    for _ in range(2):
        with open(fifo, "wb", buffering=0) as writer:
            mux = Mux(agent.process.stdout.fileno(), writer.fileno())
            mux.check_service()
            mux.send(OPEN, 1, struct.pack(">I", 8000))
            writer.write(b"\xc0\5\0\0\0\1half a fra\xf5")
