# The test cluster's values: six pods must fit on two cores, and be seen ready soon.
resources: {requests: {cpu: 100m, memory: 32Mi}}
readinessProbe: {periodSeconds: 1, timeoutSeconds: 10}
livenessProbe: {timeoutSeconds: 30}
mounter: {enabled: true, secrets: [volume-password]}
networkPolicies: {enabled: true}  # They are written, though this cluster enforces none.
store:
  s3: {bucket: sandbar, endpoint: "https://10.213.0.1:9000", existingSecret: sandbar-bucket, caKey: ca.crt}
