"""Stands in for a node: reports each pod of the namespace `default` ready, and plays its agent.

It runs on a test cluster that has no node. An agent takes any POST /init, and a GET lists the
access tokens that all of them have been given.
"""

import asyncio
import ipaddress
import json
import queue
import subprocess
import threading
import time
from typing import Any

from kube_api import ApiError, KubeApi
from kube_watch import watch

# Reserved for benchmarks, and local to the cluster's network namespace.
POD_NETWORK = ipaddress.ip_network("198.18.0.0/16")
AGENT_PORT = 49983
REPORTERS = 4
CONDITIONS = [
    "PodReadyToStartContainers",
    "Initialized",
    "Ready",
    "ContainersReady",
    "PodScheduled",
]


def running_status(pod: Any, address: str) -> Any:
    """As large as a kubelet's, since controllers decode and keep it."""
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    digest = pod["metadata"]["uid"].replace("-", "") * 2
    return {
        "phase": "Running",
        "startTime": now,
        "hostIP": "10.213.0.1",
        "podIP": address,
        "conditions": [
            {"type": name, "status": "True", "lastTransitionTime": now} for name in CONDITIONS
        ],
        "containerStatuses": [
            {
                "name": container["name"],
                "image": container["image"],
                "imageID": f"sha256:{digest}",
                "containerID": f"containerd://{digest}",
                "ready": True,
                "started": True,
                "restartCount": 0,
                "state": {"running": {"startedAt": now}},
            }
            for container in pod["spec"]["containers"]
        ],
    }


def report_ready(new: "queue.SimpleQueue[tuple[Any, str]]") -> None:
    api = KubeApi()
    while True:
        pod, address = new.get()
        path = api.path("pods", pod["metadata"]["name"]) + "/status"
        try:
            api.request("PATCH", path, {"status": running_status(pod, address)})
        except ApiError as error:
            if error.code != 404:
                raise


def find_pods(new: "queue.SimpleQueue[tuple[Any, str]]") -> None:
    addresses = POD_NETWORK.hosts()
    seen = set()
    with watch("pods", "status.phase=Pending") as lines:
        for line in lines:
            event = json.loads(line)
            pod = event["object"]
            if event["type"] == "ADDED" and pod["metadata"]["uid"] not in seen:
                seen.add(pod["metadata"]["uid"])
                new.put((pod, str(next(addresses))))


async def serve_agents() -> None:
    tokens: list[str] = []

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).lower()
                if head.startswith(b"get "):
                    writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(tokens).encode())
                    return
                size = int(head.partition(b"content-length:")[2].split()[0])
                tokens.append(json.loads(await reader.readexactly(size)).get("accessToken"))
                writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        except (asyncio.IncompleteReadError, ConnectionError):
            return
        finally:
            writer.close()

    await (await asyncio.start_server(answer, "0.0.0.0", AGENT_PORT)).serve_forever()


def main() -> None:
    subprocess.run(["ip", "route", "replace", "local", str(POD_NETWORK), "dev", "lo"], check=True)
    new: queue.SimpleQueue[tuple[Any, str]] = queue.SimpleQueue()
    for work in [find_pods, *[report_ready] * REPORTERS]:
        threading.Thread(target=work, args=[new], daemon=True).start()
    asyncio.run(serve_agents())


if __name__ == "__main__":
    main()
