"""`sandbar describe`, `logs` and completions."""

import json
import os
import subprocess

from harness import BUSYBOX_IMAGE, KRUISE, SANDBAR, read_line, wait_until


def running(script):
    container = {"name": "main", "image": BUSYBOX_IMAGE, "command": ["sh", "-c", script]}
    return {"containers": [container], "restartPolicy": "Never"}


def test_describe_and_logs_say_why_a_sandbox_failed(server, name):
    spec = {"template": {"spec": running("echo the cause; exit 3")}}
    server.apply(
        {"apiVersion": KRUISE, "kind": "Sandbox", "metadata": {"name": name}, "spec": spec}
    )
    wait_until(lambda: server.status("sbx", name).get("phase") == "Failed")

    text = server.cli("describe", "sbx", name).stdout
    assert f"Containers of pod/{name}" in text
    assert "exit code 3" in text.split("Events:")[1]
    events = json.loads(server.cli("describe", f"sbx/{name}", "-o", "json").stdout)["events"]
    assert (events[-1]["reason"], events[-1]["count"]) == ("SandboxFailed", 1)
    assert server.cli("logs", f"pod/{name}").stdout == "the cause\n"
    assert "no container" in server.cli("logs", f"pod/{name}", "-c", "../x", check=False).stderr
    server.delete("sbx", name)


def test_logs_follow_a_container_past_a_new_file_to_its_end(server, name):
    lines = 800_000  # Over the 4 MiB of one file.
    script = f"echo first; sleep 2; seq {lines}; sleep 2"
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": running(script)}
    server.apply(pod)
    wait_until(lambda: server.status("pod", name).get("phase") in ("Running", "Succeeded"))
    command = [SANDBAR, "logs", "-f", f"pod/{name}"]
    environment = os.environ | server.env
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, bufsize=0) as follower:
        assert read_line(follower.stdout) == "first\n"
        rest = follower.communicate(timeout=60)[0]
    server.delete("pod", name)
    assert follower.returncode == 0
    assert rest.split() == [b"%d" % number for number in range(1, lines + 1)]


def test_bash_completes_commands_flags_values_and_ids(server):
    def complete(line):
        script = f"""source <(sandbar completion bash)
            COMP_WORDS=({line}) COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _sandbar sandbar; echo "${{COMPREPLY[@]}}" """
        environment = os.environ | server.env | {"PATH": f"{SANDBAR.parent}:{os.environ['PATH']}"}
        return subprocess.check_output(["bash", "-c", script], env=environment, text=True).split()

    assert complete("sandbar p") == ["pause", "port-forward"]
    assert complete("sandbar key ''") == ["create", "list", "revoke"]
    assert complete("sandbar run -ie A=b --te") == ["--template"]
    assert complete("sandbar run ls --te") == []
    assert complete("sandbar ls --state ''") == ["paused", "running"]
    assert "sbx" in complete("sandbar get sb")
    with server.create() as box:
        assert complete(f"sandbar exec -it {box.sandbox_id[:-1]}") == [box.sandbox_id]
