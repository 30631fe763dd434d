"""What the machine shows of a server's processes, from outside their sandboxes."""

import contextlib
import ctypes
import os
from collections.abc import Iterator
from pathlib import Path

from sandbar_client import Client, Sandbox, Server

CLONE_NEWNET = 0x40000000


def agents() -> set[Path]:
    found = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "comm").read_text() == "sandbar-agent\n":
                found.add(process)
    return found


def helpers_of(server: Server) -> list[int]:
    """The server, and every launcher and uplink that works for its data folder."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if bytes(server.data_dir) in (process / "cmdline").read_bytes():
                found.append(int(process.name))
    return found


def network_of(client: Client, sandbox: Sandbox) -> Path:
    _, name = client.run(sandbox, ["/bin/readlink", "/proc/self/ns/net"])
    for network in (agent / "ns/net" for agent in agents()):
        with contextlib.suppress(OSError):
            if os.readlink(network) == name.strip():
                return network
    raise RuntimeError(f"no agent is in {name}")


@contextlib.contextmanager
def inside(network: Path) -> Iterator[None]:
    """Sockets and processes that this thread makes meanwhile belong to that network."""

    def enter(descriptor: int) -> None:
        if ctypes.CDLL(None, use_errno=True).setns(descriptor, CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "enter a network namespace")

    with open("/proc/thread-self/ns/net") as own, network.open() as other:
        enter(other.fileno())
        try:
            yield
        finally:
            enter(own.fileno())


def busy_seconds() -> float:
    """What all of the machine's cores have worked since it started."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:8]]
    idle = ticks[3] + ticks[4]
    return (sum(ticks) - idle) / os.sysconf("SC_CLK_TCK")
