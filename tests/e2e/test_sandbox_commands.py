"""`sandbar run`, `exec`, `cp` and their like, on both stores."""

import contextlib
import fcntl
import json
import os
import pty
import random
import select
import signal
import socket
import struct
import subprocess
import termios
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import SANDBAR, Endpoint, output, read_line, sandbar, wait_until
from pressure import Crowd, head


@pytest.fixture
def cli(endpoint):
    return lambda *args, **options: sandbar(*args, env=endpoint.env, **options)


@pytest.fixture
def start(endpoint):
    """Starts the program, and ends it after the test."""
    with contextlib.ExitStack() as stack:

        def started(*args, **options):
            streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
            process = subprocess.Popen(
                [SANDBAR, *args], env=os.environ | endpoint.env, **streams | options
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield started


def test_run_passes_on_streams_and_exit_code_and_leaves_nothing(cli, name):
    script = 'cat; echo "$A $1 $PWD $(whoami)"; echo complaint >&2; exit 7'
    flags = ["-ie", "A=b=c", "-l", f"job={name}", "-u", "root", "-w", "/tmp"]
    ran = cli("run", *flags, "sh", "-c", script, "-", "[-x,y]", stdin="input\n", check=False)
    assert ran.returncode == 7
    assert (ran.stdout, ran.stderr) == ("input\nb=c [-x,y] /tmp root\n", "complaint\n")
    assert cli("ls", "-q", "-l", f"job={name}").stdout == ""


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["nosuch"], 127, "No such file"),
        (["/etc/passwd"], 126, "Permission denied"),
        (["sh", "-c", "kill -SEGV $$"], 139, ""),
        (["--timeout", "200ms", "sleep", "60"], 124, ""),
        (["-w", "/nowhere", "true"], 125, "/nowhere"),
        (["-it"], 125, "not a terminal"),
        (["--nosuch", "true"], 125, "--nosuch"),
        ([], 125, "give a command"),
    ],
)
def test_exec_has_the_exit_codes_of_docker(cli, sandbox, words, code, message):
    ran = cli("exec", sandbox.sandbox_id, *words, check=False)
    assert ran.returncode == code
    assert message in ran.stderr


def test_exec_carries_any_bytes_both_ways(start, sandbox):
    data = random.Random(1).randbytes(8 << 20)
    process = start("exec", "-i", sandbox.sandbox_id, "--", "cat", stdin=subprocess.PIPE)
    assert process.communicate(data, timeout=60) == (data, b"")
    assert process.returncode == 0


def test_an_interrupt_or_a_closed_pipe_ends_the_program(start, sandbox):
    script = "trap 'echo told' TERM; echo ready; while :; do sleep 0.1; done 2>&-"
    process = start("exec", sandbox.sandbox_id, "sh", "-c", script)
    assert read_line(process.stdout) == "ready\n"
    process.send_signal(signal.SIGINT)
    assert read_line(process.stdout) == "told\n"
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 137

    process = start("exec", sandbox.sandbox_id, "yes")
    assert read_line(process.stdout) == "y\n"
    process.stdout.close()
    assert (process.wait(30), process.stderr.read()) == (141, b"")
    wait_until(lambda: not sandbox.commands.list())


def test_a_shell_has_the_terminal_and_gives_it_back(start, sandbox):
    ours, theirs = pty.openpty()
    before = termios.tcgetattr(theirs)

    def resize(rows, columns):
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def answer_to(keys, last):
        os.write(ours, keys)
        seen = b""
        while last not in seen:
            assert select.select([ours], [], [], 30)[0], seen
            seen += os.read(ours, 4096)
        return seen

    resize(31, 97)
    process = start("exec", "-it", sandbox.sandbox_id, stdin=theirs, stdout=theirs)
    answer_to(b"", b"$ ")
    assert b"31 97" in answer_to(b"stty size; echo $((6 * 7))!\n", b"42!")
    resize(40, 120)
    process.send_signal(signal.SIGWINCH)
    wait_until(lambda: b"40 120" in answer_to(b"stty size; echo $((6 * 7))!\n", b"42!"))
    answer_to(b"sh -c 'echo $((6 * 7))!; exec sleep 600'\n", b"42!")
    answer_to(b"\x03", b"$ ")
    os.write(ours, b"exit 3\n")
    assert process.wait(30) == 3
    assert termios.tcgetattr(theirs) == before
    os.close(ours)
    os.close(theirs)


def test_a_sandboxs_life(cli, name):
    odd = f"a&b=%41 {name}"
    box = cli("create", "-l", f"job={odd}", "-e", "A=1", "--timeout", "10m").stdout.strip()

    def listed(*flags):
        return cli("ls", "-l", f"job={odd}", *flags).stdout

    heading, row = listed().splitlines()
    assert heading.split() == ["ID", "TEMPLATE", "STATE", "AGE", "LEFT", "METADATA"]
    assert row.split()[:3] == [box, "base", "running"]
    cli("exec", box[:-2], "sh", "-c", "echo $A > kept")
    assert "Process started" in cli("logs", box).stdout
    described = cli("describe", box).stdout
    assert all(word in described for word in [odd, "Memory:", "Events:", "Normal"])

    assert cli("pause", box).stdout == f"{box}\n"
    assert listed("-q", "--state", "paused") == f"{box}\n"
    assert f"sandbar resume {box}" in cli("exec", box, "true", check=False).stderr
    cli("resume", box)
    clones = cli("fork", box, "--count", "2").stdout.split()
    assert [cli("exec", clone, "cat", "kept").stdout for clone in clones] == ["1\n", "1\n"]
    assert {one["sandboxID"] for one in json.loads(listed("-o", "json"))} == {box, *clones}

    killed = cli("kill", box, "nosuch", *clones, check=False)
    assert (killed.returncode, killed.stdout.split()) == (1, [box, *clones])
    assert "`sandbar ls`" in killed.stderr
    assert listed("-q") == ""


def tree_of(folder):
    def entry(path):
        if path.is_symlink():
            return os.readlink(path)
        return (path.stat().st_mode, path.read_bytes() if path.is_file() else None)

    return {path.relative_to(folder): entry(path) for path in folder.rglob("*")}


def test_cp_keeps_a_tree_and_places_it_as_docker_does(cli, sandbox, tmp_path):
    source = tmp_path / "-src"
    (source / "empty").mkdir(parents=True)
    (source / "run").write_text("echo ran")
    (source / "run").chmod(0o755)
    (source / ("é: \n" + "long" * 50)).write_bytes(random.Random(1).randbytes(1 << 20))
    (source / "link").symlink_to("../outside")
    box = sandbox.sandbox_id

    cli("cp", source, f"{box}:renamed")
    cli("cp", f"{source}/", f"{box}:")
    cli("cp", f"{source}/.", f"{box}:renamed/empty")
    cli("cp", source / "run", f"{box}:/tmp/other")
    runs = "./renamed/run; ./-src/run; ./renamed/empty/run; /tmp/other; stat -c %U renamed"
    assert output(sandbox, runs).split() == ["ran"] * 4 + ["user"]

    (tmp_path / "into").mkdir()
    for remote, local, made in [
        ("-src", "a", "a"),
        ("-src", "into", "into/-src"),
        ("-src/.", "b", "b"),
    ]:
        cli("cp", f"{box}:{remote}", tmp_path / local)
        assert tree_of(tmp_path / made) == tree_of(source)
    sandbox.commands.run(r"cp /tmp/other 'a\nb'; ln -s 'a\nb' link; mkdir run")
    cli("cp", f"{box}:link", tmp_path / "followed")
    assert (tmp_path / "followed").read_text() == "echo ran"
    os.mkfifo(tmp_path / "pipe")

    for words, message in [
        ([tmp_path / "none", f"{box}:"], "there is no"),
        ([f"{box}:none", tmp_path], "No such file"),
        ([source, f"{box}:none/below"], "No such file"),
        ([source, f"{box}:/tmp/other"], "cannot replace the file"),
        ([source / "run", f"{box}:none/"], "there is no folder"),
        ([source, f"{box}:/etc"], "-u root"),
        ([f"{box}:/etc/shadow", tmp_path], "-u root"),
        ([source, tmp_path], "ID:PATH"),
        ([f"{box}:run", source], "cannot replace each other"),
        ([source / "run", f"{box}:"], "cannot replace each other"),
        ([f"{box}:/tmp/other", tmp_path / "pipe"], "a link or a device"),
        ([f"{box}:/tmp/other", source / "link"], "a link or a device"),
        ([tmp_path / "pipe", f"{box}:"], "no file or folder"),
        ([f"{box}:run", "-"], "for a stream"),
    ]:
        failed = cli("cp", *words, check=False)
        assert failed.returncode == 1, words
        assert message in failed.stderr, words
    assert (source / "run").read_text() == "echo ran"


FALSE_TAR = """#!/usr/bin/python3
import io, json, sys, tarfile
with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as archive:
    for name, kind, link in json.load(open("/tmp/entries")):
        entry = tarfile.TarInfo(name)
        entry.type, entry.linkname, entry.mode = kind.encode(), link, 0o6755
        entry.size = 4 if kind == "0" else 0
        archive.addfile(entry, io.BytesIO(b"ours"))
"""


def test_cp_cannot_be_led_outside_its_target(cli, sandbox, tmp_path):
    sandbox.files.write("/usr/local/bin/tar", FALSE_TAR, user="root")
    sandbox.commands.run("sudo chmod +x /usr/local/bin/tar; mkdir d")
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("theirs")

    def copy(target, *entries):
        sandbox.files.write("/tmp/entries", json.dumps([("d", "5", ""), *entries]))
        return cli("cp", f"{sandbox.sandbox_id}:d", tmp_path / target, check=False).returncode

    sandbox.files.write("/tmp/entries", json.dumps([("d", "2", str(outside))]))
    assert "a link" in cli("cp", f"{sandbox.sandbox_id}:d", tmp_path / "top", check=False).stderr
    assert copy("a", ("d/../outside/file", "0", "")) == 1
    assert copy("b", (f"{outside}/file", "0", "")) == 1
    assert copy("c", ("d/link", "2", str(outside)), ("d/link/file", "0", "")) == 1
    assert copy("d", ("d/hard", "1", f"{outside}/file")) == 1
    assert copy("e", ("d/link", "2", str(outside)), ("d/hard", "1", "d/link/file")) == 1
    copy("f", ("d/link", "2", f"{outside}/file"), ("d/link", "0", ""), ("d/device", "3", ""))
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("file", "theirs")]
    assert (outside / "file").stat().st_nlink == 1
    assert [(path.name, path.stat().st_mode & 0o7000) for path in (tmp_path / "f").iterdir()] == [
        ("link", 0)
    ]


REVERSER = """
import socketserver
class Reverse(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"hello " + self.rfile.read()[::-1])
server = socketserver.ThreadingTCPServer(("127.0.0.1", 7000), Reverse)
open("/tmp/up", "w")
server.serve_forever()
"""


def test_port_forward_carries_any_tcp(start, sandbox):
    sandbox.files.write("serve.py", REVERSER)
    sandbox.commands.run("python3 serve.py", background=True)
    wait_until(lambda: sandbox.files.exists("/tmp/up"))
    process = start("port-forward", sandbox.sandbox_id, ":7000", ":7001", ":49983")
    served, closed, agents = (
        int(read_line(process.stdout).split()[2].split(":")[1]) for _ in range(3)
    )

    def ask(port, data=b""):
        with socket.create_connection(("127.0.0.1", port), 30) as connection:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            return connection.makefile("rb").read()

    questions = [random.Random(seed).randbytes(1 << 20) for seed in range(4)]
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda data: ask(served, data), questions))
    assert answers == [b"hello " + data[::-1] for data in questions]
    assert ask(closed) == b""
    assert "nothing listens on the sandbox's port 7001" in read_line(process.stderr)
    assert ask(agents) == b""
    assert "is the agent's" in read_line(process.stderr)
    process.terminate()
    assert process.wait(30) == 0


def test_another_teams_key_gets_no_tunnel(server, name):
    key = server.cli("key", "create", "ci", "--team", name).stdout.strip()
    with server.create() as box:
        headers = {"X-API-Key": key, "Upgrade": "sandbar-tcp", "Connection": "Upgrade"}
        reply = server.http("GET", f"/sandbar/v1/sandboxes/{box.sandbox_id}/ports/80", headers)
    assert reply.status_code == 404


def test_a_tunnel_is_audited_as_it_opens_and_ends_with_its_key(reuse_server, tmp_path):
    server = reuse_server("--pool=0", "--audit-log", tmp_path / "audit")
    key = server.http("POST", "/api-keys", json={"name": "k", "teamName": "acme"}).json()
    box = Endpoint(server.env | {"E2B_API_KEY": key["key"]}).create()
    box.files.write("serve.py", REVERSER)
    box.commands.run("python3 serve.py >/dev/null 2>&1 &")
    wait_until(lambda: box.files.exists("/tmp/up"))
    route = f"/sandbar/v1/sandboxes/{box.sandbox_id}/ports/7000"
    with Crowd(server) as crowd:
        headers = {"X-API-Key": key["key"], "Upgrade": "sandbar-tcp", "Connection": "Upgrade"}
        tunnel = crowd.send(head(f"GET {route}", headers))
        assert tunnel.recv(4096).startswith(b"HTTP/1.1 101")
        wait_until(lambda: f'{route}","status":101' in (tmp_path / "audit").read_text())
        server.cli("key", "revoke", key["id"])
        assert tunnel.recv(4096) == b""


def test_an_interrupt_ends_the_wait_for_a_silent_server():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = {"E2B_API_URL": f"http://127.0.0.1:{silent.getsockname()[1]}", "E2B_API_KEY": "k"}
        command = ["sh", "-c", 'exec "$0" run -i cat <&-', SANDBAR]
        with (
            subprocess.Popen(command, env=env, stderr=subprocess.PIPE) as process,
            silent.accept()[0],
        ):
            process.terminate()
            assert process.communicate(timeout=30)[1] == b"sandbar: interrupted\n"
