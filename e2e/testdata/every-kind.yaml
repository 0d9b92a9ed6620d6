# One object, at least, of each built-in namespaced kind.
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, imagePullSecrets: [{name: registry}]}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}, automountServiceAccountToken: false}
---
{apiVersion: v1, kind: Secret, metadata: {name: registry}, data: {key: c2VjcmV0}, immutable: true}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}
---
{apiVersion: v1, kind: Pod, metadata: {name: bare}, spec: {serviceAccountName: robot, priorityClassName: usual, containers: [{name: main, image: none}], volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: once}, spec: {priorityClassName: usual, restartPolicy: Never, containers: [{name: main, image: none}]}}
---
{apiVersion: v1, kind: PodTemplate, metadata: {name: template}, template: {metadata: {labels: {app: template}}, spec: {containers: [{name: main, image: none}]}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {volumeName: data, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: ReplicationController, metadata: {name: old}, spec: {selector: {app: old}, template: {metadata: {labels: {app: old}}, spec: {containers: [{name: main, image: none}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: outside}, spec: {ports: [{port: 5432}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None, selector: {app: db}}}
---
{apiVersion: v1, kind: Endpoints, metadata: {name: outside}, subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 5432}]}]}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: manual}, addressType: IPv4, endpoints: [{addresses: [192.0.2.2]}]}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: paused}, spec: {selector: {matchLabels: {app: paused}}, template: {metadata: {labels: {app: paused}}, spec: {containers: [{name: main, image: none}]}}}}
---
{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: alone}, spec: {selector: {matchLabels: {app: alone}}, template: {metadata: {labels: {app: alone}}, spec: {containers: [{name: main, image: none}]}}}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: [{name: main, image: none}]}}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {serviceName: headless, selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {containers: [{name: main, image: none}]}}, persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete},
  volumeClaimTemplates: [{metadata: {name: disk}, spec: {storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}
---
{apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: manual}, revision: 3, data: {a: b}}
---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: shop}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: yearly}, spec: {schedule: "0 0 29 2 *", jobTemplate: {spec: {template: {metadata: {labels: {app: yearly}}, spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: running}, spec: {template: {metadata: {labels: {app: running}}, spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: done}, spec: {ttlSecondsAfterFinished: 86400, template: {metadata: {labels: {app: done}}, spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}}
---
{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: lock}, spec: {holderIdentity: someone}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: shop}, spec: {defaultBackend: {service: {name: shop, port: {number: 80}}}}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: shop}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: shop}}}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: reader}, roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader}, subjects: [{kind: ServiceAccount, name: robot}]}
---
{apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: room}, storageClassName: none, capacity: 1Gi}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: defaults}, spec: {limits: [{type: Container, defaultRequest: {cpu: 10m}}]}}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: roomy}, spec: {hard: {pods: "50"}}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: device}, spec: {devices: {requests: [{name: one, exactly: {deviceClassName: none}}]}}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: device}, spec: {spec: {devices: {requests: [{name: one, exactly: {deviceClassName: none}}]}}}}
