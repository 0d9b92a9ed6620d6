# An evicted Pod stays for 15 minutes, so that its message can be read.
apiVersion: lapse.dev/v1alpha1
kind: ClusterExpiryPolicy
metadata:
  name: evicted-pods
spec:
  match:
    resources: [pods]
  conditions:
    - name: evicted
      expression: object.status.?reason.orValue('') == 'Evicted'
  expire: {after: 15m, from: Finished}
  allowedOwners: ["*"]
