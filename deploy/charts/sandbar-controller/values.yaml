replicaCount: 2
# Sandboxes get their agent from this image too.
image:
  repository: sandbar
  tag: ""  # Empty for the chart's version.
  pullPolicy: IfNotPresent
resources:
  limits: {cpu: 2, memory: 4Gi}
  requests: {cpu: 2, memory: 4Gi}
logLevel: info
extraArgs: []

webhook: {port: 9443}
metrics:
  port: 8443
  secure: false  # HTTPS, for callers that RBAC allows to get /metrics.
crds: {install: true}
# Where a dialect's lease is, if not in this namespace: {agentsandbox: agent-sandbox-system}.
leaseNamespaces: {}
# The domains of the labels that an agent-sandbox claim may put on its pod. Empty for the default.
allowedLabelDomains: []
# For sandboxes that have egress rules: private ranges to open, and any ranges to close.
egress: {allow: [], deny: []}
pause:
  # What a pause that names no level keeps. A frozen pod still holds its CPU and memory requests;
  # `filesystem` gives the pod up, and needs a checkpoint store.
  level: freeze
# A privileged pod on each node, which mounts volumes into running sandboxes.
mounter:
  enabled: false
  kubeletDir: /var/lib/kubelet
  secrets: []  # The Secrets of this namespace that PersistentVolumes refer to.
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  resources: {requests: {cpu: 10m, memory: 32Mi}}

# Where checkpoints and builds' files are kept: on a volume or in a bucket. Without either, sandboxes
# can be frozen but not saved. Give both charts the same.
store:
  volume:
    claimName: ""
    accessMode: ReadWriteMany  # With ReadWriteOnce, all controllers and managers share one node.
    # For the controller's chart to make the claim.
    create: false
    size: 100Gi
    storageClassName: ""
  s3:
    bucket: ""
    prefix: sandbar
    region: us-east-1
    endpoint: ""  # Empty for Amazon's.
    pathStyle: false
    existingSecret: ""  # With the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
    caKey: ""  # A key of that Secret with the authorities of the endpoint's certificate.
  maxCheckpointSize: 20Gi

# The API groups that are served. Give both charts the same.
dialects: [kruise, opensandbox, agentsandbox]
clusterDomain: cluster.local
# Serves sandboxes' egress rules, if the cluster enforces NetworkPolicies. Give both charts the same.
networkPolicies: {enabled: false}
logFormat: json
healthProbe: {port: 8081}
namespace:
  name: ""  # Empty for the release's. Both charts belong in one.

rbac: {create: true}
serviceAccount: {create: true, automount: true, annotations: {}, name: ""}
podDisruptionBudget: {enabled: true, maxUnavailable: 1}
livenessProbe: {periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 3}
readinessProbe: {periodSeconds: 2, timeoutSeconds: 3, failureThreshold: 3}

nameOverride: ""
fullnameOverride: ""
imagePullSecrets: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
affinity: {}  # Unless it has a podAntiAffinity, replicas prefer different nodes.
podSecurityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
  readOnlyRootFilesystem: true
