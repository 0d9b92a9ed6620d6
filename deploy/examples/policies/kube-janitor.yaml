# Honours kube-janitor's annotations. Add the resources that you annotate to both policies.
apiVersion: lapse.dev/v1alpha1
kind: ClusterExpiryPolicy
metadata:
  name: janitor-ttl
spec:
  match:
    resources: [configmaps, jobs.batch, namespaces]
  conditions:
    - name: annotated
      expression: object.metadata.?annotations[?'janitor/ttl'].hasValue()
  expire:
    at: timestamp(object.metadata.creationTimestamp) + ttl(object.metadata.annotations['janitor/ttl'])
---
apiVersion: lapse.dev/v1alpha1
kind: ClusterExpiryPolicy
metadata:
  name: janitor-expires
spec:
  match:
    resources: [configmaps, jobs.batch, namespaces]
  conditions:
    - name: annotated
      expression: object.metadata.?annotations[?'janitor/expires'].hasValue()
  expire:
    # 2030-01-02, 2030-01-02T03:04 and 2030-01-02T03:04:05Z, all in UTC.
    at: >-
      [object.metadata.annotations['janitor/expires']].map(text,
        timestamp(text + {10: 'T00:00:00Z', 16: ':00Z'}[?size(text)].orValue('')))[0]
