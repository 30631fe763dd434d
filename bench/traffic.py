"""What passes through the agent and the gateway, beside a bare socket and nginx."""

import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from baselines import BareSpawn
from processes import inside, network_of
from report import Figure, Row, Target, cpu_seconds, mebibytes
from sandbar_client import BIN, BLOCK, PATIENCE, UNPOOLED, Client, Server
from starts import in_ms
from turns import by_turns

AGENT_PORT, SITE_PORT, NGINX_PORT = 49983, 8000, 8001
NGINX = BIN.parent / "tools/bin/nginx"
FILE_MIB = 256
PAGE_BYTES, BULK_BYTES = 100, 32 << 20
THROUGH = "Through the gateway"

# One worker, as the gateway has one thread.
NGINX_FRAME = """
daemon {daemon}; master_process off; pid {folder}/nginx.pid; error_log stderr;
events {{ worker_connections 4096; }}
http {{
  access_log off; keepalive_requests 1000000000; sendfile on; tcp_nodelay on;
  client_body_temp_path {folder}; proxy_temp_path {folder}; fastcgi_temp_path {folder};
  uwsgi_temp_path {folder}; scgi_temp_path {folder};
  {servers}
}}
"""
SITE = f"""server {{
  listen {SITE_PORT}; root /tmp;
  location = /page {{ return 200 '{"x" * PAGE_BYTES}'; }}
}}"""
# Its best for both kinds of load: it streams, in pieces as large as the gateway's.
PROXY = f"""upstream site {{
  server 127.0.0.1:{SITE_PORT}; keepalive 128; keepalive_requests 1000000000;
}}
server {{
  listen {NGINX_PORT};
  location / {{
    proxy_pass http://site; proxy_http_version 1.1; proxy_set_header Connection "";
    proxy_buffering off; proxy_buffer_size 64k; proxy_buffers 4 64k;
  }}
}}"""


def rate_of(transfer: Callable[[], int]) -> float:
    start = time.perf_counter()
    if (size := transfer()) != FILE_MIB * BLOCK:
        raise RuntimeError(f"{size} bytes were moved")
    return FILE_MIB / (time.perf_counter() - start)


def agent(server: Server, rounds: int, pause: float) -> list[Target]:
    gateway = Client(server.port)
    sandbox = gateway.create(UNPOOLED)
    alone = BareSpawn(gateway, sandbox)
    with inside(network_of(gateway, sandbox)):
        direct = Client(AGENT_PORT)
        listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(PATIENCE)
    address = f"/dev/tcp/127.0.0.1/{listener.getsockname()[1]}"

    def command(client: Client) -> float:
        start = time.perf_counter()
        return client.time_command(sandbox) - start

    targets = []
    for manner, rest in [("spaced out", pause), ("back to back", 0)]:
        commands: dict[str, Callable[[], float]] = {
            "agent": partial(command, direct),
            THROUGH: partial(command, gateway),
            "A bare spawn": partial(alone, rest),
        }
        samples = by_turns(commands, rounds, partial(time.sleep, rest))
        figures = {name: in_ms(taken) for name, taken in samples.items()}
        ours = figures.pop("agent")
        more = ours.p50 - figures["A bare spawn"].p50
        beyond = Target(f"A command, {manner}, beyond a bare spawn", more, 1, "ms")
        targets += Row(f"The agent's command, {manner}", "ms", ours, figures, [beyond]).publish()

    def with_cat(script: str, use: Callable[[socket.socket], int]) -> float:
        """The clock starts once `cat` has connected."""
        with ThreadPoolExecutor(1) as thread:
            ran = thread.submit(gateway.run, sandbox, ["/bin/bash", "-c", f"{script}; echo $?"])
            with listener.accept()[0] as connection:
                rate = rate_of(partial(use, connection))
            if ran.result()[1] != "0\n":
                raise RuntimeError(f"{script} failed")
        return rate

    def drain(connection: socket.socket) -> int:
        room = bytearray(BLOCK)
        return sum(iter(lambda: connection.recv_into(room), 0))

    def feed(connection: socket.socket) -> int:
        block = b"x" * BLOCK
        for _ in range(FILE_MIB):
            connection.sendall(block)
        connection.shutdown(socket.SHUT_WR)
        drain(connection)  # Until `cat` has written it all.
        return FILE_MIB * BLOCK

    def upload(client: Client) -> int:
        client.upload(sandbox, "big", FILE_MIB * BLOCK)
        return FILE_MIB * BLOCK

    def check_and_remove() -> None:
        _, size = gateway.run(sandbox, ["/bin/sh", "-c", "stat -c %s big && rm big"])
        if int(size) != FILE_MIB * BLOCK:
            raise RuntimeError(f"the file has {size} bytes")

    def transfer_row(
        name: str, ways: dict[str, Callable[[], float]], rest: Callable[[], None]
    ) -> list[Target]:
        rates = {way: Figure.of_rates(r) for way, r in by_turns(ways, 10, rest, 1).items()}
        ours = rates.pop("agent")
        share = Target(f"The agent's {name}, over cat", ours.p50 / rates["cat"].p50, 0.7, "x", True)
        return Row(f"The agent's {name}", "MiB/s", ours, rates, [share]).publish()

    upload(direct)
    uploads: dict[str, Callable[[], float]] = {
        "agent": partial(rate_of, partial(upload, direct)),
        THROUGH: partial(rate_of, partial(upload, gateway)),
        "cat": partial(with_cat, f"cat <{address} >big", feed),
    }
    downloads: dict[str, Callable[[], float]] = {
        "agent": partial(rate_of, partial(direct.download, sandbox, "big")),
        THROUGH: partial(rate_of, partial(gateway.download, sandbox, "big")),
        "cat": partial(with_cat, f"cat big >{address}", drain),
    }
    targets += transfer_row("upload", uploads, check_and_remove)
    targets += transfer_row("download", downloads, lambda: None)
    gateway.kill(sandbox)
    return targets


def transfer_memory(server: Server) -> list[Target]:
    client = Client(server.port)
    sandbox = client.create(UNPOOLED)
    process = Path(f"/proc/{server.pid}")

    def statuses() -> dict[str, str]:
        _, of_agent = client.run(sandbox, ["/bin/sh", "-c", "cat /proc/$PPID/status"])
        return {"server": (process / "status").read_text(), "agent": of_agent}

    (process / "clear_refs").write_text("5")  # Forgets the server's earlier peak.
    before = statuses()
    client.upload(sandbox, "big", 1 << 30)
    if (size := client.download(sandbox, "big")) != 1 << 30:
        raise RuntimeError(f"the download had {size} bytes")
    targets = []
    for who, after in statuses().items():
        rise = max(0, mebibytes(after, "VmHWM") - mebibytes(before[who], "VmRSS"))
        targets.append(Target(f"Peak rise of the {who}, 1 GiB up and down", rise, 32, "MiB"))
    client.kill(sandbox)
    return targets


@contextmanager
def nginx_proxy(folder: Path) -> Iterator[int]:
    config = folder / "nginx.conf"
    config.write_text(NGINX_FRAME.format(daemon="off", folder=folder, servers=PROXY))
    process = subprocess.Popen([NGINX, "-e", "stderr", "-c", config])
    try:
        yield process.pid
    finally:
        process.terminate()
        process.wait(PATIENCE)


def load(url: str, host: str, connections: int, size: int, proxy: int) -> tuple[float, float]:
    """Replies a second, and the proxy's CPU seconds for each."""
    before = cpu_seconds(proxy)
    flags = ["-t1", f"-c{connections}", "-d2s", "-H", f"Host: {host}"]
    report = subprocess.check_output(["wrk", *flags, url], text=True, timeout=PATIENCE)
    found = re.search(r"(\d+) requests in ([\d.]+)s, ([\d.]+)([KMG])B read", report)
    if not found or "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(f"wrk met failures:\n{report}")
    count, read = int(found[1]), float(found[3]) * 1024 ** ("KMG".index(found[4]) + 1)
    if read < 0.99 * count * size:
        raise RuntimeError(f"the replies were too short:\n{report}")
    return count / float(found[2]), (cpu_seconds(proxy) - before) / count


def gateway(server: Server, folder: Path, rounds: int) -> list[Target]:
    """Both proxies lead to one nginx inside a sandbox."""
    client = Client(server.port)
    sandbox = client.create(UNPOOLED)
    config = NGINX_FRAME.format(daemon="on", folder="/tmp", servers=SITE).encode()
    client.to_agent(sandbox, "POST /files?path=/tmp/site.conf", "application/octet-stream", config)
    script = f"""head -c {BULK_BYTES} /dev/urandom >/tmp/bulk
        {client.install(sandbox, NGINX)} -e stderr -c /tmp/site.conf >/tmp/log 2>&1; echo $?"""
    if client.run(sandbox, ["/bin/sh", "-c", script])[1] != "0\n":
        raise RuntimeError("nginx does not run in the base image")
    network, host = network_of(client, sandbox), f"{SITE_PORT}-{sandbox.id}.localhost"

    def of_nginx(path: str, connections: int, size: int) -> tuple[float, float]:
        with inside(network), nginx_proxy(folder) as pid:
            time.sleep(0.2)
            return load(f"http://127.0.0.1:{NGINX_PORT}/{path}", host, connections, size, pid)

    targets = []
    for work, unit, path, connections, size, scale in [
        ("keep-alive requests", "a second", "page", 32, PAGE_BYTES, 1),
        ("bulk bytes", "MiB/s", "bulk", 4, BULK_BYTES, BULK_BYTES / BLOCK),
    ]:
        url = f"http://127.0.0.1:{server.port}/{path}"
        ways: dict[str, Callable[[], tuple[float, float]]] = {
            "Sandbar": partial(load, url, host, connections, size, server.pid),
            "nginx": partial(of_nginx, path, connections, size),
        }
        samples = by_turns(ways, rounds, lambda: None, 0).values()
        ours, theirs = (Figure.of_rates([rate * scale for rate, _ in s]) for s in samples)
        cpu = [Figure.of([seconds * 1e6 for _, seconds in s]).p50 for s in samples]
        note = f"CPU for a reply: {cpu[0]:.1f} microseconds, against {cpu[1]:.1f}."
        equal = Target(f"The gateway's {work}, over nginx", ours.p50 / theirs.p50, 1, "x", True)
        targets += Row(
            f"The gateway's {work}", unit, ours, {"nginx": theirs}, [equal], note
        ).publish()
    client.kill(sandbox)
    return targets
