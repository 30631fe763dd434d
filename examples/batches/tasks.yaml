# Three pods of the pool "workers", each with a task of its own. The last one fails.
apiVersion: sandbox.opensandbox.io/v1alpha1
kind: BatchSandbox
metadata:
  name: primes
spec:
  replicas: 3
  poolRef: workers
  taskTemplate:
    spec:
      timeoutSeconds: 60
      process:
        command: [sh, -c, 'test "$(factor "$N")" = "$N: $N"']
        env: [{name: "N", value: "2"}]
  shardTaskPatches:
    - {}
    - spec: {process: {env: [{name: "N", value: "8191"}]}}
    - spec: {process: {env: [{name: "N", value: "2047"}]}}
