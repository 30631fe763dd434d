"""Each claim of isolation, tried from inside a sandbox against our own files and listeners."""

import os
import socket
import subprocess
import uuid
from pathlib import Path

import httpx
import pytest

from harness import AGENT_PORT, SANDBAR, output, run, wait_until
from pods import Pod, another, container, core, mount, pod_of, pod_spec, template

# These are the embedded node's promises, and not a kubelet's.
pytestmark = pytest.mark.usefixtures("server")

NAMESPACES = ["user", "pid", "mnt", "net", "ipc", "uts", "cgroup"]
ALL_PERMISSIONS = ["--allow", "hostPath,privileged,hostNamespaces"]


def libc_call(call):
    """A command that exits with 1 if the call fails."""
    return f'python3 -c "import ctypes; exit(ctypes.CDLL(None).{call} != 0)"'


MOUNT = libc_call("mount(b'none', b'/mnt', b'tmpfs', 0, None)")


def python(sandbox, source):
    """Runs it as root."""
    sandbox.files.write("/tmp/probe.py", source)
    return output(sandbox, "python3 /tmp/probe.py", user="root")


def serve_on(sandbox, address, port):
    sandbox.commands.run(f"python3 -m http.server -b {address} {port}", background=True)
    host = f"[{address}]" if ":" in address else address
    wait_until(lambda: run(sandbox, f"curl -s http://{host}:{port}").exit_code == 0, "the server")


def connect_from(sandbox, address, port):
    """The name of the error, if any."""
    return python(
        sandbox,
        f"""
import socket
try:
    socket.create_connection(({address!r}, {port}), 5)
except OSError as error:
    print(type(error).__name__)
""",
    )


def test_every_namespace_is_its_own(create):
    paths = [f"/proc/self/ns/{kind}" for kind in NAMESPACES]
    one, other = (
        output(box, f"readlink {' '.join(paths)}").split() for box in (create(), create())
    )
    assert len({*one, *other, *map(os.readlink, paths)}) == 3 * len(NAMESPACES)


def test_each_start_has_its_own_boot_id(create):
    path = Path("/proc/sys/kernel/random/boot_id")
    one, other = create(), create()
    ids = [output(sandbox, f"cat {path}") for sandbox in (one, one, other)]
    assert ids[0] == ids[1]
    one.pause(mode="filesystem")
    ids += [output(one.connect(), f"cat {path}"), path.read_text().strip()]
    assert len({uuid.UUID(id) for id in ids}) == 4


def test_root_is_nobody_special_outside(server, create, start_server):
    with another(server, start_server).create() as foreign:
        maps = [
            output(box, "cat /proc/self/uid_map").split() for box in (create(), create(), foreign)
        ]
    assert all((inside, count) == ("0", "65536") for inside, _, count in maps)
    bases = {int(base) for _, base, _ in maps}
    assert len(bases) == 3
    assert all(base >= 1 << 30 and base % 65536 == 0 for base in bases)


def test_sudo_works_and_says_nothing(sandbox):
    result = sandbox.commands.run("sudo id -u; stat -c %U /usr/bin/sudo /home/user")
    assert (result.stdout.split(), result.stderr) == (["0", "root", "user"], "")


def test_the_root_is_private_and_the_image_stays_whole(create):
    one = create()
    output(one, "sudo mv /usr/share/doc /moved; echo x | sudo tee /etc/debian_version")
    assert (
        python(one, "import os; os.rename('/var/lib', '/var/old'); print('renamed')") == "renamed"
    )
    assert (
        output(create(), "ls -d /var/lib; test ! -e /moved; cat /etc/debian_version")
        != "/var/lib\nx"
    )


def test_no_host_file_or_process_shows(server, sandbox, create, name):
    secret = server.folder / name
    secret.write_text("of the host")
    neighbour = create()
    neighbour.commands.run(f"touch /tmp/{name}; exec -a {name} sleep 100", background=True)
    wait_until(lambda: neighbour.files.exists(f"/tmp/{name}"))
    with subprocess.Popen([name, "100"], executable="sleep") as host_process:
        try:
            commands = output(sandbox, "cat /proc/[0-9]*/cmdline | tr '\\0' ' '", user="root")
        finally:
            host_process.kill()
    assert commands.startswith("sandbar-agent")
    assert name not in commands
    assert run(sandbox, f"find / /proc/*/root/ -xdev -name {name}", user="root").stdout == ""
    told = output(sandbox, "cat /proc/self/{mountinfo,cgroup} /proc/partitions; ls /sys/block")
    assert str(server.data_dir) not in told
    assert "loop" not in told


def test_no_device_of_the_host_shows_but_its_processors(sandbox):
    assert output(sandbox, "cd /sys/devices; echo * virtual/*") == "system virtual virtual/net"
    assert output(sandbox, "cat /sys/class/net/lo/type; ls /sys/devices/system/cpu/online")


def test_what_sys_says_of_its_links_is_true_and_cannot_be_changed(sandbox):
    source = """
import fcntl, socket, struct
for _, name in socket.if_nameindex():
    def ask(code):
        return fcntl.ioctl(socket.socket(), code, name.encode().ljust(40, b"\\0"))[16:]
    kind, address = struct.unpack_from("H6s", ask(0x8927))
    running = 0x40
    flags = struct.unpack_from("H", ask(0x8913))[0] & ~running
    print(name, address.hex(":"), hex(flags), *struct.unpack_from("i", ask(0x8921)), kind)
"""
    told = "for n in lo eth0; do echo $n $(cat /sys/class/net/$n/{address,flags,mtu,type}); done"
    assert output(sandbox, told) == python(sandbox, source).strip()
    modes = output(sandbox, "awk '$2 ~ \"^/sys\" { print substr($4, 1, 3) }' /proc/mounts").split()
    assert set(modes) == {"ro,"}


def test_no_descriptor_of_the_host_is_inherited(server):
    pod = Pod(server, container(script="sleep 0; find /proc/1/fd -mindepth 1 -printf '%l\\n'; :"))
    assert [line.split(":")[0] for line in pod.output().split()] == ["/dev/null", "pipe", "pipe"]
    pod.delete()


def test_the_agents_file_cannot_be_changed(sandbox):
    agent = SANDBAR.with_name("sandbar-agent")
    before = agent.stat()
    for attempt in ["echo x >> /proc/1/exe", "chmod 777 /proc/1/exe", "touch /proc/1/exe"]:
        assert run(sandbox, attempt, user="root").exit_code == 1, attempt
    assert agent.stat().st_ctime_ns == before.st_ctime_ns


def test_root_has_few_powers(sandbox):
    status = output(sandbox, "grep -E '^(CapEff|CapBnd|Seccomp):' /proc/self/status", user="root")
    assert status.split()[1::2] == ["00000000a00405fb", "00000000a00405fb", "2"]
    assert output(sandbox, "ls /dev").split() == [
        *["fd", "full", "null", "ptmx", "pts", "random", "shm"],
        *["stderr", "stdin", "stdout", "tty", "urandom", "zero"],
    ]
    for attempt in [
        MOUNT,
        libc_call("umount2(b'/proc/keys', 0)"),
        "unshare --user true",
        "unshare --net true",
        "mknod /tmp/null c 1 3",
        "hostname other",
        "test -w /proc/sys/kernel/core_pattern",
        'test -n "$(find /sys/fs/cgroup /sys/kernel -type f -writable)"',
        'test -n "$(cat /proc/keys /proc/timer_list)"',
    ]:
        assert run(sandbox, attempt, user="root").exit_code == 1, attempt


@pytest.mark.parametrize("fields", [{}, {"runtimeClassName": "runc"}], ids=["native", "runc"])
def test_dangerous_system_calls_are_denied(server, create, fields):
    # With arguments that do nothing, and that give another error where the call is let through.
    source = """
import ctypes, errno, platform
libc = ctypes.CDLL(None, use_errno=True)
def outcome(*call):
    failed = libc.syscall(*map(ctypes.c_long, (*call, 0, 0, 0, 0, 0))) < 0
    return errno.errorcode[ctypes.get_errno()] if failed else "ok"
numbers = {"x86_64": (250, 321, 298, 323, 41), "aarch64": (219, 280, 241, 282, 198)}
keyctl, bpf, perf, userfaultfd, socket = numbers[platform.machine()]
io_uring_setup, open_tree_attr = 425, 467
print(*{outcome(call, -1) for call in [keyctl, bpf, perf, userfaultfd, io_uring_setup]})
families, no_type = [*range(1, 46), 2 | 1 << 32], 15
print(*[one for one in families if outcome(socket, one, no_type) != "EAFNOSUPPORT"])
print(outcome(open_tree_attr, -1))
"""
    calls, families, newer = python(create(template(server, fields)), source).splitlines()
    assert calls == "EPERM"
    served = ["AF_UNIX", "AF_INET", "AF_INET6", "AF_NETLINK", "AF_PACKET"]
    assert [socket.AddressFamily(int(one)).name for one in families.split()] == served
    assert fields or newer == "ENOSYS"


def test_it_reaches_no_port_of_the_host_or_of_another_sandbox(server, sandbox, create):
    neighbour = create()
    serve_on(neighbour, "0.0.0.0", 8000)
    address = pod_of(server, neighbour)["status"]["podIP"]
    assert address != pod_of(server, sandbox)["status"]["podIP"]
    for own, port in [(address, 8000), ("127.0.0.1", AGENT_PORT)]:
        assert connect_from(neighbour, own, port) == ""
        assert connect_from(sandbox, address, port) == "ConnectionRefusedError"

    router = pod_of(server, sandbox)["status"]["hostIP"]
    with socket.create_server(("", 0)) as listener:
        for host in ["127.0.0.1", router]:
            for port in [listener.getsockname()[1], httpx.URL(server.url).port]:
                assert connect_from(sandbox, host, port) == "ConnectionRefusedError"
    assert [link for _, link in socket.if_nameindex() if link.startswith(("p", "eth"))] == []


def test_a_forged_source_is_dropped(server, create):
    """The router answers a genuine packet with a refusal. A forger's victim must get none."""
    forger = create(template(server, securityContext={"capabilities": {"add": ["NET_RAW"]}}))
    victim = create()
    own, stolen = (pod_of(server, box)["status"]["podIP"] for box in (forger, victim))
    router = pod_of(server, forger)["status"]["hostIP"]
    source = f"""
import socket, struct
raw = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW)
for source in [{stolen!r}, {own!r}]:
    addresses = socket.inet_aton(source) + socket.inet_aton({router!r})
    header = struct.pack("!BBHHHBBH", 0x45, 0, 28, 0, 0, 64, socket.IPPROTO_UDP, 0) + addresses
    raw.sendto(header + struct.pack("!HHHH", 9, 9, 8, 0), ({router!r}, 0))
"""
    python(forger, source)
    received = "awk '/eth0/ { print $3 }' /proc/net/dev"
    assert wait_until(lambda: int(output(forger, received))) == 1
    assert output(victim, received) == "0"


def test_its_own_ports_are_reached_through_the_gateway(server, sandbox):
    own = pod_of(server, sandbox)["status"]["podIP"]
    for port, address in enumerate(["127.0.0.1", "::1", own], 8000):
        serve_on(sandbox, address, port)
        assert httpx.get(server.url, headers={"Host": sandbox.get_host(port)}).status_code == 200


@pytest.mark.parametrize(
    ("fields", "permission"),
    [
        ({"volumes": [{"name": "host", "hostPath": {"path": "/tmp"}}]}, "hostPath"),
        ({"containers": [container(securityContext={"privileged": True})]}, "privileged"),
        ({"hostNetwork": True}, "hostNamespaces"),
    ],
)
def test_the_host_is_refused_by_default(server, name, fields, permission):
    refused = server.apply(core("Pod", name, spec=pod_spec(container(), **fields)), check=False)
    assert f"--allow {permission}" in refused.stderr
    assert server.get("pod", name) is None


def test_what_the_operator_allows_works(server, start_server, tmp_path):
    server = another(server, start_server, *ALL_PERMISSIONS)
    (tmp_path / "given").write_text("from the host")
    copier = container(script="cp /host/given /host/made", volumeMounts=[mount("host", "/host")])
    Pod(server, copier, volumes=[{"name": "host", "hostPath": {"path": str(tmp_path)}}]).output()
    assert (tmp_path / "made").read_text() == "from the host"

    mounts = Path("/proc/self/mountinfo").read_text()
    script = f"{MOUNT} && test -e /dev/loop-control && readlink /proc/self/ns/user"
    privileged = Pod(server, container(script=script, securityContext={"privileged": True}))
    assert privileged.output() == os.readlink("/proc/self/ns/user")
    assert Path("/proc/self/mountinfo").read_text() == mounts

    paths = [f"/proc/self/ns/{kind}" for kind in ["net", "pid", "ipc"]]
    script = f"readlink {' '.join(paths)}; sleep 1000 & echo $!"
    shared = Pod(server, container(script=script), hostNetwork=True, hostPID=True, hostIPC=True)
    *spaces, straggler = shared.output().split()
    assert spaces == [os.readlink(path) for path in paths]
    wait_until(lambda: not Path(f"/proc/{straggler}/exe").exists(), "what it started to end")


def test_a_permission_that_is_withdrawn_ends_its_pods(server, start_server):
    server = another(server, start_server, *ALL_PERMISSIONS)
    pod = Pod(server, container(), hostIPC=True, restartPolicy="Always").wait_ready()
    server.flags = ()
    server.restart()
    assert pod.finish() == "Failed"
    assert "--allow hostNamespaces" in pod.status["message"]
