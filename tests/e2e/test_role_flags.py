"""Flags of `sandbar manager` and `sandbar gateway` that are refused before a cluster is asked."""

import pytest

from harness import sandbar


@pytest.mark.parametrize(
    ("role", "flag", "cause"),
    [
        ("manager", "--peer-selector=a=b", "no contact"),
        ("manager", "--e2b-key-storage=mysql", "kept in Secrets"),
        ("manager", "--quota-redis-addr=redis:6379", "no Redis"),
        ("manager", "--short-sandbox-id-prefix=a--b", "single dashes"),
        ("manager", "--e2b-max-timeout=0", "positive"),
        ("manager", "--max-checkpoint-size=much", "much"),
        ("gateway", "--max-connections=0", "at least 1"),
        ("gateway", "--tls-cert-file=/tls.crt", "--tls-key-file"),
        ("gateway", "--port=http", "http"),
    ],
)
def test_the_flag_and_the_cause_are_named(role, flag, cause):
    result = sandbar(role, "--kubeconfig=/nonexistent", flag, check=False)
    assert result.returncode != 0
    assert flag.partition("=")[0] in result.stderr
    assert cause in result.stderr


def test_an_empty_value_does_not_swallow_the_next_flag():
    flags = ["--kubeconfig=/nonexistent", "--volume-storage-class=", "--volume-size=much"]
    assert "--volume-size: " in sandbar("manager", *flags, check=False).stderr
