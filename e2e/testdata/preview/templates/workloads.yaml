{{- if .Values.workloads }}
{{- $name := .Release.Name }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}-account}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-kept
  annotations: {helm.sh/resource-policy: keep}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ $name }}-uploads}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}-web}
spec:
  selector: {matchLabels: {app: {{ $name }}-web}}
  template:
    metadata: {labels: {app: {{ $name }}-web, colour: {{ .Values.colour }}}}
    spec:
      containers: [{name: main, image: none}]
      volumes: [{name: uploads, persistentVolumeClaim: {claimName: {{ $name }}-uploads}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ $name }}-db}
spec:
  serviceName: {{ $name }}-front
  selector: {matchLabels: {app: {{ $name }}-db}}
  template:
    metadata: {labels: {app: {{ $name }}-db}}
    spec:
      containers: [{name: main, image: none}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}-front}
spec: {selector: {app: {{ $name }}-web}, ports: [{port: 80}]}
{{- end }}
