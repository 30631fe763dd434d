"""`sandbar doctor` on this machine, as root."""

import json
import subprocess

import pytest

from harness import SANDBAR, sandbar
from installation import report
from pods import traces


def doctor(*flags):
    return report(sandbar("doctor", "-o", "json", *flags, check=False))


def test_this_machine_is_well_and_the_trial_leaves_nothing(tmp_path):
    found = doctor("--data-dir", tmp_path / "to/be")
    assert [one for one in found.values() if one["status"] != "ok"] == []
    assert {"kernel", "cgroups", "data folder", "runc", "gvisor", "criu", "trial"} <= set(found)
    assert list(tmp_path.iterdir()) == []
    assert traces(tmp_path, []) == []


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [("notes", "", "is not a Sandbar data folder"), ("format", "99", "from a newer release")],
)
def test_a_folder_that_serve_would_refuse(tmp_path, file, text, cause):
    (tmp_path / file).write_text(text)
    result = sandbar("doctor", "--data-dir", tmp_path, check=False)
    lines = result.stdout.splitlines()
    [at] = [index for index, line in enumerate(lines) if line.startswith("fail")]
    assert cause in lines[at] and "-> give --data-dir" in lines[at + 1]
    assert (result.returncode, "1 of" in result.stderr) == (1, True)


def test_the_trial_finds_what_no_other_check_does(tmp_path):
    script = 'mount --bind /bin/false "$(command -v mke2fs)" && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", script, "sh", SANDBAR, "doctor", "-o", "json"]
    result = subprocess.run([*command, "--data-dir", tmp_path], capture_output=True, text=True)
    assert "mke2fs failed" in report(result)["trial"]["found"]
    assert list(tmp_path.iterdir()) == []


def test_a_cluster_that_does_not_answer(tmp_path):
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}],
        "users": [{"name": "c", "user": {"token": "any"}}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    [finding] = doctor("--kubeconfig", tmp_path / "config").values()
    assert (finding["status"], "refused" in finding["found"]) == ("fail", True)


def test_an_unknown_format():
    assert "the only format is json" in sandbar("doctor", "-o", "xml", check=False).stderr
