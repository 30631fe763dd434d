#!/usr/bin/env python3
"""tools/layers.py FILE...: fails if a source under src/ includes a folder that it must not."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ENGINE = {"base", "net", "objects", "store", "plan", "controllers"}
# Besides itself.
MAY_INCLUDE = {
    "base": set(),
    "net": {"base"},
    "objects": {"base"},
    "store": {"base", "net", "objects"},
    "plan": {"base", "objects"},
    "controllers": ENGINE,
    "manager": ENGINE,
    "gateway": ENGINE,
    "node": ENGINE - {"controllers"},
    "agent": {"base", "net"},
    "executor": {"base", "net", "objects", "agent"},
    "mounter": ENGINE - {"controllers"} | {"node", "executor"},
    "cli": ENGINE | {"manager", "gateway", "node", "mounter"},
}
INCLUDE = re.compile(r'\s*#\s*include\s*(?:"([^/"]+)/|<(boost/(?:asio|beast)))')


def breaches(source: Path) -> Iterator[str]:
    folder = source.parts[1]
    if folder not in MAY_INCLUDE:
        yield f"{source}: tools/layers.py does not know the folder {folder}"
        return
    for number, line in enumerate(source.read_text().splitlines(), 1):
        if not (found := INCLUDE.match(line)):
            continue
        ours, library = found.groups()
        if library and folder != "net":
            yield f"{source}:{number}: only net may include {library}"
        elif ours and ours != folder and ours not in MAY_INCLUDE[folder]:
            yield f"{source}:{number}: {folder} may not include {ours}"


if __name__ == "__main__":
    sources = [path for path in map(Path, sys.argv[1:]) if path.parts[0] == "src"]
    sys.exit("\n".join(line for source in sources for line in breaches(source)) or None)
