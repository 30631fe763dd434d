"""Contexts: a kernel each, whose runs take turns."""

import asyncio
import os
import time
import uuid
from collections.abc import Mapping

from .kernel import Kernel, KernelDied
from .languages import BUILT_IN, Language, Refusal
from .output import Output

HOME = "/home/user"
MOST_CONTEXTS = 128
MOST_WAITING_RUNS = 256
# For abandoned code that ignores its interrupts, while another run waits.
PATIENCE_SECONDS = 5


class Context:
    """Its kernel starts with its first run. So those who may make contexts, which takes no token,
    can start no process."""

    def __init__(self, language: Language, cwd: str) -> None:
        self.id = str(uuid.uuid4())
        self.language = language
        self.cwd = cwd
        self._kernel: Kernel | None = None
        self._variables: Mapping[str, str] = {}  # What the kernel has been given.
        self._turn = asyncio.Lock()
        self._runs: set[asyncio.Task[None]] = set()

    def describe(self) -> dict[str, str]:
        return {"id": self.id, "language": self.language.name, "cwd": self.cwd}

    def submit(self, code: str, variables: Mapping[str, str]) -> Output:
        if len(self._runs) >= MOST_WAITING_RUNS:
            raise Refusal(f"{MOST_WAITING_RUNS} runs are waiting for this context already")
        output = Output()
        run = asyncio.create_task(self._run(code, {**os.environ, **variables}, output))
        self._runs.add(run)

        def finish(run: asyncio.Task[None]) -> None:
            self._runs.remove(run)
            if run.cancelled():
                output.fail("ContextRestarting", "the context was restarted or removed")
            elif error := run.exception():
                output.fail(type(error).__name__, str(error))
            output.end()

        run.add_done_callback(finish)
        return output

    async def warm(self) -> None:
        async with self._turn:
            await self._prepare(dict(os.environ))

    async def reset(self) -> None:
        """Ends its runs, and forgets its state."""
        for run in self._runs:
            run.cancel()
        async with self._turn:
            await self._close_kernel()

    async def _close_kernel(self) -> None:
        kernel, self._kernel = self._kernel, None
        if kernel:
            await asyncio.shield(kernel.close())

    async def _prepare(self, variables: Mapping[str, str]) -> Kernel:
        if not self._kernel:
            self._kernel = Kernel(self.language)
            self._variables = variables
            await self._kernel.start(self.cwd, variables)
            await self._kernel.run(self.language.prelude)
        changes = {
            name: variables.get(name)
            for name in {*variables, *self._variables}
            if variables.get(name) != self._variables.get(name)
        }
        if changes and self.language.set_variables:
            await self._kernel.run(self.language.set_variables(changes))
        self._variables = variables
        return self._kernel

    async def _run(self, code: str, variables: Mapping[str, str], output: Output) -> None:
        async with self._turn:
            try:
                kernel = await self._prepare(variables)
                if not output.abandoned.is_set():
                    await self._run_watched(kernel, code, output)
            except KernelDied as death:
                output.fail("KernelDied", f"{death}. The context's state is lost")
                await self._close_kernel()

    async def _run_watched(self, kernel: Kernel, code: str, output: Output) -> None:
        running = asyncio.create_task(kernel.run(code, output.show))
        stopping = asyncio.create_task(self._stop_if_abandoned(kernel, output))
        try:
            done, _ = await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            running.cancel()
            stopping.cancel()

    async def _stop_if_abandoned(self, kernel: Kernel, output: Output) -> None:
        await output.abandoned.wait()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline or len(self._runs) == 1:
            await kernel.interrupt()  # The first may come before the code has begun.
            await asyncio.sleep(1)
        raise KernelDied("the code ignored its interrupt")


class Contexts:
    def __init__(self) -> None:
        self.by_id: dict[str, Context] = {}
        self._defaults: dict[str, Context] = {}
        for name in ["python", "javascript"]:
            self.default(BUILT_IN[name])

    def default(self, language: Language) -> Context:
        """It is made whatever the limit, so that strangers cannot use that up to stop all runs."""
        context = self._defaults.get(language.name)
        if not context or context.id not in self.by_id:
            context = self._defaults[language.name] = Context(language, HOME)
            self.by_id[context.id] = context
        return context

    def add(self, language: Language, cwd: str) -> Context:
        if len(self.by_id) >= MOST_CONTEXTS:
            raise Refusal(f"there are {MOST_CONTEXTS} contexts already: remove one")
        cwd = os.path.join(HOME, cwd)
        if not os.path.isdir(cwd):
            raise Refusal(f"cwd: {cwd[:256]!a} is not a folder")
        context = Context(language, cwd)
        self.by_id[context.id] = context
        return context
