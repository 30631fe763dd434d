{{- $name := include "sandbar.name" . }}
{{- $account := include "sandbar.account" . }}
{{- $image := include "sandbar.image" (dict "root" . "image" .Values.image) }}
{{ include "sandbar.deployment" (dict "root" . "component" "controller" "name" $name "account" $account "replicas" .Values.replicaCount "affinity" .Values.affinity) }}
      containers:
        - name: controller
          image: {{ $image | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - controller
            {{- include "sandbar.args" . | nindent 12 }}
            - --log-level={{ .Values.logLevel }}
            - --metrics-secure={{ .Values.metrics.secure }}
            {{- include "sandbar.storeArgs" . | nindent 12 }}
            - --leader-elect
            {{- $places := list }}
            {{- range $dialect, $namespace := .Values.leaseNamespaces }}
            {{- $places = append $places (printf "%s=%s" $dialect $namespace) }}
            {{- end }}
            {{- with $places }}
            - --leader-elect-namespace={{ join "," . }}
            {{- end }}
            {{- with .Values.allowedLabelDomains }}
            - --allowed-label-domains={{ join "," . }}
            {{- end }}
            {{- with .Values.egress.allow }}
            - --egress-allow={{ join "," . }}
            {{- end }}
            {{- with .Values.egress.deny }}
            - --egress-deny={{ join "," . }}
            {{- end }}
            - --pause-level={{ .Values.pause.level }}
            - --agent-image={{ $image }}
            - --agent-image-pull-policy={{ .Values.image.pullPolicy }}
            - --webhook-service={{ $name }}-webhook
            - --webhook-port={{ .Values.webhook.port }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- include "sandbar.env" . | nindent 12 }}
            - name: SANDBOX_CONTROLLER_USERNAME
              value: system:serviceaccount:{{ include "sandbar.namespace" . }}:{{ $account }}
          ports:
            {{- include "sandbar.ports" . | nindent 12 }}
            - {name: webhook, containerPort: {{ .Values.webhook.port }}}
          {{- include "sandbar.probes" .Values | nindent 10 }}
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson .Values.securityContext }}
          {{- with include "sandbar.storeVolume" . }}
          volumeMounts: {{- include "sandbar.storeMount" $ | nindent 12 }}
      volumes: {{- . | nindent 8 }}
          {{- end }}
