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
{{- end }}
