# Moves the claimed sandboxes of the set `web` to another image, two at a time, with their work.
# They must have a volume at /mnt/shared: see docs/volumes.md.
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxUpdateOps
metadata:
  name: next-image
spec:
  selector:
    matchLabels:
      agents.kruise.io/sandbox-template: web
  updateStrategy:
    maxUnavailable: 2
  patch:
    spec:
      containers:
        - name: sandbox
          image: example/web:v2
  lifecycle:
    preUpgrade:
      exec:
        command: [sh, -c, 'tar -cf "/mnt/shared/$(hostname).tar" -C /home/user .']
      timeoutSeconds: 120
    postUpgrade:
      exec:
        command: [sh, -c, 'tar -xf "/mnt/shared/$(hostname).tar" -C /home/user']
      timeoutSeconds: 120
