# For clusters that lack Kyverno's CRD of this name. The names, versions and status are the same, so either can replace
# the other. Unknown fields in spec are kept, so that lapse can refuse them: dropped, they might widen the policy.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cleanuppolicies.kyverno.io
  labels:
    lapse.dev/protect: "true"
spec:
  group: kyverno.io
  scope: Namespaced
  names:
    kind: CleanupPolicy
    plural: cleanuppolicies
    shortNames: [cleanpol]
    categories: [kyverno]
  versions:
    - name: v2
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns: &columns
        - {name: Schedule, type: string, jsonPath: .spec.schedule}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Last Run, type: date, jsonPath: .status.lastExecutionTime}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema: &schema
        openAPIV3Schema:
          description: A CleanupPolicy deletes matching objects in its own namespace, on a schedule.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [schedule, match]
              x-kubernetes-preserve-unknown-fields: true
              properties:
                schedule:
                  description: When to delete, in cron.
                  type: string
                match:
                  description: any or all, each a list of entries with resources.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                exclude:
                  description: As match. What it picks is spared.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                context:
                  description: Named values, each a variable or an apiCall.
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                conditions:
                  description: any and all, each a list of key, operator and value.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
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
    - {name: v2beta1, served: true, storage: false, subresources: {status: {}}, additionalPrinterColumns: *columns, schema: *schema}
