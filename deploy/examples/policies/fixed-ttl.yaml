# In the namespace where this is applied, ConfigMaps named tmp-* live for 12 hours.
apiVersion: lapse.dev/v1alpha1
kind: ExpiryPolicy
metadata:
  name: fixed-ttl
spec:
  match:
    resources: [configmaps]
    names: ["tmp-*"]
  expire: {after: 12h}
