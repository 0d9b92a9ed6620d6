{{- if include "lapse.checksProtections" . }}
{{- $protectKey := `r'(?i)^lapse[-_./]*(dev|io|com)?[-_./]*protect(ed|ion|s)?$'` }}
{{- $ttlKey := `r'(?i)^cleanup[-_./]*kyverno[-_./]*io[-_./]*ttl$'` }}
{{- $grantsDelete := include "lapse.deletesIn" (include "lapse.grantedRules" . | fromYamlArray) }}
{{- $readsRole := not (or $grantsDelete .Values.namespaceOnly) }}
{{- $lapse := printf "authorizer.serviceAccount('%s', 'lapse')" .Release.Namespace }}
{{- /* A Role can let a policy delete in any namespace, but lapse counts on reading by one only in those of its scope. */}}
{{- $where := ".namespace(variables.home)" }}
{{- range $byBinding := ternary (list false true) (list false) $readsRole }}
{{- with $ }}
{{- $name := ternary ".check-protections-by-role" ".check-protections" $byBinding }}
{{- if $byBinding }}
---
# The same, in a namespace that has bound lapse a role of its own.
{{- else }}
# A protection that lapse could not honour is refused when it is written. If this check fails, it refuses nothing.
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "lapse.clusterMetadata" (list . $name) }}
spec:
  failurePolicy: Ignore
  {{- if $byBinding }}
  paramKind: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding}
  {{- else if $readsRole }}
  # The aggregated role shows whether lapse has been given a right to delete since it was installed.
  paramKind: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}
  {{- end }}
  matchConstraints:
    # No selector can pick an annotation, so this at least leaves out the most frequent writes: status and Events.
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE]{{ if $byBinding }}, scope: Namespaced{{ end }}}
    excludeResourceRules:
      - {apiGroups: ["", events.k8s.io], apiVersions: ["*"], resources: [events], operations: ["*"]}
    {{- with .Values.scope.namespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
    objectSelector:
      matchExpressions: [{key: app.kubernetes.io/name, operator: NotIn, values: [lapse]}]
  matchConditions:
    # Kubernetes only copies what was written elsewhere, and to refuse it would stop a rollout.
    # "lapse restore" brings an object back even if lapse can no longer see it.
    - name: someone-means-to-protect
      expression: >-
        {{- if $byBinding }}
        dyn(params).?subjects.orValue([]).exists(subject, subject.kind == 'ServiceAccount' && subject.name == 'lapse' &&
        subject.?namespace.orValue('') == '{{ .Release.Namespace }}') &&
        {{- end }}
        (oldObject == null || request.resource.resource in ['persistentvolumes', 'volumesnapshotcontents'] ||
        object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations ||
        object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences) &&
        ({{ include "lapse.protectedByLabel" (list . "object") }} ||
        [object.metadata.?labels.orValue({}), object.metadata.?annotations.orValue({})].exists(keys, keys.exists(key,
        key.matches({{ $protectKey }}) || key.matches({{ $ttlKey }}) && keys[key].lowerAscii() in ['never', 'forever']))) &&
        !request.userInfo.username.matches('^system:(kube-controller-manager$|apiserver$|node:|serviceaccount:kube-system:)') &&
        request.?options.?fieldManager.orValue('') != 'lapse-restore'
  variables:
    - name: resource
      expression: {{ include "lapse.resourceName" . | quote }}
    - name: owners
      expression: object.metadata.?ownerReferences.orValue([])
    # The namespace in which a deletion that reaches this object would begin.
    - name: home
      expression: >-
        string(has(object.metadata.namespace) ? object.metadata.namespace :
        variables.resource == 'namespaces' ? object.metadata.name :
        object.?spec.?claimRef.?namespace.or(object.?spec.?volumeSnapshotRef.?namespace).or(object.?spec.?parentRef.?namespace)
        .or(variables.owners.filter(owner, owner.kind == 'Namespace')[?0].?name).orValue(''))
    - name: isOutOfReach
      expression: >-
        has(object.metadata.deletionTimestamp) ||
        {{- with .Values.scope.namespaces }}
        !(variables.home in {{ toJson . }}) ||
        {{- end }}
        variables.home in {{ include "lapse.protectedNamespaces" . }} ||
        has(object.metadata.namespace) &&
        ({{ include "lapse.protectedForGood" (list . "namespaceObject") }} ||
        {{ include "lapse.protectedByAnnotation" "namespaceObject" }})
    {{- range $state := list (list "object" "is" "strayKeys") (list "oldObject" "was" "oldStrayKeys") }}
    {{- $object := first $state }}
    # lapse reads each Namespace whole, so the annotation will do there. A TTL of never does not cover its contents.
    - name: {{ index $state 1 }}Protected
      expression: >-
        {{ $object }} != null && ({{ include "lapse.protectedByLabel" (list $ $object) }} ||
        (variables.resource == 'namespaces' ? {{ include "lapse.protectedByAnnotation" $object }} :
        {{ include "lapse.protectedByTTL" $object }}))
    # By an owner reference, or as Kubernetes' controllers delete it after a claim, a snapshot, a ServiceAccount or a Service.
    - name: {{ index $state 1 }}Dependent
      expression: >-
        size({{ $object }}.metadata.?ownerReferences.orValue([])) > 0 ||
        variables.resource in ['endpoints', 'ipaddresses.networking.k8s.io'] ||
        variables.resource == 'persistentvolumes' && {{ $object }}.spec.persistentVolumeReclaimPolicy != 'Retain' ||
        variables.resource == 'volumesnapshotcontents.snapshot.storage.k8s.io' && {{ $object }}.spec.deletionPolicy != 'Retain' ||
        variables.resource == 'secrets' && {{ $object }}.type == 'kubernetes.io/service-account-token'
    - name: {{ last $state }}
      expression: >-
        {{ $object }} == null ? [] :
        {{- range $i, $place := list "label" "annotation" }}
        [{{ $object }}.metadata.?{{ $place }}s.orValue({})].map(keys, keys.filter(key,
        {{- if eq $place "label" }}
        !(key in ['lapse.dev/protect', 'cleanup.kyverno.io/ttl']) &&
        {{- end }}
        (key.matches({{ $protectKey }}) && keys[key].lowerAscii() != 'false' ||
        key.matches({{ $ttlKey }}) && keys[key].lowerAscii() in ['never', 'forever'])).map(key, 'the {{ $place }} ' + key))[0]{{ if eq $i 0 }} +{{ end }}
        {{- end }}
    {{- end }}
    - name: newStrayKeys
      expression: variables.strayKeys.filter(key, !(key in variables.oldStrayKeys))
    - name: isHidden
      expression: >-
        [{{ $lapse }}.group(request.resource.group).resource(request.resource.resource)
        {{- if .Values.scope.namespaces }}.namespace(object.metadata.?namespace.orValue('')){{ end }}.check('list')].all(answer, !answer.allowed() && !answer.errored())
    - name: goesWithNamespace
      {{- if or $byBinding (include "lapse.leavesNamespaces" .) }}
      expression: "false"
      {{- else }}
      expression: >-
        has(object.metadata.namespace) && variables.home != 'default' &&
        !({{ include "lapse.protectedByTTL" "namespaceObject" }}) &&
        ({{ $lapse }}.group('').resource('namespaces').name(variables.home).check('delete').allowed() ||
        {{ $lapse }}.group('project.openshift.io').resource('projects').check('delete').allowed())
      {{- end }}
    {{- $ways := list "true" }}
    {{- if not (or $grantsDelete $byBinding) }}
    {{- $ways = list "variables.deletesItOrItsOwner" }}
    {{- if $readsRole }}
    {{- $ways = prepend $ways "dyn(params).?rules.orValue([]).exists(rule, rule.verbs.exists(verb, verb in ['delete', '*']))" }}
    {{- end }}
    # A role can also be bound by hand, so the likely resources are asked about. An expression can afford two checks.
    - name: deletesItOrItsOwner
      expression: >-
        {{ $lapse }}.group(request.resource.group).resource(request.resource.resource){{ $where }}.check('delete').allowed() ||
        size(variables.owners) > 0 && [string(variables.owners[0].kind).lowerAscii()].exists(kind,
        {{ $lapse }}.group(variables.owners[0].apiVersion.find('^.*/').replace('/', ''))
        .resource({{ include "lapse.plural" "kind" }}){{ $where }}.name(variables.owners[0].name).check('delete').allowed())
    {{- range $i, $pair := chunk 2 (splitList " " "/namespaces /pods batch/jobs batch/cronjobs apps/deployments apps/statefulsets /configmaps /secrets /persistentvolumeclaims /services /serviceaccounts snapshot.storage.k8s.io/volumesnapshots") }}
    {{- $ways = append $ways (print "variables.deletes" $i) }}
    - name: deletes{{ $i }}
      expression: >-
        {{- range $j, $name := $pair }}
        {{ $lapse }}.group('{{ first (splitList "/" $name) }}').resource('{{ base $name }}'){{ $where }}.check('delete').allowed(){{ if eq $j 0 }} ||{{ end }}
        {{- end }}
    {{- end }}
    {{- end }}
    # A chain of owners can end in any resource, so any right to delete counts.
    - name: deletesSomething
      expression: {{ join " || " $ways | quote }}
  validations:
    - expression: >-
        !variables.isProtected || variables.resource == 'namespaces' || variables.isOutOfReach ||
        variables.wasProtected && (variables.wasDependent || !variables.isDependent) || !variables.isHidden ||
        !(variables.isDependent && variables.deletesSomething || !variables.wasProtected && variables.goesWithNamespace)
      reason: Forbidden
      messageExpression: >-
        'lapse has no right to list ' + variables.resource + ', so it would not see this protection, and could delete the object along with ' +
        (size(variables.owners) > 0 ? 'its owner' : variables.isDependent ? 'what it belongs to' : 'its Namespace') +
        ': grant lapse list and watch on ' + variables.resource +
        {{- if .Values.namespaceOnly }}
        (has(object.metadata.namespace) ? ' {{ include "lapse.howToGrant" . }}, or set presets.readEverything' :
        ' with a ClusterRole that is bound to the ServiceAccount {{ .Release.Namespace }}/lapse')
        {{- else }}
        ' {{ include "lapse.howToGrant" . }}, or set presets.readEverything in its chart'
        {{- end }}
    - expression: variables.isProtected || size(variables.newStrayKeys) == 0 || variables.isOutOfReach || !variables.deletesSomething
      reason: Forbidden
      messageExpression: >-
        variables.newStrayKeys[0] + (variables.newStrayKeys[0] == 'the annotation lapse.dev/protect' ?
        ' alone is not enough, as lapse finds protected objects by their labels' : ' protects nothing') +
        ': write the label lapse.dev/protect=true'
{{ include "lapse.policyBinding" (list . $name (include "lapse.refusal" .)) }}
  {{- if $byBinding }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  {{- else if $readsRole }}
  paramRef: {name: {{ include "lapse.clusterName" . }}, parameterNotFoundAction: Allow}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
