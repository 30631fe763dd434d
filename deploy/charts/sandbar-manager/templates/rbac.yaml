{{- $name := include "sandbar.name" . }}
{{- $manager := dict "root" . "component" "manager" "name" $name "account" (include "sandbar.account" .) }}
{{- $gateway := dict "root" . "component" "gateway" "name" (printf "%s-gateway" $name) "account" (include "sandbar.gatewayAccount" .) }}
{{- range $role := list $manager $gateway }}
{{- $api := eq $role.component "manager" }}
{{- include "sandbar.identity" $role }}
{{- if $.Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "sandbar.clusterMetadata" $role }}
rules:
  {{- if has "kruise" $.Values.dialects }}
  - apiGroups: [agents.kruise.io]
    resources: [sandboxes]
    verbs: [get, list, watch, patch{{ if $api }}, create, update, delete{{ end }}]  # A gateway wakes one by a patch.
  {{- if $api }}
  - apiGroups: [agents.kruise.io]
    resources: [checkpoints]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [agents.kruise.io]
    resources: [sandboxsets, sandboxtemplates]
    verbs: [get, list, watch]
  # For builds and snapshots.
  - apiGroups: [agents.kruise.io]
    resources: [sandboxtemplates]
    verbs: [create, update, patch, delete]
  # For a build's registry login, and the digest of its image.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get]
  {{- if $.Values.networkPolicies.enabled }}
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
  {{- end }}
  # For E2B's volumes.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, create, patch, delete]
  # For teams' pools of public templates.
  - apiGroups: [agents.kruise.io]
    resources: [sandboxsets]
    verbs: [create, patch, delete]
  {{- end }}
  {{- end }}
  {{- if has "opensandbox" $.Values.dialects }}
  - apiGroups: [sandbox.opensandbox.io]
    resources: [batchsandboxes]
    verbs: [get, list, watch]
  {{- if $api }}
  # For `sandbar batch run`.
  - apiGroups: [sandbox.opensandbox.io]
    resources: [batchsandboxes]
    verbs: [create, delete]
  - apiGroups: [sandbox.opensandbox.io]
    resources: [pools]
    verbs: [get]
  {{- end }}
  {{- end }}
  {{- if has "agentsandbox" $.Values.dialects }}
  - apiGroups: [agents.x-k8s.io]
    resources: [sandboxes]
    verbs: [get, list, watch, patch]
  {{- end }}
  {{- if and $api $.Values.dashboard.enabled }}
  # For the dashboard.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  {{- if has "kruise" $.Values.dialects }}
  - apiGroups: [agents.kruise.io]
    resources: [sandboxupdateops]
    verbs: [list, watch]
  {{- end }}
  {{- if has "opensandbox" $.Values.dialects }}
  - apiGroups: [sandbox.opensandbox.io]
    resources: [pools]
    verbs: [list, watch]
  {{- end }}
  {{- if has "agentsandbox" $.Values.dialects }}
  - apiGroups: [extensions.agents.x-k8s.io]
    resources: [sandboxwarmpools]
    verbs: [list, watch]
  {{- end }}
  {{- end }}
  {{- if $api }}
  # A team must have one.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  {{- end }}
  {{- if without $.Values.dialects "kruise" }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "sandbar.metadata" $role }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [sandbar-vault]
    verbs: [get]
  # Reservations against keys' quotas. A gateway makes one when it wakes a sandbox.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update{{ if $api }}, delete{{ end }}]
  {{- if $api }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [sandbar-api-keys, e2b-key-store]
    verbs: [get, update, patch]
  # For the records of builds, and the recipes of sidecars.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
  # To find the node's mounter.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- end }}
{{- end }}
{{- end }}
