apiVersion: v1
kind: ServiceAccount
{{ include "lapse.metadata" . }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
# lapse writes its settings here. The annotation lapse.dev/paused=true stops all deletion, as "lapse pause" does.
apiVersion: v1
kind: ConfigMap
{{ include "lapse.metadata" . }}
---
# lapse would make this itself, but then it would outlast the install.
apiVersion: coordination.k8s.io/v1
kind: Lease
{{ include "lapse.metadata" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "lapse.metadata" . }}
rules:
  # lapse-pause holds the emergency stop, and the other two what must outlast a restart. The chart makes none of these, so no deploy resets them.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [lapse, lapse-pause, lapse-state, lapse-clocks], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [lapse], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "lapse.metadata" . }}
{{ include "lapse.bind" (list . "Role" "lapse") }}
