apiVersion: v2
name: lapse
description: Deletes Kubernetes objects at the moment they expire, and never one that should stay
type: application
version: 0.1.0
# The first release in which ValidatingAdmissionPolicy is stable.
kubeVersion: ">=1.30.0-0"
keywords: [ttl, cleanup, expiry, kyverno]
annotations:
  licenses: Apache-2.0
