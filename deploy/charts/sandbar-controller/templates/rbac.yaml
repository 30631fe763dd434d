{{- $name := include "sandbar.name" . }}
{{- $role := dict "root" . "component" "controller" "name" $name "account" (include "sandbar.account" .) }}
{{- include "sandbar.identity" $role }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "sandbar.clusterMetadata" $role }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}-webhook]
    verbs: [get, list, watch, update]
  {{- if .Values.metrics.secure }}
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}

  {{- if has "kruise" .Values.dialects }}
  - apiGroups: [agents.kruise.io]
    resources: [sandboxes]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [agents.kruise.io]
    resources: [sandboxclaims]
    verbs: [get, list, watch, update, patch, delete]
  - apiGroups: [agents.kruise.io]
    resources: [sandboxtemplates]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [agents.kruise.io]
    resources: [sandboxupdateops]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [agents.kruise.io]
    resources: [sandboxsets]
    verbs: [get, list, watch, update]  # To note a revision, or the members about to go.
  - apiGroups: [agents.kruise.io]
    resources: [checkpoints]
    verbs: [get, list, watch, update, patch, delete]
  - apiGroups: [agents.kruise.io]
    resources: [sandboxes/status, sandboxsets/status, sandboxclaims/status, sandboxupdateops/status, checkpoints/status]
    verbs: [update, patch]
  - apiGroups: [agents.kruise.io]
    resources: [sandboxes/finalizers, sandboxsets/finalizers, sandboxclaims/finalizers, checkpoints/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [update, patch]
  {{- if .Values.networkPolicies.enabled }}
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, update, delete]
  {{- end }}
  {{- end }}

  {{- if has "opensandbox" .Values.dialects }}
  - apiGroups: [sandbox.opensandbox.io]
    resources: [batchsandboxes]
    verbs: [get, list, watch, update, patch, delete]
  - apiGroups: [sandbox.opensandbox.io]
    resources: [pools, sandboxsnapshots]
    verbs: [get, list, watch, update, patch]
  - apiGroups: [sandbox.opensandbox.io]
    resources: [batchsandboxes/status, pools/status, sandboxsnapshots/status]
    verbs: [update, patch]
  - apiGroups: [sandbox.opensandbox.io]
    resources: [batchsandboxes/finalizers, pools/finalizers]
    verbs: [update]
  # To restart a pooled pod's containers between owners.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  {{- end }}

  {{- if has "agentsandbox" .Values.dialects }}
  - apiGroups: [agents.x-k8s.io]
    resources: [sandboxes]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [agents.x-k8s.io]
    resources: [sandboxes/status, sandboxes/finalizers]
    verbs: [update, patch]
  - apiGroups: [extensions.agents.x-k8s.io]
    resources: [sandboxtemplates, sandboxwarmpools, sandboxclaims]
    verbs: [get, list, watch, update, patch, delete]
  - apiGroups: [extensions.agents.x-k8s.io]
    resources: [sandboxwarmpools/status, sandboxclaims/status]
    verbs: [update, patch]
  - apiGroups: [extensions.agents.x-k8s.io]
    resources: [sandboxtemplates/finalizers, sandboxwarmpools/finalizers, sandboxclaims/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [services, persistentvolumeclaims]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - sandboxes.agents.x-k8s.io
      - sandboxclaims.extensions.agents.x-k8s.io
      - sandboxtemplates.extensions.agents.x-k8s.io
      - sandboxwarmpools.extensions.agents.x-k8s.io
    verbs: [get, list, watch, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "sandbar.metadata" $role }}
rules:
  # RBAC cannot limit a create to a name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [sandbar-vault]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-webhook-cert]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [sandbox-injection-config, pool-assign-profiles]
    verbs: [get, list, watch]
{{- end }}
