# Helm releases named pr-* go 20 hours after their last install, upgrade or rollback. The newest two always stay.
apiVersion: lapse.dev/v1alpha1
kind: ExpiryPolicy
metadata:
  name: preview-releases
spec:
  match:
    resources: [releases.helm.sh]
    names: ["pr-*"]
  expire: {after: 20h, from: LastDeployed}
  keep: {newest: 2}
  limits: {maxDeletes: 20, per: 1h}
