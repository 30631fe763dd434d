"""Builds the objects that tests apply."""

from harness import BASE_IMAGE, KRUISE


def kruise(kind, name, **spec):
    return {"apiVersion": KRUISE, "kind": kind, "metadata": {"name": name}, "spec": spec}


def pod_template(**container):
    main = {"name": "main", "image": BASE_IMAGE, "command": ["sleep", "infinity"]} | container
    return {"spec": {"containers": [main], "terminationGracePeriodSeconds": 0}}
