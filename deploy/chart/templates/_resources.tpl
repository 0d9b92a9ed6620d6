{{/* Kubernetes' own resources as a CEL map, from each name that kubectl takes to group/plural. A test holds it to the API server's. */}}
{{- define "lapse.spellings" -}}
{{- $spellings := dict }}
{{- range splitList "\n" (.Files.Get "resources.txt" | trim) }}
  {{- if not (hasPrefix "#" .) }}
    {{- $words := splitList " " . }}
    {{- range append (rest $words) (base (first $words)) }}{{ $_ := set $spellings . (first $words) }}{{ end }}
  {{- end }}
{{- end }}
{{- toJson $spellings }}
{{- end }}

{{/* CEL for the usual plural of a kind in lower case. Takes the kind's variable. */}}
{{- define "lapse.plural" -}}
{{ . }}.matches('(s|x|ch|sh)$') ? {{ . }} + 'es' : {{ . }}.matches('[^aeiou]y$') ? {{ . }}.substring(0, size({{ . }}) - 1) + 'ies' : {{ . }} + 's'
{{- end }}
