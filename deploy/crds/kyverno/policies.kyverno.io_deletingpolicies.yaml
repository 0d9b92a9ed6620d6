# For clusters that lack Kyverno's CRD of this name. The names, versions and status are the same, so either can replace
# the other. Unknown fields in spec are kept, so that lapse can refuse them: dropped, they might widen the policy.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deletingpolicies.policies.kyverno.io
  labels:
    lapse.dev/protect: "true"
spec:
  group: policies.kyverno.io
  scope: Cluster
  names:
    kind: DeletingPolicy
    plural: deletingpolicies
    shortNames: [dpol]
    categories: [kyverno]
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: Schedule, type: string, jsonPath: .spec.schedule}
        - {name: Ready, type: string, jsonPath: '.status.conditionStatus.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditionStatus.conditions[?(@.type=="Ready")].reason'}
        - {name: Last Run, type: date, jsonPath: .status.lastExecutionTime}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          description: A DeletingPolicy deletes matching objects anywhere in the cluster, on a schedule.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [schedule]
              x-kubernetes-preserve-unknown-fields: true
              properties:
                schedule:
                  description: When to delete, in cron.
                  type: string
                matchConstraints:
                  description: resourceRules, excludeResourceRules, objectSelector and namespaceSelector.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                variables:
                  description: Each a name and a CEL expression.
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                conditions:
                  description: Each a name and a CEL expression. All must be true.
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                deletionPropagationPolicy:
                  description: What becomes of dependents. The default is Background.
                  type: string
                  enum: [Foreground, Background, Orphan]
            status:
              type: object
              properties:
                lastExecutionTime:
                  description: The time of the last run. The next is at the first tick after it.
                  type: string
                  format: date-time
                conditionStatus:
                  type: object
                  properties:
                    ready: {type: boolean}
                    message: {type: string}
                    conditions:
                      description: Ready, and Breaker if the policy has one.
                      type: array
                      items:
                        type: object
                        required: [type, status, reason, message, lastTransitionTime]
                        properties:
                          type: {type: string}
                          status: {type: string}
                          reason: {type: string}
                          message: {type: string}
                          observedGeneration: {type: integer, format: int64}
                          lastTransitionTime: {type: string, format: date-time}
    - {name: v1, served: true, storage: false, subresources: {status: {}}, additionalPrinterColumns: *columns, schema: *schema}
    - {name: v1alpha1, served: true, storage: false, subresources: {status: {}}, additionalPrinterColumns: *columns, schema: *schema}
