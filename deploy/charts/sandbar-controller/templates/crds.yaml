{{/* Templates, and not the folder crds/, so that an upgrade updates them. */}}
{{- range $dialect := ternary .Values.dialects list .Values.crds.install }}
{{- $text := $.Files.Get (printf "files/%s.yaml" $dialect) | required "this chart lacks its CRDs: `make charts` packages it with them" }}
{{- range splitList "\n---\n" (trimPrefix "---\n" $text) }}
{{- $crd := fromYaml . }}
{{- $_ := set $crd.metadata "annotations" (merge (dict "helm.sh/resource-policy" "keep") ($crd.metadata.annotations | default dict)) }}
{{- with dig "conversion" "webhook" "clientConfig" "service" nil $crd.spec }}
{{- $_ := set . "name" (printf "%s-webhook" (include "sandbar.name" $)) }}
{{- $_ := set . "namespace" (include "sandbar.namespace" $) }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
