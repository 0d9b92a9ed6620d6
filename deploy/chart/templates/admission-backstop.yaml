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
    # The TTL of a Helm release is that of its highest revision, whatever the older records say.
    - expression: >-
        !({{ include "lapse.protectedForGood" (list . "oldObject") }} ||
        {{ include "lapse.protectedByAnnotation" "oldObject" }} ||
        ({{ include "lapse.protectedByTTL" "oldObject" }}) &&
        !(request.resource.resource == 'secrets' && dyn(oldObject).?type.orValue('') == 'helm.sh/release.v1'))
      message: lapse may not delete a protected object
    - expression: >-
        !has(oldObject.metadata.namespace) ||
        !({{ include "lapse.protectedForGood" (list . "namespaceObject") }} ||
        {{ include "lapse.protectedByAnnotation" "namespaceObject" }})
      message: lapse may not delete an object in a protected Namespace
    - expression: >-
        !(request.?namespace.orValue('') in {{ include "lapse.protectedNamespaces" . }})
      message: lapse may not delete a protected namespace or anything in it
{{ include "lapse.policyBinding" (list . ".backstop" "Deny") }}
{{- if include "lapse.hasWebhook" . }}
---
# The right to change a mutating webhook would give that to change every object.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "lapse.clusterMetadata" (list . ".certificate") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], resources: [mutatingwebhookconfigurations], operations: [UPDATE]}
  matchConditions:
    - name: sent-by-lapse
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:lapse'
  validations:
    - expression: >-
        size(object.webhooks) == 1 && size(oldObject.webhooks) == 1 &&
        [dyn(object).webhooks[0]].all(now, [dyn(oldObject).webhooks[0]].all(before,
        now.clientConfig.?url == before.clientConfig.?url && now.clientConfig.?service == before.clientConfig.?service &&
        [now, before].all(each, each.all(field, field == 'clientConfig' || now[?field] == before[?field]))))
      message: lapse may change nothing of its webhook but the certificate
{{ include "lapse.policyBinding" (list . ".certificate" "Deny") }}
{{- end }}
{{- if .Values.presets.helmReleases }}
---
# The right to create any Secret would give that of every ServiceAccount.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "lapse.clusterMetadata" (list . ".locks") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}
  matchConditions:
    - name: sent-by-lapse
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:lapse'
  validations:
    - expression: >-
        object.type == 'helm.sh/release.v1' && object.metadata.name.startsWith('sh.helm.release.v1.') &&
        object.metadata.?labels[?'lapse.dev/lock'].hasValue() && object.metadata.?labels[?'status'].orValue('') == 'pending-upgrade'
      message: lapse may create no Secret but the lock of a Helm release
{{ include "lapse.policyBinding" (list . ".locks" "Deny") }}
{{- end }}
{{- end }}
