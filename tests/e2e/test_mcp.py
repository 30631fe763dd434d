"""`sandbar mcp`, through the official client and bare."""

import asyncio
import base64
import json
import os

import httpx
import pytest
from mcp import Client, StdioServerParameters

from harness import SANDBAR, wait_until


class Model:
    def __init__(self, client):
        self.client = client

    async def use(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def refusal(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error
        return result.content[0].text


def with_model(server, work, *flags, mode="auto"):
    async def connected():
        program = StdioServerParameters(
            command=str(SANDBAR), args=["mcp", *flags], env=os.environ | server.env
        )
        async with Client(program, mode=mode) as client:
            await work(Model(client))

    asyncio.run(connected())


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_every_tool(server, name, mode, version):
    async def work(model):
        assert model.client.protocol_version == version
        assert len((await model.client.list_tools()).tools) == 10
        box = await model.use("create_sandbox", env={"WHO": "world"})
        await model.use("write_file", **box, path="a b/x.py", content="print('é')")
        ran = await model.use(
            "run_command", **box, command="python x.py; echo $WHO >&2; exit 3", cwd="a b"
        )
        assert ran == {"exit_code": 3, "stdout": "é\n", "stderr": "world\n"}
        listing = await model.use("list_files", **box, path="a b")
        assert [(entry["name"], entry["size"]) for entry in listing["entries"]] == [("x.py", 11)]

        serve = "python -m http.server 8000 >/dev/null 2>&1 &"
        await model.use("run_command", **box, command=serve)
        host = (await model.use("get_url", **box, port=8000))["url"].removeprefix("http://")
        wait_until(lambda: "a b" in httpx.get(server.url, headers={"Host": host}).text)

        clone = await model.use("fork_sandbox", **box)
        await model.use("pause_sandbox", **box)
        listed = (await model.use("list_sandboxes"))["sandboxes"]
        states = {one["sandbox_id"]: one["state"] for one in listed}
        assert states == {box["sandbox_id"]: "paused", clone["sandbox_id"]: "running"}
        for one in states:
            read = await model.use("read_file", sandbox_id=one, path="a b/x.py")
            assert read == {"encoding": "utf-8", "content": "print('é')"}
            await model.use("kill_sandbox", sandbox_id=one)
        assert "create_sandbox" in await model.refusal("read_file", **box, path="x")

    with_model(server, work, "--label", f"test={name}", mode=mode)


def test_what_a_model_gets_is_bounded_and_its_mistakes_are_named(server):
    async def work(model):
        box = await model.use("create_sandbox")
        long = (await model.use("run_command", **box, command="seq 1000000"))["stdout"]
        assert long.startswith("1\n2\n")
        assert long.endswith("\n1000000\n")
        assert "bytes left out" in long
        assert len(long) < 33_000
        late = await model.use("run_command", **box, command="echo a; sleep 60", timeout_seconds=2)
        assert (late["stdout"], late["timed_out"]) == ("a\n", True)

        part = {"sandbox_id": box["sandbox_id"][:-1]}
        assert "no sandbox" in await model.refusal("kill_sandbox", **part)
        text = "€" * 30_000
        await model.use("write_file", **box, path="text", content=text)
        first = await model.use("read_file", **box, path="text")
        rest = await model.use("read_file", **box, path="text", offset=first["next_offset"])
        assert first["content"] + rest["content"] == text
        binary = {"encoding": "base64", "content": base64.b64encode(b"\xff\0").decode()}
        await model.use("write_file", **box, path="bytes", **binary)
        assert await model.use("read_file", **box, path="bytes") == binary

        assert "command" in await model.refusal("run_command", **box)
        assert "comand" in await model.refusal("run_command", **box, command="", comand="")
        assert "nosuch" in await model.refusal("read_file", **box, path="nosuch")
        assert "nosuch" in await model.refusal("create_sandbox", template="nosuch")
        await model.use("kill_sandbox", **box)

    with_model(server, work)


def test_a_model_touches_other_sandboxes_only_if_allowed(server):
    with server.create() as other:

        async def refused(model):
            assert "no sandbox" in await model.refusal("kill_sandbox", sandbox_id=other.sandbox_id)

        async def cancelled(model):
            call = asyncio.create_task(
                model.use("run_command", sandbox_id=other.sandbox_id, command="sleep 600")
            )
            await asyncio.to_thread(wait_until, other.commands.list)
            call.cancel()
            await asyncio.to_thread(wait_until, lambda: not other.commands.list())

        async def offline(model):
            assert "bare name" in await model.refusal("create_sandbox", template="127.0.0.1:1/a")

        with_model(server, refused)
        with_model(server, offline, "--internet=false")
        with_model(server, cancelled, "--all")


def test_bad_messages_are_refused_one_by_one(server):
    future = {"_meta": {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}}
    lines = [
        "{",
        "[]",
        "x" * (17 << 20),
        json.dumps({"id": 1, "method": "nosuch"}),
        json.dumps({"method": "notifications/nosuch"}),
        json.dumps({"id": 2, "method": "tools/call", "params": {"name": "nosuch"}}),
        json.dumps({"id": 3, "method": "tools/list", "params": future}),
        json.dumps({"id": "last", "method": "ping"}),
    ]
    replies = map(json.loads, server.cli("mcp", stdin="\r\n".join(lines)).stdout.splitlines())
    assert [(reply["id"], reply.get("error", {}).get("code")) for reply in replies] == [
        (None, -32700),
        (None, -32600),
        (None, -32600),
        (1, -32601),
        (2, -32602),
        (3, -32022),
        ("last", None),
    ]
