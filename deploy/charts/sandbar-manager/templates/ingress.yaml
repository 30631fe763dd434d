{{- if .Values.ingress.enabled }}
{{- $name := include "sandbar.name" . }}
{{- $ingress := .Values.ingress }}
{{- $domain := .Values.e2b.domain | required "the Ingress needs e2b.domain" }}
{{- $api := dict "service" (dict "name" $name "port" (dict "name" "http")) | toJson }}
{{- $port := eq $ingress.dataplaneService $name | ternary .Values.service.port .Values.gateway.service.port }}
{{- $traffic := dict "service" (dict "name" $ingress.dataplaneService "port" (dict "number" $port)) | toJson }}
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "sandbar.metadata" (dict "root" . "component" "manager" "name" $name) }}
  {{- with $ingress.annotations }}
  annotations:
    {{- range $key, $value := . }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
  {{- end }}
spec:
  ingressClassName: {{ $ingress.className | required "ingress.className is required, or ingress.enabled=false" | quote }}
  {{- with $ingress.certSecretName }}
  tls:
    - secretName: {{ quote . }}
      hosts: [{{ quote $domain }}, "api.{{ $domain }}", "*.{{ $domain }}"]
  {{- end }}
  rules:
    - host: api.{{ $domain }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {{ $api }}}
    - host: "*.{{ $domain }}"
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {{ $traffic }}}
    - host: {{ quote $domain }}
      http:
        paths:
          - {path: /kruise/api, pathType: Prefix, backend: {{ $api }}}
          - {path: /, pathType: Prefix, backend: {{ $traffic }}}
{{- end }}
