#!/usr/bin/env python3
"""tools/plant_bugs.py [--check]: shows that the simulation can fail.

It plants each bug below in a copy of the tree, builds that, and expects the simulation to report
the rule that the bug breaks. With --check it only sees that each bug can still be planted.
"""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

REPO = Path(__file__).resolve().parent.parent
SEEDS = 3000


@dataclass(frozen=True)
class Bug:
    name: str
    file: str
    right: str
    wrong: str
    rule: str


BUGS = [
    Bug(
        "a claim overwrites whatever version is stored",
        "src/controllers/kruise/allocator.cc",
        "Result<ObjectPtr> written = co_await sandboxes_.update(taken);",
        "Json all = taken.json();"
        'erase(all, {"metadata", "resourceVersion"});'
        'place(all, {"metadata", "ownerReferences"}) = nullptr;'
        "Result<ObjectPtr> written = co_await sandboxes_.patch(member->key(), all);",
        "a sandbox has two owners",
    ),
    Bug(
        "a scale-down deletes by name alone",
        "src/controllers/kruise/set_controller.cc",
        "unclaimed{.version = member->version()}",
        "unclaimed{}",
        "a sandbox is taken from its owner",
    ),
    Bug(
        "a running container counts as restarted",
        "src/plan/recycling.cc",
        "all_fresh &= running && !used;",
        "all_fresh &= running;",
        "a used sandbox is handed on unwiped",
    ),
    Bug(
        "a quota ignores other replicas' reservations",
        "src/controllers/kruise/quotas.cc",
        'JsonView(holder)["held"].items()',
        'JsonView(holder)["holds"].items()',
        "a quota is exceeded",
    ),
    Bug(
        "an edit passes over a failed backup",
        "src/plan/upgrade.cc",
        "upgrade.edited ? kBackup : kBackupFailed",
        "upgrade.edited ? kReplace : kBackupFailed",
        "a pod is deleted before its backup",
    ),
    Bug(
        "a fresh list does not drop what has gone",
        "src/store/cache.cc",
        "for (const Key& key : gone) drop(key);",
        "",
        "a pool does not settle",
    ),
]


def copy_tree(target: Path) -> None:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=REPO, text=True).split("\0"):
        if (REPO / name).is_file():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(REPO / name, target / name)


def cmake(tree: Path, *words: str) -> None:
    done = subprocess.run(["tools/cmake", *words], cwd=tree, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stdout + done.stderr)


def is_caught(bug: Bug, tree: Path) -> bool:
    source = tree / bug.file
    original = source.read_text()
    source.write_text(original.replace(bug.right, bug.wrong))
    cmake(tree, "--build", "--preset", "release", "--target", "simulate")
    source.write_text(original)
    with subprocess.Popen(
        [tree / "build/test/simulate", "0", str(SEEDS)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as sweep:
        report = next((line for line in sweep.stderr or [] if bug.rule in line), "")
        sweep.terminate()
    print(f"{bug.name}: {report.strip() or 'MISSED'}", flush=True)
    return bool(report)


def main() -> int:
    if sys.argv[1:] not in ([], ["--check"]):
        sys.exit(__doc__)
    for bug in BUGS:
        if (REPO / bug.file).read_text().count(bug.right) != 1:
            sys.exit(f"{bug.file} must hold this once, or the bug needs rewriting: {bug.right}")
    if sys.argv[1:]:
        return 0
    with tempfile.TemporaryDirectory(prefix="sandbar-bugs-") as folder:
        tree = Path(folder)
        copy_tree(tree)
        cmake(tree, "--preset", "release")
        missed = [bug for bug in BUGS if not is_caught(bug, tree)]
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
