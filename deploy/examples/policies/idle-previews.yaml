# A Namespace goes, with its contents, once nothing has been deployed to it for 20 hours.
apiVersion: lapse.dev/v1alpha1
kind: ClusterExpiryPolicy
metadata:
  name: idle-previews
spec:
  match:
    resources: [namespaces]
    selector:
      matchLabels: {lifetime: until-idle}
  expire: {after: 20h, from: LastDeployed}
  limits: {maxDeletes: 50, per: 1h}
