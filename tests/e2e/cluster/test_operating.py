"""The dashboard and the monitoring files, with the rights and the series of a cluster."""

import json

import httpx

from harness import wait_until
from manifests import kruise
from monitoring import unserved


def test_the_managers_rights_are_enough_for_the_dashboard(charts, sandbox, name):
    selector = {"matchLabels": {"nobody": name}}
    charts.apply(kruise("SandboxUpdateOps", name, selector=selector))
    rows = {}
    feed = charts.url + "/sandbar/v1/dashboard/feed"
    try:
        with httpx.stream("GET", feed, headers={"X-API-Key": charts.key}, timeout=30) as news:
            lines = news.iter_lines()

            def has_both():
                line = json.loads(next(lines))
                for row in (line.get("sandboxes", {}) | line.get("rollouts", {})).values():
                    rows.update({row.get("id", row["name"]): row} if row else {})
                return {name, sandbox.sandbox_id} <= set(rows)

            wait_until(has_both)
    finally:
        charts.delete("suo", name)
    events = "/sandbar/v1/dashboard/events/{team}/{name}".format(**rows[sandbox.sandbox_id])
    wait_until(lambda: any(one["source"] == "Pod" for one in charts.http("GET", events).json()))


def test_the_queries_for_kubernetes_name_what_is_served(charts, cluster):
    cluster.wait_for_replicas()
    pod = cluster.pods("controller")[0]
    ports = {p["name"]: p["containerPort"] for p in pod["spec"]["containers"][0]["ports"]}
    missing = unserved(
        httpx.get(f"http://{pod['status']['podIP']}:{ports['metrics']}/metrics").text
    )
    assert not [one for one in missing if one.startswith(("sandbar_kube_", "sandbar_leader"))]
