{{/* A dialect's lease may be in another namespace, where the controller that it replaces has it. */}}
{{- $name := include "sandbar.name" . }}
{{- $leases := dict "kruise" "f57b9a68.kruise.io" "opensandbox" "2fa1c467.opensandbox.io" "agentsandbox" "a3317529.agent-sandbox.x-k8s.io" }}
{{- range $dialect := ternary .Values.dialects list .Values.rbac.create }}
{{- $role := dict "root" $ "component" "controller" "name" (printf "%s-%s-lease" $name $dialect) }}
{{- $namespace := get $.Values.leaseNamespaces $dialect | default (include "sandbar.namespace" $) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "sandbar.clusterMetadata" $role }}
  namespace: {{ quote $namespace }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ get $leases $dialect | quote }}]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "sandbar.clusterMetadata" $role }}
  namespace: {{ quote $namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $role.name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "sandbar.account" $ | quote }}
    namespace: {{ include "sandbar.namespace" $ | quote }}
{{- end }}
