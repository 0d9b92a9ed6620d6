package uses

import (
	"slices"
	"strings"

	"github.com/kube-lapse/lapse/decide"
)

// GroupMayHold is false for the API groups that only measure, report on or delete the objects that they name.
func GroupMayHold(group string) bool {
	return !strings.HasSuffix("."+group, ".metrics.k8s.io") &&
		!slices.Contains([]string{"lapse.dev", "wgpolicyk8s.io", "openreports.io", "reports.kyverno.io", "aquasecurity.github.io"}, group)
}

func isPolicies(resource *decide.Resource) bool {
	return resource.Group == "kyverno.io" && strings.HasSuffix(resource.Resource, "cleanuppolicies") ||
		resource.Group == "policies.kyverno.io" && strings.HasSuffix(resource.Resource, "deletingpolicies")
}

// custom takes every value for a possible name. No list of fields could keep up with all the schemas.
func (r *reading) custom(resource *decide.Resource, body map[string]any) {
	own := r.meta.Namespace
	r.words(r.meta.Name, own) // many name their Secret after themselves
	r.annotations(r.meta.Annotations, true)
	for _, value := range r.meta.Labels {
		r.words(value, own)
	}
	content := map[string]any{}
	for key, value := range body {
		if key != "metadata" && key != "apiVersion" && key != "kind" {
			content[key] = value
		}
	}
	r.values(content, "", []string{own})
	switch resource.String() {
	case "alertmanagers.monitoring.coreos.com":
		r.add(secret, own, "alertmanager-"+r.meta.Name)
	case "volumesnapshotclasses.snapshot.storage.k8s.io":
		r.class(body)
	}
}

// values adds the words of every text at or below the field of that key. They count in the namespaces, and in any that
// a field beside or above them gives.
func (r *reading) values(content any, key string, namespaces []string) {
	switch content := content.(type) {
	case string:
		if strings.HasPrefix(key, "credentialName") { // Istio looks for it wherever its proxy runs
			namespaces = []string{""}
		}
		r.words(content, namespaces...)
	case []any:
		for _, entry := range content {
			r.values(entry, key, namespaces)
		}
	case map[string]any:
		if speaksOfUses(key) && strings.HasSuffix(key, "s") { // they may be listed by their names
			for name := range content {
				r.words(name, namespaces...)
			}
		}
		r.object(content, namespaces)
	}
}

func (r *reading) object(content map[string]any, namespaces []string) {
	if content["image"] != nil && (content["args"] != nil || content["command"] != nil || content["env"] != nil) {
		r.container(content)
	}
	for key, value := range content {
		if saysNamespace(key) {
			for _, text := range textsOf(value) {
				namespaces = withNamespace(namespaces, text)
			}
		}
	}
	for key, value := range content {
		switch given := textIn(content, "namespace"); {
		case key == "namespace" && isNamespace(given):
		case key == "name" && isNamespace(given) && r.meta.Namespace == "": // so not in all namespaces
			r.values(value, key, []string{given})
		default:
			r.values(value, key, namespaces)
		}
	}
}
