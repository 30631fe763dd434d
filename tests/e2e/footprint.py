"""What an embedded server holds of the machine."""

import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from harness import wait_until
from pods import parent_cgroups, read

# Through the library that Sandbar itself links, since the program `nft` may be missing.
LIST_RULES = """
import ctypes
nft = ctypes.CDLL("libnftables.so.1")
nft.nft_ctx_new.restype = ctypes.c_void_p
context = ctypes.c_void_p(nft.nft_ctx_new(0))
nft.nft_ctx_output_set_flags(context, 1 << 4)  # JSON
assert nft.nft_run_cmd_from_buffer(context, b"list ruleset") == 0
ctypes.CDLL(None).fflush(None)
"""


def descriptors(pid):
    return len(list(Path(f"/proc/{pid}/fd").iterdir()))


def status_of(pid, field):
    return int(re.search(rf"^{field}:\s+(\d+)", read(f"/proc/{pid}/status"), re.MULTILINE)[1])


def cpu_ticks(pid):
    user, system = read(f"/proc/{pid}/stat").rpartition(")")[2].split()[11:13]
    return int(user) + int(system)


def children(pid):
    """Zombies too."""
    every = Path("/proc").glob("[0-9]*/stat")
    parents = {int(path.parent.name): read(path).rpartition(")")[2].split()[1:2] for path in every}
    return [child for child, parent in parents.items() if parent == [str(pid)]]


def processes(server):
    """The ids of the server, its launcher and its uplink, by those names."""
    found = {"server": server.process.pid}
    for pid in children(server.process.pid):
        for role in {"launcher", "uplink"} & set(read(f"/proc/{pid}/cmdline").split("\0")):
            found[role] = pid
    return found


def router(server):
    """The path of the namespace to which pods are linked."""
    launcher = processes(server)["launcher"]
    own = Path(f"/proc/{launcher}/ns/net").readlink()
    held = Path(f"/proc/{launcher}/fd").glob("[0-9]")
    return next(fd for fd in held if fd.readlink().match("net:*") and fd.readlink() != own)


def in_router(server, *command):
    entered = ["nsenter", f"--net={router(server)}", *command]
    return json.loads(subprocess.run(entered, capture_output=True, check=True).stdout)


def set_elements(server):
    rules = in_router(server, sys.executable, "-c", LIST_RULES)["nftables"]
    return [element for one in rules if "set" in one for element in one["set"].get("elem", [])]


def counts(server):
    """All that must come back to the very number that it was."""
    folder, roles = str(server.data_dir), processes(server)
    cgroups = [one for top in parent_cgroups(server) for one in os.walk(top)]
    disks = Path("/sys/block").glob("loop*/loop/backing_file")
    numbers = Path("/run/sandbar-pods").glob("*")
    found = {
        "processes": sum(len(children(pid)) for pid in roles.values()),
        "cgroups": len(cgroups),
        "loop devices": sum(folder in read(disk) for disk in disks),
        "id ranges": sum(number.resolve().is_relative_to(folder) for number in numbers),
        "links": len(in_router(server, "ip", "-json", "link")),
        "routes": len(in_router(server, "ip", "-json", "route")),
        "homes": len(list(server.data_dir.glob("node/pods/*"))),
        "objects": len(server.list("sbx") + server.list("pods")),
    }
    for role, pid in roles.items():
        found[f"descriptors of the {role}"] = descriptors(pid)
        found[f"mounts of the {role}"] = read(f"/proc/{pid}/mountinfo").count(folder)
    return found


def kibibytes(server):
    """Memory and disk, which allocators and SQLite give back only roughly."""
    found = {
        f"memory of the {r}": status_of(pid, "RssAnon") for r, pid in processes(server).items()
    }
    usage = ["du", "-sk", "--exclude=images", "--exclude=store.db-wal", server.data_dir]
    found["disk"] = int(subprocess.run(usage, capture_output=True, check=True).stdout.split()[0])
    return found


def wait_for_nothing_stray(server):
    """Until each Sandbox has one pod, one home and one running container, and no others exist."""

    def tally():
        cgroups = list(parent_cgroups(server)[0].glob("*/cgroup.procs"))
        homes = list(server.data_dir.glob("node/pods/*"))
        return {
            "sandboxes": len(server.list("sbx")),
            "pods": len(server.list("pods")),
            "homes in use": sum((home / "pod.json").exists() for home in homes),
            "containers": len(containers(cgroups)),
            "cgroups less spares": len(cgroups) - sum(not (h / "pod.json").exists() for h in homes),
        }

    with contextlib.suppress(AssertionError):
        return wait_until(lambda: len(set(tally().values())) == 1)
    raise AssertionError(f"these differ: {tally()}")


def containers(cgroups):
    """The processes in them that are the first of a pid namespace."""
    members = [pid for cgroup in cgroups for pid in read(cgroup).split()]
    return [p for p in members if re.search(r"^NSpid:.*\s1$", read(f"/proc/{p}/status"), re.M)]
