# The test cluster's values: six pods must fit on two cores, and be seen ready soon.
e2b: {domain: sandbar.test}
ingress: {className: none}
controller:
  resources: &resources {requests: {cpu: 100m, memory: 32Mi}}
readinessProbe: &readiness {initialDelaySeconds: 0, periodSeconds: 1, timeoutSeconds: 10}
livenessProbe: &liveness {timeoutSeconds: 30}
gateway: {resources: *resources, readinessProbe: *readiness, livenessProbe: *liveness}
networkPolicies: {enabled: true}  # They are written, though this cluster enforces none.
store:
  s3: {bucket: sandbar, endpoint: "https://10.213.0.1:9000", existingSecret: sandbar-bucket, caKey: ca.crt}
