"""The server's metrics, as the alert rules and the Grafana dashboard read them."""

import socket

import httpx

from harness import wait_until
from manifests import kruise, pod_template
from monitoring import unserved


def test_the_queries_name_what_is_served_and_the_gauges_follow_the_sandboxes(reuse_server):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    # No record can be written there.
    server = reuse_server("--pool=1", f"--metrics-bind-address={address}", "--audit-log=/dev/full")

    def scrape():
        return httpx.get(f"http://{address}/metrics").text

    def wait_for(*lines):
        wait_until(lambda: set(lines) <= set(scrape().splitlines()), lines)

    sandbox = server.create()
    sandbox.commands.run("true")
    assert server.http("GET", "/health").status_code == 200
    assert server.http("GET", "/kruise/nobody/80/").status_code == 502
    # tests/e2e/cluster/test_operating.py finds these.
    assert unserved(scrape()) == {"sandbar_kube_requests_total", "sandbar_leader"}

    assert "an audit record was lost" in server.log
    assert "sandbar_audit_lost_total 0" not in scrape()
    wait_for('sandbar_sandboxes{state="running"} 1', 'sandbar_sandboxes{state="warm"} 1')
    sandbox.kill()
    absent = pod_template(image="localhost/absent", imagePullPolicy="Never")
    server.apply(kruise("SandboxSet", "broken", replicas=2, template=absent))
    wait_for(
        'sandbar_sandboxes{state="running"} 0',
        "sandbar_pool_members_wanted 3",
        "sandbar_pools_empty 1",
    )
    server.delete("sbs", "broken")
    wait_for("sandbar_pool_members_wanted 1", "sandbar_pools_empty 0")
