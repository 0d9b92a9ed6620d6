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
      # The kubelet gives the reason. A drain, a preemption or a taint gives only the condition.
      expression: >-
        object.status.?reason.orValue('') == 'Evicted' ||
        object.status.?conditions.orValue([]).exists(c, c.type == 'DisruptionTarget' && c.status == 'True')
  expire: {after: 15m, from: Finished}
  allowedOwners: ["*"]
