{{/* One of protect.selectors, as kubectl -l takes it. */}}
{{- define "lapse.selectorText" -}}
{{- $parts := list }}
{{- range $key, $value := .matchLabels }}
  {{- $parts = append $parts (printf "%s=%s" $key $value) }}
{{- end }}
{{- range .matchExpressions }}
  {{- if .values }}
    {{- $parts = append $parts (printf "%s %s (%s)" .key (lower .operator) (join "," .values)) }}
  {{- else }}
    {{- $parts = append $parts (print (ternary "" "!" (eq .operator "Exists")) .key) }}
  {{- end }}
{{- end }}
{{- join "," $parts }}
{{- end }}

{{/* The same in CEL, over the map named labels. */}}
{{- define "lapse.selectorCEL" -}}
{{- $parts := list }}
{{- range $key, $value := .matchLabels }}
  {{- $parts = append $parts (printf "labels[?%q] == optional.of(%q)" $key $value) }}
{{- end }}
{{- range .matchExpressions }}
  {{- $test := printf "%q in labels" .key }}
  {{- if .values }}{{ $test = printf "%s && labels[%q] in %s" $test .key (toJson .values) }}{{ end }}
  {{- $parts = append $parts (printf "%s(%s)" (ternary "" "!" (has .operator (list "In" "Exists"))) $test) }}
{{- end }}
{{- join " && " $parts }}
{{- end }}

{{/* CEL that says whether an object has the protection label or one of the site's. Takes the root and the object's variable. */}}
{{- define "lapse.protectedByLabel" -}}
{{- $labels := print (last .) ".metadata.?labels" -}}
{{ $labels }}[?'lapse.dev/protect'].orValue('false') != 'false'
{{- range (first .).Values.protect.selectors }} || [{{ $labels }}.orValue({})].exists(labels, {{ include "lapse.selectorCEL" . }}){{ end }}
{{- end }}

{{- define "lapse.protectedByAnnotation" -}}
{{ . }}.metadata.?annotations[?'lapse.dev/protect'].orValue('false') != 'false'
{{- end }}

{{- define "lapse.protectedByTTL" -}}
{{ . }}.metadata.?labels[?'cleanup.kyverno.io/ttl'].orValue('').lowerAscii() in ['never', 'forever']
{{- end }}
