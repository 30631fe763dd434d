"""Egress rules on a cluster. The test cluster stores NetworkPolicies, and enforces none."""

import pytest
from e2b import ALL_TRAFFIC, SandboxException

from harness import wait_until


def test_address_rules_become_a_policy_that_selects_the_pod(charts, cluster, create):
    sandbox = create(network={"allow_out": ["203.0.113.7"], "deny_out": [ALL_TRAFFIC]})
    [owner] = charts.list("sbx", f"agents.kruise.io/sandbox-id={sandbox.sandbox_id}")
    selector = f"sandbar.dev/egress-of={owner['metadata']['uid']}"
    [policy] = charts.list("networkpolicy", selector)
    assert policy["spec"]["egress"] == [{"to": [{"ipBlock": {"cidr": "203.0.113.7/32"}}]}]
    [pod] = charts.list("pod", selector)
    assert policy["spec"]["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()

    with pytest.raises(SandboxException, match="knows only addresses"):
        sandbox.update_network({"allow_out": ["web.test"], "deny_out": [ALL_TRAFFIC]})
    sandbox.update_network({})
    assert charts.list("networkpolicy", selector) == []
    sandbox.update_network({"deny_out": ["203.0.113.7"]})
    [policy] = charts.list("networkpolicy", selector)
    assert "203.0.113.7/32" in policy["spec"]["egress"][0]["to"][0]["ipBlock"]["except"]
    sandbox.kill()
    wait_until(lambda: charts.list("networkpolicy", selector) == [], "the policy to go")
