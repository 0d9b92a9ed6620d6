{{- $endless := default dict .Values.protect.endless }}
{{- if $endless.refuse }}
# Only some may keep an object for good. Whatever has such a protection already keeps it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "lapse.clusterMetadata" (list . ".endless") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- include "lapse.requestsInScope" (list . (list "CREATE" "UPDATE")) | nindent 4 }}
    excludeResourceRules:
      - {apiGroups: ["", events.k8s.io], apiVersions: ["*"], resources: [events], operations: ["*"]}
      - {apiGroups: [authorization.k8s.io, authentication.k8s.io], apiVersions: ["*"], resources: ["*"], operations: ["*"]}
  matchConditions:
    # Kubernetes only copies what was checked where it was written.
    - name: is-not-exempt
      expression: >-
        object != null && has(object.metadata) &&
        !request.userInfo.?groups.orValue([]).exists(group, group in {{ toJson (default list $endless.groups) }}) &&
        !request.userInfo.username.matches('^system:(kube-controller-manager$|apiserver$|node:|serviceaccount:kube-system:)') &&
        !(request.?namespace.orValue('') in {{ include "lapse.protectedNamespaces" . }}) &&
        !(request.?namespace.orValue('') == '' && request.resource.resource != 'namespaces' &&
        (object.metadata.?labels[?'app.kubernetes.io/name'].orValue('') == 'lapse' || object.metadata.?name.orValue('').endsWith('.lapse.dev')))
  variables:
    {{- range $state := list (list "object" "now") (list "oldObject" "before") }}
    {{- $object := first $state }}
    # The object, and the templates that Kubernetes makes others from.
    - name: {{ last $state }}Parts
      expression: >-
        {{ $object }} == null ? [] : [dyn({{ $object }})] + (request.resource.group in ['apps', 'batch'] || request.resource.resource in ['replicationcontrollers', 'pods'] ?
        [dyn({{ $object }}).?spec.?template.orValue({}), dyn({{ $object }}).?spec.?jobTemplate.orValue({}), dyn({{ $object }}).?spec.?jobTemplate.?spec.?template.orValue({})] +
        dyn({{ $object }}).?spec.?volumeClaimTemplates.orValue([]) +
        [dyn({{ $object }}).?spec, dyn({{ $object }}).?spec.?template.?spec, dyn({{ $object }}).?spec.?jobTemplate.?spec.?template.?spec].map(pod, pod.?volumes.orValue([])
        .map(volume, has(volume.ephemeral), volume.ephemeral.?volumeClaimTemplate.orValue({}))).filter(claims, size(claims) > 0)[?0].orValue([]) : [])
    # Kubernetes copies the labels of a template, and of a selector, to objects that get none of its annotations.
    - name: {{ last $state }}Copies
      expression: >-
        size(variables.{{ last $state }}Parts) < 2 ? [] :
        ([dyn({{ $object }}).?spec.?template.?metadata.?labels.orValue({}),
        dyn({{ $object }}).?spec.?selector.?matchLabels.orValue({})]).map(labels, dyn({'metadata': {'labels': labels}}))
    # What lapse cannot read keeps an object too.
    - name: {{ last $state }}
      expression: >-
        (variables.{{ last $state }}Parts + variables.{{ last $state }}Copies).map(part, has(part.metadata) && (
        {{ include "lapse.protectedForGood" (list $ "part") }} ||
        {{ include "lapse.protectedByAnnotation" "part" }} ||
        {{ include "lapse.protectedByTTL" "part" }} ||
        part.metadata.?annotations[?'lapse.dev/renewed-at'].optMap(text, !string(text).trim().upperAscii().matches({{ include "lapse.timePattern" $ }})).orValue(false) ||
        !(string(part.metadata.?annotations[?'cleanup.kyverno.io/propagation-policy'].orValue('orphan')).trim().lowerAscii() in ['background', 'foreground', 'orphan'])))
    {{- end }}
  validations:
    - expression: >-
        !(true in variables.now) || size(variables.now.filter(endless, endless)) <= size(variables.before.filter(endless, endless)) &&
        (!variables.now[0] || variables.before[0])
      reason: Forbidden
      message: >-
        this site lets only some groups keep an object from lapse for good, by never, by a protection without a readable end, or by a
        renewal or propagation that cannot be read: use "lapse protect --for 7d", or write lapse.dev/protect-until with the label, and in a template as a label
{{ include "lapse.policyBinding" (list . ".endless" (include "lapse.refusal" .)) }}
{{- end }}
