{{- if .Values.admissionPolicies.requireDeleteRight }}
# Whoever can make lapse delete an object must be allowed to delete it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "lapse.clusterMetadata" (list . ".delete-right") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- include "lapse.requestsInScope" (list . (list "UPDATE")) | nindent 4 }}
  matchConditions:
    # Every update in the cluster passes here, and goes no further unless it matters.
    # Only the label reaches an object's owners for sure, so no way to protect stands in for another.
    - name: may-have-it-deleted
      expression: >-
        object.metadata.?labels != oldObject.metadata.?labels && (
        object.metadata.?labels[?'cleanup.kyverno.io/ttl'].hasValue() &&
        object.metadata.?labels[?'cleanup.kyverno.io/ttl'] != oldObject.metadata.?labels[?'cleanup.kyverno.io/ttl'] ||
        request.resource.resource == 'secrets' &&
        ['lapse.dev/renewed-at', 'lapse.dev/skip-hooks', 'lapse.dev/lock'].exists(key, object.metadata.?labels[?key] != oldObject.metadata.?labels[?key]) ||
        {{ include "lapse.protectedByTTL" "oldObject" }} &&
        !({{ include "lapse.protectedByTTL" "object" }}) ||
        ({{ include "lapse.protectedByLabel" (list . "oldObject") }}) &&
        !({{ include "lapse.protectedByLabel" (list . "object") }})) ||
        object.metadata.?annotations != oldObject.metadata.?annotations && (
        ['lapse.dev/renewed-at', 'lapse.dev/skip-hooks', 'cleanup.kyverno.io/propagation-policy'].exists(key,
        object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]) ||
        {{ include "lapse.protectedByAnnotation" "oldObject" }} &&
        !({{ include "lapse.protectedByAnnotation" "object" }}))
  validations:
    - expression: >-
        authorizer.group(request.resource.group).resource(request.resource.resource)
        .namespace(request.?namespace.orValue('')).name(request.name).check('delete').allowed()
      reason: Forbidden
      messageExpression: >-
        'to set a TTL, change its renewal or propagation, or take a protection off can have this object deleted, ' +
        'so it takes the right to delete ' + {{ include "lapse.resourceName" . }}
{{ include "lapse.policyBinding" (list . ".delete-right" "Deny") }}
---
# The same for the end of a protection. Only an object with the label comes here.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "lapse.clusterMetadata" (list . ".protection-ends") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- include "lapse.requestsInScope" (list . (list "UPDATE")) | nindent 4 }}
    objectSelector:
      matchExpressions: [{key: lapse.dev/protect, operator: Exists}]
  matchConditions:
    - name: changes-metadata
      expression: >-
        request.?subResource.orValue('') == '' ||
        object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations
  variables:
    {{- range $state := list (list "object" "is" "ends" "writers") (list "oldObject" "was" "oldEnds" "oldWriters") }}
    {{- $object := first $state }}
    - name: {{ index $state 1 }}Labelled
      expression: {{ $object }}.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false'
    - name: {{ index $state 1 }}Endless
      expression: >-
        {{ include "lapse.protectedForGood" (list $ $object) }}
    - name: {{ index $state 2 }}
      expression: >-
        {{ include "lapse.protectionEnds" $object }}
    - name: {{ last $state }}
      expression: >-
        {{ $object }}.metadata.?managedFields.orValue([])
        .map(entry, entry.?fieldsV1[?'f:metadata'][?'f:labels'][?'f:lapse.dev/protect'].hasValue(), entry.?manager.orValue(''))
    {{- end }}
    - name: endsSooner
      expression: >-
        variables.wasLabelled && variables.isLabelled && size(variables.ends) > 0 && !('none' in variables.ends) &&
        (variables.ends != variables.oldEnds || variables.isEndless != variables.wasEndless) &&
        (variables.wasEndless || variables.isEndless || variables.oldEnds.exists(before, variables.ends.all(end, timestamp(end) < timestamp(before))))
  validations:
    - expression: >-
        !variables.endsSooner || authorizer.group(request.resource.group).resource(request.resource.resource)
        .namespace(request.?namespace.orValue('')).name(request.name).check('delete').allowed()
      reason: Forbidden
      messageExpression: >-
        'to give a protection an end, or to bring that forward, can have this object deleted, ' +
        'so it takes the right to delete ' + {{ include "lapse.resourceName" . }}
    # "kubectl rollout undo" brings back the annotations of that revision.
    - expression: >-
        !variables.endsSooner || request.resource.resource != 'deployments' || !(request.?options.?fieldManager.orValue('') in ['', 'kubectl-rollout']) ||
        dyn(object).?spec.?template == dyn(oldObject).?spec.?template
      reason: Forbidden
      message: this would bring back an earlier end of its protection; first run "lapse protect" on it, which no rollback undoes
    # An end that is left over must not undo a new protection. The API server has just put the time in managedFields.
    - expression: >-
        !variables.isLabelled || variables.ends != variables.oldEnds || variables.isEndless ||
        object.metadata.labels['lapse.dev/protect'] == oldObject.metadata.?labels[?'lapse.dev/protect'].orValue('') &&
        size(variables.writers) <= size(variables.oldWriters) ||
        !object.metadata.?managedFields.orValue([]).exists(entry, has(entry.time) && variables.ends.all(end, timestamp(string(entry.time)) >= timestamp(end)))
      reason: Forbidden
      message: the object still has a lapse.dev/protect-until that has passed, so the label would protect nothing; use "lapse protect"
    # "helm test", and a deploy that is under way, write a record back with the labels that it had when they began.
    - expression: >-
        !variables.wasLabelled || variables.isLabelled || request.resource.resource != 'secrets' ||
        dyn(object).?type.orValue('') != 'helm.sh/release.v1' || dyn(object).?data == dyn(oldObject).?data
      reason: Forbidden
      message: the release has been protected since Helm read it, and this would undo that, so try again
{{ include "lapse.policyBinding" (list . ".protection-ends" "Deny") }}
{{- end }}
