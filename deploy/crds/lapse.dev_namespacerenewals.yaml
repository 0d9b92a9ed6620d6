---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    lapse.dev/protect: "true"
  name: namespacerenewals.lapse.dev
spec:
  group: lapse.dev
  names:
    kind: NamespaceRenewal
    listKind: NamespaceRenewalList
    plural: namespacerenewals
    singular: namespacerenewal
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.renewedAt
      name: Renewed
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NamespaceRenewal renews the Namespace that it is in, under the policies that set expire.max.
          "lapse ttl namespace/NAME --extend 1d" writes it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: spec has the time.
            properties:
              renewedAt:
                description: renewedAt is the time from which the policy's after counts.
                  It may be ahead.
                format: date-time
                maxLength: 40
                pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[+-][0-9]{2}:[0-9]{2})$
                type: string
                x-kubernetes-validations:
                - message: a renewal cannot go back, as that could have the Namespace
                    deleted
                  rule: self >= oldSelf
            required:
            - renewedAt
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'a namespace has one renewal, and its name is: namespace'
          rule: self.metadata.name == 'namespace'
    served: true
    storage: true
    subresources: {}
