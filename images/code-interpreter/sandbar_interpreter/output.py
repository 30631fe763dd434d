"""Turns a kernel's messages into the lines that E2B's SDKs read, and queues them."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from typing import Any

from .kernel import Message

MOST_UNREAD_BYTES = 128 << 20
KEEPALIVE_SECONDS = 5

FORMATS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "e2b/data": "data",
    "e2b/chart": "chart",
}


def result_of(bundle: dict[str, Any]) -> dict[str, Any]:
    result = {FORMATS[mime]: value for mime, value in bundle.items() if mime in FORMATS}
    result["extra"] = {mime: value for mime, value in bundle.items() if mime not in FORMATS}
    # The SDKs' users expect a string without the quotes that a kernel shows.
    text = result.get("text")
    if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        result["text"] = text[1:-1]
    return result


def line_of(kind: str, **fields: Any) -> bytes:
    """In ASCII, since the JavaScript SDK decodes each chunk by itself."""
    return json.dumps({"type": kind, **fields}).encode() + b"\n"


class Output:
    """Of one run. The kernel's side writes, and the request's side reads."""

    def __init__(self) -> None:
        # Set when nobody wants more of it.
        self.abandoned = asyncio.Event()
        self._unread = bytearray()
        self._news = asyncio.Event()
        self._failed = False
        self._ended = False

    def show(self, message: Message) -> None:
        kind, content = message["msg_type"], message["content"]
        if kind == "execute_input":
            self._add(line_of("number_of_executions", execution_count=content["execution_count"]))
        elif kind == "stream":
            self._add(line_of(content["name"], text=content["text"], timestamp=time.time_ns()))
        elif kind in ("execute_result", "display_data"):
            main = kind == "execute_result"
            self._add(line_of("result", is_main_result=main, **result_of(content["data"])))
        elif kind == "error" or (kind == "execute_reply" and content["status"] != "ok"):
            traceback = "\n".join(content.get("traceback", []))
            self.fail(content.get("ename", "Aborted"), content.get("evalue", ""), traceback)

    def fail(self, name: str, value: str, traceback: str = "") -> None:
        """Only a run's first error is shown: kernels repeat theirs."""
        if not self._failed:
            self._failed = True
            self._unread += line_of("error", name=name, value=value, traceback=traceback)
            self._news.set()

    def end(self) -> None:
        self._unread += line_of("end_of_execution")
        self._ended = True
        self._news.set()

    async def pieces(self) -> AsyncIterator[bytes]:
        while self._unread or not self._ended:
            try:
                async with asyncio.timeout(KEEPALIVE_SECONDS):
                    await self._news.wait()
            except TimeoutError:
                self._unread += line_of("keepalive")
            self._news.clear()
            piece, self._unread = bytes(self._unread), bytearray()
            yield piece

    def _add(self, line: bytes) -> None:
        if self.abandoned.is_set():
            return
        if len(self._unread) + len(line) > MOST_UNREAD_BYTES:
            self.fail("OutputTooLarge", f"more than {MOST_UNREAD_BYTES >> 20} MiB was not read yet")
            self.abandoned.set()
        else:
            self._unread += line
            self._news.set()
