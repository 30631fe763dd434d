"""Runs the Kubernetes store's own tests, which need a real API server."""

import subprocess

import pytest

from harness import REPO


@pytest.mark.usefixtures("cluster")
def test_the_kubernetes_store():
    program = REPO / "build/test/kube_cluster_test"
    result = subprocess.run([program, "--gtest_brief=1"], capture_output=True, text=True)
    if result.returncode != 0:
        pytest.fail(result.stdout + result.stderr, pytrace=False)
