{{- if and (ne (toString .Values.aggregateRoles) "false") (not .Values.namespaceOnly) }}
{{- $writes := "create, update, patch, delete" }}
{{- /* Whoever writes a policy borrows lapse's rights, unless something holds it to their own. */}}
{{- $checksAuthors := or (include "lapse.hasWebhook" .) .Values.admissionPolicies.requireDeleteRight }}
{{- range $role := ternary (list "view" "edit" "admin") (list "view" "edit") (not (empty $checksAuthors)) }}
---
# Kubernetes adds these rules to its role {{ $role }}.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "lapse.clusterMetadata" (list $ (print ":" $role)) }}
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  {{- if eq $role "view" }}
  # Cluster policies show only to whoever has the role in the whole cluster.
  - {apiGroups: [lapse.dev], resources: [expirypolicies, clusterexpirypolicies, namespacerenewals], verbs: [get, list, watch]}
  - {apiGroups: [kyverno.io], resources: [cleanuppolicies, clustercleanuppolicies], verbs: [get, list, watch]}
  - {apiGroups: [policies.kyverno.io], resources: [namespaceddeletingpolicies, deletingpolicies], verbs: [get, list, watch]}
  {{- if include "lapse.hasWebhook" $ }}
  # A review is a question, and is never stored.
  - {apiGroups: [lapse.dev], resources: [expiryreviews], verbs: [create]}
  {{- end }}
  {{- else if eq $role "edit" }}
  # Nobody needs to delete a renewal, or can move it back.
  - {apiGroups: [lapse.dev], resources: [namespacerenewals], verbs: [create, update, patch]}
  {{- if $checksAuthors }}
  - {apiGroups: [lapse.dev], resources: [expirypolicies], verbs: [{{ $writes }}]}
  {{- end }}
  {{- else }}
  - {apiGroups: [kyverno.io], resources: [cleanuppolicies], verbs: [{{ $writes }}]}
  - {apiGroups: [policies.kyverno.io], resources: [namespaceddeletingpolicies], verbs: [{{ $writes }}]}
  {{- end }}
{{- end }}
{{- end }}
