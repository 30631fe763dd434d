"""Starts `sandbar serve` and talks to it as a user would."""

import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
from e2b import CommandExitException, Sandbox

REPO = Path(__file__).resolve().parents[2]
SANDBAR = REPO / "build/bin/sandbar"
BASE_IMAGE = "sandbar/base"
BUSYBOX_IMAGE = "localhost/busybox:test"
AGENT_PORT = 49983
KRUISE = "agents.kruise.io/v1alpha1"
URL_VARIABLES = ["E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"]
EXPORTS = ["E2B_API_KEY", "E2B_DOMAIN", *URL_VARIABLES]


def wait_until(probe, what=None, timeout=30):
    """Returns the first true value that `probe()` gives."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what or probe}; last saw {value!r}")
        time.sleep(0.05)
    return value


def is_ready(status):
    conditions = status.get("conditions", [])
    return any(one["type"] == "Ready" and one["status"] == "True" for one in conditions)


def sandbar(*args, stdin="", env=None, check=True):
    """Runs the program to its end, and returns the CompletedProcess."""
    result = subprocess.run(
        [SANDBAR, *map(str, args)],
        input=stdin,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert not check or result.returncode == 0, f"sandbar {args}: {result.stderr}"
    return result


def build_image(recipe, folder):
    """Runs a recipe of images/, and returns the archive's path."""
    archive = folder / f"{recipe}.tar"
    subprocess.run([REPO / "images" / recipe / "build", archive], check=True)
    return archive


def run(sandbox, command, **options):
    """The result of a command in a sandbox, whatever its exit code."""
    try:
        return sandbox.commands.run(command, **options)
    except CommandExitException as failure:
        return failure


def output(sandbox, command, **options):
    """The stripped standard output of a command that must succeed."""
    return sandbox.commands.run(command, **options).stdout.strip()


def read_line(pipe, timeout=120):
    """The next line of an unbuffered pipe; empty at its end."""
    assert select.select([pipe], [], [], timeout)[0], f"no output for {timeout} s"
    return pipe.readline().decode()


class Endpoint:
    """A Sandbar that runs anywhere, known by the variables that an SDK is given."""

    on_cluster = False

    def __init__(self, env):
        self.env = env

    @property
    def url(self):
        return self.env["E2B_API_URL"]

    @property
    def key(self):
        return self.env["E2B_API_KEY"]

    @property
    def sdk_options(self):
        """Keywords that aim a call of the Python SDK here, whatever the environment says."""
        return {
            "api_key": self.key,
            "api_url": self.url,
            "sandbox_url": self.env["E2B_SANDBOX_URL"],
            "domain": self.env["E2B_DOMAIN"],
        }

    def create(self, template=None, **options):
        return Sandbox.create(template, **self.sdk_options, **options)

    def http(self, method, path, headers=None, **options):
        """A request to the API, with the key unless `headers` replace it."""
        headers = {"X-API-Key": self.key} | (headers or {})
        return httpx.request(method, self.url + path, headers=headers, timeout=60, **options)

    def cli(self, *args, stdin="", check=True):
        return sandbar(*args, stdin=stdin, env=self.env, check=check)

    def apply(self, manifest, check=True):
        """Takes YAML text, or one object as a dict."""
        text = manifest if isinstance(manifest, str) else json.dumps(manifest)
        return self.cli("apply", "-f", "-", stdin=text, check=check)

    def get(self, kind, name):
        """The object, or None if there is none."""
        result = self.cli("get", kind, name, "-o", "json", check=False)
        if result.returncode != 0:
            assert "not found" in result.stderr, result.stderr
            return None
        return json.loads(result.stdout)

    def list(self, kind, selector=None):
        flags = ["-l", selector] if selector else []
        return json.loads(self.cli("get", kind, *flags, "-o", "json").stdout)["items"]

    def status(self, kind, name):
        """The object's status; empty if it has none, or is absent."""
        return (self.get(kind, name) or {}).get("status", {})

    def delete(self, kind, name):
        self.cli("delete", kind, name)

    def load_image(self, name, archive):
        self.cli("image", "import", name, archive)


class Server(Endpoint):
    """An embedded server with a data folder of its own. Leaving `with` removes all that it made."""

    def __init__(self, *flags, data_dir=None, wrapper=(), program=None):
        super().__init__({})
        self.program = program or SANDBAR
        self.wrapper = wrapper  # A command that becomes the server, such as prlimit.
        self.flags = flags
        self.folder = Path(tempfile.mkdtemp(prefix="sandbar-e2e-"))
        self.data_dir = Path(data_dir or self.folder / "data")
        self.address = "127.0.0.1:0"
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def launch(self):
        """A later start takes the same port, so SDK objects stay good."""
        command = [self.program, "serve", "--listen", self.address, "--data-dir", self.data_dir]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [*self.wrapper, *command, *map(str, self.flags)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
            )

    def start(self):
        """Returns once it serves."""
        self.launch()
        env = {}
        while not all(name in env for name in EXPORTS):
            line = read_line(self.process.stdout)
            assert line, f"the server ended before it was ready:\n{self.log}"
            if line.startswith("unset "):
                env[line.split()[1]] = ""
            if line.startswith("export "):
                name, value = line.removeprefix("export ").strip().split("=", 1)
                env[name] = value
        self.env = env
        self.address = self.url.removeprefix("http://")

    def stop(self, how=signal.SIGTERM):
        """Returns the exit code."""
        process, self.process = self.process, None
        with process:
            process.send_signal(how)
            try:
                return process.wait(30)
            finally:
                process.kill()

    def kill(self):
        self.stop(signal.SIGKILL)

    def restart(self):
        assert self.stop() == 0, self.log
        self.start()

    def reset(self):
        sandbar("reset", "--data-dir", self.data_dir)

    def close(self):
        try:
            if self.process:
                assert self.stop() == 0, f"the server did not end well:\n{self.log[-4000:]}"
        finally:
            if self.data_dir.exists():
                self.reset()
            shutil.rmtree(self.folder)
