{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "lapse.metadata" $ }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: lapse}
  endpoints:
    - {port: metrics, interval: {{ .interval | default "30s" }}}
{{- end }}
{{- end }}

{{- with .Values.monitoring.rules }}
{{- if .enabled }}
{{- $groups := list }}
{{- range $file := list "alerts" (and .kyvernoNames "kyverno") | compact }}
  {{- $own := printf `job="lapse", namespace=%q` $.Release.Namespace }}
  {{- $groups = concat $groups ($.Files.Get (printf "monitoring/%s.yaml" $file) | replace `job="lapse"` $own | fromYaml).groups }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "lapse.metadata" $ }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}

{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: lapse-dashboard
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lapse.labels" $ | nindent 4 }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
data:
  lapse.json: |- {{- $.Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
