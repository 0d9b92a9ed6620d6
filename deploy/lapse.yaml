# Installs lapse with no right to delete anything. Grant those with a ClusterRole like those in examples/roles.
# Policies also need the CRDs in crds or, for Kyverno's formats, Kyverno's own or those in crds/kyverno.
apiVersion: v1
kind: Namespace
metadata:
  name: lapse
  labels:
    app.kubernetes.io/name: lapse
    lapse.dev/protect: "true"
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lapse
  namespace: lapse
  labels:
    app.kubernetes.io/name: lapse
    lapse.dev/protect: "true"
---
# Kubernetes fills this role with the rules of every ClusterRole that one of the selectors picks.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lapse
  labels:
    app.kubernetes.io/name: lapse
    lapse.dev/protect: "true"
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        lapse.dev/aggregate-to-controller: "true"
    # Roles written for Kyverno's cleanup controller. Edit the last two values if its Helm release has another name.
    - matchLabels:
        rbac.kyverno.io/aggregate-to-cleanup-controller: "true"
    - matchLabels:
        app.kubernetes.io/component: cleanup-controller
        app.kubernetes.io/instance: kyverno
        app.kubernetes.io/part-of: kyverno
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lapse:core
  labels:
    app.kubernetes.io/name: lapse
    lapse.dev/protect: "true"
    lapse.dev/aggregate-to-controller: "true"
rules:
  # To know which namespaces are protected. Without this lapse deletes nothing.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # To notice a new custom resource at once.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [lapse.dev]
    resources: [expirypolicies, clusterexpirypolicies]
    verbs: [list, watch]
  - apiGroups: [lapse.dev]
    resources: [expirypolicies/status, clusterexpirypolicies/status]
    verbs: [patch]
  - apiGroups: [kyverno.io]
    resources: [cleanuppolicies, clustercleanuppolicies]
    verbs: [list, watch]
  - apiGroups: [kyverno.io]
    resources: [cleanuppolicies/status, clustercleanuppolicies/status]
    verbs: [patch]
  - apiGroups: [policies.kyverno.io]
    resources: [deletingpolicies, namespaceddeletingpolicies, policyexceptions]
    verbs: [list, watch]
  - apiGroups: [policies.kyverno.io]
    resources: [deletingpolicies/status, namespaceddeletingpolicies/status]
    verbs: [patch]
  # To honour Kyverno's resourceFilters.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kyverno]
    verbs: [list, watch]
  # For the webhook: to check the rights of a policy's author, and to publish its certificate.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [lapse]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lapse
  labels:
    app.kubernetes.io/name: lapse
    lapse.dev/protect: "true"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: lapse
subjects:
  - kind: ServiceAccount
    name: lapse
    namespace: lapse
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lapse
  namespace: lapse
  labels:
    app.kubernetes.io/name: lapse
    lapse.dev/protect: "true"
spec:
  replicas: 1
  # Two processes would each count their own deletions against a policy's limit.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: lapse
  template:
    metadata:
      labels:
        app.kubernetes.io/name: lapse
    spec:
      serviceAccountName: lapse
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: lapse
          # No image is published. docs/install.md says how to build this one.
          image: lapse:local
          imagePullPolicy: IfNotPresent
          args: [run, "--metrics-bind-address=:8080", "--webhook-bind-address=:9443"]
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: metrics
              containerPort: 8080
            - name: webhook
              containerPort: 9443
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
apiVersion: v1
kind: Service
metadata:
  name: lapse
  namespace: lapse
  labels:
    app.kubernetes.io/name: lapse
    lapse.dev/protect: "true"
spec:
  selector:
    app.kubernetes.io/name: lapse
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# lapse fills in the caBundle. While it is down, policies can be deleted but not written; nothing else is affected.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: lapse
  labels:
    app.kubernetes.io/name: lapse
    lapse.dev/protect: "true"
webhooks:
  - name: policies.lapse.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig:
      service: {namespace: lapse, name: lapse, path: /validate}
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
        resources: [deletingpolicies, namespaceddeletingpolicies]
