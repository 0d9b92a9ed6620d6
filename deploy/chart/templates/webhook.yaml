{{- if include "lapse.hasWebhook" . }}
# lapse fills in the caBundle. While it is down, policies can be deleted but not written; nothing else is affected.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "lapse.clusterMetadata" (list . "") }}
webhooks:
  - name: policies.lapse.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {namespace: {{ .Release.Namespace | quote }}, name: lapse, port: 9443, path: /validate}
    {{- with .Values.scope.namespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
    rules:
      - apiGroups: [lapse.dev]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [expirypolicies{{ if .Values.clusterPolicies }}, clusterexpirypolicies{{ end }}]
      - apiGroups: [kyverno.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [cleanuppolicies{{ if .Values.clusterPolicies }}, clustercleanuppolicies{{ end }}]
      - apiGroups: [policies.kyverno.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [namespaceddeletingpolicies{{ if .Values.clusterPolicies }}, deletingpolicies{{ end }}]
  - name: stored-reviews.lapse.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {namespace: {{ .Release.Namespace | quote }}, name: lapse, port: 9443, path: /review}
    rules:
      - {apiGroups: [lapse.dev], apiVersions: [v1alpha1], operations: [CREATE], resources: [expiryreviews]}
    matchConditions:
      - {name: would-be-stored, expression: "!request.dryRun"}
---
# Answers the commands of users who may not read everything. No other request comes here.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "lapse.clusterMetadata" (list . "") }}
webhooks:
  - name: reviews.lapse.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 30
    clientConfig:
      service: {namespace: {{ .Release.Namespace | quote }}, name: lapse, port: 9443, path: /review}
    rules:
      - {apiGroups: [lapse.dev], apiVersions: [v1alpha1], operations: [CREATE], resources: [expiryreviews]}
    objectSelector:
      matchLabels: {lapse.dev/install: {{ .Release.Namespace | quote }}}
{{- end }}
