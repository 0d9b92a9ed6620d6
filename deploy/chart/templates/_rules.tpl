{{/* What lapse needs to run policies of the given kinds, each written as group/plural. */}}
{{- define "lapse.policyRules" -}}
{{- range . }}
- {apiGroups: [{{ dir . }}], resources: [{{ base . }}], verbs: [list, watch]}
- {apiGroups: [{{ dir . }}], resources: [{{ base . }}/status], verbs: [patch]}
{{- end }}
{{- end }}

{{/* What lapse needs in each namespace that it looks after. */}}
{{- define "lapse.namespacedRules" -}}
- {apiGroups: [""], resources: [events], verbs: [create]}
# To keep a claim that is in use. A role that lets claims expire can be added at any time.
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch]}
# To follow an object up to its owners, and to tell a label that Kubernetes copied from a workload.
- {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}
- {apiGroups: [apps], resources: [daemonsets, deployments, replicasets], verbs: [get]}
- {apiGroups: [batch], resources: [cronjobs, jobs], verbs: [get]}
- {apiGroups: [policies.kyverno.io], resources: [policyexceptions], verbs: [list, watch]}
{{- include "lapse.policyRules" (list "lapse.dev/expirypolicies" "kyverno.io/cleanuppolicies" "policies.kyverno.io/namespaceddeletingpolicies") }}
{{- end }}

{{/* What the values grant. It is empty by default. */}}
{{- define "lapse.grantedRules" -}}
{{- $presets := .Values.presets }}
{{- $rules := default list .Values.extraRules }}
{{- range $file, $on := dict "pods-and-jobs" $presets.podsAndJobs "configmaps" $presets.configMaps "namespaces" $presets.namespaces }}
  {{- if $on }}{{ $rules = concat $rules ($.Files.Get (printf "presets/%s.yaml" $file) | fromYaml).rules }}{{ end }}
{{- end }}
{{- $read := default list $presets.readCustomResources }}
{{- if $presets.readSecrets }}{{ $read = append $read (dict "apiGroups" (list "") "resources" (list "secrets")) }}{{ end }}
{{- range $read }}{{ $rules = append $rules (merge (dict "verbs" (list "get" "list" "watch")) .) }}{{ end }}
{{- with $rules }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* The end of a binding. Takes the root, the role's kind and its name. */}}
{{- define "lapse.bind" -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ last . | quote }}}
subjects:
  - {kind: ServiceAccount, name: lapse, namespace: {{ (first .).Release.Namespace | quote }}}
{{- end }}
