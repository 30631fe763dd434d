"""Times a SandboxUpdateOps against the same hooks and pod restarts, made by a client alone."""

import argparse
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from report import Target, positive, verdict
from sandbar_client import Client, Sandbox, Server, serving

TEMPLATE = "upgraded"


def by_hand(server: Server, sandboxes: list[Sandbox], hook: list[str], budget: int) -> float:
    """Replaces each in the list. A new pod does not even wait for the old one to have gone."""

    def replace(lane: int) -> None:
        client = Client(server.port)
        for index in range(lane, len(sandboxes), budget):
            client.run(sandboxes[index], hook)
            client.kill(sandboxes[index])
            sandboxes[index] = client.create(TEMPLATE)
            client.run(sandboxes[index], hook)

    start = time.perf_counter()
    with ThreadPoolExecutor(budget) as lanes:
        list(lanes.map(replace, range(budget)))
    return time.perf_counter() - start


def by_operation(server: Server, name: str, count: int, hook: list[str], budget: int) -> float:
    container = {"name": "sandbox", "env": [{"name": "RELEASE", "value": name}]}
    spec = {
        "selector": {"matchLabels": {"agents.kruise.io/sandbox-template": TEMPLATE}},
        "updateStrategy": {"maxUnavailable": budget},
        "patch": {"spec": {"containers": [container]}},
        "lifecycle": {when: {"exec": {"command": hook}} for when in ["preUpgrade", "postUpgrade"]},
    }
    operation = {"apiVersion": "agents.kruise.io/v1alpha1", "kind": "SandboxUpdateOps"}
    manifest = json.dumps({**operation, "metadata": {"name": name}, "spec": spec})
    start = time.perf_counter()
    server.cli("apply", "-f", "-", stdin=manifest)
    report = server.cli("rollout", "status", "suo", name)
    taken = time.perf_counter() - start
    if f"Completed: {count} of {count} updated" not in report:
        raise RuntimeError(f"the operation ended with: {report}")
    return taken


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sandboxes", type=positive, default=50)
    parser.add_argument("--budget", type=positive, default=5)
    parser.add_argument("--hook", type=float, default=0.1, help="seconds that each takes (0.1)")
    options = parser.parse_args()
    hook = ["sh", "-c", f"sleep {options.hook}; echo done"]
    with (
        tempfile.TemporaryDirectory(prefix="sandbar-bench-") as folder,
        serving(Path(folder, "data"), 0) as server,
    ):
        server.copy_template("base", TEMPLATE)
        client = Client(server.port)
        sandboxes = [client.create(TEMPLATE) for _ in range(options.sandboxes)]
        bare, upgraded = [], []
        for turn in range(5):
            time.sleep(3)  # The node clears used pods away, and prepares new ones.
            bare.append(by_hand(server, sandboxes, hook, options.budget))
            time.sleep(3)
            upgraded.append(by_operation(server, f"r{turn}", len(sandboxes), hook, options.budget))
    floor, taken = sorted(bare)[2], sorted(upgraded)[2]
    print(f"{len(sandboxes)} sandboxes, median of 5: {floor:.2f} s by hand, {taken:.2f} s upgraded")
    target = Target("An upgrade, over its hooks and restarts", taken / floor, 1.2, "x")
    return verdict([target])


if __name__ == "__main__":
    sys.exit(main())
