{{/* What both charts use. deploy/package copies it into each. A "role" is a dict of the chart's
context (root), the component's name and its objects' name. */}}

{{- define "sandbar.name" -}}
{{- $name := .Release.Name -}}
{{- with .Values.nameOverride }}{{ $name = printf "%s-%s" $name . }}{{ end -}}
{{- .Values.fullnameOverride | default $name | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "sandbar.namespace" -}}
{{- .Values.namespace.name | default .Release.Namespace -}}
{{- end }}

{{- define "sandbar.account" -}}
{{- .Values.serviceAccount.name | default (include "sandbar.name" .) -}}
{{- end }}

{{- define "sandbar.selector" -}}
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- define "sandbar.labels" -}}
{{ include "sandbar.selector" . }}
app.kubernetes.io/name: {{ .root.Values.nameOverride | default .root.Chart.Name | quote }}
app.kubernetes.io/part-of: sandbar
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
{{- end }}

{{- define "sandbar.clusterMetadata" -}}
metadata:
  name: {{ .name | quote }}
  labels: {{- include "sandbar.labels" . | nindent 4 }}
{{- end }}

{{- define "sandbar.metadata" -}}
{{ include "sandbar.clusterMetadata" . }}
  namespace: {{ include "sandbar.namespace" .root | quote }}
{{- end }}

{{/* Takes the context, and values with a repository and a tag. */}}
{{- define "sandbar.image" -}}
{{- .image.repository }}:{{ .image.tag | default .root.Chart.AppVersion -}}
{{- end }}

{{/* The flags of every role. */}}
{{- define "sandbar.args" -}}
- --dialects={{ join "," .Values.dialects }}
- --cluster-domain={{ .Values.clusterDomain }}
- --health-probe-bind-address=:{{ .Values.healthProbe.port }}
- --metrics-bind-address=:{{ .Values.metrics.port }}
- --log-format={{ .Values.logFormat }}
- --network-policies={{ .Values.networkPolicies.enabled }}
{{- end }}

{{/* The store of checkpoints and other files, which the controller and the manager share: its
flags, and its part of a container's volumeMounts and of a pod's volumes. */}}
{{- define "sandbar.storeArgs" -}}
{{- $s3 := .Values.store.s3 -}}
- --max-checkpoint-size={{ .Values.store.maxCheckpointSize }}
{{- if and .Values.store.volume.claimName $s3.bucket }}
{{- fail "give store.volume.claimName or store.s3.bucket, not both" }}
{{- else if .Values.store.volume.claimName }}
- --store-dir=/store
{{- else if $s3.bucket }}
{{- $_ := required "store.s3.existingSecret is required with store.s3.bucket" $s3.existingSecret }}
- --s3-bucket={{ $s3.bucket }}
- --s3-prefix={{ $s3.prefix }}
- --s3-region={{ $s3.region }}
- --s3-path-style={{ $s3.pathStyle }}
- --s3-credentials-dir=/store
{{- with $s3.endpoint }}
- --s3-endpoint={{ . }}
{{- end }}
{{- with $s3.caKey }}
- --s3-ca-file=/store/{{ . }}
{{- end }}
{{- else if or $s3.endpoint $s3.existingSecret }}
{{- fail "store.s3.bucket is required with the other values of store.s3" }}
{{- end }}
{{- end }}

{{- define "sandbar.storeMount" -}}
{{- if include "sandbar.storeVolume" . -}}
- {name: store, mountPath: /store}
{{- end -}}
{{- end }}

{{- define "sandbar.storeVolume" -}}
{{- if .Values.store.volume.claimName -}}
- {name: store, persistentVolumeClaim: {claimName: {{ quote .Values.store.volume.claimName }}}}
{{- else if .Values.store.s3.bucket -}}
- {name: store, secret: {secretName: {{ quote .Values.store.s3.existingSecret }}}}
{{- end -}}
{{- end }}

{{- define "sandbar.ports" -}}
- {name: health, containerPort: {{ .Values.healthProbe.port }}}
- {name: metrics, containerPort: {{ .Values.metrics.port }}}
{{- end }}

{{- define "sandbar.env" -}}
- name: POD_NAME
  valueFrom: {fieldRef: {fieldPath: metadata.name}}
- name: POD_NAMESPACE
  valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
{{- end }}

{{/* Takes values with a livenessProbe and a readinessProbe, which may name their own check. */}}
{{- define "sandbar.probes" -}}
{{- $probes := dict -}}
{{- range $name, $path := dict "livenessProbe" "/healthz" "readinessProbe" "/readyz" -}}
  {{- $probe := deepCopy (get $ $name | default dict) -}}
  {{- if not (pick $probe "exec" "grpc" "httpGet" "tcpSocket") -}}
    {{- $_ := set $probe "httpGet" (dict "path" $path "port" "health") -}}
  {{- end -}}
  {{- $_ := set $probes $name $probe -}}
{{- end -}}
{{- toYaml $probes -}}
{{- end }}

{{/* A Deployment down to its pod's containers, after its disruption budget. Takes a role with its
account, replicas, spread (as gateway.podAntiAffinity), affinity and more annotations. */}}
{{- define "sandbar.deployment" -}}
{{- $values := .root.Values -}}
{{- $spread := .spread | default (dict "type" "soft" "weight" 100 "topologyKey" "kubernetes.io/hostname") -}}
{{- $labels := merge (include "sandbar.labels" . | fromYaml) $values.podLabels -}}
{{- $security := deepCopy $values.podSecurityContext -}}
{{- $affinity := deepCopy (.affinity | default dict) -}}
{{- if and $values.store.volume.claimName (ne .component "gateway") -}}
  {{- $security = merge $security (dict "fsGroup" 2000 "fsGroupChangePolicy" "OnRootMismatch") -}}
  {{- if eq $values.store.volume.accessMode "ReadWriteOnce" -}}
    {{- /* Only one node can have the volume. */ -}}
    {{- $users := dict "sandbar.dev/store" "volume" -}}
    {{- $labels = merge $labels $users -}}
    {{- $beside := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" $users) -}}
    {{- $affinity = merge $affinity (dict "podAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" (list $beside))) -}}
  {{- end -}}
{{- end -}}
{{- if $values.podDisruptionBudget.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "sandbar.metadata" . }}
spec:
  maxUnavailable: {{ $values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "sandbar.selector" . | nindent 6 }}
---
{{ end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "sandbar.metadata" . }}
spec:
  replicas: {{ .replicas }}
  {{- if or (eq $spread.type "hard") .hostNetwork }}
  # A further pod might find no node.
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  {{- end }}
  selector:
    matchLabels: {{- include "sandbar.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- toYaml $labels | nindent 8 }}
      {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString $values.metrics.port) }}
      {{- if $values.metrics.secure }}{{ $_ := set $scrape "prometheus.io/scheme" "https" }}{{ end }}
      annotations: {{- merge dict (.annotations | default dict) $values.podAnnotations $scrape | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ .account | quote }}
      enableServiceLinks: false
      securityContext: {{ toJson $security }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if .hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- $term := dict "topologyKey" $spread.topologyKey "labelSelector" (dict "matchLabels" (include "sandbar.selector" . | fromYaml)) }}
      {{- $apart := dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" $spread.weight "podAffinityTerm" $term)) }}
      {{- if eq $spread.type "hard" }}
      {{- $apart = dict "requiredDuringSchedulingIgnoredDuringExecution" (list $term) }}
      {{- end }}
      {{- if not (hasKey $affinity "podAntiAffinity") }}{{ $_ := set $affinity "podAntiAffinity" $apart }}{{ end }}
      affinity: {{- toYaml $affinity | nindent 8 }}
{{- end }}

{{/* A role's account, and its bindings to the ClusterRole and the Role of its name. */}}
{{- define "sandbar.identity" -}}
{{- $values := .root.Values -}}
{{- if $values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "sandbar.metadata" (merge (dict "name" .account) .) }}
  {{- with $values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
automountServiceAccountToken: {{ $values.serviceAccount.automount }}
{{- end }}
{{- if $values.rbac.create }}
{{- range $kind, $metadata := dict "ClusterRole" "sandbar.clusterMetadata" "Role" "sandbar.metadata" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include $metadata $ }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $.name | quote }}}
subjects:
  - kind: ServiceAccount
    name: {{ $.account | quote }}
    namespace: {{ include "sandbar.namespace" $.root | quote }}
{{- end }}
{{- end }}
{{- end }}
