"""Template builds, through the Python SDK and the `e2b` command."""

import gzip
import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

import httpx
import pytest
from e2b import BuildException, Template, wait_for_port
from e2b.exceptions import TemplateException

from harness import BUSYBOX_IMAGE, Endpoint, output, sandbar, wait_until
from manifests import kruise

E2B = Path(__file__).with_name("js") / "node_modules/.bin/e2b"


def build(template, name, **options):
    """Gives what the SDK returns, and the log's messages."""
    log = []
    info = Template.build(template, name, on_build_logs=lambda e: log.append(e.message), **options)
    return info, log


@pytest.fixture
def name(name, endpoint):
    """Its template is deleted after the test, and after the test's sandboxes."""
    yield name
    assert endpoint.http("DELETE", f"/templates/{name}").status_code in (204, 404)


def test_a_build_with_every_step_and_its_cache(name, create, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("one")
    template = (
        Template(file_context_path=tmp_path)
        .from_base_image()
        .set_envs({"GREETING": "hi", "PATH": "/opt/bin:$PATH"})
        .set_user("builder")
        .set_workdir("/srv/app")
        .run_cmd("echo built by $USER; date +%N >stamp")
        .copy("site", "public")
        .set_start_cmd("python3 -m http.server -d public 8000", wait_for_port(8000))
    )
    _, log = build(template, name, cpu_count=1, memory_mb=256)
    assert "[stdout] built by builder" in log
    old = create(name, envs={"GREETING": "hello"})
    assert output(old, "echo $GREETING ${PATH%%:*} $USER $PWD") == "hello /opt/bin builder /srv/app"
    assert output(old, "curl -s localhost:8000; stat -c ' %U' public/*") == "one builder"
    assert (old.get_info().cpu_count, old.get_info().memory_mb) == (1, 256)

    _, log = build(template, name, cpu_count=1, memory_mb=256)
    assert sum(line.startswith("CACHED") for line in log) == 6
    assert "Skipping upload of 'site', already cached" in log

    (tmp_path / "site/index.html").write_text("two")
    build(template, name)
    new = create(name)
    assert output(new, "cat stamp") == output(old, "cat stamp")
    assert [output(box, "curl -s localhost:8000") for box in (old, new)] == ["one", "two"]
    with pytest.raises(TemplateException, match="in use"):
        Template.delete(name)


def test_an_image_and_a_template_on_top_of_it(name, create):
    image = Template().from_image(BUSYBOX_IMAGE).run_cmd("echo $USER >made-by")
    build(image.set_envs({"FIRST": "1"}), f"{name}:parent")
    child = Template().from_template(f"{name}:parent").run_cmd("echo $FIRST >/child", user="root")
    info, _ = build(child, f"{name}:child")
    assert Template.assign_tags(f"{name}:child", "default").build_id == info.build_id
    assert output(create(name), "cat made-by /child; ls /bin/busybox") == "user\n1\n/bin/busybox"
    Template.remove_tags(name, "child")
    assert {tag.tag for tag in Template.get_tags(name)} == {"default", "parent"}
    assert str(Template.get_info(name).default_build.build_id) == info.build_id
    assert len(Template.list_builds(name, statuses=["ready"]).next_items()) == 2
    assert name in [item.template_id for item in Template.list().next_items()]


def test_a_failing_step_is_named_with_its_output(name):
    template = Template().from_base_image().set_envs({"A": "b"}).run_cmd("echo oh no >&2; exit 3")
    message = "step 2: failed to run command 'echo oh no >&2; exit 3': exit status 3\noh no"
    with pytest.raises(BuildException, match=message):
        build(template, name)
    assert not Template.exists(name)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.from_image("localhost:1/none"), "step base: .*localhost:1"),
        (lambda t: t.from_template("none"), 'step base: template "none" not found'),
        (lambda t: t.from_base_image().run_cmd("id", user="ghost"), "invalid username: 'ghost'"),
        (
            lambda t: t.from_base_image().set_start_cmd("echo broken; false", "sleep 600"),
            "step finalize: the start command failed: exit status 1\nbroken",
        ),
    ],
)
def test_other_failures(server, name, change, message):
    with pytest.raises(BuildException, match=message):
        build(change(Template()), name)
    wait_until(lambda: not server.list("sbx", "sandbar.dev/workshop"))


def test_skipping_the_cache_runs_a_step_again_and_a_pool_follows(server, name, create):
    template = Template().from_base_image().run_cmd("date +%N >stamp")
    build(template, name)
    server.apply(kruise("SandboxSet", name, replicas=1, templateRef={"name": name}))
    stamps = set()
    for _ in range(2):
        build(template, name, skip_cache=True)
        origin = server.get("sbt", name)["spec"]["template"]["metadata"]

        def warm_member(origin=origin):
            pool = server.list("sbx", f"agents.kruise.io/sandbox-pool={name}")
            return [
                one["metadata"]["name"]
                for one in pool
                if one["spec"]["template"]["metadata"] == origin
                and one.get("status", {}).get("phase") == "Running"
            ]

        (member,) = wait_until(warm_member)
        sandbox = create(name)
        assert "ownerReferences" not in server.get("sbx", member)["metadata"]
        stamps.add(output(sandbox, "cat stamp"))
    assert len(stamps) == 2
    server.delete("sbs", name)


@pytest.mark.parametrize(
    ("path", "size", "message"),
    [("../escaped", 1, "leads out of the upload"), ("bomb", 129 << 20, "limit of 128 MiB")],
)
def test_a_bad_upload_fails_its_step_and_is_forgotten(server, name, path, size, message):
    packed = io.BytesIO()
    with gzip.open(packed, "wb", 1) as zipped, tarfile.open(fileobj=zipped, mode="w") as tar:
        info = tarfile.TarInfo(path)
        info.size = size
        tar.addfile(info, io.BytesIO(bytes(size)))
    build_id = server.http("POST", "/v3/templates", json={"name": name}).json()["buildID"]
    files = f"/templates/{name}/files/{name}"
    url = server.http("GET", files).json()["url"]
    assert httpx.put(url.replace("expires=", "expires=1"), content=b"x").status_code == 403
    assert httpx.put(url, content=packed.getvalue()).status_code == 200
    assert server.http("GET", files).json()["present"]
    recipe = {
        "fromTemplate": "base",
        "steps": [{"type": "COPY", "args": [".", "/x"], "filesHash": name}],
    }
    assert server.http("POST", f"/v2/templates/{name}/builds/{build_id}", json=recipe).is_success
    status = f"/templates/{name}/builds/{build_id}/status"
    reason = wait_until(lambda: server.http("GET", status).json().get("reason"))
    assert reason["step"] == "1" and message in reason["message"]
    assert not server.http("GET", files).json()["present"]


def test_a_build_outlives_a_crash(start_server):
    server = start_server("--pool", "0")
    api = {"api_key": server.key, "api_url": server.url}
    template = Template().from_base_image().run_cmd("echo once >>a").run_cmd("echo here; sleep 1")
    info = Template.build_in_background(template, "crash", skip_cache=True, **api)

    def status():
        return Template.get_build_status(info, **api)

    wait_until(lambda: "[stdout] here" in [entry.message for entry in status().log_entries])
    server.kill()
    server.start()
    wait_until(lambda: status().status == "ready")
    assert "CACHED [1/2] RUN echo once >>a" in [entry.message for entry in status().log_entries]
    server.kill()
    server.start()
    assert output(server.create("crash"), "cat a") == "once"


def test_the_e2b_command(server, name, tmp_path):
    def e2b(*args):
        env = os.environ | {"HOME": str(tmp_path), "NO_UPDATE_NOTIFIER": "1"}
        done = subprocess.run(
            [E2B, "template", *args], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    (tmp_path / "note").write_text("copied")
    (tmp_path / "Dockerfile").write_text("FROM e2bdev/base\nCOPY note /\nRUN cat /note >/twice\n")
    e2b("create", name, "--memory-mb", "512")
    with server.create(name) as sandbox:
        assert output(sandbox, "cat /twice") == "copied"
    e2b("publish", name, "--yes")
    (listed,) = [t for t in json.loads(e2b("list", "--format", "json")) if t["templateID"] == name]
    assert (listed["public"], listed["memoryMB"]) == (True, 512)
    e2b("delete", name, "--yes")
    assert not Template.exists(name)


def test_a_batch_has_a_builds_variables_and_folder(server, name, tmp_path):
    template = Template().from_base_image().set_envs({"A": r"\$(HOME) \$\$"}).set_workdir("/srv")
    build(template, name)
    run = ["batch", "run", "-t", name, "-o", tmp_path]
    refused = sandbar(*run, "--image", BUSYBOX_IMAGE, "--", "true", env=server.env, check=False)
    assert "cannot choose its image" in refused.stderr
    sandbar(*run[:-1], tmp_path / "run", "--", "sh", "-c", 'echo "$A $PWD"', env=server.env)
    assert (tmp_path / "run/0.stdout").read_text() == "$(HOME) $$ /srv\n"


def test_env_goes_over_a_snapshots_variables_and_no_snapshot_is_made_public(server, name, create):
    source = create(envs={"MODE": "dev", "KEPT": "1"})
    source.create_snapshot(f"{name}:snapshot")
    template = Template().from_template(f"{name}:snapshot").set_envs({"MODE": "$MODE-prod"})
    build(template, name)
    assert output(create(name), "echo $MODE $KEPT") == "dev-prod 1"

    server.http("PATCH", f"/v2/templates/{name}", json={"public": True}).raise_for_status()
    refused = server.http("POST", f"/sandboxes/{source.sandbox_id}/snapshots", json={"name": name})
    assert (refused.status_code, "is public" in refused.text) == (400, True)


def test_a_teams_own_base_leaves_nothing_in_a_sandbox_from_an_image(server, name):
    key = server.cli("key", "create", "ci", "--team", name).stdout.strip()
    team = Endpoint(server.env | {"E2B_API_KEY": key})
    with team.create(envs={"SAVED": "1"}) as source:
        source.files.write("/tmp/marker", "")
        source.create_snapshot("base")
    with team.create("docker.io/sandbar/base") as sandbox:
        assert output(sandbox, "ls /tmp; echo $SAVED.") == "."
    assert team.http("DELETE", "/templates/base").status_code == 204
