{{- if .Values.admissionPolicies.backstop }}
# lapse never means to send these requests. This holds even if it has a bug, or has yet to see a protection.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "lapse.clusterMetadata" (list . ".backstop") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [DELETE]}
  matchConditions:
    - name: sent-by-lapse
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:lapse'
  validations:
    - expression: >-
        !({{ include "lapse.protectedByLabel" (list . "oldObject") }} ||
        {{ include "lapse.protectedByAnnotation" "oldObject" }} ||
        {{ include "lapse.protectedByTTL" "oldObject" }})
      message: lapse may not delete a protected object
    - expression: >-
        !has(oldObject.metadata.namespace) ||
        !({{ include "lapse.protectedByLabel" (list . "namespaceObject") }} ||
        {{ include "lapse.protectedByAnnotation" "namespaceObject" }})
      message: lapse may not delete an object in a protected Namespace
    - expression: >-
        !(request.?namespace.orValue('') in {{ include "lapse.protectedNamespaces" . }})
      message: lapse may not delete a protected namespace or anything in it
{{ include "lapse.policyBinding" (list . ".backstop" "Deny") }}
{{- end }}
