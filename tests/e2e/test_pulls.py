"""Images from a registry."""

import json
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import Sandbox, SandboxException, SandboxQuery

from harness import build_image, output, sandbar, wait_until
from pods import Pod, another, container, core
from registries import PASSWORD, USER, layer, only_layer, running_registry


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return build_image("busybox", tmp_path_factory.mktemp("image"))


@pytest.fixture(scope="module")
def busybox(archive):
    return only_layer(archive)


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


def listed(server, state):
    images = json.loads(server.cli("image", "ls", "-o", "json").stdout)["images"]
    return {image["name"]: image for image in images if image["state"] == state}


def test_a_sandbox_straight_from_an_image(server, create, registry, busybox, name):
    image = registry.push(
        name,
        [busybox, layer(greeting=b"hello")],
        Env=["PATH=/bin", "A=image", "B=image", "C=image", "HOME=/tmp"],
        User="user",
        WorkingDir="/tmp",
        Entrypoint=["false"],
    )
    limits = {"e2b.agents.kruise.io/cpu-limit": "1", "e2b.agents.kruise.io/memory-limit": "96Mi"}
    sandbox = create(image, envs={"B": "sandbox", "C": "sandbox"}, metadata=limits)
    command = "echo $(cat /greeting) $(whoami) $PWD $A $B $C"
    assert (
        output(sandbox, command, envs={"C": "command"}) == "hello user /tmp image sandbox command"
    )
    info = sandbox.get_info()
    assert (info.template_id, info.cpu_count, info.memory_mb) == (image, 1, 96)
    assert output(sandbox, "echo $HOME") == "/tmp" != output(sandbox, "echo $HOME", user="root")
    found = Sandbox.list(SandboxQuery(template=image), **server.sdk_options).next_items()
    assert [one.sandbox_id for one in found] == [sandbox.sandbox_id]


@pytest.mark.parametrize("runtime", [{}, {"runtimeClassName": "runc"}], ids=["own", "runc"])
def test_a_container_is_stopped_with_its_images_signal(server, registry, busybox, name, runtime):
    image = registry.push(name, [busybox], Env=["PATH=/bin"], StopSignal="SIGUSR1")
    script = "trap 'exit 7' USR1; touch /tmp/armed; sleep 60 & wait"
    check = {"exec": {"command": ["sh", "-c", "until test -e /tmp/armed; do :; done; false"]}}
    main = {"name": "main", "image": image, "command": ["sh", "-c", script]}
    main["startupProbe"] = check | {"failureThreshold": 1, "periodSeconds": 1}
    pod = Pod(server, main, terminationGracePeriodSeconds=10, **runtime)
    assert pod.state("terminated")["exitCode"] == 7


def test_path_survives_debians_profile(create):
    sandbox = create("docker.io/sandbar/base", envs={"PATH": "/opt/own:/usr/bin"})
    sandbox.commands.run("cp /usr/share/base-files/profile /etc/profile", user="root")
    assert output(sandbox, "echo $PATH").startswith("/opt/own:/usr/bin:/usr/local/bin:")


def test_an_image_that_cannot_be_had_says_why(server, registry):
    with pytest.raises(SandboxException, match=r"404.*manifest unknown"):
        server.create(f"{registry.host}/absent:v1")
    failed = server.cli("image", "pull", f"{registry.host}/absent", check=False)
    assert (failed.returncode, "manifest unknown" in failed.stderr) == (1, True)


def test_a_pull_shows_its_progress_and_outlives_its_request(server, registry, busybox, name):
    """Its registry is a relay, which is silent until we serve it."""
    registry.push(name, [busybox, layer(name=name.encode())], Env=["PATH=/bin"])
    with socket.create_server(("127.0.0.1", 0)) as relay, ThreadPoolExecutor(16) as threads:
        image = f"127.0.0.1:{relay.getsockname()[1]}/{name}:v1"
        hurry = {"e2b.agents.kruise.io/claim-timeout-seconds": "1"}
        reply = server.http("POST", "/v2/sandboxes", json={"templateID": image, "metadata": hurry})
        assert (reply.status_code, "still being pulled" in reply.text) == (503, True)
        assert image in listed(server, "pulling")
        pod = Pod(server, container(script="cat /name", image=image))
        waiting = pod.state("waiting")
        assert waiting["reason"] == "ContainerCreating"
        assert f"pulling image {image}" in waiting["message"]

        def copy(source, sink):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

        def has_come():
            try:
                near = relay.accept()[0]
            except BlockingIOError:
                return image in listed(server, "pulled")
            far = socket.create_connection(registry.host.split(":"), 30)
            near.settimeout(30)
            threads.submit(copy, near, far)
            threads.submit(copy, far, near)

        relay.setblocking(False)
        wait_until(has_come)
    assert pod.output() == name
    pod.delete()


def test_a_private_registry(server, start_server, archive, tmp_path, name):
    with running_registry(tmp_path, private=True) as registry:
        image = f"{registry.host}/{name}:v1"
        login = tmp_path / "config.json"
        login.write_text("{}")
        flags = ["--dest-tls-verify=false", "--authfile", login, f"--dest-creds={USER}:{PASSWORD}"]
        command = ["skopeo", "--insecure-policy", "copy", "--quiet", "--format=v2s2", *flags]
        subprocess.run([*command, f"oci-archive:{archive}", f"docker://{image}"], check=True)
        assert "--registry-ca" in server.cli("image", "pull", image, check=False).stderr

        trust = ["--registry-ca", tmp_path / "registry.pem", "--team-registry", registry.host]
        own = another(server, start_server, *trust)
        assert "needs a login" in own.cli("image", "pull", image, check=False).stderr
        config = json.dumps({"auths": {registry.host: {"username": USER, "password": PASSWORD}}})
        login.write_text(config)
        sandbar("image", "pull", image, env=own.env | {"DOCKER_CONFIG": str(tmp_path)})

        # It is cached, but not for a team without a login of its own.
        key = own.cli("key", "create", "ci", "--team", name).stdout.strip()
        options = own.sdk_options | {"api_key": key}
        with pytest.raises(SandboxException, match="needs a login"):
            Sandbox.create(image, **options)
        with pytest.raises(SandboxException, match="needs a login"):
            Sandbox.create(metadata={"e2b.agents.kruise.io/image": image}, **options)
        secret = core("Secret", "image-pull", stringData={".dockerconfigjson": config})
        secret["metadata"]["namespace"] = name
        own.apply(secret)
        assert output(Sandbox.create(image, **options), "echo in") == "in"
        with pytest.raises(SandboxException, match="--team-registry"):
            Sandbox.create(image.replace("127.0.0.1", "localhost"), **options)


def test_more_images_than_the_budget_holds(start_server, registry, busybox, name):
    megabyte = 1 << 20
    images = [
        registry.push(f"{name}/{n}", [busybox, layer(noise=os.urandom(megabyte), n=b"%d" % n)])
        for n in range(12)
    ]
    budget = len(busybox) + int(4.5 * megabyte)
    mirror = f"mirrored.invalid=http://{registry.host}"
    server = start_server("--pool", 0, "--image-budget", budget, "--registry-mirror", mirror)
    images = [image.replace(registry.host, "mirrored.invalid") for image in images]
    running, paused = server.create(images[0]), server.create(images[1])
    paused.pause(keep_memory=False)
    server.restart()

    server.cli("image", "pull", "--detach", "-f", "-", stdin="\n".join(images[2:10]))
    wait_until(lambda: not listed(server, "pulling"), "the prefetch")
    assert listed(server, "failed") == {}
    for image in images[10:]:
        server.cli("image", "pull", image)
    assert set(listed(server, "pulled")) == {*images[:2], *images[10:]}
    assert "Pulled images take" in server.cli("image", "ls").stdout

    server.cli("image", "rm", *images[:2])
    assert output(running, "cat /n") == "0"
    assert output(paused.connect(), "cat /n") == "1"
    assert output(server.create(images[5]), "cat /n") == "5"


def test_a_teams_batch_gets_no_image_that_its_sandbox_would_not(
    server, registry, busybox, name, tmp_path
):
    image = registry.push(name, [busybox], Env=["PATH=/bin"])
    server.cli("image", "pull", image)
    key = server.cli("key", "create", "ci", "--team", name).stdout.strip()

    def run(key, image):
        flags = ["--image", image, "--patience", "2s", "--output", tmp_path / key[-8:]]
        env = server.env | {"E2B_API_KEY": key}
        return sandbar("batch", "run", *flags, "--", "echo", "inside", env=env, check=False)

    assert "inside" in run(server.key, image).stdout
    refused = run(key, image)
    assert refused.returncode == 1
    assert "ErrImagePull" in refused.stdout + refused.stderr
    body = {"name": name, "template": "base"}
    body["tasks"] = [{"command": ["true"], "image": f"checkpoint.sandbar.dev/id/{image}"}]
    assert (
        server.http("POST", "/sandbar/v1/batches", {"X-API-Key": key}, json=body).status_code == 403
    )
