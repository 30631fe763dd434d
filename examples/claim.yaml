# Takes two sandboxes from the pool in pool.yaml.
apiVersion: agents.kruise.io/v1alpha1
kind: SandboxClaim
metadata:
  name: pair
spec:
  templateName: web
  replicas: 2
  labels:
    job: demo
  envVars:
    GREETING: hello
