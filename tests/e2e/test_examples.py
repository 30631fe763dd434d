"""What the manual shows works as written."""

import os
import re
import subprocess
import sys

from e2b import Sandbox

from harness import REPO, SANDBAR, output, wait_until


def test_the_readmes_code(server):
    (code,) = re.findall(r"```python\n(.*?)```", (REPO / "README.md").read_text(), re.DOTALL)
    assert subprocess.check_output([sys.executable, "-c", code], text=True).startswith("hello from")


def test_the_example_manifests(server):
    server.cli("apply", "-f", REPO / "examples")
    wait_until(lambda: server.status("sbc", "pair").get("phase") == "Completed")
    claimed = server.list("sbx", "job=demo")
    assert len(claimed) == 2
    sandbox = Sandbox.connect(f"default--{claimed[0]['metadata']['name']}")
    assert output(sandbox, "echo $GREETING") == "hello"
    assert server.http("GET", f"/kruise/{sandbox.sandbox_id}/8000/").status_code == 200
    server.cli("delete", "-f", REPO / "examples")
    server.cli("delete", "sbx", "-l", "job=demo")
    wait_until(lambda: not server.list("sbx", "agents.kruise.io/sandbox-pool=web"))


def test_the_example_template(server):
    shown = subprocess.check_output(
        [sys.executable, REPO / "examples/template/build.py"], text=True
    )
    assert "Hello from a template" in shown
    assert server.http("DELETE", "/templates/web-site").status_code == 204


def test_the_tour_of_the_command_line(server, tmp_path):
    tour = re.findall(r"```sh\n(.*?)```", (REPO / "docs/cli.md").read_text(), re.DOTALL)[0]
    path = {"PATH": f"{SANDBAR.parent}:{os.environ['PATH']}"}
    shown = subprocess.check_output(
        ["bash", "-e", "-o", "pipefail", "-c", tour], env=os.environ | path, cwd=tmp_path, text=True
    )
    assert shown.startswith("42\nhello\n")
    assert server.cli("ls", "-q", "-l", "job=demo").stdout == ""
