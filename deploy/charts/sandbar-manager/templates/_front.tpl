{{/* What the manager and the gateway share. */}}

{{- define "sandbar.gatewayAccount" -}}
{{- include "sandbar.account" . }}-gateway
{{- end }}

{{- define "sandbar.servesRouter" -}}
{{- if and .Values.router.enabled (has "agentsandbox" .Values.dialects) }}true{{ end -}}
{{- end }}

{{/* Takes klog's verbosity, or the name of a level of Envoy's. */}}
{{- define "sandbar.logLevel" -}}
{{- if kindIs "string" . -}}
{{- get (dict "trace" "debug" "warning" "warn" "critical" "error" "off" "error") . | default . -}}
{{- else -}}
{{- gt (int .) 5 | ternary "debug" "info" -}}
{{- end -}}
{{- end }}

{{- define "sandbar.resources" -}}
{{- $limits := pick . "cpu" "memory" -}}
{{- dict "limits" $limits "requests" (merge dict (.requests | default dict) $limits) | toJson -}}
{{- end }}

{{- define "sandbar.frontArgs" -}}
{{ include "sandbar.args" . }}
{{- if .Values.auditLog.enabled }}
- --audit-log=-
{{- end }}
{{- if .Values.tls.secretName }}
- --tls-port={{ .Values.tls.port }}
- --tls-cert-file=/tls/tls.crt
- --tls-key-file=/tls/tls.key
{{- end }}
{{- end }}

{{/* The rest of the container, from its last ports, and of the pod. Takes the context, with
`store` beside its Values if the role uses the store. */}}
{{- define "sandbar.frontEnd" }}
            {{- include "sandbar.ports" . | nindent 12 }}
            {{- if .Values.tls.secretName }}
            - {name: https, containerPort: {{ .Values.tls.port }}}
            {{- end }}
          securityContext: {{ toJson .Values.securityContext }}
          {{- $mounts := list }}
          {{- $volumes := list }}
          {{- if and .store (include "sandbar.storeVolume" .) }}
          {{- $mounts = include "sandbar.storeMount" . | fromYamlArray }}
          {{- $volumes = include "sandbar.storeVolume" . | fromYamlArray }}
          {{- end }}
          {{- with .Values.tls.secretName }}
          {{- $mounts = append $mounts (dict "name" "tls" "mountPath" "/tls" "readOnly" true) }}
          {{- $volumes = append $volumes (dict "name" "tls" "secret" (dict "secretName" .)) }}
          {{- end }}
          {{- if $volumes }}
          volumeMounts: {{ toJson $mounts }}
      volumes: {{ toJson $volumes }}
          {{- end }}
{{- end }}

{{- define "sandbar.httpsPort" }}
    {{- if .Values.tls.secretName }}
    - {name: https, port: 443, targetPort: https}
    {{- end }}
{{- end }}
