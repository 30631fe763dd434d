"""The routes of port 49999."""

import asyncio
import contextlib
from typing import Any

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler

from .contexts import HOME, Context, Contexts
from .languages import BUILT_IN, Refusal, check_variables, find_language

PORT = 49999
AGENT_VARIABLES = "http://127.0.0.1:49983/envs"
TOKEN_HEADER = "X-Access-Token"
AGENT_SECONDS = 10
MOST_REQUEST_BYTES = 32 << 20
# Longer than the gateway keeps a connection.
IDLE_SECONDS = 640


async def read_fields(request: web.Request, **types: type) -> dict[str, Any]:
    """The fields of a JSON body that are not null."""
    try:
        body = await request.json() if await request.read() else {}
    except (ValueError, LookupError, RecursionError) as error:
        raise Refusal(f"the body is not JSON: {error}") from error
    if not isinstance(body, dict):
        raise Refusal("the body must be a JSON object")
    fields = {name: value for name, value in body.items() if value is not None}
    for name, value in fields.items():
        if name not in types:
            raise Refusal(f"{name[:64]!a} is not one of the fields {', '.join(types)}")
        if not isinstance(value, types[name]):
            raise Refusal(f"{name}: must be {'text' if types[name] is str else 'an object'}")
    return fields


class Api:
    def __init__(self, contexts: Contexts, agent: aiohttp.ClientSession) -> None:
        self._contexts = contexts
        self._agent = agent

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/health", self._health),
            web.post("/execute", self._execute),
            web.get("/contexts", self._list),
            web.post("/contexts", self._create),
            web.post("/contexts/{id}/restart", self._restart),
            web.delete("/contexts/{id}", self._remove),
        ]

    def _find(self, context_id: str) -> Context:
        if context := self._contexts.by_id.get(context_id):
            return context
        raise web.HTTPNotFound(text=f"context {context_id[:64]!a} was not found")

    async def _sandbox_variables(self, request: web.Request) -> dict[str, str]:
        """Only the agent knows the sandbox's token, so its answer also admits the caller."""
        token = request.headers.get(TOKEN_HEADER, "")
        headers = {TOKEN_HEADER: token} if token.isascii() and token.isprintable() else {}
        try:
            async with self._agent.get(AGENT_VARIABLES, headers=headers) as answer:
                if answer.status == 401:
                    raise web.HTTPUnauthorized(text=f"{TOKEN_HEADER} is missing or wrong")
                answer.raise_for_status()
                return dict(await answer.json())
        except (aiohttp.ClientError, TimeoutError) as error:
            raise web.HTTPBadGateway(text=f"ask the sandbox's agent: {error}") from error

    async def _health(self, _: web.Request) -> web.Response:
        return web.json_response("OK")

    async def _execute(self, request: web.Request) -> web.StreamResponse:
        variables = await self._sandbox_variables(request)
        fields = await read_fields(request, code=str, context_id=str, language=str, env_vars=dict)
        if "code" not in fields:
            raise Refusal("code is required")
        if fields.get("context_id") and fields.get("language"):
            raise Refusal("give context_id or language, but not both")
        if fields.get("context_id"):
            context = self._find(fields["context_id"])
        else:
            context = self._contexts.default(find_language(fields.get("language") or "python"))
        own = fields.get("env_vars", {})
        if not all(isinstance(value, str) for value in own.values()):
            raise Refusal("env_vars: each value must be text")
        check_variables(context.language, own)

        output = context.submit(fields["code"], variables | own)
        response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
        try:
            with contextlib.suppress(ConnectionError):
                await response.prepare(request)
                async for piece in output.pieces():
                    await response.write(piece)
        finally:
            output.abandoned.set()
        return response

    async def _list(self, _: web.Request) -> web.Response:
        return web.json_response([context.describe() for context in self._contexts.by_id.values()])

    async def _create(self, request: web.Request) -> web.Response:
        fields = await read_fields(request, language=str, cwd=str)
        language = find_language(fields.get("language") or "python")
        return web.json_response(self._contexts.add(language, fields.get("cwd") or HOME).describe())

    async def _restart(self, request: web.Request) -> web.Response:
        await asyncio.shield(self._find(request.match_info["id"]).reset())
        return web.json_response(None)

    async def _remove(self, request: web.Request) -> web.Response:
        context = self._find(request.match_info["id"])
        del self._contexts.by_id[context.id]
        await asyncio.shield(context.reset())
        return web.json_response(None)


@web.middleware
async def answer_plainly(request: web.Request, handler: Handler) -> web.StreamResponse:
    if request.method == "OPTIONS":
        return web.Response(status=204)
    try:
        return await handler(request)
    except Refusal as refusal:
        return web.Response(status=400, text=str(refusal))


async def allow_any_origin(_: web.Request, response: web.StreamResponse) -> None:
    for what in ["Origin", "Methods", "Headers"]:
        response.headers[f"Access-Control-Allow-{what}"] = "*"


async def serve() -> None:
    contexts = Contexts()
    # Before the port opens, so that a pool's member is ready only with its kernel.
    await contexts.default(BUILT_IN["python"]).warm()
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(AGENT_SECONDS)) as agent:
        app = web.Application(middlewares=[answer_plainly], client_max_size=MOST_REQUEST_BYTES)
        app.add_routes(Api(contexts, agent).routes())
        app.on_response_prepare.append(allow_any_origin)
        # A client that leaves cancels its handler, which interrupts its code.
        runner = web.AppRunner(
            app, handler_cancellation=True, access_log=None, keepalive_timeout=IDLE_SECONDS
        )
        await runner.setup()
        await web.TCPSite(runner, port=PORT).start()
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve())
