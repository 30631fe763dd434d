"""Runs the real agent as pid 1 of its own namespaces, and speaks its protocol."""

import base64
import contextlib
import hashlib
import http.client
import json
import os
import shutil
import socket
import struct
import subprocess
import tempfile
import time
import urllib.parse
from dataclasses import dataclass
from pathlib import Path

BINARY = Path(
    os.environ.get("SANDBAR_AGENT", Path(__file__).parents[2] / "build/bin/sandbar-agent")
)
SECRET = "init-secret"
HOST = {"X-Sandbar-Init": SECRET}
TOKEN = "tok"
PATIENCE = 30
MIB = 1 << 20

PASSWD = """root:x:0:0::{folder}/root:/bin/sh
not a line
wraps:x:4294967295:0::/:/bin/sh
user:x:1000:1000::{folder}/home:/bin/sh
homeless:x:1001:1001::/nonexistent:/bin/sh
"""
GROUP = "root:x:0:\nuser:x:1000:\nstaff:x:50:other,user\nusers:x:51:username\n"

# The agent gets an /etc, terminals and a small disk of its own.
SETUP = """set -e
ip link set lo up
mount -t devpts -o newinstance devpts /dev/pts
mount -t tmpfs -o size=1m tmpfs small
mount -n --bind etc /etc
exec "$@"
"""


class CallError(Exception):
    def __init__(self, code, message):
        super().__init__(f"{code}: {message}")
        self.code = code


@contextlib.contextmanager
def refused(code, fragment=""):
    try:
        yield
    except CallError as error:
        assert error.code == code and fragment in str(error), error
    else:
        raise AssertionError(f"expected {code}, but it succeeded")


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.01)
    return value


def b64(data):
    return base64.b64encode(data).decode()


def frame(message):
    data = json.dumps(message).encode()
    return struct.pack(">BI", 0, len(data)) + data


def as_user(name):
    return {"Authorization": "Basic " + b64(f"{name}:".encode())}


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


class Stream:
    """The messages of a streamed response. Raises the error of its end frame."""

    def __init__(self, connection):
        self.connection = connection
        self.response = connection.getresponse()
        assert self.response.status == 200, self.response.read()

    def __iter__(self):
        return self

    def __next__(self):
        flag, size = struct.unpack(">BI", self.response.read(5))
        message = json.loads(self.response.read(size))
        if flag == 0:
            return message
        assert flag == 2 and self.response.read() == b""
        self.close()
        if "error" in message:
            raise CallError(**message["error"])
        raise StopIteration

    def close(self):
        self.response.close()
        self.connection.close()


class Command:
    def __init__(self, stream):
        self.stream = stream
        self.pid = next(stream)["event"]["start"]["pid"]
        self.selector = {"pid": self.pid}
        self.stdout, self.stderr, self.pty = bytearray(), bytearray(), bytearray()
        self.end = None

    def _take(self, message):
        assert self.end is None, "an event came after the end"
        for name, data in message["event"].get("data", {}).items():
            getattr(self, name).extend(base64.b64decode(data))
        self.end = message["event"].get("end")

    def expect(self, text):
        while text not in self.stdout + self.pty:
            self._take(next(self.stream))
        return self

    def wait(self):
        for message in self.stream:
            self._take(message)
        assert self.end is not None
        return self


class Agent:
    """`wrapper` is a command line that runs the agent's."""

    def __init__(self, *arguments, wrapper=(), accounts=True, **popen):
        self.folder = Path(tempfile.mkdtemp(prefix="sandbar-agent-test-"))
        self.home = self.folder / "home"
        self.connections = []
        self._make_folders(accounts)
        digest = hashlib.sha256(SECRET.encode()).hexdigest()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.process = subprocess.Popen(
            [
                *["unshare", "--pid", "--net", "--mount-proc", "--fork", "--kill-child"],
                *["sh", "-c", SETUP, "sh", *wrapper, self.folder / "agent"],
                *["--listen-fd", str(self.listener.fileno()), *arguments],
            ],
            cwd=self.folder,
            env={
                "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
                "SANDBAR_INIT_DIGEST": digest,
                "FROM": "image",
            },
            pass_fds=[self.listener.fileno(), *popen.pop("pass_fds", [])],
            **{"stdin": subprocess.DEVNULL, **popen},
        )

    def _make_folders(self, accounts):
        self.folder.chmod(0o755)
        for name in ("home", "root", "etc", "small"):
            (self.folder / name).mkdir()
        os.chown(self.home, 1000, 1000)
        shutil.copy(BINARY, self.folder / "agent")  # Where any user can run it.
        if accounts:
            (self.folder / "etc/passwd").write_text(PASSWD.format(folder=self.folder))
            (self.folder / "etc/group").write_text(GROUP)

    def stop(self):
        for connection in [*self.connections, self.listener]:
            connection.close()
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def pid(self):
        """Of the namespace's first process, as this machine sees it."""
        assert self.request("GET", "/health").status == 204
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                if int(stat.read_text().rpartition(")")[2].split()[1]) == self.process.pid:
                    return int(stat.parent.name)
        raise AssertionError("the agent is not running")

    def peak_memory(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    def descriptors(self):
        links = []
        for fd in Path(f"/proc/{self.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                links.append(os.readlink(fd))
        return [link for link in links if not link.startswith("socket:")]

    def connect(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        self.connections.append(connection)
        return connection

    def send(self, method, target, body=None, headers=None, token=TOKEN):
        connection = self.connect()
        credentials = {"X-Access-Token": token} if token else {}
        connection.request(method, target, body, credentials | (headers or {}))
        return connection

    def request(self, method, target, body=None, headers=None, token=TOKEN):
        with contextlib.closing(self.send(method, target, body, headers, token)) as connection:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def init(self, **fields):
        reply = self.request("POST", "/init", json.dumps({"accessToken": TOKEN} | fields), HOST)
        assert reply.status == 204, reply.body
        return self

    def call(self, method, headers=None, **message):
        headers = {"Content-Type": "application/json"} | (headers or {})
        reply = self.request("POST", method, json.dumps(message), headers)
        if reply.status != 200:
            raise CallError(**reply.json())
        return reply.json()

    def open_stream(self, method, body, headers=None):
        headers = {"Content-Type": "application/connect+json"} | (headers or {})
        return Stream(self.send("POST", method, body, headers))

    def ps(self, method, headers=None, **message):
        return self.call(f"/process.Process/{method}", headers, **message)

    def fs(self, method, headers=None, **message):
        return self.call(f"/filesystem.Filesystem/{method}", headers, **message)

    def start(self, script, headers=None, config=None, **options):
        process = {"cmd": "bash", "args": ["-c", script]} | (config or {})
        request = frame({"process": process, "stdin": False} | options)
        return Command(self.open_stream("/process.Process/Start", request, headers))

    def attach(self, selector, headers=None):
        request = frame({"process": selector})
        return Command(self.open_stream("/process.Process/Connect", request, headers))

    def run(self, script, headers=None, **config):
        """The output of a script that must succeed."""
        command = self.start(script, headers, config).wait()
        assert command.end["exitCode"] == 0, command.stderr
        return command.stdout.decode().strip()

    def program_names(self):
        """Of every process in the sandbox, zombies too."""
        names = []
        for name in Path(f"/proc/{self.pid}/root/proc").glob("[0-9]*/comm"):
            with contextlib.suppress(OSError):
                names.append(name.read_text().strip())
        return sorted(names)

    def upload(self, path, body, headers=None, **query):
        headers = {"Content-Type": "application/octet-stream"} | (headers or {})
        return self.request("POST", files_url(path, **query), body, headers)

    def download(self, path, headers=None, **query):
        return self.request("GET", files_url(path, **query), None, headers)


def files_url(path, **query):
    return "/files?" + urllib.parse.urlencode(({"path": path} if path else {}) | query)
