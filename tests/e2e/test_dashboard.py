"""The dashboard, in Chromium."""

import json
import re
from pathlib import Path

import httpx
import pytest
from e2b import Sandbox
from playwright.sync_api import expect

from browser import chromium, open_sandbox, sign_in
from harness import REPO, output, wait_until
from manifests import kruise, pod_template

MARKUP = "<img src=x onerror=alert(1)><b id=injected>\"'&amp;"


@pytest.fixture(scope="module")
def profile():
    """Each test's server has another port, so they share no storage."""
    with chromium() as browser, browser.new_context() as context:
        context.new_page()  # It keeps the window open, which takes long to make.
        yield context


@pytest.fixture
def own_server(reuse_server):
    return reuse_server("--pool=2")


@pytest.fixture
def page(profile):
    """An error that a script of ours lets out fails the test."""
    errors = []
    with profile.new_page() as page:
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert errors == []


@pytest.fixture
def dashboard(page, own_server):
    sign_in(page, own_server.url, own_server.key)
    return page


def test_nothing_is_shown_without_a_good_key(page, own_server):
    assert httpx.get(own_server.url + "/sandbar/v1/dashboard/feed").status_code == 401
    page.goto(own_server.url + "/ui")
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator(".trouble")).to_contain_text("key")

    sign_in(page, own_server.url, own_server.key)
    page.reload()
    expect(page.locator(".pool")).to_contain_text("base")
    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_label("API key")).to_be_visible()


def test_the_overview_follows_claims_and_outlasts_a_restart(dashboard, own_server):
    running = dashboard.locator(".tile[data-state=running] b")
    pool = dashboard.locator(".pool", has_text="base")
    expect(pool).to_contain_text("2 of 2 ready")
    # The line rises from the bottom to the top, though the pool filled before the page was opened.
    expect(pool.locator(".line")).to_have_attribute("d", re.compile(r"^M\S+ 1000\.0L.* 0\.0$"))
    expect(running).to_have_text("0")
    with own_server.create():
        expect(running).to_have_text("1")
        expect(dashboard.locator(".claims")).to_contain_text(re.compile(r"1 created.* m?s median"))

        assert own_server.stop() == 0
        expect(dashboard.locator(".status")).to_contain_text("Reconnecting")
        own_server.start()
    expect(running).to_have_text("0")
    expect(dashboard.locator(".status")).to_have_text("Live")


def test_batches_rollouts_and_the_other_dialects_are_shown(dashboard, own_server):
    tasks = [{"command": command} for command in (["true"], ["false"], ["sleep", "600"])]
    batch = {"name": "evals", "template": "base", "tasks": tasks}
    own_server.http("POST", "/sandbar/v1/batches", json=batch).raise_for_status()
    evals = dashboard.locator(".work", has_text="evals")
    expect(evals).to_contain_text("1 of 3 succeeded, 1 running, 1 failed")
    own_server.http("DELETE", "/sandbar/v1/batches/evals")
    expect(evals).to_have_count(0)

    own_server.apply(kruise("SandboxSet", "web", replicas=2, template=pod_template()))
    expect(dashboard.locator(".pool", has_text="web")).to_contain_text("2 of 2 ready")
    with own_server.create("web"):
        absent = pod_template(image="localhost/absent", imagePullPolicy="Never")
        own_server.apply(kruise("SandboxSet", "web", replicas=2, template=absent))
        expect(dashboard.locator(".work", has_text="SandboxSet")).to_contain_text("replaced")
        expect(dashboard.locator(".pool .trouble")).to_contain_text("localhost/absent")

        selector = {"matchLabels": {"agents.kruise.io/sandbox-template": "web"}}
        patch = {"spec": {"containers": [{"name": "main", "env": [{"name": "A", "value": "b"}]}]}}
        own_server.apply(kruise("SandboxUpdateOps", "next", selector=selector, patch=patch))
        expect(dashboard.locator(".work", has_text="next")).to_contain_text("1 of 1 updated")

    own_server.apply((REPO / "examples/batches/pool.yaml").read_text())
    expect(dashboard.locator(".pool", has_text="workers")).to_contain_text("6 ready")
    for kind, spec in {
        "SandboxTemplate": {"podTemplate": pod_template()},
        "SandboxWarmPool": {"replicas": 1, "sandboxTemplateRef": {"name": "spare"}},
    }.items():
        version = {"apiVersion": "extensions.agents.x-k8s.io/v1beta1"}
        own_server.apply(kruise(kind, "spare", **spec) | version)
    expect(dashboard.locator(".pool", has_text="spare")).to_contain_text("1 of 1 ready")
    dashboard.get_by_role("link", name="Warm in pools").click()
    dashboard.get_by_role("link", name="spare").click()
    expect(dashboard.locator(".events")).to_contain_text("Ready is true")


def test_a_sandbox_has_a_terminal_events_and_metrics(dashboard, own_server):
    with own_server.create() as sandbox:
        open_sandbox(dashboard, sandbox.sandbox_id, "Terminal")
        screen = dashboard.locator(".xterm-rows")
        expect(screen).to_contain_text("$")
        dashboard.keyboard.type("echo é$((6 * 7)) $$ >made; cat made\n")
        expect(screen).to_contain_text("é42")
        # xterm.js spaces out a letter that it could not measure.
        assert not re.search(r"letter-spacing: [1-9]", screen.inner_html())
        shell = output(sandbox, "cut -d' ' -f2 made")
        columns = f"stty -F /proc/{shell}/fd/0 size"
        before = output(sandbox, columns)
        dashboard.set_viewport_size({"width": 800, "height": 720})
        wait_until(lambda: output(sandbox, columns) != before)

        dashboard.get_by_role("button", name="Events").click()
        expect(dashboard.locator(".events")).to_contain_text("Terminal started")
        expect(dashboard.locator(".events")).to_contain_text("SandboxRunning")
        expect(dashboard.locator(".events")).to_contain_text("Ready is true")
        dashboard.get_by_role("button", name="Metrics").click()
        expect(dashboard.locator(".figures")).to_contain_text(re.compile(r"Memory[\d.]+ [KM]iB of"))

        dashboard.get_by_role("button", name="Terminal").click()
        screen.click(force=True)
        dashboard.keyboard.type("exit 3\n")
        expect(dashboard.get_by_text("The shell has ended")).to_contain_text("3")
        dashboard.get_by_role("button", name="New shell").click()
        wait_until(sandbox.commands.list)
        expect(screen).to_contain_text(re.compile(r"exit 3.*\$"))
        dashboard.get_by_role("link", name="← Sandboxes").click()
        wait_until(lambda: sandbox.commands.list() == [], "the shell to end with its page")

        dashboard.go_back()
        dashboard.get_by_role("button", name="Files").click()
        sandbox.pause()
        expect(dashboard.get_by_text("Its state is paused")).to_be_visible()
    expect(dashboard.get_by_text("This sandbox has gone")).to_be_visible()


def test_users_text_stays_text_and_files_can_be_read(dashboard, own_server):
    metadata = {MARKUP: MARKUP, "__proto__": "x", "long": "w" * 30_000}
    with own_server.create(metadata=metadata) as sandbox:
        sandbox.files.write(f"{MARKUP}/{MARKUP}.html", MARKUP)
        dashboard.get_by_role("link", name="Sandboxes").click()
        dashboard.get_by_label("Search").fill(MARKUP)
        expect(dashboard.locator("tbody tr")).to_contain_text([f"{MARKUP}={MARKUP}__proto__=x"])
        assert dashboard.evaluate("document.documentElement.scrollWidth <= innerWidth")

        open_sandbox(dashboard, sandbox.sandbox_id, "Events")
        expect(dashboard.locator(".events")).to_contain_text(MARKUP)
        dashboard.get_by_role("button", name="Files").click()
        dashboard.get_by_role("button", name=f"{MARKUP}/").click()
        dashboard.get_by_role("button", name=f"{MARKUP}.html").click()
        expect(dashboard.locator("pre")).to_have_text(MARKUP)
        assert dashboard.locator("#injected, main img").count() == 0
        with dashboard.expect_download() as saved:
            dashboard.get_by_role("button", name="Download").click()
        assert saved.value.path().read_text() == MARKUP

        dashboard.get_by_label("Path").fill("/no/such")
        dashboard.keyboard.press("Enter")
        expect(dashboard.locator(".trouble")).to_contain_text("/no/such")
    with pytest.raises(Exception, match="TrustedHTML"):
        dashboard.evaluate("document.body.innerHTML = '<b>'")


def test_a_teams_key_sees_its_own_until_it_is_revoked(page, own_server):
    key = own_server.http("POST", "/api-keys", json={"name": "k", "teamName": "acme"}).json()
    options = own_server.sdk_options | {"api_key": key["key"]}
    with own_server.create(), Sandbox.create(**options) as own:
        sign_in(page, own_server.url, key["key"])
        expect(page.locator(".claims")).to_contain_text("1 created")
        expect(page.locator(".pool")).to_have_count(0)
        page.get_by_role("link", name="Sandboxes").click()
        expect(page.locator("tbody a")).to_have_text([own.sandbox_id])
    own_server.http("DELETE", f"/api-keys/{key['id']}")
    expect(page.get_by_label("API key")).to_be_visible()


def test_five_thousand_sandboxes_can_be_paged_filtered_and_followed(page, reuse_server):
    server = reuse_server("--pool=0")
    # Their template does not exist, so they get no pods.
    items = [kruise("Sandbox", f"s{n:04}", templateRef={"name": f"t{n % 5}"}) for n in range(5000)]
    for number, item in enumerate(items):
        item["metadata"] |= {
            "namespace": f"team{number % 2}",
            "labels": {"shard": f"n{number % 100}x"},
        }
    server.apply("\n".join(map(json.dumps, items)))
    sign_in(page, server.url, server.key)
    page.get_by_role("link", name="Sandboxes").click()
    position = page.get_by_role("status")
    expect(position).to_have_text(re.compile("^1.50 of 5,000"))
    page.get_by_role("button", name="Next").click()
    expect(position).to_have_text(re.compile("^51.100 of 5,000"))
    assert page.locator("tbody tr").count() == 50

    page.get_by_label("team").select_option("team1")
    page.get_by_label("template").select_option("t2")
    expect(position).to_contain_text("of 500")
    page.get_by_label("Search").fill("SHARD=n7x")
    expect(position).to_have_text(re.compile(" of 50$"))
    page.reload()
    expect(position).to_have_text(re.compile(" of 50$"))
    page.get_by_label("Search").fill("shard=n7x s4907")
    expect(page.locator("tbody a")).to_have_text(["team1--s4907"])
    server.cli("delete", "sbx", "s4907", "-n", "team1")
    expect(page.get_by_text("No sandbox matches")).to_be_visible()


# What a sandbox's page can do to the origin at `home`, if anything.
PRYING = """async ({home, id}) => {
  const seen = (view) => view.sessionStorage.getItem("sandbar-key");
  const loaded = async (view) => {
    // Looking at a window of another origin throws.
    while (view.location.href === "about:blank" && !view.closed) await new Promise(setTimeout);
    return view;
  };
  const ways = {
    storage: () => seen(window),
    frame: async () => {
      const frame = Object.assign(document.createElement("iframe"), {src: home + "/health"});
      await new Promise((done) => (document.body.append(frame), (frame.onload = done)));
      return seen(frame.contentWindow);
    },
    window: async () => seen(await loaded(open(home + "/health"))),
    worker: () => navigator.serviceWorker.register("worker.js", {scope: home + "/ui"}),
    cache: async () => {
      const headers = {"E2b-Sandbox-Id": id, "E2b-Sandbox-Port": "8000"};
      await (await fetch(home + "/ui/main.js", {headers})).text();
      return (await (await fetch(home + "/ui/main.js")).text()).includes("from the sandbox");
    },
  };
  const open_ways = [];
  for (const [name, way] of Object.entries(ways)) {
    if (await Promise.resolve().then(way).catch(() => false)) open_ways.push(name);
  }
  return open_ways;
}"""


def serve_prying_page(sandbox):
    sandbox.files.write("app.py", Path(__file__).with_name("prying_page.py").read_text())
    app = sandbox.commands.run("python app.py", background=True, timeout=0)
    assert next(iter(app))[0].startswith("listening")
    app.disconnect()


def addresses(server, sandbox):
    """The API's, and the page's by path and by host. As under a wildcard, all are one site."""
    domain = f"sandbar.localhost:{httpx.URL(server.url).port}"
    home, id = f"http://api.{domain}", sandbox.sandbox_id
    return home, f"{home}/kruise/{id}/8000/", f"http://8000-{id}.{domain}/"


def pry(page, address, home, sandbox):
    page.goto(address)
    assert page.title() == "from the sandbox"
    return page.evaluate(PRYING, {"home": home, "id": sandbox.sandbox_id})


def test_no_page_of_a_sandbox_reaches_the_key(page, own_server):
    with own_server.create() as sandbox:
        serve_prying_page(sandbox)
        home, by_path, by_host = addresses(own_server, sandbox)
        sign_in(page, home, own_server.key)
        assert pry(page, by_path, home, sandbox) == []
        assert page.evaluate("origin") == "null"
        assert pry(page, by_host, home, sandbox) == []
        assert page.evaluate("origin") + "/" == by_host

        # The same tab is still signed in, with the server's own scripts.
        page.goto(home + "/ui")
        expect(page.locator(".status")).to_have_text("Live")
        with page.expect_popup() as opened:
            page.evaluate("address => void open(address)", by_path)
        opened.value.wait_for_load_state()
        assert opened.value.evaluate("opener") is None

        # As a proxy would route it.
        page.set_extra_http_headers(
            {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": "8000"}
        )
        page.goto(home + "/ui")
        assert (page.title(), page.evaluate("origin")) == ("from the sandbox", "null")

        sandbox.files.write("page.html", "<b>")
        signed = httpx.get(sandbox.download_url("page.html"))
        assert signed.headers["Content-Security-Policy"].startswith("sandbox ")
    assert httpx.get(own_server.url + "/kruise/api/ui").status_code == 404


def test_without_the_dashboard_such_a_page_has_the_origin(page, reuse_server):
    """So each way that the test above finds shut is a real one."""
    server = reuse_server("--pool=1", "--dashboard=false")
    assert server.http("GET", "/ui").status_code == 501
    sandbox = server.create()
    serve_prying_page(sandbox)
    home, by_path, by_host = addresses(server, sandbox)
    page.goto(home + "/health")
    page.evaluate("sessionStorage.setItem('sandbar-key', 'decoy')")
    assert pry(page, by_host, home, sandbox) == ["cache"]
    assert pry(page, by_path, home, sandbox) == ["storage", "frame", "window", "worker", "cache"]
