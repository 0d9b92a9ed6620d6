{{- if and .Values.admissionPolicies.requireDeleteRight (not (include "lapse.hasWebhook" .)) }}
{{- $cluster := and .Values.clusterPolicies (not .Values.namespaceOnly) }}
{{- /* A binding can afford 28 checks of rights, and the text of the policy has to be read too. */}}
{{- $checks := 20 }}
{{- $releases := `^(v[0-9][^.]*[.])?helm[.]sh/releases?$` }}
{{- $namespace := `([a-z0-9-]+|\{\{ *(request|target\.metadata)\.namespace *\}\})` }}
# In the place of the webhook: a policy can do only what its author can. Each right is written as "verb group/resource".
# Where the text does not show which resource is meant, it takes the right on all that could be, with * as in RBAC.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "lapse.clusterMetadata" (list . ".authors") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [lapse.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [expirypolicies{{ if $cluster }}, clusterexpirypolicies{{ end }}]}
      - {apiGroups: [kyverno.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [cleanuppolicies{{ if $cluster }}, clustercleanuppolicies{{ end }}]}
      - {apiGroups: [policies.kyverno.io], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [namespaceddeletingpolicies{{ if $cluster }}, deletingpolicies{{ end }}]}
    {{- with .Values.scope.namespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
  matchConditions:
    # Anyone who may edit a policy can stop it, label it and take its finalizers off.
    - name: does-more-than-stop-it
      expression: >-
        oldObject == null ||
        ['lapse.dev/suspend', 'lapse.dev/dry-run'].exists(key,
        oldObject.metadata.?annotations[?key].orValue('false') != 'false' && object.metadata.?annotations[?key].orValue('false') == 'false') ||
        [dyn(object).spec, dyn(oldObject).spec].exists(spec, spec.exists(field,
        !(field in ['suspend', 'dryRun'] && dyn(object).spec[?field].orValue(false) == true) &&
        dyn(object).spec[?field] != dyn(oldObject).spec[?field]))
  variables:
    - name: spec
      expression: dyn(object).spec
    - name: builtIn
      expression: {{ include "lapse.spellings" . | quote }}
    # As kubectl takes them. RBAC knows a custom resource only by its plural and group, so any other name for one finds no right.
    - name: ownResources
      expression: >-
        request.resource.group != 'lapse.dev' ? [] : variables.spec.match.resources.map(text, string(text).trim().lowerAscii().split('.', 2)).map(name,
        name[0] in variables.builtIn && (size(name) == 1 ||
        name[1].substring(size(name[1].find(r'^v[0-9][a-z0-9]*(\.|$)'))) + '/' == variables.builtIn[name[0]].find('^.*/')) ?
        variables.builtIn[name[0]] : name[?1].orValue('*') + '/' + name[0])
    - name: kinds
      expression: >-
        request.resource.group != 'kyverno.io' ? [] : (variables.spec.match.?any.orValue([]) + variables.spec.match.?all.orValue([]))
        .map(entry, entry.?resources.?kinds.orValue([]).map(kind, string(kind)).join(',')).join(',').split(',').filter(kind, kind != '')
    - name: cleanupResources
      expression: >-
        variables.kinds.map(text, !text.matches(r'^(([a-z0-9.-]+/)?(v[0-9]((alpha|beta)[0-9])?|\*)/)?[A-Za-z0-9]+$') ? '*/*' :
        [text.find('[^/]+$').lowerAscii()].map(kind, [text.matches('/.*/') ? text.find('^[^/]+/') : ''].map(group,
        kind in variables.builtIn && variables.builtIn[kind].startsWith(group) && variables.builtIn[kind].endsWith('/' + (kind == 'endpoints' ? kind : {{ include "lapse.plural" "kind" }})) ?
        variables.builtIn[kind] : (group == '' ? '*/' : group) + ({{ include "lapse.plural" "kind" }}))[0])[0])
    # A rule names each of its resources in each of its groups. A pair that Kubernetes plainly does not serve needs no right.
    - name: deletingResources
      expression: >-
        request.resource.group != 'policies.kyverno.io' ? [] : variables.spec.?matchConstraints.?resourceRules.orValue([]).map(rule,
        rule.?apiGroups.orValue([]).map(group, rule.?resources.orValue([]).map(resource,
        !(group in ['', 'apps', 'batch', 'autoscaling', 'policy'] && resource in variables.builtIn && !variables.builtIn[resource].startsWith(string(group) + '/')),
        string(group) + '/' + string(resource)).join(',')).join(',')).join(',').split(',').filter(name, name != '')
    # A release goes with its records and its members, which under a cluster policy can be anything.
    - name: releaseResources
      expression: >-
        !variables.ownResources.exists(name, name.matches('{{ $releases }}')) ? [] : request.?namespace.orValue('') == '' ? ['*/*'] :
        ['/secrets', '/configmaps', '/services', '/serviceaccounts', '/persistentvolumeclaims', '/pods', 'apps/deployments', 'apps/statefulsets', 'apps/daemonsets',
        'batch/jobs', 'batch/cronjobs', 'networking.k8s.io/ingresses', 'networking.k8s.io/networkpolicies', 'autoscaling/horizontalpodautoscalers', 'policy/poddisruptionbudgets']
    - name: resources
      expression: variables.ownResources.filter(name, !name.matches('{{ $releases }}')) + variables.cleanupResources + variables.deletingResources + variables.releaseResources
    # A value that is put into a path can add segments to it, so only the namespace may come before the resource.
    - name: apiCalls
      expression: >-
        variables.spec.?context.orValue([]).map(entry, has(entry.apiCall), string(entry.apiCall.?urlPath.orValue('')).trim()).map(path,
        path.matches(r'^/api/v1/namespaces/{{ $namespace }}/?$') ? 'get /namespaces' :
        path.matches(r'^/api/v1/namespaces/?($|\?)') ? 'list /namespaces' :
        [path.find(r'^/(api|apis/[a-z0-9.-]+)/v[a-z0-9]+/(namespaces/{{ $namespace }}/)?[a-z0-9-]+')].map(head,
        head == '' || head.endsWith('/namespaces') || !path.substring(size(head)).matches('^($|[/?])') ? 'get */*,list */*' :
        (path.substring(size(head)).matches('^/[^?]') ? 'get ' : 'list ') + (head.startsWith('/apis/') ? head.split('/')[2] : '') + head.find('/[^/]+$'))[0])
    - name: expressions
      expression: >-
        request.resource.group == 'kyverno.io' ? [] : [string(variables.spec.?expire.?at.orValue(''))] +
        (variables.spec.?variables.orValue([]) + variables.spec.?conditions.orValue([])).map(entry, string(entry.?expression.orValue('')))
    # Each use of the word resource, with its first two arguments if they are plain text.
    - name: celCalls
      expression: >-
        request.resource.group != 'policies.kyverno.io' ? [] : variables.expressions.map(text,
        text.findAll(r'''\bresource\b(\s*\.\s*([Gg]et|[Ll]ist)\s*\(\s*("[\w./-]+"|'[\w./-]+')\s*,\s*("[\w-]+"|'[\w-]+')\s*[,)])?''')
        .map(call, call == 'resource' ? 'get */*,list */*' : [call.replace('"', "'").split("'")].map(parts,
        parts[0].lowerAscii().find('get|list') + ' ' + parts[1].find('^.*/').replace('/', '') + '/' + parts[3])[0]).join(','))
    # The counts in status would tell an author what an expression finds in an object, such as a Secret.
    - name: reads
      expression: >-
        (size(variables.spec.?conditions.orValue([])) > 0 || variables.spec.?expire.?at.hasValue() ? variables.resources.map(name, 'get ' + name) : []) +
        (variables.expressions.exists(text, text.contains('namespaceObject')) ? ['get /namespaces'] : [])
    - name: named
      expression: >-
        (variables.resources.map(name, 'delete ' + name) + variables.apiCalls + variables.celCalls + variables.reads).join(',').split(',').filter(right, right != '')
    - name: rights
      expression: >-
        {{ until 64 | toJson }}
        .filter(i, i < size(variables.named) && variables.named.indexOf(variables.named[i]) == i).map(i, variables.named[i])
    - name: parts
      expression: variables.rights.map(right, [right.split(' ', 2)[0]] + right.split(' ', 2)[1].split('/', 2))
    - name: refusals
      expression: >-
        variables.parts.map(right, request.userInfo.username + ' cannot ' + right[0] + ' ' +
        (right[2] == '*' ? 'every resource' : right[2]) + (right[1] == '' ? '' : right[1] == '*' ? ' in every API group' : '.' + right[1]) +
        ', and a policy can do only what its author can' + (right[1] in ['', 'apps', 'batch'] ? '' :
        ': name a custom resource by its plural and group (a kind by group/version/Kind), and the resource of a lookup in plain text'))
  validations:
    {{- range until $checks }}
    - expression: >-
        size(variables.parts) <= {{ . }} || authorizer.group(variables.parts[{{ . }}][1]).resource(variables.parts[{{ . }}][2])
        .namespace(request.?namespace.orValue('')).check(variables.parts[{{ . }}][0]).allowed()
      reason: Forbidden
      messageExpression: variables.refusals[{{ . }}]
    {{- end }}
    - expression: >-
        size(variables.named) <= 64 && size(variables.rights) <= {{ $checks }} ||
        authorizer.group('*').resource('*').namespace(request.?namespace.orValue('')).check('*').allowed()
      reason: Forbidden
      message: the policy takes more than {{ $checks }} rights, which is more than can be checked, so split it
{{ include "lapse.policyBinding" (list . ".authors" (include "lapse.refusal" .)) }}
{{- end }}
