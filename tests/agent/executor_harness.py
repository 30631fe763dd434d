"""Runs the real task executor in namespaces that outlive it, as a pod's do."""

import contextlib
import ctypes
import hashlib
import http.client
import json
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agent_harness import BINARY, PATIENCE, Reply, until

EXECUTOR = BINARY.with_name("sandbar-task-executor")
KEY = "task-key"
WITH_KEY = {"SANDBAR_TASK_KEY_DIGEST": hashlib.sha256(KEY.encode()).hexdigest()}
OFF_LOOPBACK = "192.0.2.1"  # Also this pod's own address.
PORT = 5758

SETUP = f"""set -e
ip link set lo up
ip address add {OFF_LOOPBACK}/32 dev lo
mount -t tmpfs tmpfs /var/lib
mount -t tmpfs -o size=256k tmpfs /mnt
echo ready
exec "$@"
"""


def shell(name, script, **process):
    return {"name": name, "process": {"command": ["sh", "-c", script]} | process}


class Pod:
    def __init__(self, folder):
        self.data = folder / "data"
        self.started = []
        self.executor = None
        spaces = ["--pid", "--net", "--mount-proc", "--fork", "--kill-child"]
        self.holder = subprocess.Popen(
            ["unshare", *spaces, "sh", "-c", SETUP, "sh", BINARY, "--pause"], stdout=subprocess.PIPE
        )
        assert self.holder.stdout.readline() == b"ready\n"
        self.pid = child_of(self.holder.pid)

    def close(self):
        for process in [self.holder, *self.started]:
            process.kill()
        for process in [*self.started, self.holder]:
            process.wait()
        self.holder.stdout.close()

    def spawn(self, *command, env=None):
        enter = ["nsenter", "-t", str(self.pid), "-p", "-n", "-m"]
        env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"} | (env or {})
        self.started.append(subprocess.Popen([*enter, *command], env=env))
        return self.started[-1]

    def start(self, *flags, env=None, wrapper=(), program=None):
        program = program or [EXECUTOR, "--data-dir", self.data]
        self.executor = self.spawn(*wrapper, *program, *flags, env=env)

        def serves():
            assert self.executor.poll() is None, "the executor has ended"
            with contextlib.suppress(ConnectionError):
                return self.request("GET", "/health").status == 200

        until(serves)
        return self

    def kill_executor(self):
        os.kill(child_of(self.executor.pid), 9)
        self.executor.wait(PATIENCE)

    def processes(self, name):
        """The pids, as the pod sees them, of the programs of that name."""
        pids = []
        for comm in Path(f"/proc/{self.pid}/root/proc").glob("[0-9]*/comm"):
            with contextlib.suppress(OSError):
                if comm.read_text().strip() == name:
                    pids.append(comm.parent.name)
        return pids

    def _socket(self):
        with open(f"/proc/{self.pid}/ns/net") as network:
            assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0
        return socket.socket()

    def send(self, method, target, body=None, headers=None, host="127.0.0.1"):
        connection = http.client.HTTPConnection(host)
        with ThreadPoolExecutor(1) as thread:  # Which alone enters the pod's network.
            connection.sock = thread.submit(self._socket).result()
        connection.sock.settimeout(PATIENCE)
        try:
            connection.sock.connect((host, PORT))
            text = body if isinstance(body, str | None) else json.dumps(body)
            connection.request(method, target, text, headers or {})
        except OSError:
            connection.close()
            raise
        return connection

    def request(self, *arguments, **options):
        with contextlib.closing(self.send(*arguments, **options)) as connection:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def set(self, *tasks):
        reply = self.request("POST", "/setTasks", list(tasks))
        assert reply.status == 200, reply.body
        return reply.json()

    def names(self):
        return [task["name"] for task in self.request("GET", "/getTasks").json()]

    def status(self, name):
        return self.request("GET", f"/tasks/{name}").json()["processStatus"]

    def ending(self, name):
        return until(lambda: self.status(name).get("terminated"))

    def output(self, name, stream="stdout"):
        return self.request("GET", f"/tasks/{name}/logs?stream={stream}").body.decode()

    def run(self, task):
        """The task's ending."""
        self.set(task)
        return self.ending(task["name"])


def child_of(pid):
    return int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
