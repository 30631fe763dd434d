"""One Jupyter kernel process."""

import asyncio
import contextlib
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from jupyter_client.manager import AsyncKernelManager

from .languages import FLUSHED, Language

Message = dict[str, Any]

START_SECONDS = 60
CHECK_SECONDS = 0.25
OUTPUT_KINDS = {"stream", "display_data", "execute_result"}


class KernelDied(Exception):
    pass


class TiedManager(AsyncKernelManager):
    """Its kernel ends with the server, even if that is killed."""

    def format_kernel_cmd(self, extra_arguments: list[str] | None = None) -> list[str]:
        return ["/usr/bin/setpriv", "--pdeathsig=KILL", *super().format_kernel_cmd(extra_arguments)]


class Kernel:
    """Runs one piece of code at a time."""

    def __init__(self, language: Language) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="kernel-", dir="/run")
        self._manager = TiedManager(
            kernel_name=language.kernel,
            connection_file=f"{self._folder.name}/connection.json",
            transport=language.transport,
            ip=f"{self._folder.name}/socket" if language.transport == "ipc" else "127.0.0.1",
        )
        self._flush = language.flush
        self._readers: list[asyncio.Task[None]] = []
        self._receive: Callable[[Message], None] | None = None

    async def start(self, cwd: str, variables: Mapping[str, str]) -> None:
        try:
            await self._manager.start_kernel(cwd=cwd, env=dict(variables))
            self._client = self._manager.client()
            self._client.start_channels(stdin=False, hb=False, control=False)
            await self._client.wait_for_ready(START_SECONDS)
        except (OSError, RuntimeError) as error:
            raise KernelDied(f"the kernel did not start: {error}") from error
        # Always read, since a kernel drops what is not.
        channels = [self._client.get_iopub_msg, self._client.get_shell_msg]
        self._readers = [asyncio.create_task(self._read(channel)) for channel in channels]

    async def alive(self) -> bool:
        return bool(await self._manager.is_alive())

    async def run(self, code: str, show: Callable[[Message], None] | None = None) -> None:
        """Gives `show` each message of the run. Without it, the run is not counted."""
        request = self._client.execute(
            code, silent=not show, store_history=bool(show), allow_stdin=False, stop_on_error=False
        )
        reply = await self._follow(request, show)
        if not show:
            return
        if self._flush:
            flush = self._client.execute(self._flush, silent=True, stop_on_error=False)
            await self._follow(flush, show, flushing=True)
        show(reply)  # Last, since it may overtake the output on its own channel.

    async def _follow(
        self, request: str, show: Callable[[Message], None] | None, flushing: bool = False
    ) -> Message:
        """Gives the request's reply, once all of its messages have come."""
        awaited = {"idle", "execute_reply", *([FLUSHED] if flushing else [])}
        done = asyncio.Event()
        reply: Message = {}

        def receive(message: Message) -> None:
            kind = message["msg_type"]
            own = message["parent_header"].get("msg_id") == request
            if own:
                awaited.discard(message["content"].get("execution_state", kind))
            if own and kind == "execute_reply":
                reply.update(message)
                if message["content"]["status"] != "ok":
                    awaited.discard(FLUSHED)
            elif show and (kind in OUTPUT_KINDS if flushing else own):
                show(message)
            if not awaited:
                done.set()

        self._receive = receive
        while not done.is_set():
            if not await self.alive():
                raise KernelDied("the kernel ended, as it does when the sandbox is out of memory")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(CHECK_SECONDS):
                    await done.wait()
        return reply

    async def interrupt(self) -> None:
        if await self.alive():
            await self._manager.interrupt_kernel()

    async def close(self) -> None:
        for reader in self._readers:
            reader.cancel()
        if hasattr(self, "_client"):
            self._client.stop_channels()
        if self._manager.has_kernel:
            await self._manager.shutdown_kernel(now=True)
        self._folder.cleanup()

    async def _read(self, channel: Callable[[], Awaitable[Message]]) -> None:
        while True:
            message = await channel()
            if self._receive:
                self._receive(message)
            await asyncio.sleep(0)  # A flood of output must not starve the server.
