"""Making, finding, timing and killing sandboxes, through the Python SDK."""

import asyncio
import re
from datetime import UTC, datetime, timedelta

import pytest
from e2b import (
    AsyncSandbox,
    AuthenticationException,
    FilesystemEventType,
    Sandbox,
    SandboxException,
    SandboxNotFoundException,
    SandboxNotRunningException,
    SandboxQuery,
    SandboxState,
)

from harness import output, wait_until

pytestmark = pytest.mark.usefixtures("endpoint")


def listed(order=None, **query):
    return [
        info.sandbox_id for info in Sandbox.list(SandboxQuery(**query), order=order).next_items()
    ]


def minutes_left(sandbox):
    return round((sandbox.get_info().end_at - datetime.now(UTC)) / timedelta(minutes=1))


def test_the_exported_variables_are_enough():
    with Sandbox.create() as sandbox:
        assert re.fullmatch("[a-z0-9]+", sandbox.sandbox_id)
        assert sandbox.is_running()
        assert output(sandbox, "echo x") == "x"


def test_info(create):
    metadata = {"owner": "me", "a b/c": "é&=%20+\n"}
    sandbox = create(metadata=metadata, timeout=600)
    info = sandbox.get_info()
    assert (info.sandbox_id, info.template_id) == (sandbox.sandbox_id, "base")
    assert (info.state, info.metadata) == (SandboxState.RUNNING, metadata)
    assert round((info.end_at - info.started_at) / timedelta(minutes=1)) == 10
    assert info.cpu_count > 0
    assert info.memory_mb > 0


def test_a_size_of_its_own(create):
    info = create(cpu_count=1, memory_mb=777).get_info()
    assert (info.cpu_count, info.memory_mb) == (1, 777)


def test_list_filters(create, name):
    odd = {"a b": "c&d=%20+é"}
    first = create(metadata={"test": name}).sandbox_id
    second = create(metadata={"test": name} | odd).sandbox_id
    ours = {"test": name}
    hour = timedelta(hours=1)
    assert listed(metadata=ours) == [second, first]
    assert listed(metadata=ours, order="asc") == [first, second]
    assert listed(metadata=ours | odd) == [second]
    assert listed(metadata=ours | {"a b": "c"}) == []
    assert len(listed(metadata=ours, state=[SandboxState.RUNNING, SandboxState.PAUSED])) == 2
    assert listed(metadata=ours, state=[SandboxState.PAUSED]) == []
    assert len(listed(metadata=ours, template="base", started_after=datetime.now() - hour)) == 2
    assert listed(metadata=ours, started_after=datetime.now() + hour) == []
    assert listed(metadata=ours, template="other") == []


def test_list_shows_no_spare_of_the_pool(sandbox):
    assert listed() == [sandbox.sandbox_id]


def test_paging_survives_a_kill(create, name):
    made = {create(metadata={"test": name}).sandbox_id for _ in range(5)}
    paginator = Sandbox.list(SandboxQuery(metadata={"test": name}), limit=2)
    pages = []
    while paginator.has_next and len(pages) < 5:
        pages.append([info.sandbox_id for info in paginator.next_items()])
        Sandbox.kill(pages[-1][-1])
    assert [len(page) for page in pages] == [2, 2, 1]
    assert set().union(*pages) == made


def test_connect_reaches_the_same_sandbox(sandbox):
    sandbox.files.write("note", "text")
    assert Sandbox.connect(sandbox.sandbox_id).files.read("note") == "text"


def test_connect_only_extends_and_set_timeout_also_shortens(sandbox):
    assert minutes_left(sandbox) == 5
    sandbox.connect(timeout=1200)
    assert minutes_left(sandbox) == 20
    sandbox.connect(timeout=60)
    assert minutes_left(sandbox) == 20
    sandbox.set_timeout(120)
    assert minutes_left(sandbox) == 2


def test_expiry(create):
    extended = create(timeout=4)
    extended.set_timeout(600)
    shortened = create()
    shortened.set_timeout(1)
    for sandbox in [shortened, create(timeout=4)]:
        wait_until(lambda sandbox=sandbox: not sandbox.is_running())
        with pytest.raises(SandboxNotFoundException):
            sandbox.get_info()
    assert extended.is_running()


def test_a_killed_sandbox_is_gone_at_once(sandbox):
    assert sandbox.kill()
    assert not sandbox.kill()
    assert sandbox.sandbox_id not in listed()
    for call in [sandbox.get_info, sandbox.connect, lambda: sandbox.set_timeout(60)]:
        with pytest.raises(SandboxNotFoundException):
            call()
    assert not sandbox.is_running()
    for call in [sandbox.commands.run, sandbox.files.read, sandbox.files.list]:
        with pytest.raises(SandboxNotRunningException):
            call("x")


def test_refusals_reach_the_caller():
    with pytest.raises(AuthenticationException):
        Sandbox.create(api_key="e2b_" + "0" * 40)
    with pytest.raises(SandboxException, match=r"404.*no-such-template"):
        Sandbox.create("no-such-template")
    with pytest.raises(SandboxException, match="pausedRetentionSeconds"):
        Sandbox.create(lifecycle={"on_timeout": "pause", "paused_retention": 60})


def test_the_async_sdk():
    async def scenario():
        async with await AsyncSandbox.create(envs={"WORD": "hello"}) as sandbox:
            events = asyncio.Queue()
            watch = await sandbox.files.watch_dir("/tmp", events.put, include_entry=True)
            await sandbox.files.write("/tmp/file", "text")
            event = await asyncio.wait_for(events.get(), 30)
            assert (event.type, event.entry.path) == (FilesystemEventType.CREATE, "/tmp/file")
            await watch.stop()

            commands = [sandbox.commands.run(f"echo $WORD {n}") for n in range(20)]
            results = await asyncio.gather(*commands)
            assert [r.stdout for r in results] == [f"hello {n}\n" for n in range(20)]

            cat = await sandbox.commands.run("cat /tmp/file -", background=True, stdin=True)
            await cat.send_stdin("!")
            await cat.close_stdin()
            assert (await cat.wait()).stdout == "text!"
        assert not await sandbox.is_running()

    asyncio.run(scenario())


@pytest.mark.timeout(400)
def test_many_made_at_once_are_distinct_and_work(endpoint, name):
    # One kubelet on two cores cannot start 200 pods within the SDK's minute.
    count = 24 if endpoint.on_cluster else 200

    async def scenario():
        creates = (
            AsyncSandbox.create(envs={"N": str(n)}, metadata={"test": name}) for n in range(count)
        )
        results = await asyncio.gather(*creates, return_exceptions=True)
        sandboxes = [result for result in results if isinstance(result, AsyncSandbox)]
        try:
            assert [result for result in results if isinstance(result, Exception)] == []
            assert len({sandbox.sandbox_id for sandbox in sandboxes}) == count
            await asyncio.gather(
                *(s.commands.run("echo $N $E2B_SANDBOX_ID >>log") for s in sandboxes)
            )
            logs = await asyncio.gather(*(s.files.read("log") for s in sandboxes))
            assert logs == [f"{n} {s.sandbox_id}\n" for n, s in enumerate(sandboxes)]
        finally:
            await asyncio.gather(*(sandbox.kill() for sandbox in sandboxes))

    asyncio.run(scenario())
    assert listed(metadata={"test": name}) == []


def test_the_sdk_itself_starts_an_mcp_gateway_and_tells_if_there_is_none(create):
    with pytest.raises(SandboxException, match="Failed to start MCP gateway"):
        create("base", mcp={"server": {}})
