apiVersion: v1
kind: ConfigMap
metadata:
  name: report-nightly
data: {result: passed}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: report-release
  labels:
    lapse.dev/protect: "true"
data: {result: passed}
