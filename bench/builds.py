"""Times a rebuild with nothing changed, through the Python SDK, beside the same build uncached."""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from e2b import Template, wait_for_port

from report import Target, positive, verdict
from sandbar_client import API_KEY, serving


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=positive, default=10, help="RUN steps (10)")
    parser.add_argument("--rounds", type=positive, default=20, help="rebuilds (20)")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="sandbar-bench-") as folder,
        serving(Path(folder, "data"), 0) as server,
    ):
        server.point_sdk_here()
        Path(folder, "site").mkdir()
        for number in range(100):
            Path(folder, f"site/{number}.html").write_text(str(number) * 1000)
        steps = Template(file_context_path=folder).from_base_image().copy("site", "site")
        for number in range(options.steps):
            steps = steps.run_cmd(f"head -c 1M /dev/urandom >{number}")
        template = steps.set_start_cmd("python3 -m http.server 8000", wait_for_port(8000))

        def build(uncached: bool) -> float:
            start = time.perf_counter()
            Template.build(template, "bench", skip_cache=uncached, api_key=API_KEY)
            return time.perf_counter() - start

        rebuilds = [build(uncached=False) for _ in range(options.rounds + 1)][1:]
        uncached = build(uncached=True)
    median = statistics.median(rebuilds)
    print(
        f"{options.steps} RUN steps, a COPY and a start command: {uncached:.2f} s uncached; "
        f"unchanged {median:.3f} s in the median, {uncached / median:.0f} times as fast"
    )
    target = Target("The slowest rebuild with nothing changed", max(rebuilds), 1, "s")
    return verdict([target])


if __name__ == "__main__":
    sys.exit(main())
