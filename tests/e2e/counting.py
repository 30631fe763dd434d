"""A server in a sandbox whose count shows whether its memory was kept."""

import httpx

from harness import REPO


def start_counter(sandbox):
    sandbox.files.write("counter.py", (REPO / "tests/e2e/sdk/counter.py").read_text())
    app = sandbox.commands.run("python counter.py", background=True, timeout=0)
    said, complained, _ = next(iter(app))
    assert said and said.startswith("listening"), complained
    app.disconnect()


def ask(endpoint, sandbox):
    url = f"{endpoint.env['E2B_SANDBOX_URL']}/kruise/{sandbox.sandbox_id}/8000/"
    return httpx.get(url, timeout=60)


def count(endpoint, sandbox):
    return int(ask(endpoint, sandbox).raise_for_status().text)


def detail(endpoint, sandbox):
    return endpoint.http("GET", f"/sandboxes/{sandbox.sandbox_id}").json()
