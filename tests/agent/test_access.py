import base64
import hashlib
import json
import os
import struct
import time

import pytest

from agent_harness import HOST, TOKEN, as_user, files_url, frame, refused

JSON = {"Content-Type": "application/json"}
GUARDED = [
    ("GET", "/envs"),
    ("GET", "/files?path=/etc/passwd"),
    ("POST", "/files?path=a"),
    ("POST", "/process.Process/List"),
    ("POST", "/filesystem.Filesystem/Stat"),
    ("POST", "/init"),
    ("GET", "/mux"),
    ("CONNECT", "localhost:80"),
    ("GET", "/unknown"),
]


def sign(path, operation, username="", expiry=None):
    text = f"{path}:{operation}:{username}:{TOKEN}" + (f":{expiry}" if expiry else "")
    return "v1_" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")


def test_only_health_is_served_before_init(launch):
    agent = launch()
    assert agent.request("GET", "/health", token=None).status == 204
    for method, target in [*GUARDED, ("OPTIONS", "/files")]:
        assert agent.request(method, target, token=None).status == 401, target
    assert agent.request("POST", "/init", "{}", {"X-Sandbar-Init": "guess"}).status == 401


@pytest.mark.parametrize("token", [None, "wrong", TOKEN + "x"])
def test_the_token_is_required(agent, token):
    for method, target in GUARDED:
        reply = agent.request(method, target, token=token)
        assert (reply.status, reply.json()["code"]) == (401, 401), target


def test_the_token_does_not_open_the_hosts_routes(agent):
    for method, target in [("POST", "/init"), ("GET", "/mux"), ("CONNECT", "localhost:80")]:
        assert agent.request(method, target).status == 401, target


def test_an_ended_agent_serves_nothing_even_after_another_init(launch):
    agent = launch().init()
    assert agent.request("POST", "/init", '{"ended": true}', HOST).status == 204
    agent.init(envVars={"A": "1"})
    for target in ["/health", "/envs", "/files?path=/etc/passwd"]:
        assert agent.request("GET", target).status == 502


def test_init_can_be_repeated_and_keeps_what_it_leaves_out(agent):
    agent.init(envVars={"A": "1"})
    assert agent.request("POST", "/init", '{"defaultUser": "root"}', HOST).status == 204
    assert agent.request("GET", "/envs", token=None).status == 401
    assert agent.request("GET", "/envs").json() == {"A": "1", "E2B_SANDBOX": "true"}
    assert agent.run("id -u") == "0"
    agent.init(accessToken="")
    assert agent.request("GET", "/envs", token=None).status == 200


@pytest.mark.parametrize(
    "fields", [{"envVars": {"A": 1}}, {"envVars": {"A=": ""}}, {"envVars": []}]
)
def test_a_bad_init_changes_nothing(agent, fields):
    body = json.dumps({"accessToken": "new"} | fields)
    assert agent.request("POST", "/init", body, HOST).status == 400
    assert agent.request("GET", "/envs").status == 200


def test_a_signature_opens_one_operation_on_one_path(agent):
    def request(method, path, **query):
        headers = {"Content-Type": "application/octet-stream"}
        return agent.request(method, files_url(path, **query), b"hi", headers, token=None)

    assert request("POST", "a b", signature=sign("a b", "write")).status == 200
    assert request("GET", "a b", signature=sign("a b", "read")).body == b"hi"
    assert request("POST", "a b", signature=sign("a b", "read")).status == 401
    assert request("GET", "other", signature=sign("a b", "read")).status == 401
    assert request("GET", "a b", signature=sign("a b", "read"), username="root").status == 401
    past = int(time.time()) - 5
    expired = request("GET", "a", signature=sign("a", "read", "", past), signature_expiration=past)
    assert expired.json() == {"code": 401, "message": "signature is already expired"}
    signed = files_url("a b", signature=sign("a b", "read"))
    assert agent.request("GET", signed, token="wrong").status == 401


def test_any_origin_may_call(agent):
    asked = {"Access-Control-Request-Headers": "x-access-token"}
    preflight = agent.request("OPTIONS", "/files", headers=asked, token=None)
    assert preflight.status == 204
    assert preflight.headers["Access-Control-Allow-Headers"] == "x-access-token"
    for reply in (preflight, agent.download("missing"), agent.download("/etc/passwd")):
        assert reply.headers["Access-Control-Allow-Origin"] == "*"


def test_commands_run_as_the_user_with_its_groups(agent):
    assert agent.run("id") == "uid=1000(user) gid=1000(user) groups=1000(user),50(staff)"
    assert agent.run("echo $USER $LOGNAME $HOME $PWD") == f"user user {agent.home} {agent.home}"
    assert agent.run("id -u; pwd", as_user("root")) == f"0\n{agent.folder}/root"
    assert agent.run("pwd", as_user("homeless")) == "/"


@pytest.mark.parametrize("name", ["stranger", "wraps", "4294967295", "-1"])
def test_an_unknown_user_is_refused(agent, name):
    with refused("unauthenticated", name):
        agent.run("true", as_user(name))
    assert agent.download("a", username=name).status == 401


def test_accounts_are_read_on_use(agent):
    with (agent.folder / "etc/passwd").open("a") as passwd:
        passwd.write("late:x:1234:1234::/:/bin/sh\n")
    assert agent.run("id -u", as_user("late")) == "1234"


def test_an_image_needs_no_accounts(launch):
    agent = launch(accounts=False).init()
    os.mkfifo(agent.folder / "etc/passwd")
    assert agent.run("", cmd="printenv", args=["USER", "HOME"]) == "root\n/"
    assert agent.fs("Stat", path=str(agent.home))["entry"]["owner"] == "1000"


def test_a_stream_is_told_that_it_cannot_be_compressed(agent):
    headers = {"Content-Type": "application/connect+json", "Connect-Content-Encoding": "gzip"}
    reply = agent.request("POST", "/process.Process/Start", b"\1\0\0\0\0", headers)
    assert reply.status == 200 and b"unimplemented" in reply.body


def test_init_outranks_the_command_line(launch):
    agent = launch("--user", "77:88", "--workdir", "/usr").init()
    assert agent.run("id -u; id -G; pwd") == "77\n88\n/usr"
    agent.init(defaultUser="user", defaultWorkdir="/var")
    assert agent.run("id -u; pwd") == "1000\n/var"
    assert agent.fs("Stat")["entry"]["path"] == "/var"


def test_the_root_folder_is_no_workdir(launch):
    agent = launch("--workdir", "/").init()
    assert agent.run("pwd") == str(agent.home)


@pytest.mark.parametrize(
    ("body", "headers", "status", "fragment"),
    [
        ("{", JSON, 400, "malformed JSON"),
        ("[]", JSON, 400, "object"),
        ('{"path": 7}', JSON, 400, "request.path"),
        ('{"depth": -1}', JSON, 400, "request.depth"),
        ("{}", JSON | {"Connect-Timeout-Ms": "soon"}, 400, "Connect-Timeout-Ms"),
        ("{}", JSON | {"Content-Encoding": "gzip"}, 501, "compressed"),
        ("{}", {"Content-Type": "application/proto"}, 415, "application/json"),
        (None, JSON | {"Content-Length": str(1 << 30)}, 413, "16777216"),
    ],
)
def test_a_bad_call_is_told_why(agent, body, headers, status, fragment):
    reply = agent.request("POST", "/filesystem.Filesystem/ListDir", body, headers)
    assert reply.status == status
    assert fragment in reply.json()["message"]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"", "invalid_argument"),
        (frame({})[:-1], "invalid_argument"),
        (frame({}) * 2, "invalid_argument"),
        (b"\1" + frame({})[1:], "invalid_argument"),
        (struct.pack(">BI", 0, 1 << 31), "resource_exhausted"),
    ],
)
def test_a_bad_stream_is_told_why(agent, body, code):
    with refused(code):
        next(agent.open_stream("/filesystem.Filesystem/WatchDir", body))
