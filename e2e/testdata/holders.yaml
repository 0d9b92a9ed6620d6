# Objects that use others. Each word that begins with cm-, secret- or claim- is the name of an object of that kind in the
# namespace "used", which just that one document names. Where such a word is only the start of a name, its hyphen is escaped.
apiVersion: v1
kind: Pod
metadata: {name: containers}
spec:
  imagePullSecrets: [{name: secret-pull}]
  initContainers:
    - name: init
      image: none
      envFrom: [{configMapRef: {name: cm-init-from}}, {secretRef: {name: secret-init-from}}]
      env: [{name: A, valueFrom: {configMapKeyRef: {name: cm-init-key, key: a}}}, {name: B, valueFrom: {secretKeyRef: {name: secret-init-key, key: a}}}]
  containers:
    - name: main
      image: none
      command: [sh, -c, "kubectl get configmap/cm-script -o yaml"]
      args: [--configmap=$(POD_NAMESPACE)/cm-flag, "--also=a,secret-list"]
      envFrom: [{configMapRef: {name: cm-from, optional: true}}, {secretRef: {name: secret-from}}]
      env:
        - {name: A, valueFrom: {configMapKeyRef: {name: cm-key, key: a}}}
        - {name: B, valueFrom: {secretKeyRef: {name: secret-key, key: a}}}
        - {name: C, value: claim-variable}
---
apiVersion: v1
kind: Pod
metadata: {name: volumes}
spec:
  containers: [{name: main, image: none}]
  volumes:
    - {name: a, configMap: {name: cm-volume}}
    - {name: b, secret: {secretName: secret-volume}}
    - {name: c, projected: {sources: [{configMap: {name: cm-projected}}, {secret: {name: secret-projected}}]}}
    - {name: d, csi: {driver: example.com, nodePublishSecretRef: {name: secret-csi}}}
    - {name: e, azureFile: {secretName: secret-azure, shareName: a}}
    - {name: f, cephfs: {monitors: [a], secretRef: {name: secret-cephfs}}}
    - {name: g, cinder: {volumeID: a, secretRef: {name: secret-cinder}}}
    - {name: h, flexVolume: {driver: a, secretRef: {name: secret-flex}}}
    - {name: i, iscsi: {targetPortal: a, iqn: "iqn.2001-04.com.example:a", lun: 0, secretRef: {name: secret-iscsi}}}
    - {name: j, rbd: {monitors: [a], image: a, secretRef: {name: secret-rbd}}}
    - {name: k, scaleIO: {gateway: a, system: a, volumeName: a, secretRef: {name: secret-scaleio}}}
    - {name: l, storageos: {volumeName: a, secretRef: {name: secret-storageos}}}
    - {name: m, persistentVolumeClaim: {claimName: claim-volume}}
    - name: o
      ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}, dataSource: {kind: PersistentVolumeClaim, name: claim-cloned}}}}
---
# It has claim-ephemeral-scratch.
apiVersion: v1
kind: Pod
metadata: {name: "claim\x2Dephemeral"}
spec:
  containers: [{name: main, image: none}]
  volumes: [{name: scratch, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: outsider, namespace: other}
spec:
  containers:
    - {name: a, image: none, args: [--default-ssl-certificate=used/secret-qualified]}
    - {name: b, image: none, args: [--namespace, used, --settings, cm-by-flag]}
    - {name: c, image: none, env: [{name: WATCH_NAMESPACE, value: used}, {name: SETTINGS, value: cm-by-variable}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: asleep}
spec:
  replicas: 0
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}, annotations: {vault.hashicorp.com/agent-configmap: cm-injected}}
    spec: {containers: [{name: main, image: none, envFrom: [{configMapRef: {name: cm-deployment}}]}]}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: for-a-rollback}
spec:
  replicas: 0
  selector: {matchLabels: {app: b}}
  template: {metadata: {labels: {app: b}}, spec: {containers: [{name: main, image: none, envFrom: [{configMapRef: {name: cm-replicaset}}]}]}}
---
# Scaling down has left claim-data-db-0 and claim-data-db-12.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 0
  selector: {matchLabels: {app: c}}
  template: {metadata: {labels: {app: c}}, spec: {containers: [{name: main, image: none, envFrom: [{configMapRef: {name: cm-statefulset}}]}]}}
  volumeClaimTemplates:
    - metadata: {name: "claim\x2Ddata"}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}, dataSource: {kind: PersistentVolumeClaim, name: claim-seed}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: d}}
  template: {metadata: {labels: {app: d}}, spec: {containers: [{name: main, image: none, envFrom: [{configMapRef: {name: cm-daemonset}}]}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: suspended}
spec:
  suspend: true
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: none, envFrom: [{configMapRef: {name: cm-job}}]}]}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: between-runs}
spec:
  schedule: "0 0 1 1 *"
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: none, envFrom: [{configMapRef: {name: cm-cronjob}}]}]}}}}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: old}
spec:
  replicas: 0
  template: {metadata: {labels: {app: e}}, spec: {containers: [{name: main, image: none, envFrom: [{configMapRef: {name: cm-controller}}]}]}}
---
apiVersion: v1
kind: PodTemplate
metadata: {name: template}
template: {spec: {containers: [{name: main, image: none, envFrom: [{configMapRef: {name: cm-template}}]}]}}
---
apiVersion: apps/v1
kind: ControllerRevision
metadata: {name: earlier}
revision: 1
data: {spec: {template: {$patch: replace, spec: {containers: [{name: main, image: none, envFrom: [{configMapRef: {name: cm-revision}}]}]}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: site
  annotations:
    nginx.ingress.kubernetes.io/auth-secret: secret-auth
    nginx.ingress.kubernetes.io/auth-proxy-set-headers: cm-auth-headers
    nginx.ingress.kubernetes.io/fastcgi-params-configmap: cm-fastcgi
spec:
  defaultBackend: {service: {name: a, port: {number: 80}}}
  tls: [{secretName: secret-tls}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: outsider
  namespace: other
  annotations:
    nginx.ingress.kubernetes.io/auth-tls-secret: used/secret-auth-tls
    nginx.ingress.kubernetes.io/proxy-ssl-secret: used/secret-proxy-ssl
    nginx.ingress.kubernetes.io/custom-headers: used/cm-headers
spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: class}
spec: {controller: example.com/a, parameters: {kind: ConfigMap, name: cm-ingress-class, scope: Namespace, namespace: used}}
---
apiVersion: v1
kind: Service
metadata: {name: balanced, annotations: {service.beta.kubernetes.io/oci-load-balancer-tls-secret: secret-balancer}}
spec: {ports: [{port: 80}]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: builder}
secrets: [{name: secret-account}]
imagePullSecrets: [{name: secret-account-pull}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [cm-role], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: reader}
rules: [{apiGroups: [""], resources: [secrets], resourceNames: [secret-cluster-role], verbs: [get]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: clone, annotations: {example.com/key: secret-by-annotation}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}, dataSource: {kind: PersistentVolumeClaim, name: claim-source}}
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: csi
  annotations:
    volume.kubernetes.io/provisioner-deletion-secret-name: secret-deletion
    volume.kubernetes.io/provisioner-deletion-secret-namespace: used
    volume.kubernetes.io/controller-modify-secret-name: secret-modify
    volume.kubernetes.io/controller-modify-secret-namespace: used
spec:
  {accessModes: [ReadOnlyMany], capacity: {storage: 1}, csi: {driver: example.com, volumeHandle: a,
    controllerPublishSecretRef: {name: secret-publish, namespace: used}, controllerExpandSecretRef: {name: secret-expand, namespace: used},
    nodeStageSecretRef: {name: secret-stage, namespace: used}, nodePublishSecretRef: {name: secret-node-publish, namespace: used},
    nodeExpandSecretRef: {name: secret-node-expand, namespace: used}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: azure}, spec: {accessModes: [ReadOnlyMany], capacity: {storage: 1},
  azureFile: {secretName: secret-pv-azure, secretNamespace: used, shareName: a}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: cephfs}, spec: {accessModes: [ReadOnlyMany], capacity: {storage: 1},
  cephfs: {monitors: [a], secretRef: {name: secret-pv-cephfs}}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: cinder}, spec: {accessModes: [ReadOnlyMany], capacity: {storage: 1},
  cinder: {volumeID: a, secretRef: {name: secret-pv-cinder, namespace: used}}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: flex}, spec: {accessModes: [ReadOnlyMany], capacity: {storage: 1},
  flexVolume: {driver: a, secretRef: {name: secret-pv-flex, namespace: used}}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: iscsi}, spec: {accessModes: [ReadOnlyMany], capacity: {storage: 1},
  iscsi: {targetPortal: a, iqn: "iqn.2001-04.com.example:a", lun: 0, secretRef: {name: secret-pv-iscsi, namespace: used}}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: rbd}, spec: {accessModes: [ReadOnlyMany], capacity: {storage: 1},
  rbd: {monitors: [a], image: a, secretRef: {name: secret-pv-rbd, namespace: used}}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: scaleio}, spec: {accessModes: [ReadOnlyMany], capacity: {storage: 1},
  scaleIO: {gateway: a, system: a, volumeName: a, secretRef: {name: secret-pv-scaleio, namespace: used}}}}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: storageos}, spec: {accessModes: [ReadOnlyMany], capacity: {storage: 1},
  storageos: {volumeName: a, secretRef: {name: secret-pv-storageos, namespace: used}}}}
---
# It can come to name secret-of-any-volume and, with the claim "clone", its annotation.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: class}
provisioner: example.com
parameters:
  csi.storage.k8s.io/provisioner-secret-name: secret-provisioner
  csi.storage.k8s.io/provisioner-secret-namespace: used
  csi.storage.k8s.io/controller-publish-secret-name: secret-in-each-namespace
  csi.storage.k8s.io/controller-publish-secret-namespace: ${pvc.namespace}
  csi.storage.k8s.io/node-stage-secret-name: "secret\x2Dof-${pv.name}"
  csi.storage.k8s.io/node-stage-secret-namespace: used
  csi.storage.k8s.io/node-publish-secret-name: ${pvc.annotations['example.com/key']}
  csi.storage.k8s.io/node-publish-secret-namespace: ${pvc.namespace}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata: {name: snapshot}
spec: {source: {persistentVolumeClaimName: claim-snapshot}}
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata: {name: class}
parameters: {csi.storage.k8s.io/snapshotter-secret-name: secret-snapshotter, csi.storage.k8s.io/snapshotter-secret-namespace: used}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: a, annotations: {cert-manager.io/inject-ca-from-secret: used/secret-validating}}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: a, annotations: {cert-manager.io/inject-ca-from-secret: used/secret-mutating}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: a}
spec: {policyName: none, validationActions: [Audit], paramRef: {name: cm-parameters, namespace: used, parameterNotFoundAction: Deny}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.example.com, annotations: {cert-manager.io/inject-ca-from-secret: used/secret-definition}}
spec: {group: example.com, scope: Namespaced, names: {kind: Thing, plural: things}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}
---
# Nothing serves it, which must not hold the policy up: metrics name no object.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1beta1.metrics.k8s.io, annotations: {cert-manager.io/inject-ca-from-secret: used/secret-api-service}}
spec: {group: metrics.k8s.io, version: v1beta1, groupPriorityMinimum: 100, versionPriority: 100, service: {namespace: used, name: none}}
---
apiVersion: traefik.io/v1
kind: IngressRoute
metadata: {name: route}
spec: {tls: {secretName: secret-traefik}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: site}
spec: {secretName: secret-certificate, keystores: {jks: {passwordSecretRef: {name: secret-keystore, key: a}}}}
---
apiVersion: cert-manager.io/v1
kind: ClusterIssuer
metadata: {name: authority}
spec: {ca: {secretName: secret-issuer}}
---
apiVersion: networking.istio.io/v1
kind: Gateway
metadata: {name: istio, namespace: other}
spec: {servers: [{tls: {credentialName: secret-istio}}, {tls: {credentialNames: [secret-istio-second]}}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gateway, namespace: other}
spec: {listeners: [{tls: {certificateRefs: [{name: secret-gateway, namespace: used}]}}]}
---
apiVersion: external-secrets.io/v1
kind: ExternalSecret
metadata: {name: secret-namesake}
spec: {}
---
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata: {name: stopped}
spec: {template: {spec: {volumes: [{dataVolume: {name: claim-disk}}]}}}
