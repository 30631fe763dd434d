{{- $name := include "sandbar.name" . }}
{{- $role := dict "root" . "component" "manager" "name" $name }}
{{- $manager := .Values.controller }}
{{- $e2b := .Values.e2b }}
{{- $annotations := dict }}
{{- if and $e2b.adminApiKey $e2b.existingSecret }}
{{- fail "give e2b.adminApiKey or e2b.existingSecret, not both" }}
{{- else if $e2b.adminApiKey }}
{{- $_ := set $annotations "sandbar.dev/key-checksum" (printf "%s/%v" $name $e2b.adminApiKey | sha256sum | trunc 8) }}
apiVersion: v1
kind: Secret
{{ include "sandbar.metadata" $role }}
data:
  adminApiKey: {{ toString $e2b.adminApiKey | b64enc | quote }}
{{- else if and $e2b.enableAuth (not $e2b.existingSecret) }}
{{- fail "e2b.adminApiKey is required, or e2b.existingSecret" }}
{{- end }}
---
apiVersion: v1
kind: Service
{{ include "sandbar.metadata" $role }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "sandbar.selector" $role | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
    {{- if ne (int .Values.service.port) 8080 }}
    - {name: manager, port: 8080, targetPort: http}
    {{- end }}
    {{- include "sandbar.httpsPort" . }}
---
{{ include "sandbar.deployment" (merge (dict "account" (include "sandbar.account" .) "replicas" .Values.replicaCount "affinity" .Values.affinity "hostNetwork" $manager.hostNetwork "annotations" $annotations) $role) }}
      containers:
        - name: manager
          image: {{ include "sandbar.image" (dict "root" . "image" $manager) | quote }}
          imagePullPolicy: {{ $manager.pullPolicy }}
          args:
            - manager
            {{- include "sandbar.frontArgs" . | nindent 12 }}
            - --log-level={{ include "sandbar.logLevel" $manager.logLevel }}
            {{- include "sandbar.storeArgs" . | nindent 12 }}
            - --port=8080
            - --dashboard={{ .Values.dashboard.enabled }}
            - --e2b-enable-auth={{ $e2b.enableAuth }}
            - --e2b-domain={{ $e2b.domain }}
            - --e2b-max-timeout={{ int64 $e2b.maxTimeout }}
            - --team-pool-size={{ int64 $e2b.teamPoolSize }}
            - --volume-storage-class={{ .Values.volumes.storageClass }}
            - --volume-size={{ .Values.volumes.size }}
            - --volume-access-mode={{ .Values.volumes.accessMode }}
            - --agent-image={{ include "sandbar.image" (dict "root" . "image" $manager) }}
            - --max-claim-workers={{ int64 $manager.maxClaimWorkers }}
            - --max-create-qps={{ int64 $manager.maxCreateQPS }}
            - --max-requests={{ int64 $manager.extProcMaxConcurrency }}
            {{- range $manager.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- include "sandbar.env" . | nindent 12 }}
            {{- if or $e2b.adminApiKey $e2b.existingSecret }}
            - name: E2B_ADMIN_KEY
              valueFrom:
                secretKeyRef: {name: {{ $e2b.existingSecret | default $name | quote }}, key: adminApiKey}
            {{- end }}
          {{- include "sandbar.probes" .Values | nindent 10 }}
          resources: {{ include "sandbar.resources" $manager.resources }}
          ports:
            - {name: http, containerPort: 8080}
            {{- include "sandbar.frontEnd" (merge (dict "store" true) (pick . "Values")) }}
