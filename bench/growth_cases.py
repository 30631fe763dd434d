"""The inputs that growth.py varies. Each case prepares one size, and gives what is to be timed."""

import http.client
import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from batch_objects import manifest, wait_for
from processes import agents
from sandbar_client import API_KEY, PATIENCE, Client, Sandbox, Server

OBJECTS = "/sandbar/v1/objects"
MAIN = {"name": "main", "image": "sandbar/base", "command": ["sleep", "infinity"]}
Act = Callable[[], object]


class Site:
    """A server that is one case's alone."""

    def __init__(self, server: Server, client: Client) -> None:
        self.server, self.client = server, client
        self.worker = server.pid  # The process whose time counts.
        self.serial = itertools.count()
        self.made = 0

    def call(self, line: str, body: Any = None) -> Any:
        text = json.dumps(body, separators=(",", ":")).encode() if body else b""
        return json.loads(self.client.api(line, text) or "null")

    def apply(self, version: str, kind: str, metadata: Any, **fields: Any) -> None:
        self.call(
            f"POST {OBJECTS}", {"apiVersion": version, "kind": kind, "metadata": metadata} | fields
        )

    def cycle(self, template: str = "base", **fields: Any) -> Act:
        return lambda: self.client.kill(self.client.create(template, **fields))

    def watch_an_agent(self) -> Sandbox:
        """A new sandbox, whose agent becomes the worker."""
        earlier = agents()
        sandbox = self.client.create("base")
        namespace = self.client.run(sandbox, ["/bin/readlink", "/proc/self/ns/pid"])[1].strip()
        [self.worker] = [int(one.name) for one in agents() - earlier if is_in(one, namespace)]
        return sandbox


def is_in(process: Path, namespace: str) -> bool:
    try:
        return str((process / "ns/pid").readlink()) == namespace
    except OSError:
        return False


def pairs(size: int) -> dict[str, str]:
    return {f"key{number}": "value" for number in range(size)}


def variables(size: int, prefix: str = "V") -> list[Any]:
    return [{"name": f"{prefix}{number}", "value": "v"} for number in range(size)]


def pod(**container: Any) -> Any:
    return {"spec": {"containers": [MAIN | container], "terminationGracePeriodSeconds": 0}}


def metadata(site: Site, size: int) -> Act:
    return site.cycle(metadata=pairs(size))


def env_vars(site: Site, size: int) -> Act:
    return site.cycle(envVars=pairs(size))


def egress_rules(site: Site, size: int) -> Act:
    allowed = [f"10.0.{number // 100}.{number % 100 * 2}" for number in range(size)]
    return site.cycle(network={"allowOut": allowed[1:], "denyOut": ["0.0.0.0/0"]})


def referred_variables(site: Site, size: int) -> Act:
    site.apply("v1", "ConfigMap", {"name": "c"}, data=pairs(size))
    env = [
        {"name": key, "valueFrom": {"configMapKeyRef": {"name": "c", "key": key}}}
        for key in pairs(size)
    ]
    spec = {"template": pod(env=env)}
    site.apply("agents.kruise.io/v1alpha1", "SandboxTemplate", {"name": f"t{size}"}, spec=spec)
    return site.cycle(f"t{size}")


def claims_variables(site: Site, size: int) -> Act:
    group, pool = "extensions.agents.x-k8s.io", {"name": f"t{size}"}
    spec = {"podTemplate": pod(env=variables(size, "T")), "envVarsInjectionPolicy": "Allowed"}
    site.apply(f"{group}/v1beta1", "SandboxTemplate", pool, spec=spec)
    spec = {"sandboxTemplateRef": pool, "replicas": 0}
    site.apply(f"{group}/v1beta1", "SandboxWarmPool", pool, spec=spec)

    def act() -> None:
        name = f"c{next(site.serial)}"
        wanted = {"warmPoolRef": pool, "env": variables(size)}
        site.apply(f"{group}/v1beta1", "SandboxClaim", {"name": name}, spec=wanted)
        path = f"{OBJECTS}/sandboxclaims.{group}/default/{name}"
        wait_for("the claim", lambda: b"DependenciesReady" in site.client.api(f"GET {path}"))
        site.call(f"DELETE {path}")

    return act


def labels(site: Site, size: int) -> Act:
    def act() -> None:
        changed = pairs(size) | {"serial": str(next(site.serial))}
        site.apply("v1", "ConfigMap", {"name": "c", "labels": changed})

    return act


def manifest_keys(site: Site, size: int) -> Act:
    def act() -> None:
        changed = pairs(size) | {"serial": str(next(site.serial))}
        site.apply("v1", "ConfigMap", {"name": "c"}, data=changed)

    return act


def patched_batch(site: Site, template: Any, patches: list[Any]) -> Act:
    def act() -> None:
        name = f"b{next(site.serial)}"
        batch = manifest("BatchSandbox", name, replicas=0, template=template, shardPatches=patches)
        site.call(f"POST {OBJECTS}", batch)

    return act


def patch_entries(site: Site, size: int) -> Act:
    patch = {"spec": {"containers": [{"name": "main", "env": variables(size)[::-1]}]}}
    return patched_batch(site, pod(env=variables(size)), [patch])


def patch_count(site: Site, size: int) -> Act:
    patch = {"spec": {"containers": [{"name": "main", "env": variables(1)}]}}
    return patched_batch(site, pod(), [patch] * size)


def fill_with_objects(site: Site, size: int) -> None:
    for number in range(site.made, size):
        site.apply("v1", "ConfigMap", {"name": f"c{number}", "labels": {"n": str(number)}})
    site.made = size


def objects(site: Site, size: int) -> Act:
    fill_with_objects(site, size)
    return lambda: site.call(f"GET {OBJECTS}/configmaps")


def selector(site: Site, size: int) -> Act:
    fill_with_objects(site, size)
    values = ",".join(map(str, range(size)))
    return lambda: site.call(f"GET {OBJECTS}/configmaps?labelSelector=n+notin+({values})")


def pages(site: Site, size: int) -> Act:
    for _ in range(site.made, size):
        site.client.create("base", metadata=pairs(3))
    site.made = size
    connection = http.client.HTTPConnection("127.0.0.1", site.server.port, timeout=PATIENCE)

    def act() -> None:
        token: str | None = ""
        while token is not None:
            target = f"/v2/sandboxes?limit=10&nextToken={token}"
            connection.request("GET", target, headers={"X-API-Key": API_KEY})
            page = connection.getresponse()
            if len(json.load(page)) != 10:
                raise RuntimeError(f"{target} gave no full page")
            token = page.headers["X-Next-Token"]

    return act


def build_steps(site: Site, size: int) -> Act:
    steps = [{"type": "RUN", "args": [f"touch {number}"]} for number in range(size)]

    def act() -> None:
        build = site.call("POST /v3/templates", {"name": "built"})["buildID"]
        path = f"/templates/built/builds/{build}"
        site.call(f"POST /v2{path}", {"fromTemplate": "base", "steps": steps, "force": True})

        def status() -> Any:
            return site.call(f"GET {path}/status?limit=1")

        wait_for("the build", lambda: status()["status"] != "building")
        if status()["status"] != "ready":
            raise RuntimeError(f"the build failed: {status()}")

    return act


def folder_entries(site: Site, size: int) -> Act:
    sandbox = site.watch_an_agent()
    script = f"mkdir /tmp/d && cd /tmp/d && seq {size} | xargs touch && echo done"
    site.client.run(sandbox, ["/bin/sh", "-c", script])
    line = "POST /filesystem.Filesystem/ListDir"
    return lambda: site.client.to_agent(sandbox, line, "application/json", b'{"path":"/tmp/d"}')


def form_parts(site: Site, size: int) -> Act:
    sandbox = site.watch_an_agent()
    part = '\r\nContent-Disposition: form-data; name="file"; filename="/tmp/{}"\r\n\r\nx\r\n--b'
    form = f"--b{''.join(map(part.format, range(size)))}--".encode()
    kind = "multipart/form-data; boundary=b"
    return lambda: site.client.to_agent(sandbox, "POST /files", kind, form)


def arguments(site: Site, size: int) -> Act:
    sandbox = site.watch_an_agent()
    return lambda: site.client.run(sandbox, ["/bin/sh", "-c", "echo x", *pairs(size)])


@dataclass(frozen=True)
class Case:
    name: str
    prepare: Callable[[Site, int], Act]
    sizes: tuple[int, ...]


CASES = [
    Case("Metadata of a create", metadata, (30, 300, 3000)),
    Case("Variables of a create", env_vars, (50, 500, 5000)),
    Case("Egress rules of a create", egress_rules, (10, 100, 1000)),
    Case("Variables of a pod, from a ConfigMap", referred_variables, (30, 300, 3000)),
    Case("Variables of a claim and its template", claims_variables, (50, 500, 5000)),
    Case("Labels of a manifest", labels, (100, 1000, 10000)),
    Case("Keys of a manifest", manifest_keys, (100, 1000, 10000)),
    Case("Entries of a patch and its target", patch_entries, (40, 400, 4000)),
    Case("Patches of a batch", patch_count, (30, 300, 3000)),
    Case("Objects in a list", objects, (100, 1000, 10000)),
    Case("Values of a selector, and objects", selector, (100, 1000, 10000)),
    Case("Sandboxes listed, ten to a page", pages, (100, 1000)),
    Case("Steps of a build", build_steps, (10, 100)),
    Case("Entries of a folder (agent)", folder_entries, (500, 5000, 50000)),
    Case("Files in a form (agent)", form_parts, (100, 1000, 10000)),
    Case("Arguments of a command (agent)", arguments, (500, 5000, 50000)),
]
