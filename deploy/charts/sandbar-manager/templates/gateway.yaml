{{- $role := dict "root" . "component" "gateway" "name" "sandbox-gateway" }}
{{- $gateway := .Values.gateway }}
{{- $envoy := $gateway.envoy }}
{{- $router := include "sandbar.servesRouter" . }}
{{- if ne (int $gateway.service.targetPort) (int $envoy.listener.port) }}
{{- fail "gateway.service.targetPort must equal gateway.envoy.listener.port" }}
{{- end }}
apiVersion: v1
kind: Service
{{ include "sandbar.metadata" $role }}
spec:
  type: {{ $gateway.service.type }}
  selector: {{- include "sandbar.selector" $role | nindent 4 }}
  ports:
    - {name: http, port: {{ $gateway.service.port }}, targetPort: http}
    {{- include "sandbar.httpsPort" . }}
{{- if $router }}
---
apiVersion: v1
kind: Service
{{ include "sandbar.metadata" (merge (dict "name" "sandbox-router-svc") $role) }}
spec:
  selector: {{- include "sandbar.selector" $role | nindent 4 }}
  ports: [{name: http, port: 8080, targetPort: router}]
{{- end }}
---
{{ include "sandbar.deployment" (merge (dict "account" (include "sandbar.gatewayAccount" .) "replicas" $gateway.replicaCount "spread" $gateway.podAntiAffinity "affinity" (omit .Values.affinity "podAntiAffinity")) $role) }}
      {{- if $gateway.initContainer.enabled }}
      initContainers:
        - name: init
          image: {{ include "sandbar.image" (dict "root" . "image" $gateway.initContainer.image) | quote }}
          command: {{ toJson $gateway.initContainer.command }}
          securityContext: {{ toJson $gateway.initContainer.securityContext }}
      {{- end }}
      containers:
        - name: gateway
          image: {{ include "sandbar.image" (dict "root" . "image" (merge dict $gateway.image .Values.controller)) | quote }}
          imagePullPolicy: {{ $gateway.image.pullPolicy }}
          args:
            - gateway
            {{- include "sandbar.frontArgs" . | nindent 12 }}
            - --log-level={{ include "sandbar.logLevel" $envoy.logLevel }}
            - --bind-address={{ $envoy.listener.address }}
            - --port={{ $envoy.listener.port }}
            {{- $thresholds := first $envoy.circuitBreakers.thresholds }}
            {{- range $name := list "maxConnections" "maxPendingRequests" "maxRequests" "maxRetries" }}
            {{- if not $envoy.circuitBreakers.enabled }}
            - --{{ kebabcase $name }}=1000000000
            {{- else if hasKey $thresholds $name }}
            - --{{ kebabcase $name }}={{ get $thresholds $name | int64 }}
            {{- end }}
            {{- end }}
            {{- if $router }}
            - --router-listen=0.0.0.0:{{ .Values.router.port }}
            {{- end }}
            {{- range $gateway.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- include "sandbar.env" . | nindent 12 }}
            {{- with and $router .Values.router.authTokenSecret }}
            - name: ROUTER_AUTH_TOKEN
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: auth-token}}
            {{- end }}
          {{- include "sandbar.probes" $gateway | nindent 10 }}
          resources: {{ include "sandbar.resources" $gateway.resources }}
          ports:
            - {name: http, containerPort: {{ $envoy.listener.port }}}
            {{- if $router }}
            - {name: router, containerPort: {{ .Values.router.port }}}
            {{- end }}
            {{- include "sandbar.frontEnd" . }}
