{{- if not .Values.namespaceOnly }}
{{- $name := include "lapse.clusterName" . }}
{{- $granted := include "lapse.grantedRules" . }}
# Kubernetes fills this role with the rules of every ClusterRole that one of the selectors picks: lapse's own, and Kyverno's.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "lapse.clusterMetadata" (list . "") }}
aggregationRule:
  clusterRoleSelectors: {{- include "lapse.roleSelectors" . | nindent 4 }}
---
# This role is bound and not aggregated, so that no other install gains it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "lapse.clusterMetadata" (list . ":core") }}
rules:
  # To know which namespaces are protected. Without this lapse deletes nothing.
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  # To know which of them their members have renewed.
  - {apiGroups: [lapse.dev], resources: [namespacerenewals], verbs: [get, list, watch]}
  # To notice a new resource at once, and to tell one that is gone from one that is failing.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [get, list, watch]}
  # To keep the claim of a protected volume, and what owns that claim.
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
  # To know which custom kinds the members of a tenant's Helm release may have.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [edit], verbs: [get]}
  {{- include "lapse.namespacedRules" . | nindent 2 }}
  {{- if .Values.clusterPolicies }}
  {{- include "lapse.policyRules" (list "lapse.dev/clusterexpirypolicies" "kyverno.io/clustercleanuppolicies" "policies.kyverno.io/deletingpolicies") | trim | nindent 2 }}
  {{- end }}
  {{- with .Values.kyverno.config }}
  # To honour Kyverno's resourceFilters.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ base . | quote }}], verbs: [list, watch]}
  # To find the namespace that Kyverno is installed in.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: [list, watch]}
  {{- end }}
  {{- if include "lapse.hasWebhook" . }}
  # For the webhook: to check the rights of a policy's author and of whoever asks, and to publish its certificate.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations], resourceNames: [{{ $name }}], verbs: [get, update]}
  {{- end }}
{{- $roles := list "" ":core" }}
{{- if $granted }}
{{- $roles = append $roles ":granted" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "lapse.clusterMetadata" (list . ":granted") }}
rules: {{- $granted | nindent 2 }}
{{- end }}
{{- range $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "lapse.clusterMetadata" (list $ .) }}
{{ include "lapse.bind" (list $ "ClusterRole" (print $name .)) }}
{{- end }}
{{- end }}
