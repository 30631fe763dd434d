"""Times a pooled code interpreter from create to its first result, against a bare warm kernel."""

import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from report import Target, positive, verdict
from sandbar_client import PATIENCE, Client, Server, serving

TEMPLATE = "code-interpreter-v1"
CODE = "6 * 7"

# Runs in a sandbox, so that the kernel is the same. Like the pool's, each has run one silent cell.
BARE_KERNEL = f"""
import time
from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel(kernel_name="python")
client.execute_interactive("pass", silent=True)
time.sleep(0.5)
start = time.perf_counter()
client.execute({CODE!r})
while client.get_iopub_msg(timeout=60)["msg_type"] != "execute_result":
    pass
print(time.perf_counter() - start)
manager.shutdown_kernel(now=True)
"""


def wait_for_pool(server: Server) -> None:
    deadline = time.monotonic() + PATIENCE
    while server.get("sbs", TEMPLATE).get("status", {}).get("availableReplicas") != 1:
        if time.monotonic() > deadline:
            raise RuntimeError("the pool did not fill")
        time.sleep(0.2)
    time.sleep(0.5)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=positive, default=15)
    options = parser.parse_args()
    bare, pooled = [], []
    with (
        tempfile.TemporaryDirectory(prefix="sandbar-bench-") as folder,
        serving(Path(folder, "data"), 0, "--interpreter-pool", "1") as server,
    ):
        client = Client(server.port)
        wait_for_pool(server)
        for _ in range(options.samples):
            start = time.perf_counter()
            sandbox = client.create(TEMPLATE)
            first_result, lines = client.run_code(sandbox, CODE)
            if not any(json.loads(line).get("text") == "42" for line in lines):
                raise RuntimeError(f"the result is wrong: {lines}")
            pooled.append(first_result - start)
            time.sleep(0.5)
            wait_for_pool(server)
            bare.append(float(client.run(sandbox, ["python3", "-c", BARE_KERNEL])[1]))
            client.kill(sandbox)
            wait_for_pool(server)
    floor, taken = (1000 * statistics.median(samples) for samples in (bare, pooled))
    print(f"Median of {options.samples}: {floor:.1f} ms bare, {taken:.1f} ms from create")
    target = Target("First result, over a bare warm kernel", max(0, taken - floor), 50, "ms")
    return verdict([target])


if __name__ == "__main__":
    sys.exit(main())
