{{/* The requests that concern this install. Takes the root and the operations. Some subresources can change labels too. */}}
{{- define "lapse.requestsInScope" -}}
{{- $operations := toJson (last .) -}}
{{- with (first .).Values.scope.namespaces -}}
resourceRules:
  - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], scope: Namespaced, operations: {{ $operations }}}
  - {apiGroups: [""], apiVersions: [v1], resources: [namespaces, namespaces/*], operations: {{ $operations }}}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
{{- else -}}
resourceRules:
  - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: {{ $operations }}}
{{- end }}
{{- end }}

{{/* CEL for the request's resource, as kubectl names it. */}}
{{- define "lapse.resourceName" -}}
request.resource.resource + (request.resource.group == '' ? '' : '.' + request.resource.group)
{{- end }}

{{/* CEL that says whether lapse has a verb on the request's resource, where it needs it. Takes the root and the verb. */}}
{{- define "lapse.may" -}}
authorizer.serviceAccount('{{ (first .).Release.Namespace }}', 'lapse').group(request.resource.group).resource(request.resource.resource)
{{- if (first .).Values.scope.namespaces }}.namespace(object.metadata.?namespace.orValue('')){{ end }}.check('{{ last . }}').allowed()
{{- end }}

{{- define "lapse.howToGrant" -}}
{{ if .Values.namespaceOnly }}with extraRules in the values of its chart{{ else }}with a ClusterRole labelled lapse.dev/aggregate-to-controller=true{{ end }}
{{- end }}

{{/* Takes the root, what follows the install's name, and the action. */}}
{{- define "lapse.policyBinding" -}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "lapse.clusterMetadata" (initial .) }}
spec:
  policyName: {{ include "lapse.clusterName" (first .) }}{{ index . 1 }}
  validationActions: [{{ last . }}]
{{- end }}

{{- define "lapse.isDryRun" -}}
{{ if or .Values.dryRun (has "--dry-run" (default list .Values.extraArgs)) (has "--dry-run=true" (default list .Values.extraArgs)) }}true{{ end }}
{{- end }}

{{/* A dry run deletes nothing, so it only warns of what the real one will refuse. */}}
{{- define "lapse.refusal" -}}
{{ if include "lapse.isDryRun" . }}Warn{{ else }}Deny{{ end }}
{{- end }}

{{/* Whoever has turned off all the others may have no right to make an admission policy. */}}
{{- define "lapse.checksProtections" -}}
{{- with .Values.admissionPolicies }}
{{- if kindIs "bool" .checkProtections | ternary .checkProtections (or .warnings .requireDeleteRight .backstop) }}true{{ end }}
{{- end }}
{{- end }}

{{- define "lapse.protectedNamespaces" -}}
{{ concat (list "kube-system" "kube-public" "kube-node-lease" .Release.Namespace) (default list .Values.protect.namespaces) | toJson }}
{{- end }}

{{/* Whether the values keep lapse from deleting Namespaces, whatever its rights. */}}
{{- define "lapse.leavesNamespaces" -}}
{{- $names := `(?i)(^|,)(ns|namespaces?)(\.v1)?(,|$)` }}
{{- $spared := concat (default list .Values.scope.excludeResources) (default list .Values.protect.resources) | join "," | regexMatch $names }}
{{- if or .Values.namespaceOnly $spared (and .Values.scope.resources (not (join "," .Values.scope.resources | regexMatch $names))) }}true{{ end }}
{{- end }}
