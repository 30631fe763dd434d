"""Freezing and checkpoints under a kubelet. The store is the cluster's bucket."""

import time

from e2b import Sandbox

from agentsandbox import wait_for_reason
from harness import output, wait_until
from manifests import kruise, pod_template

AGENT = [{"name": "agent-runtime"}]
CHANGES = """
head -c 9M /dev/urandom >/opt/large; ln /opt/large /srv/linked; chown 7:8 /opt/large
chmod 4750 /opt/large; truncate -s 1G /opt/sparse; rm -r /etc/apt; mv /usr/share/doc /opt
python3 -c 'import os; os.setxattr("/opt/large", "user.note", b"kept")'
"""
FACTS = """
sha256sum /srv/linked; stat -c '%n %u:%g %a %h %s %y' /opt/*; du -k /opt/sparse
ls /etc /usr/share; find /opt/doc | wc -l
python3 -c 'import os; print(os.getxattr("/opt/large", "user.note"))'
"""


def test_a_checkpoint_brings_every_change_into_another_pod(endpoint, cluster, create):
    source = create()
    source.commands.run(f"set -e; {CHANGES}", user="root")
    snapshot = source.create_snapshot().snapshot_id
    try:
        with endpoint.create(snapshot) as clone:
            facts = [one.commands.run(FACTS, user="root").stdout for one in (source, clone)]
        assert facts[0] == facts[1] and "b'kept'" in facts[0]
    finally:
        Sandbox.delete_snapshot(snapshot, **endpoint.sdk_options)


def test_a_liveness_probe_spares_a_frozen_server_and_not_a_dead_one(endpoint, cluster, name):
    # The server is not the first process, which a node's rules may leave running.
    template = pod_template(
        command=["sh", "-c", "python3 -m http.server 8000 & trap exit TERM; sleep 600 & wait"],
        startupProbe={"tcpSocket": {"port": 8000}, "periodSeconds": 1, "failureThreshold": 60},
        livenessProbe={"httpGet": {"port": 8000}, "periodSeconds": 1, "failureThreshold": 3},
    )
    template["spec"]["terminationGracePeriodSeconds"] = 1
    endpoint.apply(kruise("Sandbox", name, runtimes=AGENT, template=template))

    def container():
        return endpoint.get("pod", name)["status"]["containerStatuses"][0]

    wait_for_reason(endpoint, "sbx", name, "PodReady", "sandbar.dev/Started")
    with Sandbox.connect(f"default--{name}", **endpoint.sdk_options) as sandbox:
        sandbox.pause()
        time.sleep(5)  # Longer than the probe's patience.
        sandbox.connect()
        assert container()["restartCount"] == 0
        output(sandbox, "pkill -f 'python3 -m [h]ttp.server 8000$'", user="root")
        wait_until(lambda: container()["restartCount"] == 1, "the kubelet to kill it", 60)
