# Of the finished Jobs of each pipeline, the newest two stay however old they are. The others go an hour after their end.
apiVersion: lapse.dev/v1alpha1
kind: ExpiryPolicy
metadata:
  name: newest-runs
spec:
  match:
    resources: [jobs.batch]
  keep:
    newest: 2
    groupBy: {labels: [pipeline]}
  expire: {after: 1h, from: Finished}
