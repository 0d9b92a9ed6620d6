# A Job that succeeded goes after an hour, and one that failed for good after a week.
apiVersion: lapse.dev/v1alpha1
kind: ExpiryPolicy
metadata:
  name: succeeded-jobs
spec:
  match:
    resources: [jobs.batch]
  expire: {after: 1h, from: Finished, outcome: Succeeded}
  allowedOwners: [CronJob.batch]
---
apiVersion: lapse.dev/v1alpha1
kind: ExpiryPolicy
metadata:
  name: failed-jobs
spec:
  match:
    resources: [jobs.batch]
  expire: {after: 7d, from: Finished, outcome: Failed}
  allowedOwners: [CronJob.batch]
