# In the order in which lapse speaks of them.
apiVersion: v1
kind: ConfigMap
metadata:
  name: typo
  labels:
    cleanup.kyverno.io/ttl: "30"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: release-notes
  labels:
    cleanup.kyverno.io/ttl: 2s
    lapse.dev/protect: "true"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: build-cache
  labels:
    cleanup.kyverno.io/ttl: 3s
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: test-fixture
  labels:
    cleanup.kyverno.io/ttl: 4s
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: preview-config
  labels:
    cleanup.kyverno.io/ttl: 5s
