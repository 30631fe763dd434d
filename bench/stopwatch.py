"""Times a program that another program runs."""

import os
import queue
import select
import shlex
import threading
import time
from contextlib import suppress
from pathlib import Path

from sandbar_client import PATIENCE


class Stopwatch:
    """`stand_in` tells its pid and then becomes the program, which so keeps its parent."""

    def __init__(self, program: str, folder: Path) -> None:
        self.stand_in, self.pids = folder / "timed", folder / "timed.pids"
        self.runs: queue.Queue[tuple[float, float]] = queue.Queue()
        os.mkfifo(self.pids)
        self.pids.chmod(0o622)  # The program may run as any user.
        self.stand_in.write_text(
            f'#!/bin/sh\necho $$ >{shlex.quote(str(self.pids))}\nexec {shlex.quote(program)} "$@"\n'
        )
        self.stand_in.chmod(0o755)
        threading.Thread(target=self.watch, daemon=True).start()

    def watch(self) -> None:
        with open(os.open(self.pids, os.O_RDWR)) as pids:
            for pid in pids:
                start = time.perf_counter()
                with suppress(ProcessLookupError):
                    process = os.pidfd_open(int(pid))
                    select.select([process], [], [])
                    self.runs.put((start, time.perf_counter()))
                    os.close(process)

    def first_run_since(self, moment: float) -> float:
        """In ms."""
        while True:
            start, end = self.runs.get(timeout=PATIENCE)
            if start >= moment:
                return (end - start) * 1000
