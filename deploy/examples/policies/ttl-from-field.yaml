# Each ConfigMap says in data.keepFor how long it lives: 30m, 2d, never.
apiVersion: lapse.dev/v1alpha1
kind: ExpiryPolicy
metadata:
  name: ttl-from-field
spec:
  match:
    resources: [configmaps]
  conditions:
    - name: has-a-ttl
      expression: object.?data.?keepFor.hasValue()
  expire:
    at: timestamp(object.metadata.creationTimestamp) + ttl(object.data.keepFor)
