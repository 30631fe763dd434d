"""What `cmake --install` gives, outside the checkout. `make test-packages` tries the packages."""

import subprocess
from pathlib import Path

import pytest

from harness import build_image
from installation import install, report
from pods import Pod, container


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return install(tmp_path_factory.mktemp("prefix"))


def test_the_first_start_gets_the_base_image_from_its_recipe(program, start_server, tmp_path):
    # There is no mirror here, so the recipe finds a result in its cache: a small one will do.
    with_cache = ["env", f"XDG_CACHE_HOME={tmp_path}"]
    recipe = program.parents[1] / "share/sandbar/images/base/build"
    cached = Path(subprocess.check_output([*with_cache, recipe, "--cached"], text=True).strip())
    cached.parent.mkdir(parents=True)
    build_image("busybox", tmp_path).rename(cached)

    server = start_server("--pool", "0", program=program, wrapper=with_cache)
    assert Pod(server, container(command=["sh", "-c", "echo $((6 * 7))"])).output() == "42"
    assert not (server.data_dir / "base.tar").exists()
    cached.unlink()
    server.restart()
    assert server.log.count("has no image sandbar/base yet") == 1


def test_a_build_that_fails_shows_why_and_what_else_to_do(program, tmp_path):
    settings = [f"XDG_CACHE_HOME={tmp_path}", f"DEBIAN_MIRROR=copy://{tmp_path}/no-mirror"]
    flags = ["--listen", "127.0.0.1:0", "--data-dir", tmp_path / "data"]
    command = ["env", *settings, program, "serve", *flags]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout) == (1, "")
    for words in ["Making the base image", "no-mirror", "sandbar image import sandbar/base"]:
        assert words in result.stderr


def test_the_doctor_misses_an_agent_that_has_gone(tmp_path):
    program = install(tmp_path)
    program.with_name("sandbar-agent").unlink()
    command = [program, "doctor", "-o", "json", "--data-dir", tmp_path / "data"]
    found = report(subprocess.run(command, capture_output=True, text=True, timeout=120))
    assert found["agent"]["status"] == "fail"
    assert found["base image"]["found"] == "the first start will build it"
