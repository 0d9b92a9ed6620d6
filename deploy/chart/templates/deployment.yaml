{{- $values := .Values }}
{{- if has .Release.Namespace (default list $values.scope.namespaces) }}
  {{- fail (printf "scope.namespaces has %s, but lapse deletes nothing in its own namespace: install it into another" .Release.Namespace) }}
{{- end }}
{{- with $values.scope.shard }}
  {{- if gt (atoi (dir .)) (atoi (base .)) }}{{ fail (printf "scope.shard is %s: write this install's number and then how many there are, as in 2/3" .) }}{{ end }}
{{- end }}
{{- $archive := $values.archive }}
{{- if and $archive.url $archive.existingClaim }}{{ fail "archive has both url and existingClaim: set one" }}{{ end }}
{{- if and (or $archive.secrets $archive.credentialsSecret) (not (or $archive.url $archive.existingClaim)) }}
  {{- fail "archive has no place, so nothing would be archived: set archive.url or archive.existingClaim" }}
{{- end }}
{{- if and $values.notify.url $values.notify.secretName }}{{ fail "notify has both url and secretName: set one" }}{{ end }}
{{- $security := deepCopy (default dict $values.podSecurityContext) }}
{{- if and $archive.existingClaim $security.runAsUser }}
  {{- $security = merge $security (dict "fsGroup" $security.runAsUser "fsGroupChangePolicy" "OnRootMismatch") }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "lapse.metadata" . }}
spec:
  replicas: {{ int $values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: lapse}
  template:
    metadata:
      labels: {{- merge (dict "app.kubernetes.io/name" "lapse" "lapse.dev/protect" "true") (default dict $values.podLabels) | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: lapse
      securityContext: {{- toYaml $security | nindent 8 }}
      {{- with $archive.existingClaim }}
      volumes:
        - {name: archive, persistentVolumeClaim: {claimName: {{ quote . }}}}
      {{- end }}
      {{- range $field, $value := pick $values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}{{ dict $field $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: lapse}
      containers:
        - name: lapse
          {{- with $values.image }}
          image: {{ print .repository (ternary (print ":" .tag) (print "@" .digest) (empty .digest)) | quote }}
          imagePullPolicy: {{ .pullPolicy }}
          {{- end }}
          args:
            - run
            - --leader-elect
            - --metrics-bind-address=:8080
            {{- if include "lapse.hasWebhook" . }}
            - --webhook-bind-address=:{{ int (default 9443 $values.webhook.port) }}
            - --webhook-configuration={{ include "lapse.clusterName" . }}
            {{- end }}
            - --kyverno-config={{ $values.namespaceOnly | default false | ternary "" $values.kyverno.config | default "0" }}
            - --delete-rate={{ toJson $values.deleteRate }}
            - --delete-burst={{ int64 $values.deleteBurst }}
            - --workers={{ int $values.workers }}
            {{- with $values.maxDeletes }}
            - --max-deletes={{ int64 . }}
            {{- end }}
            - --max-deletes-per={{ $values.maxDeletesPer }}
            {{- if $values.dryRun }}
            - --dry-run
            {{- end }}
            {{- range $name, $value := $values.scope }}
            {{- if $value }}
            - --{{ kebabcase $name }}={{ join "," $value }}
            {{- end }}
            {{- end }}
            {{- range $name, $value := omit $values.protect "selectors" "endless" }}
            {{- if $value }}
            - --protect-{{ $name }}={{ join "," $value }}
            {{- end }}
            {{- end }}
            {{- range $values.protect.selectors }}
            - {{ print "--protect-selector=" (include "lapse.selectorText" .) | quote }}
            {{- end }}
            {{- with $values.warnBefore }}
            - --warn-before={{ . }}
            {{- end }}
            {{- if ne (default "json" $values.notify.format) "json" }}
            - --notify-format={{ $values.notify.format }}
            {{- end }}
            {{- range $name, $channel := $values.notify.channels }}
            - --notify-channel={{ $name }}{{ with $channel.format }}={{ . }}{{ end }}
            {{- end }}
            {{- if or $archive.url $archive.existingClaim }}
            - {{ print "--archive=" (default "/archive" $archive.url) | quote }}
            - --archive-retention={{ $archive.retention }}
            {{- if $archive.secrets }}
            - --archive-secrets
            {{- end }}
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            {{- with $values.notify }}
            {{- if .url }}
            - {name: LAPSE_NOTIFY_URL, value: {{ quote .url }}}
            {{- else if .secretName }}
            - name: LAPSE_NOTIFY_URL
              valueFrom:
                secretKeyRef: {name: {{ quote .secretName }}, key: {{ quote .secretKey }}}
            {{- end }}
            {{- range $name, $channel := .channels }}
            - name: LAPSE_NOTIFY_URL_{{ $name | upper | replace "-" "_" }}
              valueFrom:
                secretKeyRef: {name: {{ quote $channel.secretName }}, key: {{ default "url" $channel.secretKey | quote }}, optional: true}
            {{- end }}
            {{- end }}
            {{- with $values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with $archive.credentialsSecret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          {{- if $archive.existingClaim }}
          volumeMounts:
            - {name: archive, mountPath: /archive}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            {{- if include "lapse.hasWebhook" . }}
            - {name: webhook, containerPort: {{ int (default 9443 $values.webhook.port) }}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            # The Service needs a moment to stop sending requests here. A leader goes on deleting meanwhile.
            preStop:
              sleep: {seconds: 3}
          resources: {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
{{ include "lapse.metadata" . }}
spec:
  selector: {app.kubernetes.io/name: lapse}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
    {{- if include "lapse.hasWebhook" . }}
    - {name: webhook, port: 9443, targetPort: webhook}
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "lapse.metadata" . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: lapse}
