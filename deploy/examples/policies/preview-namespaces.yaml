# A preview Namespace goes, with its contents, 20 hours after its creation or its last lapse.dev/renewed-at.
apiVersion: lapse.dev/v1alpha1
kind: ClusterExpiryPolicy
metadata:
  name: preview-namespaces
spec:
  match:
    resources: [namespaces]
    selector:
      matchLabels: {environment: preview}
  expire: {after: 20h}
  limits: {maxDeletes: 50, per: 1h}
