# A ConfigMap goes three days after the RFC 3339 time in data.lastUsed. Updating that moves the deadline.
apiVersion: lapse.dev/v1alpha1
kind: ExpiryPolicy
metadata:
  name: ttl-after-timestamp
spec:
  match:
    resources: [configmaps]
  conditions:
    - name: has-been-used
      expression: object.?data.?lastUsed.hasValue()
  expire:
    at: timestamp(object.data.lastUsed) + ttl('3d')
