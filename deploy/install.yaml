# Written by "make manifest" from deploy/chart, with its default values. It grants no right to delete.
apiVersion: v1
kind: Namespace
metadata:
  name: lapse
  labels:
    app.kubernetes.io/name: lapse
    lapse.dev/protect: "true"
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: lapse
  namespace: "lapse"
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: lapse}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lapse
  namespace: "lapse"
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
---
# lapse writes its settings here. The annotation lapse.dev/paused=true stops all deletion, as "lapse pause" does.
apiVersion: v1
kind: ConfigMap
metadata:
  name: lapse
  namespace: "lapse"
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
---
# Kubernetes fills this role with the rules of every ClusterRole that one of the selectors picks: lapse's own, and Kyverno's.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lapse
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        lapse.dev/aggregate-to-controller: "true"
    - matchLabels:
        rbac.kyverno.io/aggregate-to-cleanup-controller: "true"
    - matchLabels:
        app.kubernetes.io/component: cleanup-controller
        app.kubernetes.io/instance: "kyverno"
        app.kubernetes.io/part-of: "kyverno"
---
# This role is bound and not aggregated, so that no other install gains it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lapse:core
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
rules:
  # To know which namespaces are protected. Without this lapse deletes nothing.
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  # To know which of them their members have renewed.
  - {apiGroups: [lapse.dev], resources: [namespacerenewals], verbs: [get, list, watch]}
  # To notice a new resource at once, and to tell one that is gone from one that is failing.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [get, list, watch]}
  # To keep the claim of a protected volume, and what owns that claim.
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
  # To know which custom kinds the members of a tenant's Helm release may have.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [edit], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # To keep a claim that is in use. A role that lets claims expire can be added at any time.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get, list, watch]}
  # To follow an object up to its owners, and to tell a label that Kubernetes copied from a workload.
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}
  - {apiGroups: [apps], resources: [daemonsets, replicasets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  - {apiGroups: [policies.kyverno.io], resources: [policyexceptions], verbs: [list, watch]}
  - {apiGroups: [lapse.dev], resources: [expirypolicies], verbs: [list, watch]}
  - {apiGroups: [lapse.dev], resources: [expirypolicies/status], verbs: [patch]}
  - {apiGroups: [kyverno.io], resources: [cleanuppolicies], verbs: [list, watch]}
  - {apiGroups: [kyverno.io], resources: [cleanuppolicies/status], verbs: [patch]}
  - {apiGroups: [policies.kyverno.io], resources: [namespaceddeletingpolicies], verbs: [list, watch]}
  - {apiGroups: [policies.kyverno.io], resources: [namespaceddeletingpolicies/status], verbs: [patch]}
  - {apiGroups: [lapse.dev], resources: [clusterexpirypolicies], verbs: [list, watch]}
  - {apiGroups: [lapse.dev], resources: [clusterexpirypolicies/status], verbs: [patch]}
  - {apiGroups: [kyverno.io], resources: [clustercleanuppolicies], verbs: [list, watch]}
  - {apiGroups: [kyverno.io], resources: [clustercleanuppolicies/status], verbs: [patch]}
  - {apiGroups: [policies.kyverno.io], resources: [deletingpolicies], verbs: [list, watch]}
  - {apiGroups: [policies.kyverno.io], resources: [deletingpolicies/status], verbs: [patch]}
  # To honour Kyverno's resourceFilters.
  - {apiGroups: [""], resources: [configmaps], resourceNames: ["kyverno"], verbs: [list, watch]}
  # To find the namespace that Kyverno is installed in.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings], verbs: [list, watch]}
  # For the webhook: to check the rights of a policy's author and of whoever asks, and to publish its certificate.
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations], resourceNames: [lapse], verbs: [get, update]}
---
# Kubernetes adds these rules to its role view.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lapse:view
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  # Cluster policies show only to whoever has the role in the whole cluster.
  - {apiGroups: [lapse.dev], resources: [expirypolicies, clusterexpirypolicies, namespacerenewals], verbs: [get, list, watch]}
  - {apiGroups: [kyverno.io], resources: [cleanuppolicies, clustercleanuppolicies], verbs: [get, list, watch]}
  - {apiGroups: [policies.kyverno.io], resources: [namespaceddeletingpolicies, deletingpolicies], verbs: [get, list, watch]}
  # A review is a question, and is never stored.
  - {apiGroups: [lapse.dev], resources: [expiryreviews], verbs: [create]}
---
# Kubernetes adds these rules to its role edit.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lapse:edit
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  # Nobody needs to delete a renewal, or can move it back.
  - {apiGroups: [lapse.dev], resources: [namespacerenewals], verbs: [create, update, patch]}
  - {apiGroups: [lapse.dev], resources: [expirypolicies], verbs: [create, update, patch, delete]}
---
# Kubernetes adds these rules to its role admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lapse:admin
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - {apiGroups: [kyverno.io], resources: [cleanuppolicies], verbs: [create, update, patch, delete]}
  - {apiGroups: [policies.kyverno.io], resources: [namespaceddeletingpolicies], verbs: [create, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lapse
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "lapse"}
subjects:
  - {kind: ServiceAccount, name: lapse, namespace: "lapse"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lapse:core
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "lapse:core"}
subjects:
  - {kind: ServiceAccount, name: lapse, namespace: "lapse"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lapse
  namespace: "lapse"
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
rules:
  # lapse-pause holds the emergency stop, and the other two what must outlast a restart. The chart makes none of these, so no deploy resets them.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [lapse, lapse-pause, lapse-state, lapse-clocks], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [lapse], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
---
# For those who work out answers themselves, without reading all ConfigMaps.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: lapse:settings
  namespace: "lapse"
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [lapse, lapse-pause, lapse-clocks], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: lapse
  namespace: "lapse"
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "lapse"}
subjects:
  - {kind: ServiceAccount, name: lapse, namespace: "lapse"}
---
apiVersion: v1
kind: Service
metadata:
  name: lapse
  namespace: "lapse"
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  selector: {app.kubernetes.io/name: lapse}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    - {name: webhook, port: 9443, targetPort: webhook}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lapse
  namespace: "lapse"
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: lapse}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lapse
        lapse.dev/protect: "true"
    spec:
      serviceAccountName: lapse
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: lapse}
      containers:
        - name: lapse
          image: "lapse:local"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --leader-elect
            - --metrics-bind-address=:8080
            - --webhook-bind-address=:9443
            - --webhook-configuration=lapse
            - --kyverno-config=kyverno/kyverno
            - --delete-rate=200
            - --delete-burst=1000
            - --workers=32
            - --max-deletes-per=1h
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: webhook, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # The Service needs a moment to stop sending requests here. A leader goes on deleting meanwhile.
            preStop:
              sleep: {seconds: 3}
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# Answers the commands of users who may not read everything. No other request comes here.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: lapse
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
webhooks:
  - name: reviews.lapse.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 30
    clientConfig:
      service: {namespace: "lapse", name: lapse, port: 9443, path: /review}
    rules:
      - {apiGroups: [lapse.dev], apiVersions: [v1alpha1], operations: [CREATE], resources: [expiryreviews]}
    objectSelector:
      matchLabels: {lapse.dev/install: "lapse"}
---
# lapse fills in the caBundle. While it is down, policies can be deleted but not written; nothing else is affected.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: lapse
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
webhooks:
  - name: policies.lapse.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {namespace: "lapse", name: lapse, port: 9443, path: /validate}
    rules:
      - apiGroups: [lapse.dev]
        apiVersions: [v1alpha1]
        operations: [CREATE, UPDATE]
        resources: [expirypolicies, clusterexpirypolicies]
      - apiGroups: [kyverno.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [cleanuppolicies, clustercleanuppolicies]
      - apiGroups: [policies.kyverno.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [namespaceddeletingpolicies, deletingpolicies]
  - name: stored-reviews.lapse.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {namespace: "lapse", name: lapse, port: 9443, path: /review}
    rules:
      - {apiGroups: [lapse.dev], apiVersions: [v1alpha1], operations: [CREATE], resources: [expiryreviews]}
    matchConditions:
      - {name: would-be-stored, expression: "!request.dryRun"}
---
# lapse would make this itself, but then it would outlast the install.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: lapse
  namespace: "lapse"
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
---
# lapse never means to send these requests. This holds even if it has a bug, or has yet to see a protection.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lapse.backstop
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [DELETE]}
  matchConditions:
    - name: sent-by-lapse
      expression: request.userInfo.username == 'system:serviceaccount:lapse:lapse'
  validations:
    # The TTL of a Helm release is that of its highest revision, whatever the older records say.
    - expression: >-
        !(oldObject.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false' && [([oldObject.metadata.?labels[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).upperAscii()).map(text, size(text) != 18 ? 'none' : text.substring(0, 13) + ':' + text.substring(13, 15) + ':' + text.substring(15)) + [oldObject.metadata.?annotations[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).trim().upperAscii()))].all(ends, size(ends) == 0 || ends.exists(end, !end.matches(r'^((19(7[1-9]|[89][0-9])|[2-9][0-9]{3})-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([2-9][0-9](0[48]|[2468][048]|[13579][26])|([2468][048]|[3579][26])00)-02-29)T([01][0-9]|2[0-3])(:[0-5][0-9]){2}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$'))) ||
        oldObject.metadata.?annotations[?'lapse.dev/protect'].orValue('false') != 'false' ||
        (oldObject.metadata.?labels[?'cleanup.kyverno.io/ttl'].orValue('').lowerAscii() in ['never', 'forever']) &&
        !(request.resource.resource == 'secrets' && dyn(oldObject).?type.orValue('') == 'helm.sh/release.v1'))
      message: lapse may not delete a protected object
    - expression: >-
        !has(oldObject.metadata.namespace) ||
        !(namespaceObject.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false' && [([namespaceObject.metadata.?labels[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).upperAscii()).map(text, size(text) != 18 ? 'none' : text.substring(0, 13) + ':' + text.substring(13, 15) + ':' + text.substring(15)) + [namespaceObject.metadata.?annotations[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).trim().upperAscii()))].all(ends, size(ends) == 0 || ends.exists(end, !end.matches(r'^((19(7[1-9]|[89][0-9])|[2-9][0-9]{3})-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([2-9][0-9](0[48]|[2468][048]|[13579][26])|([2468][048]|[3579][26])00)-02-29)T([01][0-9]|2[0-3])(:[0-5][0-9]){2}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$'))) ||
        namespaceObject.metadata.?annotations[?'lapse.dev/protect'].orValue('false') != 'false')
      message: lapse may not delete an object in a protected Namespace
    - expression: >-
        !(request.?namespace.orValue('') in ["kube-system","kube-public","kube-node-lease","lapse"])
      message: lapse may not delete a protected namespace or anything in it
---
# The right to change a mutating webhook would give that to change every object.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lapse.certificate
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], resources: [mutatingwebhookconfigurations], operations: [UPDATE]}
  matchConditions:
    - name: sent-by-lapse
      expression: request.userInfo.username == 'system:serviceaccount:lapse:lapse'
  validations:
    - expression: >-
        size(object.webhooks) == 1 && size(oldObject.webhooks) == 1 &&
        [dyn(object).webhooks[0]].all(now, [dyn(oldObject).webhooks[0]].all(before,
        now.clientConfig.?url == before.clientConfig.?url && now.clientConfig.?service == before.clientConfig.?service &&
        [now, before].all(each, each.all(field, field == 'clientConfig' || now[?field] == before[?field]))))
      message: lapse may change nothing of its webhook but the certificate
---
# Whoever can make lapse delete an object must be allowed to delete it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lapse.delete-right
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["UPDATE"]}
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
        oldObject.metadata.?labels[?'cleanup.kyverno.io/ttl'].orValue('').lowerAscii() in ['never', 'forever'] &&
        !(object.metadata.?labels[?'cleanup.kyverno.io/ttl'].orValue('').lowerAscii() in ['never', 'forever']) ||
        (oldObject.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false') &&
        !(object.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false')) ||
        object.metadata.?annotations != oldObject.metadata.?annotations && (
        ['lapse.dev/renewed-at', 'lapse.dev/skip-hooks', 'cleanup.kyverno.io/propagation-policy'].exists(key,
        object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key]) ||
        oldObject.metadata.?annotations[?'lapse.dev/protect'].orValue('false') != 'false' &&
        !(object.metadata.?annotations[?'lapse.dev/protect'].orValue('false') != 'false'))
  validations:
    - expression: >-
        authorizer.group(request.resource.group).resource(request.resource.resource)
        .namespace(request.?namespace.orValue('')).name(request.name).check('delete').allowed()
      reason: Forbidden
      messageExpression: >-
        'to set a TTL, change its renewal or propagation, or take a protection off can have this object deleted, ' +
        'so it takes the right to delete ' + request.resource.resource + (request.resource.group == '' ? '' : '.' + request.resource.group)
---
# The same for the end of a protection. Only an object with the label comes here.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lapse.protection-ends
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["UPDATE"]}
    objectSelector:
      matchExpressions: [{key: lapse.dev/protect, operator: Exists}]
  matchConditions:
    - name: changes-metadata
      expression: >-
        request.?subResource.orValue('') == '' ||
        object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations
  variables:
    - name: isLabelled
      expression: object.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false'
    - name: isEndless
      expression: >-
        object.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false' && [([object.metadata.?labels[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).upperAscii()).map(text, size(text) != 18 ? 'none' : text.substring(0, 13) + ':' + text.substring(13, 15) + ':' + text.substring(15)) + [object.metadata.?annotations[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).trim().upperAscii()))].all(ends, size(ends) == 0 || ends.exists(end, !end.matches(r'^((19(7[1-9]|[89][0-9])|[2-9][0-9]{3})-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([2-9][0-9](0[48]|[2468][048]|[13579][26])|([2468][048]|[3579][26])00)-02-29)T([01][0-9]|2[0-3])(:[0-5][0-9]){2}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))
    - name: ends
      expression: >-
        ([object.metadata.?labels[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).upperAscii()).map(text, size(text) != 18 ? 'none' : text.substring(0, 13) + ':' + text.substring(13, 15) + ':' + text.substring(15)) + [object.metadata.?annotations[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).trim().upperAscii()))
    - name: writers
      expression: >-
        object.metadata.?managedFields.orValue([])
        .map(entry, entry.?fieldsV1[?'f:metadata'][?'f:labels'][?'f:lapse.dev/protect'].hasValue(), entry.?manager.orValue(''))
    - name: wasLabelled
      expression: oldObject.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false'
    - name: wasEndless
      expression: >-
        oldObject.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false' && [([oldObject.metadata.?labels[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).upperAscii()).map(text, size(text) != 18 ? 'none' : text.substring(0, 13) + ':' + text.substring(13, 15) + ':' + text.substring(15)) + [oldObject.metadata.?annotations[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).trim().upperAscii()))].all(ends, size(ends) == 0 || ends.exists(end, !end.matches(r'^((19(7[1-9]|[89][0-9])|[2-9][0-9]{3})-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([2-9][0-9](0[48]|[2468][048]|[13579][26])|([2468][048]|[3579][26])00)-02-29)T([01][0-9]|2[0-3])(:[0-5][0-9]){2}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')))
    - name: oldEnds
      expression: >-
        ([oldObject.metadata.?labels[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).upperAscii()).map(text, size(text) != 18 ? 'none' : text.substring(0, 13) + ':' + text.substring(13, 15) + ':' + text.substring(15)) + [oldObject.metadata.?annotations[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).trim().upperAscii()))
    - name: oldWriters
      expression: >-
        oldObject.metadata.?managedFields.orValue([])
        .map(entry, entry.?fieldsV1[?'f:metadata'][?'f:labels'][?'f:lapse.dev/protect'].hasValue(), entry.?manager.orValue(''))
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
        'so it takes the right to delete ' + request.resource.resource + (request.resource.group == '' ? '' : '.' + request.resource.group)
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
---
# A protection that lapse could not honour is refused when it is written. If this check fails, it refuses nothing.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lapse.check-protections
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  failurePolicy: Ignore
  # The aggregated role shows whether lapse has been given a right to delete since it was installed.
  paramKind: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}
  matchConstraints:
    # No selector can pick an annotation, so this at least leaves out the most frequent writes: status and Events.
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE]}
    excludeResourceRules:
      - {apiGroups: ["", events.k8s.io], apiVersions: ["*"], resources: [events], operations: ["*"]}
    objectSelector:
      matchExpressions: [{key: app.kubernetes.io/name, operator: NotIn, values: [lapse]}]
  matchConditions:
    # Kubernetes only copies what was written elsewhere, and to refuse it would stop a rollout.
    # "lapse restore" brings an object back even if lapse can no longer see it.
    - name: someone-means-to-protect
      expression: >-
        (oldObject == null || request.resource.resource in ['persistentvolumes', 'volumesnapshotcontents'] ||
        object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations ||
        object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences) &&
        (object.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false' ||
        [object.metadata.?labels.orValue({}), object.metadata.?annotations.orValue({})].exists(keys, keys.exists(key,
        key.matches(r'(?i)^lapse[-_./]*(dev|io|com)?[-_./]*protect(ed|ion|s)?$') || key.matches(r'(?i)^cleanup[-_./]*kyverno[-_./]*io[-_./]*ttl$') && keys[key].lowerAscii() in ['never', 'forever']))) &&
        !request.userInfo.username.matches('^system:(kube-controller-manager$|apiserver$|node:|serviceaccount:kube-system:)') &&
        request.?options.?fieldManager.orValue('') != 'lapse-restore'
  variables:
    - name: resource
      expression: "request.resource.resource + (request.resource.group == '' ? '' : '.' + request.resource.group)"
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
        variables.home in ["kube-system","kube-public","kube-node-lease","lapse"] ||
        has(object.metadata.namespace) &&
        (namespaceObject.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false' && [([namespaceObject.metadata.?labels[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).upperAscii()).map(text, size(text) != 18 ? 'none' : text.substring(0, 13) + ':' + text.substring(13, 15) + ':' + text.substring(15)) + [namespaceObject.metadata.?annotations[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).trim().upperAscii()))].all(ends, size(ends) == 0 || ends.exists(end, !end.matches(r'^((19(7[1-9]|[89][0-9])|[2-9][0-9]{3})-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([2-9][0-9](0[48]|[2468][048]|[13579][26])|([2468][048]|[3579][26])00)-02-29)T([01][0-9]|2[0-3])(:[0-5][0-9]){2}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$'))) ||
        namespaceObject.metadata.?annotations[?'lapse.dev/protect'].orValue('false') != 'false')
    # lapse reads each Namespace whole, so the annotation will do there. A TTL of never does not cover its contents.
    - name: isProtected
      expression: >-
        object != null && (object.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false' ||
        (variables.resource == 'namespaces' ? object.metadata.?annotations[?'lapse.dev/protect'].orValue('false') != 'false' :
        object.metadata.?labels[?'cleanup.kyverno.io/ttl'].orValue('').lowerAscii() in ['never', 'forever']))
    # By an owner reference, or as Kubernetes' controllers delete it after a claim, a snapshot, a ServiceAccount or a Service.
    - name: isDependent
      expression: >-
        size(object.metadata.?ownerReferences.orValue([])) > 0 ||
        variables.resource in ['endpoints', 'ipaddresses.networking.k8s.io'] ||
        variables.resource == 'persistentvolumes' && object.spec.persistentVolumeReclaimPolicy != 'Retain' ||
        variables.resource == 'volumesnapshotcontents.snapshot.storage.k8s.io' && object.spec.deletionPolicy != 'Retain' ||
        variables.resource == 'secrets' && object.type == 'kubernetes.io/service-account-token'
    - name: strayKeys
      expression: >-
        object == null ? [] :
        [object.metadata.?labels.orValue({})].map(keys, keys.filter(key,
        !(key in ['lapse.dev/protect', 'cleanup.kyverno.io/ttl']) &&
        (key.matches(r'(?i)^lapse[-_./]*(dev|io|com)?[-_./]*protect(ed|ion|s)?$') && keys[key].lowerAscii() != 'false' ||
        key.matches(r'(?i)^cleanup[-_./]*kyverno[-_./]*io[-_./]*ttl$') && keys[key].lowerAscii() in ['never', 'forever'])).map(key, 'the label ' + key))[0] +
        [object.metadata.?annotations.orValue({})].map(keys, keys.filter(key,
        (key.matches(r'(?i)^lapse[-_./]*(dev|io|com)?[-_./]*protect(ed|ion|s)?$') && keys[key].lowerAscii() != 'false' ||
        key.matches(r'(?i)^cleanup[-_./]*kyverno[-_./]*io[-_./]*ttl$') && keys[key].lowerAscii() in ['never', 'forever'])).map(key, 'the annotation ' + key))[0]
    # lapse reads each Namespace whole, so the annotation will do there. A TTL of never does not cover its contents.
    - name: wasProtected
      expression: >-
        oldObject != null && (oldObject.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false' ||
        (variables.resource == 'namespaces' ? oldObject.metadata.?annotations[?'lapse.dev/protect'].orValue('false') != 'false' :
        oldObject.metadata.?labels[?'cleanup.kyverno.io/ttl'].orValue('').lowerAscii() in ['never', 'forever']))
    # By an owner reference, or as Kubernetes' controllers delete it after a claim, a snapshot, a ServiceAccount or a Service.
    - name: wasDependent
      expression: >-
        size(oldObject.metadata.?ownerReferences.orValue([])) > 0 ||
        variables.resource in ['endpoints', 'ipaddresses.networking.k8s.io'] ||
        variables.resource == 'persistentvolumes' && oldObject.spec.persistentVolumeReclaimPolicy != 'Retain' ||
        variables.resource == 'volumesnapshotcontents.snapshot.storage.k8s.io' && oldObject.spec.deletionPolicy != 'Retain' ||
        variables.resource == 'secrets' && oldObject.type == 'kubernetes.io/service-account-token'
    - name: oldStrayKeys
      expression: >-
        oldObject == null ? [] :
        [oldObject.metadata.?labels.orValue({})].map(keys, keys.filter(key,
        !(key in ['lapse.dev/protect', 'cleanup.kyverno.io/ttl']) &&
        (key.matches(r'(?i)^lapse[-_./]*(dev|io|com)?[-_./]*protect(ed|ion|s)?$') && keys[key].lowerAscii() != 'false' ||
        key.matches(r'(?i)^cleanup[-_./]*kyverno[-_./]*io[-_./]*ttl$') && keys[key].lowerAscii() in ['never', 'forever'])).map(key, 'the label ' + key))[0] +
        [oldObject.metadata.?annotations.orValue({})].map(keys, keys.filter(key,
        (key.matches(r'(?i)^lapse[-_./]*(dev|io|com)?[-_./]*protect(ed|ion|s)?$') && keys[key].lowerAscii() != 'false' ||
        key.matches(r'(?i)^cleanup[-_./]*kyverno[-_./]*io[-_./]*ttl$') && keys[key].lowerAscii() in ['never', 'forever'])).map(key, 'the annotation ' + key))[0]
    - name: newStrayKeys
      expression: variables.strayKeys.filter(key, !(key in variables.oldStrayKeys))
    - name: isHidden
      expression: >-
        [authorizer.serviceAccount('lapse', 'lapse').group(request.resource.group).resource(request.resource.resource).check('list')].all(answer, !answer.allowed() && !answer.errored())
    - name: goesWithNamespace
      expression: >-
        has(object.metadata.namespace) && variables.home != 'default' &&
        !(namespaceObject.metadata.?labels[?'cleanup.kyverno.io/ttl'].orValue('').lowerAscii() in ['never', 'forever']) &&
        (authorizer.serviceAccount('lapse', 'lapse').group('').resource('namespaces').name(variables.home).check('delete').allowed() ||
        authorizer.serviceAccount('lapse', 'lapse').group('project.openshift.io').resource('projects').check('delete').allowed())
    # A role can also be bound by hand, so the likely resources are asked about. An expression can afford two checks.
    - name: deletesItOrItsOwner
      expression: >-
        authorizer.serviceAccount('lapse', 'lapse').group(request.resource.group).resource(request.resource.resource).namespace(variables.home).check('delete').allowed() ||
        size(variables.owners) > 0 && [string(variables.owners[0].kind).lowerAscii()].exists(kind,
        authorizer.serviceAccount('lapse', 'lapse').group(variables.owners[0].apiVersion.find('^.*/').replace('/', ''))
        .resource(kind.matches('(s|x|ch|sh)$') ? kind + 'es' : kind.matches('[^aeiou]y$') ? kind.substring(0, size(kind) - 1) + 'ies' : kind + 's').namespace(variables.home).name(variables.owners[0].name).check('delete').allowed())
    - name: deletes0
      expression: >-
        authorizer.serviceAccount('lapse', 'lapse').group('').resource('namespaces').namespace(variables.home).check('delete').allowed() ||
        authorizer.serviceAccount('lapse', 'lapse').group('').resource('pods').namespace(variables.home).check('delete').allowed()
    - name: deletes1
      expression: >-
        authorizer.serviceAccount('lapse', 'lapse').group('batch').resource('jobs').namespace(variables.home).check('delete').allowed() ||
        authorizer.serviceAccount('lapse', 'lapse').group('batch').resource('cronjobs').namespace(variables.home).check('delete').allowed()
    - name: deletes2
      expression: >-
        authorizer.serviceAccount('lapse', 'lapse').group('apps').resource('deployments').namespace(variables.home).check('delete').allowed() ||
        authorizer.serviceAccount('lapse', 'lapse').group('apps').resource('statefulsets').namespace(variables.home).check('delete').allowed()
    - name: deletes3
      expression: >-
        authorizer.serviceAccount('lapse', 'lapse').group('').resource('configmaps').namespace(variables.home).check('delete').allowed() ||
        authorizer.serviceAccount('lapse', 'lapse').group('').resource('secrets').namespace(variables.home).check('delete').allowed()
    - name: deletes4
      expression: >-
        authorizer.serviceAccount('lapse', 'lapse').group('').resource('persistentvolumeclaims').namespace(variables.home).check('delete').allowed() ||
        authorizer.serviceAccount('lapse', 'lapse').group('').resource('services').namespace(variables.home).check('delete').allowed()
    - name: deletes5
      expression: >-
        authorizer.serviceAccount('lapse', 'lapse').group('').resource('serviceaccounts').namespace(variables.home).check('delete').allowed() ||
        authorizer.serviceAccount('lapse', 'lapse').group('snapshot.storage.k8s.io').resource('volumesnapshots').namespace(variables.home).check('delete').allowed()
    # A chain of owners can end in any resource, so any right to delete counts.
    - name: deletesSomething
      expression: "dyn(params).?rules.orValue([]).exists(rule, rule.verbs.exists(verb, verb in ['delete', '*'])) || variables.deletesItOrItsOwner || variables.deletes0 || variables.deletes1 || variables.deletes2 || variables.deletes3 || variables.deletes4 || variables.deletes5"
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
        ' with a ClusterRole labelled lapse.dev/aggregate-to-controller=true, or set presets.readEverything in its chart'
    - expression: variables.isProtected || size(variables.newStrayKeys) == 0 || variables.isOutOfReach || !variables.deletesSomething
      reason: Forbidden
      messageExpression: >-
        variables.newStrayKeys[0] + (variables.newStrayKeys[0] == 'the annotation lapse.dev/protect' ?
        ' alone is not enough, as lapse finds protected objects by their labels' : ' protects nothing') +
        ': write the label lapse.dev/protect=true'
---
# The same, in a namespace that has bound lapse a role of its own.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lapse.check-protections-by-role
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding}
  matchConstraints:
    # No selector can pick an annotation, so this at least leaves out the most frequent writes: status and Events.
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE], scope: Namespaced}
    excludeResourceRules:
      - {apiGroups: ["", events.k8s.io], apiVersions: ["*"], resources: [events], operations: ["*"]}
    objectSelector:
      matchExpressions: [{key: app.kubernetes.io/name, operator: NotIn, values: [lapse]}]
  matchConditions:
    # Kubernetes only copies what was written elsewhere, and to refuse it would stop a rollout.
    # "lapse restore" brings an object back even if lapse can no longer see it.
    - name: someone-means-to-protect
      expression: >-
        dyn(params).?subjects.orValue([]).exists(subject, subject.kind == 'ServiceAccount' && subject.name == 'lapse' &&
        subject.?namespace.orValue('') == 'lapse') &&
        (oldObject == null || request.resource.resource in ['persistentvolumes', 'volumesnapshotcontents'] ||
        object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations ||
        object.metadata.?ownerReferences != oldObject.metadata.?ownerReferences) &&
        (object.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false' ||
        [object.metadata.?labels.orValue({}), object.metadata.?annotations.orValue({})].exists(keys, keys.exists(key,
        key.matches(r'(?i)^lapse[-_./]*(dev|io|com)?[-_./]*protect(ed|ion|s)?$') || key.matches(r'(?i)^cleanup[-_./]*kyverno[-_./]*io[-_./]*ttl$') && keys[key].lowerAscii() in ['never', 'forever']))) &&
        !request.userInfo.username.matches('^system:(kube-controller-manager$|apiserver$|node:|serviceaccount:kube-system:)') &&
        request.?options.?fieldManager.orValue('') != 'lapse-restore'
  variables:
    - name: resource
      expression: "request.resource.resource + (request.resource.group == '' ? '' : '.' + request.resource.group)"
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
        variables.home in ["kube-system","kube-public","kube-node-lease","lapse"] ||
        has(object.metadata.namespace) &&
        (namespaceObject.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false' && [([namespaceObject.metadata.?labels[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).upperAscii()).map(text, size(text) != 18 ? 'none' : text.substring(0, 13) + ':' + text.substring(13, 15) + ':' + text.substring(15)) + [namespaceObject.metadata.?annotations[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).trim().upperAscii()))].all(ends, size(ends) == 0 || ends.exists(end, !end.matches(r'^((19(7[1-9]|[89][0-9])|[2-9][0-9]{3})-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([2-9][0-9](0[48]|[2468][048]|[13579][26])|([2468][048]|[3579][26])00)-02-29)T([01][0-9]|2[0-3])(:[0-5][0-9]){2}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$'))) ||
        namespaceObject.metadata.?annotations[?'lapse.dev/protect'].orValue('false') != 'false')
    # lapse reads each Namespace whole, so the annotation will do there. A TTL of never does not cover its contents.
    - name: isProtected
      expression: >-
        object != null && (object.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false' ||
        (variables.resource == 'namespaces' ? object.metadata.?annotations[?'lapse.dev/protect'].orValue('false') != 'false' :
        object.metadata.?labels[?'cleanup.kyverno.io/ttl'].orValue('').lowerAscii() in ['never', 'forever']))
    # By an owner reference, or as Kubernetes' controllers delete it after a claim, a snapshot, a ServiceAccount or a Service.
    - name: isDependent
      expression: >-
        size(object.metadata.?ownerReferences.orValue([])) > 0 ||
        variables.resource in ['endpoints', 'ipaddresses.networking.k8s.io'] ||
        variables.resource == 'persistentvolumes' && object.spec.persistentVolumeReclaimPolicy != 'Retain' ||
        variables.resource == 'volumesnapshotcontents.snapshot.storage.k8s.io' && object.spec.deletionPolicy != 'Retain' ||
        variables.resource == 'secrets' && object.type == 'kubernetes.io/service-account-token'
    - name: strayKeys
      expression: >-
        object == null ? [] :
        [object.metadata.?labels.orValue({})].map(keys, keys.filter(key,
        !(key in ['lapse.dev/protect', 'cleanup.kyverno.io/ttl']) &&
        (key.matches(r'(?i)^lapse[-_./]*(dev|io|com)?[-_./]*protect(ed|ion|s)?$') && keys[key].lowerAscii() != 'false' ||
        key.matches(r'(?i)^cleanup[-_./]*kyverno[-_./]*io[-_./]*ttl$') && keys[key].lowerAscii() in ['never', 'forever'])).map(key, 'the label ' + key))[0] +
        [object.metadata.?annotations.orValue({})].map(keys, keys.filter(key,
        (key.matches(r'(?i)^lapse[-_./]*(dev|io|com)?[-_./]*protect(ed|ion|s)?$') && keys[key].lowerAscii() != 'false' ||
        key.matches(r'(?i)^cleanup[-_./]*kyverno[-_./]*io[-_./]*ttl$') && keys[key].lowerAscii() in ['never', 'forever'])).map(key, 'the annotation ' + key))[0]
    # lapse reads each Namespace whole, so the annotation will do there. A TTL of never does not cover its contents.
    - name: wasProtected
      expression: >-
        oldObject != null && (oldObject.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false' ||
        (variables.resource == 'namespaces' ? oldObject.metadata.?annotations[?'lapse.dev/protect'].orValue('false') != 'false' :
        oldObject.metadata.?labels[?'cleanup.kyverno.io/ttl'].orValue('').lowerAscii() in ['never', 'forever']))
    # By an owner reference, or as Kubernetes' controllers delete it after a claim, a snapshot, a ServiceAccount or a Service.
    - name: wasDependent
      expression: >-
        size(oldObject.metadata.?ownerReferences.orValue([])) > 0 ||
        variables.resource in ['endpoints', 'ipaddresses.networking.k8s.io'] ||
        variables.resource == 'persistentvolumes' && oldObject.spec.persistentVolumeReclaimPolicy != 'Retain' ||
        variables.resource == 'volumesnapshotcontents.snapshot.storage.k8s.io' && oldObject.spec.deletionPolicy != 'Retain' ||
        variables.resource == 'secrets' && oldObject.type == 'kubernetes.io/service-account-token'
    - name: oldStrayKeys
      expression: >-
        oldObject == null ? [] :
        [oldObject.metadata.?labels.orValue({})].map(keys, keys.filter(key,
        !(key in ['lapse.dev/protect', 'cleanup.kyverno.io/ttl']) &&
        (key.matches(r'(?i)^lapse[-_./]*(dev|io|com)?[-_./]*protect(ed|ion|s)?$') && keys[key].lowerAscii() != 'false' ||
        key.matches(r'(?i)^cleanup[-_./]*kyverno[-_./]*io[-_./]*ttl$') && keys[key].lowerAscii() in ['never', 'forever'])).map(key, 'the label ' + key))[0] +
        [oldObject.metadata.?annotations.orValue({})].map(keys, keys.filter(key,
        (key.matches(r'(?i)^lapse[-_./]*(dev|io|com)?[-_./]*protect(ed|ion|s)?$') && keys[key].lowerAscii() != 'false' ||
        key.matches(r'(?i)^cleanup[-_./]*kyverno[-_./]*io[-_./]*ttl$') && keys[key].lowerAscii() in ['never', 'forever'])).map(key, 'the annotation ' + key))[0]
    - name: newStrayKeys
      expression: variables.strayKeys.filter(key, !(key in variables.oldStrayKeys))
    - name: isHidden
      expression: >-
        [authorizer.serviceAccount('lapse', 'lapse').group(request.resource.group).resource(request.resource.resource).check('list')].all(answer, !answer.allowed() && !answer.errored())
    - name: goesWithNamespace
      expression: "false"
    # A chain of owners can end in any resource, so any right to delete counts.
    - name: deletesSomething
      expression: "true"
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
        ' with a ClusterRole labelled lapse.dev/aggregate-to-controller=true, or set presets.readEverything in its chart'
    - expression: variables.isProtected || size(variables.newStrayKeys) == 0 || variables.isOutOfReach || !variables.deletesSomething
      reason: Forbidden
      messageExpression: >-
        variables.newStrayKeys[0] + (variables.newStrayKeys[0] == 'the annotation lapse.dev/protect' ?
        ' alone is not enough, as lapse finds protected objects by their labels' : ' protects nothing') +
        ': write the label lapse.dev/protect=true'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lapse.ttl
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["CREATE","UPDATE"]}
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
        object.metadata.?labels[?'cleanup.kyverno.io/ttl'].orValue('').matches(r'^(0|([0-9]{1,3}[smhdw]){1,5}|[2-9][0-9]{3}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)([Tt]([01][0-9]|2[0-3])([0-5][0-9]){2}(\.[0-9]+)?[Zz])?)$') &&
        authorizer.serviceAccount('lapse', 'lapse').group(request.resource.group).resource(request.resource.resource).check('delete').allowed() &&
        authorizer.serviceAccount('lapse', 'lapse').group(request.resource.group).resource(request.resource.resource).check('watch').allowed())
  variables:
    - name: ttl
      expression: string(object.metadata.labels['cleanup.kyverno.io/ttl'])
    - name: isNever
      expression: variables.ttl.lowerAscii() in ['never', 'forever']
    - name: isDate
      expression: >-
        variables.ttl >= '1970' && variables.ttl.matches(r'^([0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|([0-9]{2}(0[48]|[2468][048]|[13579][26])|([2468][048]|[3579][26])00)-02-29)([Tt]([01][0-9]|2[0-3])([0-5][0-9]){2}(\.[0-9]+)?[Zz])?$')
    - name: seconds
      expression: >-
        variables.ttl.lowerAscii().findAll('[0-9.]+[a-z]+').map(term, double(term.find('[0-9.]+')) * {
          'w': 604800.0, 'd': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0, 'ms': 1e-3, 'mil': 1e-3, 'u': 1e-6, 'mic': 1e-6, 'n': 1e-9
        }[term.find('ms|mil|mic|[a-z]')]).sum()
    - name: isDuration
      expression: >-
        variables.ttl.matches(r'^(0|[0-9]+(\.[0-9]*)?((m|(?i:[num]s|(nano|micro|milli)(sec(ond)?)?s?|s|sec(ond)?s?|min(ute)?s?|d|days?|w|w(ee)?ks?))|(?i:h|h(ou)?rs?)([-_]?[0-9]+(\.[0-9]*)?M)?)([-_]?[0-9]+(\.[0-9]*)?((m|(?i:[num]s|(nano|micro|milli)(sec(ond)?)?s?|s|sec(ond)?s?|min(ute)?s?|d|days?|w|w(ee)?ks?))|(?i:h|h(ou)?rs?)([-_]?[0-9]+(\.[0-9]*)?M)?))*|(?i:P([0-9]+(\.[0-9]*)?W)?([0-9]+(\.[0-9]*)?D)?(T([0-9]+(\.[0-9]*)?H)?([0-9]+(\.[0-9]*)?M)?([0-9]+(\.[0-9]*)?S)?)?))$') &&
        !variables.ttl.matches('(?i)^P$|T$') && (!variables.ttl.matches('[0-9]{4}') || variables.seconds < 9223372036.854776)
    - name: resource
      expression: "request.resource.resource + (request.resource.group == '' ? '' : '.' + request.resource.group)"
    - name: expires
      expression: variables.isDuration || variables.isDate
    - name: mayDelete
      expression: "authorizer.serviceAccount('lapse', 'lapse').group(request.resource.group).resource(request.resource.resource).check('delete').allowed()"
    - name: mayList
      expression: "authorizer.serviceAccount('lapse', 'lapse').group(request.resource.group).resource(request.resource.resource).check('list').allowed()"
    - name: mayWatch
      expression: "authorizer.serviceAccount('lapse', 'lapse').group(request.resource.group).resource(request.resource.resource).check('watch').allowed()"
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
        ': grant list, watch and delete with a ClusterRole labelled lapse.dev/aggregate-to-controller=true'
    - expression: "!variables.expires || !variables.mayDelete || variables.mayList && variables.mayWatch"
      messageExpression: >-
        'this object will not expire, as lapse has no right to list and watch ' + variables.resource +
        ': grant both with a ClusterRole labelled lapse.dev/aggregate-to-controller=true'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: lapse.protection
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*/*"], operations: ["CREATE","UPDATE"]}
    excludeResourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [namespaces, namespaces/*], operations: ["*"]}
    objectSelector:
      matchExpressions: [{key: app.kubernetes.io/name, operator: NotIn, values: [lapse]}]
  matchConditions:
    - name: not-lapses-own
      expression: object.metadata.?namespace.orValue('') != 'lapse'
    - name: protects
      expression: >-
        (object.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false') &&
        (oldObject == null || !(oldObject.metadata.?labels[?'lapse.dev/protect'].orValue('false') != 'false'))
  validations:
    - expression: "authorizer.serviceAccount('lapse', 'lapse').group(request.resource.group).resource(request.resource.resource).check('list').allowed()"
      messageExpression: >-
        'lapse cannot see this protection, as it has no right to list ' + request.resource.resource + (request.resource.group == '' ? '' : '.' + request.resource.group) +
        ', so it will keep no Namespace or owner that lapse may come to delete: grant list and watch with a ClusterRole labelled lapse.dev/aggregate-to-controller=true'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lapse.backstop
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  policyName: lapse.backstop
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lapse.certificate
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  policyName: lapse.certificate
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lapse.delete-right
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  policyName: lapse.delete-right
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lapse.protection-ends
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  policyName: lapse.protection-ends
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lapse.check-protections
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  policyName: lapse.check-protections
  validationActions: [Deny]
  paramRef: {name: lapse, parameterNotFoundAction: Allow}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lapse.check-protections-by-role
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  policyName: lapse.check-protections-by-role
  validationActions: [Deny]
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lapse.ttl
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  policyName: lapse.ttl
  validationActions: [Warn]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lapse.protection.label
  labels:
    app.kubernetes.io/name: lapse
    app.kubernetes.io/instance: "lapse"
    lapse.dev/protect: "true"
spec:
  policyName: lapse.protection
  validationActions: [Warn]
  matchResources:
    objectSelector: {"matchExpressions":[{"key":"lapse.dev/protect","operator":"Exists"}]}
