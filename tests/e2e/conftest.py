"""Fixtures. Those that a test uses decide where it runs: see `belongs`."""

import contextlib
import os
import shutil
import threading
import uuid
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "cluster_harness", "load", "volumes")

from cluster_harness import Cluster, Installed, ServerBeside  # noqa: E402
from harness import BUSYBOX_IMAGE, URL_VARIABLES, Server, build_image  # noqa: E402
from volumes import mounter  # noqa: E402, F401

running_servers = []


def routed_interfaces():
    names = {line.split()[0] for line in Path("/proc/net/route").read_text().splitlines()[1:]}
    with contextlib.suppress(FileNotFoundError):
        names |= {row.split()[-1] for row in Path("/proc/net/ipv6_route").read_text().splitlines()}
    return names - {"lo"}


def on_the_clusters_network():
    with contextlib.suppress(KeyError, OSError):
        pid = int(Path(os.environ["CLUSTER_DIR"], "pid").read_text())
        return os.path.samefile(f"/proc/{pid}/ns/net", "/proc/self/ns/net")
    return False


def pytest_addoption(parser):
    parser.addoption("--cluster", choices=["charts", "serve", "no-node"], help="see tools/e2e")
    parser.addoption("--runtime", default="native", help="see tools/e2e")
    parser.addoption("--full-size", action="store_true", help="see docs/faults.md")
    parser.addoption("--seed", type=int, default=0, help="of the faults and the load")


def belongs(test, mode):
    fixtures = set(test.fixturenames)
    runtime = test.config.getoption("runtime")
    if runtime.startswith("gvisor") and test.get_closest_marker("beyond_gvisor"):
        return False
    if runtime in ("runc", "gvisor-net") and test.get_closest_marker("saves_memory"):
        return False
    if "charts" in fixtures:
        return mode == "charts"
    if "cluster" in fixtures:
        return mode is not None
    return mode is None or ("endpoint" in fixtures and not fixtures & {"server", "start_server"})


def pytest_collection_modifyitems(config, items):
    mode = config.getoption("cluster")
    config.hook.pytest_deselected(items=[test for test in items if not belongs(test, mode)])
    items[:] = [test for test in items if belongs(test, mode)]
    if config.getoption("full_size"):
        for test in items:
            test.add_marker(pytest.mark.timeout(3600))
    # These disturb the installation, and so come last.
    items.sort(key=lambda test: "charts" in test.fixturenames)


def pytest_configure(config):
    if not on_the_clusters_network() if config.getoption("cluster") else routed_interfaces():
        raise pytest.UsageError("these tests must not have a way to the network: use tools/e2e")
    # An SDK that lacks one of these URLs calls E2B's own service.
    for name in [name for name in os.environ if name.startswith("E2B_")]:
        del os.environ[name]
    os.environ.update(dict.fromkeys(URL_VARIABLES, "http://127.0.0.1:1"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += [("end of the server's log", s.log[-8000:]) for s in running_servers]
    return report


@contextlib.contextmanager
def serving(started):
    with started as server:
        running_servers.append(server)
        try:
            yield server
        finally:
            running_servers.remove(server)


@pytest.fixture(scope="session")
def server(tmp_path_factory, pytestconfig):
    """The embedded server that tests share, at which the SDKs' variables point."""
    with serving(Server("--runtime", pytestconfig.getoption("runtime"))) as shared:
        shared.load_image(BUSYBOX_IMAGE, build_image("busybox", tmp_path_factory.mktemp("image")))
        os.environ.update(shared.env)
        yield shared


@pytest.fixture
def start_server():
    """start_server(*flags) gives a server for this test alone. Use its create() for sandboxes."""
    with contextlib.ExitStack() as servers:
        yield lambda *flags, **options: servers.enter_context(serving(Server(*flags, **options)))


@pytest.fixture(scope="session")
def used_data_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("used")
    yield folder / "data"
    # It only waits for the disk, so it can do so while the shared server is removed.
    threading.Thread(target=shutil.rmtree, args=[folder]).start()


@pytest.fixture
def reuse_server(start_server, used_data_dir):
    """As start_server, once in a test, but quicker: the images are unpacked already."""
    for path in used_data_dir.glob("store.db*"):
        path.unlink()
    return lambda *flags: start_server(*flags, data_dir=used_data_dir)


@pytest.fixture(scope="session")
def cluster():
    """The cluster alone. Sandbar is on it once `endpoint` has been asked for."""
    return Cluster()


@pytest.fixture(scope="session")
def endpoint(request):
    """Sandbar, wherever this run has it, with BASE_IMAGE, BUSYBOX_IMAGE and the template `base`."""
    mode = request.config.getoption("cluster")
    if mode is None:
        yield request.getfixturevalue("server")
        return
    cluster = request.getfixturevalue("cluster")
    start = (
        contextlib.nullcontext(Installed(cluster)) if mode == "charts" else ServerBeside(cluster)
    )
    with serving(start) as running:
        os.environ.update(running.env)
        yield running


@pytest.fixture(scope="session")
def charts(endpoint):
    """The endpoint, for a test that needs the charts: their webhooks, replicas or RBAC."""
    return endpoint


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


@pytest.fixture(scope="session")
def size(pytestconfig):
    """size(SMALL, FULL) gives the second with --full-size."""
    return lambda small, full: full if pytestconfig.getoption("full_size") else small


@pytest.fixture(scope="session")
def seed(pytestconfig):
    return pytestconfig.getoption("seed")
