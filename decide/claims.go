package decide

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// ClaimsMounted returns the names of the claims that an unfinished Pod, or a workload's template, mounts.
func ClaimsMounted(resource *Resource, body map[string]any) (names []string) {
	field := []string{"spec", "template", "spec", "volumes"}
	if resource.IsPods() {
		if phase := textAt(body, "status", "phase"); phase == string(corev1.PodSucceeded) || phase == string(corev1.PodFailed) {
			return nil
		}
		field = field[2:]
	} else if resource.is("batch", "cronjobs") {
		field = append([]string{"spec", "jobTemplate"}, field...)
	}
	for _, volume := range objectsAt(body, field...) {
		if name := textAt(volume, "persistentVolumeClaim", "claimName"); name != "" {
			names = append(names, name)
		} else if volume["ephemeral"] != nil && resource.IsPods() {
			names = append(names, textAt(body, "metadata", "name")+"-"+textAt(volume, "name"))
		}
	}
	return names
}

// ClaimStems returns the names, less their ordinal, of the claims that a StatefulSet makes.
func ClaimStems(body map[string]any) (stems []string) {
	for _, template := range objectsAt(body, "spec", "volumeClaimTemplates") {
		stems = append(stems, textAt(template, "metadata", "name")+"-"+textAt(body, "metadata", "name")+"-")
	}
	return stems
}

// ClaimStem returns a claim's name less its ordinal, or nothing if it has none.
func ClaimStem(name string) string {
	if stem := strings.TrimRightFunc(name, isDigit); stem != name {
		return stem
	}
	return ""
}

func textAt(content map[string]any, fields ...string) string {
	text, _, _ := unstructured.NestedString(content, fields...)
	return text
}

func objectsAt(content map[string]any, fields ...string) (objects []map[string]any) {
	found, _, _ := unstructured.NestedFieldNoCopy(content, fields...)
	entries, _ := found.([]any)
	for _, entry := range entries {
		if object, ok := entry.(map[string]any); ok {
			objects = append(objects, object)
		}
	}
	return objects
}
