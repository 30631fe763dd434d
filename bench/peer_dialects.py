"""A pool and a claim on it, in each of the three public APIs."""

import json
from abc import ABC, abstractmethod
from typing import Any

import batch_objects
import cluster
import warm_claims
from kube_api import KubeApi
from role_pods import is_ready

POOL = "bench"


def pod_template(simulated: bool, **container: Any) -> Any:
    main = {"name": "main", "image": "localhost/busybox:test", **container}
    spec = {"containers": [main], "terminationGracePeriodSeconds": 0}
    # No scheduler takes a simulated pod, so none reports it unschedulable.
    spec |= {"schedulerName": "none"} if simulated else {}
    return {"spec": spec | {"automountServiceAccountToken": False}}


class Dialect(ABC):
    pools: str
    claims: str

    @abstractmethod
    def pool(self, size: int, template: Any) -> list[Any]:
        """Its manifests, with the pool's own last."""

    @abstractmethod
    def is_full(self, status: Any, size: int) -> bool: ...

    @abstractmethod
    def claim(self, name: str) -> Any:
        """For one sandbox."""

    @abstractmethod
    def is_answered(self, claim: Any) -> bool: ...

    @abstractmethod
    def warm_holdings(self, api: KubeApi) -> list[tuple[str, str]]:
        """Each claim that has a ready member of the pool, with that member's name."""


class OpenSandbox(Dialect):
    pools = f"pools.{batch_objects.PREFIX}"
    claims = f"batchsandboxes.{batch_objects.PREFIX}"

    def pool(self, size: int, template: Any) -> list[Any]:
        pool = batch_objects.pool(size)
        pool["spec"]["template"] = template
        return [pool]

    def is_full(self, status: Any, size: int) -> bool:
        return bool(status.get("available", 0) + status.get("allocated", 0) == size)

    def claim(self, name: str) -> Any:
        return batch_objects.batch(name, 1)

    def is_answered(self, claim: Any) -> bool:
        return batch_objects.is_delivered(claim, claim["spec"]["replicas"])

    def warm_holdings(self, api: KubeApi) -> list[tuple[str, str]]:
        key = f"{batch_objects.PREFIX}/alloc-status"
        return [
            (batch["metadata"]["name"], pod)
            for batch in api.list(self.claims)
            for pod in json.loads(batch["metadata"]["annotations"][key])["pods"]
        ]


class AgentSandbox(Dialect):
    pools = warm_claims.POOLS
    claims = warm_claims.CLAIMS

    def pool(self, size: int, template: Any) -> list[Any]:
        source = {"sandboxTemplateRef": {"name": POOL}}
        return [
            warm_claims.manifest("SandboxTemplate", POOL, podTemplate=template),
            warm_claims.manifest("SandboxWarmPool", POOL, replicas=size, **source),
        ]

    def is_full(self, status: Any, size: int) -> bool:
        return bool(status.get("readyReplicas") == size)

    def claim(self, name: str) -> Any:
        return warm_claims.manifest("SandboxClaim", name, warmPoolRef={"name": POOL})

    def is_answered(self, claim: Any) -> bool:
        return is_ready(claim)

    def warm_holdings(self, api: KubeApi) -> list[tuple[str, str]]:
        # A sandbox that started cold has its claim's name.
        return [
            (owner["name"], sandbox["metadata"]["name"])
            for sandbox in api.list(warm_claims.SANDBOXES)
            for owner in sandbox["metadata"].get("ownerReferences", [])
            if owner["kind"] == "SandboxClaim"
            and owner["name"] != sandbox["metadata"]["name"]
            and is_ready(sandbox)
        ]


class Kruise(Dialect):
    pools = "sandboxsets.agents.kruise.io"
    claims = "sandboxclaims.agents.kruise.io"

    def pool(self, size: int, template: Any) -> list[Any]:
        return [cluster.kruise("SandboxSet", replicas=size, template=template)]

    def is_full(self, status: Any, size: int) -> bool:
        return bool(status.get("availableReplicas") == size)

    def claim(self, name: str) -> Any:
        spec = {"templateName": POOL, "createOnNoStock": False, "skipInitRuntime": True}
        return cluster.kruise("SandboxClaim", replicas=1, **spec) | {"metadata": {"name": name}}

    def is_answered(self, claim: Any) -> bool:
        status = claim.get("status", {})
        return bool(status.get("phase") == "Completed" and status.get("claimedReplicas") == 1)

    def warm_holdings(self, api: KubeApi) -> list[tuple[str, str]]:
        label = "agents.kruise.io/claim-name"
        return [
            (sandbox["metadata"]["labels"][label], sandbox["metadata"]["name"])
            for sandbox in api.list("sandboxes.agents.kruise.io", label)
            if is_ready(sandbox)
        ]


DIALECTS: dict[str, Dialect] = {
    "opensandbox": OpenSandbox(),
    "agentsandbox": AgentSandbox(),
    "kruise": Kruise(),
}
