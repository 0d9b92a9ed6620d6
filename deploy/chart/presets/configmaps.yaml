# Lets ConfigMaps expire.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lapse:configmaps
  labels:
    lapse.dev/aggregate-to-controller: "true"
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, delete]
