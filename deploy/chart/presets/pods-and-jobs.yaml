# Lets Pods and Jobs expire.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lapse:pods-and-jobs
  labels:
    lapse.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  # To follow a protected Pod up to its owners.
  - apiGroups: [apps]
    resources: [replicasets, deployments, statefulsets, daemonsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get]
