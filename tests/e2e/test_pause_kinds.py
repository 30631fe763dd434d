"""Pauses and checkpoints through the three Kubernetes dialects, with real pods."""

from e2b import Sandbox

import agentsandbox as asb
from harness import REPO, output, wait_until
from task_support import applied, box, pod_of, results

EXAMPLE = REPO / "examples/state"


def test_the_example_hibernates_and_is_cloned(endpoint, create):
    workbench = (EXAMPLE / "workbench.yaml").read_text()
    endpoint.apply(workbench)
    try:
        asb.wait_for_reason(endpoint, "sbx", "workbench", "PodReady", "sandbar.dev/Started")
        sandbox = Sandbox.connect("default--workbench")
        sandbox.files.write("note", "prepared")
        endpoint.apply(workbench + "  paused: true\n")
        asb.wait_for_reason(endpoint, "sbx", "workbench", "SnapshotPauseSucceed", "SandboxPaused")
        assert endpoint.get("pod", "workbench") is None

        endpoint.cli("apply", "-f", EXAMPLE / "clones.yaml")
        endpoint.apply(workbench + "  paused: false\n")
        wait_until(
            lambda: endpoint.status("sbs", "prepared").get("availableReplicas"), "a copy", 90
        )
        asb.wait_for_reason(endpoint, "sbx", "workbench", "ResumePod", "SandboxResumed")
        assert [output(one, "cat note") for one in (sandbox, create("prepared"))] == [
            "prepared"
        ] * 2
    finally:
        endpoint.cli("delete", "-f", EXAMPLE, check=False)


def test_a_batch_pauses_and_its_snapshot_is_an_image(endpoint, name):
    def spec(image_fields, script, **more):
        task = {"spec": {"process": {"command": ["sh", "-c", script]}}}
        main = box("main", command=["sleep", "86400"], **image_fields)
        return {"template": pod_of(main), "taskTemplate": task} | more

    def reaches(kind, phase):
        wait_until(lambda: endpoint.status(kind, name).get("phase") == phase, phase, 90)

    first = spec({}, "echo kept > /note")
    with applied(endpoint, "BatchSandbox", name, **first):
        results(endpoint, name)
        for pause, phase in [(True, "Paused"), (False, "Succeed")]:
            head = {"apiVersion": "sandbox.opensandbox.io/v1alpha1", "kind": "BatchSandbox"}
            endpoint.apply(head | {"metadata": {"name": name}, "spec": first | {"pause": pause}})
            reaches("bsbx", phase)
        with applied(endpoint, "SandboxSnapshot", name, sandboxName=name):
            reaches("sbxsnap", "Succeed")
            image = endpoint.status("sbxsnap", name)["containers"][0]["imageUri"]
            with applied(
                endpoint, "BatchSandbox", f"{name}-b", **spec({"image": image}, "cat /note")
            ):
                assert results(endpoint, f"{name}-b")[0]["stdout"] == "kept\n"
