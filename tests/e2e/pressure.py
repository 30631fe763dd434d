"""Raw clients that can stall, and caps on what a server spends on them."""

import contextlib
import http.client
import re
import resource
import socket
import time
from pathlib import Path

MIB = 1 << 20
# Far above what any of these tests takes on a busy machine, and below the server's own timeouts.
PATIENCE = 20


def memory_of(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) * 1024


@contextlib.contextmanager
def capped(server, mebibytes):
    """The block must end within PATIENCE, and raise the server's peak memory by less than that."""
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    before, began = memory_of(server, "VmRSS"), time.monotonic()
    yield
    assert time.monotonic() - began < PATIENCE
    assert (memory_of(server, "VmHWM") - before) / MIB < mebibytes


def head(line, headers=None):
    fields = {"Host": "localhost"} | (headers or {})
    lines = [f"{line} HTTP/1.1", *(f"{name}: {value}" for name, value in fields.items())]
    return ("\r\n".join(lines) + "\r\n\r\n").encode()


def answer(connection):
    """The response on a raw connection, whose body is yet to be read."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response


class Crowd(contextlib.ExitStack):
    """Connections to a server, which are closed with it."""

    def __init__(self, server):
        super().__init__()
        host, port = server.address.split(":")
        self.address = (host, int(port))
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    def send(self, data):
        """On a new connection, which the server may close."""
        connection = self.enter_context(socket.create_connection(self.address, PATIENCE))
        with contextlib.suppress(ConnectionError):
            connection.sendall(data)
        return connection
