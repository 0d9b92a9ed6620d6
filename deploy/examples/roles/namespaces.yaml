# Lets Namespaces expire, with everything in them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lapse:namespaces
  labels:
    lapse.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, delete]
  # A protected object keeps its Namespace only if lapse can see it. Add Secrets and custom resources if you protect those.
  - apiGroups: [""]
    resources: [configmaps, persistentvolumeclaims, pods, services]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [get, list, watch]
