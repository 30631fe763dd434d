"""Runs in a sandbox, holds one of each thing that a process can, and serves them on port 8000."""

import contextlib
import ctypes
import fcntl
import json
import mmap
import os
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

IN_CREATE = 0x100
count = 0

# Two ends of a connection over loopback, with bytes under way; and one over the pod's address.
listener = socket.create_server(("", 0))
near = socket.create_connection(("127.0.0.1", listener.getsockname()[1]))
far = listener.accept()[0]
near.sendall(b"early")
outside = socket.create_connection((socket.gethostname(), listener.getsockname()[1]), 5)
outside_peer = listener.accept()[0]

# With this argument, one more whose writer is held up by a reader that takes nothing.
writer = socket.create_connection(("127.0.0.1", listener.getsockname()[1]))
reader = listener.accept()[0]
backlog = writer.send(bytes(1 << 24), socket.MSG_DONTWAIT) if "backlog" in sys.argv else 0

os.mkdir("watched")
libc = ctypes.CDLL(None)
inotify = libc.inotify_init()
for path in [b"watched", b"/etc/passwd", b"/var/tmp"]:
    assert libc.inotify_add_watch(inotify, path, IN_CREATE) > 0

deleted = os.open("deleted", os.O_RDWR | os.O_CREAT)
os.write(deleted, b"ghost")
os.unlink("deleted")
locked = os.open("locked", os.O_RDWR | os.O_CREAT)
fcntl.flock(locked, fcntl.LOCK_EX)
shm = os.open("/dev/shm/block", os.O_RDWR | os.O_CREAT)
os.write(shm, b"shared")
shared = mmap.mmap(shm, 6)
unix = socket.socket(socket.AF_UNIX)
unix.bind("unix.sock")
unix.listen()
began = time.monotonic()


def refused(attempt):
    with contextlib.suppress(ConnectionError, BlockingIOError):
        return attempt() == b""
    return True


def try_everything():
    near.sendall(b" late")
    os.mkdir("watched/new")
    socket.socket(socket.AF_UNIX).connect("unix.sock")
    rival = os.open("locked", os.O_RDONLY)
    return {
        "loopback": far.recv(10, socket.MSG_WAITALL).decode(),
        "backlog arrives": len(reader.recv(backlog, socket.MSG_WAITALL)) == backlog > 0,
        "outside is reset": refused(lambda: outside.recv(1)),
        "inotify": os.read(inotify, 64)[16:].rstrip(b"\0").decode(),
        "deleted": os.pread(deleted, 5, 0).decode(),
        "locked": refused(lambda: fcntl.flock(rival, fcntl.LOCK_EX | fcntl.LOCK_NB)),
        "shm": shared[:].decode(),
        "clock goes on": time.monotonic() > began,
    }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        global count
        count += 1
        body = json.dumps(try_everything() if self.path == "/all" else count).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
threading.Thread(target=server.serve_forever).start()
print("serving", file=sys.stdout, flush=True)
