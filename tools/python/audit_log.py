"""Reads the requests that the test cluster's API server has answered.

The log leaves out Kubernetes' own daemons. Tests and kubectl are the user `admin`; Sandbar is its
service accounts, or the user `sandbar` outside the cluster.
"""

import json
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

WRITE_VERBS = {"create", "update", "patch", "delete", "deletecollection"}


@dataclass(frozen=True)
class Request:
    user: str
    verb: str
    resource: str  # Such as `pods` or `sandboxes/status`.
    namespace: str
    name: str
    code: int


class AuditLog:
    """The requests since this was made, or since the cluster's start."""

    def __init__(self, from_start: bool = False) -> None:
        self.path = Path(os.environ["CLUSTER_DIR"]) / "log/audit.log"
        self.start = 0 if from_start else self.path.stat().st_size

    def requests(self) -> list[Request]:
        with self.path.open("rb") as log:
            log.seek(self.start)
            lines = [line for line in log if line.startswith(b'{"kind"') and line.endswith(b"}\n")]
        events = [json.loads(line) for line in lines]
        return [
            Request(
                event["user"].get("username", ""),
                event["verb"],
                "/".join(filter(None, [target.get("resource"), target.get("subresource")])),
                target.get("namespace", ""),
                target.get("name", ""),
                event.get("responseStatus", {}).get("code", 0),
            )
            for event in events
            # A watch is logged as it starts and as it ends.
            if (target := event.get("objectRef"))
            and (event["stage"] == "ResponseStarted") == (event["verb"] == "watch")
        ]

    def writes(self) -> list[Request]:
        """Sandbar's writes, refused ones too, but not those of its leases."""
        return [
            request
            for request in self.requests()
            if request.verb in WRITE_VERBS
            and request.user != "admin"
            and request.resource != "leases"
        ]


if __name__ == "__main__":
    counts = Counter(
        f"{request.user} {request.verb} {request.resource} {request.code}"
        for request in AuditLog(from_start=True).requests()
        if request.verb in WRITE_VERBS
    )
    for what, count in sorted(counts.items()):
        print(f"{count:7} {what}")
