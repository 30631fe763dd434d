"""Fixtures. Tests in sdk/ use `endpoint` and never `server`, so that they suit a cluster too."""

import contextlib
import os
import uuid
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import URL_VARIABLES, Server  # noqa: E402

running_servers = []


def routed_interfaces():
    names = {line.split()[0] for line in Path("/proc/net/route").read_text().splitlines()[1:]}
    with contextlib.suppress(FileNotFoundError):
        names |= {row.split()[-1] for row in Path("/proc/net/ipv6_route").read_text().splitlines()}
    return names - {"lo"}


def pytest_configure():
    if routed_interfaces():
        raise pytest.UsageError("these tests must not have a way to the network: use tools/e2e")
    # An SDK that lacks one of these URLs calls E2B's own service.
    for name in [name for name in os.environ if name.startswith("E2B_")]:
        del os.environ[name]
    os.environ.update(dict.fromkeys(URL_VARIABLES, "http://127.0.0.1:1"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += [("end of the server's log", s.log[-3000:]) for s in running_servers]
    return report


@contextlib.contextmanager
def serving(*flags, **options):
    with Server(*flags, **options) as server:
        running_servers.append(server)
        try:
            yield server
        finally:
            running_servers.remove(server)


@pytest.fixture(scope="session")
def server():
    """The embedded server that tests share, at which the SDKs' variables point."""
    with serving() as shared:
        os.environ.update(shared.env)
        yield shared


@pytest.fixture
def start_server():
    """start_server(*flags) gives a server for this test alone. Use its create() for sandboxes."""
    with contextlib.ExitStack() as servers:
        yield lambda *flags, **options: servers.enter_context(serving(*flags, **options))


@pytest.fixture(scope="session")
def endpoint(server):
    return server


@pytest.fixture
def create(endpoint):
    """Sandbox.create, for sandboxes that are killed after the test."""
    with contextlib.ExitStack() as sandboxes:
        yield lambda *args, **options: sandboxes.enter_context(endpoint.create(*args, **options))


@pytest.fixture
def sandbox(create):
    return create()


@pytest.fixture
def name():
    """One that no other test uses."""
    return f"t{uuid.uuid4().hex[:10]}"
