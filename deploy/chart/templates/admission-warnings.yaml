{{- if .Values.admissionPolicies.warnings }}
{{- /* The grammar of decide/ttl.go. A test holds the two together. */}}
{{- $number := `[0-9]+(\.[0-9]*)?` }}
{{- $unit := `(m|(?i:[num]s|(nano|micro|milli)(sec(ond)?)?s?|s|sec(ond)?s?|min(ute)?s?|d|days?|w|w(ee)?ks?))` }}
{{- $term := printf `%s(%s|(?i:h|h(ou)?rs?)([-_]?%[1]sM)?)` $number $unit }}
{{- $isoDuration := printf `(?i:P(%sW)?(%[1]sD)?(T(%[1]sH)?(%[1]sM)?(%[1]sS)?)?)` $number }}
{{- $day := `(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31` }}
{{- $leapYear := `[0-9]{2}(0[48]|[2468][048]|[13579][26])|([2468][048]|[3579][26])00` }}
{{- $clock := `[Tt]([01][0-9]|2[0-3])([0-5][0-9]){2}(\.[0-9]+)?[Zz]` }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "lapse.clusterMetadata" (list . ".ttl") }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    {{- include "lapse.requestsInScope" (list . (list "CREATE" "UPDATE")) | nindent 4 }}
    objectSelector:
      matchExpressions: [{key: cleanup.kyverno.io/ttl, operator: Exists}]
  matchConditions:
    - name: sets-a-ttl
      expression: >-
        object.metadata.?labels[?'cleanup.kyverno.io/ttl'].hasValue() && (oldObject == null ||
        object.metadata.?labels[?'cleanup.kyverno.io/ttl'] != oldObject.metadata.?labels[?'cleanup.kyverno.io/ttl'])
    # The API server converts the object anew for each stage, so the usual creation ends at this one.
    # An expression can afford two checks of rights, and a role with watch is seldom without list.
    - name: is-not-plainly-right
      expression: >-
        !(oldObject == null &&
        object.metadata.?labels[?'cleanup.kyverno.io/ttl'].orValue('').matches(r'^(0|([0-9]{1,3}[smhdw]){1,5}|[2-9][0-9]{3}-({{ $day }})({{ $clock }})?)$') &&
        {{ include "lapse.may" (list . "delete") }} &&
        {{ include "lapse.may" (list . "watch") }})
  variables:
    - name: ttl
      expression: string(object.metadata.labels['cleanup.kyverno.io/ttl'])
    - name: isNever
      expression: variables.ttl.lowerAscii() in ['never', 'forever']
    - name: isDate
      expression: >-
        variables.ttl >= '1970' && variables.ttl.matches(r'^([0-9]{4}-({{ $day }})|({{ $leapYear }})-02-29)({{ $clock }})?$')
    - name: seconds
      expression: >-
        variables.ttl.lowerAscii().findAll('[0-9.]+[a-z]+').map(term, double(term.find('[0-9.]+')) * {
          'w': 604800.0, 'd': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0, 'ms': 1e-3, 'mil': 1e-3, 'u': 1e-6, 'mic': 1e-6, 'n': 1e-9
        }[term.find('ms|mil|mic|[a-z]')]).sum()
    - name: isDuration
      expression: >-
        variables.ttl.matches(r'^(0|{{ $term }}([-_]?{{ $term }})*|{{ $isoDuration }})$') &&
        !variables.ttl.matches('(?i)^P$|T$') && (!variables.ttl.matches('[0-9]{4}') || variables.seconds < 9223372036.854776)
    - name: resource
      expression: {{ include "lapse.resourceName" . | quote }}
    - name: expires
      expression: variables.isDuration || variables.isDate
    - name: mayDelete
      expression: {{ include "lapse.may" (list . "delete") | quote }}
    - name: mayList
      expression: {{ include "lapse.may" (list . "list") | quote }}
    - name: mayWatch
      expression: {{ include "lapse.may" (list . "watch") | quote }}
  validations:
    - expression: variables.expires || variables.isNever
      messageExpression: >-
        'lapse will ignore the cleanup.kyverno.io/ttl value "' + variables.ttl + '", which is malformed, ambiguous or too large: ' +
        'write a duration in s, m, h, d or w (90s, 1h30m, 30d), a UTC date (2030-01-02, 2030-01-02T030405Z) or never'
    - expression: >-
        oldObject == null || !variables.isDuration || !variables.ttl.matches('[1-9]') ||
        object.metadata.?annotations[?'lapse.dev/renewed-at'].hasValue() &&
        object.metadata.?annotations[?'lapse.dev/renewed-at'] != oldObject.metadata.?annotations[?'lapse.dev/renewed-at']
      messageExpression: >-
        variables.ttl + ' counts from ' + (object.metadata.?annotations[?'lapse.dev/renewed-at'].hasValue() ?
        'the time in lapse.dev/renewed-at' : 'the creation of this object at ' + string(oldObject.metadata.creationTimestamp)) +
        ', or from this change if that would make the object overdue: ' +
        'to count from now in any case, use "lapse ttl", or set the annotation lapse.dev/renewed-at to the current time'
    - expression: "!variables.expires || variables.mayDelete"
      messageExpression: >-
        'this object will not expire, as lapse has no right to delete ' + variables.resource +
        ': grant list, watch and delete {{ include "lapse.howToGrant" . }}'
    - expression: "!variables.expires || !variables.mayDelete || variables.mayList && variables.mayWatch"
      messageExpression: >-
        'this object will not expire, as lapse has no right to list and watch ' + variables.resource +
        ': grant both {{ include "lapse.howToGrant" . }}'
{{ include "lapse.policyBinding" (list . ".ttl" "Warn") }}
{{- /* One binding for each way to protect by label, so that no other request runs any CEL. */}}
{{- $ways := dict "label" (dict "matchExpressions" (list (dict "key" "lapse.dev/protect" "operator" "Exists"))) }}
{{- range $i, $selector := .Values.protect.selectors }}{{ $_ := set $ways (print "selector-" (add1 $i)) $selector }}{{ end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "lapse.clusterMetadata" (list . ".protection") }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    {{- include "lapse.requestsInScope" (list . (list "CREATE" "UPDATE")) | nindent 4 }}
    excludeResourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces, namespaces/*], operations: ["*"]}
    objectSelector:
      matchExpressions: [{key: app.kubernetes.io/name, operator: NotIn, values: [lapse]}]
  matchConditions:
    - name: not-lapses-own
      expression: object.metadata.?namespace.orValue('') != '{{ .Release.Namespace }}'
    - name: protects
      expression: >-
        ({{ include "lapse.protectedByLabel" (list . "object") }}) &&
        (oldObject == null || !({{ include "lapse.protectedByLabel" (list . "oldObject") }}))
  validations:
    - expression: {{ include "lapse.may" (list . "list") | quote }}
      messageExpression: >-
        'lapse cannot see this protection, as it has no right to list ' + {{ include "lapse.resourceName" . }} +
        ', so it will keep no Namespace or owner that lapse may come to delete: grant list and watch {{ include "lapse.howToGrant" . }}'
{{- range $way, $selector := $ways }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "lapse.clusterMetadata" (list $ (print ".protection." $way)) }}
spec:
  policyName: {{ include "lapse.clusterName" $ }}.protection
  validationActions: [Warn]
  matchResources:
    objectSelector: {{ toJson $selector }}
{{- end }}
{{- end }}
