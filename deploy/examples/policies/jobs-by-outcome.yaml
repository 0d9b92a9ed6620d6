# A Job that succeeded goes after an hour, and one that failed for good after a week.
apiVersion: lapse.dev/v1alpha1
kind: ExpiryPolicy
metadata:
  name: succeeded-jobs
spec:
  match:
    resources: [jobs.batch]
  conditions:
    - name: succeeded
      expression: object.status.?conditions.orValue([]).exists(c, c.type == 'Complete' && c.status == 'True')
  expire: {after: 1h, from: Finished}
  allowedOwners: [CronJob.batch]
---
apiVersion: lapse.dev/v1alpha1
kind: ExpiryPolicy
metadata:
  name: failed-jobs
spec:
  match:
    resources: [jobs.batch]
  conditions:
    - name: failed
      expression: object.status.?conditions.orValue([]).exists(c, c.type == 'Failed' && c.status == 'True')
  expire: {after: 7d, from: Finished}
  allowedOwners: [CronJob.batch]
