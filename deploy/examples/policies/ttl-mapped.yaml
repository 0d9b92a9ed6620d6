# The value of data.severity picks the lifetime. Other values never expire.
apiVersion: lapse.dev/v1alpha1
kind: ExpiryPolicy
metadata:
  name: ttl-mapped
spec:
  match:
    resources: [configmaps]
  conditions:
    - name: known-severity
      expression: object.?data.?severity.orValue('') in ['low', 'medium', 'high']
  expire:
    at: >-
      timestamp(object.metadata.creationTimestamp) +
      ttl({'low': '1h', 'medium': '7d', 'high': '30d'}[object.data.severity])
