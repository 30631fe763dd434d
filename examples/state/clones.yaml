# Saves the workbench as it is now, and keeps two copies warm: Sandbox.create("prepared") takes one.
apiVersion: agents.kruise.io/v1alpha1
kind: Checkpoint
metadata:
  name: prepared
spec:
  sandboxName: workbench
  ttlAfterFinished: 7d
---
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxSet
metadata:
  name: prepared
spec:
  replicas: 2
  templateRef: {name: prepared}
