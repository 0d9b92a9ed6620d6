# A ConfigMap or Secret goes once nothing has used it for a week. Start with dryRun: a program that reads an object through
# the API may leave no trace of that. It needs the chart's presets.readEverything, or the role that "lapse rbac -f" prints.
apiVersion: lapse.dev/v1alpha1
kind: ExpiryPolicy
metadata:
  name: unused-config
spec:
  match:
    resources: [configmaps, secrets]
  expire: {after: 7d, from: Unused}
  limits: {maxDeletes: 100, per: 1d}
  dryRun: true
