"""Where an embedded sandbox can connect, tried against the hosts of internet.py."""

import contextlib
import json
import os
import signal
import socket
from pathlib import Path

import pytest
from e2b import ALL_TRAFFIC, SandboxException

from conftest import serving
from harness import Server, output, run, wait_until
from internet import MANY, Internet
from manifests import kruise, pod_template
from pods import Pod, another, container, pod_of

REFUSED = "ConnectionRefusedError"

# Prints what becomes of a word sent to each "tcp:HOST:PORT" or "udp:HOST:PORT".
PROBE = """
import socket, sys
for target in sys.argv[1:]:
    kind, host, port = target.split(":")
    with socket.socket(type=socket.SOCK_STREAM if kind == "tcp" else socket.SOCK_DGRAM) as one:
        one.settimeout(20)
        try:
            one.connect((host, int(port)))
            one.send(b"echo")
            print(one.recv(4).decode())
        except OSError as error:
            print(type(error).__name__)
"""

# Keeps connections open, and for each line of input prints how each fares.
HOLDER = """
import socket, sys
held = [socket.create_connection((host, 7), 20) for host in sys.argv[1:]]
def fate(one):
    try:
        one.send(b"open")
        return one.recv(4).decode()
    except ConnectionError:
        return "broken"
for _ in sys.stdin:
    print(*map(fate, held), flush=True)
"""


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    with Internet(tmp_path_factory.mktemp("internet")) as made:
        yield made


@pytest.fixture(scope="module")
def online(server, net):
    """A server with a pool, so that rules meet pods that were running before them."""
    with contextlib.ExitStack() as servers:

        def start(*flags, **options):
            return servers.enter_context(serving(Server(*flags, **options)))

        yield another(server, start, "--pool", "2", "--egress-dns", net.dns)


@pytest.fixture
def create(online):
    with contextlib.ExitStack() as sandboxes:
        yield lambda **options: sandboxes.enter_context(online.create(**options))


def python(sandbox, source, *args):
    return output(sandbox, f'python3 -c "$SOURCE" {" ".join(args)}', envs={"SOURCE": source})


def probe(sandbox, *targets):
    return python(sandbox, PROBE, *targets).split()


def fetch(sandbox, url, flags=""):
    """The address at which the request arrived, if it did."""
    return run(sandbox, f"curl -sk --max-time 20 {flags} {url}/where").stdout


def resolves(sandbox, name):
    return run(sandbox, f"getent ahostsv4 {name}").exit_code == 0


def hold(sandbox, *hosts):
    """Gives a function that tells how connections to those hosts fare."""
    sandbox.files.write("holder.py", HOLDER)
    holder = f"python3 holder.py {' '.join(hosts)} <>ask 1<>tell 2>/dev/null &"
    output(sandbox, f"mkfifo ask tell; {holder}")
    return lambda: output(sandbox, "echo >ask; head -n 1 tell").split()


def only(*allowed):
    return {"allow_out": list(allowed), "deny_out": [ALL_TRAFFIC]}


def uplink_of(server):
    return json.loads((server.data_dir / "node/uplink.run").read_text())["pid"]


def is_running(pid):
    with contextlib.suppress(OSError):
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    return False


def test_pip_installs_from_an_index_by_name_over_tls(create, net):
    sandbox = create()
    sandbox.files.write("ca.pem", net.certificate)
    index = "--index-url https://web.test/simple --cert ca.pem --disable-pip-version-check"
    output(sandbox, f"pip install {index} greeter")
    assert python(sandbox, "import greeter; print(greeter.WORD)") == "hello"


def test_it_reaches_public_hosts_and_no_others(online, create, net):
    sandbox = create(network={"allow_out": [ALL_TRAFFIC, net.private, net.host]})
    assert probe(sandbox, f"tcp:{net.web}:7", f"udp:{net.web}:7") == ["echo", "echo"]
    neighbour = pod_of(online, create())["status"]["podIP"]
    with socket.create_server(("", 0)) as listener:
        port = listener.getsockname()[1]
        shut = [f"{net.private}:7", f"{net.host}:{port}", f"{neighbour}:49983"]
        targets = [f"{kind}:{one}" for one in shut for kind in ["tcp", "udp"]]
        assert probe(sandbox, *targets) == [REFUSED] * len(targets)
    assert socket.create_connection((net.private, 7)).close() is None, "the host can reach it"


def test_connections_behave_as_direct_ones_would(create, net):
    sandbox = create()
    ends = [f"tcp:{net.web}:1", f"udp:{net.web}:1", f"tcp:{net.web}:9"]
    assert probe(sandbox, *ends) == [REFUSED, REFUSED, "ConnectionResetError"]
    source = f"""
import os, socket, threading
sent = os.urandom(8 << 20)
stream = socket.create_connection(({net.web!r}, 7))
threading.Thread(target=lambda: (stream.sendall(sent), stream.shutdown(socket.SHUT_WR))).start()
print(stream.makefile("rb").read() == sent)
datagrams = socket.socket(type=socket.SOCK_DGRAM)
datagrams.sendto(sent[:30000], ({net.web!r}, 7))
print(datagrams.recvfrom(65536) == (sent[:30000], ({net.web!r}, 7)))
print(len(socket.gethostbyname_ex("many.test")[2]))
"""
    assert python(sandbox, source).split() == ["True", "True", str(MANY)]


def test_ping_works_where_the_host_lets_programs_ping(create, net):
    Path("/proc/sys/net/ipv4/ping_group_range").write_text("0 2147483647")  # This namespace's own.
    source = f"""
import socket
ping = socket.socket(type=socket.SOCK_DGRAM, proto=socket.IPPROTO_ICMP)
ping.settimeout(20)
ping.sendto(bytes([8, 0, 0, 0, 0, 0, 0, 1]) + b"pong", ({net.web!r}, 0))
print(ping.recv(64)[8:].decode())
"""
    assert python(create(), source) == "pong"


def test_a_ban_holds_from_the_first_command_and_covers_dns(create, net, name):
    sandbox = create(allow_internet_access=False)
    targets = [f"tcp:{net.web}:80", f"udp:{net.web}:7", f"udp:{net.dns}:53", f"tcp:{net.dns}:53"]
    assert probe(sandbox, *targets) == [REFUSED] * 4
    assert not resolves(sandbox, f"{name}.banned.test")
    assert not resolves(create(), f"{name}.asked.test")
    wait_until(lambda: f"{name}.asked.test" in net.dns_log)
    assert f"{name}.banned.test" not in net.dns_log


def test_a_domain_opens_that_name_alone(create, net):
    sandbox = create(network=only("*.web.test", "other.test"))
    for scheme, port in [("http", 80), ("https", 443)]:
        assert fetch(sandbox, f"{scheme}://a.web.test") == net.web
        assert fetch(sandbox, f"{scheme}://{net.web}") == ""
        # A name at the same address, a name sent to another's address, and names that lead inside.
        for host, address, reached in [
            ("neighbour.test", net.web, ""),
            ("web.test", net.web, ""),
            ("other.test", net.web, net.other),
            ("private.web.test", net.web, ""),
        ]:
            pinned = f"--resolve {host}:{port}:{address}"
            assert fetch(sandbox, f"{scheme}://{host}", pinned) == reached, host
    assert fetch(sandbox, "http://a.web.test:8080") == ""
    assert not resolves(sandbox, "neighbour.test")
    assert sandbox.get_info().network["allow_out"] == ["*.web.test", "other.test"]


def test_a_change_breaks_the_connections_that_it_denies(create, net):
    sandbox, bystander = create(), create()
    fates = hold(sandbox, net.web, net.other)
    assert fates() == ["open", "open"]
    sandbox.update_network({"deny_out": [f"{net.web}/28"], "allow_out": [net.other]})
    assert fates() == ["broken", "open"]
    both = [f"tcp:{net.web}:7", f"tcp:{net.other}:7"]
    assert probe(sandbox, *both) == [REFUSED, "echo"]
    assert probe(bystander, *both) == ["echo", "echo"]

    with pytest.raises(SandboxException, match=r"denyOut.*web\.test"):
        sandbox.update_network({"deny_out": ["web.test"]})
    assert probe(sandbox, *both) == [REFUSED, "echo"]
    sandbox.update_network({})
    assert probe(sandbox, *both) == ["echo", "echo"]


def test_a_network_policy_confines_the_pods_that_it_selects(online, net, name):
    spec = {
        "podSelector": {
            "matchExpressions": [{"key": "pod-template-hash", "operator": "DoesNotExist"}]
        },
        "egress": [{"to": [{"ipBlock": {"cidr": f"{net.other}/32"}}]}],
    }
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "spec": spec}
    online.apply(policy | {"metadata": {"name": name}})
    script = f"for host in {net.web} other.test {net.other}; do curl -s $host/where; done"
    assert Pod(online, container(script=script)).output().strip() == net.other
    online.delete("netpol", name)


def test_rules_and_connections_outlast_a_server_and_rules_an_uplink(server, start_server, net):
    server = another(server, start_server)
    sandbox = server.create(network=only(net.web))
    both = [f"tcp:{net.web}:7", f"tcp:{net.other}:7"]
    fates = hold(sandbox, net.web)
    assert fates() == ["open"]
    first = uplink_of(server)
    assert "CapEff:\t0000000000000000" in Path(f"/proc/{first}/status").read_text()

    server.kill()
    server.start()
    assert fates() == ["open"]
    assert probe(sandbox, *both) == ["echo", REFUSED]

    os.kill(first, signal.SIGKILL)
    wait_until(lambda: "uplink has ended" in server.log)
    assert fates() == ["broken"]
    wait_until(lambda: probe(sandbox, *both) == ["echo", REFUSED], "another uplink")

    second = uplink_of(server)
    server.stop()
    assert is_running(second)
    server.reset()
    assert not is_running(second)


def test_an_operator_opens_a_private_range_but_never_the_host(server, start_server, net):
    forwarding = Path("/proc/sys/net/ipv4/ip_forward").read_text()
    flags = ["--egress-allow", net.private_range, "--egress-deny", net.other]
    server = another(server, start_server, *flags)
    with socket.create_server(("", 0)) as listener:
        own = f"tcp:{net.private_host}:{listener.getsockname()[1]}"
        targets = [f"tcp:{net.private}:7", own, f"tcp:{net.other}:7"]
        with server.create(network={"allow_out": [net.other]}) as sandbox:
            assert probe(sandbox, *targets) == ["echo", REFUSED, REFUSED]
    assert Path("/proc/sys/net/ipv4/ip_forward").read_text() == forwarding

    # With no pod left, the uplink goes with its server.
    wait_until(lambda: not any((server.data_dir / "node/pods").glob("*/pod.json")))
    uplink = uplink_of(server)
    server.stop()
    wait_until(lambda: not is_running(uplink), "the uplink to end")


def test_one_sandbox_cannot_take_all_connections(create, net):
    source = f"""
import resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
held = []
try:
    while len(held) < 3000:
        held.append(socket.socket(type=socket.SOCK_DGRAM))
        held[-1].settimeout(20)
        held[-1].connect(({net.web!r}, 7))
        held[-1].send(b"x")
        held[-1].recv(1)
except ConnectionRefusedError:
    print(len(held) - 1)
"""
    assert 64 <= int(python(create(), source)) <= 2048
    assert probe(create(), f"tcp:{net.web}:7") == ["echo"]


def test_a_recycled_sandbox_has_none_of_its_last_owners_rules(online, net, name):
    recycled = {"metadata": {"annotations": {"agents.kruise.io/cleanup-enabled": "true"}}}
    online.apply(kruise("SandboxSet", name, replicas=1, template=pod_template() | recycled))
    members = f"agents.kruise.io/sandbox-pool={name}"
    wait_until(lambda: online.status("sbs", name).get("availableReplicas"), "a member")
    with online.create(name, network=only(net.other)) as first:
        used = pod_of(online, first)["metadata"]["name"]
        assert probe(first, f"tcp:{net.web}:7") == [REFUSED]
        wait_until(lambda: len(online.list("sbx", members)) == 2, "the refill")
        wait_until(lambda: online.status("sbs", name).get("availableReplicas"), "a full pool")
    wait_until(lambda: online.status("sbx", used).get("recycledCount") == 1, "its recycling")
    wait_until(lambda: len(online.list("sbx", members)) == 1, "the older member to go")
    with online.create(name) as second:
        assert pod_of(online, second)["metadata"]["name"] == used
        assert probe(second, f"tcp:{net.web}:7") == ["echo"]
    online.delete("sbs", name)


def test_rules_follow_a_pause_and_a_fork_but_not_a_snapshot(online, create, net):
    both = [f"tcp:{net.web}:7", f"tcp:{net.other}:7"]
    sandbox = create(allow_internet_access=False, network={"allow_out": [net.web]})
    [fork] = sandbox.fork(timeout=60)
    with fork:
        assert probe(fork, *both) == ["echo", REFUSED]
    snapshot = sandbox.create_snapshot().snapshot_id
    with online.create(snapshot) as clone:
        assert probe(clone, *both) == ["echo", "echo"]

    sandbox.pause(keep_memory=False)
    sandbox.connect()
    assert probe(sandbox, *both) == ["echo", REFUSED]
    fates = hold(sandbox, net.web)
    assert fates() == ["open"]
    sandbox.pause()
    sandbox.update_network(only(net.other))
    sandbox.connect()
    assert fates() == ["broken"]
    assert probe(sandbox, *both) == [REFUSED, "echo"]
