# Completed qualification Jobs go after 2h, and transient generated ConfigMaps after 6h.
# Two more wishes need no line here:
# - anything with the label lapse.dev/protect is never deleted;
# - anything with an owner that allowedOwners does not list, such as a customer-data controller, is left alone.
apiVersion: lapse.dev/v1alpha1
kind: ClusterExpiryPolicy
metadata:
  name: qualification-jobs
spec:
  match:
    resources: [jobs.batch]
    selector:
      matchLabels: {suite: qualification}
  exclude:
    - names: ["baseline-*"]
  conditions:
    - name: succeeded
      expression: object.status.?succeeded.orValue(0) > 0
  expire: {after: 2h, from: Finished}
  allowedOwners: [CronJob.batch]
  limits: {deletesPerSecond: 20, maxDeletes: 500, per: 1h}
---
apiVersion: lapse.dev/v1alpha1
kind: ClusterExpiryPolicy
metadata:
  name: generated-configmaps
spec:
  match:
    resources: [configmaps]
    selector:
      matchLabels: {generated: "true", lifetime: transient}
  expire: {after: 6h}
