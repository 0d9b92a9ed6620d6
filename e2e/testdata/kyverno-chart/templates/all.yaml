{{- /* The test copies the CRDs into definitions. */}}
{{- range $path, $_ := .Files.Glob "definitions/*" }}
{{- $definition := $.Files.Get $path | fromYaml }}
{{- $values := index $.Values (eq $definition.spec.group "kyverno.io" | ternary "crds" "kyverno-api") }}
{{- $_ := set $definition.metadata "annotations" $values.annotations }}
---
{{ toYaml $definition }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: kyverno
  {{- if .Values.config.preserve }}
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
data:
  resourceFilters: "[*/*,kube-system,*] [ConfigMap/?*,*,filtered]"
{{- if .Values.cleanupController.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kyverno:cleanup-controller:additional
  labels: {app.kubernetes.io/component: cleanup-controller, app.kubernetes.io/instance: kyverno, app.kubernetes.io/part-of: kyverno}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kyverno:cleanup-controller:core
  labels: {app.kubernetes.io/component: cleanup-controller, app.kubernetes.io/instance: kyverno, app.kubernetes.io/part-of: kyverno}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kyverno:cleanup-controller
  labels: {app.kubernetes.io/component: cleanup-controller, app.kubernetes.io/instance: kyverno, app.kubernetes.io/part-of: kyverno}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "kyverno:cleanup-controller:core"}
subjects:
  - {kind: ServiceAccount, name: kyverno-cleanup-controller, namespace: {{ .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kyverno-cleanup-controller
spec:
  replicas: 0
  selector: {matchLabels: {app: cleanup}}
  template:
    metadata: {labels: {app: cleanup}}
    spec: {containers: [{name: main, image: none}]}
{{- end }}
