{{- $volume := .Values.store.volume }}
{{- if $volume.create }}
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "sandbar.metadata" (dict "root" . "component" "store" "name" (required "store.volume.create needs store.volume.claimName" $volume.claimName)) }}
  # Paused sandboxes are in it.
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [{{ $volume.accessMode }}]
  resources: {requests: {storage: {{ quote $volume.size }}}}
  {{- with $volume.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
