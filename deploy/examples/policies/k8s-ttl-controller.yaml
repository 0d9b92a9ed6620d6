# Honours k8s-ttl-controller's annotations, refreshed-at included. Add the resources that you annotate.
apiVersion: lapse.dev/v1alpha1
kind: ClusterExpiryPolicy
metadata:
  name: k8s-ttl-controller
spec:
  match:
    resources: [configmaps, jobs.batch, namespaces]
  conditions:
    - name: annotated
      expression: object.metadata.?annotations[?'k8s-ttl-controller.twin.sh/ttl'].hasValue()
  expire:
    at: >-
      timestamp(object.metadata.annotations[?'k8s-ttl-controller.twin.sh/refreshed-at'].orValue(object.metadata.creationTimestamp)) +
      ttl(object.metadata.annotations['k8s-ttl-controller.twin.sh/ttl'])
