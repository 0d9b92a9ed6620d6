---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    lapse.dev/protect: "true"
  name: expirypolicies.lapse.dev
spec:
  group: lapse.dev
  names:
    categories:
    - lapse
    kind: ExpiryPolicy
    listKind: ExpiryPolicyList
    plural: expirypolicies
    shortNames:
    - expol
    singular: expirypolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.matched
      name: Matched
      type: integer
    - jsonPath: .status.protected
      name: Protected
      type: integer
    - jsonPath: .status.deleted
      name: Deleted
      type: integer
    - jsonPath: .status.nextDeadline
      name: Next
      type: string
    - jsonPath: .spec.match.resources
      name: Resources
      priority: 1
      type: string
    - jsonPath: .spec.schedule
      name: Schedule
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ExpiryPolicy gives deadlines to a class of objects in its own
          namespace.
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
            description: spec says which objects expire, and when.
            properties:
              allowedOwners:
                description: |-
                  allowedOwners lists the kinds, such as CronJob.batch, that may own a matched object; "*" allows any.
                  An object with any other owner is kept. By default that is every object that has an owner. Without "*", so is
                  one that Helm, Argo CD or Flux is told to keep.
                items:
                  maxLength: 317
                  type: string
                maxItems: 64
                type: array
              conditions:
                description: conditions must all be true. They are evaluated in order,
                  up to the first that is not.
                items:
                  description: Condition is a test on a matched object.
                  properties:
                    expression:
                      description: expression is CEL over object, namespaceObject
                        and, with a schedule, now. If it fails, the object is kept.
                      maxLength: 4096
                      minLength: 1
                      type: string
                    name:
                      description: name stands for the condition in messages.
                      maxLength: 63
                      minLength: 1
                      type: string
                  required:
                  - expression
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              dryRun:
                description: dryRun makes the policy write audit lines and status,
                  and delete nothing.
                type: boolean
              exclude:
                description: exclude takes objects out again. One entry whose fields
                  all hold is enough.
                items:
                  description: Exclusion takes objects out of a policy.
                  minProperties: 1
                  properties:
                    names:
                      description: names are names of objects, in which * stands for
                        any text and ? for one character.
                      items:
                        maxLength: 253
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    namespaceSelector:
                      description: namespaceSelector picks objects by the labels of
                        their Namespace.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    namespaces:
                      description: namespaces are names of namespaces, with * and
                        ? as in names. A Namespace counts as being in itself.
                      items:
                        maxLength: 63
                        type: string
                      maxItems: 256
                      minItems: 1
                      type: array
                    resources:
                      description: resources limits the exclusion to some of the matched
                        resources.
                      items:
                        maxLength: 317
                        type: string
                      maxItems: 64
                      minItems: 1
                      type: array
                    selector:
                      description: selector picks objects by their labels.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
                                type: string
                              operator:
                                description: |-
                                  operator represents a key's relationship to a set of values.
                                  Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: |-
                                  values is an array of string values. If the operator is In or NotIn,
                                  the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                  the values array must be empty. This array is replaced during a strategic
                                  merge patch.
                                items:
                                  type: string
                                type: array
                                x-kubernetes-list-type: atomic
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                          x-kubernetes-list-type: atomic
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: |-
                            matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                            map is equivalent to an element of matchExpressions, whose key field is "key", the
                            operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                  type: object
                maxItems: 64
                type: array
              expire:
                description: expire says when a matched object's time is up. Without
                  it, that is at once.
                properties:
                  after:
                    description: 'after is a duration as in the TTL label: 90s, 2h,
                      7d. It counts from the annotation lapse.dev/renewed-at where
                      that is later.'
                    maxLength: 63
                    minLength: 1
                    type: string
                  at:
                    description: at is CEL over object and namespaceObject that gives
                      a timestamp. ttl(string) reads a duration as the label does.
                    maxLength: 4096
                    minLength: 1
                    type: string
                  from:
                    description: |-
                      from is what after counts from: Created (the default); Finished, for Jobs, Pods and other runs; Unused, for
                      ConfigMaps, Secrets and PersistentVolumeClaims; or LastDeployed, for Namespaces and Helm releases.
                    enum:
                    - Created
                    - Finished
                    - Unused
                    - LastDeployed
                    type: string
                  max:
                    description: max is the age past which no renewal carries the
                      deadline. With it, the members of a Namespace can renew that.
                    maxLength: 63
                    minLength: 1
                    type: string
                  outcome:
                    nullable: true
                    description: 'outcome limits from: Finished to the runs that have
                      Succeeded, or to those that have Failed. The default is both.'
                    enum:
                    - Succeeded
                    - Failed
                    type: string
                type: object
                x-kubernetes-validations:
                - message: set either after or at
                  rule: has(self.after) != has(self.at)
                - message: from needs after
                  rule: '!has(self.from) || has(self.after)'
                - message: max needs after
                  rule: '!has(self.max) || has(self.after)'
                - message: 'outcome needs from: Finished'
                  rule: '!has(self.outcome) || has(self.from) && self.from == ''Finished'''
                - message: 'outcome is empty, which would take runs of both outcomes:
                    fill it in, or leave it out'
                  rule: dyn(self).size() == [has(self.after), has(self.from), has(self.outcome),
                    has(self.at), has(self.max)].filter(set, set).size()
              gracePeriodSeconds:
                description: gracePeriodSeconds is sent with each deletion. The default
                  is the object's own.
                format: int64
                minimum: 0
                type: integer
              keep:
                nullable: true
                description: keep spares the newest of the objects that would expire.
                properties:
                  groupBy:
                    nullable: true
                    description: groupBy divides the objects of one resource in one
                      namespace further.
                    minProperties: 1
                    properties:
                      labels:
                        nullable: true
                        description: labels are the keys of labels whose values they
                          share, such as tekton.dev/pipeline.
                        items:
                          maxLength: 317
                          type: string
                        maxItems: 16
                        minItems: 1
                        type: array
                      owner:
                        description: owner groups them by their controller or, without
                          one, their first owner. allowedOwners must list its kind.
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: 'labels is empty, which would make one group of all:
                        fill it in, or leave it out'
                      rule: dyn(self).size() == [has(self.labels), has(self.owner)].filter(set,
                        set).size()
                  newest:
                    description: newest is how many stay in each group, by their creation.
                      Runs that have not finished neither count nor go.
                    format: int32
                    minimum: 1
                    type: integer
                required:
                - newest
                type: object
                x-kubernetes-validations:
                - message: 'groupBy is empty, which would make one group of all: fill
                    it in, or leave it out'
                  rule: dyn(self).size() == [has(self.newest), has(self.groupBy)].filter(set,
                    set).size()
              limits:
                description: limits bounds how fast and how much the policy deletes.
                properties:
                  deletesPerSecond:
                    description: deletesPerSecond paces the policy, within the controller's
                      own rate.
                    format: int32
                    minimum: 1
                    type: integer
                  maxDeletes:
                    description: |-
                      maxDeletes is a breaker. If the objects now due and those deleted within per would pass it, none of them is
                      deleted until the policy is edited.
                    format: int32
                    minimum: 1
                    type: integer
                  per:
                    description: per is the breaker's window, as a duration. The default
                      is 1h.
                    maxLength: 63
                    minLength: 1
                    type: string
                type: object
                x-kubernetes-validations:
                - message: per needs maxDeletes
                  rule: '!has(self.per) || has(self.maxDeletes)'
              match:
                description: match picks the objects. Every field that is set must
                  hold.
                properties:
                  all:
                    description: |-
                      all must be true in a ClusterExpiryPolicy that nothing narrows: no selector, no names or namespaces beyond
                      wildcards, no condition and no from: Finished or Unused. It widens nothing.
                    type: boolean
                  names:
                    nullable: true
                    description: names are names of objects, in which * stands for
                      any text and ? for one character.
                    items:
                      maxLength: 253
                      type: string
                    maxItems: 256
                    minItems: 1
                    type: array
                  namespaceSelector:
                    nullable: true
                    description: namespaceSelector picks objects by the labels of
                      their Namespace.
                    properties:
                      matchExpressions:
                        nullable: true
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        nullable: true
                        additionalProperties:
                          nullable: true
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  namespaces:
                    nullable: true
                    description: namespaces are names of namespaces, with * and ?
                      as in names. A Namespace counts as being in itself.
                    items:
                      maxLength: 63
                      type: string
                    maxItems: 256
                    minItems: 1
                    type: array
                  resources:
                    description: 'resources are spelled as for kubectl: Job, jobs
                      or jobs.batch. There is no wildcard. Helm''s releases are releases.helm.sh.'
                    items:
                      maxLength: 317
                      type: string
                      x-kubernetes-validations:
                      - message: 'name each resource: there is no wildcard'
                        rule: '!self.contains(''*'')'
                    maxItems: 64
                    minItems: 1
                    type: array
                  selector:
                    nullable: true
                    description: selector picks objects by their labels.
                    properties:
                      matchExpressions:
                        nullable: true
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
                              type: string
                            operator:
                              description: |-
                                operator represents a key's relationship to a set of values.
                                Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: |-
                                values is an array of string values. If the operator is In or NotIn,
                                the values array must be non-empty. If the operator is Exists or DoesNotExist,
                                the values array must be empty. This array is replaced during a strategic
                                merge patch.
                              items:
                                type: string
                              type: array
                              x-kubernetes-list-type: atomic
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                      matchLabels:
                        nullable: true
                        additionalProperties:
                          nullable: true
                          type: string
                        description: |-
                          matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                          map is equivalent to an element of matchExpressions, whose key field is "key", the
                          operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                required:
                - resources
                type: object
                x-kubernetes-validations:
                - message: 'a list or a selector is empty, which would match everything:
                    fill it in, or leave it out'
                  rule: dyn(self).size() == [has(self.resources), has(self.all), has(self.names),
                    has(self.selector), has(self.namespaces), has(self.namespaceSelector)].filter(set,
                    set).size()
                - fieldPath: .selector
                  message: 'a value in matchLabels is empty, which would match everything:
                    fill it in, or leave its key out'
                  rule: '!has(self.selector) || !has(self.selector.matchLabels) ||
                    self.selector.matchLabels.all(key, dyn(self.selector.matchLabels[key])
                    != null)'
                - fieldPath: .namespaceSelector
                  message: 'a value in matchLabels is empty, which would match everything:
                    fill it in, or leave its key out'
                  rule: '!has(self.namespaceSelector) || !has(self.namespaceSelector.matchLabels)
                    || self.namespaceSelector.matchLabels.all(key, dyn(self.namespaceSelector.matchLabels[key])
                    != null)'
              propagationPolicy:
                description: |-
                  propagationPolicy says what becomes of dependents. The default is Background.
                  An object's own annotation cleanup.kyverno.io/propagation-policy takes precedence.
                enum:
                - Background
                - Foreground
                - Orphan
                type: string
              schedule:
                description: |-
                  schedule makes expired objects wait for its next tick: five cron fields, such as "0 2 * * *", or @hourly, @daily,
                  @weekly, @monthly, @yearly or "@every 10m".
                maxLength: 256
                minLength: 1
                type: string
              skipHooks:
                description: skipHooks lets a Helm release go although it has pre-delete
                  or post-delete hooks, which lapse never runs.
                type: boolean
              suspend:
                description: suspend stops the policy. Ticks that pass meanwhile are
                  not made up for.
                type: boolean
              timeZone:
                description: timeZone is the IANA zone of the schedule, such as Europe/Berlin.
                  The default is UTC.
                maxLength: 64
                minLength: 1
                type: string
            required:
            - match
            type: object
            x-kubernetes-validations:
            - message: set expire, schedule or both, or else keep
              rule: has(self.expire) || has(self.schedule) || has(self.keep)
            - message: 'keep is empty, which would keep nothing: fill it in, or leave
                it out'
              rule: dyn(self).size() == [has(self.match), has(self.exclude), has(self.conditions),
                has(self.expire), has(self.keep), has(self.schedule), has(self.timeZone),
                has(self.allowedOwners), has(self.limits), has(self.propagationPolicy),
                has(self.gracePeriodSeconds), has(self.skipHooks), has(self.dryRun),
                has(self.suspend)].filter(set, set).size()
            - message: timeZone needs a schedule
              rule: '!has(self.timeZone) || has(self.schedule)'
            - fieldPath: .match
              message: 'a selector, or its matchLabels or matchExpressions, is empty,
                which would match everything: fill it in, or leave it out'
              optionalOldSelf: true
              rule: 'self.match.?selector.optMap(s, dyn(s).size() > 0 && dyn(s).size()
                == (has(s.matchLabels) && size(s.matchLabels) > 0 ? 1 : 0) + (has(s.matchExpressions)
                && size(s.matchExpressions) > 0 ? 1 : 0)).orValue(true) && self.match.?namespaceSelector.optMap(s,
                dyn(s).size() > 0 && dyn(s).size() == (has(s.matchLabels) && size(s.matchLabels)
                > 0 ? 1 : 0) + (has(s.matchExpressions) && size(s.matchExpressions)
                > 0 ? 1 : 0)).orValue(true) || oldSelf.optMap(o, [dyn(o.match), dyn(o.?exclude),
                dyn(o.?conditions), dyn(o.?expire), dyn(o.?keep), dyn(o.?schedule),
                dyn(o.?allowedOwners)] == [dyn(self.match), dyn(self.?exclude), dyn(self.?conditions),
                dyn(self.?expire), dyn(self.?keep), dyn(self.?schedule), dyn(self.?allowedOwners)]
                && (!o.?suspend.orValue(false) || self.?suspend.orValue(false)) &&
                (!o.?dryRun.orValue(false) || self.?dryRun.orValue(false))).orValue(false)'
          status:
            description: status is what lapse has made of the policy.
            properties:
              breaker:
                description: breaker is what limits.maxDeletes must remember across
                  restarts.
                properties:
                  recent:
                    description: recent holds the deletions within the window, oldest
                      first.
                    items:
                      description: Deletions is a number of deletions that were made
                        no later than a time.
                      properties:
                        count:
                          description: count is that number.
                          format: int64
                          type: integer
                        until:
                          description: until is that time.
                          format: date-time
                          type: string
                      required:
                      - count
                      - until
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  reserved:
                    description: reserved is written before the deletions that it
                      stands for. After a crash they count as made.
                    format: int64
                    type: integer
                  tripped:
                    description: tripped says why the policy deletes nothing until
                      it is edited.
                    type: string
                type: object
              conditions:
                description: conditions holds Ready. When that is false, its reason
                  and message give the cause.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deleted:
                description: deleted counts the deletions since the policy was created.
                format: int64
                type: integer
              eligible:
                description: eligible counts the matched objects that the policy gives
                  a deadline, whatever the guards say.
                format: int64
                type: integer
              evaluationError:
                description: evaluationError names one object on which an expression
                  fails, and how.
                type: string
              failed:
                description: failed counts the failed attempts since the policy was
                  created. Each is retried.
                format: int64
                type: integer
              lastRun:
                description: lastRun is the last tick of the schedule that was run.
                format: date-time
                type: string
              matched:
                description: matched counts the objects that match picks and exclude
                  leaves in.
                format: int64
                type: integer
              nextDeadline:
                description: nextDeadline is the earliest deadline of an object that
                  is not kept.
                format: date-time
                type: string
              nextRun:
                description: nextRun is the first tick that has not been run. If lapse
                  finds it in the past, it makes one catch-up run.
                format: date-time
                type: string
              observedGeneration:
                description: observedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              protected:
                description: protected counts the eligible objects that a guard or
                  a foreign owner keeps.
                format: int64
                type: integer
              reasons:
                additionalProperties:
                  format: int64
                  type: integer
                description: reasons counts the matched objects by their reason code.
                type: object
              scans:
                description: scans is true if a condition reads the clock, so that
                  each tick lists the matched objects.
                type: boolean
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'an ExpiryPolicy reaches only its own namespace: remove match.namespaces
            and match.namespaceSelector, or use a ClusterExpiryPolicy'
          rule: '!has(self.spec.match.namespaces) && !has(self.spec.match.namespaceSelector)'
    served: true
    storage: true
    subresources:
      status: {}
