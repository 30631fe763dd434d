"""A keep-alive client of the test cluster's API server: quick to poll with, and fit to be timed."""

import http.client
import json
import os
import select
import ssl
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode


class ApiError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


class KubeApi:
    """Acts as `admin`, over one connection, so each thread needs its own.

    A kind is given as to kubectl: by its name, plural or short name, with or without `.group`.
    """

    def __init__(self, account: str | None = None) -> None:
        """With `account`, acts as that service account of sandbox-system."""
        folder = Path(os.environ["CLUSTER_DIR"])
        self.token = (folder / "tokens.csv").read_text().partition(",")[0]
        trust = ssl.create_default_context(cafile=folder / "tls.crt")
        self.connection = http.client.HTTPSConnection("127.0.0.1", 6443, timeout=60, context=trust)
        self.resources: dict[str, tuple[str, Any]] = {}
        self.seconds = 0.0  # Of the last request, without the coding of its JSON.
        if account:
            path = self.path("serviceaccounts", account, "sandbox-system") + "/token"
            self.token = self.request("POST", path, {"spec": {}})["status"]["token"]

    def request(self, method: str, path: str, body: Any = None) -> Any:
        """Returns the reply's JSON. A PATCH is a merge patch."""
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": content}
        data = None if body is None else json.dumps(body).encode()
        if self.connection.sock and select.select([self.connection.sock], [], [], 0)[0]:
            self.connection.close()  # The server has closed it while it was idle.
        start = time.perf_counter()
        try:
            self.connection.request(method, path, data, headers)
            reply = self.connection.getresponse()
            text = reply.read()
        except (OSError, http.client.HTTPException):
            self.connection.close()
            raise
        self.seconds = time.perf_counter() - start
        if reply.status >= 300:
            raise ApiError(reply.status, text.decode(errors="replace"))
        return json.loads(text)

    def discover(self) -> None:
        groups = sorted(self.request("GET", "/apis")["groups"], key=lambda group: group["name"])
        roots = {"": "/api/v1"} | {
            group["name"]: "/apis/" + group["preferredVersion"]["groupVersion"] for group in groups
        }
        for group, root in roots.items():
            for resource in self.request("GET", root)["resources"]:
                if "/" in resource["name"]:
                    continue
                for name in [resource["name"], resource["kind"], *resource.get("shortNames", [])]:
                    for spelling in [name, f"{name}.{group}"]:
                        self.resources.setdefault(spelling.lower(), (root, resource))

    def path(self, kind: str, name: str = "", namespace: str | None = "default") -> str:
        if kind.lower() not in self.resources:
            self.discover()
        root, resource = self.resources[kind.lower()]
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        return f"{root}{scope}/{resource['name']}/{name}".removesuffix("/")

    def get(self, kind: str, name: str, namespace: str = "default") -> Any:
        """The object, or None if there is none."""
        try:
            return self.request("GET", self.path(kind, name, namespace))
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    def list(
        self, kind: str, selector: str | None = None, namespace: str | None = "default"
    ) -> Any:
        """The namespace None stands for all."""
        query = urlencode({"labelSelector": selector or ""})
        return self.request("GET", f"{self.path(kind, '', namespace)}?{query}")["items"]

    def create(self, manifest: Any) -> Any:
        group = manifest["apiVersion"].rpartition("/")[0]
        namespace = manifest["metadata"].get("namespace", "default")
        return self.request(
            "POST", self.path(f"{manifest['kind']}.{group}", "", namespace), manifest
        )

    def patch(self, kind: str, name: str, patch: Any, namespace: str = "default") -> Any:
        return self.request("PATCH", self.path(kind, name, namespace), patch)

    def delete(self, kind: str, name: str, namespace: str = "default") -> None:
        self.request("DELETE", self.path(kind, name, namespace))
