"""The REST API, without an SDK."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

BASE = {"templateID": "base"}


@pytest.fixture
def running(endpoint):
    """Lists the ids of all sandboxes. Those that a test leaves are killed."""

    def ids():
        return [item["sandboxID"] for item in endpoint.http("GET", "/v2/sandboxes").json()]

    yield ids
    for sandbox_id in ids():
        endpoint.http("DELETE", f"/sandboxes/{sandbox_id}")


def assert_refused(reply, statuses, fragment=""):
    assert reply.status_code in statuses, reply.text
    assert reply.json()["code"] == reply.status_code
    assert fragment.lower() in reply.json()["message"].lower()


@pytest.mark.parametrize(
    ("route", "fields", "has_token"),
    [
        ("/v2/sandboxes", {}, True),
        ("/sandboxes", {"secure": True}, True),
        ("/sandboxes", {}, False),
    ],
)
def test_create(endpoint, running, route, fields, has_token):
    reply = endpoint.http("POST", route, json=BASE | fields)
    assert reply.status_code == 201, reply.text
    sandbox = reply.json()
    assert {"sandboxID", "templateID", "clientID", "envdVersion"} <= sandbox.keys()
    assert bool(sandbox.get("envdAccessToken")) == has_token

    headers = {"E2b-Sandbox-Id": sandbox["sandboxID"], "E2b-Sandbox-Port": "49983"}
    tokenless = httpx.get(endpoint.env["E2B_SANDBOX_URL"] + "/envs", headers=headers)
    assert tokenless.status_code == (401 if has_token else 200)
    connected = endpoint.http(
        "POST", f"{route}/{sandbox['sandboxID']}/connect", json={"timeout": 60}
    )
    assert (connected.status_code, connected.json()) == (200, sandbox)
    assert running() == [sandbox["sandboxID"]]
    assert endpoint.http("DELETE", f"/sandboxes/{sandbox['sandboxID']}").status_code == 204


def test_an_idempotency_key_makes_one_sandbox(endpoint, running, name):
    def post(body):
        return endpoint.http("POST", "/v2/sandboxes", {"Idempotency-Key": name}, json=body)

    with ThreadPoolExecutor(8) as threads:
        racers = list(threads.map(post, [BASE] * 8))
    replayed = post(BASE)
    assert replayed.status_code == 201
    assert running() == [replayed.json()["sandboxID"]]
    for reply in racers:
        if reply.status_code == 409:
            assert reply.json()["error_code"] == "idempotency_in_progress"
        else:
            assert reply.json() == replayed.json()
    changed = post(BASE | {"timeout": 77})
    assert_refused(changed, [409])
    assert changed.json()["error_code"] == "idempotency_request_mismatch"


@pytest.mark.parametrize("key", ["", "e2b_" + "0" * 40])
def test_a_wrong_key(endpoint, sandbox, key):
    own = f"/sandboxes/{sandbox.sandbox_id}"
    routes = [("POST", "/v2/sandboxes"), ("GET", "/v2/sandboxes"), ("GET", own), ("DELETE", own)]
    for method, path in routes:
        assert_refused(endpoint.http(method, path, {"X-API-Key": key}, json=BASE), [401], "key")
    assert sandbox.is_running()
    assert httpx.get(endpoint.url + "/health").status_code == 200


@pytest.mark.parametrize(
    ("fields", "status", "fragment"),
    [
        ({"templateID": "nowhere"}, 404, "nowhere"),
        ({"templateID": None}, 400, "templateID"),
        ({"timeout": "soon"}, 400, "timeout"),
        ({"timeout": -1}, 400, "timeout"),
        ({"timeout": 2**62}, 400, "timeout"),
        ({"memoryMB": 0}, 400, "memoryMB"),
        ({"metadata": {"a": 1}}, 400, "metadata"),
        ({"envVars": ["A=1"]}, 400, "envVars"),
        ({"envVars": {"A=B": "1"}}, 400, "A=B"),
    ],
    ids=str,
)
def test_a_bad_field(endpoint, running, fields, status, fragment):
    assert_refused(endpoint.http("POST", "/v2/sandboxes", json=BASE | fields), [status], fragment)
    assert running() == []


@pytest.mark.parametrize(
    "fields",
    [
        {"iam": {"tokens": {"t": {"audience": "a", "tokenType": "JWT-SVID"}}}},
        {"network": {"egressProxy": {"address": "proxy.test:1080"}}},
        {"fieldOfALaterSdk": 1},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_a_field_that_is_not_served_is_refused_by_name(endpoint, running, fields):
    reply = endpoint.http("POST", "/v2/sandboxes", json=BASE | fields)
    assert_refused(reply, [400, 501], next(iter(fields)))
    assert running() == []


@pytest.mark.parametrize(
    "route",
    [
        "POST /secrets",
        "GET /nowhere",
    ],
)
def test_a_route_that_is_not_served_says_so(endpoint, sandbox, route):
    # An SDK reads 404 as "no such sandbox", and 409 as "already paused".
    method, path = route.format(sandbox.sandbox_id).split()
    assert_refused(endpoint.http(method, path, json={}), [501], path)
    assert sandbox.is_running()


@pytest.mark.parametrize(
    "body",
    [b'{"templateID": ', b"[]", b'{"templateID": "\xff"}', b"[" * 10_000],
    ids=lambda body: str(body[:20]),
)
def test_malformed_json(endpoint, running, body):
    assert_refused(endpoint.http("POST", "/v2/sandboxes", content=body), [400], "JSON")
    assert running() == []


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body(endpoint, running, chunked):
    body = b'{"templateID": "base", "metadata": {"a": "' + b"x" * (8 << 20) + b'"}}'
    reply = endpoint.http("POST", "/v2/sandboxes", content=iter([body]) if chunked else body)
    assert_refused(reply, [413], "limit")
    assert running() == []


@pytest.mark.parametrize(
    "query", ["limit=0", "limit=101", "state=asleep", "order=up", "nextToken=!", "startedAfter=x"]
)
def test_a_bad_query(endpoint, query):
    assert_refused(endpoint.http("GET", f"/v2/sandboxes?{query}"), [400], query.split("=")[0])
