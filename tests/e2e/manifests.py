"""Builds the objects that tests apply."""

from harness import BASE_IMAGE, BUSYBOX_IMAGE, KRUISE


def kruise(kind, name, **spec):
    return {"apiVersion": KRUISE, "kind": kind, "metadata": {"name": name}, "spec": spec}


def pod_template(**container):
    main = {"name": "main", "image": BASE_IMAGE, "imagePullPolicy": "IfNotPresent"}
    main |= {"command": ["sleep", "infinity"]} | container
    return {"spec": {"containers": [main], "terminationGracePeriodSeconds": 0}}


def tiny_pod_template(**container):
    return pod_template(**{"image": BUSYBOX_IMAGE, "command": ["sleep", "86400"]} | container)
