apiVersion: v1
kind: Namespace
metadata:
  name: lapse
  labels:
    app.kubernetes.io/name: lapse
    lapse.dev/protect: "true"
    pod-security.kubernetes.io/enforce: restricted
