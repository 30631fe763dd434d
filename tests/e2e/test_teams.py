"""Teams, their keys and their quotas, through the command line and the SDK."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
from e2b import Sandbox

from harness import Endpoint, output, sandbar


def test_a_new_team_works_within_its_quota_until_its_key_is_revoked(endpoint, name):
    if endpoint.on_cluster:
        endpoint.cluster.kubectl("create", "namespace", name)
    quota = "sandboxes=2,running.memory=8Gi"
    made = sandbar("key", "create", "ci", "--team", name, "--quota", quota, env=endpoint.env)
    team = Endpoint(endpoint.env | {"E2B_API_KEY": made.stdout.strip()})
    assert team.key not in made.stderr
    [key] = json.loads(team.cli("key", "list", "-o", "json").stdout)
    assert team.cli("key", "list").stdout.splitlines()[1].split()[:5:2] == ["ci", key["id"], quota]
    assert name in sandbar("team", "list", env=endpoint.env).stdout

    def create(_):
        return team.http("POST", "/v2/sandboxes", json={"templateID": "base", "timeout": 60})

    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(create, range(8)))
    assert sorted(reply.status_code for reply in replies) == [201] * 2 + [429] * 6
    ids = [reply.json()["sandboxID"] for reply in replies if reply.is_success]
    assert output(Sandbox.connect(ids[0], **team.sdk_options), "echo hi") == "hi"
    claimed = ["-l", "agents.kruise.io/sandbox-claimed=true", "-o", "name"]
    assert len(endpoint.cli("get", "sbx", "-n", name, *claimed).stdout.split()) == 2

    volume = team.http("POST", "/volumes", json={"name": "data"}).json()
    content = f"{endpoint.url}/volumecontent/{volume['volumeID']}/dir?path=/"
    sandbar("key", "revoke", key["id"], env=endpoint.env)
    # Each request is a new connection, so on a cluster these reach both replicas.
    for _ in range(6):
        assert team.http("GET", "/v2/sandboxes").status_code == 401
    bearer = {"Authorization": f"Bearer {volume['token']}"}
    assert httpx.get(content, headers=bearer).status_code == 401

    assert endpoint.http("DELETE", f"/volumes/{volume['volumeID']}").status_code == 204
    for sandbox_id in ids:
        assert endpoint.http("DELETE", f"/sandboxes/{sandbox_id}").status_code == 204
    endpoint.cli("delete", "sbs", "-n", name, "-l", "sandbar.dev/internal")
