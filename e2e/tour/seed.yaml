# A Go template of a cluster that a few teams share.
{{- range list "ci" "data-pipelines" "load-tests" "payments-staging"}}
{apiVersion: v1, kind: Namespace, metadata: {name: {{.}} }}
---
{{- end}}
apiVersion: lapse.dev/v1alpha1
kind: ClusterExpiryPolicy
metadata: {name: previews}
spec:
  match: {resources: [namespaces], selector: {matchLabels: {purpose: preview}}}
  expire: {after: 3d, max: 14d}
  limits: {maxDeletes: 20, per: 1h}
---
apiVersion: lapse.dev/v1alpha1
kind: ExpiryPolicy
metadata: {name: build-caches, namespace: ci}
spec:
  match: {resources: [configmaps], selector: {matchLabels: {class: cache}}}
  expire: {after: 5h}
---
apiVersion: lapse.dev/v1alpha1
kind: ExpiryPolicy
metadata: {name: scratch, namespace: load-tests}
spec:
  match: {resources: [configmaps], names: ["scratch-*"]}
  expire: {after: 5s}
  limits: {maxDeletes: 2, per: 1h}
---
apiVersion: lapse.dev/v1alpha1
kind: ExpiryPolicy
metadata: {name: finished-jobs, namespace: data-pipelines}
spec:
  match: {resources: [jobs.batch]}
  expire: {after: 12h, from: Finished}
  suspend: true
---
# Objects
{{- range list "shop-pr-41" "shop-pr-57" "search-pr-12"}}
apiVersion: v1
kind: Namespace
metadata: {name: {{.}}, labels: {purpose: preview}, annotations: {lapse.dev/renewed-at: "{{inHours (between 0 70)}}"}}
---
{{- $namespace := .}}
{{- range list "web" "api" "worker"}}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{.}}, namespace: {{$namespace}}, labels: {cleanup.kyverno.io/ttl: {{between 2 9}}d}}
spec:
  selector: {matchLabels: {app: {{.}} }}
  template: {metadata: {labels: {app: {{.}} }}, spec: {containers: [{name: app, image: example.com/{{.}} }]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{.}}-settings, namespace: {{$namespace}}, labels: {cleanup.kyverno.io/ttl: {{between 20 200}}h}}}
---
{{- end}}
{{- end}}
{{- range $namespace := list "ci" "ci" "ci" "data-pipelines" "data-pipelines" "load-tests" "payments-staging"}}
{{- range list "smoke-test" "integration" "migration" "report" "e2e-suite" "backfill"}}
apiVersion: batch/v1
kind: Job
metadata: {name: {{.}}-{{between 1000 9999}}, namespace: {{$namespace}}, labels: {cleanup.kyverno.io/ttl: {{if eq $namespace "ci"}}{{between 12 2400}}m{{else}}{{between 3 230}}h{{end}} }}
spec: {suspend: true, template: {spec: {restartPolicy: Never, containers: [{name: run, image: example.com/runner}]}}}
---
{{- end}}
{{- end}}
{{- range list "go-modules" "npm" "images"}}
{apiVersion: v1, kind: ConfigMap, metadata: {name: cache-{{.}}, namespace: ci, labels: {class: cache}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: scratch-{{.}}, namespace: load-tests}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: build-log-{{.}}, namespace: ci, labels: {cleanup.kyverno.io/ttl: 2s}}}
---
{{- end}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: demo-orders
  namespace: payments-staging
  labels: {cleanup.kyverno.io/ttl: "0", lapse.dev/protect: "true"}
  annotations: {lapse.dev/protect-until: "{{inHours 96}}", lapse.dev/protect-reason: for the quarterly demo}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: ledger, namespace: payments-staging, labels: {cleanup.kyverno.io/ttl: "0", lapse.dev/protect: "true"}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: fixtures, namespace: data-pipelines, labels: {cleanup.kyverno.io/ttl: 2months}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: developers, namespace: shop-pr-41}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: developer}]
