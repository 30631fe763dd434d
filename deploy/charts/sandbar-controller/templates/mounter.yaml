{{- if .Values.mounter.enabled }}
{{- $name := printf "%s-mounter" (include "sandbar.name" .) }}
{{- $role := dict "root" . "component" "mounter" "name" $name "account" (printf "%s-mounter" (include "sandbar.account" .)) }}
{{- include "sandbar.identity" $role }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "sandbar.clusterMetadata" $role }}
rules:
  - apiGroups: [""]
    resources: [pods, nodes, persistentvolumes, persistentvolumeclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "sandbar.metadata" $role }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ prepend .Values.mounter.secrets "sandbar-vault" | toJson }}
    verbs: [get]
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
{{ include "sandbar.metadata" $role }}
spec:
  selector:
    matchLabels: {{- include "sandbar.selector" $role | nindent 6 }}
  template:
    metadata:
      labels: {{- include "sandbar.labels" $role | nindent 8 }}
    spec:
      serviceAccountName: {{ $role.account | quote }}
      enableServiceLinks: false
      hostPID: true
      nodeSelector: {{ toJson .Values.mounter.nodeSelector }}
      tolerations: {{ toJson .Values.mounter.tolerations }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: mounter
          image: {{ include "sandbar.image" (dict "root" . "image" .Values.image) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - mounter
            {{- include "sandbar.args" . | nindent 12 }}
            - --log-level={{ .Values.logLevel }}
            - {{ printf "--kubelet-dir=%s" .Values.mounter.kubeletDir | quote }}
          env: {{- include "sandbar.env" . | nindent 12 }}
          ports:
            {{- include "sandbar.ports" . | nindent 12 }}
            - {name: mounts, containerPort: 7790}
          {{- include "sandbar.probes" .Values | nindent 10 }}
          resources: {{ toJson .Values.mounter.resources }}
          securityContext: {privileged: true, runAsUser: 0, runAsGroup: 0, readOnlyRootFilesystem: true}
          volumeMounts:
            - {name: kubelet, mountPath: {{ quote .Values.mounter.kubeletDir }}, mountPropagation: HostToContainer}
      volumes:
        - {name: kubelet, hostPath: {path: {{ quote .Values.mounter.kubeletDir }}, type: Directory}}
{{- end }}
