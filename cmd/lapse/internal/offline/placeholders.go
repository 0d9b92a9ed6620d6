package offline

import (
	"regexp"
	"strings"

	"github.com/kube-lapse/lapse/decide/manifest"
)

var (
	// A variable is filled in by Flux or envsubst. The other placeholders are those of Tekton, Argo and kustomize, which
	// have their own meaning in a policy.
	variable    = regexp.MustCompile(`\$\{\w+[^}]*\}`)
	placeholder = regexp.MustCompile(variable.String() + `|\$\([\w.-]+\)|\{\{.*\}\}|^\$[A-Z_]+$`)
)

// standIns has a sound value for each field of a policy that plain text will not do for.
var standIns = map[string]any{
	"after": "1h", "per": "1h", "schedule": "0 0 * * *", "timeZone": "UTC", "from": "Created", "resources": "configmaps", "kinds": "ConfigMap",
	"propagationPolicy": "Background", "deletionPropagationPolicy": "Background", "operator": "Equals",
	"maxDeletes": int64(1), "deletesPerSecond": int64(1), "gracePeriodSeconds": int64(1), "dryRun": false, "suspend": false,
}

func placeholdersOf(policy *manifest.Object) *regexp.Regexp {
	if strings.Contains(policy.GetAPIVersion(), "kyverno.io/") {
		return variable
	}
	return placeholder
}

// blamesPlaceholder reports whether a finding is about text that a deploy tool has yet to fill in.
func blamesPlaceholder(policy *manifest.Object, line int, message string) bool {
	_, reason, _ := strings.Cut(message, ": ") // the policy's name comes first
	return !strings.Contains(message, "unknown field") && (variable.MatchString(reason) || policy.Holds(line, placeholdersOf(policy)))
}

// withStandIns returns the policy as a deploy tool might fill it in. Its lines are those of the file.
func withStandIns(policy *manifest.Object) *manifest.Object {
	filled := *policy
	filled.Unstructured = *policy.DeepCopy()
	fill(filled.Object, "", placeholdersOf(policy))
	return &filled
}

func fill(content any, field string, pattern *regexp.Regexp) any {
	switch content := content.(type) {
	case map[string]any:
		for key, value := range content {
			content[key] = fill(value, key, pattern)
		}
	case []any:
		for i, value := range content {
			content[i] = fill(value, field, pattern)
		}
	case string:
		if standIn, known := standIns[field]; known && pattern.MatchString(content) {
			return standIn
		}
		return pattern.ReplaceAllString(content, "x")
	}
	return content
}
