"""Runs `sandbar serve` and speaks to it over one raw socket, so that no SDK's time is counted."""

import base64
import json
import os
import socket
import struct
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BIN = Path(__file__).resolve().parents[1] / "build/bin"
API_KEY = "e2b_" + "0" * 40
PATIENCE = 120
BLOCK = 1 << 20
POOL = 4
POOLED, UNPOOLED = "base", "no-pool"
COMMAND = ["/bin/bash", "-l", "-c", "echo x"]


def expect_x(who: str, output: str) -> None:
    if output != "x\n":
        raise RuntimeError(f"{who} printed {output!r}")


@dataclass(frozen=True)
class Sandbox:
    id: str
    token: str

    @property
    def agent_headers(self) -> str:
        return f"E2b-Sandbox-Id: {self.id}\r\nX-Access-Token: {self.token}\r\n"


class Client:
    """One kept-alive connection. A response must be read to its end before the next request."""

    def __init__(self, port: int, host: str = "127.0.0.1", key: str = API_KEY) -> None:
        self.key = key
        self.socket = socket.create_connection((host, port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")

    def create(self, template: str, **fields: Any) -> Sandbox:
        body = json.dumps({"templateID": template, "timeout": 3600} | fields).encode()
        made = json.loads(self.api("POST /v2/sandboxes", body))
        return Sandbox(made["sandboxID"], made["envdAccessToken"])

    def kill(self, sandbox: Sandbox) -> None:
        self.api(f"DELETE /sandboxes/{sandbox.id}")

    def run(self, sandbox: Sandbox, command: list[str]) -> tuple[float, str]:
        """Gives the perf_counter() at the command's first output, and all of its output."""
        start = {"process": {"cmd": command[0], "args": command[1:]}, "stdin": False}
        message = json.dumps(start).encode()
        frame = struct.pack(">BI", 0, len(message)) + message
        headers = sandbox.agent_headers + "Content-Type: application/connect+json\r\n"
        first_output, stream = None, b""
        for piece in self._request("POST /process.Process/Start", headers, len(frame), [frame]):
            stream += piece
            if first_output is None and b'"stdout"' in stream:
                first_output = time.perf_counter()
        if first_output is None:
            raise RuntimeError(f"{command} printed nothing: {stream!r}")
        data = (frame.get("event", {}).get("data", {}) for frame in connect_frames(stream))
        return first_output, b"".join(base64.b64decode(d.get("stdout", "")) for d in data).decode()

    def time_command(self, sandbox: Sandbox) -> float:
        """Gives the perf_counter() at the first output of COMMAND."""
        first_output, output = self.run(sandbox, COMMAND)
        expect_x("Sandbar", output)
        return first_output

    def create_and_run(self, template: str) -> tuple[Sandbox, float]:
        """Also gives the seconds from the create request to the first output of COMMAND."""
        start = time.perf_counter()
        sandbox = self.create(template)
        return sandbox, self.time_command(sandbox) - start

    def install(self, sandbox: Sandbox, program: Path) -> str:
        """Copies a program into the sandbox, and gives its path there."""
        path = f"/tmp/{program.name}"
        line = f"POST /files?path={path}"
        self.to_agent(sandbox, line, "application/octet-stream", program.read_bytes())
        self.run(sandbox, ["/bin/chmod", "-v", "+x", path])
        return path

    def run_code(self, sandbox: Sandbox, code: str) -> tuple[float, list[bytes]]:
        """Gives the perf_counter() at the interpreter's first result, and all of its lines."""
        body = json.dumps({"code": code}).encode()
        headers = sandbox.agent_headers + "E2b-Sandbox-Port: 49999\r\n"
        first_result, stream = 0.0, b""
        for piece in self._request("POST /execute", headers, len(body), [body]):
            stream += piece
            if not first_result and b'"result"' in stream:
                first_result = time.perf_counter()
        return first_result, stream.splitlines()

    def upload(self, sandbox: Sandbox, path: str, size: int) -> None:
        headers = sandbox.agent_headers + "Content-Type: application/octet-stream\r\n"
        blocks = [b"x" * BLOCK] * (size // BLOCK)
        b"".join(self._request(f"POST /files?path={path}", headers, size, blocks))

    def download(self, sandbox: Sandbox, path: str) -> int:
        """Gives the file's size."""
        size = int(
            self._ask(f"GET /files?path={path}", sandbox.agent_headers, 0, [])[b"content-length"]
        )
        room, left = memoryview(bytearray(BLOCK)), size
        while left > 0 and (count := self.input.readinto1(room[:left])):
            left -= count
        return size - left

    def to_agent(self, sandbox: Sandbox, line: str, content_type: str, body: bytes) -> bytes:
        headers = sandbox.agent_headers + f"Content-Type: {content_type}\r\n"
        return b"".join(self._request(line, headers, len(body), [body]))

    def api(self, line: str, body: bytes = b"") -> bytes:
        headers = f"X-API-Key: {self.key}\r\nContent-Type: application/json\r\n"
        return b"".join(self._request(line, headers, len(body), [body]))

    def _request(
        self, line: str, headers: str, size: int, body: Iterable[bytes]
    ) -> Iterator[bytes]:
        return self._body(self._ask(line, headers, size, body))

    def _ask(self, line: str, headers: str, size: int, body: Iterable[bytes]) -> dict[bytes, bytes]:
        """Gives the fields of a successful response."""
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\n{headers}Content-Length: {size}\r\n\r\n"
        blocks = iter(body)
        self.socket.sendall(head.encode() + next(blocks, b""))
        for block in blocks:
            self.socket.sendall(block)

        status = self.input.readline()
        fields = {}
        while field := self.input.readline().strip():
            name, _, value = field.partition(b": ")
            fields[name.lower()] = value
        if not status.startswith(b"HTTP/1.1 2"):
            raise RuntimeError(f"{line}: {status!r} {b''.join(self._body(fields))!r}")
        return fields

    def _body(self, fields: dict[bytes, bytes]) -> Iterator[bytes]:
        if b"transfer-encoding" in fields:
            return self._chunks()
        return self._exactly(int(fields.get(b"content-length", 0)))

    def _chunks(self) -> Iterator[bytes]:
        while size := int(self.input.readline(), 16):
            yield from self._exactly(size)
            self.input.readline()
        self.input.readline()

    def _exactly(self, size: int) -> Iterator[bytes]:
        while size > 0:
            piece = self.input.read(min(size, BLOCK))
            if not piece:
                raise RuntimeError("the server closed the connection in the middle of a body")
            size -= len(piece)
            yield piece


def connect_frames(stream: bytes) -> Iterator[Any]:
    while stream:
        end = 5 + int.from_bytes(stream[1:5], "big")
        yield json.loads(stream[5:end])
        stream = stream[end:]


class Server:
    """`sandbar serve`. It is ready once this is made."""

    def __init__(self, data_dir: Path, flags: list[str]) -> None:
        self.data_dir, self.flags = data_dir, flags
        self.start()

    def start(self) -> None:
        command = [str(BIN / "sandbar"), "serve", "--data-dir", str(self.data_dir), *self.flags]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        url = next((line for line in self.process.stdout or [] if "E2B_API_URL" in line), None)
        if url is None:
            raise RuntimeError("the server ended before it was ready")
        self.pid, self.port = self.process.pid, int(url.rpartition(":")[2])

    def stop(self) -> None:
        """Its sandboxes run on."""
        self.process.terminate()
        self.process.wait(PATIENCE)

    def point_sdk_here(self) -> None:
        for name in ("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"):
            os.environ[name] = f"http://127.0.0.1:{self.port}"

    def cli(self, *args: str, stdin: str = "") -> str:
        env = {"E2B_API_URL": f"http://127.0.0.1:{self.port}", "E2B_API_KEY": API_KEY}
        return subprocess.check_output(
            [BIN / "sandbar", *args], input=stdin, env=env, text=True, timeout=PATIENCE
        )

    def get(self, *what: str) -> Any:
        return json.loads(self.cli("get", *what, "-o", "json"))

    def copy_template(self, name: str, new_name: str) -> None:
        """The copy has no pool."""
        template = self.get("sbt", name) | {"metadata": {"name": new_name}}
        self.cli("apply", "-f", "-", stdin=json.dumps(template))

    def resize_pool(self, name: str, size: int) -> None:
        pool = self.get("sbs", name)
        pool["metadata"] = {"name": name, "labels": pool["metadata"]["labels"]}
        pool["spec"]["replicas"] = size
        self.cli("apply", "-f", "-", stdin=json.dumps(pool))

    def wait_for_pods(self, count: int) -> None:
        """Until there are just that many, all running."""
        deadline = time.monotonic() + PATIENCE
        while True:
            phases = [pod.get("status", {}).get("phase") for pod in self.get("pods")["items"]]
            if phases == ["Running"] * count:
                return
            if time.monotonic() > deadline:
                raise RuntimeError(f"expected {count} running pods, but their phases are {phases}")
            time.sleep(0.2)


@contextmanager
def serving(data_dir: Path, pool: int, *more_flags: str) -> Iterator[Server]:
    """On leaving, removes all that the server made."""
    flags = ["--listen", "127.0.0.1:0", "--api-key", API_KEY, "--pool", str(pool)]
    server = None
    try:
        server = Server(data_dir, [*flags, "--log-level", "warn", *more_flags])
        yield server
    finally:
        if server:
            server.stop()
        if data_dir.exists():
            reset = [str(BIN / "sandbar"), "reset", "--data-dir", str(data_dir)]
            subprocess.run(reset, check=True, stdout=subprocess.DEVNULL)
