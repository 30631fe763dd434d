"""A small internet: hosts in a network namespace of their own, one link away from the tests'.

Their public addresses are those set aside for documentation. No default route is added, so nothing
else can be reached.
"""

import contextlib
import subprocess
import sys
import zipfile
from pathlib import Path

from harness import read_line, wait_until

MANY = 60  # Addresses of many.test: too many for one datagram.


def ip(*commands, inside=(), check=True):
    batch = [*inside, "ip", "-batch", "-"]
    done = subprocess.run(batch, input="\n".join(commands), text=True, capture_output=True)
    assert not check or done.returncode == 0, done.stderr
    return done.returncode == 0


def write_wheel(folder):
    """Into an index of PEP 503's form, under /simple."""
    project = folder / "simple/greeter"
    project.mkdir(parents=True)
    files = {
        "greeter.py": "WORD = 'hello'",
        "greeter-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n",
        "greeter-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greeter-1.0.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(project / "greeter-1.0-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)


def write_certificate(folder, names):
    alternatives = ",".join(f"DNS:{name}" for name in names)
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    outputs = ["-keyout", folder / "key.pem", "-out", folder / "certificate.pem"]
    command = [*request.split(), "-addext", f"subjectAltName={alternatives}", *outputs]
    subprocess.run(command, check=True, capture_output=True)


class Internet:
    """`web`, `other` and `private` run internet_host.py. `host` is the tests' public address."""

    def __init__(self, folder):
        self.folder = folder
        self.made = contextlib.ExitStack()

    def __enter__(self):
        with contextlib.ExitStack() as self.made:
            self.lay_link()
            self.serve()
            self.made = self.made.pop_all()
        return self

    def __exit__(self, *_):
        self.made.close()

    def start(self, *command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self.made.enter_context(subprocess.Popen(command, bufsize=0, **pipes))
        self.made.callback(process.kill)
        return process

    def lay_link(self):
        holder = self.start("unshare", "--net", "sh", "-c", "echo; exec cat")
        read_line(holder.stdout)
        self.inside = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        # The link's name reserves its addresses, should other tests share this namespace.
        add = "link add net{} type veth peer name far netns {}"
        slot = next(n for n in range(16) if ip(add.format(n, holder.pid), check=False))
        link = f"net{slot}"
        self.made.callback(ip, f"link delete {link}")
        self.host, self.web, self.other, self.dns = (
            f"203.0.113.{16 * slot + n}" for n in range(1, 5)
        )
        self.private_range, self.private = f"10.99.{slot}.0/24", f"10.99.{slot}.2"
        self.private_host = f"10.99.{slot}.1"
        near = [f"{self.host}/28", f"{self.private_host}/24"]
        far = [f"{self.web}/28", self.other, self.dns, f"{self.private}/24"]
        ip(*(f"address add {one} dev {link}" for one in near), f"link set {link} up")
        ip(*(f"address add {one} dev far" for one in far), "link set far up", inside=self.inside)

    def serve(self):
        names = {
            "web.test": self.web,
            "a.web.test": self.web,
            "neighbour.test": self.web,
            "other.test": self.other,
            "private.web.test": self.private,
        }
        write_wheel(self.folder)
        write_certificate(self.folder, names)
        self.certificate = (self.folder / "certificate.pem").read_text()
        lines = [f"{address} {name}" for name, address in names.items()]
        lines += [f"192.0.2.{n + 1} many.test" for n in range(MANY)]
        (self.folder / "hosts").write_text("\n".join(lines) + "\n")

        program = Path(__file__).with_name("internet_host.py")
        addresses = [self.web, self.other, self.private]
        hosts = self.start(*self.inside, sys.executable, program, self.folder, *addresses)
        flags = "--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/#/ --log-queries"
        files = [f"--addn-hosts={self.folder}/hosts", f"--log-facility={self.folder}/dns.log"]
        quiet = ["sh", "-c", 'exec "$@" 2>/dev/null', "sh"]
        self.start(*self.inside, *quiet, "/usr/sbin/dnsmasq", *flags.split(), *files)
        assert read_line(hosts.stdout) == "ready\n"
        wait_until(lambda: "/hosts" in self.dns_log, "dnsmasq to start")

    @property
    def dns_log(self):
        log = self.folder / "dns.log"
        return log.read_text() if log.exists() else ""
