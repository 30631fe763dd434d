{{- $role := dict "root" . "component" "controller" "name" (printf "%s-webhook" (include "sandbar.name" .)) }}
{{- $both := list "CREATE" "UPDATE" }}

{{/* Takes the role, a path, a failure policy, a resource and operations.
The controller writes the caBundle. It is left out here, so an upgrade leaves it alone. */}}
{{- define "sandbar.webhook" }}
  - name: {{ .path }}.sandbar.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ .policy }}
    timeoutSeconds: 5
    clientConfig:
      service:
        name: {{ .role.name | quote }}
        namespace: {{ include "sandbar.namespace" .role.root | quote }}
        path: /{{ .service | default .path }}
    rules:
      - apiGroups: [{{ hasPrefix "pods" .resource | ternary "" "agents.kruise.io" | quote }}]
        apiVersions: [{{ hasPrefix "pods" .resource | ternary "v1" "v1alpha1" }}]
        resources: [{{ .resource }}]
        operations: {{ toJson .operations }}
        scope: Namespaced
{{- end }}
---
apiVersion: v1
kind: Service
{{ include "sandbar.metadata" $role }}
spec:
  selector: {{- include "sandbar.selector" $role | nindent 4 }}
  ports: [{name: webhook, port: 443, targetPort: webhook}]
{{- if has "kruise" .Values.dialects }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "sandbar.clusterMetadata" $role }}
webhooks:
  {{- template "sandbar.webhook" dict "role" $role "path" "default-sandboxset" "policy" "Fail" "resource" "sandboxsets" "operations" $both }}
  {{- template "sandbar.webhook" dict "role" $role "path" "default-sandboxtemplate" "policy" "Fail" "resource" "sandboxtemplates" "operations" $both }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "sandbar.clusterMetadata" $role }}
webhooks:
  {{- template "sandbar.webhook" dict "role" $role "path" "validate-sandboxset" "policy" "Fail" "resource" "sandboxsets" "operations" $both }}
  {{- template "sandbar.webhook" dict "role" $role "path" "validate-sandboxtemplate" "policy" "Ignore" "resource" "sandboxtemplates" "operations" $both }}
  {{- template "sandbar.webhook" dict "role" $role "path" "validate-sandboxclaim" "policy" "Fail" "resource" "sandboxclaims" "operations" $both }}
  {{- template "sandbar.webhook" dict "role" $role "path" "validate-sandboxupdateops" "policy" "Fail" "resource" "sandboxupdateops" "operations" $both }}
  {{- template "sandbar.webhook" dict "role" $role "path" "validate-checkpoint" "policy" "Fail" "resource" "checkpoints" "operations" (list "CREATE") }}
  {{- template "sandbar.webhook" dict "role" $role "path" "validate-sandbox" "policy" "Ignore" "resource" "sandboxes" "operations" $both }}
    # Sandbar's own writes, such as a claim, wait for no webhook.
    matchConditions:
      - name: not-sandbar
        expression: "!request.userInfo.username.startsWith('system:serviceaccount:{{ include "sandbar.namespace" . }}:')"
  {{- template "sandbar.webhook" dict "role" $role "path" "validate-pod-delete" "policy" "Ignore" "resource" "pods" "operations" (list "DELETE") }}
    objectSelector: {matchLabels: {agents.kruise.io/created-by: sandbox}}
    matchConditions:
      - name: not-the-controller
        expression: "request.userInfo.username != 'system:serviceaccount:{{ include "sandbar.namespace" . }}:{{ include "sandbar.account" . }}'"
  {{- /* An Eviction does not have its pod's labels, so no selector can narrow this one. */}}
  {{- template "sandbar.webhook" dict "role" $role "path" "validate-pod-eviction" "service" "validate-pod-delete" "policy" "Ignore" "resource" "pods/eviction" "operations" (list "CREATE") }}
{{- end }}
