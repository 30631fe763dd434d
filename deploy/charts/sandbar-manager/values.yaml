e2b:
  domain: your.domain.com
  enableAuth: true
  adminApiKey: ""  # Required, unless existingSecret names a Secret with the key adminApiKey.
  existingSecret: ""
  maxTimeout: 2592000
  teamPoolSize: 2  # Sandboxes of a pooled public template kept warm for each team that uses it.

# The claims behind E2B's volumes. Mounting one needs the controller chart's mounter.
volumes:
  storageClass: ""  # Empty for the cluster's default.
  size: 10Gi
  accessMode: ReadWriteMany

ingress:
  enabled: true
  className: ""  # Required if enabled.
  annotations: {}
  certSecretName: sandbox-manager-tls
  dataplaneService: sandbox-gateway

# The manager.
replicaCount: 2
controller:
  repository: sandbar
  tag: ""  # Empty for the chart's version.
  pullPolicy: IfNotPresent
  logLevel: 5  # Up to 5 is info, and more is debug. A level's name will do too.
  infra: sandbox-cr
  hostNetwork: false
  maxClaimWorkers: 100
  maxCreateQPS: 200
  extProcMaxConcurrency: 3000  # Requests for sandboxes that one manager carries at a time.
  resources: {cpu: 2, memory: 4Gi}  # Limits, and also requests unless `requests` is among them.
  extraArgs: []
service: {type: ClusterIP, port: 7788}

gateway:
  replicaCount: 2
  image: {repository: "", tag: "", pullPolicy: IfNotPresent}  # Empty for the manager's.
  resources: {cpu: 2, memory: 4Gi}
  extraArgs: []
  livenessProbe: {initialDelaySeconds: 10, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 3}
  readinessProbe: {initialDelaySeconds: 5, periodSeconds: 5, timeoutSeconds: 3, failureThreshold: 3}
  # There is no Envoy. These set the gateway's own flags.
  envoy:
    listener: {address: 0.0.0.0, port: 10000}
    logLevel: warn
    circuitBreakers:
      enabled: true
      thresholds:
        - priority: DEFAULT
          maxConnections: 32768
          maxPendingRequests: 32768
          maxRequests: 65536
          maxRetries: 5
  service: {type: ClusterIP, port: 7788, targetPort: 10000}
  podAntiAffinity: {type: soft, weight: 100, topologyKey: kubernetes.io/hostname}
  initContainer:
    enabled: false
    image: {repository: busybox, tag: 1.36.1}
    command: [sysctl, -w, net.core.somaxconn=65535]
    securityContext: {privileged: true, runAsUser: 0}

# With a Secret of type kubernetes.io/tls, both Services also take HTTPS on port 443.
tls: {secretName: "", port: 10443}

# agent-sandbox's router, at the Service sandbox-router-svc. The Ingress does not lead there.
router:
  enabled: true
  port: 8088
  authTokenSecret: ""  # A Secret with the key auth-token. Without one it asks for no token.

metrics: {port: 9090}
# At /ui on the manager.
dashboard: {enabled: true}
# Who made, reached and removed what, as lines of JSON in the managers' and gateways' logs.
auditLog: {enabled: false}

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
podSecurityContext: {fsGroup: 2000, seccompProfile: {type: RuntimeDefault}}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}
  readOnlyRootFilesystem: true
  runAsNonRoot: true
  runAsUser: 65532
