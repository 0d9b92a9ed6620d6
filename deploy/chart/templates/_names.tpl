{{/* A namespace holds one install, whose objects are all named lapse. Cluster-scoped ones are told apart by that namespace. */}}
{{- define "lapse.clusterName" -}}
lapse{{ if ne .Release.Namespace "lapse" }}-{{ .Release.Namespace }}{{ end }}
{{- end }}

{{- define "lapse.labels" -}}
app.kubernetes.io/name: lapse
app.kubernetes.io/instance: {{ .Release.Name | quote }}
lapse.dev/protect: "true"
{{- end }}

{{- define "lapse.metadata" -}}
metadata:
  name: lapse
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "lapse.labels" . | nindent 4 }}
{{- end }}

{{/* Takes the root and what follows the install's name. */}}
{{- define "lapse.clusterMetadata" -}}
metadata:
  name: {{ include "lapse.clusterName" (first .) }}{{ last . }}
  labels: {{- include "lapse.labels" (first .) | nindent 4 }}
{{- end }}

{{- define "lapse.hasWebhook" -}}
{{ if and .Values.webhook.enabled (not .Values.namespaceOnly) }}true{{ end }}
{{- end }}
