"""Runs the tests of the JavaScript SDK, in js/."""

import os
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).with_name("js")
MARKS = {"file-metadata.test.js": [pytest.mark.beyond_gvisor("extended attributes")]}
FILES = sorted(path.name for path in FOLDER.glob("*.test.js"))


@pytest.mark.parametrize("file", [pytest.param(one, marks=MARKS.get(one, [])) for one in FILES])
def test_javascript(endpoint, file):
    result = subprocess.run(
        ["node", "--test", "--test-timeout=120000", "--test-reporter=spec", file],
        cwd=FOLDER,
        env=os.environ | endpoint.env,
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        pytest.fail(result.stdout + result.stderr, pytrace=False)
