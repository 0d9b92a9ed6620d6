# For those who work out answers themselves, without reading all ConfigMaps.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lapse:settings
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lapse.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [lapse, lapse-pause, lapse-clocks], verbs: [get]}
{{- with .Values.settingsReaders }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lapse:settings
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "lapse.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "lapse:settings"}
subjects: {{- toYaml . | nindent 2 }}
{{- end }}
