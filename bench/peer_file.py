"""The contenders: Sandbar, and the peers that the user has built and listed in a TOML file."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from sandbar_client import BIN

APIS = {"opensandbox": "OpenSandbox", "agentsandbox": "agent-sandbox", "kruise": "OpenKruise"}


@dataclass(frozen=True)
class Contender:
    name: str
    commit: str
    controller: list[str]
    manager: list[str] = field(default_factory=list)
    manifests: list[str] = field(default_factory=list)  # With none, Sandbar's CRDs are applied.
    env: dict[str, str] = field(default_factory=dict)

    def describe(self, with_manager: bool) -> str:
        flags = [f"{name}={value}" for name, value in self.env.items()] + self.controller[1:]
        if with_manager:
            flags += ["and for its managers", *self.manager[1:]]
        return f"{self.name} at {self.commit}: {' '.join(flags)}"


SANDBAR = Contender(
    "Sandbar",
    "this tree",
    [str(BIN / "sandbar"), "controller"],
    [str(BIN / "sandbar"), "manager", "--health-probe-bind-address=0"],
)


def read_peers(path: Path | None) -> dict[str, Contender]:
    """By dialect."""
    tables = tomllib.loads(path.read_text()) if path else {}
    peers = {dialect: Contender(**table) for dialect, table in tables.items()}
    for dialect, peer in peers.items():
        if dialect not in APIS:
            raise ValueError(f"[{dialect}] is not one of {', '.join(APIS)}")
        if not peer.manifests or (dialect == "kruise" and not peer.manager):
            raise ValueError(f"[{dialect}] needs `manifests`, and OpenKruise a `manager`")
    return peers
