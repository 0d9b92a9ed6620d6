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

{{/* CEL for the ends that an object gives its protection, as a label and as an annotation. The later counts. */}}
{{- define "lapse.protectionEnds" -}}
([{{ . }}.metadata.?labels[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).upperAscii()).map(text, size(text) != 18 ? 'none' : text.substring(0, 13) + ':' + text.substring(13, 15) + ':' + text.substring(15)) + [{{ . }}.metadata.?annotations[?'lapse.dev/protect-until']].map(end, end.hasValue(), string(end.value()).trim().upperAscii()))
{{- end }}

{{/* The times that decide/protection.go can read, from 1971 on. A test holds the two together. */}}
{{- define "lapse.timePattern" -}}
{{- $day := `(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31` }}
{{- $leapYear := `[2-9][0-9](0[48]|[2468][048]|[13579][26])|([2468][048]|[3579][26])00` -}}
r'^((19(7[1-9]|[89][0-9])|[2-9][0-9]{3})-({{ $day }})|({{ $leapYear }})-02-29)T([01][0-9]|2[0-3])(:[0-5][0-9]){2}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$'
{{- end }}

{{/* lapse.protectedByLabel, but for a protection that has a readable end. Admission has no clock to tell whether that has come. */}}
{{- define "lapse.protectedForGood" -}}
{{- $labels := print (last .) ".metadata.?labels" -}}
{{ $labels }}[?'lapse.dev/protect'].orValue('false') != 'false' && [{{ include "lapse.protectionEnds" (last .) }}].all(ends, size(ends) == 0 || ends.exists(end, !end.matches({{ include "lapse.timePattern" . }})))
{{- range (first .).Values.protect.selectors }} || [{{ $labels }}.orValue({})].exists(labels, {{ include "lapse.selectorCEL" . }}){{ end }}
{{- end }}

{{- define "lapse.protectedByAnnotation" -}}
{{ . }}.metadata.?annotations[?'lapse.dev/protect'].orValue('false') != 'false'
{{- end }}

{{- define "lapse.protectedByTTL" -}}
{{ . }}.metadata.?labels[?'cleanup.kyverno.io/ttl'].orValue('').lowerAscii() in ['never', 'forever']
{{- end }}
