apiVersion: lapse.dev/v1alpha1
kind: ExpiryPolicy
metadata:
  name: test-reports
spec:
  match:
    resources: [configmaps]
    names: ["report-*"]
  conditions:
    - {name: passed, expression: "object.data.result == 'passed'"}
  expire: {after: 3s}
