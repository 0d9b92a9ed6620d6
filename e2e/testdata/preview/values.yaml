colour: green
password: hush-hush-value
# A Deployment with a claim, a StatefulSet, a Service, an account and a kept ConfigMap.
workloads: false
# Further documents, which may use {{ .Release }}.
extra: ""
