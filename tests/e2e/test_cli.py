"""The `sandbar` program: its help, its verbs for objects, and how `serve` starts or refuses to."""

import os
import re
import stat
import subprocess

import pytest
import yaml

from harness import EXPORTS, SANDBAR, output, read_line, sandbar

CONFIG_MAP = """\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {name}
  labels: {{test: {label}}}
data:
  value: "{value}"
"""


def config_map(name, value="1", label="none"):
    return CONFIG_MAP.format(name=name, value=value, label=label)


def assert_fails(result, *fragments):
    assert result.returncode > 0, result
    for fragment in fragments:
        assert str(fragment) in result.stderr


def refused_serve(data_dir, listen="127.0.0.1:0"):
    return sandbar("serve", "--listen", listen, "--data-dir", data_dir, check=False)


def test_help_and_version():
    overview = sandbar("--help").stdout
    for command in ["serve", "apply", "get", "delete", "reset", "image"]:
        assert command in overview
        assert "Usage" in sandbar(command, "--help").stdout
    assert re.search(r"\d+\.\d+\.\d+", sandbar("--version").stdout)
    assert_fails(sandbar("serve", "--no-such-flag", check=False), "--no-such-flag")


def test_apply_get_and_delete(server, name, tmp_path):
    file = tmp_path / "two.yaml"
    file.write_text(config_map(name, "007", label=name) + "---\n" + config_map(f"{name}-b"))
    assert server.cli("apply", "-f", file).stdout.count("created") == 2
    assert server.get("configmaps", name)["data"] == {"value": "007"}
    assert [item["metadata"]["name"] for item in server.list("configmaps", f"test={name}")] == [
        name
    ]

    assert "unchanged" in server.apply(config_map(name, "007", label=name)).stdout
    assert "configured" in server.apply(config_map(name, "true")).stdout
    as_yaml = yaml.safe_load(server.cli("get", "configmaps", name, "-o", "yaml").stdout)
    assert as_yaml == server.get("configmaps", name)
    assert as_yaml["data"] == {"value": "true"}

    server.cli("delete", "configmaps", name, f"{name}-b")
    assert server.get("configmaps", f"{name}-b") is None
    assert_fails(server.cli("delete", "configmaps", name, check=False), name, "not found")


def test_text_stays_text_in_yaml(server, name):
    texts = ["yes", "2026-01-01", "1:30", "1_000", "0x1F", "~", "=", "<<", " x", "a\nb\n", ""]
    data = {f"k{number}": text for number, text in enumerate(texts)}
    server.apply(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}
    )
    assert (
        yaml.safe_load(server.cli("get", "configmaps", name, "-o", "yaml").stdout)["data"] == data
    )


@pytest.mark.parametrize("kind", ["sbs", "sandboxset", "sandboxsets.agents.kruise.io"])
def test_get_prints_a_table(server, kind):
    header, row = server.cli("get", kind, "base").stdout.splitlines()
    assert header.split()[:3] == ["NAME", "REPLICAS", "AVAILABLE"]
    assert row.split()[0] == "base"


def test_get_watches(server, name):
    server.apply(config_map(f"{name}-old", label=name))
    command = [SANDBAR, "get", "configmaps", "-l", f"test={name}", "-o", "name", "-w"]
    with subprocess.Popen(
        command, env=os.environ | server.env, stdout=subprocess.PIPE, bufsize=0
    ) as watch:
        try:
            assert read_line(watch.stdout, 30).endswith(f"/{name}-old\n")
            server.apply(config_map(f"{name}-unselected"))
            server.apply(config_map(f"{name}-new", label=name))
            assert read_line(watch.stdout, 30).endswith(f"/{name}-new\n")
        finally:
            watch.terminate()


@pytest.mark.parametrize(
    ("text", "fragment"),
    [
        ("kind: [unclosed\n", "line"),
        ("apiVersion: v1\nkind: Teapot\nmetadata: {name: a}\n", "Teapot"),
        ("apiVersion: v1\nkind: ConfigMap\n", "name"),
        (config_map("Not_A_Name"), "Not_A_Name"),
        (config_map("a") + "misspelt: 1\n", "misspelt"),
    ],
    ids=["syntax", "kind", "no name", "bad name", "unknown field"],
)
def test_a_bad_manifest(server, text, fragment):
    assert_fails(server.apply(text, check=False), fragment)


def test_malformed_yaml_applies_nothing(server, name):
    assert_fails(server.apply(config_map(name) + "---\nkind: [", check=False), "line")
    assert server.get("configmaps", name) is None


def test_a_client_names_what_is_wrong(server, name):
    assert_fails(server.cli("apply", "-f", "/missing.yaml", check=False), "/missing.yaml")
    assert_fails(server.cli("get", "teapots", check=False), "teapots")
    wrong_key = server.env | {"E2B_API_KEY": "e2b_" + "0" * 40}
    assert_fails(
        sandbar("apply", "-f", "-", stdin=config_map(name), env=wrong_key, check=False), "key"
    )
    assert server.get("configmaps", name) is None
    no_server = server.env | {"E2B_API_URL": "http://127.0.0.1:1"}
    assert_fails(sandbar("get", "sbx", env=no_server, check=False), "127.0.0.1:1")


def test_the_admin_key_is_private_and_lasts(start_server):
    server = start_server("--pool", "0")
    key, key_file = server.key, server.data_dir / "admin.key"
    assert list(server.env) == EXPORTS
    assert re.fullmatch("e2b_[0-9a-f]{40}", key)
    assert key_file.read_text().strip() == key
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    server.restart()
    assert server.key == key
    assert output(server.create(), "echo x") == "x"
    assert key not in server.log


def test_a_given_key(start_server):
    server = start_server("--pool", "0", "--api-key", "e2b_" + "ab" * 20)
    assert server.key == "e2b_" + "ab" * 20
    assert server.http("GET", "/v2/sandboxes").status_code == 200


def test_a_port_in_use(server, tmp_path):
    result = refused_serve(tmp_path / "data", server.address)
    assert_fails(result, server.address, "in use")
    assert not (tmp_path / "data").exists()


def test_a_data_folder_in_use(server, sandbox):
    assert_fails(refused_serve(server.data_dir), server.data_dir)
    assert_fails(sandbar("reset", "--data-dir", server.data_dir, check=False), server.data_dir)
    assert output(sandbox, "echo x") == "x"


def test_a_newer_data_format_is_refused_and_left_alone(tmp_path):
    (tmp_path / "format").write_text("999\n")
    assert_fails(refused_serve(tmp_path), "999")
    assert_fails(sandbar("reset", "--data-dir", tmp_path, check=False), "999")
    assert (tmp_path / "format").read_text() == "999\n"
