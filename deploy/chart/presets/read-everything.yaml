# Lets lapse see every protection, on Secrets and custom resources too. The right to list Secrets is the right to read them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lapse:read-everything
  labels:
    lapse.dev/aggregate-to-controller: "true"
rules:
  # Not get, which on a subresource such as nodes/proxy does far more than read.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [list, watch]
