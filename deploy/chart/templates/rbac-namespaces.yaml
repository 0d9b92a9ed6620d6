{{- if .Values.namespaceOnly }}
{{- if not .Values.scope.namespaces }}{{ fail "namespaceOnly needs scope.namespaces: list the namespaces that lapse is to look after" }}{{ end }}
{{- if .Values.presets.namespaces }}{{ fail "presets.namespaces needs a ClusterRole: turn off either that or namespaceOnly" }}{{ end }}
{{- $name := include "lapse.clusterName" . }}
{{- range $namespace := .Values.scope.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "lapse.clusterMetadata" (list $ "") }}
  namespace: {{ $namespace | quote }}
rules:
  # A Role cannot grant a watch on its Namespace, so lapse reads that before it deletes.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [{{ $namespace | quote }}], verbs: [get]}
  {{- include "lapse.namespacedRules" $ | nindent 2 }}
  {{- include "lapse.grantedRules" $ | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "lapse.clusterMetadata" (list $ "") }}
  namespace: {{ $namespace | quote }}
{{ include "lapse.bind" (list $ "Role" $name) }}
{{- end }}
{{- end }}
