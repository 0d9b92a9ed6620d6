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
- {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get, list, watch]}
- {apiGroups: [batch], resources: [cronjobs], verbs: [get, list, watch]}
# To follow an object up to its owners, and to tell a label that Kubernetes copied from a workload.
- {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}
- {apiGroups: [apps], resources: [daemonsets, replicasets], verbs: [get]}
- {apiGroups: [batch], resources: [jobs], verbs: [get]}
- {apiGroups: [policies.kyverno.io], resources: [policyexceptions], verbs: [list, watch]}
{{- include "lapse.policyRules" (list "lapse.dev/expirypolicies" "kyverno.io/cleanuppolicies" "policies.kyverno.io/namespaceddeletingpolicies") }}
{{- end }}

{{/* Unless it is set, presets.readEverything follows presets.namespaces. */}}
{{- define "lapse.readsEverything" -}}
{{- with .Values.presets }}{{ if kindIs "bool" .readEverything | ternary .readEverything .namespaces }}true{{ end }}{{ end }}
{{- end }}

{{/* What the values grant. It is empty by default. */}}
{{- define "lapse.grantedRules" -}}
{{- $presets := .Values.presets }}
{{- $rules := default list .Values.extraRules }}
{{- range $file, $on := dict "pods-and-jobs" $presets.podsAndJobs "configmaps" $presets.configMaps "helm-releases" $presets.helmReleases "namespaces" $presets.namespaces }}
  {{- range empty $on | ternary list ($.Files.Get (printf "presets/%s.yaml" $file) | fromYaml).rules }}
    {{- /* The rule for every resource has a value of its own, and a Role can grant nothing on what is cluster-scoped. */}}
    {{- if not (or (has "*" .resources) (and $.Values.namespaceOnly (has "ipaddresses" .resources))) }}{{ $rules = append $rules . }}{{ end }}
  {{- end }}
{{- end }}
{{- if include "lapse.readsEverything" . }}{{ $rules = concat $rules (.Files.Get "presets/read-everything.yaml" | fromYaml).rules }}{{ end }}
{{- $read := default list $presets.readCustomResources }}
{{- if $presets.readSecrets }}{{ $read = append $read (dict "apiGroups" (list "") "resources" (list "secrets")) }}{{ end }}
{{- range $read }}{{ $rules = append $rules (merge (dict "verbs" (list "get" "list" "watch")) .) }}{{ end }}
{{- with $rules }}{{ toYaml (uniq .) }}{{ end }}
{{- end }}

{{/* Whether one of the given rules lets lapse delete. */}}
{{- define "lapse.deletesIn" -}}
{{- range . }}{{ if or (has "delete" .verbs) (has "*" .verbs) }}true{{ end }}{{ end }}
{{- end }}

{{/* The labels of the ClusterRoles that apply to lapse. The last two sets are on roles written for Kyverno's cleanup controller. */}}
{{- define "lapse.roleSelectors" -}}
- matchLabels:
    lapse.dev/aggregate-to-controller: "true"
- matchLabels:
    rbac.kyverno.io/aggregate-to-cleanup-controller: "true"
- matchLabels:
    app.kubernetes.io/component: cleanup-controller
    app.kubernetes.io/instance: {{ .Values.kyverno.release | quote }}
    app.kubernetes.io/part-of: {{ .Values.kyverno.release | quote }}
{{- end }}

{{/* The names of those in the cluster that let it delete. */}}
{{- define "lapse.aggregatedDeleters" -}}
{{- $names := list }}
{{- if not .Values.namespaceOnly }}
  {{- $selectors := include "lapse.roleSelectors" . | fromYamlArray }}
  {{- range $role := (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" "").items }}
    {{- range $selectors }}
      {{- $picked := true }}
      {{- range $key, $value := .matchLabels }}{{ $picked = and $picked (eq $value (dig "metadata" "labels" $key "" $role)) }}{{ end }}
      {{- if and $picked (include "lapse.deletesIn" $role.rules) }}{{ $names = append $names $role.metadata.name }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- uniq $names | join ", " }}
{{- end }}

{{/* The end of a binding. Takes the root, the role's kind and its name. */}}
{{- define "lapse.bind" -}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ last . | quote }}}
subjects:
  - {kind: ServiceAccount, name: lapse, namespace: {{ (first .).Release.Namespace | quote }}}
{{- end }}
